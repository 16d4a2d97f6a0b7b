// The quads of chained.wgsl, for numbers of eight bytes.
//
// A quad takes two accesses. If one thread made both, each would fill only half of every sector that it touches. So
// neighbouring threads take the two halves of a quad, of two quads in turn, and then trade a half.
//
// src/ops/scan/chained.rs puts `to_words` and `from_words` before this.

alias Quad = array<vec4u, 2>;
const HALVES = 4u;

fn spread(quad: Quad) -> array<Number, 4> {
    return array(from_words(quad[0].xy), from_words(quad[0].zw), from_words(quad[1].xy), from_words(quad[1].zw));
}

fn gather(numbers: array<Number, 4>) -> Quad {
    return Quad(vec4(to_words(numbers[0]), to_words(numbers[1])), vec4(to_words(numbers[2]), to_words(numbers[3])));
}

fn quad_count() -> u32 {
    return arrayLength(&head) / 2u;
}

fn load_quad(index: u32) -> Quad {
    return Quad(head[2u * index], head[2u * index + 1u]);
}

fn store_quad(index: u32, quad: Quad) {
    head[2u * index] = quad[0];
    head[2u * index + 1u] = quad[1];
}

fn quad_of(thread: u32) -> u32 {
    return thread / 2u + thread % 2u * (THREADS / 2u);
}

fn load_round(first: u32, thread: u32) -> Quad {
    return Quad(head[2u * first + thread], head[2u * first + thread + THREADS]);
}

fn store_round(first: u32, thread: u32, halves: Quad) {
    head[2u * first + thread] = halves[0];
    head[2u * first + thread + THREADS] = halves[1];
}

fn trade(halves: Quad, thread: u32) -> Quad {
    let is_odd = thread % 2u == 1u;
    let other = subgroupShuffleXor(select(halves[1], halves[0], is_odd), 1u);
    return Quad(select(halves[0], other, is_odd), select(other, halves[1], is_odd));
}
