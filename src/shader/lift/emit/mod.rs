//! Writes the IR of a kernel that has been analysed.

mod addresses;
mod atomics;
mod bits;
mod compare;
mod control;
mod convert;
mod faults;
mod float;
mod formats;
mod induction;
mod integer;
mod known;
mod memory;
mod messages;
mod rounding;
mod slots;
mod values;
mod warp;

use rustc_hash::FxHashMap;

use super::program::Emitted;
use super::refusal::{Outcome, Refusal};
use super::syntax::{Instruction, Reg};
use super::{Analysis, limits, structure};
use crate::shader::ir::{self, Type};
use crate::shader::lower::{Cell, Code, Number};
use crate::shader::variation::Variation;
use crate::shader::{Options, Site, Variant};

/// Where a register of the PTX lives.
#[derive(Clone, Copy)]
enum Home<'a> {
    /// It is written once, and this is what with.
    Value(Option<Number<'a>>),
    Cell(Cell),
}

struct Emitter<'a> {
    kernel: &'a Analysis<'a>,
    options: &'a Options,
    variant: &'a Variant,
    code: &'a Code,
    homes: Vec<Home<'a>>,
    /// What `add.cc` sets.
    carry: Cell,
    /// The factors of the products that may be fused with the one sum that reads them.
    products: FxHashMap<Reg, [Number<'a>; 2]>,
    known: known::Facts,
    flow: control::Flow<'a>,
    memories: slots::Memories,
    faults: faults::Faults<'a>,
    sites: Vec<Site>,
    strings: Option<crate::shader::printf::Strings>,
    /// Of the instruction in hand.
    place: u32,
}

pub(super) fn emit(
    kernel: &Analysis,
    options: &Options,
    variant: &Variant,
    variation: Option<Variation>,
) -> Outcome<Emitted> {
    let mut code = Code::new(options.strict_float);
    code.variation = variation;
    let nodes = structure::arrange(&kernel.body, &kernel.graph, &kernel.registers);
    let zeroed = |ty| {
        let cell = code.cell(ty);
        code.write(cell, code.constant(ty, 0));
        cell
    };
    let homes =
        (kernel.registers.usages.iter().zip(&kernel.body.registers)).map(|(usage, scalar)| {
            let ty = scalar.held_as().width().unsigned();
            match (usage.is_value, usage.needs_zero) {
                (true, _) => Home::Value(None),
                (_, true) => Home::Cell(zeroed(ty)),
                _ => Home::Cell(code.cell(ty)),
            }
        });
    let mut emitter = Emitter {
        kernel,
        options,
        variant,
        code: &code,
        homes: homes.collect(),
        carry: zeroed(Type::Bool),
        products: FxHashMap::default(),
        known: known::Facts::new(kernel.workgroup_size),
        flow: control::Flow::new(&kernel.body, &nodes),
        memories: slots::Memories::new(&kernel.body),
        faults: faults::Faults::new([(); 4].map(|()| zeroed(Type::U32))),
        sites: Vec::new(),
        strings: None,
        place: 0,
    };
    emitter.reserve_slots();
    emitter.body()?;
    emitter.place = 0;
    emitter.report();
    let (body, registers, labels) = code.finish();
    let memories = emitter.memories;
    let mut ir = ir::Kernel {
        body,
        registers,
        labels,
        workgroup_size: kernel.workgroup_size,
        strict_float: options.strict_float,
        workgroup: memories.workgroup,
        zero_workgroup: !options.skip_workgroup_zeroing,
        private: memories.private,
        tables: memories.tables,
    };
    ir.tidy();
    Ok(Emitted {
        kernel: ir,
        files: kernel.lines.files(),
        slots: memories.slots,
        sites: emitter.sites,
    })
}

