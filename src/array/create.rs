//! Arrays that are made from nothing.

use std::borrow::Borrow;
use std::sync::Arc;

use smallvec::smallvec;

use super::graph::{Arg, Expr};
use super::kernel::Engine;
use super::op::Op;
use super::types::{self, Category};
use super::{Array, Scalar, layout};
use crate::device::blame_caller;
use crate::{DType, Device, Error, Result};

/// The order of the axes of a [`meshgrid`](Array::meshgrid).
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Indexing {
    /// The first two are swapped, so that `x` runs along a row: NumPy's `xy`.
    #[default]
    Cartesian,
    /// As they are given: NumPy's `ij`.
    Matrix,
}

impl Engine {
    /// The engine for a new array, if the device can hold it.
    pub(super) fn for_array(gpu: &Device, shape: &[usize], dtype: DType) -> Result<Arc<Self>> {
        let (len, engine) = (layout::count(shape)?, Self::of(gpu));
        types::require(gpu, dtype)?;
        engine.expect_room(dtype, len)?;
        Ok(engine)
    }
}

impl Array {
    /// An array whose elements are all `value`. It takes no memory until it is written or evaluated.
    #[track_caller]
    pub fn full(
        gpu: &Device,
        shape: &[usize],
        value: impl Into<Scalar>,
        dtype: DType,
    ) -> Result<Self> {
        Self::constant(
            &Engine::for_array(gpu, shape, dtype)?,
            shape,
            value.into(),
            dtype,
        )
    }

    /// As [`full`](Self::full), of 0.
    #[track_caller]
    pub fn zeros(gpu: &Device, shape: &[usize], dtype: DType) -> Result<Self> {
        Self::full(gpu, shape, 0, dtype)
    }

    /// As [`full`](Self::full), of 1.
    #[track_caller]
    pub fn ones(gpu: &Device, shape: &[usize], dtype: DType) -> Result<Self> {
        Self::full(gpu, shape, 1, dtype)
    }

    /// `start`, `start + step` and so on, up to but without `stop`.
    ///
    /// ```
    /// # use isogpu::{DType, array::Array};
    /// # let gpu = isogpu::Device::best()?;
    /// assert_eq!(Array::arange(&gpu, 10, 0, -4, DType::U8)?.to_vec::<u8>()?, [10, 6, 2]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    #[track_caller]
    pub fn arange(
        gpu: &Device,
        start: impl Into<Scalar>,
        stop: impl Into<Scalar>,
        step: impl Into<Scalar>,
        dtype: DType,
    ) -> Result<Self> {
        let _blame = blame_caller();
        let bounds = [start.into(), stop.into(), step.into()];
        let [start, stop, step] = bounds.map(|it| it.complex().re);
        let len = ((stop - start) / step).ceil();
        if !len.is_finite() || bounds.iter().any(|it| it.category() == Category::Complex) {
            let message = format!("there is no range from {start} to {stop} in steps of {step}");
            return Err(Error::invalid_argument(message));
        }
        if let [Scalar::Int(start), Scalar::Int(stop), Scalar::Int(step)] = bounds
            && dtype.is_integer()
        {
            let distance = stop
                .saturating_sub(start)
                .saturating_mul(step.signum())
                .max(0);
            let len = distance.unsigned_abs().div_ceil(step.unsigned_abs());
            let len = usize::try_from(len).unwrap_or(usize::MAX);
            let counts = Self::counting(&Engine::for_array(gpu, &[len], dtype)?, &[len])?;
            if len > 0 {
                Scalar::Int(start).bits(dtype)?;
                Scalar::Int(start + (len as i128 - 1) * step).bits(dtype)?;
            }
            // These wrap to the right values.
            let work = if dtype.size() == 8 {
                DType::U64
            } else {
                DType::U32
            };
            let [start, step] = [start, step].map(|it| Scalar::Int(it & types::range(work).end()));
            return counts
                .converted(work)?
                .multiply(step)?
                .add(start)?
                .converted(dtype);
        }
        let shape = [len as usize];
        let counts = Self::counting(&Engine::for_array(gpu, &shape, dtype)?, &shape)?;
        let work = types::widened(types::fractional(gpu, dtype).real());
        counts
            .converted(work)?
            .multiply(step)?
            .add(start)?
            .converted(dtype)
    }

