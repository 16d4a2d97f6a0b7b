//! The result of a run, and the reasons to doubt it.

use std::fmt;

use rustfft::FftPlanner;
use serde::Serialize;

use super::Field;
use super::model::Model;
use crate::io::{check_room, try_collect};
use crate::{Complex, Result};

/// A drift over this is more than rounding, in f32 for up to 100,000 steps.
const SUSPECT_DRIFT: f64 = 0.01;

/// What a run gave.
#[derive(Clone, Debug)]
pub struct Outcome {
    field: Field,
    start: Totals,
    end: Totals,
    steps: u64,
    error_estimate: Option<f64>,
    distances: Vec<f64>,
    mode_energies: Vec<f64>,
    warnings: Vec<Warning>,
}

/// What a run has measured by the end of the fibre.
pub(super) struct Findings {
    pub steps: u64,
    pub error_estimate: Option<f64>,
    /// Rows of a distance and each mode's energy.
    pub energies: Vec<f64>,
    pub warnings: Vec<Warning>,
}

/// A reason to doubt a result. Its text says what to change.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Warning {
    /// Energy reached the outer twentieth of the time window, at either end, and may have wrapped round.
    #[non_exhaustive]
    TimeEdge {
        /// Where it was first seen, in m.
        distance: f64,
        /// The largest part of the energy that was seen there.
        fraction: f64,
    },
    /// Energy reached the outer twentieth of the frequency window, and may have aliased.
    #[non_exhaustive]
    FrequencyEdge {
        /// Where it was first seen, in m.
        distance: f64,
        /// The largest part of the energy that was seen there.
        fraction: f64,
    },
    /// The energy, or with self-steepening the photon number, changed in a lossless fibre.
    #[non_exhaustive]
    Drift {
        /// The relative change.
        drift: f64,
    },
    /// A step is over half the period at which coupled modes beat. The result may be far off, and yet
    /// conserve energy.
    #[non_exhaustive]
    LongStep {
        /// In m.
        step: f64,
        /// The shortest period, in m.
        period: f64,
        /// A number of steps that would follow it well.
        steps: u64,
    },
    /// Errors grew along the fibre, or rounding added up, so the step's tolerance was not met.
    #[non_exhaustive]
    OverTolerance {
        /// The estimated relative error.
        estimate: f64,
        /// What was asked for.
        tolerance: f64,
    },
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Totals {
    /// In pJ.
    energy: f64,
    /// Proportional to the number.
    photons: f64,
}

impl Totals {
    pub fn of(model: &Model, field: &Field, plane: usize) -> Result<Self> {
        let points = model.points();
        check_room::<Complex<f64>>(transform_room(points))?;
        let transform = FftPlanner::new().plan_fft_inverse(points);
        let (mut energy, mut photons) = (0.0, 0.0);
        for mode in 0..model.modes() {
            let mut samples = try_collect(points, field.mode(plane, mode))?;
            energy += samples.iter().map(Complex::norm_sqr).sum::<f64>() * model.dt;
            transform.process(&mut samples);
            photons += (samples.iter().zip(model.frequencies()))
                .map(|(amplitude, omega)| (amplitude.norm_sqr(), model.carrier() + omega))
                // A very fine `dt` takes the window below zero frequency, where there is no light.
                .filter(|&(_, omega)| omega > 1e-6 * model.carrier())
                .map(|(power, omega)| power / omega)
                .sum::<f64>();
        }
        Ok(Self { energy, photons })
    }
}

/// The elements that rustfft takes for a line: itself, a plan and scratch, of which Bluestein's are long.
fn transform_room(points: usize) -> usize {
    points * if points.is_power_of_two() { 4 } else { 14 }
}

