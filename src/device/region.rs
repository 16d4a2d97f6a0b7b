//! An untyped range of device memory.

use std::sync::Arc;

use super::pool::BlockId;
use super::queue::{Effects, Operation};
use super::shared::{Dropped, Shared};
use super::wrong_device;
use crate::backend::{Command, MemoryId, Span};
use crate::error::{Error, ErrorKind, Result};

struct Allocation {
    shared: Arc<Shared>,
    block: BlockId,
    memory: MemoryId,
    bytes: u64,
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.shared.release(Dropped::Block(self.block));
    }
}

/// A range of an allocation, which returns to the pool with its last region.
#[derive(Clone)]
pub(crate) struct Region {
    allocation: Arc<Allocation>,
    offset: u64,
    bytes: u64,
}

impl Region {
    /// If memory is short, calls `make_room` and tries once more.
    pub(super) fn allocate(
        shared: &Arc<Shared>,
        bytes: u64,
        make_room: impl FnOnce(),
    ) -> Result<Self> {
        let mut queue = shared.lock();
        queue.alive()?;
        let limit = shared.info.limits.buffer_bytes;
        if bytes > limit {
            return Err(Error::over_limit("the buffer", bytes, limit, "bytes"));
        }
        queue.admit_allocation(bytes)?;
        let (block, memory) = match queue.allocate(bytes) {
            Err(error) if error.kind() == ErrorKind::OutOfMemory => {
                drop(queue);
                make_room();
                shared.lock().allocate(bytes)?
            }
            first => first?,
        };
        let allocation = Arc::new(Allocation {
            shared: Arc::clone(shared),
            block,
            memory,
            bytes,
        });
        Ok(Self {
            allocation,
            offset: 0,
            bytes,
        })
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// From the start of the allocation.
    pub fn offset(&self) -> u64 {
        self.offset
    }

    /// The `bytes` from `offset` on, which must lie inside this region.
    pub fn slice(&self, offset: u64, bytes: u64) -> Self {
        assert!(
            offset <= self.bytes && bytes <= self.bytes - offset,
            "a slice is outside its region"
        );
        Self {
            allocation: Arc::clone(&self.allocation),
            offset: self.offset + offset,
            bytes,
        }
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.shares_allocation(other)
            && self.offset.max(other.offset)
                < (self.offset + self.bytes).min(other.offset + other.bytes)
    }

    pub(super) fn shares_allocation(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.allocation, &other.allocation)
    }

    pub(super) fn is_whole(&self) -> bool {
        self.bytes == self.allocation.bytes
    }

    pub(super) fn block(&self) -> BlockId {
        self.allocation.block
    }

    pub(super) fn span(&self) -> Span {
        Span {
            memory: self.allocation.memory,
            offset: self.offset,
            bytes: self.bytes,
        }
    }

    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.allocation.shared
    }

    pub(super) fn belongs_to(&self, user: &Arc<Shared>) -> Result<()> {
        match Arc::ptr_eq(self.shared(), user) {
            true => Ok(()),
            false => Err(wrong_device(&self.shared().info, &user.info)),
        }
    }

    pub fn zero(&self) -> Result<()> {
        self.replace(Command::Zero(self.span()), Vec::new())
    }

    /// For a new allocation: whole words are cheaper to clear, and the pool leaves room for them.
    pub(super) fn zero_with_padding(&self) -> Result<()> {
        let padded = Span {
            bytes: self.bytes.next_multiple_of(4),
            ..self.span()
        };
        self.replace(Command::Zero(padded), Vec::new())
    }

    pub fn copy_from(&self, source: &Self) -> Result<()> {
        source.belongs_to(self.shared())?;
        self.expect_bytes(source.bytes)?;
        if self.overlaps(source) {
            return Err(Error::invalid_argument(
                "a copy's source and destination overlap",
            ));
        }
        self.replace(
            Command::Copy {
                from: source.span(),
                to: self.span(),
            },
            vec![source.clone()],
        )
    }

    pub fn write(&self, data: &[u8]) -> Result<()> {
        self.expect_bytes(data.len() as u64)?;
        let mut queue = self.shared().lock();
        if queue.recording().is_none() {
            return queue.write(self, data);
        }
        drop(queue);
        // The data goes to the device now, and each replay copies it from there.
        let kept = Self::allocate(self.shared(), self.bytes, || ())?;
        self.shared().lock().write(&kept, data)?;
        self.copy_from(&kept)
    }

    /// Waits for all queued work.
    pub fn read(&self, data: &mut [u8]) -> Result<()> {
        self.expect_bytes(data.len() as u64)?;
        self.shared().lock().read(self, data)
    }

    /// Repeats `pattern`, whose length divides the region's.
    pub(super) fn fill(&self, pattern: &[u8]) -> Result<()> {
        const TILE_BYTES: usize = 4 << 20;
        if self.bytes == 0 || pattern.iter().all(|&byte| byte == 0) {
            return self.zero();
        }
        // Four copies make whole words, which wgpu copies fastest.
        let copies = (TILE_BYTES / pattern.len()).max(1).next_multiple_of(4) as u64;
        let tile = pattern.repeat(copies.min(self.bytes / pattern.len() as u64) as usize);
        if tile.len() as u64 == self.bytes {
            return self.write(&tile);
        }
        let source = Self::allocate(self.shared(), tile.len() as u64, || ())?;
        source.write(&tile)?;
        if self.is_whole() {
            // Copying piece by piece would leave an old fault on the buffer.
            self.zero()?;
        }
        (0..self.bytes).step_by(tile.len()).try_for_each(|offset| {
            let bytes = source.bytes.min(self.bytes - offset);
            self.slice(offset, bytes).copy_from(&source.slice(0, bytes))
        })
    }

    fn replace(&self, command: Command, read: Vec<Self>) -> Result<()> {
        let mut queue = self.shared().lock();
        if self.bytes == 0 {
            return queue.alive();
        }
        let effects = Effects {
            read,
            written: vec![self.clone()],
            origin: None,
            ticket: None,
        };
        queue.submit(Operation { command, effects })
    }

    fn expect_bytes(&self, bytes: u64) -> Result<()> {
        match bytes == self.bytes {
            true => Ok(()),
            false => Err(Error::internal(format!(
                "{bytes} bytes were given for a region of {}",
                self.bytes
            ))),
        }
    }
}

impl std::fmt::Debug for Region {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.span().fmt(f)
    }
}
