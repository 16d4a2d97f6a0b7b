//! Measures how far one array is from another, in place and on every core.

use half::f16;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use crate::io::{Array, DType, Scalar};
use crate::workload::tolerance::Tolerance;

const WORST_SHOWN: usize = 4;
/// The parts of an array whose errors a plot shows.
const BINS: usize = 64;
const MEDIAN_SAMPLES: usize = 1021;

/// One element that is out of tolerance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mismatch {
    /// In C order.
    pub index: u64,
    pub got: String,
    pub expected: String,
    /// For integers, the plain difference. The largest value means that only one is NaN.
    pub ulps: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Difference {
    pub agrees: bool,
    pub elements: u64,
    /// Elements whose bits differ.
    pub unequal: u64,
    /// Elements that are out of tolerance. Under a relative one, those with more than an even share of it.
    pub outside: u64,
    pub max_ulps: u64,
    /// Of floats, leaving out those that are not finite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relative_l2: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub worst: Vec<Mismatch>,
    /// The largest absolute error in each of some equal parts of the array.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub profile: Vec<f32>,
}

/// A scalar, or a part of a complex number.
trait Lane: bytemuck::Pod + Sync {
    /// The spacing of values at 1.
    const EPSILON: f64 = 0.0;
    /// Neighbouring values have neighbouring ranks.
    fn rank(self) -> i128;
    fn value(self) -> f64;
}

macro_rules! integer_lanes {
    ($($type:ty),*) => {$(
        impl Lane for $type {
            fn rank(self) -> i128 {
                self.into()
            }
            fn value(self) -> f64 {
                self as f64
            }
        }
    )*};
}
integer_lanes!(u8, i8, u16, i16, u32, i32, u64, i64);

macro_rules! float_lanes {
    ($($type:ty: $epsilon:expr),*) => {$(
        impl Lane for $type {
            const EPSILON: f64 = $epsilon;
            fn rank(self) -> i128 {
                let magnitude = i128::from(self.to_bits() << 1 >> 1);
                if self.is_sign_negative() { -magnitude } else { magnitude }
            }
            fn value(self) -> f64 {
                self.into()
            }
        }
    )*};
}
float_lanes!(f16: 1.0 / 1024.0, f32: f32::EPSILON as f64, f64: f64::EPSILON);

impl Difference {
    /// Arrays of different types or lengths differ in every element.
    pub fn between(got: &Array, expected: &Array, tolerance: Tolerance) -> Self {
        let elements = got.len().max(expected.len()) as u64;
        let alike = |is_alike: bool| Self {
            agrees: is_alike,
            elements,
            unequal: if is_alike { 0 } else { elements },
            outside: if is_alike { 0 } else { elements },
            ..Self::default()
        };
        if (got.dtype(), got.len()) != (expected.dtype(), expected.len()) {
            return alike(false);
        }
        if got.bytes() == expected.bytes() {
            return alike(true);
        }
        let measure = match got.dtype().real() {
            DType::I8 => measure::<i8>,
            DType::U16 => measure::<u16>,
            DType::I16 => measure::<i16>,
            DType::U32 => measure::<u32>,
            DType::I32 => measure::<i32>,
            DType::U64 => measure::<u64>,
            DType::I64 => measure::<i64>,
            DType::F16 => measure::<f16>,
            DType::F32 => measure::<f32>,
            DType::F64 => measure::<f64>,
            _ => measure::<u8>,
        };
        match got.dtype().is_integer() {
            true => measure(got, expected, Tolerance::default()),
            false => measure(got, expected, tolerance),
        }
    }

    /// A line that sums up, and then one for each of the worst elements.
    pub fn lines(&self, tolerance: Tolerance) -> Vec<String> {
        let measured =
            (self.relative_l2.map(|it| format!("relative L2 {it:.1e}; "))).unwrap_or_default();
        let summary = format!(
            "{} of {} elements differ ({measured}tolerance: {tolerance})",
            self.outside, self.elements
        );
        let worst = self.worst.iter().map(|it| {
            let apart = match (self.relative_l2, it.ulps) {
                (None, _) | (_, u64::MAX) => String::new(),
                (_, 0) => " (other bits)".to_owned(),
                (_, ulps) => format!(" ({ulps} ULPs)"),
            };
            format!("  [{}] {} against {}{apart}", it.index, it.got, it.expected)
        });
        std::iter::once(summary).chain(worst).collect()
    }
}

