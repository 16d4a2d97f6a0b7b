//! Transforms on the CPU backend: rustfft for each line, and the lines shared among the cores.

use std::any::TypeId;
use std::marker::PhantomData;
use std::sync::Arc;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use num_complex::Complex;
use parking_lot::Mutex;
use rayon::prelude::*;
use realfft::{ComplexToReal, RealFftPlanner, RealToComplex};
use rustfft::algorithm::{BluesteinsAlgorithm, MixedRadix};
use rustfft::{FftDirection, FftNum, FftPlanner};

use super::Buffers;
use super::problem::{Lines, Precision, Problem, Task};
use crate::device::{Device, Region};
use crate::error::{Error, Result};
use crate::io::{check_room, try_zeros};

/// The points that a core takes at a time: enough to hide the hand-over, few enough to stay in its cache.
const PIECE_POINTS: usize = 1 << 13;
/// Neighbouring lines that are gathered together, so that whole cache lines are used.
const NEIGHBOURS: usize = 16;
/// rustfft may take a prime factor by Rader's algorithm, whose error on a signal with a mean grows as the factor's
/// square root. Above this, Bluestein's is used.
const LARGEST_RADER_PRIME: usize = 100;

trait Scalar: FftNum + Pod {
    fn from_double(value: f64) -> Self;
}

impl Scalar for f32 {
    fn from_double(value: f64) -> Self {
        value as f32
    }
}

impl Scalar for f64 {
    fn from_double(value: f64) -> Self {
        value
    }
}

struct Transform<T> {
    fft: Arc<dyn rustfft::Fft<T>>,
    /// Scratch from earlier calls. For a long line, fresh pages would add a tenth to the time.
    spare: Mutex<Vec<Vec<Complex<T>>>>,
}

/// What is left of `len` without its small prime factors.
fn rough_part(len: usize) -> usize {
    (2..=LARGEST_RADER_PRIME).fold(len.max(1), |mut rest, factor| {
        while rest.is_multiple_of(factor) {
            rest /= factor;
        }
        rest
    })
}

/// rustfft aborts if it finds no memory, so the room for its tables is checked first.
fn plan<T: Scalar>(len: usize, direction: FftDirection) -> Result<Arc<dyn rustfft::Fft<T>>> {
    let (mut planner, rough) = (FftPlanner::new(), rough_part(len));
    if rough == 1 {
        check_room::<[Complex<T>; 2]>(len)?;
        return Ok(planner.plan_fft(len, direction));
    }
    let lengths = [1, 3, 5, 9].map(|odd| odd * (2 * rough).div_ceil(odd).next_power_of_two());
    let padded = lengths.into_iter().fold(usize::MAX, usize::min);
    check_room::<[Complex<T>; 2]>(len.saturating_add(padded.saturating_mul(2)))?;
    let padded = planner.plan_fft(padded, direction);
    let chirped = Arc::new(BluesteinsAlgorithm::new(rough, padded));
    Ok(match len / rough {
        1 => chirped,
        smooth => Arc::new(MixedRadix::new(
            planner.plan_fft(smooth, direction),
            chirped,
        )),
    })
}

enum RealPlan<R: ?Sized, T> {
    Real(Arc<R>),
    /// realfft makes its own complex plans, so a length with a large prime factor is transformed as complex.
    Complex(Arc<dyn rustfft::Fft<T>>),
}

impl<R: ?Sized, T: Scalar> RealPlan<R, T> {
    fn new(
        len: usize,
        direction: FftDirection,
        real: fn(&mut RealFftPlanner<T>, usize) -> Arc<R>,
    ) -> Result<Self> {
        if rough_part(len) > 1 {
            return plan(len, direction).map(Self::Complex);
        }
        // An even length is a complex transform of half of it.
        check_room::<Complex<T>>(if len.is_multiple_of(2) {
            len / 2 * 3
        } else {
            2 * len
        })?;
        Ok(Self::Real(real(&mut RealFftPlanner::new(), len)))
    }
}

/// The complex transforms along some axes.
struct Passes<T>(Vec<(Lines, Arc<Transform<T>>)>);

pub(super) fn run(gpu: &Device, problem: &Problem, task: Task, buffers: &Buffers) -> Result<()> {
    match problem.precision {
        Precision::Single => run_as::<f32>(gpu, problem, task, buffers),
        Precision::Double => run_as::<f64>(gpu, problem, task, buffers),
    }
}

