//! Transforms and convolutions, out of place.

use std::time::Instant;

use rayon::prelude::*;

use super::measure::{device_ms, random, verify};
use super::{Row, Timing};
use crate::device::{Buffer, Device};
use crate::error::Result;
use crate::ops::fft::{Fft, FftDescription, Real, RealFft};

/// Each row transforms as many whole arrays as this holds.
const POINTS: usize = 1 << 26;
/// The input repeats after the fewest whole arrays with this many points, so the reference is quick.
const PIECE_POINTS: usize = 1 << 22;

const SHAPES: [&[usize]; 14] = [
    &[256],
    &[1024],
    &[4096],
    &[16384],
    &[65536],
    &[1 << 20],
    &[1 << 24],
    &[1000],
    &[3125],
    &[1009],
    &[65537],
    &[154_900],
    &[4096, 4096],
    &[256, 256, 256],
];

/// Audio rates, round decimals and images, and rows too short to fill a sector.
const EVERYDAY_SHAPES: [&[usize]; 15] = [
    &[2048],
    &[8192],
    &[10_000],
    &[44_100],
    &[48_000],
    &[1_000_000],
    &[512, 512],
    &[720, 1280],
    &[1080, 1920],
    &[2],
    &[3],
    &[4],
    &[8],
    &[12],
    &[16],
];
const REAL_SHAPES: [&[usize]; 8] = [
    &[1024],
    &[4096],
    &[44_100],
    &[48_000],
    &[65536],
    &[1_000_000],
    &[512, 512],
    &[1080, 1920],
];
const SINGLE_SHAPES: [&[usize]; 6] = [
    &[1024],
    &[4096],
    &[48_000],
    &[1_000_000],
    &[512, 512],
    &[1080, 1920],
];

trait Float: Real + Into<f64> {
    const NAME: &str;
    /// The relative error that is allowed against the CPU's transform in f64, which has its own.
    const TOLERANCE: f64;
    fn from_single(value: f32) -> Self;
}

impl Float for f32 {
    const NAME: &str = "f32";
    const TOLERANCE: f64 = 1e-6;
    fn from_single(value: f32) -> Self {
        value
    }
}

impl Float for f64 {
    const NAME: &str = "f64";
    const TOLERANCE: f64 = 2e-15;
    fn from_single(value: f32) -> Self {
        value.into()
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Work {
    Transform,
    Convolve,
    RealForward,
    RealInverse,
    RealConvolve,
}

impl Work {
    fn family(self) -> &'static str {
        match self {
            Self::Transform => "fft",
            Self::Convolve => "convolve",
            Self::RealForward => "rfft",
            Self::RealInverse => "irfft",
            Self::RealConvolve => "rconvolve",
        }
    }

    /// The real numbers in one array of the input, in the spectrum, and in one array of the output.
    fn lens(self, shape: &[usize]) -> [usize; 3] {
        let (points, last) = (shape.iter().product::<usize>(), shape[shape.len() - 1]);
        let half = 2 * points / last * (last / 2 + 1);
        match self {
            Self::Transform => [2 * points, 0, 2 * points],
            Self::Convolve => [2 * points; 3],
            Self::RealForward => [points, 0, half],
            Self::RealInverse => [half, 0, points],
            Self::RealConvolve => [points, half, points],
        }
    }
}

pub(super) fn rows() -> Vec<Row> {
    let mut rows = Vec::from(SHAPES.map(|shape| row::<f32>(Work::Transform, shape, false)));
    rows.extend(SHAPES.map(|shape| row::<f64>(Work::Transform, shape, false)));
    rows.extend(EVERYDAY_SHAPES.map(|shape| row::<f32>(Work::Transform, shape, false)));
    rows.extend(SINGLE_SHAPES.map(|shape| row::<f32>(Work::Transform, shape, true)));
    for work in [Work::RealForward, Work::RealInverse] {
        rows.extend(REAL_SHAPES.map(|shape| row::<f32>(work, shape, false)));
        rows.push(row::<f64>(work, &[4096], false));
    }
    rows.push(row::<f32>(Work::Convolve, &[4096], false));
    for shape in [&[4096][..], &[48_000], &[1080, 1920]] {
        rows.push(row::<f32>(Work::RealConvolve, shape, false));
    }
    rows
}

fn row<T: Float>(work: Work, shape: &'static [usize], is_single: bool) -> Row {
    let lengths: Vec<String> = shape.iter().map(usize::to_string).collect();
    let prefix = if is_single { "single/" } else { "" };
    let name = format!(
        "{prefix}{}/{}/{}",
        work.family(),
        T::NAME,
        lengths.join("x")
    );
    let batch = if is_single {
        1
    } else {
        POINTS / shape.iter().product::<usize>()
    };
    Row::new(name, move |gpu| measure::<T>(gpu, work, shape, batch))
}

/// The same numbers in either precision.
fn noise<T: Float>(len: usize, seed: u64) -> Vec<T> {
    random(len, seed, |bits| {
        T::from_single(bits as i32 as f32 / i32::MAX as f32)
    })
}

enum Plan<T> {
    Complex(Fft<T>),
    Real(RealFft<T>),
}

impl<T: Float> Plan<T> {
    fn new(gpu: &Device, work: Work, shape: &[usize], batch: usize) -> Result<Self> {
        let builder = gpu.fft::<T>(shape).batch(batch);
        match work {
            Work::Transform | Work::Convolve => builder.plan().map(Self::Complex),
            _ => builder.plan_real().map(Self::Real),
        }
    }

