//! From a [`Program`] to the scalar IR.

use super::{Program, ir};
use crate::error::{Error, Result};

/// Recurses as deep as the kernel nests: call it, and drop its result, under [`with_deep_stack`](super::with_deep_stack).
pub(crate) fn lower(_program: &Program) -> Result<ir::Kernel> {
    Err(Error::internal("lowering is not built yet"))
}
