//! `isogpu propagate`.

mod plot;
mod traces;

use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::time::Instant;

use serde_json::json;

use super::args::{DeviceArgs, ProfileArgs};
use super::{Console, Status};
use crate::io::{self, Shape};
use crate::propagate::{Method, Outcome, Propagation};

/// Propagate a light pulse through a multimode fibre
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  \
    isogpu propagate examples/soliton.toml -o soliton.npy --plot soliton.png\n  \
    isogpu propagate fibre.toml -o field.npy --like jetson-nano\n\n\
    A configuration file, in ps, m and W:\n  \
    field = \"field.npy\"        # complex, (modes, points); its precision is the run's\n  \
    betas = \"betas.npy\"        # (orders, modes), from order 0; or a MATLAB file\n  \
    coupling = \"coupling.npy\"  # (modes, modes, modes, modes); or a MATLAB file\n  \
    wavelength = 1550e-9\n  \
    dt = 0.01\n  \
    length = 1.0\n  \
    steps = 1000\n\
    It may also set raman_fraction, self_steepening, saves, method (\"rk4ip\" or \"mpa\"), planes and \
    tolerance. See docs/propagate.md.")]
pub(super) struct Args {
    /// The TOML file that describes the pulse, the fibre and the method
    config: PathBuf,

    /// Where to save the final field, or with `saves` every plane
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,

    /// Draw each mode's power and spectrum, and with `saves` their evolution, as .png or .svg
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,

    #[command(flatten)]
    device: DeviceArgs,

    #[command(flatten)]
    profile: ProfileArgs,
}

pub(super) fn run(args: Args, console: &Console) -> anyhow::Result<Status> {
    let plot = args.plot.as_deref().map(plot::Target::new).transpose()?;
    let absolute = |path: &Path| std::path::absolute(path).ok();
    anyhow::ensure!(
        args.plot
            .as_deref()
            .is_none_or(|plot| absolute(plot) != absolute(&args.output)),
        "the field and the plot would both be saved as {}",
        args.output.display()
    );
    io::check_writable(&args.output)?;
    let job = Propagation::load(&args.config)?;
    job.notices()
        .iter()
        .for_each(|notice| console.notice(notice));

    let (started, mut run) = (Instant::now(), job.start());
    let bar = console.progress(job.steps());
    let (outcome, gpu) = args.profile.run(&args.device.builder()?, console, |gpu| {
        let from = run.checkpoint();
        if from.step > 0 {
            console.notice(format_args!(
                "resuming from the checkpoint at z = {:.4} m",
                from.distance
            ));
        }
        bar.set_position(from.step);
        bar.reset_eta();
        run.resume(gpu, |progress| {
            bar.set_message(format!("z = {:.4} m", progress.distance));
            bar.set_position(progress.step);
            ControlFlow::Continue(())
        })
    })?;
    let seconds = started.elapsed().as_secs_f64();
    drop(bar);
    outcome
        .warnings()
        .iter()
        .for_each(|warning| console.warning(warning));

    // The field may have taken hours, so it is safe before the plot can fail.
    let field = outcome.field().array();
    io::write_array(&args.output, field)?;
    if let Some(plot) = plot {
        plot.draw(&job, outcome.field())?;
    }

    let warnings = outcome.warnings().iter().map(|warning| {
        let mut described = json!(warning);
        described["message"] = warning.to_string().into();
        described
    });
    let result = json!({
        "device": gpu.info().id,
        "like": gpu.info().like,
        "method": job.method(),
        "steps": job.steps(),
        "length": job.length(),
        "seconds": seconds,
        "file": args.output.display().to_string(),
        "dtype": field.dtype().name(),
        "shape": field.shape(),
        "plot": args.plot.as_ref().map(|path| path.display().to_string()),
        "energy": outcome.energy(),
        "energy_drift": outcome.energy_drift(),
        "photon_drift": outcome.photon_drift(),
        "warnings": warnings.collect::<Vec<_>>(),
    });
    console.result(&result, || {
        let method = match job.method() {
            Method::Rk4ip => "rk4ip",
            Method::Mpa => "mpa",
        };
        let (length, steps, device) = (job.length(), job.steps(), gpu.info().id);
        let plot = args.plot.iter().map(|path| format!("plot in {}", path.display()));
        format!(
            "{length} m in {steps} steps of {method} on {device}, in {seconds:.2} s\n{}\n{} {} in {}\n{}",
            balance(&outcome),
            field.dtype(),
            Shape(field.shape()),
            args.output.display(),
            plot.collect::<String>(),
        )
    });
    Ok(Status::Success)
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
