//! `isogpu propagate`.

mod checkpoint;
mod plot;
mod traces;

use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::json;

use self::checkpoint::CheckpointArgs;
use super::args::{DeviceArgs, FormatArgs, ProfileArgs, check_output};
use super::console::shown;
use super::{Console, Status};
use crate::io::{self, Array, Output, Shape};
use crate::propagate::{MAX_CONFIG_BYTES, Method, Outcome, Progress, Propagation};
use crate::{Error, Result};

/// The length of the progress bar, where the number of steps is not known beforehand.
const PROGRESS_STEPS: u64 = 1000;

/// Propagate a light pulse through a multimode fibre
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    isogpu propagate examples/soliton.toml -o soliton.npy --plot soliton.png\n  \
    isogpu propagate fibre.toml -o field.mat --energy energy.csv\n  \
    isogpu propagate fibre.toml -o field.mat --resume    # after Ctrl-C, a kill or a power cut\n\n\
    A configuration file, in ps, m and W:\n  \
    field = \"field.npy\"        # complex, (modes, points); its precision is the run's\n  \
    betas = \"betas.npy\"        # (orders, modes), from order 0; or a MATLAB file\n  \
    coupling = \"coupling.npy\"  # (modes, modes, modes, modes); or a MATLAB file\n  \
    wavelength = 1550e-9\n  \
    dt = 0.01\n  \
    length = 1.0\n  \
    steps = 1000               # or step_tolerance = 1e-4, for a step that adapts\n\
    It may also set modes, raman_fraction, self_steepening, saves, method (\"rk4ip\" or \"mpa\"), planes and \
    tolerance. See docs/propagate.md.")]
pub(super) struct Args {
    /// The TOML file that describes the pulse, the fibre and the method; - is standard input
    config: PathBuf,

    /// Where to save the final field, or with `saves` every plane. A .mat or .npz also gets t, z and energy
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    #[command(flatten)]
    format: FormatArgs,

    /// Save each mode's energy along the fibre, as rows of z in m and then pJ
    #[arg(long, value_name = "FILE")]
    energy: Option<PathBuf>,

    /// Draw each mode's power and spectrum, and with `saves` their evolution, as .png or .svg
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,

    #[command(flatten)]
    checkpoint: CheckpointArgs,

    #[command(flatten)]
    device: DeviceArgs,

    #[command(flatten)]
    profile: ProfileArgs,
}

pub(super) fn run(args: Args, console: &Console) -> anyhow::Result<Status> {
    let plot = args.plot.as_deref().map(plot::Target::new).transpose()?;
    let output = args.format.output(&args.output, console)?;
    let energy = (args.energy.as_deref().map(|it| check_output(it, console))).transpose()?;
    check_apart(&[
        ("field", Some(output.path())),
        ("plot", args.plot.as_deref()),
        ("energies", energy.as_ref().map(Output::path)),
        ("checkpoint", args.checkpoint.path(output.path()).as_deref()),
    ])?;
    let job = load(&args.config)?;
    output.check_holds(job.input().array().dtype(), &job.output_shape())?;
    for input in job.files() {
        (energy.iter().chain([&output])).try_for_each(|it| it.check_spares(input))?;
    }
    job.notices().iter().for_each(|it| console.notice(it));
    job.warnings().iter().for_each(|it| console.warning(it));

    let builder = args.device.builder()?;
    let (started, mut run) = (
        Instant::now(),
        args.checkpoint.start(&job, output.path(), console)?,
    );
    let bar_len = job.step_tolerance().map_or(job.steps(), |_| PROGRESS_STEPS);
    let bar = console.progress(bar_len);
    let show = |progress: Progress| {
        bar.set_message(format!("z = {:.4} m", progress.distance));
        bar.set_position((bar_len as f64 * progress.distance / job.length()).round() as u64);
    };
    let (outcome, gpu) = args.profile.run(&builder, console, |gpu| {
        let from = run.checkpoint();
        if from.step > 0 {
            console.notice(format_args!(
                "resuming from the checkpoint at z = {:.4} m",
                from.distance
            ));
        }
        show(from);
        bar.reset_eta();
        run.resume(gpu, console, show)
    })?;
    let seconds = started.elapsed().as_secs_f64();
    drop(bar);
    let new_warnings = (outcome.warnings().iter()).filter(|it| !job.warnings().contains(it));
    new_warnings.for_each(|it| console.warning(it));

    // The field may have taken hours, so it is safe before anything else can fail.
    let field = outcome.field().array();
    save_field(&output, &job, &outcome)?;
    if let Some(energy) = energy {
        save_energies(&energy, &outcome)?;
    }
    if let Some(plot) = plot {
        plot.draw(&job, outcome.field())?;
    }
    run.discard();

    let warnings = outcome.warnings().iter().map(|warning| {
        let mut described = json!(warning);
        described["message"] = warning.to_string().into();
        described
    });
    let result = json!({
        "device": gpu.info().id,
        "like": gpu.info().like,
        "method": job.method(),
        "steps": outcome.steps(),
        "error_estimate": outcome.error_estimate(),
        "length": job.length(),
        "seconds": seconds,
        "file": args.output.display().to_string(),
        "dtype": field.dtype().name(),
        "shape": field.shape(),
        "plot": args.plot.as_ref().map(|path| path.display().to_string()),
        "energy": outcome.energy(),
        "mode_energies": outcome.mode_energies().rchunks(outcome.field().modes()).next(),
        "energy_file": args.energy.as_ref().map(|path| path.display().to_string()),
        "energy_drift": outcome.energy_drift(),
        "photon_drift": outcome.photon_drift(),
        "warnings": warnings.collect::<Vec<_>>(),
    });
    console.result(&result, || {
        let method = match job.method() {
            Method::Rk4ip => "rk4ip",
            Method::Mpa => "mpa",
        };
        let (length, steps, device) = (job.length(), outcome.steps(), gpu.info().id);
        let (dtype, shape) = (field.dtype(), Shape(field.shape()));
        let lines = [
            Some(format!(
                "{length} m in {steps} steps of {method} on {device}, in {seconds:.2} s"
            )),
            (outcome.error_estimate()).map(|it| format!("estimated relative error {it:.1e}")),
            Some(balance(&outcome)),
            Some(format!("{dtype} {shape} in {}", shown(&args.output))),
            (args.energy.as_ref()).map(|it| format!("energies in {}", shown(it))),
            (args.plot.as_ref()).map(|it| format!("plot in {}", shown(it))),
        ];
        Vec::from_iter(lines.into_iter().flatten()).join("\n")
    });
    Ok(Status::Success)
}

