//! Kernels that drivers are known to change, and the kinds of memory and of subgroup operation that wgpu gets anew.

use isogpu::{Device, Feature};

use super::cpu;
use crate::common::{each_device, skip};

fn launch(gpu: &Device, declarations: &str, size: &str, body: &str, words: &[u32]) -> Vec<u32> {
    let source = format!(
        "{declarations}\n@compute @workgroup_size({size}) fn main(@builtin(local_invocation_index) i: u32) {{ {body} }}"
    );
    let kernel = gpu
        .kernel_builder(&source)
        .strict_float(true)
        .build()
        .unwrap();
    let mut data = gpu.upload::<u8>(bytemuck::cast_slice(words)).unwrap();
    kernel
        .call()
        .bind_mut("data", &mut data)
        .workgroups(1)
        .launch()
        .unwrap();
    bytemuck::pod_collect_to_vec(&data.download().unwrap())
}

const FLOATS: &str = "@group(0) @binding(0) var<storage, read_write> data: array<f32>;";

#[test]
fn identities_of_real_numbers_are_not_applied() {
    let nan = f32::from_bits(0x7fff_ffff);
    let kahan = "var sum = data[0]; var lost = 0.0;
        for (var k = 0; k < i32(data[2]); k++) { let term = data[1] - lost; let next = sum + term; lost = (next - sum) - term; sum = next; }
        data[0] = sum;";
    let cases: [(&str, [f32; 3], [f32; 3]); 7] = [
        (
            "let a = data[0]; let b = data[1]; let s = a + b; let v = s - a; data[2] = (a - (s - v)) + (b - v);",
            [16777216.0, 0.75, 0.0],
            [16777216.0, 0.75, 0.75],
        ),
        (
            kahan,
            [16777216.0, 0.25, 4000.0],
            [16778216.0, 0.25, 4000.0],
        ),
        (
            "let x = data[0]; data[1] = x - x; data[2] = x * 0.0;",
            [f32::INFINITY, 0.0, 0.0],
            [f32::INFINITY, nan, nan],
        ),
        (
            "let x = data[0]; data[1] = x + 0.0; data[2] = -(x - x);",
            [-0.0, 1.0, 1.0],
            [-0.0, 0.0, -0.0],
        ),
        (
            "data[1] = data[0] * 1.0; data[2] = data[0] * data[2];",
            [1e-40, 0.0, 2.0],
            [1e-40, 1e-40, 1e-40 * 2.0],
        ),
        (
            "data[1] = f32(data[0] != data[0]); data[2] = f32(i32(data[0]));",
            [nan, 0.0, 1.0],
            [nan, 1.0, 0.0],
        ),
        (
            "data[2] = atan2(data[1], data[0]); data[1] = atan2(data[0], data[1]);",
            [-1.0, 0.0, 0.0],
            [-1.0, -std::f32::consts::FRAC_PI_2, std::f32::consts::PI],
        ),
    ];
    each_device(|gpu| {
        for (body, before, after) in cases {
            let found = launch(gpu, FLOATS, "1", body, &before.map(f32::to_bits));
            assert_eq!(found, after.map(f32::to_bits), "{body}");
        }
    });
}

/// Runs the kernel on 256 floats, of which some are subnormal.
fn assert_as_on_the_cpu(needs: &[Feature], declarations: &str, size: &str, body: &str) {
    let number = |at: u32| (at as f32).sin() * if at % 7 == 3 { 1e-39 } else { 3.0 };
    let words: Vec<_> = (0..256).map(|at| number(at).to_bits()).collect();
    let cpu = cpu();
    let expected = launch(&cpu, declarations, size, body, &words);
    assert_ne!(expected, words);
    each_device(|gpu| match needs.iter().all(|&it| gpu.info().has(it)) {
        true => assert_eq!(launch(gpu, declarations, size, body, &words), expected),
        false => skip(format_args!("{} lacks one of {needs:?}", gpu.info().id)),
    });
}

#[test]
fn large_angles_need_no_64_bit_types() {
    let body = "data[i] = sin(data[i] * exp2(f32(i) / 2));";
    assert_as_on_the_cpu(&[], FLOATS, "256", body);
}

/// Such loops are unrolled, and the rounds that are left over must each be done once.
#[test]
fn counted_loops_of_every_length_do_their_rounds_in_order() {
    let body = "var sum = data[i]; var last = 0;
        for (var k = i32(i) - 9; k < 7; k += 2) { sum = sum * 0.7 + f32(k); last = k; }
        for (var k = 250u - i; k < arrayLength(&data); k++) { sum -= data[k] / 3; }
        for (var k = 0xfffffff0u + i % 16u; k < 0xffffffffu; k++) { sum += 0.1; }
        data[i] = sum + f32(last);";
    assert_as_on_the_cpu(&[], FLOATS, "32", body);
}

