//! Standard output for results, standard error for progress and notices.
//!
//! Text may hold colour codes: they are taken out for a pipe and under `NO_COLOR`. Nothing here
//! panics on a closed pipe, as `println!` does. When an output file goes to standard output, the
//! result goes to standard error.

use std::fmt::Display;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, OnceLock};

use clap::builder::styling::{AnsiColor, Style};
use indicatif::{MultiProgress, ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

use crate::error::{Error, ErrorKind, Result};
use crate::parity::render::printable;

pub(super) const BOLD: Style = Style::new().bold();
pub(super) const DIM: Style = Style::new().dimmed();
const ERROR: Style = AnsiColor::Red.on_default().bold();
const WARNING: Style = AnsiColor::Yellow.on_default().bold();

#[derive(Clone)]
pub(super) struct Console {
    json: bool,
    bars: MultiProgress,
    /// The first reason that standard output could not be written.
    failure: Arc<OnceLock<String>>,
}

impl Console {
    pub(super) fn new(json: bool) -> Self {
        Self {
            json,
            bars: MultiProgress::new(),
            failure: Arc::default(),
        }
    }

    pub(super) fn is_json(&self) -> bool {
        self.json
    }

    /// Prints the command's result: `value` under `--json`, and else `text`.
    pub(super) fn result<T: Display>(&self, value: &impl Serialize, text: impl FnOnce() -> T) {
        if !self.json {
            return self.print(text().to_string().trim_end_matches('\n'));
        }
        match serde_json::to_string_pretty(value) {
            Ok(json) => self.print(escape_json(&json)),
            Err(cause) => drop(self.failure.set(cause.to_string())),
        }
    }

    /// Prints a line on standard output, whatever `--json` says.
    pub(super) fn print(&self, text: impl Display) {
        let line = keeping_styles(&text.to_string()) + "\n";
        self.keep_failure(|| match crate::io::is_standard_output_taken() {
            true => anstream::stderr().write_all(line.as_bytes()),
            false => anstream::stdout().write_all(line.as_bytes()),
        });
    }

    /// Prints exactly these bytes on standard output.
    pub(super) fn print_bytes(&self, bytes: &[u8]) {
        self.keep_failure(|| io::stdout().write_all(bytes));
    }

    /// Tells the user of something that was decided for them.
    pub(super) fn notice(&self, text: impl Display) {
        self.remark(BOLD, "note", text);
    }

    /// Tells the user that the result may not be what they want.
    pub(super) fn warning(&self, text: impl Display) {
        self.remark(WARNING, "warning", text);
    }

    pub(super) fn error(&self, error: &Error) {
        let _ = self.bars.clear();
        // Or a bar that is still alive, as at Ctrl-C, would be drawn again under the error.
        (self.bars).set_draw_target(indicatif::ProgressDrawTarget::hidden());
        if self.json {
            self.result(&serde_json::json!({ "error": error }), String::new);
        }
        self.remark(ERROR, "error", error);
    }

    /// A bar of `total` steps with the time left. It shows only on a terminal, and goes when dropped.
    pub(super) fn progress(&self, total: u64) -> ProgressBar {
        let style = ProgressStyle::with_template("{bar:30} {pos}/{len}, {eta} left  {wide_msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar());
        let bar = ProgressBar::new(total).with_style(style);
        self.bars.add(bar.with_finish(ProgressFinish::AndClear))
    }

    /// Fails if some of the result could not be written, as to a full disk.
    pub(super) fn finish(&self) -> Result<()> {
        self.keep_failure(|| io::stdout().flush());
        self.failure.get().map_or(Ok(()), |cause| {
            let message = format!("cannot write standard output: {cause}");
            Err(Error::new(ErrorKind::Io, message).with("stage", "writing"))
        })
    }

    fn remark(&self, style: Style, label: &str, text: impl Display) {
        // It may quote a file that somebody else wrote.
        let text =
            Vec::from_iter(text.to_string().replace('\t', " ").lines().map(printable)).join("\n");
        let line = format!("{style}{label}:{style:#} {text}\n");
        let _ = (self.bars).suspend(|| anstream::stderr().write_all(line.as_bytes()));
    }

    /// A reader that has closed its pipe wants no more, which is not a failure.
    fn keep_failure(&self, write: impl FnOnce() -> io::Result<()>) {
        if let Err(cause) = self.bars.suspend(write)
            && cause.kind() != io::ErrorKind::BrokenPipe
        {
            let _ = self.failure.set(cause.to_string());
        }
    }
}

/// A file's name, safe to print.
pub(super) fn shown(path: &Path) -> String {
    printable(&path.display().to_string())
}

pub(super) fn is_plain(text: &str) -> bool {
    printable(text) == text
}

/// Spells out all that could drive a terminal or reorder text, but for line breaks, tabs and our own styles.
fn keeping_styles(text: &str) -> String {
    const KEPT: [&str; 9] = [
        "\n", "\t", "\x1b[0m", "\x1b[1m", "\x1b[2m", "\x1b[31m", "\x1b[32m", "\x1b[33m", "\x1b[36m",
    ];
    let (mut shown, mut rest) = (String::with_capacity(text.len()), text);
    while let Some(at) = rest.find(['\n', '\t', '\x1b']) {
        let kept = KEPT.into_iter().find(|it| rest[at..].starts_with(it));
        let end = if kept.is_some() { at } else { at + 1 };
        shown += &printable(&rest[..end]);
        shown += kept.unwrap_or_default();
        rest = &rest[end + kept.map_or(0, str::len)..];
    }
    shown + &printable(rest)
}

/// JSON itself escapes only the first 32 characters. This escapes the rest, and parses as the same value.
fn escape_json(json: &str) -> String {
    let mut escaped = String::with_capacity(json.len());
    for character in json.chars() {
        match character < '\x7f' || is_plain(character.encode_utf8(&mut [0; 4])) {
            true => escaped.push(character),
            false => escaped += &format!("\\u{:04x}", u32::from(character)),
        }
    }
    escaped
}
