//! Compile errors that show the line at fault.

use std::fmt::Write;

use naga::Span;

use super::Source;
use crate::error::{Error, ErrorKind};

/// How much of a long line is shown on each side of the place at fault, in characters.
const CONTEXT: usize = 80;

/// What goes before the first line to turn on the types that naga keeps behind directives of its own.
pub(super) const EXTRA_TYPES: &str = "enable wgpu_f64, wgpu_int16;";

impl Source {
    /// The line, counted from 1, on which `span` starts.
    pub fn line(&self, span: Span) -> u32 {
        let start = span.to_range().map_or(0, |range| range.start);
        let before = &self.text.as_bytes()[..start.min(self.text.len())];
        1 + before.iter().filter(|&&byte| byte == b'\n').count() as u32
    }

    /// An error that names the file and, where `span` is known, quotes its line.
    pub fn error(&self, kind: ErrorKind, span: Span, message: &str) -> Error {
        self.annotated_error(kind, message, &[(span, "")], &[])
    }

    /// An error for a kernel that is over a limit that holds on every device.
    pub fn over_limit(&self, span: Span, what: &str, found: u64, limit: u64) -> Error {
        let message = format!("{what} is {found}, over the limit of {limit}");
        self.error(ErrorKind::InvalidKernel, span, &message)
            .with("requested", found)
            .with("limit", limit)
    }

    pub(super) fn parse_error(&self, error: &naga::front::wgsl::ParseError) -> Error {
        let labels: Vec<_> = error.labels().collect();
        let notes: Vec<_> = error.notes().collect();
        self.annotated_error(ErrorKind::InvalidKernel, error.message(), &labels, &notes)
    }

    pub(super) fn validation_error(
        &self,
        error: &naga::WithSpan<naga::valid::ValidationError>,
    ) -> Error {
        let mut cause: &dyn std::error::Error = error.as_inner();
        let mut message = cause.to_string();
        while let Some(next) = cause.source() {
            message = format!("{message}: {next}");
            cause = next;
        }
        // The spans run from the whole function down to the expression at fault.
        let narrowest = error.spans().last().map_or(Span::UNDEFINED, |at| at.0);
        self.error(ErrorKind::InvalidKernel, narrowest, &message)
    }

    fn annotated_error(
        &self,
        kind: ErrorKind,
        message: &str,
        labels: &[(Span, &str)],
        notes: &[&str],
    ) -> Error {
        let labels: Vec<_> = labels.iter().filter(|at| at.0.is_defined()).collect();
        let line = labels.first().map(|at| self.line(at.0));
        let mut text = match line {
            Some(line) => format!("{}:{line}: {}", self.name, clip(message)),
            None => format!("{}: {}", self.name, clip(message)),
        };
        for (span, label) in labels {
            text += self.quote(*span, label).unwrap_or_default().trim_end();
        }
        for note in notes {
            let _ = write!(text, "\nnote: {}", clip(note));
        }
        let error = Error::new(kind, text).with("file", self.name.as_str());
        match line {
            Some(line) => error.with("line", line),
            None => error,
        }
    }

    /// The first line of `span`, with a row of carets under it.
    fn quote(&self, span: Span, label: &str) -> Option<String> {
        let range = span.to_range()?;
        let (before, after) = self.text.split_at_checked(range.start)?;
        let before = before.strip_prefix(EXTRA_TYPES).unwrap_or(before);
        let before = before.rsplit('\n').next()?;
        let after = after.lines().next().unwrap_or_default();

        let printable = |c: char| if c.is_control() { ' ' } else { c };
        let skipped = before.chars().count().saturating_sub(CONTEXT);
        let before: String = before.chars().skip(skipped).map(printable).collect();
        let marked = after.char_indices().take_while(|at| at.0 < range.len());
        let carets = "^".repeat(marked.count().clamp(1, CONTEXT));
        let after: String = after.chars().take(2 * CONTEXT).map(printable).collect();
        let (line, indent) = (self.line(span), before.chars().count());
        Some(format!(
            "\n{line:>5} | {before}{after}\n      | {:indent$}{carets} {}",
            "",
            clip(label)
        ))
    }
}

/// naga's messages quote the source, which may be one endless word.
fn clip(text: &str) -> String {
    match text.char_indices().nth(8 * CONTEXT) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
