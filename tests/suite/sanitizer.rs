//! The CPU's search for data races and missed barriers.

use isogpu::{Device, Error, ErrorKind, Result};
use serde_json::{Value, json};

use crate::builtins::kernel::try_run;

/// Runs two workgroups of 64 threads. The lines of `body` are numbered from 2.
fn sanitize(body: &str) -> Result<Vec<u32>> {
    let source = format!(
        "enable f16; @group(0) @binding(0) var<storage, read_write> data: array<u32>; \
        var<workgroup> tile: array<u32, 64>; var<workgroup> pairs: array<vec2u, 64>; \
        var<workgroup> halves: array<f16, 64>; var<workgroup> count: atomic<u32>; \
        @compute @workgroup_size(64) \
        fn main(@builtin(global_invocation_id) global: vec3u, @builtin(local_invocation_index) id: u32) {{ \
            let own = &data[global.x]; *own += 0;
            {body}
        }}"
    );
    let cpu = Device::builder().device("cpu".parse()?).sanitize(true);
    try_run(&cpu.open()?, &source, 2, &[0; 128])
}

/// The line and the thread of each party.
fn parties(error: &Error) -> Value {
    let fields = serde_json::to_value(error).unwrap();
    let party = |line: &str, thread: &str| json!([fields[line], fields[thread][0]]);
    json!([party("line", "thread"), party("other_line", "other_thread")])
}

#[track_caller]
fn assert_race(body: &str, variable: &str, expected: [[u32; 2]; 2]) {
    let error = sanitize(body).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DataRace, "{error}");
    assert_eq!(error.text("variable"), Some(variable), "{error}");
    assert_eq!(parties(&error), json!(expected), "{error}");
}

#[test]
fn a_race_is_told_with_both_lines_and_both_threads() {
    let error = sanitize("tile[id] = id;\n*own = tile[63 - id];").unwrap_err();
    assert_eq!(
        error.message(),
        "data race on byte 252 of `tile` in kernel `main`: thread (63, 0, 0) writes it at kernel.wgsl:2, \
         and thread (0, 0, 0) reads it at kernel.wgsl:3, with no `workgroupBarrier` between"
    );
    assert_eq!(parties(&error), json!([[2, 63], [3, 0]]));
}

#[test]
fn a_race_poisons_what_the_launch_wrote_and_leaves_the_device_usable() {
    let source = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @compute @workgroup_size(1) fn main() { data[0] += 1; }";
    let cpu = Device::builder().device("cpu".parse().unwrap());
    let cpu = cpu.sanitize(true).open().unwrap();
    let (kernel, mut data) = (
        cpu.kernel(source, "main").unwrap(),
        cpu.alloc::<u32>(1).unwrap(),
    );
    let race = kernel
        .call()
        .bind_mut("data", &mut data)
        .threads(2)
        .launch();
    assert_eq!(race.unwrap_err().kind(), ErrorKind::DataRace);
    assert_eq!(data.download().unwrap_err().kind(), ErrorKind::DataRace);
    assert_eq!(try_run(&cpu, source, 1, &[5]), Ok(vec![6]));
}

#[test]
fn races_in_workgroup_memory_are_found() {
    assert_race("tile[id / 2] = 1;", "tile", [[2, 0], [2, 1]]);
    assert_race(
        "*own = tile[id ^ 1];\ntile[id] = 1;",
        "tile",
        [[2, 1], [3, 0]],
    );
    // The writer is also the first reader, and then the last.
    assert_race(
        "*own = tile[0];\nif id == 0 { tile[0] = 1; }",
        "tile",
        [[2, 32], [3, 0]],
    );
    assert_race(
        "*own = tile[0];\nif id == 63 { tile[0] = 1; }",
        "tile",
        [[2, 0], [3, 63]],
    );
    assert_race(
        "pairs[id] = vec2(id);\n*own = pairs[id ^ 1].y;",
        "pairs",
        [[2, 1], [3, 0]],
    );
    let wrong_barrier = "tile[id] = 1; storageBarrier();\n*own = tile[id ^ 1];";
    assert_race(wrong_barrier, "tile", [[2, 1], [3, 0]]);
    let other_subgroup = "tile[id] = 1; subgroupBarrier();\n*own = tile[id ^ 32];";
    assert_race(other_subgroup, "tile", [[2, 32], [3, 0]]);
    let next_turn =
        "for (var i = 0u; i < 2; i++) { tile[id] = i; workgroupBarrier();\n*own += tile[id ^ 1]; }";
    assert_race(next_turn, "tile", [[3, 1], [2, 0]]);
}

#[test]
fn races_in_storage_are_found_within_and_between_workgroups() {
    let wrong_barrier = "workgroupBarrier(); tile[id] = data[global.x ^ 1];";
    assert_race(wrong_barrier, "data", [[1, 1], [2, 0]]);
    let barrier_does_not_reach = "storageBarrier(); if global.x == 70 { tile[0] = data[5]; }";
    assert_race(barrier_does_not_reach, "data", [[1, 5], [2, 70]]);
    assert_race(
        "if global.x == 5 { *own = data[70]; }",
        "data",
        [[2, 5], [1, 70]],
    );
}

#[test]
fn a_missed_barrier_is_told_with_where_the_other_thread_went() {
    let ends = json!([[3, 0], [null, 40]]);
    let cases = [
        ("if id >= 40 { return; }\nworkgroupBarrier();", ends.clone()),
        (
            "for (var i = id; i < 104; i += 64) {\nstorageBarrier(); }",
            ends,
        ),
        (
            "if global.x != 67 { workgroupBarrier(); }\nelse { workgroupBarrier(); }",
            json!([[2, 64], [3, 67]]),
        ),
    ];
    for (body, expected) in cases {
        let error = sanitize(body).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::DivergentBarrier, "{error}");
        assert_eq!(parties(&error), expected, "{error}");
    }
}

#[test]
fn correct_kernels_pass_and_give_their_results() {
    let bodies = [
        "tile[id] = id; workgroupBarrier(); *own = tile[id ^ 1];",
        "tile[id] = id; subgroupBarrier(); *own = tile[id ^ 1];",
        "*own = id; storageBarrier(); let other = data[global.x ^ 1]; storageBarrier(); *own = other;",
        "pairs[id].x = id; pairs[id ^ 1].y = id; workgroupBarrier(); *own = pairs[id].y;",
        "halves[id] = f16(id); workgroupBarrier(); *own = u32(halves[id ^ 1]);",
        "atomicAdd(&count, 1u); workgroupBarrier(); *own = (id + atomicLoad(&count) - 64) ^ 1;",
        "if id == 9 { tile[0] = 1; } *own = id ^ workgroupUniformLoad(&tile[0]); tile[id] = 0;",
        "if id < 64 { workgroupBarrier(); } *own = id ^ 1; if id > 3 { return; } tile[id] = tile[63];",
    ];
    let expected: Vec<_> = (0..128).map(|id| (id % 64) ^ 1).collect();
    for body in bodies {
        assert_eq!(sanitize(body), Ok(expected.clone()), "{body}");
    }
}
