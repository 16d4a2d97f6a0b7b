//! `isogpu check`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use super::args::LikeArgs;
use super::compare::{OutputArgs, parse_tolerance};
use super::run::KernelArgs;
use super::{Console, Status};
use crate::error::{Error, ErrorKind, Result};
use crate::info::Backend;
use crate::io::{self, in_file};
use crate::parity::races::RaceBudget;
use crate::parity::render::printable;
use crate::parity::report::Finding;
use crate::parity::session::{Session, Settings};
use crate::parity::verdict::Verdict;
use crate::shader::cuda::{has_extension, names_cuda_c};
use crate::workload::case::{Case, Plan};
use crate::workload::suite;
use crate::workload::tolerance::Tolerance;

/// Run cases on every device, compare results and errors, and say why they differ
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  \
        isogpu check                                  # the built-in suite\n  \
        isogpu check scale.wgsl                       # on seeded values\n  \
        isogpu check scale.wgsl --threads 1000 --in data=x.npy --set factor=2.5\n  \
        isogpu check scale.cu --block 256 --allow-native    # and untouched, on each NVIDIA card\n  \
        isogpu check cases/ --remote 'ssh jetson isogpu' --html parity.html\n  \
        isogpu check sort.toml --repeat 500 --shrink",
    mut_arg("outputs", |arg| arg.value_name("NAME[=FILE]").value_parser(parse_output).help(
        "Compare this buffer, and with a file, save what the first device gave [default: all that the kernel writes]"
    )),
    mut_arg("allow_native", |arg| arg.help("Let twins and unchecked kernels run, and run CUDA kernels untouched too. No bounds check guards them"))
)]
pub(super) struct Args {
    /// Case files, folders of them, or .wgsl, .cu and .ptx kernels [default: the built-in suite]
    #[arg(value_name = "CASE.toml|DIR|KERNEL")]
    paths: Vec<PathBuf>,

    /// Run only the cases whose names contain this
    #[arg(long, value_name = "TEXT")]
    only: Vec<String>,

    /// Try each case under this many seeds, and stop at the first that fails
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    repeat: u32,

    /// Start from this seed, in place of each case's own
    #[arg(long, value_name = "N")]
    seed: Option<u32>,

    /// Reduce each case that fails, and save it as NAME.shrunk.toml
    #[arg(long)]
    shrink: bool,

    /// Let a case's CUDA C include files from outside its folder and the CUDA toolkit
    #[arg(long)]
    allow_outside_files: bool,

    /// Do not look for data races and missed barriers
    #[arg(long)]
    no_sanitize: bool,

    /// How long to look for them in each case [default: about a third of the time that the rest takes]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, conflicts_with = "no_sanitize")]
    sanitize_for: Option<Duration>,

    /// Use this device: cuda:0, vulkan:0, metal:0, dx12:0 or cpu [default: all]
    #[arg(long = "device", value_name = "D", help_heading = "Device")]
    devices: Vec<String>,

    /// Add the devices of the isogpu that this command starts, such as 'ssh jetson isogpu'
    #[arg(long = "remote", value_name = "COMMAND", help_heading = "Device")]
    remotes: Vec<String>,

    #[command(flatten)]
    like: LikeArgs,

    /// How long a device has for one case
    #[arg(long, value_name = "SECONDS", default_value = "120", value_parser = parse_seconds, help_heading = "Device")]
    deadline: Duration,

    /// Write a report, for `isogpu compare`
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    save: Option<PathBuf>,

    #[command(flatten)]
    files: OutputArgs,

    /// For a kernel's results: exact, or any of ulps=N, scaled_ulps=N, absolute=X and relative=X, with commas between
    #[arg(long, value_name = "BOUNDS", value_parser = parse_tolerance, help_heading = "Kernel")]
    tolerance: Option<Tolerance>,

    #[command(flatten)]
    kernel: KernelArgs,
}

pub(super) fn parse_seconds(text: &str) -> Result<Duration> {
    let seconds = text.parse().ok().filter(|it| (0.001..=1e9).contains(it));
    (seconds.map(Duration::from_secs_f64))
        .ok_or_else(|| Error::invalid_argument("expected a positive number of seconds"))
}

