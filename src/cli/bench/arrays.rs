//! Everyday work on arrays, on the host's clock. `benches/arrays.py` has the same rows for CuPy and NumPy.

use std::f64::consts::TAU;
use std::time::Instant;

use super::measure::{host_ms, random, verify};
use super::{Row, Timing};
use crate::array::{Array, idx, keep};
use crate::{Complex, DType, Device, DeviceKind, Result};

/// How many elements of a result are checked, at even distances.
const SAMPLES: usize = 257;
const TINY_LEN: usize = 1000;
const TINY_ROUNDS: usize = 100;
const SPLIT_STEPS: usize = 4;

type Work = fn(&Inputs) -> Result<Timing>;

pub(super) fn rows() -> Vec<Row> {
    let all: [(&str, Work); 13] = [
        ("add", add),
        ("chain", chain),
        ("distance", distance),
        ("sum-columns", |inputs| sum(inputs, 0)),
        ("sum-rows", |inputs| sum(inputs, 1)),
        ("softmax", softmax),
        ("stencil", stencil),
        ("transposed", transposed),
        ("mask", mask),
        ("split-step", split_step),
        ("tiny", tiny),
        ("matmul", matmul),
        ("first-result", first_result),
    ];
    let mut rows = Vec::new();
    for (name, work) in all {
        let row = |family: &str, side: usize| {
            let side = if name == "matmul" { side / 2 } else { side };
            Row::new(format!("{family}/{name}/{side}"), move |gpu| {
                work(&Inputs::new(gpu, side)?)
            })
        };
        rows.push(Row {
            applies: |info| info.is_hardware(),
            ..row("array", 8192)
        });
        rows.push(Row {
            applies: |info| info.kind == DeviceKind::Cpu,
            ..row("cpu-array", 4096)
        });
    }
    rows
}

/// Two square matrices of `f32`, from −2 to 2.
struct Inputs {
    side: usize,
    a: Array,
    b: Array,
    on_host: [Vec<f32>; 2],
}

impl Inputs {
    fn new(gpu: &Device, side: usize) -> Result<Self> {
        let on_host = [1, 2].map(|seed| {
            random(side * side, seed, |bits| {
                (bits >> 40) as f32 / 4194304.0 - 2.0
            })
        });
        Ok(Self {
            side,
            a: Array::from_slice(gpu, &on_host[0], &[side, side])?,
            b: Array::from_slice(gpu, &on_host[1], &[side, side])?,
            on_host,
        })
    }

    fn a(&self, at: usize) -> f64 {
        self.on_host[0][at].into()
    }

    fn b(&self, at: usize) -> f64 {
        self.on_host[1][at].into()
    }

    /// Times `work`, whose element `i` must be within `tolerance` of `expected(i)`.
    fn time(
        &self,
        work: impl Fn() -> Result<Array>,
        tolerance: f64,
        expected: impl Fn(usize) -> f64,
    ) -> Result<Timing> {
        let gpu = self.a.device();
        let (warm_ups, repeats) = if gpu.info().is_hardware() {
            (5, 40)
        } else {
            (1, 5)
        };
        let ms = host_ms(gpu, warm_ups, repeats, |_| work()?.eval().map(drop))?;
        let values = work()?.to_vec::<f32>()?;
        for at in (0..SAMPLES)
            .map(|sample| sample * (values.len() - 1) / (SAMPLES - 1))
            .take(values.len())
        {
            let (value, expected) = (values[at], expected(at));
            let is_near = (f64::from(value) - expected).abs() <= tolerance;
            verify(
                is_near,
                format_args!("element {at} is {value}, not {expected}"),
            )?;
        }
        Ok(Timing::ms(ms))
    }
}

fn add(it: &Inputs) -> Result<Timing> {
    it.time(
        || &it.a + &it.b,
        0.0,
        |at| ((it.a(at) + it.b(at)) as f32).into(),
    )
}

/// Ten operations.
fn chain(it: &Inputs) -> Result<Timing> {
    let (a, b) = (&it.a, &it.b);
    let work = || ((a * a)? + b * b)?.sqrt()? * (a * -0.5)?.exp() + (b - 1.0)?.abs()?;
    it.time(work, 1e-5, |at| {
        it.a(at).hypot(it.b(at)) * (it.a(at) * -0.5).exp() + (it.b(at) - 1.0).abs()
    })
}

fn distance(it: &Inputs) -> Result<Timing> {
    let expected: f64 = (0..it.side * it.side)
        .map(|at| (it.a(at) - it.b(at)).powi(2))
        .sum();
    it.time(
        || (&it.a - &it.b)?.pow(2)?.sum(..),
        expected * 1e-6,
        |_| expected,
    )
}

fn sum(it: &Inputs, axis: isize) -> Result<Timing> {
    let (across, along) = if axis == 0 {
        (1, it.side)
    } else {
        (it.side, 1)
    };
    let expected = |line: usize| {
        (0..it.side)
            .map(|at| it.a(line * across + at * along))
            .sum()
    };
    it.time(|| it.a.sum(axis), 2e-4, expected)
}

