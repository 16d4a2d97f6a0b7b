// A tile's leaves in workgroup memory, for the kernels that take any binding of `numbers`.

// A thread takes one of the NODES.
const ITEMS = 16u;

// A node's 16 leaves are followed by a gap, which puts the next node's in other banks.
var<workgroup> leaves: array<Number, NODES * 17u>;

fn leaf_at(index: u32) -> u32 {
    return index + index / 16u;
}

fn of_leaves(at: u32) -> Number {
    return total(leaves[at], leaves[at + 1u], leaves[at + 2u], leaves[at + 3u]);
}

// Loads as many as are `left` of the numbers from `start`, and fills the tree.
fn sum_up(start: u32, left: u32, thread: u32) {
    var own: array<Number, ITEMS>;
    for (var i = 0u; i < ITEMS; i++) {
        own[i] = numbers[start + min(i * THREADS + thread, max(left, 1u) - 1u)];
    }
    for (var i = 0u; i < ITEMS; i++) {
        leaves[leaf_at(thread) + leaf_at(i * THREADS)] = select(job.identity, own[i], i * THREADS + thread < left);
    }
    workgroupBarrier();
    let at = 17u * thread;
    tree[NODES + thread] = total(of_leaves(at), of_leaves(at + 4u), of_leaves(at + 8u), of_leaves(at + 12u));
    sum_levels(thread);
}
