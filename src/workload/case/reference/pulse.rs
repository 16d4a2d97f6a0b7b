//! Pulse propagation in f64, straight from the equations in `docs/propagate.md`.

use std::f64::consts::TAU;

use num_complex::Complex64;

use super::fourier::Transform;
use crate::workload::case::fibre::FibreOp;

const LIGHT_SPEED: f64 = 2.997_924_58e-4;
const NONLINEAR_INDEX: f64 = 2.3e-20;
const RAMAN_TIMES: (f64, f64) = (0.0122, 0.032);
const MAX_ITERATIONS: usize = 20;

/// A row for each mode.
type Rows = Vec<Complex64>;

struct Equation<'a> {
    fibre: &'a FibreOp,
    omegas: Vec<f64>,
    /// D, for each mode and frequency.
    dispersion: Rows,
    transforms: [Transform; 2],
}

/// The field at the fibre's end, unless MPA does not converge.
pub(super) fn propagate(fibre: &FibreOp, field: Rows) -> Option<Rows> {
    let equation = Equation::new(fibre, field.len() / fibre.modes);
    let steps = fibre.config.steps as usize;
    let dz = fibre.config.length / steps as f64;
    let mut spectrum = equation.to_spectrum(field);
    match fibre.iteration() {
        None => (0..steps).for_each(|_| spectrum = equation.rk4ip(&spectrum, dz)),
        Some((planes, tolerance)) => {
            for done in (0..steps).step_by(planes) {
                spectrum = equation.mpa(&spectrum, dz, planes.min(steps - done), tolerance)?;
            }
        }
    }
    Some(equation.to_time(spectrum))
}

/// `a + factor · b`
fn plus(a: &[Complex64], factor: f64, b: &[Complex64]) -> Rows {
    a.iter().zip(b).map(|(a, b)| a + factor * b).collect()
}

impl<'a> Equation<'a> {
    fn new(fibre: &'a FibreOp, points: usize) -> Self {
        let signed = |k: usize| {
            if 2 * k < points {
                k as f64
            } else {
                k as f64 - points as f64
            }
        };
        let omegas = Vec::from_iter(
            (0..points).map(|k| TAU * signed(k) / (points as f64 * fibre.config.dt)),
        );
        let dispersion = |mode: usize, omega: f64| {
            let (mut sum, mut power) = (Complex64::ZERO, 1.0);
            for (order, betas) in fibre.betas.chunks_exact(fibre.modes).enumerate() {
                let frame = if order < 2 { betas[0].re } else { 0.0 };
                sum += (betas[mode] - frame) * power;
                power *= omega / (order + 1) as f64;
            }
            Complex64::I * sum
        };
        Self {
            dispersion: (0..fibre.modes * points)
                .map(|at| dispersion(at / points, omegas[at % points]))
                .collect(),
            transforms: [false, true].map(|inverse| Transform::new(points, inverse)),
            fibre,
            omegas,
        }
    }

    fn to_time(&self, mut rows: Rows) -> Rows {
        (rows.chunks_exact_mut(self.omegas.len())).for_each(|row| self.transforms[0].apply(row));
        rows
    }

    fn to_spectrum(&self, mut rows: Rows) -> Rows {
        (rows.chunks_exact_mut(self.omegas.len())).for_each(|row| self.transforms[1].apply(row));
        rows.iter()
            .map(|it| it / self.omegas.len() as f64)
            .collect()
    }

    /// exp(D·z) · spectrum
    fn disperse(&self, spectrum: &[Complex64], z: f64) -> Rows {
        let factor =
            |d: Complex64| Complex64::new(libm::cos(d.im), libm::sin(d.im)) * libm::exp(d.re);
        (spectrum
            .iter()
            .zip(&self.dispersion)
            .map(|(a, d)| a * factor(d * z)))
        .collect()
    }

