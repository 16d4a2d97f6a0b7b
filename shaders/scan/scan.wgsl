// Scan and reduce over a tree in which each node has four children, combined from the left. A workgroup
// takes five levels of it. src/ops/scan/cpu.rs uses the same tree, so that floats round alike.
//
// src/ops/scan/portable.rs puts `Number` and `combine` before this.

struct Job {
    // The number that changes nothing.
    identity: Number,
    // The tile that `numbers` starts at.
    @align(8) first_tile: u32,
    // Whether `tiles` has been scanned. It has not if there is only one.
    has_prefixes: u32,
    @size(8) is_inclusive: u32,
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
    let left = arrayLength(&input) - group.x * TILE;
    for (var i = 0u; i < 4u; i++) {
        let leaf = i * THREADS + thread;
        tree[LEAVES + leaf] = select(job.identity, input[group.x * TILE + min(leaf, left - 1u)], leaf < left);
    }
    sum_up(thread);
    if thread == 0u {
        tiles[job.first_tile + group.x] = tree[1];
    }
}

@compute @workgroup_size(THREADS)
fn scan(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let left = arrayLength(&numbers) - group.x * TILE;
    for (var i = 0u; i < 4u; i++) {
        let leaf = i * THREADS + thread;
        tree[LEAVES + leaf] = select(job.identity, numbers[group.x * TILE + min(leaf, left - 1u)], leaf < left);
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
