//! What a device's handles, buffers and kernels hold in common, and how a thread submits and waits.
//!
//! # Locks
//! A thread takes them in this order, and holds none of the last two kinds through a wait, a driver's
//! compilation or a free:
//!
//! 1. a buffer's list of views, while it mends a swap;
//! 2. `turn`, only where each launch is waited for;
//! 3. the printer's `delivery`, only where a kernel has printed;
//! 4. `queue`;
//! 5. any one of: the pool, the staging pool, a cache, a poison cell, the fault injector, the printer's others,
//!    a driver's own.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::{Mutex, MutexGuard};

use super::bulk::BulkKernels;
use super::encoder::{self, DeviceKey};
use super::health::{Faults, Health};
use super::list::CommandList;
use super::pending::Completions;
use super::poison::Poison;
use super::pool::{Allocation, Pool};
use super::printer::Printer;
use super::queue::{Backlog, Checkpoint, Queue};
use super::staging::{Lease, StagingPool};
use super::verifier::REPORT_BYTES;
use crate::backend::{Capabilities, Driver, Fence, Opened, Span, Transfer};
use crate::error::{ErrorKind, Result};
use crate::info::DeviceInfo;

/// How often a wait looks whether another thread has met the device's loss.
const WAIT_SLICE: Duration = Duration::from_millis(50);

/// What a [`DeviceBuilder`](super::DeviceBuilder) decides for the life of a device.
#[derive(Clone, Copy)]
pub(super) struct Mode {
    pub portable_ops: bool,
    pub checked_ops: bool,
    /// Each launch is waited for, and returns any fault.
    pub blocking: bool,
    /// Each launch is waited for, and returns what the sanitiser found in it.
    pub sanitizing: bool,
}

pub(super) struct Shared {
    pub info: DeviceInfo,
    pub capabilities: Capabilities,
    pub mode: Mode,
    pub driver: Arc<dyn Driver>,
    pub health: Arc<Health>,
    pub pool: Arc<Pool>,
    pub staging: Arc<StagingPool>,
    pub completions: Arc<Completions>,
    /// The allocations to which the application may have a handle.
    pub exported: Mutex<Vec<Weak<Allocation>>>,
    /// Where checked kernels write.
    pub report: Span,
    pub printer: Printer,
    pub bulk: BulkKernels,
    queue: Mutex<Queue>,
    /// Keeps a list whole while its launches are waited for one by one.
    turn: Mutex<()>,
}

impl Shared {
    pub fn new(
        info: DeviceInfo,
        opened: Opened,
        mode: Mode,
        pool_cap: Option<u64>,
    ) -> Result<Self> {
        let driver: Arc<dyn Driver> = opened.driver.into();
        let health = Arc::<Health>::default();
        let report = Span {
            memory: driver.allocate(REPORT_BYTES as u64)?,
            offset: 0,
            bytes: REPORT_BYTES as u64,
        };
        let pool = Pool::new(Arc::clone(&driver), &info, pool_cap);
        Ok(Self {
            queue: Mutex::new(Queue::new(
                opened.stream,
                Arc::clone(&health),
                report.clone(),
            )?),
            staging: Arc::new(StagingPool::new(pool.cap())),
            pool: Arc::new(pool),
            capabilities: driver.capabilities(),
            completions: Arc::default(),
            exported: Mutex::default(),
            printer: Printer::default(),
            bulk: BulkKernels::default(),
            turn: Mutex::default(),
            info,
            mode,
            driver,
            health,
            report,
        })
    }

    pub fn key(&self) -> DeviceKey {
        DeviceKey(std::ptr::from_ref(self).addr())
    }

