// Exponentials, logarithms and the hyperbolic functions. Each reduces its argument to a short interval, and sums a
// Taylor series there.

const LN_2 = 0.6931471805599453;
const LOG2_E = 1.4426950408889634;
const LOG10_E = 0.4342944819032518;
// ln 2 in two parts. The first times any exponent is exact.
const LN_2_HEAD_f32 = 0x1.62e4p-1;
const LN_2_TAIL_f32 = 1.4286068203094173e-6;
const LN_2_HEAD_f64 = 0x1.62e42feep-1;
const LN_2_TAIL_f64 = 1.9082149292705877e-10;
// What `LOG10_E` loses as a float.
const LOG10_E_TAIL_f32 = -1.010305006321488e-8;
const LOG10_E_TAIL_f64 = 1.098319650216765e-17;
// Beyond this, `exp` is zero or infinite.
const EXP_LIMIT_f32 = 160.0;
const EXP_LIMIT_f64 = 1400.0;

// `e^rest - 1` and `count`, where `x + tail = rest + count * ln 2`.
fn exp_parts_T(x: T, tail: T) -> C {
    let limited = clamp(x, -EXP_LIMIT_T, EXP_LIMIT_T);
    let count = floor(limited * LOG2_E + 0.5);
    let rest = keep_T(keep_T(limited - count * LN_2_HEAD_T) + keep_T(tail - count * LN_2_TAIL_T));
    return vec2(keep_T(rest + rest * rest * exp_series_T(rest)), count);
}

// `e^(x + tail) * 2^shift`, which overflows only if the result does.
fn exp_shifted_T(x: T, tail: T, shift: i32) -> T {
    let parts = exp_parts_T(x, tail);
    return select(scale_T(add_T(1.0, parts.x), i32(parts.y) + shift), x, isnan_T(x));
}

fn exp_T(x: T) -> T { return exp_shifted_T(x, 0.0, 0); }

fn expm1_T(x: T) -> T {
    let parts = exp_parts_T(x, 0.0);
    let count = i32(parts.y);
    let power = power_of_two_T(clamp(count, -DIGITS_T, DIGITS_T));
    let near = power * parts.x + subtract_T(power, 1.0);
    let far = subtract_T(scale_T(add_T(1.0, parts.x), count), 1.0);
    return select(select(near, far, abs(count) > DIGITS_T), x, isnan_T(x) | (abs(x) < TINY_T));
}

// `f` and `count`, where `x = (1 + f) * 2^count` and `1 + f` is within a factor of √2 of 1.
fn log_parts_T(x: T) -> C {
    let exponent = exponent_T(x);
    let digits = scale_T(x, -exponent);
    let is_high = digits > 1.4142135623730951;
    return vec2(subtract_T(select(digits, digits * 0.5, is_high), 1.0), T(exponent + i32(is_high)));
}

// ln(1 + f) = 2 atanh(s) for s = f / (2 + f), and 2s = f - sf.
fn log_near_one_T(f: T) -> T {
    let s = divide_T(f, add_T(2.0, f));
    return keep_T(f + keep_T(s * (2.0 * s * s * log_series_T(s * s) - f)));
}

// `value`, unless the logarithm of `x` is special.
fn log_or_special_T(x: T, value: T) -> T {
    return select(select(select(x, value, isfinite_T(x)), nan_T(), x < 0.0), negative_T(infinity_T()), x == 0.0);
}

fn log_T(x: T) -> T {
    let parts = log_parts_T(x);
    return log_or_special_T(x, parts.y * LN_2_HEAD_T + keep_T(log_near_one_T(parts.x) + parts.y * LN_2_TAIL_T));
}

fn log2_T(x: T) -> T {
    let parts = log_parts_T(x);
    return log_or_special_T(x, parts.y + log_near_one_T(parts.x) * LOG2_E);
}

// The logarithm as a sum of two floats, with some six digits more than one has.
fn long_log_T(x: T) -> C {
    let parts = log_parts_T(x);
    let f = parts.x;
    let s = divide_T(f, add_T(2.0, f));
    let sf = exact_product_T(s, f);
    let s_tail = subtract_T(subtract_T(keep_T(f - 2.0 * s), sf.x), sf.y) / (2.0 + f);
    let higher = keep_T(2.0 * s * s * s * log_series_T(s * s) + 2.0 * s_tail * (1.0 + s * s));
    let head = exact_sum_T(multiply_T(parts.y, LN_2_HEAD_T), 2.0 * s);
    return exact_sum_T(head.x, keep_T(higher + keep_T(head.y + parts.y * LN_2_TAIL_T)));
}

