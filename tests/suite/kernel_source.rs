//! What a kernel's text may hold, and how a wrong or oversized one is refused.

use isogpu::{Device, Error, ErrorKind, Feature, Language, Profile, Translator};

use crate::common::{each_device, each_device_with, skip};

const OUT: &str = "@group(0) @binding(0) var<storage, read_write> out: array<u32>;";
const MAIN: &str = "@compute @workgroup_size(1) fn main()";

fn refusal(source: &str) -> Error {
    let translator = Translator::new(source).name("bad.wgsl");
    translator.to(Language::Spirv).map(|_| ()).unwrap_err()
}

fn first_word(builder: isogpu::KernelBuilder, gpu: &Device) -> u32 {
    let mut out = gpu.upload(&[1u32]).unwrap();
    let kernel = builder.build().unwrap();
    let call = kernel.call().bind_mut("out", &mut out);
    call.workgroups(1).launch().unwrap();
    out.download().unwrap()[0]
}

#[test]
fn a_compile_error_shows_the_source_line() {
    for mistake in [
        "out[0] = 1u +;",
        "out[0] = missing;",
        "let x = out[0] + 1.5f;",
        "out[true] = 1u;",
    ] {
        let error = refusal(&format!(
            "\u{feff}{OUT}\r\n{MAIN} {{\r\n\t{mistake}\r\n}}\r\n"
        ));
        assert_eq!(error.kind(), ErrorKind::InvalidKernel);
        assert_eq!(error.number("line"), Some(3), "{error}");
        assert!(error.message().starts_with("bad.wgsl:3: "), "{error}");
        assert!(
            error.message().contains(&format!("3 |  {mistake}\n")),
            "{error}"
        );
    }
}

#[test]
fn the_error_for_an_endless_line_is_short() {
    let error = refusal(&format!("{MAIN} {{ let x = {}; }}", "é".repeat(500_000)));
    assert!(error.message().len() < 4000);
}

#[test]
fn standard_directives_and_windows_files_are_accepted() {
    each_device(|gpu| {
        let mut cases = vec![("\u{feff}enable subgroups;\r\n", "7u")];
        if gpu.info().has(Feature::F64) {
            cases.push(("", "u32(f64(out[0]) * 7.0lf)"));
            cases.push(("enable wgpu_f64;", "u32(f64(out[0]) * 7.0lf)"));
        }
        for (start, value) in cases {
            let source = format!("{start}{OUT}\r\n{MAIN} {{ out[0] = {value}; }}\r\n");
            assert_eq!(first_word(gpu.kernel_builder(&source), gpu), 7);
        }
    });
}

#[test]
fn an_integer_that_widens_and_changes_sign_extends_by_its_own() {
    each_device(|gpu| {
        if !gpu.info().has(Feature::Int64) {
            return skip("no 64-bit integers");
        }
        for (wide, high_word) in [("i64(~out[0])", 0), ("u64(-i32(out[0]))", u32::MAX)] {
            let source = format!("{OUT} {MAIN} {{ out[0] = u32({wide} >> 32u); }}");
            assert_eq!(first_word(gpu.kernel_builder(&source), gpu), high_word);
        }
    });
}

#[test]
fn one_condition_converts_to_numbers_of_two_widths() {
    each_device(|gpu| {
        if !gpu.info().has(Feature::Int64) {
            return skip("no 64-bit integers");
        }
        let body = "let is_one = out[0] == 1u; out[0] = u32((u64(is_one) << 40u) >> 38u) + (u32(is_one) << out[0]);";
        assert_eq!(
            first_word(
                gpu.kernel_builder(&format!("{OUT} {MAIN} {{ {body} }}")),
                gpu
            ),
            4 + 2
        );
    });
}

#[test]
fn only_the_features_that_the_entry_point_uses_are_needed() {
    let cases = [
        ("f64", "", "out[0] = u32(f64(out[0]));"),
        ("f16", "", "out[0] = u32(f16(out[0]));"),
        ("int64", "", "out[0] = u32(u64(out[0]));"),
        ("subgroups", "", "out[0] = subgroupAdd(1u);"),
        ("immediates", "var<immediate> n: u32;", "out[0] = n;"),
    ];
    each_device_with(
        |builder| builder.like(Profile::load("webgpu").unwrap()),
        |gpu| {
            for (feature, declaration, body) in cases {
                let source = format!(
                    "enable f16; {OUT} {declaration} {MAIN} {{ out[0] = 7u; }}
                    @compute @workgroup_size(1) fn needy() {{ {body} }}"
                );
                let error = gpu.kernel(&source, "needy").unwrap_err();
                assert_eq!(error.kind(), ErrorKind::MissingFeature);
                assert_eq!(error.text("feature"), Some(feature));
                assert_eq!(
                    first_word(gpu.kernel_builder(&source).entry("main"), gpu),
                    7
                );
            }
        },
    );
}

#[test]
fn multisampled_textures_and_ray_queries_are_refused_by_name() {
    let texture = format!(
        "{OUT}\n@group(0) @binding(1) var image: texture_multisampled_2d<u32>;
        {MAIN} {{ out[0] = textureLoad(image, vec2u(), 0).x; }}"
    );
    let rays = format!("enable wgpu_ray_query;\n{MAIN} {{ var query: ray_query; }}");
    for (source, named) in [(texture, "textures"), (rays, "ray queries")] {
        let error = refusal(&source);
        assert_eq!(error.kind(), ErrorKind::Unsupported);
        assert_eq!(error.number("line"), Some(2));
        assert!(error.message().contains(named), "{error}");
    }
}

