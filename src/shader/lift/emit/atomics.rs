//! Atomics. What the IR has no step for is a loop of exchanges.

use std::convert::Infallible;

use super::Emitter;
use super::addresses::{Request, Target};
use super::memory::Order;
use super::values::resize;
use crate::shader::ir::{Access, Atomic, Binary, Index, Memory, Statement, Type};
use crate::shader::lift::provenance::Touch;
use crate::shader::lift::refusal::Outcome;
use crate::shader::lift::syntax::{Modifiers, Scalar};
use crate::shader::lower::Number;

const OPERATIONS: [&str; 10] = [
    "add", "min", "max", "and", "or", "xor", "exch", "cas", "inc", "dec",
];

pub(super) fn binary(name: &str) -> Option<Binary> {
    Some(match name {
        "add" => Binary::Add,
        "min" => Binary::Min,
        "max" => Binary::Max,
        "and" => Binary::And,
        "or" => Binary::Or,
        "xor" => Binary::Xor,
        _ => return None,
    })
}

/// What an operation leaves in memory, in the low bits.
fn apply<'a>(name: &str, scalar: Scalar, old: Number<'a>, [b, c]: [Number<'a>; 2]) -> Number<'a> {
    let old = super::values::extend(old.read_as(b.ty), scalar.bits);
    match (name, binary(name)) {
        ("add", _) if scalar.is_half() => super::float::half_sum(scalar, old, b),
        (_, Some(op)) => old.binary(op, b),
        ("inc", _) => old.at_least(b).select(old.like(0), old + 1),
        ("dec", _) => (old.equals(0) | old.above(b)).select(b, old - 1),
        ("cas", _) => old.equals(b).select(c, old),
        _ => b,
    }
}

impl<'a> Emitter<'a> {
    /// Gives what was there before.
    pub(super) fn atomic_step(&self, op: Atomic, ty: Type, access: Access) -> Number<'a> {
        let (result, before) = self.code.result(ty);
        self.code.push(Statement::Atomic {
            result: Some(result),
            op,
            ty,
            access,
        });
        before
    }

    /// Replaces the bits at `access` with what `change` makes of them, and gives what they were.
    fn exchange_until_done(
        &self,
        access: &Access,
        ty: Type,
        change: impl Fn(Number<'a>) -> Number<'a>,
    ) -> Number<'a> {
        let (code, seen) = (self.code, self.code.cell(ty));
        if let Memory::Private(_) = access.memory {
            let (result, old) = code.result(ty);
            code.push(Statement::Load {
                results: vec![result],
                access: access.clone(),
            });
            code.push(Statement::Store {
                values: vec![change(old).operand],
                access: access.clone(),
            });
            return old;
        }
        code.write(seen, self.atomic_step(Atomic::Load, ty, access.clone()));
        code.forget(seen);
        let Ok(()) = code.block(|done| {
            code.repeat(|| {
                let old = code.read(seen);
                let op = Atomic::CompareExchange {
                    expected: old.operand,
                    value: change(old).operand,
                };
                let found = self.atomic_step(op, ty, access.clone());
                let is_done = found.equals(old);
                code.write(seen, found);
                code.when(is_done, || code.leave(done));
                Ok::<_, Infallible>(())
            })
        });
        code.read(seen)
    }

    /// The word that holds the 16 bits at `access`, and how far into it they are.
    fn enclosing_word(&self, access: &Access) -> (Access, Number<'a>) {
        let term = |it: &Index| {
            self.code
                .number(Type::U32, crate::shader::ir::Operand::Register(it.register))
                * i64::from(it.stride)
        };
        let byte = access
            .indices
            .iter()
            .fold(self.code.word(access.offset), |sum, it| sum + term(it));
        let mut word = self.word_at(access.memory, byte.constant().unwrap_or(0) as u32 & !3);
        word.indices
            .extend((byte >> 2).register().map(|register| Index {
                register,
                stride: 4,
            }));
        (word, (byte & 2) * 8)
    }

    fn update(
        &mut self,
        name: &str,
        scalar: Scalar,
        operands: [Number<'a>; 2],
        target: Target<'a>,
    ) -> Number<'a> {
        let (code, [b, c], access) = (self.code, operands, target.access);
        let ty = b.bits().ty;
        let step = match (name, binary(name)) {
            _ if scalar.bits < 32
                || scalar.is_pair
                || matches!(access.memory, Memory::Private(_)) =>
            {
                None
            }
            (_, Some(op)) => Some((Atomic::Update(op, b.operand), b.ty)),
            ("exch", _) => Some((Atomic::Exchange(b.operand), ty)),
            ("cas", _) => Some((
                Atomic::CompareExchange {
                    expected: b.operand,
                    value: c.operand,
                },
                ty,
            )),
            _ => None,
        };
        if let Some((op, ty)) = step {
            let (result, before) = code.result(ty);
            self.push_where(
                target.is_valid,
                Statement::Atomic {
                    result: Some(result),
                    op,
                    ty,
                    access,
                },
            );
            return before.bits();
        }
        let before = code.cell(ty);
        code.write(before, code.constant(ty, 0));
        code.when(target.is_valid, || {
            let found = if scalar.bits < 32 {
                let (word, shift) = self.enclosing_word(&access);
                let change = |old: Number<'a>| {
                    old ^ ((old >> shift ^ apply(name, scalar, old >> shift, operands)) & 0xffff)
                        << shift
                };
                self.exchange_until_done(&word, ty, change) >> shift
            } else {
                self.exchange_until_done(&access, ty, |old| {
                    apply(name, scalar, old, operands).bits()
                })
            };
            code.write(before, found);
        });
        code.read(before)
    }

    pub(super) fn atomic(&mut self, m: &mut Modifiers) -> Outcome<()> {
        let (order, name, _) = (Order::take(m), m.one_of(&OPERATIONS)?, m.take("noftz"));
        let scalar =
            m.scalar(|it| it.bits >= 16 && (it.is_integer() || it.is_float() && name == "add"))?;
        m.finish()?;
        let (instruction, line) = (m.instruction, m.instruction.line);
        let touch = Touch::of(instruction).ok_or_else(|| instruction.damaged("has no address"))?;
        let operands = match (name == "cas", instruction.sources()) {
            (false, [_, b]) => [b, b],
            (true, [_, b, c]) => [b, c],
            _ => return Err(instruction.damaged("has the wrong number of operands")),
        };
        let operands = [
            self.read(operands[0], scalar, line)?,
            self.read(operands[1], scalar, line)?,
        ];
        let ty = operands[0].bits().ty;
        let update = |this: &mut Self, target, _: &Request| {
            vec![this.update(name, scalar, operands, target)]
        };
        let before = self.in_order(order, |this| this.reach(&touch, line, (1, ty), &update))?;
        match instruction.result() {
            Some(_) => self.give(m, scalar, resize(before[0], ty)),
            None => Ok(()),
        }
    }
}
