//! The ranges of the registers that a counted loop steps, which spare its accesses to shared memory their checks.

use super::known::Range;
use super::{Emitter, Home};
use crate::shader::ir::Type;
use crate::shader::lift::graph::Exit;
use crate::shader::lift::registers::Position;
use crate::shader::lift::syntax::{Instruction, Kind, Operand, Reg, Scalar};
use crate::shader::lower::{Cell, Number};

/// The most variables of one loop that are looked at.
const MAX_COUNTERS: usize = 256;

/// A variable to which a loop adds a constant, at most once in a round.
struct Counter {
    register: Reg,
    cell: Cell,
    /// The register that has the sum first, and where it gets it.
    sum: (Reg, Position),
    step: i128,
    start: Range,
    bits: u32,
}

impl<'a> Emitter<'a> {
    fn at(&self, position: Position) -> &'a Instruction<'a> {
        &self.kernel.body.instructions[position.instruction]
    }

    /// The value of an operand that is computed before the loop, and that the loop does not change.
    fn invariant(
        &mut self,
        header: usize,
        operand: &Operand,
        scalar: Scalar,
    ) -> Option<Number<'a>> {
        if let Operand::Register(register) = *operand {
            let usage = Some(&self.kernel.registers.usages[register]).filter(|it| it.is_value)?;
            let block = usage.writes[0].block;
            (block != header && self.kernel.graph.dominates(block, header)).then_some(())?;
        }
        self.read(operand, scalar, 0).ok()
    }

    fn counter(&mut self, header: usize, register: Reg) -> Option<Counter> {
        let (graph, usages) = (&self.kernel.graph, &self.kernel.registers.usages);
        let (Home::Cell(cell), bits) = (
            self.homes[register],
            self.kernel.body.registers[register].bits,
        ) else {
            return None;
        };
        let writes = Some(&usages[register].writes).filter(|it| it.len() <= 8 && bits >= 32)?;
        let mut inside = writes
            .iter()
            .filter(|it| graph.is_in_loop(it.block, header));
        let (&write, None) = (inside.next()?, inside.next()) else {
            return None;
        };
        let is_plain = |at: Position| {
            let (it, scalar) = (self.at(at), self.at(at).scalar());
            graph.blocks[at.block].in_loop == Some(header)
                && it.guard.is_none()
                && it.words().count() == 1
                && scalar.is_some_and(|it| it.is_integer() && it.bits == bits)
                && matches!(it.result(), Some(Operand::Register(to)) if self.kernel.body.registers[*to].bits == bits)
        };
        let sum = match (self.at(write).name(), self.at(write).sources()) {
            ("mov", &[Operand::Register(from)]) if usages[from].is_value => {
                (from, usages[from].writes[0])
            }
            _ => (register, write),
        };
        let add = Some(self.at(sum.1))
            .filter(|it| it.name() == "add" && is_plain(write) && is_plain(sum.1))?;
        let [own, step] = match add.sources() {
            [a, b] if *a == Operand::Register(register) => [a, b],
            [a, b] => [b, a],
            _ => return None,
        };
        (*own == Operand::Register(register)).then_some(())?;
        let step = self.invariant(header, step, Scalar::new(Kind::Signed, bits))?;
        Some(Counter {
            register,
            cell,
            sum,
            step: step.ty.integer(step.constant()?),
            start: self.known.of(self.code.read(cell)).range,
            bits,
        })
    }

    /// The most times that the loop goes back, the counter that decides it, and that counter's range.
    fn count_rounds(&mut self, header: usize, counters: &[Counter]) -> Option<(i128, Reg, Range)> {
        let (graph, usages) = (&self.kernel.graph, &self.kernel.registers.usages);
        let &[latch] = graph.latches(header) else {
            return None;
        };
        let Exit::Branch(predicate, targets) = graph.blocks[latch].exit else {
            return None;
        };
        let position = Some(&usages[predicate]).filter(|it| it.is_value)?.writes[0];
        let test =
            Some(self.at(position)).filter(|it| it.name() == "setp" && it.words().count() == 2)?;
        let &[Operand::Register(_), Operand::Register(tested), ref bound] = &test.operands[..]
        else {
            return None;
        };
        let counter = counters
            .iter()
            .find(|it| it.sum.0 == tested && it.sum.1.precedes(position, graph))?;
        let scalar = test
            .scalar()
            .filter(|it| it.is_integer() && it.bits == counter.bits)?;
        let bound = self.invariant(header, bound, scalar)?;
        let (ty, step): (Type, _) = (bound.ty, counter.step);
        let (bound, start) = (self.known.range(bound), counter.start.read_as(ty));
        let last = match (test.words().next()?, targets[0] == Some(header)) {
            ("ne", true) | ("eq", false)
                if start.least == start.most && bound.least == bound.most && step != 0 =>
            {
                let distance =
                    ((bound.least - start.least) * step.signum()).rem_euclid(1 << counter.bits);
                let back = Some(distance / step.abs() - 1)
                    .filter(|&it| it >= 0 && distance % step == 0)?;
                return Some((back, counter.register, counter.after(back)));
            }
            ("lt", true) | ("ge", false) => bound.most - 1,
            ("le", true) | ("gt", false) => bound.most,
            _ => return None,
        };
        let most = start.most.max(last);
        let cannot_wrap = step > 0 && most + step <= ty.range().1;
        cannot_wrap.then(|| {
            (
                (last - start.least).max(0) / step,
                counter.register,
                Range::new(start.least, most),
            )
        })
    }

    /// The range of each counter as a round of the loop starts. Call it just before the loop.
    pub(super) fn bound_counters(&mut self, header: usize) -> Vec<(Cell, Range)> {
        let written = self.kernel.registers.written_in_loop[header]
            .iter()
            .take(MAX_COUNTERS);
        let counters = Vec::from_iter(written.filter_map(|&it| self.counter(header, it)));
        let Some((back, decisive, range)) = self
            .count_rounds(header, &counters)
            .filter(|it| it.0 < 1 << 32)
        else {
            return Vec::new();
        };
        let bound = |it: &Counter| {
            (
                it.cell,
                if it.register == decisive {
                    range
                } else {
                    it.after(back)
                },
            )
        };
        counters.iter().map(bound).collect()
    }
}

impl Counter {
    /// Its range over up to `steps` steps.
    fn after(&self, steps: i128) -> Range {
        let moved = self.step * steps;
        Range::new(
            self.start.least + moved.min(0),
            self.start.most + moved.max(0),
        )
    }
}
