//! Ctrl-C, SIGTERM and SIGHUP. Each ends the process at once, unless a command has asked for time.

use std::sync::atomic::{AtomicBool, AtomicU8, Ordering};
use std::time::{Duration, Instant};

use super::Console;
use crate::error::{Error, ErrorKind};

const SIGINT: u8 = 2;
/// `timeout`, and a terminal that closes, send their signal twice. That is not impatience.
const ECHO: Duration = Duration::from_secs(1);

static LAST: AtomicU8 = AtomicU8::new(SIGINT);
static IS_DEFERRED: AtomicBool = AtomicBool::new(false);
static IS_REQUESTED: AtomicBool = AtomicBool::new(false);

/// What a shell reports for a process that the last signal ended.
pub(super) fn exit_status() -> u8 {
    128 + LAST.load(Ordering::SeqCst)
}

/// Outputs are staged, so when a signal ends the process the old files stay whole.
pub(super) fn install(console: Console) {
    let mut first: Option<Instant> = None;
    let handler = move |number| {
        LAST.store(number, Ordering::SeqCst);
        if IS_DEFERRED.load(Ordering::SeqCst)
            && first.get_or_insert_with(Instant::now).elapsed() < ECHO
        {
            if !IS_REQUESTED.swap(true, Ordering::SeqCst) {
                console.notice("stopping at a checkpoint; a second Ctrl-C stops at once");
            }
            return;
        }
        crate::io::discard_unfinished_and_exit(|| {
            console.error(&Error::new(ErrorKind::Interrupted, "interrupted"));
            exit_status().into()
        })
    };
    // Without the handler a signal still ends the process, and only leaves a temporary file behind.
    let _ = listen(handler);
}

#[cfg(unix)]
fn listen(mut handler: impl FnMut(u8) + Send + 'static) -> std::io::Result<()> {
    let is_ignored = |number| {
        // SAFETY: `sigaction` is plain data, and with no new action the call only fills it in.
        unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(number, std::ptr::null(), &mut action);
            action.sa_sigaction == libc::SIG_IGN
        }
    };
    // `nohup` is obeyed. A script's background job ignores SIGINT too, and is yet expected to heed `kill -INT`.
    let heeded = [libc::SIGHUP, libc::SIGTERM].into_iter();
    let heeded = heeded.filter(|&it| !is_ignored(it)).chain([libc::SIGINT]);
    let mut signals = signal_hook::iterator::Signals::new(heeded)?;
    let thread = std::thread::Builder::new().name("signals".into());
    thread.spawn(move || signals.forever().for_each(|it| handler(it as u8)))?;
    Ok(())
}

#[cfg(not(unix))]
fn listen(mut handler: impl FnMut(u8) + Send + 'static) -> Result<(), ctrlc::Error> {
    ctrlc::set_handler(move || handler(SIGINT))
}

/// While it lives, a first signal only asks the command to stop.
pub(super) struct Deferral(());

impl Deferral {
    pub fn new() -> Self {
        IS_DEFERRED.store(true, Ordering::SeqCst);
        Self(())
    }

    pub fn is_stop_requested(&self) -> bool {
        IS_REQUESTED.load(Ordering::SeqCst)
    }
}

impl Drop for Deferral {
    fn drop(&mut self) {
        IS_DEFERRED.store(false, Ordering::SeqCst);
    }
}
