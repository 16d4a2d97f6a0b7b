// Ends a compute pass, so that the host can tell whether the pass ran.

@group(0) @binding(0) var<storage, read_write> passes: u32;

@compute @workgroup_size(1)
fn count() {
    passes += 1u;
}
