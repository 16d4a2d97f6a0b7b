// Elements as they lie in memory, and conversions between types.
//
// A narrow integer is held in a `u32` or an `i32`, an `f16` in an `f32`, a `bool` in a `u32` that is 0 or 1, and a
// 64-bit integer in a `vec2u`, with its low word first. So only `f64` needs a feature.

// A narrow element is in the word's low bits. The others may be anything.
fn decode_bool(word: u32) -> u32 { return min(word & 255u, 1u); }
fn decode_u8(word: u32) -> u32 { return word & 255u; }
fn decode_u16(word: u32) -> u32 { return word & 65535u; }
fn decode_i8(word: u32) -> i32 { return bitcast<i32>(word << 24u) >> 24u; }
fn decode_i16(word: u32) -> i32 { return bitcast<i32>(word << 16u) >> 16u; }
fn decode_I(word: u32) -> I { return I(word); }
fn decode_W(words: vec2u) -> vec2u { return words; }
fn decode_f32(word: u32) -> f32 { return bitcast<f32>(word); }
fn decode_f64(words: vec2u) -> f64 { return bitcast<f64>(u64(words.x) | (u64(words.y) << 32u)); }
fn decode_c64(words: vec2u) -> vec2f { return bitcast<vec2f>(words); }
fn decode_c128(words: vec4u) -> vec2<f64> { return vec2(decode_f64(words.xy), decode_f64(words.zw)); }

fn encode_u8(x: u32) -> u32 { return x & 255u; }
fn encode_u16(x: u32) -> u32 { return x & 65535u; }
fn encode_i8(x: i32) -> u32 { return u32(x) & 255u; }
fn encode_i16(x: i32) -> u32 { return u32(x) & 65535u; }
fn encode_I(x: I) -> u32 { return u32(x); }
fn encode_W(x: vec2u) -> vec2u { return x; }
fn encode_f32(x: f32) -> u32 { return bitcast<u32>(x); }
fn encode_f64(x: f64) -> vec2u {
    let bits = bitcast<u64>(x);
    return vec2(u32(bits), u32(bits >> 32u));
}
fn encode_c64(z: vec2f) -> vec2u { return bitcast<vec2u>(z); }
fn encode_c128(z: vec2<f64>) -> vec4u { return vec4(encode_f64(z.x), encode_f64(z.y)); }

// The built-in conversions of `f16` may round towards zero, flush, or give anything on overflow.
fn decode_f16(word: u32) -> f32 {
    let size = word & 0x7fffu;
    let normal = (size << 13u) + select(0x38000000u, 0x70000000u, size >= 0x7c00u);
    let subnormal = bitcast<u32>(f32(size) * 0x1p-24f);
    return bitcast<f32>(select(normal, subnormal, size < 0x400u) | ((word & 0x8000u) << 16u));
}

fn encode_f16(x: f32) -> u32 {
    let bits = bitcast<u32>(x);
    let size = bits & 0x7fffffffu;
    let is_small = size < 0x38800000u;
    let digits = select(size - 0x38000000u, (size & 0x7fffffu) | 0x800000u, is_small);
    let lost = select(13u, min(126u - (size >> 23u), 31u), is_small);
    let rounded = (digits + (1u << (lost - 1u)) - 1u + ((digits >> lost) & 1u)) >> lost;
    return select(min(rounded, 0x7c00u), 0x7e00u, size > 0x7f800000u) | ((bits >> 16u) & 0x8000u);
}

// An `f32` that rounds to the same `f16` as `x` does: if it is inexact, its last bit is set.
fn round_to_odd(x: f64) -> f32 {
    let near = f32(x);
    let back = f64(keep_f32(near));
    let odd = (bitcast<u32>(near) - u32(abs(back) > abs(x))) | 1u;
    return select(near, bitcast<f32>(odd), isfinite_f32(near) & (back != x));
}

fn to_u32_I(x: I) -> u32 { return u32(x); }
fn to_i32_I(x: I) -> i32 { return i32(x); }
fn to_u32_W(x: vec2u) -> u32 { return x.x; }
fn to_i32_W(x: vec2u) -> i32 { return i32(x.x); }
fn to_u64_I(x: I) -> vec2u { return vec2(u32(x), select(0u, 0xffffffffu, x < I(0))); }
fn to_i64_I(x: I) -> vec2u { return to_u64_I(x); }
fn to_u64_W(x: vec2u) -> vec2u { return x; }
fn to_i64_W(x: vec2u) -> vec2u { return x; }

fn to_f32_I(x: I) -> f32 { return f32(x); }
fn to_f64_I(x: I) -> f64 { return f64(x); }
fn to_f32_f64(x: f64) -> f32 { return keep_f32(f32(x)); }
fn to_f64_f32(x: f32) -> f64 { return f64(x); }

// The digits that do not fit a word only matter as a last bit, so this rounds once.
fn to_f32_u64(x: vec2u) -> f32 {
    let lost = 32u - countLeadingZeros(x.y);
    let top = shift_right_u64(x, lost).x;
    let is_inexact = not_equal_u64(shift_left_u64(vec2(top, 0u), lost), x);
    return f32(top | u32(is_inexact)) * power_of_two_f32(i32(lost));
}
fn to_f64_u64(x: vec2u) -> f64 { return f64(x.y) * 4294967296.0 + f64(x.x); }
fn to_f32_i64(x: vec2u) -> f32 { return to_f32_u64(abs_i64(x)) * select(1f, -1f, is_negative_i64(x)); }
fn to_f64_i64(x: vec2u) -> f64 { return f64(i32(x.y)) * 4294967296.0 + f64(x.x); }

// A float is truncated and saturates, and a NaN becomes 0.
fn to_u32_T(x: T) -> u32 {
    return select(select(u32(x), 0xffffffffu, x >= 4294967296.0), 0u, isnan_T(x));
}
fn to_i32_T(x: T) -> i32 {
    return select(select(i32(x), 0x7fffffff, x >= 2147483648.0), 0, isnan_T(x));
}
fn to_u64_T(x: T) -> vec2u {
    let high = floor(x * 0x1p-32);
    let words = vec2(u32(keep_T(x - high * 0x1p32)), u32(high));
    return select(select(words, vec2(0xffffffffu), x >= 0x1p64), vec2(0u), isnan_T(x) | (x < 1.0));
}
fn to_i64_T(x: T) -> vec2u {
    let size = select(to_u64_T(abs(x)), vec2(0xffffffffu, 0x7fffffffu), abs(x) >= 0x1p63);
    let negated = select(negative_u64(size), vec2(0u, 0x80000000u), x <= -0x1p63);
    return select(size, negated, x < 0.0);
}

// A word whose order is that of the numbers. Both zeros are equal, and NaNs are last.
fn rank_u32(x: u32) -> u32 { return x; }
fn rank_i32(x: i32) -> u32 { return u32(x) ^ 0x80000000u; }
fn rank_f32(x: f32) -> u32 {
    let size = bitcast<u32>(x) & 0x7fffffffu;
    return select(select(0x80000000u + size, 0x80000000u - size, signbit_f32(x)), 0xffffffffu, isnan_f32(x));
}

fn pair_u32(low: u32, high: u32) -> vec2u { return vec2(low, high); }
fn pair_T(real: T, imaginary: T) -> C { return vec2(real, imaginary); }
