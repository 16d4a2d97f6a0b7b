// Copies bytes at any alignment, where wgpu copies only whole words. A thread has one word of `words`.

struct Splice {
    // In bytes, from the start of each binding.
    source_start: u32,
    start: u32,
    len: u32,
    padding: u32,
}

@group(0) @binding(0) var<storage, read_write> words: array<u32>;
@group(0) @binding(1) var<storage, read> source: array<u32>;
@group(0) @binding(2) var<uniform> job: Splice;

@compute @workgroup_size(128)
fn splice(@builtin(global_invocation_id) thread: vec3<u32>) {
    let index = job.start / 4u + thread.x;
    if 4u * index >= job.start + job.len {
        return;
    }
    var word = words[index];
    for (var byte = 0u; byte < 4u; byte++) {
        // Wraps for a byte before the start.
        let done = 4u * index + byte - job.start;
        if done < job.len {
            let at = job.source_start + done;
            word = insertBits(word, source[at / 4u] >> (at % 4u * 8u), 8u * byte, 8u);
        }
    }
    words[index] = word;
}
