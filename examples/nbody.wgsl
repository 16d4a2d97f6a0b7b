// One semi-implicit Euler step of bodies under their own gravity. Launch a thread for each body.
//
// A body is its position and, in `w`, its mass. The workgroup shares one tile of them at a time.

const TILE = 256u;

struct Step {
    dt: f32,
    // Added to each squared distance. It must be positive, since a body also meets itself.
    softening: f32,
}

@group(0) @binding(0) var<storage, read> bodies: array<vec4f>;
@group(0) @binding(1) var<storage, read_write> velocities: array<vec4f>;
@group(0) @binding(2) var<storage, read_write> moved: array<vec4f>;
@group(0) @binding(3) var<uniform> params: Step;

var<workgroup> tile: array<vec4f, TILE>;

// Past the end there is nothing but bodies of no mass.
fn body(i: u32) -> vec4f {
    if i < arrayLength(&bodies) {
        return bodies[i];
    }
    return vec4f();
}

@compute @workgroup_size(TILE)
fn main(@builtin(global_invocation_id) id: vec3u, @builtin(local_invocation_index) local: u32) {
    let count = arrayLength(&bodies);
    let own = body(id.x);
    var acceleration = vec3f();
    for (var start = 0u; start < count; start += TILE) {
        tile[local] = body(start + local);
        workgroupBarrier();
        for (var k = 0u; k < TILE; k++) {
            let other = tile[k];
            let apart = other.xyz - own.xyz;
            let closeness = inverseSqrt(dot(apart, apart) + params.softening);
            acceleration += apart * (other.w * closeness * closeness * closeness);
        }
        workgroupBarrier();
    }
    if id.x < count {
        let velocity = velocities[id.x].xyz + acceleration * params.dt;
        velocities[id.x] = vec4f(velocity, 0.0);
        moved[id.x] = vec4f(own.xyz + velocity * params.dt, own.w);
    }
}
