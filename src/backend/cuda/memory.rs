//! Device memory, and pinned host memory for transfers.

use std::any::Any;
use std::ptr::null_mut;
use std::slice;
use std::sync::Arc;

use cudarc::driver::sys::CUdeviceptr;
use parking_lot::Mutex;

use super::context::{Context, Garbage};
use super::event::Event;
use crate::backend::{Fence, Staging, host};
use crate::error::{Error, Result};

/// What a transfer on another stream has to be ordered with.
#[derive(Default)]
pub(super) struct Hazards {
    /// The number of the compute stream's last submission that used the memory, from 1.
    pub last_use: u64,
    /// The end of a download that the compute stream has not been told to wait for.
    pub download: Option<Arc<Event>>,
}

pub(super) struct DeviceMemory {
    context: Arc<Context>,
    pub address: CUdeviceptr,
    pub hazards: Mutex<Hazards>,
    /// What keeps the memory alive, if it is the application's.
    owner: Option<Box<dyn Any + Send + Sync>>,
}

impl DeviceMemory {
    /// The context must be current.
    pub fn allocate(context: &Arc<Context>, bytes: u64) -> Result<Self> {
        let size = usize::try_from(bytes).map_err(|_| Error::out_of_memory(bytes))?;
        let mut address = 0;
        // SAFETY: the pointer is to a local.
        context.check(unsafe { (context.api.allocate)(&mut address, size) })?;
        Ok(Self::new(context, address, None))
    }

    pub fn new(
        context: &Arc<Context>,
        address: CUdeviceptr,
        owner: Option<Box<dyn Any + Send + Sync>>,
    ) -> Self {
        Self {
            context: Arc::clone(context),
            address,
            hazards: Mutex::default(),
            owner,
        }
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        let owner = self.owner.take();
        (self.context).discard(owner.map_or(Garbage::Memory(self.address), Garbage::Owner));
    }
}

pub(super) struct Pinned {
    context: Arc<Context>,
    pub start: *mut u8,
    /// Follows the last queued copy that uses the memory.
    pub done: Event,
}

// SAFETY: it is the only owner of plain bytes.
unsafe impl Send for Pinned {}
// SAFETY: the methods that reach the bytes are for one thread at a time, and say so.
unsafe impl Sync for Pinned {}

impl Pinned {
    /// The context must be current.
    pub fn allocate(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        let done = Event::new(context)?;
        let mut start = null_mut();
        // SAFETY: the pointer is to a local. No flags: write-combined memory is slow to read.
        context.check(unsafe { (context.api.allocate_pinned)(&mut start, bytes, 0) })?;
        // SAFETY: just allocated at this size. Slices of it must be initialised.
        unsafe { start.cast::<u8>().write_bytes(0, bytes) };
        Ok(Self {
            context: Arc::clone(context),
            start: start.cast(),
            done,
        })
    }
}

impl Fence for Pinned {
    fn is_signalled(&self) -> Result<bool> {
        self.done.is_signalled()
    }
}

impl Staging for Pinned {
    unsafe fn write(&self, data: &[u8]) -> Result<()> {
        // SAFETY: the caller vouches for the length, and that neither the device nor a thread uses it.
        let to = unsafe { slice::from_raw_parts_mut(self.start, data.len()) };
        host::copy(to, data);
        Ok(())
    }

    unsafe fn read(&self, data: &mut [u8]) -> Result<()> {
        // SAFETY: the caller vouches for the length, and that neither the device nor a thread uses it.
        let from = unsafe { slice::from_raw_parts(self.start, data.len()) };
        host::copy(data, from);
        Ok(())
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        self.context.discard(Garbage::Pinned(self.start.cast()));
    }
}
