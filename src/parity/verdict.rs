//! Judges a report: each run against its expectations, and the runs of a case against each other.

use std::collections::HashMap;

use serde::Serialize;

use super::difference::{Difference, largest_group};
use super::report::{Observation, RaceSearch, Record, Report, Run, Stop, Subject};
use crate::info::DeviceKind;
use crate::workload::case::Place;
use crate::workload::case::format::Known;
use crate::workload::case::run::Failure;
use crate::workload::tolerance::Criterion;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Status {
    Passed,
    /// Others differ from it, and nothing says which is right.
    Baseline,
    Differs,
    /// Its values passed, but the kernel has a data race or misses a barrier.
    Race,
    Error,
    Crashed,
    TimedOut,
    Skipped,
    Known,
    /// A known difference has gone away.
    Fixed,
    NotCompared,
}

impl Status {
    pub fn is_failure(self) -> bool {
        matches!(
            self,
            Self::Differs | Self::Race | Self::Error | Self::Crashed | Self::TimedOut | Self::Fixed
        )
    }

    pub fn word(self) -> &'static str {
        match self {
            Self::Passed => "ok",
            Self::Baseline => "baseline",
            Self::Differs => "DIFFERS",
            Self::Race => "RACE",
            Self::Error => "ERROR",
            Self::Crashed => "CRASHED",
            Self::TimedOut => "TIMED OUT",
            Self::Skipped => "skipped",
            Self::Known => "known",
            Self::Fixed => "FIXED",
            Self::NotCompared => "ran",
        }
    }
}

/// The judgement of one run.
#[derive(Clone, Debug)]
pub(crate) struct Cell {
    pub status: Status,
    /// A few characters: a distance, or the kind of an error.
    pub summary: String,
    /// Lines that say what went wrong, or why the run does not count.
    pub details: Vec<String>,
    /// The first read that differs.
    pub first_read: Option<usize>,
    /// The run that its values were compared with.
    pub peer: Option<usize>,
    /// For each read, from the expected values or else from the peer's.
    pub distances: Vec<Option<Difference>>,
}

#[derive(Clone, Debug)]
pub(crate) struct CaseVerdict {
    /// One for each of the record's runs.
    pub cells: Vec<Cell>,
    pub odd_one_out: Option<usize>,
}

impl CaseVerdict {
    pub fn has_failed(&self) -> bool {
        self.cells.iter().any(|cell| cell.status.is_failure())
    }

    pub fn was_compared(&self) -> bool {
        let counts = |cell: &Cell| !matches!(cell.status, Status::Skipped | Status::NotCompared);
        self.cells.iter().any(counts)
    }

    /// The runs whose failure takes more runs to understand. Where every device gives the same error, that says it all.
    pub fn puzzles(&self, record: &Record) -> Vec<usize> {
        let is_puzzle = |&run: &usize| match self.cells[run].status {
            Status::Differs => self.cells[run].first_read.is_some(),
            Status::Error => record.runs[run].stop.is_none() && self.counterpart(run).is_some(),
            _ => false,
        };
        (0..self.cells.len()).filter(is_puzzle).collect()
    }

    /// The run that a failed one is best set beside.
    pub fn counterpart(&self, run: usize) -> Option<usize> {
        let is_sound = |cell: &Cell| matches!(cell.status, Status::Passed | Status::NotCompared);
        self.cells[run]
            .peer
            .or(self.cells.iter().position(is_sound))
    }

