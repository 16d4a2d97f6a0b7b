//! An untyped range of device memory.

use std::sync::Arc;

use smallvec::smallvec;

use super::list::{Access, CommandList, Effects};
use super::poison::Poison;
use super::pool::Allocation;
use super::shared::Shared;
use super::wrong_device;
use crate::backend::{Command, Span};
use crate::error::{Error, ErrorKind, Result};

/// A range of an allocation, which returns to the pool with its last region.
#[derive(Clone)]
pub(crate) struct Region {
    allocation: Arc<Allocation>,
    shared: Arc<Shared>,
    offset: u64,
    bytes: u64,
}

impl Region {
    /// If memory is short, calls `make_room`, empties the pool and tries once more.
    pub(super) fn allocate(
        shared: &Arc<Shared>,
        bytes: u64,
        make_room: impl FnOnce(),
    ) -> Result<Self> {
        shared.health.alive()?;
        let limit = shared.info.limits.buffer_bytes;
        if bytes > limit {
            return Err(Error::over_limit("the buffer", bytes, limit, "bytes"));
        }
        shared.health.admit_allocation(bytes)?;
        let pool = &shared.pool;
        if let Some(allocation) = pool.reuse(bytes) {
            return Ok(Self::whole(shared, Arc::new(allocation), 0));
        }
        if pool.should_drain_before(bytes) {
            shared.drain()?;
        }
        let [exact, class] = pool.capacities(bytes);
        let grow = |capacity| shared.drive(|_| pool.grow(bytes, capacity));
        let is_short = |error: &Error| error.kind() == ErrorKind::OutOfMemory;
        let mut outcome = grow(class);
        if outcome.as_ref().is_err_and(is_short) {
            tracing::info!(bytes, "memory is short, so the pool is emptied");
            outcome = shared.trim().and_then(|()| grow(exact));
        }
        if outcome.as_ref().is_err_and(is_short) {
            make_room();
            outcome = shared.trim().and_then(|()| grow(exact));
        }
        match outcome {
            Ok(allocation) => Ok(Self::whole(shared, Arc::new(allocation), 0)),
            Err(error) if is_short(&error) => {
                Err(Error::out_of_memory(bytes).with_detail_of(&error))
            }
            Err(error) => Err(error),
        }
    }

    /// All of `allocation`, which starts `offset` bytes into the driver's memory.
    pub(super) fn whole(shared: &Arc<Shared>, allocation: Arc<Allocation>, offset: u64) -> Self {
        Self {
            bytes: allocation.bytes,
            offset,
            allocation,
            shared: Arc::clone(shared),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// From an address that every backend can bind at.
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
            offset: self.offset + offset,
            bytes,
            ..self.clone()
        }
    }

    /// With the rest of its last word, unless that is somebody else's.
    pub(super) fn in_whole_words(&self) -> Option<Self> {
        let bytes = self.bytes.next_multiple_of(4);
        let is_own = self.is_whole() && bytes == self.allocation.padded_bytes();
        (self.offset.is_multiple_of(4) && (bytes == self.bytes || is_own)).then(|| Self {
            bytes,
            ..self.clone()
        })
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

    pub(super) fn allocation(&self) -> &Arc<Allocation> {
        &self.allocation
    }

    pub(super) fn access(&self) -> Access {
        Access {
            allocation: Arc::clone(&self.allocation),
            is_whole: self.is_whole(),
        }
    }

    /// Makes its allocation refuse to download, until all of that is replaced.
    pub(super) fn poison(&self, fault: Error) {
        let suspects = &mut self.shared.queue().verifier.suspects;
        suspects.spread(&Poison::of_fault(fault), &self.allocation.poison);
    }

    pub(super) fn span(&self) -> Span {
        Span {
            memory: self.allocation.memory.clone(),
            offset: self.offset,
            bytes: self.bytes,
        }
    }

    pub(super) fn shared(&self) -> &Arc<Shared> {
        &self.shared
    }

    pub(super) fn belongs_to(&self, user: &Arc<Shared>) -> Result<()> {
        match Arc::ptr_eq(self.shared(), user) {
            true => Ok(()),
            false => Err(wrong_device(&self.shared().info, &user.info)),
        }
    }

    pub fn zero(&self) -> Result<()> {
        self.replace(Command::Zero(self.span()), None)
    }

    /// For a new allocation: whole words are cheaper to clear, and the pool leaves room for them.
    pub(super) fn zero_with_padding(&self) -> Result<()> {
        let padded = Span {
            bytes: self.bytes.next_multiple_of(4),
            ..self.span()
        };
        self.replace(Command::Zero(padded), None)
    }

    /// Queues `command`, which writes the whole region.
    pub(super) fn replace(&self, command: Command, source: Option<&Self>) -> Result<()> {
        if self.bytes == 0 {
            return self.shared.health.alive();
        }
        let effects = Effects {
            read: source.into_iter().map(Self::access).collect(),
            written: smallvec![self.access()],
            ..Effects::default()
        };
        self.shared.submit(CommandList::of(command, effects))
    }

    pub(super) fn expect_bytes(&self, bytes: u64) -> Result<()> {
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
