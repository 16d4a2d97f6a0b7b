// Complex numbers. Special values and branch cuts are those of C99's annex G, which NumPy and the array API standard
// share. The inverse functions follow Kahan, "Branch cuts for complex elementary functions".

fn real_C(z: C) -> T { return z.x; }
fn imag_C(z: C) -> T { return z.y; }
fn conj_C(z: C) -> C { return vec2(z.x, negative_T(z.y)); }
fn negative_C(z: C) -> C { return vec2(negative_T(z.x), negative_T(z.y)); }
fn times_i_C(z: C) -> C { return vec2(negative_T(z.y), z.x); }
fn over_i_C(z: C) -> C { return vec2(z.y, negative_T(z.x)); }
fn abs_C(z: C) -> T { return hypot_T(z.x, z.y); }
fn round_C(z: C) -> C { return vec2(round_T(z.x), round_T(z.y)); }
fn isnan_C(z: C) -> bool { return isnan_T(z.x) | isnan_T(z.y); }
fn isinf_C(z: C) -> bool { return isinf_T(z.x) | isinf_T(z.y); }
fn isfinite_C(z: C) -> bool { return isfinite_T(z.x) & isfinite_T(z.y); }
fn is_zero_C(z: C) -> bool { return (z.x == 0.0) & (z.y == 0.0); }
fn equal_C(a: C, b: C) -> bool { return equal_T(a.x, b.x) & equal_T(a.y, b.y); }
fn not_equal_C(a: C, b: C) -> bool { return !equal_C(a, b); }
fn add_C(a: C, b: C) -> C { return vec2(add_T(a.x, b.x), add_T(a.y, b.y)); }
fn subtract_C(a: C, b: C) -> C { return vec2(subtract_T(a.x, b.x), subtract_T(a.y, b.y)); }
fn square_C(z: C) -> C { return multiply_C(z, z); }

fn multiply_C(a: C, b: C) -> C {
    return vec2(subtract_T(multiply_T(a.x, b.x), a.y * b.y), add_T(multiply_T(a.x, b.y), multiply_T(a.y, b.x)));
}

// Smith's method, which does not square the divisor.
fn divide_C(a: C, b: C) -> C {
    let is_wide = abs(b.x) >= abs(b.y);
    let parts = select(b.yx, b, is_wide);
    let ratio = divide_T(parts.y, parts.x);
    let size = add_T(parts.x, multiply_T(parts.y, ratio));
    let small = vec2(multiply_T(a.x, ratio), multiply_T(a.y, ratio));
    let turned = select(vec2(small.x + a.y, small.y - a.x), vec2(a.x + small.y, a.y - small.x), is_wide);
    let top = select(turned, a, is_zero_C(b));
    let bottom = select(size, abs_T(b.x), is_zero_C(b));
    return vec2(divide_T(top.x, bottom), divide_T(top.y, bottom));
}

fn sign_C(z: C) -> C {
    let size = abs_C(z);
    let unit = select(vec2(divide_T(z.x, size), divide_T(z.y, size)), C(), size == 0.0);
    let along_axis = select(vec2(T(0), copysign_T(1.0, z.y)), vec2(copysign_T(1.0, z.x), T(0)), isinf_T(z.x));
    return select(unit, along_axis, isinf_T(z.x) != isinf_T(z.y));
}

fn sqrt_C(z: C) -> C {
    let larger = max(abs(z.x), abs(z.y));
    let shift = select(select(0, DIGITS_T, larger < TINY_T), -1, larger > HUGE_T);
    let scaled = vec2(scale_T(z.x, 2 * shift), scale_T(z.y, 2 * shift));
    let major = scale_T(sqrt_T(0.5 * add_T(abs_T(scaled.x), abs_C(scaled))), -shift);
    let minor = select(divide_T(abs_T(z.y), 2.0 * major), T(0), major == 0.0);
    var root = select(vec2(major, minor), vec2(minor, major), z.x < 0.0);
    root = select(root, vec2(infinity_T()), isinf_T(z.y));
    return vec2(root.x, copysign_T(root.y, z.y));
}

