//! What there is to tune in a transform.

use std::fmt::Write;

use super::execute::Executable;
use super::plan::{self, Machine, Schedule};
use super::problem::{Precision, Problem, Task};
use super::{Buffers, Norm, host, wgsl};
use crate::device::{Buffer, Device, Region};
use crate::error::{Error, Result};
use crate::ops::tuning::{self, Choice, Knob, Subject, Trial};

/// A larger batch is timed at about this many points, which are more than any cache holds.
const ENOUGH_POINTS: usize = 1 << 24;

const RADIX: Knob = Knob {
    name: "radix",
    values: &[4, 8, 16, 25, 36],
};
const THREADS: Knob = Knob {
    name: "threads",
    values: &[32, 64, 128, 256],
};
const RUN_BYTES: Knob = Knob {
    name: "run_bytes",
    values: &[32, 64, 128, 256],
};
const TILE_KIB: Knob = Knob {
    name: "tile_kib",
    values: &[16, 32, 64, 128],
};
const MOST_KIB: Knob = Knob {
    name: "most_kib",
    values: &[16, 32, 64],
};
const PIPELINE: Knob = Knob {
    name: "pipeline",
    values: &[0],
};
const PAIRS: Knob = Knob {
    name: "pairs",
    values: &[0],
};
const PARTS: Knob = Knob {
    name: "parts",
    values: &[1, 0],
};

/// One use of a plan, with the batch that stands for those of about its size.
pub(super) struct Transform {
    problem: Problem,
    task: Task,
    is_in_place: bool,
}

/// The machine to plan for.
pub(super) fn machine(gpu: &Device, problem: &Problem, task: Task, is_in_place: bool) -> Machine {
    if gpu.has_strict_float() || problem.len() == 0 {
        return Machine::of(gpu, problem.precision);
    }
    let mut problem = Problem {
        norm: Norm::default(),
        ..problem.clone()
    };
    let batch = problem.shape[0].min((ENOUGH_POINTS / problem.array_len()).max(1));
    problem.shape[0] = 1 << batch.ilog2();
    let precision = problem.precision;
    let transform = Transform {
        problem,
        task,
        is_in_place,
    };
    tuned(gpu, precision, &tuning::choice(gpu, transform))
}

fn tuned(gpu: &Device, precision: Precision, choice: &Choice) -> Machine {
    let mut machine = Machine::of(gpu, precision);
    let get = |knob| choice.get(knob).map(|value| value as usize);
    if let Some(radix) = get(&RADIX) {
        (machine.largest_radix, machine.easy_radix) = (radix, radix);
    }
    machine.least_threads = get(&THREADS).unwrap_or(machine.least_threads);
    machine.run_bytes = get(&RUN_BYTES).unwrap_or(machine.run_bytes);
    machine.modest_tile_bytes = get(&TILE_KIB).map_or(machine.modest_tile_bytes, |kib| kib << 10);
    let most = get(&MOST_KIB).map_or(usize::MAX, |kib| machine.points(kib << 10));
    machine = machine.with_tiles_up_to(most);
    machine.pipeline_points = machine.pipeline_points.filter(|_| get(&PIPELINE).is_none());
    machine.prefers_parts =
        machine.held_points > 0 && get(&PARTS).map_or(machine.prefers_parts, |it| it == 1);
    machine.pairs_reals &= get(&PAIRS) != Some(0);
    machine
}

impl Transform {
    fn plan(&self, gpu: &Device, choice: &Choice) -> Result<(Machine, Schedule)> {
        let machine = tuned(gpu, self.problem.precision, choice);
        let schedule = plan::plan(&machine, &self.problem, self.task, self.is_in_place)?;
        Ok((machine, schedule))
    }

