// Part of every kernel in this folder. The host adds `real`, which is f32 or f64, and the constants
// that a file's first comment names.

alias complex = vec2<real>;

fn times(a: complex, b: complex) -> complex {
    return complex(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}

// a·conj(b)
fn times_conjugate(a: complex, b: complex) -> complex {
    return complex(a.x * b.x + a.y * b.y, a.y * b.x - a.x * b.y);
}

fn times_i(a: complex) -> complex {
    return complex(-a.y, a.x);
}

// Applies a propagator, given as its rounded value in `xy` and what the rounding lost in `zw`. With
// `xy` alone, every step would repeat the same error, and the energy would drift in one direction.
fn disperse(a: complex, propagator: vec4<real>) -> complex {
    let turned = fma(a.yy, times_i(propagator.xy), times(a, propagator.zw));
    return fma(a.xx, propagator.xy, turned);
}
