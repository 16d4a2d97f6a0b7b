// The trapezoid sums of a Picard iteration. The grid is frequency, mode.
//
// A plane holds φ_j = exp(D·z_j)·ψ_j, for which the sum is the recurrence
//     φ_j = exp(D·Δz)·(φ_{j−1} + k_{j−1}/2) + k_j/2,    k_j = Δz·𝒩(φ_j).
// So one propagator serves all planes, and a lossy fibre's is never inverted.
// Constants: MODES, POINTS.

// Each holds the spectrum of its polarisation.
@group(0) @binding(0) var<storage, read_write> planes: array<complex>;
// φ + k/2 of the plane before the first of `planes`.
@group(0) @binding(1) var<storage, read_write> carry: array<complex>;
@group(0) @binding(2) var<storage, read> propagators: array<vec4<real>>;
@group(0) @binding(3) var<storage, read> steepening: array<real>;
@group(0) @binding(4) var<storage, read> spectrum: array<complex>;

fn half_term(at: u32, frequency: u32) -> complex {
    return times_i(planes[at]) * (0.5 * steepening[frequency]);
}

// Turns plane 0, which no iteration changes, into the first carry.
@compute @workgroup_size(128)
fn open(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x < POINTS {
        let at = id.y * POINTS + id.x;
        planes[at] = spectrum[at] + half_term(at, id.x);
    }
}

// Replaces each plane with its new φ.
@compute @workgroup_size(128)
fn sweep(@builtin(global_invocation_id) id: vec3<u32>) {
    if id.x >= POINTS {
        return;
    }
    let first = id.y * POINTS + id.x;
    let propagator = propagators[first];
    var sum = carry[first];
    for (var at = first; at < arrayLength(&planes); at += MODES * POINTS) {
        let k = half_term(at, id.x);
        let phi = disperse(sum, propagator) + k;
        planes[at] = phi;
        sum = phi + k;
    }
    carry[first] = sum;
}
