//! The default verdict: rounding passes, and nothing else does.
//!
//! Expected values stand in for a second device wherever the test should not depend on a driver's habits.

use serde_json::json;

use super::{check_on_cpu, folder_with, this_isogpu};
use crate::common::{device_ids, run_with_numpy, skip};
use crate::run_command::Outcome;

/// Launches `body` on thread `i` of `threads`, with `x` and `y` declared by `buffers`, and reads `y`.
fn case(buffers: [&str; 2], y_type: &str, threads: u32, body: &str, read: &str) -> String {
    let [x, y] = buffers;
    format!(
        "steps = [{{ launch = 'k', threads = {threads}, bind = {{ x = 'x', y = 'y' }} }}, {{ read = 'y' {read} }}]
         buffers.x = {{ type = 'f32', {x} }}
         buffers.y = {{ {y} }}
         kernels.k.source = '''
             struct Particle {{ mass: f32, id: u32 }}
             @group(0) @binding(0) var<storage, read> x: array<f32>;
             @group(0) @binding(1) var<storage, read_write> y: array<{y_type}>;
             @compute @workgroup_size({}) fn k(@builtin(global_invocation_id) id: vec3u) {{ let i = id.x; {body} }}'''",
        threads.min(64)
    )
}

/// One thread writes `y[0]`, of `y_type`, which is expected to be `expected`.
fn expecting(x: &str, y_type: &str, body: &str, expected: &str) -> Outcome {
    let buffers = [
        &*format!("values = {x}"),
        &format!("type = '{y_type}', shape = 1"),
    ];
    check_on_cpu(&case(
        buffers,
        y_type,
        1,
        body,
        &format!(", expect.fill = {expected}"),
    ))
}

fn everywhere(case: &str) -> Outcome {
    folder_with(&[("c.toml", case)]).check_everywhere(&format!("c.toml --remote {}", this_isogpu()))
}

#[test]
fn no_element_is_excused_by_its_neighbours_or_by_many_launches() {
    let buffers = [
        "values = [5]",
        "type = 'f32', values = [1e30, 1e30, 1e30, 0]",
    ];
    let text = case(
        buffers,
        "f32",
        1,
        "y[3] = x[0] * 2.0;",
        ", expect.values = [1e30, 1e30, 1e30, 10.001]",
    );
    let launch = "{ launch = 'k', threads = 1, bind = { x = 'x', y = 'y' } }";
    let often = text.replace(launch, &format!("{{ repeat = 200, steps = [{launch}] }}"));
    for text in [text, often] {
        check_on_cpu(&text).fails().says("[3] 10.0 against 10.001");
    }
}

#[test]
fn each_member_of_a_struct_is_judged_in_its_own_type() {
    let particles = |expected: &str| {
        let buffers = ["values = [0.1, 3]", "type = 'f64', shape = [2, 2]"];
        let body = "y[i] = Particle(x[i], 1000000000u + i);";
        check_on_cpu(&case(
            buffers,
            "Particle",
            2,
            body,
            &format!(", expect.values = {expected}"),
        ))
    };
    particles("[[0.1, 1000000000], [3.0000005, 1000000001]]").succeeds();
    let wrong_id = particles("[[0.1, 1000000000], [3, 1000000002]]").fails();
    wrong_id.says("[1].id 1000000001 against 1000000002");
    particles("[[0.1, 1000000000], [3.001, 1000000001]]")
        .fails()
        .says("[1].mass 3.0 against 3.001");
}

#[test]
fn rounding_passes_however_the_work_magnifies_it() {
    let wide = [
        "shape = 1024, generate = 'uniform', low = -80, high = 80",
        "type = 'f32', shape = 1024",
    ];
    everywhere(&case(
        wide,
        "f32",
        1024,
        "y[i] = exp(-x[i] * x[i]) + exp(x[i] - 170.0);",
        "",
    ))
    .succeeds();
    everywhere(&case(
        wide,
        "f32",
        1024,
        "y[i] = sin(x[i] * 0.3) - cos(x[i]);",
        "",
    ))
    .succeeds();
    let sum = [
        "shape = 16384, generate = 'normal'",
        "type = 'f32', shape = 1",
    ];
    everywhere(&case(
        sum,
        "atomic<f32>",
        16384,
        "atomicAdd(&y[0], x[i]);",
        "",
    ))
    .succeeds();

    let pairs = [
        "values = [0.01]",
        "type = 'c64', shape = 256, generate = 'normal'",
    ];
    let phase = "let v = y[i]; y[i] = v * cos(dot(v, v) * x[0]);";
    everywhere(
        &case(pairs, "vec2f", 256, phase, "").replace("steps = [", "steps = [{ fft = 'y' },"),
    )
    .succeeds();

    // 1.1 * 1.1 - 1.2 keeps five digits. The first is what a fused multiply-add gives.
    let cancelling =
        |expected| expecting("[1.1, 1.2]", "f32", "y[0] = x[0] * x[0] - x[1];", expected);
    let outcome = cancelling("0.010000004768").succeeds();
    assert!(
        outcome.results(0)[0]["summary"]
            .as_str()
            .unwrap()
            .ends_with("rounding")
    );
    cancelling("0.01001").fails();
}

