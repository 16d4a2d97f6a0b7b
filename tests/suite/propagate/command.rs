//! `isogpu propagate`.

use serde_json::Value;
use tempfile::TempDir;

use super::files::{CONFIG, config_with, folder, problem};
use super::*;

/// The exit status, standard output and standard error.
fn propagate(folder: &TempDir, config: &str, options: &str) -> (i32, String, String) {
    std::fs::write(folder.path().join("fibre.toml"), config).unwrap();
    let mut command = common::isogpu();
    command
        .current_dir(folder)
        .args(["propagate", "fibre.toml"]);
    let output = command.args(options.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

fn read(folder: &TempDir, name: &str) -> Vec<u8> {
    std::fs::read(folder.path().join(name)).unwrap()
}

#[test]
fn it_saves_the_field_and_sums_up() {
    let folder = folder();
    let (status, text, notices) = propagate(&folder, CONFIG, "-o out.npy --device cpu");
    assert_eq!(status, 0, "{notices}");
    assert!(
        text.contains("4 steps of rk4ip on cpu") && text.contains("photon number"),
        "{text}"
    );
    assert!(notices.contains("edge of the time window"), "{notices}");
    let bytes = read(&folder, "out.npy");
    let saved = npyz::NpyFile::new(bytes.as_slice()).unwrap();
    assert_eq!(saved.shape(), [2, 48]);
    let right = problem().solve(Method::Rk4ip);
    assert_close(&saved.into_vec::<C>().unwrap(), &right, 1e-12);

    let (_, text, _) = propagate(
        &folder,
        &config_with("saves = 2"),
        "-o out.npy --device cpu --json",
    );
    let result: Value = serde_json::from_str(&text).unwrap();
    assert_eq!(result["shape"], serde_json::json!([3, 2, 48]));
    assert_eq!(result["warnings"][0]["kind"], "time-edge");
    let drift = energy(&right) / energy(&problem().field) - 1.0;
    assert!((result["energy_drift"].as_f64().unwrap() - drift).abs() < 1e-12);
}

#[test]
fn it_plots_each_mode_and_with_saves_its_evolution() {
    let folder = folder();
    let plot = |lines: &str, name: &str| {
        let options = format!("-o out.npy --device cpu --plot {name}");
        let (status, _, notices) = propagate(&folder, &config_with(lines), &options);
        assert_eq!(status, 0, "{lines}: {notices}");
        read(&folder, name)
    };
    let svg = String::from_utf8(plot("", "plot.svg")).unwrap();
    assert!(svg.contains("mode 1") && svg.contains("wavelength (nm)") && !svg.contains("<image"));
    let svg = String::from_utf8(plot("saves = 2", "plot.svg")).unwrap();
    // Two modes and a colour scale, in time and in wavelength.
    assert_eq!(svg.matches("<image").count(), 6);

    for (power, points) in [(1.0, 48), (0.0, 48), (1.0, 1), (1e-60, 3)] {
        let field = format!(
            "field = {{ shape = 'sech', width = 0.1, peak_power = [{power:e}, 0], points = {points} }}"
        );
        assert!(plot(&format!("saves = 1\n{field}"), "plot.PNG").starts_with(b"\x89PNG"));
    }
}

#[test]
fn a_failure_leaves_no_file() {
    let folder = folder();
    for (lines, options, right_status, kind) in [
        ("length = 1e3", "-o out.npy", 1, "diverged"),
        ("steps = 0", "-o out.npy", 2, "invalid-argument"),
        ("", "-o out.npy --like apple-m1", 2, "missing-feature"),
        ("", "-o out.npy --plot plot.pdf", 2, "invalid-argument"),
        ("", "-o out.npy --plot absent/plot.png", 2, "io"),
        ("", "-o out.png --plot out.png", 2, "invalid-argument"),
    ] {
        let (status, text, _) = propagate(
            &folder,
            &config_with(lines),
            &format!("{options} --device cpu --json"),
        );
        let result: Value = serde_json::from_str(&text).unwrap();
        assert_eq!(
            (status, result["error"]["kind"].as_str()),
            (right_status, Some(kind)),
            "{text}"
        );
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 4);
    }
}
