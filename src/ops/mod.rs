//! The built-in operations.

pub(crate) mod fft;
