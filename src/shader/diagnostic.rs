//! Compile errors that show the line at fault.

use naga::valid::{Disalignment, GlobalVariableError, ValidationError};
use naga::{Span, WithSpan};

use super::Source;
use crate::error::{Error, ErrorKind};

/// How much of a long line is shown on each side of the place at fault, in characters.
const CONTEXT: usize = 80;

impl Source {
    /// An error that names the file and, where `span` is known, quotes its line.
    pub fn error(&self, kind: ErrorKind, span: Span, message: &str) -> Error {
        let (message, name) = (clip(message), self.name.as_str());
        let Some((before, after)) = span
            .to_range()
            .and_then(|it| self.text.split_at_checked(it.start))
        else {
            return Error::new(kind, format!("{name}: {message}")).with("file", name);
        };
        let files = self.files();
        let (file, line) = files.locate(1 + before.matches('\n').count() as u32);
        let quoted = quote(line, before, after, span);
        let error = Error::new(kind, format!("{file}:{line}: {message}\n{quoted}"));
        error.with("file", file).with("line", line)
    }

    /// An error for a kernel that is over a limit that holds on every device.
    pub fn over_limit(&self, span: Span, what: &str, found: u64, limit: u64) -> Error {
        let message = format!("{what} is {found}, over the limit of {limit}");
        self.error(ErrorKind::InvalidKernel, span, &message)
            .with("requested", found)
            .with("limit", limit)
    }

    /// For the few rules that the front end leaves to naga's validator.
    pub(super) fn validation_error(&self, error: &WithSpan<ValidationError>) -> Error {
        let message = match error.as_inner() {
            ValidationError::GlobalVariable {
                name,
                source: GlobalVariableError::Alignment(_, _, problem),
                ..
            } => format!(
                "`{name}` breaks the layout rules of its address space: {}",
                misalignment(problem)
            ),
            other => {
                let causes =
                    std::iter::successors(Some(other as &dyn std::error::Error), |it| it.source());
                without_handles(&causes.last().map(ToString::to_string).unwrap_or_default())
            }
        };
        // The spans run from the whole function down to the expression at fault.
        let narrowest = error.spans().last().map_or(Span::UNDEFINED, |at| at.0);
        self.error(ErrorKind::InvalidKernel, narrowest, &message)
    }
}

fn misalignment(problem: &Disalignment) -> String {
    let rule = match *problem {
        Disalignment::ArrayStride { stride, alignment } => {
            format!("an array's elements are {stride} bytes apart, not a multiple of {alignment}")
        }
        Disalignment::MemberOffset {
            offset, alignment, ..
        } => {
            format!("a member starts at byte {offset}, not a multiple of {alignment}")
        }
        Disalignment::MemberOffsetAfterStruct {
            offset, expected, ..
        } => {
            format!("a member after a struct starts at byte {offset}, before {expected}")
        }
        ref other => without_handles(&other.to_string()),
    };
    format!("{rule}; `var<storage>` has no such rule")
}

/// naga numbers its expressions and types as `[7]`, which means nothing to the kernel's author.
fn without_handles(message: &str) -> String {
    let is_handle =
        |word: &&str| word.starts_with('[') && word.trim_end_matches([',', ':']).ends_with(']');
    let words: Vec<_> = message.split(' ').filter(|it| !is_handle(it)).collect();
    words.join(" ")
}

/// The line in which `after` follows `before`, with a row of carets under as much of `span` as it has.
fn quote(line: u32, before: &str, after: &str, span: Span) -> String {
    let before = before.rsplit('\n').next().unwrap_or_default();
    let after = after.lines().next().unwrap_or_default();
    let printable = |c: char| if c.is_control() { ' ' } else { c };
    let skipped = before.chars().count().saturating_sub(CONTEXT);
    let before: String = before.chars().skip(skipped).map(printable).collect();
    let length = span.to_range().map_or(0, |it| it.len());
    let marked = after.char_indices().take_while(|at| at.0 < length);
    let carets = "^".repeat(marked.count().clamp(1, CONTEXT));
    let after: String = after.chars().take(2 * CONTEXT).map(printable).collect();
    let indent = before.chars().count();
    format!(
        "{line:>5} | {before}{after}\n      | {:indent$}{carets}",
        ""
    )
}

/// Messages quote the source, which may be one endless word.
fn clip(text: &str) -> String {
    match text.char_indices().nth(8 * CONTEXT) {
        Some((end, _)) => format!("{}…", &text[..end]),
        None => text.to_owned(),
    }
}
