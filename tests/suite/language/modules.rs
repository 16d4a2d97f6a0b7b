//! Imports and conditional compilation.

use isogpu::{Device, Error, ErrorKind, KernelBuilder, Language, Result, Translator};

use super::kernel;
use crate::common::each_device;

const STORE: &str = "import super::scale::FACTOR;
@group(0) @binding(0) var<storage, read_write> data: array<u32>;
fn helper() -> u32 { return FACTOR; }
fn put(at: u32, value: u32) {
    data[at] = value * helper();
}";
const SCALE: &str = "@if(LARGE) const FACTOR = 100u; @elif(NONE && !LARGE) const FACTOR = 0u; @else const FACTOR = 10u;";
const MAIN: &str = "import package::lib::{store::{put as write, data}, scale};
fn helper() -> u32 { return 2u; }
@compute @workgroup_size(1) fn main() {
    write(data[0], helper());
    data[0] = scale::FACTOR + package::lib::store::helper();
}";

fn builder(gpu: &Device) -> KernelBuilder<'_> {
    let builder = gpu.kernel_builder(MAIN).name("shaders/main.wesl");
    (builder.module("lib/store.wesl", STORE)).module("lib/scale.wgsl", SCALE)
}

fn launch(gpu: &Device, builder: KernelBuilder, data: &[u32]) -> Result<Vec<u32>> {
    let (kernel, mut data) = (builder.build()?, gpu.upload(data)?);
    kernel
        .call()
        .bind_mut("data", &mut data)
        .workgroups(1)
        .launch()?;
    data.download()
}

fn place(error: &Error) -> (String, i128) {
    let file = error.text("file").unwrap().replace('\\', "/");
    (file, error.number("line").unwrap())
}

#[test]
fn each_module_has_names_of_its_own_and_conditions_choose_among_declarations() {
    each_device(|gpu| {
        assert_eq!(launch(gpu, builder(gpu), &[1, 0]).unwrap(), [20, 20]);
        let large = builder(gpu).set("LARGE", true).set("NONE", true);
        assert_eq!(launch(gpu, large, &[1, 0]).unwrap(), [200, 200]);
        assert_eq!(
            launch(gpu, builder(gpu).set("NONE", true), &[1, 5]).unwrap(),
            [0, 0]
        );
    });
}

#[test]
fn conditions_apply_to_imports_members_parameters_statements_and_cases() {
    let source = kernel(
        "@if(A) import package::absent::f; struct S { @if(!A) a: u32, @if(B) b: f16 }
        fn sum(a: u32, @if(B) b: u32) -> u32 { @if(B) return a + b; @else return a; }",
        "@if(A) let x = f(); @else let x = S(sum(4u));
        switch x.a { @if(A) case 4u { data[0] = 1u; } default { data[0] = x.a; } }",
    );
    each_device(|gpu| assert_eq!(launch(gpu, gpu.kernel_builder(&source), &[0]).unwrap(), [4]));
}

#[test]
fn a_bounds_report_names_the_module() {
    each_device(|gpu| {
        let error = launch(gpu, builder(gpu), &[9]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfBounds);
        assert_eq!(place(&error), ("shaders/lib/store.wesl".to_owned(), 5));
    });
}

#[test]
fn a_mistake_is_shown_in_the_file_that_has_it() {
    let refusal = |a: &str, b: &str| {
        let source = kernel("import package::a::f;", "f();");
        let translator = Translator::new(&source)
            .module("a.wesl", a)
            .module("b.wesl", b);
        translator.to(Language::Spirv).unwrap_err()
    };
    let calls_b = "\nimport package::b::g;\nfn f() { g(); }";
    for (error, file, line, says) in [
        (
            refusal(calls_b, "fn g() {\r\n\r\n  _ = 1u + 1i; }"),
            "b.wesl",
            3,
            "3 |   _ = 1u + 1i; }",
        ),
        (
            refusal(calls_b, "fn g() {"),
            "b.wesl",
            1,
            "the end of the file",
        ),
        (
            refusal(calls_b, "import super::a::f; fn g() {}"),
            "b.wesl",
            1,
            "cycle: a.wesl → b.wesl → a.wesl",
        ),
        (refusal(calls_b, ""), "a.wesl", 2, "`b.wesl` has no `g`"),
        (
            refusal("import package::c::d::e;", ""),
            "a.wesl",
            1,
            "there is no module `c/d.wesl`",
        ),
        (
            refusal("fn f() { main(); }", ""),
            "a.wesl",
            1,
            "`main` is not declared",
        ),
    ] {
        assert_eq!(place(&error), (file.to_owned(), line), "{error}");
        assert!(error.message().contains(says), "{error}");
    }
}

#[test]
fn a_misspelt_condition_is_refused() {
    let error = builder(&Device::open("cpu").unwrap())
        .set("LAGRE", true)
        .build()
        .unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidArgument);
    assert!(error.message().contains("`LARGE`, `NONE`"), "{error}");
}

/// `check` runs each device in a worker, which is sent the case and reads no file.
#[cfg(feature = "cli")]
#[test]
fn the_commands_find_modules_on_disk() {
    let folder = tempfile::tempdir().unwrap();
    for (name, text) in [
        ("wesl.toml", "[package]\nroot = 'gpu'"),
        ("gpu/kernels/main.wesl", MAIN),
        (
            "gpu/lib/store.wesl",
            &format!("\u{feff}{}", STORE.replace('\n', "\r\n")),
        ),
        ("gpu/lib/scale.wgsl", SCALE),
        ("good.txt", "1\n0\n"),
        ("bad.txt", "9\n0\n"),
    ] {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, text).unwrap();
    }
    let isogpu = |arguments: &str| {
        let mut command = crate::common::isogpu();
        let output = command
            .current_dir(&folder)
            .args(arguments.split(' '))
            .output()
            .unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        (output.status.code().unwrap(), text.replace('\\', "/"))
    };
    let launch = "gpu/kernels/main.wesl --threads 1 --set LARGE=true";
    for arguments in [
        format!("run {launch} --in data=good.txt --out data=out.txt"),
        format!("check {launch} --in data=good.txt"),
        "translate gpu/kernels/main.wesl --to ptx".to_owned(),
    ] {
        let (status, text) = isogpu(&arguments);
        assert_eq!(status, 0, "{text}");
    }
    assert_eq!(
        std::fs::read_to_string(folder.path().join("out.txt")).unwrap(),
        "200\n200\n"
    );
    let (status, text) = isogpu(&format!("run {launch} --in data=bad.txt"));
    assert!(
        status == 1 && text.contains("at gpu/lib/store.wesl:5"),
        "{text}"
    );
}
