//! Makes a failing case smaller, for as long as it fails in the same way.

use std::time::{Duration, Instant};

use super::report::Record;
use super::session::Session;
use super::verdict::{CaseVerdict, Status};
use crate::error::Result;
use crate::workload::case::Case;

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
        let failure = run.outcome.failures.iter().find(|it| !it.is_expected);
        let detail = match (cell.first_read, failure) {
            (Some(at), _) if has_witness => run.reads[at].buffer.clone(),
            // With no device that is right, any edit that breaks the case would pass for the same failure.
            (Some(at), _) => {
                let worst = cell.distances[at].iter().flat_map(|it| it.worst.first());
                worst
                    .map(|it| format!("{} {}", it.got, it.expected))
                    .collect()
            }
            (None, Some(it)) => format!(
                "{} {} {:?}",
                it.error.kind(),
                it.blamed.action,
                it.error.number("line")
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

struct Shrinker<'a> {
    session: &'a mut Session,
    best: Case,
    symptoms: Symptoms,
    trials: usize,
    start: Instant,
}

impl Shrinker<'_> {
    /// Keeps `candidate` if it is a valid case with the same symptoms.
    fn accepts(&mut self, candidate: Option<Case>) -> bool {
        let has_budget = self.trials < MAX_TRIALS && self.start.elapsed() < MAX_TIME;
        let Some(candidate) = candidate.filter(|_| has_budget) else {
            return false;
        };
        self.trials += 1;
        let record = self.session.run(&candidate);
        let is_same =
            record.is_ok_and(|it| symptoms(&it, &self.session.judge(&it)) == self.symptoms);
        if is_same {
            self.best = candidate;
        }
        is_same
    }

    fn drop_steps(&mut self) -> bool {
        let mut has_shrunk = false;
        for step in (0..self.best.step_count()).rev() {
            has_shrunk |= self.accepts(self.best.without_step(step));
        }
        has_shrunk
    }

    /// Bisects each number that a shape, a launch or a loop has, changing it wherever it appears.
    fn lower_counts(&mut self) -> bool {
        let mut has_shrunk = false;
        for mut count in self.best.counts().into_iter().rev() {
            let (mut too_few, mut guess) = (0, 1);
            while too_few + 1 < count {
                match self.accepts(self.best.with_count(count, guess)) {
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
            trials: 0,
            start: Instant::now(),
        };
        while shrinker.drop_steps() | shrinker.lower_counts() {}
        Ok(shrinker.best.tidied())
    }
}
