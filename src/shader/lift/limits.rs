//! What keeps the time, memory and stack of lifting bounded.

pub(crate) const MAX_PTX_BYTES: usize = 16 << 20;
/// With every call inlined, as the next two are.
pub(super) const MAX_INSTRUCTIONS: usize = 1 << 19;
pub(super) const MAX_TOKENS: usize = 1 << 24;
pub(super) const MAX_OPERATIONS: usize = 1 << 21;
/// Of braces in a function, of calls, and of loops, each.
pub(super) const MAX_DEPTH: usize = 64;
/// Of branches and the places where they meet. SPIR-V allows 1,023, and lifting adds some.
pub(super) const MAX_NESTING: usize = 1_000;
/// Parameters, pointers in them, and variables.
pub(super) const MAX_ALLOCATIONS: usize = 1_000;
pub(super) const MAX_PARAMETER_BYTES: u32 = 32_764;
pub(super) const MAX_LOCAL_BYTES: u64 = 256 << 10;
/// Half the distance between two variables in a 32-bit address space.
pub(super) const MAX_SHARED_BYTES: u64 = 2 << 20;
/// Of all `__device__` and `__constant__` variables that a kernel uses.
pub(super) const MAX_VARIABLE_BYTES: u64 = 1 << 30;
/// The part of those that has an initialiser.
pub(super) const MAX_INITIALISED_BYTES: u64 = 64 << 20;