    pub fn new(record: &Record, devices: &[Subject]) -> Self {
        let runs = &record.runs;
        let device = |run: usize| &devices[runs[run].device];
        let known = |run: usize| {
            record
                .known
                .iter()
                .find(|known| is_about(known, device(run)))
        };
        let mut cells = Vec::from_iter(runs.iter().map(judge_alone));

        // A device that is known to differ has no vote. In a tie the CPU is the baseline.
        let is_open =
            |&run: &usize| matches!(cells[run].status, Status::Passed | Status::NotCompared);
        let open = Vec::from_iter((0..runs.len()).filter(is_open));
        let mut voters = Vec::from_iter(open.iter().copied().filter(|&run| known(run).is_none()));
        voters.sort_by_key(|&run| {
            device(run)
                .info
                .as_ref()
                .is_none_or(|it| it.kind != DeviceKind::Cpu)
        });
        let mut compared = HashMap::new();
        let mut compare = |ours: usize, theirs: usize| {
            let peer = (theirs, &runs[theirs], device(theirs).label.as_str());
            let judge = || judge_beside(&runs[ours], cells[ours].clone(), peer);
            compared.entry((ours, theirs)).or_insert_with(judge).clone()
        };
        let group = largest_group(voters.len(), |a, b| {
            !compare(voters[a], voters[b]).status.is_failure()
        });
        if let Some(baseline) = group.first().map(|&at| voters[at]) {
            let others = open.iter().filter(|&&run| run != baseline);
            let judged = Vec::from_iter(others.map(|&run| (run, compare(run, baseline))));
            let peers = || judged.iter().map(|it| &it.1).filter(|it| it.peer.is_some());
            if peers().any(|cell| cell.status == Status::Passed) {
                cells[baseline].status = Status::Passed;
            } else if peers().next().is_some() {
                cells[baseline].status = Status::Baseline;
            }
            if cells[baseline].summary.is_empty() && cells[baseline].status == Status::Passed {
                cells[baseline].summary = "baseline".to_owned();
            }
            judged.into_iter().for_each(|(run, cell)| cells[run] = cell);
        }

        for (run, cell) in cells.iter_mut().enumerate() {
            let Some(Known { reason, .. }) = known(run) else {
                continue;
            };
            if cell.status.is_failure() {
                cell.status = Status::Known;
                cell.details = vec![format!("a known difference: {reason}")];
            } else if cell.status == Status::Passed {
                cell.status = Status::Fixed;
                cell.details = vec![format!("the known difference has gone away: {reason}")];
            }
        }
        let failed = Vec::from_iter((0..cells.len()).filter(|&it| cells[it].status.is_failure()));
        let is_sound = |cell: &&Cell| cell.status == Status::Passed;
        let odd_one_out = match failed[..] {
            [only] if cells[only].status != Status::Fixed => Some(only),
            _ => None,
        };
        let odd_one_out = odd_one_out.filter(|_| cells.iter().filter(is_sound).count() > 1);
        if failed.is_empty()
            && let Some(race) = record.races.as_ref().and_then(|it| it.found.as_ref())
        {
            for cell in cells.iter_mut().filter(|it| it.status != Status::Skipped) {
                (cell.status, cell.summary) = (Status::Race, race.error.kind().to_string());
                cell.details =
                    vec!["the values show no fault, but nothing ensures that".to_owned()];
            }
        }
        Self { cells, odd_one_out }
    }
}

/// By its id, its backend, or a part of its name or its driver's.
fn is_about(known: &Known, device: &Subject) -> bool {
    let (wanted, Some(info)) = (known.device.to_lowercase(), &device.info) else {
        return false;
    };
    match wanted.parse::<crate::info::DeviceId>() {
        Ok(id) if wanted.contains(':') => id == info.id,
        Ok(id) => id.backend() == info.id.backend(),
        Err(_) => [&info.name, &info.driver]
            .iter()
            .any(|it| it.to_lowercase().contains(&wanted)),
    }
}

