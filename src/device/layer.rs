//! What the arrays, which are a layer above, need of a device beyond its public calls.

use std::any::Any;
use std::ops::Range;
use std::sync::Arc;

use super::bindings::Given;
use super::host_type::HostType;
use super::{Buffer, Call, Device, encoder, wrong_device};
use crate::error::{Error, ErrorKind, Result};
use crate::io::DType;

/// How the names of the arrays' kernels start. An `assert` in one checks an index.
pub(crate) const ARRAY_KERNEL: &str = "<array>";

/// What a layer keeps with a [`Sequence`](super::Sequence).
pub(crate) trait Attachment: Any + Send + Sync {
    /// The last thing that is recorded.
    fn finish(&self) -> Result<()>;

    fn before_run(&self) -> Result<()>;
}

impl Device {
    /// The device's one `T`, which must not hold a `Device`.
    pub(crate) fn layer_state<T: Default + Any + Send + Sync>(&self) -> Arc<T> {
        let mut layers = self.caches.layers.lock();
        let known = layers.iter().find_map(|it| Arc::clone(it).downcast().ok());
        known.unwrap_or_else(|| {
            let state = Arc::<T>::default();
            layers.push(state.clone());
            state
        })
    }

    /// The attachment of the sequence that this thread is recording, if it is.
    pub(crate) fn attachment<T: Attachment + Default>(&self) -> Option<Arc<T>> {
        let attachment: Arc<dyn Any + Send + Sync> =
            encoder::with_innermost(self.shared.key(), |list| {
                Arc::clone(list.attachment.get_or_insert_with(|| Arc::<T>::default()))
            })?;
        attachment.downcast().ok()
    }

    pub(super) fn finish_attachment(&self) -> Result<()> {
        let attachment = encoder::with_innermost(self.shared.key(), |list| list.attachment.clone());
        attachment.flatten().map_or(Ok(()), |it| it.finish())
    }

    /// A buffer with whatever was last in its memory.
    pub(crate) fn uncleared(&self, bytes: u64) -> Result<Buffer<u8>> {
        self.scratch(bytes).map(Buffer::from_region)
    }

    /// The memory of `buffer` up to the end of its last word, or a copy if not all of that is its own.
    pub(crate) fn in_whole_words(&self, buffer: &Buffer<u8>) -> Result<Buffer<u8>> {
        let region = buffer.region();
        self.owns(region)?;
        if let Some(padded) = region.in_whole_words() {
            return Ok(Buffer::from_region(padded));
        }
        let copy = self.scratch(region.bytes().next_multiple_of(4))?;
        copy.slice(0, region.bytes()).copy_from(region)?;
        Ok(Buffer::from_region(copy))
    }

    /// The error for memory of this device in a call on `user`.
    pub(crate) fn foreign_to(&self, user: &Self) -> Error {
        wrong_device(self.info(), user.info())
    }
}

impl Buffer<u8> {
    /// Another handle to `bytes`, which must be inside it, and whole elements of `T`.
    pub(crate) fn alias<T>(&self, bytes: Range<usize>) -> Buffer<T> {
        Buffer::from_region(self.region().slice(bytes.start as u64, bytes.len() as u64))
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.region().overlaps(other.region())
    }

    pub(crate) fn is_aligned(&self, bytes: u64) -> bool {
        self.region().offset().is_multiple_of(bytes)
    }
}

impl Call<'_> {
    /// Binds elements of `dtype`, or leaves the failure to get them for the launch to return.
    pub(crate) fn give_bytes(
        mut self,
        name: &str,
        bytes: Result<Buffer<u8>>,
        dtype: DType,
        may_write: bool,
    ) -> Self {
        match bytes {
            Ok(bytes) => {
                let (region, host) = (bytes.region().clone(), HostType::of_dtype(dtype));
                self.give(name, Given::Storage { region, may_write }, Some(host))
            }
            Err(error) => {
                self.mistake.get_or_insert(error);
                self
            }
        }
    }
}

/// The error for the values of an array kernel's assertion.
pub(super) fn describe_index(
    [low, length, high]: [u32; 3],
    caller: impl std::fmt::Display,
) -> Error {
    let index = (u64::from(high) << 32 | u64::from(low)) as i64;
    let message = format!(
        "index {index} is out of bounds for an axis of length {length}, in the call at {caller}"
    );
    Error::new(ErrorKind::OutOfBounds, message)
        .with("index", index)
        .with("length", length)
        .with("caller", caller.to_string())
}
