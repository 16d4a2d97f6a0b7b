//! Transfers through a ring of pinned memory, so that the host's copy and the bus work at once.

use std::ptr::null_mut;
use std::slice;

use cudarc::driver::sys::CUdeviceptr;

use super::api::Api;
use super::stream::{Event, Stream};
use crate::backend::host;
use crate::error::Result;

const SLOTS: usize = 3;
const SLOT_BYTES: usize = 8 << 20;
const EVENT_DISABLE_TIMING: u32 = 2;

struct Slot {
    api: &'static Api,
    start: *mut u8,
    /// Follows the last queued copy that uses the slot.
    done: Event,
}

impl Slot {
    fn new(stream: &Stream) -> Result<Self> {
        let done = stream.event(EVENT_DISABLE_TIMING)?;
        let mut start = null_mut();
        // SAFETY: the pointer is to a local. No flags: write-combined memory is slow to read.
        stream.check(unsafe { (stream.api.allocate_pinned)(&mut start, SLOT_BYTES, 0) })?;
        // SAFETY: just allocated at this size. Slices of it must be initialised.
        unsafe { start.cast::<u8>().write_bytes(0, SLOT_BYTES) };
        Ok(Self {
            api: stream.api,
            start: start.cast(),
            done,
        })
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        // SAFETY: the wait ends the last copy that uses the memory, which `new` allocated.
        unsafe {
            let _ = (self.api.event_sync)(self.done.handle);
            let _ = (self.api.free_pinned)(self.start.cast());
        }
    }
}

/// Slots are allocated on first use, so small transfers pin only one.
#[derive(Default)]
pub(super) struct Staging {
    slots: Vec<Slot>,
    current: usize,
    /// The bytes of the current slot that queued uploads may still be reading.
    used: usize,
}

impl Staging {
    fn slot(&mut self, stream: &Stream, index: usize) -> Result<&Slot> {
        while self.slots.len() <= index {
            self.slots.push(Slot::new(stream)?);
        }
        Ok(&self.slots[index])
    }

    /// # Safety
    /// `to` must be device memory of `data`'s length.
    pub unsafe fn write(
        &mut self,
        stream: &Stream,
        mut to: CUdeviceptr,
        data: &[u8],
    ) -> Result<()> {
        for piece in data.chunks(SLOT_BYTES) {
            if self.used + piece.len() > SLOT_BYTES {
                let next = (self.current + 1) % SLOTS;
                stream.wait_for(&self.slot(stream, next)?.done)?;
                (self.current, self.used) = (next, 0);
            }
            let offset = self.used;
            let slot = self.slot(stream, self.current)?;
            // SAFETY: the range is inside the slot, past all that queued copies read. The caller vouches for `to`.
            stream.check(unsafe {
                let staged = slice::from_raw_parts_mut(slot.start.add(offset), piece.len());
                host::copy(staged, piece);
                (stream.api.copy_to_device)(to, staged.as_ptr().cast(), piece.len(), stream.handle)
            })?;
            stream.record(&slot.done)?;
            self.used += piece.len().next_multiple_of(64);
            to += piece.len() as u64;
        }
        Ok(())
    }

    /// # Safety
    /// `from` must be device memory of `data`'s length.
    pub unsafe fn read(
        &mut self,
        stream: &Stream,
        from: CUdeviceptr,
        data: &mut [u8],
    ) -> Result<()> {
        let total = data.len();
        let pieces = total.div_ceil(SLOT_BYTES);
        // Should this fail half way, the next upload waits for whichever slot it takes.
        self.used = SLOT_BYTES;
        let mut requested = 0;
        for (index, piece) in data.chunks_mut(SLOT_BYTES).enumerate() {
            while requested < pieces.min(index + SLOTS) {
                let offset = requested * SLOT_BYTES;
                let bytes = SLOT_BYTES.min(total - offset);
                let slot = self.slot(stream, requested % SLOTS)?;
                // SAFETY: the slot holds `bytes`, and the stream orders this after uploads from it. The
                // caller vouches for `from`.
                stream.check(unsafe {
                    (stream.api.copy_to_host)(
                        slot.start.cast(),
                        from + offset as u64,
                        bytes,
                        stream.handle,
                    )
                })?;
                stream.record(&slot.done)?;
                requested += 1;
            }
            let slot = &self.slots[index % SLOTS];
            stream.wait_for(&slot.done)?;
            // SAFETY: the copy into the slot has ended, and no other is queued for it.
            host::copy(piece, unsafe {
                slice::from_raw_parts(slot.start, piece.len())
            });
        }
        (self.current, self.used) = (0, 0);
        Ok(())
    }
}
