// Adds to `bins` how many of `values` have each top byte. Launch any number of threads; one for every
// few dozen values is fastest.
//
// Each workgroup counts in workgroup memory, where atomics are cheap, and adds its counts once.

const BINS = 256u;

@group(0) @binding(0) var<storage, read> values: array<u32>;
@group(0) @binding(1) var<storage, read_write> bins: array<atomic<u32>, BINS>;

var<workgroup> counts: array<atomic<u32>, BINS>;

@compute @workgroup_size(BINS)
fn main(
    @builtin(global_invocation_id) id: vec3u,
    @builtin(local_invocation_index) bin: u32,
    @builtin(num_workgroups) workgroups: vec3u,
) {
    for (var i = id.x; i < arrayLength(&values); i += workgroups.x * BINS) {
        atomicAdd(&counts[values[i] >> 24u], 1u);
    }
    workgroupBarrier();
    atomicAdd(&bins[bin], atomicLoad(&counts[bin]));
}
