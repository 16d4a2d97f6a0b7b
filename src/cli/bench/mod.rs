//! `isogpu bench`: times the public API, and verifies each result before it reports a time.

mod arrays;
mod counts;
mod fft;
mod kernels;
mod lifting;
mod measure;
mod memory;
mod overlap;
mod propagate;
mod scan;
mod sort;
mod strict;
mod textures;
mod tuning;

use serde::Serialize;

use super::args::LikeArgs;
use super::{Console, Status};
use crate::device::{Device, DeviceBuilder};
use crate::error::{Error, ErrorKind, Result};
use crate::info::{DeviceId, DeviceInfo};

/// Time the built-in operations
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  isogpu bench sort/u32/ --device cuda\n  isogpu bench '=fft/f32/4096' upload --json"
)]
pub(super) struct Args {
    /// Only the rows whose names hold one of these; after `=`, the whole name
    filter: Vec<String>,

    /// Time this device; may be repeated [default: ISOGPU_DEVICE, else every GPU, else the CPU]
    #[arg(long, value_name = "D", help_heading = "Device")]
    device: Vec<DeviceId>,

    #[command(flatten)]
    like: LikeArgs,

    /// Print the rows' names, and time nothing
    #[arg(long)]
    list: bool,
}

type Measure = dyn Fn(&Device) -> Result<Timing>;

/// One benchmark.
struct Row {
    name: String,
    /// The settings that its device opens with, over the command's.
    configure: fn(DeviceBuilder) -> Result<DeviceBuilder>,
    /// Whether it means anything on a device.
    applies: fn(&DeviceInfo) -> bool,
    measure: Box<Measure>,
}

impl Row {
    fn new(name: impl Into<String>, measure: impl Fn(&Device) -> Result<Timing> + 'static) -> Self {
        Self {
            name: name.into(),
            configure: Ok,
            applies: |_| true,
            measure: Box::new(measure),
        }
    }
}

fn all_rows() -> Vec<Row> {
    let mut rows = Vec::new();
    rows.extend(fft::rows());
    rows.extend(memory::rows());
    rows.extend(overlap::rows());
    rows.extend(sort::rows());
    rows.extend(scan::rows());
    rows.extend(tuning::rows());
    rows.extend(counts::rows());
    rows.extend(kernels::rows());
    rows.extend(lifting::rows());
    rows.extend(textures::rows());
    rows.extend(propagate::rows());
    rows.extend(arrays::rows());
    rows.extend(strict::rows());
    rows
}

/// Whether the row of this name runs on such a device.
pub(super) fn applies(name: &str, info: &DeviceInfo) -> bool {
    (all_rows().iter()).any(|row| row.name == name && (row.applies)(info))
}

/// A verified time, and whatever else the row found.
#[derive(Serialize)]
struct Timing {
    ms: f64,
    #[serde(flatten)]
    extras: serde_json::Map<String, serde_json::Value>,
}

impl Timing {
    fn ms(ms: f64) -> Self {
        Self {
            ms,
            extras: serde_json::Map::new(),
        }
    }

    fn with(mut self, name: &str, value: impl Into<serde_json::Value>) -> Self {
        self.extras.insert(name.to_owned(), value.into());
        self
    }
}

#[derive(Serialize)]
struct Measured<'a> {
    name: &'a str,
    device: DeviceId,
    #[serde(flatten)]
    timing: Timing,
}

pub(super) fn run(args: Args, console: &Console) -> anyhow::Result<Status> {
    let rows = chosen_rows(&args.filter)?;
    if args.list {
        let names: Vec<&str> = rows.iter().map(|row| row.name.as_str()).collect();
        console.result(&names, || names.join("\n"));
        return Ok(Status::Success);
    }

    let builder = args.like.builder()?;
    // These stay open, so that a driver starts once however many rows there are.
    let gpus = chosen_devices(&builder, &args.device)?;
    let width = rows.iter().map(|row| row.name.len()).max().unwrap_or(0);
    let progress = console.progress((rows.len() * gpus.len()) as u64);
    let (mut results, mut status) = (Vec::new(), Status::Success);
    for (row, gpu) in rows
        .iter()
        .flat_map(|row| gpus.iter().map(move |gpu| (row, gpu)))
    {
        let (name, device) = (row.name.as_str(), gpu.info().id);
        progress.set_message(format!("{name} on {device}"));
        match (row.applies)(gpu.info()).then(|| measure_row(row, gpu, &builder)) {
            None => {}
            Some(Ok(timing)) => {
                if !console.is_json() {
                    let extras: String = timing
                        .extras
                        .iter()
                        .map(|(name, value)| format!("  {name} {value}"))
                        .collect();
                    console.print(format_args!(
                        "{name:width$}  {device:9} {:11.4} ms{extras}",
                        timing.ms
                    ));
                }
                results.push(Measured {
                    name,
                    device,
                    timing,
                });
            }
            Some(Err(error)) if is_beyond_the_device(&error) => {
                console.notice(format_args!("skipped {name} on {device}: {error}"));
            }
            Some(Err(error)) => {
                console.warning(format_args!("{name} failed on {device}: {error}"));
                status = Status::Failure;
            }
        }
        progress.inc(1);
    }
    if console.is_json() {
        console.result(&results, String::new);
    }
    Ok(status)
}

fn measure_row(row: &Row, gpu: &Device, builder: &DeviceBuilder) -> Result<Timing> {
    let plain = builder.clone().device(gpu.info().id);
    let configured = (row.configure)(plain.clone())?;
    if configured != plain {
        return (row.measure)(&configured.open()?);
    }
    let timing = (row.measure)(gpu);
    gpu.trim();
    timing
}

fn is_beyond_the_device(error: &Error) -> bool {
    matches!(
        error.kind(),
        ErrorKind::MissingFeature | ErrorKind::LimitExceeded | ErrorKind::OutOfMemory
    )
}

fn chosen_rows(filters: &[String]) -> Result<Vec<Row>> {
    let matches = |row: &Row, filter: &str| match filter.strip_prefix('=') {
        Some(name) => row.name == name,
        None => row.name.contains(filter),
    };
    let mut rows = all_rows();
    if let Some(unmatched) = filters
        .iter()
        .find(|filter| !rows.iter().any(|row| matches(row, filter)))
    {
        return Err(Error::invalid_argument(format!(
            "no row matches `{unmatched}`; `isogpu bench --list` names them"
        )));
    }
    rows.retain(|row| filters.is_empty() || filters.iter().any(|filter| matches(row, filter)));
    Ok(rows)
}

fn chosen_devices(builder: &DeviceBuilder, named: &[DeviceId]) -> Result<Vec<Device>> {
    let mut ids: Vec<DeviceId> = Vec::new();
    for id in named {
        if !ids.contains(id) {
            ids.push(*id);
        }
    }
    if ids.is_empty() && std::env::var_os("ISOGPU_DEVICE").is_none_or(|name| name.is_empty()) {
        ids.extend(
            Device::list()
                .devices
                .iter()
                .filter(|info| info.is_hardware())
                .map(|info| info.id),
        );
    }
    match ids.is_empty() {
        true => Ok(vec![builder.open()?]),
        false => builder.clone().devices(ids).open_all(),
    }
}
