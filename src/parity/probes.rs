//! Measures the ways in which a device's arithmetic may lawfully differ from another's.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::report::{Record, Run, Subject};
use crate::error::Result;
use crate::io::{Array, Element};
use crate::shader::variation;
use crate::workload::case::Case;
use crate::workload::launch::{Extent, KernelSpec};

const LOOP_ROUNDS: f32 = 100_000.0;
const ARGUMENTS: usize = 256;

type Function = (&'static str, fn(f64) -> f64);

/// As `shaders/probes/functions.wgsl` has them.
const FUNCTIONS: [Function; 10] = [
    ("sin", libm::sin),
    ("cos", libm::cos),
    ("exp", |x| libm::exp(x / 16.0)),
    ("log", |x| libm::log(x + 2.0)),
    ("pow", |x| libm::pow(x, 2.5)),
    ("sqrt", libm::sqrt),
    ("inverseSqrt", |x| 1.0 / libm::sqrt(x)),
    ("tanh", |x| libm::tanh(x / 16.0)),
    ("atan", |x| libm::atan(x / 16.0)),
    ("tan", |x| libm::tan(x / 128.0)),
];

/// A function that is at least this good explains no difference.
const HARMLESS_ULPS: u64 = 2;

/// What could not be measured is left out.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Probes {
    /// Whether `a * b + c` is rounded once.
    pub contracts: Option<bool>,
    /// Whether `fma` is.
    pub fuses_fma: Option<bool>,
    pub flushes_subnormals: Option<bool>,
    /// Where a loop of 100,000 rounds stopped, if it did so early.
    pub loops_stop_at: Option<u32>,
    pub subgroup_size: Option<u32>,
    /// The largest error of each function, in ULPs.
    pub function_ulps: BTreeMap<String, u64>,
}

fn argument(index: usize) -> f32 {
    (index + 1) as f32 * (100.0 / ARGUMENTS as f32)
}

/// The cases whose runs [`Probes::read`] takes.
pub(super) fn cases() -> Result<[Case; 3]> {
    let case =
        |source: &str, threads, input: Option<(&str, &[f32])>, output: &str, shape: &[usize]| {
            let spec = KernelSpec {
                name: "probe.wgsl".to_owned(),
                source: source.to_owned(),
                ..KernelSpec::default()
            };
            let input = input.map(|(name, values)| {
                Array::from_slice(&[values.len()], values).map(|array| (name.to_owned(), array))
            });
            let inputs = input.into_iter().collect::<Result<_>>()?;
            let shapes = [(output.to_owned(), shape.to_vec())];
            Case::from_kernel(
                "probe",
                &spec,
                Extent::Threads([threads, 1, 1]),
                inputs,
                &[],
                &shapes,
            )
        };
    let (a, c) = (1.0 + 1.0 / 4096.0, -(1.0 + 1.0 / 2048.0));
    let operands = [a, a, c, a, a, c, 1e-40, 1.0, LOOP_ROUNDS];
    let arguments = Vec::from_iter((0..ARGUMENTS).map(argument));
    let arithmetic = include_str!("../../shaders/probes/arithmetic.wgsl");
    let functions = include_str!("../../shaders/probes/functions.wgsl");
    let subgroup = include_str!("../../shaders/probes/subgroup.wgsl");
    Ok([
        case(
            arithmetic,
            1,
            Some(("operands", &operands)),
            "answers",
            &[4],
        )?,
        case(
            functions,
            ARGUMENTS as u32,
            Some(("arguments", &arguments)),
            "results",
            &[ARGUMENTS],
        )?,
        case(subgroup, 128, None, "size", &[1])?,
    ])
}

impl Probes {
    pub(super) fn read([arithmetic, functions, subgroup]: [&Run; 3]) -> Self {
        fn values<T: Element>(run: &Run) -> &[T] {
            let array = run.reads.first().and_then(|read| read.values.as_ref());
            array.and_then(|it| it.as_slice().ok()).unwrap_or_default()
        }
        let mut probes = Self {
            subgroup_size: values(subgroup).first().copied(),
            ..Self::default()
        };
        if let &[contracted, fused, subnormal, sum] = values::<f32>(arithmetic) {
            probes.contracts = Some(contracted != 0.0);
            probes.fuses_fma = Some(fused != 0.0);
            probes.flushes_subnormals = Some(subnormal == 0.0);
            probes.loops_stop_at = (sum < LOOP_ROUNDS).then_some(sum as u32);
        }
        for (index, row) in values::<f32>(functions)
            .chunks_exact(FUNCTIONS.len())
            .enumerate()
        {
            for (&got, (name, exact)) in row.iter().zip(FUNCTIONS) {
                let exact = exact(argument(index).into());
                let unit = (exact as f32).abs().next_up() - (exact as f32).abs();
                let ulps = ((f64::from(got) - exact).abs() / f64::from(unit))
                    .min(1e18)
                    .ceil();
                let worst = probes.function_ulps.entry(name.to_owned()).or_default();
                *worst = (ulps as u64).max(*worst);
            }
        }
        probes
    }