/// What one part of the array contributes.
#[derive(Default)]
struct Tally {
    unequal: u64,
    outside: u64,
    max_ulps: u64,
    max_error: f64,
    squared_error: f64,
    /// An infinity or a NaN is on one side only, which no norm would show.
    has_stray_special: bool,
    /// Each one's error, index and ULPs, the worst first.
    worst: Vec<(f64, usize, u64)>,
}

impl Tally {
    fn consider(&mut self, error: f64, index: usize, ulps: u64) {
        if self.worst.len() < WORST_SHOWN || self.worst[WORST_SHOWN - 1].0 < error {
            let at = self.worst.partition_point(|it| it.0 >= error);
            self.worst.insert(at, (error, index, ulps));
            self.worst.truncate(WORST_SHOWN);
        }
    }
}

/// A tolerance, in terms of one array's magnitudes.
struct Bounds {
    is_exact: bool,
    ulps: Option<u64>,
    absolute: f64,
    /// Brings values near 1, so that squares of f64 neither overflow nor vanish.
    scale: f64,
    /// The scaled L2 norm of the expected values.
    norm: f64,
    /// An element's even share of the relative tolerance.
    share: f64,
}

impl Bounds {
    fn new<T: Lane>(expected: &[T], tolerance: Tolerance) -> Self {
        let magnitude = |lane: &T| {
            Some(lane.value().abs())
                .filter(|it| it.is_finite())
                .unwrap_or(0.0)
        };
        let parts = || expected.par_chunks(expected.len().div_ceil(BINS));
        let largest = parts().map(|part| part.iter().map(magnitude).fold(0.0, f64::max));
        let largest = largest.reduce(|| 0.0, f64::max);
        let scale = if largest > 0.0 {
            1.0 / largest.clamp(1e-300, 1e300)
        } else {
            1.0
        };
        let squares =
            parts().map(|part| part.iter().map(|it| (magnitude(it) * scale).powi(2)).sum());
        // Summed in order, so that the result does not depend on the number of cores.
        let norm = squares.collect::<Vec<f64>>().iter().sum::<f64>().sqrt();

        let stride = (expected.len() / MEDIAN_SAMPLES) | 1;
        let mut samples = Vec::from_iter(expected.iter().step_by(stride).map(magnitude));
        samples.sort_by(f64::total_cmp);
        let median = samples[(samples.len() - 1) / 2];
        let scaled = tolerance.scaled_ulps.unwrap_or(0) as f64 * T::EPSILON * median;
        Self {
            is_exact: tolerance.is_exact(),
            ulps: tolerance.ulps.max(tolerance.scaled_ulps),
            absolute: tolerance.absolute.unwrap_or(0.0).max(scaled),
            share: tolerance.relative.unwrap_or(0.0) * norm
                / (expected.len() as f64).sqrt()
                / scale,
            scale,
            norm,
        }
    }

    fn tally<T: Lane>(&self, got: &[T], expected: &[T], lanes: usize, first: usize) -> Tally {
        let mut tally = Tally::default();
        let elements = got.chunks_exact(lanes).zip(expected.chunks_exact(lanes));
        for (index, (got, expected)) in (first..).zip(elements) {
            let (mut is_unequal, mut is_outside, mut most_ulps, mut worst) =
                (false, false, 0, 0f64);
            for (a, b) in got.iter().zip(expected) {
                if bytemuck::bytes_of(a) == bytemuck::bytes_of(b) {
                    continue;
                }
                let (x, y) = (a.value(), b.value());
                let apart = a.rank().abs_diff(b.rank()) as u64;
                let (ulps, error) = match (x.is_nan(), y.is_nan()) {
                    (false, false) => (apart, (x - y).abs()),
                    (true, true) => (0, 0.0),
                    _ => (u64::MAX, f64::INFINITY),
                };
                if error.is_finite() {
                    tally.squared_error += (error * self.scale).powi(2);
                } else {
                    tally.has_stray_special = true;
                }
                let is_close = error <= self.absolute.max(self.share)
                    || error.is_finite() && self.ulps.is_some_and(|most| ulps <= most);
                is_unequal = true;
                is_outside |= self.is_exact || !is_close;
                (most_ulps, worst) = (most_ulps.max(ulps), worst.max(error));
            }
            tally.unequal += u64::from(is_unequal);
            tally.max_ulps = tally.max_ulps.max(most_ulps);
            tally.max_error = tally.max_error.max(worst);
            if is_outside {
                tally.outside += 1;
                tally.consider(worst, index, most_ulps);
            }
        }
        tally
    }
}

