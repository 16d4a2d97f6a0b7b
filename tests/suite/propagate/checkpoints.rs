//! Checkpoints on disk.

use std::ops::ControlFlow;
use std::path::Path;
use std::time::Duration;

use isogpu::ErrorKind;
use isogpu::propagate::{Outcome, Propagation};
use tempfile::TempDir;

use super::*;

/// Goes on from `path` as a new process would, and stops after so many pieces of work.
fn go_on(job: &Propagation, path: &Path, gpu: &Device, pieces: usize) -> isogpu::Result<Outcome> {
    let mut left = (1..pieces).map(|_| ControlFlow::Continue(()));
    let run = job.start().checkpoint_every(Duration::ZERO);
    (run.checkpoint_file(path)?).resume(gpu, |_| left.next().unwrap_or(ControlFlow::Break(())))
}

fn assert_same(found: &Outcome, right: &Outcome) {
    assert!(found.field() == right.field(), "the fields differ");
    let rest = |it: &Outcome| (it.steps(), it.error_estimate(), it.warnings().to_vec());
    assert_eq!(rest(found), rest(right));
    assert_eq!(found.distances(), right.distances());
    assert_eq!(found.mode_energies(), right.mode_energies());
}

#[test]
fn a_run_that_goes_on_from_a_file_ends_with_the_same_bits() {
    // 128 points have fused kernels on a GPU.
    let [fused, plain] = [128, 60].map(|points| noisy(2, points, 12, symmetric).builder(false));
    common::each_device(|gpu| {
        for builder in [
            fused.clone().saves(3),
            plain.clone(),
            plain.clone().method(Method::Mpa).planes(2).saves(2),
            fused.clone().steps(6).saves(2).step_tolerance(1e-5),
        ] {
            let (job, folder) = (builder.build().unwrap(), TempDir::new().unwrap());
            let path = folder.path().join("run");
            let whole = job.run(gpu).unwrap();
            for pieces in [1, 3] {
                let error = go_on(&job, &path, gpu, pieces).unwrap_err();
                assert_eq!(error.kind(), ErrorKind::Interrupted, "{error}");
            }
            // The second time, the file is already at the fibre's end.
            for _ in 0..2 {
                assert_same(&go_on(&job, &path, gpu, 1000).unwrap(), &whole);
            }
        }
    });
}

#[test]
fn a_checkpoint_serves_only_its_own_configuration() {
    let (problem, cpu) = (noisy(2, 16, 8, symmetric), Device::open("cpu").unwrap());
    let (builder, folder) = (problem.builder(false), TempDir::new().unwrap());
    let (job, path) = (builder.clone().build().unwrap(), folder.path().join("run"));
    go_on(&job, &path, &cpu, 2).unwrap_err();
    let bytes = std::fs::read(&path).unwrap();
    for (other, key) in [
        (problem.builder(true), "field"),
        (builder.clone().betas(&[0.0, 1.0]), "betas"),
        (builder.clone().coupling(&[1.0; 16]), "coupling"),
        (builder.clone().wavelength(1e-6), "wavelength"),
        (builder.clone().dt(0.03), "dt"),
        (builder.clone().length(0.01), "length"),
        (builder.clone().steps(9), "steps"),
        (builder.clone().raman_fraction(0.0), "raman_fraction"),
        (builder.clone().self_steepening(false), "self_steepening"),
        (builder.clone().method(Method::Mpa), "method"),
        (builder.clone().saves(2), "saves"),
        (builder.clone().step_tolerance(1e-3), "step_tolerance"),
    ] {
        let error = go_on(&other.build().unwrap(), &path, &cpu, 99).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::InvalidFile, "{error}");
        assert_eq!(error.text("key"), Some(key), "{error}");
    }
    assert_eq!(std::fs::read(&path).unwrap(), bytes);

    let holder = job.start().checkpoint_file(&path).unwrap();
    let error = go_on(&job, &path, &cpu, 99).unwrap_err();
    assert!(error.message().contains("another run"), "{error}");
    drop(holder);

    let newer = [&bytes[..24], &[2], &bytes[25..]].concat();
    for (contents, words) in [(&newer[..], "version 2"), (b"notes", "not a checkpoint")] {
        let path = folder.path().join(words);
        std::fs::write(&path, contents).unwrap();
        let error = go_on(&job, &path, &cpu, 99).unwrap_err();
        assert!(error.message().contains(words), "{error}");
        assert_eq!(std::fs::read(&path).unwrap(), contents);
    }
}

#[test]
fn a_damaged_checkpoint_gives_the_right_result_or_none() {
    let cpu = Device::open("cpu").unwrap();
    let job = noisy(1, 8, 6, symmetric).builder(false).saves(6);
    let (job, folder) = (job.build().unwrap(), TempDir::new().unwrap());
    let whole = job.run(&cpu).unwrap();
    go_on(&job, &folder.path().join("run"), &cpu, 3).unwrap_err();
    let bytes = std::fs::read(folder.path().join("run")).unwrap();

    let places = (0..bytes.len()).filter(|&at| bytes[at] != 0).step_by(5);
    let files = places.flat_map(|at| {
        let flipped = [&bytes[..at], &[!bytes[at]], &bytes[at + 1..]].concat();
        [flipped, bytes[..at].to_vec()]
    });
    let (mut refused, mut fallen_back) = (0, 0);
    for (number, contents) in files.enumerate() {
        let path = folder.path().join(number.to_string());
        std::fs::write(&path, contents).unwrap();
        let Ok(mut run) = job.start().checkpoint_file(&path) else {
            refused += 1;
            continue;
        };
        fallen_back += usize::from(run.checkpoint().step == 2);
        let outcome = run.resume(&cpu, |_| ControlFlow::Continue(()));
        assert_same(&outcome.unwrap(), &whole);
    }
    assert!(refused > 10 && fallen_back > 10, "{refused}, {fallen_back}");
}

#[test]
fn a_checkpoint_that_cannot_be_written_costs_no_work() {
    let (cpu, folder) = (Device::open("cpu").unwrap(), TempDir::new().unwrap());
    let job = noisy(1, 8, 6, symmetric).builder(false).build().unwrap();
    let run = job.start().checkpoint_every(Duration::ZERO);
    let mut run = (run.checkpoint_file(folder.path().join("absent/run"))).unwrap();
    let error = run.resume(&cpu, |_| ControlFlow::Continue(())).unwrap_err();
    assert_eq!((error.kind(), run.checkpoint().step), (ErrorKind::Io, 1));
    let outcome = run.resume(&cpu, |_| ControlFlow::Continue(()));
    assert_same(&outcome.unwrap(), &job.run(&cpu).unwrap());
}
