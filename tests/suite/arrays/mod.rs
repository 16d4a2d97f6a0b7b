//! Arrays. Their values are held against NumPy's, by the scripts in this folder.
//!
//! `ISOGPU_TEST_SEEDS=0..500` picks other random programs, and `ISOGPU_TEST_EXHAUSTIVE=1` gives software drivers every test.

mod errors;
mod examples;
mod fusion;
mod jobs;
mod languages;
mod memory;
mod numpy;
mod random;
mod server;

use isogpu::{Array, Device, DeviceKind, Result};

fn is_exhaustive() -> bool {
    std::env::var_os("ISOGPU_TEST_EXHAUSTIVE").is_some()
}

/// A software driver takes a tenth of a second over each kernel, so it usually gets only a sample.
fn takes_a_sample(gpu: &Device) -> bool {
    gpu.info().kind == DeviceKind::Software && !is_exhaustive()
}

/// Whether to run a test of many kernels on `gpu`. If not, the test says so.
fn affords_many_kernels(gpu: &Device) -> bool {
    if takes_a_sample(gpu) {
        crate::common::skip("many kernels on a software driver need ISOGPU_TEST_EXHAUSTIVE=1");
    }
    !takes_a_sample(gpu)
}

/// Runs `body` on every device, with the indices of its kernels checked.
fn each_checked_device(body: impl Fn(&Device) -> Result<()>) {
    crate::common::each_device_with(|it| it.checked_ops(true), |gpu| body(gpu).unwrap());
}

/// The stored numbers from 0 on, as `f32`.
fn ramp(gpu: &Device, shape: &[usize]) -> Result<Array> {
    let values = (0..shape.iter().product()).map(|at: usize| at as f32);
    Array::from_slice(gpu, &values.collect::<Vec<_>>(), shape)
}
