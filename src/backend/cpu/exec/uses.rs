//! Which registers a statement reads and writes.

use crate::shader::ir::{Atomic, Lane, Operand, Operation, Register, Statement, Subgroup};

pub(super) fn writes(statement: &Statement) -> &[Register] {
    match statement {
        Statement::Assign { result, .. } | Statement::Subgroup { result, .. } => {
            std::slice::from_ref(result)
        }
        Statement::Load { results, .. } => results,
        Statement::Atomic { result, .. } => result.as_slice(),
        _ => &[],
    }
}

pub(super) fn reads(statement: &Statement, mut visit: impl FnMut(Register)) {
    if let Statement::Load { access, .. }
    | Statement::Store { access, .. }
    | Statement::Atomic { access, .. } = statement
    {
        access
            .indices
            .iter()
            .for_each(|index| visit(index.register));
    }
    let operands: &[Operand] = match *statement {
        Statement::Assign { operation, .. } => match operation {
            Operation::Input(_) => &[],
            Operation::Copy(a)
            | Operation::Unary(_, _, a)
            | Operation::Convert { value: a, .. } => &[a],
            Operation::Binary(_, _, a, b) | Operation::Compare(_, _, a, b) => &[a, b],
            Operation::MultiplyAdd(_, _, [a, b, c]) => &[a, b, c],
            Operation::Select {
                condition,
                accept,
                reject,
            } => &[condition, accept, reject],
        },
        Statement::Store { ref values, .. } => values,
        Statement::Atomic { op, .. } => match op {
            Atomic::Load => &[],
            Atomic::Store(a) | Atomic::Exchange(a) | Atomic::Update(_, a) => &[a],
            Atomic::CompareExchange { expected, value } => &[expected, value],
        },
        Statement::Subgroup { op, .. } => match op {
            Subgroup::Ballot { condition: a, .. } | Subgroup::Combine { value: a, .. } => &[a],
            Subgroup::Shuffle { value, lane } => match lane {
                Lane::First => &[value],
                Lane::At(a) | Lane::Xor(a) | Lane::Up(a) | Lane::Down(a) => &[value, a],
            },
        },
        _ => &[],
    };
    for &operand in operands {
        if let Operand::Register(register) = operand {
            visit(register);
        }
    }
}
