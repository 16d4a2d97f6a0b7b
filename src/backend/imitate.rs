//! Wraps every driver, so that it can be given less memory or made to stop working on cue.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Code, Command, Driver, Loaded, MemoryId, SequenceId, Span, TimerId, lost};
use crate::error::{Error, Result};

/// When a device is to be lost. Both count from 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Loss {
    pub at_operation: Option<u64>,
    pub at_launch: Option<u64>,
}

pub(crate) struct Imitation {
    inner: Box<dyn Driver>,
    memory_bytes: u64,
    used_bytes: u64,
    sizes: FxHashMap<MemoryId, u64>,
    loss: Loss,
    operations: u64,
    launches: u64,
    is_lost: bool,
}

impl Imitation {
    pub fn new(inner: Box<dyn Driver>, memory_bytes: Option<u64>) -> Self {
        Self {
            inner,
            memory_bytes: memory_bytes.unwrap_or(u64::MAX),
            used_bytes: 0,
            sizes: FxHashMap::default(),
            loss: Loss::default(),
            operations: 0,
            launches: 0,
            is_lost: false,
        }
    }

    /// Counts from now. Memory that has been taken away does not come back.
    pub fn inject(&mut self, memory_bytes: Option<u64>, loss: Loss) {
        self.memory_bytes = self.memory_bytes.min(memory_bytes.unwrap_or(u64::MAX));
        (self.loss, self.operations, self.launches) = (loss, 0, 0);
    }

    fn count_operation(&mut self) {
        self.operations += 1;
        self.is_lost |= Some(self.operations) == self.loss.at_operation;
    }

    fn alive(&mut self) -> Result<&mut dyn Driver> {
        match self.is_lost {
            true => Err(lost("injected fault")),
            false => Ok(&mut *self.inner),
        }
    }

    fn operation(&mut self) -> Result<&mut dyn Driver> {
        self.count_operation();
        self.alive()
    }
}

impl Driver for Imitation {
    fn allocate(&mut self, bytes: u64) -> Result<MemoryId> {
        self.operation()?;
        if bytes > self.memory_bytes.saturating_sub(self.used_bytes) {
            return Err(Error::out_of_memory(bytes));
        }
        let memory = self.inner.allocate(bytes)?;
        self.used_bytes += bytes;
        self.sizes.insert(memory, bytes);
        Ok(memory)
    }

    fn free(&mut self, memory: MemoryId) {
        self.used_bytes -= self.sizes.remove(&memory).unwrap_or(0);
        self.inner.free(memory);
    }

    fn write(&mut self, to: Span, data: &[u8]) -> Result<()> {
        self.operation()?.write(to, data)
    }

    fn read(&mut self, from: Span, data: &mut [u8]) -> Result<()> {
        self.operation()?.read(from, data)
    }

    fn load(&mut self, code: Code<'_>) -> Result<Loaded> {
        self.operation()?.load(code)
    }

    fn submit(&mut self, command: &Command) -> Result<()> {
        self.alive()?;
        self.count_operation();
        if matches!(command, Command::Launch(_) | Command::Host { .. }) {
            self.launches += 1;
            self.is_lost |= Some(self.launches) == self.loss.at_launch;
        }
        // As on a real GPU, the fatal command is accepted and a later call hears of the fault.
        match self.is_lost {
            true => Ok(()),
            false => self.inner.submit(command),
        }
    }

    fn sync(&mut self) -> Result<()> {
        self.operation()?.sync()
    }

    fn start_timer(&mut self) -> Result<TimerId> {
        self.alive()?.start_timer()
    }

    fn stop_timer(&mut self, timer: TimerId) -> Result<Duration> {
        self.operation()?.stop_timer(timer)
    }

    fn replay(&mut self, id: SequenceId, commands: &[Command]) -> Result<()> {
        if self.loss == Loss::default() {
            return self.alive()?.replay(id, commands);
        }
        commands.iter().try_for_each(|command| self.submit(command))
    }

    fn forget(&mut self, id: SequenceId) {
        self.inner.forget(id);
    }

    fn flush(&mut self) -> Result<()> {
        self.alive()?.flush()
    }

    fn trim(&mut self) {
        self.inner.trim();
    }
}
