//! Holds each line of a transformed array to a relative bound, so that a large line excuses no other.

/// What one line of the array may do.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Line {
    Agrees,
    /// It is not finite on either side, so which of its values are infinite and which NaN is happenstance.
    Spoilt,
    /// It is over the bound, of which this is each scalar's even share.
    Differs(f64),
}

pub(super) struct Lines {
    /// For each axis that tells lines apart: the scalars from one index to the next, and its length.
    steps: Vec<(usize, usize)>,
    lines: Vec<Line>,
}

#[derive(Clone, Copy, Default)]
struct Sums {
    largest: f64,
    squares: f64,
    squared_errors: f64,
    is_poisoned: [bool; 2],
}

impl Lines {
    /// `pair` gives the value and the expected value of each scalar, of which an element has `parts`.
    pub fn new(
        (shape, parts): (&[usize], usize),
        axes: &[usize],
        relative: f64,
        pair: impl Fn(usize) -> [f64; 2],
    ) -> Self {
        let step = |axis: usize| shape[axis + 1..].iter().product::<usize>() * parts;
        let others = (0..shape.len()).filter(|axis| !axes.contains(axis));
        let mut all = Self {
            steps: others.map(|axis| (step(axis), shape[axis])).collect(),
            lines: Vec::new(),
        };
        let count = all.steps.iter().map(|it| it.1).product::<usize>();
        let scalars = shape.iter().product::<usize>() * parts;
        let run = all.steps.last().map_or(scalars, |it| it.0);
        let mut sums = vec![Sums::default(); count];
        let mut each_scalar = |visit: fn(&mut Sums, [f64; 2])| {
            for first in (0..scalars).step_by(run.max(1)) {
                let sums = &mut sums[all.number(first)];
                (first..first + run).for_each(|at| visit(sums, pair(at)));
            }
        };
        each_scalar(|sums, [got, expected]| {
            sums.is_poisoned[0] |= !got.is_finite();
            sums.is_poisoned[1] |= !expected.is_finite();
            sums.largest = sums.largest.max(expected.abs());
        });
        // Scaled, so that squares of f64 neither overflow nor vanish.
        each_scalar(|sums, [got, expected]| {
            let scale = sums.largest.clamp(1e-300, 1e300).recip();
            sums.squares += (expected * scale).powi(2);
            sums.squared_errors += ((got - expected) * scale).powi(2);
        });

        // The bound is for an average, which the worst of many short lines is well above.
        let len = (scalars / count.max(1)) as f64;
        let bound = match count {
            1 => relative,
            _ => relative * (1.0 + 12.0 / len.sqrt()).min(3.0),
        };
        all.lines = Vec::from_iter(sums.iter().map(|sums| match sums.is_poisoned {
            [true, true] => Line::Spoilt,
            [false, false] if sums.squared_errors.sqrt() <= bound * sums.squares.sqrt() => {
                Line::Agrees
            }
            [false, false] => Line::Differs(bound * (sums.squares / len).sqrt() * sums.largest),
            _ => Line::Differs(0.0),
        }));
        all
    }

    fn number(&self, scalar: usize) -> usize {
        (self.steps.iter()).fold(0, |number, &(step, len)| number * len + scalar / step % len)
    }

    pub fn of(&self, scalar: usize) -> Line {
        self.lines[self.number(scalar)]
    }
}
