//! The command line. Each command is a module with `Args` and `run(args, console)`.

mod args;
mod bench;
mod check;
mod compare;
mod completions;
mod console;
mod cuda;
mod devices;
mod fft;
mod inspect;
mod printed;
mod propagate;
mod run;
mod selftest;
mod signals;
mod sort;
mod translate;
mod tune;
mod worker;

use std::ffi::OsString;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::error::{Error, ErrorKind};
use console::Console;

/// Portable GPU computing, with the same results and errors on CUDA, Vulkan, Metal, DX12 and the CPU
#[derive(Parser)]
#[command(
    name = "isogpu",
    version,
    max_term_width = 100,
    after_help = "Examples:\n  isogpu devices\n  isogpu check\n  isogpu sort keys.npy -o sorted.npy\n\n\
        Exit status: 0, all well; 1, the work ran and failed or differed; 2, the call or its input was wrong."
)]
struct Cli {
    /// Print the result, or the error, as JSON on standard output
    #[arg(long, global = true, display_order = 100)]
    json: bool,

    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Devices(devices::Args),
    Check(Box<check::Args>),
    Compare(compare::Args),
    Selftest(selftest::Args),
    Worker(worker::Args),
    Bench(bench::Args),
    Tune(tune::Args),
    Sort(sort::Args),
    Fft(fft::Args),
    Run(Box<run::Args>),
    Inspect(inspect::Args),
    Translate(translate::Args),
    Propagate(propagate::Args),
    Completions(completions::Args),
}

impl Command {
    fn run(self, console: &Console) -> anyhow::Result<Status> {
        match self {
            Self::Devices(args) => devices::run(args, console),
            Self::Check(args) => check::run(*args, console),
            Self::Compare(args) => compare::run(args, console),
            Self::Selftest(args) => selftest::run(args, console),
            Self::Worker(args) => worker::run(args, console),
            Self::Bench(args) => bench::run(args, console),
            Self::Tune(args) => tune::run(args, console),
            Self::Sort(args) => sort::run(args, console),
            Self::Fft(args) => fft::run(args, console),
            Self::Run(args) => run::run(*args, console),
            Self::Inspect(args) => inspect::run(args, console),
            Self::Translate(args) => translate::run(args, console),
            Self::Propagate(args) => propagate::run(args, console),
            Self::Completions(args) => completions::run(args, console),
        }
    }
}

/// The process's exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Success = 0,
    /// The work ran, and failed or differed.
    Failure = 1,
    /// The call or its input was wrong.
    Misuse = 2,
    /// Ctrl-C. Another signal has its own number in place of this.
    Interrupted = 130,
}

impl Status {
    fn of(error: &Error) -> Self {
        use ErrorKind::*;
        match error.kind() {
            Io if error.text("stage") == Some("writing") => Self::Failure,
            NoDevice | InvalidArgument | WrongDevice | LimitExceeded | MissingFeature
            | InvalidKernel | Unsupported | InvalidBinding | Io | InvalidFile => Self::Misuse,
            OutOfMemory | KernelRejected | OutOfBounds | MisalignedAccess | UninitializedRead
            | DataRace | DivergentBarrier | AssertionFailed | DeviceLost | Diverged | Internal => {
                Self::Failure
            }
            Interrupted => Self::Interrupted,
        }
    }
}

/// The whole of the `isogpu` binary. It is here to reach the crate's private modules, and is not API.
pub fn cli_main() -> ExitCode {
    quieten_wayland();
    ExitCode::from(run(std::env::args_os().collect()))
}

/// As [`cli_main`], inside another program. `launcher` is the command that starts this again.
pub fn cli_embedded(launcher: Vec<OsString>, arguments: Vec<OsString>) -> u8 {
    crate::parity::process::Launcher::set_local(launcher);
    run(arguments)
}

fn run(arguments: Vec<OsString>) -> u8 {
    let status = match Cli::try_parse_from(&arguments) {
        Ok(cli) => {
            let console = Console::new(cli.json);
            signals::install(console.clone());
            let outcome = cli.command.run(&console).map_err(typed);
            match outcome.and_then(|status| console.finish().map(|()| status)) {
                Ok(status) => status,
                Err(error) => {
                    console.error(&error);
                    Status::of(&error)
                }
            }
        }
        Err(refusal) => report_usage(&refusal, &arguments),
    };
    match status {
        Status::Interrupted => signals::exit_status(),
        other => other as u8,
    }
}

/// Mesa asks Wayland which GPU has the screen, and with this unset Wayland prints "error: XDG_RUNTIME_DIR…".
fn quieten_wayland() {
    let folder = std::env::var_os("XDG_RUNTIME_DIR").unwrap_or_default();
    if cfg!(target_os = "linux") && !std::path::Path::new(&folder).is_absolute() {
        // SAFETY: this is the first thing that the process does, so it has no other thread.
        // Nothing can be found or made under this path, so the answer is the same, without the noise.
        unsafe { std::env::set_var("XDG_RUNTIME_DIR", "/dev/null") };
    }
}

/// The library's error behind `error`, under whatever context a command put around it.
fn typed(error: anyhow::Error) -> Error {
    let Some(cause) = error.downcast_ref::<Error>() else {
        let kind = match error.is::<std::io::Error>() {
            true => ErrorKind::Io,
            false => ErrorKind::InvalidArgument,
        };
        return Error::new(kind, format!("{error:#}"));
    };
    let contexts = error.chain().rev().skip(1);
    contexts.fold(cause.clone(), |cause, context| cause.context(context))
}

/// Prints clap's help, version or complaint.
fn report_usage(refusal: &clap::Error, arguments: &[OsString]) -> Status {
    let is_error = refusal.use_stderr();
    if is_error && arguments.iter().any(|argument| argument == "--json") {
        let text = refusal.render().to_string();
        let complaint = text.split("\n\nUsage:").next().unwrap_or_default();
        let complaint = complaint.split("\n\nFor more").next().unwrap_or_default();
        let message = complaint.trim_start_matches("error: ").trim();
        Console::new(true).error(&Error::invalid_argument(message));
    } else if is_error
        && arguments
            .iter()
            .any(|it| !console::is_plain(&it.to_string_lossy()))
    {
        // The complaint quotes an argument, which a wildcard may have taken from a file's name.
        let text = refusal.render().to_string();
        Console::new(false).error(&Error::invalid_argument(text.trim_start_matches("error: ")));
    } else {
        let _ = refusal.print();
    }
    match is_error {
        true => Status::Misuse,
        false => Status::Success,
    }
}
