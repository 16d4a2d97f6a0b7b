//! Slices of [cudarc](https://docs.rs/cudarc/0.19) 0.19, taken and lent safely. Needs the feature `cudarc-0-19`.
//!
//! ```no_run
//! # use cudarc::driver::CudaContext;
//! # use isogpu::interop::cudarc_0_19;
//! # fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let stream = CudaContext::new(0)?.default_stream();
//! let gpu = isogpu::Device::open("cuda:0")?;
//! let mut keys = cudarc_0_19::take(&gpu, stream.clone_htod(&[3u32, 1, 2])?)?;
//! gpu.sort(&mut keys)?;
//! let sorted = cudarc_0_19::lend(&mut keys, &stream, |view| stream.clone_dtoh(view))??;
//! assert_eq!(sorted, [1, 2, 3]);
//! # Ok(())
//! # }
//! ```

use std::sync::Arc;

use bytemuck::Pod;
use cudarc::driver::{CudaSlice, CudaStream, CudaViewMut, DevicePtrMut};

use super::cuda::{acquire, release, wrap};
use crate::backend::cuda::interop::check_context;
use crate::device::{Buffer, Device};
use crate::error::Result;

/// Makes `slice` a buffer of `gpu`, behind the work that cudarc has queued on it. [`lend`] gives access back.
pub fn take<T: Pod>(gpu: &Device, mut slice: CudaSlice<T>) -> Result<Buffer<T>> {
    let stream = Arc::clone(slice.stream());
    check_context(gpu.driver(), stream.context().cu_ctx())?;
    // This has the stream wait for the slice's users on other streams.
    let (len, pointer) = (slice.len(), slice.device_ptr_mut(&stream).0);
    // SAFETY: the slice owns the memory, and nobody else can reach it. The stream is alive and the device's.
    unsafe { wrap(gpu, pointer, len, stream.cu_stream().cast(), slice) }
}

/// Lets `work` use the buffer through cudarc, behind isogpu's queued work and ahead of its later work.
///
/// Meanwhile isogpu refuses any work on the buffer or its other views, such as a [`Sequence`](crate::Sequence)'s.
pub fn lend<T: Pod, R>(
    buffer: &mut Buffer<T>,
    stream: &Arc<CudaStream>,
    work: impl FnOnce(&mut CudaViewMut<'_, T>) -> R,
) -> Result<R> {
    check_context(buffer.region().driver(), stream.context().cu_ctx())?;
    let _lent = buffer.region().lend();
    // SAFETY: the stream is alive and the device's. No command can use the buffer until `Borrowed` has acquired it.
    let pointer = unsafe { release(buffer, stream.cu_stream().cast()) }?;
    // SAFETY: the buffer holds this many elements, any bits are a `T`, and `Borrowed` keeps the slice from freeing them.
    let slice = unsafe { stream.upgrade_device_ptr(pointer, buffer.len()) };
    let mut borrowed = Borrowed {
        slice: None,
        buffer,
    };
    let slice = borrowed.slice.insert(slice);
    // This has the slice's users on other streams wait for this one.
    drop(slice.device_ptr_mut(stream));
    let outcome = work(&mut slice.as_view_mut());
    borrowed.give_back().map(|()| outcome)
}

/// Gives the memory back even if the application panics.
struct Borrowed<'a, T> {
    slice: Option<CudaSlice<T>>,
    buffer: &'a Buffer<T>,
}

impl<T> Borrowed<'_, T> {
    fn give_back(&mut self) -> Result<()> {
        let Some(slice) = self.slice.take() else {
            return Ok(());
        };
        let stream = Arc::clone(slice.stream());
        // This has the stream wait for the slice's users on other streams.
        slice.leak();
        // SAFETY: the stream is alive and the device's.
        unsafe { acquire(self.buffer, stream.cu_stream().cast()) }
    }
}

impl<T> Drop for Borrowed<'_, T> {
    fn drop(&mut self) {
        let _ = self.give_back();
    }
}
