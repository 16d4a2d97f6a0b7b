//! `isogpu fft`: `numpy.fft` on an array file.

use std::path::PathBuf;

use num_complex::Complex;

use super::args::{DeviceArgs, FormatArgs, InputArgs, ProfileArgs};
use super::console::shown;
use super::{Console, Status};
use crate::device::Device;
use crate::error::{Error, Result};
use crate::io::{Array, DType, Element, Shape};
use crate::ops::fft::{FftDescription, Norm, Real, resolve_axes};

/// Fourier-transform an array, as numpy.fft does
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  isogpu fft signal.npy -o spectrum.npy\n  \
    isogpu fft image.npy -o spectrum.npy --real --axes 0,1\n  \
    isogpu fft spectrum.npy -o signal.npy --real --inverse -n 1001\n\n\
    f16, f32 and c64 are transformed in single precision, and all other types in double, as in NumPy.\n\
    `--dtype f32` reads integers or a text table for single precision.")]
pub(super) struct Args {
    /// The array: .npy, .npz, .mat, .wav, a text table or raw binary; FILE:NAME picks from an archive, and - is standard input
    #[arg(value_name = "IN")]
    input: PathBuf,

    /// Where the result goes, in the format that the extension names; - is standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// Transform back, from a spectrum
    #[arg(long)]
    inverse: bool,

    /// The signal is real, and its spectrum has n/2 + 1 points along the last of the axes
    #[arg(long)]
    real: bool,

    /// The axes to transform; -1 is the last
    #[arg(
        long,
        value_name = "A,B",
        value_delimiter = ',',
        allow_hyphen_values = true,
        default_value = "-1"
    )]
    axes: Vec<isize>,

    /// Which direction is divided by n; ortho divides both by its square root
    #[arg(long, value_enum, default_value = "backward")]
    norm: NormName,

    /// The signal's length along the last of the axes; the input is cut, or padded with zeros, to suit
    #[arg(short = 'n', value_name = "LEN", value_parser = clap::builder::RangedU64ValueParser::<usize>::new().range(1..))]
    len: Option<usize>,

    /// Get the same bits on every device, at some cost in time
    #[arg(long)]
    strict_float: bool,

    #[command(flatten)]
    format: FormatArgs,

    #[command(flatten)]
    reading: InputArgs,

    #[command(flatten)]
    device: DeviceArgs,

    #[command(flatten)]
    profile: ProfileArgs,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum NormName {
    Backward,
    Ortho,
    Forward,
}

pub(super) fn run(args: Args, console: &Console) -> anyhow::Result<Status> {
    let output = args.format.output(&args.output, console)?;
    output.check_spares(&args.input)?;
    let (input, signal_shape) = args.prepared(args.reading.read(&args.input, console)?, console)?;
    let ((result, plan), gpu) = args.profile.run(&args.device.builder()?, console, |gpu| {
        match input.dtype().real() {
            DType::F32 => args.transform::<f32>(gpu, &input, &signal_shape),
            _ => args.transform::<f64>(gpu, &input, &signal_shape),
        }
    })?;
    output.stage(&result)?.commit()?;

    let (device, dtype, path) = (gpu.info().id, result.dtype(), shown(&args.output));
    let summary = serde_json::json!({
        "device": device,
        "output": args.output.display().to_string(),
        "dtype": dtype.name(),
        "shape": result.shape(),
        "plan": plan,
    });
    console.result(&summary, || {
        format!(
            "wrote {path}: {dtype} {}, on {device}",
            Shape(result.shape())
        )
    });
    Ok(Status::Success)
}

