//! The built-in operations.

pub(crate) mod fft;
pub(crate) mod scan;
pub(crate) mod sort;
mod tasks;
