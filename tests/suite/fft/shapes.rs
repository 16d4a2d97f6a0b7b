//! Each kind of plan, in each way that it can be used.

use std::process::{Command, Stdio};

use isogpu::{Complex, Device, Norm, Profile, ShaderCompiler};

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

/// With 1 KiB of workgroup memory. Half of each length is: one butterfly; odd; two, three and again two passes, of
/// which the last has an odd length; and more than a binding holds.
#[test]
fn a_real_convolution_takes_two_points_at_a_time() {
    let convolve = |gpu: &Device, case: Case| {
        case.real_convolution::<f32>(gpu, case.batch.is_multiple_of(2));
    };
    let roomy = |builder| cramped(1024, 1 << 20)(builder).sanitize(true);
    each_path(roomy, |gpu| {
        let lengths: &[_] = match compiles_slowly(gpu) {
            true => &[(900, 2)],
            false => &[(34, 9), (90, 2), (1024, 3), (1 << 14, 1), (900, 2)],
        };
        for &(len, batch) in lengths {
            let fft = gpu.fft::<f32>(&[len]).batch(batch).plan_real().unwrap();
            let plan = fft.describe_convolution().unwrap().to_string();
            // FXC is given only the smaller kernels.
            assert_eq!(
                plan.contains("pairs of real points") || plan.contains("rustfft"),
                gpu.info().compiler != Some(ShaderCompiler::Fxc),
                "{plan}"
            );
            convolve(gpu, Case::new(&[len], batch));
        }
    });
    on_the_executor(roomy, |gpu| {
        convolve(gpu, Case::new(&[6, 600], 2).norm(Norm::Ortho))
    });
    on_the_executor(cramped(1024, 4096 + 256), |gpu| {
        convolve(gpu, Case::new(&[400], 7))
    });
}

#[test]
fn a_real_view_may_start_between_two_pairs() {
    each_path(
        |builder| builder,
        |gpu| {
            let fft = gpu.fft::<f32>(&[64]).plan_real().unwrap();
            let mut ramp = gpu
                .upload(&Vec::from_iter((0..65).map(|it| it as f32)))
                .unwrap();
            let mut spectrum = gpu.alloc(33).unwrap();
            fft.forward(&ramp.view(1..).unwrap(), &mut spectrum)
                .unwrap();
            assert_eq!(spectrum.download().unwrap()[0].re, 2080.0);
            spectrum.fill(Complex::new(2.0, 0.0)).unwrap();
            fft.convolve(&mut ramp.view_mut(1..).unwrap(), &spectrum)
                .unwrap();
            for (at, doubled) in ramp.download().unwrap().into_iter().enumerate() {
                assert!(
                    (doubled - 2.0 * at as f32).abs() < 1e-4,
                    "{doubled} at {at}"
                );
            }
        },
    );
}

#[test]
fn batches_and_lines_larger_than_a_binding() {
    each_path(cramped(1024, 4096 + 256), large_data);
}

/// On DX12 these go to FXC itself, which fails on the written-out forms of the first three.
#[test]
fn the_kernels_that_are_written_for_fxc() {
    let like = |builder: isogpu::DeviceBuilder| builder.like(Profile::load("dx12-fxc").unwrap());
    each_path(like, |gpu| {
        for len in [769, 1009, 1021, 106] {
            Case::new(&[len], 3).in_place::<f32>(gpu);
        }
    });
    on_the_executor(
        |builder| like(builder).sanitize(true),
        |gpu| {
            rows_that_fit(gpu);
            // With a storage barrier, and with the radices put in an order that needs none.
            for len in [128, 1024, 2048] {
                Case::new(&[len], 3).in_place::<f32>(gpu);
            }
        },
    );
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
    for name in crate::common::distinct_profiles() {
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

/// Runs `check` for each item on each real GPU. A driver compiles one kernel at a time in a process, so
/// the items are shared among copies of this test.
fn spread_over_hardware<T>(items: &[T], check: impl Fn(&Device, &T)) {
    const SHARE: &str = "ISOGPU_TEST_SHARE";
    let copies = std::thread::available_parallelism()
        .map_or(1, usize::from)
        .min(16);
    if let Ok(share) = std::env::var(SHARE) {
        let own = &items[items.len().min(share.parse().unwrap())..];
        return on_hardware(|gpu| own.iter().step_by(copies).for_each(|item| check(gpu, item)));
    }
    let mut has_hardware = false;
    on_hardware(|_| has_hardware = true);
    let start = |share: usize| {
        (Command::new(std::env::current_exe().unwrap()))
            .args(["--exact", std::thread::current().name().unwrap()])
            .env(SHARE, share.to_string())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    };
    let children = Vec::from_iter((0..copies).filter(|_| has_hardware).map(start));
    for output in Vec::from_iter(
        children
            .into_iter()
            .map(|child| child.wait_with_output().unwrap()),
    ) {
        let text =
            String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
        assert!(
            output.status.success() && text.contains("1 passed"),
            "{text}"
        );
    }
}

#[test]
fn on_hardware_every_length_to_512() {
    spread_over_hardware(&Vec::from_iter(1..=512), |gpu, &len| {
        Case::new(&[len], 3).in_place::<f32>(gpu);
        if len % 31 == 0 && has_f64(gpu) {
            Case::new(&[len], 3).in_place::<f64>(gpu);
        }
    });
}

/// Large enough that passes hand their results on through the cache, where a device can do that.
#[test]
fn on_hardware_large_batches() {
    let cases = [
        Case::new(&[1 << 16], 111),
        Case::new(&[65_537], 55),
        Case::new(&[2 * 53 * 1000], 70),
        Case::new(&[30, 50], 5003),
    ];
    let ways = Vec::from_iter(
        cases
            .iter()
            .flat_map(|case| (0..4).map(move |way| (case, way))),
    );
    spread_over_hardware(&ways, |gpu, &(case, way)| match way {
        0 => case.in_place::<f32>(gpu),
        1 => case.out_of_place::<f32>(gpu),
        2 => case.convolution::<f32>(gpu, true),
        _ => case.real::<f32>(gpu),
    });
}
