//! What the compiler for CUDA and the CPU rewrites for speed still means the same.

use isogpu::{Backend, Device, Feature};

use crate::builtins::kernel::{each_device_that_has, run, scrambled};
use crate::common::skip;
use crate::ptx::each_device_and_ptxas;

/// Checks a function `f(x: u32) -> u32`, which `source` defines, against `model`.
#[track_caller]
fn check(gpu: &Device, source: &str, inputs: &[u32], model: impl Fn(u32) -> u32) {
    let kernel = format!(
        "{source}
        @group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{
            if id.x < arrayLength(&data) {{ data[id.x] = f(data[id.x]); }}
        }}"
    );
    let found = run(gpu, &kernel, inputs.len().div_ceil(64) as u32, inputs);
    for (&x, found) in inputs.iter().zip(found) {
        assert_eq!(found, model(x), "for {x}, in {source}");
    }
}

#[test]
fn division_by_a_constant_is_exact() {
    let edges = [0x7fff_ffff, 0x8000_0000, 0x8000_0001, 0xffff_fff9, u32::MAX];
    let divisors: Vec<u32> = (1..=14).chain([641, 1000, 65537]).chain(edges).collect();
    let around_multiples = divisors.iter().flat_map(|&d| {
        [d, u32::MAX / d * d, i32::MAX as u32 / d * d].map(|it| [it, it.wrapping_sub(1)])
    });
    let mut inputs: Vec<_> = around_multiples.flatten().chain(scrambled(200)).collect();
    inputs.extend(inputs.clone().iter().map(|it| it.wrapping_neg()));

    let steps = divisors.iter().map(|&d| {
        let signed = format!("i32({})", d as i32);
        format!(
            "sum = (sum * 31 + x / {d}u) * 31 + x % {d}u;
            sum = (sum * 31 + u32(i32(x) / {signed})) * 31 + u32(i32(x) % {signed});"
        )
    });
    let steps: String = steps.collect();
    let source = format!("fn f(x: u32) -> u32 {{ var sum = 0u; {steps} return sum; }}");
    let model = |x: u32| {
        let results = divisors.iter().flat_map(|&d| {
            let (quotient, rest) = (
                (x as i32).wrapping_div(d as i32),
                (x as i32).wrapping_rem(d as i32),
            );
            [x / d, x % d, quotient as u32, rest as u32]
        });
        results.fold(0u32, |sum, it| sum.wrapping_mul(31).wrapping_add(it))
    };
    each_device_and_ptxas(|gpu| check(gpu, &source, &inputs, model));
}

#[test]
fn an_index_may_wrap_into_bounds() {
    let source = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
        var<workgroup> near: array<u32, 8>;
        @compute @workgroup_size(1) fn main() {
            let minus_two = data[0];
            var own: array<u32, 32>;
            own[minus_two + 5] = 10;
            near[(minus_two + 3) * 2] = 20;
            data[minus_two + 3] = own[3];
            data[(minus_two + 3) << 1] = near[2];
            data[1 - minus_two] = data[minus_two * 0x80000000 + 1] + 20;
        }";
    let minus_two = u32::MAX - 1;
    each_device_and_ptxas(|gpu| {
        assert_eq!(
            run(gpu, source, 1, &[minus_two, 0, 0, 0]),
            [minus_two, 10, 20, 30]
        );
    });
}

#[test]
fn every_kind_of_array_takes_an_index_at_run_time() {
    let squares: Vec<_> = (0..40).map(|it| format!("{}u", it * it)).collect();
    let source = format!(
        "const SQUARES = array({0});
        var<private> fixed = array({0});
        var<private> changed = array({0});
        struct Cell {{ set_: bool, pair: vec2u }}
        fn f(x: u32) -> u32 {{
            var grid: array<vec3u, 4>;
            grid[x % 4][x % 3] = 7;
            var cells: array<Cell, 100>;
            cells[x % 100] = Cell(true, vec2(x, 2));
            changed[x % 40] += 1;
            let copy = changed;
            let cell = cells[x % 50];
            return SQUARES[x % 40] + fixed[x % 39] + copy[x % 20] + grid[x % 2][x % 3]
                + select(0, cell.pair[x % 2], cell.set_);
        }}",
        squares.join(", ")
    );
    let model = |x: u32| {
        let squares = (x % 40).pow(2) + (x % 39).pow(2) + (x % 20).pow(2);
        let cell = u32::from(x % 100 < 50) * [x, 2][x as usize % 2];
        squares + u32::from(x % 40 < 20) + 7 * u32::from(x % 4 < 2) + cell
    };
    let inputs: Vec<_> = (0..600).collect();
    each_device_and_ptxas(|gpu| check(gpu, &source, &inputs, model));
}

