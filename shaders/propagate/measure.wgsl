// Sums over each mode, of which the host adds up the parts. The grid is part, mode.
// Constants: POINTS, PARTS, EDGE.

@group(0) @binding(0) var<storage, read> spectrum: array<complex>;
@group(0) @binding(1) var<storage, read> field: array<complex>;
@group(0) @binding(2) var<storage, read_write> previous: array<complex>;
// Three sums, and a maximum.
@group(0) @binding(3) var<storage, read_write> parts: array<vec4<real>>;

const THREADS = 128u;

var<workgroup> gathered: array<vec4<real>, THREADS>;

fn join(a: vec4<real>, b: vec4<real>) -> vec4<real> {
    return vec4(a.xyz + b.xyz, max(a.w, b.w));
}

fn publish(own: vec4<real>, thread: u32, group: vec3<u32>) {
    gathered[thread] = own;
    for (var reach = THREADS / 2u; reach > 0u; reach /= 2u) {
        workgroupBarrier();
        if thread < reach {
            gathered[thread] = join(gathered[thread], gathered[thread + reach]);
        }
    }
    if thread == 0u {
        parts[group.y * PARTS + group.x] = gathered[0];
    }
}

// Σ|spectrum − previous|² in x, and max|spectrum|² in w. Then `previous` becomes `spectrum`.
@compute @workgroup_size(THREADS)
fn change(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    var own = vec4<real>();
    for (var point = group.x * THREADS + thread; point < POINTS; point += PARTS * THREADS) {
        let at = group.y * POINTS + point;
        let a = spectrum[at];
        let difference = a - previous[at];
        previous[at] = a;
        own = join(own, vec4(dot(difference, difference), 0.0, 0.0, dot(a, a)));
    }
    publish(own, thread, group);
}

// Σ|spectrum|² in x, and Σ|spectrum − field|² in y, where `field` is another spectrum.
@compute @workgroup_size(THREADS)
fn difference(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    var own = vec4<real>();
    for (var point = group.x * THREADS + thread; point < POINTS; point += PARTS * THREADS) {
        let at = group.y * POINTS + point;
        let apart = spectrum[at] - field[at];
        own.x += dot(spectrum[at], spectrum[at]);
        own.y += dot(apart, apart);
    }
    publish(own, thread, group);
}

// The mean power in x, and the part of it within EDGE points of an end of the window: in time in y,
// and in frequency in z.
@compute @workgroup_size(THREADS)
fn edges(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    var own = vec4<real>();
    for (var point = group.x * THREADS + thread; point < POINTS; point += PARTS * THREADS) {
        let at = group.y * POINTS + point;
        let power = dot(spectrum[at], spectrum[at]);
        own.x += power;
        if point < EDGE || point + EDGE >= POINTS {
            own.y += dot(field[at], field[at]) / real(POINTS);
        }
        if point + EDGE >= POINTS / 2u && point < POINTS / 2u + EDGE {
            own.z += power;
        }
    }
    publish(own, thread, group);
}
