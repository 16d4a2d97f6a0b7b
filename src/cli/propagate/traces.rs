//! Power against time and against wavelength, reduced to what a plot can show.

use std::ops::Range;

use rustfft::FftPlanner;

use crate::Complex;
use crate::propagate::{Field, Propagation};

/// In nm/ps.
const LIGHT_SPEED: f64 = 299_792.458;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Domain {
    Time,
    Wavelength,
}

/// The horizontal axis of a plot.
pub(super) struct Axis {
    pub domain: Domain,
    points: usize,
    /// Each sample's place in ps or nm, ascending, and its index.
    samples: Vec<(f64, usize)>,
    pub range: Range<f64>,
}

impl Axis {
    /// Cropped to where one of `planes` is within 40 dB of its own peak.
    pub fn new(domain: Domain, job: &Propagation, field: &Field, planes: &[usize]) -> Self {
        let (points, carrier) = (field.points(), LIGHT_SPEED / (job.wavelength() * 1e9));
        let offset = |at: usize| at as f64 - (points / 2) as f64;
        let samples = match domain {
            Domain::Time => (0..points).map(|at| (offset(at) * job.dt(), at)).collect(),
            Domain::Wavelength => (0..points)
                .rev()
                .map(|at| {
                    (
                        carrier + offset(at) / (points as f64 * job.dt()),
                        (at + points.div_ceil(2)) % points,
                    )
                })
                // Towards zero frequency, a few samples would take up the whole axis.
                .filter(|&(frequency, _)| frequency > carrier / 5.0)
                .map(|(frequency, at)| (LIGHT_SPEED / frequency, at))
                .collect(),
        };
        let mut axis = Self {
            domain,
            points,
            samples,
            range: f64::MAX..f64::MIN,
        };
        for plane in planes
            .iter()
            .map(|&plane| field.plane(plane))
            .chain([job.input().plane(0)])
        {
            let modes = axis.powers(plane.unwrap_or_default());
            let floor = 1e-4 * peak(&modes);
            for mode in &modes {
                for (&(place, _), _) in axis
                    .samples
                    .iter()
                    .zip(mode)
                    .filter(|(_, power)| **power >= floor)
                {
                    axis.range = axis.range.start.min(place)..axis.range.end.max(place);
                }
            }
        }
        let Range { start, end } = axis.range;
        let [first, last] = [0, axis.samples.len() - 1].map(|at| axis.samples[at].0);
        let margin = 0.1 * (end - start);
        axis.range = match start < end {
            true => (start - margin).max(first)..(end + margin).min(last),
            false => start - 1.0..start + 1.0,
        };
        axis
    }

    /// For each mode, the power at each of the axis's samples.
    pub fn powers(&self, mut plane: Vec<Complex<f64>>) -> Vec<Vec<f64>> {
        if self.domain == Domain::Wavelength {
            FftPlanner::new()
                .plan_fft_inverse(self.points)
                .process(&mut plane);
        }
        let along = |mode: &[Complex<f64>]| {
            self.samples
                .iter()
                .map(|&(_, at)| mode[at].norm_sqr())
                .collect()
        };
        plane.chunks(self.points).map(along).collect()
    }

    /// The power in each of `count` equal columns: the most that falls in it, so that no narrow peak is
    /// lost, or where samples are sparser than columns, a straight line between them.
    pub fn columns(&self, powers: &[f64], count: usize) -> Vec<f64> {
        let after = |column: usize| {
            self.samples
                .partition_point(|it| it.0 < self.place(column as f64, count))
        };
        let column = |column: usize| match (after(column), after(column + 1)) {
            (start, end) if start < end => powers[start..end].iter().copied().fold(0.0, f64::max),
            (next, _) if next == 0 || next == powers.len() => 0.0,
            (next, _) => {
                let (left, right) = (self.samples[next - 1].0, self.samples[next].0);
                let part = (self.place(column as f64 + 0.5, count) - left) / (right - left);
                powers[next - 1] * (1.0 - part) + powers[next] * part
            }
        };
        (0..count).map(column).collect()
    }

    pub fn place(&self, column: f64, count: usize) -> f64 {
        self.range.start + (self.range.end - self.range.start) * column / count as f64
    }
}

pub(super) fn peak(rows: &[Vec<f64>]) -> f64 {
    rows.iter().flatten().copied().fold(0.0, f64::max)
}
