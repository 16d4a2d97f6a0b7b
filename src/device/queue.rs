//! Puts command lists in one order, and accounts for each as it goes to the driver.
//!
//! All of this runs under the device's one long-lived lock, so nothing here waits, compiles or frees.

use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread::{self, ThreadId};

use super::health::Health;
use super::journal::Journal;
use super::list::{CommandList, Effects};
use super::poison::{Finder, Poison, PoisonCell};
use super::printer::LogWriters;
use super::profiler::Sampler;
use super::staging::Lease;
use super::verifier::Verifier;
use crate::backend::{Command, Fence, Handle, Span, Stream};
use crate::error::{Error, ErrorKind, Result};

/// A fence follows this many commands, and a thread that is this many fences ahead of the device waits.
/// That bounds the memory of queued work, and stays within CUDA's own queue, which would block under the lock.
const COMMANDS_PER_FENCE: usize = 128;
const MAX_FENCES: usize = 6;

thread_local! {
    static THREAD: ThreadId = thread::current().id();
}

/// A point in the queue. Once its fence is signalled, [`Queue::retire`] finds the faults before it.
#[derive(Clone)]
pub(super) struct Checkpoint {
    pub fence: Arc<dyn Fence>,
    /// The number of the first launch after it.
    pub end: u64,
}

/// What a thread owes the queue once it has let go of the lock.
#[derive(Default)]
#[must_use]
pub(super) struct Backlog {
    pub wait_for: Option<Arc<dyn Fence>>,
    pub needs_checkpoint: bool,
}

pub(super) struct Queue {
    pub stream: Box<dyn Stream>,
    health: Arc<Health>,
    journal: Journal,
    pub verifier: Verifier,
    pub log_writers: LogWriters,
    pub sampler: Option<Sampler>,
    commands_since_fence: usize,
    fences: VecDeque<Arc<dyn Fence>>,
}

impl Queue {
    pub fn new(mut stream: Box<dyn Stream>, health: Arc<Health>, report: Span) -> Result<Self> {
        // SAFETY: the span is a whole allocation of this driver's.
        unsafe { stream.submit(&[Command::Zero(report.clone())], None, 0) }?;
        Ok(Self {
            stream,
            health,
            journal: Journal::default(),
            verifier: Verifier::new(report),
            log_writers: LogWriters::default(),
            sampler: None,
            commands_since_fence: 0,
            fences: VecDeque::new(),
        })
    }

    pub fn next_launch(&self) -> u64 {
        self.journal.next_launch()
    }

    /// Turns a driver's word of a loss into the device's last error.
    pub fn notice(&self, error: Error) -> Error {
        match error.kind() {
            ErrorKind::DeviceLost => self.health.lose(|| self.journal.blame(&error)),
            _ => error,
        }
    }

    pub fn submit(&mut self, list: &mut CommandList) -> Result<Backlog> {
        if list.is_checked() {
            list.number_from(self.expect_checked(false)?);
        }
        self.send(list, None)
    }

    /// Submits a sequence, whose launches cannot be told their numbers.
    pub fn replay(&mut self, list: &CommandList, graph: Option<&Handle>) -> Result<Backlog> {
        if list.is_checked() {
            self.expect_checked(true)?;
        }
        self.send(list, graph)
    }

    /// Makes the report ready for checked launches, and returns the first one's number as a ticket has it.
    fn expect_checked(&mut self, is_replay: bool) -> Result<u32> {
        let next = self.next_launch();
        if let Some(clear) = self.verifier.take_clear() {
            // SAFETY: the span is the report's whole allocation.
            let cleared = unsafe { self.stream.submit(&[clear], None, next) };
            cleared.map_err(|error| self.notice(error))?;
        }
        Ok(self.verifier.expect(next, is_replay))
    }

    fn send(&mut self, list: &CommandList, graph: Option<&Handle>) -> Result<Backlog> {
        refuse_lent(list)?;
        let is_to_run = self.health.admit_commands(list.commands());
        let is_to_run = is_to_run.map_err(|error| self.notice(error))?;
        let mut outcome = if is_to_run {
            self.run(list, graph)
        } else {
            Ok(())
        };
        // A loss that a lone command meets is not its own doing. Half way through a list it may be.
        if list.commands().len() == 1 {
            outcome = outcome.map_err(|error| self.notice(error));
        }
        list.scratch.iter().for_each(PoisonCell::clear);
        for effects in list.effects() {
            self.account_for(effects, outcome.is_ok());
        }
        outcome.map_err(|error| self.notice(error))?;
        self.throttle(list.commands().len())
    }

