// Comparisons, conversions and rounding to integers, by integer arithmetic alone, which leaves a driver no freedom.
// This file is included once for each width, with the width in place of the suffix N.

fn is_zero_N(x: Bits_N) -> bool { return all((x & ~SIGN_N) == Bits_N()); }
fn is_infinite_N(x: Bits_N) -> bool { return all((x & ~SIGN_N) == INFINITY_N); }
fn is_nan_N(x: Bits_N) -> bool { return less_N(INFINITY_N, x & ~SIGN_N); }
fn is_negative_N(x: Bits_N) -> bool { return any((x & SIGN_N) != Bits_N()); }

// Gives a NaN the bits that strict mode prescribes.
fn canonical_N(x: Bits_N) -> Bits_N { return select(x, ~SIGN_N, is_nan_N(x)); }

// The integer `x`, negated if the top bit of `sign` is set.
fn negated_if_N(x: Bits_N, sign: Bits_N) -> Bits_N {
    return select(x, subtract_N(Bits_N(), x), is_negative_N(sign));
}

// The biased exponent.
fn field_N(x: Bits_N) -> u32 { return (top_N(x) << 1u) >> (32u - WIDTH_N + DIGITS_N); }

// Ascends as the floats do, with -0 below +0.
fn rank_N(x: Bits_N) -> Bits_N { return select(x | SIGN_N, ~x, is_negative_N(x)); }

fn float_equal_N(a: Bits_N, b: Bits_N) -> bool { return (all(a == b) & !is_nan_N(a)) | is_zero_N(a | b); }

fn float_less_N(a: Bits_N, b: Bits_N) -> bool {
    return less_N(rank_N(a), rank_N(b)) & !(is_nan_N(a) | is_nan_N(b) | is_zero_N(a | b));
}

fn float_less_equal_N(a: Bits_N, b: Bits_N) -> bool {
    return !(less_N(rank_N(b), rank_N(a)) | is_nan_N(a) | is_nan_N(b)) | is_zero_N(a | b);
}

fn float_min_N(a: Bits_N, b: Bits_N) -> Bits_N {
    return select(a, canonical_N(b), is_nan_N(a) | (less_N(rank_N(b), rank_N(a)) & !is_nan_N(b)));
}

fn float_max_N(a: Bits_N, b: Bits_N) -> Bits_N {
    return select(a, canonical_N(b), is_nan_N(a) | (less_N(rank_N(a), rank_N(b)) & !is_nan_N(b)));
}

// The bits of `x` that are worth less than 1, if it is at least 1.
fn fraction_mask_N(x: Bits_N) -> Bits_N { return right_N(FRACTION_N, field_N(x) - u32(BIAS_N)); }

// Adds `carry` and drops the fraction. Below 1 the result is 0, or 1 if `reaches_one`.
fn whole_N(x: Bits_N, carry: Bits_N, reaches_one: bool) -> Bits_N {
    let small = select(Bits_N(), ONE_N, reaches_one) | (x & SIGN_N);
    return select(canonical_N(add_N(x, carry) & ~fraction_mask_N(x)), small, field_N(x) < u32(BIAS_N));
}

fn whole_outward_N(x: Bits_N, is_outward: bool) -> Bits_N {
    return whole_N(x, select(Bits_N(), fraction_mask_N(x), is_outward), is_outward & !is_zero_N(x));
}

fn trunc_N(x: Bits_N) -> Bits_N { return whole_N(x, Bits_N(), false); }
fn floor_N(x: Bits_N) -> Bits_N { return whole_outward_N(x, is_negative_N(x)); }
fn ceil_N(x: Bits_N) -> Bits_N { return whole_outward_N(x, !is_negative_N(x)); }

fn round_N(x: Bits_N) -> Bits_N {
    let mask = fraction_mask_N(x);
    let is_odd = any((x & add_N(mask, UNIT_N)) != Bits_N());
    let carry = right_N(add_N(mask, word_N(u32(is_odd))), 1u);
    return whole_N(x, carry, less_N(HALF_N, x & ~SIGN_N));
}

// A size of `digits * 2^scale`. The top bit of `digits` is set, unless the float is zero.
struct Parts_N { digits: Bits_N, scale: i32 }

fn parts_N(x: Bits_N) -> Parts_N {
    let field = field_N(x);
    let digits = (x & FRACTION_N) | select(add_N(FRACTION_N, UNIT_N), Bits_N(), field == 0u);
    let zeros = leading_zeros_N(digits);
    let scale = i32(max(field, 1u) - zeros) - (BIAS_N + i32(DIGITS_N) - 1);
    // A zero is smaller than any product.
    return Parts_N(left_N(digits, zeros), select(scale, -8 * BIAS_N, zeros == WIDTH_N));
}

// The float nearest to `digits * 2^scale`. A set bit below the first that is dropped may stand for any rest.
fn rounded_N(digits: Bits_N, scale: i32) -> Bits_N {
    let zeros = leading_zeros_N(digits);
    let normal = left_N(digits, zeros);
    let field = scale - i32(zeros) + (i32(WIDTH_N) - 1 + BIAS_N);
    let dropped = WIDTH_N - DIGITS_N + u32(max(1 - field, 0));
    let kept = right_N(normal, dropped);
    let is_up = less_N(SIGN_N, left_N(normal, WIDTH_N - dropped) | (kept & UNIT_N));
    // The leading digit, and a carry out of the others, add to the exponent.
    let exponent = left_N(word_N(u32(max(field - 1, 0))), DIGITS_N - 1u);
    let size = add_N(add_N(exponent, kept), word_N(u32(is_up)));
    return select(select(size, INFINITY_N, field > 2 * BIAS_N), Bits_N(), zeros == WIDTH_N);
}

fn from_unsigned_N(x: Bits_N) -> Bits_N { return rounded_N(x, 0); }
fn from_signed_N(x: Bits_N) -> Bits_N { return rounded_N(negated_if_N(x, x), 0) | (x & SIGN_N); }

// The whole part of the size of `x`, or all ones if that does not fit. A NaN has 0.
fn whole_size_N(x: Bits_N) -> Bits_N {
    let spare = BIAS_N + i32(WIDTH_N) - 1 - i32(field_N(x));
    let size = right_N(left_N(x, WIDTH_N - DIGITS_N) | SIGN_N, u32(spare));
    return select(size, ~Bits_N(), (spare < 0) & !is_nan_N(x));
}

fn to_unsigned_N(x: Bits_N) -> Bits_N { return select(whole_size_N(x), Bits_N(), is_negative_N(x)); }

fn to_signed_N(x: Bits_N) -> Bits_N {
    let size = whole_size_N(x);
    return select(negated_if_N(size, x), select(~SIGN_N, SIGN_N, is_negative_N(x)), is_negative_N(size));
}
