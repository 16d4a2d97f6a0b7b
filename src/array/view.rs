//! Views that rearrange axes.

use std::borrow::Borrow;

use super::layout::{self, Layout, Shape};
use super::{Array, Axes};
use crate::{Error, Result};

impl Array {
    /// The same elements, in row-major order, with another shape. It is a view where strides allow, and else a copy.
    #[track_caller]
    pub fn reshape(&self, shape: &[usize]) -> Result<Self> {
        if layout::count(shape)? != self.size() {
            let message = format!(
                "an array of shape {:?} cannot take the shape {shape:?}",
                self.shape()
            );
            return Err(layout::mismatch(message, self.shape(), shape));
        }
        let wanted = Layout::contiguous(shape);
        Ok(match self.layout.compose(&wanted) {
            Some(layout) => self.with_layout(layout),
            None => self.copy()?.with_layout(wanted),
        })
    }

    /// As [`reshape`](Self::reshape), to one axis.
    #[track_caller]
    pub fn flatten(&self) -> Result<Self> {
        self.reshape(&[self.size()])
    }

    /// A view whose axis `i` is this array's axis `axes[i]`.
    pub fn permute_dims(&self, axes: &[isize]) -> Result<Self> {
        let order = layout::resolve_axes(axes, self.ndim())?;
        if order.len() != self.ndim() {
            let message = format!("{axes:?} is not an order of all {} axes", self.ndim());
            return Err(Error::invalid_argument(message).with("ndim", self.ndim()));
        }
        Ok(self.with_layout(self.layout.select(order)))
    }

    /// A view with the axes in reverse order.
    #[must_use]
    pub fn transpose(&self) -> Self {
        self.with_layout(self.layout.select((0..self.ndim()).rev()))
    }

    /// A view with the last two axes swapped.
    pub fn matrix_transpose(&self) -> Result<Self> {
        self.moveaxis(-2, -1)
    }

    /// A view in which axis `from` is axis `to`, and the others keep their order.
    pub fn moveaxis(&self, from: isize, to: isize) -> Result<Self> {
        let (from, to) = (self.axis(from)?, self.axis(to)?);
        let mut order: Shape = (0..self.ndim()).filter(|&axis| axis != from).collect();
        order.insert(to, from);
        Ok(self.with_layout(self.layout.select(order)))
    }

    /// A view with a new axis of length 1, which is the result's `axis`.
    pub fn expand_dims(&self, axis: isize) -> Result<Self> {
        let (axis, mut layout) = (
            layout::resolve_axis(axis, self.ndim() + 1)?,
            self.layout.clone(),
        );
        layout.shape.insert(axis, 1);
        layout.strides.insert(axis, 0);
        layout::count(&layout.shape)?;
        Ok(self.with_layout(layout))
    }

    /// A view without `axes`, which must have length 1. `..` drops all such axes.
    pub fn squeeze(&self, axes: impl Into<Axes>) -> Result<Self> {
        let axes = axes.into();
        let mut dropped = axes.resolve(self.ndim())?;
        dropped.retain(|axis| !axes.is_all() || self.shape()[*axis] == 1);
        if let Some(&axis) = dropped.iter().find(|&&axis| self.shape()[axis] != 1) {
            let message = format!(
                "axis {axis} of the shape {:?} does not have length 1",
                self.shape()
            );
            return Err(Error::invalid_argument(message).with("axis", axis));
        }
        let kept = (0..self.ndim()).filter(|axis| !dropped.contains(axis));
        Ok(self.with_layout(self.layout.select(kept)))
    }

    /// A view that runs backwards along `axes`.
    pub fn flip(&self, axes: impl Into<Axes>) -> Result<Self> {
        let mut layout = self.layout.clone();
        for axis in axes.into().resolve(self.ndim())? {
            let len = self.shape()[axis];
            layout.narrow(axis, len.saturating_sub(1), len, -1);
        }
        Ok(self.with_layout(layout))
    }

    /// A view that repeats its elements to fill `shape`. If it repeats any, it cannot be written.
    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        layout::count(shape)?;
        Ok(self.with_layout(self.layout.broadcast_to(shape)?))
    }

    /// Views of `arrays`, broadcast to one shape.
    pub fn broadcast_arrays(arrays: &[impl Borrow<Self>]) -> Result<Vec<Self>> {
        let arrays = || arrays.iter().map(Borrow::<Self>::borrow);
        let shape = layout::broadcast_shapes(&arrays().map(Self::shape).collect::<Vec<_>>())?;
        arrays().map(|array| array.broadcast_to(&shape)).collect()
    }

    /// A view for each place along `axis`, without that axis.
    pub fn unstack(&self, axis: isize) -> Result<Vec<Self>> {
        /// A broadcast axis can be longer than any list.
        const MAX_VIEWS: usize = 1 << 24;
        let along = self.axis(axis)?;
        let len = layout::at_most("`unstack`", self.shape()[along], MAX_VIEWS)?;
        (0..len)
            .map(|at| self.part(along, at..at + 1).squeeze(axis))
            .collect()
    }

    /// A view of a contiguous array with any strides: its element `i` is this one's element `offset + i · strides`, in
    /// row-major order. If two of its elements could be the same, it cannot be written.
    ///
    /// ```
    /// # use isogpu::array::Array;
    /// # let gpu = isogpu::Device::best()?;
    /// let x = Array::from_slice(&gpu, &[1, 5, 2, 4], &[4])?;
    /// let windows = x.as_strided(0, &[3, 2], &[1, 1])?;
    /// assert_eq!(windows.max(1)?.to_vec::<i32>()?, [5, 5, 4]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    pub fn as_strided(&self, offset: usize, shape: &[usize], strides: &[isize]) -> Result<Self> {
        let len = layout::count(shape)?;
        if !self.is_contiguous() || shape.len() != strides.len() {
            let message = "a strided view needs a contiguous array, and a stride for each axis";
            return Err(Error::invalid_argument(message));
        }
        if len == 0 {
            return Ok(self.with_layout(Layout::contiguous(shape)));
        }
        let mut layout = Layout::at(self.layout.offset.wrapping_add(offset));
        let (mut first, mut last) = (offset as i128, offset as i128);
        for (&len, &stride) in shape.iter().zip(strides) {
            *if stride < 0 { &mut first } else { &mut last } += stride as i128 * (len as i128 - 1);
            layout.push(len, if len > 1 { stride } else { 0 });
        }
        if first < 0 || last >= self.size() as i128 {
            let message = format!(
                "the view reaches from element {first} to {last}, of {}",
                self.size()
            );
            return Err(Error::invalid_argument(message).with("length", self.size()));
        }
        Ok(self.with_layout(layout))
    }

    /// A view of the elements `range` along `axis`, which must both exist.
    pub(super) fn part(&self, axis: usize, range: std::ops::Range<usize>) -> Self {
        let mut layout = self.layout.clone();
        layout.narrow(axis, range.start, range.len(), 1);
        self.with_layout(layout)
    }
}
