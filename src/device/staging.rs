//! Keeps staging buffers for the next transfer, since pinning or mapping one takes milliseconds.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;

use crate::backend::{Driver, Staging, Transfer};
use crate::error::Result;

/// A transfer goes in chunks of at most this, so that the host's copy and the bus work at once.
pub(super) const CHUNK_BYTES: usize = 8 << 20;
const SMALLEST_BYTES: usize = 4 << 10;

/// Of one size and direction.
const MAX_KEPT: usize = 64;

/// An upload waits for the device once this much is on its way.
const MAX_UPLOADING_BYTES: usize = 64 << 20;

/// So many buffers keep the bus busy, and more would only crowd the host's cache. Another is made only if
/// the oldest takes longer than a chunk should, as it does behind a kernel.
const UPLOADS_IN_TURN: usize = 3;
const CHUNK_TIME: Duration = Duration::from_millis(1);

struct Slot {
    buffer: Arc<dyn Staging>,
    class: (Transfer, usize),
}

pub(super) struct StagingPool {
    /// The most recently used last. The device may still be reading those for uploads.
    slots: Mutex<VecDeque<Slot>>,
    cap: usize,
}

/// A staging buffer that one thread has. It is freed unless it is given back.
pub(super) struct Lease {
    slot: Slot,
    pool: Arc<StagingPool>,
}

impl StagingPool {
    /// `pool_cap` is that of the pool of device memory.
    pub fn new(pool_cap: u64) -> Self {
        Self {
            slots: Mutex::default(),
            cap: (pool_cap / 4).clamp(6 * CHUNK_BYTES as u64, 256 << 20) as usize,
        }
    }

    /// One for an upload may not be signalled yet, if enough others are in use.
    pub fn take(
        self: &Arc<Self>,
        driver: &dyn Driver,
        transfer: Transfer,
        bytes: usize,
    ) -> Result<Lease> {
        let class = (transfer, bytes.next_power_of_two().max(SMALLEST_BYTES));
        let mut slots = self.slots.lock();
        let kept = slots.iter().filter(|slot| slot.class == class).count();
        // The oldest upload is the likeliest to have ended, and the newest download to be in the cache.
        let chosen = match transfer {
            Transfer::Upload => slots.iter().position(|slot| slot.class == class),
            Transfer::Download => slots.iter().rposition(|slot| slot.class == class),
        };
        let chosen = chosen.and_then(|index| slots.remove(index));
        drop(slots);

        let most = (MAX_UPLOADING_BYTES.min(self.cap / 2) / class.1).min(MAX_KEPT);
        let patience = if kept < UPLOADS_IN_TURN || class.1 < CHUNK_BYTES {
            Duration::ZERO
        } else {
            CHUNK_TIME
        };
        let slot = match chosen {
            Some(slot)
                if transfer == Transfer::Download
                    || kept >= most
                    || slot.buffer.wait(patience)? =>
            {
                slot
            }
            busy => {
                busy.into_iter()
                    .for_each(|slot| self.slots.lock().push_front(slot));
                let buffer = driver.staging(transfer, class.1)?;
                Slot { buffer, class }
            }
        };
        let pool = Arc::clone(self);
        Ok(Lease { slot, pool })
    }

    pub fn trim(&self) {
        let _freed_after_unlocking = std::mem::take(&mut *self.slots.lock());
    }
}

impl Lease {
    pub fn buffer(&self) -> Arc<dyn Staging> {
        Arc::clone(&self.slot.buffer)
    }

    /// Takes what was downloaded, and gives the buffer back.
    ///
    /// # Safety
    /// It must be signalled, and `data` as long as the download.
    pub unsafe fn read(self, data: &mut [u8]) -> Result<()> {
        // SAFETY: a lease is one thread's, and the caller vouches for the rest.
        unsafe { self.slot.buffer.read(data) }?;
        self.give_back();
        Ok(())
    }

    /// For one that has been read, or whose upload has been submitted, or that was never used.
    pub fn give_back(self) {
        let Self { slot, pool } = self;
        let mut slots = pool.slots.lock();
        if slots.iter().filter(|kept| kept.class == slot.class).count() >= MAX_KEPT {
            return drop(slots);
        }
        // The smallest come back under the queue's lock, where nothing large may be freed.
        let may_evict = slot.class.1 > SMALLEST_BYTES;
        slots.push_back(slot);
        let mut evicted = Vec::new();
        while may_evict && slots.iter().map(|slot| slot.class.1).sum::<usize>() > pool.cap {
            evicted.extend(slots.pop_front());
        }
        drop(slots);
    }
}
