//! Kernels that have to be rewritten for HLSL, and the choice between FXC and DXC.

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
    // naga keeps a struct's matrix of two rows as separate columns.
    ("s.m = mat2x2f(0, 3, 4, 0);", "u32(s.m[0].y + s.m[1].x)"),
    ("s.m[i] = vec2f(3, 4);", "u32(s.m[1].x + s.m[1].y + s.m[0].x)"),
    ("kept.all[i].m = mat2x2f(0, 3, 4, 0);", "u32(kept.all[1].m[0].y + kept.all[1].m[i].x)"),
    ("kept.turns[i] = mat2x2f(0, 3, 4, 0);", "u32(kept.turns[1][0].y + kept.turns[1][i].x)"),
    ("kept.turns[1][i] = vec2f(3, 4);", "u32(kept.turns[1][1].x + kept.turns[i][1].y)"),
    ("theirs.m = mat2x2f(0, 3, 4, 0);", "u32(theirs.m[0].y + theirs.m[1].x)"),
    ("turn(&s.m);", "u32(s.m[0].y + s.m[1].x)"),
    // The bounds pass needs a zero of an alias, and one of its type.
    ("v.x = u32(halves[i]) + data[j + 1];", "v.x + 2"),
];

fn source(functions: &str, statement: &str, result: &str) -> String {
    format!(
        "alias Word = u32;
        struct S {{ v: vec3u, m: mat2x2f, a: array<u32, 5> }}
        struct Outer {{ all: array<S, 2>, turns: array<mat2x2f, 2> }}
        @group(0) @binding(0) var<storage, read_write> data: array<u32>;
        var<private> halves: array<Word, 2> = array(0, 5);
        var<private> own: vec4u;
        var<private> kept: Outer;
        var<workgroup> ours: vec4u;
        var<workgroup> theirs: S;
        var<workgroup> tile: array<u32, 100>;
        fn put(to: ptr<function, vec4u>, at: u32) {{ (*to)[at] = 7; }}
        fn push(to: ptr<function, S>, at: u32) {{ to.a[at] = 7; }}
        fn add(to: ptr<function, u32>, more: u32) {{ *to += more; }}
        fn lift(column: ptr<function, vec3f>) {{ column.z = 7; }}
        fn turn(m: ptr<function, mat2x2f>) {{ *m = mat2x2f(0, 3, 4, 0); }}
        {functions}
        @compute @workgroup_size(1) fn main() {{
            let i = data[1]; let j = data[2];
            var v: vec4u; var m: mat3x3f; var s: S; var list: array<vec2u, 3>;
            {statement}
            data[0] = {result};
        }}"
    )
}

fn gives_seven(functions: &str, statement: &str, result: &str) {
    let source = source(functions, statement, result);
    crate::compilers::save_hlsl(&Translator::new(&source).to(Language::Hlsl).unwrap());
    each_device(|gpu| {
        let mut data = gpu.upload(&[0u32, 1, 2, 0]).unwrap();
        let kernel = gpu.kernel(&source, "main").unwrap();
        let call = kernel.call().bind_mut("data", &mut data);
        call.threads(1).launch().unwrap();
        assert_eq!(
            data.download().unwrap()[0],
            7,
            "{functions} {statement} {result}"
        );
    });
}

#[test]
fn a_store_reaches_the_component_that_a_variable_names() {
    for (statement, result) in STORES {
        gives_seven("", statement, result);
    }
}

#[test]
fn a_built_in_is_evaluated_before_the_operator_beside_it() {
    for result in [
        "pack4xU8(vec4(7, j, i, i)) & 0xff",
        "(pack4xU8Clamp(vec4(i, j, 0, 7)) >> 24)",
        "u32(round(3.845 / atanh(f32(i) / 2)))",
    ] {
        gives_seven("", "", result);
    }
}

#[test]
fn a_return_inside_a_switch_leaves_its_function() {
    let returning =
        "case 1 { if j == 2 { return 7; } if data[3] == 0 { return 1; } } default { own.x++; }";
    let in_loop = |body: &str| format!("for (var k = 0u; k < j; k++) {{ {body} own.y++; }}");
    let in_switch =
        |body: &str| format!("switch j {{ case 2 {{ {body} own.z++; }} default {{ own.w++; }} }}");
    let switch = format!("switch i {{ {returning} }}");
    let main = "f(i, j) + dot(own, vec4(1))";
    for body in [
        switch.clone(),
        in_loop(&switch),
        in_switch(&switch),
        in_switch(&in_loop(&switch)),
        in_loop(&in_switch(&in_loop("if i == 1 { return 7; }"))),
        in_loop(&in_loop("if i == 1 { return 7; }")),
        in_loop("switch k { case 0 { continue; } default { return 7; } }"),
    ] {
        let function = format!("fn f(i: u32, j: u32) -> u32 {{ {body} own.x++; return 0; }}");
        gives_seven(&function, "", main);
    }
    let last =
        "fn f(i: u32, j: u32) -> u32 { switch i { case 1 { return 7; } default { return j; } } }";
    gives_seven(last, "", main);
    let nested = "fn f(i: u32, j: u32) -> u32 {
        switch i { case 1 { switch j { case 2 { return 7; } default { return 0; } } } default { return j; } } }";
    gives_seven(nested, "", main);
    let in_entry =
        in_loop("switch i { case 1 { data[0] = 7; if j == 2 { return; } } default { own.x++; } }");
    gives_seven("", &in_entry, "0");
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
