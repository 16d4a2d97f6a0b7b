//! The language itself: what valid kernels compute, and what the others are told.

mod modules;
pub mod tint;

use isogpu::{Backend, ErrorKind, Feature, Language, Translator};

use crate::builtins::kernel::{each_device_that_has, run, try_run};
use crate::common::each_device;

const DATA: &str = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;";

/// Has `declarations` on its first line, and `body` on its third.
fn kernel(declarations: &str, body: &str) -> String {
    format!("{declarations}\n{DATA} @compute @workgroup_size(1) fn main() {{\n{body}\n}}")
}

fn rows(text: &str) -> impl Iterator<Item = &str> {
    (text.lines()).filter(|line| !line.is_empty() && !line.starts_with('#'))
}

struct Answer {
    title: &'static str,
    source: String,
    before: Vec<u32>,
    after: Vec<u32>,
    features: Vec<Feature>,
}

fn answers() -> Vec<Answer> {
    let kernels = include_str!("answers.txt").split("\n== ").skip(1);
    let answer = |text: &'static str| {
        let (heading, lines) = text.split_once('\n').unwrap();
        let mut fields = heading.split(" | ");
        let title = fields.next().unwrap();
        let mut words = || fields.next().unwrap_or_default().split_whitespace();
        let (declarations, body): (Vec<_>, Vec<_>) =
            rows(lines).partition(|it| it.starts_with('|'));
        let declarations: String = declarations.iter().map(|it| &it[1..]).collect();
        Answer {
            title,
            source: kernel(&declarations, &body.join("\n")),
            before: words().map(|it| it.parse().unwrap()).collect(),
            after: words().map(|it| it.parse().unwrap()).collect(),
            features: words()
                .map(|it| serde_json::from_value(it.into()).unwrap())
                .collect(),
        }
    };
    kernels.map(answer).collect()
}

struct Refused {
    says: &'static str,
    source: String,
    line: i128,
    is_invalid_wgsl: bool,
}

fn refusals() -> Vec<Refused> {
    let refused = |row: &'static str| {
        let [says, declarations, body] = row.split('|').map(str::trim).collect::<Vec<_>>()[..]
        else {
            panic!("{row}");
        };
        Refused {
            says: says.trim_start_matches('!'),
            source: kernel(declarations, body),
            line: if body.is_empty() { 1 } else { 3 },
            is_invalid_wgsl: !says.starts_with('!'),
        }
    };
    rows(include_str!("refusals.txt")).map(refused).collect()
}

#[test]
fn valid_kernels_give_the_specifications_answers() {
    let answers = answers();
    let mut needs: Vec<_> = answers.iter().map(|it| &it.features).collect();
    needs.sort();
    needs.dedup();
    for features in needs {
        each_device_that_has(features, |gpu| {
            let chosen = answers.iter().filter(|it| it.features == *features);
            let wrong = chosen.filter_map(|it| match try_run(gpu, &it.source, 1, &it.before) {
                Ok(found) if found == it.after => None,
                found => Some(format!("{}: {found:?}\n", it.title)),
            });
            let wrong: String = wrong.collect();
            assert!(wrong.is_empty(), "{wrong}");
        });
    }
}

#[test]
fn a_refusal_has_a_line_and_speaks_of_wgsl() {
    let wrong = refusals().into_iter().filter_map(|row| {
        match Translator::new(&row.source).to(Language::Spirv) {
            Err(error)
                if error.kind() == ErrorKind::InvalidKernel
                    && error.number("line") == Some(row.line)
                    && error.message().contains(row.says) =>
            {
                None
            }
            found => Some(format!("not \"{}\": {:?}\n", row.says, found.err())),
        }
    });
    let wrong: String = wrong.collect();
    assert!(wrong.is_empty(), "{wrong}");
}

#[test]
fn a_refusal_of_the_whole_entry_point_has_a_line() {
    let immediates = kernel(
        "var<immediate> a: u32; var<immediate> b: u32;",
        "data[0] = a + b;",
    );
    let wide = kernel("", "").replace("size(1)", "size(1, 100000)");
    for (source, line, says) in [
        (immediates, 1, "only one `var<immediate>`"),
        (wide, 2, "a workgroup's size is 100000"),
    ] {
        let error = Translator::new(&source).interface().unwrap_err();
        assert_eq!(error.number("line"), Some(line), "{error}");
        assert!(error.message().contains(says), "{error}");
    }
}

#[test]
fn the_advice_for_a_uniform_array_works() {
    let source = |space| {
        kernel(
            &format!("@group(0) @binding(1) var<{space}> u: array<u32, 4>;"),
            "data[0] = u[1];",
        )
    };
    let error = Translator::new(&source("uniform"))
        .to(Language::Spirv)
        .unwrap_err();
    assert_eq!(error.number("line"), Some(1));
    assert!(
        error
            .message()
            .contains("4 bytes apart, not a multiple of 16; `var<storage>`"),
        "{error}"
    );
    Translator::new(&source("storage"))
        .to(Language::Spirv)
        .unwrap();
}

#[test]
fn a_members_alignment_counts_in_the_struct_around_its_own() {
    let source = "struct Inner { @align(32) value: u32 } struct Outer { first: u32, inner: Inner }
        @group(0) @binding(0) var<storage, read_write> data: Outer;
        @compute @workgroup_size(1) fn main() { data.inner.value = 1u; }";
    each_device(|gpu| {
        assert_eq!(
            run(gpu, source, 1, &[0; 16]).iter().position(|&it| it == 1),
            Some(8)
        )
    });
}