    pub fn queue(&self) -> MutexGuard<'_, Queue> {
        self.queue.lock()
    }

    pub fn inject(&self, faults: Faults) {
        self.pool.limit_memory(faults.memory_bytes);
        self.health.inject(faults);
    }

    /// Gives a driver's word of a loss its blame.
    pub fn notice<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| match error.kind() {
            ErrorKind::DeviceLost => self.queue().notice(error),
            _ => error,
        })
    }

    /// Makes a call to the driver that [`Faults`] counts.
    pub fn drive<T>(&self, call: impl FnOnce(&dyn Driver) -> Result<T>) -> Result<T> {
        self.notice(
            self.health
                .admit_operation()
                .and_then(|()| call(&*self.driver)),
        )
    }

    pub fn waits_for_launches(&self) -> bool {
        self.mode.blocking || self.mode.sanitizing
    }

    /// Waits for any list that is being submitted launch by launch.
    pub fn take_turn(&self) -> Option<MutexGuard<'_, ()>> {
        self.waits_for_launches().then(|| self.turn.lock())
    }

    /// Queues `list` whole, unless this thread is gathering a longer one.
    pub fn submit(&self, mut list: CommandList) -> Result<()> {
        self.health.alive()?;
        if encoder::intercept(self.key(), &mut list) {
            return Ok(());
        }
        if let Some(_turn) = self.take_turn() {
            return list.split().try_for_each(|one| self.submit_and_wait(one));
        }
        let backlog = self.queue().submit(&mut list)?;
        self.catch_up(backlog)
    }

    /// Runs `work`, and then queues all that it asked for, whole. If it fails, nothing is queued.
    pub fn operation<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let (value, list) = encoder::gather(self.key(), work)?;
        if !list.commands().is_empty() {
            self.submit(list)?;
        }
        Ok(value)
    }

    fn submit_and_wait(&self, mut one: CommandList) -> Result<()> {
        let mut queue = self.queue();
        let own_fault = Poison::of_launch(queue.next_launch(), false);
        let backlog = queue.submit(&mut one)?;
        if !one.commands().iter().any(|command| command.is_launch()) {
            drop(queue);
            return self.catch_up(backlog);
        }
        let own_fault = queue.watch(&own_fault);
        drop(queue);
        let end = self.settle()?.end;
        let verifier = &mut self.queue().verifier;
        verifier.tell_of(&own_fault)?;
        match self.mode.blocking {
            true => verifier.tell(end, None),
            false => Ok(()),
        }
    }

    /// A loss that this meets is left for the next call, since the caller's own work was accepted.
    pub fn catch_up(&self, backlog: Backlog) -> Result<()> {
        let waited = backlog.wait_for.map_or(Ok(()), |fence| self.wait(&*fence));
        let outcome = match backlog.needs_checkpoint {
            true => self.settle().map(drop),
            false => waited,
        };
        outcome.or_else(|error| match error.kind() {
            ErrorKind::DeviceLost => Ok(()),
            _ => Err(error),
        })
    }

    pub fn wait(&self, fence: &dyn Fence) -> Result<()> {
        loop {
            let reached = fence.wait(WAIT_SLICE);
            if self.notice(self.health.check().and(reached))? {
                return Ok(());
            }
        }
    }

    /// Runs `before` on the queue, and puts a checkpoint right behind whatever that submits.
    pub fn checkpoint_after<T>(
        &self,
        before: impl FnOnce(&mut Queue) -> Result<T>,
    ) -> Result<(T, Checkpoint)> {
        encoder::refuse_wait(self.key())?;
        let mut staging = Some(self.lease(Transfer::Download, REPORT_BYTES)?);
        let mut log_staging = self.lease_for_log()?;
        let mut queue = self.queue();
        let outcome = before(&mut queue).and_then(|it| {
            self.copy_log(&mut queue, &mut log_staging)?;
            Ok((it, queue.checkpoint(&mut staging)?))
        });
        drop(queue);
        for unused in [staging, log_staging].into_iter().flatten() {
            unused.give_back();
        }
        outcome
    }

    pub fn checkpoint(&self) -> Result<Checkpoint> {
        Ok(self.checkpoint_after(|_| Ok(()))?.1)
    }

    /// Waits for `checkpoint`, and finds the faults before it.
    pub fn reach(&self, checkpoint: &Checkpoint) -> Result<()> {
        self.wait(&*checkpoint.fence)?;
        self.queue().retire(checkpoint)?;
        self.driver.reclaim();
        self.deliver_printouts(checkpoint.end)
    }

    /// Waits for all queued work, and finds its faults without returning them.
    fn settle(&self) -> Result<Checkpoint> {
        let checkpoint = self.checkpoint()?;
        self.reach(&checkpoint).map(|()| checkpoint)
    }

    pub fn sync(&self) -> Result<()> {
        let end = self.settle()?.end;
        self.queue().verifier.tell(end, None)
    }

    /// Waits until all that has been dropped is really freed.
    pub fn drain(&self) -> Result<()> {
        self.pool.note_drained();
        let fence = self.queue().signal();
        let waited = fence.and_then(|fence| self.wait(&*fence));
        self.driver.reclaim();
        waited
    }

    /// Gives the pool and the staging buffers back to the driver.
    pub fn trim(&self) -> Result<()> {
        self.pool.trim();
        self.staging.trim();
        self.drain()
    }

    /// A staging buffer of at least `bytes` that no command is using.
    pub fn lease(&self, transfer: Transfer, bytes: usize) -> Result<Lease> {
        self.health.alive()?;
        let take = || -> Result<Lease> {
            let lease = self.notice(self.staging.take(&*self.driver, transfer, bytes))?;
            if transfer == Transfer::Upload {
                self.wait(&*lease.buffer())?;
            }
            Ok(lease)
        };
        take().or_else(|error| match error.kind() {
            ErrorKind::OutOfMemory => self.trim().and_then(|()| take()),
            _ => Err(error),
        })
    }
}
