//! The example kernels, with and without bounds checks, and the time to translate a long kernel.
//!
//! `benches/kernels.cu` holds the same four in CUDA C, which the `cuda-c/` rows run from its committed PTX.

use std::fmt::Write;

use rayon::prelude::*;

use super::measure::{device_ms, host_ms, random, verify};
use super::{Row, Timing};
use crate::device::{Device, Kernel};
use crate::error::Result;
use crate::info::Backend;
use crate::shader::{Language, Translator};

struct Example {
    name: &'static str,
    source: &'static str,
    /// It is told whether the kernel is the one in CUDA C, whose values are separate parameters.
    measure: fn(&Device, &Kernel, u32, bool) -> Result<f64>,
    block: [u32; 3],
    /// A size that fills a GPU, and one that the CPU or a software driver finishes soon.
    sizes: [u32; 2],
}

#[derive(Clone, Copy, PartialEq)]
enum Form {
    Checked,
    Unchecked,
    CudaC,
}

const PTX: &str = include_str!("../../../benches/kernels.ptx");

const EXAMPLES: [Example; 4] = [
    Example {
        name: "matmul",
        source: include_str!("../../../examples/matmul.wgsl"),
        measure: matmul,
        block: [16, 16, 1],
        sizes: [2048, 256],
    },
    Example {
        name: "histogram",
        source: include_str!("../../../examples/histogram.wgsl"),
        measure: histogram,
        block: [256, 1, 1],
        sizes: [1 << 27, 1 << 22],
    },
    Example {
        name: "stencil",
        source: include_str!("../../../examples/stencil.wgsl"),
        measure: stencil,
        block: [32, 8, 1],
        sizes: [8192, 2048],
    },
    Example {
        name: "nbody",
        source: include_str!("../../../examples/nbody.wgsl"),
        measure: nbody,
        block: [256, 1, 1],
        sizes: [1 << 16, 1 << 12],
    },
];

/// How many results of a product or a step are worked out again on the host.
const SAMPLES: usize = 256;

pub(super) fn rows() -> Vec<Row> {
    let mut rows = Vec::new();
    for example in &EXAMPLES {
        for (size, is_for_gpus) in example.sizes.into_iter().zip([true, false]) {
            for (variant, form) in [
                ("", Form::Checked),
                ("unchecked/", Form::Unchecked),
                ("cuda-c/", Form::CudaC),
            ] {
                let name = format!("{variant}kernel/{}/{size}", example.name);
                rows.push(Row {
                    applies: match is_for_gpus {
                        true => |info| info.is_hardware(),
                        false => |info| !info.is_hardware(),
                    },
                    ..Row::new(name, move |gpu| example.time(gpu, size, form))
                });
            }
        }
    }
    rows.push(Row::new(format!("translate/{LINES}"), translate));
    rows
}

impl Example {
    fn time(&self, gpu: &Device, size: u32, form: Form) -> Result<Timing> {
        let builder = match form {
            Form::Checked => gpu.kernel_builder(self.source),
            // SAFETY: each `measure` binds buffers of the sizes that it tells its kernel.
            Form::Unchecked => unsafe { gpu.kernel_builder(self.source).unchecked() },
            Form::CudaC => (gpu.kernel_builder(PTX).entry(self.name)).workgroup_size(self.block),
        };
        (self.measure)(gpu, &builder.build()?, size, form == Form::CudaC).map(Timing::ms)
    }
}

/// From 0 to 1.
fn fractions(len: usize, seed: u64) -> Vec<f32> {
    random(len, seed, |bits| (bits >> 40) as f32 / (1 << 24) as f32)
}

/// The last of `0..len`, and others at random.
fn samples(len: usize) -> impl ParallelIterator<Item = usize> {
    let others = random(SAMPLES, 9, |bits| (bits % len as u64) as usize);
    others.into_par_iter().chain([len - 1])
}

fn is_near(found: f32, exact: f64, tolerance: f64) -> bool {
    (f64::from(found) - exact).abs() <= tolerance
}

