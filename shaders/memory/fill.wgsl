// Repeats 16 bytes. A workgroup writes 1,024 of them.

@group(0) @binding(0) var<storage, read_write> to: array<vec4u>;
@group(0) @binding(1) var<uniform> pattern: vec4u;

@compute @workgroup_size(256)
fn fill(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    for (var round = 0u; round < 4u; round++) {
        let index = group.x * 1024u + round * 256u + thread;
        if index < arrayLength(&to) {
            to[index] = pattern;
        }
    }
}
