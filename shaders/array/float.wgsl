// The arithmetic of floats.
//
// Drivers fuse and regroup floats, and assume that they are finite: `x - x` becomes 0. So special values are told by
// their bits, and a result that must be as written goes through `keep`.

const DIGITS_f32 = 24;
const DIGITS_f64 = 53;
const BIAS_f32 = 127;
const BIAS_f64 = 1023;
const EPSILON_f32 = 0x1p-23;
const EPSILON_f64 = 0x1p-52;
// From here on, every float is whole.
const WHOLE_f32 = 0x1p23;
const WHOLE_f64 = 0x1p52;
// Products of two numbers between these are normal.
const TINY_f32 = 0x1p-60;
const TINY_f64 = 0x1p-500;
const HUGE_f32 = 0x1p60;
const HUGE_f64 = 0x1p500;

// The compiler cannot know that `zero()` is zero.
fn keep_f32(x: f32) -> f32 {
    if HIDES_RESULTS { return bitcast<f32>(bitcast<u32>(x) ^ zero()); } else { return x; }
}
fn keep_f64(x: f64) -> f64 {
    if HIDES_RESULTS { return bitcast<f64>(bitcast<u64>(x) ^ u64(zero())); } else { return x; }
}

fn bits_f32(x: f32) -> u32 { return bitcast<u32>(x); }
fn bits_f64(x: f64) -> u64 { return bitcast<u64>(x); }
fn size_f32(x: f32) -> u32 { return bitcast<u32>(x) & 0x7fffffffu; }
fn size_f64(x: f64) -> u64 { return bitcast<u64>(x) & 0x7ffffffffffffffflu; }
const INFINITY_f32 = 0x7f800000u;
const INFINITY_f64 = 0x7ff0000000000000lu;

fn infinity_f32() -> f32 { return bitcast<f32>(INFINITY_f32 | zero()); }
fn infinity_f64() -> f64 { return decode_f64(vec2(zero(), 0x7ff00000u)); }
fn nan_f32() -> f32 { return bitcast<f32>(0x7fc00000u | zero()); }
fn nan_f64() -> f64 { return decode_f64(vec2(zero(), 0x7ff80000u)); }
fn isnan_T(x: T) -> bool { return size_T(x) > INFINITY_T; }
fn isinf_T(x: T) -> bool { return size_T(x) == INFINITY_T; }
fn isfinite_T(x: T) -> bool { return size_T(x) < INFINITY_T; }
fn signbit_T(x: T) -> bool { return size_T(x) != bits_T(x); }

// These only move bits, so they keep subnormals and the sign of zero on every device.
fn abs_T(x: T) -> T { return bitcast<T>(size_T(x)); }
fn copysign_T(x: T, like: T) -> T { return bitcast<T>(size_T(x) | (bits_T(like) ^ size_T(like))); }
fn negative_f32(x: f32) -> f32 { return bitcast<f32>(bits_f32(x) ^ 0x80000000u); }
fn negative_f64(x: f64) -> f64 { return bitcast<f64>(bits_f64(x) ^ 0x8000000000000000lu); }
fn negative_if_T(x: T, negates: bool) -> T { return select(x, negative_T(x), negates); }

// For the exponent of a normal number.
fn power_of_two_f32(exponent: i32) -> f32 { return bitcast<f32>(u32(exponent + 127) << 23u); }
fn power_of_two_f64(exponent: i32) -> f64 { return decode_f64(vec2(0u, u32(exponent + 1023) << 20u)); }
fn biased_exponent_f32(x: f32) -> i32 { return i32(size_f32(x) >> 23u); }
fn biased_exponent_f64(x: f64) -> i32 { return i32(u32(size_f64(x) >> 52u)); }

// `x * 2^exponent`, for up to twice the exponents of normal numbers.
fn scale_T(x: T, exponent: i32) -> T {
    let half = exponent >> 1u;
    return keep_T(keep_T(x * power_of_two_T(half)) * power_of_two_T(exponent - half));
}

// `floor(log2(abs(x)))`, for a finite number that is not zero.
fn exponent_T(x: T) -> i32 {
    let is_small = abs(x) < TINY_T;
    let lifted = select(x, keep_T(x * WHOLE_T), is_small);
    return biased_exponent_T(lifted) - BIAS_T - select(0, DIGITS_T - 1, is_small);
}

