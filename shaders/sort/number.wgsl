// Gives each element its index in its row, for an argsort.

@group(0) @binding(0) var<storage, read_write> indices: array<u32>;
// The first element's index, and the length of a row.
@group(0) @binding(1) var<uniform> row: vec2u;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x < arrayLength(&indices) {
        let left_in_row = row.y - row.x;
        indices[id.x] = select((id.x - left_in_row) % row.y, row.x + id.x, id.x < left_in_row);
    }
}