#[test]
fn atomics_of_both_signs_share_a_buffer_with_plain_words() {
    let declarations =
        "struct Data { low: atomic<i32>, high: atomic<u32>, turn: atomic<u32>, rest: array<vec3f> }
        @group(0) @binding(0) var<storage, read_write> data: Data;";
    let body = "let x = data.rest[i];
        atomicMin(&data.low, bitcast<i32>(x.x)); atomicMax(&data.high, bitcast<u32>(x.y));
        data.rest[i] = x.zxy * f32(arrayLength(&data.rest));
        if i == 5u { while !atomicCompareExchangeWeak(&data.turn, atomicLoad(&data.turn), 9u).exchanged {} }";
    assert_as_on_the_cpu(&[], declarations, "63", body);
}

#[test]
fn atomics_of_three_types_share_a_buffer() {
    let declarations = "struct Data { sum: atomic<f32>, count: atomic<u32>, wide: atomic<u64> }
        @group(0) @binding(0) var<storage, read_write> data: Data;";
    let body = "atomicAdd(&data.sum, 0.25); atomicAdd(&data.count, i); atomicAdd(&data.wide, u64(i) << 28u);";
    assert_as_on_the_cpu(
        &[Feature::AtomicF32, Feature::AtomicInt64, Feature::Int64],
        declarations,
        "64",
        body,
    );
    let declarations = "struct Bin { count: atomic<u32>, sum: atomic<f32>, weight: f32 }
        @group(0) @binding(0) var<storage, read_write> data: array<Bin, 84>;";
    let body =
        "atomicAdd(&data[i].sum, 0.25); atomicAdd(&data[i % 3u].count, i); data[i].weight *= 0.3;";
    assert_as_on_the_cpu(&[Feature::AtomicF32], declarations, "64", body);
}

#[test]
fn neighbouring_threads_store_halves() {
    let plain = "enable f16; @group(0) @binding(0) var<storage, read_write> data: array<f16>; var<workgroup> kept: array<f16, 128>;";
    let body = "kept[i] = data[i] * 0.3h; workgroupBarrier(); data[i] = kept[127 - i];";
    assert_as_on_the_cpu(&[Feature::F16], plain, "128", body);
    let mixed = "enable f16; struct Data { count: atomic<u32>, halves: array<f16> } @group(0) @binding(0) var<storage, read_write> data: Data;";
    let body = "atomicAdd(&data.count, arrayLength(&data.halves)); data.halves[i] += 0.3h;";
    assert_as_on_the_cpu(&[Feature::F16], mixed, "128", body);
}

/// Only three of a workgroup's first four threads take part, so the subgroup's size does not matter.
#[test]
fn a_subgroup_combines_its_active_lanes_in_one_order() {
    let body = "if i < 4u && i != 1u {
            let x = data[i + 3u];
            data[10u + i] = subgroupAdd(x); data[20u + i] = subgroupInclusiveMul(x);
            data[30u + i] = subgroupExclusiveAdd(x); data[40u + i] = subgroupMin(abs(x));
            data[50u + i] = subgroupShuffle(x, 2u);
        }";
    for size in ["16", "4, 4"] {
        assert_as_on_the_cpu(&[Feature::Subgroups], FLOATS, size, body);
    }
}

#[test]
fn uniforms_and_immediates_are_indexed_at_run_time() {
    let source = format!(
        "{FLOATS} struct Scale {{ by: f32, @align(16) these: vec4f }}
        @group(0) @binding(1) var<uniform> matrix: mat4x2f; var<immediate> scale: Scale;
        @compute @workgroup_size(8) fn main(@builtin(local_invocation_index) i: u32) {{
            data[i] = matrix[i / 2u][i % 2u] * scale.these[i % 4u] + scale.by;
        }}"
    );
    let (matrix, scale) = (
        [1f32, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0],
        [0.5f32, 0.0, 0.0, 0.0, 1.0, 10.0, 100.0, 1000.0],
    );
    each_device(|gpu| {
        if !gpu.info().has(Feature::Immediates) {
            return skip(format_args!("{} has no immediates", gpu.info().id));
        }
        let kernel = gpu.with_strict_float(true).kernel(&source, "main").unwrap();
        let mut data = gpu.alloc::<f32>(8).unwrap();
        let call = kernel
            .call()
            .uniform("matrix", matrix)
            .uniform("scale", scale);
        call.bind_mut("data", &mut data)
            .threads(8)
            .launch()
            .unwrap();
        assert_eq!(
            data.download().unwrap(),
            [1.5, 20.5, 300.5, 4000.5, 5.5, 60.5, 700.5, 8000.5]
        );
    });
}