#[test]
fn a_result_with_no_good_digits_is_never_ok() {
    let chaos =
        "var v = x[0]; for (var k = 0; k < 200; k++) { v = 3.9 * v * (1.0 - v); } y[0] = v;";
    let outcome = expecting("[0.3]", "f32", chaos, "0.5").fails();
    assert_eq!(outcome.results(0)[0]["summary"], "no good digits");
    assert!(
        outcome
            .findings("cause")
            .starts_with("rounding, which this work magnifies")
    );
}

#[test]
fn each_cause_is_named_by_reproducing_it() {
    let two_sum =
        "let a = x[0]; let b = x[1]; let s = a + b; let v = s - a; y[0] = (a - (s - v)) + (b - v);";
    let is_nan = "y[0] = u32((bitcast<u32>(x[0] - x[0]) & 0x7fffffffu) > 0x7f800000u);";
    for (x, y_type, body, other, cause) in [
        (
            "[16777216, 0.75]",
            "f32",
            two_sum,
            "0",
            "reassociation, which cancels",
        ),
        (
            "[inf]",
            "u32",
            is_nan,
            "0",
            "reassociation that takes every value to be finite",
        ),
        (
            "[nan]",
            "i32",
            "y[0] = i32(x[0]);",
            "-2147483648",
            "NaN to integer",
        ),
        (
            "[0, 0]",
            "i32",
            "y[0] = i32(1000.0 * atan2(x[0], x[1]));",
            "2356",
            "`atan2` at",
        ),
        (
            "[-3, 2]",
            "f32",
            "y[0] = sqrt(x[0]) * x[1];",
            "0",
            "`sqrt` at",
        ),
    ] {
        let outcome = expecting(x, y_type, body, other).fails();
        assert!(
            outcome.findings("cause").starts_with(cause),
            "{}",
            outcome.json["cases"]
        );
        let unreachable = expecting(x, y_type, body, "77").fails();
        assert_eq!(unreachable.findings("cause"), "", "{body}");
    }
}

#[test]
fn a_functions_error_is_named_with_strict_mode_as_the_remedy() {
    let buffers = [
        "shape = 64, generate = 'uniform'",
        "type = 'i32', shape = 64",
    ];
    let outcome = everywhere(&case(
        buffers,
        "i32",
        64,
        "y[i] = i32(asin(x[i]) * 1e5);",
        "",
    ));
    if outcome.status == 0 {
        return skip("every device has an accurate `asin`");
    }
    assert!(
        outcome.findings("cause").contains("the error of `asin`"),
        "{}",
        outcome.json["cases"]
    );
    assert!(outcome.findings("remedy").starts_with("strict mode"));
}

#[test]
fn what_the_work_cannot_touch_is_no_suspect() {
    let nine = "for (var k = 0u; k < u32(x[0]); k++) { y[0] += 1.0; }";
    let buffers = ["values = [9]", "type = 'f32', shape = 1"];
    let no_kernel =
        "steps = [{ read = 'x', expect.fill = 2 }]\nbuffers.x = { type = 'f32', values = [1] }";
    for text in [
        &case(buffers, "f32", 1, nine, ", expect.fill = 10"),
        no_kernel,
    ] {
        assert_eq!(everywhere(text).fails().findings("suspect"), "");
    }
}

#[test]
fn a_difference_is_shown_by_axis_and_a_nan_has_no_distance() {
    let outcome = check_on_cpu(
        "steps = [{ read = 'x', expect.values = [[1, 2, 3], [4, 5, 6]] }]
         buffers.x = { type = 'f32', values = [[1, 2, 3], [4, nan, 6]] }",
    );
    let outcome = outcome.fails();
    outcome.says("(1 with a NaN or an infinity; ");
    outcome.says("[1, 1] NaN against 5.0");
    assert!(outcome.results(0)[0]["reads"][0]["distance"]["relative_l2"].is_null());
}

#[test]
fn a_stated_tolerance_holds_for_integers() {
    let within = |distance| {
        check_on_cpu(&format!(
            "steps = [{{ read = 'x', expect.values = [7, 12], tolerance.absolute = {distance} }}]
             buffers.x = {{ type = 'u8', values = [8, 10] }}"
        ))
    };
    within(2).succeeds();
    within(1).fails().says("1 of 2 elements differ");
}

#[test]
fn each_line_of_a_transform_is_judged_on_its_own() {
    let transform = |values: &str, read: &str| {
        format!(
            "steps = [{{ fft = 'x', into = 'y' }}, {{ read = 'y' {read} }}]
             buffers = {{ x = {{ type = 'f32', values = {values} }}, y = {{ type = 'c64', shape = [2, 2] }} }}"
        )
    };
    everywhere(&transform("[[1, inf, 3], [4, 5, 6]]", "")).succeeds();
    let expect = |first: &str, last: &str| {
        format!(", expect.values = [[[{first}, 0], [{first}, 0]], [[1, 0], [{last}, 0]]]")
    };
    for first in ["1e30", "inf"] {
        let values = format!("[[{first}, 0, 0], [1, 0, 0]]");
        check_on_cpu(&transform(&values, &expect(first, "1"))).succeeds();
        check_on_cpu(&transform(&values, &expect(first, "1.001")))
            .fails()
            .says("[1, 1]");
    }
}

