//! Measures how far a device's maths functions are from the CPU backend's, as a share of what WGSL allows.

use std::fmt::Write;

use crate::device::Device;
use crate::error::Result;
use crate::io::Array;
use crate::shader::variation::{APPROXIMATED, FUNCTIONS, Shares, Variation, scramble};
#[cfg(feature = "cli")]
use crate::workload::{
    case::Case,
    launch::{Extent, KernelSpec},
};

const ARGUMENTS: usize = 512;
/// The arguments that were not tried may be this much worse.
const MARGIN: f64 = 1.5;
/// The CPU backend shows what is allowed by erring this many times as much, which no rounding hides.
const MAGNIFICATION: f32 = 16.0;

/// The runs of [`probe`] on the CPU backend that [`shares`] takes: a plain one, and one off in each direction.
pub(super) fn calibrations() -> [Option<Variation>; 3] {
    [None, Some(0), Some(1)].map(|seed| {
        Some(Variation {
            seed: seed?,
            errors: [MAGNIFICATION; APPROXIMATED],
            ..Variation::default()
        })
    })
}

/// Half of them evenly spaced, and half evenly spaced in their logarithm.
fn arguments(name: &str, index: u32) -> [f32; 2] {
    let [x, y] = [0, 1].map(|axis| {
        let bits = scramble(axis, index);
        let unit = (f64::from(bits >> 8) + 0.5) / f64::from(1 << 24);
        let size = match index % 2 {
            0 => unit,
            _ => libm::pow(1e-5, unit),
        };
        if bits & 1 == 0 { size } else { -size }
    });
    let x = match name {
        "asin" | "acos" | "atanh" => x,
        "sinh" | "cosh" | "tanh" => 12.0 * x,
        "acosh" => 1.0 + 100.0 * x.abs(),
        "log" | "log2" | "pow" => 4.0 * x.abs(),
        _ => 80.0 * x,
    };
    [x as f32, 10.0 * y as f32]
}

/// A kernel that computes every approximated function, and many pairs of arguments for each.
fn kernel() -> (String, Vec<f32>) {
    let names = || FUNCTIONS[..APPROXIMATED].iter().map(|it| it.0);
    let mut source = format!(
        "@group(0) @binding(0) var<storage, read> arguments: array<vec2f>;
         @group(0) @binding(1) var<storage, read_write> results: array<f32>;
         @compute @workgroup_size(64) fn functions(@builtin(global_invocation_id) thread: vec3u) {{
             let row = thread.x * {APPROXIMATED};\n"
    );
    for (at, name) in names().enumerate() {
        let second = match name {
            "atan2" | "pow" => format!(", arguments[row + {at}].y"),
            _ => String::new(),
        };
        let _ = writeln!(
            source,
            "results[row + {at}] = {name}(arguments[row + {at}].x{second});"
        );
    }
    let rows = (0..ARGUMENTS as u32).flat_map(|index| names().map(move |it| arguments(it, index)));
    (source + "}", Vec::from_iter(rows.flatten()))
}

/// The value of every approximated function at many arguments.
pub(super) fn probe(gpu: &Device) -> Result<Array> {
    let (source, values) = kernel();
    let (arguments, mut results) = (gpu.upload(&values)?, gpu.alloc::<f32>(values.len() / 2)?);
    let kernel = gpu.kernel(&source, "functions")?;
    let call = kernel.call().bind("arguments", &arguments);
    call.bind_mut("results", &mut results)
        .threads(ARGUMENTS)
        .launch()?;
    Array::from_slice(&[results.len()], &results.download()?)
}

/// [`probe`] as a case, for a worker to run.
#[cfg(feature = "cli")]
pub(super) fn case() -> Result<Case> {
    let (source, values) = kernel();
    let spec = KernelSpec {
        name: "probe.wgsl".to_owned(),
        source,
        ..KernelSpec::default()
    };
    let results = ARGUMENTS * APPROXIMATED;
    Case::from_kernel(
        "probe",
        &spec,
        Extent::Threads([ARGUMENTS as u32, 1, 1]),
        vec![(
            "arguments".to_owned(),
            Array::from_slice(&[results, 2], &values)?,
        )],
        &[],
        &[("results".to_owned(), vec![results])],
    )
}

/// The errors beyond two ULPs that a device's results for [`probe`] have.
pub(super) fn shares(device: &Array, calibrations: [&Array; 3]) -> Shares {
    let [plain, up, down] = calibrations.map(|it| it.as_slice::<f32>().unwrap_or_default());
    let results = device.as_slice::<f32>().unwrap_or_default();
    let mut shares = Shares::default();
    for (at, (((&got, &plain), &up), &down)) in
        results.iter().zip(plain).zip(up).zip(down).enumerate()
    {
        let least = 2.0 * f32::EPSILON * plain.abs();
        let allowed = ((up - plain).max(plain - down) - least) / MAGNIFICATION;
        let share = (MARGIN * f64::from((got - plain).abs() - least) / f64::from(allowed)) as f32;
        if share.is_finite() {
            shares[at % APPROXIMATED] = shares[at % APPROXIMATED].max(share);
        }
    }
    shares
}

pub(super) fn worst(all: impl IntoIterator<Item = Shares>) -> Shares {
    (all.into_iter()).fold(Shares::default(), |a, b| {
        std::array::from_fn(|at| a[at].max(b[at]))
    })
}
