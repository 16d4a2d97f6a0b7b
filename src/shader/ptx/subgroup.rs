//! Subgroup operations, among the lanes in `%active`.
//!
//! From `sm_70` on, an operation waits for the lanes that it names. Before that nothing waits, and the ISA defines
//! it only if they are the very lanes that are running together. So there each operation names those.

use std::fmt::Display;

use super::{Printer, Term, bits_suffix, emit, suffix};
use crate::shader::ir::{Binary, Lane, Register, Span, Subgroup, Type, Width};

/// The distances of a scan's steps over 32 lanes.
const STEPS: [u32; 5] = [1, 2, 4, 8, 16];

/// A reduction or scan in progress.
#[derive(Clone, Copy)]
struct Scan {
    op: Binary,
    ty: Type,
    span: Span,
    /// Starts as the lane's value, and ends as its result.
    sum: Term,
}

impl Printer<'_> {
    /// Goes before each instruction that names `%active`, unless no lane can have parted since the last.
    pub(super) fn name_running_lanes(&mut self) {
        if !self.independent_threads {
            emit!(self, "activemask.b32 %active");
        }
    }

    /// Leaves in `%active` those of its lanes for which `condition` holds.
    pub(super) fn keep_lanes(&mut self, condition: Term) {
        self.name_running_lanes();
        emit!(self, "vote.sync.ballot.b32 %active, {condition}, %active");
    }

    pub(super) fn subgroup(&mut self, result: Register, op: Subgroup) {
        self.name_running_lanes();
        let (to, width) = (self.register(result), self.kernel.registers[result.index()]);
        match op {
            Subgroup::Ballot { condition, word: 0 } => {
                let condition = self.in_register(condition, Width::Bool);
                emit!(self, "vote.sync.ballot.b32 {to}, {condition}, %active");
            }
            Subgroup::Ballot { .. } => emit!(self, "mov.b32 {to}, 0"),
            Subgroup::Shuffle { value, lane } => {
                let value = self.in_register(value, width);
                let (mode, lane) = self.shuffle_source(lane);
                self.shuffle(mode, to, value, lane);
            }
            Subgroup::Combine {
                op,
                ty,
                value,
                span,
            } => {
                let (sum, value) = (to, self.bits(value));
                emit!(self, "mov.{} {sum}, {value}", bits_suffix(width));
                let scan = Scan { op, ty, span, sum };
                let is_whole = self.temporary(Width::Bool);
                let (partial, end) = (self.new_label(), self.new_label());
                emit!(self, "setp.eq.b32 {is_whole}, %active, -1");
                emit!(self, "@!{is_whole} bra {partial}");
                self.combine_whole_warp(scan);
                emit!(self, "bra {end}");
                self.place(partial);
                self.combine_some_lanes(scan);
                self.place(end);
            }
        }
    }

    fn shuffle_source(&mut self, lane: Lane) -> (&'static str, Term) {
        match lane {
            Lane::First => {
                let first = self.temporary(Width::Bits32);
                emit!(self, "brev.b32 {first}, %active");
                emit!(self, "clz.b32 {first}, {first}");
                ("idx", first)
            }
            Lane::At(it) => ("idx", self.bits(it)),
            Lane::Xor(it) => ("bfly", self.bits(it)),
            Lane::Up(it) => ("up", self.bits(it)),
            Lane::Down(it) => ("down", self.bits(it)),
        }
    }

    /// Gives a predicate that holds if the lane that was read exists.
    fn shuffle(&mut self, mode: &str, to: Term, value: Term, lane: impl Display) -> Term {
        let exists = self.temporary(Width::Bool);
        let bound = if mode == "up" { 0 } else { 31 };
        let shuffle_word = |this: &mut Self, to: Term, value: Term| {
            emit!(
                this,
                "shfl.sync.{mode}.b32 {to}|{exists}, {value}, {lane}, {bound}, %active"
            );
        };
        if let Term::Register(Width::Bits64, _) = value {
            let [low, high] = [(); 2].map(|()| self.temporary(Width::Bits32));
            emit!(self, "mov.b64 {{{low}, {high}}}, {value}");
            shuffle_word(self, low, low);
            shuffle_word(self, high, high);
            emit!(self, "mov.b64 {to}, {{{low}, {high}}}");
        } else {
            shuffle_word(self, to, value);
        }
        exists
    }

    /// Combines `other` into the sum where `valid` holds.
    fn accumulate(&mut self, Scan { op, ty, sum, .. }: Scan, other: Term, valid: Term) {
        self.binary(op, ty, other, other, sum);
        emit!(self, "selp.{} {sum}, {other}, {sum}, {valid}", suffix(ty));
    }

    /// Gives the first lane of an exclusive scan, for which `has_earlier` fails, its result.
    fn start_exclusive(&mut self, Scan { op, ty, sum, .. }: Scan, has_earlier: Term) {
        let identity = u8::from(op == Binary::Multiply);
        let identity = Term::Constant(
            ty,
            match ty.is_float() {
                true => ty.float_bits(identity.into()),
                false => identity.into(),
            },
        );
        emit!(
            self,
            "selp.{} {sum}, {sum}, {identity}, {has_earlier}",
            suffix(ty)
        );
    }

    fn combine_whole_warp(&mut self, scan: Scan) {
        let (other, sum) = (self.temporary(scan.ty.width()), scan.sum);
        for distance in STEPS {
            if scan.span == Span::All {
                // A butterfly builds the same tree as the scan does for its last lane.
                self.shuffle("bfly", other, sum, distance);
                self.binary(scan.op, scan.ty, sum, other, sum);
            } else {
                let exists = self.shuffle("up", other, sum, distance);
                self.accumulate(scan, other, exists);
            }
        }
        if scan.span == Span::Exclusive {
            let exists = self.shuffle("up", sum, sum, 1);
            self.start_exclusive(scan, exists);
        }
    }

    /// Each lane follows a link to the active lane before it, and the links double in length at each step.
    fn combine_some_lanes(&mut self, scan: Scan) {
        let (other, sum) = (self.temporary(scan.ty.width()), scan.sum);
        let [own, before, link, source] = [(); 4].map(|()| self.temporary(Width::Bits32));
        let linked = self.temporary(Width::Bool);
        // A lane with no link reads itself.
        let follow = |this: &mut Self, link: Term| {
            emit!(this, "setp.ge.s32 {linked}, {link}, 0");
            emit!(this, "selp.b32 {source}, {link}, {own}, {linked}");
        };
        emit!(self, "mov.u32 {own}, %laneid");
        emit!(self, "mov.u32 {before}, %lanemask_lt");
        emit!(self, "and.b32 {before}, {before}, %active");
        emit!(self, "bfind.u32 {before}, {before}");
        emit!(self, "mov.b32 {link}, {before}");
        for _ in STEPS {
            follow(self, link);
            self.shuffle("idx", other, sum, source);
            self.shuffle("idx", link, link, source);
            self.accumulate(scan, other, linked);
        }
        match scan.span {
            Span::Inclusive => {}
            Span::All => {
                emit!(self, "bfind.u32 {source}, %active");
                self.shuffle("idx", sum, sum, source);
            }
            Span::Exclusive => {
                follow(self, before);
                self.shuffle("idx", sum, sum, source);
                self.start_exclusive(scan, linked);
            }
        }
    }
}
