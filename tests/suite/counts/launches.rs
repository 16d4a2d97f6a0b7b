//! Launches whose size is in a buffer.

use isogpu::{Backend, Device, ErrorKind, Feature, Profile, Twin};

use super::{assert_holds, bad_count};
use crate::common::{each_device, each_device_with, skip};

/// Each workgroup adds its threads to its own cell, of a grid of 7 by 5 by any depth.
const CENSUS: &str = "
    @group(0) @binding(0) var<storage, read_write> cells: array<atomic<u32>>;
    @group(0) @binding(1) var<storage, read_write> seen: vec4u;
    @compute @workgroup_size(4, 2)
    fn census(@builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u,
              @builtin(global_invocation_id) id: vec3u) {
        if all(id / vec3u(4u, 2u, 1u) == group) {
            atomicAdd(&cells[group.x + 7u * (group.y + 5u * group.z)], 1u);
        }
        if all(id + 1u == groups * vec3u(4u, 2u, 1u)) {
            seen = vec4u(groups, 1u);
        }
    }";

const MARK: &str = "
    @group(0) @binding(0) var<storage, read_write> data: array<u32>;
    @compute @workgroup_size(64) fn mark(@builtin(global_invocation_id) id: vec3u) { data[id.x] += 1u; }";

fn check_grids(gpu: &Device) {
    let kernel = gpu.kernel(CENSUS, "census").unwrap();
    for (counts, are_threads, grid) in [
        (&[7, 5, 3][..], false, [7, 5, 3]),
        (&[3, 4, 2], false, [3, 4, 2]),
        (&[2, 5], false, [2, 5, 1]),
        (&[6], false, [6, 1, 1]),
        (&[4, 0, 2], false, [0; 3]),
        (&[17, 7, 2], true, [5, 4, 2]),
        (&[28, 10, 3], true, [7, 5, 3]),
        (&[1], true, [1, 1, 1]),
        (&[0], true, [0; 3]),
    ] {
        let (mut cells, mut seen) = (gpu.alloc::<u32>(105).unwrap(), gpu.alloc::<u32>(4).unwrap());
        let padded = gpu.upload(&[&[99], counts, &[99]].concat()).unwrap();
        let counts = padded.view(1..=counts.len()).unwrap();
        let call = kernel.call().bind_mut("cells", &mut cells);
        let call = call.bind_mut("seen", &mut seen);
        let call = match are_threads {
            true => call.threads_from(&counts, [28, 10, 3]),
            false => call.workgroups_from(&counts, [7, 5, 3]),
        };
        call.launch().unwrap();
        let is_inside =
            |cell: u32| cell % 7 < grid[0] && cell / 7 % 5 < grid[1] && cell / 35 < grid[2];
        let expected: Vec<u32> = (0..105).map(|it| 8 * u32::from(is_inside(it))).collect();
        assert_eq!(cells.download().unwrap(), expected, "{grid:?}");
        assert_eq!(seen.download().unwrap()[..3], grid);
    }
}

#[test]
fn every_workgroup_runs_once_and_knows_the_grid() {
    each_device(check_grids);
}

#[test]
fn a_grid_over_the_drivers_limit_is_split() {
    let mut info = Device::open("cpu").unwrap().info().clone();
    info.limits.workgroups = [3, 2, 2];
    each_device_with(|builder| builder.like(Profile::from(&info)), check_grids);
}

/// On CUDA, these are more workgroups than there are blocks.
#[test]
fn every_workgroup_starts_with_fresh_memory() {
    let source = "@group(0) @binding(0) var<storage, read_write> sums: array<u32>;
        var<workgroup> sum: atomic<u32>;
        var<private> calls: array<u32, 3>;
        @compute @workgroup_size(64)
        fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
            calls[thread % 3u] += 1u;
            atomicAdd(&sum, calls[0] + calls[1] + calls[2]);
            workgroupBarrier();
            if thread < 63u { return; }
            sums[group.x + 100u * group.y] += atomicLoad(&sum) + group.y;
        }";
    each_device(|gpu| {
        let mut sums = gpu.alloc::<u32>(20_000).unwrap();
        let counts = gpu.upload(&[100u32, 150]).unwrap();
        let kernel = gpu.kernel(source, "main").unwrap();
        let call = kernel.call().bind_mut("sums", &mut sums);
        call.workgroups_from(&counts, [100, 200]).launch().unwrap();
        let expected = (0..20_000).map(|at| if at < 15_000 { 64 + at / 100 } else { 0 });
        assert!(sums.download().unwrap().into_iter().eq(expected));
    });
}

