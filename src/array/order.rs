//! Sorting, and what follows from it.

use super::graph::Lookup;
use super::kernel::Update;
use super::layout::{self, Shape};
use super::op::Op;
use super::{Array, Axes, Input, Operand, Scalar, types};
use crate::device::blame_caller;
use crate::{DType, Element, Error, Number, Result};

/// The counters of a histogram with few bins are spread over this many, so that threads seldom meet at one.
const SPREAD_COUNTERS: usize = 1 << 16;

/// Which place [`Array::searchsorted`] gives among equal elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Side {
    /// Before them.
    #[default]
    Left,
    /// After them.
    Right,
}

/// What [`Array::unique_all`] finds. All but the values are `i64`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Unique {
    /// The distinct elements, in ascending order.
    pub values: Array,
    /// Where each first occurs, in row-major order.
    pub indices: Array,
    /// For each element of the array, its place among the values.
    pub inverse_indices: Array,
    /// How often each occurs.
    pub counts: Array,
}

/// What [`Array::histogram`] finds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Histogram {
    /// The `i64` number of elements in each bin.
    pub counts: Array,
    /// The ends of the bins, which are one more than those.
    pub edges: Array,
}

/// Calls a generic function with the key type for a widened [`DType`].
macro_rules! by_key {
    ($dtype:expr, $array:ident.$function:ident $arguments:tt) => {
        match $dtype {
            DType::U32 => $array.$function::<u32> $arguments,
            DType::I32 => $array.$function::<i32> $arguments,
            DType::U64 => $array.$function::<u64> $arguments,
            DType::I64 => $array.$function::<i64> $arguments,
            DType::F32 => $array.$function::<f32> $arguments,
            _ => $array.$function::<f64> $arguments,
        }
    };
}

/// Sorts are stable. −0 equals 0, and NaNs are greatest. Complex numbers go by their real and then their imaginary parts.
impl Array {
    /// A copy that ascends along `axis`.
    #[track_caller]
    pub fn sort(&self, axis: isize) -> Result<Self> {
        self.sorted(axis, false)
    }

    /// A copy that descends along `axis`.
    #[track_caller]
    pub fn sort_descending(&self, axis: isize) -> Result<Self> {
        self.sorted(axis, true)
    }

    /// The `i64` indices along `axis` that would [`sort`](Self::sort) it.
    #[track_caller]
    pub fn argsort(&self, axis: isize) -> Result<Self> {
        self.order(axis, false)?.converted(DType::I64)
    }

    /// The `i64` indices along `axis` that would [`sort_descending`](Self::sort_descending).
    #[track_caller]
    pub fn argsort_descending(&self, axis: isize) -> Result<Self> {
        self.order(axis, true)?.converted(DType::I64)
    }

    /// The `k` greatest along `axis`, in descending order, and their `i64` indices.
    #[track_caller]
    pub fn top_k(&self, k: usize, axis: isize) -> Result<(Self, Self)> {
        self.first_k(k, axis, true)
    }

    /// The `k` least along `axis`, in ascending order, and their `i64` indices.
    #[track_caller]
    pub fn bottom_k(&self, k: usize, axis: isize) -> Result<(Self, Self)> {
        self.first_k(k, axis, false)
    }

    /// The `i64` places at which `values` would go into this array, which has one axis and ascends.
    #[track_caller]
    pub fn searchsorted(&self, values: impl Into<Operand>, side: Side) -> Result<Self> {
        let _blame = blame_caller();
        let inputs = self.and(values)?;
        let dtype = types::common(self.device(), &inputs);
        let values = match &inputs[1] {
            Input::Array(values) => values.converted(dtype)?,
            Input::Scalar(value) => Self::constant(self.engine(), &[], *value, dtype)?,
        };
        self.converted(dtype)?
            .search(&values, side)?
            .converted(DType::I64)
    }

