// Clears a buffer from inside a compute pass. The driver's own clear would end the pass, which costs
// more than clearing a few megabytes.

@group(0) @binding(0) var<storage, read_write> words: array<u32>;

@compute @workgroup_size(256)
fn zero(@builtin(global_invocation_id) thread: vec3<u32>, @builtin(num_workgroups) grid: vec3<u32>) {
    for (var index = thread.x; index < arrayLength(&words); index += grid.x * 256u) {
        words[index] = 0u;
    }
}
