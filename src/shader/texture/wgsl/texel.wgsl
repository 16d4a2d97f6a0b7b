// Between a texel's words in memory and its four channels. A channel's value is held as its bits, whatever
// its type.
//
// Each conversion is integer arithmetic and at most one rounded multiplication, which leaves a driver
// nothing to approximate or contract, so that every backend gives the same bits.
//
// The host defines ENCODING, and a vector with an entry for each channel: PRESENT, WIDTH and START in bits,
// and for normalised formats FACTOR and RECIPROCAL.

const MASK = vec4u(0xffffffffu) >> (32u - WIDTH);
const IS_HALF = WIDTH.x == 16u;
// Of a float with five bits of exponent.
const MANTISSA = clamp(WIDTH, vec4u(10u), vec4u(15u)) - 5u;

fn decode(words: vec4u) -> vec4u {
    let holders = vec4u(words[START.x / 32u], words[START.y / 32u], words[START.z / 32u], words[START.w / 32u]);
    let fields = (holders >> (START % 32u)) & MASK;
    let extended = bitcast<vec4i>(fields << (32u - WIDTH)) >> (32u - WIDTH);
    var value = fields;
    if ENCODING == SINT {
        value = bitcast<vec4u>(extended);
    } else if ENCODING == SNORM {
        value = bitcast<vec4u>(max(vec4f(extended * vec4i(FACTOR)) * RECIPROCAL, vec4f(-1.0)));
    } else if ENCODING == UNORM && IS_HALF {
        value = bitcast<vec4u>(from_unorm16(fields));
    } else if ENCODING == UNORM {
        value = bitcast<vec4u>(vec4f(fields * FACTOR) * RECIPROCAL);
    } else if ENCODING == SRGB {
        let alpha = f32(fields.w * FACTOR.w) * RECIPROCAL.w;
        value = bitcast<vec4u>(vec4f(from_srgb(fields.x), from_srgb(fields.y), from_srgb(fields.z), alpha));
    } else if ENCODING == FLOAT && WIDTH.x < 32u {
        let halves = fields << (10u - MANTISSA);
        let rg = unpack2x16float(halves.x | (halves.y << 16u));
        let ba = unpack2x16float(halves.z | (halves.w << 16u));
        value = bitcast<vec4u>(vec4f(rg, ba));
    }
    return select(vec4u(0u, 0u, 0u, select(0x3f800000u, 1u, IS_INTEGER)), value, PRESENT);
}

// x / 65535 is the bits of x repeated for ever. Two copies fill a word, and the rest can only break a tie, upwards.
fn from_unorm16(x: vec4u) -> vec4f {
    let twice = x * 0x10001u;
    let untied = select(twice | vec4u(1u), twice + ((x >> vec4u(8u)) & x & vec4u(1u)), x < vec4u(512u));
    return vec4f(untied) * 0x1p-32f;
}

fn encode(value: vec4u) -> vec4u {
    let is_nan = (value & vec4u(0x7fffffffu)) > vec4u(0x7f800000u);
    let number = bitcast<vec4f>(select(value, vec4u(), is_nan));
    const MOST = vec4i(MASK >> vec4u(1u));
    var fields = value;
    if ENCODING == UINT {
        fields = min(value, MASK);
    } else if ENCODING == SINT {
        fields = bitcast<vec4u>(clamp(bitcast<vec4i>(value), -MOST - 1, MOST));
    } else if ENCODING == UNORM {
        fields = vec4u(round(saturate(number) * vec4f(MASK)));
    } else if ENCODING == SNORM {
        fields = bitcast<vec4u>(vec4i(round(clamp(number, vec4f(-1.0), vec4f(1.0)) * vec4f(MOST))));
    } else if ENCODING == FLOAT && WIDTH.x < 32u {
        fields = to_small_float(value, is_nan);
    }
    let placed = select(vec4u(), (fields & MASK) << (START % 32u), PRESENT);
    var words = vec4u();
    words[START.x / 32u] |= placed.x;
    words[START.y / 32u] |= placed.y;
    words[START.z / 32u] |= placed.z;
    words[START.w / 32u] |= placed.w;
    return words;
}

// Rounds to nearest even, which `pack2x16float` does not promise.
fn to_small_float(value: vec4u, is_nan: vec4<bool>) -> vec4u {
    const ONE = vec4u(1u);
    const DROPPED = 23u - MANTISSA;
    const INFINITY = vec4u(31u) << MANTISSA;
    const LEAST_NORMAL = vec4u(113u << 23u);
    let size = value & vec4u(0x7fffffffu);
    let rebiased = size - (112u << 23u);
    let normal = (rebiased + (ONE << (DROPPED - 1u)) - 1u + ((rebiased >> DROPPED) & ONE)) >> DROPPED;
    let subnormal = vec4u(round(bitcast<vec4f>(min(size, LEAST_NORMAL)) * vec4f(ONE << (14u + MANTISSA))));
    var rounded = select(min(normal, INFINITY), subnormal, size < LEAST_NORMAL);
    if IS_HALF {
        rounded |= (value >> vec4u(31u)) << vec4u(15u);
    } else {
        rounded = select(rounded, vec4u(), value != size);
    }
    return select(rounded, INFINITY | (ONE << (MANTISSA - 1u)), is_nan);
}
