//! Looks for data races, missed barriers and reads of what nothing wrote, which values that agree do not rule out.

use std::time::{Duration, Instant};

use super::report::{RaceSearch, Record, Stop};
use super::session::{Job, Session};
use super::worker::Manner;
use crate::error::ErrorKind;

/// Unless the user says otherwise, the searches together get this share of the time that all else has taken.
const SHARE_OF_TIME: f64 = 0.35;
const LEAST_TIME: Duration = Duration::from_millis(250);

/// How long the sanitiser may take over a case whose devices agree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum RaceBudget {
    None,
    Proportionate,
    Fixed(Duration),
}

impl Session {
    /// A case that `has_failed` anyway is searched for as long as any run may take.
    pub(super) fn look_for_races(&mut self, job: &Job<'_>, record: &mut Record, has_failed: bool) {
        let budget = match self.settings.races {
            _ if job.case.document.kernels.is_empty() => return,
            RaceBudget::None => return,
            RaceBudget::Fixed(budget) => budget,
            RaceBudget::Proportionate if has_failed => self.settings.deadline,
            RaceBudget::Proportionate => {
                let earned = (self.start.elapsed() - self.searching).mul_f64(SHARE_OF_TIME);
                earned.saturating_sub(self.searching).max(LEAST_TIME)
            }
        };
        let manner = Manner {
            sanitize: true,
            ..Manner::default()
        };
        let start = Instant::now();
        let answer = (self.laboratory).ask(job, manner, &self.settings, budget);
        self.searching += start.elapsed();

        let is_late = matches!(answer, Err(Stop::TimedOut(_)));
        let outcome = answer.ok().map(|it| it.0).filter(|it| it.skipped.is_none());
        let mut failures = outcome.iter().flat_map(|it| &it.failures);
        let unexpected = failures.find(|it| !it.is_expected);
        let is_race = |kind| {
            matches!(
                kind,
                ErrorKind::DataRace | ErrorKind::DivergentBarrier | ErrorKind::UninitializedRead
            )
        };
        record.races = Some(RaceSearch {
            budget_seconds: (budget.as_secs_f64() * 100.0).round() / 100.0,
            is_late,
            is_complete: outcome.is_some() && unexpected.is_none(),
            found: unexpected.filter(|it| is_race(it.error.kind())).cloned(),
        });
    }
}
