//! Runs cases on devices, each in a worker process of its own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::difference::Difference;
use super::frame::Arrays;
use super::probes::{self, Probes};
use super::process::{Launcher, Worker};
use super::races::RaceBudget;
use super::report::{Observation, Record, Report, Run, Stop, Subject};
use super::verdict::CaseVerdict;
use super::worker::{Manner, Reply, Request};
use crate::error::{Error, ErrorKind, Result};
use crate::info::{Backend, DeviceId, Profile};
use crate::io::Array;
use crate::shader::variation::Shares;
use crate::workload::case::reference::Expectation;
use crate::workload::case::run::Outcome;
use crate::workload::case::{Case, Place, Plan};

/// Values that met their expectation are kept up to this size.
const MAX_KEPT_BYTES: usize = 32 << 10;
/// However short a case's deadline is, a machine has this long to list its devices.
const LEAST_SURVEY_TIME: Duration = Duration::from_secs(60);
/// Follows a card's id in the label of its column for untouched PTX.
const NATIVE: &str = " native";

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// Every device, if there are none.
    pub devices: Vec<DeviceId>,
    pub remotes: Vec<String>,
    pub like: Option<Profile>,
    /// For one case on one device.
    pub deadline: Duration,
    pub allow_native: bool,
    /// Whether each NVIDIA card gets a second column, for the untouched PTX of CUDA kernels.
    pub untouched: bool,
    pub races: RaceBudget,
    /// Whether the report is to be saved, and so needs what a later comparison will.
    pub saves: bool,
}

/// The values of each read, by its step and buffer.
pub(super) type Readings = HashMap<(Place, String), Arc<Array>>;
/// What a worker sends back: the step and buffer of each read, and then their values.
type Answer = (Outcome, Vec<(Place, String)>, Arrays);

/// A device, and the worker that has it, if one is alive.
pub(super) struct Slot {
    launcher: Launcher,
    id: DeviceId,
    worker: Option<Worker>,
    /// It runs the PTX of CUDA kernels as it is, and no case without one.
    is_untouched: bool,
}

/// A case that is ready to send, and what it should give.
pub(super) struct Job<'a> {
    pub case: &'a Case,
    text: String,
    pub expectations: Vec<Expectation>,
    bar_to_untouched: Option<&'static str>,
}

impl Job<'_> {
    pub fn by_read(&self) -> HashMap<(&Place, &str), &Expectation> {
        let all = self.expectations.iter();
        all.map(|it| ((&it.place, it.buffer.as_str()), it))
            .collect()
    }
}

pub(crate) struct Session {
    pub(super) settings: Settings,
    /// It has the machines and devices, and whatever cases the caller adds.
    pub report: Report,
    /// One for each of the report's devices.
    pub(super) slots: Vec<Slot>,
    /// This machine's CPU, for imitating other devices and looking for races.
    pub(super) laboratory: Slot,
    /// For each device, once they have been needed.
    pub(super) function_errors: Option<Vec<Shares>>,
    pub(super) start: Instant,
    /// How long the search for races has taken so far.
    pub(super) searching: Duration,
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
            function_errors: None,
            start: Instant::now(),
            searching: Duration::ZERO,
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
            let has_untouched = self.settings.untouched && info.id.backend() == Backend::Cuda;
            for column in [""].into_iter().chain(has_untouched.then_some(NATIVE)) {
                self.slots.push(Slot {
                    is_untouched: column == NATIVE,
                    ..Slot::new(launcher, info.id)
                });
                self.report.devices.push(Subject {
                    label: format!("{}{column}{suffix}", info.id),
                    machine: self.report.machines.len(),
                    info: Some(
                        like.as_ref()
                            .map_or_else(|| info.clone(), |it| it.impose(info)),
                    ),
                    probes: Probes::default(),
                });
            }
        }
        self.report.machines.push(machine);
        Ok(devices.iter().map(|it| it.id).collect())
    }

    /// Measures each device's arithmetic. A device that cannot be probed fails its cases soon enough.
    pub fn probe(&mut self) -> Result<()> {
        let [a, b, c] = probes::cases()?.map(|case| self.on_all_devices(&self.job(&case)?));
        let runs = [a?, b?, c?];
        for (at, device) in self.report.devices.iter_mut().enumerate() {
            // A card's second column follows its first.
            let at = at - usize::from(self.slots[at].is_untouched);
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
            let mut job = self.job(&case)?;
            let mut record = self.run_job(&mut job, self.settings.saves && tried == 1)?;
            on_run();
            let mut verdict = self.judge(&record);
            if verdict.has_failed() && self.settings.saves && tried > 1 {
                self.measure(&mut job, &mut record, true)?;
                verdict = self.judge(&record);
            }
            let is_puzzle = !verdict.puzzles(&record).is_empty();
            // After a crash or a hang, the laboratory would only meet the same.
            if is_puzzle || tried == 1 && !verdict.has_failed() {
                self.look_for_races(&job, &mut record, is_puzzle);
                if record.races.as_ref().is_some_and(|it| it.found.is_some()) {
                    verdict = self.judge(&record);
                }
            }
            if self.settings.saves && tried == 1 && !verdict.has_failed() {
                self.rule_out(&job, &mut record);
            }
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
        let plan = Plan::new(case, self.settings.allow_native)?;
        Ok(Job {
            expectations: plan.expectations()?,
            bar_to_untouched: plan.bar_to_untouched(),
            text: case.to_toml()?,
            case,
        })
    }

    /// Runs `case` on all devices, and measures its spread of rounding if they differ.
    pub(super) fn run(&mut self, case: &Case) -> Result<Record> {
        self.run_job(&mut self.job(case)?, false)
    }

    fn run_job(&mut self, job: &mut Job<'_>, for_later: bool) -> Result<Record> {
        let document = &job.case.document;
        let mut record = Record {
            name: document.name.clone(),
            about: document.about.clone(),
            fingerprint: job.case.fingerprint()?,
            seed: document.seed,
            seeds_tried: 1,
            uses: probes::uses(job.case),
            known: document.known.clone(),
            runs: self.on_all_devices(job)?,
            ..Record::default()
        };
        self.measure(job, &mut record, for_later)?;
        Ok(record)
    }

    /// All at the same time.
    pub(super) fn on_all_devices(&mut self, job: &Job<'_>) -> Result<Vec<Run>> {
        let settings = &self.settings;
        std::thread::scope(|scope| {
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
            runs.collect()
        })
    }

    /// What the laboratory reads, unless the case does not run to its end there within `patience`.
    pub(super) fn experiment(
        &mut self,
        job: &Job<'_>,
        manner: Manner,
        patience: Option<Duration>,
    ) -> Option<Readings> {
        let deadline = self
            .settings
            .deadline
            .min(patience.unwrap_or(Duration::MAX));
        let answer = (self.laboratory).ask(job, manner, &self.settings, deadline);
        let (outcome, reads, arrays) = answer.ok()?;
        let is_whole =
            outcome.skipped.is_none() && outcome.failures.iter().all(|it| it.is_expected);
        is_whole.then(|| reads.into_iter().zip(arrays).collect())
    }
}

