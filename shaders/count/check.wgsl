// Holds the counts of a launch or an operation to their limits, and makes the private copy that all later
// kernels read. If one is over, it reports that, and the copy says that there is nothing to do.

struct Job {
    // The most that each count may be, and in w what they count, as src/device/count.rs numbers it.
    limits: vec4u,
    // How many of what is counted make a workgroup.
    @size(16) per_workgroup: vec3u,
    // The largest grid that the driver takes at once, and how many of those cover the limits.
    @size(16) piece: vec3u,
    @size(16) pieces: vec3u,
}

@group(0) @binding(0) var<uniform> job: Job;
@group(0) @binding(1) var<storage, read> counts: array<u32>;
// The whole grid, with 1 in w if the counts passed, and then each piece of it.
@group(0) @binding(2) var<storage, read_write> grids: array<vec4u>;

// Where the bounds pass keeps a thread's fault: its site plus one, the index, the length, and a spare word.
var<private> isogpu_first_fault: vec4u;

@compute @workgroup_size(32)
fn main(@builtin(global_invocation_id) id: vec3u) {
    var counted = vec3u(1u);
    var passes = true;
    for (var axis = 0u; axis < min(arrayLength(&counts), 3u); axis++) {
        counted[axis] = counts[axis];
        if passes && counted[axis] > job.limits[axis] {
            passes = false;
            isogpu_first_fault = vec4u(1u, counted[axis], job.limits[axis], 4u * job.limits.w + axis);
        }
    }
    let is_ragged = counted % job.per_workgroup != vec3u();
    let grid = (counted / job.per_workgroup + vec3u(is_ragged)) * u32(passes);
    if id.x == 0u {
        grids[0] = vec4u(grid, u32(passes));
    }
    if id.x + 1u < arrayLength(&grids) {
        let place = vec3u(id.x, id.x / job.pieces.x, id.x / job.pieces.x / job.pieces.y) % job.pieces;
        grids[id.x + 1u] = vec4u(min(grid - min(grid, place * job.piece), job.piece), 0u);
    }
}
