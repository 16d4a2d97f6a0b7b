//! An allocation of the CPU backend.

use std::alloc::{self, Layout};
use std::any::Any;
use std::ops::Range;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::error::{Error, Result};

/// A cache line, which also suits every scalar and vector.
const ALIGNMENT: usize = 64;

pub(super) struct Block {
    /// The byte at the start of `offsets`.
    start: *mut u8,
    offsets: Range<u64>,
    owner: Owner,
}

enum Owner {
    Allocator {
        allocation: NonNull<u8>,
        layout: Layout,
        free_bytes: Arc<AtomicU64>,
    },
    Application(#[expect(dead_code, reason = "it keeps the memory")] Box<dyn Any + Send + Sync>),
}

// SAFETY: a block keeps plain bytes alive.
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
        #[cfg(target_os = "linux")]
        prefer_huge_pages(allocation.as_ptr(), padded);
        let skipped = allocation.addr().get().wrapping_neg() % ALIGNMENT;
        Some(Self {
            start: allocation.as_ptr().wrapping_add(skipped),
            offsets: 0..bytes,
            owner: Owner::Allocator {
                allocation,
                layout,
                free_bytes: Arc::clone(free_bytes),
            },
        })
    }

    /// # Safety
    /// As many bytes as `offsets` has must be initialised at `start`, and stay there until `owner` is dropped.
    /// Nothing else may use them at the same time as a command, unless both only read.
    pub unsafe fn foreign(
        start: *mut u8,
        offsets: Range<u64>,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Self {
        Self {
            start,
            offsets,
            owner: Owner::Application(owner),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.offsets.end
    }

    /// The start of a range. `Device` has checked it; memory safety is worth checking it again.
    pub fn range(&self, offset: u64, bytes: u64) -> *mut u8 {
        let Range { start, end } = self.offsets;
        assert!((start..=end).contains(&offset) && bytes <= end - offset);
        self.start.wrapping_add((offset - start) as usize)
    }
}

/// Faulting in small pages takes longer than a simple kernel takes to fill them.
#[cfg(target_os = "linux")]
fn prefer_huge_pages(start: *mut u8, bytes: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    if bytes >= 2 * HUGE_PAGE {
        let skipped = start.addr().wrapping_neg() % HUGE_PAGE;
        let whole = (bytes - skipped) / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: this advice changes no contents and no rights. A system may refuse it, which does no harm.
        unsafe {
            libc::madvise(
                start.wrapping_add(skipped).cast(),
                whole,
                libc::MADV_HUGEPAGE,
            )
        };
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        if let Owner::Allocator {
            allocation,
            layout,
            free_bytes,
        } = &self.owner
        {
            free_bytes.fetch_add(self.bytes(), Relaxed);
            // SAFETY: allocated in `allocate` with this layout.
            unsafe { alloc::dealloc(allocation.as_ptr(), *layout) }
        }
    }
}
