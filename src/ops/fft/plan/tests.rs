use proptest::prelude::*;

use super::super::problem::Precision::{self, Double, Single};
use super::super::{FftDescription, Norm, numbers, wgsl};
use super::*;
use crate::device::Device;
use crate::info::{DeviceInfo, Profile};

const TASKS: [Task; 5] = [
    Task::RealConvolve,
    Task::Forward,
    Task::Convolve,
    Task::RealForward,
    Task::RealInverse,
];

fn h100() -> DeviceInfo {
    let mut info = Device::open("cpu").unwrap().info().clone();
    info.id = "cuda".parse().unwrap();
    info.limits.buffer_bytes = 80 << 30;
    info.limits.binding_bytes = (4 << 30) - 4;
    info.limits.memory_bytes = Some(80 << 30);
    info.limits.compute_units = Some(132);
    info.limits.cache_bytes = Some(50 << 20);
    info
}

/// With the capabilities of the CUDA driver, which all of these devices are taken to have.
fn machine_of(info: &DeviceInfo, precision: Precision) -> Machine {
    let driver = crate::backend::Capabilities {
        own_lowering: true,
        cheap_storage_barrier: true,
        ordered_atomics: true,
        ..Default::default()
    };
    Machine::new(info, driver, precision)
}

fn devices() -> Vec<DeviceInfo> {
    let like = Profile::NAMES
        .iter()
        .map(|name| Profile::load(name).unwrap().replace(&h100()));
    like.chain([h100()]).collect()
}

fn problem(shape: &[usize], batch: usize, precision: Precision) -> Problem {
    Problem::new(shape, batch, None, Norm::default(), precision).unwrap()
}

/// Plans, and holds every launch to the device's limits and to the buffers.
fn checked(info: &DeviceInfo, problem: &Problem, task: Task, is_in_place: bool) -> Schedule {
    let (machine, limits) = (machine_of(info, problem.precision), &info.limits);
    let schedule = plan(&machine, problem, task, is_in_place).unwrap();
    let size = problem.precision.complex_bytes();
    let (real, half) = (problem.len() * size / 2, problem.halved().len() * size);
    let (input, output) = match task {
        Task::RealForward => (real, half),
        Task::RealInverse => (half, real),
        Task::RealConvolve => (real, real),
        _ => (2 * real, 2 * real),
    };
    let mut last_written = 0;
    for job in &schedule.jobs {
        for (place, span) in job.spans(&machine) {
            assert!(
                span.end - span.start < limits.binding_bytes,
                "{problem}: {job:?}"
            );
            let bytes = match place {
                FftPlace::Input if !is_in_place => input,
                FftPlace::Output => output,
                FftPlace::Spectrum if task == Task::RealConvolve => {
                    problem.halved().array_len() * size
                }
                FftPlace::Spectrum => problem.array_len() * size,
                FftPlace::Chirp(len) | FftPlace::ChirpSpectrum { padded: len, .. } => len * size,
                FftPlace::Scratch(_) => usize::MAX,
                FftPlace::Input => 0,
            };
            assert!(span.end <= bytes as u64, "{problem}: {job:?}");
            if place == FftPlace::Output {
                last_written = last_written.max(span.end);
            }
        }
        for FftStep { pass, tile } in &job.steps {
            let points = tile.method.points();
            let suits = match tile.method.algorithm {
                Algorithm::Direct => points == pass.len,
                Algorithm::Rader => {
                    points + 1 == pass.len && pass.twist.is_none() && pass.spectrum().is_none()
                }
                Algorithm::Bluestein => points + 2 >= 2 * pass.len,
            };
            let element = if tile.in_parts { size / 2 } else { size };
            let has_room =
                tile.lines * tile.method.room() * element <= limits.workgroup_bytes as usize;
            assert!(
                suits && (has_room || tile.method.radices.len() == 1),
                "{problem}: {job:?}"
            );
            let has_stages_alone =
                pass.pairing.is_none() && tile.method.algorithm != Algorithm::Rader;
            assert!(has_stages_alone || !tile.in_parts, "{problem}: {job:?}");
            assert!((1..=limits.workgroup_threads as usize).contains(&tile.threads));
            assert!(tile.threads * tile.registers <= machine.workgroup_registers);
            assert!(
                tile.lines.is_multiple_of(tile.source_run)
                    && tile.lines.is_multiple_of(tile.target_run)
            );
            assert_ne!(pass.target.operand.place, FftPlace::Input);
        }
    }
    assert_eq!(last_written, output as u64, "{problem}");
    schedule
}

#[test]
fn every_length_to_5000_under_every_profile() {
    let mut machines = Vec::new();
    for info in devices() {
        for precision in [Single, Double] {
            // Several profiles look the same to the planner at these sizes.
            let machine = machine_of(&info, precision);
            let manner = (
                precision,
                machine.workgroup_points,
                machine.workgroup_threads,
                machine.workgroup_registers,
                machine.convolution_points,
            );
            if machines.contains(&manner) {
                continue;
            }
            machines.push(manner);
            for len in 1..=5000 {
                let schedule = checked(&info, &problem(&[len], 3, precision), Task::Forward, true);
                if numbers::prime_factors(len).iter().all(|&prime| prime <= 13) {
                    assert!(schedule.scratch().values().sum::<usize>() <= 3 * len);
                    let lens = schedule
                        .jobs
                        .iter()
                        .flat_map(|job| &job.steps)
                        .map(|step| step.pass.len);
                    assert_eq!(lens.product::<usize>(), len);
                }
            }
        }
    }
}

