//! Answers that are known in closed form, conservation laws, and the equations solved on the host.

use std::f64::consts::{FRAC_PI_4, TAU};

use isogpu::Profile;
use rustfft::FftDirection;

use super::reference::{LIGHT_SPEED, WAVELENGTH, transform};
use super::*;

fn rounding(in_f64: bool) -> f64 {
    if in_f64 { 1e-12 } else { 5e-6 }
}

#[test]
fn a_gaussian_spreads_when_the_tensor_is_empty() {
    let gaussian = |q: C| sample(256, move |t| (-t * t / (2.0 * q)).exp() / q.sqrt());
    let mut problem = single_mode(gaussian(C::ONE), 1.0, 2.0, 13);
    problem.coupling = vec![0.0];
    problem.raman_fraction = 0.18;
    each_precision(|gpu, in_f64| {
        for method in METHODS {
            let found = final_field(problem.builder(in_f64).method(method), gpu);
            assert_close(&found, &gaussian(C::new(1.0, -2.0)), rounding(in_f64));
        }
    });
}

#[test]
fn without_dispersion_only_the_phase_changes() {
    let problem = single_mode(sech(256, 1.0), 0.0, 1.0, 40);
    let right: Vec<C> = problem
        .field
        .iter()
        .map(|a| a * C::cis(a.norm_sqr()))
        .collect();
    each_precision(|gpu, in_f64| {
        let found = final_field(problem.builder(in_f64), gpu);
        assert_close(&found, &right, if in_f64 { 1e-7 } else { 5e-6 });
    });
}

#[test]
fn a_soliton_keeps_its_shape() {
    let right = sample(256, |t| C::cis(0.5) / t.cosh());
    each_precision(|gpu, in_f64| {
        let builder = single_mode(sech(256, 1.0), -1.0, 1.0, 50).builder(in_f64);
        assert_close(
            &final_field(builder.clone(), gpu),
            &right,
            if in_f64 { 1e-7 } else { 5e-6 },
        );
        let mpa = builder.method(Method::Mpa).steps(100).tolerance(1e-6);
        assert_close(&final_field(mpa, gpu), &right, 1e-4);
    });
}

#[test]
fn a_second_order_soliton_has_four_times_the_power_at_half_its_period() {
    each_precision(|gpu, in_f64| {
        let problem = single_mode(sech(512, 2.0), -1.0, FRAC_PI_4, 100);
        let peak = final_field(problem.builder(in_f64), gpu)[256].norm_sqr();
        assert!((peak - 16.0).abs() < 2e-3, "{peak}");
    });
}

#[test]
fn the_cross_phase_is_twice_the_self_phase() {
    let (first, second) = (sech(128, 1.0), sech(128, 0.5));
    let turned = |own: &[C], other: &[C]| -> Vec<C> {
        let phase = |a: &C, b: &C| C::cis(0.5 * (a.norm_sqr() + 2.0 * b.norm_sqr()));
        own.iter()
            .zip(other)
            .map(|(a, b)| a * phase(a, b))
            .collect()
    };
    let right = [turned(&first, &second), turned(&second, &first)].concat();
    let problem = Problem {
        modes: 2,
        betas: Vec::new(),
        coupling: tensor(2, |[p, l, m, n]| {
            f64::from((p, m) == (l, n) || (p, l) == (m, n))
        }),
        ..single_mode([first, second].concat(), 0.0, 0.5, 30)
    };
    each_precision(|gpu, in_f64| {
        let found = final_field(problem.builder(in_f64), gpu);
        assert_close(&found, &right, if in_f64 { 1e-7 } else { 5e-6 });
    });
}

/// Pulses of 40 fs in three modes, short enough for the Raman effect and self-steepening to matter.
fn short_pulses() -> Problem {
    Problem {
        modes: 3,
        field: [1.0, 0.8, 0.6].map(|peak| sech(256, peak)).concat(),
        betas: [0.0, -1.0, -2.0, 0.0, 0.01, 0.02, -1.6e-3, -1.6e-3, -1.6e-3]
            .map(C::from)
            .to_vec(),
        coupling: tensor(3, |index| 0.3 + 0.2 * symmetric(index)),
        dt: 0.04 * 40.0 / 256.0,
        ..single_mode(vec![], 0.0, 0.3, 60)
    }
}

#[test]
fn energy_is_conserved_by_the_kerr_effect() {
    let problem = short_pulses();
    each_precision(|gpu, in_f64| {
        let outcome = problem.builder(in_f64).build().unwrap().run(gpu).unwrap();
        let found = outcome.field().plane(0).unwrap();
        let drift = energy(&found) / energy(&problem.field) - 1.0;
        assert!(drift.abs() < if in_f64 { 1e-7 } else { 2e-6 }, "{drift:e}");
        assert!((outcome.energy_drift() - drift).abs() < 1e-7);
        assert!(relative_error(&found, &problem.field) > 0.5);
        assert_eq!(outcome.warnings(), []);
    });
}

#[test]
fn the_raman_effect_conserves_photons_and_loses_energy() {
    let problem = Problem {
        raman_fraction: 0.18,
        self_steepening: true,
        ..short_pulses()
    };
    let photons = |field: &[C]| -> f64 {
        let frequency =
            |k: usize| LIGHT_SPEED / WAVELENGTH + f64::from(k as i8) / (256.0 * problem.dt);
        let spectrum = transform(field, 256, FftDirection::Inverse).into_iter();
        spectrum
            .enumerate()
            .map(|(k, a)| a.norm_sqr() / (TAU * frequency(k)))
            .sum()
    };
    each_precision(|gpu, in_f64| {
        let outcome = problem.builder(in_f64).build().unwrap().run(gpu).unwrap();
        let drift = photons(&outcome.field().plane(0).unwrap()) / photons(&problem.field) - 1.0;
        assert!(drift.abs() < if in_f64 { 1e-7 } else { 2e-6 }, "{drift:e}");
        assert!((outcome.photon_drift() - drift).abs() < 1e-7);
        assert!(outcome.energy_drift() < -1e-4, "{}", outcome.energy_drift());
    });
}

