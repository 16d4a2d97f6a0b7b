//! Reductions and scans.

use std::ops::RangeFull;

use smallvec::SmallVec;

use super::kernel::Fold;
use super::layout::{self, Shape};
use super::op::Op;
use super::types::{self, Category};
use super::{Array, Scalar};
use crate::device::blame_caller;
use crate::{DType, Error, Result};

/// A broadcast can be far larger than any memory, and would take days.
const MAX_REDUCED: usize = 1 << 40;

/// Some of an array's axes: `..` for all, or `1`, `-1` or `[0, 2]`. A negative one counts from the end.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axes {
    /// `None` for all.
    listed: Option<SmallVec<[isize; 4]>>,
    is_kept: bool,
}

/// The same axes, which a reduction leaves in its result with length 1, as with NumPy's `keepdims`.
pub fn keep(axes: impl Into<Axes>) -> Axes {
    Axes {
        is_kept: true,
        ..axes.into()
    }
}

impl From<RangeFull> for Axes {
    fn from(_: RangeFull) -> Self {
        Self {
            listed: None,
            is_kept: false,
        }
    }
}

impl From<&[isize]> for Axes {
    fn from(axes: &[isize]) -> Self {
        Self {
            listed: Some(axes.into()),
            is_kept: false,
        }
    }
}

impl<const N: usize> From<[isize; N]> for Axes {
    fn from(axes: [isize; N]) -> Self {
        axes[..].into()
    }
}

impl From<Vec<isize>> for Axes {
    fn from(axes: Vec<isize>) -> Self {
        axes[..].into()
    }
}

impl From<isize> for Axes {
    fn from(axis: isize) -> Self {
        [axis].into()
    }
}

impl Axes {
    pub(super) fn is_all(&self) -> bool {
        self.listed.is_none()
    }

    pub(super) fn resolve(&self, ndim: usize) -> Result<Shape> {
        match &self.listed {
            Some(axes) => layout::resolve_axes(axes, ndim),
            None => Ok((0..ndim).collect()),
        }
    }

    pub(super) fn reducing(&self, shape: &[usize]) -> Result<Reduced> {
        let axes = self.resolve(shape.len())?;
        let len = |(axis, &len): (usize, &usize)| match axes.contains(&axis) {
            true => self.is_kept.then_some(1),
            false => Some(len),
        };
        Ok(Reduced {
            shape: shape.iter().enumerate().filter_map(len).collect(),
            terms: axes.iter().map(|&axis| shape[axis]).product(),
            axes,
        })
    }
}

/// A reduction of an array of some shape.
pub(super) struct Reduced {
    pub axes: Shape,
    /// Of the result.
    pub shape: Shape,
    /// The elements behind each of the result's.
    pub terms: usize,
}

impl Reduced {
    pub fn expect_terms(&self, operation: &str) -> Result<()> {
        match self.terms {
            0 => Err(Error::invalid_argument(format!(
                "`{operation}` needs an element, and the axes {:?} have none",
                self.axes
            ))),
            _ => Ok(()),
        }
    }
}

/// The type in which sums and products of `dtype` are given.
fn total_type(dtype: DType) -> DType {
    match dtype {
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => DType::U64,
        _ if dtype.is_integer() => DType::I64,
        _ => dtype,
    }
}

/// `op` must be `Add`, `Multiply`, `Minimum` or `Maximum`.
fn fold(op: Op, dtype: DType) -> Fold {
    let identity = match op {
        Op::Add => Scalar::Int(0),
        Op::Multiply => Scalar::Int(1),
        Op::Minimum if dtype.is_integer() => Scalar::Int(*types::range(dtype).end()),
        Op::Minimum => Scalar::Float(f64::INFINITY),
        _ if dtype.is_integer() => Scalar::Int(*types::range(dtype).start()),
        _ => Scalar::Float(f64::NEG_INFINITY),
    };
    Fold { op, identity }
}

/// Reductions and scans. Each is queued at once, in one kernel with the expression that it reads.
impl Array {
    /// The sum along `axes`. Integers are added in 64 bits, and `f16` in `f32`.
    #[track_caller]
    pub fn sum(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.converted(total_type(self.dtype()))?
            .folded(Op::Add, &axes.into())
    }