/// An empty path stands for none.
fn parse_output(text: &str) -> Result<(String, PathBuf)> {
    let (name, path) = text.split_once('=').unwrap_or((text, ""));
    Ok((name.trim().to_owned(), path.into()))
}

pub(super) fn run(args: Args, console: &Console) -> anyhow::Result<Status> {
    let devices = args.devices.iter().map(|name| name.parse());
    let mut settings = Settings {
        devices: devices.collect::<Result<_>>()?,
        remotes: args.remotes.clone(),
        like: args.like.profile()?,
        deadline: args.deadline,
        allow_native: args.kernel.allow_native,
        untouched: false,
        races: match args.sanitize_for {
            _ if args.no_sanitize => RaceBudget::None,
            Some(budget) => RaceBudget::Fixed(budget),
            None => RaceBudget::Proportionate,
        },
        saves: args.save.is_some(),
    };
    let cases = args.cases(console)?;
    settings.untouched = settings.allow_native && cases.iter().any(Case::has_cuda_kernel);
    let is_untouched = settings.untouched;
    args.files.check_writable()?;
    let outputs = Vec::from_iter(
        args.kernel
            .outputs
            .iter()
            .enumerate()
            .filter(|(_, it)| it.1 != Path::new("")),
    );
    args.save.iter().try_for_each(|it| io::check_writable(it))?;
    (outputs.iter()).try_for_each(|(_, it)| super::args::check_output(&it.1, console).map(drop))?;

    let bar = console.progress(cases.len() as u64 * u64::from(args.repeat));
    bar.set_message("probing the devices");
    let mut session = Session::open(settings)?;
    let mut devices = session.report.devices.iter().flat_map(|it| &it.info);
    let mut kernels = cases.iter().flat_map(|it| it.document.kernels.values());
    let has_cuda = devices.any(|it| it.id.backend() == Backend::Cuda);
    if is_untouched && !has_cuda {
        console.warning("there is no CUDA device, so no kernel runs untouched");
    }
    if kernels.any(|it| it.twin.is_some()) && !has_cuda {
        console.warning("there is no CUDA device, so no twin runs, and only the WGSL is compared");
    }
    session.probe()?;
    for (case, done) in cases.iter().zip(1..) {
        let name = &case.document.name;
        bar.set_message(printable(name));
        let hunted = session.hunt(case, args.repeat, &|| bar.inc(1));
        let (mut record, case, verdict) = hunted.map_err(|error| error.context(name))?;
        if verdict.has_failed() {
            bar.set_message(format!("finding out why {} failed", printable(name)));
            session.diagnose(&case, &mut record, &verdict)?;
        }
        if verdict.has_failed() && args.shrink {
            bar.set_message(format!("shrinking {}", printable(name)));
            let file = shrunk_file(name);
            session
                .shrink(&case, &record, &verdict)?
                .save(Path::new(&file))?;
            record
                .findings
                .push(Finding::new(Finding::REPRODUCE, args.command_for(&file)));
        }
        super::printed::show(&record, &session.report, console);
        session.report.cases.push(record);
        bar.set_position(done * u64::from(args.repeat));
    }
    drop(bar);
    let report = session.close();

    if let Some(path) = &args.save {
        report.save(path)?;
    }
    let verdict = Verdict {
        may_compare_nothing: args.save.is_some(),
        ..Verdict::new(&report)
    };
    for (at, (name, path)) in outputs {
        // A position stands for a name, which is that of the buffer that the case reads at the same place.
        let read = cases.iter().find_map(|it| it.buffer_read(at));
        let name = read
            .filter(|_| name.starts_with(|it: char| it.is_ascii_digit()))
            .unwrap_or(name);
        let reads = report
            .cases
            .iter()
            .flat_map(|it| &it.runs)
            .flat_map(|it| &it.reads);
        match reads
            .filter(|it| it.buffer == *name)
            .find_map(|it| it.values.as_ref())
        {
            Some(values) if verdict.failed() == 0 => io::write_array(path, values)?,
            _ => console.notice(format_args!("{} was not written", path.display())),
        }
    }
    Ok(args.files.deliver(&verdict, console)?)
}

