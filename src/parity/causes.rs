//! Finds which liberty makes two results differ, by taking each on the CPU backend until one reproduces them.

use std::sync::Arc;
use std::time::{Duration, Instant};

use super::functions;
use super::measure::patience;
use super::report::Record;
use super::session::{Job, Session};
use super::spread::{distance, real, scalar_at};
use super::verdict::CaseVerdict;
use super::worker::Manner;
use crate::error::Result;
use crate::io::{Array, Scalar};
use crate::shader::variation::{APPROXIMATED, FUNCTIONS, Shares, Shortcut, Variation};
use crate::workload::case::Place;

/// For one device's difference.
const MAX_TIME: Duration = Duration::from_secs(60);
/// Of a liberty whose choices are random.
const SEEDS: u32 = 16;
/// One that has moved nothing by then is left.
const TRIAL_SEEDS: u32 = 6;

pub(super) struct Cause {
    pub name: String,
    /// What the CPU backend was seen to do.
    pub proof: &'static str,
    pub yields_to_strict_mode: bool,
}

/// A scalar that differs: where it is, and the two results for it.
struct Dispute {
    index: usize,
    sides: [Scalar; 2],
}

impl Dispute {
    fn gap(&self) -> f64 {
        distance(real(self.sides[0]), real(self.sides[1]))
    }

    /// Whether both sides are among `values`. Rounding may leave a float a little off.
    fn is_reproduced_by(&self, values: &[Scalar]) -> bool {
        self.sides.iter().all(|&side| {
            values.iter().any(|&value| match side {
                Scalar::Real(side) if self.gap().is_finite() => {
                    distance(real(value), side) <= self.gap() / 16.0
                }
                Scalar::Real(side) if side.is_finite() => {
                    distance(real(value), side) <= side.abs() / 1024.0
                }
                Scalar::Real(side) => distance(real(value), side) == 0.0,
                _ => value == side,
            })
        })
    }

    /// Whether `values` lie about both sides, and about as far apart.
    fn is_spanned_by(&self, values: &[Scalar]) -> bool {
        let finite = || {
            values
                .iter()
                .map(|&it| real(it))
                .filter(|it| it.is_finite())
        };
        let least = finite().fold(f64::INFINITY, f64::min);
        let most = finite().fold(f64::NEG_INFINITY, f64::max);
        let width = most - least;
        let is_about = |&side: &Scalar| (least - width..=most + width).contains(&real(side));
        self.is_reproduced_by(values)
            || width >= self.gap() / 2.0 && self.sides.iter().all(is_about)
    }
}

/// The first read in which a run differs, and a sample of the scalars that do.
struct Inquiry<'a, 'b> {
    session: &'a mut Session,
    job: &'a Job<'b>,
    read: (Place, String),
    disputes: Vec<Dispute>,
    plain: Arc<Array>,
    start: Instant,
    patience: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum Effect {
    None,
    Some,
    Explains,
}

impl Inquiry<'_, '_> {
    /// Runs `variation` under each seed, until its results pass `test` for every dispute.
    fn attempt(
        &mut self,
        variation: Variation,
        seeds: u32,
        test: fn(&Dispute, &[Scalar]) -> bool,
    ) -> Effect {
        let at = |array: &Array, dispute: &Dispute| scalar_at(array, dispute.index);
        let plain = |dispute| Vec::from_iter(at(&self.plain, dispute));
        let mut seen = Vec::from_iter(self.disputes.iter().map(plain));
        let mut effect = Effect::None;
        for seed in 0..seeds {
            if self.start.elapsed() > MAX_TIME {
                return Effect::Some;
            }
            if seed == TRIAL_SEEDS && effect == Effect::None {
                break;
            }
            let manner = Manner {
                variation: Some(Variation { seed, ..variation }),
                portable_ops: variation.rounding,
                ..Manner::default()
            };
            let readings = self
                .session
                .experiment(self.job, manner, Some(self.patience));
            let Some(values) = readings.and_then(|mut it| it.remove(&self.read)) else {
                effect = Effect::Some;
                continue;
            };
            if values == self.plain {
                continue;
            }
            effect = Effect::Some;
            for (seen, dispute) in seen.iter_mut().zip(&self.disputes) {
                seen.extend(at(&values, dispute));
            }
            if (self.disputes.iter().zip(&seen)).all(|(dispute, seen)| test(dispute, seen)) {
                return Effect::Explains;
            }
        }
        effect
    }

    fn reproduces(&mut self, shortcut: Shortcut) -> bool {
        let variation = Variation {
            shortcut: Some(shortcut),
            ..Variation::default()
        };
        self.attempt(variation, shortcut.forms(), Dispute::is_reproduced_by) == Effect::Explains
    }

    fn spans(&mut self, variation: Variation) -> Effect {
        self.attempt(variation, SEEDS, Dispute::is_spanned_by)
    }

