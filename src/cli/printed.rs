//! Shows what a case's kernels printed in the workers.

use super::Console;
use crate::parity::report::{Record, Report};

/// Devices that printed the same share one notice.
pub(super) fn show(record: &Record, report: &Report, console: &Console) {
    let mut groups: Vec<(&[String], Vec<&str>)> = Vec::new();
    for run in &record.runs {
        let (lines, device) = (&run.outcome.printed[..], &report.devices[run.device].label);
        match groups.iter_mut().find(|group| group.0 == lines) {
            Some((_, devices)) => devices.push(device),
            None => groups.push((lines, vec![device])),
        }
    }
    for (lines, devices) in groups.iter().filter(|group| !group.0.is_empty()) {
        let (name, devices, lines) = (&record.name, devices.join(", "), lines.join("\n"));
        console.notice(format_args!("{name} printed on {devices}:\n{lines}"));
    }
}
