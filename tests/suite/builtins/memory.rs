//! Layouts, address spaces and atomics.

use isogpu::{Device, ErrorKind, Feature};

use super::kernel::{each_device_that_has, run, scrambled};
use crate::ptx::each_device_and_ptxas;

/// In words: `a` 0, `b` 4, `c` 7, `m` 8, `inner` 16 with a stride of 4, `d` 24, `e` 32, and 40 in all.
const RECORD: &str = "
    struct Inner { x: vec2u, y: u32 }
    struct Record {
        a: u32, b: vec3u, c: u32, m: mat2x3f, inner: array<Inner, 2>, @size(20) d: u32, @align(32) e: vec2u,
    }";
const RECORD_FIELDS: [usize; 20] = [
    0, 4, 5, 6, 7, 8, 9, 10, 12, 13, 14, 16, 17, 18, 20, 21, 22, 24, 32, 33,
];

/// Distinct, and each a normal float.
fn numbered(count: u32) -> Vec<u32> {
    (0..count).map(|at| 0x4000_0000 + at).collect()
}

#[test]
fn members_lie_where_the_layout_rules_put_them() {
    for space in ["uniform", "storage", "immediate"] {
        let (attributes, features): (_, &[_]) = match space {
            "immediate" => ("", &[Feature::Immediates]),
            _ => ("@group(0) @binding(1)", &[]),
        };
        // Immediates hold no arrays, and few bytes.
        let (record, last, words, expected): (_, _, _, &[u32]) = match space {
            "immediate" => (
                "struct Record { a: u32, b: vec3u, c: u32, m: mat2x3f }",
                "",
                16,
                &[0, 6, 7, 14],
            ),
            _ => (
                RECORD,
                "data[4] = it.inner[one].x.y; data[5] = it.inner[one].y; data[6] = it.d; data[7] = it.e[one];",
                40,
                &[0, 6, 7, 14, 21, 22, 24, 33],
            ),
        };
        let source = format!(
            "{record}
            @group(0) @binding(0) var<storage, read_write> data: array<u32>;
            {attributes} var<{space}> it: Record;
            @compute @workgroup_size(1) fn main() {{
                let one = data[0];
                data[0] = it.a; data[1] = it.b.z; data[2] = it.c; data[3] = bitcast<u32>(it.m[one].z);
                {last}
            }}"
        );
        each_device_that_has(features, |gpu| {
            let kernel = gpu.kernel(&source, "main").unwrap();
            let (record, buffer) = (numbered(words), gpu.upload(&numbered(words)).unwrap());
            let mut data = gpu.upload(&vec![1u32; expected.len()]).unwrap();
            let call = match space {
                "storage" => kernel.call().bind("it", &buffer),
                _ => kernel
                    .call()
                    .uniform_bytes("it", bytemuck::cast_slice(&record)),
            };
            call.bind_mut("data", &mut data)
                .threads(1)
                .launch()
                .unwrap();
            let expected: Vec<_> = expected.iter().map(|&at| record[at as usize]).collect();
            assert_eq!(data.download().unwrap(), expected, "{space}");
        });
    }
}

#[test]
fn a_struct_passes_through_every_space_and_its_padding_is_never_written() {
    let source = format!(
        "{RECORD}
        @group(0) @binding(0) var<storage, read_write> data: array<Record>;
        var<workgroup> shared_copy: array<Record, 20>;
        var<private> own_copy: array<Record, 2>;
        fn same(record: Record) -> Record {{ var copy = record; return copy; }}
        @compute @workgroup_size(20) fn main(@builtin(local_invocation_index) id: u32) {{
            own_copy[id % 2] = data[id];
            shared_copy[id] = same(own_copy[id % 2]);
            workgroupBarrier();
            data[20 + id] = shared_copy[19 - id];
        }}"
    );
    let before = numbered(40 * 40);
    let mut expected = before.clone();
    for id in 0..20 {
        for field in RECORD_FIELDS {
            expected[(20 + id) * 40 + field] = before[(19 - id) * 40 + field];
        }
    }
    each_device_and_ptxas(|gpu| assert_eq!(run(gpu, &source, 1, &before), expected));
}

#[test]
fn a_runtime_array_ends_a_struct_and_knows_its_length() {
    let source = "
        struct Data { length: u32, items: array<vec3u> }
        @group(0) @binding(0) var<storage, read_write> data: Data;
        @compute @workgroup_size(1) fn main() {
            data.length = arrayLength(&data.items);
            data.items[data.length - 1] = vec3(1, 2, 3);
        }";
    each_device_and_ptxas(|gpu| {
        assert_eq!(
            run(gpu, source, 1, &[9; 12]),
            [2, 9, 9, 9, 9, 9, 9, 9, 1, 2, 3, 9]
        )
    });
}

