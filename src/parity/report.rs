//! What a run of cases on devices left behind, in a form that can be saved.
//!
//! A report holds what was observed, and no verdict, so that reports can be joined and judged again.
//! A later release may add keys, each with a default. Anything more needs a new format version.

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::difference::Difference;
use super::frame::{self, Arrays, Reader};
use super::probes::Probes;
use super::spread;
use crate::device::Skipped;
use crate::error::Result;
use crate::info::DeviceInfo;
use crate::io::{self, Array, in_file, invalid_file};
use crate::workload::case::Place;
use crate::workload::case::format::Known;
use crate::workload::case::run::{Failure, Outcome};
use crate::workload::tolerance::Criterion;

const KIND: &str = "report";
const MAX_DEVICES: usize = 256;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Report {
    pub machines: Vec<Machine>,
    pub devices: Vec<Subject>,
    pub cases: Vec<Record>,
}

/// It has no host name, since reports are passed around.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Machine {
    pub isogpu: String,
    pub os: String,
    pub arch: String,
    pub cores: usize,
    pub missing: Vec<Skipped>,
    /// Only `isogpu selftest` has any.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub benchmarks: Vec<Benchmark>,
    /// The cases that it had no time for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub left_out: Vec<String>,
}

/// A row of `isogpu bench` on one device.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Benchmark {
    pub name: String,
    pub device: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ms: Option<f64>,
    /// Why there is no time.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub remark: String,
}

impl Machine {
    pub fn this(missing: Vec<Skipped>) -> Self {
        Self {
            isogpu: env!("CARGO_PKG_VERSION").to_owned(),
            os: std::env::consts::OS.to_owned(),
            arch: std::env::consts::ARCH.to_owned(),
            cores: std::thread::available_parallelism().map_or(1, usize::from),
            missing,
            ..Self::default()
        }
    }
}

/// A device under test, or a file that some program wrote.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Subject {
    /// Its id, and after an `@` where it is, if that is not here.
    pub label: String,
    /// An index into [`Report::machines`].
    pub machine: usize,
    /// A file has none, and no machine.
    pub info: Option<DeviceInfo>,
    #[serde(default)]
    pub probes: Probes,
}

/// One case on every device.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Record {
    pub name: String,
    pub about: String,
    pub fingerprint: String,
    /// Of all the seeds that were tried, the first that failed, or else the first.
    pub seed: u32,
    pub seeds_tried: u32,
    /// The probed things that its kernels mention.
    pub uses: BTreeSet<String>,
    /// The probed behaviours that were imitated, and changed nothing.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub ruled_out: BTreeSet<String>,
    /// How many varied runs its reads' spreads come from.
    pub spread_runs: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub races: Option<RaceSearch>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub known: Vec<Known>,
    pub runs: Vec<Run>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
}

impl Record {
    /// The runs of a report from before rounding was measured take the criteria of one that has them.
    fn share_criteria(&mut self) {
        let reads = self.runs.iter().flat_map(|run| &run.reads);
        let measured: HashMap<_, _> = (reads.filter(|it| it.criterion.is_measured))
            .map(|it| ((it.place.clone(), it.buffer.clone()), it.criterion.clone()))
            .collect();
        for read in self.runs.iter_mut().flat_map(|run| &mut run.reads) {
            if !read.criterion.is_measured
                && read.distance.is_none()
                && let Some(criterion) = measured.get(&(read.place.clone(), read.buffer.clone()))
            {
                read.criterion = criterion.clone();
            }
        }
    }
}

/// What the sanitiser made of a case.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct RaceSearch {
    pub budget_seconds: f64,
    /// Whether the budget ran out.
    pub is_late: bool,
    /// Whether the case ran to its end.
    pub is_complete: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found: Option<Failure>,
}

/// One case on one device.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Run {
    /// An index into [`Report::devices`].
    pub device: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stop: Option<Stop>,
    pub outcome: Outcome,
    pub reads: Vec<Observation>,
}