// The first half of the digits, so that products of halves are exact.
fn upper_half_f32(x: f32) -> f32 { return bitcast<f32>(bits_f32(x) & 0xfffff000u); }
fn upper_half_f64(x: f64) -> f64 { return bitcast<f64>(bits_f64(x) & 0xfffffffff8000000lu); }

// The rounded product, and what it lacks (Dekker). Not every device has a true `fma`.
fn exact_product_T(a: T, b: T) -> C {
    let product = multiply_T(a, b);
    let a1 = upper_half_T(a);
    let b1 = upper_half_T(b);
    let a2 = subtract_T(a, a1);
    let b2 = subtract_T(b, b1);
    return vec2(product, keep_T(keep_T(keep_T(a1 * b1 - product) + a1 * b2) + a2 * b1) + a2 * b2);
}

// The same for a sum whose first term is the larger, or zero.
fn exact_sum_T(a: T, b: T) -> C {
    let sum = add_T(a, b);
    return vec2(sum, subtract_T(b, subtract_T(sum, a)));
}

fn add_T(a: T, b: T) -> T { return keep_T(a + b); }
fn subtract_T(a: T, b: T) -> T { return keep_T(a - keep_T(b)); }
fn multiply_T(a: T, b: T) -> T { return keep_T(a * b); }
fn square_T(x: T) -> T { return keep_T(x * x); }
fn divide_f64(a: f64, b: f64) -> f64 { return keep_f64(a / keep_f64(b)); }

// A GPU's estimate is `a * (1 / b)`, which is lost if `1 / b` is subnormal, and can make 6 / 3 more than 2.
fn divide_f32(a: f32, b: f32) -> f32 {
    if MENDS_ESTIMATES {
        let factor = select(1f, 0.25f, abs(b) > 0x1p125f);
        let top = keep_f32(a * factor);
        let bottom = keep_f32(b * factor);
        let inverse = keep_f32(1f / bottom);
        let estimate = keep_f32(top * inverse);
        let mended = keep_f32(fma(keep_f32(fma(-estimate, bottom, top)), inverse, estimate));
        return select(estimate, mended, isfinite_f32(mended) & (estimate != 0f));
    } else {
        return keep_f32(a / keep_f32(b));
    }
}

fn sqrt_T(x: T) -> T {
    var root = keep_T(sqrt(x));
    if MENDS_ESTIMATES & (DIGITS_T == 24) {
        root = keep_T(fma(keep_T(fma(-root, root, x)), 0.5 / root, root));
    }
    return select(select(root, x, (x == 0.0) | !isfinite_T(x)), nan_T(), x < 0.0);
}

// A compiler that assumes no NaNs may turn `!(a < b)` into `a >= b`.
fn is_ordered_T(a: T, b: T) -> bool {
    if IGNORES_NANS { return max(size_T(a), size_T(b)) <= INFINITY_T; } else { return true; }
}

fn equal_T(a: T, b: T) -> bool { return (a == b) & is_ordered_T(a, b); }
fn not_equal_T(a: T, b: T) -> bool { return !equal_T(a, b); }
fn less_T(a: T, b: T) -> bool { return (a < b) & is_ordered_T(a, b); }
fn less_equal_T(a: T, b: T) -> bool { return (a <= b) & is_ordered_T(a, b); }
// The order of a sort.
fn before_T(a: T, b: T) -> bool { return less_T(a, b) | (isnan_T(b) & !isnan_T(a)); }
fn maximum_T(a: T, b: T) -> T { return select(b, a, less_equal_T(b, a) | isnan_T(a)); }
fn minimum_T(a: T, b: T) -> T { return select(b, a, less_equal_T(a, b) | isnan_T(a)); }
fn sign_T(x: T) -> T { return select(select(copysign_T(1.0, x), T(0), x == 0.0), x, isnan_T(x)); }

fn whole_T(x: T, rounded: T) -> T { return select(x, copysign_T(rounded, x), size_T(x) < size_T(WHOLE_T)); }
fn floor_T(x: T) -> T { return whole_T(x, floor(x)); }
fn ceil_T(x: T) -> T { return whole_T(x, ceil(x)); }
fn trunc_T(x: T) -> T { return whole_T(x, floor(abs(x))); }
fn round_T(x: T) -> T { return whole_T(x, round(x)); }