// With the longer logarithm, that of a power of ten is exact.
fn log10_T(x: T) -> T {
    let logarithm = long_log_T(x);
    let head = exact_product_T(logarithm.x, LOG10_E);
    return log_or_special_T(x, head.x + keep_T(head.y + logarithm.y * LOG10_E + logarithm.x * LOG10_E_TAIL_T));
}

// The second term is what the sum's rounding lost.
fn log1p_T(x: T) -> T {
    let sum = add_T(1.0, x);
    let lost = select(T(0), subtract_T(x, subtract_T(sum, 1.0)) / sum, (sum > 0.0) & (sum < WHOLE_T));
    return select(add_T(log_T(sum), lost), x, abs(x) < TINY_T);
}

fn logaddexp_T(a: T, b: T) -> T {
    let top = maximum_T(a, b);
    let distance = abs(subtract_T(a, b));
    // Beside a tiny number even a subnormal term counts, and a device may flush it.
    let lift = select(0, DIGITS_T, (abs(top) < TINY_T) & (distance > T(BIAS_T / 2)));
    let sum = add_T(scale_T(top, lift), log1p_T(exp_shifted_T(-distance, 0.0, lift)));
    return select(scale_T(sum, -lift), a + LN_2, a == b);
}

fn pow_T(x: T, y: T) -> T {
    let size = abs_T(x);
    let logarithm = long_log_T(size);
    // Beyond this the result is 0, 1 or infinite in any case.
    let power = clamp(y, -HUGE_T, HUGE_T);
    let head = exact_product_T(logarithm.x, power);
    let tail = select(T(0), head.y + logarithm.y * power, abs(head.x) < EXP_LIMIT_T);
    var result = exp_shifted_T(head.x, tail, 0);

    let is_whole = floor_T(y) == y;
    if is_whole & (y > 0.0) & (y <= T(DIGITS_T)) & ((y <= 3.0) | ((floor_T(size) == size) & (result <= 4.0 * WHOLE_T))) {
        // These are exact, or nearly so.
        result = size;
        for (var factors = T(1); factors < y; factors += 1.0) { result = multiply_T(result, size); }
    }
    result = select(result, select(T(0), infinity_T(), (size > 1.0) == (y > 0.0)), (size == 0.0) | isinf_T(x));
    result = negative_if_T(result, signbit_T(x) & is_whole & (floor_T(y * 0.5) != y * 0.5));
    let is_undefined = isnan_T(x) | isnan_T(y) | ((x < 0.0) & isfinite_T(x) & !is_whole);
    return select(select(result, nan_T(), is_undefined), T(1), (x == 1.0) | (y == 0.0));
}

fn sinh_T(x: T) -> T {
    let size = abs_T(x);
    let half = exp_shifted_T(size, 0.0, -1);
    let near = size + size * (x * x) * sin_series_T(x * x);
    return copysign_T(select(half - divide_T(0.25, half), near, size < 0.9), x);
}

fn cosh_T(x: T) -> T {
    let half = exp_shifted_T(abs_T(x), 0.0, -1);
    return add_T(half, divide_T(0.25, half));
}

fn tanh_T(x: T) -> T {
    let less_one = expm1_T(-2.0 * abs(x));
    return select(copysign_T(divide_T(less_one, add_T(less_one, 2.0)), x), x, abs(x) < TINY_T);
}

// `ln(2x)` where `x` is so large that `x² ± 1` is `x²`, and otherwise `ln(1 + excess)`.
fn inverse_hyperbolic_T(x: T, excess: T) -> T {
    let is_large = x > WHOLE_T;
    return log1p_T(select(excess, x, is_large)) + select(T(0), T(LN_2), is_large);
}

fn asinh_T(x: T) -> T {
    let size = abs_T(x);
    return copysign_T(inverse_hyperbolic_T(size, size + divide_T(x * x, sqrt_T(x * x + 1.0) + 1.0)), x);
}

fn acosh_T(x: T) -> T {
    let excess = subtract_T(x, 1.0);
    return select(inverse_hyperbolic_T(x, excess + sqrt_T(excess * add_T(x, 1.0))), nan_T(), x < 1.0);
}

fn atanh_T(x: T) -> T {
    let size = abs_T(x);
    let value = copysign_T(0.5 * log1p_T(divide_T(2.0 * size, subtract_T(1.0, size))), x);
    return select(value, nan_T(), size > 1.0);
}
