//! `isogpu selftest`: one file that says how isogpu fares on a machine, for its owner to send.

mod benchmarks;
mod redact;

use std::path::PathBuf;
use std::sync::mpsc::{self, Sender};
use std::time::{Duration, Instant};

use self::redact::Redactor;
use super::check::parse_seconds;
use super::compare::OutputArgs;
use super::{Console, Status};
use crate::error::{Error, Result};
use crate::info::DeviceId;
use crate::io;
use crate::parity::races::RaceBudget;
use crate::parity::render::printable;
use crate::parity::report::{Record, Report, Subject};
use crate::parity::session::{Session, Settings};
use crate::parity::verdict::Verdict;
use crate::workload::case::Case;
use crate::workload::{random, suite};

const RANDOM_KERNELS: u64 = 40;
/// Of the time limit: the most that the benchmark takes, that one device has for one case, and that is kept for
/// writing the file.
const BENCHMARK_SHARE: f64 = 0.2;
const CASE_SHARE: f64 = 0.2;
const SAVING_SHARE: f64 = 0.03;

/// Test and time every device, and write one file to send. It holds no host name or path
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    isogpu selftest                      # writes isogpu.report\n  \
    isogpu selftest --show jetson.report")]
pub(super) struct Args {
    /// The file to write
    #[arg(short, long, value_name = "FILE", default_value = "isogpu.report")]
    output: PathBuf,

    /// End within this time, and list what was left out
    #[arg(long, value_name = "SECONDS", default_value = "300", value_parser = parse_seconds)]
    time_limit: Duration,

    /// Run only the cases and benchmarks whose names contain this
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,

    /// Use this device; may be repeated [default: all]
    #[arg(long = "device", value_name = "D", help_heading = "Device")]
    devices: Vec<DeviceId>,

    /// Run nothing, and print this report
    #[arg(long, value_name = "FILE", conflicts_with_all = ["output", "time_limit", "only", "devices"])]
    show: Option<PathBuf>,

    #[command(flatten)]
    files: OutputArgs,
}

pub(super) fn run(args: Args, console: &Console) -> anyhow::Result<Status> {
    args.files.check_writable()?;
    if let Some(path) = &args.show {
        return Ok(show(&Report::open(path)?, &args.files, console)?);
    }
    io::check_writable(&args.output)?;
    let mut report = args.gather(console)?;
    Redactor::for_this_machine().redact(&mut report)?;
    report.save(&args.output)?;
    let status = show(&report, &args.files, console)?;
    console.notice(format_args!(
        "the file to send is {}",
        args.output.display()
    ));
    Ok(status)
}

/// What the thread that runs the cases sends.
enum Progress {
    Probed(Vec<Subject>),
    /// A record is sent again once its failure has been diagnosed.
    Ran(usize, Box<Record>),
}

impl Args {
    fn wants(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|it| name.contains(it))
    }

    /// The suite with the random kernels among it, so that a slow machine gets to some of each.
    fn cases(&self) -> Result<Vec<Case>> {
        let mut seeds = 0..RANDOM_KERNELS;
        let mut cases = Vec::new();
        for case in suite::cases()? {
            cases.push(case);
            cases.extend(seeds.next().map(random::case).transpose()?);
        }
        cases.extend(seeds.map(random::case).collect::<Result<Vec<_>>>()?);
        cases.retain(|case| self.wants(&case.document.name));
        Ok(cases)
    }

    fn gather(&self, console: &Console) -> Result<Report> {
        let start = Instant::now();
        let after = |share: f64| start + self.time_limit.mul_f64(share);
        let cases = self.cases()?;
        let rows = Vec::from_iter(benchmarks::ROWS.into_iter().filter(|it| self.wants(it)));
        if cases.is_empty() {
            return Err(Error::invalid_argument(
                "no case has a name that --only matches",
            ));
        }
        let names = Vec::from_iter(cases.iter().map(|it| it.document.name.clone()));
        let bar = console.progress(names.len() as u64);
        bar.set_message("timing the devices");
        let session = Session::open(Settings {
            devices: self.devices.clone(),
            remotes: Vec::new(),
            like: None,
            deadline: self.time_limit.mul_f64(CASE_SHARE),
            allow_native: false,
            untouched: false,
            races: RaceBudget::None,
            saves: true,
        })?;
        let mut report = session.report.clone();
        let benchmarks = benchmarks::run(&rows, &report.devices, after(BENCHMARK_SHARE))?;

        // On a thread that can be left behind, since one case may take several deadlines.
        let (sender, receiver) = mpsc::channel();
        std::thread::spawn(move || {
            if let Err(error) = run_cases(session, &cases, &sender) {
                let _ = sender.send(Err(error));
            }
        });
        bar.set_message("running the cases");
        let time_left = || after(1.0 - SAVING_SHARE).saturating_duration_since(Instant::now());
        while let Ok(progress) = receiver.recv_timeout(time_left()) {
            match progress? {
                Progress::Probed(devices) => report.devices = devices,
                Progress::Ran(index, record) => match report.cases.get_mut(index) {
                    Some(earlier) => *earlier = *record,
                    None => report.cases.push(*record),
                },
            }
            bar.set_position(report.cases.len() as u64);
        }
        if let Some(machine) = report.machines.first_mut() {
            machine.benchmarks = benchmarks;
            machine.left_out = names[report.cases.len()..].to_vec();
        }
        Ok(report)
    }
}

fn run_cases(
    mut session: Session,
    cases: &[Case],
    sender: &Sender<Result<Progress>>,
) -> Result<()> {
    let send = |progress| {
        let sent = sender.send(Ok(progress));
        sent.map_err(|_| Error::internal("the time is up"))
    };
    session.probe()?;
    send(Progress::Probed(session.report.devices.clone()))?;
    let mut failures = Vec::new();
    for (index, case) in cases.iter().enumerate() {
        let hunted = session.hunt(case, 1, &|| ());
        let (record, case, verdict) = hunted.map_err(|it| it.context(&case.document.name))?;
        send(Progress::Ran(index, Box::new(record.clone())))?;
        failures.extend(
            verdict
                .has_failed()
                .then_some((index, record, case, verdict)),
        );
    }
    // Last, since on a device that fails everything it would leave no time for the cases.
    for (index, mut record, case, verdict) in failures {
        session.diagnose(&case, &mut record, &verdict)?;
        send(Progress::Ran(index, Box::new(record)))?;
    }
    Ok(())
}

fn show(report: &Report, files: &OutputArgs, console: &Console) -> Result<Status> {
    let verdict = Verdict {
        may_compare_nothing: !report.cases.is_empty(),
        ..Verdict::new(report)
    };
    let status = files.deliver(&verdict, console)?;
    for machine in &report.machines {
        if !console.is_json() && !machine.benchmarks.is_empty() {
            console.print(format_args!("\n{}", benchmarks::table(&machine.benchmarks)));
        }
        if !machine.left_out.is_empty() {
            let names = printable(&machine.left_out.join(", "));
            console.warning(format_args!("there was no time for {names}"));
        }
    }
    Ok(status)
}
