//! Stochastic arithmetic: how far results move when a run takes the liberties that any device may.
//!
//! The method is Vignes's, as in CADNA and Verrou. Each scalar has a spread of its own, so none is excused by another.

use std::sync::Arc;

use rayon::prelude::*;

use crate::backend::cpu::exec::Settings;
use crate::io::{Array, DType, Scalar};
use crate::shader::variation::{Shares, Variation};

/// Runs are added this many at a time, until the difference is explained.
pub(super) const RUNS_AT_A_TIME: u32 = 4;
pub(super) const MAX_RUNS: u32 = 32;
/// A spread is the widest move that was seen, times 2 to this power.
const MARGIN_EXPONENT: u16 = 2;

/// A spread is stored as the top 16 bits of an `f64`, rounded up. These are for its exponent's unit, and infinity.
const OCTAVE: u16 = 16;
const INFINITE: u16 = 0x7ff0;
const OCTAVES: usize = 1 + (INFINITE / OCTAVE) as usize;

pub(super) fn decode(stored: u16) -> f64 {
    f64::from_bits(u64::from(stored.min(INFINITE)) << 48)
}

fn encode(distance: f64) -> u16 {
    distance.to_bits().div_ceil(1 << 48) as u16
}

/// How the CPU backend makes run number `seed`, for devices whose functions have these `errors`.
pub(super) fn settings(seed: u32, errors: Shares) -> Settings {
    Settings {
        flush_subnormals: seed % 4 == 2,
        variation: Some(Variation {
            seed,
            rounding: true,
            regrouping: seed >= 2,
            order: true,
            errors: errors.map(|share| share.min(1.0)),
            shortcut: None,
        }),
        ..Settings::default()
    }
}

/// One scalar, or one part of a complex number.
pub(super) fn scalar_at(array: &Array, index: usize) -> Option<Scalar> {
    let dtype = array.dtype().real();
    let bytes = array.bytes().get(index * dtype.size()..)?;
    Some(Scalar::load(dtype, bytes.get(..dtype.size())?))
}

pub(super) fn real(scalar: Scalar) -> f64 {
    match scalar {
        Scalar::Integer(value) => value as f64,
        Scalar::Real(value) | Scalar::Complex(value, _) => value,
    }
}

/// Two NaNs are no distance apart, and one is infinitely far from any number.
pub(super) fn distance(a: f64, b: f64) -> f64 {
    match (a.is_nan(), b.is_nan()) {
        (false, false) if a != b => (a - b).abs(),
        (one, other) if one != other => f64::INFINITY,
        _ => 0.0,
    }
}

/// How far each scalar of an array has moved, over some runs.
pub(super) struct Spread {
    plain: Arc<Array>,
    widest: Vec<u16>,
}

impl Spread {
    /// `plain` is from a run that varied nothing.
    pub fn new(plain: Arc<Array>) -> Self {
        let widest = vec![0; plain.bytes().len() / plain.dtype().real().size()];
        Self { plain, widest }
    }

    pub fn add(&mut self, varied: &Array) {
        let plain = &*self.plain;
        let scalars = self.widest.par_iter_mut().enumerate();
        scalars.with_min_len(1 << 14).for_each(|(index, widest)| {
            let [a, b] = [plain, varied].map(|it| scalar_at(it, index).map_or(f64::NAN, real));
            *widest = encode(distance(a, b)).max(*widest);
        });
    }

    /// For a [`Criterion`](crate::workload::tolerance::Criterion). A `doubled` one makes up for having few runs.
    pub fn allowance(&self, doubled: bool) -> Option<Arc<Array>> {
        let margin = (MARGIN_EXPONENT + u16::from(doubled)) * OCTAVE;
        let widened = self.widest.iter().map(|&it| match it {
            0 => 0,
            _ => (it + margin).min(INFINITE),
        });
        stored(&Vec::from_iter(widened))
    }
}

fn stored(spreads: &[u16]) -> Option<Arc<Array>> {
    let array = Array::from_bytes(DType::U16, &[spreads.len()], bytemuck::cast_slice(spreads));
    array.ok().map(Arc::new)
}

/// Nothing, unless it has `scalars` spreads.
pub(super) fn as_slice(array: &Array, scalars: usize) -> Option<&[u16]> {
    let fits = array.dtype() == DType::U16 && array.len() == scalars;
    fits.then(|| bytemuck::cast_slice(array.bytes()))
}

/// The wider of each pair of spreads.
pub(super) fn widest(a: &Arc<Array>, b: &Arc<Array>) -> Option<Arc<Array>> {
    if Arc::ptr_eq(a, b) {
        return Some(Arc::clone(a));
    }
    let pairs = as_slice(a, a.len())?.iter().zip(as_slice(b, a.len())?);
    stored(&Vec::from_iter(pairs.map(|(a, b)| *a.max(b))))
}

/// Says when a spread has grown so wide that a value means nothing.
///
/// Among a million sums a few cancel to nearly nothing, and are no less accurate than the rest. So a scalar whose
/// spread covers its first digit still counts as sound if scalars like it, that do have digits, are as uncertain.
pub(super) struct Digits {
    /// For each kind of scalar and each octave, how many that have good digits have their spread in it.
    counts: Vec<[u32; OCTAVES]>,
}

impl Digits {
    /// Takes each scalar's kind, magnitude and spread.
    pub fn new(kinds: usize, scalars: impl Iterator<Item = (usize, f64, u16)>) -> Self {
        let mut counts = vec![[0u32; OCTAVES]; kinds];
        for (kind, size, spread) in scalars {
            if (1..INFINITE).contains(&spread) && decode(spread) <= size / 32.0 {
                let count = &mut counts[kind][usize::from(spread / OCTAVE)];
                *count = count.saturating_add(1);
            }
        }
        // From here on, how many have it in that octave or above.
        for counts in &mut counts {
            for octave in (1..counts.len()).rev() {
                counts[octave - 1] = counts[octave - 1].saturating_add(counts[octave]);
            }
        }
        Self { counts }
    }

    pub fn are_lost(&self, kind: usize, size: f64, spread: u16) -> bool {
        let counts = &self.counts[kind];
        let from = |octave: usize| counts.get(octave).copied().unwrap_or(0);
        let octave = usize::from(spread / OCTAVE);
        let has_peers = from(octave.saturating_sub(2)) > from(octave + 6);
        let is_below_most = from(octave) > from(0) / 2;
        spread >= INFINITE || decode(spread) > size / 10.0 && !has_peers && !is_below_most
    }
}