fn run_as<T: Scalar>(gpu: &Device, problem: &Problem, task: Task, buffers: &Buffers) -> Result<()> {
    let scale = T::from_double(problem.scale(task));
    let mut written = vec![buffers.output.clone()];
    let read: Vec<Region> = (buffers.input.into_iter().chain(buffers.spectrum))
        .cloned()
        .collect();
    let has_input = buffers.input.is_some();
    let last_lines = problem.lines(problem.axes.last().copied().unwrap_or(0));
    let real_forward = || {
        gpu.cached((TypeId::of::<T>(), last_lines.len), || {
            RealPlan::new(
                last_lines.len,
                FftDirection::Forward,
                RealFftPlanner::<T>::plan_fft_forward,
            )
        })
    };
    let real_inverse = || {
        gpu.cached((TypeId::of::<T>(), last_lines.len), || {
            RealPlan::new(
                last_lines.len,
                FftDirection::Inverse,
                RealFftPlanner::<T>::plan_fft_inverse,
            )
        })
    };
    match task {
        Task::Forward | Task::Inverse => {
            let passes = Passes::<T>::new(gpu, problem, task.is_inverse())?;
            gpu.run_on_host("fft", &written, &read, move |written, read| {
                let input = has_input.then(|| cast_slice(read[0]));
                passes.run(input, cast_slice_mut(written[0]), scale)
            })
        }
        Task::Convolve => {
            let forward = Passes::<T>::new(gpu, problem, false)?;
            let inverse = Passes::<T>::new(gpu, problem, true)?;
            gpu.run_on_host("convolve", &written, &read, move |written, read| {
                let data: &mut [Complex<T>] = cast_slice_mut(written[0]);
                let spectrum: &[Complex<T>] = cast_slice(read[read.len() - 1]);
                forward.run(has_input.then(|| cast_slice(read[0])), data, T::one())?;
                multiply(data, spectrum);
                inverse.run(None, data, scale)
            })
        }
        Task::RealForward => {
            let rest = Passes::<T>::new(gpu, &problem.halved(), false)?;
            let real = real_forward()?;
            gpu.run_on_host("fft", &written, &read, move |written, read| {
                let output = cast_slice_mut(written[0]);
                real_to_complex(&real, last_lines, cast_slice(read[0]), output)?;
                rest.run(None, output, scale)
            })
        }
        Task::RealConvolve => {
            let halved = problem.halved();
            let (forward, inverse) = (
                Passes::<T>::new(gpu, &halved, false)?,
                Passes::<T>::new(gpu, &halved, true)?,
            );
            let (there, back) = (real_forward()?, real_inverse()?);
            written.push(gpu.scratch((halved.len() * size_of::<Complex<T>>()) as u64)?);
            gpu.run_on_host("convolve", &written, &read, move |written, read| {
                let (output, scratch) = written.split_at_mut(1);
                let (output, half) = (cast_slice_mut(output[0]), cast_slice_mut(scratch[0]));
                let input = if has_input {
                    cast_slice(read[0])
                } else {
                    &*output
                };
                real_to_complex(&there, last_lines, input, half)?;
                forward.run(None, half, T::one())?;
                multiply(half, cast_slice(read[read.len() - 1]));
                inverse.run(None, half, T::one())?;
                complex_to_real(&back, last_lines, half, output, scale)
            })
        }
        Task::RealInverse => {
            let rest = Passes::<T>::new(gpu, &problem.halved(), true)?;
            let real = real_inverse()?;
            if !rest.0.is_empty() {
                written.push(gpu.scratch(read[0].bytes())?);
            }
            gpu.run_on_host("fft", &written, &read, move |written, read| {
                let (output, scratch) = written.split_at_mut(1);
                let mut spectrum = cast_slice(read[0]);
                if let Some(scratch) = scratch.first_mut() {
                    rest.run(Some(spectrum), cast_slice_mut(scratch), T::one())?;
                    spectrum = cast_slice(scratch);
                }
                let output = cast_slice_mut(output[0]);
                complex_to_real(&real, last_lines, spectrum, output, scale)
            })
        }
    }
}

impl<T: Scalar> Passes<T> {
    fn new(gpu: &Device, problem: &Problem, is_inverse: bool) -> Result<Self> {
        let direction = match is_inverse {
            true => FftDirection::Inverse,
            false => FftDirection::Forward,
        };
        let mut all: Vec<Lines> = (problem.axes.iter().map(|&axis| problem.lines(axis))).collect();
        all.retain(|lines| lines.len > 1);
        all.sort_by_key(|lines| lines.inner);
        let passes = all.into_iter().map(|lines| {
            let transform = gpu.cached((lines.len, is_inverse), || {
                Ok(Transform {
                    fft: plan(lines.len, direction)?,
                    spare: Mutex::default(),
                })
            })?;
            Ok((lines, transform))
        });
        passes.collect::<Result<_>>().map(Self)
    }

