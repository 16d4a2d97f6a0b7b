// Correctly rounded results from the device's own floats. Each function sets `in_doubt` where its result may be wrong.
// This file is included once for each width, with the width in place of the suffix N.
//
// src/shader/raise/library.rs declares `hidden_zero` and `in_doubt`, and chooses `fence` and `residual` for the device.

// The same number, of which a compiler knows nothing, so that it cannot rearrange the arithmetic around it.
fn hide_N(x: Float_N) -> Float_N {
    return float_N(bits_N(x) + Bits_N(hidden_zero));
}

// Whether `x` is so far from both ends of the range that it can be split, and a product's error is not subnormal.
fn is_moderate_N(x: Bits_N) -> bool {
    const PLACE = 32u - WIDTH_N + DIGITS_N;
    const LEAST = 2u * DIGITS_N + 1u;
    const END = 2u * u32(BIAS_N) - DIGITS_N - 3u;
    return (top_N(x) << 1u) - (LEAST << PLACE) < ((END - LEAST) << PLACE);
}

// The upper half of the digits of `x` (Veltkamp).
fn head_N(x: Float_N) -> Float_N {
    let spread = hide_N(x * Float_N((1u << ((DIGITS_N + 1u) / 2u)) + 1u));
    return hide_N(spread - hide_N(spread - x));
}

// What the rounding of `product = a * b` lost (Dekker).
fn product_error_N(a: Float_N, b: Float_N, product: Float_N) -> Float_N {
    let a_head = head_N(a);
    let b_head = head_N(b);
    let a_tail = hide_N(a - a_head);
    let b_tail = hide_N(b - b_head);
    let error = hide_N(hide_N(a_head * b_head - product) + a_head * b_tail);
    return hide_N(hide_N(error + a_tail * b_head) + a_tail * b_tail);
}

// What the rounding of `sum = a + b` lost (Knuth).
fn sum_error_N(a: Float_N, b: Float_N, sum: Float_N) -> Float_N {
    let b_part = hide_N(sum - a);
    return hide_N(hide_N(a - hide_N(sum - b_part)) + hide_N(b - b_part));
}

// `c - a * b`, where the two are close.
fn split_residual_N(c: Float_N, a: Float_N, b: Float_N) -> Float_N {
    let product = hide_N(a * b);
    return hide_N(hide_N(c - product) - product_error_N(a, b, product));
}

// `fma` without the instruction: the two errors' sum is rounded to odd (Boldo and Melquiond).
// The caller has ruled out underflow.
fn split_fma_N(a: Float_N, b: Float_N, c: Float_N) -> Float_N {
    let product = hide_N(a * b);
    let sum = hide_N(product + c);
    let first = product_error_N(a, b, product);
    let second = sum_error_N(product, c, sum);
    let errors = hide_N(first + second);
    let nearest = bits_N(errors);
    let lost = bits_N(sum_error_N(first, second, errors));
    let inward = select(nearest, subtract_N(nearest, UNIT_N), is_negative_N(nearest ^ lost));
    let odd = select(inward | UNIT_N, nearest, is_zero_N(lost));
    in_doubt |= all((nearest & INFINITY_N) == INFINITY_N);
    let total = bits_N(sum + float_N(odd));
    return hide_N(float_N(select(total, bits_N(sum), is_zero_N(nearest))));
}

// The slow path's first try, on a device with a true `fma`.
fn careful_fma_N(a: Bits_N, b: Bits_N, c: Bits_N) -> Bits_N {
    let result = bits_N(fma(float_N(a), float_N(b), float_N(c)));
    if is_moderate_N(result) & (field_N(a) != 0u) & (field_N(b) != 0u) & ((field_N(c) != 0u) | is_zero_N(c)) {
        return result;
    }
    return slow_fma_N(a, b, c);
}

// A device's reciprocals are off by less than half of this. For `f64` no API promises more than for `f32`, so
// those get one step of Newton's method.
const SLACK_N = 0x1p-19;

// An estimate is corrected by a little too little and by a little too much. The true quotient lies between the two,
// which round to one float or to neighbours. The residual then tells which is nearer.
fn quotient_N(dividend: Bits_N, divisor: Bits_N) -> Bits_N {
    let a = float_N(dividend);
    let b = float_N(divisor);
    var inverse = 1 / b;
    if WIDTH_N > 32u {
        inverse = hide_N(inverse);
        inverse = fma(inverse, hide_N(fma(-b, inverse, 1)), inverse);
    }
    let estimate = hide_N(a * inverse);
    let correction = residual_N(a, estimate, b) * inverse;
    let near = fence_N(fma(correction, 1 - SLACK_N, estimate));
    let far = fence_N(fma(correction, 1 + SLACK_N, estimate));
    let is_far = abs(residual_N(a, near, b)) > abs(fence_N(far - near) * (b * 0.5));
    let is_in_range = is_moderate_N(dividend) & is_moderate_N(bits_N(estimate));
    in_doubt |= !(is_moderate_N(divisor) & (is_in_range | is_zero_N(dividend)));
    // The correction may have lost the sign of a zero.
    return bits_N(select(near, far, is_far)) | (bits_N(estimate) & SIGN_N);
}

// As `quotient`. The greater of two neighbours is the nearer if `x` is above their product (Tuckerman).
fn root_N(square: Bits_N) -> Bits_N {
    let x = float_N(square);
    var inverse = inverseSqrt(x);
    if WIDTH_N > 32u {
        inverse = hide_N(inverse);
        inverse = fma(inverse * 0.5, hide_N(fma(-hide_N(x * inverse), inverse, 1)), inverse);
    }
    let estimate = hide_N(x * inverse);
    let correction = residual_N(x, estimate, estimate) * inverse;
    let near = fence_N(fma(correction, 0.5 - SLACK_N / 2, estimate));
    let far = fence_N(fma(correction, 0.5 + SLACK_N / 2, estimate));
    let is_far = (residual_N(x, near, far) > 0) == (correction > 0);
    in_doubt |= !((is_moderate_N(square) & !is_negative_N(square)) | is_zero_N(square));
    return select(bits_N(select(near, far, is_far)), square, is_zero_N(square));
}
