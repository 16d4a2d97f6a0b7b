// Four complex numbers at a time, for the transforms of rows.wgsl and columns.wgsl.

// The real parts, then the imaginary parts.
alias Four = mat2x4<real>;

// The sign of the exponent. A spectrum is the inverse transform of a field.
const TO_FREQUENCY: real = 1.0;
const TO_TIME: real = -1.0;

fn four(a: complex, b: complex, c: complex, d: complex) -> Four {
    return Four(vec4(a.x, b.x, c.x, d.x), vec4(a.y, b.y, c.y, d.y));
}

fn times_four(a: Four, b: Four) -> Four {
    return Four(a[0] * b[0] - a[1] * b[1], a[0] * b[1] + a[1] * b[0]);
}

// Multiplies by roots of unity, or for TO_TIME by their conjugates.
fn turn(a: Four, roots: Four, sign: real) -> Four {
    return times_four(a, Four(roots[0], sign * roots[1]));
}

fn transform_four(a: Four, sign: real) -> Four {
    let x = transpose(a);
    let even = x[0] + x[2];
    let odd = x[1] + x[3];
    let across = x[0] - x[2];
    let turned = sign * times_i(x[1] - x[3]);
    return four(even + odd, across + turned, even - odd, across - turned);
}
