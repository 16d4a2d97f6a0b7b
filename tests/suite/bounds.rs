//! Indices out of bounds, in every kind of memory, under each policy.

use isogpu::{Device, Error, ErrorKind, Feature, KernelBuilder, Profile, Result};

use crate::common::{each_device, each_device_with};

/// The line that a case's body stands on.
const BODY_LINE: i128 = 16;
const UNTOUCHED: u32 = 99;

/// A kernel that runs `body` with the index `i`. `data` holds 1 to 4, and `out` one word.
fn source(body: &str) -> String {
    format!(
        "struct Table {{ rows: array<vec4u, 2> }}
        struct Counted {{ count: u32, items: array<atomic<u32>> }}
        @group(0) @binding(0) var<uniform> i: u32;
        @group(0) @binding(1) var<storage, read_write> out: u32;
        @group(0) @binding(2) var<storage, read_write> data: array<u32>;
        @group(0) @binding(3) var<storage, read_write> counted: Counted;
        @group(0) @binding(4) var<uniform> table: Table;
        var<workgroup> tile: array<u32, 4>;
        var<workgroup> counters: array<atomic<u32>, 4>;
        var<private> own: array<u32, 4> = array(1, 2, 3, 4);
        const PRIMES = array(array(2u, 3u), array(5u, 7u), array(11u, 13u), array(17u, 19u));
        fn swap(p: ptr<function, u32>, to: u32) -> u32 {{ *p = to; workgroupBarrier(); return *p; }}
        fn bump(p: ptr<private, u32>) -> u32 {{ *p += 1u; return *p; }}
        fn pass_on(p: ptr<function, array<u32, 2>>) -> u32 {{ return swap(&p[1], 7u); }}
        @compute @workgroup_size(1) fn main() {{
            {body}
        }}"
    )
}

/// Returns `out`, and checks that a failed access has changed no buffer.
fn run(builder: KernelBuilder, gpu: &Device, index: u32) -> Result<u32> {
    let mut out = gpu.upload(&[UNTOUCHED])?;
    // The kernel sees four words, so a store that got through would land in the fifth or the last.
    let mut data = gpu.upload(&[1u32, 2, 3, 4, 5, 6])?;
    let mut counted = gpu.upload(&[0u32, 1, 2, 3, 4])?;
    let kernel = builder.name("case.wgsl").build()?;
    (kernel.call().uniform("i", index))
        .uniform("table", [1u32, 2, 3, 4, 5, 6, 7, 8])
        .bind_mut("out", &mut out)
        .bind_mut("data", &mut *data.view_mut(..4)?)
        .bind_mut("counted", &mut counted)
        .threads(1)
        .launch()?;
    let out = out.download()?[0];
    if index > 3 {
        assert_eq!(data.download()?, [1, 2, 3, 4, 5, 6]);
        assert_eq!(counted.download()?, [0, 1, 2, 3, 4]);
    }
    Ok(out)
}

