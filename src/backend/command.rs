//! The work that a [`Stream`](super::Stream) takes, and the handles in it.

use std::any::Any;
use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

use super::{Staging, Timestamps};
use crate::error::{Error, Result};

/// Something that a driver made. It is freed once its last handle is gone and no queued work uses it.
#[derive(Clone)]
pub(crate) struct Handle(Option<Arc<dyn Any + Send + Sync>>);

impl Handle {
    pub(super) fn new(resource: impl Any + Send + Sync) -> Self {
        Self(Some(Arc::new(resource)))
    }

    /// What is left where a handle has been moved out.
    pub fn none() -> Self {
        Self(None)
    }

    pub(super) fn get<T: Any>(&self) -> Result<&T> {
        own(self.0.as_deref().unwrap_or(&()))
    }
}

impl fmt::Debug for Handle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0
            .as_ref()
            .map(|it| Arc::as_ptr(it).cast::<()>())
            .fmt(f)
    }
}

/// `resource` as the type that the calling driver made it from.
pub(super) fn own<T: Any>(resource: &dyn Any) -> Result<&T> {
    let foreign = || Error::internal("a driver was given another driver's handle");
    resource.downcast_ref().ok_or_else(foreign)
}

/// A range of bytes in one allocation.
#[derive(Clone, Debug)]
pub(crate) struct Span {
    pub memory: Handle,
    pub offset: u64,
    pub bytes: u64,
}

/// A value for a kernel. Most are short enough to need no allocation.
pub(crate) type Bytes = SmallVec<[u8; 32]>;

#[derive(Clone, Debug)]
pub(crate) enum Argument {
    /// A storage binding, and what `arrayLength` returns for it.
    Storage {
        span: Span,
        elements: u32,
    },
    /// A bare pointer, for hand-written PTX.
    Address(Span),
    Bytes(Bytes),
}

impl Argument {
    pub fn bytes(value: &[u8]) -> Self {
        Self::Bytes(Bytes::from_slice(value))
    }
}

/// One grid of one kernel.
#[derive(Clone, Debug)]
pub(crate) struct Dispatch {
    pub kernel: Handle,
    /// With `indirect`, the most that there can be.
    pub workgroups: [u32; 3],
    /// Three `u32` counts that replace `workgroups`. Needs [`indirect_launch`](super::Capabilities).
    pub indirect: Option<Span>,
    pub arguments: Vec<Argument>,
}

/// Native code for the CPU backend, given the ranges that it writes and those that it only reads.
pub(crate) type HostFunction = dyn Fn(&mut [&mut [u8]], &[&[u8]]) -> Result<()> + Send + Sync;

/// The most that a [`Command::Write`] holds.
pub(crate) const MAX_WRITE_BYTES: usize = 64 << 10;

/// A piece of queued work. No span is empty, and none that is written overlaps another.
#[derive(Clone)]
pub(crate) enum Command {
    Zero(Span),
    Copy {
        from: Span,
        to: Span,
    },
    /// A small upload, which carries its own data.
    Write {
        data: Vec<u8>,
        to: Span,
    },
    Upload {
        from: Arc<dyn Staging>,
        to: Span,
    },
    Download {
        from: Span,
        to: Arc<dyn Staging>,
    },
    Launch(Dispatch),
    /// A fill or a copy that a kernel makes. It cannot fault, and does not count as a launch.
    Bulk(Dispatch),
    /// For the CPU only. Its spans may be empty.
    Host {
        function: Arc<HostFunction>,
        written: Vec<Span>,
        read: Vec<Span>,
    },
    /// Notes the time at which all earlier commands have ended. Even indices start a span, and odd ones end it.
    Timestamp(Arc<dyn Timestamps>, u32),
    /// Sends this many timestamps, all noted, to the host.
    Resolve(Arc<dyn Timestamps>, u32),
}

impl Command {
    /// Whether it runs a kernel, and so gets a launch's number.
    pub fn is_launch(&self) -> bool {
        matches!(self, Self::Launch(_) | Self::Host { .. })
    }

    /// Visits all the memory that it reads or writes, until `visit` fails.
    pub(super) fn each_span<E>(
        &self,
        mut visit: impl FnMut(&Span) -> Result<(), E>,
    ) -> Result<(), E> {
        match self {
            Self::Zero(span)
            | Self::Write { to: span, .. }
            | Self::Upload { to: span, .. }
            | Self::Download { from: span, .. } => visit(span),
            Self::Copy { from, to } => visit(from).and_then(|()| visit(to)),
            Self::Launch(it) | Self::Bulk(it) => {
                for argument in &it.arguments {
                    if let Argument::Storage { span, .. } | Argument::Address(span) = argument {
                        visit(span)?;
                    }
                }
                it.indirect.as_ref().map_or(Ok(()), visit)
            }
            Self::Host { written, read, .. } => written.iter().chain(read).try_for_each(visit),
            Self::Timestamp(..) | Self::Resolve(..) => Ok(()),
        }
    }
}
