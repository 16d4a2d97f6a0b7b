//! A device's primary context, our streams in it, and what the driver's codes mean for them.

use std::any::Any;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::null_mut;

use cudarc::driver::sys::{CUcontext, CUdevice, CUdeviceptr, CUmodule, CUstream};
use parking_lot::Mutex;

use super::api::{Api, Status};
use super::event::Progress;
use super::survey::answered;
use crate::backend::lost;
use crate::error::{Error, ErrorKind, Result};

pub(super) const STREAM_NON_BLOCKING: u32 = 1;

/// What cannot be freed yet. The driver would wait for the whole device, and hold up other threads' calls.
pub(super) enum Garbage {
    Memory(CUdeviceptr),
    Pinned(*mut c_void),
    Module(CUmodule),
    /// The owner of an application's memory.
    Owner(#[expect(dead_code, reason = "it is only dropped")] Box<dyn Any + Send + Sync>),
}

pub(super) struct Context {
    pub api: &'static Api,
    pub handle: CUcontext,
    pub card: CUdevice,
    pub compute: CUstream,
    /// Long transfers have a stream for each direction, so that they overlap kernels and each other.
    pub upload: CUstream,
    pub download: CUstream,
    pub progress: Progress,
    garbage: Mutex<Vec<Garbage>>,
}

// SAFETY: the driver's handles work from any thread on which the context is current.
unsafe impl Send for Context {}
// SAFETY: the driver is thread-safe.
unsafe impl Sync for Context {}

/// Keeps a context current on this thread, and then puts the application's own back.
pub(super) struct Current(&'static Api, PhantomData<*const ()>);

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: matches the push in `enter`, on the same thread, and the pointer is to a temporary.
        let _ = unsafe { (self.0.context_pop)(&mut null_mut()) };
    }
}

impl Context {
    pub fn new(api: &'static Api, card: CUdevice) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: the pointer is to a local.
        answered(api, unsafe { (api.context_retain)(&mut handle, card) })?;
        let mut context = Self {
            api,
            handle,
            card,
            compute: null_mut(),
            upload: null_mut(),
            download: null_mut(),
            progress: Progress::default(),
            garbage: Mutex::default(),
        };
        // SAFETY: the context is retained.
        answered(api, unsafe { (api.context_push)(handle) })?;
        let _current = Current(api, PhantomData);
        for stream in [
            &mut context.compute,
            &mut context.upload,
            &mut context.download,
        ] {
            // SAFETY: the pointer is to a field of a local.
            answered(api, unsafe {
                (api.stream_create)(stream, STREAM_NON_BLOCKING)
            })?;
        }
        Ok(context)
    }

    pub fn enter(&self) -> Result<Current> {
        // SAFETY: the context stays retained until `drop`.
        self.is_done(unsafe { (self.api.context_push)(self.handle) })?;
        Ok(Current(self.api, PhantomData))
    }

    /// The answer of a call that fails only when earlier work has.
    pub fn is_done(&self, status: Status) -> Result<bool> {
        match status {
            Status::SUCCESS => Ok(true),
            Status::NOT_READY => Ok(false),
            _ => Err(lost(self.api.describe(status))),
        }
    }

    fn is_idle(&self, stream: CUstream) -> Result<bool> {
        // SAFETY: the streams live until `drop`.
        self.is_done(unsafe { (self.api.stream_query)(stream) })
    }

    /// Any call may return the fault of an earlier kernel, under a code that we may not know. Only a
    /// stream that still works shows that the failure is the call's own.
    pub fn check(&self, status: Status) -> Result<()> {
        if status == Status::SUCCESS {
            return Ok(());
        }
        self.is_idle(self.compute)?;
        let error = match status {
            Status::OUT_OF_MEMORY => {
                Error::new(ErrorKind::OutOfMemory, "the driver ran out of memory")
            }
            Status::LAUNCH_OUT_OF_RESOURCES => Error::new(
                ErrorKind::LimitExceeded,
                "the workgroup needs more registers or memory than the device has",
            ),
            _ => Error::internal("the driver refused a call"),
        };
        Err(error.with_detail(self.api.describe(status)))
    }

    pub fn discard(&self, garbage: Garbage) {
        self.garbage.lock().push(garbage);
    }

    /// Frees the garbage if no stream is running, on a lost device too.
    pub fn reclaim(&self) {
        // Taken first: work that is queued after the streams are seen idle cannot use any of it.
        let garbage = std::mem::take(&mut *self.garbage.lock());
        if garbage.is_empty() {
            return;
        }
        let _current = self.enter();
        let streams = [self.compute, self.upload, self.download];
        if (streams.into_iter()).any(|stream| self.is_idle(stream) == Ok(false)) {
            return self.garbage.lock().extend(garbage);
        }
        for item in garbage {
            // SAFETY: this is each handle's last use, and no work is left that could use it.
            let _ = unsafe {
                match item {
                    Garbage::Memory(address) => (self.api.free)(address),
                    Garbage::Pinned(start) => (self.api.free_pinned)(start),
                    Garbage::Module(module) => (self.api.module_unload)(module),
                    Garbage::Owner(_) => Status::SUCCESS,
                }
            };
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let current = self.enter();
        let streams = [self.compute, self.upload, self.download];
        let streams = || streams.into_iter().filter(|stream| !stream.is_null());
        for stream in streams() {
            // SAFETY: the stream is alive.
            let _ = unsafe { (self.api.stream_sync)(stream) };
        }
        self.reclaim();
        for stream in streams() {
            // SAFETY: this is the stream's last use.
            let _ = unsafe { (self.api.stream_destroy)(stream) };
        }
        drop(current);
        // SAFETY: matches the retain in `new`.
        let _ = unsafe { (self.api.context_release)(self.card) };
    }
}