    fn run(
        &self,
        mut input: Option<&[Complex<T>]>,
        data: &mut [Complex<T>],
        scale: T,
    ) -> Result<()> {
        for (index, (lines, transform)) in self.0.iter().enumerate() {
            let scale = if index + 1 == self.0.len() {
                scale
            } else {
                T::one()
            };
            match lines.inner {
                1 => along_rows(transform, input.take(), data, scale)?,
                _ => along_columns(&*transform.fft, *lines, input.take(), data, scale)?,
            }
        }
        if self.0.is_empty() {
            input.inspect(|input| data.copy_from_slice(input));
            rescale(data, scale);
        }
        Ok(())
    }
}

fn multiply<T: Scalar>(data: &mut [Complex<T>], spectrum: &[Complex<T>]) {
    data.par_chunks_mut(spectrum.len()).for_each(|array| {
        for (value, factor) in array.iter_mut().zip(spectrum) {
            *value = *value * factor;
        }
    });
}

fn rescale<T: Scalar>(data: &mut [Complex<T>], scale: T) {
    if scale != T::one() {
        data.iter_mut().for_each(|value| *value = *value * scale);
    }
}

fn along_rows<T: Scalar>(
    Transform {
        fft: transform,
        spare,
    }: &Transform<T>,
    input: Option<&[Complex<T>]>,
    data: &mut [Complex<T>],
    scale: T,
) -> Result<()> {
    let piece = PIECE_POINTS.next_multiple_of(transform.len());
    let scratch_len = match input {
        Some(_) => transform.get_immutable_scratch_len(),
        None => transform.get_inplace_scratch_len(),
    };
    let share = (data.len().div_ceil(4 * rayon::current_num_threads())).next_multiple_of(piece);
    data.par_chunks_mut(share)
        .enumerate()
        .try_for_each(|(number, rows)| {
            let mut scratch = spare.lock().pop().unwrap_or_default();
            if scratch.len() < scratch_len {
                drop(scratch);
                scratch = try_zeros(scratch_len)?;
            }
            for (start, rows) in (number * share..)
                .step_by(piece)
                .zip(rows.chunks_mut(piece))
            {
                match input.map(|input| &input[start..][..rows.len()]) {
                    Some(input) => {
                        transform.process_immutable_with_scratch(input, rows, &mut scratch)
                    }
                    None => transform.process_with_scratch(rows, &mut scratch),
                }
                rescale(rows, scale);
            }
            spare.lock().push(scratch);
            Ok(())
        })
}

/// An array whose columns are changed by several threads at once.
struct Columns<'a, E> {
    start: *mut E,
    len: usize,
    borrow: PhantomData<&'a mut [E]>,
}

// SAFETY: the only access is through `piece`, whose callers keep to separate elements.
unsafe impl<E: Send> Sync for Columns<'_, E> {}

impl<'a, E> Columns<'a, E> {
    fn new(data: &'a mut [E]) -> Self {
        Self {
            start: data.as_mut_ptr(),
            len: data.len(),
            borrow: PhantomData,
        }
    }

    /// # Safety
    /// No other piece that is in use may overlap this one.
    unsafe fn piece(&self, start: usize, len: usize) -> &'a mut [E] {
        assert!(start <= self.len && len <= self.len - start);
        // SAFETY: the range is inside the borrowed array, and the caller vouches that it is not shared.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(start), len) }
    }
}

/// Each group of neighbouring lines: its outer index, its first inner index, and its width.
fn groups(lines: Lines) -> impl IndexedParallelIterator<Item = (usize, usize, usize)> {
    let across = lines.inner.div_ceil(NEIGHBOURS);
    let least = PIECE_POINTS.div_ceil(lines.len * lines.inner.min(NEIGHBOURS));
    let numbers = (0..lines.outer * across).into_par_iter();
    numbers.with_min_len(least).map(move |number| {
        let first = number % across * NEIGHBOURS;
        (number / across, first, NEIGHBOURS.min(lines.inner - first))
    })
}

fn along_columns<T: Scalar>(
    transform: &dyn rustfft::Fft<T>,
    lines: Lines,
    input: Option<&[Complex<T>]>,
    data: &mut [Complex<T>],
    scale: T,
) -> Result<()> {
    let Lines { len, inner, .. } = lines;
    let data = Columns::new(data);
    let buffers = || -> Result<_> {
        let scratch = try_zeros(transform.get_inplace_scratch_len())?;
        Ok((try_zeros(len * inner.min(NEIGHBOURS))?, scratch))
    };
    groups(lines).try_for_each_init(buffers, |buffers, (outer, first, width)| {
        let (rows, scratch) = buffers.as_mut().map_err(|error| error.clone())?;
        let start = |point: usize| (outer * len + point) * inner + first;
        // SAFETY: groups share no column, and this one uses a piece at a time.
        let piece = |point| unsafe { data.piece(start(point), width) };
        let rows = &mut rows[..width * len];
        for point in 0..len {
            let values = input.map_or_else(|| &*piece(point), |all| &all[start(point)..][..width]);
            for (line, &value) in values.iter().enumerate() {
                rows[line * len + point] = value;
            }
        }
        transform.process_with_scratch(rows, scratch);
        rescale(rows, scale);
        for point in 0..len {
            for (line, value) in piece(point).iter_mut().enumerate() {
                *value = rows[line * len + point];
            }
        }
        Ok(())
    })
}

