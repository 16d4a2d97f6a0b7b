//! Times a stretch of work on the device's own clock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::list::{CommandList, Effects};
use super::{Device, encoder};
use crate::backend::Command;
use crate::error::Result;

/// Metal can give zero for a timestamp that it did not take.
pub(super) fn is_reading(timestamp: Duration) -> bool {
    !timestamp.is_zero()
}

impl Device {
    /// Runs `work`, waits for what it queued, and returns how long the device took.
    ///
    /// The clock is the device's own where it has [`Feature::Timestamps`](crate::Feature::Timestamps).
    pub fn time(&self, work: impl FnOnce() -> Result<()>) -> Result<Duration> {
        let shared = &self.shared;
        encoder::refuse_wait(shared.key())?;
        if !shared.capabilities.timestamps {
            shared.drain()?;
            let start = Instant::now();
            return work().and_then(|()| self.sync()).map(|()| start.elapsed());
        }
        let set = shared.drive(|driver| driver.timestamps(2))?;
        let only = |command| CommandList::of(command, Effects::default());
        let mut end = only(Command::Timestamp(Arc::clone(&set), 1));
        end.append(&mut only(Command::Resolve(Arc::clone(&set), 2)));
        self.flush()?;
        let start = Instant::now();
        shared.submit(only(Command::Timestamp(Arc::clone(&set), 0)))?;
        work()?;
        shared.submit(end)?;
        self.sync()?;
        shared.wait(&*set)?;
        // A clock that was reset on the way, or that reads zero, gives no answer, so the host's stands in.
        Ok(match shared.notice(set.read(2))?[..] {
            [first, last] if last >= first && is_reading(first) => last - first,
            _ => start.elapsed(),
        })
    }
}
