//! The built-in operations.

pub(crate) mod fft;
pub(crate) mod sort;
