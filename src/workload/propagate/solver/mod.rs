//! The field on one device, and the methods that advance it.

mod adaptive;
mod coupling;
mod fused;
mod kernels;
mod measure;
mod mpa;
mod nonlinear;
mod rk4ip;

use self::adaptive::Adaptive;
pub(super) use self::adaptive::Control;
use self::coupling::Coupling;
pub(super) use self::kernels::Float;
use self::kernels::Kernels;
use self::measure::{Gauge, Reading};
use self::mpa::Mpa;
use self::rk4ip::Rk4ip;
use super::Method;
use super::model::Model;
use crate::io::Array;
use crate::{Buffer, Complex, Device, Fft, Result};

/// Why the numbers went wrong, and after how much of a piece.
#[derive(Clone, Copy, Debug)]
pub(super) enum Failure {
    BlewUp { step: u64 },
    DidNotConverge { step: u64 },
    StepTooShort { ticks: u64 },
}

/// An amount of work: how far it goes, and in how many of the method's rounds.
#[derive(Clone, Copy, Default)]
pub(super) struct Piece {
    pub ticks: u64,
    pub rounds: u64,
}

/// All of a solver's state, on the host.
pub(super) struct Snapshot {
    pub spectrum: Array,
    pub companion: Option<Array>,
    pub control: Control,
}

trait Stepper<T> {
    /// The model's steps that are taken together.
    fn round(&self) -> u64 {
        1
    }

    /// Goes as far as `most` allows, and waits. Its ticks reach to the next place where a round must end.
    fn advance(&mut self, most: Piece) -> Result<Result<Piece, Failure>>;

    /// As (modes, points).
    fn spectrum(&mut self) -> Result<&Buffer<Complex<T>>>;

    /// What else it carries from round to round, of the spectrum's size.
    fn companion(&mut self) -> Option<&mut Buffer<Complex<T>>> {
        None
    }

    fn control(&self) -> Control {
        Control::default()
    }

    fn error_estimate(&mut self) -> Result<Option<f64>> {
        Ok(None)
    }
}

pub(super) struct Solver<'a, T> {
    model: &'a Model,
    stepper: Box<dyn Stepper<T> + 'a>,
    fft: Fft<T>,
    field: Buffer<Complex<T>>,
    gauge: Gauge<T>,
}

impl<'a, T: Float> Solver<'a, T> {
    /// Starts from `resumed`, or else from the model's input.
    pub fn new(gpu: &'a Device, model: &'a Model, resumed: Option<&Snapshot>) -> Result<Self> {
        let fft = gpu.fft(&[model.points()]).batch(model.modes()).plan()?;
        let kernels = Kernels::new(gpu, model);
        let field = gpu.upload(model.field.samples()?)?;
        let mut spectrum = gpu.alloc(field.len())?;
        match resumed {
            Some(resumed) => spectrum.write(0, bytemuck::cast_slice(resumed.spectrum.bytes()))?,
            None => fft.inverse_into(&field, &mut spectrum)?,
        }
        let (coupling, gauge) = (Coupling::new(model, T::EPSILON), Gauge::new(&kernels)?);
        let mut stepper: Box<dyn Stepper<T>> = match (model.method, model.step_tolerance) {
            (Method::Rk4ip, None) => Box::new(Rk4ip::new(&kernels, &coupling, spectrum)?),
            (Method::Rk4ip, Some(tolerance)) => {
                let control = resumed.map(|it| it.control).unwrap_or_default();
                Box::new(Adaptive::new(
                    kernels, &coupling, spectrum, tolerance, control,
                )?)
            }
            (Method::Mpa, _) => Box::new(Mpa::new(&kernels, &coupling, spectrum)?),
        };
        let kept = resumed.and_then(|it| it.companion.as_ref());
        if let (Some(kept), Some(companion)) = (kept, stepper.companion()) {
            companion.write(0, bytemuck::cast_slice(kept.bytes()))?;
        }
        Ok(Self {
            model,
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
    pub fn advance(&mut self, most: Piece) -> Result<Result<Piece, Failure>> {
        self.stepper.advance(most)
    }

    pub fn control(&self) -> Control {
        self.stepper.control()
    }

    pub fn error_estimate(&mut self) -> Result<Option<f64>> {
        self.stepper.error_estimate()
    }

    pub fn snapshot(&mut self) -> Result<Snapshot> {
        let input = self.model.field.array();
        let download = |buffer: &Buffer<Complex<T>>| -> Result<Array> {
            let mut array = Array::zeros(input.dtype(), input.shape())?;
            buffer.read(0, bytemuck::cast_slice_mut(array.bytes_mut()))?;
            Ok(array)
        };
        Ok(Snapshot {
            spectrum: download(self.stepper.spectrum()?)?,
            companion: self
                .stepper
                .companion()
                .map(|it| download(it))
                .transpose()?,
            control: self.stepper.control(),
        })
    }

    pub fn read_field(&mut self, plane: &mut [Complex<T>]) -> Result<()> {
        self.fft
            .forward_into(self.stepper.spectrum()?, &mut self.field)?;
        self.field.read(0, plane)
    }

    /// None if the field is not finite.
    pub fn inspect(&mut self) -> Result<Option<Reading>> {
        let spectrum = self.stepper.spectrum()?;
        self.fft.forward_into(spectrum, &mut self.field)?;
        self.gauge.inspect(spectrum, &self.field)
    }
}