#[test]
fn a_loop_sees_what_its_earlier_rounds_wrote() {
    let source = |rounds: &str| {
        format!(
            "var<private> calls = 0u;
            fn count() {{ calls += 1; }}
            fn double(value: ptr<function, u32>) {{ count(); *value *= 2; }}
            fn f(x: u32) -> u32 {{
                var power = 1u;
                var pair = vec2(0u, 1u);
                var sum = 0u;
                for (var i = 0u; i < {rounds}; i++) {{
                    var fresh: u32;
                    let before = power;
                    double(&power);
                    pair = vec2(pair.y, pair.x + pair.y);
                    if (x >> i) % 4 == 0 {{ continue; }}
                    fresh += calls;
                    sum += before + fresh + pair.x;
                    if (x >> i) % 16 == 5 {{ break; }}
                    if (x >> i) % 16 == 7 {{ return sum + 1000; }}
                }}
                return sum + power;
            }}"
        )
    };
    let model = |x: u32| {
        let (mut power, mut pair, mut sum) = (1, (0, 1), 0);
        for i in 0..6 {
            (power, pair) = (2 * power, (pair.1, pair.0 + pair.1));
            if (x >> i) & 3 != 0 {
                sum += power / 2 + i + 1 + pair.0;
            }
            match (x >> i) % 16 {
                5 => break,
                7 => return sum + 1000,
                _ => {}
            }
        }
        sum + power
    };
    let inputs: Vec<_> = (0..512).collect();
    // The first is unrolled.
    each_device_and_ptxas(|gpu| {
        for rounds in ["6", "6 + x / 512"] {
            check(gpu, &source(rounds), &inputs, model);
        }
    });
}

/// Other backends promise neither which lanes meet again, nor the order of a sum.
fn follows_the_ir(gpu: &Device) -> bool {
    matches!(gpu.info().id.backend(), Backend::Cpu | Backend::Cuda)
}

#[test]
fn lanes_that_part_meet_again() {
    let source = "fn f(x: u32) -> u32 {
        if x % 11 == 0 { return 0; }
        var sum = 0u;
        for (var i = 0u; i < x % 5; i++) {
            if (x >> i) % 4 == 0 { continue; }
            if x % 2 == 0 {
                sum += subgroupAdd(1u);
                if x % 3 == 0 { break; }
            } else {
                sum += 64 * countOneBits(subgroupBallot().x);
            }
            sum += 4096 * subgroupAdd(1u);
        }
        return sum + (subgroupAdd(1u) << 24);
    }";
    let inputs = scrambled(32 * 9 + 5);
    let model = |x: u32| {
        let mut subgroups = inputs.chunks(32);
        let lanes = subgroups.find(|lanes| lanes.contains(&x)).unwrap();
        let stays = |x: u32| !x.is_multiple_of(11);
        let enters = |x: u32, i: u32| stays(x) && i < x % 5 && (x >> i) & 3 != 0;
        let breaks = |x: u32| x.is_multiple_of(6);
        let runs = |x: u32, i: u32| enters(x, i) && !(breaks(x) && (0..i).any(|i| enters(x, i)));
        let count = |test: &dyn Fn(u32) -> bool| lanes.iter().filter(|&&y| test(y)).count() as u32;
        let rounds = (0..4).filter(|&i| runs(x, i)).map(|i| {
            let same_arm = count(&|y| runs(y, i) && y % 2 == x % 2);
            let after = count(&|y| runs(y, i) && !breaks(y));
            same_arm * [1, 64][x as usize % 2] + 4096 * after * u32::from(!breaks(x))
        });
        u32::from(stays(x)) * (rounds.sum::<u32>() + (count(&stays) << 24))
    };
    each_device_and_ptxas(|gpu| {
        if follows_the_ir(gpu) {
            check(gpu, source, &inputs, model);
        }
    });
}

#[test]
fn a_subgroup_adds_floats_in_one_order() {
    let source = "fn f(x: u32) -> u32 {
        if x % 256 < 5 { return 0; }
        let all = vec3(subgroupAdd(f32(x)), subgroupInclusiveAdd(f32(x)), subgroupExclusiveAdd(f32(x)));
        let bits = bitcast<vec3u>(all);
        return bits.x ^ (bits.y << 8) ^ (bits.z << 16);
    }";
    let inputs = scrambled(32 * 20);
    let model = |x: u32| {
        let lanes = inputs.chunks(32).find(|lanes| lanes.contains(&x)).unwrap();
        let active: Vec<_> = lanes.iter().filter(|&&y| y % 256 >= 5).collect();
        let mut sums: Vec<_> = active.iter().map(|&&y| y as f32).collect();
        for distance in [1, 2, 4, 8, 16] {
            (distance..sums.len())
                .rev()
                .for_each(|at| sums[at] += sums[at - distance]);
        }
        sums.insert(0, 0.0);
        active.iter().position(|&&y| y == x).map_or(0, |rank| {
            let bits = [active.len(), rank + 1, rank].map(|at| sums[at].to_bits());
            bits[0] ^ (bits[1] << 8) ^ (bits[2] << 16)
        })
    };
    each_device_and_ptxas(|gpu| {
        if follows_the_ir(gpu) {
            check(gpu, source, &inputs, model);
        }
    });
}

