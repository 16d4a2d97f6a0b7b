//! Puts commands on a CUDA stream, or captures them as a graph.

use std::any::Any;
use std::ffi::c_void;
use std::ptr::{self, null_mut};
use std::sync::Arc;

use cudarc::driver::sys::{CUdeviceptr, CUgraphExec, CUstream, CUstreamCaptureMode};
use smallvec::SmallVec;

use super::api::Status;
use super::context::{Context, STREAM_NON_BLOCKING};
use super::event::CudaTimestamps;
use super::function::Function;
use super::memory::{DeviceMemory, Parked, Pinned};
use crate::backend::command::own;
use crate::backend::{Argument, Command, Dispatch, Span};
use crate::error::{Error, Result};

pub(super) fn address(span: &Span) -> Result<CUdeviceptr> {
    Ok(span.memory.get::<DeviceMemory>()?.address + span.offset)
}

/// # Safety
/// As for [`Stream::submit`](crate::backend::Stream::submit). The context must be current, and `stream` in it.
pub(super) unsafe fn enqueue(context: &Context, stream: CUstream, command: &Command) -> Result<()> {
    let api = context.api;
    // SAFETY: every span is inside a live allocation, and each staging buffer holds its span.
    unsafe {
        match command {
            Command::Zero(span) => context.check((api.set_bytes)(
                address(span)?,
                0,
                span.bytes as usize,
                stream,
            )),
            Command::Copy { from, to } => {
                let (bytes, from, to) = (to.bytes as usize, address(from)?, address(to)?);
                context.check((api.copy_on_device)(to, from, bytes, stream))
            }
            Command::Write { data, to } => write(context, stream, address(to)?, data),
            Command::Upload { from, to } => {
                let (pinned, bytes) = (own::<Pinned>(&**from)?, to.bytes as usize);
                context.check((api.copy_to_device)(
                    address(to)?,
                    pinned.start.cast(),
                    bytes,
                    stream,
                ))?;
                pinned.done.record(stream)
            }
            Command::Download { from, to } => {
                let (any, bytes): (&dyn Any, _) = (&**to, from.bytes as usize);
                if let Some(parked) = any.downcast_ref::<Parked>() {
                    let (from, to) = (address(from)?, parked.memory.address);
                    context.check((api.copy_on_device)(to, from, bytes, stream))?;
                    return parked.done.record(stream);
                }
                let pinned = own::<Pinned>(any)?;
                context.check((api.copy_to_host)(
                    pinned.start.cast(),
                    address(from)?,
                    bytes,
                    stream,
                ))?;
                pinned.done.record(stream)
            }
            Command::Launch(dispatch) | Command::Bulk(dispatch) => {
                launch(context, stream, dispatch)
            }
            Command::Host { .. } => Err(Error::internal("CUDA cannot run host code")),
            Command::Timestamp(set, index) => {
                own::<CudaTimestamps>(&**set)?.events[*index as usize].record(stream)
            }
            Command::Resolve(set, _) => own::<CudaTimestamps>(&**set)?.resolved.record(stream),
        }
    }
}

/// The driver takes up to 64 KiB of pageable memory into the stream itself, and does not wait.
///
/// # Safety
/// `to` must be device memory of `data`'s length.
pub(super) unsafe fn write(
    context: &Context,
    stream: CUstream,
    to: CUdeviceptr,
    data: &[u8],
) -> Result<()> {
    // SAFETY: the caller vouches for `to`, and the driver has read pageable memory when it returns.
    context.check(unsafe {
        (context.api.copy_to_device)(to, data.as_ptr().cast(), data.len(), stream)
    })
}

