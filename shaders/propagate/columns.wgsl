// The time side of a fused step. A workgroup takes COLUMNS columns of every mode's eight rows. It
// finishes their transforms, which gives it all modes at 8·COLUMNS instants, works on those, and
// starts to transform them back. The grid is columns.
//
// Constants: MODES, POINTS, COLUMNS, THREADS; ROWS of V; TERMS, of which the first REAL_TERMS are
// real parts; HELD, the modes and rows of V that the entry point keeps in workgroup memory.

// Holds the field, and is left holding the polarisation.
@group(0) @binding(0) var<storage, read_write> work: array<complex>;
@group(0) @binding(1) var<storage, read_write> potential: array<complex>;
// As (TERMS, ROW_PAIRS): a term's weights in two rows.
@group(0) @binding(2) var<storage, read> weights: array<vec2<real>>;
// Each term's m and n.
@group(0) @binding(3) var<storage, read> pairs: array<vec2<u32>>;
// The row that holds each V_pl, or a number past them all if it is always zero.
@group(0) @binding(4) var<storage, read> row_of: array<u32>;

const LENGTH = POINTS / 8u;
const ROW_PAIRS = (ROWS + 1u) / 2u;
// An item is one column of one mode, row or term.
const HELD_ITEMS = HELD * COLUMNS;

var<workgroup> samples: array<vec4<real>, 4u * HELD_ITEMS>;
var<workgroup> products: array<vec4<real>, 2u * TERMS * COLUMNS>;
var<workgroup> near_weights: array<vec2<real>, TERMS * ROW_PAIRS>;
var<workgroup> near_pairs: array<vec2<u32>, TERMS>;
var<workgroup> near_row_of: array<u32, MODES * MODES>;

// A column: in time its first and last four instants, and otherwise its even and odd rows.
struct Eight {
    a: Four,
    b: Four,
}

const ROOT_HALF: real = 0.70710678118654752440;
const EIGHTHS = Four(vec4(1.0, ROOT_HALF, 0.0, -ROOT_HALF), vec4(0.0, ROOT_HALF, 1.0, ROOT_HALF));

fn to_time(x: Eight) -> Eight {
    let even = transform_four(x.a, TO_TIME);
    let odd = turn(transform_four(x.b, TO_TIME), EIGHTHS, TO_TIME);
    return Eight(even + odd, even - odd);
}

fn to_rows(x: Eight) -> Eight {
    let odd = turn(x.a - x.b, EIGHTHS, TO_FREQUENCY);
    return Eight(transform_four(x.a + x.b, TO_FREQUENCY), transform_four(odd, TO_FREQUENCY));
}

// The even rows of an item.
fn places(item: u32, group: u32) -> vec4<u32> {
    return item / COLUMNS * POINTS + group * COLUMNS + item % COLUMNS + LENGTH * vec4(0u, 2u, 4u, 6u);
}

fn load_work(at: vec4<u32>) -> Four {
    return four(work[at.x], work[at.y], work[at.z], work[at.w]);
}

fn load_potential(at: vec4<u32>) -> Four {
    return four(potential[at.x], potential[at.y], potential[at.z], potential[at.w]);
}

fn store_work(at: vec4<u32>, a: Four) {
    let x = transpose(a);
    work[at.x] = x[0];
    work[at.y] = x[1];
    work[at.z] = x[2];
    work[at.w] = x[3];
}

fn store_potential(at: vec4<u32>, a: Four) {
    let x = transpose(a);
    potential[at.x] = x[0];
    potential[at.y] = x[1];
    potential[at.z] = x[2];
    potential[at.w] = x[3];
}

fn hold(item: u32, x: Eight) {
    samples[item] = x.a[0];
    samples[item + HELD_ITEMS] = x.a[1];
    samples[item + 2u * HELD_ITEMS] = x.b[0];
    samples[item + 3u * HELD_ITEMS] = x.b[1];
}

fn held(row: u32, column: u32) -> Eight {
    let item = row * COLUMNS + column;
    return Eight(
        Four(samples[item], samples[item + HELD_ITEMS]),
        Four(samples[item + 2u * HELD_ITEMS], samples[item + 3u * HELD_ITEMS]),
    );
}

// `first` is the thread's own entry of `row_of`, which it asks for early.
fn hold_row_numbers(thread: u32, first: u32) {
    if thread < MODES * MODES {
        near_row_of[thread] = first;
    }
    for (var at = thread + THREADS; at < MODES * MODES; at += THREADS) {
        near_row_of[at] = row_of[at];
    }
}