#[test]
fn subgroups_are_whole_again_in_each_workgroup() {
    let source = "@group(0) @binding(0) var<storage, read_write> total: atomic<u32>;
        @compute @workgroup_size(64) fn main(@builtin(local_invocation_index) thread: u32) {
            if thread % 2u == 1u { return; }
            let lanes = subgroupAdd(1u);
            if subgroupExclusiveAdd(1u) == 0u { atomicAdd(&total, lanes); }
        }";
    each_device(|gpu| {
        if !gpu.info().has(Feature::Subgroups) {
            return skip(format_args!("{} has no subgroups", gpu.info().id));
        }
        let (mut total, count) = (gpu.alloc::<u32>(1).unwrap(), gpu.upload(&[9000]).unwrap());
        let kernel = gpu.kernel(source, "main").unwrap();
        let call = kernel.call().bind_mut("total", &mut total);
        call.workgroups_from(&count, 10_000).launch().unwrap();
        assert_eq!(total.download().unwrap(), [9000 * 32]);
    });
}

#[test]
fn a_kernel_may_change_the_count_that_launched_it() {
    let source = "@group(0) @binding(0) var<storage, read_write> count: atomic<u32>;
        @compute @workgroup_size(1) fn double() { atomicAdd(&count, 1u); }";
    each_device(|gpu| {
        let kernel = gpu.kernel(source, "double").unwrap();
        let mut count = gpu.upload(&[3u32]).unwrap();
        let step = gpu.record(|| {
            let call = kernel.call().threads_from(&count, 1 << 20);
            call.bind_mut("count", &mut count).launch()
        });
        let step = step.unwrap();
        (0..10).for_each(|_| step.run().unwrap());
        assert_eq!(count.download().unwrap(), [3 << 10]);
    });
}

#[test]
fn a_count_over_its_limit_is_reported_and_runs_nothing() {
    each_device(|gpu| {
        let kernel = gpu.kernel(MARK, "mark").unwrap();
        for (counts, words) in [
            (
                [129, 1],
                "a count of 129 threads along x is out of bounds for the launch of at most 128 at",
            ),
            ([u32::MAX, 1], "a count of 4294967295 threads along x"),
            ([0, 2], "a count of 2 threads along y"),
        ] {
            let (mut data, counts) = (gpu.alloc::<u32>(256).unwrap(), gpu.upload(&counts).unwrap());
            let call = kernel.call().bind_mut("data", &mut data);
            call.threads_from(&counts, 128).launch().unwrap();
            let error = bad_count(gpu, line!() - 1);
            assert!(error.message().starts_with(words), "{error}");
            assert_eq!(data.download().unwrap_err(), error);
            assert_holds(gpu, &data, &[0; 256]);
        }
    });
}

#[test]
fn a_sequence_recovers_from_a_bad_count() {
    each_device(|gpu| {
        let kernel = gpu.kernel(MARK, "mark").unwrap();
        let (mut data, mut count) = (gpu.alloc::<u32>(128).unwrap(), gpu.upload(&[3]).unwrap());
        let call = kernel.call().bind_mut("data", &mut data);
        let call = call.workgroups_from(&count, 2);
        let (step, line) = (gpu.record(|| call.launch()).unwrap(), line!());
        step.run().unwrap();
        assert!(bad_count(gpu, line).message().contains("3 workgroups"));

        count.write(0, &[1]).unwrap();
        data.fill(0).unwrap();
        step.run().unwrap();
        assert_eq!(data.download().unwrap(), [[1; 64], [0; 64]].concat());
    });
}

#[test]
fn a_counted_kernel_still_reports_its_own_faults() {
    each_device(|gpu| {
        let kernel = gpu.kernel(MARK, "mark").unwrap();
        let mut data = gpu.alloc::<u32>(639_999).unwrap();
        let count = gpu.upload(&[640_000]).unwrap();
        let call = kernel.call().bind_mut("data", &mut data);
        call.threads_from(&count, u32::MAX >> 8).launch().unwrap();
        let error = gpu.sync().unwrap_err();
        assert!(error.message().contains("thread (639999, 0, 0)"), "{error}");
    });
}

