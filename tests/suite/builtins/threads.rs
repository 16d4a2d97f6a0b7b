//! Threads that take different paths, and threads that work together.

use isogpu::{Device, Feature};

use super::deviations;
use super::kernel::{each_device_that_has, run, scrambled};
use crate::ptx::each_device_and_ptxas;

const WANDER: &str = "
    fn first_factor(n: u32) -> u32 {
        for (var d = 2u; d * d <= n; d++) { if n % d == 0 { return d; } }
        return n;
    }
    fn wander(seed: u32, rounds: u32) -> u32 {
        var total = 0u;
        var last = 0u;
        var turns = 0u;
        for (var i = 0u; i < rounds; i++) {
            let bits = (seed >> (2 * i)) & 7;
            turns += 1;
            switch bits {
                case 0u: { continue; }
                case 1u, 2u: { if i % 2 == 0 { break; } total += 100; }
                case 3u: { last = i; }
                default: { total += first_factor(seed % 200 + i); }
            }
            var j = 0u;
            loop {
                if j == bits { break; }
                if (seed >> j) % 16 == 15 && i > 5 { return total ^ j; }
                total = total * 3 + j;
                continuing { j++; break if j > 4; }
            }
            total += j;
            if total % 13 == 0 { break; }
        }
        return total + 1000 * last + 100000 * turns;
    }";

fn wander(seed: u32, rounds: u32) -> u32 {
    let first_factor = |n| (2..n).find(|d| n % d == 0).unwrap_or(n);
    let (mut total, mut last, mut turns) = (0u32, 0, 0);
    for i in 0..rounds {
        let bits = seed >> (2 * i) & 7;
        turns += 1;
        match bits {
            0 => continue,
            1 | 2 => total = total.wrapping_add(100 * (i % 2)),
            3 => last = i,
            _ => total = total.wrapping_add(first_factor(seed % 200 + i)),
        }
        for j in 0..bits.min(5) {
            if (seed >> j) % 16 == 15 && i > 5 {
                return total ^ j;
            }
            total = total.wrapping_mul(3).wrapping_add(j);
        }
        total = total.wrapping_add(bits.min(5));
        if total % 13 == 0 {
            break;
        }
    }
    total.wrapping_add(1000 * last + 100_000 * turns)
}

#[test]
fn each_thread_follows_its_own_path() {
    let seeds = scrambled(3000);
    let expected: Vec<_> = seeds.iter().map(|&seed| wander(seed, 12)).collect();
    each_device_and_ptxas(|gpu| {
        for size in [1, 7, 64, 200, gpu.limits().workgroup_threads.min(1024)] {
            let source = format!(
                "{WANDER}
                @group(0) @binding(0) var<storage, read_write> data: array<u32>;
                @compute @workgroup_size({size}) fn main(@builtin(global_invocation_id) id: vec3u) {{
                    if id.x >= arrayLength(&data) {{ return; }}
                    data[id.x] = wander(data[id.x], arrayLength(&data) / 250);
                }}"
            );
            let found = run(gpu, &source, 3000u32.div_ceil(size), &seeds);
            assert!(found == expected, "in workgroups of {size}");
        }
    });
}

#[test]
fn a_value_travels_down_a_long_chain_of_variables() {
    // Each turn makes one more variable differ between threads, which a compiler has to follow.
    let links = 0..50;
    let variables: String = links
        .clone()
        .map(|at| format!("var v{at} = 7u; "))
        .collect();
    let moves: String = links
        .map(|at| format!("v{at} = v{} + 1; ", at + 1))
        .collect();
    let source = format!(
        "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) id: u32) {{
            {variables}
            let v50 = id;
            for (var turn = 0u; turn < arrayLength(&data); turn++) {{ {moves} }}
            data[id] = v0;
        }}"
    );
    each_device_and_ptxas(|gpu| {
        assert_eq!(run(gpu, &source, 1, &[0; 64]), Vec::from_iter(50..114))
    });
}

#[test]
fn a_long_loop_runs_to_its_end() {
    let source = "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @compute @workgroup_size(1) fn main() {
            var sum = 0u;
            for (var i = 0u; i < arrayLength(&data); i++) { sum += data[i]; }
            data[0] = sum;
        }";
    each_device_and_ptxas(|gpu| {
        let sum = run(gpu, source, 1, &[1; 100_000])[0];
        let wrong = (sum != 100_000).then(|| format!("a sum of 100,000 ones gives {sum}"));
        deviations::assert_only_known(gpu, wrong.as_slice());
    });
}

