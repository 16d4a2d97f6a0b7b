//! Builds the kernels and tables of a schedule on a device, and queues its launches.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::bytes_of;
use num_complex::Complex64;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::plan::{self, FftJob, FftPlace, Machine, Scratch};
use super::problem::{Precision, Problem, Task};
use super::{Buffers, Norm, tables, tuning, wgsl};
use crate::device::{Device, Kernel, Region};
use crate::error::{Error, Result};
use crate::ops::or_else_plainer;
use crate::shader::Options;

/// The longest spectrum that the host computes. Longer ones would hold up the plan, so the device does.
const HOST_SPECTRUM_POINTS: usize = 1 << 21;
/// A launch over more points than this takes far longer than its start.
const SHORT_LAUNCH_POINTS: usize = 1 << 22;
/// Long tables are computed and uploaded this many points at a time.
const UPLOAD_POINTS: usize = 1 << 20;

/// A schedule that is ready to run.
pub(super) struct Executable {
    precision: Precision,
    launches: Vec<FftLaunch>,
    scratch: BTreeMap<Scratch, usize>,
    chirps: BTreeMap<FftPlace, Region>,
}

struct Compiled {
    kernel: Kernel,
    constants: Vec<(&'static str, Region)>,
}

struct FftLaunch {
    compiled: Arc<Compiled>,
    /// Each binding's name, memory and bytes.
    bindings: Vec<(Cow<'static, str>, FftPlace, Range<u64>)>,
    grid: [u32; 2],
    /// The integers of the kernel's `Launch`.
    numbers: [u32; 9],
    /// For a pipeline.
    progress_bytes: Option<u64>,
}

impl Executable {
    /// From the device's cache, where the two directions share one, and all norms if `problem` has the default. It
    /// `can_pair` if the real buffers start where a complex number could.
    pub fn get(
        gpu: &Device,
        problem: &Arc<Problem>,
        task: Task,
        is_in_place: bool,
        can_pair: bool,
    ) -> Result<Arc<Self>> {
        let task = if task == Task::Inverse {
            Task::Forward
        } else {
            task
        };
        let key = Arc::clone(problem);
        gpu.cached(
            (key, task, is_in_place, can_pair, gpu.has_strict_float()),
            || {
                let mut machine = tuning::machine(gpu, problem, task, is_in_place);
                machine.pairs_reals &= can_pair;
                let build = |machine: &Machine| {
                    Self::build(
                        gpu,
                        machine,
                        &plan::plan(machine, problem, task, is_in_place)?,
                    )
                };
                or_else_plainer(
                    "a transform",
                    || build(&machine),
                    || build(&machine.plainer()),
                )
            },
        )
    }

    pub fn build(gpu: &Device, machine: &Machine, schedule: &plan::Schedule) -> Result<Self> {
        let mut kernels: FxHashMap<FftJob, Arc<Compiled>> = FxHashMap::default();
        let (mut launches, mut chirps) = (Vec::new(), BTreeMap::new());
        for (index, job) in schedule.jobs.iter().enumerate() {
            let key = job.kernel();
            let pass = &job.steps[0].pass;
            let follows_kernel = index > 0 && pass.lines() * pass.len <= SHORT_LAUNCH_POINTS;
            let compiled = match kernels.get(&key) {
                Some(known) => Arc::clone(known),
                None => Arc::new(compile(gpu, machine, &key, follows_kernel)?),
            };
            kernels.insert(key, Arc::clone(&compiled));
            let launch = FftLaunch::new(gpu, machine, job, compiled);
            for &(_, place, _) in &launch.bindings {
                if !chirps.contains_key(&place)
                    && let Some(table) = chirp_table(gpu, machine.precision, place)?
                {
                    chirps.insert(place, table);
                }
            }
            launches.push(launch);
        }
        Ok(Self {
            precision: machine.precision,
            launches,
            scratch: schedule.scratch(),
            chirps,
        })
    }

    /// Whether it is whole without being gathered into a list.
    pub fn is_one_launch(&self) -> bool {
        matches!(&self.launches[..], [only] if only.progress_bytes.is_none())
    }