/// A body, the variable that it overruns when `i` is 4, and `out` when `i` is 3 and when it is 4.
const CASES: &[(&str, &str, u32, u32)] = &[
    ("out = data[i];", "data", 4, 0),
    ("data[i] = 7u; out = data[3];", "data", 7, 4),
    ("data[i] += 7u; out = data[3];", "data", 11, 4),
    (
        "out = atomicAdd(&counted.items[i], 5u);",
        "counted.items",
        4,
        0,
    ),
    (
        "atomicStore(&counted.items[i], 5u); out = atomicLoad(&counted.items[3]);",
        "counted.items",
        5,
        4,
    ),
    (
        "out = u32(atomicCompareExchangeWeak(&counted.items[i], 9u, 1u).old_value);",
        "counted.items",
        4,
        0,
    ),
    ("out = table.rows[1][i];", "table.rows[1]", 8, 0),
    ("tile[i] = 7u; out = tile[0] + tile[3];", "tile", 7, 0),
    (
        "tile = array(1, 2, 3, 4); out = workgroupUniformLoad(&tile[i]);",
        "tile",
        4,
        0,
    ),
    (
        "atomicMax(&counters[i], 7u); out = atomicLoad(&counters[0]) + atomicLoad(&counters[3]);",
        "counters",
        7,
        0,
    ),
    ("own[i] = 7u; out = own[0] + own[3];", "own", 8, 5),
    ("var local = own; out = local[i];", "local", 4, 0),
    ("let copy = own; out = copy[i];", "copy", 4, 0),
    ("out = PRIMES[i][1];", "PRIMES", 19, 0),
    (
        "let row = PRIMES[i]; out = row[0] + row[1];",
        "PRIMES",
        36,
        0,
    ),
    (
        "var v = vec4u(1, 2, 3, 4); v[i] = 7u; out = v.x + v.w;",
        "v",
        8,
        5,
    ),
    ("let v = table.rows[0]; out = v[i];", "v", 4, 0),
    (
        "var m = mat4x2f(); m[i].y = 7.0; out = u32(m[0].y + m[3].y);",
        "m",
        7,
        0,
    ),
    (
        "let m = mat4x2f(1, 2, 3, 4, 5, 6, 7, f32(i)); out = u32(m[i].x);",
        "m",
        7,
        0,
    ),
    (
        "var local = own; out = swap(&local[i], 7u) + local[0];",
        "local",
        8,
        1,
    ),
    ("out = bump(&own[i]) + own[0] + own[3];", "own", 11, 5),
    (
        "var grid = PRIMES; out = pass_on(&grid[i]) + grid[0][1];",
        "grid",
        10,
        3,
    ),
];

#[track_caller]
fn assert_blames(error: &Error, variable: &str, index: i128, length: i128) {
    assert_eq!(error.kind(), ErrorKind::OutOfBounds, "{error}");
    assert_eq!(error.text("variable"), Some(variable), "{error}");
    assert_eq!(error.number("index"), Some(index), "{error}");
    assert_eq!(error.number("length"), Some(length), "{error}");
}

#[test]
fn each_kind_of_access_is_reported_with_its_line_and_index() {
    each_device(|gpu| {
        for &(body, variable, in_bounds, _) in CASES {
            let source = source(body);
            let run = |index| run(gpu.kernel_builder(&source), gpu, index);
            let error = run(4).expect_err(body);
            assert_blames(&error, variable, 4, 4);
            assert_eq!(error.text("file"), Some("case.wgsl"));
            assert_eq!(error.number("line"), Some(BODY_LINE), "{body}");
            assert_eq!(run(3), Ok(in_bounds), "{body}");
        }
    });
}

#[test]
fn ignored_loads_give_zero_and_ignored_stores_are_dropped() {
    each_device(|gpu| {
        for &(body, _, in_bounds, out_of_bounds) in CASES {
            let source = source(body);
            let run = |index| {
                run(
                    gpu.kernel_builder(&source).ignore_out_of_bounds(),
                    gpu,
                    index,
                )
            };
            assert_eq!(run(3), Ok(in_bounds), "{body}");
            // A multiple of 2^30 elements wraps to a byte offset of zero.
            for index in [4, 5, 1 << 30, u32::MAX] {
                assert_eq!(run(index), Ok(out_of_bounds), "{body} at {index}");
            }
        }
    });
}

#[test]
fn unchecked_kernels_give_the_same_results_in_bounds() {
    each_device(|gpu| {
        for &(body, _, in_bounds, _) in CASES {
            let source = source(body);
            // SAFETY: every array of the cases has an element 3.
            let builder = unsafe { gpu.kernel_builder(&source).unchecked() };
            assert_eq!(run(builder, gpu, 3), Ok(in_bounds), "{body}");
        }
    });
}

