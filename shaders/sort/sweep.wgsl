// One pass of Onesweep (Adinets and Merrill, arXiv 2206.01784), for devices on which a workgroup may wait
// for another: it orders a tile by one digit, learns from the tiles before it where each bin goes, and
// writes the bins out as runs.
//
// A key's position comes from an atomic add on its team's counter for its digit. That is stable if a team
// of 32 threads is served in order, as a warp is on NVIDIA's GPUs. Nothing promises that, so the order is
// checked, and repaired if it is wrong.

@group(0) @binding(1) var<storage, read> keys_in: array<Key>;
@group(0) @binding(2) var<storage, read_write> keys_out: array<Key>;
@group(0) @binding(3) var<storage, read> values_in: array<Value>;
@group(0) @binding(4) var<storage, read_write> values_out: array<Value>;
// As count.wgsl leaves them. After the totals comes each pass's next ticket.
@group(0) @binding(5) var<storage, read_write> tiles: array<atomic<u32>>;
@group(0) @binding(6) var<storage, read_write> totals: array<atomic<u32>>;

const WIDTH = TILE / ITEMS;
const TEAM = 32u;
const TEAMS = WIDTH / TEAM;

// An entry of the look-back is a turn bit, which flips with each pass, and a count: of the tile's own keys
// in the bin or, from TOTAL up, of all the row's keys before the end of those.
const TURN = 1u << 31u;
const TOTAL = 1u << 16u;

// A tag has a key's digit above the position that the key came from, so stable tags ascend.
const ORIGINS = 1u << 16u;

// First each team's counters, then the tags, and then each word of the keys and of the values in turn.
var<workgroup> room: array<atomic<u32>, max(TEAMS * BINS, TILE)>;
var<workgroup> ticket: u32;
var<workgroup> has_two_digits: atomic<u32>;
var<workgroup> needs_repair: atomic<u32>;

fn put(position: u32, word: u32) {
    atomicStore(&room[position], word);
}

fn take(position: u32) -> u32 {
    return atomicLoad(&room[position]);
}

// The row's keys that go before those of the tile and bin that `own_entry` belongs to.
fn look_back(own_entry: u32, earlier_tiles: u32, turn: u32) -> u32 {
    let first_entry = own_entry - earlier_tiles * BINS;
    var entry = own_entry;
    var sum = 0u;
    var is_done = false;
    while !is_done {
        // Four loads are in flight at once. The row's first tile always ends the search.
        var words: array<u32, 4>;
        for (var step = 0u; step < 4u; step++) {
            words[step] = atomicLoad(&tiles[entry - min((step + 1u) * BINS, entry - first_entry)]) ^ turn;
        }
        var goes_on = true;
        for (var step = 0u; step < 4u; step++) {
            if goes_on & (words[step] < TURN) {
                sum += words[step];
                entry -= BINS;
                is_done = words[step] >= TOTAL;
            }
            goes_on &= words[step] < TOTAL;
        }
    }
    return sum - TOTAL;
}

// Two rounds of an odd-even sort of the tags.
fn repair(thread: u32) {
    for (var round = 0u; round < 2u; round++) {
        for (var position = 1u + round + 2u * thread; position < TILE; position += 2u * WIDTH) {
            let pair = vec2u(take(position - 1u), take(position));
            put(position - 1u, min(pair.x, pair.y));
            put(position, max(pair.x, pair.y));
        }
        workgroupBarrier();
    }
}

