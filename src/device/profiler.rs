//! Puts timestamps around each launch, and collects them without waiting.

use std::collections::VecDeque;
use std::fmt;
use std::sync::Arc;

use super::journal::Origin;
use super::list::{CommandList, Effects};
use super::shared::Shared;
use super::timer::is_reading;
use super::trace::Trace;
use super::{Device, encoder};
use crate::backend::{Command, Driver, Timestamps};
use crate::error::{Error, ErrorKind, Result};
use crate::info::Feature;

const LAUNCHES_PER_SET: usize = 128;

/// Times every launch on a device, from any thread, until it is finished or dropped.
///
/// ```
/// # let gpu = isogpu::Device::best()?;
/// let mut keys = gpu.upload(&[3u32, 1, 2])?;
/// let profiler = gpu.profiler()?;
/// gpu.sort(&mut keys)?;
/// let trace = profiler.finish()?;
/// println!("{trace}");
/// assert_eq!(trace.kernels()[0].launches, 1);
/// # Ok::<(), isogpu::Error>(())
/// ```
#[must_use = "`finish` returns the times"]
pub struct Profiler {
    /// `None` once it has finished.
    shared: Option<Arc<Shared>>,
}

impl Device {
    /// Starts to time each launch on the device's own clock. A device has one profiler at a time.
    ///
    /// Each launch then costs a few microseconds more, and a [`Sequence`](crate::Sequence) runs launch by launch.
    pub fn profiler(&self) -> Result<Profiler> {
        let shared = &self.shared;
        shared.health.alive()?;
        if !shared.capabilities.timestamps {
            return Err(Error::missing_feature("the profiler", Feature::Timestamps));
        }
        let mut queue = shared.queue();
        if queue.sampler.is_some() {
            return Err(Error::invalid_argument("the device has a profiler already"));
        }
        queue.sampler = Some(Sampler {
            driver: Arc::clone(&shared.driver),
            open: None,
            resolving: VecDeque::new(),
            trace: Ok(Trace::new(&shared.info)),
        });
        let shared = Some(Arc::clone(shared));
        Ok(Profiler { shared })
    }
}

impl Profiler {
    /// Waits for the launches so far, and returns their times. A fault in one is left for the next wait.
    ///
    /// A clock that reads zero, as Metal's can, is a missing feature.
    pub fn finish(mut self) -> Result<Trace> {
        let taken = self.shared.take().and_then(|shared| {
            let sampler = shared.queue().sampler.take()?;
            Some((shared, sampler))
        });
        let (shared, mut sampler) =
            taken.ok_or_else(|| Error::internal("the profiler has stopped"))?;
        encoder::refuse_wait(shared.key())?;
        if let Some(resolve) = sampler.close_set() {
            shared.submit(CommandList::of(resolve, Effects::default()))?;
        }
        shared.queue().signal()?;
        for set in &sampler.resolving {
            shared.wait(&*set.timestamps)?;
        }
        sampler.collect();
        sampler.trace.map(Trace::sorted)
    }
}

impl Drop for Profiler {
    fn drop(&mut self) {
        let sampler = self
            .shared
            .as_ref()
            .and_then(|shared| shared.queue().sampler.take());
        drop(sampler);
    }
}

impl fmt::Debug for Profiler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profiler").finish_non_exhaustive()
    }
}

/// Two timestamps for each of some launches.
struct Set {
    timestamps: Arc<dyn Timestamps>,
    launches: Vec<Origin>,
}

/// The queue's side of a [`Profiler`].
pub(super) struct Sampler {
    driver: Arc<dyn Driver>,
    open: Option<Set>,
    resolving: VecDeque<Set>,
    trace: Result<Trace>,
}

impl Sampler {
    /// The commands of `list`, with a timestamp on each side of every launch.
    pub fn instrument(&mut self, list: &CommandList) -> Result<Vec<Command>> {
        self.collect();
        let mut commands = Vec::new();
        for (command, effects) in list.commands().iter().zip(list.effects()) {
            let Some(origin) = &effects.origin else {
                commands.push(command.clone());
                continue;
            };
            let set = match &mut self.open {
                Some(set) => set,
                none => none.insert(Set {
                    timestamps: self.driver.timestamps(2 * LAUNCHES_PER_SET as u32)?,
                    launches: Vec::new(),
                }),
            };
            let stamp = |index| Command::Timestamp(Arc::clone(&set.timestamps), index as u32);
            let start = 2 * set.launches.len();
            commands.extend([stamp(start), command.clone(), stamp(start + 1)]);
            set.launches.push(origin.clone());
            if set.launches.len() == LAUNCHES_PER_SET {
                commands.extend(self.close_set());
            }
        }
        Ok(commands)
    }

    /// Returns the command that has to be submitted next.
    fn close_set(&mut self) -> Option<Command> {
        let set = self.open.take()?;
        let resolve = Command::Resolve(Arc::clone(&set.timestamps), 2 * set.launches.len() as u32);
        self.resolving.push_back(set);
        Some(resolve)
    }

    /// Moves the times that have arrived to the trace.
    fn collect(&mut self) {
        while (self.resolving.front()).is_some_and(|set| set.timestamps.is_signalled() != Ok(false))
            && let Some(Set {
                timestamps,
                launches,
            }) = self.resolving.pop_front()
            && let Ok(trace) = &mut self.trace
        {
            match timestamps.read(2 * launches.len() as u32) {
                Ok(times) if !times.iter().copied().all(is_reading) => {
                    let message = "the device's clock read zero, so the profiler has no times";
                    let error = Error::new(ErrorKind::MissingFeature, message);
                    self.trace = Err(error.with("feature", Feature::Timestamps.name()));
                }
                Ok(times) => (launches.iter().zip(times.chunks_exact(2)))
                    .for_each(|(origin, span)| trace.add(origin, span[0], span[1])),
                Err(error) => self.trace = Err(error),
            }
        }
    }
}
