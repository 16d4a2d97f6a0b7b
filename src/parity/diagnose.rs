//! Runs a failed case again in other ways, to find out why it failed.

use super::probes::Probes;
use super::report::{Finding, Record, Run};
use super::session::{Job, Session};
use super::verdict::{CaseVerdict, Status, are_alike, describe_failure};
use super::worker::Manner;
use crate::error::{ErrorKind, Result};
use crate::workload::case::Case;

pub(super) const CAUSE: &str = "cause";
const RERUNS: usize = 3;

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
        // Where every device gives the same error, that error says it all.
        let is_puzzle = |&run: &usize| match cells[run].status {
            Status::Differs => cells[run].first_read.is_some(),
            Status::Error => record.runs[run].stop.is_none() && verdict.counterpart(run).is_some(),
            _ => false,
        };
        let puzzles = Vec::from_iter((0..cells.len()).filter(is_puzzle));
        if puzzles.is_empty() {
            return Ok(());
        }
        let job = self.job(case)?;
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

        let mut is_explained = involved.is_empty();
        for &run in puzzles.iter().filter(|_| involved.is_empty()) {
            let other = verdict.counterpart(run).map(|it| &record.runs[it]);
            let cause = self.imitate(&job, &record.runs[run], other);
            is_explained &= cause.is_some();
            findings.extend(cause);
        }
        if !is_explained && !case.document.kernels.is_empty() {
            findings.push(self.sanitize(&job));
        }
        record.findings = findings;
        Ok(())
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
            (verdict.cells[run].status == Status::Differs).then(|| Finding::new("first-step", text))
        });
        Ok(starts.collect())
    }

    fn varies(&mut self, job: &Job<'_>, run: &Run) -> bool {
        let slot = &mut self.slots[run.device];
        (0..RERUNS).any(|_| !are_alike(run, &slot.run(job, Manner::default(), &self.settings)))
    }

    /// A behaviour is the cause if the CPU backend gives `ours` with it, and `other`, or else the expected
    /// values, without it.
    fn imitate(&mut self, job: &Job<'_>, ours: &Run, other: Option<&Run>) -> Option<Finding> {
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
                Finding::new(CAUSE, format!("{names}: {proof}"))
            })
        })
    }

    fn sanitize(&mut self, job: &Job<'_>) -> Finding {
        let manner = Manner {
            sanitize: true,
            ..Manner::default()
        };
        let run = self.laboratory.run(job, manner, &self.settings);
        let unexpected = run.outcome.failures.iter().find(|it| !it.is_expected);
        match unexpected.map(|it| (it, it.error.kind())) {
            Some((failure, ErrorKind::DataRace | ErrorKind::DivergentBarrier)) => {
                Finding::new("race-detector", describe_failure(failure))
            }
            None if run.stop.is_none() && run.outcome.skipped.is_none() => Finding::new(
                "race-detector",
                "it found no data race and no missed barrier",
            ),
            _ => Finding::new("race-detector", "it could not run the case to its end"),
        }
    }
}
