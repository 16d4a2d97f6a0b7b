// The quads of chained.wgsl, for numbers of four bytes.

alias Quad = vec4u;
const HALVES = 2u;

fn to_words(number: Number) -> vec2u {
    return vec2u(bitcast<u32>(number), 0u);
}

fn from_words(words: vec2u) -> Number {
    return bitcast<Number>(words.x);
}

fn spread(quad: Quad) -> array<Number, 4> {
    let numbers = bitcast<vec4<Number>>(quad);
    return array(numbers.x, numbers.y, numbers.z, numbers.w);
}

fn gather(numbers: array<Number, 4>) -> Quad {
    return bitcast<Quad>(vec4(numbers[0], numbers[1], numbers[2], numbers[3]));
}

fn quad_count() -> u32 {
    return arrayLength(&head);
}

fn load_quad(index: u32) -> Quad {
    return head[index];
}

fn store_quad(index: u32, quad: Quad) {
    head[index] = quad;
}

fn quad_of(thread: u32) -> u32 {
    return thread;
}

fn load_round(first: u32, thread: u32) -> Quad {
    return head[first + thread];
}

fn store_round(first: u32, thread: u32, quad: Quad) {
    head[first + thread] = quad;
}

fn trade(quad: Quad, thread: u32) -> Quad {
    return quad;
}
