//! Runs a plan on a device, and finds the step that each error belongs to.

use std::panic::Location;
use std::sync::Arc;
use std::time::Instant;

use rustc_hash::{FxHashMap, FxHashSet};
use serde::{Deserialize, Serialize};

use super::execute::Executor;
use super::plan::{Event, Moment, Op, Place, Plan};
use super::timing::{StepTime, Stopwatch};
use crate::device::{Device, DeviceBuilder, MemoryUse, blame_caller};
use crate::error::{Error, ErrorKind, Result};
use crate::io::Array;

/// A loop's memory has to be flat from the end of this round on.
const SETTLING_ROUNDS: u64 = 2;

/// An error, and the step that it belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Failure {
    pub error: Error,
    pub blamed: Place,
    /// Set where the fault may lie in any step from `blamed` to this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub through: Option<Place>,
    /// Set where a later step was the first to hear of it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub noticed: Option<Place>,
    pub is_expected: bool,
}

/// What happened on one device, apart from the values that were read.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Outcome {
    /// Why the device cannot run the case.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub skipped: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<Failure>,
    /// Errors that were expected and did not come, and memory that was not flat.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unmet: Vec<String>,
    /// How many such expectations were met.
    pub met: u64,
    /// On the host's clock, with the compilation of kernels.
    pub milliseconds: f64,
    pub peak_bytes: u64,
    /// Of each step that launched anything.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub times: Vec<StepTime>,
    /// The start of what its kernels printed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub printed: Vec<String>,
}

/// A buffer's contents at one step.
#[derive(Clone, Debug)]
pub(crate) struct Reading {
    pub place: Place,
    pub buffer: String,
    pub values: Arc<Array>,
}

impl Plan {
    /// Opens the device that `builder` describes, with the settings that the case asks for.
    pub fn open(&self, mut builder: DeviceBuilder) -> Result<Device> {
        if let Some(profile) = &self.like {
            builder = builder.like(profile.clone());
        }
        if let Some(blocking) = self.blocking {
            builder = builder.blocking(blocking);
        }
        builder.open()
    }

    /// As [`run_timed`](Self::run_timed), with no call to the driver besides the case's own.
    #[cfg(test)]
    pub fn run(&self, gpu: &Device) -> (Outcome, Vec<Reading>) {
        self.run_with(gpu, None)
    }

    /// Stops at the first error that the case does not expect, and at the loss of the device. Times each step; a
    /// device with no clock is skipped if a step has a bound.
    pub fn run_timed(&self, gpu: &Device) -> (Outcome, Vec<Reading>) {
        match Stopwatch::start(gpu) {
            Err(error) if self.nodes.iter().any(|it| it.max_ms.is_some()) => {
                let outcome = Outcome {
                    skipped: Some(error.context("`max_ms`").to_string()),
                    ..Outcome::default()
                };
                (outcome, Vec::new())
            }
            stopwatch => self.run_with(gpu, stopwatch.ok()),
        }
    }

    fn run_with<'a>(
        &'a self,
        gpu: &'a Device,
        stopwatch: Option<Stopwatch<'a>>,
    ) -> (Outcome, Vec<Reading>) {
        let (_blame, caller) = blame_here();
        let printed = super::printed::Printed::on(gpu);
        let start = Instant::now();
        let mut runner = Runner {
            plan: self,
            gpu,
            executor: Executor::new(self, gpu),
            stopwatch,
            caller: caller.to_string(),
            launches: Vec::new(),
            blamed: FxHashSet::default(),
            settled: FxHashMap::default(),
            outcome: Outcome::default(),
            readings: Vec::new(),
        };
        match self.needs.iter().find(|&&it| !gpu.info().has(it)) {
            Some(feature) => {
                runner.outcome.skipped =
                    Some(Error::missing_feature("the case", feature).to_string())
            }
            None => runner.run(),
        }
        runner.outcome.milliseconds = (start.elapsed().as_secs_f64() * 1e5).round() / 100.0;
        if let Some(stopwatch) = runner.stopwatch.take() {
            let (times, mut complaints) = stopwatch.stop(self, &runner.launches);
            runner.outcome.times = times;
            runner.outcome.unmet.append(&mut complaints);
        }
        runner.outcome.peak_bytes = gpu.memory().peak;
        runner.outcome.printed = printed.finish();
        (runner.outcome, runner.readings)
    }
}

/// Gives every launch one known line of Rust, which a message can then swap for the step.
#[track_caller]
fn blame_here() -> (impl Drop, &'static Location<'static>) {
    (blame_caller(), Location::caller())
}

struct Stop;

struct Runner<'a> {
    plan: &'a Plan,
    gpu: &'a Device,
    executor: Executor<'a>,
    stopwatch: Option<Stopwatch<'a>>,
    caller: String,
    /// The number of the first launch of each step that made any.
    launches: Vec<(u64, Moment)>,
    blamed: FxHashSet<(Moment, ErrorKind)>,
    /// By node, a loop's memory once it has settled.
    settled: FxHashMap<usize, MemoryUse>,
    outcome: Outcome,
    readings: Vec<Reading>,
}

