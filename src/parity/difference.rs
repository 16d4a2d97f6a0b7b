//! Measures how far one array is from another, in place and on every core.

use std::ops::Range;

use half::f16;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::lines::{Line, Lines};
use super::spread::{self, Digits};
use crate::io::{Array, DType, Scalar, Shape};
use crate::workload::tolerance::{Criterion, Member, Tolerance};

const WORST_SHOWN: usize = 4;
/// The parts of an array whose errors a plot shows.
const BINS: usize = 64;
const MEDIAN_SAMPLES: usize = 1021;
const OUTLIERS_IN_A_BIN: usize = 64;
/// A last axis up to this long is taken for a vector or a struct, whose members need not be alike.
const MAX_COLUMNS: usize = 16;

/// One element that is out of tolerance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mismatch {
    /// In C order.
    pub index: u64,
    /// By axis or by member, where that says more than the index.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<String>,
    pub got: String,
    pub expected: String,
    /// For integers, the plain difference. The largest value means that only one is NaN.
    pub ulps: u64,
    /// How far rounding may move it, where that was measured. Text, since it may be infinite.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spread: Option<String>,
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
    /// Those of them that are within the spread of rounding, which leaves them no good digit.
    #[serde(skip_serializing_if = "is_zero")]
    pub without_digits: u64,
    /// Those of them that are NaN or infinite on either side.
    #[serde(skip_serializing_if = "is_zero")]
    pub not_finite: u64,
    /// Elements that agree only because they are within the spread of rounding.
    #[serde(skip_serializing_if = "is_zero")]
    pub within_spread: u64,
    /// Elements that agree only because their line is finite on neither side.
    #[serde(skip_serializing_if = "is_zero")]
    pub on_poisoned_lines: u64,
    pub max_ulps: u64,
    /// The type and shape of each side, if those are what differs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forms: Option<[String; 2]>,
    /// Of floats, unless some that differ are not finite.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub relative_l2: Option<f64>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub worst: Vec<Mismatch>,
    /// The largest absolute error in each of some equal parts of the array.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub profile: Vec<f32>,
    /// Some of the scalars that are out of tolerance, from all over the array.
    #[serde(skip)]
    pub outliers: Vec<usize>,
}

fn is_zero(count: &u64) -> bool {
    *count == 0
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
    /// Arrays of different types or shapes differ in every element.
    pub fn between(got: &Array, expected: &Array, criterion: &Criterion) -> Self {
        let elements = got.len().max(expected.len()) as u64;
        if (got.dtype(), got.shape()) != (expected.dtype(), expected.shape()) {
            return Self {
                elements,
                unequal: elements,
                outside: elements,
                forms: Some([got, expected].map(describe_form)),
                ..Self::default()
            };
        }
        if got.bytes() == expected.bytes() {
            return Self {
                agrees: true,
                elements,
                ..Self::default()
            };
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
        measure(got, expected, criterion)
    }

    pub fn is_of_floats(&self) -> bool {
        self.relative_l2.is_some() || self.not_finite > 0
    }

    /// A line that sums up, and then one for each of the worst elements.
    pub fn lines(&self, criterion: &Criterion) -> Vec<String> {
        if let Some([ours, theirs]) = &self.forms {
            return vec![format!("it is {ours}, and the other is {theirs}")];
        }
        let measured = match self.relative_l2 {
            Some(relative) if relative > 0.0 && relative < f64::MAX => {
                format!("relative L2 {relative:.1e}; ")
            }
            _ if self.not_finite > 0 => format!("{} with a NaN or an infinity; ", self.not_finite),
            _ => String::new(),
        };
        let mut summary = format!(
            "{} of {} elements differ ({measured}tolerance: {criterion})",
            self.outside, self.elements
        );
        if self.without_digits > 0 {
            summary += &format!(
                "; rounding leaves no good digits in {}",
                self.without_digits
            );
        }
        let worst = self.worst.iter().map(|it| {
            let apart = match it.ulps {
                _ if !self.is_of_floats() => None,
                u64::MAX => None,
                0 => Some("other bits".to_owned()),
                ulps => Some(format!("{ulps} ULPs")),
            };
            let spread = (it.spread.iter()).map(|it| format!("rounding explains {it}"));
            let notes = match Vec::from_iter(apart.into_iter().chain(spread)).join("; ") {
                notes if notes.is_empty() => notes,
                notes => format!(" ({notes})"),
            };
            let at = it.at.clone().unwrap_or_else(|| format!("[{}]", it.index));
            format!("  {at} {} against {}{notes}", it.got, it.expected)
        });
        std::iter::once(summary).chain(worst).collect()
    }
}

pub(crate) fn describe_form(array: &Array) -> String {
    format!("{} {}", array.dtype(), Shape(array.shape()))
}

/// What one part of the array contributes.
#[derive(Default)]
struct Tally {
    unequal: u64,
    outside: u64,
    without_digits: u64,
    not_finite: u64,
    within_spread: u64,
    on_poisoned_lines: u64,
    max_ulps: u64,
    max_error: f64,
    squared_error: f64,
    /// Each one's error, scalar and ULPs, the worst first.
    worst: Vec<(f64, usize, u64)>,
    outliers: Vec<usize>,
}

impl Tally {
    fn consider(&mut self, error: f64, scalar: usize, ulps: u64) {
        if self.worst.len() < WORST_SHOWN || self.worst[WORST_SHOWN - 1].0 < error {
            let at = self.worst.partition_point(|it| it.0 >= error);
            self.worst.insert(at, (error, scalar, ulps));
            self.worst.truncate(WORST_SHOWN);
        }
    }
}

/// How a scalar stands with the other side's. The worse compare greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Standing {
    Same,
    Close,
    OnSpoiltLine,
    WithinSpread,
    WithoutDigits,
    Outside,
    NotFinite,
}

