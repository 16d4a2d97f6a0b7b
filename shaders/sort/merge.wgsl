// Writes part of the stable merge of two sorted runs, for a row that no single binding covers.

@group(0) @binding(1) var<storage, read> left_keys: array<Key>;
@group(0) @binding(2) var<storage, read> right_keys: array<Key>;
@group(0) @binding(3) var<storage, read_write> keys_out: array<Key>;
@group(0) @binding(4) var<storage, read> left_values: array<Value>;
@group(0) @binding(5) var<storage, read> right_values: array<Value>;
@group(0) @binding(6) var<storage, read_write> values_out: array<Value>;
// How much of the merge comes before `keys_out`.
@group(0) @binding(7) var<uniform> skipped: u32;

fn right_is_first(left: u32, right: u32) -> bool {
    return is_before(rank_of(right_keys[right]), rank_of(left_keys[left]));
}

@compute @workgroup_size(THREADS)
fn main(@builtin(global_invocation_id) id: vec3u) {
    let len = in_use(arrayLength(&left_keys) + arrayLength(&right_keys));
    let start = id.x * ITEMS;
    let end = min(start + ITEMS, min(arrayLength(&keys_out), len - min(len, skipped)));
    if start >= end {
        return;
    }
    let left_len = min(arrayLength(&left_keys), len);
    let right_len = len - left_len;

    // Finds how many of the keys before this thread's came from the left.
    let done = skipped + start;
    var left = done - min(done, right_len);
    var most = min(done, left_len);
    while left < most {
        let middle = left + (most - left) / 2u;
        if right_is_first(middle, done - 1u - middle) {
            most = middle;
        } else {
            left = middle + 1u;
        }
    }

    var right = done - left;
    for (var index = start; index < end; index++) {
        if left == left_len || (right < right_len && right_is_first(left, right)) {
            keys_out[index] = right_keys[right];
            if VALUE_WORDS > 0u {
                values_out[index] = right_values[right];
            }
            right++;
        } else {
            keys_out[index] = left_keys[left];
            if VALUE_WORDS > 0u {
                values_out[index] = left_values[left];
            }
            left++;
        }
    }
}
