//! Finds the faults in launches that have run, and decides which call hears of each.
//!
//! Checked kernels write to one report buffer. A checkpoint copies it to the host, and it is cleared before the
//! next checked launch, so each copy speaks of the launches since the checkpoint before.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::thread::ThreadId;
use std::time::Duration;

use super::journal::Journal;
use super::list::REPLAYED;
use super::poison::{Finder, PoisonCell, Suspects};
use super::report;
use super::staging::Lease;
use crate::backend::{Command, Span};
use crate::error::{Error, Result};
use crate::shader::report::{CLAIMED, LAST_LAUNCH, LAUNCH, ORIGIN, WORDS};

pub(super) const REPORT_BYTES: usize = size_of::<[u32; WORDS]>();

/// The checked launches that write one report.
#[derive(Clone, Copy)]
struct Writers {
    /// What their tickets count from.
    first: u64,
    first_replay: Option<u64>,
}

/// A report on its way to the host.
struct ReportCopy {
    writers: Writers,
    /// The number of the next launch after it.
    end: u64,
    staging: Lease,
}

/// A fault that no call has returned yet.
struct Untold {
    fault: Error,
    launch: u64,
    /// `None` unless one thread alone can have launched it.
    thread: Option<ThreadId>,
}

pub(super) struct Verifier {
    buffer: Span,
    /// Whether the buffer may hold a fault that has been copied already.
    is_stale: bool,
    writers: Option<Writers>,
    copies: VecDeque<ReportCopy>,
    untold: Option<Untold>,
    pub suspects: Suspects,
}

impl Verifier {
    pub fn new(buffer: Span) -> Self {
        Self {
            buffer,
            is_stale: false,
            writers: None,
            copies: VecDeque::new(),
            untold: None,
            suspects: Suspects::default(),
        }
    }

    /// What has to precede the next checked launch. There is nothing once the last copy has been found empty.
    pub fn take_clear(&mut self) -> Option<Command> {
        std::mem::take(&mut self.is_stale).then(|| Command::Zero(self.buffer.clone()))
    }

    /// Checked launches follow, from launch `number` on. Returns that number as a ticket has it.
    pub fn expect(&mut self, number: u64, is_replay: bool) -> u32 {
        let writers = self.writers.get_or_insert(Writers {
            first: number,
            first_replay: None,
        });
        if is_replay {
            writers.first_replay.get_or_insert(number);
        }
        (number - writers.first) as u32
    }

    /// Has `submit` copy the report into `staging`, if a launch before `end` may have written it.
    pub fn request(
        &mut self,
        end: u64,
        staging: &mut Option<Lease>,
        submit: impl FnOnce(&[Command]) -> Result<()>,
    ) -> Result<()> {
        let Some((writers, staging)) = self.writers.and_then(|it| Some((it, staging.take()?)))
        else {
            return Ok(());
        };
        let download = Command::Download {
            from: self.buffer.clone(),
            to: staging.buffer(),
        };
        submit(&[download])?;
        (self.writers, self.is_stale) = (None, true);
        self.copies.push_back(ReportCopy {
            writers,
            end,
            staging,
        });
        Ok(())
    }

    /// Reads the reports of the launches before `end`, whose checkpoint has been reached.
    pub fn read_reports(&mut self, end: u64, journal: &Journal) -> Result<()> {
        while self.copies.front().is_some_and(|copy| copy.end <= end)
            && let Some(copy) = self.copies.pop_front()
        {
            // The copy has ended. At most another thread is about to run wgpu's callback for it.
            while !copy.staging.buffer().wait(Duration::from_millis(1))? {}
            let mut words = [0; WORDS];
            // SAFETY: it is signalled, and has the report.
            unsafe { copy.staging.read(bytemuck::bytes_of_mut(&mut words)) }?;
            if words[CLAIMED] != 0 {
                self.note_report(&words, copy.writers, copy.end, journal);
            } else if self.copies.is_empty() {
                self.is_stale = false;
            }
        }
        Ok(())
    }

    fn note_report(&mut self, words: &[u32; WORDS], writers: Writers, end: u64, journal: &Journal) {
        let number = |ticket: u32| match ticket {
            REPLAYED => None,
            ticket => Some(writers.first + u64::from(ticket)),
        };
        let replay = writers.first_replay.unwrap_or(writers.first);
        let first = number(words[LAUNCH]).unwrap_or(replay);
        let last = number(words[LAST_LAUNCH]).map_or(end - 1, |last| last.min(end - 1));
        let fault = report::describe(words, journal);
        let thread = journal.thread_of(words[ORIGIN], first);
        self.note_fault(Finder::Kernel, first..=last.max(first), fault, thread);
    }

    pub fn note_fault(
        &mut self,
        finder: Finder,
        faulty: RangeInclusive<u64>,
        fault: Error,
        thread: Option<ThreadId>,
    ) {
        let fault = fault.blaming(faulty.clone());
        self.suspects.poison(finder, &faulty, &fault);
        self.untold.get_or_insert(Untold {
            fault,
            launch: *faulty.start(),
            thread,
        });
    }

    /// Returns, once, a fault in the launches before `end`. With `thread`, another's is left for that thread.
    pub fn tell(&mut self, end: u64, thread: Option<ThreadId>) -> Result<()> {
        let is_due = |untold: &mut Untold| {
            untold.launch < end && untold.thread.zip(thread).is_none_or(|(a, b)| a == b)
        };
        self.untold
            .take_if(is_due)
            .map_or(Ok(()), |untold| Err(untold.fault))
    }

    /// Returns the fault that has reached `cell`, which then counts as told.
    pub fn tell_of(&mut self, cell: &PoisonCell) -> Result<()> {
        let Some(fault) = cell.fault() else {
            return Ok(());
        };
        self.untold.take_if(|untold| untold.fault == fault);
        Err(fault)
    }
}