/// Why a worker gave no outcome.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Stop {
    Crashed(String),
    TimedOut(String),
    Refused(String),
}

/// What one read gave.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Observation {
    pub place: Place,
    pub buffer: String,
    #[serde(flatten)]
    pub criterion: Criterion,
    /// From the expected values, where the case or the reference has any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub distance: Option<Difference>,
    /// Large values that met their expectation are not kept.
    #[serde(skip)]
    pub values: Option<Arc<Array>>,
    /// In a file, which of its arrays holds the values.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub array: Option<usize>,
    /// And which holds the spread, unless that is nothing throughout.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spread_array: Option<usize>,
}

impl Observation {
    pub fn new(place: Place, buffer: String, criterion: Criterion, values: Arc<Array>) -> Self {
        Self {
            place,
            buffer,
            criterion,
            distance: None,
            values: Some(values),
            array: None,
            spread_array: None,
        }
    }

    /// How this read differs from another of the same step. Each machine has measured a spread for its own
    /// devices, and the wider one counts.
    pub(super) fn against(&self, other: &Self) -> Option<(Difference, Criterion)> {
        let criterion = match (&self.criterion.spread, &other.criterion.spread) {
            (Some(ours), Some(theirs)) => Criterion {
                spread: spread::widest(ours, theirs),
                ..self.criterion.clone()
            },
            (None, Some(_)) if self.criterion.is_measured => other.criterion.clone(),
            _ => self.criterion.clone(),
        };
        let (ours, theirs) = self.values.as_ref().zip(other.values.as_ref())?;
        Some((Difference::between(ours, theirs, &criterion), criterion))
    }
}

/// Something that further runs showed about a difference.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Finding {
    /// Text, so that a report with a new kind of finding still opens.
    pub kind: String,
    pub text: String,
}

impl Finding {
    /// A command for this machine. It may name files and hosts, so a file never carries it.
    pub const REPRODUCE: &str = "reproduce";

    pub fn new(kind: &str, text: impl Into<String>) -> Self {
        Self {
            kind: kind.to_owned(),
            text: text.into(),
        }
    }
}

impl Report {
    pub fn save(&self, path: &Path) -> Result<()> {
        io::write_file(path, |writer| self.write(writer))
    }

    /// Values that several devices agree on bit for bit are stored once.
    pub(super) fn write(&self, writer: &mut dyn std::io::Write) -> std::io::Result<()> {
        let (mut report, mut arrays) = (self.clone(), Arrays::new());
        for case in &mut report.cases {
            case.findings.retain(|it| it.kind != Finding::REPRODUCE);
            let mut stored = Vec::<Vec<usize>>::new();
            for (at, read) in case
                .runs
                .iter_mut()
                .flat_map(|run| run.reads.iter_mut().enumerate())
            {
                stored.resize(stored.len().max(at + 1), Vec::new());
                let mut store = |values| {
                    let same = stored[at].iter().copied().find(|&it| arrays[it] == values);
                    same.unwrap_or_else(|| {
                        stored[at].push(arrays.len());
                        arrays.push(values);
                        arrays.len() - 1
                    })
                };
                read.array = read.values.take().map(&mut store);
                let spread = read.criterion.spread.take();
                read.spread_array = spread
                    .filter(|it| it.bytes().iter().any(|&byte| byte != 0))
                    .map(store);
            }
        }
        frame::write(writer, KIND, &report, &arrays)
    }

    /// Whether a regular file starts as a report does.
    pub fn is_at(path: &Path) -> bool {
        let (title, mut start) = (format!("isogpu {KIND}"), Vec::new());
        let read = |file: File| file.take(title.len() as u64).read_to_end(&mut start);
        path.is_file() && File::open(path).and_then(read).is_ok() && start == title.as_bytes()
    }

    pub fn open(path: &Path) -> Result<Self> {
        let read = || {
            let file = File::open(path).map_err(frame::failure)?;
            let metadata = file.metadata().map_err(frame::failure)?;
            Self::read(
                BufReader::new(file),
                metadata.is_file().then_some(metadata.len()),
            )
        };
        read().map_err(in_file(path))
    }

