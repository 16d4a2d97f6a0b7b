//! Pulse propagation.

mod answers;
mod checkpoints;
#[cfg(feature = "cli")]
mod command;
mod files;
mod reference;
mod runs;
mod steps;

use isogpu::propagate::{Method, PropagationBuilder};
use isogpu::{Device, DeviceKind, Feature};

use self::reference::{C, Problem, UNIT_COUPLING};
use crate::common;

const METHODS: [Method; 2] = [Method::Rk4ip, Method::Mpa];

/// Runs `body` on each device in f32, and then with `true` in f64, with every index checked.
///
/// A software driver takes seconds to compile each problem's kernels. So it runs f32 with no checks
/// here, and f64 only in the tests that use [`each_in_f64`].
fn each_precision(mut body: impl FnMut(&Device, bool)) {
    common::each_device(|gpu| {
        if gpu.info().kind == DeviceKind::Software {
            return body(gpu, false);
        }
        let checked = Device::builder().device(gpu.info().id).checked_ops(true);
        let gpu = &checked.blocking(false).open().unwrap();
        body(gpu, false);
        if has_f64(gpu) {
            body(gpu, true);
        }
    });
}

fn each_in_f64(mut body: impl FnMut(&Device)) {
    common::each_device(|gpu| {
        if has_f64(gpu) {
            body(gpu);
        }
    });
}

fn has_f64(gpu: &Device) -> bool {
    let has_it = gpu.info().has(Feature::F64);
    if !has_it {
        common::skip(format_args!("{} has no f64", gpu.info().id));
    }
    has_it
}

fn final_field(builder: PropagationBuilder, gpu: &Device) -> Vec<C> {
    let outcome = builder.build().unwrap().run(gpu).unwrap();
    outcome.field().plane(0).unwrap()
}

fn energy(field: &[C]) -> f64 {
    field.iter().map(C::norm_sqr).sum()
}

fn relative_error(found: &[C], right: &[C]) -> f64 {
    assert_eq!(found.len(), right.len());
    let difference: Vec<C> = found.iter().zip(right).map(|(a, b)| a - b).collect();
    (energy(&difference) / energy(right)).sqrt()
}

#[track_caller]
fn assert_close(found: &[C], right: &[C], tolerance: f64) {
    let error = relative_error(found, right);
    assert!(
        error < tolerance,
        "the relative error is {error:e}, over {tolerance:e}"
    );
}

/// The window of [`single_mode`] is 40 wide.
fn sample(points: usize, shape: impl Fn(f64) -> C) -> Vec<C> {
    let time = |point| (point as f64 - (points / 2) as f64) * 40.0 / points as f64;
    (0..points).map(time).map(shape).collect()
}

fn sech(points: usize, peak: f64) -> Vec<C> {
    sample(points, |t| (peak / t.cosh()).into())
}

/// With γ = 1.
fn single_mode(field: Vec<C>, beta2: f64, length: f64, steps: u64) -> Problem {
    Problem {
        modes: 1,
        dt: 40.0 / field.len() as f64,
        field,
        betas: [0.0, 0.0, beta2].map(C::from).to_vec(),
        coupling: vec![UNIT_COUPLING],
        length,
        steps,
        raman_fraction: 0.0,
        self_steepening: false,
    }
}

/// From −1 to 1, and always the same for `seed`.
fn noise(seed: usize) -> f64 {
    let bits = (seed as u64 + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15);
    ((bits ^ bits >> 29).wrapping_mul(0xBF58_476D_1CE4_E5B9) >> 11) as f64 / (1u64 << 52) as f64
        - 1.0
}

fn tensor(modes: usize, element: impl Fn([usize; 4]) -> f64) -> Vec<f64> {
    let index = |at: usize| [3, 2, 1, 0].map(|axis| at / modes.pow(axis) % modes);
    (0..modes.pow(4))
        .map(|at| UNIT_COUPLING * element(index(at)))
        .collect()
}

fn lopsided([p, l, m, n]: [usize; 4]) -> f64 {
    noise(((p * 32 + l) * 32 + m) * 32 + n)
}

fn symmetric(mut index: [usize; 4]) -> f64 {
    index.sort_unstable();
    lopsided(index)
}

/// White noise, which has every frequency, in a fibre with every effect.
fn noisy(modes: usize, points: usize, steps: u64, element: impl Fn([usize; 4]) -> f64) -> Problem {
    let beta = |at: usize| C::from(noise(at + 77) * 0.03f64.powi((at / modes) as i32) * 5.0);
    Problem {
        modes,
        field: (0..modes * points)
            .map(|at| C::new(noise(2 * at), noise(2 * at + 1)))
            .collect(),
        betas: (0..4 * modes).map(beta).collect(),
        coupling: tensor(modes, element),
        dt: 0.02,
        length: 0.03 * steps as f64 / (modes * modes) as f64,
        steps,
        raman_fraction: 0.18,
        self_steepening: true,
    }
}
