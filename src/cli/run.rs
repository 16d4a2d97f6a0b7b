//! `isogpu run`, and the options that describe a launch of a user's kernel.

use std::path::{Path, PathBuf};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use serde_json::json;

use super::args::{DeviceArgs, ProfileArgs, TableArgs, announce, parse_shape};
use super::check::parse_seconds;
use super::cuda::CudaArgs;
use super::{Console, Status};
use crate::CallSite;
use crate::error::{Error, ErrorKind, Result};
use crate::info::Backend;
use crate::io::{self, Array, Shape};
use crate::shader::cuda::names_cuda_c;
use crate::shader::{Translator, Twin};
use crate::workload::case::Case;
use crate::workload::launch::{Extent, KernelSpec, PreparedKernel, Request};

/// PTX is far wordier than the WGSL that it stands for.
const MAX_TWIN_BYTES: u64 = 64 << 20;

/// Launch a WGSL or CUDA kernel on arrays from files
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    isogpu run scale.wgsl --threads 1000 --in data=x.npy --set factor=2.5 --out data=y.npy\n  \
    isogpu run scale.cu --block 256 --threads 1000 --in data=x.npy --set n=1000 --out data=y.npy\n  \
    isogpu run examples/matmul.wgsl --threads 64,64 --set n=64 --in a=a.npy --in b=b.npy --out c=c.npy\n  \
    isogpu run examples/resize.wgsl --threads 320,240 --in photo=in.png --set smoothing.filter=linear --out resized=out.png")]
pub(super) struct Args {
    /// The .wgsl, .cu or .ptx file
    kernel: PathBuf,

    #[command(flatten)]
    launch: KernelArgs,

    #[command(flatten)]
    device: DeviceArgs,

    #[command(flatten)]
    profile: ProfileArgs,

    /// Run on the CPU, and look for data races and for barriers that some threads miss
    #[arg(long, help_heading = "Device")]
    sanitize: bool,

    /// Give up, with status 1, if the kernel has not been built and run in this time [default: no limit]
    #[arg(long, value_name = "SECONDS", value_parser = parse_seconds, help_heading = "Device")]
    deadline: Option<Duration>,
}

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Kernel")]
pub(super) struct BuildArgs {
    /// The entry point, if the file has several
    #[arg(long, value_name = "NAME")]
    pub entry: Option<String>,

    /// Set an override, a uniform, a CUDA parameter, or a member of one or of a sampler: n=64, params.dt=0.01, origin=1,2,3, s.filter=linear
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = named(|text| Ok(text.to_owned())))]
    pub settings: Vec<(String, String)>,

    /// Drop stores that are out of bounds and have such loads give zero, with no error
    #[arg(long)]
    pub ignore_out_of_bounds: bool,

    /// Get the same bits on every device: no contraction, and isogpu's own maths functions
    #[arg(long)]
    pub strict_float: bool,

    #[command(flatten)]
    pub cuda: CudaArgs,
}

#[derive(clap::Args, Clone, Debug, Default, PartialEq)]
#[command(next_help_heading = "Kernel")]
pub(super) struct KernelArgs {
    /// Launch this many threads, rounded up to whole workgroups
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_counts)]
    pub threads: Option<[u32; 3]>,

    /// Launch this many workgroups
    #[arg(long, value_name = "X[,Y[,Z]]", value_parser = parse_counts, conflicts_with = "threads")]
    pub workgroups: Option<[u32; 3]>,

    /// Fill a binding or a CUDA parameter from a file. NAME.1 is a texture's mip level 1
    #[arg(long = "in", value_name = "NAME=FILE", value_parser = named(|path| Ok(PathBuf::from(path))))]
    pub inputs: Vec<(String, PathBuf)>,

    /// Save a buffer or a texture after the launch
    #[arg(long = "out", value_name = "NAME=FILE", value_parser = named(|path| Ok(PathBuf::from(path))))]
    pub outputs: Vec<(String, PathBuf)>,

    /// A buffer's or a texture's shape [default: that of its input, or else one element for each thread]
    #[arg(long = "shape", value_name = "NAME=A,B", value_parser = named(parse_shape))]
    pub shapes: Vec<(String, Vec<usize>)>,

    /// Have CUDA run this .cu or .ptx file in place of the WGSL. Needs --allow-native
    #[arg(long, value_name = "FILE")]
    pub twin: Option<PathBuf>,

    /// The twin's kernel, if it has several and none has the entry point's name
    #[arg(long, value_name = "NAME", requires = "twin")]
    pub twin_entry: Option<String>,

    /// Let a twin run. It is native code, which no bounds check guards
    #[arg(long)]
    pub allow_native: bool,

    #[command(flatten)]
    pub build: BuildArgs,

    #[command(flatten)]
    pub table: TableArgs,
}

