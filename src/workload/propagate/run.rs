//! A run in progress: short pieces of work, saves, and the checkpoints that outlive a device.

use std::fmt;
use std::ops::ControlFlow;
use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::checkpoint::{Checkpoint, CheckpointFile, Edges, History};
use super::model::Model;
use super::outcome::{Findings, Metres, Totals};
use super::solver::{Control, Failure, Float, Piece, Solver};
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
/// By default, checkpoints are at least this far apart, and at least so many times what the last one took.
const CHECKPOINT_INTERVAL: Duration = Duration::from_secs(3);
const CHECKPOINT_SPACING: u32 = 50;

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
    interval: Option<Duration>,
    checkpoint: Option<Checkpoint>,
    history: Option<History>,
    file: Option<CheckpointFile>,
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
            interval: None,
            checkpoint: None,
            history: None,
            file: None,
        }
    }

    /// How often the field is copied to the host, and to the [file](Self::checkpoint_file) if there is one.
    /// The default is 3 s, or less often where that would take over 2% of the time.
    #[must_use]
    pub fn checkpoint_every(mut self, interval: Duration) -> Self {
        self.interval = Some(interval);
        self
    }

    /// Keeps the checkpoints and the saved planes in a file too, and goes on from that file if it exists.
    /// On the same device, the result has the bits of an unbroken run.
    ///
    /// The file of another configuration is [`ErrorKind::InvalidFile`]. If a checkpoint cannot be written,
    /// [`resume`](Self::resume) fails once with [`ErrorKind::Io`], and can then go on without the file.
    /// The file outlasts the run: remove it once the result is safe.
    ///
    /// ```
    /// # use std::ops::ControlFlow;
    /// # let job = isogpu::propagate::Propagation::load("examples/soliton.toml")?;
    /// # let (gpu, folder) = (isogpu::Device::best()?, tempfile::tempdir().unwrap());
    /// let path = folder.path().join("soliton.checkpoint");
    /// let stopped = job.start().checkpoint_file(&path)?.resume(&gpu, |_| ControlFlow::Break(()));
    /// assert!(stopped.is_err());
    ///
    /// // Perhaps in another process:
    /// let mut run = job.start().checkpoint_file(&path)?;
    /// assert!(run.checkpoint().step > 0);
    /// let outcome = run.resume(&gpu, |_| ControlFlow::Continue(()))?;
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    pub fn checkpoint_file(mut self, path: impl AsRef<Path>) -> Result<Self> {
        self.file = None;
        let mut history = new_history(&self.model)?;
        let (file, found) = CheckpointFile::open(path.as_ref(), &self.model, &mut history)?;
        if found.is_some() {
            (self.checkpoint, self.history) = (found, Some(history));
        }
        self.file = Some(file);
        Ok(self)
    }

    /// Where [`resume`](Self::resume) would go on from.
    pub fn checkpoint(&self) -> Progress {
        match &self.checkpoint {
            Some(it) => self.progress(it.position, it.snapshot.control),
            None => self.progress(0, Control::default()),
        }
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
        let start = Totals::of(&self.model, &self.model.field, 0)?;
        let mut history = match self.history.take() {
            Some(history) => history,
            None => new_history(&self.model)?,
        };
        let found = match self.model.field.is_f64() {
            true => self.finish::<f64>(gpu, &mut history, &mut observe),
            false => self.finish::<f32>(gpu, &mut history, &mut observe),
        };
        match found {
            Ok(found) => {
                (self.checkpoint, self.file) = (None, None);
                Outcome::new(&self.model, Field::from_array(history.planes), start, found)
            }
            Err(error) => {
                self.history = Some(history);
                Err(error)
            }
        }
    }

    fn finish<T: Float>(
        &mut self,
        gpu: &Device,
        history: &mut History,
        observe: &mut dyn FnMut(Progress) -> ControlFlow<()>,
    ) -> Result<Findings> {
        let model = &*Arc::clone(&self.model);
        let resumed = self.checkpoint.as_ref();
        let mut solver = Solver::<T>::new(gpu, model, resumed.map(|it| &it.snapshot))?;
        let (mut position, rows, mut edges) =
            resumed.map_or((0, 0, [None; 2]), |it| (it.position, it.rows, it.edges));
        history.energies.truncate(rows * (1 + model.modes()));
        if resumed.is_none() {
            self.inspect(&mut solver, 0, history, &mut edges)?;
        }

        // Pieces are whole rounds, counted from the last save, so their sizes do not affect the result.
        let save_every = model.end() / model.saves.unwrap_or(1) as u64;
        let inspect_every =
            (model.steps.div_ceil(INSPECTIONS)).next_multiple_of(solver.round()) * model.ticks();
        let (mut rounds, mut last_checkpoint, mut cost) = (1, Instant::now(), Duration::ZERO);
        while position < model.end() {
            let since_save = position % save_every;
            let ticks = (save_every - since_save).min(inspect_every - since_save % inspect_every);
            let started = Instant::now();
            let done = (solver.advance(Piece { ticks, rounds })?)
                .map_err(|failure| self.diverged(position, failure))?;
            rounds = next_piece(rounds, done.rounds, started.elapsed());
            position += done.ticks;
            if done.ticks == ticks {
                self.inspect(&mut solver, position, history, &mut edges)?;
            }

            let is_stopped = observe(self.progress(position, solver.control())).is_break();
            let usual = CHECKPOINT_INTERVAL.max(cost * CHECKPOINT_SPACING);
            let is_due = match position < model.end() {
                true => is_stopped || last_checkpoint.elapsed() >= self.interval.unwrap_or(usual),
                // The result may yet fail to be saved.
                false => self.file.as_ref().is_some_and(CheckpointFile::exists),
            };
            if is_due {
                let started = Instant::now();
                let checkpoint = Checkpoint {
                    position,
                    rows: history.energies.len() / (1 + model.modes()),
                    edges,
                    snapshot: solver.snapshot()?,
                };
                self.keep(checkpoint, history)?;
                (last_checkpoint, cost) = (Instant::now(), started.elapsed());
            }
            if is_stopped && position < model.end() {
                let message = format!("stopped at z = {}", Metres(model.distance_at(position)));
                return Err(Error::new(ErrorKind::Interrupted, message));
            }
        }
        if model.saves.is_none() {
            solver.read_field(bytemuck::cast_slice_mut(history.planes.bytes_mut()))?;
        }
        let [time, frequency] = edges;
        let warnings = [
            time.map(|(distance, fraction)| Warning::TimeEdge { distance, fraction }),
            frequency.map(|(distance, fraction)| Warning::FrequencyEdge { distance, fraction }),
        ];
        Ok(Findings {
            steps: self.progress(position, solver.control()).step,
            error_estimate: solver.error_estimate()?,
            energies: history.energies.clone(),
            warnings: warnings.into_iter().flatten().collect(),
        })
    }

    fn keep(&mut self, checkpoint: Checkpoint, history: &History) -> Result<()> {
        let checkpoint = self.checkpoint.insert(checkpoint);
        if let Some(mut file) = self.file.take() {
            file.write(&self.model, checkpoint, history)?;
            self.file = Some(file);
        }
        Ok(())
    }

    fn progress(&self, position: u64, control: Control) -> Progress {
        Progress {
            step: self
                .model
                .step_tolerance
                .map_or(position, |_| control.steps),
            distance: self.model.distance_at(position),
        }
    }

    /// Looks at the edges, and adds to the history what is due at `position`.
    fn inspect<T: Float>(
        &self,
        solver: &mut Solver<T>,
        position: u64,
        history: &mut History,
        edges: &mut Edges,
    ) -> Result<()> {
        let (model, distance) = (&self.model, self.model.distance_at(position));
        let Some(reading) = solver.inspect()? else {
            return Err(self.diverged(position.saturating_sub(1), Failure::BlewUp { step: 0 }));
        };
        for (seen, fraction) in edges.iter_mut().zip(reading.edges) {
            if fraction > EDGE_FRACTION {
                let (_, most) = seen.get_or_insert((distance, fraction));
                *most = most.max(fraction);
            }
        }
        if let Some(saves) = model.saves {
            let save_every = model.end() / saves as u64;
            if !position.is_multiple_of(save_every) {
                return Ok(());
            }
            if position > 0 {
                let start = (position / save_every) as usize * model.plane_len();
                let planes: &mut [Complex<T>] =
                    bytemuck::cast_slice_mut(history.planes.bytes_mut());
                solver.read_field(&mut planes[start..][..model.plane_len()])?;
            }
        }
        let window = model.points() as f64 * model.dt;
        history.energies.push(distance);
        (history.energies).extend(reading.mean_powers.iter().map(|power| power * window));
        Ok(())
    }

    /// The error for a piece that began at `position`.
    fn diverged(&self, position: u64, failure: Failure) -> Error {
        let (ticks, what, advice) = match failure {
            Failure::BlewUp { step } => (step, "the field blew up", ""),
            Failure::DidNotConverge { step } => (
                step,
                "the iteration did not converge",
                ", fewer `planes` or a looser `tolerance`",
            ),
            Failure::StepTooShort { ticks } => (ticks, "no step was short enough", ""),
        };
        let (step, steps) = (position + ticks, self.model.steps);
        let distance = self.model.distance_at(step);
        let place = format!("{what} at z = {}", Metres(distance));
        let diverged =
            |message| Error::new(ErrorKind::Diverged, message).with("distance", distance);
        match self.model.step_tolerance {
            Some(_) => diverged(format!(
                "{place}; check the units of the power and of `coupling`, or loosen `step_tolerance`"
            )),
            None => diverged(format!(
                "{place}, in step {} of {steps}; try more `steps`, such as {}{advice}",
                step + 1,
                steps * 4
            ))
            .with("step", step + 1),
        }
    }
}

fn new_history(model: &Model) -> Result<History> {
    let input = model.field.array();
    let mut planes = Array::zeros(input.dtype(), &model.output_shape())?;
    if model.saves.is_some() {
        planes.bytes_mut()[..input.bytes().len()].copy_from_slice(input.bytes());
    }
    Ok(History {
        planes,
        energies: Vec::new(),
    })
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