fn judge_alone(run: &Run) -> Cell {
    let outcome = &run.outcome;
    let mut cell = Cell {
        status: Status::NotCompared,
        summary: String::new(),
        details: Vec::new(),
        first_read: None,
        peer: None,
        distances: run.reads.iter().map(|read| read.distance.clone()).collect(),
    };
    let unexpected = outcome.failures.iter().find(|it| !it.is_expected);
    if let Some(stop) = &run.stop {
        let (status, why) = match stop {
            Stop::Crashed(why) => (Status::Crashed, why),
            Stop::TimedOut(why) => (Status::TimedOut, why),
            Stop::Refused(why) => (Status::Error, why),
        };
        (cell.status, cell.details) = (status, vec![why.clone()]);
    } else if cell.find_difference(run, "the expected values", &HashMap::new()) {
        cell.details.extend(unexpected.map(describe_failure));
    } else if let Some(failure) = unexpected {
        cell.status = Status::Error;
        cell.summary = failure.error.kind().to_string();
        cell.details = vec![describe_failure(failure)];
    } else if !outcome.unmet.is_empty() {
        (cell.status, cell.details) = (Status::Differs, outcome.unmet.clone());
    } else if let Some(why) = &outcome.skipped {
        (cell.status, cell.details) = (Status::Skipped, vec![why.clone()]);
    } else if outcome.met > 0 || cell.distances.iter().any(Option::is_some) {
        cell.pass(run);
    }
    cell
}

/// Compares the reads that have no expected values. Those that have are judged by them alone.
fn judge_beside(run: &Run, mut cell: Cell, (peer, theirs, label): (usize, &Run, &str)) -> Cell {
    fn key(read: &Observation) -> (&Place, &str) {
        (&read.place, &read.buffer)
    }
    let by_key: HashMap<_, _> = theirs.reads.iter().map(|read| (key(read), read)).collect();
    let mut criteria = HashMap::new();
    for (at, (read, distance)) in run.reads.iter().zip(&mut cell.distances).enumerate() {
        if let Some(other) = by_key.get(&key(read))
            && (read.distance.is_none() || other.distance.is_none())
            && let Some((difference, criterion)) = read.against(other)
        {
            *distance = Some(difference);
            criteria.insert(at, criterion);
            cell.peer = Some(peer);
        }
    }
    if cell.find_difference(run, label, &criteria) {
        return cell;
    }
    if !run.reads.iter().map(key).eq(theirs.reads.iter().map(key)) {
        cell.status = Status::Differs;
        cell.peer = Some(peer);
        cell.details = vec![format!("it could not read the same buffers as {label}")];
    } else if cell.peer.is_some() {
        cell.pass(run);
    }
    cell
}

impl Cell {
    /// `criteria` has those that are not the reads' own.
    fn find_difference(
        &mut self,
        run: &Run,
        other: &str,
        criteria: &HashMap<usize, Criterion>,
    ) -> bool {
        let mut distances = self.distances.iter().enumerate();
        let found = distances.find_map(|(at, it)| Some((at, it.as_ref().filter(|it| !it.agrees)?)));
        let Some((at, difference)) = found else {
            return false;
        };
        let read = &run.reads[at];
        self.status = Status::Differs;
        self.summary = brief(difference);
        self.details = difference.lines(criteria.get(&at).unwrap_or(&read.criterion));
        self.details[0] = format!("{}, against {other}: {}", read.place, self.details[0]);
        self.first_read = Some(at);
        true
    }

    /// Shows the errors that were expected, or else the greatest distance.
    fn pass(&mut self, run: &Run) {
        let size = |it: &Difference| it.relative_l2.unwrap_or(-1.0);
        let farthest = self
            .distances
            .iter()
            .flatten()
            .max_by(|a, b| size(a).total_cmp(&size(b)));
        let mut kinds = run.outcome.failures.iter().map(|it| it.error.kind());
        self.status = Status::Passed;
        self.summary = match kinds.next() {
            Some(first) if kinds.all(|kind| kind == first) => first.to_string(),
            Some(_) => format!("{} errors", run.outcome.failures.len()),
            None => farthest.map(brief).unwrap_or_default(),
        };
    }
}