#[test]
fn the_report_gives_the_index_as_the_kernel_computed_it() {
    each_device(|gpu| {
        let mut cases = vec![
            ("data[4]", 4),
            ("data[3u - i]", u32::MAX.into()),
            ("data[3 - i32(i)]", -1),
            ("data[data[i] + 9u]", 4),
        ];
        if gpu.info().has(Feature::Int64) {
            cases.push(("data[u64(i) << 32u]", 4 << 32));
            cases.push(("data[1li - (i64(i) << 32u)]", 1 - (4 << 32)));
        }
        if gpu.info().has(Feature::Int16) {
            cases.push(("data[i16(3 - i32(i))]", -1));
        }
        for (access, index) in cases {
            let source = source(&format!("out = {access};"));
            let error = run(gpu.kernel_builder(&source), gpu, 4).expect_err(access);
            assert_blames(&error, "data", index, 4);
        }
    });
}

#[test]
fn of_two_indices_the_one_at_fault_is_named() {
    each_device(|gpu| {
        let source = source("out = table.rows[i / 8u][i % 8u];");
        let run = |index| run(gpu.kernel_builder(&source), gpu, index).unwrap_err();
        assert_blames(&run(8 + 5), "table.rows[]", 5, 4);
        assert_blames(&run(16 + 1), "table.rows", 2, 2);
        assert_blames(&run(24 + 5), "table.rows", 3, 2);
    });
}

#[test]
fn an_access_that_never_happens_is_no_error() {
    each_device(|gpu| {
        for body in [
            "if i < 4u && data[i] > 0u { out = 1u; }",
            "let p = &data[i]; if i < 4u { out = *p; }",
            "for (var k = i; k < 4u; k++) { out = data[k]; }",
        ] {
            let source = source(body);
            assert_eq!(
                run(gpu.kernel_builder(&source), gpu, 4),
                Ok(UNTOUCHED),
                "{body}"
            );
        }
    });
}

#[test]
fn the_report_names_the_thread_however_it_ends_and_however_the_grid_is_split() {
    let source = "
        struct Ids { @builtin(local_invocation_index) local: u32, @builtin(workgroup_id) group: vec3u }
        @group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @compute @workgroup_size(2) fn main(ids: Ids) {
            if ids.group.y == 65537u && ids.local == 1u {
                loop { data[7] = 1u; return; }
            }
        }";
    each_device_with(
        |builder| builder.like(Profile::load("webgpu").unwrap()),
        |gpu| {
            let mut data = gpu.alloc::<u32>(7).unwrap();
            let kernel = gpu.kernel(source, "main").unwrap();
            let call = kernel.call().bind_mut("data", &mut data);
            call.workgroups([1, 65_540]).launch().unwrap();
            let error = gpu.sync().unwrap_err();
            assert!(error.message().contains("thread (1, 65537, 0)"), "{error}");
        },
    );
}

#[test]
fn a_view_at_any_offset_has_its_own_length_and_bounds() {
    let source = "
        @group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @compute @workgroup_size(8) fn main(@builtin(global_invocation_id) id: vec3u) {
            data[i32(id.x) - 1] = arrayLength(&data);
        }";
    each_device(|gpu| {
        let builder = || gpu.kernel_builder(source);
        let (ignoring, reporting) = (builder().ignore_out_of_bounds(), builder());
        let (ignoring, reporting) = (ignoring.build().unwrap(), reporting.build().unwrap());
        for (view, expected) in [(1..4, [0, 3, 3, 3, 0, 0]), (2..2, [0; 6])] {
            let mut data = gpu.alloc::<u32>(6).unwrap();
            let mut part = data.view_mut(view.clone()).unwrap();
            ignoring
                .call()
                .bind_mut("data", &mut part)
                .threads(8)
                .launch()
                .unwrap();
            assert_eq!(data.download().unwrap(), expected);

            let mut part = data.view_mut(view.clone()).unwrap();
            reporting
                .call()
                .bind_mut("data", &mut part)
                .threads(8)
                .launch()
                .unwrap();
            assert_eq!(
                gpu.sync().unwrap_err().number("length"),
                Some(view.len() as i128)
            );
        }
    });
}
