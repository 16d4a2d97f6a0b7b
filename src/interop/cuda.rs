//! Device pointers of the application's own CUDA code, ordered with isogpu's work by events.
//!
//! isogpu works in each device's primary context, as the CUDA runtime does, and leaves the calling
//! thread's current context as it was. A stream here is a `CUstream` or `cudaStream_t`; null is the
//! default stream. No function waits for the device.

use std::ffi::c_void;

use bytemuck::Pod;

use crate::backend::cuda::interop::{self, Order};
use crate::device::{Buffer, Device, bytes_of};
use crate::error::Result;

/// A buffer over `len` elements of the application's memory at `pointer`. Work on it waits for what is
/// now queued on `stream`. `owner` is dropped once the buffer is gone and no work uses it.
///
/// Memory that is too small, misaligned, the host's or another device's is refused.
///
/// # Safety
/// The memory must stay allocated until `owner` is dropped, and belong to no other buffer. The application
/// may use it only between a [`release`] and an [`acquire`]. `stream` must be a live stream of the device.
pub unsafe fn wrap<T: Pod>(
    gpu: &Device,
    pointer: u64,
    len: usize,
    stream: *mut c_void,
    owner: impl Send + Sync + 'static,
) -> Result<Buffer<T>> {
    let (bytes, element) = (bytes_of::<T>(len)?, size_of::<T>() as u64);
    let region =
        gpu.import(|driver| interop::import(driver, pointer, bytes, element, Box::new(owner)))?;
    let buffer = Buffer::from_region(region);
    // SAFETY: the caller vouches for the stream.
    unsafe { acquire(&buffer, stream) }.map(|()| buffer)
}

/// Has `stream` wait for isogpu's queued work, and returns the buffer's device pointer.
///
/// A fault that a wait has already found in the buffer is returned. One in work that is still queued is not.
///
/// # Safety
/// `stream` must be a live stream of the device. The application may use the pointer in work on it. It must
/// call [`acquire`] before the buffer is dropped or used again, by a [`Sequence`](crate::Sequence) too.
/// Reading it on both sides at once is harmless.
pub unsafe fn release<T>(buffer: &Buffer<T>, stream: *mut c_void) -> Result<u64> {
    let region = buffer.region();
    region.known_fault()?;
    // SAFETY: the caller vouches for the stream.
    region.on_stream(|own, span| unsafe { interop::order(own, span, stream, Order::OursFirst) })
}

/// Has isogpu's later work wait for what is now queued on `stream`.
///
/// # Safety
/// `stream` must be a live stream of the device.
pub unsafe fn acquire<T>(buffer: &Buffer<T>, stream: *mut c_void) -> Result<()> {
    let region = buffer.region();
    // SAFETY: the caller vouches for the stream.
    let ordered = region
        .on_stream(|own, span| unsafe { interop::order(own, span, stream, Order::TheirsFirst) });
    ordered.map(drop)
}
