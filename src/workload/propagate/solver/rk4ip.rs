//! Fourth-order Runge-Kutta in the interaction picture, recorded once and replayed.

use super::coupling::Coupling;
use super::fused::{self, Ordered};
use super::kernels::{Float, Kernels, source};
use super::nonlinear::Nonlinearity;
use super::{Failure, Piece, Stepper};
use crate::{Buffer, Call, Complex, Kernel, Result, Sequence};

/// The steps in the longer of two recordings. The device idles briefly between two replays.
const BURST: u64 = 8;

pub(super) const STAGES: [u32; 4] = [1, 2, 3, 4];

pub(super) struct Rk4ip<T> {
    step: Rk4ipStep<T>,
    burst: Sequence,
}

/// One recorded step.
pub(super) struct Rk4ipStep<T> {
    pub state: State<T>,
    /// What the next nonlinear term starts from.
    pub work: Buffer<Complex<T>>,
    pub sequence: Sequence,
    /// Where the state's spectrum is shuffled.
    pub ordered: Option<Ordered<T>>,
}

/// All that depends on the length of a step, but for the model's Δz in the coupling.
pub(super) struct Tables<T> {
    /// Over half a step.
    pub propagators: Buffer<T>,
    /// Of the nonlinear term at each frequency: the steepening, times the step over the model's.
    pub factors: Buffer<T>,
}

impl<T: Float> Tables<T> {
    /// For a step that is this `part` of the model's.
    fn new(kernels: &Kernels<T>, part: f64) -> Result<Self> {
        let model = kernels.model;
        let factors = model.steepening().map(|factor| factor * part);
        Ok(Self {
            propagators: kernels.upload_propagators(model.propagators(part / 2.0))?,
            factors: kernels.upload_real(model.points(), factors)?,
        })
    }
}

/// The buffers of `runge_kutta.wgsl`.
pub(super) struct State<T> {
    spectrum: Buffer<Complex<T>>,
    increment: Buffer<Complex<T>>,
    tables: Tables<T>,
    health: Buffer<u32>,
}

impl<T: Float> State<T> {
    pub fn new(
        kernels: &Kernels<T>,
        spectrum: Buffer<Complex<T>>,
        tables: Tables<T>,
    ) -> Result<Self> {
        Ok(Self {
            increment: kernels.gpu.alloc(spectrum.len())?,
            spectrum,
            tables,
            health: kernels.gpu.alloc(2)?,
        })
    }

    pub fn call<'a>(&'a mut self, kernel: &'a Kernel, stage: u32) -> Call<'a> {
        (kernel.call())
            .uniform("stage_number", stage)
            .bind_mut("spectrum", &mut self.spectrum)
            .bind_mut("increment", &mut self.increment)
            .bind("propagators", &self.tables.propagators)
            .bind("factors", &self.tables.factors)
            .bind_mut("health", &mut self.health)
    }
}

impl<T: Float> Rk4ip<T> {
    pub fn new(
        kernels: &Kernels<T>,
        coupling: &Coupling,
        spectrum: Buffer<Complex<T>>,
    ) -> Result<Self> {
        let step = match fused::record_step(kernels, coupling, &spectrum)? {
            Some(fused) => fused,
            None => record_step(kernels, coupling, spectrum)?,
        };
        let burst = kernels
            .gpu
            .record(|| (0..BURST).try_for_each(|_| step.sequence.run()))?;
        Ok(Self { step, burst })
    }

    /// The tables for a step that is this `part` of the model's.
    pub fn tables(&self, kernels: &Kernels<T>, part: f64) -> Result<Tables<T>> {
        match self.step.ordered {
            Some(_) => fused::tables(kernels, part),
            None => Tables::new(kernels, part),
        }
    }

    pub fn use_tables(&mut self, tables: &Tables<T>) -> Result<()> {
        let own = &mut self.step.state.tables;
        own.propagators.copy_from(&tables.propagators)?;
        own.factors.copy_from(&tables.factors)
    }

    /// Makes the next step start from `spectrum`.
    pub fn restart(&mut self, spectrum: &Buffer<Complex<T>>) -> Result<()> {
        let step = &mut self.step;
        let (state, work) = (&mut step.state, &mut step.work);
        if let Some(ordered) = &mut step.ordered {
            return ordered.begin(spectrum, state, work);
        }
        state.spectrum.copy_from(spectrum)?;
        work.copy_from(spectrum)
    }

    /// Takes `steps`, and does not wait for them.
    pub fn queue(&mut self, steps: u64) -> Result<()> {
        (0..steps / BURST).try_for_each(|_| self.burst.run())?;
        (0..steps % BURST).try_for_each(|_| self.step.sequence.run())
    }
}

/// A step for any problem on any device.
fn record_step<T: Float>(
    kernels: &Kernels<T>,
    coupling: &Coupling,
    spectrum: Buffer<Complex<T>>,
) -> Result<Rk4ipStep<T>> {
    let gpu = kernels.gpu;
    let stage = kernels.build(&source!("stage.wgsl", "runge_kutta.wgsl"), "stage", &[])?;
    let mut nonlinearity = Nonlinearity::new(kernels, coupling, 1)?;
    let mut work = gpu.alloc(spectrum.len())?;
    work.copy_from(&spectrum)?;
    let mut state = State::new(kernels, spectrum, Tables::new(kernels, 1.0)?)?;
    let sequence = gpu.record(|| {
        STAGES.into_iter().try_for_each(|number| {
            nonlinearity.evaluate(&mut work)?;
            (state.call(&stage, number))
                .bind_mut("work", &mut work)
                .threads(kernels.plane_threads())
                .launch()
        })
    })?;
    Ok(Rk4ipStep {
        state,
        work,
        sequence,
        ordered: None,
    })
}

impl<T: Float> Stepper<T> for Rk4ip<T> {
    fn advance(&mut self, most: Piece) -> Result<Result<Piece, Failure>> {
        let steps = most.ticks.min(most.rounds);
        self.step.state.health.fill(0)?;
        self.queue(steps)?;
        let mut health = [0; 2];
        self.step.state.health.read(0, &mut health)?;
        Ok(match health {
            [_, 0] => Ok(Piece {
                ticks: steps,
                rounds: steps,
            }),
            [_, failure] => Err(Failure::BlewUp {
                step: u64::from(!failure).saturating_sub(1),
            }),
        })
    }

    fn spectrum(&mut self) -> Result<&Buffer<Complex<T>>> {
        let spectrum = &mut self.step.state.spectrum;
        match &mut self.step.ordered {
            Some(ordered) => ordered.update(spectrum),
            None => Ok(spectrum),
        }
    }

    /// A fused step ends inside a transform. To start that again would be the same sums in another kernel,
    /// which a driver may round differently. Checkpoints therefore hold the layout of `work`.
    fn companion(&mut self) -> Option<&mut Buffer<Complex<T>>> {
        (self.step.ordered.is_some()).then_some(&mut self.step.work)
    }
}