impl Slot {
    fn new(launcher: &Launcher, id: DeviceId) -> Self {
        Self {
            launcher: launcher.clone(),
            id,
            worker: None,
            is_untouched: false,
        }
    }

    pub(super) fn run(&mut self, job: &Job<'_>, manner: Manner, settings: &Settings) -> Run {
        let answer = self.ask(job, manner, settings, settings.deadline);
        (answer.and_then(|it| observe(job, it))).unwrap_or_else(|stop| Run {
            stop: Some(stop),
            ..Run::default()
        })
    }

    pub(super) fn ask(
        &mut self,
        job: &Job<'_>,
        manner: Manner,
        settings: &Settings,
        deadline: Duration,
    ) -> Result<Answer, Stop> {
        if let Some(why) = job.bar_to_untouched.filter(|_| self.is_untouched) {
            let outcome = Outcome {
                skipped: Some(why.to_owned()),
                ..Outcome::default()
            };
            return Ok((outcome, Vec::new(), Vec::new()));
        }
        let request = Request::Run {
            device: self.id,
            like: settings.like.clone().map(Box::new),
            manner: Box::new(Manner {
                untouched: self.is_untouched,
                ..manner
            }),
            allow_native: settings.allow_native,
            case: job.text.clone(),
            files: job.case.attachments.keys().cloned().collect(),
        };
        let files = job.case.attachments.values().cloned().collect();
        let mut worker = (self.worker.take()).map_or_else(|| Worker::start(&self.launcher), Ok)?;
        match worker.ask(request, files, deadline)? {
            (Reply::Ran { outcome, reads }, arrays) if reads.len() == arrays.len() => {
                // Nothing but a new process recovers from a real fault on CUDA.
                let is_really_lost = |error: &Error| {
                    error.kind() == ErrorKind::DeviceLost
                        && error.detail() != Some("injected fault")
                };
                if !outcome.failures.iter().any(|it| is_really_lost(&it.error)) {
                    self.worker = Some(worker);
                }
                Ok((outcome, reads, arrays))
            }
            (Reply::Refused(error), _) => Err(Stop::Refused(format!("{}: {error}", error.kind()))),
            _ => Err(Stop::Crashed(
                "the worker's reply is not to the request".to_owned(),
            )),
        }
    }
}

/// Measures each read against what it should have given.
fn observe(job: &Job<'_>, (mut outcome, reads, arrays): Answer) -> Result<Run, Stop> {
    let mut unread = job.by_read();
    let mut observations = Vec::new();
    for (read, values) in reads.iter().zip(arrays) {
        let stray =
            || Stop::Crashed("the worker sent values that the case does not read".to_owned());
        let expected = unread
            .remove(&(&read.0, read.1.as_str()))
            .ok_or_else(stray)?;
        let distance = (expected.values.as_ref())
            .map(|it| Difference::between(&values, it, &expected.criterion));
        let is_kept = values.bytes().len() <= MAX_KEPT_BYTES
            || !distance.as_ref().is_some_and(|it| it.agrees);
        let (place, buffer) = read.clone();
        let mut observation = Observation::new(place, buffer, expected.criterion.clone(), values);
        observation.distance = distance;
        observation.values.take_if(|_| !is_kept);
        observations.push(observation);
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
