//! From a sort's shape and a device's limits to its steps and its scratch, with no device at hand.

use super::key::Format;
use super::tiles::{self, CudaKernel, PortableTile, TileKind};
use crate::backend::BINDING_ALIGNMENT;
use crate::error::{Error, Result};
use crate::info::DeviceInfo;

/// What the look-back can count to, beside its turn bit and the counts of single tiles.
const LONGEST_RUN: u64 = (1 << 31) - (1 << 17);
/// One `u32` for each bin.
const BINS_BYTES: u64 = 1024;
/// The tickets, and whatever else lies beside the totals.
const CONTROL_BYTES: u64 = 64;
/// Scratch may be a tenth more than the input, or this much more where that is larger.
pub(super) const SLACK_BYTES: u64 = 16 << 10;
/// Enough workgroups to fill any GPU.
const MOST_CHUNKS: u32 = 1024;

/// The shape of a CUDA kernel's tiles in one sort.
#[derive(Clone, Copy)]
pub(super) struct CudaTile {
    pub kernel: &'static CudaKernel,
    /// Keys for each thread.
    pub items: u32,
    /// Enough for the largest tile that the device takes, so that one loaded kernel serves every sort.
    pub shared_bytes: u32,
}

impl CudaTile {
    /// The largest tile of `kernel` that fits, if any does.
    fn largest(info: &DeviceInfo, format: Format, kernel: &'static CudaKernel) -> Option<Self> {
        let limit = info.limits.workgroup_bytes;
        // The driver keeps a kibibyte of each block's share.
        let share = ((limit + 1024) / kernel.resident).saturating_sub(1024);
        let room = limit.min(share.max(48 << 10));
        // `Shared` in tile.cuh.
        let fixed_bytes = kernel.threads * 32 + 1104;
        let key_bytes = match (kernel.entry, format.value_bytes, format.is_float()) {
            ("sort_block", ..) => format.key_bytes + 2,
            (_, 0, false) => format.key_bytes,
            _ => format.widest_bytes() as u32 + 2,
        };
        let tile = |items| Self {
            kernel,
            items,
            shared_bytes: fixed_bytes + kernel.threads * items * key_bytes,
        };
        let tiles = (3..=kernel.items).step_by(4).map(tile);
        let largest = tiles.take_while(|tile| tile.shared_bytes <= room).last();
        largest.filter(|_| kernel.threads <= info.limits.workgroup_threads)
    }

    /// The smallest tile, of at least `fewest` items, that `is_enough` holds for.
    fn shrunk(self, fewest: u32, is_enough: impl Fn(u64) -> bool) -> Self {
        let mut smaller = (fewest..self.items)
            .step_by(4)
            .map(|items| Self { items, ..self });
        smaller
            .find(|tile| is_enough(tile.len().into()))
            .unwrap_or(self)
    }

    pub fn len(self) -> u32 {
        self.kernel.threads * self.items
    }
}

/// How much a sort asks of the driver's compiler.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Style {
    /// The committed PTX.
    Tuned,
    /// WGSL, with its loops written out.
    Unrolled,
    /// WGSL, with small tiles and with its loops.
    Plain,
}

/// What tuning asks of a radix sort's tiles. A wish that the device or the kernels cannot meet is passed over.
#[derive(Clone, Copy, Default)]
pub(super) struct Wishes {
    pub items: Option<u32>,
    pub threads: Option<u32>,
    pub avoids_look_back: bool,
    pub avoids_order: bool,
}

/// How rows are sorted.
#[derive(Clone, Copy)]
pub(super) enum Method {
    /// In workgroup memory, many to a workgroup.
    Short,
    /// In workgroup memory, one to a workgroup.
    Block(PortableTile),
    /// One pass through device memory for each digit.
    Radix(PortableTile),
    /// In shared memory, one to a block.
    CudaBlock(CudaTile),
    CudaRadix(CudaTile),
}

