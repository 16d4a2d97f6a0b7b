//! Seeded random kernels, for `isogpu selftest` and the tests. None of this is API.

#![allow(missing_docs)]

mod expressions;
mod generator;
mod statements;
mod types;

pub use self::generator::{Dialect, MAX_CELL_BYTES, Random, THREADS, kernel};
pub use self::types::Scalar;

impl Dialect {
    /// What every device has, and what no known driver gets wrong.
    pub fn portable() -> Self {
        Self {
            scalars: vec![Scalar::I32, Scalar::U32, Scalar::F32],
            strict_float: false,
            subgroups: false,
            uneven_break_if: false,
            wild_indices: false,
        }
    }
}

/// A case in which every device must give the same hashes for the kernel of `seed`.
#[cfg(feature = "cli")]
pub(crate) fn case(seed: u64) -> crate::Result<super::case::Case> {
    use super::launch::{KernelSpec, PreparedKernel};

    let spec = KernelSpec {
        source: kernel(seed, &Dialect::portable()),
        ..KernelSpec::default()
    };
    let cells = PreparedKernel::new(&spec)?.array_for("cells")?;
    let (cell_type, cell_shape) = cells.unwrap_or((crate::DType::U32, vec![1]));
    let source = spec.source;
    let text = format!(
        r#"
        name = "random-{seed}"
        about = "A random kernel with only one right result."
        steps = [
            {{ launch = "main", threads = {THREADS}, bind = {{ hashes = "hashes", cells = "cells", totals = "totals" }} }},
            {{ read = "hashes" }},
            {{ read = "totals" }},
        ]
        buffers.hashes = {{ type = "u32", shape = {THREADS} }}
        buffers.cells = {{ type = "{cell_type}", shape = {cell_shape:?} }}
        buffers.totals = {{ type = "u32", shape = 3 }}
        kernels.main.source = '''{source}'''"#
    );
    super::case::Case::parse(&text, Default::default())
}