fn brief(difference: &Difference) -> String {
    match difference.relative_l2 {
        _ if difference.forms.is_some() => "type or shape".to_owned(),
        _ if difference.unequal == 0 => "exact".to_owned(),
        _ if difference.agrees && difference.on_poisoned_lines > 0 => "not finite".to_owned(),
        Some(0.0) if difference.agrees => "other bits".to_owned(),
        Some(relative) if difference.agrees && difference.within_spread > 0 => {
            format!("{relative:.1e} rounding")
        }
        Some(relative) if difference.agrees => format!("{relative:.1e}"),
        None if difference.agrees => format!("within {}", difference.max_ulps),
        _ if difference.without_digits == difference.outside => "no good digits".to_owned(),
        _ => format!("{} of {}", difference.outside, difference.elements),
    }
}

pub(super) fn describe_failure(failure: &Failure) -> String {
    let Failure { error, blamed, .. } = failure;
    let through = failure.through.as_ref().map(|it| format!(" to {it}"));
    let noticed = failure
        .noticed
        .as_ref()
        .map(|it| format!("; noticed by {it}"));
    let [through, noticed] = [through, noticed].map(Option::unwrap_or_default);
    format!("{blamed}{through}: {}: {error}{noticed}", error.kind())
}

/// Whether two runs had the same errors at the same steps, and values that agree.
pub(super) fn are_alike(a: &Run, b: &Run) -> bool {
    fn errors(run: &Run) -> impl Iterator<Item = (crate::ErrorKind, &Place)> {
        (run.outcome.failures.iter()).map(|it| (it.error.kind(), &it.blamed))
    }
    let agree = |(a, b): (&Observation, &Observation)| {
        let is_right = |read: &Observation| read.distance.as_ref().is_some_and(|it| it.agrees);
        is_right(a) && is_right(b)
            || is_right(a) == is_right(b) && a.against(b).is_some_and(|it| it.0.agrees)
    };
    a.stop == b.stop
        && a.outcome.skipped == b.outcome.skipped
        && errors(a).eq(errors(b))
        && a.reads.len() == b.reads.len()
        && a.reads.iter().zip(&b.reads).all(agree)
}

/// A report, and the judgement of each of its cases.
pub(crate) struct Verdict<'a> {
    pub report: &'a Report,
    pub cases: Vec<CaseVerdict>,
    /// Lines about cases that only some of the reports have.
    pub unmatched: Vec<String>,
    /// Set where the caller saves the report, to be compared elsewhere.
    pub may_compare_nothing: bool,
}

impl<'a> Verdict<'a> {
    pub fn new(report: &'a Report) -> Self {
        let cases = report
            .cases
            .iter()
            .map(|it| CaseVerdict::new(it, &report.devices));
        Self {
            report,
            cases: cases.collect(),
            unmatched: Vec::new(),
            may_compare_nothing: false,
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = (&'a Record, &CaseVerdict)> {
        self.report.cases.iter().zip(&self.cases)
    }

    pub fn label(&self, run: &Run) -> &'a str {
        &self.report.devices[run.device].label
    }

    /// Whether files stand in for devices, and arrays for cases.
    pub fn is_of_files(&self) -> bool {
        self.report.machines.is_empty() && !self.report.devices.is_empty()
    }

    /// What a row of the table is.
    pub fn noun(&self) -> &'static str {
        if self.is_of_files() { "array" } else { "case" }
    }

