//! Measures a field where it is, and brings back only a few sums.

use super::kernels::{Float, Kernels, source};
use crate::{Buffer, Complex, Kernel, Result};

/// The edge of a window is this part of it, at each end.
const EDGE_DIVISOR: usize = 20;
const POINTS_IN_A_PART: usize = 1024;

pub(in super::super) struct Reading {
    /// The parts of the energy at the edges of the time and the frequency window.
    pub edges: [f64; 2],
    /// Of each mode over the window, in W.
    pub mean_powers: Vec<f64>,
}

pub(super) struct Gauge<T> {
    change: Kernel,
    difference: Kernel,
    edges: Kernel,
    points: usize,
    workgroups: [usize; 2],
    parts: Buffer<T>,
}

impl<T: Float> Gauge<T> {
    pub fn new(kernels: &Kernels<T>) -> Result<Self> {
        let [points, modes] = kernels.plane_threads();
        let parts = points.div_ceil(POINTS_IN_A_PART).min(256);
        let constants = [("PARTS", parts), ("EDGE", points / EDGE_DIVISOR)];
        let build = |entry| kernels.build(&source!("measure.wgsl"), entry, &constants);
        Ok(Self {
            change: build("change")?,
            difference: build("difference")?,
            edges: build("edges")?,
            points,
            workgroups: [parts, modes],
            parts: kernels.gpu.alloc(4 * parts * modes)?,
        })
    }

    /// The mean over modes of RMS(`spectrum` − `previous`) / max|`spectrum`|, to which an empty mode
    /// adds nothing. `previous` is then made equal to `spectrum`.
    pub fn change(
        &mut self,
        spectrum: &Buffer<Complex<T>>,
        previous: &mut Buffer<Complex<T>>,
    ) -> Result<f64> {
        (self.change.call())
            .bind("spectrum", spectrum)
            .bind_mut("previous", previous)
            .bind_mut("parts", &mut self.parts)
            .workgroups(self.workgroups)
            .launch()?;
        let modes = self.read_modes()?;
        let changes =
            modes.iter().map(
                |&[squares, _, _, peak]| match squares.is_finite() && peak == 0.0 {
                    true => 0.0,
                    false => (squares / self.points as f64 / peak).sqrt(),
                },
            );
        Ok(changes.sum::<f64>() / modes.len() as f64)
    }

    /// The norm of `spectrum` − `other`, over that of `spectrum`. It is NaN if either is not finite.
    pub fn difference(
        &mut self,
        spectrum: &Buffer<Complex<T>>,
        other: &Buffer<Complex<T>>,
    ) -> Result<f64> {
        (self.difference.call())
            .bind("spectrum", spectrum)
            .bind("field", other)
            .bind_mut("parts", &mut self.parts)
            .workgroups(self.workgroups)
            .launch()?;
        let [all, apart, ..] = self.read_modes()?.into_iter().fold([0.0; 4], join);
        Ok(match (all + apart).is_finite() {
            true => (apart / all.max(f64::MIN_POSITIVE)).sqrt(),
            false => f64::NAN,
        })
    }

    /// None if the field is not finite.
    pub fn inspect(
        &mut self,
        spectrum: &Buffer<Complex<T>>,
        field: &Buffer<Complex<T>>,
    ) -> Result<Option<Reading>> {
        (self.edges.call())
            .bind("spectrum", spectrum)
            .bind("field", field)
            .bind_mut("parts", &mut self.parts)
            .workgroups(self.workgroups)
            .launch()?;
        let modes = self.read_modes()?;
        let [all, time, frequency, _] = modes.iter().copied().fold([0.0; 4], join);
        Ok(all.is_finite().then(|| Reading {
            edges: [time, frequency].map(|edge| edge / all.max(f64::MIN_POSITIVE)),
            mean_powers: modes.iter().map(|sums| sums[0]).collect(),
        }))
    }

    fn read_modes(&self) -> Result<Vec<[f64; 4]>> {
        let parts = self.parts.download()?;
        let modes = parts.as_chunks::<4>().0.chunks(self.workgroups[0]);
        let total = |mode: &[[T; 4]]| {
            mode.iter()
                .map(|part| part.map(T::into))
                .fold([0.0; 4], join)
        };
        Ok(modes.map(total).collect())
    }
}

fn join(a: [f64; 4], b: [f64; 4]) -> [f64; 4] {
    [a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3].max(b[3])]
}
