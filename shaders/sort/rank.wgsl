// The order of keys, for which the caller defines `Key`, KEY_WORDS and FLOAT_KEYS.
//
// A 64-bit key is a vec2<u32>, low word first. `vec2u(key)` gives either width a high word in y.

// Ascends with the key, but for a signed integer's sign. Both zeros are equal, and NaNs are all ones.
// Floats are read as bits, since a device may flush subnormals.
fn plain_rank(key: Key) -> vec2u {
    var rank = vec2u(key);
    if KEY_WORDS == 1u {
        rank.x = 0u;
    }
    if FLOAT_KEYS {
        const SIGN = 0x80000000u;
        const INFINITY = select(0x7f800000u, 0x7ff00000u, KEY_WORDS == 2u);
        let magnitude = rank.y & ~SIGN;
        let has_low_bits = u32(rank.x != 0u);
        let negative = vec2u(0u - rank.x, SIGN - magnitude - has_low_bits);
        rank = select(vec2u(rank.x, SIGN + magnitude), negative, rank.y >= SIGN);
        rank = select(rank, vec2u(0xffffffffu), magnitude + has_low_bits > INFINITY);
    }
    return rank;
}

fn is_before(a: vec2u, b: vec2u) -> bool {
    return (a.y < b.y) | ((KEY_WORDS == 2u) & (a.y == b.y) & (a.x < b.x));
}