impl KernelArgs {
    /// Whether any option is given that only a launch takes.
    pub(super) fn describes_a_launch(&self) -> bool {
        let without = Self {
            allow_native: self.allow_native,
            ..Self::default()
        };
        *self != without
    }

    pub(super) fn spec(&self, path: &Path) -> Result<KernelSpec> {
        Ok(KernelSpec {
            twin: (self.twin.as_ref().map(|it| self.read_twin(it))).transpose()?,
            ..self.build.spec(path)?
        })
    }

    /// The same, with a parameter's name wherever this has its position.
    pub(super) fn by_name(&self, kernel: &PreparedKernel) -> Self {
        let mut named = self.clone();
        let files = named.inputs.iter_mut().chain(&mut named.outputs);
        let names = (files.map(|it| &mut it.0)).chain(named.shapes.iter_mut().map(|it| &mut it.0));
        names.for_each(|name| *name = kernel.name_of(name));
        named
    }

    /// The cases that launch the kernel in `path`, with seeded values for all that was not given. Each entry point has
    /// one, unless an entry point or an output is named.
    pub(super) fn cases(&self, path: &Path, seed: u32, console: &Console) -> Result<Vec<Case>> {
        let mut spec = self.spec(path)?;
        let overrides = spec.fill_overrides()?;
        let stem = path.file_stem().unwrap_or_default().display().to_string();
        let entries = Translator::new(&spec.source)
            .name(&spec.name)
            .entry_points()?;
        let named = match entries.len() > 1 && spec.entry.is_none() && self.outputs.is_empty() {
            true => Vec::from_iter(
                entries
                    .into_iter()
                    .map(|it| (format!("{stem} {it}"), Some(it))),
            ),
            false => vec![(stem, spec.entry.clone())],
        };
        let cases = named.into_iter().map(|(name, entry)| {
            let mut spec = KernelSpec {
                entry,
                ..spec.clone()
            };
            let block = spec.fill_block()?;
            let kernel = PreparedKernel::new(&spec)?;
            let named = self.by_name(&kernel);
            let request = Request {
                extent: self.extent(),
                inputs: &named.read_inputs(&kernel, console)?,
                outputs: &named.output_names(),
                shapes: &named.shapes,
                saves: self.outputs.iter().any(|it| it.1 != Path::new("")),
            };
            let (case, told) = Case::filled(&name, &spec, &request, seed)?;
            let told = String::from_iter(
                overrides
                    .iter()
                    .chain(&block)
                    .chain(&told)
                    .map(|it| format!("\n  {it}")),
            );
            if !told.is_empty() {
                console.notice(format_args!(
                    "{name}: filled in what was not given, from seed {seed}:{told}\n\
                     These are guesses, which --threads, --shape, --set and --in replace."
                ));
            }
            match names_cuda_c(path) {
                true => case.compiled_from(path, &self.build.as_declared()),
                false => Ok(case),
            }
        });
        cases.collect()
    }

    fn extent(&self) -> Option<Extent> {
        (self.threads.map(Extent::Threads)).or(self.workgroups.map(Extent::Workgroups))
    }

    fn read_inputs(
        &self,
        kernel: &PreparedKernel,
        console: &Console,
    ) -> Result<Vec<(String, Array)>> {
        let read = |(name, path): &(String, PathBuf)| {
            let loaded = kernel.read_input(name, path, self.table.options())?;
            Ok((name.clone(), announce(loaded, console)))
        };
        self.inputs.iter().map(read).collect()
    }

    fn output_names(&self) -> Vec<String> {
        self.outputs.iter().map(|(name, _)| name.clone()).collect()
    }

    fn read_twin(&self, path: &Path) -> Result<Twin> {
        if !self.allow_native {
            return Err(Error::invalid_argument(
                "a twin is native code, which no bounds check guards; pass --allow-native to run it",
            ));
        }
        let text = io::read_text(path, MAX_TWIN_BYTES)?;
        let twin = match path
            .extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("ptx"))
        {
            true => Twin::ptx(text),
            false => Twin::cuda_c(text),
        };
        Ok(self.twin_entry.iter().fold(twin, Twin::entry))
    }
}

/// A parser of `NAME=VALUE`.
fn named<T>(parse: fn(&str) -> Result<T>) -> impl Fn(&str) -> Result<(String, T)> + Clone {
    move |text| match text.split_once('=') {
        Some((name, value)) if !name.is_empty() && !value.is_empty() => {
            Ok((name.trim().to_owned(), parse(value)?))
        }
        _ => Err(Error::invalid_argument("expected a name, `=` and a value")),
    }
}

