//! The one error type that every call returns.

use std::fmt;
use std::ops::RangeInclusive;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong. The same mistake has the same kind on every backend.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum ErrorKind {
    /// The device that was asked for does not exist here.
    NoDevice,
    /// An argument makes no sense on any device: a range, a length, a shape or an option.
    InvalidArgument,
    /// A buffer or kernel belongs to another device.
    WrongDevice,
    /// A size is over a limit of this device.
    LimitExceeded,
    /// The device has too little free memory.
    OutOfMemory,
    /// The work needs a feature that this device lacks.
    MissingFeature,
    /// The kernel's source is wrong, or over a limit that holds on every device.
    InvalidKernel,
    /// The kernel or file is valid, but uses something that isogpu does not handle.
    Unsupported,
    /// The driver refused a valid kernel.
    KernelRejected,
    /// A binding is missing, unknown, aliased, too short or of the wrong type.
    InvalidBinding,
    /// A kernel indexed past the end of an array, vector or matrix.
    OutOfBounds,
    /// The sanitiser saw two threads touch the same memory with nothing to order them.
    DataRace,
    /// Some threads of a workgroup missed a barrier that others reached.
    DivergentBarrier,
    /// The device stopped working, and stays so.
    DeviceLost,
    /// A file could not be opened, read or written.
    Io,
    /// A file's contents are wrong.
    InvalidFile,
    /// A numerical method blew up or did not converge.
    Diverged,
    /// The caller asked the work to stop.
    Interrupted,
    /// A fault in isogpu itself, or a driver's refusal that it did not foresee.
    Internal,
    /// The condition of an `assert` in a kernel was false.
    AssertionFailed,
    /// A CUDA kernel made an access at an address that is not a multiple of its size.
    MisalignedAccess,
    /// The sanitiser saw a CUDA kernel read shared memory that nothing had written.
    UninitializedRead,
}

impl ErrorKind {
    /// The kind's stable name, as JSON output spells it: `"out-of-bounds"`.
    pub fn name(self) -> &'static str {
        match self {
            Self::NoDevice => "no-device",
            Self::InvalidArgument => "invalid-argument",
            Self::WrongDevice => "wrong-device",
            Self::LimitExceeded => "limit-exceeded",
            Self::OutOfMemory => "out-of-memory",
            Self::MissingFeature => "missing-feature",
            Self::InvalidKernel => "invalid-kernel",
            Self::Unsupported => "unsupported",
            Self::KernelRejected => "kernel-rejected",
            Self::InvalidBinding => "invalid-binding",
            Self::OutOfBounds => "out-of-bounds",
            Self::DataRace => "data-race",
            Self::DivergentBarrier => "divergent-barrier",
            Self::DeviceLost => "device-lost",
            Self::Io => "io",
            Self::InvalidFile => "invalid-file",
            Self::Diverged => "diverged",
            Self::Interrupted => "interrupted",
            Self::Internal => "internal",
            Self::AssertionFailed => "assertion-failed",
            Self::MisalignedAccess => "misaligned-access",
            Self::UninitializedRead => "uninitialized-read",
        }
    }

    /// Whether the device is at fault, so that the same work may succeed on another.
    pub fn is_device_failure(self) -> bool {
        matches!(
            self,
            Self::LimitExceeded
                | Self::OutOfMemory
                | Self::MissingFeature
                | Self::KernelRejected
                | Self::DeviceLost
        )
    }
}

impl fmt::Display for ErrorKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A failure: a stable [`kind`](Self::kind), a message, named fields, and the driver's own words.
///
/// ```
/// # use isogpu::{Device, ErrorKind};
/// let gpu = Device::best()?;
/// let error = gpu.alloc::<u8>(usize::MAX).unwrap_err();
/// assert_eq!(error.kind(), ErrorKind::LimitExceeded);
/// assert_eq!(error.number("limit"), Some(gpu.limits().buffer_bytes.into()));
/// # Ok::<(), isogpu::Error>(())
/// ```
#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Error(Box<Parts>);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Parts {
    kind: ErrorKind,
    message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    detail: Option<String>,
    #[serde(flatten)]
    fields: Map<String, Value>,
    /// Not among the fields, since an operation takes another number of launches on another backend.
    #[serde(skip)]
    launches: Option<RangeInclusive<u64>>,
}

