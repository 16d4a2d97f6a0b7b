//! What the host waits on: fences, and the buffers and timestamps that a device fills for it.

use std::any::Any;
use std::time::{Duration, Instant};

use crate::error::Result;

/// A wait spins, then yields, and only then sleeps, since waking costs as much as a short kernel.
const SPIN: Duration = Duration::from_micros(100);
const YIELD: Duration = Duration::from_millis(1);
const LONGEST_SLEEP: Duration = Duration::from_millis(1);

/// A point in a device's work. Any thread may wait for it, with no lock held.
pub(crate) trait Fence: Any + Send + Sync {
    /// Whether the device has got there. A device that never will gives [`lost`](super::lost).
    fn is_signalled(&self) -> Result<bool>;

    /// Whether the device got there within `timeout`.
    ///
    /// This polls. CUDA's own wait has no timeout and burns a core, and wgpu's holds a lock that an
    /// application needs to present a frame.
    fn wait(&self, timeout: Duration) -> Result<bool> {
        let start = Instant::now();
        while !self.is_signalled()? {
            match start.elapsed() {
                waited if waited >= timeout => return Ok(false),
                waited if waited < SPIN => std::hint::spin_loop(),
                waited if waited < YIELD => std::thread::yield_now(),
                waited => std::thread::sleep((waited / 64).min(LONGEST_SLEEP)),
            }
        }
        Ok(true)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Transfer {
    Upload,
    Download,
}

/// Host memory that the device copies to or from. It is signalled while no submitted command uses it.
pub(crate) trait Staging: Fence {
    /// Fills the start of a buffer for uploads.
    ///
    /// # Safety
    /// It must be signalled, hold `data`, and be used by no other thread.
    unsafe fn write(&self, data: &[u8]) -> Result<()>;

    /// Takes what was last downloaded into it, once. Only then can it be used again.
    ///
    /// # Safety
    /// It must be signalled, `data` must be as long as that download, and no other thread may use it.
    unsafe fn read(&self, data: &mut [u8]) -> Result<()>;
}

/// A set of readings of the device's clock. It is signalled once they are resolved.
pub(crate) trait Timestamps: Fence {
    /// The first `count`, since a moment that is the same for all sets of one device.
    fn read(&self, count: u32) -> Result<Vec<Duration>>;
}
