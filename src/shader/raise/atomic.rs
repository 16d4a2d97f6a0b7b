//! Atomics, and stores to a part of a cell. What the cell's type has no instruction for is a loop of exchanges.

use naga::{AtomicFunction, Expression, PredeclaredType, Statement, TypeInner};

use super::cells::Cell;
use super::memory::Location;
use super::{Value, Writer, scalar};
use crate::shader::ir::{Access, Atomic, Binary, Compare, Register, Type};

/// The instruction that does `op` to a `ty` in a cell of the same size, if there is one.
fn instruction(op: Binary, ty: Type, cell: Type) -> Option<AtomicFunction> {
    let is_alike = match op {
        Binary::Min | Binary::Max => ty == cell,
        _ => ty.is_float() == cell.is_float(),
    };
    is_alike.then_some(match op {
        Binary::Min => AtomicFunction::Min,
        Binary::Max => AtomicFunction::Max,
        Binary::And => AtomicFunction::And,
        Binary::Or => AtomicFunction::InclusiveOr,
        Binary::Xor => AtomicFunction::ExclusiveOr,
        _ => AtomicFunction::Add,
    })
}

impl Writer<'_> {
    pub(super) fn atomic(
        &mut self,
        result: Option<Register>,
        op: Atomic,
        ty: Type,
        access: &Access,
    ) {
        let (bytes, width) = (access.scalar_bytes.into(), ty.width());
        let at = self.locate(access, bytes);
        let whole = match at.cell(0) {
            Cell::Atomic(cell) if cell.bits() == 8 * bytes => Some(cell),
            _ => None,
        };
        let before = match op {
            Atomic::Load => return result.into_iter().for_each(|it| self.load(&[it], access)),
            Atomic::Store(value) => return self.store(&[value], access),
            Atomic::Exchange(value) => {
                let value = self.operand(value, width);
                match whole {
                    Some(cell) => {
                        self.update(&at, cell, AtomicFunction::Exchange { compare: None }, value)
                    }
                    None => self.modify(&at, bytes, |_, _| value),
                }
            }
            Atomic::Update(op, value) => {
                let value = self.operand(value, width);
                match whole.and_then(|cell| Some((cell, instruction(op, ty, cell)?))) {
                    Some((cell, function)) => self.update(&at, cell, function, value),
                    None => self.modify(&at, bytes, |this, old| this.binary(op, ty, old, value)),
                }
            }
            // naga's own may fail spuriously.
            Atomic::CompareExchange { expected, value } => {
                let [expected, value] = [expected, value].map(|it| self.operand(it, width));
                self.modify(&at, bytes, |this, old| {
                    let is_expected = this.compare(Compare::Equal, width.unsigned(), old, expected);
                    this.code.select(is_expected, value, old)
                })
            }
        };
        if let Some(result) = result {
            self.write(result, before);
        }
    }

    fn update(&mut self, at: &Location, cell: Type, fun: AtomicFunction, value: Value) -> Value {
        let (pointer, value) = (self.cell(at, 0), self.typed(cell, value));
        let (ty, comparison) = (self.add_type(TypeInner::Scalar(scalar(cell))), false);
        let before = self
            .code
            .declare(Expression::AtomicResult { ty, comparison });
        let result = Some(before);
        self.code.push(Statement::Atomic {
            pointer,
            fun,
            value,
            result,
        });
        self.bits(cell, before)
    }

    /// Replaces `bytes` bytes of a cell with what `change` makes of them, and gives what they were.
    pub(super) fn modify(
        &mut self,
        at: &Location,
        bytes: u32,
        change: impl FnOnce(&mut Self, Value) -> Value,
    ) -> Value {
        let first = self.load_cell(at, 0);
        let Cell::Atomic(cell) = at.cell(0) else {
            // No other thread can see this memory.
            let (before, new) = self.change_field(at, first, bytes, change);
            let pointer = self.cell(at, 0);
            self.code.store(pointer, new);
            return before;
        };
        let seen = self.variable("seen", cell.width());
        self.code.store(seen, first);
        self.repeat(|this| {
            let old = this.code.load(seen);
            let (_, new) = this.change_field(at, old, bytes, change);
            let is_done = this.compare(Compare::Equal, cell.width().unsigned(), old, new);
            this.break_if(is_done);

            let (pointer, [old, value]) =
                (this.cell(at, 0), [old, new].map(|it| this.typed(cell, it)));
            let ty = PredeclaredType::AtomicCompareExchangeWeakResult(scalar(cell));
            let (ty, comparison) = (this.module.generate_predeclared_type(ty), true);
            let outcome = this
                .code
                .declare(Expression::AtomicResult { ty, comparison });
            let (fun, result) = (
                AtomicFunction::Exchange { compare: Some(old) },
                Some(outcome),
            );
            this.code.push(Statement::Atomic {
                pointer,
                fun,
                value,
                result,
            });
            let [found, exchanged] = [0, 1].map(|member| this.code.element(outcome, member));
            let found = this.bits(cell, found);
            this.code.store(seen, found);
            this.break_if(exchanged);
        });
        let old = self.code.load(seen);
        self.change_field(at, old, bytes, |_, before| before).0
    }

    /// The field of `old`, a whole cell, and the cell with that field changed.
    fn change_field(
        &mut self,
        at: &Location,
        old: Value,
        bytes: u32,
        change: impl FnOnce(&mut Self, Value) -> Value,
    ) -> (Value, Value) {
        let ty = match at.cell(0).bytes() {
            cell if cell == bytes => return (old, change(self, old)),
            8 => Type::U64,
            _ => Type::U32,
        };
        let (offset, mask) = (self.bit_offset(at), self.word(u32::MAX >> (32 - 8 * bytes)));
        let shifted = self.binary(Binary::ShiftRight, ty, old, offset);
        let low = self.convert(ty, Type::U32, shifted);
        let before = self.binary(Binary::And, Type::U32, low, mask);

        let after = change(self, before);
        let flips = self.binary(Binary::Xor, Type::U32, before, after);
        let flips = self.binary(Binary::And, Type::U32, flips, mask);
        let flips = self.convert(Type::U32, ty, flips);
        let flips = self.binary(Binary::ShiftLeft, ty, flips, offset);
        (before, self.binary(Binary::Xor, ty, old, flips))
    }
}