#[test]
fn a_strict_transform_in_a_case_has_the_same_bits_everywhere() {
    let input =
        Vec::from_iter((0..24).map(|at| isogpu::Complex::new((at * at % 17) as f32 / 7.0, 0.3)));
    let cpu = isogpu::Device::open("cpu").unwrap();
    let mut signal = cpu.upload(&input).unwrap();
    let fft = cpu.fft::<f32>(&[24]).strict_float(true).plan().unwrap();
    fft.forward(&mut signal).unwrap();
    let [input, output] = [input, signal.download().unwrap()]
        .map(|values| Vec::from_iter(values.iter().map(|z| [z.re, z.im].map(f64::from))));
    let text = &format!(
        "buffers.x = {{ type = 'c64', shape = 24, values = {input:?} }}
         steps = [{{ fft = 'x', strict_float = true }}, {{ read = 'x', expect.values = {output:?}, tolerance = {{}} }}]"
    );
    everywhere(text).succeeds();
}

#[test]
fn a_long_prime_transform_of_a_signal_with_a_mean_keeps_its_accuracy() {
    for (dtype, len) in [
        ("c128", 65537),
        ("c128", 2 * 12289),
        ("f64", 2 * 12289),
        ("f64", 12289),
    ] {
        let bins = if dtype == "f64" { len / 2 + 1 } else { len };
        let text = format!(
            "buffers.x = {{ type = '{dtype}', shape = {len}, generate = 'uniform', low = 0 }}
             buffers.y = {{ type = 'c128', shape = {bins} }}
             steps = [
                 {{ fft = 'x', into = 'y' }}, {{ read = 'y', tolerance.relative = 2e-15 }},
                 {{ fft = 'y', into = 'x', inverse = true }}, {{ read = 'x', tolerance.relative = 4e-15 }},
             ]"
        );
        check_on_cpu(&text).succeeds();
    }
}

#[test]
fn a_race_fails_a_case_whose_values_agree() {
    let buffers = ["values = [1]", "type = 'f32', shape = 1"];
    let folder = folder_with(&[(
        "c.toml",
        &case(buffers, "f32", 64, "y[0] = x[0];", ", expect.fill = 1"),
    )]);
    folder
        .call("check c.toml --device cpu --no-sanitize")
        .succeeds();
    let outcome = folder
        .call("check c.toml --device cpu --sanitize-for 60 --save a.report")
        .fails();
    assert_eq!(outcome.statuses(0), ["race"]);
    assert!(
        outcome
            .findings("race-detector")
            .contains("data race on byte 0 of `y`")
    );
    assert_eq!(
        outcome.json["cases"][0]["races"]["budget_seconds"],
        json!(60.0)
    );
    assert_eq!(
        folder.call("compare a.report a.report").fails().statuses(0),
        ["race"; 2]
    );

    let hurried = folder
        .call("check c.toml --device cpu --sanitize-for 0.001")
        .succeeds();
    assert!(
        hurried
            .findings("race-detector")
            .contains("did not finish within its budget")
    );
}

#[test]
fn reports_keep_the_spread_and_match_an_edited_kernel_by_name() {
    let buffers = [
        "shape = 256, generate = 'uniform', low = 1, high = 2",
        "type = 'f32', shape = 256",
    ];
    let folder = folder_with(&[]);
    for (name, formula) in [
        ("first", "x[i] * x[i] * 0.1 - x[i] * 0.09"),
        ("factored", "(x[i] - 0.9) * 0.1 * x[i]"),
        ("wrong", "(x[i] - 0.9001) * 0.1 * x[i]"),
    ] {
        folder.write(
            "c.toml",
            case(buffers, "f32", 256, &format!("y[i] = {formula};"), ""),
        );
        folder
            .call(&format!("check c.toml --device cpu --save {name}.report"))
            .succeeds();
    }
    let unmatched = folder.call("compare first.report factored.report").fails();
    assert!(
        unmatched.json["unmatched"][0]
            .as_str()
            .unwrap()
            .contains("--by-name")
    );
    let outcome = folder
        .call("compare first.report factored.report --by-name")
        .succeeds();
    assert!(outcome.results(0)[1]["reads"][0]["distance"]["within_spread"].as_u64() > Some(0));
    folder
        .call("compare first.report wrong.report --by-name")
        .fails();
}

#[test]
fn random_kernels_are_judged_rightly() {
    let others = device_ids()
        .iter()
        .map(ToString::to_string)
        .filter(|id| id != "cpu");
    let devices = Vec::from_iter(others.map(|id| format!("--device={id}")));
    if devices.is_empty() {
        return skip("there is only the CPU");
    }
    let arguments = Vec::from_iter(devices.iter().map(String::as_str).chain(["--kernels=12"]));
    run_with_numpy(include_str!("../../../benches/verdicts.py"), &arguments);
}
