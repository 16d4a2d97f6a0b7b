//! Typed device memory, and views of part of it.

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Bound, Deref, DerefMut, RangeBounds};

use bytemuck::Pod;

use super::loan::{Lent, Owner};
use super::pending::Pending;
use super::region::Region;
use crate::error::{Error, ErrorKind, Result};

/// An array on a device. Dropping it is safe while queued work still uses it.
///
/// ```
/// # let gpu = isogpu::Device::best()?;
/// let mut numbers = gpu.alloc::<u32>(6)?;
/// numbers.write(1, &[1, 2])?;
/// numbers.view_mut(4..)?.fill(9)?;
/// assert_eq!(numbers.download()?, [0, 1, 2, 0, 9, 9]);
/// # Ok::<(), isogpu::Error>(())
/// ```
#[repr(transparent)]
pub struct Buffer<T> {
    owner: Owner,
    element: PhantomData<fn() -> T>,
}

/// Part of a [`Buffer`], to read. It goes wherever a `&Buffer` does.
#[derive(Debug)]
pub struct View<'a, T> {
    part: Buffer<T>,
    whole: PhantomData<&'a ()>,
}

/// Part of a [`Buffer`], to change. It goes wherever a `&mut Buffer` does.
///
/// Swapping or assigning through it works as for a slice's elements: the part takes the other buffer's
/// contents, by a copy. If the lengths differ, the whole buffer's downloads fail until it is replaced.
pub struct ViewMut<'a, T> {
    part: Lent,
    whole: PhantomData<(&'a mut (), Buffer<T>)>,
}

/// The size of `len` elements. One that overflows is over every limit.
pub(crate) fn bytes_of<T>(len: usize) -> Result<u64> {
    match size_of::<T>() {
        0 => Err(Error::invalid_argument(
            "a buffer's elements cannot have a size of zero",
        )),
        size => Ok((len as u64).saturating_mul(size as u64)),
    }
}

impl<T> Buffer<T> {
    pub(crate) fn from_region(region: Region) -> Self {
        Self {
            owner: Owner::new(region),
            element: PhantomData,
        }
    }

    pub(crate) fn region(&self) -> &Region {
        self.owner.region()
    }

    /// The number of elements.
    pub fn len(&self) -> usize {
        (self.owner.bytes() / size_of::<T>() as u64) as usize
    }

    /// Whether there are no elements.
    pub fn is_empty(&self) -> bool {
        self.owner.bytes() == 0
    }
}

impl<T: Pod> Buffer<T> {
    /// Waits for queued work, and returns the contents.
    ///
    /// Contents that a faulty launch may have poisoned are never returned: this gives that launch's error
    /// until the whole buffer is written, filled or copied over.
    pub fn download(&self) -> Result<Vec<T>> {
        let mut data = self.host_zeros()?;
        self.read(0, &mut data)?;
        Ok(data)
    }

    /// As [`download`](Self::download), without waiting. The result is what the buffer holds at this
    /// point of the queue: later work neither changes nor delays it.
    ///
    /// ```
    /// # let gpu = isogpu::Device::best()?;
    /// let mut numbers = gpu.upload(&[1u32, 2])?;
    /// let before = numbers.download_async()?;
    /// numbers.fill(0)?;
    /// assert_eq!(before.wait()?, [1, 2]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    pub fn download_async(&self) -> Result<Pending<Vec<T>>>
    where
        T: Send,
    {
        self.read_async(0, self.host_zeros()?)
    }

    /// As [`download_async`](Self::download_async), into `data`, from element `offset` on. Reusing a
    /// vector is several times as fast as filling a new one.
    pub fn read_async(&self, offset: usize, data: Vec<T>) -> Result<Pending<Vec<T>>>
    where
        T: Send,
    {
        self.part(offset, data.len())?.read_async(data)
    }

    fn host_zeros(&self) -> Result<Vec<T>> {
        bytemuck::allocation::try_zeroed_vec(self.len()).map_err(|()| {
            let bytes = self.owner.bytes();
            Error::new(
                ErrorKind::OutOfMemory,
                format!("the host has no room for another {bytes} bytes"),
            )
            .with("requested", bytes)
        })
    }

    /// As [`download`](Self::download), into `data`, from element `offset` on.
    pub fn read(&self, offset: usize, data: &mut [T]) -> Result<()> {
        self.part(offset, data.len())?
            .read(bytemuck::cast_slice_mut(data))
    }

    /// Copies `data` in, from element `offset` on.
    pub fn write(&mut self, offset: usize, data: &[T]) -> Result<()> {
        self.part(offset, data.len())?
            .write(bytemuck::cast_slice(data))
    }