    /// Whether each element equals any of `others`, which may have any shape.
    #[track_caller]
    pub fn isin(&self, others: impl Into<Operand>) -> Result<Self> {
        /// Up to here, comparing with each costs less than a sort.
        const MAX_COMPARED: usize = 16;
        let _blame = blame_caller();
        let others = match Input::of(others)? {
            Input::Array(others) => others.flatten()?,
            Input::Scalar(other) => return self.equal(other),
        };
        let common = self.result_type(&others)?;
        if others.size() <= MAX_COMPARED || common.is_complex() {
            return self.expand_dims(-1)?.equal(others)?.any(-1);
        }
        // An integer that this wraps fails the last comparison, which is exact.
        let dtype = match self.dtype().is_integer() && others.dtype().is_integer() {
            true => others.dtype(),
            false => common,
        };
        let sorted = others.converted(dtype)?.sort(0)?;
        let places = sorted
            .search(&self.converted(dtype)?, Side::Left)?
            .minimum(sorted.size() - 1)?;
        self.equal(places.looked_up(Lookup::Gather, &sorted.node()?, dtype))
    }

    /// The distinct elements, in ascending order. Every NaN is distinct. It waits for their number.
    #[track_caller]
    pub fn unique(&self) -> Result<Self> {
        let _blame = blame_caller();
        let sorted = self.flatten()?.sort(0)?;
        sorted.compacted(&sorted.starts_of_runs()?)
    }

    /// As [`unique`](Self::unique), with where and how often each occurs.
    #[track_caller]
    pub fn unique_all(&self) -> Result<Unique> {
        let _blame = blame_caller();
        let (flat, engine) = (self.flatten()?, self.engine());
        let order = flat.order(0, false)?;
        let sorted = flat.take(&order, 0)?;
        let is_start = sorted.starts_of_runs()?;
        let starts = Self::counting(engine, flat.shape())?.compacted(&is_start)?;
        let end = Self::constant(engine, &[1], flat.size().into(), DType::U32)?;

        let runs = is_start
            .converted(DType::U32)?
            .scanned(Op::Add, 0)?
            .subtract(1)?;
        let inverse = Self::uncleared(engine, self.shape(), DType::U32)?;
        engine.scatter(
            &inverse.cell.write()?,
            Update::Store,
            &order.node()?,
            &runs.node()?,
        )?;
        Ok(Unique {
            values: sorted.take(&starts, 0)?,
            indices: order.take(&starts, 0)?.converted(DType::I64)?,
            inverse_indices: inverse.converted(DType::I64)?,
            counts: Self::concat(&[starts, end], 0)?
                .diff(0)?
                .converted(DType::I64)?,
        })
    }

    /// Counts all the elements in `bins` equal bins over `range`. See [`bin_counts`](Self::bin_counts).
    ///
    /// ```
    /// # use isogpu::array::Array;
    /// # let gpu = isogpu::Device::best()?;
    /// let x = Array::from_slice(&gpu, &[0.5f32, 1.0, 2.0, 7.0], &[4])?;
    /// assert_eq!(x.histogram(2, 0.0..=2.0)?.counts.to_vec::<i64>()?, [1, 2]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    #[track_caller]
    pub fn histogram(
        &self,
        bins: usize,
        range: std::ops::RangeInclusive<f64>,
    ) -> Result<Histogram> {
        let (low, high) = range.into_inner();
        if bins == 0 || low >= high || !(high - low).is_finite() {
            let message = format!("a histogram cannot have {bins} bins from {low} to {high}");
            return Err(Error::invalid_argument(message));
        }
        let dtype = types::widened(types::fractional(self.device(), self.dtype()).real());
        let edges = Self::linspace(self.device(), low, high, bins.saturating_add(1), dtype)?;
        let counts = self.bin_counts(&edges)?;
        Ok(Histogram { counts, edges })
    }

