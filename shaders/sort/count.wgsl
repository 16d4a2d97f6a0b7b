// Histograms. A workgroup takes a chunk of consecutive tiles of one row.

@group(0) @binding(1) var<storage, read> keys: array<Key>;
// For each tile and bin: the look-back's entry, or else the keys in the chunk's earlier tiles. In that case
// the keys of each row, chunk and bin follow.
@group(0) @binding(2) var<storage, read_write> tiles: array<u32>;
// For each row, place and bin: its keys.
@group(0) @binding(3) var<storage, read_write> totals: array<atomic<u32>>;

// Neighbouring threads add to different columns, so that equal keys do not all queue for one word. More
// columns would leave room for fewer workgroups.
const COLUMNS = 8u;
var<workgroup> counts: array<atomic<u32>, BINS * COLUMNS>;

fn clear(thread: u32) {
    for (var column = 0u; column < COLUMNS; column++) {
        atomicStore(&counts[column * BINS + thread], 0u);
    }
    workgroupBarrier();
}

// The sum of every `step`th column of `bin`, from `first`.
fn sum_columns(bin: u32, first: u32, step: u32) -> u32 {
    var sum = 0u;
    for (var column = first; column < COLUMNS; column += step) {
        sum += atomicLoad(&counts[bin * COLUMNS + (column + bin * step) % COLUMNS]);
    }
    return sum;
}

// A guard on each key would keep its load from overlapping the others. So the tile's last key stands in for any
// that are missing, and those are taken off again.
fn count_tile(row: u32, tile: u32, thread: u32) {
    let start = row * row_len() + tile * TILE;
    let len = min(TILE, row_len() - tile * TILE);
    var held: array<Key, ITEMS>;
    for (var i = 0u; i < ITEMS; i++) {
        held[i] = keys[start + min(i * THREADS + thread, len - 1u)];
    }
    for (var i = 0u; i < ITEMS; i++) {
        count_key(held[i], thread % COLUMNS, 1u);
    }
    if thread == 0u && len < ITEMS * THREADS {
        count_key(keys[start + len - 1u], 0u, len - ITEMS * THREADS);
    }
}

fn count_key(key: Key, own_column: u32, times: u32) {
    if !LOOK_BACK {
        atomicAdd(&counts[digit_of(key, job.place) * COLUMNS + own_column], times);
        return;
    }
    // Column c counts digit c % PLACES, and each thread starts on a different one.
    for (var turn = 0u; turn < PLACES; turn++) {
        let column = own_column ^ turn;
        atomicAdd(&counts[digit_of(key, column % PLACES) * COLUMNS + column], times);
    }
}

// Before all passes, for the look-back.
@compute @workgroup_size(THREADS)
fn every_digit(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group.x / row_chunks();
    let first = group.x % row_chunks() * chunk_tiles();
    clear(thread);
    for (var tile = first; tile < min(first + chunk_tiles(), row_tiles()); tile++) {
        tiles[(row * row_tiles() + tile) * BINS + thread] = 0u;
        count_tile(row, tile, thread);
    }
    workgroupBarrier();
    for (var place = 0u; place < PLACES; place++) {
        atomicAdd(&totals[(row * PLACES + place) * BINS + thread], sum_columns(thread, place, PLACES));
    }
}

// Before each pass, where workgroups may not wait for each other.
@compute @workgroup_size(THREADS)
fn one_digit(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let row = group.x / row_chunks();
    let first = group.x % row_chunks() * chunk_tiles();
    clear(thread);
    var so_far = 0u;
    for (var tile = first; tile < min(first + chunk_tiles(), row_tiles()); tile++) {
        tiles[(row * row_tiles() + tile) * BINS + thread] = so_far;
        count_tile(row, tile, thread);
        workgroupBarrier();
        so_far = sum_columns(thread, 0u, 1u);
        workgroupBarrier();
    }
    tiles[chunk_entry(group.x, thread)] = so_far;
}
