//! Keeps freed memory for the next allocation of about its size.
//!
//! A device has one queue, in order, so a block can be handed out again while earlier work still uses it.

use std::collections::VecDeque;

use slab::Slab;

use super::taint::Taint;
use crate::backend::{Driver, MemoryId};
use crate::error::{Error, ErrorKind, Result};
use crate::info::{DeviceInfo, DeviceKind};

const SMALLEST_BLOCK: u64 = 512;

/// Sizes between two powers of two. At most a sixteenth of a block is wasted.
const CLASSES_PER_DOUBLING: u64 = 16;

/// Bounds the search for a block, and the driver's count of allocations.
const MAX_IDLE_BLOCKS: usize = 1024;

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct BlockId(usize);

pub(super) struct Block {
    pub memory: MemoryId,
    capacity: u64,
    bytes: u64,
    pub taint: Taint,
}

pub(super) struct Pool {
    live: Slab<Block>,
    /// Each block's memory and capacity, the most recently freed last.
    idle: VecDeque<(MemoryId, u64)>,
    cap: u64,
    largest_buffer: u64,
    usage: MemoryUse,
}

impl Pool {
    pub fn new(info: &DeviceInfo, cap: Option<u64>) -> Self {
        // Where the memory is also the host's, or of unknown size, the pool takes little of it.
        let default_cap = match (info.kind, info.limits.memory_bytes) {
            (DeviceKind::Discrete, Some(memory)) => memory / 4,
            (DeviceKind::Discrete, None) => 1 << 30,
            (_, Some(memory)) => memory / 8,
            (_, None) => 512 << 20,
        };
        Self {
            live: Slab::new(),
            idle: VecDeque::new(),
            cap: cap.unwrap_or(default_cap),
            largest_buffer: info.limits.buffer_bytes,
            usage: MemoryUse::default(),
        }
    }

    pub fn usage(&self) -> MemoryUse {
        self.usage
    }

    pub fn block(&mut self, id: BlockId) -> &mut Block {
        &mut self.live[id.0]
    }

    pub fn taints(&mut self) -> impl Iterator<Item = &mut Taint> {
        self.live.iter_mut().map(|(_, block)| &mut block.taint)
    }

    /// A block of at least `bytes`, rounded up to whole words.
    pub fn take(&mut self, driver: &mut dyn Driver, bytes: u64) -> Result<BlockId> {
        let exact = bytes.max(4).next_multiple_of(4);
        let class = size_class(bytes).min(self.largest_buffer).max(exact);
        let found = self
            .idle
            .iter()
            .rposition(|&(_, capacity)| (exact..=class).contains(&capacity));
        let (memory, capacity) = match found.and_then(|index| self.idle.remove(index)) {
            Some((memory, capacity)) => {
                self.usage.pooled -= capacity;
                (memory, capacity)
            }
            None => {
                let fresh =
                    self.ask_driver(driver, class, exact)
                        .map_err(|error| match error.kind() {
                            ErrorKind::OutOfMemory => {
                                Error::out_of_memory(bytes).with_detail_of(&error)
                            }
                            _ => error,
                        })?;
                self.usage.driver_allocations += 1;
                fresh
            }
        };
        self.usage.live += bytes;
        self.usage.peak = self.usage.peak.max(self.usage.live);
        Ok(BlockId(self.live.insert(Block {
            memory,
            capacity,
            bytes,
            taint: Taint::default(),
        })))
    }

    /// What the driver says is free is never consulted: a Jetson leaves out the cache that it can reclaim.
    fn ask_driver(
        &mut self,
        driver: &mut dyn Driver,
        class: u64,
        exact: u64,
    ) -> Result<(MemoryId, u64)> {
        match driver.allocate(class) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                self.trim(driver);
                Ok((driver.allocate(exact)?, exact))
            }
            first => Ok((first?, class)),
        }
    }

    pub fn give_back(&mut self, driver: &mut dyn Driver, id: BlockId) {
        let block = self.live.remove(id.0);
        self.usage.live -= block.bytes;
        if block.capacity > self.cap {
            return driver.free(block.memory);
        }
        self.idle.push_back((block.memory, block.capacity));
        self.usage.pooled += block.capacity;
        while self.usage.pooled > self.cap || self.idle.len() > MAX_IDLE_BLOCKS {
            self.free_oldest(driver);
        }
    }

    pub fn trim(&mut self, driver: &mut dyn Driver) {
        while !self.idle.is_empty() {
            self.free_oldest(driver);
        }
        driver.trim();
    }

    fn free_oldest(&mut self, driver: &mut dyn Driver) {
        if let Some((memory, capacity)) = self.idle.pop_front() {
            self.usage.pooled -= capacity;
            driver.free(memory);
        }
    }
}

fn size_class(bytes: u64) -> u64 {
    let bytes = bytes.max(SMALLEST_BLOCK);
    let step = ((1 << bytes.ilog2()) / CLASSES_PER_DOUBLING).max(SMALLEST_BLOCK);
    bytes.checked_next_multiple_of(step).unwrap_or(bytes)
}
