//! Indexing, as NumPy has it.

use std::ops::{Range, RangeFrom, RangeFull, RangeTo};

use super::layout::{self, Layout};
use super::op::Op;
use super::{Array, Input, Operand};
use crate::device::blame_caller;
use crate::{DType, Error, ErrorKind, Result};

/// What goes between the brackets of NumPy's `a[…]`, for one axis. [`idx!`](super::idx) makes a list of them.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Index {
    /// One element, and the axis goes. A negative number counts from the end.
    At(isize),
    /// Evenly spaced elements.
    Slice(Slice),
    /// A new axis of length 1.
    NewAxis,
    /// All of as many axes as the other indices leave.
    Ellipsis,
    /// The elements that integers name, or that truth values mark. A mask stands for as many axes as it has.
    Array(Array),
}

/// Python's `start:stop:step`. A negative end counts from the axis's end, and one beyond it is cut short.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Slice {
    start: Option<isize>,
    stop: Option<isize>,
    step: isize,
}

impl Slice {
    /// With a negative step it runs backwards, from `start` down to `stop`. A step of 0 is an error where it is used.
    pub fn new(start: Option<isize>, stop: Option<isize>, step: isize) -> Self {
        Self { start, stop, step }
    }

    /// The same ends, with another step.
    #[must_use]
    pub fn step(self, step: isize) -> Self {
        Self { step, ..self }
    }

    /// The first of its elements in an axis of `len`, and their number.
    fn resolve(self, len: usize) -> Result<(usize, usize)> {
        let len = len as isize;
        let (first, end) = match self.step {
            0 => return Err(Error::invalid_argument("a slice's step cannot be 0")),
            1.. => (0, len),
            _ => (len - 1, -1),
        };
        let place =
            |at: isize| if at < 0 { at + len } else { at }.clamp(first.min(end), first.max(end));
        let (start, stop) = (
            self.start.map_or(first, place),
            self.stop.map_or(end, place),
        );
        let distance = ((stop - start) * self.step.signum()).max(0) as usize;
        Ok((
            start.max(0) as usize,
            distance.div_ceil(self.step.unsigned_abs()),
        ))
    }
}

/// A list of [`Index`]es. `a;s` is the range `a` with the step `s`.
///
/// | NumPy | isogpu |
/// |---|---|
/// | `a[2, 1:-1]` | `a.get(idx![2, 1..-1])` |
/// | `a[::-1, 5:0:-2]` | `a.get(idx![..;-1, 5..0;-2])` |
/// | `a[..., None]` | `a.get(idx![Index::Ellipsis, Index::NewAxis])` |
/// | `a[rows, :] = 0` | `a.set(idx![&rows, ..], 0)` |
#[doc(hidden)]
#[macro_export]
macro_rules! __idx {
    (@ $index:expr) => { $crate::array::Index::from($index) };
    (@ $range:expr; $step:expr) => { $crate::array::Index::Slice($crate::array::Slice::from($range).step($step)) };
    ($($index:expr $(; $step:expr)?),* $(,)?) => {{
        #[allow(clippy::reversed_empty_ranges)]
        let indices = [$($crate::__idx!(@ $index $(; $step)?)),*];
        indices
    }};
}

macro_rules! integers {
    ($($integer:ty),*) => {$(
        impl From<$integer> for Index {
            fn from(at: $integer) -> Self {
                Self::At(at.try_into().unwrap_or(isize::MAX))
            }
        }
        integers!(@ $integer: Range, |range| (Some(range.start), Some(range.end)));
        integers!(@ $integer: RangeFrom, |range| (Some(range.start), None));
        integers!(@ $integer: RangeTo, |range| (None, Some(range.end)));
    )*};
    (@ $integer:ty: $range:ident, $ends:expr) => {
        impl From<$range<$integer>> for Slice {
            fn from(range: $range<$integer>) -> Self {
                let ends: fn($range<$integer>) -> (Option<$integer>, Option<$integer>) = $ends;
                let (start, stop) = ends(range);
                let signed = |end: $integer| end.try_into().unwrap_or(isize::MAX);
                Self::new(start.map(signed), stop.map(signed), 1)
            }
        }

        impl From<$range<$integer>> for Index {
            fn from(range: $range<$integer>) -> Self {
                Self::Slice(range.into())
            }
        }
    };
}
integers!(i32, isize, usize);

impl From<RangeFull> for Slice {
    fn from(_: RangeFull) -> Self {
        Self::new(None, None, 1)
    }
}

