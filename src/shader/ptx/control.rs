//! Control flow.
//!
//! A subgroup operation must name the lanes that take part, and the hardware promises nothing about
//! which lanes run together. So the code keeps the active lanes in `%active`. Where they may part
//! around such an operation, a `Break` does not jump straight to its block's end.
//! It sets `%leaving`, and stops at the end of each statement on the way, where the lanes that entered
//! vote on who goes on.

use std::fmt::{self, Display};

use super::uniformity::Uniformity;
use super::{Printer, Term, emit};
use crate::shader::ir::{Label, Operand, Scope, Statement, Width, walk};

/// The longest test that is printed at both ends of its loop.
const MAX_REPEATED_STATEMENTS: usize = 32;

#[derive(Clone, Copy)]
pub(super) struct Target(u32);

impl Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "$L{}", self.0)
    }
}

pub(super) fn is_subgroup_operation(statement: &Statement) -> bool {
    match statement {
        Statement::Barrier { scope, .. } => *scope == Scope::Subgroup,
        other => matches!(other, Statement::Subgroup { .. }),
    }
}

/// For an `If` that holds only a `Break`: its condition, the value that does not break, and the `Break`.
fn as_exit(statement: &Statement) -> Option<(Operand, bool, &Statement)> {
    let Statement::If {
        condition,
        accept,
        reject,
    } = statement
    else {
        return None;
    };
    match (&accept[..], &reject[..]) {
        ([], [leave @ Statement::Break(_)]) => Some((*condition, true, leave)),
        ([leave @ Statement::Break(_)], []) => Some((*condition, false, leave)),
        _ => None,
    }
}

/// What a statement holds, at any depth.
#[derive(Default)]
struct Contents {
    subgroup_operation: bool,
    /// The blocks around it that it may leave.
    exits: Vec<Label>,
}

impl Contents {
    fn of(statement: &Statement) -> Self {
        let (mut contents, mut own) = (Self::default(), rustc_hash::FxHashSet::default());
        walk(std::slice::from_ref(statement), &mut |inner| match inner {
            Statement::Block { label, .. } => _ = own.insert(*label),
            Statement::Break(label) if !own.contains(label) => contents.exits.push(*label),
            _ => contents.subgroup_operation |= is_subgroup_operation(inner),
        });
        contents
    }
}

