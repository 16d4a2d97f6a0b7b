//! Follows a case on the host, to say what each read should give and how closely.
//!
//! It shares no code with a backend: a sort is the standard library's, and floats are f64. It cannot
//! follow a kernel unless the case says what that does, but it still notes what each buffer has been through.

mod fourier;
mod pulse;

use std::cmp::Ordering;
use std::sync::Arc;

use num_complex::Complex64;

use super::data::Contents;
use super::fibre::FibreOp;
use super::plan::{BufferId, Event, FftOp, LaunchOp, Op, Place, Plan};
use crate::error::Result;
use crate::io::{Array, DType, Scalar};
use crate::ops::fft::Norm;
use crate::workload::tolerance::{Criterion, Member, Tolerance};
use fourier::{Transform, along};

/// Beyond these the reference gives up, and devices are compared only with each other. Work is counted
/// in elements, times the logarithm of a row's length for a sort or a transform: about a minute's worth.
const MAX_ELEMENTS: usize = 1 << 26;
const MAX_WORK: f64 = 1e10;

/// What one read should give.
#[derive(Clone, Debug)]
pub(crate) struct Expectation {
    pub place: Place,
    pub buffer: String,
    /// The case's own, or else the reference's, if that could follow.
    pub values: Option<Arc<Array>>,
    pub criterion: Criterion,
}

#[derive(Clone, Default)]
enum Values {
    /// As the buffer was declared.
    #[default]
    First,
    Exact(Arc<Array>),
    Wide(Arc<Vec<Complex64>>),
    Unknown,
}

/// The rounding that a buffer's contents have been through.
#[derive(Clone, Copy, Default)]
struct Rounding {
    /// A bound on the relative L2 error of built-in operations.
    relative: f64,
    /// A bit for each axis along which that error has spread.
    axes: u64,
    /// Launches that are known to multiply.
    products: u64,
    /// Whether a kernel of unknown arithmetic has had a part, so that the error can only be measured.
    is_unbounded: bool,
}

impl Rounding {
    fn worst(self, other: Self) -> Self {
        Self {
            relative: self.relative.max(other.relative),
            axes: self.axes | other.axes,
            products: self.products.max(other.products),
            is_unbounded: self.is_unbounded || other.is_unbounded,
        }
    }

    fn is_exact(self) -> bool {
        self.relative == 0.0 && self.products == 0 && !self.is_unbounded
    }

    fn criterion(self, contents: &Contents) -> Criterion {
        if contents.dtype.is_integer() || self.is_exact() {
            return Criterion::default();
        }
        if self.is_unbounded || self.relative == 0.0 {
            return Criterion::measured();
        }
        let relative = self.relative + 2.0 * epsilon(contents.dtype) * self.products as f64;
        let axes = (0..contents.shape.len()).filter(|&axis| self.axes >> axis.min(63) & 1 == 1);
        Criterion {
            tolerance: Tolerance {
                relative: Some(relative),
                ..Tolerance::default()
            },
            is_measured: self.products > 0,
            lines: Some(axes.collect()),
            ..Criterion::default()
        }
    }
}

fn epsilon(dtype: DType) -> f64 {
    match dtype.real() {
        DType::F16 => half::f16::EPSILON.into(),
        DType::F32 => f32::EPSILON.into(),
        _ => f64::EPSILON,
    }
}

/// A sound transform's error is about a third of this. Its other lengths may go through three
/// transforms of over twice the size, and in f64 the reference's own error counts as much again.
fn transform_error(len: usize, dtype: DType) -> f64 {
    let algorithm = if len.is_power_of_two() { 1.0 } else { 2.5 };
    let reference = if dtype.real() == DType::F64 { 2.0 } else { 1.0 };
    algorithm * reference * epsilon(dtype) * f64::from(len.max(1).ilog2() + 1).sqrt()
}

