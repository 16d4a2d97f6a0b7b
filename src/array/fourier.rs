//! Fourier transforms along any axes.

use num_complex::Complex;

use super::layout::{self, Shape};
use super::{Array, Axes, Scalar, types};
use crate::device::blame_caller;
use crate::{DType, Device, Element, Error, Norm, Real, Result};

/// A Fourier transform with other than the default settings. [`Array::transform`] makes one.
///
/// `f16` is transformed in `f32`, and integers in the [default float](super::default_float).
#[derive(Clone, Debug)]
#[must_use]
pub struct Transform {
    array: Array,
    axes: Axes,
    lengths: Option<Shape>,
    norm: Norm,
}

#[derive(Clone, Copy, PartialEq)]
enum Direction {
    Forward,
    Inverse,
    RealForward,
    RealInverse,
}

impl Array {
    /// The transform along `axes`, as `numpy.fft.fftn`.
    #[track_caller]
    pub fn fft(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.transform(axes).fft()
    }

    /// The inverse transform along `axes`, as `numpy.fft.ifftn`.
    #[track_caller]
    pub fn ifft(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.transform(axes).ifft()
    }

    /// The transform of real numbers along `axes`, of which the last keeps `n / 2 + 1` points, as `numpy.fft.rfftn`.
    #[track_caller]
    pub fn rfft(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.transform(axes).rfft()
    }

    /// The inverse of [`rfft`](Self::rfft), for an even length, as `numpy.fft.irfftn`.
    #[track_caller]
    pub fn irfft(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.transform(axes).irfft()
    }

    /// Starts to describe a transform along `axes` with other lengths or another scaling.
    ///
    /// ```
    /// # use isogpu::array::Array;
    /// # let gpu = isogpu::Device::best()?;
    /// let x = Array::from_slice(&gpu, &[1.0f32, 2.0, 3.0], &[3])?;
    /// let back = x.rfft(0)?.transform(0).lengths(&[3]).irfft()?;
    /// assert_eq!(back.round()?.to_vec::<f32>()?, [1.0, 2.0, 3.0]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    pub fn transform(&self, axes: impl Into<Axes>) -> Transform {
        Transform {
            array: self.clone(),
            axes: axes.into(),
            lengths: None,
            norm: Norm::default(),
        }
    }

    /// The frequency of each point of an [`fft`](Self::fft) of `len` samples that are `spacing` apart, in cycles per unit.
    #[track_caller]
    pub fn fftfreq(gpu: &Device, len: usize, spacing: f64, dtype: DType) -> Result<Self> {
        let _blame = blame_caller();
        let counts = Self::arange(gpu, 0, len, 1, DType::I64)?;
        let signed = counts
            .less(len.div_ceil(2))?
            .select(&counts, counts.subtract(len))?;
        signed.per_span(len, spacing, dtype)
    }

    /// As [`fftfreq`](Self::fftfreq), for the `len / 2 + 1` points of an [`rfft`](Self::rfft).
    #[track_caller]
    pub fn rfftfreq(gpu: &Device, len: usize, spacing: f64, dtype: DType) -> Result<Self> {
        let _blame = blame_caller();
        Self::arange(gpu, 0, len / 2 + 1, 1, DType::I64)?.per_span(len, spacing, dtype)
    }

    /// Rolls the frequency 0 to the middle of `axes`.
    #[track_caller]
    pub fn fftshift(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.rolled_by_half(&axes.into(), 1)
    }

    /// The inverse of [`fftshift`](Self::fftshift).
    #[track_caller]
    pub fn ifftshift(&self, axes: impl Into<Axes>) -> Result<Self> {
        self.rolled_by_half(&axes.into(), -1)
    }

    #[track_caller]
    fn rolled_by_half(&self, axes: &Axes, direction: isize) -> Result<Self> {
        let _blame = blame_caller();
        let roll = |array: Self, axis: usize| {
            array.roll(direction * (self.shape()[axis] / 2) as isize, axis as isize)
        };
        axes.resolve(self.ndim())?
            .into_iter()
            .try_fold(self.copy()?, roll)
    }

    /// These counts of cycles in `len` samples, as frequencies.
    fn per_span(&self, len: usize, spacing: f64, dtype: DType) -> Result<Self> {
        if dtype.is_integer() {
            return Err(types::refuse("fftfreq", dtype));
        }
        let counts = self.converted(types::widened(dtype.real()))?;
        counts
            .multiply(1.0 / (len as f64 * spacing))?
            .converted(dtype)
    }

    /// Cut short, or followed by zeros, to have `shape`.
    fn resized(&self, shape: &[usize]) -> Result<Self> {
        let common = |array: &Self| {
            let lens = shape.iter().zip(self.shape()).enumerate();
            lens.fold(array.clone(), |part, (axis, (&wanted, &own))| {
                part.part(axis, 0..wanted.min(own))
            })
        };
        let kept = common(self);
        if kept.shape() == shape {
            return Ok(kept);
        }
        layout::count(shape)?;
        let padded = Self::constant(self.engine(), shape, Scalar::Int(0), self.dtype())?;
        common(&padded).assign(kept)?;
        Ok(padded)
    }
}

impl Transform {
    /// The points along each of the axes, to which the array is cut or padded with zeros. For
    /// [`irfft`](Self::irfft) they are those of the result.
    pub fn lengths(mut self, lengths: &[usize]) -> Self {
        self.lengths = Some(lengths.into());
        self
    }

    /// Chooses the scaling. The default is [`Norm::Backward`].
    pub fn norm(mut self, norm: Norm) -> Self {
        self.norm = norm;
        self
    }

