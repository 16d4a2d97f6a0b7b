//! Where a tile's points lie in workgroup memory, chosen so that neighbouring threads use different banks.
//!
//! A line is an array with one dimension for each radix. Each stage transforms along its own dimension,
//! in place, so one barrier between stages is enough.

use super::super::plan::{Algorithm, Machine, Tile};

/// The banks of workgroup memory, all together.
const BANK_BYTES: usize = 128;
/// The threads whose accesses are tried, to judge a layout.
const SAMPLED_THREADS: usize = 256;

#[derive(Clone, Debug)]
pub(super) struct Layout {
    pub line_stride: usize,
    /// One for each radix.
    pub strides: Vec<usize>,
    /// Within a line, the place after its last point, where Rader's method keeps the first.
    pub spare: usize,
    pub points: usize,
    /// Where there is no room to pad: `(shift, mask)` to turn `i` into `i ^ (i >> shift & mask)`.
    pub swizzle: Option<(u32, usize)>,
}

/// The dimensions that tell a stage's butterflies apart, fastest first. The first stage numbers them as the
/// input's points are numbered, and the others as the output's are.
pub(super) fn other_digits(stages: usize, stage: usize) -> Vec<usize> {
    match stage {
        0 => (1..stages).rev().collect(),
        _ => (0..stages).filter(|&digit| digit != stage).collect(),
    }
}

impl Layout {
    /// `visits` gives the stage and the run of lines of each access to workgroup memory.
    pub fn new(machine: &Machine, tile: &Tile, visits: &[(usize, usize)]) -> Self {
        let parts = 1 + usize::from(tile.in_parts);
        let banks = parts * machine.points(BANK_BYTES);
        let cost = |layout: &Self| match layout.points <= parts * machine.workgroup_points {
            true => {
                let conflicts = |&(stage, run): &_| layout.conflicts(tile, stage, run, banks);
                let growth = layout.points as f64 / (tile.lines * tile.method.room()) as f64;
                let swizzling = if layout.swizzle.is_some() { 0.25 } else { 0.0 };
                visits.iter().map(conflicts).sum::<f64>() / visits.len() as f64 + growth + swizzling
            }
            false => f64::INFINITY,
        };
        let cheaper = |a: &Self, b: &Self| cost(a).total_cmp(&cost(b));

        let levels = tile.method.radices.len();
        let mut candidates = Vec::new();
        for lines_are_inside in [false, true] {
            let padded = |pads: &[usize]| Self::padded(tile, lines_are_inside, pads);
            let mut pads = vec![0; levels];
            let plain = padded(&pads);
            if tile.method.algorithm != Algorithm::Rader && plain.points.is_multiple_of(banks) {
                candidates.extend((banks.ilog2()..plain.points.ilog2()).map(|shift| Self {
                    swizzle: Some((shift, banks - 1)),
                    ..plain.clone()
                }));
            }
            for level in (0..levels).rev().chain(0..levels) {
                let tried = (0..banks).map(|pad| {
                    pads[level] = pad;
                    (cost(&padded(&pads)), pad)
                });
                pads[level] = tried
                    .min_by(|a, b| a.0.total_cmp(&b.0))
                    .map_or(0, |best| best.1);
            }
            candidates.push(padded(&pads));
        }
        let best = candidates.into_iter().min_by(cheaper);
        best.unwrap_or_else(|| Self::padded(tile, false, &vec![0; levels]))
    }

    /// `pads` widens each stride but the smallest.
    fn padded(tile: &Tile, lines_are_inside: bool, pads: &[usize]) -> Self {
        let radices = &tile.method.radices;
        let has_spare = usize::from(tile.method.algorithm == Algorithm::Rader);
        let mut pads = pads.iter().copied();
        let mut next_pad = || pads.next().unwrap_or(0);
        let mut strides = vec![if lines_are_inside {
            tile.lines + next_pad()
        } else {
            1
        }];
        for radix in radices[1..].iter().rev() {
            strides.insert(0, strides[0] * radix + next_pad());
        }
        let spare = strides[0] * radices[0];
        let (line_stride, points) = match lines_are_inside {
            true => (1, spare + has_spare * tile.lines),
            false => {
                let stride = spare + has_spare + next_pad();
                (stride, stride * tile.lines)
            }
        };
        Self {
            line_stride,
            strides,
            spare,
            points,
            swizzle: None,
        }
    }

    /// The place in a line of the point with this number in the input's order.
    pub fn slot(&self, radices: &[usize], mut point: usize) -> usize {
        let mut slot = 0;
        for (radix, stride) in radices.iter().zip(&self.strides).rev() {
            slot += point % radix * stride;
            point /= radix;
        }
        slot
    }

    /// The mean number of turns that an access takes.
    fn conflicts(&self, tile: &Tile, stage: usize, run: usize, banks: usize) -> f64 {
        let radices = &tile.method.radices;
        let digits = other_digits(radices.len(), stage);
        let items = (tile.lines * tile.method.points() / radices[stage]).min(SAMPLED_THREADS);
        let mut turns = 0;
        for first in (0..items).step_by(banks) {
            let mut users = [0; BANK_BYTES / 4];
            for item in first..items.min(first + banks) {
                let (mut rest, mut slot) = (item / run, 0);
                for &digit in &digits {
                    slot += rest % radices[digit] * self.strides[digit];
                    rest /= radices[digit];
                }
                slot += (item % run + rest * run) * self.line_stride;
                slot ^= self.swizzle.map_or(0, |(shift, mask)| slot >> shift & mask);
                users[slot % banks] += 1;
            }
            turns += users.into_iter().max().unwrap_or(0);
        }
        f64::from(turns) / items.div_ceil(banks) as f64
    }
}
