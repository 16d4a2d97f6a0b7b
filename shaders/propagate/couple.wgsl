// V = Σ S·A_m·conj(A_n), for eight rows of V in each thread. The grid is time, block of rows, plane.
// Constants: MODES, POINTS.

struct Slab {
    first_row: u32,
    rows: u32,
}

@group(0) @binding(0) var<storage, read> field: array<complex>;
// A block's terms in Re(A_m·conj(A_n)) are x..y, and those in its imaginary part y..z.
@group(0) @binding(1) var<storage, read> blocks: array<vec4<u32>>;
// Each term's m·POINTS and n·POINTS.
@group(0) @binding(2) var<storage, read> pairs: array<vec2<u32>>;
// Each term's weights in the block's rows: two vectors.
@group(0) @binding(3) var<storage, read> weights: array<vec4<real>>;
@group(0) @binding(4) var<storage, read_write> potential: array<complex>;
@group(0) @binding(5) var<uniform> slab: Slab;

fn product(term: u32, at: u32) -> complex {
    let pair = pairs[term];
    return times_conjugate(field[at + pair.x], field[at + pair.y]);
}

fn store(row: u32, id: vec3<u32>, value: complex) {
    if row < slab.rows {
        potential[(id.z * slab.rows + row) * POINTS + id.x] = value;
    }
}

fn store_four(row: u32, id: vec3<u32>, re: vec4<real>, im: vec4<real>) {
    store(row, id, complex(re.x, im.x));
    store(row + 1u, id, complex(re.y, im.y));
    store(row + 2u, id, complex(re.z, im.z));
    store(row + 3u, id, complex(re.w, im.w));
}

@compute @workgroup_size(128)
fn couple(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= POINTS {
        return;
    }
    let terms = blocks[slab.first_row / 8u + id.y];
    let at = id.z * MODES * POINTS + id.x;
    var re = mat2x4<real>();
    for (var term = terms.x; term < terms.y; term++) {
        let part = product(term, at).x;
        re[0] += weights[2u * term] * part;
        re[1] += weights[2u * term + 1u] * part;
    }
    var im = mat2x4<real>();
    for (var term = terms.y; term < terms.z; term++) {
        let part = product(term, at).y;
        im[0] += weights[2u * term] * part;
        im[1] += weights[2u * term + 1u] * part;
    }
    store_four(8u * id.y, id, re[0], im[0]);
    store_four(8u * id.y + 4u, id, re[1], im[1]);
}
