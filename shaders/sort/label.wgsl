// Starts an argsort of a counted length: copies the keys that are in use, and gives each its index.

@group(0) @binding(1) var<storage, read> keys_in: array<Key>;
@group(0) @binding(2) var<storage, read_write> keys_out: array<Key>;
@group(0) @binding(3) var<storage, read_write> indices: array<u32>;
// The index of the first of `keys_in`.
@group(0) @binding(4) var<uniform> first: u32;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    for (var i = 0u; i < ITEMS; i++) {
        let index = group.x * TILE + i * THREADS + thread;
        if index < row_len() {
            keys_out[index] = keys_in[index];
            indices[index] = first + index;
        }
    }
}