fn matmul(gpu: &Device, kernel: &Kernel, size: u32, _: bool) -> Result<f64> {
    let n = size as usize;
    let (a, b) = (fractions(n * n, 1), fractions(n * n, 2));
    let (left, right, mut product) = (gpu.upload(&a)?, gpu.upload(&b)?, gpu.alloc::<f32>(n * n)?);
    let ms = device_ms(
        gpu,
        &mut product,
        |_| Ok(()),
        |product| {
            let call = kernel
                .call()
                .bind("a", &left)
                .bind("b", &right)
                .bind_mut("c", product);
            call.uniform("n", size).threads([size, size]).launch()
        },
    )?;

    let c = product.download()?;
    let is_right = samples(n * n).all(|at| {
        let terms = (0..n).map(|k| f64::from(a[at / n * n + k]) * f64::from(b[k * n + at % n]));
        let exact: f64 = terms.sum();
        is_near(c[at], exact, 1e-5 * exact)
    });
    verify(is_right, "the product differs from the host's")?;
    Ok(ms)
}

fn histogram(gpu: &Device, kernel: &Kernel, len: u32, is_cuda_c: bool) -> Result<f64> {
    const VALUES_PER_THREAD: u32 = 64;
    let values = random(len as usize, 1, |bits| bits as u32);
    let (uploaded, mut bins) = (gpu.upload(&values)?, gpu.alloc::<u32>(256)?);
    let ms = device_ms(
        gpu,
        &mut bins,
        |bins| bins.fill(0),
        |bins| {
            let call = kernel
                .call()
                .bind("values", &uploaded)
                .bind_mut("bins", bins);
            let call = if is_cuda_c {
                call.uniform("count", len)
            } else {
                call
            };
            call.threads(len / VALUES_PER_THREAD).launch()
        },
    )?;

    let mut counts = [0; 256];
    values
        .iter()
        .for_each(|value| counts[(value >> 24) as usize] += 1);
    verify(
        bins.download()? == counts,
        "the counts differ from the host's",
    )?;
    Ok(ms)
}

fn stencil(gpu: &Device, kernel: &Kernel, size: u32, is_cuda_c: bool) -> Result<f64> {
    const RATE: f32 = 0.2;
    let n = size as usize;
    let heat = fractions(n * n, 1);
    let (before, mut after) = (gpu.upload(&heat)?, gpu.alloc::<f32>(n * n)?);
    let ms = device_ms(
        gpu,
        &mut after,
        |_| Ok(()),
        |after| {
            let call = kernel
                .call()
                .bind("before", &before)
                .bind_mut("after", after);
            let call = match is_cuda_c {
                true => (call.uniform("width", size).uniform("height", size)).uniform("rate", RATE),
                false => call.uniform("grid", [size, size, RATE.to_bits()]),
            };
            call.threads([size, size]).launch()
        },
    )?;

    let at = |x: usize, y: usize| f64::from(heat[y.min(n - 1) * n + x.min(n - 1)]);
    let is_right = after.download()?.par_chunks(n).enumerate().all(|(y, row)| {
        row.iter().enumerate().all(|(x, &found)| {
            let around = at(x.saturating_sub(1), y)
                + at(x + 1, y)
                + at(x, y.saturating_sub(1))
                + at(x, y + 1);
            is_near(
                found,
                at(x, y) + f64::from(RATE) * (around - 4.0 * at(x, y)),
                1e-6,
            )
        })
    });
    verify(is_right, "the step differs from the host's")?;
    Ok(ms)
}

