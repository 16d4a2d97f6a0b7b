//! Random chains of float operations, on operands whose sizes are where a fast path has to give way.
//!
//! `ISOGPU_TEST_SEEDS` picks other kernels.

use std::fmt::Write;

use isogpu::{Backend, Device, Feature, Language, Translator};

use super::{F32, F64, Format, Random, run};
use crate::common::{announce, device_ids, skip};
use crate::portability::{complaint, has_checker};
use crate::random_kernels::{each_seed, seeds};

const ROWS: usize = 4096;

/// Each `$` is an operand. The second list has what a compiler would like to simplify.
const PLAIN: &[&str] = &[
    "$ + $",
    "$ - $",
    "$ * $",
    "$ * $ + $",
    "fma($, $, $)",
    "fma($, $, -$)",
    "$ / $",
    "sqrt(abs($))",
    "-$",
];
const TEMPTING: &[&str] = &[
    "($ + a) - a",
    "a * $ + a * $",
    "$ * b / b",
    "(a + $) - (a + $)",
    "$ * (c - c)",
    "$ / $ * $",
    "-($ - a) + 0",
    "$ * 1 + $ * 0",
    "min($, $)",
    "max($, $)",
    "floor($)",
    "round($)",
    "$ % $",
    "select($, $, ($ < a))",
    "inverseSqrt($)",
    "mix($, $, $)",
];
const ONLY_F32: &[&str] = &[
    "sin($)",
    "cos($)",
    "exp($)",
    "log($)",
    "pow($, $)",
    "atan2($, $)",
    "tanh($)",
    "quantizeToF16($)",
];
const CONSTANTS: &[&str] = &["0.1", "3", "0.5", "1e-5", "1e-20", "1e-37", "1e30"];

fn kernel(format: Format, random: &mut Random) -> String {
    let mut names = Vec::from(["a", "b", "c", "d"].map(str::to_owned));
    let mut body = String::new();
    for step in 0..random.between(4, 24) {
        let forms = match random.below(12) {
            0 if format == F32 => ONLY_F32,
            0..4 => TEMPTING,
            _ => PLAIN,
        };
        let mut parts = random.pick(forms).split('$');
        let mut text = parts.next().unwrap().to_owned();
        for (at, part) in parts.enumerate() {
            text += &match at > 0 && random.one_in(4) {
                true => format!("T({})", random.pick(CONSTANTS)),
                false => random.pick(&names),
            };
            text += part;
        }
        writeln!(body, "let v{step} = {text};").unwrap();
        names.push(format!("v{step}"));
    }
    for (name, last) in ["a", "b", "c", "d"].iter().zip(names.iter().rev()) {
        writeln!(body, "{name} = {last};").unwrap();
    }
    if random.one_in(3) {
        body = format!(
            "for (var round = 0u; round < id.x % 7u; round++) {{\n{}}}\n",
            body.replace("round(", "trunc(")
        );
    }
    format!(
        "{}@compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{
            let row = data[id.x];
            var a = number(row[0]); var b = number(row[1]); var c = number(row[2]); var d = number(row[3]);
            {body}data[id.x] = array(bits(a), bits(b), bits(c), bits(d));
        }}",
        format.prelude()
    )
}

fn difference(
    seed: u64,
    [cpu, gpu]: [&Device; 2],
    has_validator: bool,
) -> Option<(String, String)> {
    let mut random = Random(seed);
    let format = if seed % 4 == 3
        && [Feature::F64, Feature::Int64]
            .iter()
            .all(|&it| gpu.info().has(it))
    {
        F64
    } else {
        F32
    };
    let source = kernel(format, &mut random);
    let row = |_| {
        let shared = format.critical_exponent(&mut random);
        [(); 4].map(|()| {
            format.near(
                random.pick(&[shared, shared, format.bias()]),
                4,
                &mut random,
            )
        })
    };
    let rows: Vec<_> = (0..ROWS).map(row).collect();
    // A driver may crash on code that is not valid.
    let spirv = Translator::new(&source)
        .strict_float(true)
        .to(Language::Spirv)
        .unwrap();
    if let Some(complaint) = has_validator
        .then(|| complaint(Language::Spirv, &spirv))
        .flatten()
    {
        return Some((complaint, source));
    }
    let [expected, found] = [cpu, gpu].map(|device| run(device, &source, &rows));
    let at = (0..ROWS).find(|&at| found[at] != expected[at])?;
    Some((
        format!(
            "{:x?} gives {:x?}, not {:x?}",
            rows[at], found[at], expected[at]
        ),
        source,
    ))
}

#[test]
fn every_device_gives_the_bits_of_the_cpu() {
    let mut ids = device_ids().to_vec();
    ids.retain(|id| id.backend() != Backend::Cpu);
    if ids.is_empty() {
        return skip("there is only the CPU");
    }
    let (seeds, has_validator) = (seeds(0..8), has_checker(Language::Spirv));
    for id in ids {
        each_seed(&seeds, id, &|seed, devices| {
            difference(seed, devices, has_validator)
        });
        announce(format_args!(
            "{id} gives the CPU's bits on the float expressions {seeds:?}"
        ));
    }
}
