// Sorts rows that fit in a workgroup, as many as fit, in place.
//
// It is a merge sort in which each key stays with its thread and only its position changes: in a merge
// that is its position in its own run, plus the keys of the other run that go before it.

@group(0) @binding(1) var<storage, read_write> keys: array<Key>;
@group(0) @binding(2) var<storage, read_write> values: array<Value>;

// High words, then low words.
var<workgroup> ranks: array<u32, TILE * KEY_WORDS>;

fn rank_at(index: u32) -> vec2u {
    return vec2u(ranks[(KEY_WORDS - 1u) * TILE + index], ranks[index]);
}

// Where the key at `position` of the row at `row` goes when runs of `width` merge in pairs.
fn merged(rank: vec2u, row: u32, position: u32, width: u32) -> u32 {
    let other = (position ^ width) & ~(width - 1u);
    let is_second = (position & width) != 0u;
    var low = min(other, row_len());
    var high = min(other + width, row_len());
    let first = low;
    while low < high {
        let middle = (low + high) / 2u;
        let theirs = rank_at(row + middle);
        let goes_before = select(is_before(theirs, rank), !is_before(rank, theirs), is_second);
        low = select(low, middle + 1u, goes_before);
        high = select(middle, high, goes_before);
    }
    return (position & ~width) + low - first;
}

@compute @workgroup_size(THREADS)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let group_rows = TILE / row_len();
    let start = group.x * group_rows * row_len();
    let len = min(group_rows, job.rows - group.x * group_rows) * row_len();

    var held: array<Key, ITEMS>;
    var held_values: array<Value, ITEMS>;
    var rows: array<u32, ITEMS>;
    var positions: array<u32, ITEMS>;
    for (var i = 0u; i < ITEMS; i++) {
        let index = i * THREADS + thread;
        positions[i] = index % row_len();
        rows[i] = index - positions[i];
        if index < len {
            held[i] = keys[start + index];
            if VALUE_WORDS > 0u {
                held_values[i] = values[start + index];
            }
        }
    }
    storageBarrier();

    for (var width = 1u; width < row_len(); width *= 2u) {
        for (var i = 0u; i < ITEMS; i++) {
            if i * THREADS + thread < len {
                let rank = rank_of(held[i]);
                ranks[rows[i] + positions[i]] = rank.y;
                if KEY_WORDS == 2u {
                    ranks[(KEY_WORDS - 1u) * TILE + rows[i] + positions[i]] = rank.x;
                }
            }
        }
        workgroupBarrier();
        for (var i = 0u; i < ITEMS; i++) {
            if i * THREADS + thread < len {
                positions[i] = merged(rank_of(held[i]), rows[i], positions[i], width);
            }
        }
        workgroupBarrier();
    }

    for (var i = 0u; i < ITEMS; i++) {
        if i * THREADS + thread < len {
            keys[start + rows[i] + positions[i]] = held[i];
            if VALUE_WORDS > 0u {
                values[start + rows[i] + positions[i]] = held_values[i];
            }
        }
    }
}
