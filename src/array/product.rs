//! Products of matrices and of vectors.

use super::kernel::Factor;
use super::layout::{self, Shape};
use super::op::Op;
use super::{Array, types};
use crate::Result;
use crate::device::blame_caller;

/// With fewer rows or columns than this, most of a tile would be idle, and the product is a fused reduction.
const LEAST_TILED: usize = 16;

impl Array {
    /// The matrix products of the last two axes, as NumPy's `@`. The other axes broadcast. An array with one axis is a
    /// row on the left and a column on the right.
    ///
    /// Floats are multiplied and added in full precision, and `f16` in `f32`.
    ///
    /// ```
    /// # use isogpu::array::Array;
    /// # let gpu = isogpu::Device::best()?;
    /// let a = Array::from_slice(&gpu, &[1, 2, 3, 4], &[2, 2])?;
    /// assert_eq!(a.matmul(&a.transpose())?.to_vec::<i32>()?, [5, 11, 11, 25]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    #[track_caller]
    pub fn matmul(&self, other: &Self) -> Result<Self> {
        let _blame = blame_caller();
        let refusal = || {
            let (left, right) = (self.shape(), other.shape());
            layout::mismatch(
                format!("the shapes {left:?} and {right:?} have no matrix product"),
                left,
                right,
            )
        };
        let left = if self.ndim() == 1 {
            self.expand_dims(0)?
        } else {
            self.clone()
        };
        let right = if other.ndim() == 1 {
            other.expand_dims(1)?
        } else {
            other.clone()
        };
        let (Some((left_batch, &[m, k])), Some((right_batch, &[terms, n]))) = (
            left.shape().split_last_chunk(),
            right.shape().split_last_chunk(),
        ) else {
            return Err(refusal());
        };
        let batch = layout::broadcast(left_batch, right_batch)
            .ok()
            .filter(|_| k == terms)
            .ok_or_else(refusal)?;
        let with = |own: &[usize]| -> Shape { batch.iter().chain(own).copied().collect() };
        layout::count(&with(&[m, n, k]))?;

        let (engine, dtype) = (
            self.engine().join(other.engine())?,
            self.result_type(other)?,
        );
        let wide = types::widened(dtype);
        let (left, right) = (
            left.converted(dtype)?.converted(wide)?,
            right.converted(dtype)?.converted(wide)?,
        );
        let product = if m.min(n) < LEAST_TILED || with(&[k]).contains(&0) {
            let terms = left.expand_dims(-1)?.multiply(right.expand_dims(-3))?;
            terms.folded(Op::Add, &(-2).into())?
        } else {
            let _turn = engine.turn();
            let (left, right) = (left.factor(&with(&[m, k]))?, right.factor(&with(&[k, n]))?);
            Self::of_memory(
                engine,
                wide,
                engine.matmul(wide, left, right)?,
                &with(&[m, n]),
            )
        };
        let own = [(self, m), (other, n)]
            .into_iter()
            .filter(|it| it.0.ndim() > 1);
        product
            .converted(dtype)?
            .reshape(&with(&own.map(|it| it.1).collect::<Shape>()))
    }

    /// The sum along `axis` of `conj(self) * other`. The axis has the same length in both, and the others broadcast.
    #[track_caller]
    pub fn vecdot(&self, other: &Self, axis: isize) -> Result<Self> {
        let _blame = blame_caller();
        let (left, right) = (self.moveaxis(axis, -1)?, other.moveaxis(axis, -1)?);
        if left.shape().last() != right.shape().last() {
            let (left, right) = (self.shape(), other.shape());
            let message = format!("the shapes {left:?} and {right:?} differ along axis {axis}");
            return Err(layout::mismatch(message, left, right));
        }
        let dtype = self.result_type(other)?;
        let terms = left
            .conj()?
            .converted(types::widened(dtype))?
            .multiply(right)?;
        terms.folded(Op::Add, &(-1).into())?.converted(dtype)
    }

    /// The sums of products over `axes` of this array and `other_axes` of the other, which pair up and have the same
    /// lengths. The result has the remaining axes of both.
    #[track_caller]
    pub fn tensordot(&self, other: &Self, axes: &[isize], other_axes: &[isize]) -> Result<Self> {
        let _blame = blame_caller();
        // The remaining axes and then the summed ones, and how many remain.
        let arranged = |array: &Self, axes: &[isize]| -> Result<_> {
            let summed = layout::resolve_axes(axes, array.ndim())?;
            let kept = (0..array.ndim()).filter(|axis| !summed.contains(axis));
            let layout = array.layout.select(kept.chain(summed.iter().copied()));
            Ok((array.with_layout(layout), array.ndim() - summed.len()))
        };
        let ((left, kept), (right, other_kept)) =
            (arranged(self, axes)?, arranged(other, other_axes)?);
        let (rows, terms) = left.shape().split_at(kept);
        let (columns, other_terms) = right.shape().split_at(other_kept);
        if terms != other_terms {
            let message =
                format!("axes of the lengths {terms:?} and {other_terms:?} do not pair up");
            return Err(layout::mismatch(message, self.shape(), other.shape()));
        }
        let shape = [rows, columns].concat();
        layout::count(&shape)?;
        let matrix = |array: &Self, own: &[usize]| {
            array.reshape(&[own, terms].map(|it| it.iter().product()))
        };
        matrix(&left, rows)?
            .matmul(&matrix(&right, columns)?.transpose())?
            .reshape(&shape)
    }

    fn factor(&self, shape: &[usize]) -> Result<Factor> {
        let node = self.cell.read()?;
        if !node.is_stored() && self.size() < node.len && !self.layout.repeats() {
            return self.copy()?.factor(shape);
        }
        Ok(Factor {
            memory: self.engine().store(&node)?,
            layout: self.layout.broadcast_to(shape)?,
        })
    }
}
