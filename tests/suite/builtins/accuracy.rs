//! The maths functions against WGSL's bounds on their error, and strict mode against itself.

use std::f64::consts::{FRAC_PI_2, PI};

use isogpu::{Device, Feature};

use super::deviations;
use crate::common::{affords_long_strict_kernels, skip};
use crate::ptx::each_device_and_ptxas;

const SAMPLES: usize = 4096;

/// How the arguments are spread.
#[derive(Clone, Copy)]
enum Domain {
    Between(f64, f64),
    /// Evenly in their logarithm, between these powers of two.
    Powers(f64, f64),
}
use Domain::{Between, Powers};

impl Domain {
    /// The multiples of an irrational `step` fill the range evenly.
    fn sample(self, index: usize, step: f64) -> f32 {
        let along = (index as f64 * step).fract();
        match self {
            Between(low, high) => (low + along * (high - low)) as f32,
            Powers(low, high) => (low + along * (high - low)).exp2() as f32,
        }
    }
}

struct Function {
    /// Of `x` and `y`.
    wgsl: &'static str,
    domains: [Domain; 2],
    exact: fn(f64, f64) -> f64,
    /// The error allowed, given `x`, `y` and the exact result.
    bound: fn(f64, f64, f64) -> f64,
}

/// The gap between neighbouring `f32` values around `value`.
fn ulp(value: f64) -> f64 {
    (value.abs().log2().floor().max(-126.0) - 23.0).exp2()
}

const SINE_ERROR: f64 = 1.0 / 2048.0;

fn log_error(x: f64, result: f64) -> f64 {
    match (0.5..=2.0).contains(&x) {
        true => (-21f64).exp2(),
        false => 3.0 * ulp(result),
    }
}

/// Relative to the result, for which an ulp is at most 2^-23.
fn exp_error(x: f64) -> f64 {
    (3.0 + 2.0 * x.abs()) * (-23f64).exp2()
}

/// WGSL gives some functions the error of a formula, such as `(exp(x) - exp(-x)) * 0.5`. Their bounds here
/// are what those formulas lose to first order.
fn functions() -> Vec<Function> {
    let unary = |wgsl, domain, exact, bound| Function {
        wgsl,
        domains: [domain; 2],
        exact,
        bound,
    };
    let binary = |wgsl, domains, exact, bound| Function {
        wgsl,
        domains,
        exact,
        bound,
    };
    let (turn, unit, wide) = (Between(-PI, PI), Between(-1.0, 1.0), Powers(-125.0, 126.0));
    vec![
        unary("sin(x)", turn, |x, _| x.sin(), |_, _, _| SINE_ERROR),
        unary("cos(x)", turn, |x, _| x.cos(), |_, _, _| SINE_ERROR),
        unary(
            "tan(x)",
            Between(0.01 - FRAC_PI_2, FRAC_PI_2 - 0.01),
            |x, _| x.tan(),
            |x, _, tan| SINE_ERROR * (1.0 + tan.abs()) / x.cos(),
        ),
        unary(
            "asin(x)",
            unit,
            |x, _| x.asin(),
            |_, _, r| (4096.0 * ulp(r)).max(6.81e-5),
        ),
        unary(
            "acos(x)",
            unit,
            |x, _| x.acos(),
            |_, _, r| (4096.0 * ulp(r)).max(6.77e-5),
        ),
        unary(
            "atan(x)",
            Between(-8.0, 8.0),
            |x, _| x.atan(),
            |_, _, r| 4096.0 * ulp(r),
        ),
        unary(
            "atan(-x)",
            Powers(-60.0, 60.0),
            |x, _| -x.atan(),
            |_, _, r| 4096.0 * ulp(r),
        ),
        unary(
            "atan2(y, x)",
            Between(-9.0, 9.1),
            |x, y| y.atan2(x),
            |_, _, r| 4096.0 * ulp(r),
        ),
        unary(
            "exp(x)",
            Between(-87.0, 88.0),
            |x, _| x.exp(),
            |x, _, r| (3.0 + 2.0 * x.abs()) * ulp(r),
        ),
        unary(
            "exp(x * 1)",
            unit,
            |x, _| x.exp(),
            |x, _, r| (3.0 + 2.0 * x.abs()) * ulp(r),
        ),
        unary(
            "exp2(x)",
            Between(-125.0, 127.0),
            |x, _| x.exp2(),
            |x, _, r| (3.0 + 2.0 * x.abs()) * ulp(r),
        ),
        unary(
            "exp2(-x)",
            unit,
            |x, _| (-x).exp2(),
            |x, _, r| (3.0 + 2.0 * x.abs()) * ulp(r),
        ),
        unary("log(x)", wide, |x, _| x.ln(), |x, _, r| log_error(x, r)),
        unary(
            "log(y)",
            Between(0.25, 4.0),
            |_, y| y.ln(),
            |_, y, r| log_error(y, r),
        ),
        unary("log2(x)", wide, |x, _| x.log2(), |x, _, r| log_error(x, r)),
        unary(
            "log2(y)",
            Between(0.25, 4.0),
            |_, y| y.log2(),
            |_, y, r| log_error(y, r),
        ),
        binary(
            "pow(x, y)",
            [Powers(-10.0, 10.0), Between(-12.0, 12.0)],
            f64::powf,
            |x, y, r| {
                let power = y * x.log2();
                let power_error = y.abs() * log_error(x, x.log2()) + ulp(power);
                r * (exp_error(power) + power_error * 2f64.ln())
            },
        ),
        unary(
            "sinh(x)",
            Between(-80.0, 80.0),
            |x, _| x.sinh(),
            |x, _, r| exp_error(x) * x.cosh() + ulp(r),
        ),
        unary(
            "sinh(y)",
            unit,
            |_, y| y.sinh(),
            |_, y, r| exp_error(y) * y.cosh() + ulp(r),
        ),
        unary(
            "cosh(x)",
            Between(-80.0, 80.0),
            |x, _| x.cosh(),
            |x, _, r| exp_error(x) * r + ulp(r),
        ),
        unary(
            "tanh(x)",
            Between(-20.0, 20.0),
            |x, _| x.tanh(),
            |x, _, _| (2.0 * exp_error(x)).max(1e-5),
        ),
        unary(
            "asinh(x)",
            Between(-2.0, 50.0),
            |x, _| x.asinh(),
            |x, _, r| log_error(r.exp(), r) + 6.0 * ulp(x.hypot(1.0)) / r.exp(),
        ),
        unary(
            "acosh(x)",
            Between(1.01, 50.0),
            |x, _| x.acosh(),
            |x, _, r| log_error(r.exp(), r) + (6.0 * ulp(x) + ulp(x * x) / r.sinh()) / r.exp(),
        ),
        unary(
            "atanh(x)",
            Between(-0.999, 0.999),
            |x, _| x.atanh(),
            |_, _, r| (log_error((2.0 * r).exp(), 2.0 * r) + 4.5 * ulp(1.0)) / 2.0,
        ),
        unary(
            "inverseSqrt(x)",
            wide,
            |x, _| 1.0 / x.sqrt(),
            |_, _, r| 2.0 * ulp(r),
        ),
        unary(
            "sqrt(x)",
            wide,
            |x, _| x.sqrt(),
            |_, _, r| 2.5 * ulp(r) + 2.0 * r * ulp(1.0),
        ),
        unary(
            "x / y",
            Powers(-60.0, 60.0),
            |x, y| x / y,
            |_, _, r| 2.5 * ulp(r),
        ),
    ]
}