#[test]
fn barriers_order_a_reduction() {
    let source = "
        @group(0) @binding(0) var<storage, read_write> data: array<u32>;
        var<workgroup> sums: array<u32, 128>;
        var<workgroup> width: u32;
        @compute @workgroup_size(8, 4, 4)
        fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) id: u32) {
            let first = group.x * 128;
            data[first + id] >>= 8u;
            storageBarrier();
            sums[id] = data[first + 127 - id];
            if id == 77 { width = 64; }
            for (var half = workgroupUniformLoad(&width); half > 0; half /= 2) {
                if id < half { sums[id] += sums[id + half]; }
                workgroupBarrier();
            }
            storageBarrier();
            data[first + id] = sums[0];
        }";
    let values = scrambled(128 * 40);
    let sums = values
        .chunks(128)
        .map(|group| group.iter().map(|value| value >> 8).sum());
    let expected: Vec<u32> = sums.flat_map(|sum| [sum; 128]).collect();
    each_device_and_ptxas(|gpu| assert_eq!(run(gpu, source, 40, &values), expected));
}

#[test]
fn a_workgroup_can_wait_for_the_one_before() {
    // The bound is only there so that a fault cannot hang a GPU.
    let source = "
        @group(0) @binding(0) var<storage, read_write> data: array<atomic<u32>>;
        @compute @workgroup_size(1) fn main() {
            let ticket = atomicAdd(&data[0], 1u) + 1;
            var before = 0u;
            for (var turn = 0u; before == 0 && turn < 20000000; turn++) { before = atomicLoad(&data[ticket]); }
            atomicStore(&data[ticket + 1], before + 3);
        }";
    each_device_that_has(&[Feature::ForwardProgress], |gpu| {
        let mut data = vec![0; 502];
        data[1] = 1;
        assert_eq!(run(gpu, source, 500, &data)[501], 1501);
    });
}

/// One thread's view of its subgroup.
struct Subgroup<'a> {
    lane: usize,
    values: &'a [u32],
    active: fn(u32) -> bool,
}

impl Subgroup<'_> {
    /// The values of the active lanes below `end`.
    fn below(&self, end: usize) -> impl Iterator<Item = u32> {
        let values = self.values.iter().take(end).copied();
        values.filter(|&value| (self.active)(value))
    }

    fn all(&self) -> impl Iterator<Item = u32> {
        self.below(usize::MAX)
    }

    fn ballot(&self, word: usize) -> u32 {
        let lanes = self.values.iter().skip(32 * word).take(32).enumerate();
        lanes
            .map(|(lane, &value)| u32::from((self.active)(value)) << lane)
            .sum()
    }
}

