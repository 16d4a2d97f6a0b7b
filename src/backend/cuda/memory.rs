//! Device memory, and the memory that transfers go through.

use std::any::Any;
use std::ptr::null_mut;
use std::slice;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use cudarc::driver::sys::{CUdeviceptr, CUstream};

use super::context::{Context, Garbage, STREAM_NON_BLOCKING};
use super::event::Event;
use crate::backend::{Fence, Staging, host};
use crate::error::{Error, Result};

pub(super) struct DeviceMemory {
    context: Arc<Context>,
    pub address: CUdeviceptr,
    /// The number of the compute stream's last work that used it, from 1. Only the stream touches this.
    pub last_use: AtomicU64,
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
            last_use: 0.into(),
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

/// Device memory in which a download waits, where the host is slow to read pinned memory. The driver then copies
/// it to the caller's own, which is cached. That call blocks, so it cannot be the queued command itself.
pub(super) struct Parked {
    pub memory: DeviceMemory,
    /// Follows the last queued copy into the memory.
    pub done: Event,
    /// Its own, so that reading waits for no other work.
    stream: CUstream,
}

// SAFETY: the driver's handles work from any thread on which their context is current.
unsafe impl Send for Parked {}
// SAFETY: the driver is thread-safe.
unsafe impl Sync for Parked {}

impl Parked {
    /// The context must be current.
    pub fn allocate(context: &Arc<Context>, bytes: usize) -> Result<Self> {
        let (memory, done) = (
            DeviceMemory::allocate(context, bytes as u64)?,
            Event::new(context)?,
        );
        let mut stream = null_mut();
        // SAFETY: the pointer is to a local.
        context.check(unsafe { (context.api.stream_create)(&mut stream, STREAM_NON_BLOCKING) })?;
        Ok(Self {
            memory,
            done,
            stream,
        })
    }
}

impl Fence for Parked {
    fn is_signalled(&self) -> Result<bool> {
        self.done.is_signalled()
    }
}

impl Staging for Parked {
    unsafe fn write(&self, _: &[u8]) -> Result<()> {
        Err(Error::internal("an upload was given a download's buffer"))
    }

    unsafe fn read(&self, data: &mut [u8]) -> Result<()> {
        let (context, from) = (&self.memory.context, self.memory.address);
        let _current = context.enter()?;
        let (to, bytes) = (data.as_mut_ptr().cast(), data.len());
        // SAFETY: the caller vouches for the length, and the copy is over before `data` is let go.
        unsafe {
            context.check((context.api.copy_to_host)(to, from, bytes, self.stream))?;
            context.check((context.api.stream_sync)(self.stream))
        }
    }
}

impl Drop for Parked {
    fn drop(&mut self) {
        let context = &self.memory.context;
        let _current = context.enter();
        // SAFETY: this is the handle's last use, and the stream is idle.
        let _ = unsafe { (context.api.stream_destroy)(self.stream) };
    }
}
