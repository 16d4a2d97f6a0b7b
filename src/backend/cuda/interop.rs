//! The application's own pointers and streams.

use std::any::Any;
use std::ffi::c_void;

use cudarc::driver::sys::CUpointer_attribute::{self, *};
use cudarc::driver::sys::{CUcontext, CUdeviceptr};

use super::CudaDriver;
use super::api::Status;
use super::context::Context;
use super::event::Event;
use super::memory::DeviceMemory;
use super::stream::CudaStream;
use crate::backend::{Driver, Handle, Span, Stream, foreign_offset};
use crate::error::{Error, ErrorKind, Result};

const MEMORY_TYPE_DEVICE: u64 = 2;

fn wrong_device(message: &str) -> Error {
    Error::new(ErrorKind::WrongDevice, message)
}

fn not_cuda() -> Error {
    wrong_device("the `Device` is not a CUDA one")
}

fn cuda(driver: &dyn Driver) -> Result<&CudaDriver> {
    (driver as &dyn Any).downcast_ref().ok_or_else(not_cuda)
}

pub(crate) fn check_context(driver: &dyn Driver, context: CUcontext) -> Result<()> {
    match cuda(driver)?.context.handle == context {
        true => Ok(()),
        false => Err(wrong_device(
            "the memory or stream is not in this device's primary context",
        )),
    }
}

fn attribute(
    context: &Context,
    pointer: CUdeviceptr,
    attribute: CUpointer_attribute,
) -> Result<u64> {
    // The narrower attributes fill the low bytes, and every platform of CUDA's is little-endian.
    let mut value = 0u64;
    // SAFETY: the pointer is to a local that holds any attribute which is asked for here.
    match unsafe { (context.api.pointer_attribute)((&raw mut value).cast(), attribute, pointer) } {
        Status::SUCCESS => Ok(value),
        status => context
            .check(status)
            .map(|()| 0)
            .map_err(|error| match error.kind() {
                ErrorKind::DeviceLost => error,
                _ => not_device_memory(pointer).with_detail_of(&error),
            }),
    }
}

fn not_device_memory(pointer: CUdeviceptr) -> Error {
    Error::invalid_argument(format!("{pointer:#x} is not an address in device memory"))
}

/// Checks the `bytes` at `pointer`, which hold elements of `element` bytes.
pub(crate) fn import(
    driver: &dyn Driver,
    pointer: CUdeviceptr,
    bytes: u64,
    element: u64,
    owner: Box<dyn Any + Send + Sync>,
) -> Result<Span> {
    let context = &cuda(driver)?.context;
    let _current = context.enter()?;
    if bytes > 0 {
        let ask = |which| attribute(context, pointer, which);
        if ask(CU_POINTER_ATTRIBUTE_MEMORY_TYPE)? != MEMORY_TYPE_DEVICE {
            return Err(not_device_memory(pointer));
        }
        if ask(CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL)? != context.card as u64 {
            return Err(wrong_device("the memory is on another GPU"));
        }
        // Memory from a pool belongs to no context.
        if let Ok(other @ 1..) = ask(CU_POINTER_ATTRIBUTE_CONTEXT) {
            check_context(driver, other as CUcontext)?;
        }
        let end =
            ask(CU_POINTER_ATTRIBUTE_RANGE_START_ADDR)? + ask(CU_POINTER_ATTRIBUTE_RANGE_SIZE)?;
        let given = end.saturating_sub(pointer);
        if bytes > given {
            let message = format!(
                "{bytes} bytes are needed, and the allocation has {given} from {pointer:#x} on"
            );
            return Err(Error::invalid_argument(message)
                .with("required", bytes)
                .with("given", given));
        }
    }
    let offset = foreign_offset(pointer, bytes, element)?;
    let memory = DeviceMemory::new(context, pointer.wrapping_sub(offset), Some(owner));
    Ok(Span {
        memory: Handle::new(memory),
        offset,
        bytes,
    })
}

#[derive(Clone, Copy)]
pub(crate) enum Order {
    OursFirst,
    TheirsFirst,
}

/// Has one stream wait for what the other has been given, and returns the address of `span`.
///
/// # Safety
/// `theirs` must be a live stream of the device.
pub(crate) unsafe fn order(
    ours: &mut dyn Stream,
    span: &Span,
    theirs: *mut c_void,
    order: Order,
) -> Result<u64> {
    let ours: &mut CudaStream = (ours as &mut dyn Any).downcast_mut().ok_or_else(not_cuda)?;
    let _current = ours.context.enter()?;
    // Transfers of the memory on our other streams are ordered through the compute stream.
    ours.begin_work()?;
    ours.note_use(span)?;
    // SAFETY: the context keeps our stream alive, and the caller vouches for the other.
    unsafe {
        match order {
            Order::OursFirst => ours.mark()?.precede(theirs.cast())?,
            Order::TheirsFirst => {
                let event = Event::new(&ours.context)?;
                event.record(theirs.cast())?;
                event.precede(ours.context.compute)?;
            }
        }
    }
    super::encode::address(span)
}
