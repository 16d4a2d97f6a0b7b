//! `isogpu sort`, against NumPy.

use crate::common::{each_device_id, run_with_numpy};

#[test]
fn the_command_equals_numpy_and_refuses_wrong_input() {
    each_device_id(|id| run_with_numpy(include_str!("command.py"), &[&id.to_string()]));
}
