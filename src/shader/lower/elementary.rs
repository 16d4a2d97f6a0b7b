//! The elementary functions of an `F32`, from operations that every device rounds alike.
//!
//! Each reduces its argument to a short interval, and sums a Taylor series there. A kernel that is not
//! strict takes exponentials and logarithms from the hardware.

use std::f64::consts::{FRAC_2_PI, FRAC_PI_2, FRAC_PI_4, LN_2, LOG2_E, PI, SQRT_2};

use naga::Scalar;

use super::address::Address;
use super::bits::{frexp, scale, times_sign};
use super::number::Number;
use super::types::Leaf;
use crate::shader::ir::{Type, Unary};

/// A zero, and then the binary digits of 2/π.
const TWO_OVER_PI: [u32; 8] = [
    0,
    0xa2f9_836e,
    0x4e44_1529,
    0xfc27_57d1,
    0xf534_ddc0,
    0xdb62_9599,
    0x3c43_9041,
    0xfe51_63ab,
];
/// Up to here, three terms of π/2 reduce an angle well enough.
const MAX_SHORT_ANGLE: f64 = 65536.0;
/// What an `f64` leaves out of π/2.
const FRAC_PI_2_TAIL: f64 = 6.123_233_995_736_766e-17;
/// Adding this rounds to an integer, which the sum's low bits then hold.
const ROUNDER: f64 = (3 << 22) as f64;
/// The same for an `f64`.
const LONG_ROUNDER: f64 = (3u64 << 51) as f64;

/// The nearest `f32`, and the rest.
fn head_and_tail(value: f64) -> (f64, f64) {
    let head = f64::from(value as f32);
    (head, value - head)
}

fn factorial(n: i32) -> f64 {
    (1..=n).map(f64::from).product()
}

/// The sum of `coefficient(i) * x^i` for `i` below `terms`.
fn series(x: Number, terms: i32, coefficient: impl Fn(i32) -> f64) -> Number {
    let last = x.like(coefficient(terms - 1));
    (0..terms - 1).rfold(last, |sum, at| sum.fused(x, coefficient(at)))
}

/// `x + x * square * series`, which keeps the digits and the sign of a small `x`.
fn odd_series<'a>(
    x: Number<'a>,
    square: Number<'a>,
    terms: i32,
    coefficient: impl Fn(i32) -> f64,
) -> Number<'a> {
    let rest = series(square, terms, |at| coefficient(2 * at + 3));
    x.fused(square.fused(rest, 0.0), x)
}

/// `sin x`, given `-x²`, or `sinh x`, given `x²`, for `|x| <= 1`.
fn sine_series<'a>(x: Number<'a>, square: Number<'a>) -> Number<'a> {
    odd_series(x, square, 4, |power| 1.0 / factorial(power))
}

/// `cos x`, given `-x²`, or `cosh x`, given `x²`, for `|x| <= 1`.
fn cosine_series(square: Number) -> Number {
    series(square, 6, |at| 1.0 / factorial(2 * at))
}

/// An angle as some quarter turns and a rest of at most π/4.
pub(super) struct Angle<'a> {
    quarters: Number<'a>,
    sine: Number<'a>,
    cosine: Number<'a>,
}

impl<'a> Angle<'a> {
    /// `table` holds [`long_angle_table`].
    pub fn new(x: Number<'a>, table: &Address) -> Self {
        let code = x.code;
        let (first, rest) = head_and_tail(FRAC_PI_2);
        let (second, third) = head_and_tail(rest + FRAC_PI_2_TAIL);
        let rounded = x.fused(FRAC_2_PI, ROUNDER);
        let turns = rounded - ROUNDER;
        let parts = [first, second, third].into_iter();
        let short = parts.fold(x, |rest, part| turns.fused(-part, rest));

        let (quarters, rest) = (code.cell(Type::U32), code.cell(Type::F32));
        code.write(quarters, rounded.bits());
        code.write(rest, x.equals(0).select(x, short));
        code.when(x.abs().above(MAX_SHORT_ANGLE), || {
            let long = reduce_long(x, table);
            code.write(quarters, long.0);
            code.write(rest, long.1);
        });
        let rest = code.read(rest);
        let square = -rest * rest;
        Self {
            quarters: code.read(quarters),
            sine: sine_series(rest, square),
            cosine: cosine_series(square),
        }
    }

    fn sine_after(&self, quarters: Number<'a>) -> Number<'a> {
        let value = (quarters & 1).equals(0).select(self.sine, self.cosine);
        value * (quarters & 2).equals(0).select(value.like(1), -1)
    }

    pub fn sin(&self) -> Number<'a> {
        self.sine_after(self.quarters)
    }

