//! Solves the nonlinear Schrödinger equation by split steps, with arrays and no kernel:
//! `cargo run --example split_step`.
//!
//! In `i ∂u/∂z + ½ ∂²u/∂t² + |u|² u = 0`, the pulse `N sech t` narrows, splits, and has its first shape again at `z = π/2`.

use std::f64::consts::{FRAC_PI_2, TAU};

use isogpu::{Array, Complex, DType, Device, Result};

const POINTS: usize = 1024;
const WINDOW: f64 = 32.0;
const STEPS: usize = 1000;

/// The intensities of the solitons of orders 1 to 3, a row each, at the start and after one period.
pub fn solve(gpu: &Device, steps: usize) -> Result<[Array; 2]> {
    let (dt, dz) = (WINDOW / POINTS as f64, FRAC_PI_2 / steps as f64);
    let time = (Array::arange(gpu, 0, POINTS, 1, DType::F32)? * dt)?.subtract(WINDOW / 2.0)?;
    let orders = Array::arange(gpu, 1, 4, 1, DType::F32)?.expand_dims(1)?;
    let start = (orders / time.cosh())?;

    let omega = (Array::fftfreq(gpu, POINTS, dt, DType::F32)? * TAU)?;
    let dispersion = (omega.square()? * Complex::new(0.0, -0.5 * dz))?
        .exp()?
        .eval()?;
    // Each call of this is one kernel.
    let kerr = |u: &Array, dz: f64| u * (u.abs()?.square()? * Complex::new(0.0, dz))?.exp();

    let field = kerr(&start, dz / 2.0)?.eval()?;
    // The step is recorded once, and writes its result over its input.
    let step = gpu.record(|| field.assign(kerr(&(field.fft(1)? * &dispersion)?.ifft(1)?, dz)))?;
    for _ in 0..steps {
        step.run()?;
    }
    Ok([start.square()?, field.abs()?.square()?])
}

fn main() -> Result<()> {
    let gpu = Device::best()?;
    let [before, after] = solve(&gpu, STEPS)?;
    let change = ((after - &before)?.abs()?.max(1)? / before.max(1))?;
    for (order, change) in (1..).zip(change.to_vec::<f32>()?) {
        println!("the soliton of order {order} is back within {change:.1e} of its peak");
    }
    Ok(())
}
