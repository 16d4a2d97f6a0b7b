// Evaluates maths functions, a row for each argument.

@group(0) @binding(0) var<storage, read> arguments: array<f32>;
@group(0) @binding(1) var<storage, read_write> results: array<array<f32, 10>>;

@compute @workgroup_size(64)
fn functions(@builtin(global_invocation_id) thread: vec3<u32>) {
    let x = arguments[thread.x];
    let small = x * 0.0625;
    results[thread.x] = array(
        sin(x), cos(x), exp(small), log(x + 2.0), pow(x, 2.5),
        sqrt(x), inverseSqrt(x), tanh(small), atan(small), tan(x * 0.0078125),
    );
}
