//! RK4IP with a step that follows a tolerance, by step doubling.
//!
//! A stretch of fibre is crossed twice from the same field: in up to eight coarse steps, and in twice
//! as many fine ones. The method is of fourth order, so the fine result is off by a fifteenth of the
//! difference. It is kept if that is within the stretch's share of the tolerance, and else the steps
//! are halved. Steps are the model's over a power of two, so they land on every save, and a few tables
//! of propagators serve them all.
//!
//! An error grows or cancels further along the fibre, which no single stretch can see. So a companion
//! field takes the coarse steps all the way, and its distance from the result estimates the whole error.

use std::collections::BTreeMap;

use bytemuck::{Pod, Zeroable};

use super::super::builder::MAX_STEPS;
use super::super::model::Model;
use super::coupling::Coupling;
use super::kernels::{Float, Kernels};
use super::measure::Gauge;
use super::rk4ip::{Rk4ip, Tables};
use super::{Failure, Piece, Stepper};
use crate::{Buffer, Complex, Result};

/// The coarse steps in a stretch.
const STRETCH: u64 = 8;
/// The difference between a coarse and a fine result, over the fine one's error.
const RICHARDSON: f64 = 15.0;
/// The part of the tolerance that the stretches share. The rest is room for errors to grow.
const SHARED: f64 = 0.25;
/// Doubling the step multiplies the error in each metre by 16. The rest is a margin.
const ROOM_TO_DOUBLE: f64 = 24.0;
/// After a stretch has failed, so many must pass before the step is doubled.
const PATIENCE: u32 = 4;

/// What decides the next step. It is part of a checkpoint.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(in super::super) struct Control {
    /// The fine steps that were kept.
    pub steps: u64,
    /// A coarse step is the model's over 2 to this power.
    level: u32,
    /// The stretches to go before the step may be doubled.
    wait: u32,
}

impl Control {
    /// Whether a run can be in this state at `position`.
    pub fn is_possible(self, model: &Model, position: u64) -> bool {
        let coarse = model.ticks().checked_shr(self.level).unwrap_or(0);
        coarse > 0 && position.is_multiple_of(coarse) && self.steps <= 2 * MAX_STEPS
    }
}

pub(super) struct Adaptive<'a, T> {
    kernels: Kernels<'a, T>,
    tolerance: f64,
    control: Control,
    method: Rk4ip<T>,
    gauge: Gauge<T>,
    /// Those of the levels near the present one.
    tables: BTreeMap<u32, Tables<T>>,
    spectrum: Buffer<Complex<T>>,
    coarse: Buffer<Complex<T>>,
    companion: Buffer<Complex<T>>,
}

impl<'a, T: Float> Adaptive<'a, T> {
    pub fn new(
        kernels: Kernels<'a, T>,
        coupling: &Coupling,
        spectrum: Buffer<Complex<T>>,
        tolerance: f64,
        control: Control,
    ) -> Result<Self> {
        let copy = || -> Result<_> {
            let mut copy = kernels.gpu.alloc(spectrum.len())?;
            copy.copy_from(&spectrum)?;
            Ok(copy)
        };
        Ok(Self {
            tolerance,
            control,
            method: Rk4ip::new(&kernels, coupling, copy()?)?,
            gauge: Gauge::new(&kernels)?,
            tables: BTreeMap::new(),
            coarse: copy()?,
            companion: copy()?,
            spectrum,
            kernels,
        })
    }

    fn use_level(&mut self, level: u32) -> Result<()> {
        if !self.tables.contains_key(&level) {
            self.tables.retain(|&other, _| other.abs_diff(level) <= 2);
            let part = 0.5f64.powi(level as i32);
            let tables = self.method.tables(&self.kernels, part)?;
            self.tables.insert(level, tables);
        }
        self.method.use_tables(&self.tables[&level])
    }

    /// Crosses a stretch of `count` coarse steps both ways, and returns the relative difference. The
    /// method is left with the fine result.
    fn try_stretch(&mut self, count: u64) -> Result<f64> {
        self.use_level(self.control.level)?;
        self.method.restart(&self.spectrum)?;
        self.method.queue(count)?;
        self.coarse.copy_from(self.method.spectrum()?)?;

        self.use_level(self.control.level + 1)?;
        self.method.restart(&self.spectrum)?;
        self.method.queue(2 * count)?;
        self.gauge.difference(self.method.spectrum()?, &self.coarse)
    }

    fn keep_stretch(&mut self, count: u64) -> Result<()> {
        self.spectrum.copy_from(self.method.spectrum()?)?;
        self.control.steps += 2 * count;

        self.use_level(self.control.level)?;
        self.method.restart(&self.companion)?;
        self.method.queue(count)?;
        self.companion.copy_from(self.method.spectrum()?)
    }
}

impl<T: Float> Stepper<T> for Adaptive<'_, T> {
    /// A round is one try at a stretch.
    fn advance(&mut self, most: Piece) -> Result<Result<Piece, Failure>> {
        let (model, mut done) = (self.kernels.model, Piece::default());
        while done.ticks < most.ticks && done.rounds < most.rounds {
            done.rounds += 1;
            // The odd steps come first, so what is left can always be crossed in steps twice as long.
            let step = model.ticks() >> self.control.level;
            let count = ((most.ticks - done.ticks) / step - 1) % STRETCH + 1;
            let share = SHARED * self.tolerance * (count * step) as f64 / model.end() as f64;
            let (allowed, difference) = (RICHARDSON * share, self.try_stretch(count)?);

            if difference <= allowed.max(T::NOISE) {
                self.keep_stretch(count)?;
                done.ticks += count * step;
                // Under the noise, only a try can tell whether a longer step would do.
                let has_room = difference < T::NOISE.max(allowed / ROOM_TO_DOUBLE);
                match self.control.wait.checked_sub(1) {
                    Some(wait) => self.control.wait = wait,
                    None if has_room => self.control.level = self.control.level.saturating_sub(1),
                    None => {}
                }
                continue;
            }
            self.control.level += 1;
            self.control.wait = PATIENCE;
            if model.steps << (self.control.level + 1) > MAX_STEPS {
                return Ok(Err(Failure::StepTooShort { ticks: done.ticks }));
            }
        }
        Ok(Ok(done))
    }

    fn spectrum(&mut self) -> Result<&Buffer<Complex<T>>> {
        Ok(&self.spectrum)
    }

    fn companion(&mut self) -> Option<&mut Buffer<Complex<T>>> {
        Some(&mut self.companion)
    }

    fn control(&self) -> Control {
        self.control
    }

    fn error_estimate(&mut self) -> Result<Option<f64>> {
        let truncation = self.gauge.difference(&self.spectrum, &self.companion)? / RICHARDSON;
        let rounding = T::EPSILON * (self.control.steps as f64).sqrt();
        // A companion that blew up gives NaN, which `min` passes over.
        Ok(Some((truncation + rounding).min(1.0)))
    }
}
