//! Shapes, and where a view's elements lie.

use smallvec::{SmallVec, smallvec};

use crate::{Error, ErrorKind, Result};

pub(super) type Shape = SmallVec<[usize; 4]>;
pub(super) type Strides = SmallVec<[isize; 4]>;

/// As in NumPy.
const MAX_AXES: usize = 64;
/// So that the bytes of any element type fit an `isize`.
const MAX_ELEMENTS: usize = isize::MAX as usize / 16;

/// Element `i` of a view is element `offset + i · strides` of what it views.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Layout {
    pub shape: Shape,
    pub strides: Strides,
    pub offset: usize,
}

/// The elements in an array of `shape`, if there can be such an array.
pub(super) fn count(shape: &[usize]) -> Result<usize> {
    if shape.len() > MAX_AXES {
        let message = format!("an array has at most {MAX_AXES} axes, not {}", shape.len());
        return Err(Error::invalid_argument(message)
            .with("requested", shape.len())
            .with("limit", MAX_AXES));
    }
    // An empty array's strides must not overflow either.
    let full = (shape.iter()).try_fold(1usize, |all, &len| all.checked_mul(len.max(1)));
    match full {
        Some(..=MAX_ELEMENTS) => Ok(shape.iter().product()),
        _ => Err(Error::invalid_argument(format!(
            "the size of an array of shape {shape:?} overflows: it may have {MAX_ELEMENTS} elements"
        ))
        .with("shape", shape)
        .with("limit", MAX_ELEMENTS)),
    }
}

/// `len`, unless it is more than the `limit` of elements that `what` takes.
pub(super) fn at_most(what: &str, len: usize, limit: usize) -> Result<usize> {
    if len <= limit {
        return Ok(len);
    }
    let message = format!("{what} takes at most {limit} elements, not {len}");
    Err(Error::new(ErrorKind::Unsupported, message)
        .with("requested", len)
        .with("limit", limit))
}

/// Kernels number elements in 32 bits, and keep the last number for none.
pub(super) fn numbered(what: &str, len: usize) -> Result<u32> {
    at_most(what, len, u32::MAX as usize - 1).map(|len| len as u32)
}

/// `axis`, counted from the start.
pub(super) fn resolve_axis(axis: isize, ndim: usize) -> Result<usize> {
    wrap(axis, ndim).ok_or_else(|| {
        Error::invalid_argument(format!("axis {axis} is not in an array of {ndim} axes"))
            .with("axis", axis)
            .with("ndim", ndim)
    })
}

/// As [`resolve_axis`], for axes that must all differ.
pub(super) fn resolve_axes(axes: &[isize], ndim: usize) -> Result<Shape> {
    let mut resolved = Shape::new();
    for &axis in axes {
        let from_start = resolve_axis(axis, ndim)?;
        if resolved.contains(&from_start) {
            let message = format!("axis {from_start} is named twice in {axes:?}");
            return Err(Error::invalid_argument(message).with("axis", axis));
        }
        resolved.push(from_start);
    }
    Ok(resolved)
}

/// A place among `len`, where a negative one counts from the end.
pub(super) fn wrap(index: isize, len: usize) -> Option<usize> {
    match usize::try_from(index) {
        Ok(index) => (index < len).then_some(index),
        Err(_) => len.checked_add_signed(index),
    }
}

/// An error about two shapes that do not go together.
pub(super) fn mismatch(message: String, left: &[usize], right: &[usize]) -> Error {
    Error::invalid_argument(message)
        .with("left", left)
        .with("right", right)
}

/// The shape to which both broadcast.
pub(super) fn broadcast(left: &[usize], right: &[usize]) -> Result<Shape> {
    let (long, short) = match left.len() >= right.len() {
        true => (left, right),
        false => (right, left),
    };
    let mut shape = Shape::from_slice(long);
    for (len, &other) in shape.iter_mut().rev().zip(short.iter().rev()) {
        if *len == 1 {
            *len = other;
        } else if other != 1 && other != *len {
            let message = format!("the shapes {left:?} and {right:?} do not broadcast together");
            return Err(mismatch(message, left, right));
        }
    }
    count(&shape)?;
    Ok(shape)
}

/// The shape to which arrays of all these `shapes` broadcast.
pub fn broadcast_shapes(shapes: &[impl AsRef<[usize]>]) -> Result<Vec<usize>> {
    let both = |all: Shape, shape: &_| broadcast(&all, AsRef::as_ref(shape));
    shapes
        .iter()
        .try_fold(Shape::new(), both)
        .map(Shape::into_vec)
}

impl Layout {
    /// Row-major, from element 0.
    pub fn contiguous(shape: &[usize]) -> Self {
        let (mut strides, mut stride): (Strides, _) = (smallvec![0; shape.len()], 1);
        for (slot, &len) in strides.iter_mut().zip(shape).rev() {
            *slot = stride as isize;
            stride *= len.max(1);
        }
        Self {
            shape: shape.into(),
            strides,
            offset: 0,
        }
    }

    /// One element, with no axes yet.
    pub fn at(offset: usize) -> Self {
        Self {
            shape: Shape::new(),
            strides: Strides::new(),
            offset,
        }
    }