    /// The input, the spectrum and the output, on `gpu`.
    fn data(&self, gpu: &Device) -> Result<[Region; 3]> {
        let (real, half) = (self.problem.len(), 2 * self.problem.halved().len());
        let batch = self.problem.shape[0];
        let [input, spectrum, output] = match self.task {
            Task::Forward | Task::Inverse => [2 * real, 0, 2 * real],
            Task::Convolve => [2 * real, 2 * real / batch, 2 * real],
            Task::RealForward => [real, 0, half],
            Task::RealInverse => [half, 0, real],
            Task::RealConvolve => [real, half / batch, real],
        };
        let upload = |len| {
            let numbers = tuning::noise(len).map(|bits| bits as i32 as f32 / i32::MAX as f32);
            Ok::<_, Error>(match self.problem.precision {
                Precision::Single => gpu.upload(&Vec::from_iter(numbers))?.region().clone(),
                Precision::Double => gpu
                    .upload(&Vec::from_iter(numbers.map(f64::from)))?
                    .region()
                    .clone(),
            })
        };
        let output = gpu.scratch((output * self.problem.precision.complex_bytes() / 2) as u64)?;
        Ok([upload(input)?, upload(spectrum)?, output])
    }

    /// Leaves nothing of an earlier result.
    fn reset(&self, [input, _, output]: &[Region; 3]) -> Result<()> {
        if self.is_in_place {
            output.copy_from(input)
        } else {
            output.zero()
        }
    }

    fn buffers<'a>(&self, [input, spectrum, output]: &'a [Region; 3]) -> Buffers<'a> {
        Buffers {
            input: (!self.is_in_place).then_some(input),
            spectrum: self.task.convolves().then_some(spectrum),
            output,
        }
    }
}

/// The L2 norm of the difference, over that of `expected`.
fn distance<T: bytemuck::Pod + Into<f64>>(found: &Region, expected: &Region) -> Result<f64> {
    let [found, expected] =
        [found, expected].map(|it| Buffer::<T>::from_region(it.clone()).download());
    let (wrong, all) =
        found?
            .into_iter()
            .zip(expected?)
            .fold((0.0, 0.0), |(wrong, all), (found, expected)| {
                let (found, expected): (f64, f64) = (found.into(), expected.into());
                (wrong + (found - expected).powi(2), all + expected.powi(2))
            });
    Ok(f64::sqrt(wrong / all))
}

impl Subject for Transform {
    fn name(&self) -> String {
        let family = match self.task {
            Task::Forward | Task::Inverse => "fft",
            Task::Convolve => "convolve",
            Task::RealForward => "rfft",
            Task::RealInverse => "irfft",
            Task::RealConvolve => "rconvolve",
        };
        format!(
            "{family} {}{}",
            self.problem,
            if self.is_in_place { ", in place" } else { "" }
        )
    }