/// Has `transform` make each line of `output` from a copy of that of `input`, with scratch of `scratch_len`.
fn map_lines<I: Pod + Sync, O: Pod + Send, T: Scalar>(
    lines: Lines,
    input: &[I],
    output: &mut [O],
    scratch_len: usize,
    transform: impl Fn(&mut [I], &mut [O], &mut [Complex<T>]) -> Result<(), realfft::FftError> + Sync,
) -> Result<()> {
    let (count, inner) = (lines.outer * lines.inner, lines.inner);
    let (input_len, output_len) = (input.len() / count, output.len() / count);
    let output = Columns::new(output);
    let buffers = || -> Result<_> {
        Ok((
            try_zeros(input_len)?,
            try_zeros(output_len)?,
            try_zeros(scratch_len)?,
        ))
    };
    groups(lines).try_for_each_init(buffers, |buffers, (outer, first, width)| {
        let (from, to, scratch) = buffers.as_mut().map_err(|error| error.clone())?;
        (first..first + width).try_for_each(|line| {
            let points = input[outer * input_len * inner + line..]
                .iter()
                .step_by(inner);
            from.iter_mut()
                .zip(points)
                .for_each(|(copy, &point)| *copy = point);
            transform(from, to, scratch).map_err(|error| Error::internal(error.to_string()))?;
            for (point, &value) in to.iter().enumerate() {
                let index = (outer * output_len + point) * inner + line;
                // SAFETY: groups share no line.
                unsafe { output.piece(index, 1)[0] = value };
            }
            Ok(())
        })
    })
}

fn real_to_complex<T: Scalar>(
    plan: &RealPlan<dyn RealToComplex<T>, T>,
    lines: Lines,
    input: &[T],
    output: &mut [Complex<T>],
) -> Result<()> {
    let scratch_len = match plan {
        RealPlan::Real(real) => real.get_scratch_len(),
        RealPlan::Complex(complex) => lines.len + complex.get_inplace_scratch_len(),
    };
    map_lines(lines, input, output, scratch_len, |from, to, scratch| {
        let complex = match plan {
            RealPlan::Real(real) => return real.process_with_scratch(from, to, scratch),
            RealPlan::Complex(complex) => complex,
        };
        let (line, scratch) = scratch.split_at_mut(lines.len);
        (line.iter_mut().zip(from)).for_each(|(point, value)| *point = (*value).into());
        complex.process_with_scratch(line, scratch);
        to.copy_from_slice(&line[..to.len()]);
        clear_imaginary_ends(to, lines.len);
        Ok(())
    })
}

/// A real signal of `len` points has no imaginary part at frequency zero, nor at the highest.
fn clear_imaginary_ends<T: Scalar>(spectrum: &mut [Complex<T>], len: usize) {
    spectrum[0].im = T::zero();
    if len.is_multiple_of(2) {
        spectrum[len / 2].im = T::zero();
    }
}

fn complex_to_real<T: Scalar>(
    plan: &RealPlan<dyn ComplexToReal<T>, T>,
    lines: Lines,
    input: &[Complex<T>],
    output: &mut [T],
    scale: T,
) -> Result<()> {
    let scratch_len = match plan {
        RealPlan::Real(real) => real.get_scratch_len(),
        RealPlan::Complex(complex) => lines.len + complex.get_inplace_scratch_len(),
    };
    map_lines(lines, input, output, scratch_len, |from, to, scratch| {
        clear_imaginary_ends(from, lines.len);
        match plan {
            RealPlan::Real(real) => real.process_with_scratch(from, to, scratch)?,
            RealPlan::Complex(complex) => {
                let (line, scratch) = scratch.split_at_mut(lines.len);
                for (at, point) in line.iter_mut().enumerate() {
                    *point = from
                        .get(at)
                        .copied()
                        .unwrap_or_else(|| from[lines.len - at].conj());
                }
                complex.process_with_scratch(line, scratch);
                (to.iter_mut().zip(line)).for_each(|(value, point)| *value = point.re);
            }
        }
        to.iter_mut().for_each(|value| *value = *value * scale);
        Ok(())
    })
}