#[test]
fn lines_and_batches_over_a_binding_under_every_profile() {
    for info in devices() {
        for (len, batch) in [
            (1 << 27, 1),
            (134_217_689, 1),
            (3usize.pow(16), 2),
            (1000, 300_000),
        ] {
            for task in TASKS {
                checked(&info, &problem(&[len], batch, Double), task, false);
            }
        }
    }
}

/// A tile may fill workgroup memory to the last point, and a pipeline needs a word more.
#[test]
fn the_kernels_of_a_pipeline_fit_every_gpu_with_a_large_cache() {
    let mut pipelines = 0;
    for info in devices() {
        let machine = machine_of(&info, Single);
        let full = machine.workgroup_points;
        let shapes = [
            [3168, 128],
            [full / 4, 128],
            [full / 2, 64],
            [full, 32],
            [256, 256],
        ];
        for shape in shapes.iter().filter(|_| machine.pipeline_points.is_some()) {
            for batch in [12, 100] {
                for job in checked(&info, &problem(shape, batch, Single), Task::Forward, true).jobs
                {
                    let ticket = 16 * usize::from(job.pipeline.is_some());
                    let tile = 8 * wgsl::generate(&machine, &job.kernel()).workgroup_points;
                    let limit = info.limits.workgroup_bytes as usize;
                    assert!(
                        tile.next_multiple_of(16) + ticket <= limit,
                        "{shape:?}: {job:?}"
                    );
                    pipelines += usize::from(job.pipeline.is_some());
                }
            }
        }
    }
    assert!(pipelines >= 6, "{pipelines}");
}

#[test]
fn a_row_of_up_to_twice_workgroup_memory_takes_one_trip() {
    let apple = Profile::load("apple-m1").unwrap().replace(&h100());
    for (len, passes) in [(4096, 1), (6000, 1), (8192, 1), (10_000, 2)] {
        let schedule = checked(&apple, &problem(&[len], 999, Single), Task::Forward, false);
        assert_eq!(schedule.jobs.len(), passes, "{len}");
    }
}

#[test]
fn a_kernel_has_the_same_barriers_whatever_they_cost() {
    let barriers = |len, is_cheap| {
        let machine = Machine {
            has_cheap_storage_barrier: is_cheap,
            ..machine_of(&h100(), Single)
        };
        let schedule = plan(
            &machine,
            &problem(&[len], 9999, Single),
            Task::Forward,
            true,
        )
        .unwrap();
        (wgsl::generate(&machine, &schedule.jobs[0]).source)
            .matches("storageBarrier")
            .count()
    };
    for is_cheap in [false, true] {
        // 16·16, in which each thread writes the points that it read, and 16·8.
        assert_eq!((barriers(256, is_cheap), barriers(128, is_cheap)), (0, 1));
    }
}

#[test]
fn scratch_is_bounded_by_splitting_the_batch() {
    let schedule = checked(
        &h100(),
        &problem(&[65_537], 50_000, Single),
        Task::Forward,
        true,
    );
    assert!(schedule.scratch().values().sum::<usize>() <= 1 << 27);
    let schedule = checked(
        &h100(),
        &problem(&[1 << 24], 4, Single),
        Task::Forward,
        false,
    );
    assert!(
        schedule.scratch().is_empty(),
        "out of place, the output serves as scratch"
    );
}

#[test]
fn an_h100_goes_to_memory_no_more_often_than_it_must() {
    let trips = |shape: &[usize], task| {
        let problem = problem(shape, (1 << 26) / shape.iter().product::<usize>(), Single);
        FftDescription::of(&checked(&h100(), &problem, task, false), &problem, task).trips
    };
    for len in [256, 1000, 1009, 3125, 16_384] {
        assert_eq!(
            (trips(&[len], Task::Forward), trips(&[len], Task::Convolve)),
            (1.0, 1.0),
            "{len}"
        );
    }
    for shape in [&[1 << 16][..], &[1 << 20], &[65_537], &[256, 256]] {
        assert_eq!(
            trips(shape, Task::Forward),
            1.0,
            "{shape:?} goes through the cache"
        );
    }
    for shape in [&[256, 256, 256][..], &[154_900], &[1 << 24], &[4096, 4096]] {
        assert!(trips(shape, Task::Forward) <= 2.0, "{shape:?}");
    }
}

#[test]
fn without_a_cap_on_registers_a_pipelined_convolution_leaves_some_spare() {
    let mut info = h100();
    info.limits.workgroup_bytes = 48 << 10;
    let driver = crate::backend::Capabilities {
        ordered_atomics: true,
        ..Default::default()
    };
    let machine = Machine::new(&info, driver, Single);
    let first_job = |len: usize| {
        let problem = problem(&[len], (1 << 26) / len, Single);
        plan(&machine, &problem, Task::Forward, false).unwrap().jobs[0].clone()
    };
    let job = first_job(65_537);
    let tile = &job.steps[0].tile;
    assert!(job.pipeline.is_some());
    assert!(3 * tile.threads * tile.registers <= machine.workgroup_registers);
    assert!(first_job(100_003).pipeline.is_none(), "it has radix 25");
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: prop::test_runner::RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::with_cases(300)
    })]

    #[test]
    fn any_shape_fits_any_limits(
        shape in prop::collection::vec(1usize..150, 1..3),
        batch in 1usize..5,
        workgroup_bytes in 1024u32..5000,
        binding_bytes in 4096u64..40_000,
        task in prop::sample::select(&TASKS[..]),
    ) {
        let mut info = h100();
        (info.limits.workgroup_bytes, info.limits.binding_bytes) = (workgroup_bytes, binding_bytes);
        checked(&info, &problem(&shape, batch, Double), task, false);
    }
}
