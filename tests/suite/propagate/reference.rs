//! Both methods on the host in f64, written as the equations read, with no use of symmetry.

use std::f64::consts::TAU;

use isogpu::propagate::{Field, Method, Propagation, PropagationBuilder};
use rustfft::{FftDirection, FftPlanner};

pub type C = isogpu::Complex<f64>;

pub const LIGHT_SPEED: f64 = 2.997_924_58e-4;
pub const WAVELENGTH: f64 = 1550e-9;
/// The coupling at which γ = 1.
pub const UNIT_COUPLING: f64 = WAVELENGTH / (2.3e-20 * TAU);

#[derive(Clone)]
pub struct Problem {
    pub modes: usize,
    pub field: Vec<C>,
    pub betas: Vec<C>,
    pub coupling: Vec<f64>,
    pub dt: f64,
    pub length: f64,
    pub steps: u64,
    pub raman_fraction: f64,
    pub self_steepening: bool,
}

pub fn transform(rows: &[C], points: usize, direction: FftDirection) -> Vec<C> {
    let mut rows = rows.to_vec();
    FftPlanner::new()
        .plan_fft(points, direction)
        .process(&mut rows);
    if direction == FftDirection::Inverse {
        rows.iter_mut().for_each(|z| *z /= points as f64);
    }
    rows
}

fn product(a: &[C], b: &[C]) -> Vec<C> {
    a.iter().zip(b).map(|(a, b)| a * b).collect()
}

fn add(a: &[C], factor: f64, b: &[C]) -> Vec<C> {
    a.iter().zip(b).map(|(a, b)| a + factor * b).collect()
}

impl Problem {
    pub fn builder(&self, in_f64: bool) -> PropagationBuilder {
        let narrow = |z: &C| isogpu::Complex::new(z.re as f32, z.im as f32);
        let field = match in_f64 {
            true => Field::new(self.modes, &self.field),
            false => Field::new(
                self.modes,
                &self.field.iter().map(narrow).collect::<Vec<_>>(),
            ),
        };
        Propagation::builder(field.unwrap())
            .betas(&self.betas)
            .coupling(&self.coupling)
            .wavelength(WAVELENGTH)
            .dt(self.dt)
            .length(self.length)
            .steps(self.steps)
            .raman_fraction(self.raman_fraction)
            .self_steepening(self.self_steepening)
    }

    /// MPA has its default planes and tolerance.
    pub fn solve(&self, method: Method) -> Vec<C> {
        let mut a = transform(&self.field, self.points(), FftDirection::Inverse);
        match method {
            Method::Rk4ip => (0..self.steps).for_each(|_| a = self.rk4ip_step(&a)),
            _ => (0..self.steps)
                .step_by(10)
                .for_each(|done| a = self.mpa_round(&a, (self.steps - done).min(10))),
        }
        transform(&a, self.points(), FftDirection::Forward)
    }

    fn points(&self) -> usize {
        self.field.len() / self.modes
    }

    fn omega(&self, at: usize) -> f64 {
        let (points, k) = (self.points(), at % self.points());
        let signed = k as f64
            - if k >= points.div_ceil(2) {
                points as f64
            } else {
                0.0
            };
        TAU * signed / (points as f64 * self.dt)
    }

    /// exp(D·Δz·`steps`)·a
    fn linear(&self, steps: f64, a: &[C]) -> Vec<C> {
        let z = steps * self.length / self.steps as f64;
        let factor = |at: usize| {
            let terms = self.betas.chunks(self.modes).zip(0..).map(|(order, k)| {
                let beta = order[at / self.points()] - if k < 2 { order[0].re } else { 0.0 };
                beta * self.omega(at).powi(k) / (1..=k).map(f64::from).product::<f64>()
            });
            (C::I * z * terms.sum::<C>()).exp()
        };
        a.iter().enumerate().map(|(at, a)| a * factor(at)).collect()
    }

