//! A pass for each axis of a problem, of any length. Its dimensions are the inner axes, the outer ones, and the batch.

use super::super::problem::{Problem, Task};
use super::machine::Machine;
use super::pass::{Action, FftPlace, Form, Operand, Pairing, Pass, Port, Scratch};
use super::split::{self, Demand};

/// A shorter real row is quick enough as a complex one.
const SHORTEST_PAIRED: usize = 32;
const KEPT: FftPlace = FftPlace::Scratch(Scratch::HalfSpectrum);

pub(super) fn passes(
    machine: &Machine,
    problem: &Problem,
    task: Task,
    is_in_place: bool,
) -> Vec<Pass> {
    let (output, halved) = (FftPlace::Output, problem.halved());
    let input = if is_in_place { output } else { FftPlace::Input };
    let real = RealAxis {
        machine,
        problem,
        halved: &halved,
    };
    let mut passes = match task {
        Task::Forward | Task::Inverse => at_least_one(problem, input, output),
        Task::Convolve => convolution(problem, input, output),
        Task::RealForward => [
            vec![real.forward(input, output)],
            complex(&halved, output, output),
        ]
        .concat(),
        Task::RealInverse => {
            let mut passes = complex(&halved, input, KEPT);
            let source = if passes.is_empty() { input } else { KEPT };
            passes.push(real.inverse(source, true));
            passes
        }
        Task::RealConvolve => match real.convolution(input) {
            Some(alone) if complex(&halved, KEPT, KEPT).is_empty() => vec![alone],
            _ => {
                let (there, back) = (real.forward(input, KEPT), real.inverse(KEPT, false));
                [vec![there], convolution(&halved, KEPT, KEPT), vec![back]].concat()
            }
        },
    };
    if let Some(first) = passes.first_mut() {
        // Where the direction is known, the input needs no sign.
        first.source.is_outermost =
            matches!(task, Task::Forward | Task::Inverse | Task::RealInverse);
    }
    if let Some(last) = passes.last_mut() {
        last.target.is_outermost = true;
    }
    passes
}

/// Without an axis, it is a copy.
fn along(problem: &Problem, axis: Option<usize>, source: FftPlace, target: FftPlace) -> Pass {
    let (batch, array) = (problem.shape[0], problem.array_len());
    let (len, inner) = axis.map_or((1, array), |axis| {
        (problem.shape[axis], problem.lines(axis).inner)
    });
    let address = Form {
        offset: 0,
        point: inner,
        dims: vec![1, len * inner, array],
    };
    Pass {
        len,
        counts: vec![inner, array / (len * inner), batch],
        source: Port::plain(source, address.clone()),
        target: Port::plain(target, address),
        twist: None,
        pairing: None,
        action: Action::Forward,
    }
}

fn complex(problem: &Problem, mut source: FftPlace, target: FftPlace) -> Vec<Pass> {
    let mut axes = problem.axes.clone();
    axes.retain(|&axis| problem.shape[axis] > 1);
    axes.sort_unstable_by(|a, b| b.cmp(a));
    let pass = |axis| {
        along(
            problem,
            Some(axis),
            std::mem::replace(&mut source, target),
            target,
        )
    };
    axes.into_iter().map(pass).collect()
}

fn at_least_one(problem: &Problem, source: FftPlace, target: FftPlace) -> Vec<Pass> {
    match complex(problem, source, target) {
        none if none.is_empty() => vec![along(problem, None, source, target)],
        passes => passes,
    }
}

/// One spectrum serves the whole batch.
fn spectrum(mut address: Form) -> Action {
    address.dims[2] = 0;
    let place = FftPlace::Spectrum;
    Action::Convolve(Operand { place, address })
}

fn convolution(problem: &Problem, source: FftPlace, target: FftPlace) -> Vec<Pass> {
    let mut passes = at_least_one(problem, source, target);
    let back = passes.iter().rev().skip(1).map(|pass| Pass {
        source: pass.target.clone(),
        action: Action::Inverse,
        ..pass.clone()
    });
    let back = Vec::from_iter(back);
    if let Some(turn) = passes.last_mut() {
        turn.action = spectrum(turn.source.operand.address.clone());
    }
    [passes, back].concat()
}

/// The last axis of a real transform.
struct RealAxis<'a> {
    machine: &'a Machine,
    problem: &'a Problem,
    halved: &'a Problem,
}

impl RealAxis<'_> {
    fn whole(&self, source: FftPlace, target: FftPlace) -> Pass {
        along(
            self.problem,
            self.problem.axes.last().copied(),
            source,
            target,
        )
    }

    fn half(&self, place: FftPlace) -> Port {
        along(self.halved, self.problem.axes.last().copied(), place, place).source
    }

    /// The pass that takes neighbouring real points as one complex point, if the rows allow that.
    fn paired(&self, source: FftPlace, target: FftPlace, is_convolution: bool) -> Option<Pass> {
        let mut pass = self.whole(source, target);
        let is_row = pass.counts[0] == 1 && pass.len.is_multiple_of(2);
        // A line and its partner have to be in one launch.
        let fits = (SHORTEST_PAIRED..self.machine.binding_points - 2).contains(&pass.len);
        if !(self.machine.pairs_reals && is_row && fits) {
            return None;
        }
        pass.len /= 2;
        pass.pairing = Some(Pairing { lines: 1 });
        for form in pass.forms_mut() {
            form.dims[1..].iter_mut().for_each(|step| *step /= 2);
        }
        let demand = Demand {
            is_convolution,
            ..Demand::of(&pass)
        };
        split::split(self.machine, demand).map(|_| pass)
    }

    fn forward(&self, source: FftPlace, target: FftPlace) -> Pass {
        let paired = self.paired(source, target, false);
        let mut pass = paired.unwrap_or_else(|| self.whole(source, target));
        pass.target = self.half(target);
        match pass.pairing {
            Some(_) => pass.target.has_nyquist = true,
            None => {
                pass.source.is_real = true;
                pass.target.cut_at(pass.len / 2 + 1);
            }
        }
        pass
    }

    /// An inverse is planned as a forward transform that `is_conjugated` at both ends.
    fn inverse(&self, source: FftPlace, is_conjugated: bool) -> Pass {
        let paired = self.paired(source, FftPlace::Output, false);
        let mut pass = paired.unwrap_or_else(|| self.whole(source, FftPlace::Output));
        pass.source = self.half(source);
        match pass.pairing {
            Some(_) => {
                pass.action = Action::Inverse;
                pass.source.has_nyquist = true;
                (pass.source.is_conjugate, pass.target.is_conjugate) =
                    (is_conjugated, is_conjugated);
            }
            None => {
                pass.target.is_real = true;
                pass.source.is_conjugate = !is_conjugated;
                pass.source.cut_at(pass.len).is_mirrored = true;
            }
        }
        pass
    }

    fn convolution(&self, source: FftPlace) -> Option<Pass> {
        let action = spectrum(self.half(FftPlace::Spectrum).operand.address);
        Some(Pass {
            action,
            ..self.paired(source, FftPlace::Output, true)?
        })
    }
}
