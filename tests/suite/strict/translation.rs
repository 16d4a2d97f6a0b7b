//! The entry points that wgpu is given, as MSL. After a change, `INSTA_UPDATE=always cargo test strict::translation`
//! renews the snapshots.

use isogpu::{Language, Translator};

use crate::portability::{complaint, has_checker};

/// Also has the tools for SPIR-V and HLSL check the kernel.
fn entry_point(source: &str) -> String {
    let translator = Translator::new(source).unchecked().strict_float(true);
    crate::compilers::save_hlsl(&translator.to(Language::Hlsl).unwrap());
    let code = translator.to(Language::Spirv).unwrap();
    if has_checker(Language::Spirv) {
        assert_eq!(complaint(Language::Spirv, &code), None);
    }
    let msl = String::from_utf8(translator.to(Language::Msl).unwrap()).unwrap();
    msl[msl.find("kernel void").unwrap()..].to_owned()
}

#[test]
fn control_flow() {
    insta::assert_snapshot!(entry_point(
        "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
        fn find(x: u32) -> u32 {
            for (var i = 0u; i < x; i++) {
                if data[i] == 0u { continue; }
                if data[i] == x { return i; }
                data[i] /= 3u;
            }
            return 0u;
        }
        @compute @workgroup_size(1) fn main() {
            if data[0] == 7u { return; }
            data[0] = find(data[1]);
        }"
    ));
}

#[test]
fn memory_and_atomics() {
    insta::assert_snapshot!(entry_point(
        "struct Tally { least: atomic<i32>, most: atomic<u32>, rest: array<u32> }
        @group(0) @binding(0) var<storage, read_write> tally: Tally;
        @group(0) @binding(1) var<storage, read_write> points: array<vec4f>;
        @group(0) @binding(2) var<uniform> scale: vec2f;
        var<workgroup> tile: array<vec4f, 64>;
        @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) {
            tile[i] = points[i];
            workgroupBarrier();
            points[i] = tile[63u - i] * scale[i % 2u];
            atomicMin(&tally.least, i32(i));
            atomicMax(&tally.most, arrayLength(&tally.rest));
        }"
    ));
}

#[test]
fn subgroups() {
    insta::assert_snapshot!(entry_point(
        "@group(0) @binding(0) var<storage, read_write> data: array<f32>;
        @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) i: u32) {
            data[i] = subgroupAdd(data[i]) + subgroupMax(subgroupShuffleUp(data[i], 1u));
        }"
    ));
}

#[test]
fn a_run_and_its_slow_path() {
    insta::assert_snapshot!(entry_point(
        "@group(0) @binding(0) var<storage, read_write> data: array<f32>;
        @compute @workgroup_size(1) fn main() { data[0] = (data[1] * data[2] - 3) / data[3]; }"
    ));
}
