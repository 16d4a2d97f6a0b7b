//! Each kind of plan, in each way that it can be used.

use isogpu::{Device, Norm, Profile};

use super::case::{Case, bits};
use super::{compiles_slowly, cramped, each_path, has_f64, on_hardware, on_the_executor};

/// Every way, or only the first where each kernel takes long to compile.
fn exercise(gpu: &Device, case: Case) {
    match compiles_slowly(gpu) {
        true => case.in_place::<f32>(gpu),
        false => case.every_way::<f32>(gpu),
    }
}

fn rows_that_fit(gpu: &Device) {
    Case::new(&[60], 3).every_way::<f32>(gpu);
    // One point, one butterfly, Rader's method and Bluestein's.
    for (len, batch) in [(1, 3), (2, 5), (12, 70), (101, 5), (2 * 53, 3)] {
        exercise(gpu, Case::new(&[len], batch));
    }
}

fn several_axes(gpu: &Device) {
    Case::new(&[6, 5, 4], 2)
        .norm(Norm::Ortho)
        .every_way::<f32>(gpu);
    exercise(
        gpu,
        Case::new(&[20, 3, 7], 2).axes(&[2, 0]).norm(Norm::Forward),
    );
    exercise(gpu, Case::new(&[3, 61, 3], 1).axes(&[1]));
    Case::new(&[2, 1, 3, 2, 1, 2, 2, 3], 1)
        .axes(&[7, 1, 2, 5])
        .out_of_place::<f32>(gpu);
    Case::new(&[4, 3], 2).axes(&[]).out_of_place::<f32>(gpu);
}

/// With 1 KiB of workgroup memory.
fn long_lines(gpu: &Device) {
    // Three passes, two of which one is Rader's, two of Bluestein's, and Bluestein's method around two.
    for len in [4096, 6 * 61, 23 * 29, 131] {
        exercise(gpu, Case::new(&[len], 2));
    }
    exercise(gpu, Case::new(&[2, 150, 3], 2).axes(&[1]));
    if !compiles_slowly(gpu) {
        Case::new(&[131, 137], 1).convolution::<f32>(gpu, true);
    }
}

/// With bindings of 512 points.
fn large_data(gpu: &Device) {
    exercise(gpu, Case::new(&[16], 100));
    exercise(gpu, Case::new(&[1024], 1));
    if !compiles_slowly(gpu) {
        for case in [
            Case::new(&[1200], 2),
            Case::new(&[1031], 1),
            Case::new(&[6, 200], 1),
        ] {
            case.every_way::<f32>(gpu);
        }
    }
}

#[test]
fn rows_that_fit_in_a_workgroup() {
    each_path(|builder| builder, rows_that_fit);
}

#[test]
fn any_axes_with_any_norm() {
    each_path(|builder| builder, several_axes);
}

#[test]
fn lines_longer_than_a_workgroup_holds() {
    each_path(cramped(1024, 1 << 20), long_lines);
}

#[test]
fn batches_and_lines_larger_than_a_binding() {
    each_path(cramped(1024, 4096 + 256), large_data);
}

#[test]
fn the_sanitiser_finds_nothing() {
    on_the_executor(
        |builder| builder.sanitize(true),
        |gpu| {
            rows_that_fit(gpu);
            several_axes(gpu);
        },
    );
    on_the_executor(
        |builder| cramped(1024, 1 << 20)(builder).sanitize(true),
        long_lines,
    );
}

#[test]
fn double_precision() {
    each_path(
        |builder| builder,
        |gpu| {
            if has_f64(gpu) {
                Case::new(&[35], 3).every_way::<f64>(gpu);
                for len in [107, 1009, 6000] {
                    Case::new(&[len], 2).in_place::<f64>(gpu);
                }
            }
        },
    );
}

#[test]
fn a_sample_of_lengths_under_every_profile() {
    let mut lengths = bits(7).map(|bits| 1 + (bits % 5000) as usize);
    for name in Profile::NAMES {
        let sample: Vec<usize> = lengths.by_ref().take(4).collect();
        each_path(
            |builder| builder.like(Profile::load(name).unwrap()),
            |gpu| {
                let count = if compiles_slowly(gpu) {
                    1
                } else {
                    sample.len()
                };
                for (index, &len) in sample[..count].iter().enumerate() {
                    match index % 2 == 1 && has_f64(gpu) {
                        true => Case::new(&[len], 2).in_place::<f64>(gpu),
                        false => Case::new(&[len], 2).in_place::<f32>(gpu),
                    }
                }
            },
        );
    }
}

/// Runs `check` for each item, on all cores, each with a handle of its own to each GPU.
fn spread_over_hardware<T: Sync>(items: &[T], check: impl Fn(&Device, &T) + Sync) {
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    on_hardware(|gpu| {
        let (id, check) = (gpu.info().id, &check);
        std::thread::scope(|scope| {
            for first in 0..threads.min(items.len()) {
                scope.spawn(move || {
                    let gpu = Device::builder().device(id).open().unwrap();
                    items[first..]
                        .iter()
                        .step_by(threads)
                        .for_each(|item| check(&gpu, item));
                });
            }
        });
    });
}

#[test]
fn on_hardware_every_length_to_512() {
    spread_over_hardware(&Vec::from_iter(1..=512), |gpu, &len| {
        Case::new(&[len], 3).in_place::<f32>(gpu);
        if len % 8 == 7 && has_f64(gpu) {
            Case::new(&[len], 3).in_place::<f64>(gpu);
        }
    });
}

/// Large enough that passes hand their results on through the cache, where a device can do that.
#[test]
fn on_hardware_large_batches() {
    let cases = [
        Case::new(&[1 << 16], 201),
        Case::new(&[65_537], 75),
        Case::new(&[154_900], 61),
        Case::new(&[30, 50], 6007),
        Case::new(&[5_000_011], 1),
    ];
    let ways = Vec::from_iter(
        cases
            .iter()
            .flat_map(|case| (0..5).map(move |way| (case, way))),
    );
    spread_over_hardware(&ways, |gpu, &(case, way)| match way {
        0 => case.in_place::<f32>(gpu),
        1 => case.out_of_place::<f32>(gpu),
        2 => case.convolution::<f32>(gpu, true),
        3 => case.real::<f32>(gpu),
        _ if has_f64(gpu) && case.shape[0] < 1 << 20 => {
            Case::new(&case.shape, 1).in_place::<f64>(gpu)
        }
        _ => {}
    });
}
