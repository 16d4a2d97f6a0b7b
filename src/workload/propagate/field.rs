//! A field on the host, in either precision.

use std::fmt;

use crate::io::{Array, DType, Scalar};
use crate::{Complex, Error, Real, Result};

/// Complex amplitudes in √W, of shape (modes, points), or (planes, modes, points) if planes were saved.
#[derive(Clone, PartialEq)]
pub struct Field(Array);

impl Field {
    /// Copies `samples`, one mode after another. Their precision is that of a run that starts from them.
    pub fn new<T: Real>(modes: usize, samples: &[Complex<T>]) -> Result<Self> {
        let shape = [modes, samples.len().checked_div(modes).unwrap_or(0)];
        if shape[0] * shape[1] != samples.len() {
            let message = format!(
                "{} samples do not divide among {modes} modes",
                samples.len()
            );
            return Err(Error::invalid_argument(message));
        }
        Array::from_bytes(dtype_of::<T>(), &shape, bytemuck::cast_slice(samples)).map(Self)
    }

    /// The lengths of the axes.
    pub fn shape(&self) -> &[usize] {
        self.0.shape()
    }

    /// The number of modes.
    pub fn modes(&self) -> usize {
        self.shape()[self.shape().len() - 2]
    }

    /// The number of samples in time.
    pub fn points(&self) -> usize {
        self.shape()[self.shape().len() - 1]
    }

    /// Whether the samples are in `f64`, and not `f32`.
    pub fn is_f64(&self) -> bool {
        self.0.dtype() == DType::C128
    }

    /// All samples, in row-major order. It is an error to ask for the other precision.
    pub fn samples<T: Real>(&self) -> Result<&[Complex<T>]> {
        match (self.0.dtype(), dtype_of::<T>()) {
            (held, asked) if held == asked => Ok(bytemuck::cast_slice(self.0.bytes())),
            (held, asked) => Err(Error::invalid_argument(format!(
                "the field is in {}, not {}",
                held.real(),
                asked.real()
            ))),
        }
    }

    /// A copy of one plane in `f64`, whatever the precision. Without saved planes there is only plane 0.
    pub fn plane(&self, index: usize) -> Option<Vec<Complex<f64>>> {
        let size = self.0.dtype().size();
        let bytes = (self.modes() * self.points() * size).max(1);
        let samples = self.0.bytes().chunks(bytes).nth(index)?.chunks(size);
        let load = |bytes| widen(Scalar::load(self.0.dtype(), bytes));
        Some(samples.map(load).collect())
    }

    /// The samples of one mode of one plane.
    pub(super) fn mode(&self, plane: usize, mode: usize) -> impl Iterator<Item = Complex<f64>> {
        let (dtype, bytes) = (self.0.dtype(), self.points() * self.0.dtype().size());
        let samples = &self.0.bytes()[(plane * self.modes() + mode) * bytes..][..bytes];
        (samples.chunks(dtype.size())).map(move |sample| widen(Scalar::load(dtype, sample)))
    }

    /// `array` is complex, with two or three axes.
    pub(super) fn from_array(array: Array) -> Self {
        Self(array)
    }

    pub(crate) fn array(&self) -> &Array {
        &self.0
    }
}

fn dtype_of<T: Real>() -> DType {
    match size_of::<T>() {
        4 => DType::C64,
        _ => DType::C128,
    }
}

pub(super) fn widen(value: Scalar) -> Complex<f64> {
    match value {
        Scalar::Integer(whole) => (whole as f64).into(),
        Scalar::Real(re) => re.into(),
        Scalar::Complex(re, im) => Complex::new(re, im),
    }
}

impl fmt::Debug for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Field({:?})", self.0)
    }
}