fn softmax(it: &Inputs) -> Result<Timing> {
    let work = || {
        let powers = (&it.a - it.a.max(keep(1)))?.exp()?;
        &powers / powers.sum(keep(1))
    };
    let total = |row: usize| {
        (0..it.side)
            .map(|at| it.a(row * it.side + at).exp())
            .sum::<f64>()
    };
    it.time(work, 1e-5 / it.side as f64, |at| {
        it.a(at).exp() / total(at / it.side)
    })
}

fn stencil(it: &Inputs) -> Result<Timing> {
    let (a, side) = (&it.a, it.side);
    let work = || {
        let vertical = (a.get(idx![..-2, 1..-1])? + a.get(idx![2.., 1..-1]))?;
        let around = ((vertical + a.get(idx![1..-1, ..-2]))? + a.get(idx![1..-1, 2..]))?;
        around - a.get(idx![1..-1, 1..-1])? * 4.0
    };
    it.time(work, 1e-5, |at| {
        let at = (at / (side - 2) + 1) * side + at % (side - 2) + 1;
        it.a(at - side) + it.a(at + side) + it.a(at - 1) + it.a(at + 1) - 4.0 * it.a(at)
    })
}

fn transposed(it: &Inputs) -> Result<Timing> {
    let expected = |at: usize| it.a(at) + it.b(at % it.side * it.side + at / it.side);
    it.time(|| &it.a + it.b.transpose(), 1e-6, expected)
}

fn mask(it: &Inputs) -> Result<Timing> {
    let expected: Vec<f32> = it.on_host[0]
        .iter()
        .copied()
        .filter(|&value| value > 1.0)
        .collect();
    let work = || it.a.get(idx![it.a.greater(1)?]);
    verify(
        work()?.to_vec::<f32>()? == expected,
        "other elements were kept",
    )?;
    it.time(work, 0.0, |at| expected[at].into())
}

/// Steps of the nonlinear Schrödinger equation on each row of a quarter of the matrix.
fn split_step(it: &Inputs) -> Result<Timing> {
    let (gpu, side) = (it.a.device(), it.side);
    let start =
        it.a.get(idx![..side / 4])?
            .complex(it.b.get(idx![..side / 4]))?
            .eval()?;
    // This phase moves a row along by one place, which the host can check without a transform.
    let phase =
        (Array::arange(gpu, 0, side, 1, DType::F32)? * Complex::new(0.0, TAU / side as f64))?;
    let linear = phase.exp()?.eval()?;
    let work = || {
        let mut field = start.clone();
        for _ in 0..SPLIT_STEPS {
            field = (field.fft(1)? * &linear)?.ifft(1)?;
            field = (&field * (field.abs()?.square()? * Complex::new(0.0, 0.1))?.exp())?;
        }
        field.real()
    };
    it.time(work, 1e-4, |at| {
        let from = at / side * side + (at + SPLIT_STEPS) % side;
        let value = Complex::new(it.a(from), it.b(from));
        (value * Complex::cis(0.1 * SPLIT_STEPS as f64 * value.norm_sqr())).re
    })
}

/// 400 operations on 1,000 elements.
fn tiny(it: &Inputs) -> Result<Timing> {
    let row = |matrix: &Array| matrix.get(idx![0, ..TINY_LEN])?.copy()?.eval();
    let (a, b) = (row(&it.a)?, row(&it.b)?);
    let work = || (0..TINY_ROUNDS).try_fold(a.clone(), |x, _| (x * 0.9 + &b)?.abs()? - 0.5);
    it.time(work, 1e-4, |at| {
        (0..TINY_ROUNDS).fold(it.a(at), |x, _| (x * 0.9 + it.b(at)).abs() - 0.5)
    })
}

fn matmul(it: &Inputs) -> Result<Timing> {
    let side = it.side;
    let expected = |at: usize| {
        (0..side)
            .map(|k| it.a(at / side * side + k) * it.b(k * side + at % side))
            .sum()
    };
    let timing = it.time(|| it.a.matmul(&it.b), 2e-3, expected)?;
    let rate = 2.0 * (side as f64).powi(3) / timing.ms / 1e8;
    Ok(timing.with("tflops", rate.round() / 10.0))
}

/// The slowest of some expressions that the process has not seen, from making one to having its sum.
fn first_result(it: &Inputs) -> Result<Timing> {
    type OnBoth = (fn(&Array) -> Result<Array>, fn(f64) -> f64);
    let functions: [OnBoth; 4] = [
        (Array::tanh, f64::tanh),
        (Array::sin, f64::sin),
        (Array::atan, f64::atan),
        (Array::expm1, f64::exp_m1),
    ];
    let (a, b) = (it.a.get(idx![0])?, it.b.get(idx![0])?);
    a.device().sync()?;
    let mut slowest = 0.0f64;
    for (function, on_host) in functions {
        let start = Instant::now();
        let sum = (function(&a)? * (&b + 3.0))?.sum(..)?.to_vec::<f32>()?[0];
        slowest = slowest.max(start.elapsed().as_secs_f64() * 1e3);
        let expected: f64 = (0..it.side)
            .map(|at| on_host(it.a(at)) * (it.b(at) + 3.0))
            .sum();
        verify(
            (f64::from(sum) - expected).abs() < 0.05,
            format_args!("a sum is {sum}, not {expected}"),
        )?;
    }
    Ok(Timing::ms(slowest))
}
