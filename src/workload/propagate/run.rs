//! A run in progress: short pieces of work, saves, and the checkpoints that outlive a device.

use std::fmt;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::model::Model;
use super::outcome::Metres;
use super::solver::{Failure, Float, Solver};
use super::{Field, Outcome, Warning};
use crate::io::Array;
use crate::{Complex, Device, Error, ErrorKind, Result};

/// The host waits for the device about this often: far inside any watchdog's limit, and soon enough
/// for a person who wants to stop.
const PIECE: Duration = Duration::from_millis(100);
/// The edges of the windows are inspected this often along the fibre, whatever the device's speed.
const INSPECTIONS: u64 = 32;
/// The part of the energy that may be at an edge with no warning.
const EDGE_FRACTION: f64 = 1e-4;

/// A propagation that has begun, and its last checkpoint.
///
/// With [`DeviceBuilder::run`](crate::DeviceBuilder::run), the next device goes on where a lost one
/// was last heard from:
///
/// ```
/// # use std::ops::ControlFlow;
/// # let job = isogpu::propagate::Propagation::load("examples/soliton.toml")?;
/// let mut run = job.start();
/// let done = isogpu::Device::builder().run(|gpu| {
///     run.resume(gpu, |progress| {
///         eprintln!("{} m", progress.distance);
///         ControlFlow::Continue(())
///     })
/// })?;
/// assert!(done.value.energy_drift().abs() < 1e-3);
/// # Ok::<(), isogpu::Error>(())
/// ```
pub struct Run {
    model: Arc<Model>,
    interval: Duration,
    checkpoint: Option<Checkpoint>,
    /// The planes saved so far, among zeros.
    output: Option<Array>,
    /// In time and in frequency: the first distance with energy at the edge, and the most seen.
    edges: [Option<(f64, f64)>; 2],
}

struct Checkpoint {
    step: u64,
    /// In f64, which holds either precision exactly.
    spectrum: Vec<Complex<f64>>,
}

/// How far a run has come.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct Progress {
    /// The steps that the device has finished.
    pub step: u64,
    /// The same, in m.
    pub distance: f64,
}

impl Run {
    pub(super) fn new(model: Arc<Model>) -> Self {
        Self {
            model,
            interval: Duration::from_secs(3),
            checkpoint: None,
            output: None,
            edges: [None; 2],
        }
    }

    /// How often the field is copied to the host. The default is 3 s.
    #[must_use]
    pub fn checkpoint_every(mut self, interval: Duration) -> Self {
        self.interval = interval;
        self
    }

    /// Where [`resume`](Self::resume) would go on from.
    pub fn checkpoint(&self) -> Progress {
        self.progress(self.checkpoint.as_ref().map_or(0, |it| it.step))
    }

