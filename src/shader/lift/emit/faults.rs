//! A thread keeps its first fault in registers, and moves it to the report as it ends.
//!
//! A few checks at a time share one branch, which is seldom taken, so a check that passes costs only its comparison.

use super::Emitter;
use super::addresses::Request;
use super::values::resize;
use crate::shader::ir::{Atomic, Binary, Statement, Type};
use crate::shader::lower::{Cell, Code, Number};
use crate::shader::{BoundsPolicy, Reach, Role, Site, report};

/// Each holds a predicate until it is settled, and NVIDIA's threads have seven.
const MAX_PENDING: usize = 6;

#[derive(Clone, Copy)]
pub(super) struct Check<'a> {
    pub is_valid: Number<'a>,
    /// What the site works out the offset from.
    pub index: Number<'a>,
    pub length: Number<'a>,
}

/// Checks that have been made and not yet noted, each with its site.
pub(super) type Pending<'a> = Vec<(Check<'a>, u32)>;

pub(super) struct Faults<'a> {
    /// The site plus one, or zero for none; the index's two words; and the length.
    cells: [Cell; 4],
    pending: Pending<'a>,
    is_possible: bool,
}

impl<'a> Faults<'a> {
    pub fn new(cells: [Cell; 4]) -> Self {
        Self {
            cells,
            pending: Vec::new(),
            is_possible: false,
        }
    }

    pub fn forget(&self, code: &Code) {
        self.cells.into_iter().for_each(|it| code.forget(it));
    }

    pub fn is_due(&self) -> bool {
        self.pending.len() >= MAX_PENDING
    }
}

impl<'a> Emitter<'a> {
    pub(super) fn is_clean(&self) -> Number<'a> {
        self.code.read(self.faults.cells[0]).equals(0)
    }

    /// A site at the instruction in hand, for the caller to fill in.
    pub(super) fn add_site(&mut self) -> (u32, &mut Site) {
        let ((file, line), number) = (self.kernel.lines.locate(self.place), self.sites.len());
        self.sites.push(Site {
            file: file.to_owned(),
            line,
            variable: String::new(),
            signed: false,
            wide: false,
            message: None,
            axis: None,
            reach: None,
        });
        (number as u32, &mut self.sites[number])
    }

    pub(super) fn check(&mut self, check: Check<'a>, variable: &str, reach: Reach) {
        if self.options.bounds != BoundsPolicy::Report || check.is_valid.constant() == Some(1) {
            return;
        }
        let (number, site) = self.add_site();
        (site.signed, site.wide) = (
            check.index.ty.is_signed_integer(),
            check.index.ty.bits() == 64,
        );
        (site.variable, site.reach) = (variable.to_owned(), Some(reach));
        self.faults.pending.push((check, number));
    }

    /// A request that is in no allocation, unless it `is_valid`.
    pub(super) fn check_wild(&mut self, request: &Request<'a>, is_valid: Number<'a>) {
        let (index, length) = (request.address(), self.code.word(0));
        let reach = Reach {
            verb: request.verb,
            bytes: request.bytes,
            scale: 1,
            constant: 0,
            base: 0,
            is_named: false,
        };
        self.check(
            Check {
                is_valid,
                index,
                length,
            },
            "",
            reach,
        );
    }

    /// Makes a failed check the thread's fault, unless it has had one.
    fn note(&mut self, check: Check<'a>, site: u32) {
        let (code, index) = (self.code, check.index.bits());
        let is_first = self.is_clean() & !check.is_valid;
        let high = if index.ty == Type::U64 {
            resize(index >> 32, Type::U32)
        } else {
            code.word(0)
        };
        let values = [
            code.word(site + 1),
            resize(index, Type::U32),
            high,
            check.length,
        ];
        for (cell, value) in self.faults.cells.into_iter().zip(values) {
            code.write(cell, is_first.select(value, code.read(cell)));
        }
        self.faults.is_possible = true;
    }

    pub(super) fn settle_checks(&mut self) {
        let (code, pending) = (self.code, std::mem::take(&mut self.faults.pending));
        let Some(all_valid) = pending.iter().map(|it| it.0.is_valid).reduce(|a, b| a & b) else {
            return;
        };
        code.seldom(!all_valid, || {
            pending
                .iter()
                .for_each(|&(check, site)| self.note(check, site));
            if self.flow.ends_on_fault {
                code.leave(self.flow.end);
            }
        });
    }

    /// A fault that ends the thread.
    pub(super) fn fail(&mut self, site: u32) {
        let (code, zero) = (self.code, self.code.word(0));
        self.note(
            Check {
                is_valid: code.constant(Type::Bool, 0),
                index: zero,
                length: zero,
            },
            site,
        );
        code.leave(self.flow.end);
    }

    pub(super) fn report(&mut self) {
        let code = self.code;
        if !self.faults.is_possible || !code.is_reachable() {
            return;
        }
        let memory = self.slot(Role::Report);
        code.seldom(!self.is_clean(), || {
            let [origin, launch] = [0, 4].map(|offset| self.launch_word(Role::Ticket, offset));
            let word = |this: &Self, at: usize| this.word_at(memory, 4 * at as u32);
            self.atomic_step(
                Atomic::Update(Binary::Max, launch.operand),
                Type::U32,
                word(self, report::LAST_LAUNCH),
            );
            let claimed = self.atomic_step(
                Atomic::Exchange(code.word(1).operand),
                Type::U32,
                word(self, report::CLAIMED),
            );
            code.seldom(claimed.equals(0), || {
                let [site, low, high, length] = self.faults.cells.map(|it| code.read(it));
                let thread = [0, 1, 2]
                    .map(|axis| (report::THREAD + usize::from(axis), self.global_id(axis)));
                let fields = [
                    (report::ORIGIN, origin),
                    (report::LAUNCH, launch),
                    (report::SITE, site - 1),
                    (report::INDEX, low),
                    (report::INDEX_HIGH, high),
                    (report::LENGTH, length),
                ];
                for (at, value) in fields.into_iter().chain(thread) {
                    let (op, ty, access) =
                        (Atomic::Store(value.operand), Type::U32, word(self, at));
                    code.push(Statement::Atomic {
                        result: None,
                        op,
                        ty,
                        access,
                    });
                }
            });
        });
    }
}
