//! The launches of the CUDA C kernels in `kernels/sort`.

use std::sync::Arc;

use bytemuck::{Pod, Zeroable, bytes_of};

use super::key::Format;
use super::plan::{CudaTile, SortBatch};
use super::run::{Arrays, Tables};
use super::tiles::CudaKernel;
use crate::device::PtxArg::{Bytes, Read, Write};
use crate::device::{Device, PtxArg, PtxKernel, PtxSource};
use crate::error::{Error, Result};

/// `Job` in `key.cuh`.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct CudaSortJob {
    flip: u64,
    row_len: u32,
    row_tiles: u32,
    items: u32,
    lane_flip: u32,
}

impl CudaSortJob {
    fn new(gpu: &Device, format: Format, tile: CudaTile) -> Self {
        Self {
            flip: format.flip(),
            items: tile.items,
            lane_flip: super::lane_flip(gpu),
            ..Self::zeroed()
        }
    }

    fn of(self, batch: SortBatch) -> Self {
        Self {
            row_len: batch.row_len,
            row_tiles: batch.row_tiles,
            ..self
        }
    }
}

fn load(
    gpu: &Device,
    format: Format,
    kernel: &CudaKernel,
    shared_bytes: u32,
) -> Result<Arc<PtxKernel>> {
    gpu.ptx_kernel(PtxSource {
        text: kernel.ptx(format),
        entry: kernel.entry,
        threads: kernel.threads,
        dynamic_shared_bytes: shared_bytes,
        follows_kernel: kernel.entry == "sort_sweep",
    })
}

pub(super) struct Block {
    kernel: Arc<PtxKernel>,
    job: CudaSortJob,
    value_bytes: u32,
}

impl Block {
    pub fn build(gpu: &Device, format: Format, tile: CudaTile) -> Result<Self> {
        Ok(Self {
            kernel: load(gpu, format, tile.kernel, tile.shared_bytes)?,
            job: CudaSortJob::new(gpu, format, tile),
            value_bytes: format.value_bytes,
        })
    }

    pub fn sort(&self, batch: SortBatch, data: &Arrays) -> Result<()> {
        let job = self.job.of(batch);
        let arguments = [
            Write(&data.keys),
            data.values.as_ref().map_or(NULL, Write),
            Bytes(bytes_of(&job)),
            Bytes(bytes_of(&self.value_bytes)),
        ];
        // SAFETY: these are `sort_block`'s parameters. `data` holds the batch, and the plan chose a tile
        // that holds a row and fits the shared memory.
        unsafe { self.kernel.launch(batch.rows, &arguments) }
    }
}

/// The values of a sort that has none.
const NULL: PtxArg<'_> = Bytes(&[0; 8]);

pub(super) struct Radix {
    count: Arc<PtxKernel>,
    sweep: Arc<PtxKernel>,
    job: CudaSortJob,
    passes: u32,
    /// The keys that a block of `count` takes at a time, and the blocks that fill the device.
    count_step: u32,
    count_blocks: u32,
}

impl Radix {
    pub fn build(gpu: &Device, format: Format, tile: CudaTile) -> Result<Self> {
        let count = CudaKernel::all_of("sort_count", format)
            .next()
            .ok_or_else(|| Error::internal("no CUDA kernel counts these keys"))?;
        Ok(Self {
            count: load(gpu, format, count, 0)?,
            sweep: load(gpu, format, tile.kernel, tile.shared_bytes)?,
            job: CudaSortJob::new(gpu, format, tile),
            passes: format.key_bytes,
            count_step: count.threads * count.items,
            count_blocks: count.resident * gpu.limits().compute_units.unwrap_or(1).max(1),
        })
    }

    pub fn sort(
        &self,
        batch: SortBatch,
        data: &Arrays,
        spare: &Arrays,
        tables: &Tables,
    ) -> Result<()> {
        let job = self.job.of(batch);
        let row_blocks =
            (self.count_blocks.div_ceil(batch.rows)).min(batch.row_len.div_ceil(self.count_step));
        tables.totals.zero()?;
        let arguments = [
            Read(&data.keys),
            Write(&tables.totals),
            Write(&tables.tiles),
            Bytes(bytes_of(&job)),
            Bytes(bytes_of(&row_blocks)),
        ];
        // SAFETY: these are `sort_count`'s parameters, and the plan sized the tables for the batch.
        unsafe { self.count.launch(batch.rows * row_blocks, &arguments) }?;
        (0..self.passes).try_for_each(|pass| {
            let arguments = [
                Write(&data.keys),
                Write(&spare.keys),
                data.values.as_ref().map_or(NULL, Write),
                spare.values.as_ref().map_or(NULL, Write),
                Write(&tables.totals),
                Write(&tables.tiles),
                Bytes(bytes_of(&job)),
                Bytes(bytes_of(&pass)),
            ];
            // SAFETY: these are `sort_sweep`'s parameters. It writes where the counts say, and they are
            // of these keys, since nothing comes between the launches of one operation.
            unsafe { self.sweep.launch(batch.rows * batch.row_tiles, &arguments) }
        })
    }
}
