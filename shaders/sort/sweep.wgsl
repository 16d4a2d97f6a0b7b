// One radix pass: a workgroup orders a tile by one digit, and writes each bin out as a run.
//
// Keys are ranked by teams of 16 threads, which need not be a subgroup. A team has a word for each bin,
// with a count in its high half and, while a round lasts, a bit for each member whose key is in the bin.

@group(0) @binding(1) var<storage, read> keys_in: array<Key>;
@group(0) @binding(2) var<storage, read_write> keys_out: array<Key>;
@group(0) @binding(3) var<storage, read> values_in: array<Value>;
@group(0) @binding(4) var<storage, read_write> values_out: array<Value>;
// As count.wgsl and offsets.wgsl leave them. After the totals comes each pass's next ticket.
@group(0) @binding(5) var<storage, read_write> tiles: array<atomic<u32>>;
@group(0) @binding(6) var<storage, read> chunks: array<u32>;
@group(0) @binding(7) var<storage, read_write> totals: array<atomic<u32>>;

const TEAM = 16u;
const TEAMS = TILE / ITEMS / TEAM;
const ONE_KEY = 1u << TEAM;

// An entry of the look-back is a turn bit, which flips with each pass, and a count: of the tile's own keys
// in the bin or, from TOTAL up, of all the row's keys before the end of those.
const TURN = 1u << 31u;
const TOTAL = 1u << 16u;

// First the teams' words, then the keys, then the values: low words, and high words from TILE on.
var<workgroup> room: array<atomic<u32>, max(TEAMS * BINS, TILE * max(KEY_WORDS, VALUE_WORDS))>;
var<workgroup> ticket: u32;
var<workgroup> has_two_digits: atomic<u32>;

fn put(position: u32, words: vec2u, count: u32) {
    atomicStore(&room[position], words.x);
    if count == 2u {
        atomicStore(&room[TILE + position], words.y);
    }
}