    /// `len` evenly spaced numbers, of which the first is `start` and the last is `stop`.
    #[track_caller]
    pub fn linspace(
        gpu: &Device,
        start: impl Into<Scalar>,
        stop: impl Into<Scalar>,
        len: usize,
        dtype: DType,
    ) -> Result<Self> {
        let _blame = blame_caller();
        let (start, stop) = (start.into(), stop.into());
        let counts = Self::counting(&Engine::for_array(gpu, &[len], dtype)?, &[len])?;
        let work = types::widened(types::fractional(gpu, dtype));
        let last = len.saturating_sub(1).max(1);
        let step = (stop.complex() - start.complex()) / last as f64;
        let step = if work.is_complex() {
            Scalar::Complex(step)
        } else {
            Scalar::Float(step.re)
        };
        let values = counts.converted(work)?.multiply(step)?.add(start)?;
        let values = counts.equal(last)?.select(stop, values)?;
        if dtype.is_integer() {
            values.floor()?
        } else {
            values
        }
        .converted(dtype)
    }

    /// A matrix with ones on a diagonal: the main one for 0, and one above it for a positive number.
    #[track_caller]
    pub fn eye(
        gpu: &Device,
        rows: usize,
        columns: usize,
        diagonal: isize,
        dtype: DType,
    ) -> Result<Self> {
        let _blame = blame_caller();
        let zeros = Self::zeros(gpu, &[rows, columns], dtype)?;
        zeros.diagonals()?.equal(diagonal)?.converted(dtype)
    }

    /// The coordinates of a grid with an axis for each of `rows`: each of those, repeated along the other axes.
    #[track_caller]
    pub fn meshgrid(rows: &[impl Borrow<Self>], indexing: Indexing) -> Result<Vec<Self>> {
        let _blame = blame_caller();
        let along_own_axis = |(at, row): (usize, &Self)| {
            let axis = match indexing {
                Indexing::Cartesian if at < 2 && rows.len() > 1 => 1 - at,
                _ => at,
            };
            let mut shape = vec![1; rows.len()];
            shape[axis] = row.size();
            row.reshape(&shape)
        };
        let rows = rows
            .iter()
            .map(Borrow::borrow)
            .enumerate()
            .map(along_own_axis);
        let views = Self::broadcast_arrays(&rows.collect::<Result<Vec<_>>>()?)?;
        views.iter().map(Self::copy).collect()
    }

    /// The matrices of the last two axes, with zeros above a diagonal.
    #[track_caller]
    pub fn tril(&self, diagonal: isize) -> Result<Self> {
        let _blame = blame_caller();
        self.diagonals()?.less_equal(diagonal)?.select(self, false)
    }

    /// The matrices of the last two axes, with zeros below a diagonal.
    #[track_caller]
    pub fn triu(&self, diagonal: isize) -> Result<Self> {
        let _blame = blame_caller();
        self.diagonals()?
            .greater_equal(diagonal)?
            .select(self, false)
    }

    /// Each column's number less its row's.
    fn diagonals(&self) -> Result<Self> {
        let [rows, columns] = [self.axis(-2)?, self.axis(-1)?].map(|axis| self.shape()[axis]);
        let along = |shape: &[usize]| Self::counting(self.engine(), shape)?.converted(DType::I64);
        along(&[columns])?.subtract(along(&[rows, 1]))
    }

    #[track_caller]
    pub(super) fn constant(
        engine: &Arc<Engine>,
        shape: &[usize],
        value: Scalar,
        dtype: DType,
    ) -> Result<Self> {
        let value = Arg::Constant(dtype, value.bits(dtype)?);
        Self::of_expr(
            engine,
            dtype,
            shape,
            Expr::Apply(Op::Cast, smallvec![value]),
        )
    }

    /// Each element's number in row-major order, as a `u32`.
    #[track_caller]
    pub(super) fn counting(engine: &Arc<Engine>, shape: &[usize]) -> Result<Self> {
        layout::numbered("an operation that numbers elements", layout::count(shape)?)?;
        Self::of_expr(engine, DType::U32, shape, Expr::Position)
    }

    /// An array with whatever its memory last held, to be written whole.
    pub(super) fn uncleared(engine: &Arc<Engine>, shape: &[usize], dtype: DType) -> Result<Self> {
        let memory = engine.allocate(dtype, layout::count(shape)?)?;
        Ok(Self::of_memory(engine, dtype, memory, shape))
    }
}
