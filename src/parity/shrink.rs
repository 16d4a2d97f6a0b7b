//! Makes a failing case smaller, for as long as it fails in the same way.

use std::time::{Duration, Instant};

use super::report::Record;
use super::session::Session;
use super::verdict::{CaseVerdict, Status};
use crate::error::{Error, Result};
use crate::workload::case::{Case, Plan};

const MAX_TRIALS: usize = 400;
const MAX_TIME: Duration = Duration::from_secs(300);

/// How each device fared, in terms that a smaller case can share.
type Symptoms = Vec<(Status, String)>;

fn symptoms(record: &Record, verdict: &CaseVerdict) -> Symptoms {
    let is_sound = |status| {
        matches!(
            status,
            Status::Passed | Status::Baseline | Status::NotCompared
        )
    };
    let has_witness = verdict.cells.iter().any(|it| is_sound(it.status));
    let cells = record.runs.iter().zip(&verdict.cells).map(|(run, cell)| {
        let race = record
            .races
            .iter()
            .flat_map(|it| &it.found)
            .filter(|_| cell.status == Status::Race);
        let failure = race.chain(&run.outcome.failures).find(|it| !it.is_expected);
        let detail = match (cell.first_read, failure) {
            (Some(at), _) if has_witness => {
                let mut distance = cell.distances[at].iter();
                let is_noise = distance.any(|it| it.without_digits == it.outside);
                format!("{} {is_noise}", run.reads[at].buffer)
            }
            // With no device that is right, any edit that breaks the case would pass for the same failure.
            (Some(at), _) => {
                let worst = cell.distances[at].iter().flat_map(|it| it.worst.first());
                worst
                    .map(|it| format!("{} {}", it.got, it.expected))
                    .collect()
            }
            (None, Some(it)) => format!(
                "{} {} {:?} {:?}",
                it.error.kind(),
                it.blamed.action,
                it.error.number("line"),
                it.error.text("variable")
            ),
            (None, None) => String::new(),
        };
        (
            if is_sound(cell.status) {
                Status::Passed
            } else {
                cell.status
            },
            detail,
        )
    });
    cells.collect()
}

/// An access out of bounds.
#[derive(Clone, PartialEq)]
struct Stray {
    index: i128,
    length: i128,
    thread: serde_json::Value,
}

impl Stray {
    /// For each run.
    fn all_in(record: &Record) -> Vec<Option<Self>> {
        let of = |error: &Error| {
            Some(Self {
                index: error.number("index")?,
                length: error.number("length")?,
                thread: serde_json::to_value(error).ok()?.get("thread")?.clone(),
            })
        };
        let failures = record.runs.iter().map(|run| &run.outcome.failures);
        failures
            .map(|all| of(&all.iter().find(|it| !it.is_expected)?.error))
            .collect()
    }

    /// Whether it is the fault that `before` was, and not a valid index into an array that was cut. The array is as
    /// long as it was, or else its end and the thread that overruns it have moved together.
    fn is_same_fault(&self, before: &Self) -> bool {
        self.length == before.length
            || self.index - self.length == before.index - before.length
                && self.thread != before.thread
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Edit {
    DropStep,
    LowerCount,
}

struct Shrinker<'a> {
    session: &'a mut Session,
    best: Case,
    symptoms: Symptoms,
    strays: Vec<Option<Stray>>,
    /// Whether it fails by an error. Only the first is reported, so that can hide any that an edit brings in.
    has_error: bool,
    trials: usize,
    start: Instant,
}

impl Shrinker<'_> {
    /// Keeps `candidate` if it is a valid case with the same fault.
    fn accepts(&mut self, edit: Edit, candidate: Option<Case>) -> bool {
        let has_budget = self.trials < MAX_TRIALS && self.start.elapsed() < MAX_TIME;
        let Some(candidate) = candidate.filter(|_| has_budget) else {
            return false;
        };
        if self.has_error && edit == Edit::LowerCount && !self.keeps_buffers_ample(&candidate) {
            return false;
        }
        self.trials += 1;
        let Ok(record) = self.run(&candidate) else {
            return false;
        };
        let strays = Stray::all_in(&record);
        let mut pairs =
            (strays.iter().zip(&self.strays)).filter_map(|it| it.0.as_ref().zip(it.1.as_ref()));
        // Without a step, the same line may get other indices for another reason.
        let has_same_index =
            pairs.clone().next().is_none() || pairs.clone().any(|it| it.0.index == it.1.index);
        let is_same = symptoms(&record, &self.session.judge(&record)) == self.symptoms
            && pairs.all(|(now, before)| now.is_same_fault(before))
            && (has_same_index || edit == Edit::LowerCount);
        if is_same {
            (self.best, self.strays) = (candidate, strays);
        }
        is_same
    }

    fn run(&mut self, case: &Case) -> Result<Record> {
        let mut record = self.session.run(case)?;
        if self.symptoms.iter().any(|it| it.0 == Status::Race) {
            let job = self.session.job(case)?;
            self.session.look_for_races(&job, &mut record, true);
        }
        Ok(record)
    }

    /// Whether each launch whose buffers `candidate` cuts has fewer threads too.
    fn keeps_buffers_ample(&self, candidate: &Case) -> bool {
        let plan = |case| Plan::new(case, self.session.settings.allow_native);
        let (Ok(before), Ok(now)) = (plan(&self.best), plan(candidate)) else {
            return false;
        };
        (before.launches().zip(now.launches()))
            .all(|(before, now)| before.1 == now.1 || before.0 != now.0)
    }

    fn drop_steps(&mut self) -> bool {
        let mut has_shrunk = false;
        for step in (0..self.best.step_count()).rev() {
            has_shrunk |= self.accepts(Edit::DropStep, self.best.without_step(step));
        }
        has_shrunk
    }

    /// Bisects each number that a shape, a launch or a loop has, changing it wherever it appears.
    fn lower_counts(&mut self) -> bool {
        let mut has_shrunk = false;
        for mut count in self.best.counts().into_iter().rev() {
            let (mut too_few, mut guess) = (0, 1);
            while too_few + 1 < count {
                match self.accepts(Edit::LowerCount, self.best.with_count(count, guess)) {
                    true => (count, has_shrunk) = (guess, true),
                    false => too_few = guess,
                }
                guess = too_few.midpoint(count);
            }
        }
        has_shrunk
    }
}

impl Session {
    /// The smallest case that was found to fail as `record` did.
    pub fn shrink(&mut self, case: &Case, record: &Record, verdict: &CaseVerdict) -> Result<Case> {
        let mut shrinker = Shrinker {
            session: self,
            best: case.made_explicit()?,
            symptoms: symptoms(record, verdict),
            strays: Stray::all_in(record),
            has_error: verdict.cells.iter().any(|it| it.status == Status::Error),
            trials: 0,
            start: Instant::now(),
        };
        while shrinker.drop_steps() | shrinker.lower_counts() {}
        Ok(shrinker.best.tidied())
    }
}
