//! Barriers, and the operations of a warp of 32 lanes.

use std::convert::Infallible;

use super::Emitter;
use super::atomics::binary;
use crate::shader::ir::{Atomic, Binary, Lane, Scope, Statement, Subgroup, Type, Unary};
use crate::shader::lift::refusal::Outcome;
use crate::shader::lift::syntax::{Modifiers, Scalar};
use crate::shader::lower::Number;

const WARP: i64 = 32;

fn lowest_bit(mask: Number) -> Number {
    mask.unary(Unary::ReverseBits).unary(Unary::LeadingZeros)
}

impl<'a> Emitter<'a> {
    fn subgroup(&self, ty: Type, op: Subgroup) -> Number<'a> {
        let (result, value) = self.code.result(ty);
        self.code.push(Statement::Subgroup { result, op });
        value
    }

    fn ballot(&self, condition: Number) -> Number<'a> {
        self.subgroup(
            Type::U32,
            Subgroup::Ballot {
                condition: condition.operand,
                word: 0,
            },
        )
    }

    fn active(&self) -> Number<'a> {
        self.ballot(self.code.constant(Type::Bool, 1))
    }

    fn in_lane(&self, value: Number, lane: Lane) -> Number<'a> {
        self.subgroup(
            value.ty,
            Subgroup::Shuffle {
                value: value.operand,
                lane,
            },
        )
    }

    fn wait(&self, scope: Scope) {
        self.code.push(Statement::Barrier {
            scope,
            line: self.place,
        });
    }

    pub(super) fn barrier(&mut self, m: &mut Modifiers) -> Outcome<()> {
        let (instruction, code, line) = (m.instruction, self.code, m.instruction.line);
        m.ignore(|it| matches!(it, "cta" | "aligned"));
        let (is_warp, mut sources) = (m.take("warp"), instruction.sources());
        let partial = || instruction.unsupported("barriers for part of a block");
        let kind = m.one_of(&["sync", "red", "arrive"])?;
        if is_warp && kind == "sync" {
            self.wait(Scope::Subgroup);
            return m.operands::<1>().map(drop);
        }
        let vote = if kind == "red" {
            sources.split_off_last()
        } else {
            None
        };
        let threads = self
            .kernel
            .workgroup_size
            .iter()
            .product::<u32>()
            .next_multiple_of(32);
        match sources {
            _ if kind == "arrive" || is_warp => return Err(partial()),
            [_] => {}
            [_, count]
                if self.read(count, Scalar::U32, line)?.constant() == Some(threads.into()) => {}
            [_, _] => return Err(partial()),
            _ => return Err(instruction.damaged("has the wrong number of operands")),
        }

        let scope = Scope::Workgroup {
            workgroup: true,
            storage: self.kernel.allocations.has_shared_buffer(),
        };
        let Some(vote) = vote else {
            self.wait(scope);
            return Ok(());
        };
        let op = m.one_of(&["popc", "and", "or"])?;
        let scalar = m.scalar(|it| {
            it == if op == "popc" {
                Scalar::U32
            } else {
                Scalar::PREDICATE
            }
        })?;
        let (vote, tally) = (self.read(vote, Scalar::PREDICATE, line)?, self.tally());
        let step = |op, has_result: bool| {
            let (result, before) = code.result(Type::U32);
            let (result, access) = (has_result.then_some(result), self.word_at(tally, 0));
            code.push(Statement::Atomic {
                result,
                op,
                ty: Type::U32,
                access,
            });
            self.wait(scope);
            before
        };
        step(Atomic::Store(code.word(0).operand), false);
        let counted = if op == "and" { !vote } else { vote }.convert(Type::U32);
        step(Atomic::Update(Binary::Add, counted.operand), false);
        let count = step(Atomic::Load, true);
        let result = match op {
            "popc" => count,
            "and" => count.equals(0),
            _ => count.differs(0),
        };
        self.give(m, scalar, result)
    }

    pub(super) fn shuffle(&mut self, m: &mut Modifiers) -> Outcome<()> {
        let (has_mask, mode) = (m.take("sync"), m.one_of(&["up", "down", "bfly", "idx"])?);
        let scalar = m.scalar(|it| it.bits == 32 && it.is_integer())?;
        let [value, b, c] = match has_mask {
            true => self.sources(m, Scalar::U32).map(|[a, b, c, _]| [a, b, c])?,
            false => self.sources(m, Scalar::U32)?,
        };
        let (lane, b, segment) = (self.lane(), b & 31, c >> 8 & 31);
        let first = lane & segment;
        let bound = first | c & 31 & !segment;
        let (source, whole_warp) = match mode {
            "up" => (lane - b, Lane::Up(b.operand)),
            "down" => (lane + b, Lane::Down(b.operand)),
            "bfly" => (lane ^ b, Lane::Xor(b.operand)),
            _ => (first | b & !segment, Lane::At(b.operand)),
        };
        let exists = match mode {
            "up" => source.read_as(Type::I32).at_least(bound.read_as(Type::I32)),
            _ => source.at_most(bound),
        };
        let from = match c.constant() == Some(if mode == "up" { 0 } else { 31 }) {
            true => whole_warp,
            false => Lane::At(exists.select(source, lane).operand),
        };
        self.give_both(m, scalar, self.in_lane(value, from), exists)
    }

    /// `vote`, `activemask` and `elect`.
    pub(super) fn vote(&mut self, m: &mut Modifiers) -> Outcome<()> {
        let has_mask = m.take("sync");
        match m.instruction.name() {
            "activemask" => {
                let (scalar, []) = (m.scalar(|it| it.bits == 32)?, self.sources(m, Scalar::U32)?);
                return self.give(m, scalar, self.active());
            }
            "elect" => {
                let [mask] = self.sources(m, Scalar::U32)?;
                let first = lowest_bit(mask & self.active());
                return self.give_both(m, Scalar::U32, first, first.equals(self.lane()));
            }
            _ => {}
        }
        let mode = m.one_of(&["ballot", "all", "any", "uni"])?;
        let scalar = m.scalar(|it| it.bits == if mode == "ballot" { 32 } else { 1 })?;
        let [vote, mask] = match has_mask {
            true => self.sources_as(m, [Scalar::PREDICATE, Scalar::U32])?,
            false => [
                self.sources::<1>(m, Scalar::PREDICATE)?[0],
                self.code.word(u32::MAX),
            ],
        };
        let none = |vote| (self.ballot(vote) & mask).equals(0);
        let result = match mode {
            "ballot" => self.ballot(vote) & mask,
            "all" => none(!vote),
            "any" => !none(vote),
            _ => none(vote) | none(!vote),
        };
        self.give(m, scalar, result)
    }

    /// Folds `value` of each lane in `mask` into `start`. `combine` also takes that lane's bit.
    fn fold_lanes(
        &self,
        value: Number<'a>,
        mask: Number<'a>,
        start: Number<'a>,
        combine: impl Fn(Number<'a>, Number<'a>, Number<'a>) -> Number<'a>,
    ) -> Number<'a> {
        let (code, members) = (self.code, mask & self.active());
        let [counter, total] = [code.word(0), start].map(|first| {
            let cell = code.cell(first.ty);
            code.write(cell, first);
            code.forget(cell);
            cell
        });
        let Ok(()) = code.block(|done| {
            code.repeat(|| {
                let (lane, so_far) = (code.read(counter), code.read(total));
                let (other, bit) = (
                    self.in_lane(value, Lane::At(lane.operand)),
                    code.word(1) << lane,
                );
                code.write(
                    total,
                    (members & bit)
                        .differs(0)
                        .select(combine(so_far, other, bit), so_far),
                );
                code.write(counter, lane + 1);
                code.when((lane + 1).equals(WARP), || code.leave(done));
                Ok::<_, Infallible>(())
            })
        });
        code.read(total)
    }

    /// `match` and `redux`.
    pub(super) fn across_warp(&mut self, m: &mut Modifiers) -> Outcome<()> {
        m.one_of(&["sync"])?;
        let scalar = m.scalar(|it| it.is_integer() && it.bits >= 32)?;
        let ([value, mask], zero) = (
            self.sources_as(m, [scalar, Scalar::U32])?,
            self.code.word(0),
        );
        if m.instruction.name() == "redux" {
            let op = m.take_with(binary).ok_or_else(|| m.unknown())?;
            let start = if matches!(op, Binary::Add | Binary::Xor) {
                value.like(0)
            } else {
                value
            };
            let total = self.fold_lanes(value, mask, start, |all, other, _| all.binary(op, other));
            return self.give(m, scalar, total);
        }
        if m.one_of(&["any", "all"])? == "any" {
            let alike = self.fold_lanes(value, mask, zero, |all, other, bit| {
                other.equals(value).select(all | bit, all)
            });
            return self.give(m, Scalar::U32, alike);
        }
        let members = mask & self.active();
        let first = self.in_lane(value, Lane::At(lowest_bit(members).operand));
        let agree = (self.ballot(first.differs(value)) & mask).equals(0);
        self.give_both(m, Scalar::U32, agree.select(members, zero), agree)
    }
}
