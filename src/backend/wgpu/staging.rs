//! Transfers through rings of mapped buffers, so that the host's copy and the bus work at once.
//! Offsets and sizes here are multiples of four, as wgpu's copies must be.

use std::sync::{Arc, OnceLock};

use rayon::prelude::*;
use wgpu::{BufferUsages, MapMode};

use super::batch::Batch;
use super::gpu::Gpu;
use crate::backend::{host, lost};
use crate::error::Result;

const SLOTS: usize = 3;
const SLOT_BYTES: usize = 8 << 20;

/// Smaller uploads ride in the batch's arena, and cost no submit.
const ARENA_UPLOAD_BYTES: usize = 64 << 10;

struct Slot {
    buffer: wgpu::Buffer,
    /// The outcome of the last request to map the buffer.
    mapped: Arc<OnceLock<bool>>,
}

impl Slot {
    /// Asks for the first `bytes` to be mapped once the batch has run, and submits it.
    fn map_after(
        &mut self,
        gpu: &Gpu,
        batch: &mut Batch,
        mode: MapMode,
        bytes: usize,
    ) -> Result<()> {
        self.mapped = Arc::default();
        let mapped = Arc::clone(&self.mapped);
        batch.encoder(gpu).map_buffer_on_submit(
            &self.buffer,
            mode,
            ..bytes as u64,
            move |outcome| {
                mapped.get_or_init(|| outcome.is_ok());
            },
        );
        batch.flush(gpu)
    }

    fn wait(&self, gpu: &Gpu) -> Result<()> {
        gpu.wait_until(|| self.mapped.get().is_some())?;
        match self.mapped.get() {
            Some(true) => Ok(()),
            _ => Err(lost("wgpu: a staging buffer could not be mapped")),
        }
    }
}

/// Slots are allocated on first use.
#[derive(Default)]
pub(super) struct Staging {
    uploads: Vec<Slot>,
    next_upload: usize,
    downloads: Vec<Slot>,
}

fn grow(gpu: &Gpu, slots: &mut Vec<Slot>, count: usize, usage: BufferUsages) -> Result<()> {
    while slots.len() < count {
        let buffer = gpu.buffer(SLOT_BYTES as u64, usage)?;
        slots.push(Slot {
            buffer,
            mapped: Arc::new(OnceLock::from(true)),
        });
    }
    Ok(())
}

impl Staging {
    pub fn write(
        &mut self,
        gpu: &Gpu,
        batch: &mut Batch,
        to: &wgpu::Buffer,
        offset: u64,
        data: &[u8],
    ) -> Result<()> {
        if data.len() <= ARENA_UPLOAD_BYTES {
            batch.admit(gpu, Batch::room_for(data.len()), 0)?;
            let (arena, stashed) = (batch.arena.clone(), batch.stash(data));
            batch.encoder(gpu).copy_buffer_to_buffer(
                &arena,
                stashed.into(),
                to,
                offset,
                data.len() as u64,
            );
            return Ok(());
        }
        for (offset, piece) in (offset..).step_by(SLOT_BYTES).zip(data.chunks(SLOT_BYTES)) {
            grow(
                gpu,
                &mut self.uploads,
                self.next_upload + 1,
                BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC,
            )?;
            let slot = &mut self.uploads[self.next_upload];
            self.next_upload = (self.next_upload + 1) % SLOTS;
            slot.wait(gpu)?;
            let view = slot.buffer.get_mapped_range_mut(..piece.len() as u64);
            fill(
                view.map_err(|error| lost(error.to_string()))?.slice(..),
                piece,
            );
            slot.buffer.unmap();
            batch.encoder(gpu).copy_buffer_to_buffer(
                &slot.buffer,
                0,
                to,
                offset,
                piece.len() as u64,
            );
            slot.map_after(gpu, batch, MapMode::Write, SLOT_BYTES)?;
        }
        Ok(())
    }

    pub fn read(
        &mut self,
        gpu: &Gpu,
        batch: &mut Batch,
        from: &wgpu::Buffer,
        offset: u64,
        data: &mut [u8],
    ) -> Result<()> {
        let total = data.len();
        let pieces = total.div_ceil(SLOT_BYTES);
        grow(
            gpu,
            &mut self.downloads,
            pieces.min(SLOTS),
            BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        )?;
        let mut requested = 0;
        for (index, piece) in data.chunks_mut(SLOT_BYTES).enumerate() {
            while requested < pieces.min(index + SLOTS) {
                let done = requested * SLOT_BYTES;
                let bytes = SLOT_BYTES.min(total - done);
                let slot = &mut self.downloads[requested % SLOTS];
                batch.encoder(gpu).copy_buffer_to_buffer(
                    from,
                    offset + done as u64,
                    &slot.buffer,
                    0,
                    bytes as u64,
                );
                slot.map_after(gpu, batch, MapMode::Read, bytes)?;
                requested += 1;
            }
            let slot = &self.downloads[index % SLOTS];
            if index + 1 == pieces {
                gpu.wait_until_idle()?;
            }
            slot.wait(gpu)?;
            let view = slot.buffer.get_mapped_range(..piece.len() as u64);
            host::copy(piece, &view.map_err(|error| lost(error.to_string()))?);
            slot.buffer.unmap();
        }
        Ok(())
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
    host::on_all_cores(|| {
        pieces
            .into_par_iter()
            .for_each(|(mut to, from)| to.copy_from_slice(from))
    });
}