// Fills `products` and `near_weights`. The tables are fetched by other threads than the field is, so
// the waits overlap.
fn prepare_terms(thread: u32, group: u32) {
    if thread < MODES * COLUMNS {
        let at = places(thread, group);
        hold(thread, to_time(Eight(load_work(at), load_work(at + LENGTH))));
    } else {
        let spare = THREADS - MODES * COLUMNS;
        for (var first = THREADS - 1u - thread; first < TERMS * ROW_PAIRS; first += 4u * spare) {
            let at = first + spare * vec4(0u, 1u, 2u, 3u);
            let inside = min(at, vec4(TERMS * ROW_PAIRS - 1u));
            let x = mat4x2(weights[inside.x], weights[inside.y], weights[inside.z], weights[inside.w]);
            let pair = pairs[min(first, TERMS - 1u)];
            near_weights[at.x] = x[0];
            if at.y == inside.y { near_weights[at.y] = x[1]; }
            if at.z == inside.z { near_weights[at.z] = x[2]; }
            if at.w == inside.w { near_weights[at.w] = x[3]; }
            if first < TERMS { near_pairs[first] = pair; }
        }
    }
    workgroupBarrier();
    for (var item = thread; item < TERMS * COLUMNS; item += THREADS) {
        let pair = near_pairs[item / COLUMNS];
        let m = held(pair.x, item % COLUMNS);
        let n = held(pair.y, item % COLUMNS);
        let a = turn(m.a, n.a, TO_TIME);
        let b = turn(m.b, n.b, TO_TIME);
        let is_real = item < REAL_TERMS * COLUMNS;
        products[item] = select(a[1], a[0], is_real);
        products[item + TERMS * COLUMNS] = select(b[1], b[0], is_real);
    }
    workgroupBarrier();
}

// The weighted sum of some terms: eight instants of one row, then eight of the next.
fn sum_terms(item: u32, first: u32, end: u32) -> mat4x4<real> {
    var sum = mat4x4<real>();
    for (var term = first; term < end; term++) {
        let weight = near_weights[term * ROW_PAIRS + item / COLUMNS];
        let a = products[term * COLUMNS + item % COLUMNS];
        let b = products[(TERMS + term) * COLUMNS + item % COLUMNS];
        sum += mat4x4(weight.x * a, weight.x * b, weight.y * a, weight.y * b);
    }
    return sum;
}

struct TwoRows {
    // The item of `first`. That of `second` is COLUMNS more, and exists if ROWS allows.
    item: u32,
    first: Eight,
    second: Eight,
}

fn two_rows(item: u32) -> TwoRows {
    let re = sum_terms(item, 0u, REAL_TERMS);
    let im = sum_terms(item, REAL_TERMS, TERMS);
    return TwoRows(
        2u * item - item % COLUMNS,
        Eight(Four(re[0], im[0]), Four(re[1], im[1])),
        Eight(Four(re[2], im[2]), Four(re[3], im[3])),
    );
}

fn put_potential(item: u32, group: u32, x: Eight) {
    let rows = to_rows(x);
    store_potential(places(item, group), rows.a);
    store_potential(places(item, group) + LENGTH, rows.b);
}

// Σ A_l·V_pl, from what is held.
fn put_polarisation(item: u32, group: u32) {
    var sum = Eight();
    for (var l = 0u; l < MODES; l++) {
        let row = near_row_of[item / COLUMNS * MODES + l];
        // With no branch, the loads of all modes overlap.
        let is_used = select(real(0), real(1), row < ROWS);
        let field = held(l, item % COLUMNS);
        let v = held(MODES + min(row, ROWS - 1u), item % COLUMNS);
        sum.a += times_four(field.a, v.a) * is_used;
        sum.b += times_four(field.b, v.b) * is_used;
    }
    let rows = to_rows(sum);
    store_work(places(item, group), rows.a);
    store_work(places(item, group) + LENGTH, rows.b);
}

// From the field to V.
@compute @workgroup_size(THREADS)
fn couple(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    prepare_terms(thread, group.x);
    for (var item = thread; item < ROW_PAIRS * COLUMNS; item += THREADS) {
        let v = two_rows(item);
        put_potential(v.item, group.x, v.first);
        if v.item + COLUMNS < ROWS * COLUMNS {
            put_potential(v.item + COLUMNS, group.x, v.second);
        }
    }
}

// From the field and V to the polarisation.
@compute @workgroup_size(THREADS)
fn polarise(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let first_row_number = row_of[min(thread, MODES * MODES - 1u)];
    for (var item = thread; item < HELD_ITEMS; item += THREADS) {
        // Only the loads are in the branches, so a subgroup that takes both waits once.
        var rows: Eight;
        if item < MODES * COLUMNS {
            let at = places(item, group.x);
            rows = Eight(load_work(at), load_work(at + LENGTH));
        } else {
            let at = places(item - MODES * COLUMNS, group.x);
            rows = Eight(load_potential(at), load_potential(at + LENGTH));
        }
        hold(item, to_time(rows));
    }
    hold_row_numbers(thread, first_row_number);
    workgroupBarrier();
    if thread < MODES * COLUMNS {
        put_polarisation(thread, group.x);
    }
}

// Both at once, where the response is instant.
@compute @workgroup_size(THREADS)
fn kerr(@builtin(local_invocation_index) thread: u32, @builtin(workgroup_id) group: vec3<u32>) {
    let first_row_number = row_of[min(thread, MODES * MODES - 1u)];
    prepare_terms(thread, group.x);
    hold_row_numbers(thread, first_row_number);
    for (var item = thread; item < ROW_PAIRS * COLUMNS; item += THREADS) {
        let v = two_rows(item);
        hold(MODES * COLUMNS + v.item, v.first);
        if v.item + COLUMNS < ROWS * COLUMNS {
            hold(MODES * COLUMNS + v.item + COLUMNS, v.second);
        }
    }
    workgroupBarrier();
    if thread < MODES * COLUMNS {
        put_polarisation(thread, group.x);
    }
}
