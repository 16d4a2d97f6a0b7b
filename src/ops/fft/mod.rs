//! Fourier transforms, as `numpy.fft` defines them.

mod description;
mod execute;
mod host;
mod numbers;
mod plan;
mod problem;
mod tables;
mod tuning;
mod wgsl;

use std::fmt;
use std::marker::PhantomData;
use std::sync::Arc;

use num_complex::Complex;

pub use self::description::FftDescription;
use self::execute::Executable;
#[cfg(feature = "cli")]
pub(crate) use self::problem::resolve_axes;
use self::problem::{Precision, Problem, Task};
use crate::device::{Buffer, Device, Region, blame_caller};
use crate::error::{Error, Result};
use crate::info::Feature;

/// The precision of a transform: `f32` or `f64`.
pub trait Real: bytemuck::Pod + Send + Sync + sealed::Sealed {}

impl Real for f32 {}
impl Real for f64 {}

mod sealed {
    pub trait Sealed {}
    impl Sealed for f32 {}
    impl Sealed for f64 {}
}

/// Which direction of a transform of `n` points is scaled, as in NumPy.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Norm {
    /// The inverse, by `1/n`.
    #[default]
    Backward,
    /// Both, by `1/√n`.
    Ortho,
    /// The forward transform, by `1/n`.
    Forward,
}

/// Describes a transform. [`Device::fft`] makes one.
#[derive(Clone, Debug)]
#[must_use]
pub struct FftBuilder<T> {
    device: Device,
    shape: Vec<usize>,
    batch: usize,
    axes: Option<Vec<isize>>,
    norm: Norm,
    is_lazy: bool,
    precision: PhantomData<T>,
}

/// A planned transform of complex arrays.
///
/// ```
/// # use isogpu::{Complex, Device};
/// # let gpu = Device::best()?;
/// let fft = gpu.fft::<f32>(&[4]).batch(2).plan()?;
/// let mut signal = gpu.upload(&[Complex::ONE; 8])?;
/// fft.forward(&mut signal)?;
/// let sums: Vec<f32> = signal.download()?.iter().map(|z| z.re).collect();
/// assert_eq!(sums, [4.0, 0.0, 0.0, 0.0, 4.0, 0.0, 0.0, 0.0]);
/// # Ok::<(), isogpu::Error>(())
/// ```
#[derive(Clone)]
pub struct Fft<T> {
    plan: Plan,
    precision: PhantomData<T>,
}

/// A planned transform between real arrays and the halves of their spectra that determine them.
///
/// ```
/// # use isogpu::{Complex, Device};
/// # let gpu = Device::best()?;
/// let fft = gpu.fft::<f32>(&[4]).plan_real()?;
/// let mut spectrum = gpu.alloc(fft.spectrum_len())?;
/// fft.forward(&gpu.upload(&[1.0, 2.0, 3.0, 4.0])?, &mut spectrum)?;
/// assert_eq!(spectrum.download()?[1], Complex::new(-2.0, 2.0));
/// # Ok::<(), isogpu::Error>(())
/// ```
#[derive(Clone)]
pub struct RealFft<T> {
    plan: Plan,
    precision: PhantomData<T>,
}

#[derive(Clone)]
struct Plan {
    device: Device,
    problem: Problem,
    /// With the default norm, as the device's cache knows it.
    unscaled: Arc<Problem>,
}

impl Device {
    /// Starts to plan a transform of arrays of `shape`, in row-major order, along all of their axes.
    pub fn fft<T: Real>(&self, shape: &[usize]) -> FftBuilder<T> {
        FftBuilder {
            device: self.clone(),
            shape: shape.to_vec(),
            batch: 1,
            axes: None,
            norm: Norm::default(),
            is_lazy: false,
            precision: PhantomData,
        }
    }
}

impl<T: Real> FftBuilder<T> {
    /// Transforms this many arrays, which follow each other in one buffer.
    pub fn batch(mut self, count: usize) -> Self {
        self.batch = count;
        self
    }

    /// Transforms only these axes of the shape. −1 is the last.
    pub fn axes(mut self, axes: &[isize]) -> Self {
        self.axes = Some(axes.to_vec());
        self
    }

