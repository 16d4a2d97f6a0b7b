//! Finds where the lanes of a subgroup may part. Everywhere else they need no vote to know who is active.

use crate::shader::ir::{
    Input, Kernel, Lane, Memory, Operand, Operation, Span, Statement, Subgroup,
};
use crate::shader::{Slot, SlotKind};

/// Each walk follows values once more round every loop. After this many, all are taken to vary.
const MAX_WALKS: usize = 32;

pub(super) struct Uniformity {
    /// For each register, whether it may differ between the lanes of a subgroup.
    varies: Vec<bool>,
    /// For each block, whether some lanes may leave it before others.
    frays: Vec<bool>,
    changed: bool,
}

impl Uniformity {
    pub fn of(kernel: &Kernel, slots: &[Slot]) -> Self {
        let all = |value| Self {
            varies: vec![value; kernel.registers.len()],
            frays: vec![value; kernel.labels as usize],
            changed: false,
        };
        let mut found = all(false);
        for _ in 0..MAX_WALKS {
            found.walk(&kernel.body, slots, false);
            if !std::mem::take(&mut found.changed) {
                return found;
            }
        }
        all(true)
    }

    /// Whether lanes that reach `statement` together may part inside it.
    pub fn parts_at(&self, statement: &Statement) -> bool {
        match statement {
            Statement::If { condition, .. } => self.operand_varies(*condition),
            Statement::Block { label, .. } => self.frays[label.0 as usize],
            _ => false,
        }
    }

    fn operand_varies(&self, operand: Operand) -> bool {
        matches!(operand, Operand::Register(register) if self.varies[register.index()])
    }

    fn walk(&mut self, body: &[Statement], slots: &[Slot], parted: bool) {
        for statement in body {
            if parted || self.result_varies(statement, slots) {
                for register in statement.writes() {
                    self.changed |= !std::mem::replace(&mut self.varies[register.index()], true);
                }
            }
            if let (Statement::Break(label), true) = (statement, parted) {
                self.changed |= !std::mem::replace(&mut self.frays[label.0 as usize], true);
            }
            for nested in statement.bodies() {
                self.walk(nested, slots, parted || self.parts_at(statement));
            }
        }
    }

    fn result_varies(&self, statement: &Statement, slots: &[Slot]) -> bool {
        let mut operand_varies = false;
        statement.reads(|register| operand_varies |= self.varies[register.index()]);
        match statement {
            Statement::Assign { operation, .. } => match operation {
                Operation::Input(input) => matches!(input, Input::LocalId(_) | Input::Lane),
                _ => operand_varies,
            },
            // Memory that can be written may change between two lanes' loads.
            Statement::Load { access, .. } => match access.memory {
                Memory::Slot(at) => {
                    operand_varies || slots[at].kind == SlotKind::Storage { writable: true }
                }
                Memory::Table(_) => operand_varies,
                Memory::Workgroup(_) | Memory::Private(_) => true,
            },
            Statement::Subgroup { op, .. } => match *op {
                Subgroup::Ballot { .. } => false,
                Subgroup::Combine { span, .. } => span != Span::All,
                Subgroup::Shuffle { lane, .. } => lane != Lane::First,
            },
            _ => true,
        }
    }
}
