//! Results that arrive later, and the threads that wait for them.

use std::collections::VecDeque;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};

use crate::error::{Error, Result};

/// A download, a sync or a compilation that is under way. Poll it, wait for it, or `.await` it on any
/// executor.
///
/// Dropping it is safe: the work goes on, and a fault that it would have returned is left for the next wait.
///
/// ```
/// # use std::time::Duration;
/// # let gpu = isogpu::Device::best()?;
/// let mut keys = gpu.upload(&[3u32, 1, 2])?;
/// gpu.sort(&mut keys)?;
/// let sorted = keys.download_async()?;
/// while !sorted.wait_timeout(Duration::from_millis(16)) {
///     // Draw a frame.
/// }
/// assert_eq!(sorted.wait()?, [1, 2, 3]);
/// # Ok::<(), isogpu::Error>(())
/// ```
#[must_use = "the result, and any fault, arrive through it"]
pub struct Pending<T> {
    slot: Arc<Slot<T>>,
    /// Runs as a good result is handed over, so that a fault is told only to somebody who is listening.
    check: Option<Box<dyn FnOnce() -> Result<()> + Send + Sync>>,
}

struct Slot<T> {
    state: Mutex<State<T>>,
    on_ready: Condvar,
}

enum State<T> {
    Running(Option<Waker>),
    Ready(Result<T>),
    Taken,
}

impl<T> State<T> {
    fn is_running(&self) -> bool {
        matches!(self, Self::Running(_))
    }
}

type Job = Box<dyn FnOnce() + Send>;

impl<T: Send + 'static> Pending<T> {
    /// A result, and the job that makes it.
    fn of(work: impl FnOnce() -> Result<T> + Send + 'static) -> (Self, Job) {
        let slot = Arc::new(Slot {
            state: Mutex::new(State::Running(None)),
            on_ready: Condvar::new(),
        });
        let filled = Arc::clone(&slot);
        let job = move || {
            let panicked = |_| Err(Error::internal("a thread of isogpu's panicked"));
            let outcome = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(panicked);
            let before = std::mem::replace(&mut *filled.state.lock(), State::Ready(outcome));
            filled.on_ready.notify_all();
            if let State::Running(Some(waker)) = before {
                waker.wake();
            }
        };
        (Self { slot, check: None }, Box::new(job))
    }

    pub(super) fn on_new_thread(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<Self> {
        let (pending, job) = Self::of(work);
        spawn("isogpu-build", job).map(|()| pending)
    }

    pub(super) fn checked_by(
        self,
        check: impl FnOnce() -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self {
            check: Some(Box::new(check)),
            ..self
        }
    }
}

impl<T> Pending<T> {
    /// Whether [`wait`](Self::wait) would return at once, with the result or with an error.
    pub fn is_ready(&self) -> bool {
        !self.slot.state.lock().is_running()
    }

    /// Waits until it [is ready](Self::is_ready), but at most `timeout`. Returns whether it is.
    pub fn wait_timeout(&self, timeout: Duration) -> bool {
        let mut state = self.slot.state.lock();
        (self.slot.on_ready).wait_while_for(&mut state, |state| state.is_running(), timeout);
        !state.is_running()
    }

    /// Waits for the result.
    pub fn wait(mut self) -> Result<T> {
        let mut state = self.slot.state.lock();
        (self.slot.on_ready).wait_while(&mut state, |state| state.is_running());
        drop(state);
        self.take()
    }

    fn take(&mut self) -> Result<T> {
        let state = std::mem::replace(&mut *self.slot.state.lock(), State::Taken);
        let State::Ready(outcome) = state else {
            return Err(Error::invalid_argument("the result has been taken already"));
        };
        let value = outcome?;
        self.check.take().map_or(Ok(()), |check| check())?;
        Ok(value)
    }
}

impl<T> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Result<T>> {
        if let State::Running(waker) = &mut *self.slot.state.lock() {
            *waker = Some(context.waker().clone());
            return Poll::Pending;
        }
        Poll::Ready(self.take())
    }
}

impl<T> fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Pending({})",
            if self.is_ready() { "ready" } else { "running" }
        )
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    let thread = std::thread::Builder::new()
        .name(name.to_owned())
        .spawn(work);
    thread.map(drop).map_err(Error::no_thread)
}

/// One device's waits. They end in the order of its queue, so one thread serves, for as long as there are any.
#[derive(Default)]
pub(super) struct Completions(Mutex<Option<VecDeque<Job>>>);

impl Completions {
    pub fn start<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<Pending<T>> {
        let (pending, job) = Pending::of(work);
        let mut jobs = self.0.lock();
        if jobs.is_none() {
            let completions = Arc::clone(self);
            spawn("isogpu-wait", move || {
                std::iter::from_fn(|| completions.next()).for_each(|job| job())
            })?;
        }
        jobs.get_or_insert_default().push_back(job);
        Ok(pending)
    }

    /// After `None`, the next job starts a new thread.
    fn next(&self) -> Option<Job> {
        let mut jobs = self.0.lock();
        let next = jobs.as_mut()?.pop_front();
        if next.is_none() {
            *jobs = None;
        }
        next
    }
}
