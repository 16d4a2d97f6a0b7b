//! What `check` says when devices differ, and how it hunts and shrinks.

use serde_json::{Value, json};

use super::{check_on_cpu, folder_with, this_isogpu};
use crate::common::{device_ids, skip};
use crate::run_command::Outcome;

/// Evaluates `expression` of the floats `x`, and may expect a value.
fn arithmetic(expression: &str, x: &str, expect: &str) -> String {
    format!(
        "steps = [{{ launch = 'k', threads = 1, bind = {{ x = 'x', y = 'y' }} }}, {{ read = 'y' {expect} }}]
         buffers.x = {{ type = 'f32', values = {x} }}
         buffers.y = {{ type = 'f32', shape = 1 }}
         kernels.k.source = '''
             @group(0) @binding(0) var<storage, read> x: array<f32>;
             @group(0) @binding(1) var<storage, read_write> y: f32;
             fn count() -> f32 {{ var sum = 0.0; for (var i = 0u; i < u32(x[0]); i++) {{ sum += x[1]; }} return sum; }}
             @compute @workgroup_size(1) fn k() {{ y = {expression}; }}'''"
    )
}

const NEAR_ONE: &str = "[1.000244140625, 1.000244140625, 1.00048828125]";

fn probes<'a>(outcome: &'a Outcome, name: &str) -> Vec<&'a Value> {
    let devices = outcome.json["devices"].as_array().unwrap();
    devices.iter().map(|it| &it["probes"][name]).collect()
}

/// The devices differ exactly if their probes do, and then the behaviour is named as the cause.
fn is_put_down_to(case: &str, probe: &str, cause: &str) {
    if device_ids().len() < 2 {
        return skip("there is only one device");
    }
    let outcome = folder_with(&[("c.toml", case)]).check_everywhere("c.toml");
    let behaviours = probes(&outcome, probe);
    if behaviours.iter().any(|it| it.is_null()) {
        return skip(format_args!("a device has no `{probe}`"));
    }
    if behaviours.iter().all(|it| *it == behaviours[0]) {
        outcome.succeeds();
        return skip(format_args!("the devices are alike in `{probe}`"));
    }
    let outcome = outcome.fails();
    assert!(
        outcome.findings("cause").starts_with(&format!("{cause}:")),
        "{}",
        outcome.json["cases"][0]
    );
    assert_eq!(outcome.findings("suspect"), "");
}

#[test]
fn fused_multiply_add_is_named_as_the_cause() {
    // In the probe's own form, since a driver need not fuse every such expression.
    let with_negated = "[1.000244140625, 1.000244140625, -1.00048828125]";
    is_put_down_to(
        &arithmetic("x[0] * x[1] + x[2]", with_negated, ""),
        "contracts",
        "fused multiply-add",
    );
    is_put_down_to(
        &arithmetic("fma(x[0], x[1], -x[2])", NEAR_ONE, ""),
        "fuses_fma",
        "fused multiply-add",
    );
}

#[test]
fn flushed_subnormals_are_named_as_the_cause() {
    let case = arithmetic("x[0] * x[1]", "[1e-40, 1.0]", "");
    is_put_down_to(&case, "flushes_subnormals", "flushed subnormals");
}

#[test]
fn the_subgroup_size_is_named_as_the_cause() {
    let case = "
        steps = [{ launch = 'k', threads = 128, bind.sums = 'sums' }, { read = 'sums' }]
        buffers.sums = { type = 'u32', shape = 128, fill = 1 }
        kernels.k.source = '''
            @group(0) @binding(0) var<storage, read_write> sums: array<u32>;
            @compute @workgroup_size(128) fn k(@builtin(local_invocation_index) i: u32) { sums[i] = subgroupAdd(sums[i]); }'''";
    is_put_down_to(case, "subgroup_size", "subgroup size");
}

#[test]
fn a_cause_has_to_reproduce_both_sides() {
    let expecting = |value| {
        check_on_cpu(&arithmetic(
            "x[0] * x[1] - x[2]",
            NEAR_ONE,
            &format!(", expect.fill = {value}"),
        ))
    };
    let unreachable = expecting("0.5").fails();
    assert_eq!(unreachable.findings("cause"), "");
    assert!(unreachable.findings("suspect").contains("a * b + c"));
    let other = if *probes(&unreachable, "contracts")[0] == true {
        "0"
    } else {
        "5.9604645e-8"
    };
    assert!(
        expecting(other)
            .fails()
            .findings("cause")
            .starts_with("fused multiply-add:")
    );
}

#[test]
fn a_driver_that_stops_a_loop_early_is_exposed() {
    let case = arithmetic("count()", "[100000, 1]", ", expect.fill = 100000");
    let outcome = folder_with(&[("c.toml", &case)]).check_everywhere("c.toml");
    for (status, stop) in outcome
        .statuses(0)
        .into_iter()
        .zip(probes(&outcome, "loops_stop_at"))
    {
        assert_eq!(status, if stop.is_null() { "passed" } else { "differs" });
        assert!(
            stop.is_null()
                || outcome
                    .findings("suspect")
                    .contains("long loops: stop after")
        );
    }
}

