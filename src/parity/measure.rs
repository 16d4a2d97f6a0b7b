//! Measures a case's spread of rounding in the laboratory, for the reads that need it.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::difference::Difference;
use super::functions;
use super::report::Record;
use super::session::{Job, Readings, Session};
use super::spread::{self, MAX_RUNS, RUNS_AT_A_TIME, Spread};
use super::worker::Manner;
use crate::error::Result;
use crate::shader::variation::{APPROXIMATED, FUNCTIONS, Shares};

/// It gives up when this many runs in a row have explained no further element.
const FRUITLESS_RUNS: u32 = 12;
/// No more runs are begun after this long.
const MAX_TIME: Duration = Duration::from_secs(30);
/// The same for a spread that only a later comparison may need, once it has two rounds of runs.
const MAX_TIME_FOR_LATER: Duration = Duration::from_secs(1);

impl Session {
    /// Gives `job` and `record` the spreads of their reads, if any of those differs by more than its tolerance.
    /// `for_later`, it does so also for reads that another report may be compared with.
    pub(super) fn measure(
        &mut self,
        job: &mut Job<'_>,
        record: &mut Record,
        for_later: bool,
    ) -> Result<()> {
        let mut measured = job
            .expectations
            .iter()
            .filter(|it| it.criterion.is_measured);
        let for_later = for_later && measured.any(|it| it.values.is_none());
        let mut unexplained = self.unexplained(record);
        if unexplained == 0 && !for_later {
            return Ok(());
        }
        let errors = match FUNCTIONS[..APPROXIMATED]
            .iter()
            .any(|it| record.uses.contains(it.0))
        {
            true => functions::worst(self.function_errors()?),
            false => Shares::default(),
        };
        let start = Instant::now();
        let Some(mut plain) = self.experiment(job, Manner::default(), None) else {
            return Ok(());
        };
        let patience = Some(patience(start.elapsed()));
        let measured = job
            .expectations
            .iter()
            .filter(|it| it.criterion.is_measured);
        let keys = measured.map(|it| (it.place.clone(), it.buffer.clone()));
        let mut spreads: HashMap<_, _> = (keys
            .filter_map(|key| Some((key.clone(), Spread::new(plain.remove(&key)?)))))
        .collect();

        let (mut runs, mut fruitful) = (0, 0);
        for seeds in (RUNS_AT_A_TIME..=MAX_RUNS).step_by(RUNS_AT_A_TIME as usize) {
            let before = runs;
            for seed in seeds - RUNS_AT_A_TIME..seeds {
                let manner = Manner::of(spread::settings(seed, errors));
                // A run that rounding sent out of bounds, or into an endless loop, says nothing about values.
                let Some(varied) = self.experiment(job, manner, patience) else {
                    continue;
                };
                runs += 1;
                for (key, spread) in &mut spreads {
                    varied.get(key).inspect(|values| spread.add(values));
                }
            }
            if runs == before {
                break;
            }
            let elapsed = start.elapsed();
            let serves_later = for_later && (elapsed < MAX_TIME_FOR_LATER || runs < 8);
            for expected in &mut job.expectations {
                let spread = spreads.get(&(expected.place.clone(), expected.buffer.clone()));
                expected.criterion.spread =
                    spread.and_then(|it| it.allowance(for_later && runs < MAX_RUNS / 2));
            }
            record.spread_runs = runs;
            job.apply_to(record);

            let now = self.unexplained(record);
            if now < unexplained {
                (unexplained, fruitful) = (now, seeds);
            }
            let is_settled = now == 0 || seeds >= fruitful + FRUITLESS_RUNS;
            if is_settled && !serves_later || elapsed > MAX_TIME {
                break;
            }
        }
        Ok(())
    }

    /// How many elements differ that a wider spread could excuse.
    fn unexplained(&self, record: &Record) -> u64 {
        let reads = || record.runs.iter().flat_map(|run| &run.reads);
        if !reads().any(|read| read.criterion.is_measured) {
            return 0;
        }
        let distances = (self.judge(record).cells.into_iter()).flat_map(|cell| cell.distances);
        let measured = reads()
            .zip(distances)
            .filter(|it| it.0.criterion.is_measured);
        measured.filter_map(|it| Some(it.1?.outside)).sum()
    }

    /// For each device. One that cannot be probed has none.
    pub(super) fn function_errors(&mut self) -> Result<Vec<Shares>> {
        if let Some(errors) = &self.function_errors {
            return Ok(errors.clone());
        }
        let case = functions::case()?;
        let job = self.job(&case)?;
        let only = |readings: Readings| readings.into_values().next();
        let calibrations = functions::calibrations().map(|variation| {
            let manner = Manner {
                variation,
                ..Manner::default()
            };
            self.experiment(&job, manner, None).and_then(only)
        });
        let errors = self.on_all_devices(&job)?.into_iter().map(|run| {
            let values = run.reads.first().and_then(|it| it.values.as_ref());
            match (values, &calibrations) {
                (Some(values), [Some(a), Some(b), Some(c)]) => functions::shares(values, [a, b, c]),
                _ => Shares::default(),
            }
        });
        Ok(self.function_errors.insert(errors.collect()).clone())
    }
}

/// How long a varied run may take, given a plain one's time.
pub(super) fn patience(plain: Duration) -> Duration {
    plain * 100 + Duration::from_secs(5)
}

impl Job<'_> {
    /// Judges the record's reads by this job's criteria.
    fn apply_to(&self, record: &mut Record) {
        let by_read = self.by_read();
        for read in record.runs.iter_mut().flat_map(|run| &mut run.reads) {
            let Some(expected) = by_read.get(&(&read.place, read.buffer.as_str())) else {
                continue;
            };
            read.criterion = expected.criterion.clone();
            if let (Some(values), Some(right)) = (&read.values, &expected.values)
                && read.criterion.is_measured
            {
                read.distance = Some(Difference::between(values, right, &read.criterion));
            }
        }
    }

    /// Takes the spreads that were measured for `record`.
    pub(super) fn adopt(&mut self, record: &Record) {
        let reads = record.runs.iter().flat_map(|run| &run.reads);
        let spreads: HashMap<_, _> = reads
            .filter_map(|it| Some(((&it.place, &it.buffer), it.criterion.spread.as_ref()?)))
            .collect();
        for expected in &mut self.expectations {
            let spread = spreads.get(&(&expected.place, &expected.buffer));
            expected.criterion.spread = spread.map(|&it| Arc::clone(it));
        }
    }
}
