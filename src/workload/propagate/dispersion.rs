//! Each mode's propagation constant β, against the frequency Ω above the carrier.

use super::spline::Spline;
use crate::Complex;

pub(super) enum Dispersion {
    /// (orders, modes)
    Taylor(Vec<Complex<f64>>),
    /// One for each mode.
    Table(Vec<Spline>),
}

impl Dispersion {
    /// β of one of `modes`, in the frame that moves with mode 0.
    pub fn of_mode(&self, mode: usize, modes: usize) -> Box<dyn Fn(f64) -> Complex<f64> + '_> {
        match self {
            Self::Taylor(all) => {
                let mut betas = Vec::from_iter(all.iter().skip(mode).step_by(modes).copied());
                for (order, beta) in betas.iter_mut().enumerate().take(2) {
                    beta.re -= all[order * modes].re;
                }
                Box::new(move |omega| {
                    let orders = betas.iter().enumerate().rev();
                    orders.fold(Complex::ZERO, |higher: Complex<f64>, (order, beta)| {
                        beta + higher * (omega / (order + 1) as f64)
                    })
                })
            }
            Self::Table(splines) => {
                let ([phase, delay, _], _) = splines[0].near(0.0);
                Box::new(move |omega| {
                    // Past the table, β₂ and the loss stay as they were at its end.
                    let ([beta, first, second], past) = splines[mode].near(omega);
                    let further = (first.re + second.re * past / 2.0) * past;
                    beta - phase.re - delay.re * omega + further
                })
            }
        }
    }

    /// Whether the fibre has neither loss nor gain.
    pub fn is_lossless(&self) -> bool {
        let is_real = |betas: &[Complex<f64>]| betas.iter().all(|beta| beta.im == 0.0);
        match self {
            Self::Taylor(betas) => is_real(betas),
            Self::Table(splines) => splines.iter().all(|spline| is_real(&spline.values)),
        }
    }
}