@compute @workgroup_size(WIDTH)
fn main(@builtin(local_invocation_index) thread: u32) {
    if thread == 0u {
        atomicStore(&has_two_digits, 0u);
        atomicStore(&needs_repair, 0u);
        // Tickets go out in the order that workgroups start, so one waits only for others that are running.
        ticket = atomicAdd(&totals[job.rows * PLACES * BINS + job.place], 1u);
    }
    for (var part = 0u; part < BINS / TEAM; part++) {
        put(part * WIDTH + thread, 0u);
    }
    let number = workgroupUniformLoad(&ticket);
    let row = number / row_tiles();
    let tile = number % row_tiles();
    let row_start = row * row_len();
    let tile_start = row_start + tile * TILE;
    let len = min(TILE, row_len() - tile * TILE);
    let first = thread / TEAM * TEAM * ITEMS + ((thread % TEAM) ^ job.lane_flip);
    let team_counters = thread / TEAM * BINS;

    var held: array<Key, ITEMS>;
    for (var i = 0u; i < ITEMS; i++) {
        held[i] = keys_in[tile_start + min(first + i * TEAM, len - 1u)];
    }
    // What lies past the row's end goes last. It is counted too, but no tile looks back at this one.
    var tags: array<u32, ITEMS>;
    for (var i = 0u; i < ITEMS; i++) {
        tags[i] = select(BINS - 1u, digit_of(held[i], job.place), first + i * TEAM < len);
    }
    // Threads would queue for the counter of a digit that all their keys have, so each adds once.
    var differences = 0u;
    for (var i = 0u; i < ITEMS; i++) {
        differences |= tags[i] ^ tags[0];
    }
    if differences == 0u {
        atomicAdd(&room[team_counters + tags[0]], ITEMS);
    } else {
        for (var i = 0u; i < ITEMS; i++) {
            atomicAdd(&room[team_counters + tags[i]], 1u);
        }
    }
    workgroupBarrier();

    // The first threads also look after a bin each.
    let entry = number * BINS + thread;
    let turn = select(TURN, 0u, job.place % 2u == 1u);
    var size = 0u;
    var before = 0u;
    if tile == 0u {
        before = sum_before(atomicLoad(&totals[(row * PLACES + job.place) * BINS + thread % BINS]), thread);
    }
    if thread < BINS {
        for (var team = 0u; team < TEAMS; team++) {
            size += take(team * BINS + thread);
        }
        atomicStore(&tiles[entry], turn | (size + select(0u, TOTAL + before, tile == 0u)));
        if size % TILE != 0u {
            atomicStore(&has_two_digits, 1u);
        }
    }
    let start = sum_before(size, thread);
    if thread < BINS {
        var next = start;
        for (var team = 0u; team < TEAMS; team++) {
            let count = take(team * BINS + thread);
            put(team * BINS + thread, next);
            next += count;
        }
    }
    workgroupBarrier();

    // Until the counters are done with, a tag holds the position that its key goes to.
    if atomicLoad(&has_two_digits) == 0u {
        for (var i = 0u; i < ITEMS; i++) {
            tags[i] = tags[i] * ORIGINS + first + i * TEAM;
        }
    } else {
        for (var i = 0u; i < ITEMS; i++) {
            tags[i] = tags[i] * ORIGINS + atomicAdd(&room[team_counters + tags[i]], 1u);
        }
    }
    workgroupBarrier();
    for (var i = 0u; i < ITEMS; i++) {
        put(tags[i] % ORIGINS, (tags[i] & ~(ORIGINS - 1u)) + first + i * TEAM);
    }
    if thread < BINS {
        if tile > 0u {
            before = look_back(entry, tile, turn);
            atomicStore(&tiles[entry], turn | (TOTAL + before + size));
        }
        // What takes a position in this bin to an index of the output.
        addends[thread] = row_start + before - start;
    }
    workgroupBarrier();

    // From here on `tags` are those of the positions that this thread writes out.
    loop {
        var is_stable = true;
        for (var i = 0u; i < ITEMS; i++) {
            tags[i] = take(i * WIDTH + thread);
            is_stable &= take(max(i * WIDTH + thread, 1u) - 1u) <= tags[i];
        }
        if !is_stable {
            atomicStore(&needs_repair, 1u);
        }
        if workgroupUniformLoad(&needs_repair) == 0u {
            break;
        }
        atomicStore(&needs_repair, 0u);
        repair(thread);
    }

    var waiting: array<Value, ITEMS>;
    for (var i = 0u; i < ITEMS; i++) {
        put(first + i * TEAM, vec2u(held[i]).x);
        if VALUE_WORDS > 0u {
            waiting[i] = values_in[tile_start + min(i * WIDTH + thread, len - 1u)];
        }
    }
    workgroupBarrier();
    var low_words: array<u32, ITEMS>;
    if KEY_WORDS == 2u {
        for (var i = 0u; i < ITEMS; i++) {
            low_words[i] = take(tags[i] % ORIGINS);
        }
        workgroupBarrier();
        for (var i = 0u; i < ITEMS; i++) {
            put(first + i * TEAM, vec2u(held[i]).y);
        }
        workgroupBarrier();
    }
    for (var i = 0u; i < ITEMS; i++) {
        let word = take(tags[i] % ORIGINS);
        let index = addends[tags[i] / ORIGINS] + i * WIDTH + thread;
        if i * WIDTH + thread < len {
            keys_out[index] = as_key(vec2u(select(word, low_words[i], KEY_WORDS == 2u), word));
        }
    }
    if VALUE_WORDS == 0u {
        return;
    }

    workgroupBarrier();
    for (var i = 0u; i < ITEMS; i++) {
        put(i * WIDTH + thread, vec2u(waiting[i]).x);
    }
    workgroupBarrier();
    if VALUE_WORDS == 2u {
        for (var i = 0u; i < ITEMS; i++) {
            low_words[i] = take(tags[i] % ORIGINS);
        }
        workgroupBarrier();
        for (var i = 0u; i < ITEMS; i++) {
            put(i * WIDTH + thread, vec2u(waiting[i]).y);
        }
        workgroupBarrier();
    }
    for (var i = 0u; i < ITEMS; i++) {
        let word = take(tags[i] % ORIGINS);
        let index = addends[tags[i] / ORIGINS] + i * WIDTH + thread;
        if i * WIDTH + thread < len {
            values_out[index] = as_value(vec2u(select(word, low_words[i], VALUE_WORDS == 2u), word));
        }
    }
}