#[test]
fn a_difference_shows_its_count_and_worst_elements() {
    let outcome = check_on_cpu(
        "steps = [{ read = 'x', expect.values = [1, 2.0000005, 3, 5], tolerance.ulps = 1 }]
         buffers.x = { type = 'f32', values = [1, 2, 3, 4] }",
    );
    let outcome = outcome.fails();
    outcome.says("step 1 (read x), against the expected values: 2 of 4 elements differ");
    let worst = &outcome.results(0)[0]["reads"][0]["distance"]["worst"];
    assert_eq!(
        worst[0],
        json!({ "index": 3, "got": "4.0", "expected": "5.0", "ulps": 1 << 21 })
    );
    assert_eq!(worst[1]["ulps"], 2);
}

/// It claims to multiply by one, and does so except to a 13.
const UNLUCKY: &str = "
    steps = [
        { sort = 'other' },
        { read = 'other' },
        { repeat = 5, steps = [
            { launch = 'k', threads = 'n', bind.data = 'data', reference = { multiply = 'data', by = 'one' } },
        ] },
        { copy = 'data', into = 'result' },
        { read = 'result' },
    ]
    sizes.n = [50, 60]
    [buffers]
    data = { type = 'f32', shape = 'n', generate = 'uniform', low = 0, high = 400 }
    result = { type = 'f32', shape = 'n' }
    one = { type = 'f32', values = [1] }
    other = { type = 'u32', shape = 300, generate = 'bits' }
    [kernels.k]
    source = '''
        @group(0) @binding(0) var<storage, read_write> data: array<f32>;
        @compute @workgroup_size(1) fn k(@builtin(global_invocation_id) id: vec3u) {
            if floor(data[id.x]) == 13.0 { data[id.x] = 0.0; }
        }'''";

#[test]
fn a_rare_failure_is_hunted_traced_and_shrunk() {
    let folder = folder_with(&[("rare.toml", UNLUCKY)]);
    folder.call("check rare.toml --device cpu").succeeds();
    let hunt = folder
        .call("check rare.toml --device cpu --repeat 100 --shrink --save r.report")
        .fails();
    assert!(
        !String::from_utf8_lossy(&std::fs::read(folder.path("r.report")).unwrap())
            .contains(".toml")
    );
    let seed = hunt.json["cases"][0]["seed"].as_u64().unwrap();
    assert_eq!(hunt.json["cases"][0]["seeds_tried"], seed + 1);
    folder
        .call(&format!("check rare.toml --device cpu --seed {seed}"))
        .fails();
    assert!(
        hunt.findings("first-step")
            .contains("after step 3.1 (launch k) in round 1")
    );

    let command = hunt.findings("reproduce");
    assert_eq!(command, "isogpu check rare.shrunk.toml --device cpu");
    let again = folder.call(&command["isogpu".len()..]).fails();
    let distance = &again.results(0)[0]["reads"][0]["distance"];
    assert_eq!(
        distance["worst"][0]["index"].as_u64().unwrap() + 1,
        distance["elements"]
    );
    let shrunk = std::fs::read_to_string(folder.path("rare.shrunk.toml")).unwrap();
    assert!(
        !shrunk.contains("other") && shrunk.contains("repeat = 1\n"),
        "{shrunk}"
    );
}

#[test]
fn a_kernel_is_checked_with_no_set_up_and_shrinks_to_a_case() {
    let folder = folder_with(&[(
        "k.wgsl",
        "@group(0) @binding(0) var<storage, read> at: array<u32>;
         @group(0) @binding(1) var<storage, read_write> out: array<u32>;
         @group(0) @binding(2) var<uniform> n: u32;
         const TABLE = array(10u, 20u, 30u);
         @compute @workgroup_size(64) fn k(@builtin(global_invocation_id) id: vec3u) {
             if id.x < n { out[id.x] = TABLE[at[id.x]]; }
         }",
    )]);
    let mut indices = vec![1u32; 1000];
    folder.save("at.npy", &[1000], &indices);
    let options = "k.wgsl --threads 1000 --set n=1000 --in at=at.npy";
    let outcome = folder
        .check_everywhere(&format!(
            "{options} --remote {} --out out=out.csv",
            this_isogpu()
        ))
        .succeeds();
    assert!(outcome.statuses(0).iter().all(|&it| it == "passed"));
    assert_eq!(
        std::fs::read_to_string(folder.path("out.csv")).unwrap(),
        "20\n".repeat(1000)
    );

    indices[6] = 3;
    folder.save("at.npy", &[1000], &indices);
    folder
        .call(&format!("check {options} --device cpu --shrink"))
        .fails()
        .says("k.wgsl:6");
    let shrunk = std::fs::read_to_string(folder.path("k.shrunk.toml")).unwrap();
    assert!(
        shrunk.contains("values = [1, 1, 1, 1, 1, 1, 3]"),
        "{shrunk}"
    );
    folder
        .call("check k.shrunk.toml --device cpu")
        .fails()
        .says("out-of-bounds");
    folder
        .call("check k.shrunk.toml --threads 5")
        .is_refused("invalid-argument", ".wgsl");
}

