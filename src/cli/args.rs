//! Options that several commands share.

use std::path::{Path, PathBuf};

use super::Console;
use crate::device::{Device, DeviceBuilder};
use crate::error::{Error, Result};
use crate::info::Profile;
use crate::io::{self, Array, DType, Decimal, Format, Loaded, Output, ReadOptions};

// Doc comments on these groups would replace the description of each command that takes them.

#[derive(clap::Args, Clone, Debug, Default)]
pub(super) struct LikeArgs {
    /// Impose another device's limits and features
    #[arg(long, value_name = "PROFILE", help_heading = "Device", long_help = like_help())]
    pub like: Option<PathBuf>,
}

impl LikeArgs {
    pub(super) fn profile(&self) -> Result<Option<Profile>> {
        self.like.as_ref().map(Profile::load).transpose()
    }

    pub(super) fn builder(&self) -> Result<DeviceBuilder> {
        let profile = self.profile()?.into_iter();
        Ok(profile.fold(Device::builder(), DeviceBuilder::like))
    }
}

fn like_help() -> String {
    format!(
        "Impose another device's limits and features: {}, or a file from `isogpu devices --json`",
        Profile::NAMES.join(", ")
    )
}

#[derive(clap::Args, Clone, Debug, Default)]
pub(super) struct DeviceArgs {
    /// Use this device and no other: cuda:0, vulkan:0, metal:0, dx12:0 or cpu [default: ISOGPU_DEVICE, else the best]
    #[arg(long, value_name = "D", help_heading = "Device")]
    pub device: Option<String>,

    #[command(flatten)]
    pub like: LikeArgs,
}

impl DeviceArgs {
    pub(super) fn builder(&self) -> Result<DeviceBuilder> {
        let builder = self.like.builder()?;
        Ok(match &self.device {
            Some(name) => builder.device(name.parse()?),
            None => builder,
        })
    }
}

#[derive(clap::Args, Clone, Debug, Default)]
pub(super) struct ProfileArgs {
    /// Print each kernel's count and time, and write a Chrome trace of the launches to this file
    #[arg(long, value_name = "FILE", help_heading = "Device")]
    profile: Option<PathBuf>,
}

impl ProfileArgs {
    /// Runs `work` with the fallback, and returns its value and the device that it succeeded on.
    pub(super) fn run<T>(
        &self,
        builder: &DeviceBuilder,
        console: &Console,
        mut work: impl FnMut(&Device) -> Result<T>,
    ) -> Result<(T, Device)> {
        let Some(path) = &self.profile else {
            return run_with_fallback(builder, console, work);
        };
        io::check_writable(path)?;
        let ((value, trace), gpu) = run_with_fallback(builder, console, |gpu| {
            let profiler = gpu.profiler()?;
            Ok((work(gpu)?, profiler.finish()?))
        })?;
        io::write_file(path, |file| trace.write_chrome_trace(file))?;
        console.notice(format_args!("kernels on {}\n{trace}", gpu.info().id));
        Ok((value, gpu))
    }
}

/// [`DeviceBuilder::run`], saying on standard error why each better device is not the one in use.
fn run_with_fallback<T>(
    builder: &DeviceBuilder,
    console: &Console,
    mut work: impl FnMut(&Device) -> Result<T>,
) -> Result<(T, Device)> {
    let mut told = 0;
    let mut failure: Option<String> = None;
    let outcome = builder.run(|gpu| {
        let id = gpu.info().id;
        if let Some(failure) = failure.take() {
            console.warning(format_args!("{failure}; going on with {id}"));
        }
        let reasons = Vec::from_iter(gpu.skipped()[told..].iter().map(|why| why.to_string()));
        if !reasons.is_empty() {
            console.notice(format_args!("using {id}, not {}", reasons.join("; nor ")));
        }
        told = gpu.skipped().len();
        let result = work(gpu).and_then(|value| gpu.sync().map(|()| value));
        result.inspect_err(|error| failure = Some(format!("{id} failed: {error}")))
    })?;
    Ok((outcome.value, outcome.device))
}

#[derive(clap::Args, Clone, Debug, Default)]
pub(super) struct InputArgs {
    /// The element type, such as u32, f32, f64, c64 or NumPy's name for one. Raw binary needs it
    #[arg(long, value_name = "TYPE", help_heading = "Input")]
    pub dtype: Option<DType>,

    /// The array's shape, such as 8,4096
    #[arg(long, value_name = "A,B", value_parser = parse_shape, help_heading = "Input")]
    // Spelt in full, or clap would take one length for each use of the option.
    pub shape: Option<std::vec::Vec<usize>>,

    #[command(flatten)]
    pub table: TableArgs,
}

impl InputArgs {
    pub(super) fn options(&self) -> ReadOptions {
        ReadOptions {
            dtype: self.dtype,
            shape: self.shape.clone(),
            ..self.table.options()
        }
    }

    pub(super) fn read(&self, path: &Path, console: &Console) -> Result<Array> {
        Ok(announce(io::read_array(path, &self.options())?, console))
    }
}

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
pub(super) struct TableArgs {
    /// Read one column of a text table, by its heading or by its number from 0; or one channel of a .wav
    #[arg(long, value_name = "NAME|N", help_heading = "Input")]
    pub column: Option<String>,

    /// A text table's decimal mark, where the table leaves it in doubt
    #[arg(long, value_name = "MARK", help_heading = "Input")]
    pub decimal: Option<Decimal>,
}

impl TableArgs {
    pub(super) fn options(&self) -> ReadOptions {
        ReadOptions {
            column: self.column.clone(),
            decimal: self.decimal,
            takes_standard_input: true,
            ..ReadOptions::default()
        }
    }
}

#[derive(clap::Args, Clone, Debug, Default)]
pub(super) struct FormatArgs {
    /// The output's format, as for `-o -` [default: what its extension names, else npy]
    #[arg(long, value_name = "FORMAT")]
    format: Option<Format>,
}

impl FormatArgs {
    /// Checks now that an array can go to `path`, so that no long run is wasted.
    pub(super) fn output<'a>(&self, path: &'a Path, console: &Console) -> Result<Output<'a>> {
        let output = Output::new(path, self.format);
        output.check()?.inspect(|it| console.warning(it));
        Ok(output)
    }
}

/// As [`FormatArgs::output`], where the path alone says how.
pub(super) fn check_output<'a>(path: &'a Path, console: &Console) -> Result<Output<'a>> {
    FormatArgs::default().output(path, console)
}

/// Tells the user how a file was read, and returns its array.
pub(super) fn announce(loaded: Loaded, console: &Console) -> Array {
    for notice in &loaded.notices {
        console.notice(notice);
    }
    loaded.array
}

/// Reads `8,4096`, `8x4096` or NumPy's `(8, 4096)`.
pub(super) fn parse_shape(text: &str) -> Result<Vec<usize>> {
    let lengths = text.trim().trim_matches(['(', ')']).trim_end_matches(',');
    let shape = lengths.split([',', 'x']).map(|axis| axis.trim().parse());
    shape
        .collect::<Result<_, _>>()
        .map_err(|_| Error::invalid_argument(format!("`{text}` is not a shape, such as 8,4096")))
}