    /// Each behaviour's name and value, for people.
    pub fn rows(&self) -> Vec<(String, String)> {
        let either = |flag: Option<bool>, yes: &str, no: &str| {
            flag.map(|flag| if flag { yes } else { no }.to_owned())
        };
        let loops = self.contracts.map(|_| match self.loops_stop_at {
            Some(rounds) => format!("stop after {rounds} rounds"),
            None => "run to their end".to_owned(),
        });
        let rows = [
            ("a * b + c", either(self.contracts, "fused", "not fused")),
            ("fma", either(self.fuses_fma, "fused", "not fused")),
            (
                "subnormals",
                either(self.flushes_subnormals, "flushed", "kept"),
            ),
            ("long loops", loops),
            ("subgroup size", self.subgroup_size.map(|it| it.to_string())),
        ];
        let functions = (self.function_ulps.iter())
            .map(|(name, ulps)| (format!("{name} error"), format!("{ulps} ULPs")));
        (rows
            .into_iter()
            .filter_map(|(name, value)| Some((name.to_owned(), value?))))
        .chain(functions)
        .collect()
    }
}

/// The probed things that a case's kernels mention. One that they do not is no suspect.
pub(super) fn uses(case: &Case) -> BTreeSet<String> {
    let sources = case.document.kernels.values().flat_map(|it| &it.source);
    let code = sources
        .flat_map(|it| it.lines())
        .filter_map(|it| it.split("//").next());
    let words = code.flat_map(|it| it.split(|c: char| !c.is_alphanumeric() && c != '_'));
    let is_cuda = case.has_cuda_kernel();
    let used = words.filter_map(|word| match word {
        "for" | "while" | "loop" => Some("loop"),
        "f32" | "f64" | "f16" => Some("float"),
        _ if (word.starts_with("vec") || word.starts_with("mat")) && word.ends_with(['f', 'h']) => {
            Some("float")
        }
        "fma" => Some("fma"),
        // PTX's spellings.
        "bra" if is_cuda => Some("loop"),
        "ex2" if is_cuda => Some("exp2"),
        "lg2" if is_cuda => Some("log2"),
        "rsqrt" if is_cuda => Some("inverseSqrt"),
        _ if word.contains("subgroup") => Some("subgroup"),
        _ => variation::FUNCTIONS
            .iter()
            .map(|it| it.0)
            .find(|&name| name == word),
    });
    used.map(str::to_owned).collect()
}

/// The behaviours of `ours` that could explain why it differs from `other`, or from the expected values.
pub(super) fn suspects(
    ours: &Subject,
    other: Option<&Subject>,
    record: &Record,
    is_float: bool,
) -> Vec<String> {
    let uses = &record.uses;
    let is_float = is_float && !uses.is_empty() || uses.contains("float");
    let worst = |name: &str| {
        let devices = std::iter::once(ours).chain(other);
        devices
            .filter_map(|it| it.probes.function_ulps.get(name).copied())
            .max()
    };
    let matters = |name: &str, value: &str| match name {
        "a * b + c" => is_float,
        "fma" => uses.contains("fma"),
        "subnormals" => is_float && (other.is_some() || value == "flushed"),
        "long loops" => uses.contains("loop") && (other.is_some() || value.starts_with("stop")),
        "subgroup size" => uses.contains("subgroup"),
        _ => (name.strip_suffix(" error"))
            .is_some_and(|it| uses.contains(it) && worst(it) > Some(HARMLESS_ULPS)),
    };
    let theirs = BTreeMap::from_iter(other.iter().flat_map(|it| it.probes.rows()));
    let rows = ours
        .probes
        .rows()
        .into_iter()
        .filter(|(name, value)| matters(name, value) && !record.ruled_out.contains(name));
    rows.filter_map(|(name, value)| {
        let own = format!("{name}: {value} on {}", ours.label);
        match other.zip(theirs.get(&name)) {
            Some((_, theirs)) if *theirs == value => None,
            Some((other, theirs)) => Some(format!("{own}, {theirs} on {}", other.label)),
            None => Some(own),
        }
    })
    .collect()
}