#[test]
fn threads_write_neighbouring_halves_without_touching_each_other() {
    let source = "enable f16;
        @group(0) @binding(0) var<storage, read_write> data: array<f16>;
        var<workgroup> tile: array<f16, 37>;
        @compute @workgroup_size(37) fn main(@builtin(local_invocation_index) id: u32) {
            tile[id] = data[id] * 2;
            workgroupBarrier();
            data[id] = tile[36 - id];
        }";
    let halves =
        |values: &mut dyn Iterator<Item = u8>| values.map(half::f16::from).collect::<Vec<_>>();
    let expected = halves(&mut (0..37).rev().map(|at| 2 * at).chain([37]));
    each_device_that_has(&[Feature::F16], |gpu| {
        let kernel = gpu.kernel(source, "main").unwrap();
        let mut data = gpu.upload(&halves(&mut (0..38))).unwrap();
        kernel
            .call()
            .bind_mut("data", &mut data)
            .workgroups(1)
            .launch()
            .unwrap();
        assert_eq!(data.download().unwrap(), expected);
    });
}

#[test]
fn workgroup_and_private_memory_start_afresh_in_every_workgroup() {
    let source = "
        struct Mixed { flag: bool, count: atomic<u32>, values: array<vec3f, 50> }
        @group(0) @binding(0) var<storage, read_write> data: array<u32>;
        var<workgroup> mixed: Mixed;
        var<private> own: array<u32, 50>;
        @compute @workgroup_size(50)
        fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
            data[id.x] = u32(mixed.flag) + atomicLoad(&mixed.count) + u32(mixed.values[local].z) + own[local];
            workgroupBarrier();
            if local == 0 { mixed.flag = true; }
            atomicAdd(&mixed.count, 1u);
            mixed.values[local] = vec3(7.0);
            own[local] = 9;
            workgroupBarrier();
            data[id.x] += u32(mixed.flag) + atomicLoad(&mixed.count) + u32(mixed.values[49 - local].z) + own[local];
        }";
    each_device_and_ptxas(|gpu| assert_eq!(run(gpu, source, 300, &[1; 15_000]), [67; 15_000]));
}

/// Every thread applies each atomic to a total of its own kind.
fn check_atomics<T: bytemuck::Pod + PartialEq + std::fmt::Debug>(
    gpu: &Device,
    scalar: &str,
    values: &[T],
    start: [T; 7],
    expected: [T; 7],
) {
    let source = format!(
        "@group(0) @binding(0) var<storage, read> values: array<{scalar}>;
        @group(0) @binding(1) var<storage, read_write> totals: array<atomic<{scalar}>, 7>;
        @compute @workgroup_size(100) fn main(@builtin(global_invocation_id) id: vec3u) {{
            let value = values[id.x];
            atomicAdd(&totals[0], value);
            atomicSub(&totals[1], value);
            atomicMin(&totals[2], value);
            atomicMax(&totals[3], value);
            atomicAnd(&totals[4], value | 0x70);
            atomicOr(&totals[5], value & 0x70);
            atomicXor(&totals[6], value);
        }}"
    );
    let kernel = gpu.kernel(&source, "main").unwrap();
    let (buffer, mut totals) = (gpu.upload(values).unwrap(), gpu.upload(&start).unwrap());
    let call = kernel
        .call()
        .bind("values", &buffer)
        .bind_mut("totals", &mut totals);
    call.threads(values.len() as u32).launch().unwrap();
    assert_eq!(totals.download().unwrap(), expected, "{scalar}");
}

macro_rules! check_atomics {
    ($gpu:expr, $scalar:ty) => {{
        let widen = |word: u32| (u64::from(word).wrapping_mul(0x9e37_79b9_7f4a_7c15)) as $scalar;
        let values: Vec<_> = scrambled(30_000).into_iter().map(widen).collect();
        let sum = values.iter().fold(0, |sum, &value| value.wrapping_add(sum));
        let (least, greatest) = (values.iter().min().unwrap(), values.iter().max().unwrap());
        let xor = values.iter().fold(0, |xor, value| xor ^ value);
        let start = [0, 0, <$scalar>::MAX, <$scalar>::MIN, !0, 1, 0];
        let expected = [sum, sum.wrapping_neg(), *least, *greatest, 0x70, 0x71, xor];
        check_atomics($gpu, stringify!($scalar), &values, start, expected);
    }};
}

#[test]
fn storage_atomics_lose_no_update() {
    each_device_and_ptxas(|gpu| {
        check_atomics!(gpu, u32);
        check_atomics!(gpu, i32);
    });
    each_device_that_has(&[Feature::Int64, Feature::AtomicInt64], |gpu| {
        check_atomics!(gpu, u64);
        check_atomics!(gpu, i64);
    });
    each_device_that_has(&[Feature::AtomicF32], |gpu| {
        let source = "@group(0) @binding(0) var<storage, read_write> data: array<atomic<f32>>;
            @compute @workgroup_size(100) fn main() { atomicAdd(&data[0], 0.5); atomicSub(&data[1], 2.0); }";
        let kernel = gpu.kernel(source, "main").unwrap();
        let mut data = gpu.upload(&[1f32; 2]).unwrap();
        kernel
            .call()
            .bind_mut("data", &mut data)
            .workgroups(300)
            .launch()
            .unwrap();
        assert_eq!(data.download().unwrap(), [15_001.0, -59_999.0]);
    });
}

