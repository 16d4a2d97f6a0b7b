// Scan and reduce over a tree in which each node has four children, combined from the left. A workgroup
// takes five levels of it. src/ops/scan/cpu.rs uses the same tree, so that floats round alike.
//
// src/ops/scan/portable.rs puts `Number`, `combine` and `in_use` before this.

struct Job {
    // The number that changes nothing.
    identity: Number,
    // The tile that `numbers` starts at.
    @align(8) first_tile: u32,
    // Whether `tiles` has been scanned. It has not if there is only one.
    has_prefixes: u32,
    is_inclusive: u32,
    // Whether `input` is the start of a level of totals.
    starts_totals: u32,
}

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<storage, read> input: array<Number>;
@group(0) @binding(2) var<storage, read_write> numbers: array<Number>;
// One number for each tile: `reduce` writes its total, and `scan` reads what comes before it.
@group(0) @binding(3) var<storage, read_write> tiles: array<Number>;

const THREADS = 256u;
const TILE = 4u * THREADS;

// The level of n nodes is at n to 2n, but for the leaves, which follow at once.
const LEAVES = 2u * THREADS;
var<workgroup> tree: array<Number, LEAVES + TILE>;

fn first_child(nodes: u32, node: u32) -> u32 {
    return min(4u * nodes, LEAVES) + 4u * node;
}

fn sum_up(thread: u32) {
    for (var nodes = THREADS; nodes > 0u; nodes /= 4u) {
        workgroupBarrier();
        if thread < nodes {
            let child = first_child(nodes, thread);
            let three = combine(combine(tree[child], tree[child + 1u]), tree[child + 2u]);
            tree[nodes + thread] = combine(three, tree[child + 3u]);
        }
    }
}

@compute @workgroup_size(THREADS)
fn reduce(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let len = in_use(arrayLength(&input));
    let left = len - group.x * TILE;
    for (var i = 0u; i < 4u; i++) {
        let leaf = i * THREADS + thread;
        tree[LEAVES + leaf] = select(job.identity, input[group.x * TILE + min(leaf, max(left, 1u) - 1u)], leaf < left);
    }
    sum_up(thread);
    if thread == 0u {
        // A counted length's tree may end below this level. Its total stays as it is, where a sum would lose a -0.
        let is_root = job.starts_totals != 0u && len == 1u;
        tiles[job.first_tile + group.x] = tree[select(1u, LEAVES, is_root)];
    }
}

@compute @workgroup_size(THREADS)
fn scan(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let left = in_use(arrayLength(&numbers)) - group.x * TILE;
    for (var i = 0u; i < 4u; i++) {
        let leaf = i * THREADS + thread;
        tree[LEAVES + leaf] = select(job.identity, numbers[group.x * TILE + min(leaf, max(left, 1u) - 1u)], leaf < left);
    }
    sum_up(thread);
    if thread == 0u {
        tree[1] = job.identity;
        if job.has_prefixes != 0u {
            tree[1] = tiles[job.first_tile + group.x];
        }
    }
    // Each node's total gives way to all that comes before it.
    for (var nodes = 1u; nodes <= THREADS; nodes *= 4u) {
        if thread < nodes {
            let includes_own = nodes == THREADS && job.is_inclusive != 0u;
            var before = tree[nodes + thread];
            for (var i = 0u; i < 4u; i++) {
                let child = first_child(nodes, thread) + i;
                let after = combine(before, tree[child]);
                tree[child] = select(before, after, includes_own);
                before = after;
            }
        }
        workgroupBarrier();
    }
    storageBarrier();
    for (var i = 0u; i < 4u; i++) {
        let leaf = i * THREADS + thread;
        if leaf < left {
            numbers[group.x * TILE + leaf] = tree[LEAVES + leaf];
        }
    }
}
