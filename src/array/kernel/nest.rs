//! Orders and merges a kernel's loops, and cuts them into pieces.

use std::ops::Range;

use super::MAX_LANES;
use super::fuse::{Fused, Stream};
use crate::array::layout::{Layout, Shape};

/// In one launch, so that threads can count in 32 bits.
const MAX_ELEMENTS: usize = 1 << 30;
/// What aligning the two ends of a binding can add to it.
const BINDING_SLACK: usize = 256 + 16 * MAX_LANES;

/// A box of the loops, which one launch covers.
pub(super) struct Piece {
    pub origin: Shape,
    pub shape: Shape,
}

impl Stream {
    /// The number of its element at the piece's origin.
    pub fn start(&self, piece: &Piece) -> usize {
        let steps = piece.origin.iter().zip(&self.layout.strides);
        let moved = steps.map(|(&at, stride)| at as isize * stride).sum();
        self.layout.offset.wrapping_add_signed(moved)
    }

    /// The elements that it spans in a box of `shape` from its element `start`.
    pub fn span(&self, start: usize, shape: &[usize]) -> Range<usize> {
        let mut span = start..start + self.slots;
        for (&len, &stride) in shape.iter().zip(&self.layout.strides) {
            let travel = (len - 1) * stride.unsigned_abs();
            match stride < 0 {
                true => span.start -= travel,
                false => span.end += travel,
            }
        }
        span
    }

    /// The bytes that it really reads.
    fn footprint(&self) -> usize {
        let moving = self.layout.axes().filter(|&(_, stride)| stride != 0);
        let bytes = self.memory.as_ref().map_or(0, |_| self.dtype.size());
        moving.fold(bytes, |bytes, (len, _)| bytes * len)
    }
}

impl Fused {
    /// How far apart in memory the largest input's elements are along each axis. Those that it repeats are far.
    pub(super) fn distances(&self) -> Shape {
        let largest = self.streams.iter().rev().max_by_key(|it| it.footprint());
        let distance = |axis: usize| match largest.map(|it| it.layout.strides[axis]) {
            Some(stride) if stride != 0 && self.shape[axis] > 1 => stride.unsigned_abs(),
            _ => usize::MAX,
        };
        (0..self.shape.len()).map(distance).collect()
    }

    /// Puts the axes in the order of `groups`, and merges neighbours in a group where every stream allows. A group
    /// keeps at least one axis. Returns how many the first has.
    pub(super) fn arrange(&mut self, groups: &[&[usize]]) -> usize {
        // The length of each new axis, and the old one whose strides it takes.
        let mut merged = smallvec::SmallVec::<[(usize, Option<usize>); 4]>::new();
        let mut in_first = None;
        for group in groups {
            let start = merged.len();
            for &axis in group.iter().filter(|&&axis| self.shape[axis] != 1) {
                let len = self.shape[axis];
                let continues = |outer: usize| {
                    let mut strides = self.streams.iter().map(|it| &it.layout.strides);
                    strides.all(|strides| strides[outer] == strides[axis] * len as isize)
                };
                match merged[start..].last_mut() {
                    Some((all, Some(last))) if continues(*last) => {
                        (*all, *last) = (*all * len, axis)
                    }
                    _ => merged.push((len, Some(axis))),
                }
            }
            if merged.len() == start {
                merged.push((1, None));
            }
            in_first.get_or_insert(merged.len());
        }
        for stream in &mut self.streams {
            let mut layout = Layout::at(stream.layout.offset);
            for &(len, axis) in &merged {
                layout.push(len, axis.map_or(0, |axis| stream.layout.strides[axis]));
            }
            stream.layout = layout;
        }
        self.shape = merged.iter().map(|&(len, _)| len).collect();
        in_first.unwrap_or(0)
    }

    /// Halves the box `shape` until one launch can cover it, with bindings of `binding_bytes`.
    pub(super) fn fit(&self, shape: Shape, binding_bytes: usize) -> Shape {
        self.fit_within(shape, binding_bytes, MAX_ELEMENTS)
    }

    /// As [`fit`](Self::fit), for a kernel that can take `most` elements.
    pub(super) fn fit_within(&self, mut shape: Shape, binding_bytes: usize, most: usize) -> Shape {
        loop {
            let travel = |stream: &Stream, axis: usize| {
                (shape[axis] - 1) * stream.layout.strides[axis].unsigned_abs()
            };
            let axes = || 0..shape.len();
            let is_too_wide = |stream: &&Stream| {
                let elements =
                    stream.slots + axes().map(|axis| travel(stream, axis)).sum::<usize>();
                stream
                    .memory
                    .as_ref()
                    .is_some_and(|it| it.len() > binding_bytes)
                    && elements > stream.slots
                    && elements * stream.dtype.size() + BINDING_SLACK > binding_bytes
            };
            let widest = match self.streams.iter().find(is_too_wide) {
                Some(stream) => axes().max_by_key(|&axis| travel(stream, axis)),
                None if shape.iter().product::<usize>() > most => {
                    axes().max_by_key(|&axis| shape[axis])
                }
                None => None,
            };
            let Some(axis) = widest else {
                return shape;
            };
            shape[axis] = match shape[axis].div_ceil(2) {
                half if shape[axis] > MAX_LANES => half.next_multiple_of(MAX_LANES),
                half => half,
            };
        }
    }

    /// The boxes of `shape` that cover the loops, in row-major order. Those at an end may be smaller.
    pub(super) fn pieces(&self, shape: &[usize]) -> impl Iterator<Item = Piece> {
        let along = |axis: usize| self.shape[axis].div_ceil(shape[axis]);
        (0..(0..shape.len()).map(along).product()).map(move |mut number: usize| {
            let mut piece = Piece {
                origin: shape.into(),
                shape: shape.into(),
            };
            for axis in (0..shape.len()).rev() {
                piece.origin[axis] *= number % along(axis);
                piece.shape[axis] = shape[axis].min(self.shape[axis] - piece.origin[axis]);
                number /= along(axis);
            }
            piece
        })
    }
}
