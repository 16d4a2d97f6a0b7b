//! Statements. naga can leave only the innermost loop or switch, so a block that is left early becomes a switch
//! with one case, and a jump out of several sets a flag that is tested after each.

use naga::{Barrier, SwitchCase, SwitchValue};
use rustc_hash::FxHashSet;

use super::strict::Run;
use super::{Value, Writer, endless};
use crate::shader::ir::{Label, Scope, Statement, Width, walk};

/// Stands for the end of the kernel.
const END: Label = Label(u32::MAX);

#[derive(Default)]
pub(super) struct Exits {
    /// The loops and switches around the present statement, outermost first.
    enclosing: Vec<Breakable>,
    /// The blocks that end where the kernel does.
    returns: FxHashSet<Label>,
}

struct Breakable {
    /// The blocks that end where it does.
    ends: Vec<Label>,
    /// The blocks further out that are left from inside it, each with its flag.
    passing: Vec<(Label, Value)>,
}

fn leaves(body: &[Statement], block: Label) -> bool {
    let mut found = false;
    walk(body, &mut |it| {
        found |= matches!(it, Statement::Break(label) if *label == block)
    });
    found
}

impl<'a> Writer<'a> {
    pub(super) fn body(&mut self) {
        self.list(&self.kernel.body, &[END]);
        self.code.push(naga::Statement::Return { value: None });
    }

    /// `ends` has the blocks that end where `body` does.
    fn list(&mut self, body: &'a [Statement], ends: &[Label]) {
        let mut run = Run::default();
        for (at, statement) in body.iter().enumerate() {
            if !(self.kernel.strict_float && self.defer(&mut run, statement)) {
                let is_last = at + 1 == body.len() && run.is_empty();
                self.statement(statement, if is_last { ends } else { &[] });
            }
        }
        self.flush(&mut run);
    }

    pub(super) fn statement(&mut self, statement: &'a Statement, ends: &[Label]) {
        match statement {
            &Statement::Assign { result, operation } => self.assign(result, operation),
            Statement::Load { results, access } => self.load(results, access),
            Statement::Store { values, access } => self.store(values, access),
            Statement::Atomic {
                result,
                op,
                ty,
                access,
            } => self.atomic(*result, *op, *ty, access),
            &Statement::Subgroup { result, op } => self.subgroup(result, op),
            &Statement::Barrier { scope, .. } => self.barrier(scope),
            Statement::If {
                condition,
                accept,
                reject,
            } => {
                let condition = self.operand(*condition, Width::Bool);
                let [accept, reject] =
                    [accept, reject].map(|arm| self.nested(|this| this.list(arm, ends)));
                self.code.push(naga::Statement::If {
                    condition,
                    accept,
                    reject,
                });
            }
            Statement::Block { label, body } => self.block(*label, body, ends),
            Statement::Loop(body) => self.breakable(ends, |this| {
                endless(this.nested(|this| this.list(body, &[])))
            }),
            &Statement::Break(label) => self.leave(label, ends),
        }
    }

    fn block(&mut self, label: Label, body: &'a [Statement], outer_ends: &[Label]) {
        let ends = [outer_ends, &[label]].concat();
        if ends.contains(&END) {
            self.exits.returns.insert(label);
            return self.list(body, &ends);
        }
        if matches!(body, [before @ .., Statement::Loop(_)] if !leaves(before, label)) {
            return self.list(body, &ends);
        }
        self.breakable(&ends, |this| naga::Statement::Switch {
            selector: this.word(0),
            cases: vec![SwitchCase {
                value: SwitchValue::Default,
                body: this.nested(|this| this.list(body, &ends)),
                fall_through: false,
            }],
        });
    }

    fn breakable(&mut self, ends: &[Label], build: impl FnOnce(&mut Self) -> naga::Statement) {
        self.exits.enclosing.push(Breakable {
            ends: ends.to_vec(),
            passing: Vec::new(),
        });
        let statement = build(self);
        let passing = (self.exits.enclosing.pop()).map_or(Vec::new(), |it| it.passing);
        for &(_, flag) in &passing {
            let clear = self.truth(false);
            self.code.store(flag, clear);
        }
        self.code.push(statement);
        for (label, flag) in passing {
            let is_leaving = self.code.load(flag);
            self.when(is_leaving, |this| this.leave(label, &[]));
        }
    }

    fn leave(&mut self, label: Label, ends: &[Label]) {
        if ends.contains(&label) {
            return;
        }
        let is_return = self.exits.returns.contains(&label);
        let Some(mut innermost) = self.exits.enclosing.pop_if(|_| !is_return) else {
            return self.code.push(naga::Statement::Return { value: None });
        };
        if !innermost.ends.contains(&label) {
            let known = innermost.passing.iter().find(|it| it.0 == label);
            let flag = known.map(|it| it.1).unwrap_or_else(|| {
                let flag = self.variable("leaving", Width::Bool);
                innermost.passing.push((label, flag));
                flag
            });
            let set = self.truth(true);
            self.code.store(flag, set);
        }
        self.exits.enclosing.push(innermost);
        self.code.push(naga::Statement::Break);
    }

    fn barrier(&mut self, scope: Scope) {
        let kinds = match scope {
            Scope::Memory { .. } => {
                return self.code.push(naga::Statement::MemoryBarrier(
                    Barrier::WORK_GROUP | Barrier::STORAGE,
                ));
            }
            Scope::Subgroup => Barrier::SUB_GROUP,
            Scope::Workgroup { storage: false, .. } => Barrier::WORK_GROUP,
            Scope::Workgroup {
                workgroup: false, ..
            } => Barrier::STORAGE,
            Scope::Workgroup { .. } => Barrier::WORK_GROUP | Barrier::STORAGE,
        };
        self.code.push(naga::Statement::ControlBarrier(kinds));
    }
}
