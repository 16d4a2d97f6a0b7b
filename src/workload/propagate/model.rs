//! The equation's parameters, and the tables that follow from them, all in f64.

use std::f64::consts::TAU;
use std::fmt;

use super::dispersion::Dispersion;
use super::{Field, Method, Warning};
use crate::io::try_collect;
use crate::{Complex, Result};

/// In m/ps.
pub(super) const LIGHT_SPEED: f64 = 2.997_924_58e-4;
/// Silica's nonlinear index, in m²/W.
const N2: f64 = 2.3e-20;
/// The period over 2π, and the decay time, of silica's Raman response, in ps.
const RAMAN_TIMES: [f64; 2] = [0.0122, 0.032];
/// Positions are whole numbers of these parts of a step, where steps are halved to meet a tolerance.
const TICKS: u64 = 1 << 30;

pub(super) struct Model {
    pub field: Field,
    pub betas: Dispersion,
    /// (modes, modes, modes, modes), or empty for zeros.
    pub coupling: Vec<f64>,
    pub wavelength: f64,
    pub dt: f64,
    pub length: f64,
    /// A multiple of `saves`. With a tolerance, these are halved as often as need be.
    pub steps: u64,
    pub step_tolerance: Option<f64>,
    pub raman_fraction: f64,
    pub self_steepening: bool,
    pub method: Method,
    pub planes: usize,
    pub tolerance: f64,
    pub saves: Option<usize>,
    /// That the step is too long, if it is.
    pub warning: Option<Warning>,
}

/// n₂ω₀/c, which turns a coupling in 1/m² into γ in 1/(W·m).
pub(super) fn kerr_factor(wavelength: f64) -> f64 {
    N2 * TAU / wavelength
}

impl Model {
    pub fn modes(&self) -> usize {
        self.field.modes()
    }

    pub fn points(&self) -> usize {
        self.field.points()
    }

    /// The samples in one plane.
    pub fn plane_len(&self) -> usize {
        self.modes() * self.points()
    }

    /// How far the pulse has come after `steps`.
    pub fn distance(&self, steps: u64) -> f64 {
        self.length * (steps as f64 / self.steps as f64)
    }

    /// The ticks in a step.
    pub fn ticks(&self) -> u64 {
        self.step_tolerance.map_or(1, |_| TICKS)
    }

    /// The position of the fibre's end, in ticks.
    pub fn end(&self) -> u64 {
        self.steps * self.ticks()
    }

    /// A position in m.
    pub fn distance_at(&self, position: u64) -> f64 {
        self.length * (position as f64 / self.end() as f64)
    }

    pub fn output_shape(&self) -> Vec<usize> {
        let planes = self.saves.map(|saves| saves + 1);
        [planes.as_slice(), self.field.shape()].concat()
    }

    /// ω₀
    pub fn carrier(&self) -> f64 {
        TAU * LIGHT_SPEED / self.wavelength
    }

    /// Ω of each point of a spectrum, in the order of `numpy.fft.fftfreq`.
    pub fn frequencies(&self) -> impl Iterator<Item = f64> + use<> {
        let points = self.points();
        let spacing = TAU / (points as f64 * self.dt);
        (0..points).map(move |k| match 2 * k < points {
            true => k as f64 * spacing,
            false => (points - k) as f64 * -spacing,
        })
    }

    /// exp(D·Δz·`steps`), as (modes, points).
    pub fn propagators(&self, steps: f64) -> impl Iterator<Item = Complex<f64>> {
        let (modes, distance) = (self.modes(), self.distance(1) * steps);
        (0..modes).flat_map(move |mode| {
            let beta = self.betas.of_mode(mode, modes);
            (self.frequencies())
                .map(move |omega| (Complex::<f64>::I * beta(omega) * distance).exp())
        })
    }

    /// 1 + s·Ω/ω₀
    pub fn steepening(&self) -> impl Iterator<Item = f64> {
        let slope = f64::from(self.self_steepening) / self.carrier();
        self.frequencies().map(move |omega| 1.0 + slope * omega)
    }

    /// 1 − f + f·H(Ω): the whole response of the glass, unless it is instant.
    pub fn response(&self) -> Result<Option<Vec<Complex<f64>>>> {
        let (fraction, [resonance, damping]) = (self.raman_fraction, RAMAN_TIMES.map(f64::recip));
        let at = |omega: f64| {
            let raman = (resonance.powi(2) + damping.powi(2))
                / (Complex::new(damping, -omega).powi(2) + resonance.powi(2));
            1.0 - fraction + fraction * raman
        };
        let table = || try_collect(self.points(), self.frequencies().map(at));
        (fraction > 0.0).then(table).transpose()
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            field,
            length,
            steps,
            method,
            ..
        } = self;
        write!(
            f,
            "{field:?} over {length} m, in {steps} steps of {method:?}"
        )
    }
}
