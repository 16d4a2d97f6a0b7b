//! Starts workers, and holds them to a deadline.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, BufWriter, Read};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use super::frame::{self, Arrays, Reader};
use super::report::Stop;
use super::worker::{REPLY, REQUEST, Reply, Request};
use crate::error::{Error, ErrorKind, Result};

/// How long a worker has to end by itself, once its input has closed.
const GRACE: Duration = Duration::from_secs(3);
const LAST_LINES: usize = 4;
const MAX_LINE_BYTES: u64 = 400;

/// A command that starts isogpu, here or elsewhere.
#[derive(Clone, Debug)]
pub(crate) struct Launcher(Vec<OsString>);

/// Set where this process's own file is not isogpu's, but an interpreter's.
static EMBEDDED: std::sync::OnceLock<Launcher> = std::sync::OnceLock::new();

impl Launcher {
    pub fn set_local(words: Vec<OsString>) {
        if !words.is_empty() {
            EMBEDDED.get_or_init(|| Self(words));
        }
    }

    /// Takes isogpu's arguments next.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.0[0]);
        command.args(&self.0[1..]);
        command
    }

    pub fn local() -> Result<Self> {
        if let Some(embedded) = EMBEDDED.get() {
            return Ok(embedded.clone());
        }
        let path = std::env::current_exe().map_err(|it| {
            Error::new(
                ErrorKind::Io,
                format!("cannot find isogpu's own file: {it}"),
            )
        })?;
        Ok(Self(vec![path.into()]))
    }

    /// Splits at spaces outside quotes. No shell is involved, and a backslash is an ordinary character.
    pub fn remote(command: &str) -> Result<Self> {
        let (mut words, mut word, mut quote) = (Vec::new(), None::<String>, None);
        for character in command.chars() {
            match (quote, character) {
                (None, '"' | '\'') => {
                    word.get_or_insert_default();
                    quote = Some(character);
                }
                (Some(open), _) if open == character => quote = None,
                (None, _) if character.is_whitespace() => words.extend(word.take()),
                _ => word.get_or_insert_default().push(character),
            }
        }
        words.extend(word);
        match words.is_empty() || quote.is_some() {
            true => Err(Error::invalid_argument(
                "the command is empty, or has an open quote",
            )),
            false => Ok(Self(words.into_iter().map(Into::into).collect())),
        }
    }
}

pub(super) struct Worker {
    child: Child,
    /// Dropping it closes the worker's input.
    requests: Option<Sender<(Request, Arrays)>>,
    replies: Receiver<Result<(Reply, Arrays)>>,
    /// The end of its standard error, and the thread that gathers that.
    last_words: (Arc<Mutex<Vec<String>>>, JoinHandle<()>),
}

impl Worker {
    /// Each pipe has a thread, so that a worker which stops reading or writing cannot outlast a deadline.
    pub fn start(launcher: &Launcher) -> Result<Self, Stop> {
        let cannot_start = |why: &dyn std::fmt::Display| {
            Stop::Crashed(format!("cannot start `{}`: {why}", launcher.0[0].display()))
        };
        let mut command = launcher.command();
        command
            .arg("worker")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| cannot_start(&error))?;
        let (Some(stdin), Some(stdout), Some(stderr)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(cannot_start(&"it has no pipes"));
        };

        let (requests, outbox) = mpsc::channel::<(Request, Arrays)>();
        std::thread::spawn(move || {
            let mut stdin = BufWriter::new(stdin);
            (outbox.iter()).try_for_each(|(request, arrays)| {
                frame::write(&mut stdin, REQUEST, &request, &arrays)
            })
        });
        let (inbox, replies) = mpsc::sync_channel(1);
        std::thread::spawn(move || {
            let mut reader = Reader::new(BufReader::new(stdout), None);
            while !reader.is_at_end() && inbox.send(reader.read(REPLY)).is_ok() {}
        });
        let lines = Arc::new(Mutex::new(Vec::new()));
        let kept = Arc::clone(&lines);
        let gatherer = std::thread::spawn(move || keep_last_lines(stderr, &kept));
        Ok(Self {
            child,
            requests: Some(requests),
            replies,
            last_words: (lines, gatherer),
        })
    }

    /// After a failure the worker is of no more use.
    pub fn ask(
        &mut self,
        request: Request,
        arrays: Arrays,
        deadline: Duration,
    ) -> Result<(Reply, Arrays), Stop> {
        if let Some(requests) = &self.requests {
            // If the worker has gone, the want of a reply says so.
            let _ = requests.send((request, arrays));
        }
        match self.replies.recv_timeout(deadline) {
            Ok(Ok(reply)) => Ok(reply),
            Ok(Err(error)) if error.number("cut_at").is_none() => Err(Stop::Crashed(format!(
                "the worker's reply is unreadable: {error}"
            ))),
            Err(RecvTimeoutError::Timeout) => {
                let _ = self.child.kill();
                let seconds = deadline.as_secs_f64();
                Err(Stop::TimedOut(format!("no answer within {seconds} s")))
            }
            _ => Err(Stop::Crashed(self.obituary())),
        }
    }

    fn obituary(&mut self) -> String {
        let status = self
            .end()
            .map_or("it hung up".to_owned(), |it| it.to_string());
        wait_for(|| self.last_words.1.is_finished().then_some(()));
        match self.last_words.0.lock().join(" ") {
            words if words.is_empty() => format!("the worker ended ({status})"),
            words => format!("the worker ended ({status}): {words}"),
        }
    }

    /// Never waits without a limit, since a process that is stuck in a driver cannot even be killed.
    fn end(&mut self) -> Option<std::process::ExitStatus> {
        self.requests = None;
        let status = wait_for(|| self.child.try_wait().ok().flatten());
        if status.is_none() && self.child.kill().is_ok() {
            wait_for(|| self.child.try_wait().ok().flatten());
        }
        status
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        self.end();
    }
}

fn wait_for<T>(mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        match poll() {
            None if start.elapsed() < GRACE => std::thread::sleep(Duration::from_millis(2)),
            found => return found,
        }
    }
}

fn keep_last_lines(source: impl Read, lines: &Mutex<Vec<String>>) {
    let mut source = BufReader::new(source);
    let mut line = Vec::new();
    while let Ok(1..) = (&mut source)
        .take(MAX_LINE_BYTES)
        .read_until(b'\n', &mut line)
    {
        let mut lines = lines.lock();
        lines.push(String::from_utf8_lossy(&line).trim().to_owned());
        if lines.len() > LAST_LINES {
            lines.remove(0);
        }
        line.clear();
    }
}
