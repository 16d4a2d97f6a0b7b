//! Gathers long runs, by moving the other statements of a list before or after them.

use rustc_hash::FxHashSet;

use super::super::Writer;
use crate::shader::ir::{Memory, Operation, Register, Statement, walk};

const MAX_OPERATIONS: usize = 512;
/// The slow path needs a run's inputs, so they stay in registers until its end.
const MAX_INPUTS: usize = 96;

/// The statements that have been put off.
#[derive(Default)]
pub(in crate::shader::raise) struct Run<'a> {
    assignments: Vec<(Register, Operation)>,
    effects: Effects,
    inputs: usize,
    /// These come after the assignments.
    rest: Vec<&'a Statement>,
    rest_effects: Effects,
}

impl Run<'_> {
    pub fn is_empty(&self) -> bool {
        self.assignments.is_empty()
    }
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Location {
    Register(Register),
    Memory(Memory),
}

#[derive(Default)]
struct Effects {
    read: FxHashSet<Location>,
    written: FxHashSet<Location>,
}

impl Effects {
    /// `None` if nothing may be moved past `statement`.
    fn of(statement: &Statement) -> Option<Self> {
        let (mut effects, mut is_movable) = (Self::default(), true);
        walk(std::slice::from_ref(statement), &mut |inner| {
            inner.reads(|it| _ = effects.read.insert(Location::Register(it)));
            (effects.written).extend(inner.writes().iter().copied().map(Location::Register));
            match inner {
                Statement::Load { access, .. } => {
                    _ = effects.read.insert(Location::Memory(access.memory))
                }
                Statement::Store { access, .. } => {
                    _ = effects.written.insert(Location::Memory(access.memory))
                }
                Statement::Assign { .. } | Statement::If { .. } => {}
                _ => is_movable = false,
            }
        });
        is_movable.then_some(effects)
    }

    fn depends_on(&self, earlier: &Self) -> bool {
        !(self.read.is_disjoint(&earlier.written)
            && self.written.is_disjoint(&earlier.read)
            && self.written.is_disjoint(&earlier.written))
    }

    fn add(&mut self, other: Self) {
        self.read.extend(other.read);
        self.written.extend(other.written);
    }
}

impl<'a> Writer<'a> {
    /// Whether `statement` has been put off. If not, it may be written now.
    pub(in crate::shader::raise) fn defer(
        &mut self,
        run: &mut Run<'a>,
        statement: &'a Statement,
    ) -> bool {
        let assignment = match *statement {
            Statement::Assign { result, operation } => Some((result, operation)),
            _ => None,
        };
        let is_arithmetic = super::is_arithmetic(statement);
        if run.is_empty() && !is_arithmetic {
            return false;
        }
        let Some(effects) = Effects::of(statement) else {
            self.flush(run);
            return false;
        };
        let is_full = run.assignments.len() >= MAX_OPERATIONS || run.inputs >= MAX_INPUTS;
        if is_arithmetic && (is_full || effects.depends_on(&run.rest_effects)) {
            self.flush(run);
        }
        let follows_rest = effects.depends_on(&run.rest_effects);
        if !(is_arithmetic || follows_rest || effects.depends_on(&run.effects)) {
            return false;
        }
        match assignment.filter(|_| !follows_rest) {
            Some(assignment) => {
                let is_new = |it: &&Location| {
                    !run.effects.read.contains(it) && !run.effects.written.contains(it)
                };
                run.inputs += effects.read.iter().filter(is_new).count();
                run.assignments.push(assignment);
                run.effects.add(effects);
            }
            None => {
                run.rest.push(statement);
                run.rest_effects.add(effects);
            }
        }
        true
    }

    /// Writes all that has been put off.
    pub(in crate::shader::raise) fn flush(&mut self, run: &mut Run<'a>) {
        let run = std::mem::take(run);
        if !run.is_empty() {
            self.assign_all(&run.assignments);
        }
        for statement in run.rest {
            self.statement(statement, &[]);
        }
    }
}
