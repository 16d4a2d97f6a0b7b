//! `isogpu tune`.

use std::str::FromStr;

use bytemuck::Pod;
use serde_json::json;

use super::args::DeviceArgs;
use super::{Console, Status};
use crate::{DType, Device, Error, Number, Real, Result};

const SORTS: [&str; 3] = ["sort/u32", "sort/u32+u32", "sort/f32+u32"];
/// One of each class.
const SORT_LENGTHS: [usize; 3] = [1 << 16, 1 << 20, 1 << 24];
const FAMILIES: [&str; 5] = ["fft", "rfft", "irfft", "convolve", "rconvolve"];

/// Time other plans on this device, and keep the fastest for all later runs
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    isogpu tune                                  # the common sorts\n  \
    isogpu tune sort/f64 fft/f32/1080x1920\n  \
    isogpu tune rfft/f32/48000 irfft/f32/48000 --batch 64\n\n\
    The results are kept in ISOGPU_CACHE, or else the user's cache folder.")]
pub(super) struct Args {
    /// sort; sort/KEY[+VALUE][/LENGTH]; or FAMILY/f32|f64/SHAPE, of the families fft, rfft, irfft, convolve and rconvolve
    #[arg(value_name = "WORK", default_value = "sort")]
    work: Vec<String>,

    /// The arrays that each transform takes at once
    #[arg(long, value_name = "N", default_value_t = 1)]
    batch: usize,

    #[command(flatten)]
    device: DeviceArgs,
}

/// What a name asks for.
pub(super) enum Work {
    Sort {
        key: DType,
        value_bytes: usize,
        lengths: Vec<usize>,
    },
    Transform {
        family: &'static str,
        is_double: bool,
        shape: Vec<usize>,
    },
}

impl FromStr for Work {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let lengths = |text: &str| {
            text.split('x')
                .map(|it| it.parse().ok())
                .collect::<Option<Vec<usize>>>()
        };
        let is_wide = |dtype: &DType| matches!(dtype.size(), 4 | 8) && !dtype.is_complex();
        let parsed = || match name.split('/').collect::<Vec<_>>()[..] {
            ["sort", types, ref len @ ..] if len.len() < 2 => {
                let mut types = types
                    .splitn(2, '+')
                    .map(|it| it.parse().ok().filter(is_wide));
                Some(Self::Sort {
                    key: types.next()??,
                    value_bytes: types.next().map_or(Some(0), |it| it.map(DType::size))?,
                    lengths: len
                        .first()
                        .map_or(Some(SORT_LENGTHS.to_vec()), |it| lengths(it))?,
                })
            }
            [family, precision @ ("f32" | "f64"), shape] => Some(Self::Transform {
                family: FAMILIES.into_iter().find(|&it| it == family)?,
                is_double: precision == "f64",
                shape: lengths(shape)?,
            }),
            _ => None,
        };
        let message = format!(
            "`{name}` names no work; names look like sort, sort/u32+u32 or fft/f32/1080x1920"
        );
        parsed().ok_or_else(|| Error::invalid_argument(message))
    }
}

impl Work {
    /// Does it once, on zeros.
    pub(super) fn run(&self, gpu: &Device, batch: usize) -> Result<()> {
        match *self {
            Self::Sort {
                key,
                value_bytes,
                ref lengths,
            } => lengths.iter().try_for_each(|&len| match key {
                DType::F32 => sort::<f32>(gpu, len, value_bytes),
                DType::F64 => sort::<f64>(gpu, len, value_bytes),
                _ if key.size() == 4 => sort::<u32>(gpu, len, value_bytes),
                _ => sort::<u64>(gpu, len, value_bytes),
            }),
            Self::Transform {
                family,
                is_double: false,
                ref shape,
            } => transform::<f32>(gpu, family, shape, batch),
            Self::Transform {
                family, ref shape, ..
            } => transform::<f64>(gpu, family, shape, batch),
        }
    }
}

fn sort<K: Number>(gpu: &Device, len: usize, value_bytes: usize) -> Result<()> {
    let mut keys = gpu.alloc::<K>(len)?;
    match value_bytes {
        0 => gpu.sort(&mut keys),
        4 => gpu.sort_pairs(&mut keys, &mut gpu.alloc::<u32>(len)?),
        _ => gpu.sort_pairs(&mut keys, &mut gpu.alloc::<u64>(len)?),
    }
}

/// In place and out of place, where there are both.
fn transform<T: Real + Pod>(
    gpu: &Device,
    family: &str,
    shape: &[usize],
    batch: usize,
) -> Result<()> {
    let builder = gpu.fft::<T>(shape).batch(batch).lazily();
    if matches!(family, "fft" | "convolve") {
        let fft = builder.plan()?;
        let (input, mut output) = (gpu.alloc(fft.len())?, gpu.alloc(fft.len())?);
        if family == "fft" {
            return fft
                .forward(&mut output)
                .and_then(|()| fft.forward_into(&input, &mut output));
        }
        let spectrum = gpu.alloc(fft.len() / batch.max(1))?;
        return (fft.convolve(&mut output, &spectrum))
            .and_then(|()| fft.convolve_into(&input, &spectrum, &mut output));
    }
    let fft = builder.plan_real()?;
    let (mut signal, mut spectrum) = (gpu.alloc(fft.real_len())?, gpu.alloc(fft.spectrum_len())?);
    match family {
        "rfft" => fft.forward(&signal, &mut spectrum),
        "irfft" => fft.inverse(&spectrum, &mut signal),
        _ => {
            let spectrum = spectrum.view(..fft.spectrum_len() / batch.max(1))?;
            fft.convolve(&mut signal, &spectrum)?;
            fft.convolve_into(&signal, &spectrum, &mut gpu.alloc(fft.real_len())?)
        }
    }
}

pub(super) fn run(args: Args, console: &Console) -> anyhow::Result<Status> {
    let names = args.work.iter().flat_map(|it| {
        if it == "sort" {
            SORTS.to_vec()
        } else {
            vec![it.as_str()]
        }
    });
    let all = names.map(str::parse).collect::<Result<Vec<Work>>>()?;
    let gpu = args.device.builder()?.open()?;
    let folder = gpu
        .tuning_folder()
        .ok_or_else(|| Error::invalid_argument("there is no cache folder; set ISOGPU_CACHE"))?;
    // A library call makes do without the cache. Here all the work would be lost.
    let made = std::fs::create_dir_all(&folder).and_then(|()| tempfile::tempfile_in(&folder));
    anyhow::Context::with_context(made, || format!("cannot write in {}", folder.display()))?;

    let (progress, mut results) = (console.progress(all.len() as u64), Vec::new());
    for work in &all {
        for it in gpu.tune(|| work.run(&gpu, args.batch))? {
            let [before, after] = [it.before, it.after].map(|time| time.as_secs_f64() * 1e3);
            if !console.is_json() {
                let gain = before / after;
                console.print(format_args!(
                    "{}: {after:.4} ms, {gain:.2} times as fast; {}, of {} plans",
                    it.name, it.choice, it.candidates
                ));
            }
            results.push(json!({"name": it.name, "choice": it.choice, "candidates": it.candidates, "before_ms": before, "after_ms": after}));
        }
        progress.inc(1);
    }
    drop(progress);
    if results.is_empty() {
        console.notice(format_args!(
            "{} has nothing to tune in that work",
            gpu.info().id
        ));
    }
    if console.is_json() {
        let result = json!({"device": gpu.info().id, "folder": folder.display().to_string(), "tuned": results});
        console.result(&result, String::new);
    }
    Ok(Status::Success)
}