impl Args {
    /// Every case, checked, so that a mistake in the last is found before the first runs.
    fn cases(&self, console: &Console) -> Result<Vec<Case>> {
        let has_kernel_options = self.kernel.describes_a_launch() || self.tolerance.is_some();
        if has_kernel_options && !self.paths.iter().any(|it| is_kernel(it)) {
            return Err(Error::invalid_argument(
                "the kernel options go with a .wgsl, .cu or .ptx file; a case has its own keys for them",
            ));
        }
        let mut cases = Vec::new();
        let mut admit = |mut case: Case| {
            let name = &case.document.name;
            if self.only.is_empty() || self.only.iter().any(|it| name.contains(it)) {
                case.document.seed = self.seed.unwrap_or(case.document.seed);
                Plan::new(&case, self.kernel.allow_native)?;
                cases.push(case);
            }
            Ok(())
        };
        if self.paths.is_empty() {
            suite::cases()?.into_iter().try_for_each(&mut admit)?;
        }
        for path in &self.paths {
            for file in if path.is_dir() {
                case_files(path)?
            } else {
                vec![path.clone()]
            } {
                let mut loaded = self.load(&file, console)?.into_iter();
                loaded.try_for_each(&mut admit).map_err(in_file(&file))?;
            }
        }
        match cases.is_empty() {
            true => Err(Error::invalid_argument(
                "no case has a name that --only matches",
            )),
            false => Ok(cases),
        }
    }

    fn load(&self, path: &Path, console: &Console) -> Result<Vec<Case>> {
        if !is_kernel(path) {
            let mut notices = Vec::new();
            let case = Case::load(path, self.allow_outside_files, &mut notices)?;
            notices.iter().for_each(|notice| console.notice(notice));
            return Ok(vec![case]);
        }
        let cases = self.kernel.cases(path, self.seed.unwrap_or(0), console)?;
        Ok(Vec::from_iter(
            cases.into_iter().map(|it| it.tolerating(self.tolerance)),
        ))
    }

    /// The command that runs `file` on the same devices.
    fn command_for(&self, file: &str) -> String {
        let like = self
            .like
            .like
            .iter()
            .map(|it| ("--like", it.display().to_string()));
        let options = (self.devices.iter().map(|it| ("--device", it.clone())))
            .chain(self.remotes.iter().map(|it| ("--remote", it.clone())))
            .chain(like);
        let options = options.map(|(option, value)| {
            match value
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || "-_:./".contains(it))
            {
                true => format!(" {option} {value}"),
                false => format!(" {option} '{}'", value.replace('\'', "'\\''")),
            }
        });
        let native = if self.kernel.allow_native {
            " --allow-native"
        } else {
            ""
        };
        let outside = if self.allow_outside_files {
            " --allow-outside-files"
        } else {
            ""
        };
        format!(
            "isogpu check {file}{}{native}{outside}",
            String::from_iter(options)
        )
    }
}

fn is_kernel(path: &Path) -> bool {
    ["wgsl", "wesl", "ptx"]
        .iter()
        .any(|it| has_extension(path, it))
        || names_cuda_c(path)
}

/// The `.toml` files in a folder, by name. Hidden ones, such as those that macOS leaves, are not cases.
fn case_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let unreadable = |error| {
        in_file(folder)(Error::new(
            ErrorKind::Io,
            format!("cannot read it: {error}"),
        ))
    };
    let mut files = Vec::new();
    for entry in folder.read_dir().map_err(unreadable)? {
        let entry = entry.map_err(unreadable)?;
        let (path, is_hidden) = (
            entry.path(),
            entry.file_name().as_encoded_bytes().starts_with(b"."),
        );
        files
            .extend((has_extension(&path, "toml") && path.is_file() && !is_hidden).then_some(path));
    }
    files.sort();
    match files.is_empty() {
        true => Err(in_file(folder)(Error::invalid_argument(
            "the folder has no .toml file",
        ))),
        false => Ok(files),
    }
}

/// A case chooses its own name, so nothing in that may lead out of the current folder.
fn shrunk_file(name: &str) -> String {
    let plain = name
        .chars()
        .map(|it| if it.is_ascii_alphanumeric() { it } else { '-' });
    format!(
        "{}.shrunk.toml",
        String::from_iter(plain.take(80)).trim_matches('-')
    )
}
