// One step up the tree: the total of each tile.

@group(0) @binding(1) var<storage, read> numbers: array<Number>;
@group(0) @binding(2) var<storage, read_write> tiles: array<Number>;

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let len = in_use(arrayLength(&numbers));
    sum_up(group.x * TILE, len - group.x * TILE, thread);
    if thread == 0u {
        // A counted length's tree may end below this level. Its total stays as it is, where a sum would lose a -0.
        let is_root = job.starts_totals != 0u && len == 1u;
        tiles[job.first_tile + group.x] = select(of_children(1u), leaves[0], is_root);
    }
}