    /// Copies from a buffer or view of the same length, on the same device.
    pub fn copy_from(&mut self, source: &Buffer<T>) -> Result<()> {
        let (given, length) = (source.len(), self.len());
        if given != length {
            let message = format!("cannot copy {given} elements over a buffer of {length}");
            return Err(Error::invalid_argument(message)
                .with("requested", given)
                .with("length", length));
        }
        self.region().copy_from(source.region())
    }

    /// Sets every element to `value`.
    pub fn fill(&mut self, value: T) -> Result<()> {
        self.region().fill(bytemuck::bytes_of(&value))
    }

    /// The elements in `range`.
    pub fn view(&self, range: impl RangeBounds<usize>) -> Result<View<'_, T>> {
        self.range(range).map(View::of)
    }

    /// The elements in `range`, to change.
    pub fn view_mut(&mut self, range: impl RangeBounds<usize>) -> Result<ViewMut<'_, T>> {
        self.byte_range(range)
            .map(|part| ViewMut::of(&mut self.owner, part))
    }

    /// The elements before `middle`, and the rest, to change at the same time.
    pub fn split_at_mut(&mut self, middle: usize) -> Result<(ViewMut<'_, T>, ViewMut<'_, T>)> {
        let parts = [self.byte_range(..middle)?, self.byte_range(middle..)?];
        Ok(parts.map(|part| ViewMut::of(&mut self.owner, part)).into())
    }

    /// The same bytes as elements of another type.
    pub fn cast<U: Pod>(&self) -> Result<View<'_, U>> {
        self.as_elements_of::<U>().map(View::of)
    }

    /// The same bytes as elements of another type, to change.
    pub fn cast_mut<U: Pod>(&mut self) -> Result<ViewMut<'_, U>> {
        let bytes = self.as_elements_of::<U>()?.bytes();
        Ok(ViewMut::of(&mut self.owner, (0, bytes)))
    }

    fn as_elements_of<U>(&self) -> Result<Region> {
        let (size, offset, bytes) = (
            bytes_of::<U>(1)?,
            self.region().offset(),
            self.owner.bytes(),
        );
        if !bytes.is_multiple_of(size) || !offset.is_multiple_of(size) {
            return Err(Error::invalid_argument(format!(
                "{bytes} bytes from byte {offset} on are not whole elements of {size} bytes"
            )));
        }
        Ok(self.region().clone())
    }

    fn range(&self, range: impl RangeBounds<usize>) -> Result<Region> {
        let (offset, bytes) = self.byte_range(range)?;
        Ok(self.region().slice(offset, bytes))
    }

    /// The offset and size of `range`. Earlier views have ended when this returns.
    fn byte_range(&self, range: impl RangeBounds<usize>) -> Result<(u64, u64)> {
        self.region();
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&before) => before.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => last.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => self.len(),
        };
        let length = self.len();
        if start > end || end > length {
            let message = format!("elements {start}..{end} are not inside a buffer of {length}");
            return Err(Error::invalid_argument(message)
                .with("start", start)
                .with("end", end)
                .with("length", length));
        }
        Ok((bytes_of::<T>(start)?, bytes_of::<T>(end - start)?))
    }

    fn part(&self, offset: usize, len: usize) -> Result<Region> {
        self.range(offset..offset.saturating_add(len))
    }
}

impl<T> fmt::Debug for Buffer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (element, device) = (std::any::type_name::<T>(), self.owner.device());
        write!(f, "Buffer([{element}; {}] on {device})", self.len())
    }
}

impl<T> View<'_, T> {
    pub(super) fn of(region: Region) -> Self {
        Self {
            part: Buffer::from_region(region),
            whole: PhantomData,
        }
    }
}

impl<T> ViewMut<'_, T> {
    /// The view must borrow `whole` exclusively, as each caller's signature has it.
    fn of(whole: &mut Owner, part: (u64, u64)) -> Self {
        Self {
            part: whole.lend(part),
            whole: PhantomData,
        }
    }
}

impl<T> fmt::Debug for ViewMut<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("ViewMut").field(&**self).finish()
    }
}

impl<T> Deref for View<'_, T> {
    type Target = Buffer<T>;

    fn deref(&self) -> &Buffer<T> {
        &self.part
    }
}

impl<T> Deref for ViewMut<'_, T> {
    type Target = Buffer<T>;

    fn deref(&self) -> &Buffer<T> {
        // SAFETY: a buffer is transparently its owner, and the lender cannot look while it is borrowed.
        unsafe { &*self.part.get().cast() }
    }
}

impl<T> DerefMut for ViewMut<'_, T> {
    fn deref_mut(&mut self) -> &mut Buffer<T> {
        // SAFETY: as for `deref`, and this view is the only one with the loan.
        unsafe { &mut *self.part.get().cast() }
    }
}
