//! The PTX that CUDA is given. After a change to it, `INSTA_UPDATE=always cargo test ptx::` renews the
//! snapshots, and `git diff` shows what changed.

use std::process::Command;
use std::sync::OnceLock;

use isogpu::{Backend, Device, ErrorKind, Language, Translator};
use rayon::prelude::*;

use crate::common::{each_device, skip_without};

/// The oldest GPU that isogpu supports, and a recent one.
const COMPUTE_CAPABILITIES: [u32; 2] = [53, 90];

/// Those that the installed assembler knows. CUDA 13's has dropped the oldest.
pub fn assembler_targets() -> &'static [u32] {
    static KNOWN: OnceLock<Vec<u32>> = OnceLock::new();
    KNOWN.get_or_init(|| {
        let help = Command::new("ptxas").arg("--help").output();
        let help = String::from_utf8(help.map_or(Vec::new(), |output| output.stdout)).unwrap();
        let is_known = |sm: &u32| help.contains(&format!("'sm_{sm}'"));
        COMPUTE_CAPABILITIES.into_iter().filter(is_known).collect()
    })
}

/// Has NVIDIA's assembler check what `translate` gives for each of its targets.
pub fn assemble(translate: impl Fn(u32) -> isogpu::Result<Vec<u8>>) {
    let folder = tempfile::tempdir().unwrap();
    for &sm in assembler_targets() {
        let ptx = translate(sm).unwrap();
        std::fs::write(folder.path().join("kernel.ptx"), &ptx).unwrap();
        let mut ptxas = Command::new("ptxas");
        ptxas.args(["-O0", &format!("-arch=sm_{sm}"), "kernel.ptx"]);
        let output = ptxas.current_dir(&folder).output().unwrap();
        let (said, ptx) = (
            String::from_utf8_lossy(&output.stderr),
            String::from_utf8_lossy(&ptx),
        );
        assert!(output.status.success(), "{ptx}\nfor sm_{sm}: {said}");
    }
}

/// As [`each_device`], and assembles each kernel that `body` builds for the CPU, which has every feature.
pub fn each_device_and_ptxas(mut body: impl FnMut(&Device)) {
    each_device(|gpu| {
        body(gpu);
        if gpu.info().id.backend() == Backend::Cpu {
            (gpu.built_kernels().par_iter())
                .for_each(|kernel| assemble(|sm| kernel.translate(Language::Ptx, sm)));
        }
    });
}

#[test]
fn the_assembler_is_there() {
    for sm in COMPUTE_CAPABILITIES {
        if !assembler_targets().contains(&sm) {
            skip_without(&format!("a ptxas for sm_{sm}"));
        }
    }
}

fn text(translator: Translator) -> String {
    assemble(|sm| translator.clone().compute_capability(sm).to(Language::Ptx));
    String::from_utf8(translator.to(Language::Ptx).unwrap()).unwrap()
}

/// The unchecked PTX of an entry point with these statements.
fn of_body(declarations: &str, body: &str) -> String {
    let source = format!(
        "{declarations}
        @group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) id: u32) {{ {body} }}"
    );
    text(Translator::new(&source).unchecked())
}

#[test]
fn snapshots() {
    for (name, source) in [
        (
            "histogram",
            include_str!("../../../examples/histogram.wgsl"),
        ),
        ("matmul", include_str!("../../../examples/matmul.wgsl")),
        ("nbody", include_str!("../../../examples/nbody.wgsl")),
    ] {
        insta::assert_snapshot!(name, text(Translator::new(source).unchecked()));
    }
    let checked = Translator::new(include_str!("../../../examples/stencil.wgsl"));
    insta::assert_snapshot!("stencil_checked", text(checked));
    let subgroups = Translator::new(include_str!("subgroups.wgsl")).unchecked();
    insta::assert_snapshot!("subgroups", text(subgroups.compute_capability(90)));
    let strict = Translator::new(include_str!("strict.wgsl")).unchecked();
    insta::assert_snapshot!("strict", text(strict.strict_float(true)));
}