/// A criterion, in terms of one pair of arrays.
struct Judge<'a, T> {
    got: &'a [T],
    expected: &'a [T],
    /// The scalars in an element, and in a row if rows are vectors or structs.
    parts: usize,
    columns: usize,
    criterion: &'a Criterion,
    /// With what `scaled_ulps` and an even share of `relative` add to it.
    absolute: f64,
    /// Brings values near 1, so that squares of f64 neither overflow nor vanish.
    scale: f64,
    /// The scaled L2 norm of the expected values.
    norm: f64,
    /// What `scaled_ulps` take their unit from.
    median: f64,
    lines: Option<Lines>,
    spread: Option<(&'a [u16], Digits)>,
}

impl<'a, T: Lane> Judge<'a, T> {
    fn new(arrays: [&'a Array; 2], criterion: &'a Criterion) -> Self {
        let [got, expected] = arrays.map(|it| bytemuck::cast_slice::<u8, T>(it.bytes()));
        let (shape, parts) = (arrays[0].shape(), arrays[0].dtype().size() / size_of::<T>());
        let magnitude = |lane: &T| {
            Some(lane.value().abs())
                .filter(|it| it.is_finite())
                .unwrap_or(0.0)
        };
        let bins = || expected.par_chunks(expected.len().div_ceil(BINS));
        let largest = bins().map(|bin| bin.iter().map(magnitude).fold(0.0, f64::max));
        let largest = largest.reduce(|| 0.0, f64::max);
        let scale = if largest > 0.0 {
            1.0 / largest.clamp(1e-300, 1e300)
        } else {
            1.0
        };
        let squares = bins().map(|bin| bin.iter().map(|it| (magnitude(it) * scale).powi(2)).sum());
        // Summed in order, so that the result does not depend on the number of cores.
        let norm = squares.collect::<Vec<f64>>().iter().sum::<f64>().sqrt();

        let stride = (expected.len() / MEDIAN_SAMPLES) | 1;
        let mut samples = Vec::from_iter(expected.iter().step_by(stride).map(magnitude));
        samples.sort_by(f64::total_cmp);
        let Tolerance {
            absolute, relative, ..
        } = criterion.tolerance;
        let lines = (criterion.lines.as_ref().zip(relative)).map(|(axes, relative)| {
            Lines::new((shape, parts), axes, relative, |at| {
                [got[at].value(), expected[at].value()]
            })
        });
        let share = relative.filter(|_| lines.is_none()).unwrap_or(0.0) * norm
            / (expected.len() as f64).sqrt()
            / scale;
        let mut judge = Self {
            got,
            expected,
            parts,
            columns: match shape {
                &[_, .., last] if last <= MAX_COLUMNS => last,
                _ => 1,
            },
            criterion,
            absolute: absolute.unwrap_or(0.0).max(share),
            scale,
            norm,
            median: samples[(samples.len() - 1) / 2],
            lines,
            spread: None,
        };
        let spread = criterion.spread.as_ref().filter(|_| criterion.is_measured);
        judge.spread = (spread.and_then(|it| spread::as_slice(it, got.len()))).map(|spread| {
            let scalars = (0..got.len()).map(|at| (judge.kind(at), judge.size(at), spread[at]));
            (spread, Digits::new(MAX_COLUMNS, scalars))
        });
        judge
    }

    fn member(&self, scalar: usize) -> Option<(usize, &'a Member)> {
        (self.criterion.members.iter().enumerate()).find(|it| it.1.has(scalar))
    }

    /// Scalars of one kind stand for the same sort of thing.
    fn kind(&self, scalar: usize) -> usize {
        (self.member(scalar)).map_or(scalar / self.parts % self.columns, |it| it.0 % MAX_COLUMNS)
    }

    /// Of the element that the scalar is part of.
    fn size(&self, scalar: usize) -> f64 {
        let first = scalar - scalar % self.parts;
        let sides = [self.got, self.expected].map(|it| &it[first..first + self.parts]);
        (sides.into_iter().flatten()).fold(0.0, |size, it| it.value().abs().max(size))
    }

    /// The standing of scalars whose bits differ, with their distance in ULPs and as a number.
    fn compare(&self, at: usize) -> (Standing, u64, f64) {
        let (a, b) = (self.got[at], self.expected[at]);
        let mut tolerance = self.criterion.tolerance;
        let Some((_, member)) = self.member(at) else {
            return self.compare_as(at, [a, b], tolerance, self.absolute);
        };
        let values = [a.value(), b.value()];
        let absolute = self.absolute;
        match member.bytes {
            Some(2) => self.compare_as(at, values.map(f16::from_f64), tolerance, absolute),
            Some(4) => self.compare_as(at, values.map(|it| it as f32), tolerance, absolute),
            None if T::EPSILON > 0.0 => {
                tolerance = tolerance.for_integers_beside_floats();
                let absolute = tolerance.absolute.unwrap_or(0.0);
                self.compare_as(at, values.map(|it| it as i64), tolerance, absolute)
            }
            _ => self.compare_as(at, [a, b], tolerance, absolute),
        }
    }

    fn compare_as<U: Lane>(
        &self,
        at: usize,
        [a, b]: [U; 2],
        tolerance: Tolerance,
        absolute: f64,
    ) -> (Standing, u64, f64) {
        let (x, y) = (a.value(), b.value());
        let apart = a.rank().abs_diff(b.rank()) as u64;
        let (ulps, error) = match (x.is_nan(), y.is_nan()) {
            _ if U::EPSILON == 0.0 => (apart, apart as f64),
            (false, false) => (apart, spread::distance(x, y)),
            (true, true) => (0, 0.0),
            _ => (u64::MAX, f64::INFINITY),
        };
        let scaled = tolerance.scaled_ulps.unwrap_or(0) as f64 * U::EPSILON * self.median;
        let most_ulps = tolerance.ulps.max(tolerance.scaled_ulps);
        let is_close = error <= absolute.max(scaled)
            || error.is_finite() && most_ulps.is_some_and(|most| ulps <= most);
        let standing = match self.lines.as_ref().map(|it| it.of(at)) {
            _ if bytemuck::bytes_of(&a) == bytemuck::bytes_of(&b) => Standing::Same,
            Some(Line::Spoilt) => return (Standing::OnSpoiltLine, 0, 0.0),
            Some(Line::Agrees) => Standing::Close,
            Some(Line::Differs(share)) if error <= share => Standing::Close,
            _ if is_close && !tolerance.is_exact() => Standing::Close,
            _ if !(x.is_finite() && y.is_finite()) => Standing::NotFinite,
            _ => match self.spread.as_ref().filter(|_| U::EPSILON > 0.0) {
                Some((spread, digits)) if error <= spread::decode(spread[at]) => {
                    match digits.are_lost(self.kind(at), self.size(at), spread[at]) {
                        true => Standing::WithoutDigits,
                        false => Standing::WithinSpread,
                    }
                }
                _ => Standing::Outside,
            },
        };
        (standing, ulps, error)
    }

    fn tally(&self, scalars: Range<usize>) -> Tally {
        let mut tally = Tally::default();
        for first in scalars.step_by(self.parts) {
            let (mut standing, mut most_ulps, mut worst) = (Standing::Same, 0, (0.0, first));
            for at in first..first + self.parts {
                if bytemuck::bytes_of(&self.got[at]) == bytemuck::bytes_of(&self.expected[at]) {
                    continue;
                }
                let (own, ulps, error) = self.compare(at);
                if error.is_finite() {
                    tally.squared_error += (error * self.scale).powi(2);
                }
                if own >= Standing::WithoutDigits && tally.outliers.len() < OUTLIERS_IN_A_BIN {
                    tally.outliers.push(at);
                }
                if (own, error) > (standing, worst.0) {
                    (standing, worst) = (own, (error, at));
                }
                most_ulps = most_ulps.max(ulps);
                tally.max_error = tally.max_error.max(error);
            }
            tally.unequal += u64::from(standing > Standing::Same);
            tally.within_spread += u64::from(standing == Standing::WithinSpread);
            tally.on_poisoned_lines += u64::from(standing == Standing::OnSpoiltLine);
            tally.without_digits += u64::from(standing == Standing::WithoutDigits);
            tally.not_finite += u64::from(standing == Standing::NotFinite);
            tally.max_ulps = tally.max_ulps.max(most_ulps);
            if standing >= Standing::WithoutDigits {
                tally.outside += 1;
                tally.consider(worst.0, worst.1, most_ulps);
            }
        }
        tally
    }

    fn mismatch(&self, arrays: [&Array; 2], scalar: usize, ulps: u64) -> Mismatch {
        let (index, member) = (scalar / self.parts, self.member(scalar).map(|it| it.1));
        let dtype = arrays[0].dtype();
        let [got, expected] = arrays.map(|array| {
            let value = Scalar::load(
                dtype,
                &array.bytes()[index * dtype.size()..][..dtype.size()],
            );
            match (member.map(|it| it.bytes), value) {
                (Some(None), Scalar::Real(whole)) => format!("{whole:.0}"),
                (Some(Some(2 | 4)), _) => spell(DType::F32, value),
                _ => spell(dtype, value),
            }
        });
        let shape = arrays[0].shape();
        let by_axis = (0..shape.len()).map(|axis| {
            (index / shape[axis + 1..].iter().product::<usize>() % shape[axis]).to_string()
        });
        let is_float = member.map_or(T::EPSILON > 0.0, |it| it.bytes.is_some());
        let spread = self.spread.as_ref().filter(|_| is_float);
        Mismatch {
            index: index as u64,
            at: (member.map(|it| it.name(scalar))).or_else(|| {
                (shape.len() > 1).then(|| format!("[{}]", Vec::from_iter(by_axis).join(", ")))
            }),
            got,
            expected,
            ulps,
            spread: spread.map(|it| match spread::decode(it.0[scalar]) {
                0.0 => "nothing".to_owned(),
                f64::INFINITY => "anything".to_owned(),
                spread => format!("{spread:.1e}"),
            }),
        }
    }
}

fn measure<T: Lane>(got: &Array, expected: &Array, criterion: &Criterion) -> Difference {
    let judge = Judge::<T>::new([got, expected], criterion);
    let (scalars, bin) = (judge.got.len(), got.len().div_ceil(BINS) * judge.parts);
    let tallies: Vec<Tally> = ((0..scalars.div_ceil(bin)).into_par_iter())
        .map(|at| judge.tally(at * bin..scalars.min((at + 1) * bin)))
        .collect();

    let sum = |count: fn(&Tally) -> u64| tallies.iter().map(count).sum::<u64>();
    let mut all = Tally::default();
    for tally in &tallies {
        all.squared_error += tally.squared_error;
        (tally.worst.iter()).for_each(|&(error, scalar, ulps)| all.consider(error, scalar, ulps));
    }
    let relative = match all.squared_error {
        0.0 => 0.0,
        squared => (squared.sqrt() / judge.norm).min(f64::MAX),
    };
    let (outside, not_finite) = (sum(|it| it.outside), sum(|it| it.not_finite));
    let mut outliers = Vec::from_iter(tallies.iter().flat_map(|it| &it.outliers).copied());
    let is_wrong_integer =
        |&at: &usize| T::EPSILON > 0.0 && judge.member(at).is_some_and(|it| it.1.bytes.is_none());
    let overall = criterion
        .tolerance
        .relative
        .filter(|_| judge.lines.is_none());
    let agrees = outside == 0
        || not_finite == 0
            && overall.is_some_and(|most| relative <= most)
            && !outliers.iter().any(is_wrong_integer);
    if agrees {
        all.worst.clear();
        outliers.clear();
    }
    let worst = all.worst.iter();
    Difference {
        agrees,
        elements: got.len() as u64,
        unequal: sum(|it| it.unequal),
        outside: if agrees { 0 } else { outside },
        without_digits: sum(|it| it.without_digits),
        not_finite,
        on_poisoned_lines: sum(|it| it.on_poisoned_lines),
        within_spread: sum(|it| it.within_spread),
        max_ulps: tallies.iter().map(|it| it.max_ulps).max().unwrap_or(0),
        forms: None,
        relative_l2: (T::EPSILON > 0.0 && not_finite == 0).then_some(relative),
        worst: (worst.map(|it| judge.mismatch([got, expected], it.1, it.2))).collect(),
        profile: (tallies.iter().map(|it| (it.max_error as f32).min(f32::MAX))).collect(),
        outliers,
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
