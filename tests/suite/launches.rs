//! Binding by name, and the shape of a launch.

use isogpu::{Call, ErrorKind, Feature, Profile};

use crate::common::{each_device, each_device_with};

const SAXPY: &str = "
    @group(2) @binding(5) var<storage, read> x: array<f32>;
    @group(0) @binding(9) var<storage, read_write> y: array<f32>;
    @group(1) @binding(0) var<uniform> a: f32;
    @group(1) @binding(1) var<storage, read> offset: vec4f;
    @group(3) @binding(0) var<storage, read> spare: array<u32>;
    @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {
        if id.x < arrayLength(&y) { y[id.x] += a * x[id.x] + offset.w; }
    }";

#[test]
fn names_bind_whatever_their_group_and_number() {
    each_device(|gpu| {
        let kernel = gpu.kernel(SAXPY, "main").unwrap();
        let x = gpu.upload(&[1f32, 2.0, 3.0]).unwrap();
        let offset = gpu.upload(&[0f32, 0.0, 0.0, 0.5]).unwrap();
        let mut y = gpu.upload(&[10f32, 20.0, 30.0]).unwrap();
        let call = kernel
            .call()
            .bind("x", &x)
            .bind("offset", &offset)
            .bind("spare", &x);
        let call = call.bind_mut("y", &mut y).uniform("a", 2f32);
        call.threads(3).launch().unwrap();
        assert_eq!(y.download().unwrap(), [12.5, 24.5, 36.5]);
    });
}

#[test]
fn a_wrong_binding_is_refused_with_what_the_kernel_expects() {
    each_device(|gpu| {
        let kernel = gpu.kernel(SAXPY, "main").unwrap();
        let (x, short) = (gpu.alloc::<f32>(4).unwrap(), gpu.alloc::<f32>(3).unwrap());
        let words = gpu.alloc::<u32>(4).unwrap();
        let mut y = gpu.upload(&[1f32]).unwrap();
        let refused = |call: Call, name| {
            let error = call.threads(1).launch().unwrap_err();
            assert_eq!(error.kind(), ErrorKind::InvalidBinding, "{error}");
            assert_eq!(error.text("binding"), Some(name), "{error}");
            assert!(
                error
                    .message()
                    .contains("var<storage, read> offset: vec4<f32>"),
                "{error}"
            );
        };
        let start = || kernel.call().bind("x", &x).uniform("a", 1f32);
        refused(start().bind_mut("y", &mut y), "offset");
        refused(start().bind_mut("y", &mut y).bind("ofset", &x), "ofset");
        refused(
            start().bind_mut("y", &mut y).bind("offset", &short),
            "offset",
        );
        refused(
            start().bind_mut("y", &mut y).bind("offset", &words),
            "offset",
        );
        refused(
            start().bind_mut("y", &mut y).uniform("offset", [0f32; 4]),
            "offset",
        );
        refused(start().bind("y", &y).bind("offset", &x), "y");
        refused(start().bind("x", &x), "x");
        refused(kernel.call().uniform("a", [1f32; 2]), "a");
        assert_eq!(y.download().unwrap(), [1.0]);
    });
}

#[test]
fn large_uniforms_and_immediates_keep_their_value_for_each_launch() {
    each_device(|gpu| {
        let space = match gpu.info().has(Feature::Immediates) {
            true => "var<immediate>",
            false => "@group(0) @binding(2) var<uniform>",
        };
        let source = format!(
            "@group(0) @binding(0) var<storage, read_write> out: array<u32>;
            @group(0) @binding(1) var<uniform> table: array<vec4u, 256>;
            {space} round: u32;
            @compute @workgroup_size(1) fn main() {{ out[round] = table[255u - round].w; }}"
        );
        let kernel = gpu.kernel(&source, "main").unwrap();
        let mut out = gpu.alloc::<u32>(3).unwrap();
        for round in 0..3u32 {
            let call = kernel
                .call()
                .bind_mut("out", &mut out)
                .uniform("round", round);
            call.uniform("table", [round + 10; 1024])
                .threads(1)
                .launch()
                .unwrap();
        }
        assert_eq!(out.download().unwrap(), [10, 11, 12]);
    });
}

/// Each thread adds one to its own word, if its ids agree with each other and with `expected`.
const IDS: &str = "
    @group(0) @binding(0) var<storage, read_write> seen: array<u32>;
    @group(0) @binding(1) var<uniform> expected: vec4u;
    const SIZE = vec3u(2, 1, 2);
    @compute @workgroup_size(SIZE.x, SIZE.y, SIZE.z)
    fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_id) local: vec3u,
            @builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u) {
        let threads = groups * SIZE;
        if all(id == group * SIZE + local) && all(groups == expected.xyz) {
            seen[(id.z * threads.y + id.y) * threads.x + id.x] += 1u;
        }
    }";

#[test]
fn every_thread_runs_once_with_the_ids_of_a_single_launch() {
    let check = |gpu: &isogpu::Device| {
        let kernel = gpu.kernel(IDS, "main").unwrap();
        let grids = [
            [1, 1, 1],
            [3, 5, 2],
            [65_535, 1, 1],
            [131_073, 1, 1],
            [2, 65_536, 1],
            [1, 2, 70_000],
        ];
        for [x, y, z] in grids {
            let mut seen = gpu.alloc::<u32>((4 * x * y * z) as usize).unwrap();
            let call = kernel.call().bind_mut("seen", &mut seen);
            let call = call.uniform("expected", [x, y, z, 0u32]);
            call.workgroups([x, y, z]).launch().unwrap();
            let seen = seen.download().unwrap();
            assert_eq!(
                seen.iter().position(|&count| count != 1),
                None,
                "{x} by {y} by {z}"
            );
        }
    };
    each_device(check);
    each_device_with(
        |builder| builder.like(Profile::load("webgpu").unwrap()),
        check,
    );
}

#[test]
fn a_thread_count_rounds_up_to_whole_workgroups_and_may_be_zero() {
    each_device(|gpu| {
        let kernel = gpu.kernel(IDS, "main").unwrap();
        let mut seen = gpu.alloc::<u32>(24).unwrap();
        for threads in [[3, 3, 1], [3, 0, 1]] {
            let call = kernel.call().bind_mut("seen", &mut seen);
            let call = call.uniform("expected", [2u32, 3, 1, 0]);
            call.threads(threads).launch().unwrap();
        }
        assert_eq!(seen.download().unwrap(), [1; 24]);
    });
}
