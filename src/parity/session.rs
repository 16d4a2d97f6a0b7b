//! Runs cases on devices, each in a worker process of its own.

use std::collections::HashMap;
use std::time::Duration;

use super::difference::Difference;
use super::frame::Arrays;
use super::probes::{self, Probes};
use super::process::{Launcher, Worker};
use super::report::{Observation, Record, Report, Run, Stop, Subject};
use super::verdict::CaseVerdict;
use super::worker::{Manner, Reply, Request};
use crate::error::{Error, ErrorKind, Result};
use crate::info::{DeviceId, Profile};
use crate::workload::case::reference::Expectation;
use crate::workload::case::run::Outcome;
use crate::workload::case::{Case, Place, Plan};

/// Values that met their expectation are kept up to this size.
const MAX_KEPT_BYTES: usize = 32 << 10;
/// However short a case's deadline is, a machine has this long to list its devices.
const LEAST_SURVEY_TIME: Duration = Duration::from_secs(60);

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// Every device, if there are none.
    pub devices: Vec<DeviceId>,
    pub remotes: Vec<String>,
    pub like: Option<Profile>,
    /// For one case on one device.
    pub deadline: Duration,
    pub allow_native: bool,
}

/// A device, and the worker that has it, if one is alive.
pub(super) struct Slot {
    launcher: Launcher,
    id: DeviceId,
    worker: Option<Worker>,
}

/// A case that is ready to send, and what it should give.
pub(super) struct Job<'a> {
    case: &'a Case,
    text: String,
    expectations: Vec<Expectation>,
}

pub(crate) struct Session {
    pub(super) settings: Settings,
    /// It has the machines and devices, and whatever cases the caller adds.
    pub report: Report,
    /// One for each of the report's devices.
    pub(super) slots: Vec<Slot>,
    /// This machine's CPU, for imitating other devices and looking for races.
    pub(super) laboratory: Slot,
}

impl Session {
    /// Finds the devices of this machine and of the remote ones.
    pub fn open(settings: Settings) -> Result<Self> {
        let local = Launcher::local()?;
        let mut session = Self {
            report: Report::default(),
            slots: Vec::new(),
            laboratory: Slot::new(&local, DeviceId::CPU),
            settings: settings.clone(),
        };
        let mut found = session.add_machine(&local, "")?;
        for (command, number) in settings.remotes.iter().zip(1..) {
            let suffix = match settings.remotes.len() {
                1 => "@remote".to_owned(),
                _ => format!("@remote{number}"),
            };
            let before = session.slots.len();
            let added = Launcher::remote(command).and_then(|it| session.add_machine(&it, &suffix));
            let about = |error: Error| error.context(format_args!("--remote `{command}`"));
            found.extend(added.map_err(about)?);
            if session.slots.len() == before {
                let message = "that machine has none of the devices that were named";
                return Err(about(Error::new(ErrorKind::NoDevice, message)));
            }
        }
        if let Some(id) = settings.devices.iter().find(|id| !found.contains(id)) {
            let mut missing = session.report.machines.iter().flat_map(|it| &it.missing);
            let why = match missing.find(|it| it.device == id.backend().name()) {
                Some(missing) => missing.error.to_string(),
                None => {
                    let names = Vec::from_iter(found.iter().map(DeviceId::to_string));
                    format!("there is no such device, only {}", names.join(", "))
                }
            };
            let error = Error::new(ErrorKind::NoDevice, why).context(id);
            return Err(error.with("device", id.to_string()));
        }
        Ok(session)
    }

    /// Ends the workers.
    pub fn close(self) -> Report {
        self.report
    }

    /// Returns all of the machine's devices, wanted or not.
    fn add_machine(&mut self, launcher: &Launcher, suffix: &str) -> Result<Vec<DeviceId>> {
        let deadline = self.settings.deadline.max(LEAST_SURVEY_TIME);
        let reply = Worker::start(launcher)
            .and_then(|mut it| it.ask(Request::Survey, Vec::new(), deadline));
        let (machine, devices) = match reply.map(|it| it.0) {
            Ok(Reply::Survey { machine, devices }) => (machine, devices),
            Ok(Reply::Refused(error)) => return Err(error),
            Ok(_) => {
                return Err(Error::new(
                    ErrorKind::NoDevice,
                    "the worker listed no devices",
                ));
            }
            Err(Stop::Crashed(why) | Stop::TimedOut(why) | Stop::Refused(why)) => {
                return Err(Error::new(ErrorKind::NoDevice, why));
            }
        };
        let (named, like) = (&self.settings.devices, &self.settings.like);
        for info in devices
            .iter()
            .filter(|it| named.is_empty() || named.contains(&it.id))
        {
            self.slots.push(Slot::new(launcher, info.id));
            self.report.devices.push(Subject {
                label: format!("{}{suffix}", info.id),
                machine: self.report.machines.len(),
                info: like
                    .as_ref()
                    .map_or_else(|| info.clone(), |it| it.impose(info)),
                probes: Probes::default(),
            });
        }
        self.report.machines.push(machine);
        Ok(devices.iter().map(|it| it.id).collect())
    }

    /// Measures each device's arithmetic. A device that cannot be probed fails its cases soon enough.
    pub fn probe(&mut self) -> Result<()> {
        let [a, b, c] = probes::cases()?.map(|case| self.run(&case).map(|it| it.runs));
        let runs = [a?, b?, c?];
        for (at, device) in self.report.devices.iter_mut().enumerate() {
            device.probes = Probes::read(runs.each_ref().map(|it| &it[at]));
        }
        Ok(())
    }