    pub(super) fn read(source: impl std::io::BufRead, size: Option<u64>) -> Result<Self> {
        let mut reader = Reader::new(source, size);
        let (mut report, arrays): (Self, _) = reader.read(KIND)?;
        if !reader.is_at_end() {
            return Err(invalid_file("there are more bytes after the report's end"));
        }
        if report.devices.len() > MAX_DEVICES {
            return Err(invalid_file(format!(
                "it is over the limit of {MAX_DEVICES} devices"
            )));
        }
        if let Some(device) = report
            .devices
            .iter()
            .find(|it| it.machine >= report.machines.len())
        {
            return Err(invalid_file(format!(
                "device `{}` is on no machine",
                device.label
            )));
        }
        for case in &mut report.cases {
            case.findings.retain(|it| it.kind != Finding::REPRODUCE);
            let wrong = |what| invalid_file(format!("case `{}` refers to {what}", case.name));
            let mut has_run = vec![false; report.devices.len()];
            for run in &mut case.runs {
                if has_run
                    .get_mut(run.device)
                    .is_none_or(|it| std::mem::replace(it, true))
                {
                    return Err(wrong("a device twice, or to one that is not listed"));
                }
                for read in &mut run.reads {
                    read.values = match read.array.take().map(|at| arrays.get(at)) {
                        Some(Some(array)) => Some(Arc::clone(array)),
                        None if read.distance.is_some() => None,
                        _ => return Err(wrong("values that are not there")),
                    };
                    let spread = read.spread_array.take().map(|at| arrays.get(at).cloned());
                    read.criterion.spread = (spread.map(|it| it.ok_or(())).transpose())
                        .map_err(|()| wrong("a spread that is not there"))?;
                }
            }
        }
        Ok(report)
    }

    /// Adds the devices of `other`, labelled as being at `origin`, and joins cases that have the same `key`.
    pub fn absorb(&mut self, other: Self, origin: &str, key: fn(&Record) -> &String) {
        let (machines, devices) = (self.machines.len(), self.devices.len());
        self.machines.extend(other.machines);
        self.devices
            .extend(other.devices.into_iter().map(|device| Subject {
                label: format!("{}@{origin}", device.label),
                machine: device.machine + machines,
                ..device
            }));
        // A report may hold the same work under two names, and each joins one case.
        let mut unjoined = HashMap::<String, Vec<usize>>::new();
        for (at, case) in self.cases.iter().enumerate().rev() {
            unjoined.entry(key(case).clone()).or_default().push(at);
        }
        for mut case in other.cases {
            case.runs.iter_mut().for_each(|run| run.device += devices);
            (case.findings.iter_mut())
                .for_each(|it| it.text = format!("{} (in {origin})", it.text));
            match unjoined.get_mut(key(&case)).and_then(Vec::pop) {
                Some(at) => {
                    let joined = &mut self.cases[at];
                    if joined.fingerprint == case.fingerprint {
                        joined.ruled_out.append(&mut case.ruled_out);
                    } else {
                        joined.ruled_out.retain(|it| case.ruled_out.contains(it));
                        joined.uses.append(&mut case.uses);
                        let text = format!("{origin} has other steps, kernels, data or seed");
                        joined.findings.push(Finding::new("edited", text));
                    }
                    joined.spread_runs += case.spread_runs.min(u32::MAX - joined.spread_runs);
                    let searches = joined.races.take().into_iter().chain(case.races);
                    joined.races = searches.max_by_key(|it| (it.found.is_some(), it.is_complete));
                    joined.runs.append(&mut case.runs);
                    if joined.fingerprint == case.fingerprint {
                        joined.share_criteria();
                    }
                    joined.findings.append(&mut case.findings);
                    joined.known.append(&mut case.known);
                }
                None => self.cases.push(case),
            }
        }
    }
}
