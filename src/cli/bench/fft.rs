//! Complex transforms out of place, and a convolution.

use std::time::Instant;

use num_complex::{Complex, Complex64};

use super::measure::{device_ms, random, verify};
use super::{Row, Timing};
use crate::device::{Buffer, Device};
use crate::error::Result;
use crate::ops::fft::Real;

/// Each row transforms as many whole arrays as this holds.
const POINTS: usize = 1 << 26;
/// The host makes and checks about this many points at a time.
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
fn noise<T: Float>(len: usize, seed: usize) -> Vec<Complex<T>> {
    let part = |bits: u64| T::from_single(bits as i32 as f32 / i32::MAX as f32);
    random(len, seed as u64, |bits| {
        Complex::new(part(bits), part(bits >> 32))
    })
}

fn measure<T: Float>(gpu: &Device, work: Work, shape: &[usize]) -> Result<Timing> {
    let points: usize = shape.iter().product();
    let (batch, piece_batch) = (POINTS / points, PIECE_POINTS.div_ceil(points));
    let pieces = || {
        (0..batch)
            .step_by(piece_batch)
            .map(|first| (first, piece_batch.min(batch - first)))
    };
    let (mut input, mut output) = (gpu.alloc(batch * points)?, gpu.alloc(batch * points)?);
    for (first, count) in pieces() {
        input.write(first * points, &noise::<T>(count * points, first + 1))?;
    }
    let spectrum_len = if work == Work::Convolve { points } else { 0 };
    let spectrum = gpu.upload(&noise::<T>(spectrum_len, 0))?;
    gpu.sync()?;

    let start = Instant::now();
    let fft = gpu.fft::<T>(shape).batch(batch).plan()?;
    let plan_ms = start.elapsed().as_millis() as u64;
    let (run, description): (&dyn Fn(&mut Buffer<Complex<T>>) -> Result<()>, _) = match work {
        Work::Transform => (&|output| fft.forward_into(&input, output), fft.describe()?),
        Work::Convolve => (
            &|output| fft.convolve_into(&input, &spectrum, output),
            fft.describe_convolution()?,
        ),
    };
    let ms = device_ms(gpu, &mut output, |_| Ok(()), run)?;

    let cpu = Device::open("cpu")?;
    let (mut wrong, mut all) = (0.0, 0.0);
    for (first, count) in pieces() {
        let mut expected = cpu.upload(&noise::<f64>(count * points, first + 1))?;
        let reference = cpu.fft::<f64>(shape).batch(count).plan()?;
        match work {
            Work::Transform => reference.forward(&mut expected)?,
            Work::Convolve => reference.convolve(&mut expected, &cpu.upload(&noise(points, 0))?)?,
        }
        let found = output
            .view(first * points..(first + count) * points)?
            .download()?;
        for (found, expected) in found.iter().zip(expected.download()?) {
            wrong += (Complex64::new(found.re.into(), found.im.into()) - expected).norm_sqr();
            all += expected.norm_sqr();
        }
    }
    let error = (wrong / all).sqrt();
    verify(
        error <= T::TOLERANCE,
        format_args!("it is off by {error:.1e}"),
    )?;
    Ok(Timing::ms(ms)
        .with("trips", description.trips)
        .with("plan_ms", plan_ms))
}
