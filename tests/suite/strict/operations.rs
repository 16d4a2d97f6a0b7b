//! Each operation by itself, against the host's arithmetic.

use half::f16;
use isogpu::Feature;

use super::{F32, F64, Format, Random, run};
use crate::common::{each_device, skip};

const SAMPLES: usize = 1 << 14;

type Case = (&'static str, fn(u64, u64, u64) -> u64);

/// WGSL for a `vec2u`, and the same in Rust. The floats are `a`, `b` and `c`, and `x` has the bits of `a`.
macro_rules! cases {
    ($float:ty, |$a:ident, $b:ident, $c:ident, $x:ident, $bits:ident| $($wgsl:literal => $rust:expr,)*) => {
        [$(($wgsl, |$x: u64, b: u64, c: u64| {
            #[allow(unused_variables)]
            let ([$a, $b, $c], $bits) = (
                [$x, b, c].map(|it| <$float>::from_bits(it as _)),
                |it: $float| if it.is_nan() { u64::MAX >> (65 - 8 * size_of::<$float>()) } else { it.to_bits() as _ },
            );
            ($rust) as _
        })),*]
    };
}

macro_rules! of_both_widths {
    ($float:ty) => {
        cases!($float, |a, b, c, x, bits|
            "bits(a + b)" => bits(a + b),
            "bits(a - b)" => bits(a - b),
            "bits(a * b)" => bits(a * b),
            "bits(a / b)" => bits(a / b),
            "bits(sqrt(a))" => bits(a.sqrt()),
            "bits(fma(a, b, c))" => bits(a.mul_add(b, c)),
            "bits(fma(a, b, -(a * b)))" => bits(a.mul_add(b, -(a * b))),
            "bits(a * b - c)" => bits(a * b - c),
            "bits(a * 0.1 + 1e-37)" => bits(a * 0.1 + 1e-37),
            "bits(floor(a))" => bits(a.floor()),
            "bits(ceil(a))" => bits(a.ceil()),
            "bits(trunc(a))" => bits(a.trunc()),
            "bits(round(a))" => bits(a.round_ties_even()),
            "vec2u(u32(a < b) + 2 * u32(a <= b) + 4 * u32(a == b) + 8 * u32(a != b), 0)" =>
                u64::from(a < b) + 2 * u64::from(a <= b) + 4 * u64::from(a == b) + 8 * u64::from(a != b),
            "bits(T(x.x))" => bits(x as u32 as $float),
            "bits(T(i32(x.x)))" => bits(x as i32 as $float),
        )
    };
}

fn check(format: Format, needs: &[Feature], cases: &[Case]) {
    let mut random = Random(format.width.into());
    let row = |_| {
        let first = format.critical_exponent(&mut random);
        let second = if random.one_in(2) {
            first
        } else {
            format.critical_exponent(&mut random)
        };
        let [a, b] = [first, second].map(|middle| format.near(middle, 3, &mut random));
        let product = (first + second).saturating_sub(format.bias());
        let spread = random.pick(&[1, format.fraction + 3, 2 * format.fraction + 4]);
        [a, b, format.near(product, spread, &mut random), 0]
    };
    let rows: Vec<_> = (0..SAMPLES * cases.len()).map(row).collect();
    let arms = (cases.iter().enumerate())
        .map(|(at, case)| format!("case {at}u {{ data[id.x][3] = {}; }}\n", case.0));
    let source = format!(
        "{}@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{
            let x = data[id.x][0];
            let a = number(x); let b = number(data[id.x][1]); let c = number(data[id.x][2]);
            switch id.x / {SAMPLES}u {{ {} default {{}} }}
        }}",
        format.prelude(),
        arms.collect::<String>()
    );
    each_device(|gpu| {
        if !needs.iter().all(|&it| gpu.info().has(it)) {
            return skip(format_args!("{} lacks one of {needs:?}", gpu.info().id));
        }
        let results = run(gpu, &source, &rows);
        let wrong =
            (cases.iter().zip(results.chunks(SAMPLES))).filter_map(|((wgsl, exact), rows)| {
                let &[a, b, c, found] = rows
                    .iter()
                    .find(|&&[a, b, c, found]| found != exact(a, b, c))?;
                Some(format!(
                    "\n{wgsl} of {a:#x}, {b:#x}, {c:#x} is {found:#x}, not {:#x}",
                    exact(a, b, c)
                ))
            });
        let wrong: String = wrong.collect();
        assert!(wrong.is_empty(), "{wrong}");
    });
}

#[test]
fn f32_is_correctly_rounded() {
    check(F32, &[], &of_both_widths!(f32));
}

#[test]
fn f64_is_correctly_rounded() {
    check(F64, &[Feature::F64, Feature::Int64], &of_both_widths!(f64));
}

#[test]
fn conversions_of_f32_are_exact() {
    let cases: [Case; 4] = cases!(f32, |a, b, c, x, bits|
        "vec2u(u32(a), 0)" => (a as u32).min(0xffff_ff00),
        "vec2u(u32(i32(a)), 0)" => (a as i32).min(0x7fff_ff80) as u32,
        "vec2u(pack2x16float(vec2(a * 0x1p-10, 0)), 0)" =>
            if a.is_nan() { 0x7fff } else { f16::from_f32(a / 1024.0).to_bits() },
        "bits(unpack2x16float(x.x).x)" => bits(f16::from_bits(x as u16).to_f32()),
    );
    check(F32, &[], &cases);
}

#[test]
fn conversions_of_64_bits_are_exact() {
    let cases: [Case; 9] = cases!(f64, |a, b, c, x, bits|
        "bits(f64(f32(a)))" => bits((a as f32).into()),
        "bits(f64(f32(a * 0x1p-135)))" => bits(((a * 2f64.powi(-135)) as f32).into()),
        "vec2u(u32(a), u32(i32(a)))" => u64::from(a as u32) | u64::from(a as i32 as u32) << 32,
        "split(u64(a))" => (a as u64).min(!0x7ff),
        "split(u64(i64(a)))" => (a as i64).min(i64::MAX & !0x3ff),
        "bits(f64(joined(x)))" => bits(x as f64),
        "bits(f64(i64(joined(x))))" => bits(x as i64 as f64),
        "bits(f64(f32(joined(x))))" => bits((x as f32).into()),
        "bits(f64(f32(i64(joined(x)))))" => bits((x as i64 as f32).into()),
    );
    check(F64, &[Feature::F64, Feature::Int64], &cases);
}
