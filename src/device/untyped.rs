//! Buffers whose element type is known only at run time.

use std::fmt;

use super::Device;
use super::bindings::Given;
use super::buffer::{Buffer, View, ViewMut};
use super::call::Call;
use super::host_type::HostType;
use crate::error::{Error, Result};
use crate::io::{DType, Element};

/// A [`Buffer`] that holds its element type as a value, for data that comes from a file or another language.
///
/// ```
/// use isogpu::{DType, UntypedBuffer};
///
/// # let gpu = isogpu::Device::best()?;
/// let dtype: DType = "uint32".parse()?;
/// let mut keys: UntypedBuffer = gpu.upload_untyped(dtype, &[3, 3, 3, 3, 1, 1, 1, 1])?;
/// gpu.sort(&mut *keys.typed_mut::<u32>()?)?;
/// assert_eq!(keys.bytes().download()?, [1, 1, 1, 1, 3, 3, 3, 3]);
/// # Ok::<(), isogpu::Error>(())
/// ```
pub struct UntypedBuffer {
    bytes: Buffer<u8>,
    dtype: DType,
}

impl Device {
    /// A buffer of `len` zeros of the type `dtype`.
    pub fn alloc_untyped(&self, dtype: DType, len: usize) -> Result<UntypedBuffer> {
        let bytes = self.alloc(len.saturating_mul(dtype.size()))?;
        Ok(UntypedBuffer { bytes, dtype })
    }

    /// A buffer that holds a copy of `bytes`, which are elements of the type `dtype`.
    pub fn upload_untyped(&self, dtype: DType, bytes: &[u8]) -> Result<UntypedBuffer> {
        if !bytes.len().is_multiple_of(dtype.size()) {
            let message = format!("{} bytes are not a whole number of {dtype}", bytes.len());
            return Err(Error::invalid_argument(message));
        }
        let bytes = self.upload(bytes)?;
        Ok(UntypedBuffer { bytes, dtype })
    }
}

impl UntypedBuffer {
    /// `bytes` must be whole, aligned elements.
    pub(crate) fn of_bytes(bytes: Buffer<u8>, dtype: DType) -> Self {
        Self { bytes, dtype }
    }

    /// The same memory, as elements of another type of the same size, such as bytes as truth values.
    pub fn reinterpret(self, dtype: DType) -> Result<Self> {
        match dtype.size() == self.dtype.size() {
            true => Ok(Self { dtype, ..self }),
            false => Err(Error::invalid_argument(format!(
                "{dtype} does not have the size of {}",
                self.dtype
            ))),
        }
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.dtype
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        self.bytes.len() / self.dtype.size()
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// Its bytes, to download, copy from or cast.
    pub fn bytes(&self) -> &Buffer<u8> {
        &self.bytes
    }

    /// Its bytes, to change.
    pub fn bytes_mut(&mut self) -> Result<ViewMut<'_, u8>> {
        self.bytes.view_mut(..)
    }

    /// Its elements, if they are of the type `T`.
    pub fn typed<T: Element>(&self) -> Result<View<'_, T>> {
        self.expect(T::DTYPE)?;
        self.bytes.cast()
    }

    /// As [`typed`](Self::typed), to change.
    pub fn typed_mut<T: Element>(&mut self) -> Result<ViewMut<'_, T>> {
        self.expect(T::DTYPE)?;
        self.bytes.cast_mut()
    }

    /// As [`typed`](Self::typed), for good. Nothing is copied.
    pub fn into_typed<T: Element>(self) -> Result<Buffer<T>> {
        self.expect(T::DTYPE)?;
        Ok(Buffer::from_region(self.bytes.region().clone()))
    }

    fn expect(&self, wanted: DType) -> Result<()> {
        match self.dtype {
            held if held == wanted => Ok(()),
            held => Err(Error::invalid_argument(format!(
                "the buffer holds {held}, not {wanted}"
            ))),
        }
    }
}

impl<T: Element> From<Buffer<T>> for UntypedBuffer {
    fn from(buffer: Buffer<T>) -> Self {
        Self {
            bytes: Buffer::from_region(buffer.region().clone()),
            dtype: T::DTYPE,
        }
    }
}

impl fmt::Debug for UntypedBuffer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let device = self.bytes.region().shared().info.id;
        write!(
            f,
            "UntypedBuffer([{}; {}] on {device})",
            self.dtype,
            self.len()
        )
    }
}

impl<'a> Call<'a> {
    /// As [`bind`](Self::bind), with the same checks of the element type.
    pub fn bind_untyped(self, name: &str, buffer: &'a UntypedBuffer) -> Self {
        self.give_untyped(name, buffer, false)
    }

    /// As [`bind_mut`](Self::bind_mut), with the same checks of the element type.
    pub fn bind_untyped_mut(self, name: &str, buffer: &'a mut UntypedBuffer) -> Self {
        self.give_untyped(name, buffer, true)
    }

    fn give_untyped(self, name: &str, buffer: &UntypedBuffer, may_write: bool) -> Self {
        let region = buffer.bytes.region().clone();
        let host = HostType::of_dtype(buffer.dtype);
        self.give(name, Given::Storage { region, may_write }, Some(host))
    }
}