// `e^x * 2^shift * factors`, where the first may overflow although the products do not.
fn exp_times_T(x: T, shift: i32, factors: C) -> C {
    let parts = exp_parts_T(x, 0.0);
    let digits = add_T(1.0, parts.x);
    let exponent = i32(parts.y) + shift;
    let products = vec2(scale_T(multiply_T(digits, factors.x), exponent), scale_T(multiply_T(digits, factors.y), exponent));
    return select(select(products, factors * infinity_T(), x > EXP_LIMIT_T), vec2(x), isnan_T(x));
}

fn exp_C(z: C) -> C {
    let products = exp_times_T(z.x, 0, cis_T(z.y));
    let value = vec2(products.x, select(products.y, z.y, z.y == 0.0));
    let limit = select(vec2(z.x, nan_T()), vec2(T(0), copysign_T(0.0, z.y)), z.x < 0.0);
    return select(value, limit, isinf_T(z.x) & !isfinite_T(z.y));
}

// cos y - 1 = -2 sin²(y / 2), which keeps the digits of a small `z`.
fn expm1_C(z: C) -> C {
    let far = exp_C(z);
    let half = cis_T(0.5 * z.y).y;
    let drop = 2.0 * half * half;
    let near = select(expm1_T(z.x) * subtract_T(1.0, drop), 0.0, z.x == 0.0) - drop;
    return vec2(select(subtract_T(far.x, 1.0), near, abs(z.x) < 1.0), far.y);
}

// The logarithm of `abs(z)`. Near 1 that is half of `log1p(x² - 1 + y²)`.
fn log_abs_C(z: C) -> T {
    let large = max(abs(z.x), abs(z.y));
    let small = min(abs(z.x), abs(z.y));
    let shift = select(select(0, DIGITS_T, large < TINY_T), -1, large > HUGE_T);
    let far = log_T(hypot_T(scale_T(z.x, shift), scale_T(z.y, shift))) - T(shift) * LN_2;
    let near = 0.5 * log1p_T(subtract_T(large, 1.0) * add_T(large, 1.0) + small * small);
    return select(far, near, (large > 0.5) & (large < 2.0) & !isnan_C(z));
}

fn log_C(z: C) -> C { return vec2(log_abs_C(z), atan2_T(z.y, z.x)); }
fn log2_C(z: C) -> C { return log_C(z) * LOG2_E; }
fn log10_C(z: C) -> C { return log_C(z) * LOG10_E; }

fn log1p_C(z: C) -> C {
    let far = log_C(vec2(add_T(z.x, 1.0), z.y));
    let near = 0.5 * log1p_T(z.x * add_T(z.x, 2.0) + z.y * z.y);
    return vec2(select(far.x, near, (abs(z.x) < 0.5) & (abs(z.y) < 0.5)), far.y);
}

// A small whole power is a product, as in NumPy.
fn pow_C(z: C, power: C) -> C {
    let one = vec2(T(1), T(0));
    var result = one;
    if (power.y == 0.0) & (floor_T(power.x) == power.x) & (abs(power.x) < 100.0) {
        var factor = z;
        var is_first = true;
        for (var rest = u32(abs(power.x)); rest != 0u; rest >>= 1u) {
            let is_set = (rest & 1u) != 0u;
            result = select(result, select(multiply_C(result, factor), factor, is_first), is_set);
            is_first = is_first & !is_set;
            factor = square_C(factor);
        }
        result = select(result, divide_C(one, result), power.x < 0.0);
    } else {
        result = exp_C(multiply_C(power, log_C(z)));
    }
    return select(result, select(vec2(nan_T()), C(), power.x > 0.0), is_zero_C(z) & !is_zero_C(power));
}

// `sinh x * factors.x` and `cosh x * factors.y`.
fn hyperbolic_times_T(x: T, factors: C) -> C {
    let halves = exp_times_T(abs(x), -1, factors);
    let far = vec2(negative_if_T(halves.x, x < 0.0), halves.y);
    return select(vec2(multiply_T(sinh_T(x), factors.x), multiply_T(cosh_T(x), factors.y)), far, abs(x) > 20.0);
}

fn sinh_C(z: C) -> C {
    let value = hyperbolic_times_T(z.x, cis_T(z.y));
    let stays = !isfinite_T(z.y) & ((z.x == 0.0) | isinf_T(z.x));
    return vec2(select(value.x, z.x, stays), select(value.y, z.y, z.y == 0.0));
}