    /// The `i64` number of elements between each two of `edges`, which ascend. A bin has its lower edge, and the last
    /// has both. NaNs and elements outside are not counted.
    #[track_caller]
    pub fn bin_counts(&self, edges: &Self) -> Result<Self> {
        let _blame = blame_caller();
        let (engine, dtype) = (
            self.engine().join(edges.engine())?,
            self.result_type(edges)?,
        );
        let &[ends @ 2..=usize::MAX] = edges.shape() else {
            let message = format!(
                "the edges of bins are a row of 2 or more, not of shape {:?}",
                edges.shape()
            );
            return Err(Error::invalid_argument(message));
        };
        let (bins, values, edges) = (
            ends - 1,
            self.converted(dtype)?,
            edges.converted(dtype)?.eval()?,
        );
        let above_first = values.greater_equal(edges.part(0, 0..1).reshape(&[]))?;
        let is_inside =
            above_first.logical_and(values.less_equal(edges.part(0, bins..ends).reshape(&[])))?;
        let bin = edges
            .search(&values, Side::Right)?
            .minimum(bins)?
            .subtract(1)?;

        let copies = (SPREAD_COUNTERS / bins).min(self.size() / bins / 16).max(1);
        let copy = Self::counting(engine, self.shape())?.remainder(copies)?;
        let places = is_inside.select(copy.multiply(bins)?.add(bin), u32::MAX)?;
        let counters = Self::constant(engine, &[copies, bins], Scalar::Int(0), DType::U32)?;
        let ones = Self::constant(engine, self.shape(), Scalar::Int(1), DType::U32)?;
        engine.scatter(
            &counters.cell.write()?,
            Update::Add,
            &places.node()?,
            &ones.node()?,
        )?;
        counters.converted(DType::I64)?.sum(0)
    }

    /// The number along `axes` below which the share `q` of the elements lies, interpolated as NumPy does by default. It
    /// is a NaN if any of them is.
    #[track_caller]
    pub fn quantile(&self, q: f64, axes: impl Into<Axes>) -> Result<Self> {
        self.quantiles(&[q], axes)?.squeeze(0)
    }

    /// The [`quantile`](Self::quantile) of 0.5.
    #[track_caller]
    pub fn median(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.quantile(0.5, axes)
    }

    /// Several [`quantile`](Self::quantile)s from one sort, along a new first axis.
    #[track_caller]
    pub fn quantiles(&self, shares: &[f64], axes: impl Into<Axes>) -> Result<Self> {
        let _blame = blame_caller();
        let (gpu, reduced) = (self.device(), axes.into().reducing(self.shape())?);
        self.expect_ordered("quantile")?;
        reduced.expect_terms("quantile")?;
        if let Some(share) = shares.iter().find(|share| !(0.0..=1.0).contains(*share)) {
            return Err(Error::invalid_argument(format!(
                "a quantile is from 0 to 1, not {share}"
            )));
        }
        let kept = (0..self.ndim()).filter(|axis| !reduced.axes.contains(axis));
        let lines = self.with_layout(self.layout.select(kept.chain(reduced.axes.iter().copied())));
        let last = reduced.terms - 1;
        let sorted = lines
            .reshape(&[self.size() / reduced.terms, reduced.terms])?
            .sort(1)?
            .transpose();

        let dtype = types::fractional(gpu, self.dtype());
        let (work, count) = (types::widened(dtype), shares.len());
        let places: Vec<f64> = shares.iter().map(|share| share * last as f64).collect();
        let neighbours = |round: fn(f64) -> f64| {
            let indices: Vec<i64> = places.iter().map(|&place| round(place) as i64).collect();
            sorted
                .take(&Self::from_slice(gpu, &indices, &[count])?, 0)?
                .converted(work)
        };
        let (low, high) = (neighbours(f64::floor)?, neighbours(f64::ceil)?);
        let mut bytes = Vec::new();
        for place in &places {
            let bits = Scalar::Float(place.fract()).bits(work)?;
            bytes.extend_from_slice(&bytemuck::bytes_of(&bits)[..work.size()]);
        }
        let weights = Self::from_bytes(gpu, &bytes, &[count, 1], work)?;
        // From the nearer end, so that neither is overshot.
        let gap = high.subtract(&low)?;
        let between = weights
            .less(0.5)?
            .select(&low + &gap * &weights, &high - &gap * (1 - &weights))?;
        let greatest = sorted.part(0, last..last + 1).converted(work)?;
        let found = greatest
            .isnan()?
            .select(&greatest, low.equal(&high)?.select(&low, between))?;
        let shape: Shape = std::iter::once(count).chain(reduced.shape).collect();
        found.converted(dtype)?.eval()?.reshape(&shape)
    }

