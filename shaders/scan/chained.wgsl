// A scan in one pass, for devices on which a workgroup may wait for another.
//
// The usual look-back adds whatever earlier tiles have ready, so its floats depend on timing. Here a tile is a node
// of the tree. It publishes its total, and that of each group of 16, 256, … tiles which it ends. What comes before it
// is then the totals of up to 15 siblings at each of those heights.
//
// Workgroups spend most of their time waiting, so many have to fit on a compute unit. The numbers therefore stay in
// registers, in quads, and only the quads' totals go to workgroup memory.
//
// With a LAG they hardly wait. Each tile then has two workgroups: one publishes its total, and the other starts LAG
// tiles later, reads the numbers again from the cache, and scans them.
//
// src/ops/scan/chained.rs puts LAG before this, and narrow.wgsl or wide.wgsl. A round there is THREADS quads side by
// side, of which `trade` gives a thread the one at `quad_of(thread)`, and takes it back.

// The numbers, but for the last 1 to 64, which are the tail.
@group(0) @binding(1) var<storage, read_write> head: array<vec4u>;
@group(0) @binding(2) var<storage, read_write> tail: array<Number>;
// Zeros. The next ticket, and then the totals. Atomics order nothing, so each word has 16 bits of one, and READY.
@group(0) @binding(3) var<storage, read_write> board: array<atomic<u32>>;

const QUADS = TILE / 4u;
const ITEMS = QUADS / THREADS;
const READY = 1u << 16u;
// Enough for the tiles of the largest binding.
const HEIGHTS = 5u;

var<workgroup> siblings: array<Number, 16u * HEIGHTS>;
var<workgroup> ticket: u32;
// Each quad's total, and later what comes before it. The gaps spread a node's reads over the banks.
var<workgroup> sums: array<Number, QUADS + QUADS / 32u>;

fn sum_at(quad: u32) -> u32 {
    return quad + quad / 32u;
}

fn tiles() -> u32 {
    return quad_count() / QUADS + 1u;
}

fn load_tail(quad: u32) -> Quad {
    let at = 4u * quad;
    var numbers = array<Number, 4>();
    if at < arrayLength(&tail) { numbers[0] = tail[at]; }
    if at + 1u < arrayLength(&tail) { numbers[1] = tail[at + 1u]; }
    if at + 2u < arrayLength(&tail) { numbers[2] = tail[at + 2u]; }
    if at + 3u < arrayLength(&tail) { numbers[3] = tail[at + 3u]; }
    return gather(numbers);
}

fn store_tail(quad: u32, results: Quad) {
    let at = 4u * quad;
    let numbers = spread(results);
    if at < arrayLength(&tail) { tail[at] = numbers[0]; }
    if at + 1u < arrayLength(&tail) { tail[at + 1u] = numbers[1]; }
    if at + 2u < arrayLength(&tail) { tail[at + 2u] = numbers[2]; }
    if at + 3u < arrayLength(&tail) { tail[at + 3u] = numbers[3]; }
}

// A group's total takes the place of its last tile's, which no other tile needs.
fn entry(height: u32, node: u32) -> u32 {
    return 1u + HALVES * (((node + 1u) << (4u * height)) - 1u);
}

fn publish(height: u32, node: u32, value: Number) {
    if node % 16u == 15u {
        return;
    }
    let words = to_words(value);
    for (var half = 0u; half < HALVES; half++) {
        atomicStore(&board[entry(height, node) + half], READY | extractBits(words[half / 2u], half % 2u * 16u, 16u));
    }
}

// Fills one of `siblings`, if that comes before the tile's own node. `with_own` waits for the tile's own entry too.
fn wait_for(tile: u32, sibling: u32, with_own: bool) {
    let height = sibling / 16u;
    let node = tile >> (4u * height);
    let at = entry(height, (node & ~15u) + sibling % 16u);
    var words = vec2u();
    var is_ready = sibling % 16u >= node % 16u + u32(with_own & (height == 0u));
    while !is_ready {
        words = vec2u();
        is_ready = true;
        for (var half = 0u; half < HALVES; half++) {
            let word = atomicLoad(&board[at + half]);
            words[half / 2u] |= (word % READY) << (half % 2u * 16u);
            is_ready &= word >= READY;
        }
    }
    siblings[sibling] = from_words(words);
}

fn of_siblings(at: u32) -> Number {
    return total(siblings[at], siblings[at + 1u], siblings[at + 2u], siblings[at + 3u]);
}

