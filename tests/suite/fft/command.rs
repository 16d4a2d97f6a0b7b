//! `isogpu fft`.

use serde_json::Value;
use tempfile::TempDir;

use crate::common::{isogpu, run_with_numpy};

#[test]
fn the_command_agrees_with_numpy() {
    run_with_numpy(include_str!("against_numpy.py"), &[]);
}

#[test]
fn wrong_calls_are_refused_and_leave_the_old_output() {
    let folder = TempDir::new().unwrap();
    for (name, text) in [
        ("real.txt", "1\n2\n3\n"),
        ("complex.txt", "1+2j\n3j\n"),
        ("one.txt", "1\n"),
        ("out.npy", "old"),
    ] {
        std::fs::write(folder.path().join(name), text).unwrap();
    }
    for (line, kind, words) in [
        (
            "real.txt --axes 1",
            "invalid-argument",
            "axis 1 is out of range",
        ),
        (
            "real.txt --axes 0,-1",
            "invalid-argument",
            "axis -1 is given twice",
        ),
        ("real.txt -n 0", "invalid-argument", "-n"),
        (
            "real.txt -n 9223372036854775807",
            "invalid-argument",
            "too large",
        ),
        ("complex.txt --real", "invalid-argument", "add --inverse"),
        (
            "one.txt --real --inverse --shape 1",
            "invalid-argument",
            "needs -n",
        ),
        ("real.txt --like apple-m1", "missing-feature", "f64"),
        ("absent.npy", "io", "absent.npy"),
    ] {
        let output = (isogpu().current_dir(folder.path()))
            .args(["fft", "--json", "--device", "cpu", "-o", "out.npy"])
            .args(line.split(' '))
            .output()
            .unwrap();
        let error = &serde_json::from_slice::<Value>(&output.stdout).unwrap()["error"];
        assert_eq!(
            (output.status.code(), error["kind"].as_str()),
            (Some(2), Some(kind)),
            "{line}: {error}"
        );
        assert!(
            error["message"].as_str().unwrap().contains(words),
            "{line}: {error}"
        );
        assert_eq!(
            std::fs::read(folder.path().join("out.npy")).unwrap(),
            b"old"
        );
    }
}
