// The frequency side of a fused step. A transform of POINTS is eight rows of LENGTH, each of which a
// workgroup finishes, works on, and starts to transform back. The grid is row, mode or row of V.
//
// The passes work in place, so in between the frequencies are shuffled. The host shuffles its tables
// to match.
// Constants: POINTS, LENGTH, PASSES (those with twiddles), LAST_RADIX.

@group(0) @binding(4) var<storage, read_write> work: array<complex>;
// exp(2πi·row·column/POINTS) as (8, LENGTH), then exp(2πi·4^level·k/LENGTH) as (5, LENGTH/4).
@group(0) @binding(5) var<storage, read> roots: array<complex>;
// What a spectrum is multiplied by, with the 1/POINTS of its transform.
@group(0) @binding(6) var<storage, read> factors: array<complex>;
@group(0) @binding(7) var<storage, read_write> ordered: array<complex>;
// The frequency at each place.
@group(0) @binding(8) var<storage, read> frequencies: array<u32>;

const THREADS = LENGTH / 4u;

var<workgroup> exchanged: array<complex, LENGTH>;

// All that a thread reads of `roots`. It is loaded before the first barrier, so the waits overlap.
struct Twiddles {
    outer: Four,
    first: mat4x2<real>,
    fifth: complex,
}

// A thread's four elements, in `work` and in every table, are THREADS apart.
fn places(first: u32) -> vec4<u32> {
    return first + THREADS * vec4(0u, 1u, 2u, 3u);
}

fn stride_of(level: u32) -> u32 {
    return max(THREADS >> (2u * level), 1u);
}

fn root(thread: u32, level: u32) -> complex {
    return roots[POINTS + level * THREADS + thread % stride_of(level)];
}

fn load_twiddles(thread: u32, row: u32) -> Twiddles {
    let at = places(row * LENGTH + thread);
    return Twiddles(
        four(roots[at.x], roots[at.y], roots[at.z], roots[at.w]),
        mat4x2(root(thread, 0u), root(thread, 1u), root(thread, 2u), root(thread, 3u)),
        root(thread, 4u),
    );
}

fn turn_by_powers(a: Four, root: complex, sign: real) -> Four {
    let x = transpose(a);
    let squared = times(root, root);
    let mirror = complex(1.0, sign);
    return four(
        x[0],
        times(x[1], root * mirror),
        times(x[2], squared * mirror),
        times(x[3], times(squared, root) * mirror),
    );
}

// Where a level's butterfly is kept. The swizzle spreads the short strides over all banks.
fn slots(thread: u32, level: u32) -> vec4<u32> {
    let stride = stride_of(level);
    let at = thread / stride * stride * 4u + thread % stride + stride * vec4(0u, 1u, 2u, 3u);
    return at ^ ((at / 16u % 4u) * 5u);
}

// A thread writes only the slots that it last read, so one barrier is enough.
fn exchange(a: Four, thread: u32, old_level: u32, new_level: u32) -> Four {
    let x = transpose(a);
    let old = slots(thread, old_level);
    exchanged[old.x] = x[0];
    exchanged[old.y] = x[1];
    exchanged[old.z] = x[2];
    exchanged[old.w] = x[3];
    workgroupBarrier();
    let at = slots(thread, new_level);
    return four(exchanged[at.x], exchanged[at.y], exchanged[at.z], exchanged[at.w]);
}

fn descend(a: Four, root: complex, thread: u32, level: u32) -> Four {
    if level >= PASSES {
        return a;
    }
    let turned = turn_by_powers(transform_four(a, TO_FREQUENCY), root, TO_FREQUENCY);
    return exchange(turned, thread, level, level + 1u);
}

fn ascend(a: Four, root: complex, thread: u32, level: u32) -> Four {
    if level >= PASSES {
        return a;
    }
    let gathered = exchange(a, thread, level + 1u, level);
    return transform_four(turn_by_powers(gathered, root, TO_TIME), TO_TIME);
}

fn last_pass(a: Four, sign: real) -> Four {
    if LAST_RADIX == 4u {
        return transform_four(a, sign);
    }
    let x = transpose(a);
    return four(x[0] + x[1], x[0] - x[1], x[2] + x[3], x[2] - x[3]);
}

// The spectrum of a row of `work`, times `factors`.
fn to_frequency(at: vec4<u32>, twiddles: Twiddles, thread: u32) -> Four {
    let k = at % POINTS;
    let factor = four(factors[k.x], factors[k.y], factors[k.z], factors[k.w]);
    var a = turn(four(work[at.x], work[at.y], work[at.z], work[at.w]), twiddles.outer, TO_FREQUENCY);
    a = descend(a, twiddles.first[0], thread, 0u);
    a = descend(a, twiddles.first[1], thread, 1u);
    a = descend(a, twiddles.first[2], thread, 2u);
    a = descend(a, twiddles.first[3], thread, 3u);
    a = descend(a, twiddles.fifth, thread, 4u);
    return times_four(last_pass(a, TO_FREQUENCY), factor);
}

fn to_time(spectrum: Four, at: vec4<u32>, twiddles: Twiddles, thread: u32) {
    var a = last_pass(spectrum, TO_TIME);
    a = ascend(a, twiddles.fifth, thread, 4u);
    a = ascend(a, twiddles.first[3], thread, 3u);
    a = ascend(a, twiddles.first[2], thread, 2u);
    a = ascend(a, twiddles.first[1], thread, 1u);
    a = ascend(a, twiddles.first[0], thread, 0u);
    let x = transpose(turn(a, twiddles.outer, TO_TIME));
    work[at.x] = x[0];
    work[at.y] = x[1];
    work[at.z] = x[2];
    work[at.w] = x[3];
}

fn own_places(thread: u32, group: vec3<u32>) -> vec4<u32> {
    return places(group.y * POINTS + group.x * LENGTH + thread);
}

// Convolves rows of V with the response of the glass.
@compute @workgroup_size(THREADS)
fn respond(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let at = own_places(thread, group);
    let twiddles = load_twiddles(thread, group.x);
    to_time(to_frequency(at, twiddles, thread), at, twiddles, thread);
}

// A stage of runge_kutta.wgsl.
@compute @workgroup_size(THREADS)
fn stage(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let at = own_places(thread, group);
    let twiddles = load_twiddles(thread, group.x);
    let a = load_state(at.x);
    let b = load_state(at.y);
    let c = load_state(at.z);
    let d = load_state(at.w);
    let term = transpose(to_frequency(at, twiddles, thread));
    let next = four(
        advance(at.x, a, term[0]),
        advance(at.y, b, term[1]),
        advance(at.z, c, term[2]),
        advance(at.w, d, term[3]),
    );
    to_time(next, at, twiddles, thread);
}

fn shuffle(at: u32) -> complex {
    let a = ordered[at - at % POINTS + frequencies[at % POINTS]];
    spectrum[at] = a;
    return a;
}

// Takes up the spectrum in `ordered`, ahead of the first step.
@compute @workgroup_size(THREADS)
fn begin(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let at = own_places(thread, group);
    let a = four(shuffle(at.x), shuffle(at.y), shuffle(at.z), shuffle(at.w));
    to_time(a, at, load_twiddles(thread, group.x), thread);
}

// Brings `ordered` up to date. The grid is frequency, mode.
@compute @workgroup_size(128)
fn unshuffle(@builtin(global_invocation_id) id: vec3<u32>) {
    ordered[id.y * POINTS + frequencies[id.x]] = spectrum[id.y * POINTS + id.x];
}
