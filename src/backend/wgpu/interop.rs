//! The application's own device and buffers.

use std::any::Any;
use std::sync::atomic::Ordering;

use wgpu::wgc::resource::ParentDevice;

use super::gpu::Gpu;
use super::memory::WgpuMemory;
use super::stream::WgpuStream;
use super::{STORAGE, WgpuDriver, survey};
use crate::backend::{Driver, Handle, Opened, Span, Stream};
use crate::error::{Error, ErrorKind, Result};
use crate::info::{Backend, DeviceId, DeviceInfo};

pub(crate) use super::survey::wanted_features;

fn not_adopted() -> Error {
    Error::new(
        ErrorKind::WrongDevice,
        "the `Device` was not adopted from a wgpu device",
    )
}

pub(crate) fn describe(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<DeviceInfo> {
    if device.queue() != *queue {
        return Err(Error::new(
            ErrorKind::WrongDevice,
            "the queue is another wgpu device's",
        ));
    }
    let unsupported = |name| {
        let message =
            format!("isogpu runs on Vulkan, Metal and DX12, not on wgpu's backend `{name}`");
        Error::new(ErrorKind::Unsupported, message)
    };
    let backend = match device.adapter_info().backend {
        wgpu::Backend::Vulkan => Backend::Vulkan,
        wgpu::Backend::Metal => Backend::Metal,
        wgpu::Backend::Dx12 => Backend::Dx12,
        other => return Err(unsupported(other.to_str())),
    };
    let core = device.as_core().ok_or_else(|| unsupported("custom"))?;
    let adapter = wgpu::Adapter::from_core(core.adapter().clone());
    Ok(survey::info(
        DeviceId::new(backend, 0),
        &adapter,
        device.features(),
        &device.limits(),
    ))
}

pub(crate) fn adopt(device: &wgpu::Device, queue: &wgpu::Queue) -> Result<Opened> {
    super::start(Gpu::around(device.clone(), queue.clone())?)
}

pub(crate) fn holds(memory: &Handle, buffer: &wgpu::Buffer) -> bool {
    (memory.get::<WgpuMemory>()).is_ok_and(|memory| memory.buffer == *buffer)
}

pub(crate) fn import(driver: &dyn Driver, buffer: &wgpu::Buffer, bytes: u64) -> Result<Span> {
    let driver = (driver as &dyn Any).downcast_ref::<WgpuDriver>();
    let gpu = driver
        .map(|it| &it.gpu)
        .filter(|gpu| gpu.is_adopted())
        .ok_or_else(not_adopted)?;
    // SAFETY: only the buffer's device is read, which changes no state.
    let core = unsafe { buffer.as_core() };
    if core
        .zip(gpu.device.as_core())
        .is_none_or(|(it, device)| it.same_device(&device).is_err())
    {
        return Err(Error::new(
            ErrorKind::WrongDevice,
            "the buffer is another wgpu device's",
        ));
    }
    let missing: Vec<_> = (STORAGE - buffer.usage())
        .iter_names()
        .map(|(name, _)| name)
        .collect();
    if !missing.is_empty() {
        let missing = missing.join(" | ");
        let message = format!("the buffer lacks the usage {missing}");
        return Err(Error::invalid_argument(message).with("usage", missing));
    }
    let (required, given) = (
        bytes.checked_next_multiple_of(4).unwrap_or(u64::MAX),
        buffer.size(),
    );
    if required > given {
        let message = format!("{required} bytes are needed, and the buffer has {given}");
        return Err(Error::invalid_argument(message)
            .with("required", required)
            .with("given", given));
    }
    let memory = WgpuMemory::new(gpu, buffer.clone());
    memory.is_shared.store(true, Ordering::Release);
    Ok(Span {
        memory: Handle::new(memory),
        offset: 0,
        bytes,
    })
}

pub(crate) fn slice(memory: &Handle, offset: u64, bytes: u64) -> Result<wgpu::BufferSlice<'_>> {
    let memory = memory
        .get::<WgpuMemory>()
        .ok()
        .filter(|it| it.gpu.is_adopted());
    Ok(memory
        .ok_or_else(not_adopted)?
        .buffer
        .slice(offset..offset + bytes))
}

/// Submits the work that has been held back, as all later work on `span`'s memory will be at once.
pub(crate) fn share(stream: &mut dyn Stream, span: &Span) -> Result<()> {
    let stream: &mut WgpuStream = (stream as &mut dyn Any)
        .downcast_mut()
        .ok_or_else(not_adopted)?;
    span.memory
        .get::<WgpuMemory>()?
        .is_shared
        .store(true, Ordering::Release);
    stream.batch.flush()
}

/// Submits a copy between `span`'s buffer and something of the application's, behind the work that has been held back.
pub(crate) fn submit_copy(
    stream: &mut dyn Stream,
    span: &Span,
    encode: impl FnOnce(&mut wgpu::CommandEncoder, &wgpu::Buffer),
) -> Result<()> {
    let buffer = slice(&span.memory, span.offset, span.bytes)?.buffer();
    let gpu = &span.memory.get::<WgpuMemory>()?.gpu;
    let stream = (stream as &mut dyn Any).downcast_mut::<WgpuStream>();
    stream.ok_or_else(not_adopted)?.batch.flush()?;
    let refused = || Error::invalid_argument("wgpu refused the copy");
    let commands = gpu.scoped(refused, |device| {
        let mut encoder = device.create_command_encoder(&Default::default());
        encode(&mut encoder, buffer);
        encoder.finish()
    })?;
    gpu.scoped(refused, |_| gpu.queue.submit([commands]))
        .map(drop)
}
