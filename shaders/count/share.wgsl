// Works out, from a length that check.wgsl has passed, how much of it falls to each launch of an operation.

// `Part` in src/device/count.rs says what these are.
struct Part {
    divisor: u32,
    first: u32,
    most: u32,
    per_workgroup: u32,
    fewest_workgroups: u32,
    @size(12) most_workgroups: u32,
}

// Each is bound on its own, so they are as far apart as bindings must be.
struct Share {
    workgroups: vec3u,
    @size(244) len: u32,
}

const PARTS = 4u;

@group(0) @binding(0) var<uniform> parts: array<Part, PARTS>;
@group(0) @binding(1) var<storage, read> checked: vec4u;
@group(0) @binding(2) var<storage, read_write> shares: array<Share, PARTS>;

fn divide_up(dividend: u32, divisor: u32) -> u32 {
    return dividend / divisor + u32(dividend % divisor != 0u);
}

@compute @workgroup_size(PARTS)
fn main(@builtin(local_invocation_index) index: u32) {
    let part = parts[index];
    let whole = divide_up(checked.x, part.divisor);
    let len = min(whole - min(whole, part.first), part.most);
    let workgroups = clamp(divide_up(len, part.per_workgroup), part.fewest_workgroups * checked.w, part.most_workgroups);
    shares[index].workgroups = vec3u(workgroups, 1u, 1u);
    shares[index].len = len;
}