fn load(config: &Path) -> Result<Propagation> {
    match config == Path::new("-") {
        true => Propagation::from_toml(&io::read_standard_input(MAX_CONFIG_BYTES)?, ""),
        false => Propagation::load(config),
    }
}

fn check_apart(files: &[(&str, Option<&Path>)]) -> Result<()> {
    let files = Vec::from_iter(files.iter().filter_map(|&(what, path)| Some((what, path?))));
    for (at, (what, path)) in files.iter().enumerate() {
        let is_same = |it: &&(&str, &Path)| io::destination(it.1) == io::destination(path);
        if let Some((earlier, _)) = files[..at].iter().find(is_same) {
            let path = path.display();
            let message = format!("the {earlier} and the {what} would both be saved as {path}");
            return Err(Error::invalid_argument(message));
        }
    }
    Ok(())
}

fn save_field(output: &Output, job: &Propagation, outcome: &Outcome) -> Result<()> {
    let (field, distances) = (outcome.field(), outcome.distances());
    let mut times = Array::zeros(crate::DType::F64, &[field.points()])?;
    for (at, time) in times.as_mut_slice::<f64>()?.iter_mut().enumerate() {
        *time = (at as f64 - (field.points() / 2) as f64) * job.dt();
    }
    let others = [
        ("t", &times),
        ("z", &Array::from_slice(&[distances.len()], distances)?),
        (
            "energy",
            &Array::from_slice(&[distances.len(), field.modes()], outcome.mode_energies())?,
        ),
    ];
    output
        .stage_with(("field", field.array()), &others)?
        .commit()
}

fn save_energies(output: &Output, outcome: &Outcome) -> Result<()> {
    let (distances, modes) = (outcome.distances(), outcome.field().modes());
    let rows = distances.iter().zip(outcome.mode_energies().chunks(modes));
    let table = Vec::from_iter(rows.flat_map(|(z, row)| [z].into_iter().chain(row).copied()));
    let table = Array::from_slice(&[distances.len(), 1 + modes], &table)?;
    output.stage_with(("energy", &table), &[])?.commit()
}

fn balance(outcome: &Outcome) -> String {
    let show = |drift: f64| match drift.abs() < 1e-3 {
        true => format!("{drift:+.1e}"),
        false => format!("{:+.2}%", 100.0 * drift),
    };
    format!(
        "energy {:.4e} pJ; drift in energy {}, in photon number {}",
        outcome.energy(),
        show(outcome.energy_drift()),
        show(outcome.photon_drift())
    )
}