    pub fn cos(&self) -> Number<'a> {
        self.sine_after(self.quarters + 1)
    }

    pub fn tan(&self) -> Number<'a> {
        self.sin() / self.cos()
    }
}

/// For each 16 exponents of a large `f32`, 2/π as the sum of two `f64`. The leading digits are left out,
/// since with such a number they make only whole turns (Payne and Hanek).
pub(super) fn long_angle_table() -> Vec<u8> {
    // The digit of weight 2^-place.
    let digit = |place: i32| {
        let at = (place + 31) as usize;
        f64::from(TWO_OVER_PI[at / 32] >> (31 - at % 32) & 1) * libm::ldexp(1.0, -place)
    };
    let part = |first: i32| (first..first + 53).map(digit).sum::<f64>();
    // The last digit of a number with the biased exponent `e` has weight 2^(e - 150).
    let firsts = (128..256).step_by(16).map(|exponent| exponent - 150 - 1);
    let parts = firsts.flat_map(|first| [part(first), part(first + 53)]);
    parts.flat_map(f64::to_le_bytes).collect()
}

/// The quarter turns and the rest of an angle of 2 or more.
fn reduce_long<'a>(x: Number<'a>, table: &Address) -> (Number<'a>, Number<'a>) {
    let scalar = Scalar::F64;
    let leaves = [0, 8].map(|offset| Leaf { scalar, offset });
    let factor = (table.clone().element((x.bits() >> 27) & 7, 16)).load(x.code, &leaves, 0);
    let x = x.convert(Type::F64);
    let rounded = x.fused(factor[0], LONG_ROUNDER);
    let rest = x.fused(
        factor[1],
        x.fused(factor[0], x.like(LONG_ROUNDER) - rounded),
    );
    let radians = (rest * FRAC_PI_2).convert(Type::F32);
    (rounded.bits().convert(Type::U32), radians)
}

pub(super) fn atan2<'a>(y: Number<'a>, x: Number<'a>) -> Number<'a> {
    let is_steep = y.abs().above(x.abs());
    let small = is_steep.select(x.abs(), y.abs());
    let large = is_steep.select(y.abs(), x.abs());
    // Two zeros make an angle of 0, and two infinities one of π/4.
    let on_diagonal = small.differs(0).convert(Type::F32);
    let ratio = small.equals(large).select(on_diagonal, small / large);

    let is_high = ratio.above(SQRT_2 - 1.0);
    let near = is_high.select((ratio - 1) / (ratio + 1), ratio);
    let angle = odd_series(near, -near * near, 8, |power| 1.0 / f64::from(power));
    let beyond = |base: f64, angle: Number<'a>| {
        let (head, tail) = head_and_tail(base);
        angle + tail + head
    };
    let angle = is_high.select(beyond(FRAC_PI_4, angle), angle);
    let angle = is_steep.select(beyond(FRAC_PI_2, -angle), angle);
    let is_behind = x.read_as(Type::I32).below(0);
    times_sign(is_behind.select(beyond(PI, -angle), angle), y)
}

/// `sqrt(1 - x²)`.
fn other_leg(x: Number) -> Number {
    (-x).fused(x, 1).sqrt()
}

pub(super) fn asin(x: Number) -> Number {
    atan2(x, other_leg(x))
}

pub(super) fn acos(x: Number) -> Number {
    atan2(other_leg(x), x)
}

/// `x`, or the nearer of `±limit` if it is beyond them. A NaN stays.
fn limited(x: Number, limit: f64) -> Number {
    x.equals(x).select(x.clamp(-limit, limit), x)
}

/// `e^rest * 2^whole`, for `|rest| <= ln(2) / 2`.
fn exp_reduced<'a>(rest: Number<'a>, whole: Number<'a>) -> Number<'a> {
    let near_one = series(rest, 8, |at| 1.0 / factorial(at));
    scale(near_one, whole.convert(Type::I32))
}

/// `x - count * ln(2)`.
fn minus_ln_2<'a>(x: Number<'a>, count: Number<'a>) -> Number<'a> {
    let (head, tail) = head_and_tail(LN_2);
    count.fused(-tail, count.fused(-head, x))
}

/// `e^x * 2^shift`, which overflows only if the result does.
fn exp_shifted(x: Number, shift: i64) -> Number {
    let x = limited(x, 150.0);
    let whole = (x * LOG2_E).unary(Unary::Round);
    exp_reduced(minus_ln_2(x, whole), whole + shift)
}

