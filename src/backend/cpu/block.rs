//! An allocation of the CPU backend.

use std::alloc::{self, Layout};
use std::ptr::NonNull;

/// A cache line, which also suits every scalar and vector.
const ALIGNMENT: usize = 64;

pub(super) struct Block {
    allocation: NonNull<u8>,
    layout: Layout,
    /// From the allocation's start to the first aligned byte.
    skipped: usize,
}

// SAFETY: a block is the only owner of plain bytes.
unsafe impl Send for Block {}

impl Block {
    pub fn zeroed(bytes: u64) -> Option<Self> {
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
        // SAFETY: allocated in `zeroed` with this layout.
        unsafe { alloc::dealloc(self.allocation.as_ptr(), self.layout) }
    }
}
