// Copies rows of bytes from one pitch to another. Each thread makes one word of the destination.

struct Rows { source_pitch: u32, destination_pitch: u32, bytes: u32, count: u32 }

@group(0) @binding(0) var<storage> source: array<u32>;
@group(0) @binding(1) var<storage, read_write> destination: array<u32>;
@group(0) @binding(2) var<uniform> rows: Rows;

@compute @workgroup_size(256)
fn main(@builtin(global_invocation_id) id: vec3u) {
    if id.x >= arrayLength(&destination) {
        return;
    }
    var row = 4 * id.x / rows.destination_pitch;
    var column = 4 * id.x % rows.destination_pitch;
    var word = 0u;
    for (var shift = 0u; shift < 32; shift += 8) {
        if row < rows.count && column < rows.bytes {
            let at = row * rows.source_pitch + column;
            word |= ((source[at / 4] >> (at % 4 * 8)) & 255) << shift;
        }
        column++;
        if column == rows.destination_pitch {
            column = 0;
            row++;
        }
    }
    destination[id.x] = word;
}
