//! The not-a-knot cubic spline, as `scipy.interpolate.CubicSpline` and MATLAB's `spline` make it.

use crate::Complex;

type C = Complex<f64>;

pub(super) const MIN_KNOTS: usize = 4;

pub(super) struct Spline {
    pub knots: Vec<f64>,
    pub values: Vec<C>,
    /// The second derivative at each knot.
    curvatures: Vec<C>,
}

impl Spline {
    /// There are at least [`MIN_KNOTS`] knots, in strictly ascending order.
    pub fn new(knots: Vec<f64>, values: Vec<C>) -> Self {
        let last = knots.len() - 1;
        let width = |at: usize| knots[at + 1] - knots[at];
        let slope = |at: usize| (values[at + 1] - values[at]) / width(at);

        // Equal slopes at each inner knot make a tridiagonal system. The third derivative does not jump
        // at the second knot from either end, which takes the ends' own curvatures out of it.
        let (mut curvatures, mut uppers) = (vec![C::ZERO; last + 1], vec![0.0; last]);
        for at in 1..last {
            let (left, right) = (width(at - 1), width(at));
            let sum = left + right;
            let [lower, middle, upper] = match at {
                1 => [0.0, left + 2.0 * right, right - left].map(|it| it * sum / right),
                _ if at == last - 1 => {
                    [left - right, right + 2.0 * left, 0.0].map(|it| it * sum / left)
                }
                _ => [left, 2.0 * sum, right],
            };
            let pivot = middle - lower * uppers[at - 1];
            uppers[at] = upper / pivot;
            curvatures[at] =
                (6.0 * (slope(at) - slope(at - 1)) - lower * curvatures[at - 1]) / pivot;
        }
        for at in (1..last - 1).rev() {
            curvatures[at] = curvatures[at] - uppers[at] * curvatures[at + 1];
        }
        for [end, next, third] in [[0, 1, 2], [last, last - 1, last - 2]] {
            let ratio = (knots[end] - knots[next]) / (knots[next] - knots[third]);
            curvatures[end] = curvatures[next] + (curvatures[next] - curvatures[third]) * ratio;
        }
        Self {
            knots,
            values,
            curvatures,
        }
    }

    /// The value and two derivatives at `x`, or past an end at that end; and how far past it `x` is.
    pub fn near(&self, x: f64) -> ([C; 3], f64) {
        let last = self.knots.len() - 1;
        let inside = x.clamp(self.knots[0], self.knots[last]);
        let at = self.knots[1..last].partition_point(|&knot| knot <= inside);
        let (width, t) = (self.knots[at + 1] - self.knots[at], inside - self.knots[at]);
        let (second, next) = (self.curvatures[at], self.curvatures[at + 1]);
        let third = (next - second) / width;
        let first =
            (self.values[at + 1] - self.values[at]) / width - (2.0 * second + next) * (width / 6.0);
        let derivatives = [
            self.values[at] + (first + (second / 2.0 + third * (t / 6.0)) * t) * t,
            first + (second + third * (t / 2.0)) * t,
            second + third * t,
        ];
        (derivatives, x - inside)
    }
}