#[test]
fn atomics_return_what_was_there() {
    let steps = "
        atomicStore(cell, 12);
        data.seen = array(
            atomicAdd(cell, 3), atomicSub(cell, 20), atomicMax(cell, 6), atomicMin(cell, -2),
            atomicAnd(cell, 7), atomicOr(cell, 9), atomicXor(cell, 5), atomicExchange(cell, 40),
            atomicCompareExchangeWeak(cell, 41, 50).old_value,
            i32(atomicCompareExchangeWeak(cell, 41, 50).exchanged), atomicLoad(cell), 0);
        while !atomicCompareExchangeWeak(cell, 40, 60).exchanged {}
        data.seen[11] = atomicLoad(cell);";
    for cell in ["data.cell", "own"] {
        let source = format!(
            "struct Data {{ seen: array<i32, 12>, cell: atomic<i32> }}
            @group(0) @binding(0) var<storage, read_write> data: Data;
            var<workgroup> own: atomic<i32>;
            @compute @workgroup_size(1) fn main() {{ let cell = &{cell}; {steps} }}"
        );
        each_device_and_ptxas(|gpu| {
            let kernel = gpu.kernel(&source, "main").unwrap();
            let mut data = gpu.alloc::<i32>(13).unwrap();
            kernel
                .call()
                .bind_mut("data", &mut data)
                .threads(1)
                .launch()
                .unwrap();
            let seen = data.download().unwrap();
            assert_eq!(
                seen[..12],
                [12, 15, -5, 6, -2, 6, 15, 10, 40, 0, 40, 60],
                "{cell}"
            );
        });
    }
}

#[test]
fn each_thread_draws_a_ticket_of_its_own() {
    let source = "
        struct Data { added: atomic<u32>, swapped: atomic<u32>, drawn: array<atomic<u32>> }
        @group(0) @binding(0) var<storage, read_write> data: Data;
        var<workgroup> next: atomic<u32>;
        @compute @workgroup_size(40) fn main(@builtin(workgroup_id) group: vec3u) {
            atomicAdd(&data.drawn[atomicAdd(&data.added, 1u)], 1u);
            atomicAdd(&data.drawn[group.x * 40 + atomicAdd(&next, 1u)], 10u);
            var old = 0u;
            loop {
                let attempt = atomicCompareExchangeWeak(&data.swapped, old, old + 1);
                if attempt.exchanged { break; }
                old = attempt.old_value;
            }
            atomicAdd(&data.drawn[old], 100u);
        }";
    let expected = [[2000; 2].as_slice(), &[111; 2000]].concat();
    each_device_and_ptxas(|gpu| assert_eq!(run(gpu, source, 50, &[0; 2002]), expected));
}

#[test]
fn the_cpu_stops_an_unchecked_kernel_that_goes_out_of_bounds() {
    let cpu = Device::builder()
        .device("cpu".parse().unwrap())
        .open()
        .unwrap();
    let accesses = [
        ("data[at] = 1;", "data"),
        ("data[0] = data[at];", "data"),
        ("data[0] = data[data[1]];", "data"),
        ("tile[at][id] = 1; data[id] = tile[id][0];", "tile"),
        ("tile[0][at] = 1; data[id] = tile[id][0];", "tile"),
        ("own[at] = 1; data[id] = own[id];", "own"),
        ("data[id] = atomicAdd(&counts[at], 1u);", "counts"),
    ];
    for (access, variable) in accesses {
        let source = format!(
            "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
            var<workgroup> tile: array<array<u32, 32>, 32>;
            var<workgroup> counts: array<atomic<u32>, 32>;
            var<private> own: array<u32, 1024>;
            @compute @workgroup_size(32) fn main(@builtin(local_invocation_index) id: u32) {{
                let at = select(id, data[1], id == 17);
                {access}
            }}"
        );
        // SAFETY: the CPU checks each access whatever the policy, which is what this tests.
        let kernel = unsafe { cpu.kernel_builder(&source).unchecked() }
            .build()
            .unwrap();
        for index in [1024, 1 << 20, -2000i32 as u32] {
            let mut data = cpu.upload(&[index; 1024]).unwrap();
            let error = kernel
                .call()
                .bind_mut("data", &mut data)
                .threads(32)
                .launch()
                .and_then(|()| cpu.sync())
                .unwrap_err();
            assert_eq!(error.kind(), ErrorKind::OutOfBounds, "{error}");
            assert_eq!(error.text("variable"), Some(variable), "{error}");
            assert_eq!(error.number("line"), Some(7), "{error}");
        }
    }
}
