//! `isogpu sort`.

use std::path::{Path, PathBuf};

use serde_json::json;

use super::args::{DeviceArgs, FormatArgs, InputArgs, ProfileArgs, announce, check_output};
use super::console::shown;
use super::{Console, Status};
use crate::error::{Error, Result};
use crate::io::{self, Array, DType, Element, ReadOptions, Shape};
use crate::ops::sort::{Number, Sorter};

const PROGRESS_STEPS: f64 = 100.0;

/// Sort an array along its last axis, exactly as numpy.sort(kind="stable") does
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  isogpu sort keys.npy -o sorted.npy\n  \
    isogpu sort scores.npy -o ranking.npy --argsort --descending\n  \
    isogpu sort keys.npy -o sorted.npy --values ids.npy --values-out sorted-ids.npy")]
pub(super) struct Args {
    /// The keys, of any integer or float type: .npy, .npz, .mat, .wav, a text table or raw binary; FILE:NAME picks from an archive, and - is standard input
    #[arg(value_name = "IN")]
    keys: PathBuf,

    /// Where the sorted keys go, or with --argsort the indices. It may be IN, or - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// Put the greatest first; equal keys still keep their order
    #[arg(long)]
    descending: bool,

    /// Write the indices, as i64, that would sort each row
    #[arg(long, conflicts_with_all = ["values", "values_out"])]
    argsort: bool,

    /// An array of the keys' shape, with elements of up to 8 bytes, that moves with them
    #[arg(long, value_name = "FILE", requires = "values_out")]
    values: Option<PathBuf>,

    /// Where the moved values go
    #[arg(long, value_name = "FILE", requires = "values")]
    values_out: Option<PathBuf>,

    /// The values' element type, as --dtype is the keys'
    #[arg(long, value_name = "TYPE", requires = "values", help_heading = "Input")]
    values_dtype: Option<DType>,

    #[command(flatten)]
    format: FormatArgs,

    #[command(flatten)]
    input: InputArgs,

    #[command(flatten)]
    device: DeviceArgs,

    #[command(flatten)]
    profile: ProfileArgs,
}

pub(super) fn run(args: Args, console: &Console) -> anyhow::Result<Status> {
    let output = args.format.output(&args.output, console)?;
    let values_output = (args
        .values_out
        .as_deref()
        .map(|it| check_output(it, console)))
    .transpose()?;
    let file = |output: &io::Output| io::destination(output.path());
    if values_output.as_ref().map(file) == Some(file(&output)) {
        return Err(Error::invalid_argument("-o and --values-out name the same file").into());
    }
    for input in args.values.iter().chain([&args.keys]) {
        (values_output.iter().chain([&output])).try_for_each(|it| it.check_spares(input))?;
    }
    let keys = args.input.read(&args.keys, console)?;
    let dtype = keys.dtype();
    let mut keys = widened(keys)?;
    let (sort, row_len) = sort_for(&keys).map_err(io::in_file(&args.keys))?;
    let values = match &args.values {
        Some(path) => Some(read_values(path, &args, &keys, console)?),
        None if args.argsort => Some(row_indices(&keys, row_len)?),
        None => None,
    };
    let values_dtype = values.as_ref().map(Array::dtype);
    let mut values = values.map(widened).transpose()?;

    let bar = console.progress(PROGRESS_STEPS as u64);
    let report = |share: f64| bar.set_position((share * PROGRESS_STEPS) as u64);
    // A sort that fails leaves its slices as they were, so the next device can start afresh.
    let ((), gpu) = args.profile.run(&args.device.builder()?, console, |gpu| {
        bar.set_message(format!("sorting on {}", gpu.info().id));
        let sorter = gpu.sorter().descending(args.descending).row_len(row_len);
        sort(sorter.progress(&report), &mut keys, values.as_mut())
    })?;
    drop(bar);
    let keys = narrowed(keys, dtype)?;
    let values = (values.zip(values_dtype)).map(|(values, dtype)| narrowed(values, dtype));
    let values = values.transpose()?;

    let result = values.as_ref().filter(|_| args.argsort).unwrap_or(&keys);
    // Neither file is replaced until both are whole.
    let mut staged = vec![output.stage(result)?];
    if let (Some(output), Some(values)) = (&values_output, &values) {
        staged.push(output.stage(values)?);
    }
    staged.into_iter().try_for_each(io::Staged::commit)?;

    let device = gpu.info().id;
    let summary = json!({
        "device": device,
        "dtype": dtype.name(),
        "shape": keys.shape(),
        "output": args.output.display().to_string(),
        "values_output": args.values_out.as_ref().map(|path| path.display().to_string()),
    });
    console.result(&summary, || {
        format!(
            "sorted {} {dtype} keys on {device} into {}",
            keys.len(),
            shown(&args.output)
        )
    });
    Ok(Status::Success)
}