type Operation = (&'static str, fn(&Subgroup) -> u32);

fn product(values: impl Iterator<Item = u32>) -> u32 {
    values.fold(1, |product, value| product.wrapping_mul(value | 1))
}

/// These mean something whichever lanes are active. Each `x` is below 1,000.
const COLLECTIVE: &[Operation] = &[
    ("subgroupAdd(x)", |s| s.all().sum()),
    ("subgroupInclusiveAdd(x)", |s| s.below(s.lane + 1).sum()),
    ("subgroupExclusiveAdd(x)", |s| s.below(s.lane).sum()),
    ("subgroupAdd(1u)", |s| s.all().count() as u32),
    ("u32(subgroupAdd(vec2(1.0, f32(x))).y)", |s| s.all().sum()),
    ("u32(subgroupExclusiveAdd(f32(x)))", |s| {
        s.below(s.lane).sum()
    }),
    ("subgroupMul(x | 1)", |s| product(s.all())),
    ("subgroupInclusiveMul(x | 1)", |s| {
        product(s.below(s.lane + 1))
    }),
    ("subgroupExclusiveMul(x | 1)", |s| product(s.below(s.lane))),
    (
        "u32(subgroupExclusiveMul(select(1.0, -1.0, x > 500)) + 1)",
        |s| 2 * u32::from(s.below(s.lane).filter(|&x| x > 500).count() % 2 == 0),
    ),
    ("subgroupMin(x)", |s| s.all().min().unwrap()),
    ("subgroupMax(x)", |s| s.all().max().unwrap()),
    ("u32(subgroupMin(i32(x) - 500) + 500)", |s| {
        s.all().min().unwrap()
    }),
    ("u32(subgroupMax(f32(x) - 500) + 500)", |s| {
        s.all().max().unwrap()
    }),
    ("subgroupAnd(x | 0x155)", |s| {
        s.all().fold(!0, |all, x| all & (x | 0x155))
    }),
    ("subgroupOr(1u << (x % 32))", |s| {
        s.all().fold(0, |any, x| any | 1 << (x % 32))
    }),
    ("subgroupXor(x)", |s| s.all().fold(0, |odd, x| odd ^ x)),
    ("u32(subgroupAll(x > 30))", |s| {
        s.all().all(|x| x > 30).into()
    }),
    ("u32(subgroupAny(x < 30))", |s| {
        s.all().any(|x| x < 30).into()
    }),
    ("subgroupBallot(true).x", |s| s.ballot(0)),
    ("subgroupBallot().y", |s| s.ballot(1)),
    ("countOneBits(subgroupBallot(x > 500).x)", |s| {
        s.below(32).filter(|&x| x > 500).count() as u32
    }),
    ("subgroupBroadcastFirst(x)", |s| s.all().next().unwrap()),
];

/// These need every lane.
const SHUFFLES: &[Operation] = &[
    ("subgroupBroadcast(x, 2u)", |s| s.values[2]),
    ("subgroupShuffle(x, x % size)", |s| {
        s.values[s.values[s.lane] as usize % s.values.len()]
    }),
    ("subgroupShuffleXor(vec2(lane, x), 3u).y", |s| {
        s.values[s.lane ^ 3]
    }),
    ("select(0, subgroupShuffleUp(x, 2u), lane >= 2)", |s| {
        s.lane.checked_sub(2).map_or(0, |lane| s.values[lane])
    }),
    (
        "select(0, subgroupShuffleDown(x, 3u), lane + 3 < size)",
        |s| s.values.get(s.lane + 3).copied().unwrap_or(0),
    ),
    ("quadBroadcast(x, 1u)", |s| s.values[s.lane & !3 | 1]),
    ("quadSwapX(x)", |s| s.values[s.lane ^ 1]),
    ("quadSwapY(x)", |s| s.values[s.lane ^ 2]),
    ("quadSwapDiagonal(x)", |s| s.values[s.lane ^ 3]),
];

/// `condition` is `active` in WGSL.
fn check_subgroups(
    gpu: &Device,
    operations: &[Operation],
    threads: usize,
    (condition, active): (&str, fn(u32) -> bool),
) {
    const GROUPS: usize = 3;
    let all = GROUPS * threads;
    let statements = operations.iter().zip(3..);
    let statements =
        statements.map(|((wgsl, _), row)| format!("data[{row} * {all} + id.x] = {wgsl};\n"));
    let source = format!(
        "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
        @compute @workgroup_size({threads})
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(subgroup_size) size: u32,
                @builtin(subgroup_invocation_id) lane: u32, @builtin(subgroup_id) subgroup: u32,
                @builtin(num_subgroups) subgroups: u32) {{
            let x = data[id.x];
            data[{all} + id.x] = size;
            data[2 * {all} + id.x] = (subgroups << 16) | (subgroup * size + lane);
            if {condition} {{ {} }}
        }}",
        statements.collect::<String>()
    );
    let mut data: Vec<_> = scrambled(all).iter().map(|word| word % 1000).collect();
    data.resize((3 + operations.len()) * all, 0);
    let data = run(gpu, &source, GROUPS as u32, &data);
    let rows: Vec<_> = data.chunks(all).collect();

    let size = rows[1][0] as usize;
    let mut wrong = Vec::new();
    for (id, word) in rows[2].iter().enumerate() {
        assert_eq!(
            *word as u16 as usize,
            id % threads,
            "the subgroup and lane of thread {id}"
        );
    }
    let mut counts = rows[2].iter().map(|word| word >> 16);
    if let Some(count) = counts.find(|&count| count as usize != threads.div_ceil(size)) {
        wrong.push(format!(
            "num_subgroups of {threads} threads, {size} in each, is {count}"
        ));
    }
    for ((wgsl, model), found) in operations.iter().zip(&rows[3..]) {
        let subgroups = rows[0].chunks(threads).flat_map(|group| group.chunks(size));
        let expected = subgroups.flat_map(|values| {
            (0..values.len()).map(move |lane| match active(values[lane]) {
                true => model(&Subgroup {
                    lane,
                    values,
                    active,
                }),
                false => 0,
            })
        });
        let mut pairs = expected.zip(*found).enumerate();
        if let Some((id, (expected, found))) =
            pairs.find(|(_, (expected, found))| expected != *found)
        {
            wrong.push(format!(
                "{wgsl} if {condition} gives {found}, not {expected}, in thread {id}"
            ));
        }
    }
    deviations::assert_only_known(gpu, &wrong);
}

#[test]
fn subgroups_combine_their_active_lanes() {
    each_device_that_has(&[Feature::Subgroups], |gpu| {
        check_subgroups(gpu, COLLECTIVE, 128, ("true", |_| true));
        check_subgroups(gpu, COLLECTIVE, 128, ("x % 3 == 0", |x| x % 3 == 0));
        // The last subgroup is short.
        check_subgroups(gpu, COLLECTIVE, 77, ("true", |_| true));
    });
}

#[test]
fn subgroups_shuffle() {
    each_device_that_has(&[Feature::Subgroups], |gpu| {
        check_subgroups(gpu, SHUFFLES, 128, ("true", |_| true));
    });
}