    /// The same, for a heading.
    pub fn title(&self) -> &'static str {
        if self.is_of_files() {
            "Arrays"
        } else {
            "Cases"
        }
    }

    pub fn failed(&self) -> usize {
        self.cases.iter().filter(|it| it.has_failed()).count()
    }

    pub fn compared(&self) -> usize {
        self.cases.iter().filter(|it| it.was_compared()).count()
    }

    pub fn is_success(&self) -> bool {
        let mut cells = self.cases.iter().flat_map(|it| &it.cells);
        let has_values = cells.any(|cell| !cell.distances.is_empty());
        let is_whole = self.unmatched.is_empty() || !self.is_of_files();
        self.failed() == 0
            && is_whole
            && (self.compared() > 0 || self.may_compare_nothing && has_values)
    }

    pub fn summary(&self) -> String {
        let (failed, compared) = (self.failed(), self.compared());
        let cells = self.cases.iter().flat_map(|it| &it.cells);
        let having = |status| cells.clone().filter(|it| it.status == status).count();
        let counts = [
            (failed, "failed"),
            (compared - failed, "passed"),
            (self.cases.len() - compared, "not compared"),
            (self.unmatched.len(), "unmatched"),
            (having(Status::Known), "known to differ"),
            (having(Status::Skipped), "skipped on a device"),
        ];
        let counts = counts.iter().filter(|it| it.0 > 0);
        let counts =
            Vec::from_iter(counts.map(|(count, what)| format!("{count} {what}"))).join(", ");
        match compared == 0 && !self.is_success() {
            true if self.is_of_files() => format!("nothing was compared ({counts})"),
            true => format!(
                "nothing was compared ({counts}): a case needs a read, and expected values or a second device"
            ),
            false => counts,
        }
    }

    /// What the search for races came to, if there was one.
    pub fn races(&self) -> Option<String> {
        let searches = Vec::from_iter(self.report.cases.iter().flat_map(|it| &it.races));
        let budgets = || searches.iter().map(|it| it.budget_seconds);
        let budget = match (budgets().reduce(f64::min)?, budgets().reduce(f64::max)?) {
            (least, most) if least == most => format!("{least} s"),
            (least, most) => format!("{least} to {most} s"),
        };
        let clean = searches.iter().filter(|it| it.is_complete).count();
        Some(format!(
            "{clean} of {} cases with kernels are free of races, by a search of at most {budget} each",
            searches.len()
        ))
    }

    /// What is known about why a case failed: the odd one out, the findings and, short of a cause, the suspects.
    pub fn explanation(&self, record: &Record, verdict: &CaseVerdict) -> Vec<(String, String)> {
        let device = |run: usize| &self.report.devices[record.runs[run].device];
        let odd = verdict
            .odd_one_out
            .map(|run| ("odd-one-out".to_owned(), device(run).label.clone()));
        let findings = record
            .findings
            .iter()
            .map(|it| (it.kind.clone(), it.text.clone()));
        let mut lines = Vec::from_iter(odd.into_iter().chain(findings));
        let has_cause = (record.findings.iter()).any(|it| it.kind == super::diagnose::CAUSE);
        let is_puzzle = !has_cause && !verdict.puzzles(record).is_empty();
        let races = record.races.as_ref().and_then(|search| match search {
            RaceSearch {
                found: Some(race), ..
            } => Some(describe_failure(race)),
            RaceSearch { is_late: true, .. } => Some(format!(
                "it did not finish within its budget of {} s; --sanitize-for sets another",
                search.budget_seconds
            )),
            RaceSearch {
                is_complete: false, ..
            } => Some("it could not run the case to its end".to_owned()),
            _ => is_puzzle.then(|| "it found no data race and no missed barrier".to_owned()),
        });
        let watchdogs = super::speed::watchdogs(record, &self.report.devices);
        lines.extend(
            watchdogs
                .into_iter()
                .map(|text| ("watchdog".to_owned(), text)),
        );
        lines.extend(races.map(|text| ("race-detector".to_owned(), text)));
        if has_cause {
            return lines;
        }
        for (run, cell) in verdict.cells.iter().enumerate() {
            let Some(at) = cell.first_read.filter(|_| cell.status.is_failure()) else {
                continue;
            };
            let is_float = cell.distances[at]
                .as_ref()
                .is_some_and(Difference::is_of_floats);
            let other = verdict.counterpart(run).map(device);
            let suspects = super::probes::suspects(device(run), other, record, is_float);
            lines.extend(
                suspects
                    .into_iter()
                    .map(|text| ("suspect".to_owned(), text)),
            );
        }
        lines
    }
}
