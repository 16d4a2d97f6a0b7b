// IEEE 754 arithmetic on any operands, by integer arithmetic alone. Sums and products are cases of `slow_fma`.
// This file is included once for each width, with the width in place of the suffix N.

fn pair_add_N(a: Pair_N, b: Pair_N) -> Pair_N {
    let low = add_N(a.low, b.low);
    return Pair_N(low, add_N(add_N(a.high, b.high), word_N(u32(less_N(low, a.low)))));
}

fn pair_negated_if_N(x: Pair_N, sign: Bits_N) -> Pair_N {
    let flip = Bits_N(0u - (top_N(sign) >> 31u));
    return pair_add_N(Pair_N(x.low ^ flip, x.high ^ flip), Pair_N(flip & UNIT_N, Bits_N()));
}

// Sets the lowest bit if `rest` is not zero.
fn sticky_N(x: Bits_N, rest: Bits_N) -> Bits_N { return x | select(Bits_N(), UNIT_N, any(rest != Bits_N())); }

fn pair_right_sticky_N(x: Pair_N, count: u32) -> Pair_N {
    let is_far = count >= WIDTH_N;
    let high = select(x.high, Bits_N(), is_far);
    let low = select(x.low, sticky_N(x.high, x.low), is_far);
    let by = min(select(count, count - WIDTH_N, is_far), WIDTH_N);
    let shifted = right_N(low, by) | left_N(high, WIDTH_N - by);
    return Pair_N(sticky_N(shifted, left_N(low, WIDTH_N - by)), right_N(high, by));
}

fn slow_fma_N(a: Bits_N, b: Bits_N, c: Bits_N) -> Bits_N {
    let x = parts_N(a);
    let y = parts_N(b);
    let z = parts_N(c);
    // Both terms have two words, with room above for a carry and a sign.
    let product = product_N(right_N(x.digits, 1u), right_N(y.digits, 1u));
    let product_scale = x.scale + y.scale + 2;
    let addend = right_N(z.digits, 3u);
    let addend_scale = z.scale + 3 - i32(WIDTH_N);

    let leads = product_scale >= addend_scale;
    let larger = Pair_N(select(Bits_N(), product.low, leads), select(addend, product.high, leads));
    let smaller = Pair_N(select(product.low, Bits_N(), leads), select(product.high, addend, leads));
    let aligned = pair_right_sticky_N(smaller, u32(abs(product_scale - addend_scale)));
    let signed_sum = pair_add_N(larger, pair_negated_if_N(aligned, a ^ b ^ c));
    let sum = pair_negated_if_N(signed_sum, signed_sum.high);

    let zeros = leading_zeros_N(sum.high);
    let digits = left_N(sum.high, zeros) | right_N(sum.low, WIDTH_N - zeros);
    let scale = max(product_scale, addend_scale) + i32(WIDTH_N - zeros);
    let sign = select(select(c, a ^ b, leads) ^ signed_sum.high, (a ^ b) & c, all(digits == Bits_N()));
    let finite = rounded_N(sticky_N(digits, left_N(sum.low, zeros)), scale) | (sign & SIGN_N);

    let is_endless = is_infinite_N(a) | is_infinite_N(b);
    let is_undefined = is_zero_N(a) | is_zero_N(b) | (is_infinite_N(c) & is_negative_N(a ^ b ^ c));
    let number = select(select(finite, c, is_infinite_N(c)), INFINITY_N | ((a ^ b) & SIGN_N), is_endless);
    return select(number, ~SIGN_N, is_nan_N(a) | is_nan_N(b) | is_nan_N(c) | (is_endless & is_undefined));
}

// Long division, to at least one digit more than is kept. The hidden zero keeps the loop from being unrolled.
fn slow_quotient_N(a: Bits_N, b: Bits_N) -> Bits_N {
    let x = parts_N(a);
    let y = parts_N(b);
    let divisor = right_N(y.digits, 1u);
    var rest = right_N(x.digits, 1u);
    var digits = Bits_N();
    for (var place = hidden_zero; place < DIGITS_N + 2u; place++) {
        let fits = !less_N(rest, divisor);
        rest = left_N(select(rest, subtract_N(rest, divisor), fits), 1u);
        digits = left_N(digits | word_N(u32(fits)), 1u);
    }
    let finite = rounded_N(sticky_N(digits, rest), x.scale - y.scale - i32(DIGITS_N + 2u));
    let is_large = is_infinite_N(a) | is_zero_N(b);
    let is_small = is_zero_N(a) | is_infinite_N(b);
    let number = select(select(finite, Bits_N(), is_small), INFINITY_N, is_large) | ((a ^ b) & SIGN_N);
    return select(number, ~SIGN_N, is_nan_N(a) | is_nan_N(b) | (is_large & is_small));
}

// Each round takes two digits of `a`, and gives one of the root.
fn slow_root_N(a: Bits_N) -> Bits_N {
    let x = parts_N(a);
    let odd = x.scale & 1;
    var unread = right_N(x.digits, u32(odd));
    var rest = Bits_N();
    var digits = Bits_N();
    for (var place = hidden_zero; place <= DIGITS_N; place++) {
        let dividend = left_N(rest, 2u) | right_N(unread, WIDTH_N - 2u);
        let trial = left_N(digits, 1u) | UNIT_N;
        let fits = !less_N(dividend, trial);
        unread = left_N(unread, 2u);
        rest = select(dividend, subtract_N(dividend, trial), fits);
        digits = left_N(digits | word_N(u32(fits)), 1u);
    }
    let finite = rounded_N(sticky_N(digits, rest), ((x.scale + odd + i32(WIDTH_N)) >> 1u) - i32(DIGITS_N + 2u));
    let number = select(finite, a, is_zero_N(a) | is_infinite_N(a));
    return select(number, ~SIGN_N, less_N(INFINITY_N, a) & !is_zero_N(a));
}