// Publishes the total of the tile, or of the largest group that it ends. Returns how many `siblings` that has filled.
fn announce(tile: u32, thread: u32) -> u32 {
    var own = of_children(1u);
    if thread == 0u {
        publish(0u, tile, own);
    }
    // A group's total must not wait for any greater height, or each tile would wait for all before it in turn.
    var done = 0u;
    for (var node = tile; node % 16u == 15u; node /= 16u) {
        if thread < 16u {
            wait_for(tile, done + thread, false);
        }
        workgroupBarrier();
        let last = total(siblings[done + 12u], siblings[done + 13u], siblings[done + 14u], own);
        own = total(of_siblings(done), of_siblings(done + 4u), of_siblings(done + 8u), last);
        done += 16u;
        if thread == 0u {
            publish(done / 16u, node / 16u, own);
        }
    }
    return done;
}

// Leaves what comes before the tile in `tree[1]`, once a barrier has followed.
fn look_back(tile: u32, thread: u32, done: u32) {
    for (var sibling = done + thread; sibling < 16u * HEIGHTS; sibling += THREADS) {
        // The numbers must not be overwritten while the tile's other workgroup is reading them.
        wait_for(tile, sibling, LAG > 0u);
    }
    workgroupBarrier();

    if thread == 0u {
        var prefix = job.identity;
        for (var height = HEIGHTS - 1u; height < HEIGHTS; height--) {
            let node = (tile >> (4u * height)) % 16u;
            for (var i = 0u; i < 3u; i++) {
                prefix = select(prefix, combine(prefix, of_siblings(16u * height + 4u * i)), i < node / 4u);
            }
            for (var i = 0u; i < 3u; i++) {
                prefix = select(prefix, combine(prefix, siblings[16u * height + (node & 12u) + i]), i < node % 4u);
            }
        }
        tree[1] = prefix;
    }
}

@compute @workgroup_size(THREADS)
fn main(@builtin(local_invocation_index) thread: u32) {
    if thread == 0u {
        // Tickets go out in the order that workgroups start, so one waits only for others that are running.
        ticket = atomicAdd(&board[0], 1u);
    }
    var tile = workgroupUniformLoad(&ticket);
    let is_behind = LAG > 0u && tile % 2u == 1u;
    if LAG > 0u {
        // It wraps below zero, and then fails the test.
        tile = tile / 2u - select(0u, LAG, is_behind);
        if tile >= tiles() {
            return;
        }
    }
    let is_last = tile + 1u == tiles();
    let own = quad_of(thread);
    let first = tile * QUADS + own;
    // The one quad of the tail that the thread may have, which is its first after the others.
    let in_tail = (first - quad_count()) % THREADS;
    var held: array<Quad, ITEMS>;
    if is_last {
        // What lies past the end never reaches a result, so that quad stands for those too.
        let last = load_tail(in_tail);
        for (var i = 0u; i < ITEMS; i++) {
            held[i] = last;
            if first + i * THREADS < quad_count() {
                held[i] = load_quad(first + i * THREADS);
            }
        }
    } else {
        for (var i = 0u; i < ITEMS; i++) {
            held[i] = load_round(tile * QUADS + i * THREADS, thread);
        }
    }
    // While the loads are on their way.
    if is_behind {
        look_back(tile, thread, 0u);
    }
    if !is_last {
        for (var i = 0u; i < ITEMS; i++) {
            held[i] = trade(held[i], thread);
        }
    }
    for (var i = 0u; i < ITEMS; i++) {
        let numbers = spread(held[i]);
        sums[sum_at(own) + sum_at(i * THREADS)] = total(numbers[0], numbers[1], numbers[2], numbers[3]);
    }
    workgroupBarrier();
    for (var node = thread; node < NODES; node += THREADS) {
        let at = sum_at(4u * node);
        tree[NODES + node] = total(sums[at], sums[at + 1u], sums[at + 2u], sums[at + 3u]);
    }
    sum_levels(thread);
    if !is_behind {
        let done = announce(tile, thread);
        if LAG > 0u {
            return;
        }
        look_back(tile, thread, done);
        workgroupBarrier();
    }

    for (var node = thread; node < NODES; node += THREADS) {
        var sum = before_node(tree[1], node);
        for (var quad = 0u; quad < 4u; quad++) {
            let of_quad = sums[sum_at(4u * node) + quad];
            sums[sum_at(4u * node) + quad] = sum;
            sum = combine(sum, of_quad);
        }
    }
    workgroupBarrier();
    for (var i = 0u; i < ITEMS; i++) {
        let numbers = spread(held[i]);
        let sum = sums[sum_at(own) + sum_at(i * THREADS)];
        held[i] = gather(scan_four(sum, numbers[0], numbers[1], numbers[2], numbers[3]));
    }
    if is_last {
        var last = Quad();
        for (var i = 0u; i < ITEMS; i++) {
            if first + i * THREADS < quad_count() {
                store_quad(first + i * THREADS, held[i]);
            }
            if first + i * THREADS == quad_count() + in_tail {
                last = held[i];
            }
        }
        store_tail(in_tail, last);
    } else {
        for (var i = 0u; i < ITEMS; i++) {
            store_round(tile * QUADS + i * THREADS, thread, trade(held[i], thread));
        }
    }
}