fn nbody(gpu: &Device, kernel: &Kernel, count: u32, is_cuda_c: bool) -> Result<f64> {
    const SOFTENING: f32 = 0.01;
    // With this step, velocities come to about one.
    let (n, dt) = (count as usize, 1.0 / count as f32);
    let bodies = fractions(4 * n, 1);
    let uploaded = gpu.upload(&bodies)?;
    let mut state = (gpu.alloc::<f32>(4 * n)?, gpu.alloc::<f32>(4 * n)?);
    let ms = device_ms(
        gpu,
        &mut state,
        |(velocities, _)| velocities.fill(0.0),
        |(velocities, moved)| {
            let call = kernel.call().bind("bodies", &uploaded);
            let call = match is_cuda_c {
                true => {
                    (call.uniform("count", count).uniform("dt", dt)).uniform("softening", SOFTENING)
                }
                false => call.uniform("params", [dt, SOFTENING]),
            };
            call.bind_mut("velocities", velocities)
                .bind_mut("moved", moved)
                .threads(count)
                .launch()
        },
    )?;

    let (velocities, moved) = (state.0.download()?, state.1.download()?);
    let is_right = samples(n).all(|body| {
        let mut velocity = [0.0; 3];
        for other in bodies.chunks_exact(4) {
            let apart = [0, 1, 2].map(|axis| f64::from(other[axis] - bodies[4 * body + axis]));
            let squared = apart.iter().map(|it| it * it).sum::<f64>() + f64::from(SOFTENING);
            let pull = f64::from(other[3] * dt) / (squared * squared.sqrt());
            velocity = [0, 1, 2].map(|axis| velocity[axis] + apart[axis] * pull);
        }
        (4 * body..).zip(velocity).all(|(at, exact)| {
            let position = f64::from(bodies[at]) + exact * f64::from(dt);
            is_near(velocities[at], exact, 1e-4) && is_near(moved[at], position, 1e-6)
        })
    });
    verify(is_right, "the step differs from the host's")?;
    Ok(ms)
}

const LINES: usize = 1000;
/// Each takes ten lines, and one more for its call.
const STAGES: usize = LINES.div_ceil(11);

/// A kernel with what long ones have: calls, loops, branches, vectors, checked indices and maths functions.
fn long_kernel() -> String {
    let mut text =
        String::from("@group(0) @binding(0) var<storage, read_write> data: array<f32>;\n");
    let mut calls = String::new();
    for stage in 0..STAGES {
        let _ = writeln!(
            text,
            "fn stage{stage}(start: vec3f) -> vec3f {{
                var sum = start;
                for (var k = 0u; k < min(3u, arrayLength(&data)); k++) {{
                    let x = data[{stage}u + k];
                    if x > 0.5 {{
                        sum += vec3f(x * x, sin(x), sqrt(x)) / {stage}.5;
                    }}
                }}
                return sum.yzx;
            }}"
        );
        let _ = writeln!(calls, "sum = stage{stage}(sum);");
    }
    text + &format!(
        "@compute @workgroup_size(1) fn main() {{\nvar sum = vec3f();\n{calls}data[0] = dot(sum, vec3f(1));\n}}\n"
    )
}

/// From WGSL to the device's own language, without the driver's compiler. The CPU shares most of the path to PTX.
fn translate(gpu: &Device) -> Result<Timing> {
    let language = match gpu.info().id.backend() {
        Backend::Vulkan => Language::Spirv,
        Backend::Metal => Language::Msl,
        Backend::Dx12 => Language::Hlsl,
        _ => Language::Ptx,
    };
    let source = long_kernel();
    let ms = host_ms(gpu, 1, 5, |_| {
        Translator::new(&source).to(language).map(drop)
    })?;

    let values = fractions(STAGES + 2, 1);
    let mut data = gpu.upload(&values)?;
    gpu.kernel(&source, "main")?
        .call()
        .bind_mut("data", &mut data)
        .threads(1)
        .launch()?;
    let stages = values.windows(3).enumerate().flat_map(|(stage, window)| {
        let large = window.iter().map(|&x| f64::from(x)).filter(|&x| x > 0.5);
        large.map(move |x| (x * x + x.sin() + x.sqrt()) / (stage as f64 + 0.5))
    });
    verify(
        is_near(data.download()?[0], stages.sum(), 0.01),
        "the long kernel's sum differs from the host's",
    )?;
    Ok(Timing::ms(ms).with("language", language.name()))
}
