// The arithmetic that strict mode spells out.

enable f16;

struct Numbers {
    half: f16,
    single: f32,
    double: f64,
    whole: i32,
}

@group(0) @binding(0) var<storage, read_write> it: Numbers;

@compute @workgroup_size(1)
fn main() {
    it.half = -it.half * it.half;
    it.single = exp(it.single);
    it.double = sqrt(it.double);
    it.whole /= i32(it.double);
}
