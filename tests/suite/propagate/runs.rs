//! Saves, checkpoints, memory, warnings, and runs that go wrong.

use std::ops::ControlFlow;
use std::time::Duration;

use isogpu::propagate::Warning;
use isogpu::{DeviceId, ErrorKind, Faults, Profile};

use super::*;

#[test]
fn saved_planes_are_the_input_and_then_equally_spaced() {
    // 46 steps become 48, so that a save falls on a step.
    let problem = single_mode(sech(128, 1.0), -1.0, 0.6, 46);
    common::each_device(|gpu| {
        for method in METHODS {
            let job = problem
                .builder(false)
                .method(method)
                .planes(3)
                .tolerance(1e-6)
                .saves(3)
                .build()
                .unwrap();
            assert_eq!((job.steps(), job.notices().len()), (48, 1));
            let outcome = job.run(gpu).unwrap();
            assert_eq!(outcome.field().shape(), [4, 1, 128]);
            assert_eq!(outcome.field().plane(0), job.input().plane(0));
            for plane in 1..=3 {
                let right = sample(128, |t| C::cis(0.1 * plane as f64) / t.cosh());
                assert_close(&outcome.field().plane(plane).unwrap(), &right, 2e-4);
            }
        }
    });
}

#[test]
fn a_stopped_run_goes_on_to_the_same_result() {
    let problem = noisy(2, 128, 40, symmetric);
    common::each_device(|gpu| {
        for method in METHODS {
            let job = problem
                .builder(false)
                .method(method)
                .saves(2)
                .build()
                .unwrap();
            let mut run = job.start();
            let stop_at = |step| {
                move |now: isogpu::propagate::Progress| match now.step >= step {
                    true => ControlFlow::Break(()),
                    false => ControlFlow::Continue(()),
                }
            };
            let error = run.resume(gpu, stop_at(25)).unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Interrupted);
            assert!((25..40).contains(&run.checkpoint().step));
            let (resumed, whole) = (run.resume(gpu, stop_at(99)).unwrap(), job.run(gpu).unwrap());
            assert_eq!(resumed.field().plane(1), whole.field().plane(1));
            assert_close(
                &resumed.field().plane(2).unwrap(),
                &whole.field().plane(2).unwrap(),
                1e-6,
            );
        }
    });
}

#[test]
fn after_a_lost_device_the_next_goes_on_from_the_checkpoint() {
    let problem = noisy(2, 128, 40, symmetric);
    let cpu: DeviceId = "cpu".parse().unwrap();
    common::each_device_id(|id| {
        for method in METHODS {
            let job = problem.builder(false).method(method).build().unwrap();
            let mut run = job.start().checkpoint_every(Duration::ZERO);
            let mut attempts: Vec<Vec<u64>> = Vec::new();
            let done = Device::builder().devices([id, cpu]).run(|gpu| {
                let (is_first, mut seen) = (attempts.is_empty(), Vec::new());
                let outcome = run.resume(gpu, |progress| {
                    seen.push(progress.step);
                    if is_first && progress.step >= 20 {
                        gpu.inject(Faults::new().lose_device_at_launch(3));
                    }
                    ControlFlow::Continue(())
                });
                attempts.push(seen);
                outcome
            });
            let done = done.unwrap();
            assert_eq!(done.given_up[0].error.kind(), ErrorKind::DeviceLost);
            assert!(attempts[1][0] > 20, "{attempts:?}");
            assert_close(
                &done.value.field().plane(0).unwrap(),
                &problem.solve(method),
                5e-6,
            );
        }
    });
}

/// The most that the device's buffers held, with what its pool kept, and the result.
fn peak_memory(builder: PropagationBuilder, gpu: &Device) -> (u64, Vec<C>) {
    let found = final_field(builder, gpu);
    (gpu.memory().peak.max(gpu.memory().pooled), found)
}

#[test]
fn memory_does_not_grow_with_the_steps() {
    common::each_device_id(|id| {
        for method in METHODS {
            let [few, many] = [20, 200].map(|steps| {
                let gpu = Device::builder().device(id).open().unwrap();
                peak_memory(
                    noisy(2, 60, steps, symmetric)
                        .builder(false)
                        .length(0.1)
                        .method(method),
                    &gpu,
                )
                .0
            });
            assert!(few > 0 && many == few, "{few} bytes, then {many}");
        }
    });
}

#[test]
fn seventeen_modes_of_32768_points_fit_small_devices() {
    // Only phases change, so the answer is known. Every V_pl is needed, and none is the same as another.
    let weight = |p: usize, l: usize| if p == l { 1.0 } else { 1e-9 * (1 + p) as f64 };
    let problem = Problem {
        modes: 17,
        betas: Vec::new(),
        coupling: tensor(17, |[p, l, m, n]| {
            weight(p, l) * f64::from((m, n) == (0, 0))
        }),
        raman_fraction: 1e-9,
        ..single_mode(sech(32_768, 1.0).repeat(17), 0.0, 0.01, 10)
    };
    let right: Vec<C> = problem
        .field
        .iter()
        .map(|a| a * C::cis(0.01 * a.norm_sqr()))
        .collect();
    common::each_device_id(|id| {
        for profile in ["jetson-nano", "webgpu"] {
            let gpu = Device::builder()
                .device(id)
                .like(Profile::load(profile).unwrap())
                .open()
                .unwrap();
            if !gpu.info().is_hardware() {
                return common::skip(format_args!("{id} would take minutes"));
            }
            let (bytes, found) = peak_memory(problem.builder(false).method(Method::Mpa), &gpu);
            assert_close(&found, &right, 5e-6);
            assert!(bytes < 400 << 20, "{bytes}");
        }
    });
}

