// Σ A_l·V_pl, over the rows of V in one slab. The grid is time, mode, plane.
// Constants: MODES, POINTS.

struct Slab {
    first_row: u32,
    rows: u32,
}

@group(0) @binding(0) var<storage, read> field: array<complex>;
@group(0) @binding(1) var<storage, read> potential: array<complex>;
// The row that holds each V_pl. One that is always zero has a number past every slab.
@group(0) @binding(2) var<storage, read> row_of: array<u32>;
@group(0) @binding(3) var<storage, read_write> polarisation: array<complex>;
@group(0) @binding(4) var<uniform> slab: Slab;

@compute @workgroup_size(128)
fn polarise(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= POINTS {
        return;
    }
    let at = (id.z * MODES + id.y) * POINTS + id.x;
    var sum = complex();
    if slab.first_row > 0u {
        sum = polarisation[at];
    }
    for (var l = 0u; l < MODES; l++) {
        // An earlier slab's row wraps round, and so fails the test too.
        let row = row_of[id.y * MODES + l] - slab.first_row;
        if row < slab.rows {
            let v = potential[(id.z * slab.rows + row) * POINTS + id.x];
            sum += times(field[(id.z * MODES + l) * POINTS + id.x], v);
        }
    }
    polarisation[at] = sum;
}
