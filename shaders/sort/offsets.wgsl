// Turns each chunk's count into that of all earlier chunks. A workgroup takes one bin of one row.

@group(0) @binding(1) var<storage, read_write> tiles: array<u32>;
@group(0) @binding(2) var<storage, read_write> totals: array<u32>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let each = (row_chunks() + THREADS - 1u) / THREADS;
    let row = group.x / BINS;
    let bin = group.x % BINS;
    let start = row * row_chunks() + thread * each;
    let end = min(start + each, (row + 1u) * row_chunks());
    var own = 0u;
    for (var chunk = start; chunk < end; chunk++) {
        own += tiles[chunk_entry(chunk, bin)];
    }
    var sum = sum_before(own, thread);
    for (var chunk = start; chunk < end; chunk++) {
        let count = tiles[chunk_entry(chunk, bin)];
        tiles[chunk_entry(chunk, bin)] = sum;
        sum += count;
    }
    if thread == THREADS - 1u {
        totals[(row * PLACES + job.place) * BINS + bin] = sum;
    }
}
