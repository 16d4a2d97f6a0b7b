//! What the planner needs to know of a device.

use super::super::problem::Precision;
use crate::backend::Capabilities;
use crate::device::Device;
use crate::info::{DeviceInfo, Feature};

const KIB: usize = 1 << 10;
const MIB: u64 = 1 << 20;

/// A smaller cache cannot hold the tiles that a GPU has in flight, let alone what they hand on.
const LEAST_PIPELINE_CACHE_BYTES: u64 = 32 * MIB;
/// A binding may have to start this much early on wgpu.
const BINDING_SLACK: u64 = 256;

/// Each workgroup variable counts as a multiple of this many bytes.
const WORKGROUP_ALIGNMENT: u32 = 16;

/// Sizes are in complex points of one precision.
#[derive(Clone, Debug)]
pub(in crate::ops::fft) struct Machine {
    pub precision: Precision,
    pub is_strict: bool,
    pub workgroup_points: usize,
    /// The most in a tile that stays in registers, and passes through workgroup memory [in parts](super::Tile).
    pub held_points: usize,
    pub workgroup_threads: usize,
    pub workgroup_registers: usize,
    pub binding_points: usize,
    /// The scratch that a batch is split to stay within.
    pub scratch_points: usize,
    pub compute_units: usize,
    /// The points that one compute unit moves in the time that it takes to queue and start a kernel.
    pub launch_points: usize,
    /// The size of the cache, where passes can be pipelined.
    pub pipeline_points: Option<usize>,
    /// Whether the driver can be held to the registers that a tile is expected to need.
    pub caps_registers: bool,
    /// Whether `storageBarrier` costs no more than `workgroupBarrier`. On wgpu it waits for device memory.
    pub has_cheap_storage_barrier: bool,
    /// Whether a thread's accesses to the tile are loops, where they would else be written out.
    pub loops_over_tile: bool,
    /// Whether a row of one butterfly may go through the tile.
    pub stages_short_rows: bool,
    /// Whether every tile that can goes in parts, so that more workgroups fit on a compute unit.
    pub prefers_parts: bool,
    pub allows_rader: bool,
    /// Whether a real row may be taken as a complex one of half its length.
    pub pairs_reals: bool,
    /// The neighbouring bytes that memory delivers best.
    pub run_bytes: usize,
    /// A tile of this size leaves room for others, whose transfers then overlap its arithmetic.
    pub modest_tile_bytes: usize,
    /// A workgroup of fewer threads is not worth starting.
    pub least_threads: usize,
    /// The most points in the tile of a convolution, whose kernel is twice as long as a transform's.
    pub convolution_points: usize,
    /// The largest butterfly that a thread keeps in its registers.
    pub largest_radix: usize,
    /// Above this, a radix has to save two stages, or a fourth. Through wgpu, more threads with fewer points are faster.
    pub easy_radix: usize,
    /// A prime's butterfly may be larger, since the alternatives cost more.
    pub largest_prime: usize,
}

impl Machine {
    pub fn of(gpu: &Device, precision: Precision) -> Self {
        let own = Self::new(gpu.info(), gpu.capabilities(), precision);
        match gpu.has_strict_float() {
            true => own.strict(),
            false => own,
        }
    }

    /// What to plan for if the driver rejects a kernel: none of the rarer methods, and small butterflies. A strict
    /// plan may only be written out differently, since another would give other bits.
    pub fn plainer(&self) -> Self {
        let loops = Self {
            loops_over_tile: true,
            ..self.clone()
        };
        if self.is_strict {
            return loops;
        }
        Self {
            workgroup_points: self.workgroup_points.min(self.points(16 * KIB)),
            held_points: 0,
            pipeline_points: None,
            stages_short_rows: false,
            prefers_parts: false,
            allows_rader: false,
            pairs_reals: false,
            largest_radix: 8,
            easy_radix: 8,
            largest_prime: 7,
            ..loops
        }
    }

    /// The machine as the tiles of a pipeline find it, beside the workgroup's ticket.
    pub fn in_pipeline(&self) -> Self {
        let ticket = self.points(WORKGROUP_ALIGNMENT as usize);
        Self {
            workgroup_points: self.workgroup_points.saturating_sub(ticket),
            held_points: (self.held_points).min(2 * self.workgroup_points.saturating_sub(ticket)),
            ..self.clone()
        }
    }

