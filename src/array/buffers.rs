//! To and from the host, buffers and kernels.

use std::sync::Arc;

use super::kernel::Engine;
use super::{Array, Scalar, layout, types};
use crate::device::blame_caller;
use crate::{Buffer, DType, Device, Element, Error, Pending, Result, UntypedBuffer};

fn expect_len(what: &str, given: usize, required: usize, shape: &[usize]) -> Result<()> {
    if given == required {
        return Ok(());
    }
    let message = format!("an array of shape {shape:?} has {required} {what}, not {given}");
    Err(Error::invalid_argument(message)
        .with("given", given)
        .with("required", required))
}

impl Array {
    /// A copy of `data`, which is in row-major order.
    pub fn from_slice<T: Element>(gpu: &Device, data: &[T], shape: &[usize]) -> Result<Self> {
        expect_len("elements", data.len(), layout::count(shape)?, shape)?;
        Self::from_bytes(gpu, bytemuck::cast_slice(data), shape, T::DTYPE)
    }

    /// As [`from_slice`](Self::from_slice), for truth values.
    pub fn from_bools(gpu: &Device, data: &[bool], shape: &[usize]) -> Result<Self> {
        Self::from_bytes(gpu, bytemuck::cast_slice(data), shape, DType::Bool)
    }

    /// As [`from_slice`](Self::from_slice), for a type that is known only at run time.
    pub fn from_bytes(gpu: &Device, bytes: &[u8], shape: &[usize], dtype: DType) -> Result<Self> {
        let len = layout::count(shape)?;
        expect_len("bytes", bytes.len(), len * dtype.size(), shape)?;
        let engine = Engine::for_array(gpu, shape, dtype)?;
        let memory = engine.allocate(dtype, len)?;
        memory.alias(0..bytes.len()).write(0, bytes)?;
        Ok(Self::of_memory(&engine, dtype, memory, shape))
    }

    /// Takes over a [`Buffer`] or an [`UntypedBuffer`] of `gpu`, with no copy. Writes to the array go to that memory.
    ///
    /// Only an application's own memory that ends inside a word of four bytes is copied.
    pub fn from_buffer(
        gpu: &Device,
        buffer: impl Into<UntypedBuffer>,
        shape: &[usize],
    ) -> Result<Self> {
        let buffer = buffer.into();
        expect_len("elements", buffer.len(), layout::count(shape)?, shape)?;
        types::require(gpu, buffer.dtype())?;
        let memory = Arc::new(gpu.in_whole_words(buffer.bytes())?);
        let array = Self::of_memory(&Engine::of(gpu), buffer.dtype(), memory, shape);
        array.cell.pin();
        Ok(array)
    }

    /// Shares its memory for good with code that may write it at any time, such as another library's, through
    /// [`interop`](crate::interop). Returns all the memory that it is a view of, and the number there of the element
    /// from which its [`strides`](Self::strides) count.
    ///
    /// From now on, what is computed from this array or its views is queued at once, and not fused with what follows.
    #[track_caller]
    pub fn share(&self) -> Result<(UntypedBuffer, usize)> {
        let _blame = blame_caller();
        let bytes = self
            .cell
            .share()?
            .alias(0..self.cell.len * self.dtype().size());
        let first = if self.size() == 0 {
            0
        } else {
            self.layout.offset
        };
        Ok((UntypedBuffer::of_bytes(bytes, self.dtype()), first))
    }

    /// Its elements in row-major order. Nothing is copied if it is contiguous, and has no other views or clones.
    #[track_caller]
    pub fn into_buffer<T: Element>(self) -> Result<Buffer<T>> {
        let _blame = blame_caller();
        self.expect_type::<T>()?;
        match Arc::strong_count(&self.cell) == 1 && self.is_contiguous() {
            true => self.writable_buffer(),
            false => self.copy()?.writable_buffer(),
        }
    }

    /// Lends its elements, in row-major order, to any call that reads a buffer. Only a view that is not contiguous is
    /// copied. Truth values are `u8`.
    #[track_caller]
    pub fn with_buffer<T: Element, R>(
        &self,
        read: impl FnOnce(&Buffer<T>) -> Result<R>,
    ) -> Result<R> {
        self.expect_type::<T>()?;
        read(&self.buffer()?)
    }

    /// Lends its elements to any call that writes a buffer, with no copy. It must be contiguous.
    ///
    /// ```
    /// # use isogpu::array::{Array, idx};
    /// # let gpu = isogpu::Device::best()?;
    /// let x = Array::from_slice(&gpu, &[4u32, 3, 2, 1], &[2, 2])?;
    /// x.get(idx![1])?.with_buffer_mut(|row| gpu.sort::<u32>(row))?;
    /// assert_eq!(x.to_vec::<u32>()?, [4, 3, 1, 2]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    #[track_caller]
    pub fn with_buffer_mut<T: Element, R>(
        &self,
        write: impl FnOnce(&mut Buffer<T>) -> Result<R>,
    ) -> Result<R> {
        self.expect_type::<T>()?;
        let mut buffer = self.writable_buffer::<T>()?;
        let outcome = write(&mut *buffer.view_mut(..)?);
        // A view that was swapped for another buffer is mended at the owner's next use.
        buffer.view(..)?;
        outcome
    }