    /// Chooses the scaling. The default is [`Norm::Backward`].
    pub fn norm(mut self, norm: Norm) -> Self {
        self.norm = norm;
        self
    }

    /// Gives the same bits on every device, at some cost in time. The default is [`Device::has_strict_float`].
    pub fn strict_float(mut self, strict: bool) -> Self {
        self.device = self.device.with_strict_float(strict);
        self
    }

    /// Compiles nothing until it is used.
    pub(crate) fn lazily(mut self) -> Self {
        self.is_lazy = true;
        self
    }

    /// Plans a transform of complex arrays, and compiles its kernels for use in place.
    ///
    /// The kernels for other uses are compiled by the first call that needs them. The device keeps them
    /// all, so planning the same transform again costs next to nothing.
    pub fn plan(self) -> Result<Fft<T>> {
        Ok(Fft {
            plan: self.prepare(Task::Forward)?,
            precision: PhantomData,
        })
    }

    /// Plans a transform of real arrays of this shape. The last of the axes, of `n` points, has
    /// `n / 2 + 1` in the spectrum.
    pub fn plan_real(self) -> Result<RealFft<T>> {
        Ok(RealFft {
            plan: self.prepare(Task::RealForward)?,
            precision: PhantomData,
        })
    }

    fn prepare(self, task: Task) -> Result<Plan> {
        let precision = match size_of::<T>() {
            4 => Precision::Single,
            _ => Precision::Double,
        };
        let problem = Problem::new(
            &self.shape,
            self.batch,
            self.axes.as_deref(),
            self.norm,
            precision,
        )?;
        if task == Task::RealForward && problem.axes.is_empty() {
            return Err(Error::invalid_argument("a real transform needs an axis"));
        }
        if precision == Precision::Double && !self.device.info().has(Feature::F64) {
            return Err(Error::missing_feature("a transform in f64", Feature::F64));
        }
        let bytes = match task {
            Task::RealForward => problem.halved().len(),
            _ => problem.len(),
        } * precision.complex_bytes();
        let limit = self.device.limits().buffer_bytes;
        if bytes as u64 > limit {
            return Err(Error::over_limit(
                "the transform's buffer",
                bytes as u64,
                limit,
                "bytes",
            ));
        }
        let unscaled = Arc::new(Problem {
            norm: Norm::default(),
            ..problem.clone()
        });
        if !is_native(&self.device) && !self.is_lazy {
            Executable::get(&self.device, &unscaled, task, task == Task::Forward, true)?;
        }
        Ok(Plan {
            device: self.device,
            problem,
            unscaled,
        })
    }
}

impl<T: Real> Fft<T> {
    /// The elements in a buffer that this plan takes, the whole batch included.
    pub fn len(&self) -> usize {
        self.plan.problem.len()
    }

    /// Whether there is nothing to transform.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// How a transform in place runs, in either direction.
    pub fn describe(&self) -> Result<FftDescription> {
        self.plan.describe(Task::Forward)
    }

    /// How [`convolve`](Self::convolve) runs.
    pub fn describe_convolution(&self) -> Result<FftDescription> {
        self.plan.describe(Task::Convolve)
    }

    /// Queues the forward transform, with `exp(−2πijk/n)`, in place.
    #[track_caller]
    pub fn forward(&self, data: &mut Buffer<Complex<T>>) -> Result<()> {
        self.run(Task::Forward, None, None, data)
    }

    /// Queues the inverse transform, in place.
    #[track_caller]
    pub fn inverse(&self, data: &mut Buffer<Complex<T>>) -> Result<()> {
        self.run(Task::Inverse, None, None, data)
    }

    /// Queues the forward transform of `input`, which stays as it is.
    #[track_caller]
    pub fn forward_into(
        &self,
        input: &Buffer<Complex<T>>,
        output: &mut Buffer<Complex<T>>,
    ) -> Result<()> {
        self.run(Task::Forward, Some(input), None, output)
    }

    /// Queues the inverse transform of `input`, which stays as it is.
    #[track_caller]
    pub fn inverse_into(
        &self,
        input: &Buffer<Complex<T>>,
        output: &mut Buffer<Complex<T>>,
    ) -> Result<()> {
        self.run(Task::Inverse, Some(input), None, output)
    }

