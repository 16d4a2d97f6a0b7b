//! What the planner needs to know of a device.

use super::super::problem::Precision;
use crate::info::Limits;

const KIB: usize = 1 << 10;
const MIB: u64 = 1 << 20;

/// A binding may have to start this much early on wgpu.
const BINDING_SLACK: u64 = 256;

/// Sizes are in complex points of one precision.
#[derive(Clone, Debug)]
pub(in crate::ops::fft) struct Machine {
    pub precision: Precision,
    pub workgroup_points: usize,
    pub workgroup_threads: usize,
    pub workgroup_registers: usize,
    pub binding_points: usize,
    /// The scratch that a batch is split to stay within.
    pub scratch_points: usize,
    pub compute_units: usize,
    /// The largest butterfly that a thread keeps in its registers.
    pub largest_radix: usize,
    /// A prime's butterfly may be larger, since the alternatives cost more.
    pub largest_prime: usize,
}

impl Machine {
    pub fn new(limits: &Limits, precision: Precision) -> Self {
        let points = |bytes: u64| {
            usize::try_from(bytes / precision.complex_bytes() as u64).unwrap_or(usize::MAX)
        };
        // No API gives a thread's registers. GPUs with this much workgroup memory have 255 or more.
        let has_many_registers = limits.workgroup_bytes as usize >= 48 * KIB;
        let (largest_radix, largest_prime) = match (has_many_registers, precision) {
            (true, Precision::Single) => (36, 47),
            (true, Precision::Double) => (18, 47),
            (false, _) => (16, 17),
        };
        let scratch_bytes =
            (limits.memory_bytes).map_or(256 * MIB, |all| (all / 64).clamp(64 * MIB, 1024 * MIB));
        let binding_bytes = (limits.binding_bytes.min(limits.buffer_bytes)).min(u32::MAX.into());
        let binding_bytes = binding_bytes.saturating_sub(BINDING_SLACK);
        Self {
            precision,
            workgroup_points: points(limits.workgroup_bytes.into()),
            workgroup_threads: limits.workgroup_threads.min(limits.workgroup_size[0]) as usize,
            workgroup_registers: limits.workgroup_registers.unwrap_or(1 << 16) as usize,
            binding_points: points(binding_bytes),
            scratch_points: points(scratch_bytes.min(binding_bytes)),
            compute_units: limits.compute_units.unwrap_or(32).max(1) as usize,
            largest_radix: largest_radix,
            largest_prime: largest_prime,
        }
    }

    /// The points in `bytes`.
    pub fn points(&self, bytes: usize) -> usize {
        bytes / self.precision.complex_bytes()
    }
}