    /// Runs `case` under `seeds` seeds, from its own on, and stops at the first that fails.
    /// Returns that run and its case, or else the first.
    pub fn hunt(
        &mut self,
        case: &Case,
        seeds: u32,
        on_run: &dyn Fn(),
    ) -> Result<(Record, Case, CaseVerdict)> {
        let mut first = None;
        for tried in 1..=seeds {
            let mut case = case.clone();
            case.document.seed = case.document.seed.wrapping_add(tried - 1);
            let mut record = self.run(&case)?;
            on_run();
            let verdict = self.judge(&record);
            if verdict.has_failed() {
                record.seeds_tried = tried;
                return Ok((record, case, verdict));
            }
            record.seeds_tried = seeds;
            first.get_or_insert((record, case, verdict));
        }
        first.ok_or_else(|| Error::invalid_argument("a case has to run at least once"))
    }

    pub(super) fn judge(&self, record: &Record) -> CaseVerdict {
        CaseVerdict::new(record, &self.report.devices)
    }

    pub(super) fn job<'a>(&self, case: &'a Case) -> Result<Job<'a>> {
        Ok(Job {
            expectations: Plan::new(case, self.settings.allow_native)?.expectations()?,
            text: case.to_toml()?,
            case,
        })
    }

    /// Runs `case` on all devices at the same time.
    pub(super) fn run(&mut self, case: &Case) -> Result<Record> {
        let (job, settings) = (&self.job(case)?, &self.settings);
        let runs = std::thread::scope(|scope| {
            let slots = self.slots.iter_mut();
            let threads = Vec::from_iter(
                slots.map(|it| scope.spawn(|| it.run(job, Manner::default(), settings))),
            );
            let runs = threads.into_iter().enumerate().map(|(device, thread)| {
                let run = thread
                    .join()
                    .map_err(|_| Error::internal("judging a run panicked"))?;
                Ok(Run { device, ..run })
            });
            runs.collect::<Result<_>>()
        });
        let document = &case.document;
        Ok(Record {
            name: document.name.clone(),
            about: document.about.clone(),
            fingerprint: case.fingerprint()?,
            seed: document.seed,
            seeds_tried: 1,
            uses: probes::uses(case),
            known: document.known.clone(),
            runs: runs?,
            findings: Vec::new(),
        })
    }
}

impl Slot {
    fn new(launcher: &Launcher, id: DeviceId) -> Self {
        Self {
            launcher: launcher.clone(),
            id,
            worker: None,
        }
    }

    pub(super) fn run(&mut self, job: &Job<'_>, manner: Manner, settings: &Settings) -> Run {
        let request = Request::Run {
            device: self.id,
            like: settings.like.clone().map(Box::new),
            manner,
            allow_native: settings.allow_native,
            case: job.text.clone(),
            files: job.case.attachments.keys().cloned().collect(),
        };
        let files = job.case.attachments.values().cloned().collect();
        let worker = self
            .worker
            .take()
            .map_or_else(|| Worker::start(&self.launcher), Ok);
        let run =
            worker.and_then(
                |mut worker| match worker.ask(request, files, settings.deadline)? {
                    (Reply::Ran { outcome, reads }, arrays) if reads.len() == arrays.len() => {
                        // Nothing but a new process recovers from a real fault on CUDA.
                        let is_really_lost = |error: &Error| {
                            error.kind() == ErrorKind::DeviceLost
                                && error.detail() != Some("injected fault")
                        };
                        if !outcome.failures.iter().any(|it| is_really_lost(&it.error)) {
                            self.worker = Some(worker);
                        }
                        observe(job, outcome, reads, arrays)
                    }
                    (Reply::Refused(error), _) => {
                        Err(Stop::Refused(format!("{}: {error}", error.kind())))
                    }
                    _ => Err(Stop::Crashed(
                        "the worker's reply is not to the request".to_owned(),
                    )),
                },
            );
        run.unwrap_or_else(|stop| Run {
            stop: Some(stop),
            ..Run::default()
        })
    }
}

/// Measures each read against what it should have given.
fn observe(
    job: &Job<'_>,
    mut outcome: Outcome,
    reads: Vec<(Place, String)>,
    arrays: Arrays,
) -> Result<Run, Stop> {
    let expectations = job.expectations.iter();
    let mut unread: HashMap<_, _> = expectations
        .map(|it| ((it.place.clone(), it.buffer.clone()), it))
        .collect();
    let mut observations = Vec::new();
    for (read, values) in reads.into_iter().zip(arrays) {
        let stray =
            || Stop::Crashed("the worker sent values that the case does not read".to_owned());
        let expected = unread.remove(&read).ok_or_else(stray)?;
        let distance = (expected.values.as_ref())
            .map(|it| Difference::between(&values, it, expected.tolerance));
        let is_kept = values.bytes().len() <= MAX_KEPT_BYTES
            || !distance.as_ref().is_some_and(|it| it.agrees);
        observations.push(Observation {
            place: read.0,
            buffer: read.1,
            tolerance: expected.tolerance,
            distance,
            values: is_kept.then_some(values),
            array: None,
        });
    }
    if !unread.is_empty() && outcome.failures.is_empty() && outcome.skipped.is_none() {
        outcome
            .unmet
            .push(format!("{} reads gave no values", unread.len()));
    }
    Ok(Run {
        outcome,
        reads: observations,
        ..Run::default()
    })
}