impl Method {
    fn choose(
        info: &DeviceInfo,
        (style, wishes): (Style, Wishes),
        format: Format,
        rows: u64,
        row_len: u64,
    ) -> Self {
        let has_ptx = style == Style::Tuned && (row_len > tiles::LONGEST_SHARED_ROW || rows == 1);
        let cuda = |entry| {
            let kernels = CudaKernel::all_of(entry, format).filter(|_| has_ptx);
            kernels.filter_map(|kernel| CudaTile::largest(info, format, kernel))
        };
        if let Some(tile) = cuda("sort_block").find(|tile| row_len <= tile.len().into()) {
            return Self::CudaBlock(tile.shrunk(3, |len| len >= row_len));
        }
        // Many short rows are better shared out, many to a workgroup.
        let shortest = if rows == 1 { 256 } else { 1024 };
        let has_block = style == Style::Unrolled && row_len > shortest;
        if let Some(tile) = PortableTile::for_row(info, row_len).filter(|_| has_block) {
            return Self::Block(tile);
        }
        if row_len <= u64::from(tiles::THREADS * tiles::SHORT_ITEMS) {
            return Self::Short;
        }
        let units = info.limits.compute_units.unwrap_or(1).max(1);
        let waves = |tile: CudaTile, len: u64| {
            (rows * row_len.div_ceil(len)).div_ceil((units * tile.kernel.resident).into())
        };
        let is_filled = |tile: CudaTile| {
            let len = u64::from(tile.len());
            tile.items == tile.kernel.items && row_len >= 8 * len && waves(tile, len) >= 3
        };
        let wished = cuda("sort_sweep").find(|tile| Some(tile.kernel.threads) == wishes.threads);
        let filled = || {
            cuda("sort_sweep")
                .reduce(|first, larger| if is_filled(larger) { larger } else { first })
        };
        let Some(tile) = wished.or_else(filled) else {
            return Self::Radix(PortableTile::new(
                info,
                format,
                rows * row_len,
                style == Style::Plain,
                wishes,
            ));
        };
        if let Some(items) = wishes.items.filter(|&items| items <= tile.items) {
            return Self::CudaRadix(CudaTile { items, ..tile });
        }
        // Smaller tiles end sooner, as long as they need no more waves of blocks.
        Self::CudaRadix(tile.shrunk(7, |len| waves(tile, len) <= waves(tile, tile.len().into())))
    }

    /// Keys in a tile, for the methods that need a spare and tables.
    fn tile_len(self) -> Option<u32> {
        match self {
            Self::Short | Self::Block(_) | Self::CudaBlock(_) => None,
            Self::Radix(tile) => Some(tile.len),
            Self::CudaRadix(tile) => Some(tile.len()),
        }
    }

    fn batch(self, format: Format, rows: u64, row_len: u64) -> SortBatch {
        let (rows, row_len) = (rows as u32, row_len as u32);
        let tile_len = self.tile_len().unwrap_or(row_len);
        let row_tiles = row_len.div_ceil(tile_len);
        // A chunk's counts take as much room as a tile's.
        let is_small = u64::from(tile_len) * format.bytes() < 24 * BINS_BYTES;
        let fewest = if self.has_chunks() && is_small { 8 } else { 1 };
        let chunk_tiles = row_tiles.div_ceil(MOST_CHUNKS.div_ceil(rows)).max(fewest);
        SortBatch {
            rows,
            row_len,
            row_tiles,
            row_chunks: row_tiles.div_ceil(chunk_tiles),
            chunk_tiles,
        }
    }

    fn has_chunks(self) -> bool {
        matches!(self, Self::Radix(tile) if tile.kind != TileKind::LookBack)
    }

    fn tables(self, format: Format, batch: SortBatch) -> TableBytes {
        if self.tile_len().is_none() {
            return TableBytes::default();
        }
        let for_each_row = |count: u32| u64::from(batch.rows) * u64::from(count) * BINS_BYTES;
        let chunks = u32::from(self.has_chunks()) * batch.row_chunks;
        TableBytes {
            tiles: for_each_row(batch.row_tiles + chunks),
            totals: for_each_row(format.key_bytes) + CONTROL_BYTES,
        }
    }
}