pub(super) fn parse_counts(text: &str) -> Result<[u32; 3]> {
    let wrong =
        || Error::invalid_argument("expected one to three counts under 2^32, such as 640,480");
    let given = parse_shape(text).map_err(|_| wrong())?;
    let mut counts = [1; 3];
    for (axis, count) in given.into_iter().enumerate() {
        *counts.get_mut(axis).ok_or_else(wrong)? = count.try_into().map_err(|_| wrong())?;
    }
    Ok(counts)
}

pub(super) fn run(args: Args, console: &Console) -> anyhow::Result<Status> {
    let options = &args.launch;
    let extent = (options.extent())
        .ok_or_else(|| Error::invalid_argument("a launch needs --threads or --workgroups"))?;
    let kernel = PreparedKernel::new(&options.spec(&args.kernel)?)?;
    let options = &options.by_name(&kernel);
    check_outputs(&options.outputs, console)?;
    let inputs = options.read_inputs(&kernel, console)?;
    let launch = kernel.bind(extent, inputs, &options.output_names(), &options.shapes)?;
    for (name, dtype, shape) in launch.arrays() {
        let mut paths = options.outputs.iter().filter(|it| it.0 == name);
        paths.try_for_each(|(_, path)| io::check_holds(path, dtype, &shape))?;
    }
    for name in kernel.unset_samplers().map(|it| &it.name) {
        console.notice(format_args!(
            "`{name}` takes the nearest texel; --set {name}.filter=linear interpolates"
        ));
    }

    let mut builder = args.device.builder()?.sanitize(args.sanitize);
    if args.sanitize {
        let named = args.device.device.as_deref().unwrap_or("cpu");
        anyhow::ensure!(named == "cpu", "--sanitize runs on the CPU, not on {named}");
        builder = builder.device(named.parse()?);
    }
    let site = CallSite::new("the command line", 0, 0);
    let work = || (args.profile).run(&builder, console, |gpu| site.blame(|| launch.run(gpu)));
    let (arrays, gpu) = within(args.deadline, &args.kernel, console, work)?;
    let device = gpu.info().id;
    if options.twin.is_some() && device.backend() != Backend::Cuda {
        console.notice(format_args!(
            "{device} ran the WGSL; only CUDA runs the twin"
        ));
    }

    // No file takes its place until all are written.
    let outputs = || options.outputs.iter().zip(&arrays);
    let staged = outputs().map(|((_, path), (_, array))| io::stage_array(path, array));
    for file in staged.collect::<Result<Vec<_>>>()? {
        file.commit()?;
    }

    let described = outputs().map(|((name, path), (_, array))| {
        let (file, dtype) = (path.display().to_string(), array.dtype().name());
        json!({ "name": name, "file": file, "dtype": dtype, "shape": array.shape() })
    });
    let result = json!({ "device": device, "like": gpu.info().like, "outputs": described.collect::<Vec<_>>() });
    console.result(&result, || {
        let lines = outputs().map(|((name, path), (_, array))| {
            format!(
                "{name}: {} {} in {}\n",
                array.dtype(),
                Shape(array.shape()),
                path.display()
            )
        });
        format!(
            "ran {} on {device}\n{}",
            args.kernel.display(),
            lines.collect::<String>()
        )
    });
    Ok(Status::Success)
}

/// Does `work`, or ends the process when the `deadline` passes: nothing else stops a kernel that is running.
fn within<T>(
    deadline: Option<Duration>,
    kernel: &Path,
    console: &Console,
    work: impl FnOnce() -> T,
) -> T {
    let Some(deadline) = deadline else {
        return work();
    };
    std::thread::scope(|scope| {
        let (_working, finished) = mpsc::channel::<()>();
        scope.spawn(move || {
            if finished.recv_timeout(deadline) == Err(RecvTimeoutError::Timeout) {
                let seconds = deadline.as_secs_f64();
                let message = format!(
                    "{} did not finish within the deadline of {seconds} s",
                    kernel.display()
                );
                io::discard_unfinished_and_exit(|| {
                    console.error(
                        &Error::new(ErrorKind::Interrupted, message).with("deadline", seconds),
                    );
                    Status::Failure as i32
                })
            }
        });
        work()
    })
}

fn check_outputs(outputs: &[(String, PathBuf)], console: &Console) -> Result<()> {
    for (at, (name, path)) in outputs.iter().enumerate() {
        super::args::check_output(path, console)?;
        let absolute = |path| std::path::absolute(path).ok();
        if let Some((earlier, _)) = outputs[..at]
            .iter()
            .find(|it| absolute(&it.1) == absolute(path))
        {
            let message = format!(
                "`{earlier}` and `{name}` would both be saved as {}",
                path.display()
            );
            return Err(Error::invalid_argument(message));
        }
    }
    Ok(())
}