    fn run(&mut self, list: &CommandList, graph: Option<&Handle>) -> Result<()> {
        let timed = self
            .sampler
            .as_mut()
            .map(|it| it.instrument(list))
            .transpose()?;
        let (commands, graph) = match &timed {
            Some(timed) => (&timed[..], None),
            None => (list.commands(), graph),
        };
        // SAFETY: a list holds only commands whose arguments were checked, and keeps their memory alive.
        unsafe {
            self.stream
                .submit(commands, graph, self.journal.next_launch())
        }
    }

    /// Journals a command that has gone to the driver, and passes poison on to what it writes.
    fn account_for(&mut self, effects: &Effects, has_succeeded: bool) {
        let suspects = &mut self.verifier.suspects;
        let (mut poison, also_read) = match effects.origin {
            // What a launch writes it may also read, and so carry from one buffer to another.
            Some(_) => (
                Poison::of_launch(self.journal.next_launch(), effects.ticket.is_some()),
                if effects.written.len() > 1 {
                    &effects.written[..]
                } else {
                    &[]
                },
            ),
            None => (Poison::default(), &[][..]),
        };
        for access in effects.read.iter().chain(also_read) {
            suspects.gather(&mut poison, &access.allocation.poison);
        }
        for access in &effects.written {
            let is_replaced = effects.origin.is_none() && has_succeeded && access.is_whole;
            suspects.write(&poison, &access.allocation.poison, is_replaced);
        }
        if let Some(origin) = &effects.origin {
            self.log_writers.note(origin);
            let thread = THREAD.try_with(|id| *id);
            (self.journal).note(origin, thread.unwrap_or_else(|_| thread::current().id()));
        }
    }

    fn throttle(&mut self, commands: usize) -> Result<Backlog> {
        self.commands_since_fence += commands;
        if self.commands_since_fence < COMMANDS_PER_FENCE {
            return Ok(Backlog::default());
        }
        self.commands_since_fence = 0;
        // A loss is left for the next call, as it would be had no fence been due.
        match self.stream.signal() {
            Ok(fence) => self.fences.push_back(fence),
            Err(error) if error.kind() == ErrorKind::DeviceLost => {}
            Err(error) => return Err(error),
        }
        let is_ahead = self.fences.len() > MAX_FENCES;
        Ok(Backlog {
            wait_for: is_ahead.then(|| self.fences.pop_front()).flatten(),
            needs_checkpoint: self.journal.is_crowded(),
        })
    }

    /// Starts all queued work, and returns a fence behind it.
    pub fn signal(&mut self) -> Result<Arc<dyn Fence>> {
        let fence = self.health.check().and_then(|()| self.stream.signal());
        fence.map_err(|error| self.notice(error))
    }

    /// `staging` is taken if there is a report to bring back.
    pub fn checkpoint(&mut self, staging: &mut Option<Lease>) -> Result<Checkpoint> {
        let end = self.next_launch();
        let requested = self.health.admit_operation().and_then(|()| {
            // SAFETY: the commands use the report's buffer, and an idle staging buffer that holds it.
            let submit = |commands: &[Command]| unsafe { self.stream.submit(commands, None, end) };
            self.verifier.request(end, staging, submit)
        });
        requested.map_err(|error| self.notice(error))?;
        self.journal.close_period();
        let fence = self.signal()?;
        Ok(Checkpoint { fence, end })
    }

    /// A cell that gets any fault which is found in what `poison` depends on.
    pub fn watch(&mut self, poison: &Poison) -> PoisonCell {
        let cell = PoisonCell::default();
        self.verifier.suspects.spread(poison, &cell);
        cell
    }

    /// Finds the faults before `checkpoint`, whose fence has been signalled.
    pub fn retire(&mut self, &Checkpoint { end, .. }: &Checkpoint) -> Result<()> {
        let read = self.verifier.read_reports(end, &self.journal);
        read.map_err(|error| self.notice(error))?;
        while let Some((faulty, fault)) = self.stream.take_fault(end) {
            self.verifier
                .note_fault(Finder::Driver, faulty, fault, None);
        }
        self.verifier.suspects.verify(end);
        self.journal.forget_before(end);
        Ok(())
    }
}

/// A sequence can reach memory while the application is using it.
fn refuse_lent(list: &CommandList) -> Result<()> {
    let mut used = list
        .effects()
        .iter()
        .flat_map(|it| it.read.iter().chain(&it.written));
    match used.any(|access| access.allocation.loans.load(Ordering::Acquire) > 0) {
        true => Err(Error::invalid_argument(
            "a buffer is lent to the application",
        )),
        false => Ok(()),
    }
}