fn nextafter_T(x: T, toward: T) -> T {
    let bits = bits_T(x);
    let is_outward = (size_T(toward) > size_T(x)) & (signbit_T(x) == signbit_T(toward));
    let least = copysign_T(bitcast<T>(bits - bits + 1), toward);
    let next = select(bitcast<T>(select(bits - 1, bits + 1, is_outward)), least, size_T(x) == 0);
    let is_there = (bits == bits_T(toward)) | ((size_T(x) | size_T(toward)) == 0);
    return select(select(next, toward, is_there), nan_T(), isnan_T(x) | isnan_T(toward));
}

fn nextafter_f16(x: f32, toward: f32) -> f32 {
    let bits = encode_f16(x);
    let next = decode_f16(select(bits - 1u, bits + 1u, (x < toward) == (x > 0f)));
    let moved = select(select(next, copysign_f32(0x1p-24f, toward), x == 0f), toward, x == toward);
    return select(moved, nan_f32(), isnan_f32(x) | isnan_f32(toward));
}

// The exact remainder of two positive numbers, by long division.
fn rest_T(dividend: T, divisor: T) -> T {
    var rest = dividend;
    let lowest = exponent_T(divisor);
    let digits = scale_T(divisor, -lowest);
    // The count ends the loop on a device that flushes a subnormal in one operation and not in another.
    for (var turn = 0; (rest >= divisor) & (turn < 3 * BIAS_T); turn++) {
        let place = exponent_T(rest);
        let part = scale_T(digits, place);
        rest = subtract_T(rest, select(part, scale_T(digits, place - 1), part > rest));
    }
    return rest;
}

// The exponent that keeps a tiny divisor's remainders from being subnormal, and flushed.
fn lift_T(divisor: T) -> i32 { return select(0, DIGITS_T, abs_T(divisor) < TINY_T); }

// The exact remainder with the sign of `a`, scaled by `lift(b)`.
fn lifted_fmod_T(a: T, b: T) -> T {
    let is_defined = isfinite_T(a) & !isnan_T(b) & (b != 0.0);
    let divisor = select(T(1), scale_T(abs_T(b), lift_T(b)), is_defined);
    let coarse = rest_T(select(T(0), abs_T(a), is_defined), divisor);
    return select(nan_T(), copysign_T(rest_T(scale_T(coarse, lift_T(b)), divisor), a), is_defined);
}

fn is_rounded_up_T(rest: T, divisor: T) -> bool { return not_equal_T(rest, 0.0) & ((rest < 0.0) != (divisor < 0.0)); }

fn remainder_T(a: T, b: T) -> T {
    let rest = lifted_fmod_T(a, b);
    let lifted = select(rest, add_T(rest, scale_T(b, lift_T(b))), is_rounded_up_T(rest, b));
    return select(scale_T(lifted, -lift_T(b)), copysign_T(0.0, b), equal_T(rest, 0.0));
}

// The quotient that goes with `remainder`, as in Python.
fn floor_divide_T(a: T, b: T) -> T {
    let rest = lifted_fmod_T(a, b);
    let multiple = subtract_T(a, scale_T(rest, -lift_T(b)));
    let near = subtract_T(divide_T(multiple, b), select(T(0), T(1), is_rounded_up_T(rest, b)));
    let low = floor_T(near);
    let quotient = divide_T(a, b);
    let whole = select(select(low, low + 1.0, near - low > 0.5), copysign_T(0.0, quotient), near == 0.0);
    // For an infinity the standard has the plain quotient, where Python has NaN or -1.
    return select(whole, quotient, (b == 0.0) | isinf_T(a) | isinf_T(b));
}

fn hypot_T(a: T, b: T) -> T {
    let larger = max(abs(a), abs(b));
    let shift = select(select(0, BIAS_T * 3 / 4, larger < TINY_T), -BIAS_T * 3 / 4, larger > HUGE_T);
    let x = multiply_T(a, power_of_two_T(shift));
    let y = multiply_T(b, power_of_two_T(shift));
    return select(multiply_T(sqrt_T(x * x + y * y), power_of_two_T(-shift)), infinity_T(), isinf_T(a) | isinf_T(b));
}
