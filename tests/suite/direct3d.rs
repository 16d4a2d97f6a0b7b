//! Kernels that have to be rewritten for FXC, and the choice between it and DXC.

use isogpu::{Backend, Device, ErrorKind, Language, ShaderCompiler, Translator};

use crate::common::{device_ids, each_device, in_child_process, skip};

/// Each statement runs with `i` = 1 and `j` = 2, and the expression must then be 7.
const STORES: &[(&str, &str)] = &[
    ("v[i % 4] = 7;", "v.y + v.x + v.z + v.w"),
    ("v[i32(j)] += 7;", "v.z + v.y"),
    ("own[j] = 7;", "own.z + own.x"),
    ("ours[i] = 7;", "ours.y + ours.z"),
    ("list[j][i] = 7;", "list[2].y + list[2].x + list[1].y"),
    ("m[j] = vec3f(3, 4, 0);", "u32(m[2].x + m[2].y + m[1].x)"),
    ("m[1][j] = 7;", "u32(m[1].z + m[2].y)"),
    ("m[j].y = 7;", "u32(m[2].y + m[1].z)"),
    ("m[i][j] = 7;", "u32(m[1].z + m[2].y + m[1].y)"),
    ("s.v[j] = 7;", "s.v.z + s.v.y"),
    ("s.m[i][i] = 7;", "u32(s.m[1].y + s.m[0].y + s.m[1].x)"),
    ("put(&v, j);", "v.z + v.x"),
    ("s.a[j] = 7;", "s.a[2] + s.a[i]"),
    ("kept.all[i].a[j] = 7;", "kept.all[1].a[2] + kept.all[0].a[j]"),
    ("push(&s, j);", "s.a[j] + s.a[0]"),
    ("s.a[j] = 3; add(&s.a[j], 4);", "s.a[2] + s.a[1]"),
    ("lift(&m[i]);", "u32(m[1].z + m[2].z)"),
    (
        "for (var k = 0u; k < 7 * i; k++) { v[k % 4] += 1; }",
        "2 * v.x + v.y + v.w",
    ),
    // Neighbours in the order of a butterfly's results, and then some that are stored twice and read on the way.
    (
        "let at = (data[3] + 8) % 64; tile[at] = i; tile[at + 4] = j; tile[at + 1] = i + j; tile[at + 5] = i * 4;
        tile[at + 2] = j + 3; tile[at + 6] = j * 3; tile[at + 3] = j * 9; tile[at + 7] = j * 4; workgroupBarrier();",
        "tile[i + 7] + tile[j + 12]",
    ),
    (
        "let at = data[3] % 64; tile[at + 1] = i; tile[at] = j; tile[at + 1] = 5; tile[at + 2] = tile[i] + tile[at];",
        "tile[j]",
    ),
    // The bounds pass needs a zero of an alias, and one of its type.
    ("v.x = u32(halves[i]) + data[j + 1];", "v.x + 2"),
];

fn source(statement: &str, result: &str) -> String {
    format!(
        "alias Word = u32;
        struct S {{ v: vec3u, m: mat2x2f, a: array<u32, 5> }}
        struct Outer {{ all: array<S, 2> }}
        @group(0) @binding(0) var<storage, read_write> data: array<u32>;
        var<private> halves: array<Word, 2> = array(0, 5);
        var<private> own: vec4u;
        var<private> kept: Outer;
        var<workgroup> ours: vec4u;
        var<workgroup> tile: array<u32, 100>;
        fn put(to: ptr<function, vec4u>, at: u32) {{ (*to)[at] = 7; }}
        fn push(to: ptr<function, S>, at: u32) {{ to.a[at] = 7; }}
        fn add(to: ptr<function, u32>, more: u32) {{ *to += more; }}
        fn lift(column: ptr<function, vec3f>) {{ column.z = 7; }}
        @compute @workgroup_size(1) fn main() {{
            let i = data[1]; let j = data[2];
            var v: vec4u; var m: mat3x3f; var s: S; var list: array<vec2u, 3>;
            {statement}
            data[0] = {result};
        }}"
    )
}

#[test]
fn a_store_reaches_the_component_that_a_variable_names() {
    for (statement, result) in STORES {
        let source = source(statement, result);
        crate::compilers::save_hlsl(&Translator::new(&source).to(Language::Hlsl).unwrap());
        each_device(|gpu| {
            let mut data = gpu.upload(&[0u32, 1, 2, 0]).unwrap();
            let kernel = gpu.kernel(&source, "main").unwrap();
            kernel
                .call()
                .bind_mut("data", &mut data)
                .threads(1)
                .launch()
                .unwrap();
            assert_eq!(data.download().unwrap()[0], 7, "{statement}");
        });
    }
}

/// Runs `body` in a process that has `WGPU_DX12_COMPILER` set to `value`.
fn with_compiler(value: &str, body: impl FnOnce()) {
    let prepare = |child: &mut std::process::Command| {
        child.env("WGPU_DX12_COMPILER", value);
        let has_dx12 = device_ids().iter().any(|id| id.backend() == Backend::Dx12);
        if !has_dx12 {
            skip("there is no DX12 device");
        }
        has_dx12
    };
    in_child_process(prepare, body);
}

#[test]
fn fxc_is_used_if_it_is_asked_for() {
    with_compiler("FXC", || {
        let compiler = Device::open("dx12").unwrap().info().compiler;
        assert_eq!(compiler, Some(ShaderCompiler::Fxc));
    });
}

#[test]
fn a_dxc_that_cannot_serve_is_not_taken_for_a_missing_driver() {
    with_compiler("no-such-library.dll", || {
        let error = Device::open("dx12").unwrap_err();
        assert_eq!(error.kind(), ErrorKind::NoDevice);
        assert!(error.message().contains("asks for DXC"), "{error}");
    });
}

#[test]
fn a_static_dxc_that_is_not_there_is_no_panic() {
    with_compiler("staticdxc", || {
        assert!(Device::open("dx12").unwrap().info().compiler.is_some());
    });
}