    /// As [`searchsorted`](Self::searchsorted), in `u32`, for `values` of the same type.
    fn search(&self, values: &Self, side: Side) -> Result<Self> {
        self.engine().join(values.engine())?;
        self.expect_ordered("searchsorted")?;
        let &[len] = self.shape() else {
            let message = format!("a sorted array to search has one axis, not {}", self.ndim());
            return Err(Error::invalid_argument(message).with("ndim", self.ndim()));
        };
        layout::numbered("a search", len)?;
        let with_equal = side == Side::Right;
        values.looked_up(Lookup::Search { with_equal }, &self.node()?, DType::U32)
    }

    /// Whether each element of a row differs from the one before.
    fn starts_of_runs(&self) -> Result<Self> {
        let len = self.size();
        let starts = Self::constant(self.engine(), &[len], Scalar::Bool(true), DType::Bool)?;
        if len > 1 {
            starts
                .part(0, 1..len)
                .assign(self.part(0, 1..len).not_equal(self.part(0, 0..len - 1)))?;
        }
        Ok(starts)
    }

    #[track_caller]
    fn first_k(&self, k: usize, axis: isize, descending: bool) -> Result<(Self, Self)> {
        let along = self.axis(axis)?;
        let len = self.shape()[along];
        if k > len {
            let message = format!("axis {along} has {len} elements, which is fewer than {k}");
            return Err(Error::invalid_argument(message)
                .with("requested", k)
                .with("length", len));
        }
        let indices = self
            .order(axis, descending)?
            .part(along, 0..k)
            .astype(DType::I64)?
            .eval()?;
        Ok((self.take_along_axis(&indices, axis)?, indices))
    }

    #[track_caller]
    fn sorted(&self, axis: isize, descending: bool) -> Result<Self> {
        let _blame = blame_caller();
        if self.dtype().is_complex() {
            return self.take_along_axis(&self.order(axis, descending)?, axis);
        }
        let rows = self
            .moveaxis(axis, -1)?
            .astype(types::widened(self.dtype()))?;
        if rows.size() > 0 {
            by_key!(rows.dtype(), rows.sort_rows(descending))?;
        }
        rows.moveaxis(-1, axis)?.converted(self.dtype())
    }

    /// As [`argsort`](Self::argsort), in `u32`.
    #[track_caller]
    fn order(&self, axis: isize, descending: bool) -> Result<Self> {
        let _blame = blame_caller();
        if self.dtype().is_complex() {
            let (real, imaginary) = (self.real()?, self.imag()?);
            // As in NumPy, those with a NaN come last.
            let class = real
                .isnan()?
                .converted(DType::U32)?
                .multiply(2)?
                .add(imaginary.isnan())?;
            let by_imaginary = imaginary.order(axis, descending)?;
            return [real, class].iter().try_fold(by_imaginary, |order, key| {
                order.take_along_axis(
                    &key.take_along_axis(&order, axis)?.order(axis, descending)?,
                    axis,
                )
            });
        }
        let rows = self
            .moveaxis(axis, -1)?
            .converted(types::widened(self.dtype()))?;
        let order = match rows.size() {
            0 => Self::uncleared(self.engine(), rows.shape(), DType::U32),
            _ => by_key!(rows.dtype(), rows.order_rows(descending)),
        };
        order?.moveaxis(-1, axis)
    }

    fn sorter(&self, descending: bool) -> crate::Sorter<'_> {
        let len = self.shape().last().copied().unwrap_or(1);
        self.device().sorter().descending(descending).row_len(len)
    }

    fn sort_rows<K: Number + Element>(&self, descending: bool) -> Result<()> {
        self.sorter(descending)
            .sort(&mut self.writable_buffer::<K>()?)
    }

    fn order_rows<K: Number + Element>(&self, descending: bool) -> Result<Self> {
        let order = self.sorter(descending).argsort(&self.buffer::<K>()?)?;
        Self::from_buffer(self.device(), order, self.shape())
    }
}
