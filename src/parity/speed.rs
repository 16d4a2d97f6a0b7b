//! What the times of a case's steps show: a launch that a watchdog would end, and a step that became slower.

use super::report::{Record, Run, Subject};
use crate::info::DeviceKind;

/// Milliseconds, the longest first.
const WATCHDOGS: [(f64, &str); 2] = [(5000.0, "a Jetson Nano's 5 s"), (2000.0, "Windows's 2 s")];
/// A step is slower if it takes this many times as long, and longer by more than its device's noise.
const SLOWER: f64 = 1.5;
const NOISE_MS_ON_A_GPU: f64 = 0.05;
const NOISE_MS_ON_A_CPU: f64 = 5.0;

/// Leaves out the CPU backend wherever there is another device, whose times say more about a GPU's.
pub(super) fn watchdogs(record: &Record, devices: &[Subject]) -> Vec<String> {
    let is_cpu = |run: &Run| {
        (devices[run.device].info.as_ref()).is_some_and(|it| it.kind == DeviceKind::Cpu)
    };
    let has_other = !record.runs.iter().all(is_cpu);
    let runs = record.runs.iter().filter(|run| !(has_other && is_cpu(run)));
    let steps = runs.flat_map(|run| run.outcome.times.iter().map(move |step| (run, step)));
    let lines = steps.filter_map(|(run, step)| {
        let met = WATCHDOGS.iter().filter(|it| step.slowest_launch_ms >= it.0);
        let met = Vec::from_iter(met.map(|it| it.1));
        (!met.is_empty()).then(|| {
            format!(
                "a launch of {} took {:.1} s on {}, which is past {}",
                step.place,
                step.slowest_launch_ms / 1000.0,
                devices[run.device].label,
                met.join(" and ")
            )
        })
    });
    lines.collect()
}

/// Sets each run beside the first that an earlier report has of the same device. `sources` has each device's report.
pub(crate) fn slower_steps(record: &Record, devices: &[Subject], sources: &[usize]) -> Vec<String> {
    let identity = |run: &Run| (devices[run.device].info.as_ref()).map(|it| (it.id, &it.name));
    let mut lines = Vec::new();
    for run in &record.runs {
        let is_earlier =
            |it: &&Run| sources[it.device] < sources[run.device] && identity(it) == identity(run);
        let Some(earlier) = record.runs.iter().find(is_earlier) else {
            continue;
        };
        let noise = match devices[run.device].info.as_ref().map(|it| it.kind) {
            Some(DeviceKind::Cpu | DeviceKind::Software) => NOISE_MS_ON_A_CPU,
            _ => NOISE_MS_ON_A_GPU,
        };
        for step in &run.outcome.times {
            let Some(before) = earlier
                .outcome
                .times
                .iter()
                .find(|it| it.place == step.place)
            else {
                continue;
            };
            let (now, then) = (step.mean_ms(), before.mean_ms());
            if now > SLOWER * then && (now - then) * step.rounds as f64 > noise {
                let [label, other] = [run, earlier].map(|it| &devices[it.device].label);
                lines.push(format!(
                    "{} took {now:.3} ms on {label}, and {then:.3} ms on {other}",
                    step.place
                ));
            }
        }
    }
    lines
}