#[test]
fn shrinking_keeps_the_fault_and_the_kernels_file() {
    let kernel = |bins: &str| {
        format!(
            "@group(0) @binding(0) var<storage, read> x: array<f32>;
             @group(0) @binding(1) var<storage, read_write> bins: array<atomic<u32>>;
             @group(0) @binding(2) var<storage, read_write> seen: array<atomic<u32>>;
             @compute @workgroup_size(1) fn count(@builtin(global_invocation_id) id: vec3u) {{
                 atomicAdd(&bins[u32(x[id.x] * {bins})], 1u);
                 atomicAdd(&seen[17], 1u);
             }}"
        )
    };
    let case = "
        sizes.n = 300
        steps = [{ launch = 'k', threads = 'n', bind = { x = 'x', bins = 'bins', seen = 'seen' } }, { read = 'bins' }]
        kernels.k.file = 'histogram.wgsl'
        [buffers]
        x = { type = 'f32', shape = 'n', generate = 'uniform', low = 0 }
        bins = { type = 'u32', shape = 64 }
        seen = { type = 'u32', shape = 20 }";
    let folder = folder_with(&[]);
    std::fs::create_dir(folder.path("cases")).unwrap();
    folder.write("cases/c.toml", case);
    folder.write("cases/histogram.wgsl", kernel("66.0"));
    folder.call("check cases --device cpu --shrink").fails();
    let shrunk = std::fs::read_to_string(folder.path("c.shrunk.toml")).unwrap();
    assert!(!shrunk.contains("n = 300"), "{shrunk}");
    let again = folder.call("check c.shrunk.toml --device cpu").fails();
    again.says("histogram.wgsl:5");

    folder.write("cases/histogram.wgsl", kernel("64.0"));
    let mended = folder.call("check c.shrunk.toml --device cpu");
    assert_eq!(mended.statuses(0), ["not-compared"], "{}", mended.remarks);
}

#[test]
fn a_kernels_tolerance_ignores_its_size_and_can_be_set() {
    let folder = folder_with(&[(
        "k.wgsl",
        "@group(0) @binding(0) var<storage, read_write> floats: array<f32>;
         @group(0) @binding(1) var<storage, read_write> whole: u32;
         @compute @workgroup_size(1) fn k() { floats[0] = 1.0; whole = 1u; }",
    )]);
    for (options, tolerance) in [
        ("", json!({ "ulps": 4 })),
        ("--shape floats=65536", json!({ "ulps": 4 })),
        ("--strict-float", json!({})),
        ("--tolerance exact", json!({})),
        (
            "--tolerance ulps=2,absolute=1e-6",
            json!({ "ulps": 2, "absolute": 1e-6 }),
        ),
    ] {
        let outcome = folder
            .call(&format!(
                "check k.wgsl --threads 1 --device cpu --save r {options}"
            ))
            .succeeds();
        let reads = &outcome.results(0)[0]["reads"];
        assert_eq!(
            (&reads[0]["tolerance"], &reads[1]["tolerance"]),
            (&tolerance, &json!({}))
        );
    }
    folder
        .call("check k.wgsl --threads 1 --tolerance ulp=2")
        .is_refused("invalid-argument", "`ulp`");
}

#[test]
fn a_race_is_found_behind_a_wrong_result() {
    let outcome = check_on_cpu(
        "steps = [{ launch = 'k', threads = 64, bind.total = 'total' }, { read = 'total', expect.fill = 64 }]
         buffers.total = { type = 'u32', shape = 1 }
         kernels.k.source = '''
             @group(0) @binding(0) var<storage, read_write> total: u32;
             @compute @workgroup_size(64) fn k() { let old = total; storageBarrier(); total = old + 1u; }'''",
    );
    assert!(
        outcome
            .fails()
            .findings("race-detector")
            .contains("data-race")
    );
}

#[test]
fn a_device_that_disagrees_with_itself_is_non_deterministic() {
    if std::thread::available_parallelism().unwrap().get() < 2 {
        return skip("one core runs workgroups in one order");
    }
    let outcome = check_on_cpu(
        "steps = [
             { launch = 'k', workgroups = 2000, bind = { next = 'next', turns = 'turns' } },
             { read = 'turns', expect.fill = 0 },
         ]
         buffers = { next = { type = 'u32', shape = 1 }, turns = { type = 'u32', shape = 128_000 } }
         kernels.k.source = '''
             @group(0) @binding(0) var<storage, read_write> next: atomic<u32>;
             @group(0) @binding(1) var<storage, read_write> turns: array<u32>;
             @compute @workgroup_size(64) fn k(@builtin(global_invocation_id) id: vec3u) {
                 for (var i = 0; i < 50; i++) { turns[id.x] = atomicAdd(&next, 1u); }
             }'''",
    );
    let outcome = outcome.fails();
    assert!(
        outcome
            .findings("non-deterministic")
            .contains("cpu disagrees with itself")
    );
    assert!(outcome.findings("race-detector").contains("no data race"));
}