#[test]
fn before_sm_70_a_vote_names_the_lanes_that_are_running() {
    let subgroups = Translator::new(include_str!("subgroups.wgsl")).unchecked();
    let ptx = text(subgroups.compute_capability(61));
    let lines = Vec::from_iter(ptx.lines().map(str::trim));
    let votes = Vec::from_iter((0..lines.len()).filter(|&at| lines[at].starts_with("vote.sync")));
    assert!(votes.len() >= 2, "{ptx}");
    for at in votes {
        let earlier = lines[..at].iter().rev();
        let mut straight =
            earlier.take_while(|line| !line.ends_with(':') && !line.contains("bra "));
        assert!(
            straight.any(|line| *line == "activemask.b32 %active;"),
            "{ptx}"
        );
    }
}

#[test]
fn vectors_move_whole_from_one_address() {
    let ptx = of_body(
        "@group(0) @binding(1) var<storage, read> pairs: array<vec2<f64>>;
        @group(0) @binding(2) var<storage, read_write> quads: array<vec4f>;",
        "quads[id + 64] = vec4f(vec4(pairs[2 * (id + 8)], pairs[2 * id + 1]));",
    );
    assert_eq!(ptx.matches("ld.global.nc.v2.u64").count(), 2, "{ptx}");
    assert_eq!(ptx.matches("st.global.v4.u32").count(), 1, "{ptx}");
    for offset in ["+256]", "+16]", "+1024]"] {
        assert!(ptx.contains(offset), "{ptx}");
    }
}

#[test]
fn an_array_is_in_memory_only_if_an_index_is_unknown() {
    let with_index = |index: &str| {
        let fill = "fn fill(row: ptr<function, array<u32, 32>>, id: u32) {
            for (var i = 0u; i < 32; i++) { row[i] = data[id + 64 * i]; }
        }";
        let body = format!(
            "var row: array<u32, 32>;
            fill(&row, id);
            for (var half = 16u; half > 0; half /= 2) {{
                for (var i = 0u; i < half; i++) {{ row[i] *= row[i + half]; }}
            }}
            data[id] = row[{index}];"
        );
        of_body(fill, &body)
    };
    assert!(!with_index("0").contains(".local"));
    assert!(with_index("id % 32").contains(".local"));
}

#[test]
fn a_value_that_a_loop_indexes_goes_to_memory_before_the_loop() {
    let ptx = of_body(
        "@group(0) @binding(1) var<storage, read> rows: array<array<u32, 32>>;
        fn sum(row: array<u32, 32>, count: u32) -> u32 {
            var total = 0u;
            for (var i = 0u; i < count; i++) { total += row[i]; }
            return total;
        }",
        "data[id] = sum(rows[id], id % 32);",
    );
    let (before, after) = ptx.split_once(" bra ").unwrap();
    assert!(
        before.contains("st.local") && !after.contains("st.local"),
        "{ptx}"
    );
}

#[test]
fn a_constant_divisor_takes_no_division() {
    let ptx = of_body("", "data[id] = data[id] / 7 + u32(i32(data[id]) % -10);");
    assert!(!ptx.contains("div.") && !ptx.contains("rem."), "{ptx}");
}

#[test]
fn lanes_vote_only_where_they_may_part() {
    let with_rounds = |rounds: &str| {
        let step = "data[id] += subgroupShuffleXor(data[id], 1u);";
        of_body(
            "",
            &format!("for (var i = 0u; i < {rounds}; i++) {{ {step} }}"),
        )
    };
    assert!(!with_rounds("arrayLength(&data)").contains("vote"));
    assert!(with_rounds("id").contains("vote"));
}

#[test]
fn only_a_kernel_that_is_not_strict_is_contracted() {
    let source = "@group(0) @binding(0) var<storage, read_write> x: vec4f;
        @compute @workgroup_size(1) fn main() { x.w = x.x * x.y + x.z; }";
    assert!(text(Translator::new(source)).contains("fma."));
    assert!(!text(Translator::new(source).strict_float(true)).contains("fma."));
}

#[test]
fn any_name_serves_for_an_entry_point() {
    for name in ["größe", "add", "ret", "WARP_SZ", "_1", "sm_50", "entry"] {
        let source = format!("@compute @workgroup_size(1) fn {name}() {{}}");
        assert!(text(Translator::new(&source)).contains(".entry"));
    }
}

#[test]
fn a_copy_too_large_to_split_is_refused() {
    let source =
        "@group(0) @binding(0) var<storage, read_write> halves: array<array<u32, 100000000>, 2>;
        @compute @workgroup_size(1) fn main() { halves[0] = halves[1]; }";
    let error = Translator::new(source).to(Language::Ptx).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::InvalidKernel);
    assert!(error.to_string().contains("over the limit of"), "{error}");
}
