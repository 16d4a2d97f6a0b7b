//! What each statement reads, writes and holds.

use super::{Access, Atomic, Lane, Operand, Operation, Register, Statement, Subgroup};

/// Calls `visit` on every statement of `body`, outer ones first.
pub(crate) fn walk(body: &[Statement], visit: &mut impl FnMut(&Statement)) {
    for statement in body {
        visit(statement);
        for nested in statement.bodies() {
            walk(nested, visit);
        }
    }
}

/// One list of operands, for both a shared and a mutable borrow.
macro_rules! for_each_read {
    ($statement:expr, $visit:ident, $($borrow:tt)+) => {{
        let mut operand = |operand: $($borrow)+ Operand| {
            if let Operand::Register(register) = operand {
                $visit(register);
            }
        };
        let access: Option<$($borrow)+ Access> = match $statement {
            Statement::Assign { operation, .. } => {
                match operation {
                    Operation::Input(_) => {}
                    Operation::Copy(a)
                    | Operation::Unary(_, _, a)
                    | Operation::Convert { value: a, .. } => operand(a),
                    Operation::Binary(_, _, a, b) | Operation::Compare(_, _, a, b) => {
                        [a, b].into_iter().for_each(operand)
                    }
                    Operation::MultiplyAdd(_, _, [a, b, c])
                    | Operation::Select { condition: a, accept: b, reject: c } => {
                        [a, b, c].into_iter().for_each(operand)
                    }
                }
                None
            }
            Statement::Load { access, .. } => Some(access),
            Statement::Store { values, access } => {
                values.into_iter().for_each(operand);
                Some(access)
            }
            Statement::Atomic { op, access, .. } => {
                match op {
                    Atomic::Load => {}
                    Atomic::Store(a) | Atomic::Exchange(a) | Atomic::Update(_, a) => operand(a),
                    Atomic::CompareExchange { expected, value } => {
                        [expected, value].into_iter().for_each(operand)
                    }
                }
                Some(access)
            }
            Statement::Subgroup { op, .. } => {
                match op {
                    Subgroup::Ballot { condition: a, .. }
                    | Subgroup::Combine { value: a, .. }
                    | Subgroup::Shuffle { value: a, lane: Lane::First } => operand(a),
                    Subgroup::Shuffle {
                        value,
                        lane: Lane::At(a) | Lane::Xor(a) | Lane::Up(a) | Lane::Down(a),
                    } => [value, a].into_iter().for_each(operand),
                }
                None
            }
            Statement::If { condition, .. } => {
                operand(condition);
                None
            }
            Statement::Barrier { .. }
            | Statement::Block { .. }
            | Statement::Loop(_)
            | Statement::Break(_) => None,
        };
        if let Some(Access { indices, .. }) = access {
            for index in indices {
                $visit($($borrow)+ index.register);
            }
        }
    }};
}

impl super::Kernel {
    /// Whether it has a subgroup's operation or barrier.
    pub fn uses_subgroups(&self) -> bool {
        let mut found = false;
        walk(&self.body, &mut |it| {
            found |= matches!(
                it,
                Statement::Subgroup { .. }
                    | Statement::Barrier {
                        scope: super::Scope::Subgroup,
                        ..
                    }
            );
        });
        found
    }

    #[cfg(feature = "wgpu")]
    pub fn computes_with(&self, float: super::Type) -> bool {
        let mut found = false;
        walk(&self.body, &mut |statement| {
            found |= matches!(*statement, Statement::Atomic { ty, .. } | Statement::Assign {
                operation: Operation::Unary(_, ty, _) | Operation::Binary(_, ty, ..) | Operation::MultiplyAdd(_, ty, _),
                ..
            } if ty == float);
        });
        found
    }
}

impl Statement {
    /// Visits the registers that the statement itself reads, not those of statements inside it.
    pub fn reads(&self, mut visit: impl FnMut(Register)) {
        let mut visit = |register: &Register| visit(*register);
        for_each_read!(self, visit, &)
    }

    pub(super) fn reads_mut(&mut self, mut visit: impl FnMut(&mut Register)) {
        for_each_read!(self, visit, &mut)
    }

    pub fn writes(&self) -> &[Register] {
        match self {
            Self::Assign { result, .. } | Self::Subgroup { result, .. } => {
                std::slice::from_ref(result)
            }
            Self::Load { results, .. } => results,
            Self::Atomic { result, .. } => result.as_slice(),
            _ => &[],
        }
    }

    pub(super) fn writes_mut(&mut self) -> &mut [Register] {
        match self {
            Self::Assign { result, .. } | Self::Subgroup { result, .. } => {
                std::slice::from_mut(result)
            }
            Self::Load { results, .. } => results,
            Self::Atomic { result, .. } => result.as_mut_slice(),
            _ => &mut [],
        }
    }

    /// The lists of statements directly inside this one.
    pub fn bodies(&self) -> impl Iterator<Item = &Vec<Statement>> {
        let bodies = match self {
            Self::If { accept, reject, .. } => [Some(accept), Some(reject)],
            Self::Block { body, .. } | Self::Loop(body) => [Some(body), None],
            _ => [None, None],
        };
        bodies.into_iter().flatten()
    }

    pub(super) fn bodies_mut(&mut self) -> impl Iterator<Item = &mut Vec<Statement>> {
        let bodies = match self {
            Self::If { accept, reject, .. } => [Some(accept), Some(reject)],
            Self::Block { body, .. } | Self::Loop(body) => [Some(body), None],
            _ => [None, None],
        };
        bodies.into_iter().flatten()
    }
}
