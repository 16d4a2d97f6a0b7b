// Sorts rows that fit in a tile, one to a workgroup, with a single read and a single write.

@group(0) @binding(1) var<storage, read_write> keys: array<Key>;
@group(0) @binding(2) var<storage, read_write> values: array<Value>;

fn follow(carried: ptr<function, array<u32, ITEMS>>, first: u32) {
    follow_tags(carried, first, TEAM);
    workgroupBarrier();
}

@compute @workgroup_size(WIDTH)
fn main(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let len = row_len();
    let first = first_position(thread);
    let start = group.x * len + first;
    var low: array<u32, ITEMS>;
    var high: array<u32, ITEMS>;
    var low_values: array<u32, ITEMS>;
    var high_values: array<u32, ITEMS>;
    for (var i = 0u; i < ITEMS; i++) {
        if first + i * TEAM < len {
            let key = vec2u(keys[start + i * TEAM]);
            low[i] = key.x;
            high[i] = key.y;
            if VALUE_WORDS > 0u {
                let value = vec2u(values[start + i * TEAM]);
                low_values[i] = value.x;
                high_values[i] = value.y;
            }
        }
    }
    for (var place = 0u; place < PLACES; place++) {
        clear_counters(thread);
        for (var i = 0u; i < ITEMS; i++) {
            tags[i] = tag(as_key(vec2(low[i], high[i])), place, first + i * TEAM, len);
        }
        workgroupBarrier();
        place_tags(thread, count_digits(thread));
        workgroupBarrier();
        take_tags(thread, first, TEAM);
        follow(&low, first);
        if KEY_WORDS == 2u {
            follow(&high, first);
        }
        if VALUE_WORDS > 0u {
            follow(&low_values, first);
        }
        if VALUE_WORDS == 2u {
            follow(&high_values, first);
        }
    }
    for (var i = 0u; i < ITEMS; i++) {
        if first + i * TEAM < len {
            keys[start + i * TEAM] = as_key(vec2(low[i], high[i]));
            if VALUE_WORDS > 0u {
                values[start + i * TEAM] = as_value(vec2(low_values[i], high_values[i]));
            }
        }
    }
}