/// What there is around statements that are printed without votes.
#[derive(Clone, Copy)]
enum Context<'a> {
    /// Nothing that needs `%active` kept.
    Alone,
    /// No lane has parted from the others, so `%active` holds as it is.
    Together(&'a Uniformity),
    /// A statement in which `%active` is not kept, and whose breaks of `exits` go to its `end`.
    Detour { exits: &'a [Label], end: Target },
}

impl Printer<'_> {
    pub(super) fn new_label(&mut self) -> Target {
        self.label_count += 1;
        Target(self.label_count - 1)
    }

    pub(super) fn place(&mut self, target: Target) {
        self.line(format_args!("{target}:"));
    }

    pub(super) fn body(&mut self) {
        if !self.has_subgroup_operations {
            return self.plain_list(&self.kernel.body, Context::Alone);
        }
        emit!(self, "mov.b32 %leaving, 0");
        emit!(self, "mov.b32 %active, -1");
        let (threads, rest) = (self.threads(), self.threads() % 32);
        if rest > 0 {
            let (index, is_short) = (self.local_index(), self.temporary(Width::Bool));
            emit!(self, "setp.ge.u32 {is_short}, {index}, {}", threads - rest);
            emit!(
                self,
                "@{is_short} mov.b32 %active, {:#x}",
                (1u32 << rest) - 1
            );
        }
        let uniformity = Uniformity::of(self.kernel, &self.program.slots);
        self.plain_list(&self.kernel.body, Context::Together(&uniformity));
    }

    fn plain_list(&mut self, body: &[Statement], context: Context) {
        for statement in body {
            self.plain(statement, context);
        }
    }

    fn plain(&mut self, statement: &Statement, context: Context) {
        if matches!(context, Context::Together(lanes) if lanes.parts_at(statement)) {
            // Lanes part at the outermost block that only some of them leave, so none leaves this.
            return self.tracked_compound(statement, None);
        }
        match statement {
            Statement::Assign { result, operation } => self.assign(*result, *operation),
            Statement::Load { results, access } => self.load(results, access),
            Statement::Store { values, access } => self.store(values, access),
            Statement::Atomic {
                result,
                op,
                ty,
                access,
            } => self.atomic(*result, *op, *ty, access),
            Statement::Subgroup { result, op } => self.subgroup(*result, *op),
            Statement::Barrier { scope, .. } => match scope {
                Scope::Subgroup => {
                    self.name_running_lanes();
                    emit!(self, "bar.warp.sync %active");
                }
                Scope::Workgroup { .. } => emit!(self, "bar.sync 0"),
                Scope::Memory { device: true } => emit!(self, "membar.gl"),
                Scope::Memory { device: false } => emit!(self, "membar.cta"),
            },
            Statement::If {
                condition,
                accept,
                reject,
            } => self.plain_if(*condition, accept, reject, context),
            Statement::Block { label, body } => {
                self.plain_list(body, context);
                self.place(Target(label.0));
            }
            Statement::Loop(body) => self.plain_loop(body, context),
            Statement::Break(label) => match context {
                Context::Detour { exits, end } if exits.contains(label) => {
                    self.start_leaving(*label, end);
                }
                _ => emit!(self, "bra {}", Target(label.0)),
            },
        }
    }

    /// The driver unrolls a loop only if it ends in a conditional branch back. So a test at the start is
    /// printed twice: before the loop, and at its end.
    fn plain_loop(&mut self, body: &[Statement], context: Context) {
        let again = self.new_label();
        let mut header = body.iter().take(MAX_REPEATED_STATEMENTS);
        let first_test = (header.position(|it| it.bodies().next().is_some()))
            .filter(|&at| as_exit(&body[at]).is_some());
        let (header, rest) = body.split_at(first_test.map_or(0, |at| at + 1));
        self.plain_list(header, context);
        self.place(again);

        let mut round: Vec<_> = rest.iter().chain(header).collect();
        let exit = round.last().and_then(|last| as_exit(last));
        round.truncate(round.len() - usize::from(exit.is_some()));
        for statement in round {
            self.plain(statement, context);
        }
        match exit {
            Some((condition, stays, leave)) => {
                let condition = self.in_register(condition, Width::Bool);
                emit!(
                    self,
                    "@{}{condition} bra {again}",
                    if stays { "" } else { "!" }
                );
                self.plain(leave, context);
            }
            None => emit!(self, "bra {again}"),
        }
    }

    fn plain_if(
        &mut self,
        condition: Operand,
        accept: &[Statement],
        reject: &[Statement],
        context: Context,
    ) {
        let condition = self.in_register(condition, Width::Bool);
        let (first, second, skips, enters) = match accept {
            [] => (reject, accept, "", "!"),
            _ => (accept, reject, "!", ""),
        };
        if let ([Statement::Break(label)], Context::Alone | Context::Together(_)) = (first, context)
        {
            emit!(self, "@{enters}{condition} bra {}", Target(label.0));
            return self.plain_list(second, context);
        }
        let otherwise = self.new_label();
        emit!(self, "@{skips}{condition} bra {otherwise}");
        self.plain_list(first, context);
        if second.is_empty() {
            return self.place(otherwise);
        }
        let end = self.new_label();
        emit!(self, "bra {end}");
        self.place(otherwise);
        self.plain_list(second, context);
        self.place(end);
    }

    fn start_leaving(&mut self, label: Label, first_stop: Target) {
        emit!(self, "mov.b32 %leaving, {}", label.0 + 1);
        emit!(self, "bra {first_stop}");
    }

    /// Prints `body` so that `%active` holds throughout. Lanes that leave it go to `stop`.
    fn tracked_list(&mut self, body: &[Statement], stop: Target) {
        for statement in body {
            match statement {
                Statement::Break(label) => self.start_leaving(*label, stop),
                _ if statement.bodies().next().is_none() => self.plain(statement, Context::Alone),
                _ => self.tracked_compound(statement, Some(stop)),
            }
        }
    }

    fn tracked_compound(&mut self, statement: &Statement, stop: Option<Target>) {
        let Contents {
            subgroup_operation,
            exits,
        } = Contents::of(statement);
        let end = self.new_label();
        if subgroup_operation {
            let entered = self.temporary(Width::Bits32);
            emit!(self, "mov.b32 {entered}, %active");
            self.tracked_inside(statement, entered, end);
            emit!(self, "mov.b32 %active, {entered}");
        } else {
            self.plain(statement, Context::Detour { exits: &exits, end });
            self.place(end);
        }
        if let Some(stop) = stop.filter(|_| !exits.is_empty()) {
            let stays = self.temporary(Width::Bool);
            emit!(self, "setp.eq.u32 {stays}, %leaving, 0");
            self.keep_lanes(stays);
            emit!(self, "@!{stays} bra {stop}");
        }
    }

    /// Prints a statement that holds a subgroup operation, and places its `end`.
    fn tracked_inside(&mut self, statement: &Statement, entered: Term, end: Target) {
        match statement {
            Statement::If {
                condition,
                accept,
                reject,
            } => {
                let condition = self.in_register(*condition, Width::Bool);
                let otherwise = self.new_label();
                self.keep_lanes(condition);
                emit!(self, "@!{condition} bra {otherwise}");
                self.tracked_list(accept, end);
                emit!(self, "bra {end}");
                self.place(otherwise);
                emit!(self, "xor.b32 %active, %active, {entered}");
                self.tracked_list(reject, end);
                self.place(end);
            }
            Statement::Block { label, body } => {
                self.tracked_list(body, end);
                self.place(end);
                let arrived = self.temporary(Width::Bool);
                emit!(self, "setp.eq.u32 {arrived}, %leaving, {}", label.0 + 1);
                emit!(self, "selp.b32 %leaving, 0, %leaving, {arrived}");
            }
            _ => {
                let again = self.new_label();
                self.place(again);
                statement.bodies().for_each(|it| self.tracked_list(it, end));
                emit!(self, "bra {again}");
                self.place(end);
            }
        }
    }
}
