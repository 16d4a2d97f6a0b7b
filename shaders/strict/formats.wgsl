// The float formats, and the conversions between them. A float is passed as its bits.

alias Float_32 = f32;
const WIDTH_32 = 32u;
const DIGITS_32 = 24u;
const BIAS_32 = 127;
const SIGN_32 = 0x80000000u;
const INFINITY_32 = 0x7f800000u;
const ONE_32 = 0x3f800000u;
const HALF_32 = 0x3f000000u;
const FRACTION_32 = 0x007fffffu;
const UNIT_32 = 1u;

alias Float_64 = f64;
const WIDTH_64 = 64u;
const DIGITS_64 = 53u;
const BIAS_64 = 1023;
const SIGN_64 = vec2u(0u, 0x80000000u);
const INFINITY_64 = vec2u(0u, 0x7ff00000u);
const ONE_64 = vec2u(0u, 0x3ff00000u);
const HALF_64 = vec2u(0u, 0x3fe00000u);
const FRACTION_64 = vec2u(0xffffffffu, 0x000fffffu);
const UNIT_64 = vec2u(1u, 0u);

fn float_32(x: u32) -> f32 { return bitcast<f32>(x); }
fn bits_32(x: f32) -> u32 { return bitcast<u32>(x); }
// WGSL has no other way to the bits of an `f64`, so a device without `u64` takes the slow path.
fn float_64(x: vec2u) -> f64 { return bitcast<f64>(u64(x.x) | (u64(x.y) << 32u)); }
fn bits_64(x: f64) -> vec2u { return vec2u(u32(bitcast<u64>(x)), u32(bitcast<u64>(x) >> 32u)); }

// The bits of the `f32` nearest to `digits * 2^scale`.
fn narrow_rounded(digits: vec2u, scale: i32) -> u32 {
    let zeros = leading_zeros_64(digits);
    let normal = left_64(digits, zeros);
    return rounded_32(normal.y | u32(normal.x != 0u), scale + 32 - i32(zeros));
}

fn narrow_unsigned(x: vec2u) -> u32 { return narrow_rounded(x, 0); }
fn narrow_signed(x: vec2u) -> u32 { return narrow_rounded(negated_if_64(x, x), 0) | (x.y & SIGN_32); }

fn narrow_float(x: vec2u) -> u32 {
    let parts = parts_64(x);
    return select(narrow_rounded(parts.digits, parts.scale) | (x.y & SIGN_32), ~SIGN_32, is_nan_64(x));
}

fn widen_float(x: u32) -> vec2u {
    let parts = parts_32(x);
    let field = select(u32(parts.scale + 31 + BIAS_64), 2047u, is_infinite_32(x));
    let size = vec2u(parts.digits << 21u, (field << 20u) | ((parts.digits >> 11u) & FRACTION_64.y));
    return select(select(size, vec2u(), parts.digits == 0u) | vec2u(0u, x & SIGN_32), ~SIGN_64, is_nan_32(x));
}

fn to_half(x: u32) -> u32 {
    let size = x & ~SIGN_32;
    // Below 2^-14 each step down in the exponent drops one more digit.
    let field = min(size >> 23u, 113u);
    let dropped = min(126u - field, 25u);
    let digits = size - (field << 23u) + 0x800000u;
    let kept = (digits + (1u << (dropped - 1u)) - 1u + ((digits >> dropped) & 1u)) >> dropped;
    return select(min(kept, 0x7c00u) | ((x >> 16u) & 0x8000u), 0x7fffu, size > INFINITY_32);
}

fn from_half(x: u32) -> u32 {
    let size = x & 0x7fffu;
    let shift = max(countLeadingZeros(size), 21u) - 21u;
    let finite = select((size << (13u + shift)) + ((112u - shift) << 23u), 0u, size == 0u);
    return select(select(finite, INFINITY_32, size == 0x7c00u) | ((x & 0x8000u) << 16u), ~SIGN_32, size > 0x7c00u);
}