/// Consecutive rows that one series of launches sorts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct SortBatch {
    pub rows: u32,
    pub row_len: u32,
    pub row_tiles: u32,
    /// The workgroups that count a row, and the tiles that each of them takes.
    pub row_chunks: u32,
    pub chunk_tiles: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SortStep {
    Sort {
        first: u64,
        batch: SortBatch,
    },
    /// Merges two neighbouring sorted runs, the second of which is no longer than the first.
    Merge {
        first: u64,
        lens: [u64; 2],
    },
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct TableBytes {
    pub tiles: u64,
    pub totals: u64,
}

impl TableBytes {
    fn in_all(self) -> u64 {
        self.tiles + self.totals
    }

    fn max(self, other: Self) -> Self {
        Self {
            tiles: self.tiles.max(other.tiles),
            totals: self.totals.max(other.totals),
        }
    }
}

pub(super) struct Plan {
    pub method: Method,
    pub steps: Vec<SortStep>,
    /// The keys that each spare holds. Only merges use the second.
    pub spare_lens: [u64; 2],
    pub tables: TableBytes,
}

impl Plan {
    /// For at least one row of at least one key.
    pub fn new(
        info: &DeviceInfo,
        style: (Style, Wishes),
        format: Format,
        rows: u64,
        row_len: u64,
    ) -> Result<Self> {
        // A view that starts between two bindable offsets is bound from the earlier one.
        let limit = info.limits.binding_bytes;
        let bindable = limit.saturating_sub(BINDING_ALIGNMENT) / format.widest_bytes();
        if bindable < 2 * BINS_BYTES {
            let needed = 2 * BINS_BYTES * format.widest_bytes() + BINDING_ALIGNMENT;
            return Err(Error::over_limit(
                "a sort's binding",
                needed,
                limit,
                "bytes",
            ));
        }
        let bindable = bindable.min(LONGEST_RUN);
        let method = Method::choose(info, style, format, rows, row_len);
        // The CUDA kernels take bare pointers, and keep to a binding's size only to imitate a device.
        let longest = match method {
            Method::CudaBlock(_) | Method::CudaRadix(_) if info.like.is_none() => LONGEST_RUN,
            _ => bindable,
        };
        let mut plan = Self {
            method,
            steps: Vec::new(),
            spare_lens: [0; 2],
            tables: TableBytes::default(),
        };
        if row_len <= longest {
            let most = plan.rows_at_once(format, rows, row_len, longest, limit);
            for row in (0..rows).step_by(most as usize) {
                plan.sort(format, row * row_len, most.min(rows - row), row_len);
            }
        } else {
            for row in 0..rows {
                plan.sort_in_runs(format, row * row_len, row_len, bindable);
            }
        }
        Ok(plan)
    }

    /// Where the tables of all rows would be too large a share, fewer rows at a time need less of a spare.
    fn rows_at_once(
        &self,
        format: Format,
        rows: u64,
        row_len: u64,
        longest: u64,
        limit: u64,
    ) -> u64 {
        let row_bytes = row_len * format.bytes();
        let allowed = rows * row_bytes + (rows * row_bytes / 10).max(SLACK_BYTES);
        let fits = |at_once: u64| {
            let tables = (self.method).tables(format, self.method.batch(format, at_once, row_len));
            at_once * row_bytes + tables.in_all() <= allowed
                && tables.tiles.max(tables.totals) <= limit
        };
        let mut at_once = rows.div_ceil(rows.div_ceil(longest / row_len));
        while at_once > 1 && !fits(at_once) {
            at_once = at_once.div_ceil(2);
        }
        at_once
    }

    fn sort(&mut self, format: Format, first: u64, rows: u64, row_len: u64) {
        let batch = self.method.batch(format, rows, row_len);
        if self.method.tile_len().is_some() {
            self.spare_lens[0] = self.spare_lens[0].max(rows * row_len);
        }
        self.tables = self.tables.max(self.method.tables(format, batch));
        self.steps.push(SortStep::Sort { first, batch });
    }

    /// An odd-even sort of whole runs: it is stable, and no step depends on the keys.
    fn sort_in_runs(&mut self, format: Format, first: u64, len: u64, longest: u64) {
        let run_len = len.div_ceil(len.div_ceil(longest));
        let runs = len.div_ceil(run_len);
        let len_of = |run: u64| run_len.min(len - run * run_len);
        for run in 0..runs {
            self.sort(format, first + run * run_len, 1, len_of(run));
        }
        for round in 0..runs {
            let merges = (round % 2..runs - 1).step_by(2).map(|run| SortStep::Merge {
                first: first + run * run_len,
                lens: [len_of(run), len_of(run + 1)],
            });
            self.steps.extend(merges);
        }
        self.spare_lens = [len_of(0), len_of(1)];
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::backend;
    use crate::info::{Backend, DeviceKind, Profile};
    use crate::ops::sort::Kind;

    fn gpu(profile: Option<&str>) -> DeviceInfo {
        let mut real = backend::list(Backend::Cpu).unwrap().remove(0);
        real.kind = DeviceKind::Discrete;
        real.limits.compute_units = Some(132);
        real.limits.binding_bytes = (1 << 32) - 4;
        profile.map_or(real.clone(), |name| {
            Profile::load(name).unwrap().replace(&real)
        })
    }

    fn format(key_bytes: u32, value_bytes: u32) -> Format {
        Format {
            kind: Kind::Unsigned,
            descending: false,
            key_bytes,
            value_bytes,
        }
    }

    proptest! {
        #![proptest_config(Config { cases: 4000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn every_key_is_sorted_once_within_the_scratch_allowed(
            profile in prop::option::of(prop::sample::select(Profile::NAMES)),
            style in prop::sample::select(&[Style::Tuned, Style::Unrolled, Style::Plain][..]),
            key_bytes in prop::sample::select(&[4, 8][..]),
            value_bytes in prop::sample::select(&[0, 4, 8][..]),
            (len_bits, row_share) in (1.0..31.5, 0.0..1.5f64),
        ) {
            let row_len = 2f64.powf(len_bits * row_share.min(1.0)) as u64;
            let rows = (2f64.powf(len_bits) as u64 / row_len).max(1);
            let format = format(key_bytes, value_bytes);
            let plan = Plan::new(&gpu(profile), (style, Wishes::default()), format, rows, row_len).unwrap();

            let mut next = 0;
            for step in &plan.steps {
                if let SortStep::Sort { first, batch } = *step {
                    prop_assert_eq!(first, next);
                    next += u64::from(batch.rows) * u64::from(batch.row_len);
                }
            }
            prop_assert_eq!(next, rows * row_len);
            let input = next * format.bytes();
            let scratch = plan.spare_lens.iter().sum::<u64>() * format.bytes() + plan.tables.in_all();
            prop_assert!(scratch <= input + input / 10 + SLACK_BYTES, "{scratch} for {input}");
        }
    }

    #[test]
    fn only_a_device_that_makes_progress_looks_back() {
        let looks_back = |name| {
            let plan = Plan::new(
                &gpu(Some(name)),
                (Style::Unrolled, Wishes::default()),
                format(4, 0),
                1,
                1 << 20,
            )
            .unwrap();
            matches!(plan.method, Method::Radix(tile) if tile.kind == TileKind::LookBack)
        };
        assert!(looks_back("jetson-nano"));
        assert!(!looks_back("apple-m1"));
    }

    #[test]
    fn a_row_that_the_look_back_cannot_count_is_merged() {
        let merges = |len| {
            let plan = Plan::new(
                &gpu(None),
                (Style::Tuned, Wishes::default()),
                format(4, 0),
                1,
                len,
            )
            .unwrap();
            plan.steps
                .iter()
                .any(|step| matches!(step, SortStep::Merge { .. }))
        };
        assert!(!merges(LONGEST_RUN));
        assert!(merges(LONGEST_RUN + 1));
    }
}
