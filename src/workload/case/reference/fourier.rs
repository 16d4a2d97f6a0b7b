//! Fourier transforms in f64 that share no code with any backend. Plain before fast.

use std::f64::consts::PI;

use num_complex::Complex64;

/// exp(iπ · numerator / denominator), the same on every architecture.
fn half_turns(numerator: f64, denominator: usize) -> Complex64 {
    let (sin, cos) = libm::sincos(PI * (numerator / denominator as f64));
    Complex64::new(cos, sin)
}

/// An unscaled transform of one length and direction.
pub(super) enum Transform {
    Radix2 {
        twiddles: Vec<Complex64>,
    },
    /// Bluestein's algorithm: a convolution of a length that is a power of two.
    Chirp {
        chirp: Vec<Complex64>,
        spectrum: Vec<Complex64>,
        inner: Box<Transform>,
    },
}

impl Transform {
    pub fn new(len: usize, inverse: bool) -> Self {
        let sign = if inverse { 1.0 } else { -1.0 };
        if len.is_power_of_two() {
            let twiddles = (0..len / 2).map(|k| half_turns(sign * 2.0 * k as f64, len));
            return Self::Radix2 {
                twiddles: twiddles.collect(),
            };
        }
        let square = |k: usize| ((k as u128).pow(2) % (2 * len as u128)) as f64;
        let chirp = Vec::from_iter((0..len).map(|k| half_turns(sign * square(k), len)));
        let padded = (2 * len).next_power_of_two();
        let mut spectrum = vec![Complex64::ZERO; padded];
        for (k, value) in chirp.iter().enumerate() {
            spectrum[k] = value.conj() / padded as f64;
            spectrum[(padded - k) % padded] = spectrum[k];
        }
        let inner = Box::new(Self::new(padded, false));
        inner.apply(&mut spectrum);
        Self::Chirp {
            chirp,
            spectrum,
            inner,
        }
    }

    pub fn apply(&self, row: &mut [Complex64]) {
        match self {
            Self::Radix2 { twiddles } => radix2(row, twiddles),
            Self::Chirp {
                chirp,
                spectrum,
                inner,
            } => {
                let mut work = Vec::from_iter(row.iter().zip(chirp).map(|(x, c)| x * c));
                work.resize(spectrum.len(), Complex64::ZERO);
                inner.apply(&mut work);
                // Conjugating before and after turns the forward transform into the inverse.
                (work.iter_mut().zip(spectrum)).for_each(|(x, s)| *x = (*x * s).conj());
                inner.apply(&mut work);
                for ((out, x), c) in row.iter_mut().zip(work).zip(chirp) {
                    *out = x.conj() * c;
                }
            }
        }
    }
}

fn radix2(row: &mut [Complex64], twiddles: &[Complex64]) {
    let len = row.len();
    for index in 1..len {
        let mirrored = index.reverse_bits() >> (usize::BITS - len.ilog2());
        if index < mirrored {
            row.swap(index, mirrored);
        }
    }
    for half in (0..len.ilog2()).map(|stage| 1 << stage) {
        for block in row.chunks_exact_mut(2 * half) {
            let (evens, odds) = block.split_at_mut(half);
            let twiddles = twiddles.iter().step_by(len / (2 * half));
            for ((even, odd), twiddle) in evens.iter_mut().zip(odds).zip(twiddles) {
                let turned = *odd * twiddle;
                (*even, *odd) = (*even + turned, *even - turned);
            }
        }
    }
}

/// Replaces each line along `axis` by the `new_len` values that `change` makes of it.
pub(super) fn along(
    data: &[Complex64],
    shape: &mut [usize],
    axis: usize,
    new_len: usize,
    change: impl Fn(&mut Vec<Complex64>),
) -> Vec<Complex64> {
    let len = std::mem::replace(&mut shape[axis], new_len);
    let stride: usize = shape[axis + 1..].iter().product();
    let mut result = vec![Complex64::ZERO; shape.iter().product()];
    let blocks = data.chunks_exact(len * stride);
    for (block, out) in blocks.zip(result.chunks_exact_mut(new_len * stride)) {
        for offset in 0..stride {
            let mut line = Vec::from_iter(block[offset..].iter().step_by(stride).copied());
            change(&mut line);
            (out[offset..].iter_mut().step_by(stride).zip(line)).for_each(|(to, from)| *to = from);
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn transforms_equal_the_defining_sum() {
        for (len, inverse) in [(1, false), (2, true), (64, false), (45, true), (101, false)] {
            let input = Vec::from_iter((0..len).map(|k| half_turns((k * k * k) as f64, 7) + 0.5));
            let mut output = input.clone();
            Transform::new(len, inverse).apply(&mut output);
            let sign = if inverse { 2.0 } else { -2.0 };
            for (k, got) in output.iter().enumerate() {
                let terms =
                    (0..len).map(|j| input[j] * half_turns(sign * (j * k % len) as f64, len));
                assert!(
                    (terms.sum::<Complex64>() - got).norm() < 1e-12,
                    "{len}, {k}"
                );
            }
        }
    }
}
