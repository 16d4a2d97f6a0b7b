// Integers of 32 and of 64 bits, under names that the other files here can use for either width.
// 64 bits are two words, the low one first, so no device needs 64-bit integers.

alias Bits_32 = u32;
alias Bits_64 = vec2u;

struct Pair_32 { low: Bits_32, high: Bits_32 }
struct Pair_64 { low: Bits_64, high: Bits_64 }

fn word_32(x: u32) -> u32 { return x; }
fn top_32(x: u32) -> u32 { return x; }
fn add_32(a: u32, b: u32) -> u32 { return a + b; }
fn subtract_32(a: u32, b: u32) -> u32 { return a - b; }
fn less_32(a: u32, b: u32) -> bool { return a < b; }
fn leading_zeros_32(x: u32) -> u32 { return countLeadingZeros(x); }

// A count may have any size. One that has wrapped below zero gives 0, as any large one does.
fn left_32(x: u32, count: u32) -> u32 { return select(0u, x << (count & 31u), count < 32u); }
fn right_32(x: u32, count: u32) -> u32 { return select(0u, x >> (count & 31u), count < 32u); }

fn multiply_high_32(a: u32, b: u32) -> u32 {
    let first = (a >> 16u) * (b & 0xffffu) + (((a & 0xffffu) * (b & 0xffffu)) >> 16u);
    let second = (a & 0xffffu) * (b >> 16u) + (first & 0xffffu);
    return (a >> 16u) * (b >> 16u) + (first >> 16u) + (second >> 16u);
}

fn product_32(a: u32, b: u32) -> Pair_32 { return Pair_32(a * b, multiply_high_32(a, b)); }

fn word_64(x: u32) -> vec2u { return vec2u(x, 0u); }
fn signed_word_64(x: u32) -> vec2u { return vec2u(x, 0u - (x >> 31u)); }
fn top_64(x: vec2u) -> u32 { return x.y; }
fn equal_64(a: vec2u, b: vec2u) -> bool { return all(a == b); }
fn add_64(a: vec2u, b: vec2u) -> vec2u { return vec2u(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }
fn subtract_64(a: vec2u, b: vec2u) -> vec2u { return vec2u(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }
fn less_64(a: vec2u, b: vec2u) -> bool { return select((a.y < b.y), (a.x < b.x), a.y == b.y); }
fn less_signed_64(a: vec2u, b: vec2u) -> bool { return less_64(a ^ SIGN_64, b ^ SIGN_64); }

fn leading_zeros_64(x: vec2u) -> u32 {
    return select(countLeadingZeros(x.y), 32u + countLeadingZeros(x.x), x.y == 0u);
}

fn left_64(x: vec2u, count: u32) -> vec2u {
    let by = count & 31u;
    let near = vec2u(x.x << by, (x.y << by) | ((x.x >> 1u) >> (31u - by)));
    return select(vec2u(0u, select(0u, near.x, count < 64u)), near, count < 32u);
}

fn right_64(x: vec2u, count: u32) -> vec2u {
    let by = count & 31u;
    let near = vec2u((x.x >> by) | ((x.y << 1u) << (31u - by)), x.y >> by);
    return select(vec2u(select(0u, near.y, count < 64u), 0u), near, count < 32u);
}

fn right_signed_64(x: vec2u, count: u32) -> vec2u {
    let sign = vec2u(0u - (x.y >> 31u));
    return right_64(x ^ sign, count) ^ sign;
}

fn multiply_64(a: vec2u, b: vec2u) -> vec2u {
    return vec2u(a.x * b.x, multiply_high_32(a.x, b.x) + a.x * b.y + a.y * b.x);
}

fn word_product(a: u32, b: u32) -> vec2u { return vec2u(a * b, multiply_high_32(a, b)); }

fn product_64(a: vec2u, b: vec2u) -> Pair_64 {
    let low = word_product(a.x, b.x);
    let first = add_64(word_product(a.y, b.x), vec2u(low.y, 0u));
    let second = add_64(word_product(a.x, b.y), vec2u(first.x, 0u));
    let carried = add_64(vec2u(first.y, 0u), vec2u(second.y, 0u));
    return Pair_64(vec2u(low.x, second.x), add_64(word_product(a.y, b.y), carried));
}

// Long division, with a round for each digit that the quotient can have.
fn divide_64(a: vec2u, b: vec2u) -> vec2u {
    if (a.y | b.y) == 0u {
        return vec2u(a.x / b.x, 0u);
    }
    var rest = a;
    var quotient = vec2u();
    for (var place = leading_zeros_64(b) - leading_zeros_64(a); place < 64u; place--) {
        let part = left_64(b, place);
        let fits = !less_64(rest, part);
        rest = select(rest, subtract_64(rest, part), fits);
        quotient = add_64(quotient, quotient) | vec2u(u32(fits), 0u);
    }
    return quotient;
}

fn divide_signed_64(a: vec2u, b: vec2u) -> vec2u {
    return negated_if_64(divide_64(negated_if_64(a, a), negated_if_64(b, b)), a ^ b);
}

// The last lane below `end` that has its bit in `ballot`, or else `otherwise`.
fn active_lane_before(ballot: vec4u, end: u32, otherwise: u32) -> u32 {
    let low = ballot.xy & ~left_64(~vec2u(), end);
    let high = select(vec2u(), ballot.zw & ~left_64(~vec2u(), end - 64u), end > 64u);
    let last = select(63u - leading_zeros_64(low), 127u - leading_zeros_64(high), any(high != vec2u()));
    return select(otherwise, last, any((low | high) != vec2u()));
}