impl Plan {
    /// One for each read, in order.
    pub fn expectations(&self) -> Result<Vec<Expectation>> {
        let mut model = Model {
            plan: self,
            values: vec![Values::First; self.buffers.len()],
            rounding: vec![Rounding::default(); self.buffers.len()],
            work: 0.0,
        };
        let mut expectations = Vec::new();
        self.walk(&mut |moment, event| {
            let node = &self.nodes[moment.node];
            match event {
                // What a faulty launch wrote cannot be read, and any other failure changes nothing.
                Event::Step if node.fails.is_none() => model.follow(&node.op)?,
                Event::Outdated(buffer) => model.follow(&Op::Free(buffer))?,
                Event::Read(buffer) => {
                    let (given, tolerance) = match &node.op {
                        Op::Read(read) => (read.expect.clone(), read.tolerance),
                        _ => (None, None),
                    };
                    let declared = &self.buffers[buffer];
                    let default = || model.rounding[buffer].criterion(&declared.contents);
                    let layout = declared.padded.as_ref().and_then(|it| it.mixed_layout());
                    expectations.push(Expectation {
                        place: self.place(moment),
                        buffer: self.buffers[buffer].name.clone(),
                        values: given.map_or_else(|| model.array(buffer), |it| Ok(Some(it)))?,
                        criterion: Criterion {
                            members: layout.map(Member::all_of).unwrap_or_default(),
                            ..tolerance.map_or_else(default, Criterion::from)
                        },
                    });
                }
                _ => {}
            }
            Result::<()>::Ok(())
        })?;
        Ok(expectations)
    }
}

struct Model<'a> {
    plan: &'a Plan,
    values: Vec<Values>,
    rounding: Vec<Rounding>,
    work: f64,
}

