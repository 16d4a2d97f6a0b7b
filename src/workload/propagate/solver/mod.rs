//! The field on one device, and the methods that advance it.

mod coupling;
mod fused;
mod kernels;
mod measure;
mod mpa;
mod nonlinear;
mod rk4ip;

use self::coupling::Coupling;
pub(super) use self::kernels::Float;
use self::kernels::Kernels;
use self::measure::Gauge;
use self::mpa::Mpa;
use self::rk4ip::Rk4ip;
use super::Method;
use super::model::Model;
use crate::{Buffer, Complex, Device, Fft, Result};

/// Why the numbers went wrong, and after how many good steps of a piece.
#[derive(Clone, Copy, Debug)]
pub(super) enum Failure {
    BlewUp { step: u64 },
    DidNotConverge { step: u64 },
}

trait Stepper<T> {
    /// The steps that are taken together.
    fn round(&self) -> u64;

    /// Takes `steps`, and waits for them.
    fn advance(&mut self, steps: u64) -> Result<Result<(), Failure>>;

    /// As (modes, points).
    fn spectrum(&mut self) -> Result<&Buffer<Complex<T>>>;
}

pub(super) struct Solver<T> {
    stepper: Box<dyn Stepper<T>>,
    fft: Fft<T>,
    field: Buffer<Complex<T>>,
    gauge: Gauge<T>,
}

impl<T: Float> Solver<T> {
    /// Starts from the spectrum `resumed`, or else from the model's input.
    pub fn new(gpu: &Device, model: &Model, resumed: Option<&[Complex<f64>]>) -> Result<Self> {
        let fft = gpu.fft(&[model.points()]).batch(model.modes()).plan()?;
        let kernels = Kernels::new(gpu, model);
        let field = gpu.upload(model.field.samples()?)?;
        let mut spectrum = gpu.alloc(field.len())?;
        match resumed {
            Some(resumed) => spectrum.write(0, &kernels::narrow(resumed))?,
            None => fft.inverse_into(&field, &mut spectrum)?,
        }
        let coupling = Coupling::new(model, T::EPSILON);
        let stepper: Box<dyn Stepper<T>> = match model.method {
            Method::Rk4ip => Box::new(Rk4ip::new(&kernels, &coupling, spectrum)?),
            Method::Mpa => Box::new(Mpa::new(&kernels, &coupling, spectrum)?),
        };
        let gauge = Gauge::new(&kernels)?;
        Ok(Self {
            stepper,
            fft,
            field,
            gauge,
        })
    }

    pub fn round(&self) -> u64 {
        self.stepper.round()
    }

    /// The outer error is the device's, and the inner one the method's.
    pub fn advance(&mut self, steps: u64) -> Result<Result<(), Failure>> {
        self.stepper.advance(steps)
    }

    pub fn read_spectrum(&mut self) -> Result<Vec<Complex<f64>>> {
        let spectrum = self.stepper.spectrum()?.download()?.into_iter();
        Ok(spectrum
            .map(|a| Complex::new(a.re.into(), a.im.into()))
            .collect())
    }

    pub fn read_field(&mut self, plane: &mut [Complex<T>]) -> Result<()> {
        self.fft
            .forward_into(self.stepper.spectrum()?, &mut self.field)?;
        self.field.read(0, plane)
    }

    /// The parts of the energy at the edges of the time and the frequency window, if it is finite.
    pub fn edge_fractions(&mut self) -> Result<Option<[f64; 2]>> {
        let spectrum = self.stepper.spectrum()?;
        self.fft.forward_into(spectrum, &mut self.field)?;
        self.gauge.edge_fractions(spectrum, &self.field)
    }
}