impl From<RangeFull> for Index {
    fn from(all: RangeFull) -> Self {
        Self::Slice(all.into())
    }
}

impl From<Slice> for Index {
    fn from(slice: Slice) -> Self {
        Self::Slice(slice)
    }
}

impl From<Array> for Index {
    fn from(array: Array) -> Self {
        Self::Array(array)
    }
}

impl From<&Array> for Index {
    fn from(array: &Array) -> Self {
        Self::Array(array.clone())
    }
}

impl Index {
    /// How many of the array's axes it takes.
    fn axes(&self) -> usize {
        match self {
            Self::NewAxis | Self::Ellipsis => 0,
            Self::Array(mask) if mask.dtype() == DType::Bool => mask.ndim(),
            _ => 1,
        }
    }
}

fn out_of_bounds(what: impl std::fmt::Display, axis: usize, len: usize) -> Error {
    let message = format!("{what} is out of bounds for axis {axis}, of length {len}");
    Error::new(ErrorKind::OutOfBounds, message)
        .with("axis", axis)
        .with("length", len)
}

/// An array of indices, and the axis that it indexes.
struct Pick {
    indices: Array,
    axis: usize,
    len: usize,
    stride: isize,
}

/// What a list of indices comes to.
struct Selection {
    /// Of the axes that no array indexes.
    view: Layout,
    picks: Vec<Pick>,
    /// Where among those the arrays' axes go.
    place: usize,
}

impl Array {
    /// NumPy's `a[indices]`. It is a view, unless an index is an array.
    ///
    /// A number that is out of bounds is an error at once. One in an array is an error at the next wait, which names
    /// this call's line. A mask waits, to learn how many elements it marks.
    ///
    /// ```
    /// # use isogpu::array::{Array, idx};
    /// # let gpu = isogpu::Device::best()?;
    /// let x = Array::from_slice(&gpu, &[1, 2, 3, 4, 5, 6], &[2, 3])?;
    /// assert_eq!(x.get(idx![-1, ..;-2])?.to_vec::<i32>()?, [6, 4]);
    /// assert_eq!(x.get(idx![x.greater(3)?])?.to_vec::<i32>()?, [4, 5, 6]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    #[track_caller]
    pub fn get(&self, indices: impl AsRef<[Index]>) -> Result<Self> {
        let _blame = blame_caller();
        if let [Index::Array(mask)] = indices.as_ref()
            && mask.dtype() == DType::Bool
            && mask.shape() == self.shape()
        {
            return self.compacted(mask);
        }
        let selection = self.selection(indices.as_ref())?;
        match selection.picks.is_empty() {
            true => Ok(self.with_layout(selection.view)),
            false => self.gather(&self.places(selection)?),
        }
    }

    /// NumPy's `a[indices] = value`. If arrays name an element more than once, the last value stays.
    ///
    /// A single mask with a single value does not wait.
    #[track_caller]
    pub fn set(&self, indices: impl AsRef<[Index]>, value: impl Into<Operand>) -> Result<()> {
        let _blame = blame_caller();
        let value = Input::of(value)?;
        if let [Index::Array(mask)] = indices.as_ref()
            && mask.dtype() == DType::Bool
            && self.shape().starts_with(mask.shape())
            && value.array().is_none_or(|it| it.ndim() == 0)
        {
            let mut layout = mask.layout.clone();
            (mask.ndim()..self.ndim()).for_each(|_| layout.push(1, 0));
            let chosen = mask
                .with_layout(layout)
                .select(self.assignable(value, &[]), self);
            return self.assign(chosen);
        }
        let selection = self.selection(indices.as_ref())?;
        if selection.picks.is_empty() {
            return self.with_layout(selection.view).assign(Operand(Ok(value)));
        }
        let places = self.places(selection)?;
        self.scatter(&places, &self.assignable(value, places.shape())?)
    }