impl Runner<'_> {
    fn run(&mut self) {
        let plan = self.plan;
        let mut last = None;
        let walked = plan.walk(&mut |moment, event| {
            last = Some(moment);
            self.attempt(moment, |runner| runner.handle(moment, event))
        });
        if let (Ok(()), Some(last)) = (walked, last) {
            let _stopped = self.attempt(last, |runner| runner.gpu.sync());
        }
        let failures = &self.outcome.failures;
        if self.outcome.skipped.is_none() && failures.iter().all(|it| it.is_expected) {
            let _stopped = plan.walk(&mut |moment, _| match plan.nodes[moment.node].fails {
                Some(kind) if !self.blamed.contains(&(moment, kind)) => {
                    let place = plan.place(moment);
                    (self.outcome.unmet).push(format!("{place} did not fail with {kind}"));
                    Err(Stop)
                }
                _ => Ok(()),
            });
        }
    }

    fn handle(&mut self, moment: Moment, event: Event) -> Result<()> {
        match event {
            Event::Step => match (&mut self.stopwatch, &self.plan.nodes[moment.node].op) {
                (Some(stopwatch), Op::Propagate(..)) => {
                    stopwatch.whole(moment, || self.executor.step(moment.node))?
                }
                _ => self.executor.step(moment.node)?,
            },
            Event::Read(buffer) => self.readings.push(Reading {
                values: self.executor.read(buffer)?,
                place: self.plan.place(moment),
                buffer: self.plan.buffers[buffer].name.clone(),
            }),
            Event::Outdated(buffer) => self.executor.free(buffer),
            Event::RoundsDone(done) => self.watch_memory(moment, done),
        }
        Ok(())
    }

    /// A step that only heard of an earlier one's fault has not had its turn, so it gets another.
    fn attempt(
        &mut self,
        moment: Moment,
        work: impl Fn(&mut Self) -> Result<()>,
    ) -> Result<(), Stop> {
        for _ in 0..2 {
            let first = self.gpu.next_launch();
            let result = work(self);
            let blames_itself = (result.as_ref().err().and_then(Error::blamed_launches))
                .is_some_and(|launches| *launches.start() >= first);
            if self.gpu.next_launch() > first || blames_itself {
                self.launches.push((first, moment));
            }
            let Err(error) = result else {
                return Ok(());
            };
            if self.blame(error, moment)? == moment {
                return Ok(());
            }
        }
        if matches!(&self.plan.nodes[moment.node].op, Op::Read(read) if read.expect.is_some()) {
            let place = self.plan.place(moment);
            (self.outcome.unmet).push(format!(
                "{place} gave no values, since a fault poisoned them"
            ));
        }
        Ok(())
    }

    /// Records `error`, and returns the step that it belongs to if the case can go on.
    fn blame(&mut self, error: Error, noticed: Moment) -> Result<Moment, Stop> {
        let step_of = |launch: u64| {
            let after = self.launches.partition_point(|it| it.0 <= launch);
            after
                .checked_sub(1)
                .map_or(noticed, |at| self.launches[at].1)
        };
        let (first, last) = (error.blamed_launches()).map_or((noticed, noticed), |it| {
            (step_of(*it.start()), step_of(*it.end()))
        });
        if !self.blamed.insert((first, error.kind())) {
            // A buffer that the same fault poisoned.
            return Ok(first);
        }
        // A loss leaves all of its launches in doubt. Out of bounds, the first and the last are certain.
        let is_lost = error.kind() == ErrorKind::DeviceLost;
        if !is_lost && last != first {
            self.blamed.insert((last, error.kind()));
            if self.plan.nodes[last.node].fails != Some(error.kind()) {
                let place = self.plan.place(last);
                (self.outcome.unmet).push(format!("{place} was out of bounds too"));
            }
        }
        let last = if is_lost { last } else { first };

        let node = &self.plan.nodes[first.node];
        let is_expected = node.fails == Some(error.kind()) && first == last;
        if !is_expected && error.kind() == ErrorKind::MissingFeature {
            self.outcome.skipped = Some(error.to_string());
            return Err(Stop);
        }
        let blamed = self.plan.place(first);
        if is_expected {
            self.check_fields(&error, &blamed, &node.fails_with);
        }
        let launcher = match first == last {
            true => format!("step {}", blamed.step),
            false => "a step".to_owned(),
        };
        self.outcome.failures.push(Failure {
            error: error.launched_at(&self.caller, &launcher),
            through: (last != first).then(|| self.plan.place(last)),
            noticed: (noticed != first).then(|| self.plan.place(noticed)),
            blamed,
            is_expected,
        });
        (is_expected && !is_lost).then_some(first).ok_or(Stop)
    }

    fn check_fields(&mut self, error: &Error, place: &Place, wanted: &toml::Table) {
        self.outcome.met += 1;
        for (field, wanted) in wanted {
            let wanted = wanted
                .as_str()
                .map_or_else(|| wanted.to_string(), str::to_owned);
            let found = (error.text(field).map(str::to_owned))
                .or(error.number(field).map(|it| it.to_string()))
                .unwrap_or_else(|| "missing".to_owned());
            if found != wanted {
                let complaint = format!("{place}: the error's `{field}` is {found}, not {wanted}");
                self.outcome.unmet.push(complaint);
            }
        }
    }

    fn watch_memory(&mut self, moment: Moment, done: u64) {
        let Op::Repeat {
            rounds,
            flat_memory: true,
            ..
        } = self.plan.nodes[moment.node].op
        else {
            return;
        };
        if done == SETTLING_ROUNDS {
            self.settled.insert(moment.node, self.gpu.memory());
        } else if done == rounds
            && let Some(before) = self.settled.remove(&moment.node)
        {
            let now = self.gpu.memory();
            let asked = now.driver_allocations - before.driver_allocations;
            if asked == 0 && now.live <= before.live {
                self.outcome.met += 1;
            } else if self.outcome.unmet.is_empty() {
                self.outcome.unmet.push(format!(
                    "{}: after round {SETTLING_ROUNDS} the driver was asked for memory {asked} more times, \
                     and live bytes went from {} to {}",
                    self.plan.place(moment),
                    before.live,
                    now.live
                ));
            }
        }
    }
}
