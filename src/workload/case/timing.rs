//! The time that a device spends on each step of a case.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::plan::{Moment, Op, Place, Plan};
use crate::device::{Device, Profiler};
use crate::error::Result;

/// One step's time on the device's own clock, in milliseconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct StepTime {
    pub place: Place,
    pub rounds: u64,
    /// Of all its rounds.
    pub total_ms: f64,
    pub slowest_round_ms: f64,
    /// A step may make several launches, and a watchdog times each on its own.
    pub slowest_launch_ms: f64,
}

impl StepTime {
    pub fn mean_ms(&self) -> f64 {
        self.total_ms / self.rounds.max(1) as f64
    }
}

/// Times the launches without waiting for any, so that errors arrive when they otherwise would.
pub(super) struct Stopwatch<'a> {
    gpu: &'a Device,
    /// With the number of the first launch that it sees.
    running: Option<(Profiler, u64)>,
    /// By launch number.
    launches: Vec<(u64, Duration)>,
    /// The steps that were timed as a whole.
    wholes: Vec<(Moment, Duration)>,
}

impl<'a> Stopwatch<'a> {
    /// Fails on a device that has no clock.
    pub fn start(gpu: &'a Device) -> Result<Self> {
        Ok(Self {
            gpu,
            running: Some((gpu.profiler()?, gpu.next_launch())),
            launches: Vec::new(),
            wholes: Vec::new(),
        })
    }

    /// A device that is lost has no times to give, and says so elsewhere.
    fn pause(&mut self) {
        if let Some((profiler, first)) = self.running.take()
            && let Ok(trace) = profiler.finish()
        {
            self.launches.extend((first..).zip(trace.launch_times()));
        }
    }

    /// For work that replays sequences. A profiler would take those apart, and then they would not be tested.
    pub fn whole(&mut self, moment: Moment, work: impl FnOnce() -> Result<()>) -> Result<()> {
        self.pause();
        let time = self.gpu.time(work);
        self.running = (self.gpu.profiler().ok()).map(|it| (it, self.gpu.next_launch()));
        time.map(|time| self.wholes.push((moment, time)))
    }

    /// `steps` has the first launch of each. Also returns a complaint for each step that is over its bound.
    pub fn stop(mut self, plan: &Plan, steps: &[(u64, Moment)]) -> (Vec<StepTime>, Vec<String>) {
        self.pause();
        let step_of = |launch: u64| {
            let after = steps.partition_point(|it| it.0 <= launch);
            after.checked_sub(1).map(|at| steps[at].1)
        };
        let rounds = self.launches.chunk_by(|a, b| step_of(a.0) == step_of(b.0));
        let rounds = rounds.filter_map(|launches| {
            let times = || launches.iter().map(|it| it.1);
            Some((step_of(launches[0].0)?, times().sum(), times().max()?))
        });
        let wholes = self.wholes.iter().map(|it| (it.0, it.1, Duration::ZERO));

        let milliseconds = |time: Duration| time.as_nanos() as f64 / 1e6;
        let mut by_step = BTreeMap::<usize, StepTime>::new();
        for (moment, time, slowest_launch) in rounds.chain(wholes) {
            let step = by_step
                .entry(plan.nodes[moment.node].first)
                .or_insert_with(|| StepTime {
                    place: Place {
                        round: None,
                        ..plan.place(moment)
                    },
                    ..StepTime::default()
                });
            step.rounds += 1;
            step.total_ms += milliseconds(time);
            step.slowest_round_ms = step.slowest_round_ms.max(milliseconds(time));
            step.slowest_launch_ms = step.slowest_launch_ms.max(milliseconds(slowest_launch));
        }
        let times = Vec::from_iter(by_step.into_values());

        let written = (plan.nodes.iter().enumerate()).filter(|(at, node)| node.first == *at);
        let complaints = written.filter_map(|(_, node)| {
            let most = node.max_ms?;
            let inside = format!("{}.", node.number);
            let took = match node.op {
                Op::Repeat { .. } => (times.iter().filter(|it| it.place.step.starts_with(&inside)))
                    .map(|it| it.total_ms)
                    .sum(),
                _ => times.iter().find(|it| it.place.step == node.number)?.mean_ms(),
            };
            (took > most).then(|| {
                let (number, action) = (&node.number, &node.action);
                format!("step {number} ({action}) took {took:.3} ms on the device, over its bound of {most} ms")
            })
        });
        let complaints = complaints.collect();
        (times, complaints)
    }
}
