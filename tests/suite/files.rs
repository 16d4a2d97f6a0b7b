//! Formats, pipes, links, signals and memory, as the command's users meet them. SciPy and NumPy judge the files.

use crate::common::{run_with_numpy, skip_without};

/// Runs a script after `files/common.py`.
fn run_with_scipy(script: &str) {
    let probe = std::process::Command::new("python3")
        .args(["-c", "import scipy"])
        .output();
    match probe.is_ok_and(|output| output.status.success()) {
        true => {
            let script = script.replace("from common import", "# ");
            run_with_numpy(&[include_str!("files/common.py"), &script].concat(), &[])
        }
        false => skip_without("SciPy"),
    }
}

#[test]
fn scipy_and_isogpu_read_what_the_other_writes() {
    run_with_scipy(include_str!("files/formats.py"));
}

#[test]
fn a_fibre_is_taken_as_its_users_have_it() {
    run_with_scipy(include_str!("files/fibres.py"));
}

#[cfg(target_os = "linux")]
#[test]
fn pipes_links_signals_and_a_cap_on_memory_lose_nothing() {
    run_with_scipy(include_str!("files/processes.py"));
}