#[test]
fn a_wrong_entry_point_lists_the_right_ones() {
    let source = format!("{MAIN} {{}} @compute @workgroup_size(1) fn other() {{}}");
    let wrong = Translator::new(&source).entry("mian").to(Language::Msl);
    for error in [refusal(&source), wrong.unwrap_err()] {
        assert_eq!(error.kind(), ErrorKind::InvalidArgument);
        assert!(error.message().contains("`main`, `other`"), "{error}");
    }
    assert_eq!(refusal("").kind(), ErrorKind::InvalidKernel);
}

const OVERRIDDEN: &str = "
    override SIZE: u32;
    @id(7) override SCALE = 1.5;
    override UNUSED: i32;
    @group(0) @binding(0) var<storage, read_write> out: array<atomic<u32>>;
    var<workgroup> tile: array<u32, SIZE * 2>;
    @compute @workgroup_size(SIZE) fn main(@builtin(local_invocation_index) i: u32) {
        tile[2u * i + 1u] = u32(2.0 * SCALE);
        atomicAdd(&out[0], tile[2u * i + 1u]);
    }";

#[test]
fn overrides_size_workgroups_and_arrays() {
    each_device(|gpu| {
        let sized = || gpu.kernel_builder(OVERRIDDEN).set("SIZE", 5);
        assert_eq!(first_word(sized(), gpu), 1 + 5 * 3);
        assert_eq!(
            first_word(sized().set("SCALE", 4).set("UNUSED", -1), gpu),
            1 + 5 * 8
        );
        assert_eq!(first_word(sized().set("7", 0.5), gpu), 1 + 5);
    });
}

#[test]
fn a_wrong_override_is_refused() {
    let set = |name, value: f64| {
        let translator = Translator::new(OVERRIDDEN).set(name, value);
        translator.to(Language::Spirv).unwrap_err()
    };
    for (error, says) in [
        (refusal(OVERRIDDEN), "`SIZE` has no default"),
        (set("SIZ", 1.0), "no override `SIZ`; the kernel has `SIZE`"),
        (set("SIZE", 2.5), "`SIZE` cannot hold 2.5"),
        (set("SIZE", -1.0), "`SIZE` cannot hold -1"),
        (set("SCALE", f64::NAN), "`SCALE` cannot hold NaN"),
        (set("SIZE", 0.0), "with these overrides"),
    ] {
        assert!(error.message().contains(says), "{error}");
    }
}

fn numbered(count: usize, line: impl Fn(usize) -> String) -> String {
    (1..=count).map(line).collect()
}

fn long_sum(terms: usize) -> String {
    format!(
        "{OUT} {MAIN} {{ let x = out[0]; out[0] = x{}; }}",
        " + x".repeat(terms - 1)
    )
}

fn else_chain(branches: usize) -> String {
    let chain = numbered(branches, |n| {
        format!("if x == {}u {{ y = {n}u; }} else ", branches + 1 - n)
    });
    format!("{OUT} {MAIN} {{ let x = out[0]; var y = 0u; {chain} {{}} out[0] = y; }}")
}

/// Each function calls the one before it `times` over.
fn call_chain(depth: usize, times: usize) -> String {
    let functions = numbered(depth, |n| {
        format!("fn f{n}() {{ {} }}", format!("f{}();", n - 1).repeat(times))
    });
    format!("{OUT} fn f0() {{ out[0] += 1u; }} {functions} {MAIN} {{ f{depth}(); }}")
}

#[test]
fn a_kernel_over_a_limit_is_refused_with_the_limit_named() {
    let structs = numbered(10_000, |n| format!("struct S{n} {{ a: S{} }}", n - 1));
    let cases = [
        (" ".repeat(5 << 20), "size in bytes"),
        (
            format!("const x = {}1;", "(".repeat(100_000)),
            "nesting of brackets",
        ),
        (
            format!("{MAIN} {}", "{".repeat(100_000)),
            "nesting of brackets",
        ),
        (
            format!("const x = {}true;", "!".repeat(100_000)),
            "nesting of operators",
        ),
        (
            format!("// \r const x = 1{};", "+1".repeat(100_000)),
            "nesting of operators",
        ),
        (long_sum(100_000), "nesting of operators"),
        (else_chain(20_000), "`else` branches"),
        (
            format!("struct S0 {{ a: u32 }} {structs}"),
            "nesting of types",
        ),
        (call_chain(5_000, 1), "depth of calls"),
        (call_chain(100, 2), "after inlining"),
        (
            format!("{OUT} {MAIN} {{ let a = array<u32, 9000000>(); out[0] = a[out[0]]; }}"),
            "size of one value",
        ),
        (
            format!("{OUT} {MAIN} {{ var a: array<u32, 9000000>; out[0] = a[out[0]]; }}"),
            "private and local memory",
        ),
        (
            format!("{OUT} var<workgroup> a: array<u32, 9000000>; {MAIN} {{ out[0] = a[0]; }}"),
            "workgroup memory",
        ),
    ];
    for (source, named) in cases {
        let error = refusal(&source);
        assert_eq!(error.kind(), ErrorKind::InvalidKernel);
        assert!(error.message().contains(named), "{error}");
        assert!(error.number("requested") > error.number("limit"), "{error}");
    }
}

#[test]
fn a_deep_kernel_runs_from_a_small_stack() {
    // lavapipe gives wrong results once branches nest more than 80 deep.
    let cases = [
        (long_sum(1_900), 1_900),
        (else_chain(70), 70),
        (call_chain(120, 1), 2),
    ];
    each_device(|gpu| {
        std::thread::scope(|scope| {
            let thread = std::thread::Builder::new().stack_size(512 << 10);
            let run = || {
                for (source, expected) in &cases {
                    assert_eq!(first_word(gpu.kernel_builder(source), gpu), *expected);
                }
            };
            thread.spawn_scoped(scope, run).unwrap();
        });
    });
}
