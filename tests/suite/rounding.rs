//! Every way to round, at every width, on any host: lavapipe picks its method by the processor.

use bytemuck::Pod;
use half::f16;
use isogpu::{Device, Feature};

use crate::common::{each_device, in_child_process};

type Case = (&'static str, fn(f64) -> f64);

/// `x` is a scalar or a vector of four.
const CASES: &[Case] = &[
    ("round(x)", f64::round_ties_even),
    ("trunc(x)", f64::trunc),
    ("floor(x)", f64::floor),
    ("ceil(x)", f64::ceil),
    ("fract(x)", |x| x - x.floor()),
    ("modf(x).whole", f64::trunc),
    ("modf(x).fract", f64::fract),
    ("x % two", |x| x % 2.0),
    ("FLOAT(INTEGER(x))", |x| f64::from(x as i32)),
    ("round(trunc(x) / two)", |x| {
        (x.trunc() / 2.0).round_ties_even()
    }),
];

/// Quarters near zero and near each power of two, until the type has no fractions, and the neighbours of a half.
fn operands(digits: i32) -> Vec<f64> {
    let quarters = (0..=digits + 1).flat_map(|power| {
        (-4..12).map(move |quarters| 2f64.powi(power) + f64::from(quarters) / 4.0)
    });
    let near_half = [-1.0, 2.0].map(|steps| 0.5 + steps * 2f64.powi(-digits - 1));
    quarters.chain(near_half).flat_map(|x| [x, -x]).collect()
}

fn assert_right<T: Pod + Into<f64>>(gpu: &Device, ty: &str, digits: i32, narrow: fn(f64) -> T) {
    let statements = CASES.iter().enumerate().map(|(at, (expression, _))| {
        let (rows, vector) = (CASES.len(), format!("vec4<{ty}>"));
        let on_vector = expression.replace("FLOAT", &vector).replace("INTEGER", "vec4i");
        let on_scalar = expression.replace("FLOAT", ty).replace("INTEGER", "i32");
        format!(
            "{{ let x = input[id.x]; let two = vec4(divisor); output[id.x * {rows} + {at}] = {on_vector}; }}
            {{ let x = input[id.x].x; let two = divisor; output[id.x * {rows} + {at}].x = {on_scalar}; }}"
        )
    });
    let source = format!(
        "enable f16;
        @group(0) @binding(0) var<storage> input: array<vec4<{ty}>>;
        @group(0) @binding(1) var<storage, read_write> output: array<vec4<{ty}>>;
        fn apply(id: vec3u, divisor: {ty}) {{ {} }}
        @compute @workgroup_size(16) fn main(@builtin(global_invocation_id) id: vec3u) {{
            if id.x < arrayLength(&input) {{ apply(id, input[0].x + 2); }}
        }}",
        String::from_iter(statements)
    );
    let values = Vec::from_iter(operands(digits).into_iter().map(narrow));
    let input = gpu.upload(&values).unwrap();
    let mut output = gpu.alloc::<T>(values.len() * CASES.len()).unwrap();
    let kernel = gpu.kernel(&source, "main").unwrap();
    let call = kernel.call().bind("input", &input);
    let call = call.bind_mut("output", &mut output);
    call.threads(values.len() / 4).launch().unwrap();

    let mut wrong = Vec::new();
    for (at, found) in output.download().unwrap().into_iter().enumerate() {
        let (expression, expected) = CASES[at / 4 % CASES.len()];
        let x: f64 = values[at / 4 / CASES.len() * 4 + at % 4].into();
        let (found, expected): (f64, f64) = (found.into(), narrow(expected(x)).into());
        if found != expected {
            wrong.push(format!("{expression} of {x}: {found}, not {expected}"));
        }
    }
    assert!(wrong.is_empty(), "{ty}:\n{}", wrong.join("\n"));
}

fn assert_all_right() {
    each_device(|gpu| {
        assert_right(gpu, "f32", 24, |x| x as f32);
        if gpu.info().has(Feature::F64) {
            assert_right(gpu, "f64", 53, |x| x);
        }
        if gpu.info().has(Feature::F16) {
            assert_right(gpu, "f16", 11, f16::from_f64);
        }
    });
}

/// Mesa then takes the processor to have no AVX-512, and uses vectors of `bits`.
fn without_avx_512(bits: &str) {
    let prepare = |child: &mut std::process::Command| {
        child.env("GALLIUM_OVERRIDE_CPU_CAPS", "avx");
        child.env("LP_NATIVE_VECTOR_WIDTH", bits);
        true
    };
    in_child_process(prepare, assert_all_right);
}

#[test]
fn is_right_on_this_processor() {
    assert_all_right();
}

#[test]
fn is_right_where_the_processor_cannot_round_a_subgroup_of_f64() {
    without_avx_512("256");
}

#[test]
fn is_right_where_it_cannot_round_one_of_f32_either() {
    without_avx_512("512");
}