    fn selection(&self, indices: &[Index]) -> Result<Selection> {
        let taken: usize = indices.iter().map(Index::axes).sum();
        if taken > self.ndim() {
            let message = format!(
                "{taken} indices are too many for an array of {} axes",
                self.ndim()
            );
            return Err(Error::invalid_argument(message)
                .with("given", taken)
                .with("ndim", self.ndim()));
        }
        if indices
            .iter()
            .filter(|it| matches!(it, Index::Ellipsis))
            .count()
            > 1
        {
            return Err(Error::invalid_argument(
                "there can be only one ellipsis among the indices",
            ));
        }
        let (mut view, mut picks, mut axis) = (Layout::at(self.layout.offset), Vec::new(), 0);
        // Beside an array, a number counts as one too. If they stand apart, their axes come first.
        let (mut place, mut last_picked) = (None, 0);
        for (at, index) in indices.iter().enumerate() {
            if matches!(index, Index::At(_) | Index::Array(_)) {
                let follows = last_picked + 1 == at;
                place =
                    Some(place.map_or(view.shape.len(), |place| if follows { place } else { 0 }));
                last_picked = at;
            }
            let mut own = self.layout.axes().skip(axis);
            match index {
                Index::NewAxis => view.push(1, 0),
                Index::Ellipsis => {
                    own.take(self.ndim() - taken)
                        .for_each(|(len, stride)| view.push(len, stride));
                    axis += self.ndim() - taken;
                }
                Index::At(at) => {
                    let (len, stride) = own.next().unwrap_or_default();
                    let refusal =
                        || out_of_bounds(format_args!("index {at}"), axis, len).with("index", *at);
                    let at = layout::wrap(*at, len).ok_or_else(refusal)?;
                    view.offset = view.offset.wrapping_add_signed(at as isize * stride);
                }
                Index::Slice(slice) => {
                    let (len, stride) = own.next().unwrap_or_default();
                    let (start, len) = slice.resolve(len)?;
                    view.push(len, stride);
                    view.narrow(view.shape.len() - 1, start, len, slice.step);
                }
                Index::Array(array) => picks.extend(self.picks(array, axis)?),
            }
            axis += index.axes();
        }
        self.layout
            .axes()
            .skip(axis)
            .for_each(|(len, stride)| view.push(len, stride));
        layout::count(&view.shape)?;
        let place = place.unwrap_or(0);
        Ok(Selection { view, picks, place })
    }

    /// What `array` picks, from `axis` on.
    fn picks(&self, array: &Self, axis: usize) -> Result<Vec<Pick>> {
        self.engine().join(array.engine())?;
        let pick = |(axis, indices): (usize, Self)| Pick {
            indices,
            axis,
            len: self.shape()[axis],
            stride: self.strides()[axis],
        };
        if array.dtype() != DType::Bool {
            return match array.dtype().is_integer() {
                true => Ok(vec![pick((axis, array.clone()))]),
                false => Err(Error::invalid_argument(format!(
                    "indices are integers or truth values, not {}",
                    array.dtype()
                ))
                .with("dtype", array.dtype().name())),
            };
        }
        let covered = &self.shape()[axis..][..array.ndim()];
        if array.shape() != covered {
            let message = format!(
                "a mask of shape {:?} does not fit axes of {covered:?}",
                array.shape()
            );
            return Err(layout::mismatch(message, covered, array.shape()));
        }
        if array.ndim() > 0 {
            return Ok((axis..).zip(array.nonzero()?).map(pick).collect());
        }
        // It picks from a new axis of length 1.
        let picks = array.flatten()?.nonzero()?.into_iter();
        Ok(picks
            .map(|indices| Pick {
                indices,
                axis,
                len: 1,
                stride: 0,
            })
            .collect())
    }

    /// The numbers, in the cell, of the selected elements. Computing them checks the indices.
    fn places(
        &self,
        Selection {
            mut view,
            picks,
            place,
        }: Selection,
    ) -> Result<Self> {
        let mut offsets = Self::constant(self.engine(), &[], 0.into(), DType::U32)?;
        for Pick {
            indices,
            len,
            stride,
            ..
        } in &picks
        {
            // The largest would wrap to count from the end.
            let indices = match indices.dtype() {
                DType::U64 => &indices.minimum(i64::MAX)?,
                _ => indices,
            };
            let inputs = indices.and(layout::numbered("indexing", *len)?)?;
            let checked = indices.apply(
                Op::CheckIndex,
                &inputs,
                &[DType::I64, DType::U32],
                DType::U32,
            )?;
            // A negative stride wraps to the right place.
            offsets = offsets.add(checked.multiply(*stride as u32))?;
        }
        if let Some(empty) = picks.iter().find(|it| it.len == 0 && offsets.size() > 0) {
            return Err(out_of_bounds("any index", empty.axis, 0));
        }
        let mut spread = offsets.layout.clone();
        (place..view.shape.len()).for_each(|_| spread.push(1, 0));
        view.shape.insert_from_slice(place, offsets.shape());
        view.strides
            .insert_many(place, offsets.shape().iter().map(|_| 0));
        layout::count(&view.shape)?;
        let numbers = Self::counting(self.engine(), &[self.cell.len])?;
        numbers.with_layout(view).add(offsets.with_layout(spread))
    }
}
