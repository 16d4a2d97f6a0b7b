//! The application's own [wgpu](https://docs.rs/wgpu/31) 31 device, buffers and textures. Needs the feature `wgpu-31`.
//!
//! Work on a shared buffer is submitted by the call that queues it, so isogpu's calls and the
//! application's submits take effect in the order that the program makes them. `examples/particles.rs`
//! draws a buffer that isogpu has sorted.

mod textures;

use bytemuck::Pod;

use crate::backend::wgpu::interop;
use crate::device::{Buffer, Device, DeviceBuilder, bytes_of};
use crate::error::Result;

pub use textures::{copy_from_texture, copy_to_texture, texture_format};

/// The features of `adapter` that isogpu can use. None is needed; request them, and the adapter's limits,
/// for its full speed and for kernels with f16, f64 or subgroups.
pub fn useful_features(adapter: &wgpu::Adapter) -> wgpu::Features {
    interop::wanted_features(adapter)
}

/// A [`Device`] on the application's `device` and its `queue`, with the settings of `builder`.
///
/// It has the features and limits that `device` was requested with, and the index 0 in its id. The device's
/// error handlers are left alone, and hear nothing of isogpu's errors. isogpu polls the device, so the
/// application's callbacks may run inside its calls and on its threads, and must not call isogpu.
pub fn adopt(
    builder: &DeviceBuilder,
    device: &wgpu::Device,
    queue: &wgpu::Queue,
) -> Result<Device> {
    builder.open_with(&interop::describe(device, queue)?, || {
        interop::adopt(device, queue)
    })
}

/// The first `len` elements of `buffer`, as a buffer of the adopted device `gpu`.
///
/// It needs the usages `STORAGE`, `COPY_SRC` and `COPY_DST`, and room for whole words. It can be wrapped
/// at one size at a time.
pub fn wrap<T: Pod>(gpu: &Device, buffer: &wgpu::Buffer, len: usize) -> Result<Buffer<T>> {
    let bytes = bytes_of::<T>(len)?;
    let region = gpu.import_once(
        |memory| interop::holds(memory, buffer),
        |driver| interop::import(driver, buffer, bytes),
    );
    region.map(Buffer::from_region)
}

/// The memory of `buffer`, on an adopted device, behind all the work that isogpu has queued.
///
/// One that isogpu allocated can be bound as storage or a uniform, copied, and drawn from as vertices,
/// indices or indirect arguments. The `wgpu::Buffer` can be cloned and kept. A fault that a wait has already
/// found in the buffer is returned; one in work that is still queued is not.
pub fn share<T>(buffer: &Buffer<T>) -> Result<wgpu::BufferSlice<'_>> {
    let region = buffer.region();
    region.known_fault()?;
    let slice = interop::slice(region.memory(), region.offset(), region.bytes())?;
    region.export();
    region.on_stream(interop::share).map(|()| slice)
}
