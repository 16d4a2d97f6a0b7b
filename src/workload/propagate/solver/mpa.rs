//! The massively parallel algorithm: Picard iteration over a round of planes.

use super::coupling::Coupling;
use super::kernels::{Float, Kernels, source};
use super::measure::Gauge;
use super::nonlinear::Nonlinearity;
use super::{Failure, Piece, Stepper};
use crate::{Buffer, Complex, Kernel, Result};

const MIN_ITERATIONS: u32 = 2;
const MAX_ITERATIONS: u32 = 20;

pub(super) struct Mpa<T> {
    planes: usize,
    tolerance: f64,
    threads: [usize; 2],
    nonlinearity: Nonlinearity<T>,
    gauge: Gauge<T>,
    open: Kernel,
    sweep: Kernel,
    propagators: Buffer<T>,
    steepening: Buffer<T>,
    /// During a round, the last plane as the previous iteration left it.
    spectrum: Buffer<Complex<T>>,
    first_carry: Buffer<Complex<T>>,
    carry: Buffer<Complex<T>>,
    /// Planes 1 to M, in the groups that the nonlinearity takes at once.
    groups: Vec<Buffer<Complex<T>>>,
}

impl<T: Float> Mpa<T> {
    pub fn new(
        kernels: &Kernels<T>,
        coupling: &Coupling,
        spectrum: Buffer<Complex<T>>,
    ) -> Result<Self> {
        let Kernels { gpu, model, .. } = *kernels;
        let planes = model.steps.min(model.planes as u64) as usize;
        let nonlinearity = Nonlinearity::new(kernels, coupling, planes)?;
        let group = nonlinearity.most_planes();
        let groups = (0..planes).step_by(group);
        let groups = groups.map(|first| gpu.alloc(group.min(planes - first) * spectrum.len()));
        let trapezoid = source!("trapezoid.wgsl");
        Ok(Self {
            planes,
            tolerance: model.tolerance,
            threads: kernels.plane_threads(),
            nonlinearity,
            gauge: Gauge::new(kernels)?,
            open: kernels.build(&trapezoid, "open", &[])?,
            sweep: kernels.build(&trapezoid, "sweep", &[])?,
            propagators: kernels.upload_propagators(model.propagators(1.0))?,
            steepening: kernels.upload_real(model.points(), model.steepening())?,
            first_carry: gpu.alloc(spectrum.len())?,
            carry: gpu.alloc(spectrum.len())?,
            groups: groups.collect::<Result<_>>()?,
            spectrum,
        })
    }

    /// Whether the round converged.
    fn take_round(&mut self, planes: usize) -> Result<bool> {
        self.first_carry.copy_from(&self.spectrum)?;
        self.nonlinearity.evaluate(&mut self.first_carry)?;
        (self.open.call())
            .bind_mut("planes", &mut self.first_carry)
            .bind("spectrum", &self.spectrum)
            .bind("steepening", &self.steepening)
            .threads(self.threads)
            .launch()?;

        // The first guess is that the fibre is linear.
        self.carry.copy_from(&self.spectrum)?;
        let (group, last) = self.sweep(planes, |_, group| group.fill(Complex::default()))?;
        self.spectrum.copy_from(&*self.groups[group].view(last)?)?;

        for iteration in 1..=MAX_ITERATIONS {
            self.carry.copy_from(&self.first_carry)?;
            let (group, last) = self.sweep(planes, Nonlinearity::evaluate)?;
            let change = self
                .gauge
                .change(&*self.groups[group].view(last)?, &mut self.spectrum)?;
            if !change.is_finite() {
                break;
            }
            if iteration >= MIN_ITERATIONS && change < self.tolerance {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Has `polarise` replace the first `planes`, and sums them. Returns where the last of them is.
    fn sweep(
        &mut self,
        planes: usize,
        polarise: impl Fn(&mut Nonlinearity<T>, &mut Buffer<Complex<T>>) -> Result<()>,
    ) -> Result<(usize, std::ops::Range<usize>)> {
        let (plane_len, most) = (self.spectrum.len(), self.nonlinearity.most_planes());
        for (first, group) in (0..planes).step_by(most).zip(&mut self.groups) {
            let mut group = group.view_mut(..most.min(planes - first) * plane_len)?;
            polarise(&mut self.nonlinearity, &mut group)?;
            (self.sweep.call())
                .bind_mut("planes", &mut group)
                .bind_mut("carry", &mut self.carry)
                .bind("propagators", &self.propagators)
                .bind("steepening", &self.steepening)
                .threads(self.threads)
                .launch()?;
        }
        let start = (planes - 1) % most * plane_len;
        Ok(((planes - 1) / most, start..start + plane_len))
    }
}

impl<T: Float> Stepper<T> for Mpa<T> {
    fn round(&self) -> u64 {
        self.planes as u64
    }

    fn advance(&mut self, most: Piece) -> Result<Result<Piece, Failure>> {
        let steps = most.ticks.min(most.rounds * self.round());
        for step in (0..steps).step_by(self.planes) {
            if !self.take_round((steps - step).min(self.round()) as usize)? {
                return Ok(Err(Failure::DidNotConverge { step }));
            }
        }
        Ok(Ok(Piece {
            ticks: steps,
            rounds: steps.div_ceil(self.round()),
        }))
    }

    fn spectrum(&mut self) -> Result<&Buffer<Complex<T>>> {
        Ok(&self.spectrum)
    }
}
