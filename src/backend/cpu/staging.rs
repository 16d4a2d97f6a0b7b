//! The CPU backend's staging buffers and timestamps.

use std::slice;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use super::block::Block;
use super::stream::{CpuFence, Progress};
use crate::backend::{Fence, Staging, Timestamps, host};
use crate::error::Result;

pub(super) struct CpuStaging {
    start: *mut u8,
    /// `None` if the memory is the caller's.
    _block: Option<Block>,
    pub fence: CpuFence,
}

// SAFETY: it is only an address, and each method that follows it says who may.
unsafe impl Send for CpuStaging {}
// SAFETY: as above.
unsafe impl Sync for CpuStaging {}

impl CpuStaging {
    pub fn owning(block: Block, progress: &Arc<Progress>) -> Self {
        let start = block.range(0, 0);
        Self {
            _block: Some(block),
            ..Self::at(start, progress)
        }
    }

    pub fn at(start: *mut u8, progress: &Arc<Progress>) -> Self {
        Self {
            start,
            _block: None,
            fence: CpuFence::new(progress, 0),
        }
    }

    /// # Safety
    /// It must hold as many bytes, which nothing else is writing.
    pub unsafe fn copy_to(&self, to: &mut [u8]) {
        // SAFETY: the caller vouches for it.
        host::copy(to, unsafe { slice::from_raw_parts(self.start, to.len()) });
    }

    /// # Safety
    /// It must hold as many bytes, which nothing else is using.
    pub unsafe fn copy_from(&self, from: &[u8]) {
        // SAFETY: the caller vouches for it.
        let to = unsafe { slice::from_raw_parts_mut(self.start, from.len()) };
        host::copy(to, from);
    }
}

impl Fence for CpuStaging {
    fn is_signalled(&self) -> Result<bool> {
        self.fence.is_signalled()
    }

    fn wait(&self, timeout: Duration) -> Result<bool> {
        self.fence.wait(timeout)
    }
}

impl Staging for CpuStaging {
    unsafe fn write(&self, data: &[u8]) -> Result<()> {
        // SAFETY: the contracts are the same.
        unsafe { self.copy_from(data) };
        Ok(())
    }

    unsafe fn read(&self, data: &mut [u8]) -> Result<()> {
        // SAFETY: the contracts are the same.
        unsafe { self.copy_to(data) };
        Ok(())
    }
}

pub(super) struct CpuTimestamps {
    times: Vec<OnceLock<Duration>>,
    pub fence: CpuFence,
}

impl CpuTimestamps {
    pub fn new(count: u32, progress: &Arc<Progress>) -> Self {
        Self {
            times: vec![OnceLock::new(); count as usize],
            fence: CpuFence::new(progress, 0),
        }
    }

    pub fn note(&self, index: u32) {
        static EPOCH: OnceLock<Instant> = OnceLock::new();
        self.times[index as usize].get_or_init(|| EPOCH.get_or_init(Instant::now).elapsed());
    }
}

impl Fence for CpuTimestamps {
    fn is_signalled(&self) -> Result<bool> {
        self.fence.is_signalled()
    }

    fn wait(&self, timeout: Duration) -> Result<bool> {
        self.fence.wait(timeout)
    }
}

impl Timestamps for CpuTimestamps {
    fn read(&self, count: u32) -> Result<Vec<Duration>> {
        let times = self.times.iter().take(count as usize);
        Ok(times
            .map(|time| time.get().copied().unwrap_or_default())
            .collect())
    }
}
