//! The result of a run, and the reasons to doubt it.

use std::fmt;

use rustfft::FftPlanner;
use serde::Serialize;

use super::Field;
use super::model::Model;
use crate::Complex;

/// A drift over this is more than rounding, in f32 for up to 100,000 steps.
const SUSPECT_DRIFT: f64 = 0.01;

/// What a run gave.
#[derive(Clone, Debug)]
pub struct Outcome {
    field: Field,
    start: Totals,
    end: Totals,
    warnings: Vec<Warning>,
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
}

#[derive(Clone, Copy, Debug)]
struct Totals {
    /// In pJ.
    energy: f64,
    /// Proportional to the number.
    photons: f64,
}

impl Totals {
    fn of(model: &Model, mut plane: Vec<Complex<f64>>) -> Self {
        let energy = plane.iter().map(Complex::norm_sqr).sum::<f64>() * model.dt;
        FftPlanner::new()
            .plan_fft_inverse(model.points())
            .process(&mut plane);
        let photons = (plane.chunks(model.points()))
            .flat_map(|mode| mode.iter().zip(model.frequencies()))
            .map(|(amplitude, omega)| (amplitude.norm_sqr(), model.carrier() + omega))
            // A very fine `dt` takes the window below zero frequency, where there is no light.
            .filter(|&(_, omega)| omega > 1e-6 * model.carrier())
            .map(|(power, omega)| power / omega)
            .sum();
        Self { energy, photons }
    }
}

impl Outcome {
    pub(super) fn new(model: &Model, field: Field, warnings: Vec<Warning>) -> Self {
        let totals =
            |field: &Field, index| Totals::of(model, field.plane(index).unwrap_or_default());
        let mut outcome = Self {
            start: totals(&model.field, 0),
            end: totals(&field, model.saves.unwrap_or(0)),
            field,
            warnings,
        };
        let drift = match model.self_steepening {
            true => outcome.photon_drift(),
            false => outcome.energy_drift(),
        };
        if model.is_lossless() && drift.abs() > SUSPECT_DRIFT {
            outcome.warnings.push(Warning::Drift { drift });
        }
        outcome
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
