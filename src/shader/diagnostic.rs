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

    /// The front end leaves the layout of uniforms to naga's validator. Whatever else that finds is
    /// in naga's words, which go in the detail. `whole` stands for the kernel.
    pub(super) fn refusal(&self, error: &WithSpan<ValidationError>, whole: Span) -> Error {
        let (kind, span) = (ErrorKind::InvalidKernel, narrowest(error).unwrap_or(whole));
        if let ValidationError::GlobalVariable {
            name,
            source: GlobalVariableError::Alignment(_, _, problem),
            ..
        } = error.as_inner()
            && let Some(rule) = misalignment(problem)
        {
            let message = format!(
                "`{name}` breaks the layout rules of its address space: {rule}; `var<storage>` has no such rule"
            );
            return self.error(kind, span, &message);
        }
        (self.error(kind, span, "this is not valid in a compute shader")).with_detail(cause(error))
    }

    /// For a module that isogpu has made invalid itself.
    pub(super) fn validation_error(&self, error: &WithSpan<ValidationError>) -> Error {
        let span = narrowest(error).unwrap_or_default();
        self.error(ErrorKind::InvalidKernel, span, &cause(error))
    }
}

/// The spans run from the whole function down to the expression at fault.
fn narrowest(error: &WithSpan<ValidationError>) -> Option<Span> {
    error.spans().last().map(|at| at.0)
}

fn cause(error: &WithSpan<ValidationError>) -> String {
    let first: &dyn std::error::Error = error.as_inner();
    let causes = std::iter::successors(Some(first), |it| it.source());
    causes.last().unwrap_or(first).to_string()
}

fn misalignment(problem: &Disalignment) -> Option<String> {
    Some(match *problem {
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
        _ => return None,
    })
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
