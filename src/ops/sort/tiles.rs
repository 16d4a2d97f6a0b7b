//! Every tile size of the sort. `kernels/sort/build.py` reads the CUDA table from this file.

use super::key::Format;
use super::plan::Wishes;
use crate::info::{DeviceInfo, Feature};

/// Threads in a workgroup of the WGSL kernels but those of `order.wgsl`: one for each bin.
pub(super) const THREADS: u32 = 256;
/// Keys for each thread of `short.wgsl`.
pub(super) const SHORT_ITEMS: u32 = 8;
/// Keys for each thread of `merge.wgsl`.
pub(super) const MERGE_ITEMS: u32 = 8;
/// Keys for each thread of `label.wgsl`.
pub(super) const LABEL_ITEMS: u32 = 4;
/// On CUDA, a longer row is worth a block of its own.
pub(super) const LONGEST_SHARED_ROW: u64 = 512;

/// The threads of `sweep.wgsl`, and the keys for each: the first that fits. Odd counts spread even runs
/// over the banks.
const SWEEP_SHAPES: [(u32, u32); 3] = [(1024, 11), (512, 23), PAIRED_SHAPE];
/// Two workgroups of this shape share a compute unit, so that one's arithmetic overlaps the other's waits.
const PAIRED_SHAPE: (u32, u32) = (512, 11);
/// A sort of fewer than so many keys is over sooner in these shapes, since it cannot fill a large GPU for long.
const FEW_KEYS_SHAPES: [(u64, (u32, u32)); 2] = [(1 << 20, (512, 7)), (1 << 22, PAIRED_SHAPE)];
/// The shapes of `block.wgsl`: the first that holds a row.
const BLOCK_SHAPES: [(u32, u32); 5] = [(256, 8), (512, 8), (512, 15), (512, 16), (512, 23)];
/// Keys for each thread of `scatter.wgsl`: the first that fits.
const SCATTER_ITEMS: [u32; 3] = [15, 11, 7];
/// The workgroup memory of those three besides their tiles and counters.
const FIXED_BYTES: u32 = 1152;

/// All the workgroup memory of a plain kernel.
const PLAIN_BYTES: u32 = 16 << 10;

/// A committed CUDA kernel.
#[derive(Clone, Copy)]
pub(super) struct CudaKernel {
    pub entry: &'static str,
    key_bytes: u32,
    value_bytes: u32,
    pub threads: u32,
    /// The most keys for each thread.
    pub items: u32,
    /// The blocks that share a multiprocessor.
    pub resident: u32,
    /// For integer keys, and for floats.
    ptx: [&'static str; 2],
}

macro_rules! cuda_kernels {
    ($($stage:ident $key:literal $value:literal $threads:literal $items:literal $resident:literal;)*) => {
        const CUDA_KERNELS: &[CudaKernel] = &[$(CudaKernel {
            entry: concat!("sort_", stringify!($stage)),
            key_bytes: $key,
            value_bytes: $value,
            threads: $threads,
            items: $items,
            resident: $resident,
            ptx: [cuda_kernels!(@ptx $stage $key $value $threads "int"), cuda_kernels!(@ptx $stage $key $value $threads "float")],
        }),*];
    };
    (@ptx $stage:ident $key:literal $value:literal $threads:literal $kind:literal) => {
        include_str!(concat!(
            "../../../kernels/sort/ptx/", stringify!($stage), "_", $kind, $key, "_", $value, "_", $threads, ".ptx"
        ))
    };
}

// Only `sweep` depends on the values' width. A second row for a format is for the largest GPUs and inputs.
cuda_kernels! {
    // stage, key bytes, value bytes, threads, items, resident
    count 4 0 512 16 4;
    count 8 0 512 8 4;
    block 4 0 512 15 2;
    block 8 0 512 11 2;
    sweep 4 0 512 31 2;
    sweep 4 4 512 27 2;
    sweep 4 4 1024 31 1;
    sweep 4 8 512 19 2;
    sweep 8 0 512 19 2;
    sweep 8 4 512 19 2;
    sweep 8 8 512 19 2;
}

impl CudaKernel {
    pub fn all_of(entry: &str, format: Format) -> impl Iterator<Item = &'static Self> {
        let value_bytes = if entry == "sort_sweep" {
            format.value_bytes
        } else {
            0
        };
        let wanted = (entry, format.key_bytes, value_bytes);
        (CUDA_KERNELS.iter())
            .filter(move |row| (row.entry, row.key_bytes, row.value_bytes) == wanted)
    }