impl Outcome {
    /// `start` is the input's. It is measured first, so that too little memory for that shows before a run.
    pub(super) fn new(model: &Model, field: Field, start: Totals, found: Findings) -> Result<Self> {
        let rows = || found.energies.chunks(1 + model.modes());
        let mut outcome = Self {
            start,
            end: Totals::of(model, &field, model.saves.unwrap_or(0))?,
            field,
            steps: found.steps,
            error_estimate: found.error_estimate,
            distances: rows().map(|row| row[0]).collect(),
            mode_energies: rows().flat_map(|row| &row[1..]).copied().collect(),
            warnings: model
                .warning
                .iter()
                .cloned()
                .chain(found.warnings)
                .collect(),
        };
        if let (Some(estimate), Some(tolerance)) = (found.error_estimate, model.step_tolerance)
            && estimate > tolerance
        {
            (outcome.warnings).push(Warning::OverTolerance {
                estimate,
                tolerance,
            });
        }
        let drift = match model.self_steepening {
            true => outcome.photon_drift(),
            false => outcome.energy_drift(),
        };
        if model.betas.is_lossless() && drift.abs() > SUSPECT_DRIFT {
            outcome.warnings.push(Warning::Drift { drift });
        }
        Ok(outcome)
    }

    /// The field at the end of the fibre, or with saves all of the planes, the input first.
    pub fn field(&self) -> &Field {
        &self.field
    }

    /// The energy of all modes at the end of the fibre, in pJ.
    pub fn energy(&self) -> f64 {
        self.end.energy
    }

    /// The relative change in energy. The equation keeps it at 0, unless the fibre is lossy or has both
    /// the Raman effect and self-steepening.
    pub fn energy_drift(&self) -> f64 {
        change(self.start.energy, self.end.energy)
    }

    /// The relative change in photon number. With self-steepening, a lossless fibre keeps it at 0.
    pub fn photon_drift(&self) -> f64 {
        change(self.start.photons, self.end.photons)
    }

    /// The steps that were taken. Where they adapt, those that were tried and given up are not counted.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    /// With a [step tolerance](super::PropagationBuilder::step_tolerance), the estimated norm of the final
    /// field's error over the norm of that field.
    pub fn error_estimate(&self) -> Option<f64> {
        self.error_estimate
    }

    /// Where the [energies](Self::mode_energies) were measured, in m: at each saved plane, or without saves
    /// at up to 33 places, the fibre's ends among them.
    pub fn distances(&self) -> &[f64] {
        &self.distances
    }

    /// Each mode's energy along the fibre, in pJ, as ([distances](Self::distances), modes).
    pub fn mode_energies(&self) -> &[f64] {
        &self.mode_energies
    }

    /// The reasons to doubt this result.
    pub fn warnings(&self) -> &[Warning] {
        &self.warnings
    }
}

fn change(start: f64, end: f64) -> f64 {
    if start == 0.0 { 0.0 } else { end / start - 1.0 }
}

/// A distance, to four figures.
pub(super) struct Metres(pub f64);

impl fmt::Display for Metres {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} m",
            format!("{:.3e}", self.0).parse().unwrap_or(self.0)
        )
    }
}

impl fmt::Display for Warning {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (window, distance, fraction, advice) = match *self {
            Self::TimeEdge { distance, fraction } => {
                ("time", distance, fraction, "wraps round; use more points")
            }
            Self::FrequencyEdge { distance, fraction } => (
                "frequency",
                distance,
                fraction,
                "aliases; use a smaller `dt`",
            ),
            Self::LongStep {
                step,
                period,
                steps,
            } => {
                let (step, period) = (Metres(step), Metres(period));
                return write!(
                    f,
                    "a step of {step} cannot follow the modes, which beat every {period}, so the result may be far off; use {steps} `steps`, or set `step_tolerance`"
                );
            }
            Self::OverTolerance {
                estimate,
                tolerance,
            } => {
                return write!(
                    f,
                    "errors added up along the fibre to an estimated {estimate:.1e}, over the {tolerance:e} that was asked for; use a smaller `step_tolerance`, or a field in f64"
                );
            }
            Self::Drift { drift } => {
                return write!(
                    f,
                    "a quantity that should be conserved changed by {:+.1}%; use more `steps`, and check that `coupling` is symmetric",
                    100.0 * drift
                );
            }
        };
        write!(
            f,
            "by z = {}, energy reached the edge of the {window} window (up to {:.2}% of it), where it {advice}",
            Metres(distance),
            100.0 * fraction
        )
    }
}
