//! The coupling tensor, without its zeros and what its symmetries repeat.
//!
//! Swapping m and n conjugates A_m·conj(A_n), so V_pl is a sum over m ≤ n: real parts weighted by
//! S_plmn + S_plnm, and i times imaginary parts weighted by S_plmn − S_plnm. A real fibre has none of
//! the second kind, and has V_pl = V_lp, which halves the transforms. Neither is assumed.

use super::super::model::{Model, kerr_factor};

/// In `row_of`, a V_pl that is always zero.
pub(super) const NO_ROW: u32 = u32::MAX;

/// One part of A_m·conj(A_n).
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Term {
    pub modes: [usize; 2],
    pub is_imaginary: bool,
}

pub(super) struct Coupling {
    /// Those that some row uses, the real ones first.
    pub terms: Vec<Term>,
    /// The distinct V_pl, each as a weight for every term, times Δz·n₂ω₀/c.
    pub rows: Vec<Vec<f64>>,
    /// As (modes, modes).
    pub row_of: Vec<u32>,
}

impl Coupling {
    /// Weights that differ only by rounding to the relative precision `epsilon` count as equal.
    pub fn new(model: &Model, epsilon: f64) -> Self {
        let scale = kerr_factor(model.wavelength) * model.distance(1);
        Self::reduce(&model.coupling, model.modes(), scale, epsilon)
    }

    fn reduce(tensor: &[f64], modes: usize, scale: f64, epsilon: f64) -> Self {
        let are_equal = |a: f64, b: f64| (a - b).abs() <= 2.0 * epsilon * (a.abs() + b.abs());
        let pairs = || (0..modes).flat_map(|m| (m..modes).map(move |n| [m, n]));
        let mut terms: Vec<Term> = [false, true]
            .into_iter()
            .flat_map(|is_imaginary| {
                pairs().map(move |modes| Term {
                    modes,
                    is_imaginary,
                })
            })
            .collect();
        let weight = |matrix: &[f64], term: &Term| {
            let [m, n] = term.modes;
            let (direct, swapped) = (matrix[m * modes + n], matrix[n * modes + m]);
            match term.is_imaginary {
                false if m == n => direct,
                false => direct + swapped,
                true if are_equal(direct, swapped) => 0.0,
                true => direct - swapped,
            }
        };
        let matrices: Vec<&[f64]> = tensor.chunks(modes * modes).collect();
        terms.retain(|term| matrices.iter().any(|matrix| weight(matrix, term) != 0.0));

        let (mut rows, mut row_of) = (Vec::<Vec<f64>>::new(), vec![NO_ROW; modes * modes]);
        for (at, matrix) in matrices.iter().enumerate() {
            let row: Vec<f64> = terms
                .iter()
                .map(|term| scale * weight(matrix, term))
                .collect();
            let mirror = row_of[at % modes * modes + at / modes];
            let is_same = |other: &Vec<f64>| other.iter().zip(&row).all(|(&a, &b)| are_equal(a, b));
            if rows.get(mirror as usize).is_some_and(is_same) {
                row_of[at] = mirror;
            } else if row.iter().any(|&weight| weight != 0.0) {
                row_of[at] = rows.len() as u32;
                rows.push(row);
            }
        }
        Self {
            terms,
            rows,
            row_of,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sizes(element: impl Fn([usize; 4]) -> f64) -> (usize, usize) {
        let tensor: Vec<f64> = (0..81)
            .map(|at| element([at / 27, at / 9 % 3, at / 3 % 3, at % 3]))
            .collect();
        let coupling = Coupling::reduce(&tensor, 3, 1.0, 1e-7);
        (coupling.rows.len(), coupling.terms.len())
    }

    #[test]
    fn zeros_and_symmetries_cost_nothing() {
        let symmetric = |index: [usize; 4]| 1.0 + index.iter().sum::<usize>() as f64;
        assert_eq!(sizes(|_| 0.0), (0, 0));
        assert_eq!(sizes(|[p, l, m, n]| f64::from(p == l && m == n)), (3, 3));
        assert_eq!(sizes(symmetric), (6, 6));
        let skewed = |by: f64| {
            move |index: [usize; 4]| symmetric(index) * (1.0 + by * (index[0] + index[2]) as f64)
        };
        assert_eq!(sizes(skewed(5e-8)), (6, 6));
        assert_eq!(sizes(skewed(1e-5)), (9, 9));
    }
}
