//! How one workgroup transforms a line.

use std::fmt;

use super::super::numbers::{divisors, is_prime, prime_factors, smooth_numbers};
use super::machine::Machine;

/// The instructions that a stage spends on a point besides its butterfly: a twiddle, and the exchange.
const STAGE_COST: f64 = 14.0;
/// Likewise for Rader's two permutations, and for a pointwise product.
const PERMUTATION_COST: f64 = 40.0;
const PRODUCT_COST: f64 = 8.0;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(in crate::ops::fft) enum Algorithm {
    /// A butterfly for each radix.
    Direct,
    /// A prime length `p`, as a cyclic convolution of `p − 1` points.
    Rader,
    /// Any length `n`, as a convolution of at least `2n − 2` points.
    Bluestein,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(in crate::ops::fft) struct Method {
    pub algorithm: Algorithm,
    /// Never empty.
    pub radices: Vec<usize>,
}

impl Method {
    /// For lines of one point.
    pub fn copy() -> Self {
        Self {
            algorithm: Algorithm::Direct,
            radices: vec![1],
        }
    }

    /// The cheapest way to transform `len` points in workgroup memory, if there is one.
    ///
    /// Rader's order of points suits neither a twist nor a spectrum, so it has to be allowed.
    pub fn best(machine: &Machine, len: usize, allows_rader: bool) -> Option<Self> {
        if len > machine.tile_points().max(1) {
            return None;
        }
        let with = |algorithm, points| {
            let radices = radices(machine, points)?;
            Some(Self { algorithm, radices })
        };
        if let Some(direct) = with(Algorithm::Direct, len) {
            return Some(direct);
        }
        let fits = len <= machine.workgroup_points;
        let rader = (allows_rader && machine.allows_rader && fits && is_prime(len))
            .then(|| with(Algorithm::Rader, len - 1));
        let padded = padded_lengths(len).filter(|&points| points <= machine.tile_points());
        (padded.filter_map(|points| with(Algorithm::Bluestein, points)))
            .chain(rader.flatten())
            .min_by(|a, b| a.instructions().total_cmp(&b.instructions()))
    }

    /// The points that the butterflies work on.
    pub fn points(&self) -> usize {
        self.radices.iter().product()
    }

    /// The points that a line takes in workgroup memory.
    pub fn room(&self) -> usize {
        self.points() + usize::from(self.algorithm == Algorithm::Rader)
    }

    pub fn largest_radix(&self) -> usize {
        self.radices.iter().copied().max().unwrap_or(1)
    }

    /// An estimate, for one line.
    pub fn instructions(&self) -> f64 {
        let sweep: f64 = self.radices.iter().map(|&radix| stage_cost(radix)).sum();
        let each = match self.algorithm {
            Algorithm::Direct => sweep,
            Algorithm::Rader => 2.0 * sweep + PRODUCT_COST + PERMUTATION_COST,
            Algorithm::Bluestein => 2.0 * sweep + 2.0 * PRODUCT_COST,
        };
        each * self.points() as f64
    }
}

/// The lengths that Bluestein's method may pad `len` to: the shortest few, and the power of two. The
/// chirp is even, so its two ends can share a point.
pub(super) fn padded_lengths(len: usize) -> impl Iterator<Item = usize> {
    const SHORTEST: usize = 12;
    let least = 2 * len - 2;
    let mut lengths = smooth_numbers(least..=least.next_power_of_two());
    lengths.drain(SHORTEST.min(lengths.len() - 1)..lengths.len() - 1);
    lengths.into_iter()
}

fn stage_cost(radix: usize) -> f64 {
    let butterfly = prime_factors(radix).into_iter().map(|prime| match prime {
        2 => 2.3,
        _ => prime as f64 + 1.5,
    });
    STAGE_COST + butterfly.sum::<f64>()
}

/// The fewest radices whose product is `points`, as even as can be, the largest first.
fn radices(machine: &Machine, points: usize) -> Option<Vec<usize>> {
    fn split(points: usize, stages: u32, allowed: &[usize]) -> Option<Vec<usize>> {
        if stages == 1 {
            return allowed.contains(&points).then(|| vec![points]);
        }
        (allowed.iter().enumerate())
            .filter(|&(_, &radix)| points.is_multiple_of(radix))
            .filter(|&(_, &radix)| radix.saturating_pow(stages) >= points)
            .find_map(|(index, &radix)| {
                let rest = split(points / radix, stages - 1, &allowed[..=index])?;
                Some([vec![radix], rest].concat())
            })
    }

    let primes = prime_factors(points);
    if primes.last() > Some(&machine.largest_prime) {
        return None;
    }
    let up_to = |largest: usize| {
        let mut allowed = divisors(points);
        allowed.retain(|&radix| radix <= largest || is_prime(radix));
        (1..=primes.len().max(1) as u32).find_map(|stages| split(points, stages, &allowed))
    };
    let fewest = up_to(machine.largest_radix)?;
    if machine.easy_radix >= machine.largest_radix {
        return Some(fewest);
    }
    let easy = up_to(machine.easy_radix)
        .filter(|easy| easy.len() <= (fewest.len() + 1).min(3).max(fewest.len()));
    easy.or(Some(fewest))
}

impl fmt::Display for Method {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let radices: Vec<String> = self.radices.iter().map(usize::to_string).collect();
        let name = match self.algorithm {
            Algorithm::Direct => "radices",
            Algorithm::Rader => "Rader on",
            Algorithm::Bluestein => "Bluestein on",
        };
        write!(f, "{name} {}", radices.join("·"))
    }
}