impl<'a> Emitter<'a> {
    fn instruction(&mut self, instruction: &'a Instruction<'a>) -> Outcome<()> {
        self.place = instruction.place;
        self.check_size(instruction.line)?;
        match instruction.guard {
            _ if matches!(instruction.name(), "bra" | "exit") => self.unguarded(instruction),
            None => self.unguarded(instruction),
            Some((predicate, holds)) => {
                let condition = self.register(predicate, instruction.line)?;
                self.settle_checks();
                self.only_where(if holds { condition } else { !condition }, |this| {
                    this.unguarded(instruction)
                })
            }
        }
    }

    fn check_size(&self, line: u32) -> Outcome<()> {
        let (what, limit) = (
            "the number of scalar operations after lifting",
            limits::MAX_OPERATIONS,
        );
        match self.code.size() > limit {
            true => Err(Refusal::over_limit(line, what, limit)),
            false => Ok(()),
        }
    }

    /// Has what `build` writes run only where `condition` holds. No check may be pending.
    fn only_where(
        &mut self,
        condition: Number<'a>,
        mut build: impl FnMut(&mut Self) -> Outcome<()>,
    ) -> Outcome<()> {
        self.code.branch(condition, |holds| {
            if holds {
                build(self)?;
                self.settle_checks();
            }
            Ok(())
        })
    }

    fn unguarded(&mut self, instruction: &'a Instruction<'a>) -> Outcome<()> {
        let m = &mut instruction.modifiers();
        let is_float = instruction.scalar().is_some_and(|it| it.is_float());
        match instruction.name() {
            // The graph has these.
            "bra" | "exit" => m.ignore(|it| it == "uni"),
            "add" | "sub" | "mul" | "mad" | "fma" | "div" | "rcp" | "sqrt" | "rsqrt" | "sin"
            | "cos" | "ex2" | "lg2" | "tanh" | "abs" | "neg" | "min" | "max" | "copysign"
                if is_float =>
            {
                self.float(m)?
            }
            "add" | "sub" | "addc" | "subc" | "mul" | "mad" | "madc" | "mul24" | "mad24"
            | "sad" | "div" | "rem" | "abs" | "neg" | "min" | "max" => self.integer(m)?,
            "dp4a" | "dp2a" => self.dot_product(m)?,
            "vabsdiff4" | "vabsdiff2" | "vadd4" | "vadd2" | "vsub4" | "vsub2" | "vavrg4"
            | "vavrg2" | "vmin4" | "vmin2" | "vmax4" | "vmax2" | "vset4" | "vset2" => {
                self.packed(m)?
            }
            "and" | "or" | "xor" | "not" | "cnot" | "lop3" | "shl" | "shr" | "shf" | "popc"
            | "clz" | "bfind" | "brev" | "bfe" | "bfi" | "bmsk" | "szext" | "prmt" | "fns" => {
                self.bitwise(m)?
            }
            "setp" | "set" => self.comparison(m)?,
            "selp" | "slct" => self.selection(m)?,
            "testp" => self.classify(m)?,
            "cvt" => self.convert(m)?,
            "mov" => self.mov(m)?,
            "$insert" | "$extract" => self.argument(m)?,
            "cvta" | "isspacep" => self.change_space(m)?,
            "ld" | "ldu" | "st" => self.transfer(m)?,
            "atom" | "red" => self.atomic(m)?,
            "membar" | "fence" => self.fence(m)?,
            "bar" | "barrier" => self.barrier(m)?,
            "shfl" => self.shuffle(m)?,
            "vote" | "activemask" | "elect" => self.vote(m)?,
            "match" | "redux" => self.across_warp(m)?,
            "$printf" => self.printf(m)?,
            "$assert" | "trap" => self.trap(m)?,
            // Hints, and the instructions of profilers and debuggers.
            "prefetch" | "prefetchu" | "nanosleep" | "pmevent" | "brkpt" | "applypriority"
            | "discard" | "griddepcontrol" => m.ignore(|_| true),
            _ => return Err(m.unknown()),
        }
        m.finish()
    }
}
