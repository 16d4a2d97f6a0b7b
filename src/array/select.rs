//! Gathers, scatters and masks.

use std::sync::Arc;

use super::graph::{Arg, Expr, Lookup, Node};
use super::kernel::Update;
use super::layout::{self, Layout};
use super::{Array, Index, Input, Operand, Scalar, types};
use crate::device::blame_caller;
use crate::{DType, Error, Result};

impl Array {
    /// The elements at `indices` along `axis`, whose place the indices' axes take. See [`get`](Self::get) for errors.
    #[track_caller]
    pub fn take(&self, indices: &Self, axis: isize) -> Result<Self> {
        self.get(self.indices_at(indices, axis)?)
    }

    /// Writes `values` to the elements that [`take`](Self::take) would give. Of several for one, the last stays.
    #[track_caller]
    pub fn put(&self, indices: &Self, values: impl Into<Operand>, axis: isize) -> Result<()> {
        self.set(self.indices_at(indices, axis)?, values)
    }

    /// As [`take`](Self::take), where each line along `axis` has indices of its own, such as an
    /// [`argsort`](Self::argsort)'s. The other axes broadcast.
    #[track_caller]
    pub fn take_along_axis(&self, indices: &Self, axis: isize) -> Result<Self> {
        self.get(self.indices_along(indices, axis)?)
    }

    /// Writes `values` to the elements that [`take_along_axis`](Self::take_along_axis) would give.
    #[track_caller]
    pub fn put_along_axis(
        &self,
        indices: &Self,
        values: impl Into<Operand>,
        axis: isize,
    ) -> Result<()> {
        self.set(self.indices_along(indices, axis)?, values)
    }

    /// For each axis, the `i64` indices of the elements that are not zero, in row-major order. It waits for their number.
    #[track_caller]
    pub fn nonzero(&self) -> Result<Vec<Self>> {
        let _blame = blame_caller();
        if self.ndim() == 0 {
            return Err(Error::invalid_argument(
                "`nonzero` needs an array with an axis",
            ));
        }
        let numbers = Self::counting(self.engine(), self.shape())?.compacted(self)?;
        let along = |(len, stride): (usize, isize)| match self.ndim() {
            1 => numbers.converted(DType::I64),
            _ => numbers
                .floor_divide(stride as u32)?
                .remainder(len as u32)?
                .converted(DType::I64),
        };
        Layout::contiguous(self.shape()).axes().map(along).collect()
    }

    fn indices_at(&self, indices: &Self, axis: isize) -> Result<Vec<Index>> {
        if indices.dtype() == DType::Bool {
            return Err(types::refuse("take", DType::Bool));
        }
        let mut all = vec![Index::from(..); self.axis(axis)?];
        all.push(indices.into());
        Ok(all)
    }

    fn indices_along(&self, indices: &Self, axis: isize) -> Result<Vec<Index>> {
        let along = self.indices_at(indices, axis)?.len() - 1;
        if indices.ndim() != self.ndim() {
            let (left, right) = (self.shape(), indices.shape());
            let message =
                format!("indices of shape {right:?} need as many axes as the array's {left:?}");
            return Err(layout::mismatch(message, left, right));
        }
        let index = |axis: usize| {
            let mut shape = vec![1; self.ndim() - axis];
            shape[0] = self.shape()[axis];
            match axis == along {
                true => Ok(indices.into()),
                false => Self::counting(self.engine(), &shape).map(Index::Array),
            }
        };
        (0..self.ndim()).map(index).collect()
    }

    /// The elements where `mask`, which has the same shape, is not zero.
    pub(super) fn compacted(&self, mask: &Self) -> Result<Self> {
        let engine = self.engine().join(mask.engine())?;
        if layout::numbered("a mask", self.size())? == 0 {
            return Self::uncleared(engine, &[0], self.dtype());
        }
        let flags = mask.converted(DType::Bool)?.converted(DType::U32)?;
        let (memory, len) = engine.compact(&flags.node()?, &self.node()?)?;
        Ok(Self::of_memory(engine, self.dtype(), memory, &[len]))
    }

    /// Looks each of `self` up in `table`, one window after another.
    pub(super) fn looked_up(
        &self,
        lookup: Lookup,
        table: &Arc<Node>,
        dtype: DType,
    ) -> Result<Self> {
        let (engine, shape) = (self.engine(), &self.layout.shape);
        let key = Arg::Node(self.node()?);
        let mut found = Self::constant(engine, shape, Scalar::Int(0), dtype)?;
        for window in engine.tables(table)? {
            let operands = [
                key.clone(),
                Input::Array(found).argument(engine, shape, dtype)?,
            ];
            found = Self::of_expr(
                engine,
                dtype,
                shape,
                Expr::Lookup(lookup, Box::new(window), operands),
            )?;
        }
        Ok(found)
    }

    /// The cell's elements that `places` number. It is queued at once, so that a bad index is blamed on this call.
    pub(super) fn gather(&self, places: &Self) -> Result<Self> {
        places
            .looked_up(Lookup::Gather, &self.cell.read()?, self.dtype())?
            .eval()
    }

    /// Writes `values` to the cell's elements that `places` number.
    ///
    /// The writers to each place first settle which of them is last, so the result is the same on every device.
    pub(super) fn scatter(&self, places: &Self, values: &Self) -> Result<()> {
        let (engine, shape) = (places.engine().join(values.engine())?, places.shape());
        let _turn = engine.turn();
        let writers = Self::counting(engine, shape)?;
        let last = Self::uncleared(engine, &[self.cell.len], DType::U32)?;
        let (targets, memory) = (places.eval()?.node()?, last.cell.write()?);
        let nobody = Self::constant(engine, shape, Scalar::Int(0), DType::U32)?;
        engine.scatter(&memory, Update::Exchange, &targets, &nobody.node()?)?;
        engine.scatter(&memory, Update::Max, &targets, &writers.node()?)?;

        let is_last = places
            .looked_up(Lookup::Gather, &last.node()?, DType::U32)?
            .equal(writers)?;
        let (targets, values) = (
            is_last.select(places, u32::MAX)?.node()?,
            values.node_as(shape)?,
        );
        engine.scatter(&self.cell.write()?, Update::Store, &targets, &values)
    }
}
