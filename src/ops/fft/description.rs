//! What a plan says about itself.

use std::fmt;

use serde::Serialize;

use super::plan::{Pass, Port, Schedule};
use super::problem::{Problem, Task};

/// How a transform runs on its device. The wording of the text may change between releases.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct FftDescription {
    /// What each kernel does, in order. A kernel that runs on several parts of the data is listed once.
    pub kernels: Vec<String>,
    /// The launches of one call.
    pub launches: usize,
    /// The bytes that the launches read and write, as a multiple of those of the input and the output.
    /// What one kernel hands from step to step through the cache is not counted.
    pub trips: f64,
    /// The device memory that one call borrows from the pool.
    pub scratch_bytes: u64,
}

impl FftDescription {
    pub(super) fn of(schedule: &Schedule, problem: &Problem, task: Task) -> Self {
        let mut kernels = Vec::new();
        let mut moved = 0.0;
        for job in &schedule.jobs {
            let steps: Vec<String> = job.steps.iter().map(ToString::to_string).collect();
            let text = steps.join("; through the cache, ");
            if !kernels.contains(&(job.kernel(), text.clone())) {
                kernels.push((job.kernel(), text));
            }
            if let (Some(first), Some(last)) = (job.steps.first(), job.steps.last()) {
                moved +=
                    points(&first.pass, &first.pass.source) + points(&last.pass, &last.pass.target);
            }
        }
        let least = match task {
            Task::RealForward | Task::RealInverse => {
                problem.len() as f64 / 2.0 + problem.halved().len() as f64
            }
            Task::RealConvolve => problem.len() as f64,
            Task::Forward | Task::Inverse | Task::Convolve => 2.0 * problem.len() as f64,
        };
        let scratch_points: usize = schedule.scratch().values().sum();
        Self {
            kernels: kernels.into_iter().map(|(_, text)| text).collect(),
            launches: schedule.jobs.len(),
            trips: (100.0 * moved / least.max(1.0)).round() / 100.0,
            scratch_bytes: scratch_points as u64 * problem.precision.complex_bytes() as u64,
        }
    }

    /// The CPU backend goes over the data once for each axis.
    pub(super) fn on_host(problem: &Problem, task: Task) -> Self {
        let lengths = problem.axes.iter().map(|&axis| problem.shape[axis]);
        let mut kernels: Vec<String> = lengths
            .map(|len| format!("transform {len} points (rustfft)"))
            .collect();
        if task.convolves() {
            kernels = [&kernels[..], &["multiply".to_owned()], &kernels].concat();
        }
        Self {
            launches: 1,
            trips: kernels.len() as f64,
            scratch_bytes: match task {
                Task::RealInverse | Task::RealConvolve if kernels.len() > 1 => {
                    (problem.halved().len() * problem.precision.complex_bytes()) as u64
                }
                _ => 0,
            },
            kernels,
        }
    }
}

/// What goes through `port`, in complex points.
fn points(pass: &Pass, port: &Port) -> f64 {
    let all = pass.lines() * pass.len;
    // A line that is cut short leaves fewer elements than it has points.
    let present = if port.edge.is_some() {
        all.min(pass.port_span(port).len())
    } else {
        all
    };
    present as f64 / if port.is_real { 2.0 } else { 1.0 }
}

impl fmt::Display for FftDescription {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (number, kernel) in (1..).zip(&self.kernels) {
            writeln!(f, "{number}. {kernel}")?;
        }
        let Self {
            launches,
            trips,
            scratch_bytes,
            ..
        } = self;
        write!(
            f,
            "launches: {launches}; trips to memory: {trips}; scratch: {scratch_bytes} bytes"
        )
    }
}
