//! Short transforms in one thread's registers.

use super::super::numbers::prime_factors;
use super::super::tables::root;
use super::writer::{Value, Writer};

/// The forward transform of `points`, in order.
pub(super) fn butterfly(out: &mut Writer, points: &[Value]) -> Vec<Value> {
    let len = points.len();
    let primes = prime_factors(len);
    match primes[..] {
        [] => points.to_vec(),
        [2] => vec![
            out.add(points[0], points[1]),
            out.subtract(points[0], points[1]),
        ],
        [_] => odd_prime(out, points),
        [least, .., greatest] if least == greatest => prime_power(out, points, least),
        [least, ..] => {
            let power = primes.iter().take_while(|&&prime| prime == least).product();
            coprime(out, points, power)
        }
    }
}

/// Pairs each point with its mirror image, so that every constant is real.
fn odd_prime(out: &mut Writer, points: &[Value]) -> Vec<Value> {
    let len = points.len();
    let pairs: Vec<(Value, Value)> = (1..=len / 2)
        .map(|j| {
            let (a, b) = (points[j], points[len - j]);
            (out.add(a, b), out.subtract(a, b))
        })
        .collect();
    let mut result = vec![points[0]; len];
    result[0] = (pairs.iter()).fold(points[0], |total, &(sum, _)| out.add(total, sum));
    for k in 1..=len / 2 {
        let (mut even, mut odd) = (points[0], Value::ZERO);
        for (j, &(sum, difference)) in (1..).zip(&pairs) {
            let turn = root(j * k as u64, len as u64);
            even = out.add(even, sum.times(turn.re));
            odd = out.add(odd, difference.times(turn.im));
        }
        result[k] = out.add(even, odd.times_i());
        result[len - k] = out.subtract(even, odd.times_i());
    }
    result
}

/// One step of Cooley and Tukey's method, by decimation in time.
fn prime_power(out: &mut Writer, points: &[Value], prime: usize) -> Vec<Value> {
    let (len, part_len) = (points.len(), points.len() / prime);
    let parts: Vec<Vec<Value>> = (0..prime)
        .map(|first| {
            let part: Vec<Value> = points[first..].iter().step_by(prime).copied().collect();
            butterfly(out, &part)
        })
        .collect();
    let mut result = points.to_vec();
    for k in 0..part_len {
        let turned: Vec<Value> = (parts.iter().enumerate())
            .map(|(j, part)| out.rotate(part[k], root((j * k) as u64, len as u64)))
            .collect();
        for (j, value) in butterfly(out, &turned).into_iter().enumerate() {
            result[k + j * part_len] = value;
        }
    }
    result
}

/// Good and Thomas's method, which needs no twiddles. `rows` shares no factor with the rest of the length.
fn coprime(out: &mut Writer, points: &[Value], rows: usize) -> Vec<Value> {
    let (len, columns) = (points.len(), points.len() / rows);
    let along_rows: Vec<Vec<Value>> = (0..rows)
        .map(|row| {
            let point = |column| points[(row * columns + column * rows) % len];
            butterfly(out, &(0..columns).map(point).collect::<Vec<_>>())
        })
        .collect();
    let along_columns: Vec<Vec<Value>> = (0..columns)
        .map(|column| {
            let points: Vec<Value> = along_rows.iter().map(|row| row[column]).collect();
            butterfly(out, &points)
        })
        .collect();
    (0..len)
        .map(|k| along_columns[k % columns][k % rows])
        .collect()
}