fn take(position: u32, count: u32) -> vec2u {
    var words = vec2u(atomicLoad(&room[position]));
    if count == 2u {
        words.y = atomicLoad(&room[TILE + position]);
    }
    return words;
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

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    if thread == 0u {
        atomicStore(&has_two_digits, 0u);
        // Tickets go out in the order that workgroups start, so one waits only for others that are running.
        ticket = group.x;
        if LOOK_BACK {
            ticket = atomicAdd(&totals[job.rows * PLACES * BINS + job.place], 1u);
        }
    }
    for (var team = 0u; team < TEAMS; team++) {
        atomicStore(&room[team * BINS + thread], 0u);
    }
    let number = workgroupUniformLoad(&ticket);
    let row = number / job.row_tiles;
    let tile = number % job.row_tiles;
    let row_start = row * job.row_len;
    let tile_start = row_start + tile * TILE;
    let len = min(TILE, job.row_len - tile * TILE);
    let member = thread % TEAM;
    let first = thread / TEAM * TEAM * ITEMS + member;
    let team_words = thread / TEAM * BINS;

    var held: array<Key, ITEMS>;
    for (var i = 0u; i < ITEMS; i++) {
        held[i] = keys_in[tile_start + min(first + i * TEAM, len - 1u)];
    }
    let first_digit = digit_of(keys_in[tile_start], job.place);
    var differences = 0u;
    for (var i = 0u; i < ITEMS; i++) {
        differences |= digit_of(held[i], job.place) ^ first_digit;
    }
    if differences != 0u {
        atomicStore(&has_two_digits, 1u);
    }
    workgroupBarrier();
    // A tile of one digit is in order already, and its threads would all queue for one word.
    let is_mixed = atomicLoad(&has_two_digits) != 0u;
    let ranked_len = select(0u, len, is_mixed);

    // Two to a word: first among the team's keys of the bin, and then in the tile.
    var positions: array<u32, (ITEMS + 1u) / 2u>;
    for (var i = 0u; i < ITEMS; i++) {
        let word = team_words + digit_of(held[i], job.place);
        let takes_part = first + i * TEAM < ranked_len;
        if takes_part {
            atomicAdd(&room[word], ONE_KEY | (1u << member));
        }
        workgroupBarrier();
        var seen = 0u;
        if takes_part {
            seen = atomicLoad(&room[word]);
        }
        workgroupBarrier();
        let from_here_on = (seen % ONE_KEY) >> member;
        if from_here_on == 1u {
            atomicSub(&room[word], seen % ONE_KEY);
        }
        positions[i / 2u] |= (seen / ONE_KEY - countOneBits(from_here_on)) << (i % 2u * 16u);
    }
    workgroupBarrier();

    // From here on a thread also looks after the bin of its own number.
    var size = select(0u, len, !is_mixed & (thread == first_digit));
    for (var team = 0u; team < TEAMS; team++) {
        size += atomicLoad(&room[team * BINS + thread]) / ONE_KEY;
    }
    let entry = number * BINS + thread;
    let turn = select(TURN, 0u, job.place % 2u == 1u);
    var before = 0u;
    if !LOOK_BACK || tile == 0u {
        before = sum_before(atomicLoad(&totals[(row * PLACES + job.place) * BINS + thread]), thread);
    }
    if LOOK_BACK {
        atomicStore(&tiles[entry], turn | (size + select(0u, TOTAL + before, tile == 0u)));
    } else {
        before += atomicLoad(&tiles[entry]) + chunks[(row * BINS + thread) * job.row_chunks + tile / job.chunk_tiles];
    }
    let start = sum_before(size, thread);
    var next = start;
    for (var team = 0u; team < TEAMS; team++) {
        let count = atomicLoad(&room[team * BINS + thread]) / ONE_KEY;
        atomicStore(&room[team * BINS + thread], next);
        next += count;
    }
    workgroupBarrier();
    for (var i = 0u; i < ITEMS; i++) {
        var base = first + i * TEAM;
        if base < ranked_len {
            base = atomicLoad(&room[team_words + digit_of(held[i], job.place)]);
        }
        positions[i / 2u] += base << (i % 2u * 16u);
    }
    workgroupBarrier();

    for (var i = 0u; i < ITEMS; i++) {
        if first + i * TEAM < len {
            put(extractBits(positions[i / 2u], i % 2u * 16u, 16u), vec2u(held[i]), KEY_WORDS);
        }
    }
    var waiting: array<Value, ITEMS>;
    if VALUE_WORDS > 0u {
        for (var i = 0u; i < ITEMS; i++) {
            waiting[i] = values_in[tile_start + min(first + i * TEAM, len - 1u)];
        }
    }
    if LOOK_BACK && tile > 0u {
        before = look_back(entry, tile, turn);
        atomicStore(&tiles[entry], turn | (TOTAL + before + size));
    }
    // What takes a position in this bin to an index of the output.
    addends[thread] = row_start + before - start;
    workgroupBarrier();

    var digits: array<u32, (ITEMS + 3u) / 4u>;
    for (var i = 0u; i < ITEMS; i++) {
        let position = i * THREADS + thread;
        let key = as_key(take(min(position, len - 1u), KEY_WORDS));
        let digit = digit_of(key, job.place);
        let index = addends[digit] + position;
        digits[i / 4u] |= digit << (i % 4u * 8u);
        if position < len {
            keys_out[index] = key;
        }
    }
    if VALUE_WORDS > 0u {
        workgroupBarrier();
        for (var i = 0u; i < ITEMS; i++) {
            if first + i * TEAM < len {
                put(extractBits(positions[i / 2u], i % 2u * 16u, 16u), vec2u(waiting[i]), VALUE_WORDS);
            }
        }
        workgroupBarrier();
        for (var i = 0u; i < ITEMS; i++) {
            let position = i * THREADS + thread;
            let value = as_value(take(min(position, len - 1u), VALUE_WORDS));
            let index = addends[extractBits(digits[i / 4u], i % 4u * 8u, 8u)] + position;
            if position < len {
                values_out[index] = value;
            }
        }
    }
}
