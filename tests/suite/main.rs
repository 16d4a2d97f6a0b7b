//! The integration tests, in one binary so that they link once.

mod buffers;
mod common;
mod devices;
mod faults;
#[cfg(all(feature = "cuda", target_os = "linux"))]
mod mock_cuda;