/// Each expression's results, for its own share of `arguments`.
fn evaluate(gpu: &Device, expressions: &[&str], arguments: &[[f32; 2]], strict: bool) -> Vec<f32> {
    let statements = expressions.iter().enumerate().map(|(row, expression)| {
        format!(
            "{{ let at = {row} * {SAMPLES} + id.x; let x = arguments[at].x; let y = arguments[at].y;
                results[at] = {expression}; }}\n"
        )
    });
    let source = format!(
        "@group(0) @binding(0) var<storage, read> arguments: array<vec2f>;
        @group(0) @binding(1) var<storage, read_write> results: array<f32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{ {} }}",
        statements.collect::<String>()
    );
    let kernel = gpu.kernel_builder(&source).strict_float(strict);
    let kernel = kernel.build().unwrap();
    let mut results = gpu.alloc::<f32>(arguments.len()).unwrap();
    let arguments = gpu.upload(arguments.as_flattened()).unwrap();
    let call = kernel.call().bind("arguments", &arguments);
    let call = call.bind_mut("results", &mut results);
    call.threads(SAMPLES as u32).launch().unwrap();
    results.download().unwrap()
}

fn arguments_in([x, y]: [Domain; 2]) -> impl Iterator<Item = [f32; 2]> {
    (0..SAMPLES).map(move |at| [x.sample(at, 5f64.sqrt()), y.sample(at, 2f64.sqrt())])
}

#[test]
fn maths_functions_meet_their_bounds() {
    let functions = functions();
    let expressions: Vec<_> = functions.iter().map(|function| function.wgsl).collect();
    let arguments = functions.iter().map(|function| function.domains);
    let arguments: Vec<_> = arguments.flat_map(arguments_in).collect();
    each_device_and_ptxas(|gpu| {
        for strict in [false, true] {
            if strict && !affords_long_strict_kernels(gpu) {
                continue;
            }
            let results = evaluate(gpu, &expressions, &arguments, strict);
            let samples = arguments.chunks(SAMPLES).zip(results.chunks(SAMPLES));
            let mut wrong = Vec::new();
            for (function, (arguments, results)) in functions.iter().zip(samples) {
                let errors = arguments.iter().zip(results).map(|(&at, &found)| {
                    let [x, y] = at.map(f64::from);
                    let exact = (function.exact)(x, y);
                    let share = (f64::from(found) - exact) / (function.bound)(x, y, exact);
                    (share.abs(), at, found)
                });
                let (share, at, found) = errors.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap();
                if share > 1.0 || share.is_nan() {
                    let wgsl = function.wgsl;
                    wrong.push(format!(
                        "{wgsl} at {at:?} gives {found:e}, {share:.2} times the error allowed (strict: {strict})"
                    ));
                }
            }
            deviations::assert_only_known(gpu, &wrong);
        }
    });
}

