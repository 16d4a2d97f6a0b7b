//! Fourth-order Runge-Kutta in the interaction picture, recorded once and replayed.

use super::coupling::Coupling;
use super::fused::{self, Ordered};
use super::kernels::{Float, Kernels, source};
use super::nonlinear::Nonlinearity;
use super::{Failure, Stepper};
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
    pub sequence: Sequence,
    /// Where the state's spectrum is shuffled.
    pub ordered: Option<Ordered<T>>,
}

/// The buffers of `runge_kutta.wgsl`.
pub(super) struct State<T> {
    spectrum: Buffer<Complex<T>>,
    increment: Buffer<Complex<T>>,
    propagators: Buffer<T>,
    health: Buffer<u32>,
}

impl<T: Float> State<T> {
    pub fn new(
        kernels: &Kernels<T>,
        spectrum: Buffer<Complex<T>>,
        propagators: &[Complex<f64>],
    ) -> Result<Self> {
        Ok(Self {
            increment: kernels.gpu.alloc(spectrum.len())?,
            spectrum,
            propagators: kernels.upload_propagators(propagators)?,
            health: kernels.gpu.alloc(2)?,
        })
    }

    pub fn call<'a>(&'a mut self, kernel: &'a Kernel, stage: u32) -> Call<'a> {
        (kernel.call())
            .uniform("stage_number", stage)
            .bind_mut("spectrum", &mut self.spectrum)
            .bind_mut("increment", &mut self.increment)
            .bind("propagators", &self.propagators)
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
}

/// A step for any problem on any device.
fn record_step<T: Float>(
    kernels: &Kernels<T>,
    coupling: &Coupling,
    spectrum: Buffer<Complex<T>>,
) -> Result<Rk4ipStep<T>> {
    let Kernels { gpu, model, .. } = *kernels;
    let stage = kernels.build(&source!("stage.wgsl", "runge_kutta.wgsl"), "stage", &[])?;
    let mut nonlinearity = Nonlinearity::new(kernels, coupling, 1)?;
    let steepening = kernels.upload_real(&model.steepening())?;
    let mut work = gpu.alloc(spectrum.len())?;
    work.copy_from(&spectrum)?;
    let mut state = State::new(kernels, spectrum, &model.propagators(0.5))?;
    let sequence = gpu.record(|| {
        STAGES.into_iter().try_for_each(|number| {
            nonlinearity.evaluate(&mut work)?;
            (state.call(&stage, number))
                .bind_mut("work", &mut work)
                .bind("steepening", &steepening)
                .threads(kernels.plane_threads())
                .launch()
        })
    })?;
    Ok(Rk4ipStep {
        state,
        sequence,
        ordered: None,
    })
}

impl<T: Float> Stepper<T> for Rk4ip<T> {
    fn round(&self) -> u64 {
        1
    }

    fn advance(&mut self, steps: u64) -> Result<Result<(), Failure>> {
        self.step.state.health.fill(0)?;
        (0..steps / BURST).try_for_each(|_| self.burst.run())?;
        (0..steps % BURST).try_for_each(|_| self.step.sequence.run())?;
        let mut health = [0; 2];
        self.step.state.health.read(0, &mut health)?;
        Ok(match health {
            [_, 0] => Ok(()),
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
}
