//! `isogpu compare`, and the outputs that it shares with `check`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::{Console, Status};
use crate::error::Result;
use crate::io;
use crate::parity::render;
use crate::parity::report::{Record, Report};
use crate::parity::verdict::Verdict;

/// Compare the reports that `check --save` wrote on several machines
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  isogpu compare desktop.report jetson.report --html parity.html"
)]
pub(super) struct Args {
    /// Two or more reports
    #[arg(required = true, num_args = 2.., value_name = "REPORT")]
    reports: Vec<PathBuf>,

    /// Match the cases of reports by name, even if their kernels or data were edited
    #[arg(long)]
    by_name: bool,

    #[command(flatten)]
    outputs: OutputArgs,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub(super) struct OutputArgs {
    /// Write one page with the table, plots of the errors, and the machines side by side
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,

    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

impl OutputArgs {
    pub(super) fn check_writable(&self) -> Result<()> {
        (self.html.iter().chain(&self.junit)).try_for_each(|path| io::check_writable(path))
    }

    pub(super) fn deliver(&self, verdict: &Verdict<'_>, console: &Console) -> Result<Status> {
        if let Some(path) = &self.html {
            io::write_file(path, |file| {
                file.write_all(render::html(verdict).as_bytes())
            })?;
        }
        if let Some(path) = &self.junit {
            io::write_file(path, |file| {
                file.write_all(render::junit(verdict).as_bytes())
            })?;
        }
        let json = console.is_json().then(|| render::json(verdict));
        console.result(&json, || render::terminal(verdict));
        Ok(match verdict.is_success() {
            true => Status::Success,
            false => Status::Failure,
        })
    }
}

pub(super) fn run(args: Args, console: &Console) -> anyhow::Result<Status> {
    args.outputs.check_writable()?;
    let origins = origins(&args.reports);
    let mut joined = Report::default();
    let key: fn(&Record) -> &String = match args.by_name {
        true => |case| &case.name,
        false => |case| &case.fingerprint,
    };
    // For each device, the report that it came from.
    let mut sources = Vec::new();
    for (at, path) in args.reports.iter().enumerate() {
        joined.absorb(Report::open(path)?, &origins[at], key);
        sources.resize(joined.devices.len(), at);
    }

    let mut namesakes = BTreeMap::<String, usize>::new();
    (joined.cases.iter()).for_each(|case| *namesakes.entry(case.name.clone()).or_default() += 1);
    let mut unmatched = Vec::new();
    joined.cases.retain(|case| {
        let present = BTreeSet::from_iter(case.runs.iter().map(|run| sources[run.device]));
        if present.len() < origins.len() {
            let names = Vec::from_iter(present.iter().map(|&it| origins[it].as_str())).join(", ");
            let hint = match namesakes[&case.name] {
                1 => "",
                _ => "; another case has its name, but other steps, kernels, data or seed, and --by-name compares the two",
            };
            unmatched.push(format!(
                "{} ({}) is only in {names}{hint}",
                case.name, case.fingerprint
            ));
        }
        present.len() > 1
    });
    let verdict = Verdict {
        unmatched,
        ..Verdict::new(&joined)
    };
    Ok(args.outputs.deliver(&verdict, console)?)
}

/// Each file's stem, with its number where another has the same.
fn origins(paths: &[PathBuf]) -> Vec<String> {
    let stems = Vec::from_iter(paths.iter().map(|it| it.file_stem().unwrap_or_default()));
    let names = stems.iter().zip(1..).map(|(stem, number)| {
        match stems.iter().filter(|&other| other == stem).count() {
            1 => stem.display().to_string(),
            _ => format!("{}#{number}", stem.display()),
        }
    });
    names.collect()
}
