// A driver may pick any size in the range that it advertises. This shows the one that it does pick.

@group(0) @binding(0) var<storage, read_write> size: u32;

@compute @workgroup_size(128)
fn subgroup(@builtin(local_invocation_index) thread: u32, @builtin(subgroup_size) threads: u32) {
    if thread == 0u {
        size = threads;
    }
}
