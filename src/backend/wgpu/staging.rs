//! Mapped buffers, for transfers and for timestamps.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::time::Duration;

use rayon::prelude::*;
use wgpu::{BufferUsages, MapMode};

use super::gpu::Gpu;
use crate::backend::{Fence, Staging, Timestamps, Transfer, host, lost};
use crate::error::{Error, Result};

const IDLE: u8 = 0;
const BUSY: u8 = 1;
const FAILED: u8 = 2;

/// wgpu copies whole words, so a range may grow by one at each end.
const SLACK_BYTES: u64 = 8;

/// One for uploads is mapped while it is idle. One for downloads is mapped until it has been read.
pub(super) struct Mappable {
    pub buffer: wgpu::Buffer,
    state: Arc<AtomicU8>,
    /// How far into its first word the last download's data starts.
    skew: AtomicU64,
    gpu: Arc<Gpu>,
}

impl Mappable {
    pub fn new(gpu: &Arc<Gpu>, transfer: Transfer, bytes: u64) -> Result<Self> {
        let (label, usage) = match transfer {
            Transfer::Upload => (
                "isogpu upload",
                BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            ),
            Transfer::Download => (
                "isogpu download",
                BufferUsages::MAP_READ | BufferUsages::COPY_DST,
            ),
        };
        Ok(Self {
            buffer: gpu.buffer(label, bytes.next_multiple_of(4) + SLACK_BYTES, usage)?,
            state: Arc::new(IDLE.into()),
            skew: 0.into(),
            gpu: Arc::clone(gpu),
        })
    }

    /// Asks for the first `bytes` to be mapped once `encoder`'s commands have run.
    pub fn map_after(&self, encoder: &wgpu::CommandEncoder, mode: MapMode, bytes: u64) {
        self.state.store(BUSY, Ordering::Release);
        let state = Arc::clone(&self.state);
        encoder.map_buffer_on_submit(&self.buffer, mode, ..bytes, move |outcome| {
            state.store(
                if outcome.is_ok() { IDLE } else { FAILED },
                Ordering::Release,
            );
        });
    }

    pub fn download(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        from: &wgpu::Buffer,
        offset: u64,
        bytes: u64,
    ) {
        let skew = offset % 4;
        let words = (skew + bytes).next_multiple_of(4);
        self.skew.store(skew, Ordering::Release);
        encoder.copy_buffer_to_buffer(from, offset - skew, &self.buffer, 0, words);
        self.map_after(encoder, MapMode::Read, words);
    }

    /// What [`download`](Self::download) brought.
    pub fn take(&self, data: &mut [u8]) -> Result<()> {
        let skew = self.skew.load(Ordering::Acquire);
        let words = (skew + data.len() as u64).next_multiple_of(4);
        let view = self.buffer.get_mapped_range(..words);
        let view = view.map_err(|error| lost(error.to_string()))?;
        host::copy(data, &view[skew as usize..][..data.len()]);
        drop(view);
        self.buffer.unmap();
        Ok(())
    }
}

impl Fence for Mappable {
    fn is_signalled(&self) -> Result<bool> {
        self.gpu
            .has_happened(|| self.state.load(Ordering::Acquire) != BUSY)?;
        match self.state.load(Ordering::Acquire) {
            FAILED => Err(lost("wgpu: a staging buffer could not be mapped")),
            state => Ok(state == IDLE),
        }
    }
}

impl Staging for Mappable {
    unsafe fn write(&self, data: &[u8]) -> Result<()> {
        let view = (self.buffer).get_mapped_range_mut(..data.len().next_multiple_of(4) as u64);
        fill(
            view.map_err(|error| lost(error.to_string()))?
                .slice(..data.len()),
            data,
        );
        self.buffer.unmap();
        Ok(())
    }

    unsafe fn read(&self, data: &mut [u8]) -> Result<()> {
        self.take(data)
    }
}

/// [`host::copy`] into memory that may not be read.
fn fill(mut to: wgpu::WriteOnly<'_, [u8]>, from: &[u8]) {
    if from.len() < 2 * host::COPY_PIECE_BYTES {
        return to.copy_from_slice(from);
    }
    let pieces: Vec<_> = (from.chunks(host::COPY_PIECE_BYTES))
        .filter_map(|from| Some((to.split_off(..from.len())?, from)))
        .collect();
    host::copying(|| {
        pieces
            .into_par_iter()
            .for_each(|(mut to, from)| to.copy_from_slice(from))
    });
}

pub(super) struct WgpuTimestamps {
    pub set: wgpu::QuerySet,
    resolved: wgpu::Buffer,
    ticks: Mappable,
}

impl WgpuTimestamps {
    pub fn new(gpu: &Arc<Gpu>, count: u32) -> Result<Self> {
        let label = "isogpu timestamps";
        let descriptor = wgpu::QuerySetDescriptor {
            label: Some(label),
            ty: wgpu::QueryType::Timestamp,
            count,
        };
        let refused = || Error::internal("the driver refused a timer");
        let bytes = 8 * u64::from(count);
        Ok(Self {
            set: gpu.scoped(refused, |device| device.create_query_set(&descriptor))?,
            resolved: gpu.buffer(
                label,
                bytes,
                BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC,
            )?,
            ticks: Mappable::new(gpu, Transfer::Download, bytes)?,
        })
    }

    pub fn resolve(&self, encoder: &mut wgpu::CommandEncoder, count: u32) {
        encoder.resolve_query_set(&self.set, 0..count, &self.resolved, 0);
        self.ticks
            .download(encoder, &self.resolved, 0, 8 * u64::from(count));
    }
}

impl Fence for WgpuTimestamps {
    fn is_signalled(&self) -> Result<bool> {
        self.ticks.is_signalled()
    }
}

impl Timestamps for WgpuTimestamps {
    fn read(&self, count: u32) -> Result<Vec<Duration>> {
        let mut ticks = vec![0u64; count as usize];
        self.ticks.take(bytemuck::cast_slice_mut(&mut ticks))?;
        // A clock may count from 1970, which is more than an `f64` holds to the nanosecond.
        let period = f64::from(self.ticks.gpu.queue.get_timestamp_period());
        let period = (period * 2f64.powi(32)) as u128;
        let time =
            |ticks| Duration::from_nanos((u128::from(ticks).saturating_mul(period) >> 32) as u64);
        Ok(ticks.into_iter().map(time).collect())
    }
}