    /// A plan decides the order of the arithmetic, so strict plans are all made for one machine: the least that
    /// Vulkan allows. These numbers are part of the results, and must not change.
    fn strict(self) -> Self {
        Self {
            is_strict: true,
            workgroup_points: self.points(16 * KIB),
            held_points: 0,
            workgroup_threads: 128,
            workgroup_registers: 1 << 15,
            binding_points: self.points((128 * MIB - BINDING_SLACK) as usize),
            scratch_points: self.points(64 * MIB as usize),
            compute_units: 32,
            pipeline_points: None,
            largest_radix: 16,
            easy_radix: 16,
            largest_prime: 17,
            launch_points: 2500,
            stages_short_rows: false,
            prefers_parts: false,
            allows_rader: true,
            pairs_reals: false,
            run_bytes: 128,
            modest_tile_bytes: 64 * KIB,
            least_threads: 128,
            convolution_points: usize::MAX,
            precision: self.precision,
            loops_over_tile: self.loops_over_tile,
            has_cheap_storage_barrier: self.has_cheap_storage_barrier,
            caps_registers: self.caps_registers,
        }
    }

    pub fn new(info: &DeviceInfo, driver: Capabilities, precision: Precision) -> Self {
        let limits = &info.limits;
        let points = |bytes: u64| {
            usize::try_from(bytes / precision.complex_bytes() as u64).unwrap_or(usize::MAX)
        };
        // No API gives a thread's registers. GPUs with this much workgroup memory have 255 or more.
        let has_many_registers = limits.workgroup_bytes as usize >= 48 * KIB;
        let is_small = info.needs_small_kernels();
        let (workgroup_bytes, convolution_bytes) = match is_small {
            true => (limits.workgroup_bytes.min(16 << 10), 8 << 10),
            false => (limits.workgroup_bytes, u64::MAX),
        };
        let (largest_radix, largest_prime) = match (has_many_registers, precision) {
            _ if is_small => (16, 13),
            (true, Precision::Single) => (36, 47),
            (true, Precision::Double) => (25, 47),
            (false, _) => (16, 17),
        };
        let easy_radix = match precision {
            _ if driver.own_lowering => largest_radix,
            Precision::Single => 20,
            Precision::Double => 16,
        };
        // Three steps can have a dozen bindings.
        let can_pipeline = driver.ordered_atomics
            && info.has(Feature::ForwardProgress)
            && limits.storage_buffers >= 16;
        let scratch_bytes =
            (limits.memory_bytes).map_or(256 * MIB, |all| (all / 64).clamp(64 * MIB, 1024 * MIB));
        let binding_bytes = (limits.binding_bytes.min(limits.buffer_bytes)).min(u32::MAX.into());
        let binding_bytes = binding_bytes.saturating_sub(BINDING_SLACK);
        let workgroup_points = points((workgroup_bytes & !(WORKGROUP_ALIGNMENT - 1)).into());
        let workgroup_threads = limits.workgroup_threads.min(limits.workgroup_size[0]) as usize;
        let workgroup_registers = limits.workgroup_registers.unwrap_or(1 << 16) as usize;
        // Points may take half of the registers.
        let held_points = match is_small {
            true => 0,
            false => (2 * workgroup_points)
                .min(points(2 * workgroup_registers as u64))
                .min(workgroup_threads * largest_radix),
        };
        Self {
            precision,
            is_strict: false,
            workgroup_points,
            held_points,
            convolution_points: points(convolution_bytes),
            loops_over_tile: is_small,
            stages_short_rows: !is_small,
            prefers_parts: driver.scarce_workgroup_memory && !is_small,
            launch_points: 7000,
            caps_registers: driver.own_lowering,
            allows_rader: true,
            pairs_reals: !is_small,
            run_bytes: 128,
            modest_tile_bytes: 72 * KIB,
            least_threads: 128,
            workgroup_threads,
            workgroup_registers,
            binding_points: points(binding_bytes),
            scratch_points: points(scratch_bytes.min(binding_bytes)),
            pipeline_points: (limits.cache_bytes.or(driver.least_cache_bytes))
                .filter(|&bytes| can_pipeline && bytes >= LEAST_PIPELINE_CACHE_BYTES)
                .map(points),
            // Only wgpu's devices lack forward progress, so the sanitiser can check their plans under a profile.
            has_cheap_storage_barrier: driver.cheap_storage_barrier
                && info.has(Feature::ForwardProgress),
            compute_units: limits.compute_units.unwrap_or(32).max(1) as usize,
            largest_radix,
            easy_radix,
            largest_prime,
        }
    }

    /// The most points in a tile, either way.
    pub fn tile_points(&self) -> usize {
        self.workgroup_points.max(self.held_points)
    }

    /// The same, with no tile over `points`.
    pub fn with_tiles_up_to(self, points: usize) -> Self {
        Self {
            workgroup_points: self.workgroup_points.min(points),
            held_points: self.held_points.min(points),
            ..self
        }
    }

    /// The points in `bytes`.
    pub fn points(&self, bytes: usize) -> usize {
        bytes / self.precision.complex_bytes()
    }
}