#[test]
fn workgroup_memory_may_pass_48_kib() {
    let source = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
        var<workgroup> low: array<u32, 8000>;
        var<workgroup> high: array<u32, 8000>;
        @compute @workgroup_size(100)
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) own: u32) {
            low[7900 + own] += id.x;
            high[7900 + own] += 1;
            workgroupBarrier();
            data[id.x] = low[7999 - own] + high[7999 - own] + high[own];
        }";
    let expected: Vec<_> = (0..100_000)
        .map(|id| id / 100 * 100 + 100 - id % 100)
        .collect();
    each_device_and_ptxas(|gpu| match gpu.limits().workgroup_bytes {
        64_000.. => assert!(run(gpu, source, 1000, &vec![0; 100_000]) == expected),
        _ => skip(format_args!("{} has less workgroup memory", gpu.info().id)),
    });
}

/// Far tighter than WGSL asks, which for a large angle is nothing at all.
#[test]
fn strict_maths_is_within_4_ulp_for_every_size_of_argument() {
    type Exact = fn(f64) -> f64;
    let functions: [(&str, Exact); 16] = [
        ("sin", f64::sin),
        ("cos", f64::cos),
        ("tan", f64::tan),
        ("asin", f64::asin),
        ("acos", f64::acos),
        ("atan", f64::atan),
        ("sinh", f64::sinh),
        ("cosh", f64::cosh),
        ("tanh", f64::tanh),
        ("asinh", f64::asinh),
        ("acosh", f64::acosh),
        ("atanh", libm::atanh),
        ("exp", f64::exp),
        ("exp2", f64::exp2),
        ("log", f64::ln),
        ("log2", f64::log2),
    ];
    let any_size = scrambled(6000)
        .into_iter()
        .map(|it| f32::from_bits(it << 1));
    let moderate = (-3000..3000).map(|it| it as f32 / 1000.0);
    let right_angles = (1..50_000)
        .step_by(37)
        .map(|it| it as f32 * std::f32::consts::FRAC_PI_2);
    let nearest_to_a_right_angle = 16_367_173.0 * 2f32.powi(72);
    let edges = [
        nearest_to_a_right_angle,
        88.7,
        89.4,
        -103.0,
        -0.0,
        f32::MAX,
        f32::INFINITY,
    ];
    let inputs: Vec<_> = any_size
        .chain(moderate)
        .chain(right_angles)
        .chain(edges)
        .collect();

    let calls = functions.map(|(name, _)| format!("{name}(x)")).join(", ");
    let source = format!(
        "@group(0) @binding(0) var<storage, read> inputs: array<f32>;
        @group(0) @binding(1) var<storage, read_write> results: array<array<f32, 16>>;
        @compute @workgroup_size(64) fn main(@builtin(global_invocation_id) id: vec3u) {{
            if id.x < arrayLength(&inputs) {{ let x = inputs[id.x]; results[id.x] = array({calls}); }}
        }}"
    );
    each_device_that_has(&[Feature::StrictFloat], |gpu| {
        if !crate::common::affords_long_strict_kernels(gpu) {
            return;
        }
        let kernel = gpu
            .kernel_builder(&source)
            .strict_float(true)
            .build()
            .unwrap();
        let given = gpu.upload(&inputs).unwrap();
        let mut results = gpu.alloc::<[f32; 16]>(inputs.len()).unwrap();
        let call = kernel
            .call()
            .bind("inputs", &given)
            .bind_mut("results", &mut results);
        call.threads(inputs.len() as u32).launch().unwrap();
        for (&x, row) in inputs.iter().zip(results.download().unwrap()) {
            for ((name, exact), found) in functions.into_iter().zip(row) {
                let nearest = exact(x.into()) as f32;
                let is_near = found.to_bits().abs_diff(nearest.to_bits()) <= 4;
                assert!(
                    is_near || (found.is_nan() && nearest.is_nan()),
                    "{name}({x:e}) gives {found:e}, not {nearest:e}"
                );
            }
        }
    });
}
