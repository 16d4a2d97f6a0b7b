//! The application's own memory, on the CPU device.
//!
//! That device works on threads of its own. The application may touch shared memory only while no queued work
//! uses it, as after [`Device::sync`].

use bytemuck::Pod;

use crate::backend::cpu::interop;
use crate::device::{Buffer, Device, bytes_of};
use crate::error::Result;

/// A buffer over `len` elements at `pointer`. `owner` is dropped once the buffer is gone and no work uses it.
///
/// A pointer that is not a multiple of the element's size is refused.
///
/// ```
/// let gpu = isogpu::Device::open("cpu")?;
/// let mut keys = vec![3u32, 1, 2];
/// let pointer = keys.as_mut_ptr();
/// // SAFETY: the buffer keeps the vector, and nothing else uses that.
/// let mut buffer = unsafe { isogpu::interop::host::wrap(&gpu, pointer, 3, keys) }?;
/// gpu.sort(&mut buffer)?;
/// gpu.sync()?;
/// // SAFETY: the buffer is alive, and its work is done.
/// assert_eq!(unsafe { *pointer }, 1);
/// # Ok::<(), isogpu::Error>(())
/// ```
///
/// # Safety
/// The memory must be initialised, and stay allocated until `owner` is dropped. Nothing else, another buffer
/// included, may write it while queued work uses it, or read it while queued work writes it.
pub unsafe fn wrap<T: Pod>(
    gpu: &Device,
    pointer: *mut T,
    len: usize,
    owner: impl Send + Sync + 'static,
) -> Result<Buffer<T>> {
    let (bytes, element) = (bytes_of::<T>(len)?, size_of::<T>() as u64);
    // SAFETY: the caller vouches for the memory.
    let region = gpu.import(|driver| unsafe {
        interop::import(driver, pointer.cast(), bytes, element, Box::new(owner))
    })?;
    Ok(Buffer::from_region(region))
}

/// Where the buffer's elements are, for as long as it lives. A fault that a wait has found in it is returned.
pub fn address<T>(buffer: &Buffer<T>) -> Result<*mut T> {
    let region = buffer.region();
    region.known_fault()?;
    region.on_stream(|_, span| interop::address(span).map(<*mut u8>::cast))
}
