// Keeps a device busy, for a time in proportion to the number of threads.

@group(0) @binding(0) var<storage, read_write> found: atomic<u32>;

@compute @workgroup_size(64)
fn busy(@builtin(global_invocation_id) thread: vec3<u32>) {
    var state = thread.x + thread.y + 1u;
    for (var round = 0u; round < 4096u; round++) {
        state ^= state << 13u;
        state ^= state >> 17u;
        state ^= state << 5u;
    }
    // Never, since xorshift takes only zero to zero. No compiler knows that.
    if state == 0u {
        atomicAdd(&found, 1u);
    }
}