    fn knobs(&self) -> &'static [Knob] {
        &[
            PAIRS, PIPELINE, MOST_KIB, PARTS, RADIX, RUN_BYTES, TILE_KIB, THREADS,
        ]
    }

    fn describe(&self, gpu: &Device, choice: &Choice) -> Result<String> {
        let (machine, schedule) = self.plan(gpu, choice)?;
        let (mut kernels, mut text) = (Vec::new(), String::new());
        for job in &schedule.jobs {
            let _ = writeln!(text, "{} workgroups", job.workgroups());
            if !kernels.contains(&job.kernel()) {
                text += &wgsl::generate(&machine, &job.kernel()).source;
                kernels.push(job.kernel());
            }
        }
        Ok(text)
    }

    fn prepare<'a>(&'a self, gpu: &'a Device) -> Result<Box<Trial<'a>>> {
        let cpu = Device::open("cpu")?;
        let (ours, theirs) = (self.data(gpu)?, self.data(&cpu)?);
        self.reset(&theirs)?;
        host::run(&cpu, &self.problem, self.task, &self.buffers(&theirs))?;
        Ok(Box::new(move |choice| {
            let (machine, schedule) = self.plan(gpu, choice)?;
            let executable = Executable::build(gpu, &machine, &schedule)?;
            let (is_inverse, scale) = (self.task.is_inverse(), self.problem.scale(self.task));
            let run =
                || gpu.operation(|| executable.run(gpu, &self.buffers(&ours), is_inverse, scale));
            self.reset(&ours).and_then(|()| run())?;
            // Twice what one transform may be off, since the CPU's is too.
            let (error, allowed) = match self.problem.precision {
                Precision::Single => (distance::<f32>(&ours[2], &theirs[2])?, 2e-6),
                Precision::Double => (distance::<f64>(&ours[2], &theirs[2])?, 4e-15),
            };
            match error <= allowed {
                true => tuning::time(gpu, || self.reset(&ours), run),
                false => Err(Error::internal(format!("the result is off by {error:.1e}"))),
            }
        }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_choice_reaches_another_device_of_the_same_kind_alone() {
        let folder = tempfile::tempdir().unwrap();
        let builder = Device::builder().device("cpu".parse().unwrap());
        let builder = builder.portable_ops(true).cache_folder(folder.path());
        let plan = |gpu: Device| {
            let fft = gpu.fft::<f32>(&[64]).batch(5).plan().unwrap();
            fft.describe().unwrap().to_string()
        };
        let transform = Transform {
            problem: Problem::new(&[64], 4, None, Norm::default(), Precision::Single).unwrap(),
            task: Task::Forward,
            is_in_place: true,
        };
        let choice = serde_json::from_str(r#"{"radix": 4}"#).unwrap();
        tuning::save(&builder.open().unwrap(), &transform, &choice);
        assert!(plan(builder.open().unwrap()).contains("4·4·4"));
        let other = builder.like(crate::Profile::load("jetson-nano").unwrap());
        assert!(plan(other.open().unwrap()).contains("8·8"));
    }

    /// A device with 1 KiB of workgroup memory, whose kernels are sanitised.
    fn cramped() -> Device {
        let builder = Device::builder().device("cpu".parse().unwrap());
        let mut info = builder.open().unwrap().info().clone();
        info.limits.workgroup_bytes = 1024;
        let builder = builder.like((&info).into()).portable_ops(true);
        builder.sanitize(true).open().unwrap()
    }

    /// These are: two lines to a tile; over workgroup memory; Bluestein's method; columns; and a row of one butterfly.
    #[test]
    fn tiles_in_parts_give_the_hosts_results() {
        let (gpu, in_parts) = (cramped(), serde_json::from_str(r#"{"parts": 1}"#).unwrap());
        let shapes: [&[usize]; 5] = [&[60], &[240], &[107], &[49, 50], &[7]];
        for shape in shapes {
            for (task, is_in_place) in [
                (Task::Forward, false),
                (Task::Inverse, true),
                (Task::Convolve, true),
                (Task::RealForward, false),
            ] {
                let transform = Transform {
                    problem: Problem::new(shape, 3, None, Norm::default(), Precision::Single)
                        .unwrap(),
                    task,
                    is_in_place,
                };
                let plan = transform.describe(&gpu, &in_parts).unwrap();
                assert!(
                    plan.contains("in parts") || task == Task::RealForward,
                    "{shape:?}"
                );
                let outcome = transform.prepare(&gpu).unwrap()(&in_parts);
                assert!(outcome.is_ok(), "{shape:?}, {task:?}: {outcome:?}");
            }
        }
    }

    /// Half of each length is: one butterfly; odd; and two or three passes.
    #[test]
    fn real_transforms_with_and_without_pairs_give_the_hosts_results() {
        let (gpu, whole) = (cramped(), serde_json::from_str(r#"{"pairs": 0}"#).unwrap());
        let shapes: [&[usize]; 6] = [&[34], &[90], &[900], &[1024], &[1 << 14], &[6, 600]];
        for shape in shapes {
            for task in [Task::RealForward, Task::RealInverse] {
                let transform = Transform {
                    problem: Problem::new(shape, 2, None, Norm::default(), Precision::Single)
                        .unwrap(),
                    task,
                    is_in_place: false,
                };
                let describe = |choice| transform.describe(&gpu, choice).unwrap();
                let usual = Choice::default();
                assert!(describe(&whole) != describe(&usual), "{shape:?}");
                let mut trial = transform.prepare(&gpu).unwrap();
                for choice in [&usual, &whole] {
                    let outcome = trial(choice);
                    assert!(
                        outcome.is_ok(),
                        "{shape:?}, {task:?}, {choice}: {outcome:?}"
                    );
                }
            }
        }
    }
}