impl Model<'_> {
    fn follow(&mut self, op: &Op) -> Result<()> {
        match *op {
            Op::Allocate(buffer) | Op::Free(buffer) => {
                self.values[buffer] = Values::First;
                self.rounding[buffer] = Rounding::default();
            }
            Op::Copy { from, into } => {
                self.rounding[into] = self.rounding[from];
                let [source, target] = [from, into].map(|it| &self.plan.buffers[it].contents);
                if source.shape != target.shape {
                    self.rounding[into].axes = u64::MAX;
                }
                self.values[into] = match self.values[from].clone() {
                    _ if self.len(from) != self.len(into) => Values::Unknown,
                    Values::First if self.affords(from, 1) => {
                        self.array(from)?.map_or(Values::Unknown, Values::Exact)
                    }
                    Values::First => Values::Unknown,
                    computed => computed,
                };
            }
            Op::Launch(ref launch) => self.launch(launch)?,
            Op::Sort {
                keys,
                values,
                descending,
            } => self.sort(keys, values, descending)?,
            Op::Fft(ref fft) => self.fft(fft)?,
            Op::Propagate(field, ref fibre) => self.propagate(field, fibre)?,
            _ => {}
        }
        Ok(())
    }

    fn dtype(&self, buffer: BufferId) -> DType {
        self.plan.buffers[buffer].contents.dtype
    }

    fn len(&self, buffer: BufferId) -> usize {
        self.plan.buffers[buffer].contents.len()
    }

    fn affords(&mut self, buffer: BufferId, row_len: usize) -> bool {
        let len = self.len(buffer);
        if len <= MAX_ELEMENTS {
            self.work += len as f64 * f64::from(row_len.max(2).ilog2());
        }
        len <= MAX_ELEMENTS && self.work <= MAX_WORK
    }

    /// The contents, rounded to the buffer's type.
    fn array(&self, buffer: BufferId) -> Result<Option<Arc<Array>>> {
        let contents = &self.plan.buffers[buffer].contents;
        Ok(Some(match &self.values[buffer] {
            Values::Unknown => return Ok(None),
            Values::First => contents.array()?,
            Values::Exact(array) if array.shape() == contents.shape => Arc::clone(array),
            Values::Exact(array) => Arc::new(Array::clone(array).reshape(&contents.shape)?),
            Values::Wide(wide) => {
                let (dtype, mut array) = (
                    contents.dtype,
                    Array::zeros(contents.dtype, &contents.shape)?,
                );
                let slots = array.bytes_mut().chunks_exact_mut(dtype.size());
                for (slot, value) in slots.zip(wide.iter()) {
                    let im = if dtype.is_complex() { value.im } else { 0.0 };
                    Scalar::Complex(value.re, im).store(dtype, slot);
                }
                Arc::new(array)
            }
        }))
    }

    fn wide(&mut self, buffer: BufferId, row_len: usize) -> Result<Option<Vec<Complex64>>> {
        if matches!(self.values[buffer], Values::Unknown) || !self.affords(buffer, row_len) {
            return Ok(None);
        }
        if let Values::Wide(wide) = &self.values[buffer] {
            return Ok(Some(wide.to_vec()));
        }
        let widen = |scalar| match scalar {
            Scalar::Integer(value) => Complex64::from(value as f64),
            Scalar::Real(value) => value.into(),
            Scalar::Complex(re, im) => Complex64::new(re, im),
        };
        Ok((self.array(buffer)?).map(|array| array.scalars().map(widen).collect()))
    }

    fn set_wide(&mut self, buffer: BufferId, wide: Option<Vec<Complex64>>) {
        self.values[buffer] = wide.map_or(Values::Unknown, |it| Values::Wide(Arc::new(it)));
    }

    fn launch(&mut self, launch: &LaunchOp) -> Result<()> {
        let product = match launch.product {
            Some([data, by]) => self.wide(data, 1)?.zip(self.wide(by, 1)?),
            None => None,
        };
        let inputs = launch.storage.iter().map(|it| self.rounding[it.1]);
        let mut rounding = inputs.fold(Rounding::default(), Rounding::worst);
        match launch.product {
            Some([data, by]) => {
                rounding.products += 1;
                // The factors' lines need not be those of the data.
                rounding.axes = match self.rounding[by].relative {
                    0.0 => self.rounding[data].axes,
                    _ => u64::MAX,
                };
            }
            None => rounding.is_unbounded |= !launch.is_strict || !rounding.is_exact(),
        }
        for &buffer in &launch.written {
            (self.values[buffer], self.rounding[buffer]) = (Values::Unknown, rounding);
        }
        if let (Some([buffer, _]), Some((mut data, factors))) = (launch.product, product) {
            (data.iter_mut().zip(factors.iter().cycle())).for_each(|(x, factor)| *x *= factor);
            self.set_wide(buffer, Some(data));
        }
        Ok(())
    }

    fn sort(&mut self, keys: BufferId, values: Option<BufferId>, descending: bool) -> Result<()> {
        let row_len = self.plan.buffers[keys]
            .contents
            .shape
            .last()
            .map_or(1, |&len| len.max(1));
        let rank = self.plan.buffers[keys].contents.shape.len();
        self.rounding[keys].axes |= 1 << rank.saturating_sub(1).min(63);
        if let Some(values) = values {
            self.rounding[values].axes = u64::MAX;
        }
        let is_known = !matches!(self.values[keys], Values::Unknown) && self.affords(keys, row_len);
        let array = if is_known { self.array(keys)? } else { None };
        let order = array.map(|array| stable_order(&array, row_len, descending));
        // Keys that are only close to the reference's may fall in another order.
        let pairs_follow = !matches!(self.values[keys], Values::Wide(_));
        for buffer in std::iter::once(keys).chain(values) {
            let follows = buffer == keys || pairs_follow && self.len(buffer) == self.len(keys);
            let order = order.as_ref().filter(|_| follows);
            self.values[buffer] = match (order, order.map(|_| self.array(buffer)).transpose()?) {
                (Some(order), Some(Some(array))) => Values::Exact(Arc::new(gather(&array, order)?)),
                _ => Values::Unknown,
            };
        }
        Ok(())
    }

    fn propagate(&mut self, field: BufferId, fibre: &FibreOp) -> Result<()> {
        let (steps, modes) = (fibre.config.steps as f64, fibre.modes as f64);
        let points = self.len(field) / fibre.modes;
        // A device may stop one iteration away from the reference, in each of MPA's rounds.
        let slack = fibre.iteration().map_or(0.0, |(planes, tolerance)| {
            tolerance * (steps / planes as f64).ceil()
        });
        self.rounding[field].axes = u64::MAX;
        self.rounding[field].relative +=
            (steps + 2.0) * transform_error(points, self.dtype(field)) + slack;

        let work = 4.0 * steps * self.len(field) as f64 * (modes.powi(3) + 30.0 * modes + 30.0);
        let is_affordable = self.work + work <= MAX_WORK;
        self.work += if is_affordable { work } else { 0.0 };
        let input = self.wide(field, points)?.filter(|_| is_affordable);
        self.set_wide(field, input.and_then(|it| pulse::propagate(fibre, it)));
        Ok(())
    }

    fn fft(&mut self, fft: &FftOp) -> Result<()> {
        let lens = || fft.axes.iter().map(|&axis| fft.shape[axis]);
        let points = lens().fold(1, usize::saturating_mul);
        let mut rounding = self.rounding[fft.from];
        rounding.relative += lens()
            .map(|len| transform_error(len, self.dtype(fft.from)))
            .sum::<f64>();
        rounding.axes |= (fft.axes.iter()).fold(0, |bits, &axis| bits | 1 << axis.min(63));
        self.rounding[fft.into] = rounding;

        let data = self
            .wide(fft.from, points)?
            .filter(|_| !fft.shape.contains(&0));
        let mut shape = self.plan.buffers[fft.from].contents.shape.clone();
        let result = data.map(|mut data| {
            // NumPy halves the last axis that is named: first going forward, and last coming back.
            let mut axes = fft.axes.clone();
            if !fft.inverse {
                axes.reverse();
            }
            for axis in axes {
                let len = fft.shape[axis];
                let is_halved = fft.is_real && fft.axes.last() == Some(&axis);
                let new_len = if is_halved && !fft.inverse {
                    len / 2 + 1
                } else {
                    len
                };
                let transform = Transform::new(len, fft.inverse);
                data = along(&data, &mut shape, axis, new_len, |line| {
                    for k in line.len()..len {
                        line.push(line[len - k].conj());
                    }
                    transform.apply(line);
                });
            }
            let divisor = match (fft.norm, fft.inverse) {
                (Norm::Ortho, _) => (points as f64).sqrt(),
                (Norm::Backward, true) | (Norm::Forward, false) => points as f64,
                _ => 1.0,
            };
            let keeps_imaginary = f64::from(u8::from(!(fft.is_real && fft.inverse)));
            Vec::from_iter(
                data.iter()
                    .map(|x| Complex64::new(x.re, x.im * keeps_imaginary) / divisor),
            )
        });
        let is_empty = self.len(fft.into) == 0;
        self.set_wide(fft.into, if is_empty { Some(Vec::new()) } else { result });
        Ok(())
    }
}

/// Where each element of the sorted rows comes from. Zeros are equal, and NaNs are equal and greatest.
fn stable_order(keys: &Array, row_len: usize, descending: bool) -> Vec<usize> {
    let compare = |a: &Scalar, b: &Scalar| match (a, b) {
        (Scalar::Integer(a), Scalar::Integer(b)) => a.cmp(b),
        (Scalar::Real(a), Scalar::Real(b)) => {
            (a.partial_cmp(b)).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
        }
        _ => Ordering::Equal,
    };
    let mut numbered = Vec::from_iter(keys.scalars().enumerate());
    for row in numbered.chunks_mut(row_len) {
        row.sort_by(|(_, a), (_, b)| {
            if descending {
                compare(b, a)
            } else {
                compare(a, b)
            }
        });
    }
    numbered.into_iter().map(|(index, _)| index).collect()
}

fn gather(array: &Array, order: &[usize]) -> Result<Array> {
    let size = array.dtype().size();
    let mut gathered = Array::zeros(array.dtype(), array.shape())?;
    for (slot, &from) in gathered.bytes_mut().chunks_exact_mut(size).zip(order) {
        slot.copy_from_slice(&array.bytes()[from * size..][..size]);
    }
    Ok(gathered)
}