    /// Queues `inverse(forward(data) × spectrum)`, in place: a circular convolution. The norms cancel.
    ///
    /// `spectrum` has the plan's shape, and serves every array of the batch. Where a row fits in
    /// workgroup memory, this is one kernel.
    #[track_caller]
    pub fn convolve(
        &self,
        data: &mut Buffer<Complex<T>>,
        spectrum: &Buffer<Complex<T>>,
    ) -> Result<()> {
        self.run(Task::Convolve, None, Some(spectrum), data)
    }

    /// As [`convolve`](Self::convolve), of `input`, which stays as it is.
    #[track_caller]
    pub fn convolve_into(
        &self,
        input: &Buffer<Complex<T>>,
        spectrum: &Buffer<Complex<T>>,
        output: &mut Buffer<Complex<T>>,
    ) -> Result<()> {
        self.run(Task::Convolve, Some(input), Some(spectrum), output)
    }

    #[track_caller]
    fn run(
        &self,
        task: Task,
        input: Option<&Buffer<Complex<T>>>,
        spectrum: Option<&Buffer<Complex<T>>>,
        output: &Buffer<Complex<T>>,
    ) -> Result<()> {
        let plan = &self.plan;
        let whole = |name, buffer| plan.accept(name, buffer, self.len());
        let buffers = Buffers {
            input: input.map(|input| whole("input", input)).transpose()?,
            output: whole(if input.is_some() { "output" } else { "data" }, output)?,
            spectrum: spectrum
                .map(|spectrum| plan.accept("spectrum", spectrum, plan.problem.array_len()))
                .transpose()?,
        };
        plan.run(task, buffers)
    }
}

impl<T: Real> RealFft<T> {
    /// The elements in a real buffer that this plan takes, the whole batch included.
    pub fn real_len(&self) -> usize {
        self.plan.problem.len()
    }

    /// The elements in a complex buffer that this plan takes, the whole batch included.
    pub fn spectrum_len(&self) -> usize {
        self.plan.problem.halved().len()
    }

    /// The shape of one spectrum of the batch.
    pub fn spectrum_shape(&self) -> Vec<usize> {
        self.plan.problem.halved().shape[1..].to_vec()
    }

    /// How the forward transform runs.
    pub fn describe(&self) -> Result<FftDescription> {
        self.plan.describe(Task::RealForward)
    }

    /// How the inverse transform runs.
    pub fn describe_inverse(&self) -> Result<FftDescription> {
        self.plan.describe(Task::RealInverse)
    }

    /// Queues the forward transform, as `numpy.fft.rfftn`.
    #[track_caller]
    pub fn forward(&self, input: &Buffer<T>, output: &mut Buffer<Complex<T>>) -> Result<()> {
        let buffers = Buffers {
            input: Some(self.plan.accept("input", input, self.real_len())?),
            output: self.plan.accept("output", output, self.spectrum_len())?,
            spectrum: None,
        };
        self.plan.run(Task::RealForward, buffers)
    }

    /// Queues the inverse transform, as `numpy.fft.irfftn`. `input` stays as it is.
    ///
    /// Imaginary parts that a real array's spectrum cannot have are ignored.
    #[track_caller]
    pub fn inverse(&self, input: &Buffer<Complex<T>>, output: &mut Buffer<T>) -> Result<()> {
        let buffers = Buffers {
            input: Some(self.plan.accept("input", input, self.spectrum_len())?),
            output: self.plan.accept("output", output, self.real_len())?,
            spectrum: None,
        };
        self.plan.run(Task::RealInverse, buffers)
    }

    /// How [`convolve`](Self::convolve) runs.
    pub fn describe_convolution(&self) -> Result<FftDescription> {
        self.plan.describe(Task::RealConvolve)
    }

