//! `isogpu sort`, against NumPy.

use std::process::Command;

use crate::common::{each_device_id, isogpu, skip_without};

#[test]
fn the_command_equals_numpy_and_refuses_wrong_input() {
    let has_numpy = Command::new("python3")
        .args(["-c", "import numpy"])
        .output();
    if !has_numpy.is_ok_and(|output| output.status.success()) {
        return skip_without("NumPy");
    }
    each_device_id(|id| {
        let folder = tempfile::tempdir().unwrap();
        let output = (Command::new("python3").current_dir(folder.path()))
            .args(["-c", include_str!("command.py")])
            .arg(isogpu().get_program())
            .arg(id.to_string())
            .output()
            .unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
    });
}