    /// Waits for its elements, in row-major order. `T` must be its type, or `u8` for truth values.
    #[track_caller]
    pub fn to_vec<T: Element>(&self) -> Result<Vec<T>> {
        self.with_buffer(Buffer::download)
    }

    /// As [`to_vec`](Self::to_vec), without waiting.
    #[track_caller]
    pub fn to_vec_async<T: Element>(&self) -> Result<Pending<Vec<T>>> {
        self.with_buffer(Buffer::download_async)
    }

    /// As [`to_vec`](Self::to_vec), with whether each element is not zero.
    #[track_caller]
    pub fn to_bools(&self) -> Result<Vec<bool>> {
        let bytes = self.converted(DType::Bool)?.to_vec::<u8>()?;
        Ok(bytes.into_iter().map(|byte| byte != 0).collect())
    }

    /// As [`to_vec`](Self::to_vec), for any type, into exactly as many `bytes` as the elements have.
    #[track_caller]
    pub fn read_bytes(&self, bytes: &mut [u8]) -> Result<()> {
        expect_len(
            "bytes",
            bytes.len(),
            self.size() * self.dtype().size(),
            self.shape(),
        )?;
        self.buffer()?.read(0, bytes)
    }

    /// Waits for its one element.
    #[track_caller]
    pub fn item(&self) -> Result<Scalar> {
        expect_len("elements", 1, self.size(), self.shape())?;
        Ok(Scalar::from_bytes(
            self.dtype(),
            &self.buffer()?.download()?,
        ))
    }

    /// A copy on `gpu`, by way of the host if that is another device.
    ///
    /// On the same device, it is how an array enters or leaves [strict mode](Device::with_strict_float).
    #[track_caller]
    pub fn to_device(&self, gpu: &Device) -> Result<Self> {
        let _blame = blame_caller();
        let engine = Engine::for_array(gpu, self.shape(), self.dtype())?;
        match engine.join(self.engine()) {
            Ok(_) => self.eval()?.copy().and_then(|copy| copy.moved_to(&engine)),
            Err(_) => {
                Self::from_bytes(gpu, &self.buffer()?.download()?, self.shape(), self.dtype())
            }
        }
    }

    /// Computes an array that shares nothing, and hands it to another engine of its device.
    pub(super) fn moved_to(self, engine: &Arc<Engine>) -> Result<Self> {
        Ok(Self::of_memory(
            engine,
            self.dtype(),
            self.cell.write()?,
            self.shape(),
        ))
    }

    fn expect_type<T: Element>(&self) -> Result<()> {
        match (self.dtype(), T::DTYPE) {
            (DType::Bool, DType::U8) => Ok(()),
            (held, wanted) if held == wanted => Ok(()),
            (held, wanted) => Err(Error::invalid_argument(format!(
                "the array holds {held}, not {wanted}; `astype` converts it"
            ))
            .with("dtype", held.name())),
        }
    }

    /// Where a contiguous array is in its cell's memory.
    fn byte_range(&self) -> std::ops::Range<usize> {
        let start = if self.size() == 0 {
            0
        } else {
            self.layout.offset
        };
        start * self.dtype().size()..(start + self.size()) * self.dtype().size()
    }

    /// Its elements as `T`, to read at once.
    #[track_caller]
    pub(super) fn buffer<T: Element>(&self) -> Result<Buffer<T>> {
        let _blame = blame_caller();
        let node = self.cell.read()?;
        match self.is_whole() || self.is_contiguous() && node.is_stored() {
            true => Ok(self.engine().store(&node)?.alias(self.byte_range())),
            false => self.copy()?.buffer(),
        }
    }

    /// Its elements as `T`, to write at once.
    #[track_caller]
    pub(super) fn writable_buffer<T: Element>(&self) -> Result<Buffer<T>> {
        let _blame = blame_caller();
        if !self.is_contiguous() {
            return Err(Error::invalid_argument(format!(
                "only a contiguous array can be written as a buffer, and this one has the shape {:?} and the strides {:?}",
                self.shape(),
                self.strides()
            )));
        }
        self.cell.pin();
        Ok(self.cell.write()?.alias(self.byte_range()))
    }
}

impl crate::Call<'_> {
    /// As [`bind`](Self::bind), for an array's elements in row-major order. Only a view that is not contiguous is copied.
    #[track_caller]
    pub fn bind_array(self, name: &str, array: &Array) -> Self {
        self.give_bytes(name, array.buffer(), array.dtype(), false)
    }

    /// As [`bind_mut`](Self::bind_mut), for a contiguous array. Expressions that were made of it before this call keep
    /// their values.
    #[track_caller]
    pub fn bind_array_mut(self, name: &str, array: &Array) -> Self {
        self.give_bytes(name, array.writable_buffer(), array.dtype(), true)
    }
}
