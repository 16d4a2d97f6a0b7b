//! How fast the modes beat against each other, which limits the step.
//!
//! The term S_plmn·A_l·A_m·conj(A_n) drives mode p with a phase that turns at β_l + β_m − β_n − β_p.
//! It averages out along a real fibre. Steps near a multiple of its period meet it at the same phase
//! each time, and add it up.

use std::f64::consts::TAU;

use super::Warning;
use super::model::Model;

/// Beside the largest term. A mode solver leaves its zeros well under this.
const NEGLIGIBLE: f64 = 1e-4;
/// The fewest steps that can follow one period.
pub(super) const FEWEST_STEPS: f64 = 2.0;
/// The steps in a period that a warning advises.
const ENOUGH_STEPS: f64 = 8.0;

/// The shortest period of any term that the input comes to drive, in m. It may be infinite.
pub(super) fn shortest_period(model: &Model) -> f64 {
    let modes = model.modes();
    let floor = NEGLIGIBLE * (model.coupling.iter()).fold(0.0, |most, it| it.abs().max(most));
    let terms = (model.coupling.iter().enumerate())
        .filter(|(_, weight)| weight.abs() > floor)
        .map(|(at, _)| [3, 2, 1, 0].map(|axis| at / modes.pow(axis) % modes));
    let betas = Vec::from_iter((0..modes).map(|mode| model.betas.of_mode(mode, modes)(0.0).re));

    let has_light = |mode| model.field.mode(0, mode).any(|it| it != 0.0.into());
    let mut is_lit = Vec::from_iter((0..modes).map(has_light));
    loop {
        let (before, mut fastest) = (is_lit.clone(), 0f64);
        for [p, l, m, n] in terms.clone() {
            if is_lit[l] && is_lit[m] && is_lit[n] {
                is_lit[p] = true;
                fastest = fastest.max((betas[l] - betas[p] + (betas[m] - betas[n])).abs());
            }
        }
        if is_lit == before {
            return TAU / fastest;
        }
    }
}

/// A warning, if the model's step cannot follow that `period`.
pub(super) fn check(model: &Model, period: f64) -> Option<Warning> {
    let step = model.distance(1);
    (step * FEWEST_STEPS > period).then(|| Warning::LongStep {
        step,
        period,
        steps: (ENOUGH_STEPS * model.length / period).ceil() as u64,
    })
}
