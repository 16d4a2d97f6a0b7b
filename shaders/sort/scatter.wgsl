// One radix pass for any device: each workgroup orders a tile by one digit, and writes the bins out as runs, where
// count.wgsl and offsets.wgsl have found that they go. Its speed does not depend on the order of atomics.
//
// Keys are ranked by teams of 16 threads, which need not be a subgroup. A team has a word for each bin,
// with a count in its high half and, while a round lasts, a bit for each member whose key is in the bin.

@group(0) @binding(1) var<storage, read> keys_in: array<Key>;
@group(0) @binding(2) var<storage, read_write> keys_out: array<Key>;
@group(0) @binding(3) var<storage, read> values_in: array<Value>;
@group(0) @binding(4) var<storage, read_write> values_out: array<Value>;
@group(0) @binding(5) var<storage, read> tiles: array<u32>;
@group(0) @binding(6) var<storage, read> totals: array<u32>;

const TEAM = 16u;
const TEAMS = TILE / ITEMS / TEAM;
const ONE_KEY = 1u << TEAM;

// First the teams' words, then the keys, then the values: low words, and high words from TILE on.
var<workgroup> room: array<atomic<u32>, max(TEAMS * BINS, TILE * max(KEY_WORDS, VALUE_WORDS))>;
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

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    if thread == 0u {
        atomicStore(&has_two_digits, 0u);
    }
    for (var team = 0u; team < TEAMS; team++) {
        atomicStore(&room[team * BINS + thread], 0u);
    }
    workgroupBarrier();
    let row = group.x / row_tiles();
    let tile = group.x % row_tiles();
    let row_start = row * row_len();
    let tile_start = row_start + tile * TILE;
    let len = min(TILE, row_len() - tile * TILE);
    let member = thread % TEAM;
    let first = thread / TEAM * TEAM * ITEMS + member;
    let team_words = thread / TEAM * BINS;

    // A thread also looks after the bin of its own number.
    let chunk = row * row_chunks() + tile / chunk_tiles();
    let in_earlier_tiles = tiles[chunk_entry(chunk, thread)] + tiles[group.x * BINS + thread];
    let in_row = totals[(row * PLACES + job.place) * BINS + thread];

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

    var size = select(0u, len, !is_mixed & (thread == first_digit));
    for (var team = 0u; team < TEAMS; team++) {
        size += atomicLoad(&room[team * BINS + thread]) / ONE_KEY;
    }
    let before = in_earlier_tiles + sum_before(in_row, thread);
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
