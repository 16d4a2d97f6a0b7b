//! `isogpu translate`.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::run_command::Folder;

const SCALE: &str = "override FACTOR: f32;
    @group(0) @binding(0) var<storage, read_write> data: array<f32>;
    @compute @workgroup_size(64) fn scale(@builtin(global_invocation_id) id: vec3u) { data[id.x] *= FACTOR; }
    @compute @workgroup_size(64) fn clear(@builtin(global_invocation_id) id: vec3u) { data[id.x] = 0.0; }";
const CHOSEN: &str = "translate k.wgsl --entry scale --set FACTOR=2.5";

fn printed(folder: &Folder, options: &str) -> Vec<u8> {
    let mut command = folder.command(&format!("{CHOSEN} {options}"));
    // A device that does not exist would fail any command that opened one.
    let output = command.env("ISOGPU_DEVICE", "cuda:99").output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{output:?}"
    );
    output.stdout
}

#[test]
fn each_language_is_printed_saved_or_put_in_json() {
    let folder = Folder::with_kernel(SCALE);
    for (language, mark) in [
        ("ptx", &b".visible .entry scale("[..]),
        ("spirv", &0x0723_0203u32.to_le_bytes()),
        ("msl", b"kernel void scale("),
        ("hlsl", b"[numthreads(64, 1, 1)]"),
    ] {
        let code = printed(&folder, &format!("--to {language}"));
        assert!(
            code.windows(mark.len()).any(|part| part == mark),
            "{language}"
        );

        assert_eq!(printed(&folder, &format!("--to {language} -o out")), b"");
        assert_eq!(std::fs::read(folder.path("out")).unwrap(), code);

        let json = folder
            .json(&format!("{CHOSEN} --to {language}"))
            .succeeds()
            .json;
        let held = match json["text"].as_str() {
            Some(text) => text.as_bytes().to_vec(),
            None => BASE64_STANDARD
                .decode(json["base64"].as_str().unwrap())
                .unwrap(),
        };
        assert_eq!(held, code);
    }
}

#[test]
fn the_options_reach_the_translation() {
    let folder = Folder::with_kernel(SCALE);
    let text = |options| String::from_utf8(printed(&folder, options)).unwrap();
    let (reporting, ignoring) = (text("--to msl"), text("--to msl --ignore-out-of-bounds"));
    assert!(reporting.contains("2.5") && reporting.contains("isogpu_report"));
    assert!(ignoring.contains("if (") && !ignoring.contains("isogpu_report"));
    assert!(!text("--to msl --unchecked").contains("if ("));
    assert_ne!(text("--to ptx --sm 90"), text("--to ptx"));
}

#[test]
fn a_wrong_request_is_refused() {
    let folder = Folder::with_kernel(SCALE);
    folder.write("f64.wgsl", SCALE.replace("f32", "f64"));
    folder.write("broken.wgsl", SCALE.replace("*=", "**="));
    folder.write("huge.wgsl", " ".repeat(5 << 20));
    for (options, kind, says) in [
        (
            "k.wgsl --to glsl",
            "invalid-argument",
            "`ptx`, `spirv`, `msl`, `hlsl`",
        ),
        ("k.wgsl --to ptx", "invalid-argument", "`scale`, `clear`"),
        (
            "k.wgsl --to ptx --entry scale",
            "invalid-argument",
            "`FACTOR` has no default",
        ),
        (
            "f64.wgsl --to msl --entry clear",
            "unsupported",
            "Metal has no f64",
        ),
        ("broken.wgsl --to ptx", "invalid-kernel", "broken.wgsl:3: "),
        ("huge.wgsl --to ptx", "invalid-file", "limit"),
        ("missing.wgsl --to ptx", "io", "missing.wgsl"),
    ] {
        folder
            .json(&format!("translate {options} -o out"))
            .is_refused(kind, says);
    }
    assert!(!folder.path("out").exists());
}
