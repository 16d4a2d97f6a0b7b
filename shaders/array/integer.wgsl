// Integers, as NumPy has them: they wrap, division rounds down, `x / 0` and `x % 0` are 0, and a shift by the width or
// more leaves only the sign.

fn add_I(a: I, b: I) -> I { return a + b; }
fn subtract_I(a: I, b: I) -> I { return a - b; }
fn multiply_I(a: I, b: I) -> I { return a * b; }
fn square_I(x: I) -> I { return x * x; }
fn negative_I(x: I) -> I { return I(0) - x; }
fn abs_I(x: I) -> I { return select(x, negative_I(x), x < I(0)); }
fn sign_I(x: I) -> I { return I(x > I(0)) - I(x < I(0)); }
fn maximum_I(a: I, b: I) -> I { return max(a, b); }
fn minimum_I(a: I, b: I) -> I { return min(a, b); }
fn equal_I(a: I, b: I) -> bool { return a == b; }
fn not_equal_I(a: I, b: I) -> bool { return a != b; }
fn less_I(a: I, b: I) -> bool { return a < b; }
fn less_equal_I(a: I, b: I) -> bool { return a <= b; }
fn before_I(a: I, b: I) -> bool { return a < b; }
fn bitwise_and_I(a: I, b: I) -> I { return a & b; }
fn bitwise_or_I(a: I, b: I) -> I { return a | b; }
fn bitwise_xor_I(a: I, b: I) -> I { return a ^ b; }
fn bitwise_invert_I(x: I) -> I { return ~x; }
fn bitwise_invert_bool(x: u32) -> u32 { return x ^ 1u; }
fn bitwise_left_shift_I(x: I, count: I) -> I { return select(I(0), x << (u32(count) & 31u), u32(count) < 32u); }
fn bitwise_right_shift_u32(x: u32, count: u32) -> u32 { return select(0u, x >> (count & 31u), count < 32u); }
fn bitwise_right_shift_i32(x: i32, count: i32) -> i32 { return x >> min(u32(count), 31u); }

// Whether a quotient that was rounded towards zero, and left `rest`, is too high.
fn is_rounded_up_I(rest: I, divisor: I) -> bool { return (rest != I(0)) & ((rest < I(0)) != (divisor < I(0))); }

fn floor_divide_I(a: I, b: I) -> I {
    let quotient = a / b;
    return select(quotient - I(is_rounded_up_I(a - quotient * b, b)), I(0), b == I(0));
}

fn remainder_I(a: I, b: I) -> I { return select(a - floor_divide_I(a, b) * b, I(0), b == I(0)); }

// A negative power is the true one, truncated: 0 unless the base is 1 or -1.
fn pow_I(base: I, power: I) -> I {
    var result = I(1);
    var factor = base;
    for (var rest = u32(abs_I(power)); rest != 0u; rest >>= 1u) {
        result *= select(I(1), factor, (rest & 1u) != 0u);
        factor *= factor;
    }
    return select(result, I(0), (power < I(0)) & (abs_I(base) != I(1)));
}

fn wide_product(a: u32, b: u32) -> vec2u {
    let low = (a & 65535u) * (b & 65535u);
    let first = (a >> 16u) * (b & 65535u) + (low >> 16u);
    let second = (a & 65535u) * (b >> 16u) + (first & 65535u);
    return vec2(a * b, (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u));
}

// A count is below 64.
fn shift_left_u64(x: vec2u, count: u32) -> vec2u {
    let n = count & 31u;
    return select(vec2(x.x << n, (x.y << n) | ((x.x >> 1u) >> (31u - n))), vec2(0u, x.x << n), count >= 32u);
}

fn shift_right_u64(x: vec2u, count: u32) -> vec2u {
    let n = count & 31u;
    return select(vec2((x.x >> n) | ((x.y << 1u) << (31u - n)), x.y >> n), vec2(x.y >> n, 0u), count >= 32u);
}

fn is_negative_u64(x: vec2u) -> bool { return false; }
fn is_negative_i64(x: vec2u) -> bool { return x.y >= 0x80000000u; }
fn less_u64(a: vec2u, b: vec2u) -> bool { return (a.y < b.y) | ((a.y == b.y) & (a.x < b.x)); }
fn less_i64(a: vec2u, b: vec2u) -> bool { return (i32(a.y) < i32(b.y)) | ((a.y == b.y) & (a.x < b.x)); }