    fn shortcut(&mut self, record: &Record) -> Option<Cause> {
        if !record.uses.contains("float") {
            return None;
        }
        let general = [
            (
                Shortcut::Cancellation,
                "reassociation, which cancels terms as in `(a + b) - a`",
            ),
            (
                Shortcut::FiniteAlgebra,
                "reassociation that takes every value to be finite, so that `x - x` and `x * 0` are simplified to 0",
            ),
            (
                Shortcut::NanToInteger,
                "NaN to integer, a conversion whose result WGSL leaves open",
            ),
        ];
        let used = (FUNCTIONS.iter().enumerate()).filter(|(_, it)| record.uses.contains(it.0));
        let undefined = used.map(|(at, (name, _))| {
            let name = format!("`{name}` at arguments where WGSL does not bound its error");
            (Shortcut::Undefined(at), name)
        });
        let mut all = (general.map(|it| (it.0, it.1.to_owned())).into_iter()).chain(undefined);
        let (_, name) = all.find(|it| self.reproduces(it.0))?;
        Some(Cause {
            name,
            proof: "gives both results",
            yields_to_strict_mode: true,
        })
    }

    /// Also rules out the functions whose errors do not reach the read.
    fn magnified(&mut self, record: &mut Record, errors: Shares) -> Option<Cause> {
        let cause = |name: &str, yields_to_strict_mode| Cause {
            name: name.to_owned(),
            proof: "moves its own result as far",
            yields_to_strict_mode,
        };
        let mut guilty = Vec::new();
        for (at, (name, _)) in FUNCTIONS[..APPROXIMATED].iter().enumerate() {
            if errors[at] == 0.0 || !record.uses.contains(*name) {
                continue;
            }
            let mut variation = Variation::default();
            variation.errors[at] = errors[at];
            match self.spans(variation) {
                Effect::None => drop(record.ruled_out.insert(format!("{name} error"))),
                Effect::Some => {}
                Effect::Explains => guilty.push(format!("`{name}`")),
            }
        }
        if !guilty.is_empty() {
            let name = format!("the error of {}, as probed", guilty.join(" or "));
            return Some(cause(&name, true));
        }
        let only = |rounding, regrouping, order| Variation {
            rounding,
            regrouping,
            order,
            ..Variation::default()
        };
        let liberties = [
            (
                only(false, false, true),
                cause("the order of threads and atomics", false),
            ),
            (
                only(false, true, false),
                cause("reassociation of sums", true),
            ),
            (
                Variation {
                    errors,
                    ..only(true, true, false)
                },
                cause("rounding, which this work magnifies", true),
            ),
        ];
        let has_floats = record.uses.contains("float");
        let mut liberties = liberties.into_iter().filter(|it| it.0.order || has_floats);
        Some(liberties.find(|it| self.spans(it.0) == Effect::Explains)?.1)
    }
}

impl Session {
    /// Why the values of run number `run` differ from its peer's, or from the expected ones.
    pub(super) fn find_cause(
        &mut self,
        job: &Job<'_>,
        record: &mut Record,
        (verdict, run): (&CaseVerdict, usize),
    ) -> Result<Option<Cause>> {
        let Some((read, disputes)) = disputes(job, record, verdict, run) else {
            return Ok(None);
        };
        let devices = [Some(run), verdict.cells[run].peer].into_iter().flatten();
        let errors = match FUNCTIONS[..APPROXIMATED]
            .iter()
            .any(|it| record.uses.contains(it.0))
        {
            true => {
                let errors = self.function_errors()?;
                functions::worst(devices.map(|it| errors[record.runs[it].device]))
            }
            false => Shares::default(),
        };
        let start = Instant::now();
        let plain = self.experiment(job, Manner::default(), None);
        let Some(plain) = plain.and_then(|mut it| it.remove(&read)) else {
            return Ok(None);
        };
        let mut inquiry = Inquiry {
            patience: patience(start.elapsed()),
            session: self,
            job,
            read,
            disputes,
            plain,
            start,
        };
        Ok((inquiry.shortcut(record)).or_else(|| inquiry.magnified(record, errors)))
    }
}

fn disputes(
    job: &Job<'_>,
    record: &Record,
    verdict: &CaseVerdict,
    run: usize,
) -> Option<((Place, String), Vec<Dispute>)> {
    let cell = &verdict.cells[run];
    let read = &record.runs[run].reads[cell.first_read?];
    let key = (&read.place, read.buffer.as_str());
    let theirs = job.by_read().get(&key)?.values.as_ref().or_else(|| {
        let mut reads = record.runs[cell.peer?].reads.iter();
        reads
            .find(|it| (&it.place, it.buffer.as_str()) == key)?
            .values
            .as_ref()
    })?;
    let ours = read.values.as_ref()?;
    let outliers = &cell.distances[cell.first_read?].as_ref()?.outliers;
    let disputes = Vec::from_iter(outliers.iter().filter_map(|&index| {
        let sides = [scalar_at(ours, index)?, scalar_at(theirs, index)?];
        Some(Dispute { index, sides })
    }));
    (!disputes.is_empty()).then(|| ((read.place.clone(), read.buffer.clone()), disputes))
}