fn cosh_C(z: C) -> C {
    let value = hyperbolic_times_T(z.x, cis_T(z.y).yx).yx;
    // A driver may take a choice between the constants 0 and -0 for no choice.
    let nothing = copysign_T(0.0, negative_if_T(z.x, signbit_T(z.y)));
    let is_real = (z.y == 0.0) | ((z.x == 0.0) & !isfinite_T(z.y));
    return vec2(select(value.x, infinity_T(), isinf_T(z.x) & !isfinite_T(z.y)), select(value.y, nothing, is_real));
}

fn tanh_C(z: C) -> C {
    let turn = cis_T(z.y);
    let sine = sinh_T(z.x);
    let size = sine * sine + turn.x * turn.x;
    let near = vec2(divide_T(sine * sqrt_T(1.0 + sine * sine), size), divide_T(turn.x * turn.y, size));
    let trace = select(copysign_T(0.0, z.y), exp_times_T(-2.0 * abs(z.x), 2, vec2(turn.x * turn.y)).x, isfinite_T(z.y));
    let is_far = (abs(z.x) > 20.0) & (isfinite_T(z.y) | isinf_T(z.x));
    let value = select(near, vec2(copysign_T(1.0, z.x), trace), is_far);
    return vec2(select(value.x, z.x, z.x == 0.0), select(value.y, z.y, z.y == 0.0));
}

fn sin_C(z: C) -> C { return over_i_C(sinh_C(times_i_C(z))); }
fn cos_C(z: C) -> C { return cosh_C(times_i_C(z)); }
fn tan_C(z: C) -> C { return over_i_C(tanh_C(times_i_C(z))); }

// The real parts of `asin z` and `acos z`, as the sides of an angle each, and the imaginary part of `asin z`.
fn arc_parts_C(z: C) -> array<C, 3> {
    let below = sqrt_C(vec2(subtract_T(1.0, z.x), negative_T(z.y)));
    let above = sqrt_C(vec2(add_T(1.0, z.x), z.y));
    let is_far = (abs(z.x) > WHOLE_T) | (abs(z.y) > WHOLE_T);
    let height = select(asinh_T(below.x * above.y - below.y * above.x), log_abs_C(z) + LN_2, is_far);
    return array(
        select(vec2(z.x, abs_T(below.x * above.x - below.y * above.y)), vec2(z.x, abs_T(z.y)), is_far),
        select(vec2(below.x, above.x), vec2(abs_T(z.y), z.x), is_far),
        vec2(copysign_T(height, z.y), select(T(2), T(1), is_far)),
    );
}

fn asin_C(z: C) -> C {
    let parts = arc_parts_C(z);
    return vec2(select(atan2_T(parts[0].x, parts[0].y), z.x, z.x == 0.0), parts[2].x);
}

fn acos_C(z: C) -> C {
    let parts = arc_parts_C(z);
    let angle = parts[2].y * atan2_T(parts[1].x, parts[1].y);
    return vec2(select(angle, PI_WHOLE / 2.0, z.x == 0.0), negative_T(parts[2].x));
}

fn asinh_C(z: C) -> C { return asin_C(z.yx).yx; }

fn acosh_C(z: C) -> C {
    let arc = acos_C(z);
    return vec2(abs_T(arc.y), copysign_T(arc.x, z.y));
}

fn atanh_C(z: C) -> C {
    let x = abs_T(z.x);
    let y = abs_T(z.y);
    let gap = subtract_T(1.0, x);
    let near = 0.25 * log1p_T(divide_T(4.0 * x, gap * gap + y * y));
    let at_pole = 0.5 * (LN_2 - log_T(y));
    let size = hypot_T(0.5 * x, 0.5 * y);
    let far = select(divide_T(divide_T(0.25 * x, size), size), T(0), isinf_C(z));
    let is_far = (x > WHOLE_T) | (y > WHOLE_T);
    let real = select(select(near, at_pole, (x == 1.0) & (y < TINY_T)), far, is_far);
    let angle = select(0.5 * atan2_T(2.0 * y, gap * add_T(1.0, x) - y * y), PI_WHOLE / 2.0, is_far);
    let is_unknown = isnan_T(y) | (isnan_T(x) & !isinf_T(y));
    return vec2(copysign_T(select(real, x, x == 0.0), z.x), copysign_T(select(angle, nan_T(), is_unknown), z.y));
}

fn atan_C(z: C) -> C { return atanh_C(z.yx).yx; }