    /// Gives `runner` the plan's call, with the buffers already cast to its types.
    fn with_call<R>(
        &self,
        work: Work,
        [input, spectrum]: [&Buffer<T>; 2],
        output: &mut Buffer<T>,
        runner: impl FnOnce(&mut dyn FnMut() -> Result<()>) -> Result<R>,
    ) -> Result<R> {
        let spectrum = spectrum.cast()?;
        match (self, work) {
            (Self::Complex(fft), _) => {
                let (input, mut output) = (input.cast()?, output.cast_mut()?);
                runner(&mut || match work {
                    Work::Transform => fft.forward_into(&input, &mut output),
                    _ => fft.convolve_into(&input, &spectrum, &mut output),
                })
            }
            (Self::Real(fft), Work::RealForward) => {
                let mut output = output.cast_mut()?;
                runner(&mut || fft.forward(input, &mut output))
            }
            (Self::Real(fft), Work::RealInverse) => {
                let input = input.cast()?;
                runner(&mut || fft.inverse(&input, output))
            }
            (Self::Real(fft), _) => runner(&mut || fft.convolve_into(input, &spectrum, output)),
        }
    }

    fn describe(&self, work: Work) -> Result<FftDescription> {
        match (self, work) {
            (Self::Complex(fft), Work::Transform) => fft.describe(),
            (Self::Complex(fft), _) => fft.describe_convolution(),
            (Self::Real(fft), Work::RealForward) => fft.describe(),
            (Self::Real(fft), Work::RealInverse) => fft.describe_inverse(),
            (Self::Real(fft), _) => fft.describe_convolution(),
        }
    }
}

fn measure<T: Float>(gpu: &Device, work: Work, shape: &[usize], batch: usize) -> Result<Timing> {
    let [input_len, spectrum_len, output_len] = work.lens(shape);
    let piece_batch = PIECE_POINTS.div_ceil(shape.iter().product()).min(batch);
    let pieces = |len: usize| {
        (0..batch)
            .step_by(piece_batch)
            .map(move |at| at * len..batch.min(at + piece_batch) * len)
    };
    let (mut input, mut output) = (
        gpu.alloc(batch * input_len)?,
        gpu.alloc(batch * output_len)?,
    );
    let piece = gpu.upload(&noise::<T>(piece_batch * input_len, 1))?;
    for range in pieces(input_len) {
        input
            .view_mut(range.clone())?
            .copy_from(&*piece.view(..range.len())?)?;
    }
    let spectrum = gpu.upload(&noise::<T>(spectrum_len, 0))?;
    gpu.sync()?;

    let start = Instant::now();
    let plan = Plan::<T>::new(gpu, work, shape, batch)?;
    let plan_ms = start.elapsed().as_millis() as u64;
    let ms = plan.with_call(work, [&input, &spectrum], &mut output, |call| {
        device_ms(gpu, &mut (), |()| Ok(()), |()| call())
    })?;

    let expected = reference(work, shape, piece_batch)?;
    let (mut found, mut wrong, mut all) = (bytemuck::zeroed_vec::<T>(expected.len()), 0.0, 0.0);
    for range in pieces(output_len) {
        let found = &mut found[..range.len()];
        output.read(range.start, found)?;
        let blocks = found.par_chunks(1 << 16).zip(expected.par_chunks(1 << 16));
        for sums in blocks.map(squares).collect::<Vec<_>>() {
            (wrong, all) = (wrong + sums.0, all + sums.1);
        }
    }
    let error = f64::sqrt(wrong / all);
    verify(
        error <= T::TOLERANCE,
        format_args!("it is off by {error:.1e}"),
    )?;
    Ok(Timing::ms(ms)
        .with("trips", plan.describe(work)?.trips)
        .with("plan_ms", plan_ms))
}

/// The result for `batch` arrays, from the CPU in f64.
fn reference(work: Work, shape: &[usize], batch: usize) -> Result<Vec<f64>> {
    let (cpu, [input_len, spectrum_len, output_len]) = (Device::open("cpu")?, work.lens(shape));
    let (input, spectrum) = (
        cpu.upload(&noise(batch * input_len, 1))?,
        cpu.upload(&noise(spectrum_len, 0))?,
    );
    let mut output = cpu.alloc(batch * output_len)?;
    let plan = Plan::<f64>::new(&cpu, work, shape, batch)?;
    plan.with_call(work, [&input, &spectrum], &mut output, |call| call())?;
    output.download()
}

/// The sums of the squares of the errors, and of the expected values.
fn squares<T: Float>((found, expected): (&[T], &[f64])) -> (f64, f64) {
    (found.iter().zip(expected)).fold((0.0, 0.0), |(wrong, all), (&found, expected)| {
        (
            wrong + (found.into() - expected).powi(2),
            all + expected.powi(2),
        )
    })
}
