//! What a device's handles, buffers and kernels hold in common.

use parking_lot::{Mutex, MutexGuard};

use super::pool::BlockId;
use super::queue::Queue;
use crate::backend::SequenceId;
use crate::info::DeviceInfo;

pub(super) struct Shared {
    pub info: DeviceInfo,
    pub portable_ops: bool,
    pub checked_ops: bool,
    queue: Mutex<Queue>,
    /// What was dropped while the queue was locked. A drop therefore never waits for the device, and
    /// is safe under the lock.
    dropped: Mutex<Vec<Dropped>>,
}

pub(super) enum Dropped {
    Block(BlockId),
    Sequence(SequenceId),
}

impl Shared {
    pub fn new(info: DeviceInfo, portable_ops: bool, checked_ops: bool, queue: Queue) -> Self {
        Self {
            info,
            portable_ops,
            checked_ops,
            queue: Mutex::new(queue),
            dropped: Mutex::default(),
        }
    }

    pub fn lock(&self) -> MutexGuard<'_, Queue> {
        let mut queue = self.queue.lock();
        let dropped = std::mem::take(&mut *self.dropped.lock());
        for item in dropped {
            queue.release(item);
        }
        queue
    }

    pub fn release(&self, item: Dropped) {
        match self.queue.try_lock() {
            Some(mut queue) => queue.release(item),
            None => self.dropped.lock().push(item),
        }
    }
}
