//! Scans and reductions whose length, or whose result, stays on the device.

use super::chained::Chained;
use super::{Operator, Reduction, Tree};
use crate::device::{Buffer, Device, Region, blame_caller};
use crate::error::{Error, Result};
use crate::ops::sort::Number;

/// A scan or a reduction with other than the default settings. [`Device::scanner`] makes one.
///
/// ```
/// # use isogpu::{Device, Reduction};
/// # let gpu = Device::best()?;
/// let (mut numbers, alive) = (gpu.upload(&[3i32, -1, 4, 1])?, gpu.upload(&[3u32])?);
/// let mut total = gpu.alloc(1)?;
/// let sums = gpu.scanner(Reduction::Sum).len_from(&alive);
/// sums.reduce_into(&numbers, &mut total)?;
/// sums.scan(&mut numbers)?;
/// assert_eq!(total.download()?, [6]);
/// assert_eq!(numbers.download()?, [3, 2, 6, 1]);
/// # Ok::<(), isogpu::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Scanner<'a> {
    device: &'a Device,
    reduction: Reduction,
    count: Option<&'a Buffer<u32>>,
}

impl Device {
    /// Starts to describe a scan or a reduction whose length is in a buffer.
    pub fn scanner(&self, reduction: Reduction) -> Scanner<'_> {
        Scanner {
            device: self,
            reduction,
            count: None,
        }
    }

    /// Writes the reduction of all `numbers` to the one element of `result`, with no wait.
    #[track_caller]
    pub fn reduce_into<T: Number>(
        &self,
        numbers: &Buffer<T>,
        reduction: Reduction,
        result: &mut Buffer<T>,
    ) -> Result<()> {
        self.scanner(reduction).reduce_into(numbers, result)
    }
}

impl<'a> Scanner<'a> {
    /// Takes only as many numbers, from the start, as the one element of `count` says when the work
    /// runs. The rest stay as they are. The result has the bits that a view of that length would give.
    ///
    /// A count beyond the numbers writes nothing, and is an
    /// [`OutOfBounds`](crate::ErrorKind::OutOfBounds) error at the next wait.
    pub fn len_from(mut self, count: &'a Buffer<u32>) -> Self {
        self.count = Some(count);
        self
    }

    /// Replaces each number with the reduction of itself and all before it.
    #[track_caller]
    pub fn scan<T: Number>(&self, numbers: &mut Buffer<T>) -> Result<()> {
        self.scan_region::<T>(numbers.region(), true)
    }

    /// Replaces each number with the reduction of all before it.
    #[track_caller]
    pub fn exclusive_scan<T: Number>(&self, numbers: &mut Buffer<T>) -> Result<()> {
        self.scan_region::<T>(numbers.region(), false)
    }

    /// The reduction of `numbers`. It waits for queued work.
    #[track_caller]
    pub fn reduce<T: Number>(&self, numbers: &Buffer<T>) -> Result<T> {
        let mut result = Buffer::from_region(self.device.scratch(size_of::<T>() as u64)?);
        match self.count {
            Some(_) => self.reduce_into(numbers, &mut result)?,
            None => self.reduce_eagerly::<T>(numbers.region(), result.region())?,
        }
        let mut total = [T::zeroed()];
        result.read(0, &mut total)?;
        Ok(total[0])
    }

    /// Writes the reduction of `numbers` to the one element of `result`, with no wait.
    #[track_caller]
    pub fn reduce_into<T: Number>(
        &self,
        numbers: &Buffer<T>,
        result: &mut Buffer<T>,
    ) -> Result<()> {
        if result.len() != 1 {
            let given = result.len();
            let message = format!("a reduction's result has one element, not {given}");
            return Err(Error::invalid_argument(message).with("given", given));
        }
        self.with_tree::<T>(numbers.region(), Some(result.region()), Tree::total)
    }

    /// Starts on the numbers before the levels above them are planned. No other thread can reach those, or `root`,
    /// so its commands may come in between.
    #[track_caller]
    fn reduce_eagerly<T: Number>(&self, numbers: &Region, root: &Region) -> Result<()> {
        let (_blame, gpu) = (blame_caller(), self.device);
        let operator = Operator::new::<T>(gpu, self.reduction)?;
        Tree::above(gpu, operator, numbers, Some(root), None)?.total()
    }

    #[track_caller]
    fn scan_region<T: Number>(&self, numbers: &Region, is_inclusive: bool) -> Result<()> {
        let (_blame, gpu) = (blame_caller(), self.device);
        let operator = Operator::new::<T>(gpu, self.reduction)?;
        gpu.owns(numbers)?;
        if self.count.is_none()
            && let Some(chained) = Chained::build(gpu, operator, numbers)?
        {
            return gpu.operation(|| chained.scan(gpu, numbers, is_inclusive));
        }
        self.with_tree::<T>(numbers, None, |tree| tree.scan(is_inclusive))
    }

    #[track_caller]
    fn with_tree<T: Number>(
        &self,
        numbers: &Region,
        root: Option<&Region>,
        work: impl FnOnce(&Tree<'a>) -> Result<()>,
    ) -> Result<()> {
        let (_blame, gpu) = (blame_caller(), self.device);
        let operator = Operator::new::<T>(gpu, self.reduction)?;
        gpu.operation(|| {
            let capacity = numbers.bytes() / operator.bytes();
            let length = self.count.map(|count| gpu.checked_length(count, capacity));
            work(&Tree::above(
                gpu,
                operator,
                numbers,
                root,
                length.transpose()?,
            )?)
        })
    }
}
