// A stage of runge_kutta.wgsl between two whole transforms. The grid is frequency, mode.
// Constants: POINTS.

// Holds the spectrum of the polarisation, and is left holding the next spectrum to transform.
@group(0) @binding(4) var<storage, read_write> work: array<complex>;
// What the nonlinear term is multiplied by.
@group(0) @binding(5) var<storage, read> factors: array<real>;

@compute @workgroup_size(128)
fn stage(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < POINTS {
        let at = id.y * POINTS + id.x;
        work[at] = advance(at, load_state(at), times_i(work[at]) * factors[id.x]);
    }
}
