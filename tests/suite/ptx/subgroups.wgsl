// Lanes leave a loop at different times, and meet again after it.

@group(0) @binding(0) var<storage, read_write> data: array<u32>;

@compute @workgroup_size(48)
fn main(@builtin(local_invocation_index) id: u32) {
    var value = data[id];
    while value % 2 == 0 {
        value += subgroupBallot().x;
    }
    data[id] = subgroupExclusiveAdd(value);
}