    fn nonlinear(&self, spectrum: &[Complex64]) -> Rows {
        let (config, modes, points) = (&self.fibre.config, self.fibre.modes, self.omegas.len());
        let field = self.to_time(spectrum.to_vec());
        let mode = |index: usize| &field[index * points..][..points];
        let mut driven = vec![Complex64::ZERO; field.len()];
        for (pl, weights) in self.fibre.coupling.chunks_exact(modes * modes).enumerate() {
            let mut v = vec![Complex64::ZERO; points];
            for (mn, weight) in weights.iter().enumerate() {
                let products = mode(mn / modes).iter().zip(mode(mn % modes));
                v.iter_mut()
                    .zip(products)
                    .for_each(|(v, (m, n))| *v += weight * m * n.conj());
            }
            let (t1, t2) = RAMAN_TIMES;
            let delayed = self
                .to_spectrum(v.clone())
                .into_iter()
                .zip(&self.omegas)
                .map(|(v, &omega)| {
                    v * (t1.powi(-2) + t2.powi(-2))
                        / (Complex64::new(1.0 / t2, -omega).powi(2) + t1.powi(-2))
                });
            let (delayed, f) = (self.to_time(delayed.collect()), config.raman_fraction);
            for (t, sum) in driven[pl / modes * points..][..points]
                .iter_mut()
                .enumerate()
            {
                *sum += mode(pl % modes)[t] * ((1.0 - f) * v[t] + f * delayed[t]);
            }
        }
        let carrier = TAU * LIGHT_SPEED / config.wavelength;
        let factor = |omega: f64| {
            let steepening = if config.self_steepening {
                omega / carrier
            } else {
                0.0
            };
            Complex64::I * NONLINEAR_INDEX * carrier / LIGHT_SPEED * (1.0 + steepening)
        };
        let driven = self
            .to_spectrum(driven)
            .into_iter()
            .zip(self.omegas.iter().cycle());
        driven
            .map(|(value, &omega)| value * factor(omega))
            .collect()
    }

    fn rk4ip(&self, spectrum: &[Complex64], dz: f64) -> Rows {
        let half = |rows: &[Complex64]| self.disperse(rows, dz / 2.0);
        let middle = half(spectrum);
        let k1 = half(&self.nonlinear(spectrum));
        let k2 = self.nonlinear(&plus(&middle, dz / 2.0, &k1));
        let k3 = self.nonlinear(&plus(&middle, dz / 2.0, &k2));
        let k4 = self.nonlinear(&half(&plus(&middle, dz, &k3)));
        let slope = plus(&plus(&k1, 2.0, &k2), 2.0, &k3);
        plus(&half(&plus(&middle, dz / 6.0, &slope)), dz / 6.0, &k4)
    }

    fn mpa(&self, spectrum: &[Complex64], dz: f64, steps: usize, tolerance: f64) -> Option<Rows> {
        let points = self.omegas.len();
        let mut planes = vec![spectrum.to_vec(); steps + 1];
        for iteration in 1..=MAX_ITERATIONS {
            let slopes = planes.iter().zip(0u32..).map(|(plane, j)| {
                let z = dz * f64::from(j);
                self.disperse(&self.nonlinear(&self.disperse(plane, z)), -z)
            });
            let (slopes, before) = (Vec::from_iter(slopes), planes[steps].clone());
            for j in 1..=steps {
                planes[j] = plus(
                    &planes[j - 1],
                    dz / 2.0,
                    &plus(&slopes[j - 1], 1.0, &slopes[j]),
                );
            }
            let changes = planes[steps]
                .chunks_exact(points)
                .zip(before.chunks_exact(points))
                .map(|(new, old)| {
                    let squares: f64 = plus(new, -1.0, old).iter().map(Complex64::norm_sqr).sum();
                    let peak = new.iter().map(Complex64::norm_sqr).fold(0.0, f64::max);
                    if squares == 0.0 {
                        0.0
                    } else {
                        (squares / points as f64 / peak).sqrt()
                    }
                });
            if iteration > 1 && changes.sum::<f64>() / (self.fibre.modes as f64) < tolerance {
                return Some(self.disperse(&planes[steps], dz * steps as f64));
            }
        }
        None
    }
}
