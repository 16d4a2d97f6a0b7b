// The trigonometric functions and their inverses. A driver's own may be right only near zero, and only to 2^-11.

const PI_WHOLE = 3.141592653589793;
// Up to here, the first two parts of `QUARTER_TURN` times a count of quarter turns are exact.
const SHORT_ANGLE_f32 = 6000.0;
const SHORT_ANGLE_f64 = 1500000.0;
// 96 zeros and the binary digits of 2/π; π/2 in three parts; and what `PI_WHOLE` loses as a float.
const TWO_OVER_PI = array<u32, 41>(
    0x00000000u, 0x00000000u, 0x00000000u, 0xa2f9836eu, 0x4e441529u, 0xfc2757d1u, 0xf534ddc0u, 0xdb629599u, 0x3c439041u,
    0xfe5163abu, 0xdebbc561u, 0xb7246e3au, 0x424dd2e0u, 0x06492eeau, 0x09d1921cu, 0xfe1deb1cu, 0xb129a73eu, 0xe88235f5u,
    0x2ebb4484u, 0xe99c7026u, 0xb45f7e41u, 0x3991d639u, 0x835339f4u, 0x9c845f8bu, 0xbdf9283bu, 0x1ff897ffu, 0xde05980fu,
    0xef2f118bu, 0x5a0a6d1fu, 0x6d367ecfu, 0x27cb09b7u, 0x4f463f66u, 0x9e5fea2du, 0x7527bac7u, 0xebe5f17bu, 0x3d0739f7u,
    0x8a5292eau, 0x6bfb5fb1u, 0x1f8d5d08u, 0x56033046u, 0xfc7b6babu,
);
const QUARTER_TURN_f32 = vec3(1.57080078125, -4.453584551811218e-06, -8.705515752716053e-10);
const QUARTER_TURN_f64 = vec3(1.5707963267341256, 6.077100506303966e-11, 2.0222662487959506e-21);
const PI_TAIL_f32 = -8.742278000372485e-08;
const PI_TAIL_f64 = 1.2246467991473532e-16;

// The digits of a normal number, as an integer.
fn significand_f32(x: f32) -> vec2u { return vec2((bits_f32(x) & 0x7fffffu) | 0x800000u, 0u); }
fn significand_f64(x: f64) -> vec2u { return (encode_f64(x) & vec2(0xffffffffu, 0xfffffu)) | vec2(0u, 0x100000u); }

// `reduce_angle` in integers, for any angle above 1 (Payne and Hanek). Of 2/π it takes 192 digits, from the first that
// makes less than whole turns. Two bits of the product count the quarters, and the others are the rest.
fn reduce_long_angle_T(x: T) -> C {
    let digits = significand_T(x);
    let first = u32(clamp(biased_exponent_T(x) - BIAS_T, 0, BIAS_T) - (DIGITS_T - 1) + 94);
    var carry = vec2(0u);
    var top = vec4(0u);
    // The compiler would unroll a count that it knew, at every use.
    for (var left = 6u | zero(); left > 0u; left--) {
        let at = first / 32u + left - 1u;
        let word = shift_left_u64(vec2(TWO_OVER_PI[at + 1u], TWO_OVER_PI[at]), first % 32u).y;
        let low = add_u64(wide_product(word, digits.x), vec2(carry.x, 0u));
        carry = add_u64(add_u64(wide_product(word, digits.y), vec2(low.y, 0u)), vec2(carry.y, 0u));
        top = vec4(top.yzw, low.x);
    }
    let is_past_half = (top.w & 0x20000000u) != 0u;
    let rest = select(top, ~top, is_past_half) & vec4(vec3(0xffffffffu), 0x1fffffffu);
    let fraction = keep_T(keep_T(T(rest.x) * 0x1p-32 + T(rest.y)) * 0x1p-32 + T(rest.z)) * 0x1p-32 + T(rest.w);
    let radians = multiply_T(keep_T(fraction), PI_WHOLE * 0x1p-31);
    return vec2(negative_if_T(radians, is_past_half), T((top.w >> 30u) + u32(is_past_half)));
}

// A positive angle as a rest of at most π/4, and a count of quarter turns.
fn reduce_angle_T(x: T) -> C {
    let count = floor(x * (2.0 / PI_WHOLE) + 0.5);
    let rest = keep_T(keep_T(keep_T(x - count * QUARTER_TURN_T.x) - count * QUARTER_TURN_T.y) - count * QUARTER_TURN_T.z);
    var reduced = vec2(rest, count);
    if (x > SHORT_ANGLE_T) | (abs(rest) < x * (4.0 * EPSILON_T)) {
        reduced = reduce_long_angle_T(x);
    }
    return reduced;
}

// The cosine and the sine.
fn cis_T(x: T) -> C {
    let reduced = reduce_angle_T(abs_T(x));
    let quarters = u32(reduced.y);
    let square = -reduced.x * reduced.x;
    let sine = reduced.x + keep_T(reduced.x * square * sin_series_T(square));
    let cosine = 1.0 + keep_T(square * (0.5 + square * cos_series_T(square)));
    let turned = select(vec2(cosine, sine), vec2(-sine, cosine), (quarters & 1u) != 0u);
    let is_behind = (quarters & 2u) != 0u;
    let odd = select(negative_if_T(turned.y, is_behind != signbit_T(x)), x, abs(x) < TINY_T);
    return select(vec2(nan_T()), vec2(negative_if_T(turned.x, is_behind), odd), isfinite_T(x));
}

fn cos_T(x: T) -> T { return cis_T(x).x; }
fn sin_T(x: T) -> T { return cis_T(x).y; }

fn tan_T(x: T) -> T {
    let both = cis_T(x);
    return divide_T(both.y, both.x);
}

fn beyond_T(half_turns: T, angle: T) -> T { return add_T(add_T(angle, half_turns * PI_TAIL_T), half_turns * PI_WHOLE); }

fn atan2_T(y: T, x: T) -> T {
    let is_steep = size_T(y) > size_T(x);
    let small = abs_T(select(y, x, is_steep));
    let large = abs_T(select(x, y, is_steep));
    // Two zeros make an angle of 0, and two infinities one of π/4.
    let ratio = select(divide_T(small, large), select(T(1), T(0), small == 0.0), small == large);
    let is_high = ratio > 0.41421356237309503;
    let near = select(ratio, divide_T(subtract_T(ratio, 1.0), add_T(ratio, 1.0)), is_high);
    var angle = near - keep_T(near * near * near * atan_series_T(-near * near));
    angle = select(angle, beyond_T(0.25, angle), is_high);
    angle = select(angle, beyond_T(0.5, -angle), is_steep);
    angle = select(angle, beyond_T(1.0, -angle), signbit_T(x));
    return select(copysign_T(angle, y), nan_T(), isnan_T(x) | isnan_T(y));
}

fn other_leg_T(x: T) -> T { return sqrt_T(multiply_T(subtract_T(1.0, x), add_T(1.0, x))); }
fn atan_T(x: T) -> T { return atan2_T(x, 1.0); }
fn asin_T(x: T) -> T { return atan2_T(x, other_leg_T(x)); }
fn acos_T(x: T) -> T { return atan2_T(other_leg_T(x), x); }