    /// Runs on `gpu`, from the last checkpoint to the end of the fibre.
    ///
    /// `observe` is called about ten times a second. If it breaks, a checkpoint is taken and the error
    /// is [`ErrorKind::Interrupted`]. After any error this may be called again; after success, that
    /// starts from the input.
    pub fn resume(
        &mut self,
        gpu: &Device,
        mut observe: impl FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Outcome> {
        let output = match self.model.field.is_f64() {
            true => self.finish::<f64>(gpu, &mut observe)?,
            false => self.finish::<f32>(gpu, &mut observe)?,
        };
        self.checkpoint = None;
        let [time, frequency] = std::mem::take(&mut self.edges);
        let warnings = [
            time.map(|(distance, fraction)| Warning::TimeEdge { distance, fraction }),
            frequency.map(|(distance, fraction)| Warning::FrequencyEdge { distance, fraction }),
        ];
        let warnings = warnings.into_iter().flatten().collect();
        Ok(Outcome::new(
            &self.model,
            Field::from_array(output),
            warnings,
        ))
    }

    fn finish<T: Float>(
        &mut self,
        gpu: &Device,
        observe: &mut dyn FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Array> {
        let model = Arc::clone(&self.model);
        self.output()?;
        let resumed = self.checkpoint.as_ref().map(|it| it.spectrum.as_slice());
        let mut solver = Solver::<T>::new(gpu, &model, resumed)?;
        let mut step = self.checkpoint().step;
        self.inspect(&mut solver, step)?;

        // Pieces are whole rounds, counted from the last save, so their sizes do not affect the result.
        let round = solver.round();
        let save_every = model.steps / model.saves.unwrap_or(1) as u64;
        let inspect_every = model.steps.div_ceil(INSPECTIONS).next_multiple_of(round);
        let (mut rounds, mut last_checkpoint) = (1, Instant::now());
        while step < model.steps {
            let since_save = step % save_every;
            let to_stop = (save_every - since_save).min(inspect_every - since_save % inspect_every);
            let (steps, started) = (to_stop.min(rounds * round), Instant::now());
            if let Err(failure) = solver.advance(steps)? {
                return Err(self.diverged(step, failure));
            }
            rounds = next_piece(rounds, steps.div_ceil(round), started.elapsed());
            step += steps;
            if steps == to_stop {
                self.inspect(&mut solver, step)?;
            }
            if step.is_multiple_of(save_every) {
                let plane = model.saves.map_or(0, |_| (step / save_every) as usize);
                let planes: &mut [Complex<T>] =
                    bytemuck::cast_slice_mut(self.output()?.bytes_mut());
                solver.read_field(&mut planes[plane * model.plane_len()..][..model.plane_len()])?;
            }
            let is_stopped = observe(self.progress(step)).is_break();
            if step < model.steps && (is_stopped || last_checkpoint.elapsed() >= self.interval) {
                let spectrum = solver.read_spectrum()?;
                self.checkpoint = Some(Checkpoint { step, spectrum });
                last_checkpoint = Instant::now();
                if is_stopped {
                    let message = format!("stopped at z = {}", Metres(model.distance(step)));
                    return Err(Error::new(ErrorKind::Interrupted, message));
                }
            }
        }
        self.take_output()
    }

    fn progress(&self, step: u64) -> Progress {
        let distance = self.model.distance(step);
        Progress { step, distance }
    }

    fn output(&mut self) -> Result<&mut Array> {
        let output = self.take_output()?;
        Ok(self.output.insert(output))
    }

    fn take_output(&mut self) -> Result<Array> {
        if let Some(output) = self.output.take() {
            return Ok(output);
        }
        let input = self.model.field.array();
        let planes = self.model.saves.map(|saves| saves + 1);
        let shape = [planes.as_slice(), input.shape()].concat();
        let mut output = Array::zeros(input.dtype(), &shape)?;
        output.bytes_mut()[..input.bytes().len()].copy_from_slice(input.bytes());
        Ok(output)
    }

    fn inspect<T: Float>(&mut self, solver: &mut Solver<T>, step: u64) -> Result<()> {
        let Some(fractions) = solver.edge_fractions()? else {
            return Err(self.diverged(step.saturating_sub(1), Failure::BlewUp { step: 0 }));
        };
        for (seen, fraction) in self.edges.iter_mut().zip(fractions) {
            if fraction > EDGE_FRACTION {
                let (_, most) = seen.get_or_insert((self.model.distance(step), fraction));
                *most = most.max(fraction);
            }
        }
        Ok(())
    }

    /// The error for a piece that began after `done` steps.
    fn diverged(&self, done: u64, failure: Failure) -> Error {
        let (step, what, advice) = match failure {
            Failure::BlewUp { step } => (done + step, "the field blew up", ""),
            Failure::DidNotConverge { step } => (
                done + step,
                "the iteration did not converge",
                ", fewer `planes` or a looser `tolerance`",
            ),
        };
        let (distance, steps) = (self.model.distance(step), self.model.steps);
        let message = format!(
            "{what} at z = {}, in step {} of {steps}; try more `steps`, such as {}{advice}",
            Metres(distance),
            step + 1,
            steps * 4
        );
        Error::new(ErrorKind::Diverged, message)
            .with("distance", distance)
            .with("step", step + 1)
    }
}

/// The rounds to allow next, when `allowed` were, and `done` of them took `elapsed`.
fn next_piece(allowed: u64, done: u64, elapsed: Duration) -> u64 {
    let fitting = done as f64 * PIECE.as_secs_f64() / elapsed.as_secs_f64();
    (fitting as u64).clamp(1, allowed.max(done * 8))
}

impl fmt::Debug for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Run({:?}, from step {})",
            self.model,
            self.checkpoint().step
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_grow_slowly_and_shrink_at_once() {
        assert_eq!(next_piece(1, 1, Duration::ZERO), 8);
        assert_eq!(next_piece(64, 64, PIECE / 2), 128);
        assert_eq!(next_piece(64, 64, PIECE * 4), 16);
        assert_eq!(next_piece(64, 64, PIECE * 1000), 1);
        // A piece that a save cut short says little.
        assert_eq!(next_piece(64, 1, Duration::ZERO), 64);
    }
}
