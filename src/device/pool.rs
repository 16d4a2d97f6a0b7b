//! Keeps freed memory for the next allocation of about its size.
//!
//! A device has one queue, in order, so a block can be handed out again while earlier work still uses it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use parking_lot::Mutex;

use super::poison::PoisonCell;
use crate::backend::{Driver, Handle};
use crate::error::{Error, Result};
use crate::info::{DeviceInfo, DeviceKind};

const SMALLEST_BLOCK: u64 = 512;

/// Sizes between two powers of two. At most a sixteenth of a block is wasted.
const CLASSES_PER_DOUBLING: u64 = 16;

/// Bounds the search for a block, and the driver's count of allocations.
const MAX_IDLE_BLOCKS: usize = 1024;

/// Drivers free memory only once queued work is done with it. With this much waiting, a large allocation
/// waits too, so that it cannot pile up unseen.
const MAX_UNDRAINED_BYTES: u64 = 256 << 20;
const LARGE_BYTES: u64 = 1 << 20;

/// The memory that a device holds, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct MemoryUse {
    /// In buffers that exist, and in the tables of cached plans, at the sizes that were asked for.
    pub live: u64,
    /// Freed, and kept for reuse.
    pub pooled: u64,
    /// The most that `live` has been.
    pub peak: u64,
    /// How many times the pool has had to ask the driver for memory.
    pub driver_allocations: u64,
}

/// The memory behind a buffer and all of its views.
pub(super) struct Allocation {
    pub memory: Handle,
    pub bytes: u64,
    pub poison: PoisonCell,
    /// While there are any the application is using the memory, and no command may.
    pub loans: AtomicUsize,
    /// The application may have kept a handle to the memory, so it must never be another buffer's.
    pub is_exported: AtomicBool,
    pool: Arc<Pool>,
    /// Its real size. `None` for the application's own memory.
    capacity: Option<u64>,
}

impl Allocation {
    pub fn foreign(pool: &Arc<Pool>, memory: Handle, bytes: u64) -> Self {
        Self::new(pool, memory, PoisonCell::default(), bytes, None)
    }

    pub fn is_foreign(&self) -> bool {
        self.capacity.is_none()
    }

    /// The bytes that can be used. The pool's own allocations are whole words.
    pub fn padded_bytes(&self) -> u64 {
        self.capacity
            .map_or(self.bytes, |_| self.bytes.next_multiple_of(4))
    }

    fn new(
        pool: &Arc<Pool>,
        memory: Handle,
        poison: PoisonCell,
        bytes: u64,
        capacity: Option<u64>,
    ) -> Self {
        Self {
            memory,
            bytes,
            poison,
            loans: 0.into(),
            is_exported: false.into(),
            pool: Arc::clone(pool),
            capacity,
        }
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // The handle has to be gone before the driver is asked to free what has been dropped.
        let memory = std::mem::replace(&mut self.memory, Handle::none());
        let Some(capacity) = self.capacity else {
            drop(memory);
            return self.pool.driver.reclaim();
        };
        let is_reusable = !self.is_exported.load(Ordering::Acquire);
        let block = Block {
            memory,
            capacity,
            poison: self.poison.recycle(),
        };
        self.pool.give_back(block, self.bytes, is_reusable);
    }
}

struct Block {
    memory: Handle,
    capacity: u64,
    /// Its last user's, to save making another.
    poison: Option<PoisonCell>,
}

struct State {
    /// The most recently freed last.
    idle: VecDeque<Block>,
    usage: MemoryUse,
    /// The capacity of all blocks, idle or not, and the most that it may be.
    held: u64,
    limit: u64,
    /// Dropped since the last wait that freed it all.
    undrained: u64,
}

impl State {
    fn release(&mut self, block: Block) -> Block {
        self.held -= block.capacity;
        self.undrained += block.capacity;
        block
    }

    fn release_oldest(&mut self) -> Option<Block> {
        let block = self.idle.pop_front()?;
        self.usage.pooled -= block.capacity;
        Some(self.release(block))
    }

    fn hand_out(&mut self, pool: &Arc<Pool>, block: Block, bytes: u64) -> Allocation {
        self.usage.live += bytes;
        self.usage.peak = self.usage.peak.max(self.usage.live);
        let poison = block.poison.unwrap_or_default();
        Allocation::new(pool, block.memory, poison, bytes, Some(block.capacity))
    }
}

