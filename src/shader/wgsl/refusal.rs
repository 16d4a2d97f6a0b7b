//! Why a kernel is refused, before that is put in terms of a file and a line.

use naga::Span;

use crate::error::{Error, ErrorKind};
use crate::shader::Source;

pub(super) type Checked<T> = Result<T, Box<Refusal>>;

#[derive(Clone, Debug)]
pub(super) struct Refusal {
    pub kind: ErrorKind,
    span: Span,
    message: String,
    /// What was found, and the limit that it is over.
    excess: Option<(u64, u64)>,
}

impl Refusal {
    pub fn new(kind: ErrorKind, span: Span, message: impl Into<String>) -> Box<Self> {
        Box::new(Self {
            kind,
            span,
            message: message.into(),
            excess: None,
        })
    }

    pub fn into_error(self, source: &Source) -> Error {
        match self.excess {
            Some((found, limit)) => source.over_limit(self.span, &self.message, found, limit),
            None => source.error(self.kind, self.span, &self.message),
        }
    }
}

pub(super) fn invalid(span: Span, message: impl Into<String>) -> Box<Refusal> {
    Refusal::new(ErrorKind::InvalidKernel, span, message)
}

pub(super) fn refuse<T>(span: Span, message: impl Into<String>) -> Checked<T> {
    Err(invalid(span, message))
}

pub(super) fn unsupported<T>(span: Span, what: &str) -> Checked<T> {
    let message = format!("isogpu does not support {what}");
    Err(Refusal::new(ErrorKind::Unsupported, span, message))
}

pub(super) fn check_limit(span: Span, what: &str, found: u64, limit: u64) -> Checked<()> {
    if found <= limit {
        return Ok(());
    }
    let mut refusal = invalid(span, what);
    refusal.excess = Some((found, limit));
    Err(refusal)
}