#[test]
fn a_run_that_blows_up_says_where() {
    // The power grows by e^0.5 in each step of 0.1 m, until a step is too long for it.
    let mut problem = single_mode(sech(128, 0.1), 0.0, 10.0, 100);
    problem.betas[0].im = -2.5;
    each_precision(|gpu, in_f64| {
        for (method, what) in METHODS.into_iter().zip(["blew up", "did not converge"]) {
            let error = problem
                .builder(in_f64)
                .method(method)
                .build()
                .unwrap()
                .run(gpu)
                .unwrap_err();
            assert_eq!(error.kind(), ErrorKind::Diverged);
            let step = error.number("step").unwrap();
            assert!((11..=20).contains(&step), "{error}");
            let place = format!("{what} at z = {} m", (step - 1) as f64 / 10.0);
            assert!(error.message().contains(&place), "{error}");
            assert!(error.message().contains("more `steps`"), "{error}");
        }
    });
}

#[test]
fn an_iteration_that_cannot_meet_its_tolerance_fails() {
    let builder = single_mode(sech(128, 1.0), 0.0, 20.0, 1000).builder(false);
    let job = builder
        .method(Method::Mpa)
        .planes(200)
        .tolerance(1e-12)
        .build()
        .unwrap();
    common::each_device(|gpu| {
        let error = job.run(gpu).unwrap_err();
        assert_eq!(
            (error.kind(), error.number("step")),
            (ErrorKind::Diverged, Some(1))
        );
    });
}

#[test]
fn energy_at_an_edge_is_a_warning() {
    common::each_device(|gpu| {
        let warnings = |problem: Problem| {
            problem
                .builder(false)
                .build()
                .unwrap()
                .run(gpu)
                .unwrap()
                .warnings()
                .to_vec()
        };
        // The second mode goes once round the window, and ends where it began.
        let walking = Problem {
            modes: 2,
            betas: [0.0, 0.0, 0.0, 40.0].map(C::from).to_vec(),
            coupling: vec![0.0; 16],
            dt: 40.0 / 128.0,
            ..single_mode(sech(128, 1.0).repeat(2), 0.0, 1.0, 32)
        };
        let found = warnings(walking);
        assert!(
            matches!(found[..], [Warning::TimeEdge { distance, fraction, .. }] if (0.3..0.4).contains(&distance) && fraction > 0.4),
            "{found:?}"
        );
        let found = warnings(single_mode(sech(128, 1.0), 0.0, 8.0, 80));
        assert!(
            matches!(found[..], [Warning::FrequencyEdge { .. }]),
            "{found:?}"
        );
        // Steps this long damp the field and do not blow up.
        let found = warnings(single_mode(sech(512, 1.0), 0.0, 3.0, 2));
        assert!(matches!(found[..], [Warning::Drift { .. }]), "{found:?}");
        assert_eq!(warnings(single_mode(vec![C::ZERO; 128], -1.0, 1.0, 2)), []);
    });
}

#[test]
fn the_supercontinuum_has_its_known_features() {
    let job = isogpu::propagate::Propagation::from_toml(
        include_str!("../../../examples/supercontinuum.toml"),
        "",
    )
    .unwrap();
    common::each_device(|gpu| {
        if !gpu.info().is_hardware() {
            return common::skip(format_args!("{} would take minutes", gpu.info().id));
        }
        let outcome = job.run(gpu).unwrap();
        let field = outcome.field().plane(200).unwrap();
        let strongest = |values: &[C]| {
            (0..8192)
                .max_by(|&a, &b| values[a].norm().total_cmp(&values[b].norm()))
                .unwrap()
        };
        let spectrum =
            |field: &[C]| reference::transform(field, 8192, rustfft::FftDirection::Inverse);
        let terahertz =
            |k: usize| 299_792.458 / 835.0 + (((k + 4096) % 8192) as f64 - 4096.0) / 12.5;
        let nanometres = |k: usize| 299_792.458 / terahertz(k);

        let whole = spectrum(&field);
        let floor = 0.01 * whole[strongest(&whole)].norm();
        let lit = || {
            (0..8192)
                .filter(|&k| whole[k].norm() > floor)
                .map(nanometres)
        };
        let peak = strongest(&field);
        // Within 0.1 ps of the soliton there is also the blue wave that it traps, which shifts the mean.
        let gated = |(at, a): (usize, &C)| a * f64::from(at.abs_diff(peak) as f64 * job.dt() < 0.1);
        let soliton = spectrum(&field.iter().enumerate().map(gated).collect::<Vec<_>>());
        let weighted = (0..8192).map(|k| terahertz(k) * soliton[k].norm_sqr());
        let mean = 299_792.458 * energy(&soliton) / weighted.sum::<f64>();
        let features = [
            ("blue edge", lit().fold(f64::MAX, f64::min), 493.0, 2.0),
            ("red edge", lit().fold(0.0, f64::max), 1314.0, 5.0),
            ("soliton's mean wavelength", mean, 1130.0, 5.0),
            (
                "soliton's spectral peak",
                nanometres(strongest(&soliton)),
                1191.0,
                2.0,
            ),
            (
                "soliton's delay",
                (peak as f64 - 4096.0) * job.dt(),
                3.34,
                0.02,
            ),
            ("energy kept", 1.0 + outcome.energy_drift(), 0.911, 0.001),
            ("photon drift", outcome.photon_drift(), 0.0, 1e-4),
        ];
        assert_eq!(outcome.warnings(), []);
        for (name, found, right, tolerance) in features {
            assert!((found - right).abs() < tolerance, "{name}: {found}");
        }
    });
}
