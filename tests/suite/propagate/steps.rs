//! Steps that are too long, steps that adapt, and what is measured along the way.

use isogpu::ErrorKind;
use isogpu::propagate::Warning;

use super::*;

/// Two modes whose coupling turns once in `PERIOD`, over 40 periods.
fn beating(steps: u64) -> Problem {
    Problem {
        modes: 2,
        betas: [0.0, -std::f64::consts::PI / PERIOD, 0.0, 0.1, -1.0, -1.0]
            .map(C::from)
            .to_vec(),
        coupling: tensor(2, |index| {
            [1.0, 0.0, 0.5, 0.0, 0.8][index.iter().sum::<usize>()]
        }),
        dt: 40.0 / 128.0,
        ..single_mode(sech(128, 1.0).repeat(2), 0.0, 40.0 * PERIOD, steps)
    }
}

const PERIOD: f64 = 0.01;

#[test]
fn a_step_that_misses_the_beating_is_a_warning() {
    let cpu = Device::open("cpu").unwrap();
    let right = beating(640).solve(Method::Rk4ip);
    let job = beating(20).builder(true).build().unwrap();
    let &[Warning::LongStep { period, steps, .. }] = job.warnings() else {
        panic!("{:?}", job.warnings());
    };
    assert!((period / PERIOD - 1.0).abs() < 1e-12);
    let outcome = job.run(&cpu).unwrap();
    assert_eq!(outcome.warnings(), job.warnings());
    assert!(relative_error(&outcome.field().plane(0).unwrap(), &right) > 0.05);
    assert_close(
        &final_field(beating(steps).builder(true), &cpu),
        &right,
        1e-4,
    );

    // Nothing beats if there is no coupling, or the second mode is never lit.
    let mut dark = beating(20);
    dark.field[128..].fill(C::ZERO);
    let linear = beating(20).builder(true).coupling(&[0.0; 16]);
    for quiet in [beating(81).builder(true), dark.builder(true), linear] {
        assert_eq!(quiet.build().unwrap().warnings(), []);
    }
}

#[test]
fn a_step_that_adapts_meets_its_tolerance_and_knows_its_error() {
    // A second-order soliton narrows and widens again.
    let soliton = single_mode(sech(256, 2.0), -1.0, 1.5, 1500);
    // The references take much shorter steps than the tolerance asks for.
    let problems = [soliton, beating(1500)].map(|it| (it.solve(Method::Rk4ip), it));
    each_precision(|gpu, in_f64| {
        for (right, problem) in &problems {
            let tolerance = if in_f64 { 1e-5 } else { 1e-3 };
            let builder = problem.builder(in_f64).steps(2).saves(2);
            let job = builder.step_tolerance(tolerance).build().unwrap();
            let outcome = job.run(gpu).unwrap();
            let error = relative_error(&outcome.field().plane(2).unwrap(), right);
            let (estimate, steps) = (outcome.error_estimate().unwrap(), outcome.steps());
            let is_near = (0.25..4.0).contains(&(estimate / error));
            assert!(
                error < tolerance && is_near && steps < 1000,
                "{error:e}, estimated as {estimate:e}, in {steps} steps"
            );
        }
    });
}

#[test]
fn a_tolerance_that_cannot_be_met_is_refused() {
    let builder = single_mode(sech(16, 1.0), 0.0, 1.0, 1).builder(false);
    for wrong in [
        builder.clone().step_tolerance(1e-9),
        builder.clone().step_tolerance(f64::NAN),
        builder.clone().step_tolerance(1e-3).method(Method::Mpa),
    ] {
        assert_eq!(
            wrong.build().unwrap_err().text("key"),
            Some("step_tolerance")
        );
    }
    let job = builder.gamma(1e12).step_tolerance(1e-3).build().unwrap();
    let error = job.run(&Device::open("cpu").unwrap()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Diverged, "{error}");
}

#[test]
fn each_modes_energy_is_kept_along_the_fibre() {
    // The second mode loses e^-z, of 2 pJ.
    let lossy = Problem {
        betas: vec![C::ZERO, C::new(0.0, 0.5)],
        coupling: vec![0.0; 16],
        length: 1.0,
        ..beating(64)
    };
    common::each_device(|gpu| {
        for (builder, rows) in [
            (lossy.builder(false), 33),
            (lossy.builder(false).saves(4), 5),
        ] {
            let outcome = builder.build().unwrap().run(gpu).unwrap();
            let right = Vec::from_iter((0..rows).map(|row| f64::from(row) / f64::from(rows - 1)));
            assert_eq!(outcome.distances(), right);
            assert_eq!(outcome.mode_energies().len(), 2 * right.len());
            for (z, found) in right.iter().zip(outcome.mode_energies().chunks(2)) {
                let errors = [found[0] - 2.0, found[1] - 2.0 * (-z).exp()];
                assert!(errors.iter().all(|it| it.abs() < 2e-5), "{found:?} at {z}");
            }
        }
    });
}
