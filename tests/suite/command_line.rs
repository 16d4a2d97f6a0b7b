//! What all commands have in common: help, exit status, colour, pipes and files.

use std::fs;
use std::path::Path;
#[cfg(unix)]
use std::process::Stdio;
use std::process::{Command, Output};

use serde_json::Value;
use tempfile::TempDir;

use crate::common::{isogpu, run_with_numpy};

fn command_in(folder: &Path, line: &str) -> Command {
    let mut command = isogpu();
    command.current_dir(folder).args(line.split(' '));
    command
}

fn run(line: &str) -> Output {
    isogpu().args(line.split(' ')).output().unwrap()
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into()
}

fn files_in(folder: &Path) -> Vec<String> {
    let entries = fs::read_dir(folder).unwrap();
    let mut names = Vec::from_iter(entries.map(|e| e.unwrap().file_name().into_string().unwrap()));
    names.sort();
    names
}

#[test]
fn every_command_has_an_example_and_a_completion() {
    let help = text(&run("--help").stdout);
    let listed = help.split("Commands:\n").nth(1).unwrap();
    let lines = listed.lines().take_while(|line| !line.is_empty());
    let names: Vec<_> = (lines.filter(|line| !line.starts_with("   ")))
        .map(|line| line.split_whitespace().next().unwrap())
        .filter(|&name| name != "help")
        .collect();
    assert!(
        names.contains(&"devices") && names.contains(&"sort"),
        "{names:?}"
    );
    for name in &names {
        let help = text(&run(&format!("{name} --help")).stdout);
        let examples = help.split("\nExample").nth(1).unwrap_or("");
        assert!(examples.contains(&format!("isogpu {name}")), "{help}");
    }
    for shell in ["bash", "zsh", "fish", "powershell"] {
        let script = text(&run(&format!("completions {shell}")).stdout);
        assert!(names.iter().all(|name| script.contains(name)), "{shell}");
    }
}

#[test]
fn wrong_calls_exit_2_with_a_json_error() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("keys.txt"), "3\n1\n").unwrap();
    fs::write(folder.path().join("cut.npy"), b"\x93NUMPY\x01\x00\x76").unwrap();
    fs::write(folder.path().join("out.npy"), "old").unwrap();
    for (line, kind) in [
        ("sort missing.npy -o out.npy", "io"),
        ("sort cut.npy -o out.npy", "invalid-file"),
        ("sort keys.txt -o out.npy --device cuda:99", "no-device"),
        ("sort keys.txt -o out.npy --device abacus", "no-device"),
        ("sort keys.txt -o out.npy --upside-down", "invalid-argument"),
        ("sort keys.txt -o nowhere/out.npy", "io"),
    ] {
        let output = command_in(folder.path(), line)
            .arg("--json")
            .output()
            .unwrap();
        let json: Value = serde_json::from_slice(&output.stdout).unwrap();
        assert_eq!(json["error"]["kind"], kind, "{line}");
        assert_eq!(output.status.code(), Some(2), "{line}");
    }
    assert_eq!(fs::read(folder.path().join("out.npy")).unwrap(), b"old");
    assert_eq!(files_in(folder.path()), ["cut.npy", "keys.txt", "out.npy"]);
}

#[test]
fn colour_is_only_for_those_who_want_it() {
    let has_colour = |variables: &[&str]| {
        let mut command = isogpu();
        command
            .arg("devices")
            .env_remove("NO_COLOR")
            .env_remove("CLICOLOR_FORCE");
        command.envs(variables.iter().map(|name| (name, "1")));
        command.output().unwrap().stdout.contains(&0x1b)
    };
    assert!(has_colour(&["CLICOLOR_FORCE"]));
    assert!(!has_colour(&["CLICOLOR_FORCE", "NO_COLOR"]));
    assert!(!has_colour(&[]));
}

#[test]
fn a_closed_pipe_is_no_failure() {
    for line in [
        "devices",
        "devices --json",
        "--help",
        "completions bash",
        "bench --list",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let output = isogpu()
            .args(line.split(' '))
            .stdout(writer)
            .output()
            .unwrap();
        assert!(output.status.success(), "{line}: {}", text(&output.stderr));
    }
}

#[test]
fn the_output_may_be_the_input() {
    let folder = TempDir::new().unwrap();
    fs::write(
        folder.path().join("a.csv"),
        "\u{feff}mass\r\n3,5\r\n-1\r\n2\r\n",
    )
    .unwrap();
    let output = command_in(folder.path(), "sort a.csv -o a.csv --device cpu")
        .output()
        .unwrap();
    assert!(text(&output.stderr).contains("heading"), "{output:?}");
    assert_eq!(
        fs::read(folder.path().join("a.csv")).unwrap(),
        b"-1.0\n2.0\n3.5\n"
    );
}

#[cfg(unix)]
#[test]
fn a_write_that_runs_out_of_room_leaves_the_old_file() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("keys.bin"), vec![7; 1 << 20]).unwrap();
    fs::write(folder.path().join("out.npy"), "old").unwrap();
    let script =
        "trap '' XFSZ; ulimit -f 64; exec \"$0\" sort keys.bin --dtype u32 -o out.npy --device cpu";
    let mut shell = Command::new("sh");
    shell
        .current_dir(folder.path())
        .args(["-c", script])
        .arg(isogpu().get_program());
    let output = shell.output().unwrap();
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    assert!(text(&output.stderr).contains("cannot write out.npy"));
    assert_eq!(fs::read(folder.path().join("out.npy")).unwrap(), b"old");
    assert_eq!(files_in(folder.path()), ["keys.bin", "out.npy"]);
}

#[cfg(unix)]
#[test]
fn ctrl_c_during_a_write_leaves_the_old_file() {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("keys.bin"), vec![7; 32 << 20]).unwrap();
    fs::write(folder.path().join("out.csv"), "old").unwrap();
    let mut command = command_in(
        folder.path(),
        "sort keys.bin --dtype f32 -o out.csv --device cpu",
    );
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    let is_writing = || {
        let unfinished = files_in(folder.path()).remove(0);
        let size = fs::metadata(folder.path().join(&unfinished)).map_or(0, |found| found.len());
        unfinished.starts_with(".isogpu-") && size > 0
    };
    while !is_writing() {
        assert_eq!(child.try_wait().unwrap(), None, "it ended before it wrote");
        std::thread::sleep(std::time::Duration::from_millis(1));
    }
    let signal = format!("kill -INT {}", child.id());
    assert!(
        Command::new("sh")
            .args(["-c", &signal])
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(child.wait().unwrap().code(), Some(130));
    assert_eq!(fs::read(folder.path().join("out.csv")).unwrap(), b"old");
    assert_eq!(files_in(folder.path()), ["keys.bin", "out.csv"]);
}

#[test]
fn numpy_and_isogpu_read_what_the_other_writes() {
    run_with_numpy(include_str!("numpy_files.py"), &[]);
}
