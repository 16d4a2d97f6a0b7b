//! Executes the scalar IR.

use crate::error::{Error, Result};
use crate::shader::Program;

/// The threads in a subgroup, as on CUDA.
pub(crate) const SUBGROUP_SIZE: u32 = 32;

/// How the CPU runs kernels.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Settings {
    /// Looks for data races and missed barriers.
    pub sanitize: bool,
    /// Another device's arithmetic to imitate: `Some(true)` fuses every `a * b + c` that a GPU's
    /// compiler would, and `Some(false)` fuses nothing, not even `fma`.
    pub fuse: Option<bool>,
    /// Imitates a device that flushes subnormal `f32` values to zero.
    pub flush_subnormals: bool,
    /// Imitates another subgroup size: a power of two from 4 to 128.
    pub subgroup_size: Option<u32>,
}

/// The memory behind one of a program's slots.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Memory {
    pub start: *mut u8,
    pub bytes: usize,
    /// What `arrayLength` returns.
    pub elements: u32,
}

/// A kernel that is ready to run.
pub(crate) struct Executable;

impl Executable {
    pub fn new(_program: &Program, _settings: Settings) -> Result<Self> {
        Err(Error::internal("the CPU executor is not built yet"))
    }

    /// Runs the grid to its end on the current rayon pool. Workgroups start in order.
    ///
    /// # Safety
    /// Each slot's memory must be valid for `bytes`, aligned to its scalars, and used by nothing else.
    pub unsafe fn run(&self, _workgroups: [u32; 3], _slots: &[Memory]) -> Result<()> {
        Err(Error::internal("the CPU executor is not built yet"))
    }
}