    /// Δz·𝒩(a)
    fn nonlinear(&self, a: &[C]) -> Vec<C> {
        let (modes, points, f) = (self.modes, self.points(), self.raman_fraction);
        let field = transform(a, points, FftDirection::Forward);
        let mut v = vec![C::ZERO; modes * modes * points];
        for (at, s) in self.coupling.iter().enumerate().filter(|(_, s)| **s != 0.0) {
            let (pl, m, n) = (at / (modes * modes), at / modes % modes, at % modes);
            for t in 0..points {
                v[pl * points + t] += s * field[m * points + t] * field[n * points + t].conj();
            }
        }
        let (tau1, tau2) = (0.0122f64, 0.032f64);
        let h = |at| {
            (tau1.powi(-2) + tau2.powi(-2))
                / ((1.0 / tau2 - C::I * self.omega(at)).powi(2) + tau1.powi(-2))
        };
        let filtered = product(
            &transform(&v, points, FftDirection::Inverse),
            &(0..v.len()).map(h).collect::<Vec<_>>(),
        );
        let delayed = transform(&filtered, points, FftDirection::Forward);
        let mut sum = vec![C::ZERO; a.len()];
        for at in 0..v.len() {
            let (p, l, t) = (at / points / modes, at / points % modes, at % points);
            sum[p * points + t] += field[l * points + t] * ((1.0 - f) * v[at] + f * delayed[at]);
        }
        let (carrier, dz) = (
            TAU * LIGHT_SPEED / WAVELENGTH,
            self.length / self.steps as f64,
        );
        let gain = |at| {
            C::I * dz / UNIT_COUPLING
                * (1.0 + f64::from(self.self_steepening) * self.omega(at) / carrier)
        };
        product(
            &transform(&sum, points, FftDirection::Inverse),
            &(0..a.len()).map(gain).collect::<Vec<_>>(),
        )
    }

    fn rk4ip_step(&self, a: &[C]) -> Vec<C> {
        let middle = self.linear(0.5, a);
        let k1 = self.linear(0.5, &self.nonlinear(a));
        let k2 = self.nonlinear(&add(&middle, 0.5, &k1));
        let k3 = self.nonlinear(&add(&middle, 0.5, &k2));
        let k4 = self.nonlinear(&self.linear(0.5, &add(&middle, 1.0, &k3)));
        let inner = add(
            &add(&middle, 1.0 / 6.0, &k1),
            1.0 / 3.0,
            &add(&k2, 1.0, &k3),
        );
        add(&self.linear(0.5, &inner), 1.0 / 6.0, &k4)
    }

    fn mpa_round(&self, a: &[C], planes: u64) -> Vec<C> {
        let (last, points) = (planes as usize, self.points());
        let mut psi = vec![a.to_vec(); last + 1];
        for iteration in 1..=20 {
            let term = |j: usize| {
                self.linear(
                    -(j as f64),
                    &self.nonlinear(&self.linear(j as f64, &psi[j])),
                )
            };
            let u: Vec<_> = (0..=last).map(term).collect();
            let before = psi[last].clone();
            for j in 1..=last {
                psi[j] = add(&psi[j - 1], 0.5, &add(&u[j - 1], 1.0, &u[j]));
            }
            let change = add(&psi[last], -1.0, &before);
            let modes = change.chunks(points).zip(psi[last].chunks(points));
            let changes = modes.map(|(change, new)| {
                let rms = (change.iter().map(C::norm_sqr).sum::<f64>() / points as f64).sqrt();
                rms / new
                    .iter()
                    .map(|z| z.norm())
                    .fold(f64::MIN_POSITIVE, f64::max)
            });
            if iteration >= 2 && changes.sum::<f64>() / (self.modes as f64) < 5e-4 {
                return self.linear(planes as f64, &psi[last]);
            }
        }
        panic!("the reference did not converge");
    }
}
