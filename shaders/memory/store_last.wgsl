// The least that a round of the allocation loop can do with its buffer.

@group(0) @binding(0) var<storage, read_write> data: array<vec2<f32>>;
@group(0) @binding(1) var<uniform> last: u32;

@compute @workgroup_size(1)
fn store_last() {
    data[last] = vec2(1.0, 2.0);
}
