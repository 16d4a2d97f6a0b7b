// One radix pass: it orders a tile by one digit, learns where each bin goes, and writes the bins out as runs.
//
// With LOOK_BACK this is Onesweep (Adinets and Merrill, arXiv 2206.01784), in which a tile waits for the counts of
// those before it. Without, count.wgsl and offsets.wgsl have run before the pass, and nothing waits.

@group(0) @binding(1) var<storage, read> keys_in: array<Key>;
@group(0) @binding(2) var<storage, read_write> keys_out: array<Key>;
@group(0) @binding(3) var<storage, read> values_in: array<Value>;
@group(0) @binding(4) var<storage, read_write> values_out: array<Value>;
// As count.wgsl leaves them. After the totals comes each pass's next ticket.
@group(0) @binding(5) var<storage, read_write> tiles: array<atomic<u32>>;
@group(0) @binding(6) var<storage, read_write> totals: array<atomic<u32>>;

// An entry of the look-back is a turn bit, which flips with each pass, and a count: of the tile's own keys
// in the bin or, from TOTAL up, of all the row's keys before the end of those.
const TURN = 1u << 31u;
const TOTAL = 1u << 16u;

var<workgroup> ticket: u32;

// The row's keys that go before those of the tile and bin that `own_entry` belongs to.
fn look_back(own_entry: u32, earlier_tiles: u32, turn: u32) -> u32 {
    let first_entry = own_entry - earlier_tiles * BINS;
    var entry = own_entry;
    var sum = 0u;
    var is_done = false;
    while !is_done {
        // Four loads are in flight at once. The row's first tile always ends the search.
        var found: array<u32, 4>;
        for (var step = 0u; step < 4u; step++) {
            found[step] = atomicLoad(&tiles[entry - min((step + 1u) * BINS, entry - first_entry)]) ^ turn;
        }
        var goes_on = true;
        for (var step = 0u; step < 4u; step++) {
            if goes_on & (found[step] < TURN) {
                sum += found[step];
                entry -= BINS;
                is_done = found[step] >= TOTAL;
            }
            goes_on &= found[step] < TOTAL;
        }
    }
    return sum - TOTAL;
}

@compute @workgroup_size(WIDTH)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    if thread == 0u {
        ticket = group.x;
        if LOOK_BACK {
            // Tickets go out in the order that workgroups start, so one waits only for others that are running.
            ticket = atomicAdd(&totals[job.rows * PLACES * BINS + job.place], 1u);
        }
    }
    clear_counters(thread);
    let number = workgroupUniformLoad(&ticket);
    let row = number / row_tiles();
    let tile = number % row_tiles();
    let row_start = row * row_len();
    let tile_start = row_start + tile * TILE;
    let len = min(TILE, row_len() - tile * TILE);
    let first = first_position(thread);

    var low: array<u32, ITEMS>;
    var high: array<u32, ITEMS>;
    for (var i = 0u; i < ITEMS; i++) {
        let key = vec2u(keys_in[tile_start + min(first + i * TEAM, len - 1u)]);
        low[i] = key.x;
        high[i] = key.y;
    }
    let entry = number * BINS + thread;
    let needs_totals = tile == 0u || !LOOK_BACK;
    var in_row = 0u;
    var before = 0u;
    if thread < BINS && needs_totals {
        in_row = atomicLoad(&totals[(row * PLACES + job.place) * BINS + thread]);
        if !LOOK_BACK {
            let chunk = row * row_chunks() + tile / chunk_tiles();
            before = atomicLoad(&tiles[chunk_entry(chunk, thread)]) + atomicLoad(&tiles[entry]);
        }
    }

    // What lies past the row's end is counted too, but no tile looks back at this one.
    for (var i = 0u; i < ITEMS; i++) {
        tags[i] = tag(as_key(vec2(low[i], high[i])), job.place, first + i * TEAM, len);
    }
    let size = count_digits(thread);
    if needs_totals {
        before += sum_before(in_row, thread);
    }
    let turn = select(TURN, 0u, job.place % 2u == 1u);
    if thread < BINS && LOOK_BACK {
        atomicStore(&tiles[entry], turn | (size + select(0u, TOTAL + before, tile == 0u)));
    }
    let start = place_tags(thread, size);
    if thread < BINS {
        if tile > 0u && LOOK_BACK {
            before = look_back(entry, tile, turn);
            atomicStore(&tiles[entry], turn | (TOTAL + before + size));
        }
        // What takes a position in this bin to an index of the output.
        addends[thread] = row_start + before - start;
    }
    workgroupBarrier();

    take_tags(thread, thread, WIDTH);
    var low_values: array<u32, ITEMS>;
    var high_values: array<u32, ITEMS>;
    if VALUE_WORDS > 0u {
        for (var i = 0u; i < ITEMS; i++) {
            let value = vec2u(values_in[tile_start + min(i * WIDTH + thread, len - 1u)]);
            low_values[i] = value.x;
            high_values[i] = value.y;
        }
    }
    follow_tags(&low, first, TEAM);
    if KEY_WORDS == 2u {
        workgroupBarrier();
        follow_tags(&high, first, TEAM);
    }
    for (var i = 0u; i < ITEMS; i++) {
        if i * WIDTH + thread < len {
            keys_out[addends[tags[i] / ORIGINS] + i * WIDTH + thread] = as_key(vec2(low[i], high[i]));
        }
    }
    if VALUE_WORDS == 0u {
        return;
    }
    workgroupBarrier();
    follow_tags(&low_values, thread, WIDTH);
    if VALUE_WORDS == 2u {
        workgroupBarrier();
        follow_tags(&high_values, thread, WIDTH);
    }
    for (var i = 0u; i < ITEMS; i++) {
        if i * WIDTH + thread < len {
            values_out[addends[tags[i] / ORIGINS] + i * WIDTH + thread] = as_value(vec2(low_values[i], high_values[i]));
        }
    }
}
