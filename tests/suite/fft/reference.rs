//! Transforms in a higher precision than the one under test: f64 for f32, and pairs of f64 for f64.

use std::ops::{Add, Mul, Neg, Sub};

use isogpu::Complex;

pub type C64 = Complex<f64>;

type LineTransform = Box<dyn Fn(&mut [C64])>;

/// The unevaluated sum of two `f64`, with about 32 digits.
#[derive(Clone, Copy, Default)]
struct Wide(f64, f64);

#[derive(Clone, Copy, Default)]
struct WideComplex(Wide, Wide);

const TAU: Wide = Wide(std::f64::consts::TAU, 2.449_293_598_294_706_4e-16);

impl Wide {
    fn normalised(high: f64, low: f64) -> Self {
        let sum = high + low;
        Self(sum, low - (sum - high))
    }

    fn over(self, divisor: f64) -> Self {
        let quotient = self.0 / divisor;
        let rest = self - Self(quotient, 0.0) * Self(divisor, 0.0);
        Self::normalised(quotient, rest.0 / divisor)
    }
}

impl Add for Wide {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        let sum = self.0 + other.0;
        let taken = sum - self.0;
        let lost = (self.0 - (sum - taken)) + (other.0 - taken);
        Self::normalised(sum, lost + self.1 + other.1)
    }
}

impl Neg for Wide {
    type Output = Self;
    fn neg(self) -> Self {
        Self(-self.0, -self.1)
    }
}

impl Sub for Wide {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        self + -other
    }
}

impl Mul for Wide {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        let product = self.0 * other.0;
        let lost = self.0.mul_add(other.0, -product);
        Self::normalised(product, lost + self.0 * other.1 + self.1 * other.0)
    }
}

impl WideComplex {
    const ONE: Self = Self(Wide(1.0, 0.0), Wide(0.0, 0.0));

    fn conj(self) -> Self {
        Self(self.0, -self.1)
    }

    /// `exp(−2πik/n)` for each `k` below `n`.
    fn roots(n: usize) -> Vec<Self> {
        let angle = Self(Wide::default(), -TAU.over(n as f64));
        let (mut step, mut term) = (Self::ONE, Self::ONE);
        for order in 1..60 {
            term = term * angle;
            term = Self(term.0.over(order.into()), term.1.over(order.into()));
            step = step + term;
        }
        let powers = std::iter::successors(Some(Self::ONE), |&power| Some(power * step));
        powers.take(n).collect()
    }
}

impl Add for WideComplex {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0, self.1 + other.1)
    }
}

impl Mul for WideComplex {
    type Output = Self;
    fn mul(self, other: Self) -> Self {
        Self(
            self.0 * other.0 - self.1 * other.1,
            self.0 * other.1 + self.1 * other.0,
        )
    }
}

/// For a power of two. `roots` are those of a multiple of it.
fn radix_two(points: &[WideComplex], roots: &[WideComplex]) -> Vec<WideComplex> {
    let len = points.len();
    let reversed = |index: usize| {
        index
            .reverse_bits()
            .unbounded_shr(usize::BITS - len.ilog2())
    };
    let mut values: Vec<_> = (0..len).map(|index| points[reversed(index)]).collect();
    for half in (0..len.ilog2()).map(|level| 1 << level) {
        for block in values.chunks_mut(2 * half) {
            for k in 0..half {
                let (even, odd) = (block[k], block[k + half] * roots[k * len / (2 * half)]);
                (block[k], block[k + half]) = (even + odd, even + WideComplex(-odd.0, -odd.1));
            }
        }
    }
    values
}

/// The forward transform of lines of `len` points, to about 25 digits before it is rounded.
fn wide_transform(len: usize) -> LineTransform {
    let widen = |z: &C64| WideComplex(Wide(z.re, 0.0), Wide(z.im, 0.0));
    let round = |z: WideComplex| C64::new(z.0.0, z.1.0);
    if len.is_power_of_two() {
        let roots = WideComplex::roots(len);
        return Box::new(move |line| {
            let result = radix_two(&line.iter().map(widen).collect::<Vec<_>>(), &roots);
            line.iter_mut()
                .zip(result)
                .for_each(|(z, wide)| *z = round(wide));
        });
    }
    let padded = (2 * len).next_power_of_two();
    let (roots, half_turns) = (WideComplex::roots(padded), WideComplex::roots(2 * len));
    let chirp: Vec<_> = (0..len).map(|k| half_turns[k * k % (2 * len)]).collect();
    let filter = (0..padded).map(|k| chirp.get(k.min(padded - k)).map(|z| z.conj()));
    let filter = radix_two(
        &filter.map(Option::unwrap_or_default).collect::<Vec<_>>(),
        &roots,
    );
    Box::new(move |line| {
        let mut values: Vec<_> = line
            .iter()
            .zip(&chirp)
            .map(|(z, &w)| widen(z) * w)
            .collect();
        values.resize(padded, WideComplex::default());
        let products = radix_two(&values, &roots).into_iter().zip(&filter);
        let back = radix_two(
            &products.map(|(a, &b)| (a * b).conj()).collect::<Vec<_>>(),
            &roots,
        );
        for (k, z) in line.iter_mut().enumerate() {
            *z = round(back[k].conj() * chirp[k]) / padded as f64;
        }
    })
}

/// Transforms `data`, of this `shape`, along `axis`, without scaling.
pub fn transform(data: &mut [C64], shape: &[usize], axis: usize, is_inverse: bool, is_wide: bool) {
    let (len, inner) = (shape[axis], shape[axis + 1..].iter().product::<usize>());
    let forward = match is_wide {
        true => wide_transform(len),
        false => {
            let plan = rustfft::FftPlanner::new().plan_fft_forward(len);
            Box::new(move |line: &mut [C64]| plan.process(line))
        }
    };
    let turn = |z: C64| if is_inverse { z.conj() } else { z };
    for block in data.chunks_mut(len * inner) {
        for first in 0..inner {
            let mut line: Vec<C64> = block[first..]
                .iter()
                .step_by(inner)
                .map(|&z| turn(z))
                .collect();
            forward(&mut line);
            let places = block[first..].iter_mut().step_by(inner);
            places.zip(line).for_each(|(place, z)| *place = turn(z));
        }
    }
}

#[test]
fn the_wide_reference_agrees_with_the_definition() {
    for len in [1, 2, 7, 12, 16] {
        let line: Vec<C64> = (0..len)
            .map(|j| C64::new(f64::from(j), 1.0 / f64::from(j + 1)))
            .collect();
        let mut found = line.clone();
        transform(&mut found, &[line.len()], 0, false, true);
        for (k, found) in (0..).zip(found) {
            let turn = |j: i32| C64::cis(-TAU.0 * f64::from(j * k % len) / f64::from(len));
            let expected: C64 = (0..).zip(&line).map(|(j, z)| z * turn(j)).sum();
            assert!(
                (found - expected).norm() < 1e-13,
                "{len}: {found} for {expected}"
            );
        }
    }
}
