//! The planner: a pure function from a problem and a device's limits to the launches that solve it.
//!
//! Each axis is split into as few passes as workgroup memory allows. The first pass of a long line also
//! reverses its digits, so that the others work in place and the result is in order.

mod axes;
mod fit;
mod machine;
mod method;
mod pass;
mod pipeline;
mod split;
#[cfg(test)]
mod tests;
mod tile;

use std::collections::BTreeMap;

pub(super) use self::machine::Machine;
pub(super) use self::method::{Algorithm, Method};
pub(super) use self::pass::{
    Action, Edge, FftPlace, FftStep, Form, Operand, Pairing, Pass, Port, Scratch, Twist,
};
pub(super) use self::pipeline::{FftJob, PassPipeline};
use self::split::{Demand, Factors, Split};
pub(super) use self::tile::Tile;
use super::numbers::prime_factors;
use super::problem::{Problem, Task};
use crate::error::{Error, Result};

/// A position along a padded line has to fit in a `u32`.
const LONGEST_LINE: usize = 1 << 30;
/// The least that a device must hold, in points, in workgroup memory and in a binding.
const LEAST_ROOM: usize = 64;

/// The launches of one transform, in order.
#[derive(Debug, Default)]
pub(super) struct Schedule {
    pub jobs: Vec<FftJob>,
}

struct Planner<'a> {
    machine: &'a Machine,
    steps: Vec<FftStep>,
}

/// An inverse has the schedule of the forward transform: each call says whether to conjugate at both ends.
pub(super) fn plan(
    machine: &Machine,
    problem: &Problem,
    task: Task,
    is_in_place: bool,
) -> Result<Schedule> {
    if problem.len() == 0 {
        return Ok(Schedule::default());
    }
    let bytes = |points: usize| (points * machine.precision.complex_bytes()) as u64;
    for (what, points, least) in [
        (
            "a transform's workgroup memory",
            machine.workgroup_points,
            LEAST_ROOM,
        ),
        (
            "a transform's binding",
            machine.binding_points,
            2 * LEAST_ROOM,
        ),
    ] {
        if points < least {
            return Err(Error::over_limit(
                what,
                bytes(least),
                bytes(points),
                "bytes",
            ));
        }
    }
    let has_large_prime =
        |&axis: &usize| prime_factors(problem.shape[axis]).last() > Some(&machine.largest_prime);
    let most = match task.convolves() || problem.axes.iter().any(has_large_prime) {
        true => machine.convolution_points,
        false => usize::MAX,
    };
    // A packed line and its spectrum must each fit in a binding.
    let machine = &(machine.clone()).with_tiles_up_to(most.min(machine.binding_points / 2));
    let mut planner = Planner {
        machine,
        steps: Vec::new(),
    };
    let axes = axes::passes(machine, problem, task, is_in_place);
    axes.into_iter().try_for_each(|axis| planner.axis(axis))?;
    Ok(Schedule {
        jobs: pipeline::join(machine, &planner.steps),
    })
}