/// Every pair of the awkward values, and then bits of every kind.
fn awkward_arguments() -> impl Iterator<Item = [f32; 2]> {
    let magnitudes = [
        0.0,
        1e-45,
        1e-40,
        f32::MIN_POSITIVE,
        0.5,
        1.0,
        2.0,
        2.5,
        88.7,
        65520.0,
        2147483648.0,
        1e20,
        f32::MAX,
        f32::INFINITY,
        f32::NAN,
    ];
    let values = magnitudes.map(|value| [value, -value]).concat();
    (0..SAMPLES).map(move |at| match values.get(at / values.len()) {
        Some(&x) => [x, values[at % values.len()]],
        None => {
            [0x9e37_79b9u32, 0x85eb_ca6b].map(|odd| f32::from_bits(odd.wrapping_mul(at as u32)))
        }
    })
}

#[test]
fn strict_mode_gives_the_same_bits_as_the_cpu() {
    let others = [
        "x + y",
        "x - y",
        "x * y",
        "x % y",
        "x * y + x",
        "fma(x, y, x)",
        "-x",
        "abs(x)",
        "min(x, y)",
        "max(x, y)",
        "clamp(x, y, 2.0)",
        "saturate(x)",
        "sign(x)",
        "floor(x)",
        "ceil(x)",
        "round(x)",
        "trunc(x)",
        "fract(x)",
        "modf(x).fract",
        "frexp(x).fract",
        "f32(frexp(x).exp)",
        "ldexp(x, i32(y))",
        "mix(x, y, 0.3)",
        "step(x, y)",
        "smoothstep(x, y, 1.0)",
        "degrees(x)",
        "quantizeToF16(x)",
        "length(vec2(x, y))",
        "normalize(vec2(x, y)).x",
        "f32(u32(x))",
        "f32(i32(x))",
        "f32(f64(x) * f64(y) + f64(x))",
        "f32(sqrt(f64(x)) / f64(y))",
        "f32(i64(x))",
        "f32(u64(x))",
        "bitcast<f32>(pack2x16float(vec2(x, y)))",
        "bitcast<f32>(pack2x16snorm(vec2(x, y)))",
        "unpack2x16float(bitcast<u32>(x)).y",
        "subgroupAdd(x)",
        "subgroupInclusiveMul(x)",
        "subgroupMin(y)",
    ];
    let mut rows: Vec<_> = functions().iter().map(|at| (at.wgsl, at.domains)).collect();
    rows.extend(others.map(|wgsl| (wgsl, [Between(-3.0, 3.0); 2])));
    let cpu = Device::open("cpu").unwrap();
    let mut compared = false;
    each_device_and_ptxas(|gpu| {
        if gpu.info().id == cpu.info().id || !affords_long_strict_kernels(gpu) {
            return;
        }
        compared = true;
        let has_wide = gpu.info().has(Feature::F64) && gpu.info().has(Feature::Int64);
        let has_like_subgroups = gpu.limits().subgroup_size == cpu.limits().subgroup_size;
        let mut rows = rows.clone();
        rows.retain(|row| has_wide || !row.0.contains("64("));
        rows.retain(|row| has_like_subgroups || !row.0.contains("subgroup"));
        let expressions: Vec<_> = rows.iter().map(|row| row.0).collect();
        let usual = rows.iter().flat_map(|row| arguments_in(row.1)).collect();
        let awkward = rows.iter().flat_map(|_| awkward_arguments()).collect();
        let arguments: [Vec<_>; 2] = [usual, awkward];

        let mut wrong = Vec::new();
        for arguments in &arguments {
            let [found, expected] =
                [gpu, &cpu].map(|it| evaluate(it, &expressions, arguments, true));
            for (row, wgsl) in expressions.iter().enumerate() {
                let mut samples = row * SAMPLES..(row + 1) * SAMPLES;
                if let Some(at) = samples.find(|&at| found[at].to_bits() != expected[at].to_bits())
                {
                    let [found, expected] = [found[at], expected[at]].map(f32::to_bits);
                    wrong.push(format!(
                        "{wgsl} at {:?}: {found:#x}, not {expected:#x}",
                        arguments[at]
                    ));
                }
            }
        }
        assert!(wrong.is_empty(), "\n{}", wrong.join("\n"));
    });
    if !compared {
        skip("there is no device to compare the CPU with");
    }
}
