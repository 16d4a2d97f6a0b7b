//! `isogpu completions`.

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Cli, Console, Status};

/// Print a script that completes isogpu's commands in a shell
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    isogpu completions bash > ~/.local/share/bash-completion/completions/isogpu\n  \
    isogpu completions powershell >> $PROFILE")]
pub(super) struct Args {
    /// The shell
    shell: Shell,
}

pub(super) fn run(args: Args, console: &Console) -> anyhow::Result<Status> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "isogpu", &mut script);
    let script = String::from_utf8_lossy(&script);
    let json = serde_json::json!({ "shell": args.shell.to_string(), "script": script });
    console.result(&json, || &script);
    Ok(Status::Success)
}
