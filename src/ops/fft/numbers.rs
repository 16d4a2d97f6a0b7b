//! The number theory that plans need.

use std::ops::RangeInclusive;

/// In rising order, with repeats.
pub(super) fn prime_factors(mut n: usize) -> Vec<usize> {
    let mut factors = Vec::new();
    let mut candidate = 2;
    while candidate <= n / candidate {
        if n.is_multiple_of(candidate) {
            factors.push(candidate);
            n /= candidate;
        } else {
            candidate += 1;
        }
    }
    factors.extend((n > 1).then_some(n));
    factors
}

pub(super) fn is_prime(n: usize) -> bool {
    prime_factors(n).len() == 1
}

/// In rising order.
pub(super) fn divisors(n: usize) -> Vec<usize> {
    let mut divisors = vec![1];
    for powers in prime_factors(n).chunk_by(|a, b| a == b) {
        let known = divisors.len();
        for index in 0..known * powers.len() {
            divisors.push(divisors[index] * powers[0]);
        }
    }
    divisors.sort_unstable();
    divisors
}

/// The numbers in `range` with no prime factor over 7, in rising order.
pub(super) fn smooth_numbers(range: RangeInclusive<usize>) -> Vec<usize> {
    let mut numbers = vec![1usize];
    for prime in [2, 3, 5, 7] {
        let mut index = 0;
        while let Some(&number) = numbers.get(index) {
            numbers.extend(number.checked_mul(prime).filter(|next| next <= range.end()));
            index += 1;
        }
    }
    numbers.retain(|number| range.contains(number));
    numbers.sort_unstable();
    numbers
}

/// `g^0, g^1, …` modulo `prime`, for a generator `g`: each of 1 to `prime − 1` once.
pub(super) fn generator_powers(prime: usize) -> Vec<usize> {
    let powers = |base: usize| -> Vec<usize> {
        let next = |&power: &usize| Some(power * base % prime).filter(|&next| next != 1);
        std::iter::successors(Some(1), next).collect()
    };
    let mut cycles = (1..prime).map(powers);
    cycles
        .find(|cycle| cycle.len() == prime - 1)
        .unwrap_or_default()
}