/// The sort moves whole words, so a narrower type becomes a 32-bit one with the same order.
fn widened(array: Array) -> Result<Array> {
    match array.dtype() {
        DType::F16 => {
            let mut wide = Array::zeros(DType::F32, array.shape())?;
            let halves = bytemuck::cast_slice::<u8, u16>(array.bytes());
            let words = bytemuck::cast_slice_mut::<u8, u32>(wide.bytes_mut());
            for (word, &half) in words.iter_mut().zip(halves) {
                // Converting would change a signalling NaN. This f32 has the same order, and all the bits.
                let nan = if half & 0x7fff > 0x7c00 {
                    0x7fc0_0000
                } else {
                    0
                };
                *word = (u32::from(half) << 16) | nan | u32::from(half & 0x7fff);
            }
            Ok(wide)
        }
        narrow if narrow.size() < 4 => array.convert(DType::I32),
        _ => Ok(array),
    }
}

fn narrowed(wide: Array, dtype: DType) -> Result<Array> {
    if dtype != DType::F16 {
        return wide.convert(dtype);
    }
    let mut array = Array::zeros(dtype, wide.shape())?;
    let halves = bytemuck::cast_slice_mut::<u8, u16>(array.bytes_mut());
    for (half, &word) in halves
        .iter_mut()
        .zip(bytemuck::cast_slice::<u8, u32>(wide.bytes()))
    {
        *half = ((word >> 16) as u16 & 0x8000) | word as u16;
    }
    Ok(array)
}

type Sort = fn(Sorter<'_>, &mut Array, Option<&mut Array>) -> Result<()>;

/// The sort for the keys' type, and the length of their rows.
fn sort_for(keys: &Array) -> Result<(Sort, usize)> {
    let sort: Sort = match keys.dtype() {
        DType::U32 => sort_as::<u32>,
        DType::I32 => sort_as::<i32>,
        DType::F32 => sort_as::<f32>,
        DType::U64 => sort_as::<u64>,
        DType::I64 => sort_as::<i64>,
        DType::F64 => sort_as::<f64>,
        other => {
            let message = format!("keys must be integers or floats, not {other}");
            return Err(Error::invalid_argument(message).with("dtype", other.name()));
        }
    };
    let no_axis = || Error::invalid_argument("a single number has no axis to sort along");
    Ok((sort, *keys.shape().last().ok_or_else(no_axis)?))
}

fn sort_as<K: Number + Element>(
    sorter: Sorter<'_>,
    keys: &mut Array,
    values: Option<&mut Array>,
) -> Result<()> {
    let keys = keys.as_mut_slice::<K>()?;
    match values.map(|values| (values.dtype().size(), values.bytes_mut())) {
        None => sorter.sort_slice(keys),
        Some((4, bytes)) => sorter.sort_slice_pairs(keys, bytes.as_chunks_mut::<4>().0),
        Some((_, bytes)) => sorter.sort_slice_pairs(keys, bytes.as_chunks_mut::<8>().0),
    }
}

fn read_values(path: &Path, args: &Args, keys: &Array, console: &Console) -> Result<Array> {
    let options = ReadOptions {
        dtype: args.values_dtype,
        column: None,
        ..args.input.options()
    };
    let values = announce(io::read_array(path, &options)?, console);
    let refusal = if values.shape() != keys.shape() {
        let (given, wanted) = (Shape(values.shape()), Shape(keys.shape()));
        Error::invalid_argument(format!(
            "the values have shape {given}, and the keys {wanted}"
        ))
        .with("keys", keys.len())
        .with("values", values.len())
    } else if values.dtype().size() > 8 {
        let dtype = values.dtype();
        let message = format!(
            "values must have at most 8 bytes each, and {dtype} has {}",
            dtype.size()
        );
        Error::invalid_argument(message).with("dtype", dtype.name())
    } else {
        return Ok(values);
    };
    Err(io::in_file(path)(refusal))
}

fn row_indices(keys: &Array, row_len: usize) -> Result<Array> {
    let mut indices = Array::zeros(DType::I64, keys.shape())?;
    let slots = indices.as_mut_slice::<i64>()?.iter_mut();
    (slots.zip((0..row_len as i64).cycle())).for_each(|(slot, index)| *slot = index);
    Ok(indices)
}