#[test]
fn the_error_of_rk4ip_falls_with_the_fourth_power_of_the_step() {
    let right = sample(256, |t| C::cis(0.5) / t.cosh());
    each_in_f64(|gpu| {
        let errors = [8, 16, 32].map(|steps| {
            let problem = single_mode(sech(256, 1.0), -1.0, 1.0, steps);
            relative_error(&final_field(problem.builder(true), gpu), &right)
        });
        for pair in errors.windows(2) {
            let order = (pair[0] / pair[1]).log2();
            assert!((3.7..4.4).contains(&order), "{errors:?}");
        }
    });
}

#[test]
fn the_two_methods_agree() {
    let problem = Problem {
        raman_fraction: 0.18,
        self_steepening: true,
        ..short_pulses()
    };
    each_precision(|gpu, in_f64| {
        let mpa = problem.builder(in_f64).method(Method::Mpa).tolerance(1e-6);
        let rk4ip = final_field(problem.builder(in_f64), gpu);
        assert_close(&final_field(mpa, gpu), &rk4ip, 3e-4);
    });
}

fn assert_solves(problem: &Problem, methods: &[Method]) {
    for &method in methods {
        let right = problem.solve(method);
        let linear = Problem {
            coupling: vec![0.0; problem.coupling.len()],
            ..problem.clone()
        };
        assert!(
            relative_error(&linear.solve(method), &right) > 1e-3,
            "the problem is too easy"
        );
        each_precision(|gpu, in_f64| {
            let found = final_field(problem.builder(in_f64).method(method), gpu);
            assert_close(&found, &right, rounding(in_f64));
        });
    }
}

#[test]
fn a_tensor_needs_no_symmetry() {
    assert_solves(&noisy(3, 128, 13, lopsided), &METHODS);
}

#[test]
fn a_sparse_tensor_and_a_lossy_fibre() {
    let sparse = |index| {
        Some(symmetric(index))
            .filter(|s| s.abs() > 0.7)
            .unwrap_or(0.0)
    };
    let mut problem = noisy(5, 128, 3, sparse);
    problem.raman_fraction = 0.0;
    (0..5).for_each(|mode| problem.betas[mode].im = 3.0 + mode as f64);
    assert_solves(&problem, &METHODS);
}

#[test]
fn any_number_of_points() {
    for points in [1, 2, 45, 101] {
        assert_solves(&noisy(2, points, 4, symmetric), &METHODS);
    }
}

#[test]
fn long_fused_transforms() {
    common::each_device(|gpu| {
        // Three, four and five passes; the other tests have one and two.
        let powers: &[u32] = if gpu.info().is_hardware() {
            &[10, 12, 15]
        } else {
            &[14]
        };
        for power in powers {
            let problem = noisy(2, 1 << power, 1, symmetric);
            let found = final_field(problem.builder(false), gpu);
            assert_close(&found, &problem.solve(Method::Rk4ip), rounding(false));
        }
    });
}

#[test]
fn every_kernel_passes_the_sanitiser() {
    let builder = Device::builder().device("cpu".parse().unwrap());
    let builder = builder.portable_ops(true).checked_ops(true).sanitize(true);
    let gpu = builder.open().unwrap();
    let instant = Problem {
        raman_fraction: 0.0,
        ..noisy(2, 256, 1, symmetric)
    };
    for (problem, method) in [
        (noisy(3, 128, 2, lopsided), Method::Rk4ip),
        (instant, Method::Rk4ip),
        (noisy(2, 24, 2, lopsided), Method::Rk4ip),
        (noisy(2, 24, 2, lopsided), Method::Mpa),
    ] {
        let found = final_field(problem.builder(false).method(method), &gpu);
        assert_close(&found, &problem.solve(method), rounding(false));
    }
}

#[test]
fn thirty_two_modes() {
    let mut problem = noisy(32, 8, 1, symmetric);
    problem.length *= 20.0;
    assert_solves(&problem, &METHODS);
}

#[test]
fn an_empty_mode_stays_empty_and_counts_as_converged() {
    let even = |index: [usize; 4]| f64::from(index.iter().sum::<usize>().is_multiple_of(2));
    let mut problem = noisy(2, 128, 12, even);
    problem.field[128..].fill(C::ZERO);
    each_precision(|gpu, in_f64| {
        for method in METHODS {
            let found = final_field(problem.builder(in_f64).method(method), gpu);
            assert_close(&found, &problem.solve(method), rounding(in_f64));
            assert_eq!(energy(&found[128..]), 0.0);
        }
    });
}

#[test]
fn work_is_split_to_fit_small_bindings() {
    common::each_device_id(|id| {
        let mut info = Device::builder().device(id).open().unwrap().info().clone();
        // Room for 16 of the 25 rows of V, and so for one plane at a time.
        info.limits.binding_bytes = 16 * 100 * 8;
        let gpu = Device::builder()
            .device(id)
            .checked_ops(true)
            .like(Profile::from(&info))
            .open()
            .unwrap();
        // Two modes have three rows, so their ten planes go in two groups.
        for problem in [noisy(5, 100, 3, lopsided), noisy(2, 100, 17, symmetric)] {
            for method in METHODS {
                let found = final_field(problem.builder(false).method(method), &gpu);
                assert_close(&found, &problem.solve(method), rounding(false));
            }
        }
    });
}
