//! The built-in operations.

pub(crate) mod fft;
pub(crate) mod scan;
pub(crate) mod sort;
mod tasks;
pub(crate) mod tuning;
mod unroll;

use crate::error::{ErrorKind, Result};

/// What `first` builds, or what `plainer` does if the driver rejects one of its kernels. If that is rejected
/// too, the first error stands.
fn or_else_plainer<T>(
    operation: &str,
    first: impl FnOnce() -> Result<T>,
    plainer: impl FnOnce() -> Result<T>,
) -> Result<T> {
    match first() {
        Err(error) if error.kind() == ErrorKind::KernelRejected => {
            tracing::warn!(operation, %error, "the driver rejected a built-in kernel, so a plainer method is tried");
            plainer().map_err(|second| match second.kind() {
                ErrorKind::KernelRejected => error,
                _ => second,
            })
        }
        outcome => outcome,
    }
}
