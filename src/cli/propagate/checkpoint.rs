//! Where a run keeps its checkpoint, and what becomes of the one that an earlier run left.

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::super::Console;
use super::super::check::parse_seconds;
use super::super::signals::Deferral;
use crate::io;
use crate::propagate::{Outcome, Progress, Propagation, Run, is_in_use};
use crate::{Device, Error, ErrorKind, Result};

#[derive(clap::Args)]
pub(super) struct CheckpointArgs {
    /// Go on from the checkpoint that a stopped or killed run left, or else start from the input
    #[arg(long, help_heading = "Long runs")]
    resume: bool,

    /// Where to keep the checkpoint until the result is saved [default: OUT.checkpoint]
    #[arg(long, value_name = "FILE", help_heading = "Long runs")]
    checkpoint: Option<PathBuf>,

    /// The time between checkpoints [default: 3, or more where they would take over 2% of the time]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, help_heading = "Long runs")]
    checkpoint_every: Option<Duration>,
}

/// A run, and the file that it keeps its checkpoint in.
pub(super) struct KeptRun {
    run: Run,
    path: Option<PathBuf>,
    /// Whether the file has fallen behind, or was never made.
    has_failed: bool,
}

impl CheckpointArgs {
    /// None if the output is a pipe or a device, and no other place is given.
    pub fn path(&self, output: &Path) -> Option<PathBuf> {
        let beside = || with_suffix(output, ".checkpoint");
        (self.checkpoint.clone()).or_else(|| (!io::is_stream(output)).then(beside))
    }

    pub fn start(&self, job: &Propagation, output: &Path, console: &Console) -> Result<KeptRun> {
        let (mut run, path) = (job.start(), self.path(output));
        if let Some(interval) = self.checkpoint_every {
            run = run.checkpoint_every(interval);
        }
        if let Some(path) = &path {
            self.make_way(path, console).map_err(io::in_file(path))?;
            run = run.checkpoint_file(path)?;
            if self.resume && run.checkpoint().distance == 0.0 {
                let path = path.display();
                console.notice(format_args!(
                    "no checkpoint is in {path}; starting from the input"
                ));
            }
        } else if self.resume {
            let message = "--resume needs --checkpoint, since the output is not a file";
            return Err(Error::invalid_argument(message));
        }
        Ok(KeptRun {
            run,
            path,
            has_failed: false,
        })
    }

    /// A forgotten `--resume` must not cost the hours in a checkpoint.
    fn make_way(&self, path: &Path, console: &Console) -> Result<()> {
        if self.checkpoint.is_some() {
            if io::is_stream(path) {
                return Err(Error::invalid_argument("a checkpoint needs a regular file"));
            }
            io::check_writable(path)?;
        }
        if is_in_use(path) {
            return Err(Error::new(ErrorKind::Io, "another run is using it"));
        }
        if self.resume || !path.exists() {
            return Ok(());
        }
        if self.checkpoint.is_some() {
            let message = "it exists; add --resume to go on from it, or delete it";
            return Err(Error::invalid_argument(message));
        }
        let mut names = (1..u32::MAX).map(|number| with_suffix(path, &format!(".{number}")));
        let aside = names.find(|name| !name.exists()).unwrap_or_default();
        std::fs::rename(path, &aside)
            .map_err(|cause| Error::new(ErrorKind::Io, format!("cannot move it aside: {cause}")))?;
        console.warning(format_args!(
            "starting from the input; to go on from where the last run stopped, add --resume --checkpoint {}, or else delete that file",
            aside.display()
        ));
        Ok(())
    }
}

impl KeptRun {
    pub fn checkpoint(&self) -> Progress {
        self.run.checkpoint()
    }

    /// Runs to the end of the fibre, or after a signal to a checkpoint.
    pub fn resume(
        &mut self,
        gpu: &Device,
        console: &Console,
        show: impl Fn(Progress),
    ) -> Result<Outcome> {
        let mut deferral = None;
        loop {
            let path = self.path.as_ref().filter(|_| !self.has_failed);
            let outcome = self.run.resume(gpu, |progress| {
                show(progress);
                // Until the first step is done, a signal has nothing to wait for.
                match path.is_some()
                    && deferral
                        .get_or_insert_with(Deferral::new)
                        .is_stop_requested()
                {
                    true => ControlFlow::Break(()),
                    false => ControlFlow::Continue(()),
                }
            });
            let (Err(error), Some(path)) = (&outcome, path) else {
                return outcome;
            };
            match error.kind() {
                ErrorKind::Io => console.warning(format_args!("{error}; going on without it")),
                ErrorKind::Interrupted => {
                    let path = path.display().to_string();
                    let message = format!("{error}; add --resume to go on from {path}");
                    return Err(Error::new(error.kind(), message).with("checkpoint", path));
                }
                ErrorKind::Diverged => {
                    self.discard();
                    return outcome;
                }
                _ => return outcome,
            }
            self.has_failed = true;
            if deferral.take().is_some_and(|it| it.is_stop_requested()) {
                return Err(Error::new(ErrorKind::Interrupted, "interrupted"));
            }
        }
    }

    /// Removes the checkpoint, which has no more use.
    pub fn discard(&self) {
        if let Some(path) = self
            .path
            .as_ref()
            .filter(|path| !self.has_failed || !is_in_use(path))
        {
            // A short run never made one.
            let _ = std::fs::remove_file(path);
        }
    }
}

fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}
