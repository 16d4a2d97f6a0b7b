//! What only the crate can ask for: imitations of other devices' arithmetic, and the executor's own guards.

use std::sync::Arc;

use super::{Executable, Memory, Settings};
use crate::shader::{BoundsPolicy, Options, Shader, Source, Variant};

/// Compiles `body` into a kernel over `data: array<f32>`.
fn compile(body: &str, threads: u32, settings: Settings) -> Executable {
    compile_with(BoundsPolicy::Ignore, body, threads, settings)
}

fn compile_with(bounds: BoundsPolicy, body: &str, threads: u32, settings: Settings) -> Executable {
    let text = format!(
        "@group(0) @binding(0) var<storage, read_write> data: array<f32>;
        @compute @workgroup_size({threads})
        fn main(@builtin(local_invocation_index) id: u32, @builtin(subgroup_size) size: u32) {{ {body} }}"
    );
    let name = "kernel.wgsl".to_owned();
    let options = Options {
        bounds,
        ..Options::default()
    };
    let shader = Shader::parse(Arc::new(Source { name, text }), options).unwrap();
    Executable::new(&shader.program(Variant::default()).unwrap(), settings).unwrap()
}

fn run<const N: usize>(kernel: &Executable, mut data: [f32; N]) -> [f32; N] {
    let memory = Memory {
        start: data.as_mut_ptr().cast(),
        bytes: size_of_val(&data),
        elements: N as u32,
    };
    // SAFETY: `data` is ours alone.
    unsafe { kernel.run([1; 3], &[memory]) }.unwrap();
    data
}

#[test]
fn fusing_can_be_forced_either_way() {
    let body = "let a = data[0]; let b = data[1]; let c = data[2];
        data[0] = a * b + c; data[1] = fma(a, b, c); data[2] = 0.0;";
    let (small, lost) = (1.0 / 4096.0, 1.0 / 4096.0 / 4096.0);
    for (fuse, expected) in [
        (None, [0.0, lost, 0.0]),
        (Some(true), [lost, lost, 0.0]),
        (Some(false), [0.0; 3]),
    ] {
        let settings = Settings {
            fuse,
            ..Settings::default()
        };
        let operands = [1.0 + small, 1.0 + small, -1.0 - 2.0 * small];
        assert_eq!(
            run(&compile(body, 1, settings), operands),
            expected,
            "{fuse:?}"
        );
    }
}

#[test]
fn flushing_takes_operands_and_results_but_not_what_is_only_moved() {
    let body = "let tiny = data[0]; let small = data[1];
        data[0] = tiny * 1e10; data[1] = small * -small; data[2] = f32(tiny > 0.0); data[3] = tiny;
        data[4] = small * small + data[4];";
    let (tiny, small, least) = (1e-40, 1e-20, f32::MIN_POSITIVE);
    let kept = [
        tiny * 1e10,
        small * -small,
        1.0,
        tiny,
        small * small + least,
    ];
    for (flush_subnormals, expected) in [(false, kept), (true, [0.0, -0.0, 0.0, tiny, least])] {
        let settings = Settings {
            flush_subnormals,
            ..Settings::default()
        };
        let found = run(&compile(body, 1, settings), [tiny, small, 0.0, 0.0, least]);
        assert_eq!(found.map(f32::to_bits), expected.map(f32::to_bits));
    }
}

#[test]
fn exp2_is_rounded_almost_correctly() {
    let kernel = compile("data[id] = exp2(data[id]);", 1024, Settings::default());
    let mut powers: [f32; 1024] = std::array::from_fn(|at| (at as f32 - 560.0) * 0.2837);
    let special = [
        f32::INFINITY,
        f32::NEG_INFINITY,
        f32::NAN,
        -0.0,
        127.0,
        128.0,
        -149.0,
        -151.0,
    ];
    powers[..special.len()].copy_from_slice(&special);
    for (power, found) in powers.into_iter().zip(run(&kernel, powers)) {
        // A hundredth of a ULP to either side.
        let allowed = [-6e-10, 6e-10].map(|share| (f64::from(power).exp2() * (1.0 + share)) as f32);
        assert!(
            allowed.contains(&found) || found.is_nan() && power.is_nan(),
            "2^{power} is not {found}"
        );
    }
}

#[test]
fn subgroups_can_have_any_size() {
    let body = "let ballot = countOneBits(subgroupBallot(id % 2 == 0));
        data[id] = f32(size);
        data[200 + id] = subgroupInclusiveAdd(1.0);
        data[400 + id] = f32(ballot.x + ballot.y + ballot.z + ballot.w);
        data[600 + id] = f32(subgroupShuffleXor(id, 3u) - subgroupBroadcastFirst(id));";
    for size in [4, 8, 16, 32, 64, 128] {
        let settings = Settings {
            subgroup_size: Some(size as u32),
            ..Settings::default()
        };
        let found = run(&compile(body, 200, settings), [0.0; 800]);
        for id in 0..200 {
            let (lane, lanes) = (id % size, size.min(200 - id / size * size));
            let expected = [size, lane + 1, lanes / 2, lane ^ 3].map(|count| count as f32);
            assert_eq!(
                [0, 200, 400, 600].map(|row| found[row + id]),
                expected,
                "{id} of {size}"
            );
        }
    }
}

#[test]
fn a_long_kernel_reuses_its_registers() {
    let steps = "x = x * data[id + 1] + sqrt(x);\n".repeat(500);
    let body = format!(
        "var x = data[id]; for (var i = 0.0; i < data[0]; i += 1.0) {{ {steps} }} data[id] = x;"
    );
    let kernel = compile(&body, 256, Settings::default());
    assert!(kernel.code.steps.len() > 1000);
    assert!(kernel.code.layout.bytes() < 32 << 10);
}

#[test]
fn neighbouring_lanes_reach_every_element_and_nothing_beyond() {
    const LEN: usize = 400;
    // The first form is known to be side by side, and the second is found so as it runs.
    for index in ["id + shift + 1", "(id | 1024) - 1023 + shift"] {
        let body = format!("let shift = bitcast<u32>(data[0]); data[{index}] += f32(id);");
        // With no checks in the kernel, only the executor's own stand between it and other memory.
        let kernel = compile_with(BoundsPolicy::Unchecked, &body, 256, Settings::default());
        for first in [
            1,
            7,
            144,
            145,
            160,
            LEN as u32,
            0u32.wrapping_sub(1),
            0u32.wrapping_sub(16),
        ] {
            // The kernel is given the middle third.
            let mut data = [[0.5; LEN]; 3];
            data[1][0] = f32::from_bits(first.wrapping_sub(1));
            let mut expected = data;
            let memory = Memory {
                start: data[1].as_mut_ptr().cast(),
                bytes: 4 * LEN,
                elements: LEN as u32,
            };
            // SAFETY: `data` is ours alone.
            let outcome = unsafe { kernel.run([1; 3], &[memory]) };
            let reached = expected[1].get_mut(first as usize..first as usize + 256);
            assert_eq!(outcome.is_ok(), reached.is_some(), "{index} from {first}");
            for (id, value) in reached.into_iter().flatten().enumerate() {
                *value += id as f32;
            }
            let bits = |data: [[f32; LEN]; 3]| data.map(|part| part.map(f32::to_bits));
            assert_eq!(bits(data), bits(expected), "{index} from {first}");
        }
    }
}
