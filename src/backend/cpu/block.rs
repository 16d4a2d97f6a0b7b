//! An allocation of the CPU backend.

use std::alloc::{self, Layout};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{Error, Result};

/// A cache line, which also suits every scalar and vector.
const ALIGNMENT: usize = 64;

pub(super) struct Block {
    allocation: NonNull<u8>,
    layout: Layout,
    /// From the allocation's start to the first aligned byte.
    skipped: usize,
    free_bytes: Arc<AtomicU64>,
}

// SAFETY: a block is the only owner of plain bytes.
unsafe impl Send for Block {}
// SAFETY: it hands out only raw pointers, whose users keep each other away.
unsafe impl Sync for Block {}

impl Block {
    /// Takes its size from `free_bytes` until it is dropped.
    pub fn zeroed(bytes: u64, free_bytes: &Arc<AtomicU64>) -> Result<Self> {
        let taken = free_bytes.fetch_update(Relaxed, Relaxed, |free| free.checked_sub(bytes));
        taken.map_err(|_| Error::out_of_memory(bytes))?;
        Self::allocate(bytes, free_bytes).ok_or_else(|| {
            free_bytes.fetch_add(bytes, Relaxed);
            Error::out_of_memory(bytes)
        })
    }

    fn allocate(bytes: u64, free_bytes: &Arc<AtomicU64>) -> Option<Self> {
        // Asking the allocator for the alignment would make it write the zeros itself, where the
        // operating system would otherwise supply them page by page.
        let padded = usize::try_from(bytes).ok()?.checked_add(ALIGNMENT)?;
        let layout = Layout::array::<u8>(padded).ok()?;
        // SAFETY: the padding makes the size non-zero.
        let allocation = NonNull::new(unsafe { alloc::alloc_zeroed(layout) })?;
        let skipped = allocation.addr().get().wrapping_neg() % ALIGNMENT;
        Some(Self {
            allocation,
            layout,
            skipped,
            free_bytes: Arc::clone(free_bytes),
        })
    }

    pub fn bytes(&self) -> u64 {
        (self.layout.size() - ALIGNMENT) as u64
    }

    /// The start of a range. `Device` has checked it; memory safety is worth checking it again.
    pub fn range(&self, offset: u64, bytes: u64) -> *mut u8 {
        assert!(offset <= self.bytes() && bytes <= self.bytes() - offset);
        self.allocation
            .as_ptr()
            .wrapping_add(self.skipped + offset as usize)
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        self.free_bytes.fetch_add(self.bytes(), Relaxed);
        // SAFETY: allocated in `allocate` with this layout.
        unsafe { alloc::dealloc(self.allocation.as_ptr(), self.layout) }
    }
}
