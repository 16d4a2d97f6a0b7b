//! Complex transforms out of place, and a convolution.

use std::time::Instant;

use num_complex::{Complex, Complex64};
use rayon::prelude::*;

use super::measure::{device_ms, random, verify};
use super::{Row, Timing};
use crate::device::{Buffer, Device};
use crate::error::Result;
use crate::ops::fft::Real;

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
}

pub(super) fn rows() -> Vec<Row> {
    let single = SHAPES.map(|shape| row::<f32>(Work::Transform, shape));
    let double = SHAPES.map(|shape| row::<f64>(Work::Transform, shape));
    (single.into_iter().chain(double))
        .chain([row::<f32>(Work::Convolve, &[4096])])
        .collect()
}

fn row<T: Float>(work: Work, shape: &'static [usize]) -> Row {
    let family = if work == Work::Convolve {
        "convolve"
    } else {
        "fft"
    };
    let lengths: Vec<String> = shape.iter().map(usize::to_string).collect();
    let name = format!("{family}/{}/{}", T::NAME, lengths.join("x"));
    Row::new(name, move |gpu| measure::<T>(gpu, work, shape))
}

/// The same numbers in either precision.
fn noise<T: Float>(len: usize, seed: u64) -> Vec<Complex<T>> {
    let part = |bits: u64| T::from_single(bits as i32 as f32 / i32::MAX as f32);
    random(len, seed, |bits| Complex::new(part(bits), part(bits >> 32)))
}

fn measure<T: Float>(gpu: &Device, work: Work, shape: &[usize]) -> Result<Timing> {
    let points: usize = shape.iter().product();
    let (batch, piece_batch) = (POINTS / points, PIECE_POINTS.div_ceil(points));
    let (len, piece_len) = (batch * points, piece_batch * points);
    let pieces = || {
        (0..len)
            .step_by(piece_len)
            .map(|start| start..len.min(start + piece_len))
    };
    let (mut input, mut output) = (gpu.alloc(len)?, gpu.alloc(len)?);
    let piece = gpu.upload(&noise::<T>(piece_len, 1))?;
    for range in pieces() {
        input
            .view_mut(range.clone())?
            .copy_from(&*piece.view(..range.len())?)?;
    }
    let spectrum_len = if work == Work::Convolve { points } else { 0 };
    let spectrum = gpu.upload(&noise::<T>(spectrum_len, 0))?;
    gpu.sync()?;

    let start = Instant::now();
    let fft = gpu.fft::<T>(shape).batch(batch).plan()?;
    let plan_ms = start.elapsed().as_millis() as u64;
    let run = |output: &mut Buffer<Complex<T>>| match work {
        Work::Transform => fft.forward_into(&input, output),
        Work::Convolve => fft.convolve_into(&input, &spectrum, output),
    };
    let ms = device_ms(gpu, &mut output, |_| Ok(()), run)?;
    let description = match work {
        Work::Transform => fft.describe()?,
        Work::Convolve => fft.describe_convolution()?,
    };

    let expected = reference(work, shape, piece_batch)?;
    let (mut found, mut wrong, mut all) = (bytemuck::zeroed_vec::<Complex<T>>(piece_len), 0.0, 0.0);
    for range in pieces() {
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
        .with("trips", description.trips)
        .with("plan_ms", plan_ms))
}

/// The result for `batch` arrays, from the CPU in f64.
fn reference(work: Work, shape: &[usize], batch: usize) -> Result<Vec<Complex64>> {
    let cpu = Device::open("cpu")?;
    let fft = cpu.fft::<f64>(shape).batch(batch).plan()?;
    let mut data = cpu.upload(&noise(fft.len(), 1))?;
    match work {
        Work::Transform => fft.forward(&mut data)?,
        Work::Convolve => fft.convolve(&mut data, &cpu.upload(&noise(fft.len() / batch, 0))?)?,
    }
    data.download()
}

/// The sums of the squares of the errors, and of the expected values.
fn squares<T: Float>((found, expected): (&[Complex<T>], &[Complex64])) -> (f64, f64) {
    found
        .iter()
        .zip(expected)
        .fold((0.0, 0.0), |(wrong, all), (found, expected)| {
            let error = Complex64::new(found.re.into(), found.im.into()) - expected;
            (wrong + error.norm_sqr(), all + expected.norm_sqr())
        })
}