impl Args {
    /// The input in the type and at the length that the transform takes, and the shape of the signal.
    fn prepared(&self, input: Array, console: &Console) -> Result<(Array, Vec<usize>)> {
        let (given, mut shape) = (input.dtype(), input.shape().to_vec());
        let axes = resolve_axes(&self.axes, shape.len())?;
        let axis = *axes
            .last()
            .ok_or_else(|| Error::invalid_argument("--axes names no axis"))?;
        let complex = if given.is_integer() {
            DType::C128
        } else {
            given.complex()
        };
        let dtype = match self.real && !self.inverse {
            true if given.is_complex() => {
                return Err(Error::invalid_argument(format!(
                    "--real transforms real numbers, and the input holds {given}; for a spectrum, add --inverse"
                )));
            }
            true => complex.real(),
            false => complex,
        };

        let present = shape[axis];
        let wanted = if self.real && self.inverse {
            shape[axis] = self
                .len
                .unwrap_or(present.saturating_sub(1).saturating_mul(2));
            if shape[axis] == 0 && present > 0 {
                return Err(Error::invalid_argument(
                    "a spectrum of one point needs -n, the signal's length",
                ));
            }
            if shape[axis] == 0 {
                0
            } else {
                shape[axis] / 2 + 1
            }
        } else {
            shape[axis] = self.len.unwrap_or(present);
            shape[axis]
        };
        if wanted != present {
            let change = if wanted < present {
                "cut"
            } else {
                "padded with zeros"
            };
            console.notice(format_args!(
                "axis {axis} is {change}, from {present} points to {wanted}"
            ));
        }
        Ok((resized(input.round_to(dtype)?, axis, wanted)?, shape))
    }

    fn transform<T>(
        &self,
        gpu: &Device,
        input: &Array,
        shape: &[usize],
    ) -> Result<(Array, FftDescription)>
    where
        T: Real + Element,
        Complex<T>: Element,
    {
        let builder = gpu.fft::<T>(shape).axes(&self.axes).norm(match self.norm {
            NormName::Backward => Norm::Backward,
            NormName::Ortho => Norm::Ortho,
            NormName::Forward => Norm::Forward,
        });
        let builder = builder.strict_float(self.strict_float);
        let complex = <Complex<T>>::DTYPE;
        if !self.real {
            let (fft, mut result) = (builder.plan()?, Array::zeros(complex, shape)?);
            let mut data = gpu.upload(input.as_slice()?)?;
            match self.inverse {
                true => fft.inverse(&mut data)?,
                false => fft.forward(&mut data)?,
            }
            data.read(0, result.as_mut_slice()?)?;
            return Ok((result, fft.describe()?));
        }
        let fft = builder.plan_real()?;
        let mut result;
        if self.inverse {
            let mut signal = gpu.alloc(fft.real_len())?;
            fft.inverse(&gpu.upload(input.as_slice()?)?, &mut signal)?;
            result = Array::zeros(T::DTYPE, shape)?;
            signal.read(0, result.as_mut_slice()?)?;
            return Ok((result, fft.describe_inverse()?));
        }
        let mut spectrum = gpu.alloc(fft.spectrum_len())?;
        fft.forward(&gpu.upload(input.as_slice()?)?, &mut spectrum)?;
        result = Array::zeros(complex, &fft.spectrum_shape())?;
        spectrum.read(0, result.as_mut_slice()?)?;
        Ok((result, fft.describe()?))
    }
}

/// `array` cut, or padded with zeros, to `len` along `axis`.
fn resized(array: Array, axis: usize, len: usize) -> Result<Array> {
    let mut shape = array.shape().to_vec();
    let present = std::mem::replace(&mut shape[axis], len);
    if present == len {
        return Ok(array);
    }
    let mut result = Array::zeros(array.dtype(), &shape)?;
    if array.len() > 0 && result.len() > 0 {
        let point = array.dtype().size() * shape[axis + 1..].iter().product::<usize>();
        let kept = point * present.min(len);
        let blocks = result.bytes_mut().chunks_mut(point * len);
        for (to, from) in blocks.zip(array.bytes().chunks(point * present)) {
            to[..kept].copy_from_slice(&from[..kept]);
        }
    }
    Ok(result)
}
