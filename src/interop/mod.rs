//! Shares a device and its memory with the application around isogpu, with no copy.
//!
//! A module that has another crate's types is named after that crate's version, as its cargo feature is,
//! so that a later version can stand beside it.

#[cfg(feature = "cuda")]
pub mod cuda;
#[cfg(feature = "cudarc-0-19")]
pub mod cudarc_0_19;
pub mod host;
#[cfg(feature = "wgpu-31")]
pub mod wgpu_31;