    /// Queues `inverse(forward(data) × spectrum)`, in place: a circular convolution. The norms cancel.
    ///
    /// `spectrum` has the [`spectrum_shape`](Self::spectrum_shape), and serves every array of the batch.
    ///
    /// ```
    /// # let gpu = isogpu::Device::best()?;
    /// let fft = gpu.fft::<f32>(&[4]).plan_real()?;
    /// let (mut signal, mut delay) = (gpu.upload(&[1.0, 2.0, 3.0, 4.0])?, gpu.alloc(fft.spectrum_len())?);
    /// fft.forward(&gpu.upload(&[0.0, 1.0, 0.0, 0.0])?, &mut delay)?;
    /// fft.convolve(&mut signal, &delay)?;
    /// assert_eq!(signal.download()?, [4.0, 1.0, 2.0, 3.0]);
    /// # Ok::<(), isogpu::Error>(())
    /// ```
    #[track_caller]
    pub fn convolve(&self, data: &mut Buffer<T>, spectrum: &Buffer<Complex<T>>) -> Result<()> {
        self.run_convolution(None, spectrum, ("data", data))
    }

    /// As [`convolve`](Self::convolve), of `input`, which stays as it is.
    #[track_caller]
    pub fn convolve_into(
        &self,
        input: &Buffer<T>,
        spectrum: &Buffer<Complex<T>>,
        output: &mut Buffer<T>,
    ) -> Result<()> {
        self.run_convolution(Some(input), spectrum, ("output", output))
    }

    #[track_caller]
    fn run_convolution(
        &self,
        input: Option<&Buffer<T>>,
        spectrum: &Buffer<Complex<T>>,
        (name, output): (&str, &Buffer<T>),
    ) -> Result<()> {
        let (plan, len) = (&self.plan, self.real_len());
        let buffers = Buffers {
            input: input
                .map(|input| plan.accept("input", input, len))
                .transpose()?,
            output: plan.accept(name, output, len)?,
            spectrum: Some(plan.accept("spectrum", spectrum, plan.problem.halved().array_len())?),
        };
        plan.run(Task::RealConvolve, buffers)
    }
}

/// Whether the host's own code does the transforms. Its arithmetic depends on the processor.
fn is_native(gpu: &Device) -> bool {
    gpu.runs_on_host() && !gpu.has_strict_float()
}

/// The caller's memory. Without an input, the transform is in place.
struct Buffers<'a> {
    input: Option<&'a Region>,
    output: &'a Region,
    spectrum: Option<&'a Region>,
}

impl Plan {
    fn describe(&self, task: Task) -> Result<FftDescription> {
        let (gpu, problem) = (&self.device, &self.problem);
        if is_native(gpu) {
            return Ok(FftDescription::on_host(problem, task));
        }
        let is_in_place = task == Task::Forward || task.convolves();
        let machine = tuning::machine(gpu, problem, task, is_in_place);
        let schedule = plan::plan(&machine, problem, task, is_in_place)?;
        Ok(FftDescription::of(&schedule, problem, task))
    }

    fn accept<'a, E>(&self, name: &str, buffer: &'a Buffer<E>, len: usize) -> Result<&'a Region> {
        self.device.owns(buffer.region())?;
        if buffer.len() == len {
            return Ok(buffer.region());
        }
        let (given, problem) = (buffer.len(), &self.problem);
        let message =
            format!("the {name} has {given} elements, and the plan ({problem}) takes {len}");
        Err(Error::invalid_argument(message)
            .with("given", given)
            .with("required", len))
    }

    #[track_caller]
    fn run(&self, task: Task, buffers: Buffers<'_>) -> Result<()> {
        let _blame = blame_caller();
        if self.problem.len() == 0 {
            // Reports a lost device, as every other call does.
            return buffers.output.zero();
        }
        let (gpu, problem) = (&self.device, &self.problem);
        if is_native(gpu) {
            return host::run(gpu, problem, task, &buffers);
        }
        let size = problem.precision.complex_bytes() as u64;
        let can_pair = (buffers.input.iter().chain([&buffers.output]))
            .all(|it| it.offset().is_multiple_of(size));
        let executable =
            Executable::get(gpu, &self.unscaled, task, buffers.input.is_none(), can_pair)?;
        let run = || executable.run(gpu, &buffers, task.is_inverse(), problem.scale(task));
        match executable.is_one_launch() {
            true => run(),
            false => gpu.operation(run),
        }
    }
}

impl<T> fmt::Debug for Fft<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "Fft({} on {})",
            self.plan.problem,
            self.plan.device.info().id
        )
    }
}

impl<T> fmt::Debug for RealFft<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "RealFft({} on {})",
            self.plan.problem,
            self.plan.device.info().id
        )
    }
}
