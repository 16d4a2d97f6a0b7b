//! The one way to a driver: it journals launches, tracks taint, and keeps a lost device lost.

use std::thread::{self, ThreadId};

use super::builder::Faults;
use super::journal::{Journal, Origin, OriginId};
use super::pool::{BlockId, Pool};
use super::region::Region;
use super::report;
use super::shared::Dropped;
use super::taint::Taint;
use crate::backend::imitate::Imitation;
use crate::backend::{Argument, Command, Driver, MemoryId, SequenceId, Span, TimerId};
use crate::error::{Error, ErrorKind, Result};
use crate::shader::report::{CLAIMED, LAST_LAUNCH, LAUNCH, ORIGIN, WORDS};

/// The launch number in a recorded launch's ticket, which cannot know its own.
const REPLAYED: u32 = u32::MAX;

/// A command, with what the queue has to know about it.
pub(super) struct Operation {
    pub command: Command,
    pub effects: Effects,
}

#[derive(Clone)]
pub(super) struct Effects {
    /// These two also keep the memory of a recorded command alive.
    pub read: Vec<Region>,
    pub written: Vec<Region>,
    /// `None` for a copy or a clear, which replace what they write.
    pub origin: Option<Origin>,
    /// The argument that tells a checked kernel which launch it is.
    pub ticket: Option<usize>,
}

#[derive(Default)]
pub(super) struct Recording {
    pub commands: Vec<Command>,
    pub effects: Vec<Effects>,
}

pub(super) struct Queue {
    driver: Imitation,
    pub pool: Pool,
    journal: Journal,
    lost: Option<Error>,
    blocking: bool,
    /// How many more allocations, this one included, until the one that is to fail.
    failing_allocation: Option<u64>,
    /// Where checked kernels write, allocated with the first of them.
    report: Option<Span>,
    /// The number of the first checked launch whose report has not been read.
    unverified: Option<u64>,
    first_unverified_replay: Option<u64>,
    /// A fault that no call has returned yet, and the thread that launched it.
    untold: Option<(Error, Option<ThreadId>)>,
    pub recordings: Vec<(ThreadId, Recording)>,
}

impl Queue {
    pub fn new(driver: Imitation, pool: Pool, blocking: bool) -> Self {
        Self {
            driver,
            pool,
            journal: Journal::default(),
            lost: None,
            blocking,
            failing_allocation: None,
            report: None,
            unverified: None,
            first_unverified_replay: None,
            untold: None,
            recordings: Vec::new(),
        }
    }

    pub fn inject(&mut self, faults: Faults) {
        self.failing_allocation = faults.allocation;
        self.driver.inject(faults.memory_bytes, faults.loss);
    }

    pub fn next_launch(&self) -> u64 {
        self.journal.next_launch()
    }

    pub fn alive(&self) -> Result<()> {
        self.lost.clone().map_or(Ok(()), Err)
    }

    pub fn drive<T>(&mut self, call: impl FnOnce(&mut dyn Driver) -> Result<T>) -> Result<T> {
        self.alive()?;
        let outcome = call(&mut self.driver);
        self.notice(outcome)
    }

