// A workgroup copies 1,024 quads of words. Each thread has all of its loads on their way before it stores.

@group(0) @binding(0) var<storage, read_write> to: array<vec4u>;
@group(0) @binding(1) var<storage> source: array<vec4u>;

@compute @workgroup_size(256)
fn copy(@builtin(workgroup_id) group: vec3u, @builtin(local_invocation_index) thread: u32) {
    let first = group.x * 1024u + thread;
    if first + 768u < arrayLength(&to) {
        let quads = array(source[first], source[first + 256u], source[first + 512u], source[first + 768u]);
        to[first] = quads[0];
        to[first + 256u] = quads[1];
        to[first + 512u] = quads[2];
        to[first + 768u] = quads[3];
        return;
    }
    for (var index = first; index < arrayLength(&to); index += 256u) {
        to[index] = source[index];
    }
}