    pub fn run(&self, gpu: &Device, buffers: &Buffers, is_inverse: bool, scale: f64) -> Result<()> {
        let bytes = |points: usize| (points * self.precision.complex_bytes()) as u64;
        let scratch = (self.scratch.iter())
            .map(|(&scratch, &points)| Ok((scratch, gpu.scratch(bytes(points))?)))
            .collect::<Result<BTreeMap<_, _>>>()?;
        let memory = |place: FftPlace| match place {
            FftPlace::Input => buffers.input,
            FftPlace::Output => Some(buffers.output),
            FftPlace::Spectrum => buffers.spectrum,
            FftPlace::Scratch(which) => scratch.get(&which),
            FftPlace::Chirp(_) | FftPlace::ChirpSpectrum { .. } => self.chirps.get(&place),
        };

        let direction = if is_inverse { -1.0 } else { 1.0 };
        let reals = [scale, scale * direction, direction];
        let mut uniform = SmallVec::<[u8; 64]>::new();
        match self.precision {
            Precision::Single => uniform.extend_from_slice(bytes_of(&reals.map(|it| it as f32))),
            Precision::Double => uniform.extend_from_slice(bytes_of(&reals)),
        }
        let reals_end = uniform.len();
        for launch in &self.launches {
            uniform.truncate(reals_end);
            uniform.extend_from_slice(bytes_of(&launch.numbers));
            uniform.resize(uniform.len().next_multiple_of(16), 0);
            let mut call = launch
                .compiled
                .kernel
                .call()
                .uniform_bytes("launch", &uniform);
            for (name, region) in &launch.compiled.constants {
                call = call.bind_region(name, region);
            }
            for (name, place, bytes) in &launch.bindings {
                let region = memory(*place).filter(|region| bytes.end <= region.bytes());
                let region = region.ok_or_else(|| {
                    Error::internal(format!(
                        "a transform's plan asks for bytes {bytes:?} of {place:?}"
                    ))
                })?;
                call = match bytes.end - bytes.start {
                    len if len == region.bytes() => call.bind_region(name, region),
                    len => call.bind_region(name, &region.slice(bytes.start, len)),
                };
            }
            if let Some(bytes) = launch.progress_bytes {
                let progress = gpu.scratch(bytes)?;
                progress.zero()?;
                call = call.bind_region("progress", &progress);
            }
            call.workgroups(launch.grid).launch()?;
        }
        Ok(())
    }
}

impl FftLaunch {
    fn new(gpu: &Device, machine: &Machine, job: &FftJob, compiled: Arc<Compiled>) -> Self {
        // The other steps of a pipeline have the same offsets as the first: none.
        let pass = &job.steps[0].pass;
        let start = |place: FftPlace| {
            let spans = pass.spans().filter(|&(other, ..)| other == place);
            spans.map(|(_, span, _)| span.start).min().unwrap_or(0)
        };
        let [from, to] = [&pass.source, &pass.target].map(|port| {
            [
                port.operand.address.offset - start(port.operand.place),
                port.edge.as_ref().map_or(0, |edge| edge.position.offset),
                pass.chirp_span(port).map_or(0, |(place, _)| start(place)),
            ]
        });
        // Two dimensions hold more workgroups than one, and need no second kernel.
        let height = job
            .workgroups()
            .div_ceil(gpu.limits().workgroups[0].max(1) as usize);
        let width = job.workgroups().div_ceil(height);
        let count = job
            .pipeline
            .as_ref()
            .map_or(pass.lines(), |pipeline| pipeline.subarrays);
        let twist = pass.twist.as_ref().map_or(0, |twist| twist.line.offset);
        let numbers = [
            count, width, twist, from[0], from[1], from[2], to[0], to[1], to[2],
        ];
        let counters = job
            .pipeline
            .as_ref()
            .map(|pipeline| 1 + pipeline.chunks() * (job.steps.len() - 1));
        Self {
            compiled,
            bindings: job
                .spans(machine)
                .into_iter()
                .map(|(place, bytes)| (place.name(), place, bytes))
                .collect(),
            grid: [width as u32, height as u32],
            numbers: numbers.map(|number| number as u32),
            progress_bytes: counters.map(|counters| 4 * counters as u64),
        }
    }
}

fn compile(
    gpu: &Device,
    machine: &Machine,
    job: &FftJob,
    follows_kernel: bool,
) -> Result<Compiled> {
    let generated = wgsl::generate(machine, job);
    let (tile, source) = (&job.steps[0].tile, job.steps[0].pass.source.operand.place);
    let by_memory = machine.workgroup_points / (generated.workgroup_points + machine.points(1024));
    let by_registers = machine.workgroup_registers / (tile.threads * tile.registers);
    let resident = by_memory.min(by_registers).clamp(1, 16);
    let options = Options {
        skip_workgroup_zeroing: true,
        resident_workgroups: Some(resident as u32),
        strict_float: machine.is_strict,
        follows_kernel,
        ordered_atomics: job.pipeline.is_some(),
        streamed: (job.pipeline.as_ref()).map(|_| source.name().into_owned()),
        ..Options::default()
    };
    let kernel = gpu.builtin_kernel("fft", &generated.source, options)?;
    let table = tables::to_bytes(&generated.table, machine.precision);
    let mut constants = Vec::new();
    for (name, bytes) in [
        ("table", &table[..]),
        ("slots", bytemuck::cast_slice(&generated.slots)),
    ] {
        if !bytes.is_empty() {
            let region = gpu.scratch(bytes.len() as u64)?;
            region.write(bytes)?;
            constants.push((name, region));
        }
    }
    Ok(Compiled { kernel, constants })
}

/// The contents of `place`, if it is one of the tables of a long Bluestein transform.
fn chirp_table(gpu: &Device, precision: Precision, place: FftPlace) -> Result<Option<Region>> {
    let upload = |points: usize, value: &(dyn Fn(usize) -> Complex64 + Sync)| {
        let size = precision.complex_bytes() as u64;
        let region = gpu.scratch(points as u64 * size)?;
        for start in (0..points).step_by(UPLOAD_POINTS) {
            let piece = (start..points.min(start + UPLOAD_POINTS)).into_par_iter();
            let bytes = tables::to_bytes(&piece.map(value).collect::<Vec<_>>(), precision);
            region
                .slice(start as u64 * size, bytes.len() as u64)
                .write(&bytes)?;
        }
        Ok::<_, Error>(region)
    };
    let make = || match place {
        FftPlace::ChirpSpectrum { len, padded } if padded <= HOST_SPECTRUM_POINTS => {
            let spectrum = tables::chirp_spectrum(len, padded, gpu.has_strict_float());
            upload(padded, &|k| spectrum[k])
        }
        FftPlace::ChirpSpectrum { len, padded } => {
            let filter = upload(padded, &|k| tables::chirp_filter(k, len, padded))?;
            let problem = Problem::new(&[padded], 1, None, Norm::default(), precision)?;
            let buffers = Buffers {
                input: None,
                output: &filter,
                spectrum: None,
            };
            Executable::get(gpu, &problem.into(), Task::Forward, true, true)?
                .run(gpu, &buffers, false, 1.0)?;
            // A table that outlives this call must not keep the result of a launch that failed.
            gpu.sync()?;
            Ok(filter)
        }
        FftPlace::Chirp(len) => upload(len, &|k| tables::chirp(k, len)),
        _ => Err(Error::internal(format!("{place:?} is not a table"))),
    };
    match place {
        FftPlace::Chirp(_) | FftPlace::ChirpSpectrum { .. } => {
            let key = (place, precision, gpu.has_strict_float());
            Ok(Some(Region::clone(&*gpu.cached(key, make)?)))
        }
        _ => Ok(None),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Only a GPU with a large cache plans a pipeline, so this gives the CPU's executor a small one.
    #[test]
    fn a_pipeline_gives_the_results_of_separate_launches() {
        let cpu = Device::builder().device("cpu".parse().unwrap());
        let gpu = cpu.portable_ops(true).checked_ops(true).open().unwrap();
        for prefers_parts in [false, true] {
            let machine = Machine {
                // No tile below fills it, so there is room for the ticket.
                workgroup_points: 134,
                held_points: 0,
                prefers_parts,
                ..Machine::new(gpu.info(), gpu.capabilities(), Precision::Single)
            };
            compare_with_a_pipeline(&gpu, machine);
        }
    }

    fn compare_with_a_pipeline(gpu: &Device, apart: Machine) {
        let together = Machine {
            pipeline_points: Some(4096),
            ..apart.clone()
        };
        for (shape, batch) in [
            (&[256][..], 21),
            (&[137], 40),
            (&[6, 10], 77),
            (&[6 * 61], 15),
        ] {
            let problem =
                Problem::new(shape, batch, None, Norm::default(), Precision::Single).unwrap();
            let values: Vec<f32> = (0..2 * problem.len())
                .map(|index| (index as f32).powi(2).sin())
                .collect();
            let input = gpu.upload(&values).unwrap();
            for (task, is_in_place) in [
                (Task::Forward, true),
                (Task::Forward, false),
                (Task::Convolve, true),
                (Task::RealForward, false),
                (Task::RealInverse, false),
                (Task::RealConvolve, true),
            ] {
                let [(expected, launches), (found, fewer)] = [&apart, &together].map(|machine| {
                    let schedule = plan::plan(machine, &problem, task, is_in_place).unwrap();
                    let output = gpu.upload(&values).unwrap();
                    let buffers = Buffers {
                        input: (!is_in_place).then(|| input.region()),
                        output: output.region(),
                        spectrum: Some(input.region()),
                    };
                    let executable = Executable::build(gpu, machine, &schedule).unwrap();
                    executable.run(gpu, &buffers, false, 1.0).unwrap();
                    (output.download().unwrap(), schedule.jobs.len())
                });
                assert!(found == expected, "{task:?} of {problem}");
                assert!(
                    fewer < launches || task != Task::Forward,
                    "{problem} has no pipeline on {apart:?}"
                );
            }
        }
    }
}