    pub fn push(&mut self, len: usize, stride: isize) {
        self.shape.push(len);
        self.strides.push(stride);
    }

    pub fn len(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn axes(&self) -> impl DoubleEndedIterator<Item = (usize, isize)> {
        self.shape.iter().copied().zip(self.strides.iter().copied())
    }

    /// Whether its elements follow each other in row-major order.
    pub fn is_contiguous(&self) -> bool {
        let mut expected = 1;
        let mut moving = self.axes().rev().filter(|&(len, _)| len != 1);
        moving.all(|(len, stride)| {
            let is_next = stride == expected;
            expected *= len as isize;
            is_next
        }) || self.len() == 0
    }

    /// Whether it shows an element more than once.
    pub fn repeats(&self) -> bool {
        self.len() > 0 && self.axes().any(|(len, stride)| len > 1 && stride == 0)
    }

    /// Whether any axis steps into the span of those with shorter strides. Slices and transposes never do.
    pub fn may_overlap(&self) -> bool {
        let moving = self.axes().filter(|&(len, _)| len > 1);
        let mut axes: SmallVec<[_; 4]> = moving
            .map(|(len, stride)| (stride.unsigned_abs(), len))
            .collect();
        axes.sort_unstable();
        let spans = |span: usize, &(stride, len): &(usize, usize)| {
            (stride > span).then(|| span + stride * (len - 1))
        };
        self.len() > 0 && axes.iter().try_fold(0, spans).is_none()
    }

    /// Whether two layouts of one shape show the same elements in the same places.
    pub fn coincides(&self, other: &Self) -> bool {
        let mut axes = self.axes().zip(&other.strides);
        self.offset == other.offset && axes.all(|((len, own), &other)| len == 1 || own == other)
    }

    /// Only `axes`, in that order.
    pub fn select(&self, axes: impl IntoIterator<Item = usize>) -> Self {
        let mut selected = Self::at(self.offset);
        for axis in axes {
            selected.push(self.shape[axis], self.strides[axis]);
        }
        selected
    }

    /// Keeps `len` elements of `axis`, `step` apart, from `start` on.
    pub fn narrow(&mut self, axis: usize, start: usize, len: usize, step: isize) {
        let stride = &mut self.strides[axis];
        if len > 0 {
            self.offset = self.offset.wrapping_add_signed(start as isize * *stride);
        }
        if len > 1 {
            *stride *= step;
        }
        self.shape[axis] = len;
    }

    pub fn broadcast_to(&self, shape: &[usize]) -> Result<Self> {
        let refusal = || {
            let message = format!("the shape {:?} does not broadcast to {shape:?}", self.shape);
            mismatch(message, &self.shape, shape)
        };
        let added = shape.len().checked_sub(self.shape.len());
        let added = added.ok_or_else(refusal)?;
        let mut wider = Self::at(self.offset);
        for (axis, &len) in shape.iter().enumerate() {
            let stride = match axis.checked_sub(added) {
                Some(own) if self.shape[own] == len => self.strides[own],
                Some(own) if self.shape[own] != 1 => return Err(refusal()),
                _ => 0,
            };
            wider.push(len, stride);
        }
        Ok(wider)
    }

    /// The same elements in the same order, with as few axes as can be.
    fn merged(&self) -> Self {
        let mut merged = Self::at(self.offset);
        for (len, stride) in self.axes().filter(|&(len, _)| len != 1) {
            match merged.shape.last_mut().zip(merged.strides.last_mut()) {
                Some((outer_len, outer)) if *outer == stride * len as isize => {
                    (*outer_len, *outer) = (*outer_len * len, stride);
                }
                _ => merged.push(len, stride),
            }
        }
        merged
    }

    /// The layout of `outer`, a view of this view's elements in row-major order, if strides can express it.
    ///
    /// They can if no step of `outer` carries from one of this view's axes into the next.
    pub fn compose(&self, outer: &Self) -> Option<Self> {
        if outer.len() == 0 {
            return Some(Self::contiguous(&outer.shape));
        }
        let inner = self.merged();
        let digits = |mut flat: usize| -> Shape {
            let mut digits: Shape = smallvec![0; inner.shape.len()];
            for (digit, &len) in digits.iter_mut().zip(&inner.shape).rev() {
                (*digit, flat) = (flat % len, flat / len);
            }
            digits
        };
        let distance = |digits: &Shape| -> isize {
            let terms = digits.iter().zip(&inner.strides);
            terms.map(|(&digit, stride)| digit as isize * stride).sum()
        };
        let first = digits(outer.offset);
        let mut composed = Self::at(inner.offset.wrapping_add_signed(distance(&first)));
        let (mut lowest, mut highest) = (first.clone(), first);
        for (len, stride) in outer.axes() {
            let step = digits(if len > 1 { stride.unsigned_abs() } else { 0 });
            for (axis, digit) in step.iter().enumerate() {
                let travel = digit * (len - 1);
                match stride < 0 {
                    true => lowest[axis] = lowest[axis].checked_sub(travel)?,
                    false => highest[axis] += travel,
                }
                if highest[axis] >= inner.shape[axis] {
                    return None;
                }
            }
            composed.push(len, distance(&step) * stride.signum());
        }
        Some(composed)
    }
}
