// Turns each chunk's count into that of all earlier chunks. A workgroup takes one bin of one row.

@group(0) @binding(1) var<storage, read_write> chunks: array<u32>;
@group(0) @binding(2) var<storage, read_write> totals: array<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let each = (job.row_chunks + THREADS - 1u) / THREADS;
    let start = group.x * job.row_chunks + thread * each;
    let end = min(start + each, (group.x + 1u) * job.row_chunks);
    var own = 0u;
    for (var index = start; index < end; index++) {
        own += chunks[index];
    }
    var sum = sum_before(own, thread);
    for (var index = start; index < end; index++) {
        let count = chunks[index];
        chunks[index] = sum;
        sum += count;
    }
    if thread == THREADS - 1u {
        totals[(group.x / BINS * PLACES + job.place) * BINS + group.x % BINS] = sum;
    }
}