fn measure<T: Lane>(got: &Array, expected: &Array, tolerance: Tolerance) -> Difference {
    let dtype = got.dtype();
    let lanes = dtype.size() / size_of::<T>();
    let [ours, theirs] = [got, expected].map(|it| bytemuck::cast_slice::<u8, T>(it.bytes()));
    let bounds = Bounds::new(theirs, tolerance);
    let bin = got.len().div_ceil(BINS);
    let parts = ours
        .par_chunks(bin * lanes)
        .zip(theirs.par_chunks(bin * lanes));
    let tallies: Vec<Tally> = (parts.enumerate())
        .map(|(at, (ours, theirs))| bounds.tally(ours, theirs, lanes, at * bin))
        .collect();

    let mut all = Tally::default();
    for tally in &tallies {
        all.unequal += tally.unequal;
        all.outside += tally.outside;
        all.max_ulps = all.max_ulps.max(tally.max_ulps);
        all.squared_error += tally.squared_error;
        all.has_stray_special |= tally.has_stray_special;
        (tally.worst.iter()).for_each(|&(error, index, ulps)| all.consider(error, index, ulps));
    }
    let relative = match all.squared_error {
        0.0 => 0.0,
        squared => (squared.sqrt() / bounds.norm).min(f64::MAX),
    };
    let agrees = all.outside == 0
        || !all.has_stray_special && tolerance.relative.is_some_and(|most| relative <= most);
    let show = |array: &Array, index: usize| {
        spell(
            dtype,
            Scalar::load(
                dtype,
                &array.bytes()[index * dtype.size()..][..dtype.size()],
            ),
        )
    };
    let worst = all.worst.iter().map(|&(_, index, ulps)| Mismatch {
        index: index as u64,
        got: show(got, index),
        expected: show(expected, index),
        ulps,
    });
    Difference {
        agrees,
        elements: got.len() as u64,
        unequal: all.unequal,
        outside: if agrees { 0 } else { all.outside },
        max_ulps: all.max_ulps,
        relative_l2: (!dtype.is_integer()).then_some(relative),
        worst: worst.filter(|_| !agrees).collect(),
        profile: (tallies.iter().map(|it| (it.max_error as f32).min(f32::MAX))).collect(),
    }
}

/// With no more digits than the type has.
pub(crate) fn spell(dtype: DType, value: Scalar) -> String {
    match (dtype, value) {
        (DType::F16 | DType::F32, Scalar::Real(value)) => format!("{:?}", value as f32),
        (DType::C64, Scalar::Complex(re, im)) => format!("{:?}{:+?}j", re as f32, im as f32),
        _ => value.to_string(),
    }
}

/// Sorts `count` results into groups that agree with their first, and returns the largest, or the first of those.
pub(super) fn largest_group(
    count: usize,
    mut agree: impl FnMut(usize, usize) -> bool,
) -> Vec<usize> {
    let mut groups = Vec::<Vec<usize>>::new();
    for result in 0..count {
        match groups.iter_mut().find(|group| agree(result, group[0])) {
            Some(group) => group.push(result),
            None => groups.push(vec![result]),
        }
    }
    groups
        .into_iter()
        .rev()
        .max_by_key(Vec::len)
        .unwrap_or_default()
}
