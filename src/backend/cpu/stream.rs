//! The CPU backend's queue of commands, and the thread that works through it.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex};

use super::execute::execute;
use super::staging::{CpuStaging, CpuTimestamps};
use crate::backend::command::own;
use crate::backend::{Command, Fence, Handle, Stream};
use crate::error::{Error, Result};

/// Each side looks for the other this long before it sleeps, which is about what waking costs.
const SPIN: Duration = Duration::from_micros(50);

/// Further faults, before anybody asks, count as part of the last.
const MAX_FAULTS: usize = 64;

/// The commands of one call to `submit`.
struct Submission {
    commands: Vec<Command>,
    first_launch: u64,
}

#[derive(Default)]
struct State {
    waiting: VecDeque<Submission>,
    faults: VecDeque<(RangeInclusive<u64>, Error)>,
    is_closed: bool,
}

/// What the stream, its thread and the fences share.
#[derive(Default)]
pub(super) struct Progress {
    state: Mutex<State>,
    submitted: AtomicU64,
    finished: AtomicU64,
    on_submit: Condvar,
    on_finish: Condvar,
}

fn spin_until(is_ready: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_ready() && start.elapsed() < SPIN {
        std::thread::yield_now();
    }
}

impl Progress {
    fn is_idle(&self) -> bool {
        self.finished.load(Ordering::Acquire) == self.submitted.load(Ordering::Acquire)
    }

    /// The next submission, or `None` once the device is gone.
    fn next(&self) -> Option<Submission> {
        spin_until(|| !self.is_idle());
        let mut state = self.state.lock();
        (self.on_submit).wait_while(&mut state, |it| it.waiting.is_empty() && !it.is_closed);
        state.waiting.pop_front()
    }

    fn work(&self) {
        while let Some(submission) = self.next() {
            self.run(submission);
            let _state = self.state.lock();
            self.finished.fetch_add(1, Ordering::Release);
            self.on_finish.notify_all();
        }
    }

    fn run(&self, submission: Submission) {
        let commands = &submission.commands;
        let end =
            submission.first_launch + commands.iter().filter(|it| it.is_launch()).count() as u64;
        let (mut launch, mut has_failed) = (submission.first_launch, false);
        for command in commands {
            // The later kernels of an operation trust what the earlier ones wrote.
            if !(has_failed && command.is_launch()) {
                // SAFETY: `submit`'s caller vouched for the command, and only this thread runs any.
                let outcome = catch_unwind(AssertUnwindSafe(|| unsafe { execute(command) }));
                let panicked = |_| Err(Error::internal("the CPU backend panicked"));
                if let Err(error) = outcome.unwrap_or_else(panicked) {
                    self.note_fault(launch..=launch.max(end.saturating_sub(1)), error);
                    has_failed = true;
                }
            }
            launch += u64::from(command.is_launch());
        }
    }

    fn note_fault(&self, launches: RangeInclusive<u64>, error: Error) {
        let faults = &mut self.state.lock().faults;
        match faults.get_mut(MAX_FAULTS - 1) {
            Some((last, _)) => *last = *last.start()..=*launches.end(),
            None => faults.push_back((launches, error)),
        }
    }
}

/// Signalled once so many submissions have run.
pub(super) struct CpuFence {
    progress: Arc<Progress>,
    submissions: AtomicU64,
}

impl CpuFence {
    pub fn new(progress: &Arc<Progress>, submissions: u64) -> Self {
        Self {
            progress: Arc::clone(progress),
            submissions: submissions.into(),
        }
    }

    fn is_reached(&self) -> bool {
        self.progress.finished.load(Ordering::Acquire) >= self.submissions.load(Ordering::Acquire)
    }
}

impl Fence for CpuFence {
    fn is_signalled(&self) -> Result<bool> {
        Ok(self.is_reached())
    }

    fn wait(&self, timeout: Duration) -> Result<bool> {
        spin_until(|| self.is_reached());
        let mut state = self.progress.state.lock();
        (self.progress.on_finish).wait_while_for(&mut state, |_| !self.is_reached(), timeout);
        Ok(self.is_reached())
    }
}

pub(super) struct CpuStream {
    progress: Arc<Progress>,
    has_thread: bool,
}

impl CpuStream {
    pub fn new(progress: Arc<Progress>) -> Self {
        Self {
            progress,
            has_thread: false,
        }
    }
}

impl Stream for CpuStream {
    unsafe fn submit(
        &mut self,
        commands: &[Command],
        _: Option<&Handle>,
        first_launch: u64,
    ) -> Result<()> {
        if !self.has_thread {
            let progress = Arc::clone(&self.progress);
            let builder = std::thread::Builder::new().name("isogpu-cpu".to_owned());
            (builder.spawn(move || progress.work())).map_err(Error::no_thread)?;
            self.has_thread = true;
        }
        let number = self.progress.submitted.load(Ordering::Acquire) + 1;
        for command in commands {
            let fence = match command {
                Command::Upload { from: it, .. } | Command::Download { to: it, .. } => {
                    &own::<CpuStaging>(&**it)?.fence
                }
                Command::Resolve(set, _) => &own::<CpuTimestamps>(&**set)?.fence,
                _ => continue,
            };
            fence.submissions.store(number, Ordering::Release);
        }
        let submission = Submission {
            commands: commands.to_vec(),
            first_launch,
        };
        let mut state = self.progress.state.lock();
        state.waiting.push_back(submission);
        self.progress.submitted.store(number, Ordering::Release);
        self.progress.on_submit.notify_one();
        Ok(())
    }

    fn signal(&mut self) -> Result<Arc<dyn Fence>> {
        let submitted = self.progress.submitted.load(Ordering::Acquire);
        Ok(Arc::new(CpuFence::new(&self.progress, submitted)))
    }

    fn is_idle(&self) -> bool {
        self.progress.is_idle()
    }

    fn take_fault(&mut self, end: u64) -> Option<(RangeInclusive<u64>, Error)> {
        let faults = &mut self.progress.state.lock().faults;
        let is_due = *faults.front()?.0.start() < end;
        is_due.then(|| faults.pop_front())?
    }
}

impl Drop for CpuStream {
    /// Nobody is left to see a result, so what has not started never does.
    fn drop(&mut self) {
        let mut state = self.progress.state.lock();
        state.is_closed = true;
        let abandoned = std::mem::take(&mut state.waiting);
        self.progress.on_submit.notify_one();
        drop(state);
        drop(abandoned);
    }
}
