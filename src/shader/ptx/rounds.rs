//! A grid whose size is in device memory. CUDA has no indirect launch, so the host launches a row of
//! blocks, and each takes every so many of the workgroups, one in each round.

use super::{Printer, Term, emit};
use crate::shader::ir::{
    Input, Kernel, Label, Memory, Operand, Operation, Register, Scope, Statement, Width,
};
use crate::shader::{Slot, SlotKind};

/// Each walk follows values once more round every loop. After this many, a barrier is taken to be skipped.
const MAX_WALKS: usize = 32;

impl Printer<'_> {
    /// Prints the kernel for each of this block's workgroups, whose counts are in the slot `counts`.
    /// Returns whether there may be fewer blocks than workgroups.
    pub(super) fn rounds(&mut self, counts: usize) -> bool {
        let [index, total, width, height, depth, x, y, z] =
            [(); 8].map(|()| self.temporary(Width::Bits32));
        let test = self.temporary(Width::Bool);
        let (again, located) = (self.new_label(), self.new_label());
        for (offset, count) in [(0, width), (4, height), (8, depth)] {
            emit!(self, "ld.global.nc.u32 {count}, [%slot{counts}+{offset}]");
        }
        // There are fewer than 2^31 workgroups, and as few blocks, so nothing here wraps.
        emit!(self, "mul.lo.u32 {total}, {width}, {height}");
        emit!(self, "mul.lo.u32 {total}, {total}, {depth}");
        emit!(self, "mov.u32 {index}, %ctaid.x");
        self.return_from(index, total, test);

        self.place(again);
        emit!(self, "mov.u32 {x}, {index}");
        emit!(self, "mov.u32 {y}, 0");
        emit!(self, "mov.u32 {z}, 0");
        emit!(self, "setp.lt.u32 {test}, {index}, {width}");
        emit!(self, "@{test} bra {located}");
        emit!(self, "rem.u32 {x}, {index}, {width}");
        emit!(self, "div.u32 {y}, {index}, {width}");
        emit!(self, "div.u32 {z}, {y}, {height}");
        emit!(self, "rem.u32 {y}, {y}, {height}");
        self.place(located);
        self.workgroup_id = Some([x, y, z]);
        self.workgroup();

        // A barrier does not wait for a thread that has ended. It would wait for one that went on to
        // the next round, perhaps for ever. Built-in kernels are tested with the sanitiser.
        let is_audited = self.program.options.is_audited();
        if !is_audited && Parting::may_skip_barrier(self.kernel, &self.program.slots) {
            return false;
        }
        emit!(self, "mov.u32 {x}, %nctaid.x");
        emit!(self, "add.u32 {index}, {index}, {x}");
        self.return_from(index, total, test);
        if !self.kernel.workgroup.is_empty() {
            emit!(self, "bar.sync 0");
        }
        emit!(self, "bra {again}");
        true
    }

    fn return_from(&mut self, index: Term, end: Term, test: Term) {
        emit!(self, "setp.ge.u32 {test}, {index}, {end}");
        emit!(self, "@{test} ret");
    }
}

/// Finds where the threads of a workgroup may be apart.
pub(in crate::shader) struct Parting<'a> {
    slots: &'a [Slot],
    /// For each register, whether it may differ between the threads.
    varies: Vec<bool>,
    /// For each block, whether some threads may leave it before others.
    frays: Vec<bool>,
    /// The blocks around the current statement.
    open: Vec<Label>,
    /// Those of them that some threads may have left already.
    left: Vec<Label>,
    changed: bool,
    skips_barrier: bool,
}

impl<'a> Parting<'a> {
    pub fn may_skip_barrier(kernel: &Kernel, slots: &'a [Slot]) -> bool {
        let mut parting = Self {
            slots,
            varies: vec![false; kernel.registers.len()],
            frays: vec![false; kernel.labels as usize],
            open: Vec::new(),
            left: Vec::new(),
            changed: false,
            skips_barrier: false,
        };
        for _ in 0..MAX_WALKS {
            parting.walk(&kernel.body, false);
            if parting.skips_barrier || !std::mem::take(&mut parting.changed) {
                return parting.skips_barrier;
            }
        }
        true
    }

    fn walk(&mut self, body: &[Statement], in_branch: bool) {
        for statement in body {
            let is_parted = in_branch || !self.left.is_empty();
            if is_parted || self.result_varies(statement) {
                for register in statement.writes() {
                    self.changed |= !std::mem::replace(&mut self.varies[register.index()], true);
                }
            }
            match statement {
                Statement::Barrier {
                    scope: Scope::Workgroup { .. },
                    ..
                } => self.skips_barrier |= is_parted,
                Statement::Break(label) if is_parted => {
                    self.changed |= !std::mem::replace(&mut self.frays[label.0 as usize], true);
                    self.left.push(*label);
                }
                Statement::If {
                    condition,
                    accept,
                    reject,
                } => {
                    let parts = matches!(condition, Operand::Register(it) if self.differs(*it));
                    self.walk(accept, in_branch || parts);
                    self.walk(reject, in_branch || parts);
                }
                Statement::Block { label, body } => {
                    self.open.push(*label);
                    self.walk(body, in_branch);
                    self.open.pop();
                    self.left.retain(|left| left != label);
                }
                // What some threads leave in one round of a loop, they have left in the next.
                Statement::Loop(body) => {
                    let mut frays = false;
                    crate::shader::ir::walk(body, &mut |inner| {
                        frays |= matches!(inner, Statement::Break(label)
                            if self.frays[label.0 as usize] && self.open.contains(label));
                    });
                    self.walk(body, in_branch || frays);
                }
                _ => {}
            }
        }
    }

    fn differs(&self, register: Register) -> bool {
        self.varies[register.index()]
    }

    fn result_varies(&self, statement: &Statement) -> bool {
        let mut operand_varies = false;
        statement.reads(|register| operand_varies |= self.differs(register));
        match statement {
            Statement::Assign { operation, .. } => match operation {
                Operation::Input(Input::LocalId(_) | Input::Lane | Input::SubgroupId) => true,
                _ => operand_varies,
            },
            Statement::Load { access, .. } => match access.memory {
                Memory::Slot(at) => {
                    operand_varies || self.slots[at].kind == SlotKind::Storage { writable: true }
                }
                Memory::Table(_) => operand_varies,
                Memory::Workgroup(_) | Memory::Private(_) => true,
            },
            _ => true,
        }
    }
}