    /// The product along `axes`, in the type that a [`sum`](Self::sum) has.
    #[track_caller]
    pub fn prod(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.converted(total_type(self.dtype()))?
            .folded(Op::Multiply, &axes.into())
    }

    /// The least along `axes`, or a NaN if there is one.
    #[track_caller]
    pub fn min(&self, axes: impl Into<Axes>) -> Result<Self> {
        let axes = axes.into();
        self.expect_extreme("min", &axes)?;
        self.folded(Op::Minimum, &axes)
    }

    /// The greatest along `axes`, or a NaN if there is one.
    #[track_caller]
    pub fn max(&self, axes: impl Into<Axes>) -> Result<Self> {
        let axes = axes.into();
        self.expect_extreme("max", &axes)?;
        self.folded(Op::Maximum, &axes)
    }

    /// Whether all along `axes` are not zero.
    #[track_caller]
    pub fn all(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.converted(DType::Bool)?
            .folded(Op::Minimum, &axes.into())
    }

    /// Whether any along `axes` is not zero.
    #[track_caller]
    pub fn any(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.converted(DType::Bool)?
            .folded(Op::Maximum, &axes.into())
    }

    /// How many along `axes` are not zero.
    #[track_caller]
    pub fn count_nonzero(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.converted(DType::Bool)?.sum(axes)
    }

    /// The `i64` place of the first NaN along `axes`, or else of the first least element. Several axes count as one, in
    /// row-major order.
    #[track_caller]
    pub fn argmin(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.place_of(Op::Minimum, "argmin", axes.into())
    }

    /// As [`argmin`](Self::argmin), of the greatest.
    #[track_caller]
    pub fn argmax(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.place_of(Op::Maximum, "argmax", axes.into())
    }

    /// The mean along `axes`. That of integers has the [default float](super::default_float), and that of nothing is NaN.
    #[track_caller]
    pub fn mean(&self, axes: impl Into<Axes>) -> Result<Self> {
        let (dtype, axes) = (types::fractional(self.device(), self.dtype()), axes.into());
        let sum = self.converted(types::widened(dtype))?.sum(axes.clone())?;
        sum.divide(axes.reducing(self.shape())?.terms)?
            .converted(dtype)
    }

    /// The variance along `axes`: the squared distances from the mean, over their number less `correction`. That is 0
    /// for a whole population, and 1 for a sample.
    #[track_caller]
    pub fn var(&self, axes: impl Into<Axes>, correction: f64) -> Result<Self> {
        let dtype = types::fractional(self.device(), self.dtype()).real();
        self.wide_variance(axes.into(), correction)?
            .converted(dtype)
    }

    /// The square root of [`var`](Self::var).
    #[track_caller]
    pub fn std(&self, axes: impl Into<Axes>, correction: f64) -> Result<Self> {
        let dtype = types::fractional(self.device(), self.dtype()).real();
        self.wide_variance(axes.into(), correction)?
            .sqrt()?
            .converted(dtype)
    }

    /// The running sums along `axis`, in the type that a [`sum`](Self::sum) has.
    #[track_caller]
    pub fn cumulative_sum(&self, axis: isize) -> Result<Self> {
        self.converted(total_type(self.dtype()))?
            .scanned(Op::Add, axis)
    }

    /// The running products along `axis`, in the type that a [`sum`](Self::sum) has.
    #[track_caller]
    pub fn cumulative_prod(&self, axis: isize) -> Result<Self> {
        self.converted(total_type(self.dtype()))?
            .scanned(Op::Multiply, axis)
    }

    /// The least so far along `axis`.
    #[track_caller]
    pub fn cumulative_min(&self, axis: isize) -> Result<Self> {
        self.expect_ordered("cumulative_min")?;
        self.scanned(Op::Minimum, axis)
    }

    /// The greatest so far along `axis`.
    #[track_caller]
    pub fn cumulative_max(&self, axis: isize) -> Result<Self> {
        self.expect_ordered("cumulative_max")?;
        self.scanned(Op::Maximum, axis)
    }