#[test]
fn one_thread_of_each_subgroup_is_elected_among_those_that_ask() {
    let source = format!(
        "enable subgroups; {DATA} @compute @workgroup_size(4) fn main(@builtin(subgroup_invocation_id) lane: u32) {{
            if lane > 1u {{ data[lane] = u32(subgroupElect()); }}
        }}"
    );
    each_device_that_has(&[Feature::Subgroups], |gpu| {
        assert_eq!(run(gpu, &source, 1, &[7; 4]), [7, 7, 1, 0])
    });
}

#[test]
fn a_workgroup_of_two_dimensions_has_lanes() {
    let source = format!(
        "enable subgroups; {DATA}
        struct Ids {{ @builtin(subgroup_invocation_id) lane: u32, @builtin(local_invocation_index) at: u32 }}
        @compute @workgroup_size(32, 2) fn main(ids: Ids) {{
            data[ids.at] = u32(subgroupShuffle(ids.at, ids.lane) == ids.at);
        }}"
    );
    each_device_that_has(&[Feature::Subgroups], |gpu| {
        assert_eq!(run(gpu, &source, 1, &[0; 64]), [1; 64])
    });
}

#[test]
fn a_pointer_argument_that_is_out_of_bounds_is_reported_where_it_was_made() {
    let source = kernel(
        "fn set_one(p: ptr<storage, u32, read_write>) { *p = 1u; }",
        "set_one(&data[0]);\nset_one(&data[data[1]]);",
    );
    each_device(|gpu| {
        let error = try_run(gpu, &source, 1, &[0, 9]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfBounds);
        assert_eq!(
            (error.number("line"), error.number("index")),
            (Some(4), Some(9))
        );
    });
}

#[test]
fn a_constant_table_can_be_long() {
    let source = |length: u32, body| {
        let triples: String = (0..length).map(|it| format!("{},", 3 * it)).collect();
        kernel(&format!("const TRIPLES = array({triples});"), body)
    };
    let reads = "data[0] = u32(TRIPLES[data[0]]);";
    each_device(|gpu| {
        let length = 70_000;
        let source = source(length, reads);
        assert_eq!(run(gpu, &source, 1, &[length - 1]), [3 * (length - 1)]);
        let error = try_run(gpu, &source, 1, &[length]).unwrap_err();
        assert_eq!(error.number("length"), Some(length.into()));
    });
    let copied = source(4097, "var copy = TRIPLES; data[0] = u32(copy[data[0]]);");
    each_device(|gpu| {
        if !matches!(gpu.info().id.backend(), Backend::Cuda | Backend::Cpu) {
            let error = try_run(gpu, &copied, 1, &[0]).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::LimitExceeded, "{error}");
        }
    });
    let copied = source(65_533, "var copy = TRIPLES; data[0] = u32(copy[data[0]]);");
    let error = Translator::new(&copied).to(Language::Spirv).unwrap_err();
    assert_eq!(error.number("limit"), Some(65_532), "{error}");
}

#[test]
fn a_constant_table_can_hold_any_type() {
    let entries: String = (0..3000)
        .map(|it| {
            format!(
                "Entry({}, vec3(0, -{it}, 1), mat2x2f(0, 0, {it}.5, 0), array(1, {it})),",
                it % 3 == 0
            )
        })
        .collect();
    let declarations = format!(
        "struct Entry {{ on: bool, at: vec3i, turn: mat2x2f, pair: array<u32, 2> }} \
         const ENTRIES = array({entries}); const NONE = array<vec2u, 5000>(); \
         fn second(pair: array<u32, 2>) -> u32 {{ return pair[1]; }}"
    );
    let body = "let i = data[0]; let one = i32(data[1]); let all = ENTRIES; let entry = all[i];
        data[0] = u32(entry.on) + 2 * u32(ENTRIES[i + 1].on);
        data[1] = u32(-ENTRIES[i].at[one]);
        data[2] = u32(2 * (entry.turn * vec2f(0, 1)).x + ENTRIES[i].turn[one][0] - 0.5);
        data[3] = second(ENTRIES[i].pair) + NONE[i].y;
        var copy = ENTRIES[i - 1]; copy.pair[one] += 10; data[4] = copy.pair[1];";
    each_device(|gpu| {
        let found = run(gpu, &kernel(&declarations, body), 1, &[2997, 1, 0, 0, 0]);
        assert_eq!(found, [1, 2997, 3 * 2997 + 1, 2997, 3006]);
    });

    for (feature, enable, ty) in [
        (Feature::F16, "enable f16;", "f16"),
        (Feature::F64, "", "f64"),
        (Feature::Int64, "", "i64"),
    ] {
        let numbers: String = (0..101).map(|it| format!("-{it},")).collect();
        let tables = format!(
            "{enable} const ODD = array<i32, 101>({numbers}); const WIDE = array<{ty}, 101>({numbers});"
        );
        let source = kernel(
            &tables,
            "data[0] = u32(-i32(WIDE[data[0]]) - ODD[data[0]]);",
        );
        each_device_that_has(&[feature], |gpu| {
            assert_eq!(run(gpu, &source, 1, &[99]), [198])
        });
    }
}

#[test]
fn blocks_nest_as_deep_as_the_specification_asks() {
    let body = format!("{}data[0] = 1u;{}", "{".repeat(126), "}".repeat(126));
    each_device(|gpu| assert_eq!(run(gpu, &kernel("", &body), 1, &[0]), [1]));
}

#[test]
fn constants_that_keep_doubling_are_refused() {
    let doubling: String = (1..60)
        .map(|it| format!("const a{it} = array(a{0}, a{0});", it - 1))
        .collect();
    let source = kernel(&format!("const a0 = 1; {doubling}"), "");
    let error = Translator::new(&source).to(Language::Spirv).unwrap_err();
    assert!(error.message().contains("the size of one value"), "{error}");
    assert_eq!(error.number("line"), Some(1));
}