/// # Safety
/// As for [`enqueue`].
unsafe fn launch(context: &Context, stream: CUstream, dispatch: &Dispatch) -> Result<()> {
    fn parameter<T: ?Sized>(value: &T) -> *mut c_void {
        ptr::from_ref(value).cast_mut().cast()
    }
    let function = dispatch.kernel.get::<Function>()?;
    if let Some(untouched) = &function.untouched {
        // SAFETY: whoever submits untouched PTX vouches for it.
        return unsafe { untouched.launch(context, stream, function, dispatch) };
    }
    let mut addresses = SmallVec::<[CUdeviceptr; 16]>::new();
    for argument in &dispatch.arguments {
        addresses.push(match argument {
            Argument::Storage { span, .. } | Argument::Address(span) => address(span)?,
            Argument::Bytes(_) => 0,
        });
    }
    let mut parameters = SmallVec::<[*mut c_void; 32]>::new();
    for (index, (argument, address)) in dispatch.arguments.iter().zip(&addresses).enumerate() {
        match argument {
            Argument::Storage { elements, .. } => {
                parameters.push(parameter(address));
                parameters.push(parameter(elements));
            }
            Argument::Address(_) => parameters.push(parameter(address)),
            Argument::Bytes(bytes) => {
                match function.large_uniforms.iter().find(|(at, _)| *at == index) {
                    None => parameters.push(parameter(&bytes[..])),
                    Some((_, memory)) => {
                        // SAFETY: the memory has the slot's size, as the bytes do.
                        unsafe { write(context, stream, memory.address, bytes) }?;
                        parameters.push(parameter(&memory.address));
                    }
                }
            }
        }
    }
    // SAFETY: there is an argument of the right size for each slot, laid out here as `Passing` says.
    // The driver only reads them, and has done so when it returns.
    context.check(unsafe { function.launch(stream, dispatch.workgroups, &mut parameters) })
}

pub(super) struct Graph {
    context: Arc<Context>,
    pub handle: CUgraphExec,
}

// SAFETY: the driver's handles work from any thread on which their context is current.
unsafe impl Send for Graph {}
// SAFETY: a graph is launched only by the stream, which one thread has at a time.
unsafe impl Sync for Graph {}

impl Graph {
    /// Turns commands into a graph without running them. After any failure they are submitted one by
    /// one, which reports it properly.
    ///
    /// # Safety
    /// As for [`enqueue`].
    pub unsafe fn capture(context: &Arc<Context>, commands: &[Command]) -> Option<Self> {
        // A graph would keep the address of the host's bytes, not the bytes.
        let stays_on_device = |command: &Command| match command {
            Command::Zero(_) | Command::Copy { .. } => true,
            Command::Launch(dispatch) | Command::Bulk(dispatch) => {
                (dispatch.kernel.get::<Function>())
                    .is_ok_and(|function| function.large_uniforms.is_empty())
            }
            _ => false,
        };
        if !commands.iter().all(stays_on_device) {
            return None;
        }
        let api = context.api;
        let (mut stream, mut graph, mut handle) = (null_mut(), null_mut(), null_mut());
        // SAFETY: the pointers are to locals, a capture that begins is always ended, the executable
        // needs neither the stream nor the graph, and the caller vouches for the commands.
        let is_made = unsafe {
            if (api.stream_create)(&mut stream, STREAM_NON_BLOCKING) != Status::SUCCESS {
                return None;
            }
            let mode = CUstreamCaptureMode::CU_STREAM_CAPTURE_MODE_RELAXED;
            let is_captured = (api.capture_begin)(stream, mode) == Status::SUCCESS && {
                let is_whole = (commands.iter()).all(|it| enqueue(context, stream, it).is_ok());
                (api.capture_end)(stream, &mut graph) == Status::SUCCESS && is_whole
            };
            let is_made = is_captured
                && (api.graph_instantiate)(&mut handle, graph, null_mut(), null_mut(), 0)
                    == Status::SUCCESS;
            if !graph.is_null() {
                let _ = (api.graph_destroy)(graph);
            }
            let _ = (api.stream_destroy)(stream);
            is_made
        };
        if !is_made {
            tracing::info!("the driver made no graph of a sequence, so its commands go one by one");
        }
        is_made.then(|| Self {
            context: Arc::clone(context),
            handle,
        })
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        let _current = self.context.enter();
        // SAFETY: this is the handle's last use; the driver lets a running graph finish.
        let _ = unsafe { (self.context.api.graph_exec_destroy)(self.handle) };
    }
}
