//! The built-ins that work on bits: counts, fields, packing, and the parts of a float.
//!
//! Counts and fields are of 32-bit integers: the front end puts the other widths in terms of those.

use naga::Scalar;

use super::number::Number;
use super::types::held_as;
use crate::shader::ir::{Type, Unary};

pub(super) fn bitcast<'a>(scalars: &[Number<'a>], from: Scalar, to: Scalar) -> Vec<Number<'a>> {
    let (from_bits, to_bits) = (8 * i64::from(from.width), 8 * i64::from(to.width));
    let unsigned = held_as(to).width().unsigned();
    let cast: Vec<_> = if from_bits <= to_bits {
        let groups = scalars.chunks((to_bits / from_bits) as usize);
        let joined = groups.map(|group| join(group, from_bits, unsigned));
        joined.collect()
    } else {
        let pieces = |whole: &Number<'a>| {
            let (whole, shifts) = (whole.bits(), (0..from_bits).step_by(to_bits as usize));
            shifts.map(move |shift| (whole >> shift).convert(unsigned) & low_mask(to_bits))
        };
        scalars.iter().flat_map(pieces).collect()
    };
    cast.into_iter().map(|it| it.read_as(held_as(to))).collect()
}

fn low_mask(bits: i64) -> i64 {
    (u64::MAX >> (64 - bits)) as i64
}

/// The low `bits` of each piece side by side, the first lowest.
pub(super) fn join<'a>(pieces: &[Number<'a>], bits: i64, ty: Type) -> Number<'a> {
    let placed = (0..).zip(pieces).map(|(at, piece)| {
        let piece = piece.bits() & low_mask(bits);
        piece.convert(ty) << (at * bits)
    });
    placed.fold(pieces[0].code.constant(ty, 0), |a, b| a | b)
}

/// The fields of `bits` bits in a word, the lowest first, each extended as a `ty` is.
pub(super) fn split(word: Number, bits: i64, ty: Type) -> Vec<Number> {
    let field = |at| (word.read_as(ty) << (32 - bits - at * bits)) >> (32 - bits);
    (0..32 / bits).map(field).collect()
}

pub(super) fn count_ones(value: Number) -> Number {
    value.bits().unary(Unary::CountOnes).convert(value.ty)
}

pub(super) fn leading_zeros(value: Number) -> Number {
    value.bits().unary(Unary::LeadingZeros).convert(value.ty)
}

pub(super) fn reverse(value: Number) -> Number {
    value.bits().unary(Unary::ReverseBits).read_as(value.ty)
}

pub(super) fn trailing_zeros(value: Number) -> Number {
    leading_zeros(reverse(value))
}

pub(super) fn first_trailing(value: Number) -> Number {
    (value.differs(0)).select(trailing_zeros(value), -1)
}

/// Of a negative number, the first bit that is clear.
pub(super) fn first_leading(value: Number) -> Number {
    let magnitude = match value.ty.is_signed_integer() {
        true => value ^ (value >> 31),
        false => value,
    };
    value.like(31) - leading_zeros(magnitude)
}

/// A field's offset and count, cut to fit in a word.
fn fit<'a>(offset: Number<'a>, count: Number<'a>) -> (Number<'a>, Number<'a>) {
    let offset = offset.min(32);
    (offset, count.min(offset.like(32) - offset))
}

pub(super) fn extract<'a>([value, offset, count]: [Number<'a>; 3]) -> Number<'a> {
    let (offset, count) = fit(offset, count);
    let spare = count.like(32) - count;
    let field = (value << ((spare - offset) & 31)) >> (spare & 31);
    count.differs(0).select(field, 0)
}

pub(super) fn insert<'a>([value, new, offset, count]: [Number<'a>; 4]) -> Number<'a> {
    let (offset, count) = fit(offset, count);
    let (offset, spare) = (offset & 31, (count.like(32) - count) & 31);
    let mask = ((value.bits().like(-1) >> spare) << offset).read_as(value.ty);
    (count.differs(0)).select((value & !mask) | ((new << offset) & mask), value)
}

/// A float type's stored digits, and the bias of its exponent.
fn format(ty: Type) -> (i64, i64) {
    match ty {
        Type::F32 => (23, 127),
        _ => (52, 1023),
    }
}

/// `magnitude`, with its sign flipped where `sign` is negative.
pub(super) fn times_sign<'a>(magnitude: Number<'a>, sign: Number<'a>) -> Number<'a> {
    let sign_bit = sign.bits() & sign.like(-0.0).bits();
    let signed = (magnitude.bits() ^ sign_bit).read_as(magnitude.ty);
    magnitude.equals(magnitude).select(signed, magnitude)
}

/// Two to the power of an `I32` in the range of normal numbers.
pub(super) fn power_of_two(exponent: Number, ty: Type) -> Number {
    let (digits, bias) = format(ty);
    ((exponent + bias).convert(ty.width().unsigned()) << digits).read_as(ty)
}

/// `value`, which is near 1, times two to the power of an `I32` of up to twice the normal range.
pub(super) fn scale<'a>(value: Number<'a>, exponent: Number<'a>) -> Number<'a> {
    let half = exponent >> 1;
    value * power_of_two(half, value.ty) * power_of_two(exponent - half, value.ty)
}

/// A fraction of magnitude in `[0.5, 1)` and an `I32` exponent. Zeros, infinities and NaNs stay, with 0.
pub(super) fn frexp(value: Number) -> (Number, Number) {
    let (digits, bias) = format(value.ty);
    let is_subnormal = value.abs().below(2f64.powi(1 - bias as i32));
    let normal = is_subnormal.select(value * 2f64.powi(64), value).bits();
    let field = ((normal >> digits) & (2 * bias + 1)).convert(Type::I32);
    let exponent = field - is_subnormal.select(field.like(bias - 1 + 64), bias - 1);
    let fraction = (normal & !((2 * bias + 1) << digits)) | ((bias - 1) << digits);
    let is_ordinary = value.differs(0) & value.abs().below(f64::INFINITY);
    (
        is_ordinary.select(fraction.read_as(value.ty), value),
        is_ordinary.select(exponent, 0),
    )
}

pub(super) fn ldexp<'a>(value: Number<'a>, exponent: Number<'a>) -> Number<'a> {
    let (_, bias) = format(value.ty);
    let constant = exponent.constant().map(|bits| exponent.ty.integer(bits));
    if constant.is_some_and(|it| it.abs() < bias.into()) {
        return value * power_of_two(exponent, value.ty);
    }
    let (fraction, own) = frexp(value);
    let sum = own + exponent.clamp(-4 * bias, 4 * bias).convert(Type::I32);
    scale(fraction, sum.clamp(4 - 2 * bias, 2 * bias))
}