    /// Turns a driver's word of a loss into the device's last error.
    fn notice<T>(&mut self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| match error.kind() {
            ErrorKind::DeviceLost => self.lost.insert(self.journal.blame(&error)).clone(),
            _ => error,
        })
    }

    /// Counts a request for memory, and fails the one that [`Faults`] names.
    pub fn admit_allocation(&mut self, bytes: u64) -> Result<()> {
        self.alive()?;
        self.failing_allocation = self.failing_allocation.and_then(|left| left.checked_sub(1));
        match self.failing_allocation == Some(0) {
            true => Err(Error::out_of_memory(bytes).with_detail("injected fault")),
            false => Ok(()),
        }
    }

    pub fn allocate(&mut self, bytes: u64) -> Result<(BlockId, MemoryId)> {
        self.alive()?;
        let taken = self.pool.take(&mut self.driver, bytes);
        let block = self.notice(taken)?;
        Ok((block, self.pool.block(block).memory))
    }

    pub fn release(&mut self, item: Dropped) {
        match item {
            Dropped::Block(block) => self.pool.give_back(&mut self.driver, block),
            Dropped::Sequence(id) => self.driver.forget(id),
        }
    }

    pub fn trim(&mut self) {
        self.pool.trim(&mut self.driver);
    }

    pub fn report_buffer(&mut self) -> Result<Span> {
        if let Some(span) = self.report {
            return Ok(span);
        }
        let bytes = size_of::<[u32; WORDS]>() as u64;
        let span = Span {
            memory: self.drive(|driver| driver.allocate(bytes))?,
            offset: 0,
            bytes,
        };
        self.drive(|driver| driver.submit(&Command::Zero(span)))?;
        Ok(*self.report.insert(span))
    }

    pub fn recording(&mut self) -> Option<&mut Recording> {
        let open = self.recordings.iter_mut().rev();
        open.into_iter()
            .find(|(owner, _)| *owner == thread::current().id())
            .map(|(_, recording)| recording)
    }

    fn refuse_in_recording(&mut self) -> Result<()> {
        match self.recording() {
            Some(_) => Err(Error::invalid_argument(
                "a recording cannot wait for the device, since nothing in it has run",
            )),
            None => Ok(()),
        }
    }

    pub fn submit(
        &mut self,
        Operation {
            mut command,
            effects,
        }: Operation,
    ) -> Result<()> {
        self.alive()?;
        let origin = effects
            .origin
            .as_ref()
            .map(|origin| self.journal.intern(origin));
        if let Some(recording) = self.recording() {
            punch_ticket(&mut command, effects.ticket, origin, REPLAYED);
            recording.commands.push(command);
            recording.effects.push(effects);
            return Ok(());
        }
        if effects.ticket.is_some() {
            let number = self.number_launch()?;
            punch_ticket(&mut command, effects.ticket, origin, number);
        }
        let number = self.next_launch();
        let submitted = self.drive(|driver| driver.submit(&command));
        let submitted = submitted.map_err(|error| match is_kernel_fault(&error) {
            true => error.blaming(number..=number),
            false => error,
        });
        self.account_for(&effects, origin, submitted.as_ref().err());
        submitted?;
        match self.blocking && origin.is_some() {
            true => self.sync(),
            false => Ok(()),
        }
    }

    pub fn replay(&mut self, id: SequenceId, recorded: &Recording) -> Result<()> {
        if self.blocking || self.recording().is_some() {
            let mut operations = recorded
                .commands
                .iter()
                .cloned()
                .zip(recorded.effects.iter().cloned());
            return operations
                .try_for_each(|(command, effects)| self.submit(Operation { command, effects }));
        }
        self.alive()?;
        if recorded
            .effects
            .iter()
            .any(|effects| effects.ticket.is_some())
        {
            self.number_launch()?;
            let number = self.next_launch();
            self.first_unverified_replay.get_or_insert(number);
        }
        let replayed = self.driver.replay(id, &recorded.commands);
        for effects in &recorded.effects {
            let origin = effects
                .origin
                .as_ref()
                .map(|origin| self.journal.intern(origin));
            self.account_for(effects, origin, replayed.as_ref().err());
        }
        // After the journal, since a loss half way through may be the sequence's own doing.
        self.notice(replayed)
    }

    /// The next launch is a checked one. Returns its number as its kernel sees it.
    fn number_launch(&mut self) -> Result<u32> {
        let number = self.next_launch();
        if self
            .unverified
            .is_some_and(|first| number - first >= u64::from(REPLAYED))
        {
            self.verify()?;
        }
        Ok((number - *self.unverified.get_or_insert(number)) as u32)
    }

    /// Journals an operation that has gone to the driver, and passes taint on to what it writes.
    fn account_for(
        &mut self,
        effects: &Effects,
        origin: Option<OriginId>,
        failure: Option<&Error>,
    ) {
        let mut taint = match (failure, effects.ticket) {
            (Some(error), _) if is_kernel_fault(error) => Taint::of_fault(error.clone()),
            (_, Some(_)) => Taint::of_launch(self.next_launch()),
            (_, None) => Taint::default(),
        };
        let unverified = self.unverified.unwrap_or(u64::MAX);
        let may_read_written = if origin.is_some() {
            &effects.written[..]
        } else {
            &[]
        };
        for region in effects.read.iter().chain(may_read_written) {
            taint.absorb(&self.pool.block(region.block()).taint, unverified);
        }
        for region in &effects.written {
            let own = &mut self.pool.block(region.block()).taint;
            if origin.is_none() && failure.is_none() && region.is_whole() {
                *own = Taint::default();
            }
            own.absorb(&taint, unverified);
        }
        if let Some(origin) = origin {
            self.journal.note(origin, thread::current().id());
        }
    }

    pub fn write(&mut self, to: &Region, data: &[u8]) -> Result<()> {
        self.drive(|driver| {
            if data.is_empty() {
                Ok(())
            } else {
                driver.write(to.span(), data)
            }
        })?;
        if to.is_whole() {
            self.pool.block(to.block()).taint = Taint::default();
        }
        Ok(())
    }

    pub fn read(&mut self, from: &Region, data: &mut [u8]) -> Result<()> {
        self.refuse_in_recording()?;
        self.verify()?;
        // Another thread's fault is left for that thread, unless it has reached this buffer.
        let this_thread = thread::current().id();
        if let Some((fault, _)) = self
            .untold
            .take_if(|(_, thread)| thread.is_none_or(|only| only == this_thread))
        {
            return Err(fault);
        }
        if let Some(fault) = self.pool.block(from.block()).taint.fault() {
            self.untold.take_if(|(untold, _)| untold == fault);
            return Err(fault.clone());
        }
        self.drive(|driver| {
            if data.is_empty() {
                driver.sync()
            } else {
                driver.read(from.span(), data)
            }
        })?;
        self.journal.clear();
        Ok(())
    }

    pub fn sync(&mut self) -> Result<()> {
        self.refuse_in_recording()?;
        if !self.verify()? {
            self.drive(|driver| driver.sync())?;
            self.journal.clear();
        }
        self.untold.take().map_or(Ok(()), |(fault, _)| Err(fault))
    }

    pub fn start_timer(&mut self) -> Result<TimerId> {
        self.refuse_in_recording()?;
        self.drive(|driver| driver.start_timer())
    }

    /// Reads the report, if a checked launch may have written it. Returns whether that took a wait.
    fn verify(&mut self) -> Result<bool> {
        self.alive()?;
        let (Some(span), Some(unverified)) = (self.report, self.unverified) else {
            return Ok(false);
        };
        let mut words = [0; WORDS];
        self.drive(|driver| driver.read(span, bytemuck::bytes_of_mut(&mut words)))?;
        if words[CLAIMED] != 0 {
            let (first, suspects_end) = match words[LAUNCH] {
                REPLAYED => (
                    self.first_unverified_replay.unwrap_or(unverified),
                    self.next_launch(),
                ),
                number => (
                    unverified + u64::from(number),
                    unverified + u64::from(number) + 1,
                ),
            };
            let faulty = first..=unverified + u64::from(words[LAST_LAUNCH]);
            let last = (self.next_launch() - 1)
                .min(*faulty.end())
                .max(suspects_end - 1);
            let fault = report::describe(&words, &self.journal).blaming(first..=last);
            self.pool
                .taints()
                .for_each(|taint| taint.condemn(&faulty, &fault));
            self.untold
                .get_or_insert((fault, self.journal.thread_of(words[ORIGIN])));
            self.drive(|driver| driver.submit(&Command::Zero(span)))?;
        }
        self.unverified = None;
        self.first_unverified_replay = None;
        self.journal.clear();
        Ok(true)
    }
}

/// The CPU finds these half way through the launch that is at fault.
fn is_kernel_fault(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::DataRace | ErrorKind::DivergentBarrier | ErrorKind::OutOfBounds
    )
}

fn punch_ticket(
    command: &mut Command,
    ticket: Option<usize>,
    origin: Option<OriginId>,
    number: u32,
) {
    if let (Command::Launch(launch), Some(index), Some(origin)) = (command, ticket, origin) {
        launch.arguments[index] =
            Argument::Bytes(bytemuck::bytes_of(&[origin, number, 0, 0]).to_vec());
    }
}
