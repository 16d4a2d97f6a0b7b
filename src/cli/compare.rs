//! `isogpu compare`, and the outputs that it shares with `check`.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::args::InputArgs;
use super::{Console, Status};
use crate::error::{Error, Result};
use crate::io;
use crate::parity::report::{Finding, Record, Report};
use crate::parity::verdict::Verdict;
use crate::parity::{dumps, render, speed};
use crate::workload::tolerance::Tolerance;

/// Compare the reports that `check --save` wrote, or arrays that any program wrote
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    isogpu compare desktop.report jetson.report --html parity.html\n  \
    isogpu compare desktop.npy jetson.npy --tolerance relative=1e-6\n  \
    isogpu compare dumps/desktop dumps/jetson")]
pub(super) struct Args {
    /// Two or more reports; or array files, .npz archives and folders of them
    #[arg(required = true, num_args = 2.., value_name = "REPORT|FILE|DIR")]
    paths: Vec<PathBuf>,

    /// Compare only the cases or arrays whose names contain this
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,

    /// Match the cases of reports by name, even if their kernels or data were edited
    #[arg(long)]
    by_name: bool,

    /// For arrays: exact, or any of ulps=N, scaled_ulps=N, absolute=X and relative=X, with commas between [default: 4 ULPs for floats]
    #[arg(long, value_name = "BOUNDS", value_parser = parse_tolerance)]
    tolerance: Option<Tolerance>,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    outputs: OutputArgs,
}

pub(super) fn parse_tolerance(text: &str) -> Result<Tolerance> {
    let bounds = if text == "exact" { "" } else { text };
    let tolerance: Tolerance = toml::from_str(&bounds.replace(',', "\n"))
        .map_err(|error| Error::invalid_argument(error.message()))?;
    (tolerance.is_valid().then_some(tolerance))
        .ok_or_else(|| Error::invalid_argument("a tolerance is finite, and not negative"))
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
    let options = args.input.options();
    let has_array_options = args.tolerance.is_some()
        || options.dtype.is_some()
        || options.shape.is_some()
        || args.input.table != Default::default();
    // A name that tells nothing, such as a pipe's, is a report's unless the options are for arrays.
    let holds_arrays =
        |path: &PathBuf| path.is_dir() || io::names_array(path) || io::split_member(path).is_some();
    let report = args.paths.iter().find(|it| Report::is_at(it));
    let arrays = args
        .paths
        .iter()
        .find(|it| holds_arrays(it) && !Report::is_at(it));
    let refuse = |message: String| Err(Error::invalid_argument(message).into());
    match (report, arrays) {
        (Some(report), Some(arrays)) => refuse(format!(
            "{} is a report, and {} is not",
            report.display(),
            arrays.display()
        )),
        (Some(_), None) if has_array_options => {
            refuse("those options go with arrays; a report has its cases' tolerances".to_owned())
        }
        (None, _) if arrays.is_some() || has_array_options => compare_arrays(&args, console),
        _ => compare_reports(&args, console),
    }
}

impl Args {
    fn wants(&self, name: &str) -> bool {
        self.only.is_empty() || self.only.iter().any(|it| name.contains(it))
    }
}

fn compare_arrays(args: &Args, console: &Console) -> anyhow::Result<Status> {
    let sides = args
        .paths
        .iter()
        .map(|it| (it.as_path(), it.display().to_string()));
    let request = dumps::Request {
        sides: sides.collect(),
        options: args.input.options(),
        tolerance: args.tolerance,
        is_wanted: &|name| args.wants(name),
    };
    let comparison = request.compare()?;
    (comparison.notices.iter()).for_each(|it| console.notice(render::printable(it)));
    let verdict = Verdict {
        report: &comparison.report,
        cases: comparison.cases,
        unmatched: comparison.unmatched,
        may_compare_nothing: false,
    };
    Ok(args.outputs.deliver(&verdict, console)?)
}

fn compare_reports(args: &Args, console: &Console) -> anyhow::Result<Status> {
    let origins = origins(&args.paths);
    let mut joined = Report::default();
    let key: fn(&Record) -> &String = match args.by_name {
        true => |case| &case.name,
        false => |case| &case.fingerprint,
    };
    // For each device, the report that it came from.
    let mut sources = Vec::new();
    for (at, path) in args.paths.iter().enumerate() {
        joined.absorb(Report::open(path)?, &origins[at], key);
        sources.resize(joined.devices.len(), at);
    }

    joined.cases.retain(|case| args.wants(&case.name));
    let mut namesakes = BTreeMap::<String, usize>::new();
    (joined.cases.iter()).for_each(|case| *namesakes.entry(case.name.clone()).or_default() += 1);
    let mut unmatched = Vec::new();
    joined.cases.retain(|case| {
        let present = BTreeSet::from_iter(case.runs.iter().map(|run| sources[run.device]));
        if present.len() < origins.len() {
            let names = Vec::from_iter(present.iter().map(|&it| origins[it].as_str())).join(", ");
            let hint = match namesakes[&case.name] {
                1 => "",
                _ if args.by_name => "",
                _ => "; another case has its name, but other steps, kernels, data or seed, and --by-name compares the two",
            };
            unmatched.push(format!(
                "{} ({}) is only in {names}{hint}",
                case.name, case.fingerprint
            ));
        }
        present.len() > 1
    });
    for case in &mut joined.cases {
        let slower = speed::slower_steps(case, &joined.devices, &sources);
        (case.findings).extend(slower.into_iter().map(|text| Finding::new("slower", text)));
    }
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