    /// As [`Array::fft`].
    #[track_caller]
    pub fn fft(&self) -> Result<Array> {
        self.run(Direction::Forward)
    }

    /// As [`Array::ifft`].
    #[track_caller]
    pub fn ifft(&self) -> Result<Array> {
        self.run(Direction::Inverse)
    }

    /// As [`Array::rfft`].
    #[track_caller]
    pub fn rfft(&self) -> Result<Array> {
        self.run(Direction::RealForward)
    }

    /// As [`Array::irfft`].
    #[track_caller]
    pub fn irfft(&self) -> Result<Array> {
        self.run(Direction::RealInverse)
    }

    /// The real spectrum of a signal with Hermitian symmetry, of which the array is the first half, as
    /// `numpy.fft.hfft`. The [`lengths`](Self::lengths) are those of the result.
    #[track_caller]
    pub fn hfft(&self) -> Result<Array> {
        self.mirrored(self.array.conj()?).irfft()
    }

    /// The inverse of [`hfft`](Self::hfft).
    #[track_caller]
    pub fn ihfft(&self) -> Result<Array> {
        self.mirrored(self.array.clone()).rfft()?.conj()
    }

    /// The transform of `array`, with the scalings of the two directions exchanged.
    fn mirrored(&self, array: Array) -> Self {
        let norm = match self.norm {
            Norm::Backward => Norm::Forward,
            Norm::Forward => Norm::Backward,
            Norm::Ortho => Norm::Ortho,
        };
        Self {
            array,
            norm,
            ..self.clone()
        }
    }

    /// The shape of the signal.
    fn shape(&self, axes: &[usize], direction: Direction) -> Result<Shape> {
        let mut shape = self.array.layout.shape.clone();
        match (&self.lengths, axes.last()) {
            (Some(lengths), _) if lengths.len() != axes.len() => {
                let message = format!(
                    "a transform along {} axes cannot have the lengths {lengths:?}",
                    axes.len()
                );
                return Err(Error::invalid_argument(message));
            }
            (Some(lengths), _) => axes
                .iter()
                .zip(lengths)
                .for_each(|(&axis, &len)| shape[axis] = len),
            (None, Some(&last)) if direction == Direction::RealInverse => {
                shape[last] = 2 * shape[last].saturating_sub(1)
            }
            (None, _) => {}
        }
        layout::count(&shape)?;
        match axes.iter().find(|&&axis| shape[axis] == 0) {
            Some(&axis) => {
                let message = format!("a transform needs a point, and axis {axis} would have none");
                Err(Error::invalid_argument(message).with("axis", axis))
            }
            None => Ok(shape),
        }
    }

    #[track_caller]
    fn run(&self, direction: Direction) -> Result<Array> {
        let _blame = blame_caller();
        let (array, axes) = (&self.array, self.axes.resolve(self.array.ndim())?);
        let signal = self.shape(&axes, direction)?;
        let complex = types::complex_of(types::fractional(array.device(), array.dtype()));
        let mut spectrum = signal.clone();
        if matches!(direction, Direction::RealForward | Direction::RealInverse) {
            let last = axes
                .last()
                .ok_or_else(|| Error::invalid_argument("a real transform needs an axis"))?;
            spectrum[*last] = signal[*last] / 2 + 1;
        }
        let (from, to) = match direction {
            Direction::RealForward if array.dtype().is_complex() => {
                return Err(types::refuse("rfft", array.dtype()));
            }
            Direction::RealForward => ((complex.real(), &signal), (complex, &spectrum)),
            Direction::RealInverse => ((complex, &spectrum), (complex.real(), &signal)),
            _ if axes.is_empty() => return array.astype(complex),
            _ => ((complex, &signal), (complex, &signal)),
        };
        let input = array.converted(from.0)?.resized(from.1)?;
        let output = Array::uncleared(array.engine(), to.1, to.0)?;
        if output.size() > 0 {
            let plan = if complex == DType::C64 {
                Self::queue::<f32>
            } else {
                Self::queue::<f64>
            };
            plan(
                self,
                direction,
                merge_batches(&signal, &axes),
                &input,
                &output,
            )?;
        }
        Ok(output)
    }

    fn queue<T>(
        &self,
        direction: Direction,
        (shape, axes): (Shape, Vec<isize>),
        input: &Array,
        output: &Array,
    ) -> Result<()>
    where
        T: Real + Element,
        Complex<T>: Element,
    {
        let builder = input.device().fft::<T>(&shape).axes(&axes).norm(self.norm);
        match direction {
            Direction::Forward => builder
                .plan()?
                .forward_into(&input.buffer()?, &mut output.writable_buffer()?),
            Direction::Inverse => builder
                .plan()?
                .inverse_into(&input.buffer()?, &mut output.writable_buffer()?),
            Direction::RealForward => builder
                .plan_real()?
                .forward(&input.buffer()?, &mut output.writable_buffer()?),
            Direction::RealInverse => builder
                .plan_real()?
                .inverse(&input.buffer()?, &mut output.writable_buffer()?),
        }
    }
}

/// Makes one axis of each run that is not transformed, since a plan takes few. Also returns where `axes` are then.
fn merge_batches(shape: &[usize], axes: &[usize]) -> (Shape, Vec<isize>) {
    let (mut merged, mut places) = (Shape::new(), Vec::new());
    for (axis, &len) in shape.iter().enumerate() {
        match merged.last_mut() {
            Some(last) if !axes.contains(&axis) && !axes.contains(&(axis - 1)) => *last *= len,
            _ => merged.push(len),
        }
        places.push(merged.len() as isize - 1);
    }
    (merged, axes.iter().map(|&axis| places[axis]).collect())
}
