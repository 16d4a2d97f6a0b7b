//! The constants that kernels read. They are computed on the host, in f64, from exact integer angles.
//!
//! Nothing here calls the system's maths library, so that a strict transform has the same constants on every host.

use std::f64::consts::FRAC_PI_4;

use num_complex::Complex64;
use rayon::prelude::*;
use rustfft::FftPlanner;

use super::numbers::prime_factors;
use super::problem::Precision;

/// `exp(−2πik/n)`. The angle is reduced to an octant as an integer, so that symmetries hold exactly.
pub(super) fn root(k: u64, n: u64) -> Complex64 {
    let eighths = 8 * (k % n);
    let (octant, rest) = (eighths / n, eighths % n);
    let from_axis = if octant % 2 == 0 { rest } else { n - rest };
    let (small, large) = match from_axis == n {
        true => (0.5f64.sqrt(), 0.5f64.sqrt()),
        false => libm::sincos(FRAC_PI_4 * (from_axis as f64 / n as f64)),
    };
    let (cos, sin) = match octant {
        0 => (large, small),
        1 => (small, large),
        2 => (-small, large),
        3 => (-large, small),
        4 => (-large, -small),
        5 => (-small, -large),
        6 => (small, -large),
        _ => (large, -small),
    };
    Complex64::new(cos, -sin)
}

/// Bluestein's `exp(−πik²/len)`.
pub(super) fn chirp(k: usize, len: usize) -> Complex64 {
    root((k as u64).pow(2), 2 * len as u64)
}

/// Point `k` of what Bluestein's method convolves with, scaled for a transform there and back.
pub(super) fn chirp_filter(k: usize, len: usize, padded: usize) -> Complex64 {
    match k.min(padded - k) {
        distance if distance < len => chirp(distance, len).conj() / padded as f64,
        _ => Complex64::ZERO,
    }
}

pub(super) fn chirp_spectrum(len: usize, padded: usize, is_strict: bool) -> Vec<Complex64> {
    let filter = (0..padded).into_par_iter().with_min_len(1 << 12);
    transformed(
        filter.map(|k| chirp_filter(k, len, padded)).collect(),
        is_strict,
    )
}

/// The spectrum that Rader's method convolves with, given the generator's `powers`.
pub(super) fn rader_spectrum(powers: &[usize], is_strict: bool) -> Vec<Complex64> {
    let len = powers.len();
    let filter = (0..len).map(|q| root(powers[(len - q) % len] as u64, len as u64 + 1));
    let mut spectrum = transformed(filter.collect(), is_strict);
    // These are Gauss sums, whose sizes are known. Setting them removes half of the rounding error.
    let size = (len as f64 + 1.0).sqrt() / len as f64;
    (spectrum.iter_mut()).for_each(|value| *value *= size / libm::hypot(value.re, value.im));
    spectrum[0] = Complex64::from(-1.0 / len as f64);
    spectrum
}

fn transformed(mut values: Vec<Complex64>, is_strict: bool) -> Vec<Complex64> {
    if is_strict {
        return transformed_in_order(values);
    }
    let transform = FftPlanner::new().plan_fft_forward(values.len());
    transform.process(&mut values);
    values
}

/// Stockham's method, a prime factor at a time. RustFFT's order of arithmetic depends on the processor.
fn transformed_in_order(mut values: Vec<Complex64>) -> Vec<Complex64> {
    let len = values.len();
    let indices = || (0..len).into_par_iter().with_min_len(1 << 12);
    let roots: Vec<_> = indices().map(|k| root(k as u64, len as u64)).collect();
    // Point `k` of each transform so far is in row `k`, which has a column for each transform.
    let mut columns = len;
    for prime in prime_factors(len) {
        let (rows, left) = (len / columns, columns / prime);
        let combined = indices().map(|at| {
            let (k, column) = (at / left, at % left);
            let term = |j: usize| {
                values[k % rows * columns + j * left + column] * roots[j * k * left % len]
            };
            (0..prime).map(term).sum()
        });
        (values, columns) = (combined.collect(), left);
    }
    values
}

/// `values` as a kernel of this precision reads them.
pub(super) fn to_bytes(values: &[Complex64], precision: Precision) -> Vec<u8> {
    match precision {
        Precision::Double => bytemuck::cast_slice(values).to_vec(),
        Precision::Single => {
            let parts: &[f64] = bytemuck::cast_slice(values);
            let rounded: Vec<f32> = parts.iter().map(|&part| part as f32).collect();
            bytemuck::cast_slice(&rounded).to_vec()
        }
    }
}