pub(super) fn exp(x: Number) -> Number {
    if x.code.strict {
        return exp_shifted(x, 0);
    }
    // The second factor makes up for the rounding of the exponent.
    let exponent = x * LOG2_E;
    exponent.unary(Unary::Exp2) * (minus_ln_2(x, exponent) + 1).clamp(0.5, 2)
}

pub(in crate::shader) fn exp2(x: Number) -> Number {
    if !x.code.strict {
        return x.unary(Unary::Exp2);
    }
    let x = limited(x, 200.0);
    let whole = x.unary(Unary::Round);
    exp_reduced((x - whole) * LN_2, whole)
}

/// `combine(k, ln m)`, where `x = m * 2^k` and `m` is near 1, with the special cases of a logarithm.
fn logarithm<'a>(
    x: Number<'a>,
    combine: impl FnOnce(Number<'a>, Number<'a>) -> Number<'a>,
) -> Number<'a> {
    let (fraction, exponent) = frexp(x);
    let is_low = fraction.below(SQRT_2 / 2.0);
    let excess = is_low.select(fraction * 2, fraction) - 1;
    let exponent = is_low.select(exponent - 1, exponent).convert(Type::F32);
    // ln(1 + f) = 2 atanh(s) for s = f / (2 + f), and 2s = f - sf.
    let s = excess / (excess + 2);
    let higher = series(s * s, 4, |at| 2.0 / f64::from(2 * at + 3));
    let value = combine(exponent, s.fused((s * s).fused(higher, -excess), excess));

    let special = x.equals(0).select(x.like(f64::NEG_INFINITY), x.sqrt());
    (x.above(0) & x.below(f64::INFINITY)).select(value, special)
}

fn precise_log(x: Number) -> Number {
    logarithm(x, |exponent, rest| minus_ln_2(rest, -exponent))
}

pub(super) fn log(x: Number) -> Number {
    match x.code.strict {
        true => precise_log(x),
        false => x.unary(Unary::Log2) * LN_2,
    }
}

pub(in crate::shader) fn log2(x: Number) -> Number {
    match x.code.strict {
        true => logarithm(x, |exponent, rest| rest.fused(LOG2_E, exponent)),
        false => x.unary(Unary::Log2),
    }
}

pub(super) fn pow<'a>(x: Number<'a>, y: Number<'a>) -> Number<'a> {
    (y.differs(0) & x.differs(1)).select(exp2(y * log2(x)), 1)
}

/// `ln(1 + x)`. The second term is what the sum's rounding lost.
fn log_1_plus(x: Number) -> Number {
    let sum = x + 1;
    let lost = (x - (sum - 1)) / sum;
    precise_log(sum) + sum.below(f64::INFINITY).select(lost, 0)
}

pub(super) fn sinh(x: Number) -> Number {
    let half = exp_shifted(x.abs(), -1);
    let far = times_sign(half - x.like(0.25) / half, x);
    x.abs().below(1).select(sine_series(x, x * x), far)
}

pub(super) fn cosh(x: Number) -> Number {
    let half = exp_shifted(x.abs(), -1);
    half + x.like(0.25) / half
}

pub(in crate::shader) fn tanh(x: Number) -> Number {
    let near = sine_series(x, x * x) / cosine_series(x * x);
    let far = x.like(1) - x.like(2) / (exp(x.abs() * 2) + 1);
    x.abs().below(1).select(near, times_sign(far, x))
}

/// `ln(2x)` where `x` is so large that `x² ± 1` is `x²`, and otherwise `ln(1 + excess)`.
fn inverse_hyperbolic<'a>(x: Number<'a>, excess: Number<'a>) -> Number<'a> {
    let is_large = x.above(4096);
    log_1_plus(is_large.select(x - 1, excess)) + is_large.select(x.like(LN_2), 0)
}

pub(super) fn asinh(x: Number) -> Number {
    let size = x.abs();
    let excess = size.fused(size / (size.fused(size, 1).sqrt() + 1), size);
    times_sign(inverse_hyperbolic(size, excess), x)
}

pub(super) fn acosh(x: Number) -> Number {
    let excess = (x - 1) + ((x - 1) * (x + 1)).sqrt();
    (x.at_least(1)).select(inverse_hyperbolic(x, excess), f64::NAN)
}

pub(super) fn atanh(x: Number) -> Number {
    let size = x.abs();
    times_sign(log_1_plus(size * 2 / (x.like(1) - size)) * 0.5, x)
}

pub(super) fn inverse_sqrt(x: Number) -> Number {
    match x.ty == Type::F32 && !x.code.strict {
        true => x.unary(Unary::InverseSqrt),
        false => x.like(1) / x.sqrt(),
    }
}
