//! One step of pulse propagation, with the Raman effect, self-steepening and a dense tensor.

use std::ops::ControlFlow;
use std::time::Instant;

use super::measure::{random, verify};
use super::{Row, Timing};
use crate::propagate::{Field, Method, Outcome, Propagation, PropagationBuilder};
use crate::{Complex, Device, Result};

const DT: f64 = 0.005;
const DZ: f64 = 2e-5;

#[derive(Clone, Copy)]
struct Fibre {
    modes: usize,
    points: usize,
    in_f64: bool,
    /// As every real fibre's tensor is, which halves the work.
    is_symmetric: bool,
}

pub(super) fn rows() -> Vec<Row> {
    let usual = Fibre {
        modes: 8,
        points: 8192,
        in_f64: false,
        is_symmetric: true,
    };
    let large = Fibre {
        modes: 17,
        points: 32_768,
        ..usual
    };
    let row = |name, fibre: Fibre| Row::new(name, move |gpu| fibre.time_rk4ip(gpu));
    vec![
        row("propagate/f32/8x8192", usual),
        row(
            "asymmetric/propagate/f32/8x8192",
            Fibre {
                is_symmetric: false,
                ..usual
            },
        ),
        row(
            "propagate/f64/8x8192",
            Fibre {
                in_f64: true,
                ..usual
            },
        ),
        row("propagate/f32/1x8192", Fibre { modes: 1, ..usual }),
        Row {
            applies: |info| info.is_hardware(),
            ..Row::new("propagate-mpa/f32/17x32768", move |gpu| large.time_mpa(gpu))
        },
    ]
}

impl Fibre {
    fn time_rk4ip(self, gpu: &Device) -> Result<Timing> {
        // Two long steps, in which the nonlinear term is far above rounding.
        let trial = |fibre: Self, gpu: &Device| fibre.describe(2, 100.0 * DZ)?.build()?.run(gpu);
        let right = trial(
            Self {
                in_f64: true,
                ..self
            },
            &Device::open("cpu")?,
        )?;
        verify_close(
            &trial(self, gpu)?,
            &right,
            if self.in_f64 { 1e-12 } else { 3e-6 },
        )?;

        let steps = if gpu.info().is_hardware() { 4096 } else { 16 };
        let (ms, outcome) = step_ms(&self.describe(steps, DZ)?.build()?, gpu)?;
        // Where a step changes only the last bit of f32, every step can round the same way.
        let rounding = steps as f64 * f64::from(f32::EPSILON);
        let drift = outcome.photon_drift();
        verify(
            !self.is_symmetric || drift.abs() < rounding,
            format_args!("the photon number drifted by {drift:e}"),
        )?;
        Ok(Timing::ms(ms))
    }

    fn time_mpa(self, gpu: &Device) -> Result<Timing> {
        let job = self.describe(100, DZ)?;
        let (ms, outcome) = step_ms(&job.clone().method(Method::Mpa).build()?, gpu)?;
        verify_close(&outcome, &job.build()?.run(gpu)?, 1e-4)?;
        Ok(Timing::ms(ms))
    }

    fn describe(self, steps: u64, dz: f64) -> Result<PropagationBuilder> {
        let Self { modes, points, .. } = self;
        let uniform = |bits: u64| (bits >> 11) as f64 / (1u64 << 53) as f64;
        let peaks = random(modes, 1, |bits| {
            Complex::from_polar(50.0, 6.0 * uniform(bits))
        });
        let time = |at: usize| ((at % points) as f64 - (points / 2) as f64) * DT;
        let pulse =
            (0..modes * points).map(|at| peaks[at / points] / (time(at) / 0.1).cosh().min(1e20));
        let narrow = |z: Complex<f64>| Complex::new(z.re as f32, z.im as f32);
        let field = match self.in_f64 {
            true => Field::new(modes, &pulse.collect::<Vec<_>>())?,
            false => Field::new(modes, &pulse.map(narrow).collect::<Vec<_>>())?,
        };
        let orders = [|mode| -500.0 * mode, |mode| 0.05 * mode, |_| -0.028];
        let betas = orders.map(|beta: fn(f64) -> f64| {
            (0..modes).map(|mode| beta(mode as f64)).collect::<Vec<_>>()
        });
        let elements = random(modes.pow(4), 2, |bits| 1e9 * uniform(bits));
        let element = |at: usize| {
            let mut index = [3, 2, 1, 0].map(|axis| at / modes.pow(axis) % modes);
            if self.is_symmetric {
                index.sort_unstable();
            }
            elements[index.iter().fold(0, |at, mode| at * modes + mode)]
        };
        Ok(Propagation::builder(field)
            .betas(&betas.concat())
            .coupling(&(0..elements.len()).map(element).collect::<Vec<_>>())
            .wavelength(1550e-9)
            .dt(DT)
            .length(dz * steps as f64)
            .steps(steps)
            .raman_fraction(0.18)
            .self_steepening(true))
    }
}

/// The mean over a whole run, with its waits and inspections, after the first sixteenth has warmed it up.
fn step_ms(job: &Propagation, gpu: &Device) -> Result<(f64, Outcome)> {
    let (mut first, mut ms) = (None, 0.0);
    let outcome = job.start().resume(gpu, |progress| {
        if progress.step >= job.steps() / 16 {
            let (step, time) = *first.get_or_insert((progress.step, Instant::now()));
            ms = 1e3 * time.elapsed().as_secs_f64() / (progress.step - step).max(1) as f64;
        }
        ControlFlow::Continue(())
    })?;
    Ok((ms, outcome))
}

fn verify_close(found: &Outcome, right: &Outcome, tolerance: f64) -> Result<()> {
    let [found, right] = [found, right].map(|outcome| outcome.field().plane(0).unwrap_or_default());
    let difference: f64 = found
        .iter()
        .zip(&right)
        .map(|(a, b)| (a - b).norm_sqr())
        .sum();
    let error = (difference / right.iter().map(Complex::norm_sqr).sum::<f64>()).sqrt();
    verify(
        error < tolerance,
        format_args!("the field's relative error is {error:e}"),
    )
}