    pub fn ptx(&self, format: Format) -> &'static str {
        self.ptx[usize::from(format.is_float())]
    }
}

/// The shape of the WGSL radix sort on one device.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct PortableTile {
    /// Keys in a tile.
    pub len: u32,
    /// Keys for each thread that holds any.
    pub items: u32,
    pub kind: TileKind,
}

/// How a tile finds its keys' positions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum TileKind {
    /// By `order.wgsl`, and by waiting for earlier tiles.
    LookBack,
    /// By `order.wgsl` alone.
    Ordered,
    /// By a method that suits any device.
    Plain,
}

/// Whether 32 threads can be expected to run as one, so that `order.wgsl` seldom has to repair. Metal gives
/// 4 to 64 for Apple's 32, and Intel's GPUs choose from 8 to 32 for each kernel.
fn has_wide_subgroups(info: &DeviceInfo) -> bool {
    let [least, most] = info.limits.subgroup_size;
    least >= 32 || most > 32
}

fn order_fits(info: &DeviceInfo, &(threads, items): &(u32, u32)) -> bool {
    let limits = &info.limits;
    threads <= limits.workgroup_threads.min(limits.workgroup_size[0])
        && threads * 64 <= limits.workgroup_registers.unwrap_or(u32::MAX)
        && threads * items * 4 + FIXED_BYTES <= limits.workgroup_bytes
}

impl PortableTile {
    fn of_shape((threads, items): (u32, u32), kind: TileKind) -> Self {
        let len = threads * items;
        Self { len, items, kind }
    }

    /// One that `block.wgsl` sorts a whole row in, if the device has any.
    pub fn for_row(info: &DeviceInfo, row_len: u64) -> Option<Self> {
        let holds_row = |(threads, items): &(u32, u32)| u64::from(threads * items) >= row_len;
        let shape = BLOCK_SHAPES.into_iter().find(holds_row);
        let shape = shape.filter(|shape| has_wide_subgroups(info) && order_fits(info, shape))?;
        Some(Self::of_shape(shape, TileKind::Ordered))
    }

    /// A plain one is small.
    pub fn new(
        info: &DeviceInfo,
        format: Format,
        keys: u64,
        is_plain: bool,
        wishes: Wishes,
    ) -> Self {
        const TEAM: u32 = 16;
        const BINS_BYTES: u32 = 1024;

        let (kind, shapes) = match info.has(Feature::ForwardProgress) && !wishes.avoids_look_back {
            _ if is_plain || wishes.avoids_order => (TileKind::Plain, &[][..]),
            true => (TileKind::LookBack, &SWEEP_SHAPES[..]),
            false if has_wide_subgroups(info) => (TileKind::Ordered, &[PAIRED_SHAPE][..]),
            false => (TileKind::Plain, &[][..]),
        };
        let wished = shapes.iter().filter(|it| Some(it.0) == wishes.threads);
        if let Some(&(threads, most)) = wished.chain(shapes).find(|it| order_fits(info, it)) {
            let for_few = FEW_KEYS_SHAPES.into_iter().find(|it| keys < it.0);
            let shape = match (wishes.threads, wishes.items, for_few) {
                (None, None, Some((_, shape))) => shape,
                (None, None, None) if format.is_float() && format.bytes() == 4 => PAIRED_SHAPE,
                (_, items, _) => (threads, items.map_or(most, |items| items.min(most))),
            };
            return Self::of_shape(shape, kind);
        }
        let bytes = match is_plain {
            true => info.limits.workgroup_bytes.min(PLAIN_BYTES),
            false => info.limits.workgroup_bytes,
        };
        // Where the teams' words would not fit, some threads hold no keys.
        let room = bytes.saturating_sub(FIXED_BYTES);
        let holders = (room / BINS_BYTES * TEAM).clamp(TEAM, THREADS);
        let fits = |&items: &u32| holders * items * format.widest_bytes() as u32 <= room;
        let most = SCATTER_ITEMS.into_iter().find(fits).unwrap_or(1);
        let items = wishes.items.map_or(most, |items| items.min(most));
        Self::of_shape((holders, items), TileKind::Plain)
    }
}
