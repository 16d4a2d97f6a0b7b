//! Runs a failed case again in other ways, to find out why it failed.

use std::time::Instant;

use super::measure::patience;
use super::probes::Probes;
use super::report::{Finding, Record, Run};
use super::session::{Job, Session};
use super::verdict::{CaseVerdict, Status, are_alike};
use super::worker::Manner;
use crate::error::Result;
use crate::workload::case::Case;

pub(super) const CAUSE: &str = "cause";
const RERUNS: usize = 3;
/// Fewer than any driver that is known to cut loops short allows.
const SHORT_LOOP_ROUNDS: u64 = 30_000;

/// A behaviour's name, and how to make the CPU backend have it as a device does.
type Behaviour = (&'static str, fn(&Probes, &mut Manner));

const BEHAVIOURS: [Behaviour; 3] = [
    ("fused multiply-add", |probes, manner| {
        manner.fuse = match (probes.contracts, probes.fuses_fma) {
            (Some(false), Some(true)) => None,
            (contracts, _) => contracts,
        }
    }),
    ("flushed subnormals", |probes, manner| {
        manner.flush_subnormals = probes.flushes_subnormals == Some(true)
    }),
    ("subgroup size", |probes, manner| {
        manner.subgroup_size = probes
            .subgroup_size
            .filter(|it| (4..=128).contains(it) && it.is_power_of_two())
    }),
];

impl Session {
    /// Adds findings to the record of a case that failed.
    pub fn diagnose(
        &mut self,
        case: &Case,
        record: &mut Record,
        verdict: &CaseVerdict,
    ) -> Result<()> {
        let cells = &verdict.cells;
        let puzzles = verdict.puzzles(record);
        if puzzles.is_empty() {
            return Ok(());
        }
        let mut job = self.job(case)?;
        job.adopt(record);
        let mut findings = self.trace(case, record, verdict)?;

        let mut involved = puzzles.clone();
        involved.extend(puzzles.iter().filter_map(|&run| cells[run].peer));
        involved.sort_unstable();
        involved.dedup();
        involved.retain(|&run| self.varies(&job, &record.runs[run]));
        findings.extend(involved.iter().map(|&run| {
            let label = &self.report.devices[record.runs[run].device].label;
            Finding::new(
                "non-deterministic",
                format!("{label} disagrees with itself between runs"),
            )
        }));

        // A race is reason enough, and would make any other seem to be confirmed.
        let has_race = record.races.as_ref().is_some_and(|it| it.found.is_some());
        let has_kernels = !case.document.kernels.is_empty();
        // Integers that change from run to run need no further cause.
        let is_open =
            has_kernels && !has_race && (involved.is_empty() || record.uses.contains("float"));
        let mut may_want_strict_mode = false;
        for &run in puzzles.iter().filter(|_| is_open) {
            let other = verdict.counterpart(run).map(|it| &record.runs[it]);
            if involved.is_empty()
                && let Some((cause, of_arithmetic)) = self.imitate(&job, &record.runs[run], other)
            {
                findings.push(cause);
                may_want_strict_mode |= of_arithmetic;
            } else if let Some(cause) = self.find_cause(&job, record, (verdict, run))? {
                let label = &self.report.devices[record.runs[run].device].label;
                let text = format!(
                    "{}: varying only this for {label}, the CPU backend {}",
                    cause.name, cause.proof
                );
                findings.push(Finding::new(CAUSE, text));
                may_want_strict_mode |= cause.yields_to_strict_mode;
            }
        }
        if may_want_strict_mode {
            findings.extend(self.try_strict_mode(case));
        } else if !findings.iter().any(|it| it.kind == CAUSE) {
            self.rule_out(&job, record);
        }
        record.findings = findings;
        Ok(())
    }

    /// Says so if the case passes in strict mode, or would need a device to have them.
    fn try_strict_mode(&mut self, case: &Case) -> Option<Finding> {
        // A kernel may be one that strict mode refuses.
        let record = self.run(&case.made_strict()).ok()?;
        let verdict = self.judge(&record);
        let lacking = (record.runs.iter().zip(&verdict.cells))
            .filter(|it| it.1.status == Status::Skipped)
            .map(|it| self.report.devices[it.0.device].label.as_str());
        let outcome = match Vec::from_iter(lacking).join(", ") {
            lacking if lacking.is_empty() => "the case passes under it".to_owned(),
            lacking => format!("it fixes every bit, but {lacking} cannot run the case under it"),
        };
        let text = format!("strict mode (--strict-float, or `strict_float = true`): {outcome}");
        (!verdict.has_failed()).then(|| Finding::new("remedy", text))
    }

    /// Notes the probed behaviours that the case is blind to, so that none of them is listed as a suspect.
    pub(super) fn rule_out(&mut self, job: &Job<'_>, record: &mut Record) {
        let is_judged_alone = job.expectations.iter().all(|it| it.values.is_some());
        if is_judged_alone && !self.judge(record).has_failed()
            || job.case.document.kernels.is_empty()
        {
            return;
        }
        let start = Instant::now();
        let Some(plain) = self.experiment(job, Manner::default(), None) else {
            return;
        };
        let patience = Some(patience(start.elapsed()));
        // Each behaviour, what a kernel must mention to have it, and how to imitate it.
        let changes: [(_, _, fn(&mut Manner)); 5] = [
            ("a * b + c", "float", |it| it.fuse = Some(true)),
            ("fma", "fma", |it| it.fuse = Some(false)),
            ("subnormals", "float", |it| it.flush_subnormals = true),
            ("subgroup size", "subgroup", |it| it.subgroup_size = Some(4)),
            ("long loops", "loop", |it| {
                it.most_rounds = Some(SHORT_LOOP_ROUNDS)
            }),
        ];
        for (behaviour, needed, change) in changes {
            let mut manner = Manner::default();
            change(&mut manner);
            if record.uses.contains(needed)
                && self.experiment(job, manner, patience).as_ref() == Some(&plain)
            {
                record.ruled_out.insert(behaviour.to_owned());
            }
        }
    }

    /// Reads after every step, to find the one where a difference starts.
    fn trace(
        &mut self,
        case: &Case,
        record: &Record,
        verdict: &CaseVerdict,
    ) -> Result<Vec<Finding>> {
        if case.document.trace || verdict.cells.iter().all(|it| it.first_read.is_none()) {
            return Ok(Vec::new());
        }
        let mut traced = case.clone();
        traced.document.trace = true;
        let traced = self.run(&traced)?;
        let cells = self.judge(&traced).cells;
        let starts = (0..cells.len()).filter_map(|run| {
            let read = &traced.runs[run].reads[cells[run].first_read?];
            let label = &self.report.devices[record.runs[run].device].label;
            let text = format!(
                "on {label}, `{}` first differs after {}",
                read.buffer, read.place
            );
            // Short of the read itself, there were no expected values to differ from.
            let is_news = !read.place.action.starts_with("read ");
            (is_news && verdict.cells[run].status == Status::Differs)
                .then(|| Finding::new("first-step", text))
        });
        Ok(starts.collect())
    }

    fn varies(&mut self, job: &Job<'_>, run: &Run) -> bool {
        let slot = &mut self.slots[run.device];
        (0..RERUNS).any(|_| !are_alike(run, &slot.run(job, Manner::default(), &self.settings)))
    }

    /// A behaviour is the cause if the CPU backend gives `ours` with it, and `other`, or else the expected
    /// values, without it. Also returns whether it is one that strict mode does away with.
    fn imitate(
        &mut self,
        job: &Job<'_>,
        ours: &Run,
        other: Option<&Run>,
    ) -> Option<(Finding, bool)> {
        let device = |run: &Run| self.report.devices[run.device].clone();
        let (our_device, their_device) = (device(ours), other.map(device));
        let opposite = Probes {
            contracts: our_device.probes.contracts.map(|it| !it),
            ..Probes::default()
        };
        let their_probes = their_device.as_ref().map_or(&opposite, |it| &it.probes);
        let manners = |behaviours: &[Behaviour]| {
            [&our_device.probes, their_probes].map(|probes| {
                let mut manner = Manner::default();
                behaviours.iter().for_each(|it| it.1(probes, &mut manner));
                manner
            })
        };
        let differs = |behaviour: &Behaviour| matches!(manners(&[*behaviour]), [a, b] if a != b);
        let differing = Vec::from_iter(BEHAVIOURS.into_iter().filter(differs));

        let mut subsets = Vec::from_iter(1..1u32 << differing.len());
        subsets.sort_by_key(|subset| subset.count_ones());
        subsets.into_iter().find_map(|subset| {
            let chosen = (differing.iter().enumerate()).filter(|(at, _)| subset >> at & 1 == 1);
            let chosen = Vec::from_iter(chosen.map(|it| *it.1));
            let [with, without] = manners(&chosen);
            let with = self.laboratory.run(job, with, &self.settings);
            let without = are_alike(&with, ours)
                .then(|| self.laboratory.run(job, without, &self.settings))?;
            let is_right = |run: &Run| {
                let mut distances = run.reads.iter().filter_map(|it| it.distance.as_ref());
                run.reads.len() >= ours.reads.len() && distances.all(|it| it.agrees)
            };
            let is_other = other.map_or_else(|| is_right(&without), |it| are_alike(&without, it));
            (is_other && !are_alike(&with, &without)).then(|| {
                let names = Vec::from_iter(chosen.iter().map(|it| it.0)).join(" and ");
                let theirs = their_device
                    .as_ref()
                    .map_or("the expected one".to_owned(), |it| {
                        format!("{}'s", it.label)
                    });
                let label = &our_device.label;
                let proof = format!(
                    "varying only this, the CPU backend gives both {label}'s result and {theirs}"
                );
                let finding = Finding::new(CAUSE, format!("{names}: {proof}"));
                (finding, !names.contains("subgroup"))
            })
        })
    }
}
