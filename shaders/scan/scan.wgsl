// One step down the tree: each tile is scanned, from what comes before it.

@group(0) @binding(1) var<storage, read_write> numbers: array<Number>;
@group(0) @binding(2) var<storage, read_write> tiles: array<Number>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let left = in_use(arrayLength(&numbers)) - group.x * TILE;
    var prefix = job.identity;
    if job.has_prefixes != 0u {
        prefix = tiles[job.first_tile + group.x];
    }
    sum_up(group.x * TILE, left, thread);
    var sum = before_node(prefix, thread);
    for (var quad = 0u; quad < 4u; quad++) {
        let at = 17u * thread + 4u * quad;
        let results = scan_four(sum, leaves[at], leaves[at + 1u], leaves[at + 2u], leaves[at + 3u]);
        sum = combine(sum, of_leaves(at));
        leaves[at] = results[0];
        leaves[at + 1u] = results[1];
        leaves[at + 2u] = results[2];
        leaves[at + 3u] = results[3];
    }
    workgroupBarrier();
    let start = group.x * TILE + thread;
    if left >= TILE {
        for (var i = 0u; i < ITEMS; i++) {
            numbers[start + i * THREADS] = leaves[leaf_at(thread) + leaf_at(i * THREADS)];
        }
        return;
    }
    // Every thread that had no number of its own has read the last.
    storageBarrier();
    for (var index = thread; index < left; index += THREADS) {
        numbers[group.x * TILE + index] = leaves[leaf_at(index)];
    }
}