#[test]
fn wrong_counts_and_limits_are_refused_at_once() {
    each_device(|gpu| {
        let kernel = gpu.kernel(MARK, "mark").unwrap();
        let mut data = gpu.alloc::<u32>(64).unwrap();
        let mut refusal = |counts, at_most: [i32; 3]| {
            let call = kernel.call().bind_mut("data", &mut data);
            let outcome = call.workgroups_from(&counts, at_most).launch();
            outcome.unwrap_err().kind()
        };
        let counts = |len| gpu.alloc::<u32>(len).unwrap();
        assert_eq!(refusal(counts(0), [1; 3]), ErrorKind::InvalidArgument);
        assert_eq!(refusal(counts(4), [1; 3]), ErrorKind::InvalidArgument);
        assert_eq!(refusal(counts(1), [-1, 1, 1]), ErrorKind::InvalidArgument);
        assert_eq!(refusal(counts(3), [2000; 3]), ErrorKind::LimitExceeded);
        let foreign = Device::open("cpu").unwrap().alloc(1).unwrap();
        assert_eq!(refusal(foreign, [1; 3]), ErrorKind::WrongDevice);
        gpu.sync().unwrap();
    });
}

#[test]
fn a_twin_gives_way_to_its_wgsl() {
    let idle = ".version 6.3\n.target sm_50\n.address_size 64\n.visible .entry mark(.param .u64 data) { ret; }";
    each_device(|gpu| {
        if gpu.info().id.backend() != Backend::Cuda {
            return skip(format_args!("{} is not CUDA", gpu.info().id));
        }
        // SAFETY: the twin does nothing.
        let kernel = unsafe { gpu.kernel_builder(MARK).twin(Twin::ptx(idle)) };
        let kernel = kernel.build().unwrap();
        let (mut data, count) = (gpu.alloc::<u32>(64).unwrap(), gpu.upload(&[1]).unwrap());
        let call = kernel.call().bind_mut("data", &mut data);
        call.workgroups_from(&count, 1).launch().unwrap();
        assert_eq!(data.download().unwrap(), [1; 64]);
    });
}

/// CUDA's loop would hang at a barrier that some threads have gone past.
#[test]
fn cuda_loops_only_where_all_threads_reach_every_barrier() {
    let cpu = Device::open("cpu").unwrap();
    for (body, loops) in [
        ("if thread > 3u { return; } data[thread] = 1u;", true),
        (
            "tile[thread] = 1u; workgroupBarrier(); if thread > 3u { return; } data[thread] = tile[9];",
            true,
        ),
        ("if group.x > size { return; } workgroupBarrier();", true),
        (
            "for (var i = 0u; i < size; i++) { if thread < i { continue; } data[i] = 1u; } workgroupBarrier();",
            true,
        ),
        (
            "for (var i = size; i > 0u; i /= 2u) { if thread < i { tile[thread] += 1u; } workgroupBarrier(); }",
            true,
        ),
        ("if thread > 3u { return; } workgroupBarrier();", false),
        ("if thread < 32u { storageBarrier(); }", false),
        ("if data[0] > 3u { return; } workgroupBarrier();", false),
        (
            "for (var i = thread; i < size; i++) { workgroupBarrier(); }",
            false,
        ),
        (
            "for (var i = 0u; i < size; i++) { workgroupBarrier(); if i == thread { break; } }",
            false,
        ),
        (
            "var n = 1u; if thread > 3u { n = size; } if n > 1u { workgroupBarrier(); }",
            false,
        ),
    ] {
        let source = format!(
            "@group(0) @binding(0) var<storage, read_write> data: array<u32>;
            @group(0) @binding(1) var<uniform> size: u32;
            var<workgroup> tile: array<u32, 64>;
            @compute @workgroup_size(64)
            fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {{ {body} }}"
        );
        let kernel = cpu.kernel(&source, "main").unwrap();
        assert_eq!(kernel.counted_ptx(90).unwrap().1, loops, "{body}");
        crate::ptx::assemble(|sm| Ok(kernel.counted_ptx(sm)?.0.into_bytes()));
    }
}

/// Whether all threads reach this barrier depends on workgroup memory, so CUDA does not loop.
#[test]
fn a_barrier_behind_a_uniform_load_is_reached() {
    let source = "@group(0) @binding(0) var<storage, read_write> total: atomic<u32>;
        var<workgroup> is_odd: u32;
        @compute @workgroup_size(64)
        fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
            if thread == 0u { is_odd = group.x % 2u; }
            if workgroupUniformLoad(&is_odd) == 0u { return; }
            workgroupBarrier();
            atomicAdd(&total, 1u);
        }";
    each_device(|gpu| {
        let (mut total, count) = (gpu.alloc::<u32>(1).unwrap(), gpu.upload(&[9000]).unwrap());
        let kernel = gpu.kernel(source, "main").unwrap();
        let call = kernel.call().bind_mut("total", &mut total);
        call.workgroups_from(&count, 10_000).launch().unwrap();
        assert_eq!(total.download().unwrap(), [4500 * 64]);
    });
}
