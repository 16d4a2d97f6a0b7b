//! What strict mode costs: other rows again on a strict handle, each beside its usual time.

use super::measure::{device_ms, random, verify};
use super::{Row, Timing};
use crate::device::Device;
use crate::error::Result;
use crate::ops::scan::Reduction;

/// The beginnings of the names of the rows that are repeated.
const REPEATED: [&str; 6] = [
    "kernel/stencil/",
    "kernel/matmul/",
    "kernel/nbody/",
    "fft/f32/4096",
    "fft/f32/1048576",
    "fft/f64/4096",
];

pub(super) fn rows() -> Vec<Row> {
    let mut rows: Vec<_> = super::kernels::rows()
        .into_iter()
        .chain(super::fft::rows())
        .collect();
    rows.retain(|row| {
        REPEATED
            .iter()
            .any(|start| row.name == *start || start.ends_with('/') && row.name.starts_with(start))
    });
    rows.push(Row::new("scan/f32", scan));
    for (name, size) in [
        ("axpy", 1.0),
        ("axpy/tiny", 1e-30),
        ("axpy/subnormal", 1e-39),
    ] {
        rows.push(Row::new(name, move |gpu| axpy(gpu, size)));
    }
    rows.into_iter().map(beside_usual).collect()
}

fn beside_usual(row: Row) -> Row {
    let measure = row.measure;
    let both = move |gpu: &Device| {
        let (usual, strict) = (measure(gpu)?.ms, measure(&gpu.with_strict_float(true))?.ms);
        let rounded = |value: f64| (value * 1e3).round() / 1e3;
        Ok(Timing::ms(strict)
            .with("usual_ms", rounded(usual))
            .with("cost", rounded(strict / usual)))
    };
    Row {
        name: format!("strict/{}", row.name),
        measure: Box::new(both),
        ..row
    }
}

fn len(gpu: &Device) -> usize {
    if gpu.info().is_hardware() {
        1 << 26
    } else {
        1 << 20
    }
}

/// From `size` to twice that.
fn numbers(gpu: &Device, seed: u64, size: f32) -> Vec<f32> {
    random(len(gpu), seed, |bits| {
        size * (1.0 + (bits >> 41) as f32 / (1 << 23) as f32)
    })
}

const AXPY: &str = "
    @group(0) @binding(0) var<storage, read> x: array<vec4f>;
    @group(0) @binding(1) var<storage, read> y: array<vec4f>;
    @group(0) @binding(2) var<storage, read_write> z: array<vec4f>;
    @group(0) @binding(3) var<uniform> a: f32;
    @compute @workgroup_size(256)
    fn main(@builtin(global_invocation_id) id: vec3u) { z[id.x] = a * x[id.x] + y[id.x]; }";

/// Bound by memory, unless `size` sends it down the slow path.
fn axpy(gpu: &Device, size: f32) -> Result<Timing> {
    const FACTOR: f32 = 0.7;
    let (x, y) = (numbers(gpu, 1, size), numbers(gpu, 2, size));
    let (kernel, inputs) = (
        gpu.kernel(AXPY, "main")?,
        [gpu.upload(&x)?, gpu.upload(&y)?],
    );
    let mut z = gpu.alloc::<f32>(x.len())?;
    let ms = device_ms(
        gpu,
        &mut z,
        |_| Ok(()),
        |z| {
            let call = kernel.call().bind("x", &inputs[0]).bind("y", &inputs[1]);
            call.bind_mut("z", z)
                .uniform("a", FACTOR)
                .threads(x.len() as u32 / 4)
                .launch()
        },
    )?;

    let allowed = if gpu.has_strict_float() {
        0.0
    } else {
        1e-6 * size + f32::MIN_POSITIVE
    };
    let is_right = (z.download()?.iter().zip(x).zip(y))
        .all(|((z, x), y)| (z - (FACTOR * x + y)).abs() <= allowed);
    verify(is_right, "the sums differ from the host's")?;
    Ok(Timing::ms(ms))
}

fn scan(gpu: &Device) -> Result<Timing> {
    let terms = numbers(gpu, 1, 1.0);
    let (original, mut sums) = (gpu.upload(&terms)?, gpu.alloc::<f32>(terms.len())?);
    let ms = device_ms(
        gpu,
        &mut sums,
        |sums| sums.copy_from(&original),
        |sums| gpu.scan(sums, Reduction::Sum),
    )?;

    let mut exact = 0.0;
    let is_right = terms.iter().zip(sums.download()?).all(|(&term, found)| {
        exact += f64::from(term);
        (f64::from(found) - exact).abs() <= 1e-5 * exact
    });
    verify(is_right, "the sums differ from the host's")?;
    Ok(Timing::ms(ms))
}
