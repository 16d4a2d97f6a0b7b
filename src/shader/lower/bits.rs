//! The built-ins that work on bits: counts, fields, packing, and the parts of a float.
//!
//! `width` is the number of bits in WGSL's type, which is fewer than the register's for 16-bit types.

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

/// The value's own bits, without the copies of its sign that widening added.
fn own_bits(value: Number, width: i64) -> Number {
    value.bits() & low_mask(width)
}

/// A `U64`'s low and high word.
fn halves(value: Number) -> (Number, Number) {
    (value.convert(Type::U32), (value >> 32).convert(Type::U32))
}

pub(super) fn count_ones(value: Number, width: i64) -> Number {
    let bits = own_bits(value, width);
    let count = match width {
        64 => halves(bits).0.unary(Unary::CountOnes) + halves(bits).1.unary(Unary::CountOnes),
        _ => bits.unary(Unary::CountOnes),
    };
    count.convert(value.ty)
}

pub(super) fn leading_zeros(value: Number, width: i64) -> Number {
    let bits = own_bits(value, width);
    let count = match width {
        64 => {
            let (low, high) = halves(bits);
            let in_high = high.unary(Unary::LeadingZeros);
            (high.equals(0)).select(low.unary(Unary::LeadingZeros) + 32, in_high)
        }
        _ => bits.unary(Unary::LeadingZeros) - (32 - width),
    };
    count.convert(value.ty)
}

pub(super) fn reverse(value: Number, width: i64) -> Number {
    let reversed = match width {
        64 => {
            let (low, high) = halves(value.bits());
            let swapped = [high, low].map(|it| it.unary(Unary::ReverseBits));
            join(&swapped, 32, Type::U64)
        }
        _ => value.bits().unary(Unary::ReverseBits) >> (32 - width),
    };
    reversed.read_as(value.ty)
}

pub(super) fn trailing_zeros(value: Number, width: i64) -> Number {
    leading_zeros(reverse(value, width), width)
}

pub(super) fn first_trailing(value: Number, width: i64) -> Number {
    (value.differs(0)).select(trailing_zeros(value, width), -1)
}

/// Of a negative number, the first bit that is clear.
pub(super) fn first_leading(value: Number, width: i64) -> Number {
    let magnitude = match value.ty.is_signed_integer() {
        true => value ^ (value >> (width - 1)),
        false => value,
    };
    value.like(width - 1) - leading_zeros(magnitude, width)
}

/// A field's offset and count, cut to fit in `width`.
fn fit<'a>(offset: Number<'a>, count: Number<'a>, width: i64) -> (Number<'a>, Number<'a>) {
    let offset = offset.min(width);
    (offset, count.min(offset.like(width) - offset))
}

pub(super) fn extract<'a>([value, offset, count]: [Number<'a>; 3], width: i64) -> Number<'a> {
    let ((offset, count), all) = (fit(offset, count, width), i64::from(value.ty.bits()));
    let spare = count.like(all) - count;
    let field = (value << ((spare - offset) & (all - 1))) >> (spare & (all - 1));
    count.differs(0).select(field, 0)
}

pub(super) fn insert<'a>([value, new, offset, count]: [Number<'a>; 4], width: i64) -> Number<'a> {
    let ((offset, count), all) = (fit(offset, count, width), i64::from(value.ty.bits()));
    let (offset, spare) = (offset & (all - 1), (count.like(all) - count) & (all - 1));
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
