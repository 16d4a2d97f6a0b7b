//! A stream in a device's primary context, and what the driver's codes mean for it.

use std::ptr::null_mut;

use cudarc::driver::sys::{CUcontext, CUdevice, CUdeviceptr, CUevent, CUstream};

use super::api::{Api, Status};
use super::survey::answered;
use crate::backend::lost;
use crate::error::{Error, ErrorKind, Result};

const STREAM_NON_BLOCKING: u32 = 1;

pub(super) struct Stream {
    pub api: &'static Api,
    pub handle: CUstream,
    context: CUcontext,
    card: CUdevice,
}

impl Stream {
    pub fn new(api: &'static Api, card: CUdevice) -> Result<Self> {
        let mut context = null_mut();
        // SAFETY: the pointer is to a local.
        answered(api, unsafe { (api.context_retain)(&mut context, card) })?;
        let mut stream = Self {
            api,
            handle: null_mut(),
            context,
            card,
        };
        // SAFETY: the context is retained, and the pointer is to a field of a local.
        unsafe {
            answered(api, (api.context_set)(context))?;
            answered(
                api,
                (api.stream_create)(&mut stream.handle, STREAM_NON_BLOCKING),
            )?;
        }
        Ok(stream)
    }

    /// Makes the context current. Each call may come from another thread, or follow another device's.
    pub fn enter(&self) -> Result<()> {
        // SAFETY: the context stays retained until `drop`.
        self.fatal(unsafe { (self.api.context_set)(self.context) })
    }

    pub fn sync(&self) -> Result<()> {
        // SAFETY: the stream lives until `drop`.
        self.fatal(unsafe { (self.api.stream_sync)(self.handle) })
    }

    /// For a call that fails only when earlier work has.
    pub fn fatal(&self, status: Status) -> Result<()> {
        match status {
            Status::SUCCESS => Ok(()),
            _ => Err(lost(self.api.describe(status))),
        }
    }

    /// Any call may return the fault of an earlier kernel, under a code that we may not know. Only a
    /// stream that still works shows that the failure is the call's own.
    pub fn check(&self, status: Status) -> Result<()> {
        if status == Status::SUCCESS {
            return Ok(());
        }
        self.sync()?;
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

    pub fn allocate(&self, bytes: u64) -> Result<CUdeviceptr> {
        let size = usize::try_from(bytes).map_err(|_| Error::out_of_memory(bytes))?;
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        self.check(unsafe { (self.api.allocate)(&mut address, size) })?;
        Ok(address)
    }

    pub fn event(&self, flags: u32) -> Result<Event> {
        let mut handle = null_mut();
        // SAFETY: the pointer is to a local.
        self.check(unsafe { (self.api.event_create)(&mut handle, flags) })?;
        Ok(Event {
            api: self.api,
            handle,
        })
    }

    pub fn record(&self, event: &Event) -> Result<()> {
        // SAFETY: both handles are alive.
        self.check(unsafe { (self.api.event_record)(event.handle, self.handle) })
    }

    /// Returns at once for an event that was never recorded.
    pub fn wait_for(&self, event: &Event) -> Result<()> {
        // SAFETY: the event is alive.
        self.fatal(unsafe { (self.api.event_sync)(event.handle) })
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        // SAFETY: this is the last use of the stream, and matches the retain in `new`.
        unsafe {
            if !self.handle.is_null() {
                let _ = (self.api.stream_destroy)(self.handle);
            }
            let _ = (self.api.context_release)(self.card);
        }
    }
}

pub(super) struct Event {
    api: &'static Api,
    pub handle: CUevent,
}

impl Drop for Event {
    fn drop(&mut self) {
        // SAFETY: this is the handle's last use; the driver keeps an event that is still pending.
        let _ = unsafe { (self.api.event_destroy)(self.handle) };
    }
}
