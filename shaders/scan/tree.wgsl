// The upper levels of a tile's part of the tree, in which each node has four children, combined from the left.
// src/ops/scan/cpu.rs uses the same tree, so that floats round alike.
//
// src/ops/scan/recipe.rs puts `Number`, `combine`, `job`, `in_use`, THREADS and TILE before this.

struct Job {
    // The number that changes nothing.
    identity: Number,
    // The tile that the numbers start at.
    @align(8) first_tile: u32,
    // Whether `tiles` has been scanned. It has not if there is only one.
    has_prefixes: u32,
    is_inclusive: u32,
    // Whether the numbers are the start of a level of totals.
    starts_totals: u32,
}

// The nodes of 16 leaves.
const NODES = TILE / 16u;
// The level of n nodes is at n to 2n.
var<workgroup> tree: array<Number, 2u * NODES>;

fn total(a: Number, b: Number, c: Number, d: Number) -> Number {
    return combine(combine(combine(a, b), c), d);
}

fn of_children(node: u32) -> Number {
    return total(tree[4u * node], tree[4u * node + 1u], tree[4u * node + 2u], tree[4u * node + 3u]);
}

// From the level of NODES to that of four.
fn sum_levels(thread: u32) {
    for (var nodes = NODES / 4u; nodes >= 4u; nodes /= 4u) {
        workgroupBarrier();
        if thread < nodes {
            tree[nodes + thread] = of_children(nodes + thread);
        }
    }
    workgroupBarrier();
}

// What comes before `node` of the NODES, if `prefix` comes before the tile.
fn before_node(prefix: Number, node: u32) -> Number {
    var sum = prefix;
    for (var size = NODES / 4u; size > 0u; size /= 4u) {
        let ancestor = (NODES + node) / size;
        for (var i = 0u; i < 3u; i++) {
            sum = select(sum, combine(sum, tree[(ancestor & ~3u) + i]), i < ancestor % 4u);
        }
    }
    return sum;
}

// The scan of four leaves, after `sum`.
fn scan_four(sum: Number, a: Number, b: Number, c: Number, d: Number) -> array<Number, 4> {
    let one = combine(sum, a);
    let two = combine(one, b);
    let three = combine(two, c);
    let is_inclusive = job.is_inclusive != 0u;
    return array(
        select(sum, one, is_inclusive),
        select(one, two, is_inclusive),
        select(two, three, is_inclusive),
        select(three, combine(three, d), is_inclusive),
    );
}
