// Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as easy as 1, 2, 3").

fn threefry_round(x: vec2u, turn: u32) -> vec2u {
    let sum = x.x + x.y;
    return vec2(sum, ((x.y << turn) | (x.y >> (32u - turn))) ^ sum);
}

fn threefry_rounds(x: vec2u, turns: vec4u) -> vec2u {
    return threefry_round(threefry_round(threefry_round(threefry_round(x, turns.x), turns.y), turns.z), turns.w);
}

fn threefry_u64(counter: vec2u, key: vec2u) -> vec2u {
    let parity = key.x ^ key.y ^ 0x1bd11bdau;
    let odd = vec4(13u, 15u, 26u, 6u);
    let even = vec4(17u, 29u, 16u, 24u);
    var x = threefry_rounds(counter + key, odd) + vec2(key.y, parity + 1u);
    x = threefry_rounds(x, even) + vec2(parity, key.x + 2u);
    x = threefry_rounds(x, odd) + vec2(key.x, key.y + 3u);
    x = threefry_rounds(x, even) + vec2(key.y, parity + 4u);
    return threefry_rounds(x, odd) + vec2(parity, key.x + 5u);
}
