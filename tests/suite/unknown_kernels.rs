//! A stranger's kernel in one command: what `check` fills in, and the deadline of `run`.

use crate::run_command::Folder;

const SCALE: &str =
    "struct Params { numItems: u32, offset: u32, scale: f32, origin: vec2f, rounds: i32 }
    struct Item { weight: f32, next: u32 }
    @group(0) @binding(0) var<uniform> params: Params;
    @group(0) @binding(1) var<storage> items: array<Item>;
    @group(0) @binding(2) var<storage, read_write> data: array<f32>;
    @group(0) @binding(3) var<storage, read_write> count: atomic<u32>;
    @compute @workgroup_size(48) fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x >= params.numItems { return; }
        data[id.x] *= params.scale * items[items[id.x + params.offset].next].weight;
        atomicAdd(&count, 1u);
    }";

#[test]
fn check_needs_nothing_but_the_kernel() {
    for example in [
        include_str!("../../examples/matmul.wgsl"),
        include_str!("../../examples/histogram.wgsl"),
        include_str!("../../examples/stencil.wgsl"),
        include_str!("../../examples/resize.wgsl"),
    ] {
        let outcome = Folder::with_kernel(example).json("check k.wgsl").succeeds();
        assert!(
            outcome
                .remarks
                .contains("k: filled in what was not given, from seed 0")
        );
    }
}

#[test]
fn it_says_what_it_filled_in_and_leaves_what_was_given() {
    let folder = Folder::with_kernel(SCALE);
    let remarks = |options: &str| {
        folder
            .json(&format!(
                "check k.wgsl --save k.report --device cpu {options}"
            ))
            .succeeds()
            .remarks
    };
    let all = remarks("");
    for told in [
        "--threads 1056\n",
        "--set params.numItems=1056\n",
        "--set params.offset=0\n",
        "--set params.scale=0.",
        "`items` as f64 (1056, 2)\n",
        "`data` as f32 (1056,) from 0 to 1",
    ] {
        assert!(all.contains(told), "{all}");
    }
    assert!(!all.contains("`count`"), "{all}");
    assert_eq!(remarks(""), all);
    assert_ne!(remarks("--seed 1").replace("seed 1", "seed 0"), all);

    folder.save("in.npy", &[100], &[1f32; 100]);
    let some = remarks("--in data=in.npy --set scale=2 --out data=out.npy --out count=count.npy");
    assert!(
        some.contains("--threads 100\n") && !some.contains("scale") && !some.contains("`data`"),
        "{some}"
    );
    assert_eq!(folder.load::<u32>("count.npy").1, [100]);
    let (_, scaled) = folder.load::<f32>("out.npy");
    assert!(scaled.iter().all(|it| (0.0..2.0).contains(it)) && scaled.iter().any(|&it| it > 1.0));
}

#[test]
fn seeded_values_find_a_fault_that_zeros_would_hide() {
    let folder = Folder::with_kernel(
        "@group(0) @binding(0) var<storage, read_write> data: array<f32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
            let table = array(1.0, 2.0, 3.0);
            data[id.x] = table[u32(data[id.x] * 4)];
        }",
    );
    let outcome = folder.json("check k.wgsl");
    assert_eq!(outcome.status, 1);
    assert!(
        outcome
            .json
            .to_string()
            .contains("index 3 is out of bounds for `table`"),
        "{}",
        outcome.json
    );
}

#[test]
fn each_entry_point_is_checked_and_an_override_gets_a_value() {
    let folder = Folder::with_kernel(
        "override step: u32;
        @group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @compute @workgroup_size(64) fn add(@builtin(global_invocation_id) id: vec3u) { data[id.x] += 1; }
        @compute @workgroup_size(64) fn skip(@builtin(global_invocation_id) id: vec3u) { data[id.x + step] = 1; }",
    );
    let outcome = folder.json("check k.wgsl");
    assert_eq!(outcome.status, 1);
    let told = "k skip: filled in what was not given, from seed 0:\n  --set step=1";
    assert!(outcome.remarks.contains(told), "{}", outcome.remarks);
    folder.json("check k.wgsl --set step=0").succeeds();
    folder.json("check k.wgsl --entry add").succeeds();
}

#[test]
fn run_gives_up_at_its_deadline_and_writes_nothing() {
    let folder = Folder::with_kernel(
        "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @group(0) @binding(1) var<uniform> until: u32;
        @compute @workgroup_size(1) fn main() { while data[0] != until { data[0] += 2; } }",
    );
    let run = "run k.wgsl --device cpu --threads 1 --out data=out.npy";
    let endless = folder.json(&format!("{run} --set until=1 --deadline 0.5"));
    assert_eq!(
        (endless.status, endless.json["error"]["deadline"].as_f64()),
        (1, Some(0.5))
    );
    assert!(
        endless
            .remarks
            .contains("k.wgsl did not finish within the deadline of 0.5 s")
    );
    assert!(!folder.path("out.npy").exists());
    folder
        .json(&format!("{run} --set until=4 --deadline 1000"))
        .succeeds();
    folder.assert_output(&[4u32]);
}
