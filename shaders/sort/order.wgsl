// Orders a tile's `tags` by one digit, in workgroup memory.
//
// A tag's position comes from an atomic add on its team's counter for its digit. That is stable if a team
// of 32 threads is served in order, as a warp is on NVIDIA's GPUs. Nothing promises that, so the order is
// checked, and repaired if it is wrong.

const WIDTH = TILE / ITEMS;
const TEAM = 32u;
const TEAMS = WIDTH / TEAM;

// A tag has a key's digit above the position that the key came from, so stable tags ascend.
const ORIGINS = 1u << 16u;

var<private> tags: array<u32, ITEMS>;

// First each team's counters, then the tags, and then whatever follows them.
var<workgroup> room: array<atomic<u32>, max(TEAMS * BINS, TILE)>;
var<workgroup> has_two_digits: atomic<u32>;
var<workgroup> needs_repair: atomic<u32>;

fn put(position: u32, word: u32) {
    atomicStore(&room[position], word);
}

fn take(position: u32) -> u32 {
    return atomicLoad(&room[position]);
}

// The position of a thread's first tag. The others follow at steps of TEAM.
fn first_position(thread: u32) -> u32 {
    return thread / TEAM * TEAM * ITEMS + ((thread % TEAM) ^ job.lane_flip);
}

// What lies past the row's end goes last.
fn tag(key: Key, place: u32, position: u32, len: u32) -> u32 {
    return select(BINS - 1u, digit_of(key, place), position < len) * ORIGINS + position;
}

// A barrier has to follow.
fn clear_counters(thread: u32) {
    if thread == 0u {
        atomicStore(&has_two_digits, 0u);
        atomicStore(&needs_repair, 0u);
    }
    for (var part = 0u; part < BINS / TEAM; part++) {
        put(part * WIDTH + thread, 0u);
    }
}

// The first threads also look after a bin each. Returns the size of theirs.
fn count_digits(thread: u32) -> u32 {
    let counters = thread / TEAM * BINS;
    // Threads would queue for the counter of a digit that all their keys have, so each adds once.
    var differences = 0u;
    for (var i = 0u; i < ITEMS; i++) {
        differences |= tags[i] ^ tags[0];
    }
    if differences < ORIGINS {
        atomicAdd(&room[counters + tags[0] / ORIGINS], ITEMS);
    } else {
        for (var i = 0u; i < ITEMS; i++) {
            atomicAdd(&room[counters + tags[i] / ORIGINS], 1u);
        }
    }
    workgroupBarrier();
    var size = 0u;
    if thread < BINS {
        for (var team = 0u; team < TEAMS; team++) {
            size += take(team * BINS + thread);
        }
        if size % TILE != 0u {
            atomicStore(&has_two_digits, 1u);
        }
    }
    return size;
}

// Puts each tag at its position, and returns where the thread's bin starts. A barrier has to follow.
fn place_tags(thread: u32, size: u32) -> u32 {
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

    var positions: array<u32, ITEMS>;
    if atomicLoad(&has_two_digits) == 0u {
        for (var i = 0u; i < ITEMS; i++) {
            positions[i] = first_position(thread) + i * TEAM;
        }
    } else {
        // If it can tell that all threads add the same, NVIDIA's Vulkan compares their addresses before each add.
        let one = 1u + (job.zero & thread);
        for (var i = 0u; i < ITEMS; i++) {
            positions[i] = atomicAdd(&room[thread / TEAM * BINS + tags[i] / ORIGINS], one);
        }
    }
    workgroupBarrier();
    for (var i = 0u; i < ITEMS; i++) {
        put(positions[i], tags[i]);
    }
    return start;
}

// Two rounds of an odd-even sort of the tags.
//
// No branch may part the threads of a team here. NVIDIA's Vulkan did not join them again before the barrier. So the
// second round pairs the last tag with the first, and leaves both as they are.
fn repair(thread: u32) {
    for (var round = 0u; round < 2u; round++) {
        var has_swapped = false;
        for (var pair = thread; pair < TILE / 2u; pair += WIDTH) {
            let at = vec2(2u * pair + round, (2u * pair + round + 1u) % TILE);
            let found = vec2(take(at.x), take(at.y));
            let swaps = (at.y != 0u) & (found.x > found.y);
            put(at.x, select(found.x, found.y, swaps));
            put(at.y, select(found.y, found.x, swaps));
            has_swapped |= swaps;
        }
        workgroupBarrier();
        atomicOr(&needs_repair, u32(has_swapped));
    }
}

// Replaces `tags` with the ordered ones from the positions `first + i * step`. After this the room is free.
fn take_tags(thread: u32, first: u32, step: u32) {
    var is_stable = true;
    for (var i = 0u; i < ITEMS; i++) {
        let previous = select(first, max(first, 1u), i == 0u) + i * step - 1u;
        tags[i] = take(first + i * step);
        is_stable &= take(previous) <= tags[i];
    }
    if !is_stable {
        atomicStore(&needs_repair, 1u);
    }
    if workgroupUniformLoad(&needs_repair) == 0u {
        return;
    }
    loop {
        atomicStore(&needs_repair, 0u);
        repair(thread);
        if workgroupUniformLoad(&needs_repair) == 0u {
            break;
        }
    }
    for (var i = 0u; i < ITEMS; i++) {
        tags[i] = take(first + i * step);
    }
    workgroupBarrier();
}

// Replaces what a thread had at `first + i * step` with what belongs to its tags.
fn follow_tags(carried: ptr<function, array<u32, ITEMS>>, first: u32, step: u32) {
    for (var i = 0u; i < ITEMS; i++) {
        put(first + i * step, (*carried)[i]);
    }
    workgroupBarrier();
    for (var i = 0u; i < ITEMS; i++) {
        (*carried)[i] = take(tags[i] % ORIGINS);
    }
}