impl Planner<'_> {
    fn axis(&mut self, mut whole: Pass) -> Result<()> {
        let len = whole.len;
        let demand = Demand::of(&whole);
        let split = (len <= LONGEST_LINE).then(|| split::split(self.machine, demand));
        let too_long = || Error::over_limit("an axis", len as u64, LONGEST_LINE as u64, "points");
        match split.flatten().ok_or_else(too_long)? {
            Split::Passes(factors) => self.batch(&whole, &factors),
            Split::Chirp { .. } if whole.action != Action::Forward => {
                self.through_forward(whole)?
            }
            Split::Chirp { padded, factors } => {
                for port in [&mut whole.source, &mut whole.target] {
                    port.cut_at(len).chirp = Some(len);
                }
                whole.len = padded;
                whole.action = Action::Convolve(Operand {
                    place: FftPlace::ChirpSpectrum { len, padded },
                    address: Form {
                        offset: 0,
                        point: 1,
                        dims: vec![0; whole.counts.len()],
                    },
                });
                self.batch(&whole, &factors);
            }
        }
        Ok(())
    }

    /// An inverse or a convolution from forward transforms, for a length that is itself a convolution.
    fn through_forward(&mut self, mut whole: Pass) -> Result<()> {
        let action = std::mem::replace(&mut whole.action, Action::Forward);
        if let Action::Convolve(_) = action {
            let mut forward = whole.clone();
            forward.target.is_outermost = false;
            whole.source = forward.target.clone();
            let mut product = Pass {
                source: whole.source.clone(),
                action,
                ..forward.clone()
            };
            self.axis(forward)?;
            product
                .counts
                .insert(1, std::mem::replace(&mut product.len, 1));
            (product.forms_mut()).for_each(|form| *form = form.with_digits(0, &[1]));
            fit::fit(self.machine, product, &Method::copy(), &mut self.steps);
        }
        whole.source.is_conjugate = true;
        whole.target.is_conjugate = true;
        self.axis(whole)
    }

    /// Splits the lines, where they need scratch, so that it stays bounded.
    fn batch(&mut self, whole: &Pass, factors: &Factors) {
        let (source, target) = (&whole.source, &whole.target);
        let target_holds_lines = !target.is_real && target.edge.is_none();
        let works_in_target = whole.action == Action::Forward
            && (whole.pairing.is_none() || self.machine.has_cheap_storage_barrier)
            && target_holds_lines
            && source.operand.place != target.operand.place;
        if factors.len() == 1 || works_in_target {
            let between = Port::plain(target.operand.place, target.operand.address.clone());
            return self.passes(whole, &between, factors);
        }
        for part in whole.parts(self.machine.scratch_points / whole.len) {
            let (inner, outer) = (part.counts[0], part.counts[1]);
            let address = Form {
                offset: 0,
                point: inner,
                dims: vec![1, part.len * inner, outer * part.len * inner],
            };
            let between = Port::plain(FftPlace::Scratch(Scratch::Between), address);
            self.passes(&part, &between, factors);
        }
    }

    fn passes(&mut self, whole: &Pass, between: &Port, factors: &Factors) {
        if let [(_, method)] = &factors[..] {
            return fit::fit(self.machine, whole.clone(), method, &mut self.steps);
        }
        let lens: Vec<usize> = factors.iter().map(|&(len, _)| len).collect();
        let last = lens.len() - 1;
        let mut passes = Vec::new();
        let (forward, inverse) = match whole.action {
            Action::Forward => (0..last + 1, 0..0),
            Action::Inverse => (0..0, 0..last + 1),
            Action::Convolve(_) => (0..last + 1, 0..last),
        };
        for index in forward {
            let source = if index == 0 { &whole.source } else { between };
            let is_end = index == last && inverse.is_empty();
            let target = if is_end { &whole.target } else { between };
            passes.push((index, digit_pass(whole, &lens, index, source, target)));
        }
        for index in inverse.rev() {
            // The mirror image of the forward pass.
            let source = if index == last {
                &whole.source
            } else {
                between
            };
            let target = if index == 0 { &whole.target } else { between };
            let mut pass = digit_pass(whole, &lens, index, target, source);
            std::mem::swap(&mut pass.source, &mut pass.target);
            pass.action = Action::Inverse;
            passes.push((index, pass));
        }
        for (index, pass) in passes {
            fit::fit(self.machine, pass, &factors[index].1, &mut self.steps);
        }
    }
}

/// The forward pass along digit `index` of the points' numbers, whose digits have the sizes `lens`.
fn digit_pass(whole: &Pass, lens: &[usize], index: usize, source: &Port, target: &Port) -> Pass {
    let before = |digit: usize| lens[..digit].iter().product::<usize>();
    let after = |digit: usize| lens[digit + 1..].iter().product::<usize>();
    let mut pass = Pass {
        len: lens[index],
        action: Action::Forward,
        pairing: (whole.pairing.filter(|_| index + 1 == lens.len())).map(|_| Pairing {
            lines: before(index),
        }),
        ..whole.clone()
    };
    if index == 0 {
        let others = || (1..lens.len()).rev();
        pass.counts.splice(1..1, others().map(|digit| lens[digit]));
        pass.source = source.with_digits(after(0), &others().map(after).collect::<Vec<_>>());
        pass.target = target.with_digits(1, &others().map(before).collect::<Vec<_>>());
        return pass;
    }
    let (done, weights) = (before(index), [1, before(index + 1)]);
    pass.counts.splice(1..1, [done, after(index)]);
    pass.source = source.with_digits(done, &weights);
    pass.target = target.with_digits(done, &weights);
    let mut line = Form {
        dims: vec![0; pass.counts.len()],
        ..Form::default()
    };
    line.dims[1] = 1;
    pass.twist = Some(Twist { line, lines: done });
    if let Some(spectrum) = whole.spectrum().filter(|_| index + 1 == lens.len()) {
        pass.action = Action::Convolve(spectrum.with_digits(done, &weights));
    }
    pass
}

impl Schedule {
    /// The points of each piece of scratch.
    pub fn scratch(&self) -> BTreeMap<Scratch, usize> {
        let mut sizes = BTreeMap::new();
        for FftStep { pass, .. } in self.jobs.iter().flat_map(|job| &job.steps) {
            if let FftPlace::Scratch(scratch) = pass.target.operand.place {
                let size = sizes.entry(scratch).or_insert(0);
                *size = pass.port_span(&pass.target).end.max(*size);
            }
        }
        sizes
    }
}