pub(super) struct Pool {
    state: Mutex<State>,
    driver: Arc<dyn Driver>,
    cap: u64,
    largest_buffer: u64,
}

impl Pool {
    pub fn new(driver: Arc<dyn Driver>, info: &DeviceInfo, cap: Option<u64>) -> Self {
        // Where the memory is also the host's, or of unknown size, the pool takes little of it.
        let default_cap = match (info.kind, info.limits.memory_bytes) {
            (DeviceKind::Discrete, Some(memory)) => memory / 4,
            (DeviceKind::Discrete, None) => 1 << 30,
            (_, Some(memory)) => memory / 8,
            (_, None) => 512 << 20,
        };
        Self {
            state: Mutex::new(State {
                idle: VecDeque::new(),
                usage: MemoryUse::default(),
                held: 0,
                limit: u64::MAX,
                undrained: 0,
            }),
            driver,
            cap: cap.unwrap_or(default_cap),
            largest_buffer: info.limits.buffer_bytes,
        }
    }

    pub fn cap(&self) -> u64 {
        self.cap
    }

    pub fn usage(&self) -> MemoryUse {
        self.state.lock().usage
    }

    /// Imitates a device with less memory. What has been taken away does not come back.
    pub fn limit_memory(&self, bytes: Option<u64>) {
        let mut state = self.state.lock();
        state.limit = state.limit.min(bytes.unwrap_or(u64::MAX));
    }

    /// The least and the most capacity that serve for `bytes`. Both are whole words.
    pub fn capacities(&self, bytes: u64) -> [u64; 2] {
        let exact = bytes.max(4).next_multiple_of(4);
        [exact, size_class(bytes).min(self.largest_buffer).max(exact)]
    }

    pub fn reuse(self: &Arc<Self>, bytes: u64) -> Option<Allocation> {
        let [exact, class] = self.capacities(bytes);
        let mut state = self.state.lock();
        let fits = |block: &Block| (exact..=class).contains(&block.capacity);
        let index = state.idle.iter().rposition(fits)?;
        let block = state.idle.remove(index)?;
        state.usage.pooled -= block.capacity;
        Some(state.hand_out(self, block, bytes))
    }

    /// What the driver says is free is never consulted: a Jetson leaves out the cache that it can reclaim.
    pub fn grow(self: &Arc<Self>, bytes: u64, capacity: u64) -> Result<Allocation> {
        let mut state = self.state.lock();
        if capacity > state.limit.saturating_sub(state.held) {
            return Err(Error::out_of_memory(capacity));
        }
        state.held += capacity;
        drop(state);
        let memory = self.driver.allocate(capacity);
        let mut state = self.state.lock();
        let memory = memory.inspect_err(|_| state.held -= capacity)?;
        state.usage.driver_allocations += 1;
        Ok(state.hand_out(
            self,
            Block {
                memory,
                capacity,
                poison: None,
            },
            bytes,
        ))
    }

    pub fn should_drain_before(&self, bytes: u64) -> bool {
        bytes >= LARGE_BYTES && self.state.lock().undrained > MAX_UNDRAINED_BYTES
    }

    pub fn note_drained(&self) {
        self.state.lock().undrained = 0;
    }

    fn give_back(&self, block: Block, bytes: u64, is_reusable: bool) {
        let mut state = self.state.lock();
        let mut freed = Vec::new();
        state.usage.live -= bytes;
        if is_reusable && block.capacity <= self.cap {
            state.usage.pooled += block.capacity;
            state.idle.push_back(block);
        } else {
            freed.push(state.release(block));
        }
        while state.usage.pooled > self.cap || state.idle.len() > MAX_IDLE_BLOCKS {
            freed.extend(state.release_oldest());
        }
        drop(state);
        if !freed.is_empty() {
            drop(freed);
            self.driver.reclaim();
        }
    }

    pub fn trim(&self) {
        let mut state = self.state.lock();
        let _freed_after_unlocking: Vec<_> =
            std::iter::from_fn(|| state.release_oldest()).collect();
        drop(state);
    }
}

fn size_class(bytes: u64) -> u64 {
    let bytes = bytes.max(SMALLEST_BLOCK);
    let step = ((1 << bytes.ilog2()) / CLASSES_PER_DOUBLING).max(SMALLEST_BLOCK);
    bytes.checked_next_multiple_of(step).unwrap_or(bytes)
}
