//! Arrays that are pieced together from others.

use std::borrow::Borrow;

use super::layout::{self, Layout, Shape};
use super::{Array, Input, Operand, Scalar, Side, types};
use crate::device::blame_caller;
use crate::{DType, Error, Result};

impl Array {
    /// The arrays, one after another along `axis`. Their other axes must agree.
    #[track_caller]
    pub fn concat(arrays: &[impl Borrow<Self>], axis: isize) -> Result<Self> {
        let _blame = blame_caller();
        let arrays = || arrays.iter().map(Borrow::<Self>::borrow);
        let first = arrays()
            .next()
            .ok_or_else(|| Error::invalid_argument("there are no arrays to join"))?;
        let (axis, mut shape) = (first.axis(axis)?, first.layout.shape.clone());
        let (mut engine, mut dtype) = (first.engine(), first.dtype());
        for array in arrays().skip(1) {
            let agrees = |at: usize| at == axis || array.shape()[at] == shape[at];
            if array.ndim() != shape.len() || !(0..shape.len()).all(agrees) {
                let (left, right) = (first.shape(), array.shape());
                let message =
                    format!("the shapes {left:?} and {right:?} cannot be joined along axis {axis}");
                return Err(layout::mismatch(message, left, right));
            }
            shape[axis] = shape[axis].saturating_add(array.shape()[axis]);
            engine = engine.join(array.engine())?;
            dtype = types::promote_types(&engine.gpu, dtype, array.dtype());
        }
        let (joined, mut start) = (Self::uncleared(engine, &shape, dtype)?, 0);
        for array in arrays() {
            let end = start + array.shape()[axis];
            joined.part(axis, start..end).assign(array)?;
            start = end;
        }
        Ok(joined)
    }

    /// The arrays, which have one shape, along a new `axis`.
    #[track_caller]
    pub fn stack(arrays: &[impl Borrow<Self>], axis: isize) -> Result<Self> {
        let expanded = arrays.iter().map(|array| array.borrow().expand_dims(axis));
        Self::concat(&expanded.collect::<Result<Vec<_>>>()?, axis)
    }

    /// Moves the elements `shift` places along `axis`. Those that leave one end enter at the other.
    #[track_caller]
    pub fn roll(&self, shift: isize, axis: isize) -> Result<Self> {
        let along = self.axis(axis)?;
        let len = self.shape()[along];
        let cut = len - shift.rem_euclid(len.max(1) as isize) as usize;
        Self::concat(
            &[self.part(along, cut..len), self.part(along, 0..cut)],
            axis,
        )
    }

    /// The whole array, `times[i]` times along each of the last axes.
    #[track_caller]
    pub fn tile(&self, times: &[usize]) -> Result<Self> {
        let ndim = self.ndim().max(times.len());
        let (mut repeated, mut shape) = (Layout::at(self.layout.offset), Shape::new());
        for back in (1..=ndim).rev() {
            let own = self.ndim().checked_sub(back);
            let (len, stride) =
                own.map_or((1, 0), |axis| (self.shape()[axis], self.strides()[axis]));
            let times = times.len().checked_sub(back).map_or(1, |at| times[at]);
            repeated.push(times, 0);
            repeated.push(len, stride);
            shape.push(len.saturating_mul(times));
        }
        self.spread(repeated, &shape)
    }

    /// Each element along `axis`, `times` times in a row. That is one number, or an array with one for each.
    ///
    /// With an array it waits, to learn the result's length.
    #[track_caller]
    pub fn repeat(&self, times: impl Into<Operand>, axis: isize) -> Result<Self> {
        let _blame = blame_caller();
        let along = self.axis(axis)?;
        let refusal =
            || Error::invalid_argument("the numbers of repeats must be whole, and not negative");
        let count = |scalar| match scalar {
            Scalar::Int(count) => usize::try_from(count).map_err(|_| refusal()),
            _ => Err(refusal()),
        };
        let times = match Input::of(times)? {
            Input::Array(times) if times.dtype().is_integer() => times.converted(DType::I64)?,
            Input::Array(_) => return Err(refusal()),
            Input::Scalar(times) => {
                let (times, mut repeated) = (count(times)?, self.layout.clone());
                repeated.shape.insert(along + 1, times);
                repeated.strides.insert(along + 1, 0);
                let mut shape = self.layout.shape.clone();
                shape[along] = shape[along].saturating_mul(times);
                return self.spread(repeated, &shape);
            }
        };
        let times = times.broadcast_to(&[self.shape()[along]])?;
        let is_wrong = times
            .less(0)?
            .logical_or(times.greater(u32::MAX))?
            .any(..)?;
        let total = count(is_wrong.select(-1, times.sum(..))?.item()?)?;
        let places = Self::counting(self.engine(), &[total])?;
        self.take(
            &times.cumulative_sum(0)?.searchsorted(places, Side::Right)?,
            axis,
        )
    }

    /// The differences between neighbours along `axis`. For truth values, whether they differ.
    #[track_caller]
    pub fn diff(&self, axis: isize) -> Result<Self> {
        let axis = self.axis(axis)?;
        let len = self.shape()[axis];
        let (later, earlier) = (
            self.part(axis, len.min(1)..len),
            self.part(axis, 0..len.saturating_sub(1)),
        );
        match self.dtype() {
            DType::Bool => later.not_equal(earlier),
            _ => later.subtract(earlier),
        }
    }

    /// A copy of what `layout` shows, as `shape`.
    #[track_caller]
    fn spread(&self, layout: Layout, shape: &[usize]) -> Result<Self> {
        layout::count(shape)?;
        match shape.contains(&0) {
            true => Self::uncleared(self.engine(), shape, self.dtype()),
            false => self.with_layout(layout).copy()?.reshape(shape),
        }
    }
}
