//! Events, as fences and as timestamps.

use std::ptr::null_mut;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use cudarc::driver::sys::{CUevent, CUstream};

use super::context::Context;
use crate::backend::{Fence, Timestamps};
use crate::error::Result;

const EVENT_DISABLE_TIMING: u32 = 2;

/// The position of an event that is not on the compute stream, and of one that is yet to be recorded.
const ELSEWHERE: u64 = u64::MAX - 1;
const POSTPONED: u64 = u64::MAX;

/// How far the compute stream's events have got. Asking the driver takes over a microsecond, and an event that
/// is signalled answers for all before it.
#[derive(Default)]
pub(super) struct Progress {
    recorded: AtomicU64,
    reached: AtomicU64,
}

/// One that was never recorded is signalled. Its own methods need the context to be current.
pub(super) struct Event {
    context: Arc<Context>,
    handle: CUevent,
    /// Among the events of the compute stream, from 1.
    position: AtomicU64,
}

// SAFETY: the driver's handles work from any thread on which their context is current.
unsafe impl Send for Event {}
// SAFETY: the driver is thread-safe.
unsafe impl Sync for Event {}

impl Event {
    pub fn new(context: &Arc<Context>) -> Result<Self> {
        Self::with_flags(context, EVENT_DISABLE_TIMING)
    }

    pub fn timed(context: &Arc<Context>) -> Result<Self> {
        Self::with_flags(context, 0)
    }

    fn with_flags(context: &Arc<Context>, flags: u32) -> Result<Self> {
        let mut handle = null_mut();
        // SAFETY: the pointer is to a local.
        context.check(unsafe { (context.api.event_create)(&mut handle, flags) })?;
        Ok(Self {
            context: Arc::clone(context),
            handle,
            position: ELSEWHERE.into(),
        })
    }

    /// # Safety
    /// `stream` must be a live stream. Only one thread at a time may record on the compute stream.
    pub unsafe fn record(&self, stream: CUstream) -> Result<()> {
        let context = &self.context;
        // SAFETY: both handles are alive.
        let recorded = context.check(unsafe { (context.api.event_record)(self.handle, stream) });
        let position = match recorded.is_ok() && stream == context.compute {
            true => context.progress.recorded.fetch_add(1, Ordering::Relaxed) + 1,
            false => ELSEWHERE,
        };
        self.position.store(position, Ordering::Release);
        recorded
    }

    /// Keeps it from being signalled until it is recorded again.
    pub fn postpone(&self) {
        self.position.store(POSTPONED, Ordering::Release);
    }

    /// Has the later work of `stream` wait for the event, on the device.
    ///
    /// # Safety
    /// `stream` must be a live stream.
    pub unsafe fn precede(&self, stream: CUstream) -> Result<()> {
        // SAFETY: both handles are alive.
        (self.context).check(unsafe { (self.context.api.stream_wait)(stream, self.handle, 0) })
    }

    fn since(&self, earlier: &Self) -> Result<Duration> {
        let (api, mut milliseconds) = (self.context.api, 0.0);
        // SAFETY: both events are alive, and the pointer is to a local.
        let status = unsafe { (api.event_elapsed)(&mut milliseconds, earlier.handle, self.handle) };
        self.context.check(status)?;
        Ok(Duration::try_from_secs_f64(f64::from(milliseconds) / 1e3).unwrap_or_default())
    }
}

impl Fence for Event {
    fn is_signalled(&self) -> Result<bool> {
        let (context, reached) = (&self.context, &self.context.progress.reached);
        let position = match self.position.load(Ordering::Acquire) {
            POSTPONED => return Ok(false),
            position if position <= reached.load(Ordering::Acquire) => return Ok(true),
            position => position,
        };
        let _current = context.enter()?;
        // SAFETY: the event is alive.
        let is_done = context.is_done(unsafe { (context.api.event_query)(self.handle) })?;
        if is_done && position != ELSEWHERE {
            reached.fetch_max(position, Ordering::Release);
        }
        Ok(is_done)
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        let _current = self.context.enter();
        // SAFETY: this is the handle's last use; the driver keeps an event that is still pending.
        let _ = unsafe { (self.context.api.event_destroy)(self.handle) };
    }
}

pub(super) struct CudaTimestamps {
    pub epoch: Arc<Event>,
    pub events: Vec<Event>,
    pub resolved: Event,
}

impl Fence for CudaTimestamps {
    fn is_signalled(&self) -> Result<bool> {
        self.resolved.is_signalled()
    }
}

impl Timestamps for CudaTimestamps {
    fn read(&self, count: u32) -> Result<Vec<Duration>> {
        let _current = self.epoch.context.enter()?;
        let events = &self.events[..count as usize];
        let Some(first) = events.first() else {
            return Ok(Vec::new());
        };
        // The driver gives an `f32`, so only short spans are exact: each is measured from the one before.
        let mut times = vec![first.since(&self.epoch)?];
        for (earlier, event) in events.iter().zip(&events[1..]) {
            times.push(times[times.len() - 1] + event.since(earlier)?);
        }
        Ok(times)
    }
}