    pub(super) fn expect_ordered(&self, operation: &str) -> Result<()> {
        match self.dtype().is_complex() {
            true => Err(types::refuse(operation, self.dtype())),
            false => Ok(()),
        }
    }

    fn expect_extreme(&self, operation: &str, axes: &Axes) -> Result<()> {
        self.expect_ordered(operation)?;
        axes.reducing(self.shape())?.expect_terms(operation)
    }

    /// Two passes, since the squares of numbers far from zero would lose the digits in which they differ.
    #[track_caller]
    fn wide_variance(&self, axes: Axes, correction: f64) -> Result<Self> {
        let _blame = blame_caller();
        let wide = self.converted(types::widened(types::fractional(
            self.device(),
            self.dtype(),
        )))?;
        let freedom = axes.reducing(self.shape())?.terms as f64 - correction;
        let distance = wide.subtract(wide.mean(keep(axes.clone())))?;
        let squares = match wide.dtype().is_complex() {
            true => distance.real()?.square()?.add(distance.imag()?.square())?,
            false => distance.square()?,
        };
        squares
            .sum(axes)?
            .divide(if freedom > 0.0 { freedom } else { f64::NAN })
    }

    #[track_caller]
    fn place_of(&self, op: Op, operation: &str, axes: Axes) -> Result<Self> {
        let _blame = blame_caller();
        self.expect_extreme(operation, &axes)?;
        let reduced = axes.reducing(self.shape())?.axes;
        let len = |(axis, &len): (usize, &usize)| if reduced.contains(&axis) { len } else { 1 };
        let places = Self::counting(
            self.engine(),
            &self.shape().iter().enumerate().map(len).collect::<Shape>(),
        )?;
        let least = if self.dtype().size() <= 4 {
            // With an element's rank above its place, one reduction finds both.
            let mut ranks = self.unary(Op::Rank, DType::U32)?;
            if op == Op::Maximum {
                ranks = ranks.bitwise_invert()?;
            } else if types::category(self.dtype()) == Category::Float {
                ranks = ranks.add(1)?;
            }
            let pairs =
                places.apply(Op::Pair, &places.and(ranks)?, &[DType::U32; 2], DType::U64)?;
            pairs.folded(Op::Minimum, &axes)?.converted(DType::U32)?
        } else {
            let is_best = self
                .equal(self.folded(op, &keep(axes.clone())))?
                .logical_or(self.isnan())?;
            is_best
                .select(places, u32::MAX)?
                .folded(Op::Minimum, &axes)?
        };
        least.converted(DType::I64)
    }

    /// The result has the array's type.
    #[track_caller]
    pub(super) fn folded(&self, op: Op, axes: &Axes) -> Result<Self> {
        let _blame = blame_caller();
        let (reduced, fold) = (axes.reducing(self.shape())?, fold(op, self.dtype()));
        if self.size() == 0 {
            return Self::constant(self.engine(), &reduced.shape, fold.identity, self.dtype());
        }
        layout::at_most("a reduction", self.size(), MAX_REDUCED)?;
        let wide = self.converted(types::widened(self.dtype()))?;
        let memory = (self.engine()).reduce(&wide.node()?, self.shape(), &reduced.axes, fold)?;
        Self::of_memory(self.engine(), wide.dtype(), memory, &reduced.shape).converted(self.dtype())
    }

    #[track_caller]
    pub(super) fn scanned(&self, op: Op, axis: isize) -> Result<Self> {
        let _blame = blame_caller();
        let (axis, mut fold) = (self.axis(axis)?, fold(op, self.dtype()));
        if self.size() == 0 {
            return self.copy();
        }
        // Only this zero leaves both zeros as they are.
        match types::category(self.dtype()) {
            Category::Float if op == Op::Add => fold.identity = Scalar::Float(-0.0),
            Category::Complex if op == Op::Add => {
                fold.identity = crate::Complex::new(-0.0, -0.0).into()
            }
            _ => {}
        }
        let wide = self.converted(types::widened(self.dtype()))?;
        let memory = self
            .engine()
            .scan(&wide.node()?, self.shape(), axis, fold)?;
        Self::of_memory(self.engine(), wide.dtype(), memory, self.shape()).converted(self.dtype())
    }
}