impl Error {
    /// Makes an error, for a closure that has to fail for a reason of its own.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new(Parts {
            kind,
            message: message.into(),
            detail: None,
            fields: Map::new(),
            launches: None,
        }))
    }

    /// What went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The message without the driver's detail.
    pub fn message(&self) -> &str {
        &self.0.message
    }

    /// The driver's own code and text, where it gave any.
    pub fn detail(&self) -> Option<&str> {
        self.0.detail.as_deref()
    }

    /// A numeric field, such as `"requested"`, `"limit"` or `"index"`. `docs/errors.md` lists them.
    pub fn number(&self, field: &str) -> Option<i128> {
        self.0.fields.get(field)?.as_number()?.as_i128()
    }

    /// A text field, such as `"kernel"`, `"variable"` or `"caller"`.
    pub fn text(&self, field: &str) -> Option<&str> {
        self.0.fields.get(field)?.as_str()
    }

    pub(crate) fn with(mut self, field: &str, value: impl Into<Value>) -> Self {
        self.0.fields.insert(field.to_owned(), value.into());
        self
    }

    pub(crate) fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.0.detail = Some(detail.into());
        self
    }

    /// The numbers of the launches of which one was at fault, as `Device::next_launch` counts them.
    pub(crate) fn blamed_launches(&self) -> Option<RangeInclusive<u64>> {
        self.0.launches.clone()
    }

    pub(crate) fn blaming(mut self, launches: RangeInclusive<u64>) -> Self {
        self.0.launches = Some(launches);
        self
    }

    /// Names `launcher` wherever the error names the line of Rust `caller`.
    #[cfg(feature = "cli")]
    pub(crate) fn launched_at(mut self, caller: &str, launcher: &str) -> Self {
        self.0.message = self.0.message.replace(caller, launcher);
        (self.0.fields).retain(|field, _| field != "caller" && field != "suspects");
        self
    }

    /// Keeps the driver's words from the error that this one replaces.
    pub(crate) fn with_detail_of(mut self, cause: &Self) -> Self {
        self.0.detail.clone_from(&cause.0.detail);
        self
    }

    /// Puts `context` and a colon before the message.
    pub(crate) fn context(mut self, context: impl fmt::Display) -> Self {
        self.0.message = format!("{context}: {}", self.0.message);
        self
    }

    pub(crate) fn invalid_argument(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn internal(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Internal, message)
    }

    /// `what` needs `requested` of some `unit`, and the device allows only `limit`.
    pub(crate) fn over_limit(
        what: impl fmt::Display,
        requested: u64,
        limit: u64,
        unit: &str,
    ) -> Self {
        Self::new(
            ErrorKind::LimitExceeded,
            format!("{what} needs {requested} {unit}, over the device's limit of {limit}"),
        )
        .with("requested", requested)
        .with("limit", limit)
    }

    /// `what` needs the feature named `feature`.
    pub(crate) fn missing_feature(what: impl fmt::Display, feature: impl fmt::Display) -> Self {
        Self::new(
            ErrorKind::MissingFeature,
            format!("{what} needs the feature `{feature}`, which the device lacks"),
        )
        .with("feature", feature.to_string())
    }

    /// A thread needs room for its stack.
    pub(crate) fn no_thread(cause: std::io::Error) -> Self {
        Self::new(
            ErrorKind::OutOfMemory,
            "the host has no room for another thread",
        )
        .with_detail(cause.to_string())
    }

    pub(crate) fn out_of_memory(requested: u64) -> Self {
        Self::new(
            ErrorKind::OutOfMemory,
            format!("the device has no room for another {requested} bytes"),
        )
        .with("requested", requested)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.message())?;
        match self.detail() {
            Some(detail) => write!(f, " ({detail})"),
            None => Ok(()),
        }
    }
}

// `main` and `unwrap` print this form, so it has to be readable.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}
