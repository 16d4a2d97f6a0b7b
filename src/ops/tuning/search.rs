//! Turns one knob at a time, and keeps each gain.

use std::time::Duration;

use rustc_hash::FxHashMap;

use super::{Choice, Subject, Tuned};
use crate::device::Device;
use crate::error::{ErrorKind, Result};

/// A candidate must take less than this share of the best time. Less of a gain may be noise.
const GAIN: f64 = 0.98;
const MAX_ROUNDS: usize = 3;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Start {
    Default,
    /// Each knob at its first value, to show what the search finds on a device that the defaults do not suit.
    Poor,
}

pub(super) fn run(gpu: &Device, subject: &dyn Subject, start: Start) -> Result<(Choice, Tuned)> {
    let (name, knobs, mut trial) = (subject.name(), subject.knobs(), subject.prepare(gpu)?);
    let poor = knobs.iter().filter(|_| start == Start::Poor);
    let first = Choice(poor.map(|it| (it.name.to_owned(), it.values[0])).collect());
    let before = trial(&first)?;
    // Many choices come to one plan. `None` marks one that failed.
    let mut times = FxHashMap::from_iter([(subject.describe(gpu, &first)?, Some(before))]);
    let mut time = |choice: &Choice| -> Result<Option<Duration>> {
        let Ok(plan) = subject.describe(gpu, choice) else {
            return Ok(None);
        };
        if let Some(&known) = times.get(&plan) {
            return Ok(known);
        }
        let outcome = match trial(choice) {
            Err(error) if error.kind() == ErrorKind::DeviceLost => return Err(error),
            outcome => outcome
                .inspect_err(|error| tracing::warn!(name, %choice, %error, "a candidate failed")),
        };
        tracing::debug!(name, %choice, ?outcome, "timed a candidate");
        Ok(*times.entry(plan).or_insert(outcome.ok()))
    };

    let mut best = (first, before);
    for _ in 0..MAX_ROUNDS {
        let at_start = best.1;
        for knob in knobs {
            for value in [None].into_iter().chain(knob.values.iter().map(Some)) {
                let mut choice = best.0.clone();
                match value {
                    Some(&value) => choice.0.insert(knob.name.to_owned(), value),
                    None => choice.0.remove(knob.name),
                };
                // A knob that makes no difference is left to the planner.
                let is_better =
                    |it: &Duration| *it < best.1.mul_f64(GAIN) || value.is_none() && *it == best.1;
                if let Some(time) = time(&choice)?.filter(is_better) {
                    best = (choice, time);
                }
            }
        }
        if best.1 == at_start {
            break;
        }
    }
    let tuned = Tuned {
        choice: best.0.to_string(),
        candidates: times.values().flatten().count(),
        after: best.1,
        name,
        before,
    };
    Ok((best.0, tuned))
}
