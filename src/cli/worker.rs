//! `isogpu worker`.

use super::{Console, Status};

/// Run cases for `isogpu check`, over standard input and output
#[derive(clap::Args)]
#[command(
    hide = true,
    after_help = "Example:\n  isogpu check --remote 'ssh jetson isogpu'    # starts it there"
)]
pub(super) struct Args {}

pub(super) fn run(_args: Args, _console: &Console) -> anyhow::Result<Status> {
    crate::parity::worker::serve()?;
    Ok(Status::Success)
}