fn add_W(a: vec2u, b: vec2u) -> vec2u { return a + b + vec2(0u, u32(a.x + b.x < a.x)); }
fn subtract_W(a: vec2u, b: vec2u) -> vec2u { return a - b - vec2(0u, u32(a.x < b.x)); }
fn multiply_W(a: vec2u, b: vec2u) -> vec2u { return wide_product(a.x, b.x) + vec2(0u, a.x * b.y + a.y * b.x); }
fn square_W(x: vec2u) -> vec2u { return multiply_W(x, x); }
fn negative_W(x: vec2u) -> vec2u { return subtract_W(vec2(0u), x); }
fn abs_W(x: vec2u) -> vec2u { return select(x, negative_W(x), is_negative_W(x)); }
fn sign_W(x: vec2u) -> vec2u { return select(vec2(min(x.x | x.y, 1u), 0u), vec2(0xffffffffu), is_negative_W(x)); }
fn maximum_W(a: vec2u, b: vec2u) -> vec2u { return select(a, b, less_W(a, b)); }
fn minimum_W(a: vec2u, b: vec2u) -> vec2u { return select(a, b, less_W(b, a)); }
fn equal_W(a: vec2u, b: vec2u) -> bool { return (a.x == b.x) & (a.y == b.y); }
fn not_equal_W(a: vec2u, b: vec2u) -> bool { return !equal_W(a, b); }
fn less_equal_W(a: vec2u, b: vec2u) -> bool { return !less_W(b, a); }
fn before_W(a: vec2u, b: vec2u) -> bool { return less_W(a, b); }
fn bitwise_and_W(a: vec2u, b: vec2u) -> vec2u { return a & b; }
fn bitwise_or_W(a: vec2u, b: vec2u) -> vec2u { return a | b; }
fn bitwise_xor_W(a: vec2u, b: vec2u) -> vec2u { return a ^ b; }
fn bitwise_invert_W(x: vec2u) -> vec2u { return ~x; }

fn bitwise_left_shift_W(x: vec2u, count: vec2u) -> vec2u {
    return select(vec2(0u), shift_left_u64(x, count.x), less_u64(count, vec2(64u, 0u)));
}

fn bitwise_right_shift_W(x: vec2u, count: vec2u) -> vec2u {
    let fill = vec2(select(0u, 0xffffffffu, is_negative_W(x)));
    return select(vec2(0u), shift_right_u64(x ^ fill, count.x), less_u64(count, vec2(64u, 0u))) ^ fill;
}

fn multiply_high_u64(a: vec2u, b: vec2u) -> vec2u {
    let first = add_u64(wide_product(a.y, b.x), vec2(wide_product(a.x, b.x).y, 0u));
    let second = add_u64(wide_product(a.x, b.y), vec2(first.x, 0u));
    return add_u64(add_u64(wide_product(a.y, b.y), vec2(first.y, 0u)), vec2(second.y, 0u));
}

fn leading_zeros_u64(x: vec2u) -> u32 { return select(countLeadingZeros(x.y), 32u + countLeadingZeros(x.x), x.y == 0u); }

// The quotient and the remainder.
fn long_division(a: vec2u, b: vec2u) -> vec4u {
    var quotient = vec2(a.x / b.x, 0u);
    var rest = vec2(a.x - quotient.x * b.x, 0u);
    if (a.y | b.y) != 0u {
        quotient = vec2(0u);
        rest = a;
        for (var place = min(i32(leading_zeros_u64(b)) - i32(leading_zeros_u64(a)), 63); place >= 0; place--) {
            let part = shift_left_u64(b, u32(place));
            let fits = !less_u64(rest, part);
            rest = select(rest, subtract_u64(rest, part), fits);
            quotient = shift_left_u64(quotient, 1u) | vec2(u32(fits), 0u);
        }
    }
    return vec4(quotient, rest);
}

fn floor_divide_W(a: vec2u, b: vec2u) -> vec2u {
    let both = long_division(abs_W(a), abs_W(b));
    let negated = negative_W(add_W(both.xy, vec2(min(both.z | both.w, 1u), 0u)));
    return select(select(both.xy, negated, is_negative_W(a) != is_negative_W(b)), vec2(0u), (b.x | b.y) == 0u);
}

fn remainder_W(a: vec2u, b: vec2u) -> vec2u {
    return select(subtract_W(a, multiply_W(floor_divide_W(a, b), b)), vec2(0u), (b.x | b.y) == 0u);
}

fn pow_W(base: vec2u, power: vec2u) -> vec2u {
    let one = vec2(1u, 0u);
    var result = one;
    var factor = base;
    for (var rest = abs_W(power); (rest.x | rest.y) != 0u; rest = shift_right_u64(rest, 1u)) {
        result = multiply_W(result, select(one, factor, (rest.x & 1u) != 0u));
        factor = square_W(factor);
    }
    return select(result, vec2(0u), is_negative_W(power) & not_equal_W(abs_W(base), one));
}

// An index from the start of an axis of `len` elements. The device turns the assertion into its usual error.
fn check_index_i64(index: vec2u, len: u32) -> u32 {
    let from_start = select(index, add_i64(index, vec2(len, 0u)), is_negative_i64(index));
    let is_inside = less_u64(from_start, vec2(len, 0u));
    assert(is_inside, "%u %u %u", index.x, len, index.y);
    return select(0u, from_start.x, is_inside);
}
