//! Prints the scalar IR as PTX.
//!
//! Registers are declared as plain bits, and the driver's compiler allocates and schedules them.

mod control;
mod memory;
mod operation;
mod rounds;
mod subgroup;
mod uniformity;

use std::fmt::{self, Display, Write};

use super::ir::{self, Atomic, Operand, Register, Statement, Type, Width};
use super::{Counted, Program, Role, Slot, SlotKind, lower, with_deep_stack};
use crate::error::Result;
pub(super) use rounds::Parting;

/// The largest uniform that travels among a kernel's parameters, which hold 4 KiB in all.
const MAX_INLINE_BYTES: u32 = 128;
/// The same for a lifted kernel's values, which are its only large uniform.
const MAX_INLINE_PARAMETER_BYTES: u32 = 2048;

/// How a slot reaches a CUDA kernel. Parameters follow the order of the slots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Passing {
    /// Two parameters: a 64-bit global address, and the `u32` that `arrayLength` returns.
    AddressAndLength,
    /// One parameter that holds the slot's bytes.
    Inline,
    /// One parameter: the 64-bit global address of the slot's bytes.
    Address,
}

impl Passing {
    pub fn of(slot: &Slot) -> Self {
        match slot.kind {
            SlotKind::Storage { .. } => Self::AddressAndLength,
            _ if slot.bytes <= MAX_INLINE_BYTES => Self::Inline,
            _ if slot.role == Role::Parameters && slot.bytes <= MAX_INLINE_PARAMETER_BYTES => {
                Self::Inline
            }
            _ => Self::Address,
        }
    }
}

/// A kernel as the CUDA driver receives it.
#[derive(Clone, Debug)]
pub(crate) struct Ptx {
    pub text: String,
    pub entry: String,
    /// The shared memory to ask for at launch, beyond what the text declares.
    pub dynamic_shared_bytes: u32,
    /// Its blocks share out the workgroups, so a launch needs only as many as the GPU runs at once.
    pub takes_rounds: bool,
}

/// Translates `program` for a GPU of compute capability `sm` (53, 90, ...).
pub(crate) fn translate(program: &Program, sm: u32) -> Result<Ptx> {
    with_deep_stack(|| Ok(Printer::new(program, &lower(program)?, sm).print()))
}

/// Adds one instruction to a printer's text.
macro_rules! emit {
    ($printer:expr, $($format:tt)*) => {
        $printer.line(format_args!("    {};", format_args!($($format)*)))
    };
}
use emit;

/// An operand as an instruction spells it.
#[derive(Clone, Copy)]
enum Term {
    Register(Width, u32),
    Constant(Type, u64),
}

impl Display for Term {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Self::Register(width, number) => write!(f, "{}{number}", prefix(width)),
            Self::Constant(Type::F32, bits) => write!(f, "0f{bits:08X}"),
            Self::Constant(Type::F64, bits) => write!(f, "0d{bits:016X}"),
            Self::Constant(_, bits @ ..0x1_0000) => write!(f, "{bits}"),
            Self::Constant(_, bits) => write!(f, "{bits:#x}"),
        }
    }
}

const WIDTHS: [Width; 3] = [Width::Bool, Width::Bits32, Width::Bits64];

fn prefix(width: Width) -> &'static str {
    match width {
        Width::Bool => "%p",
        Width::Bits32 => "%r",
        Width::Bits64 => "%d",
    }
}

/// The suffix of an instruction that only moves or masks bits.
fn bits_suffix(width: Width) -> &'static str {
    match width {
        Width::Bool => "pred",
        Width::Bits32 => "b32",
        Width::Bits64 => "b64",
    }
}

fn suffix(ty: Type) -> &'static str {
    match ty {
        Type::Bool => "pred",
        Type::U32 => "u32",
        Type::I32 => "s32",
        Type::F32 => "f32",
        Type::U64 => "u64",
        Type::I64 => "s64",
        Type::F64 => "f64",
    }
}

struct Printer<'a> {
    program: &'a Program,
    kernel: &'a ir::Kernel,
    text: String,
    /// What each of the kernel's registers is called.
    names: Vec<Term>,
    /// How many registers there are of each of the [`WIDTHS`].
    register_counts: [u32; 3],
    label_count: u32,
    has_subgroup_operations: bool,
    /// Whether the text is for `sm_70` or later, where a warp's threads run independently.
    independent_threads: bool,
    /// In the part of the kernel that is yet to be printed.
    releases_left: u32,
    shared: memory::Shared,
    /// Where that is not the block's own.
    workgroup_id: Option<[Term; 3]>,
}

impl<'a> Printer<'a> {
    fn new(program: &'a Program, kernel: &'a ir::Kernel, sm: u32) -> Self {
        let (mut has_subgroup_operations, mut may_spin, mut releases) = (false, false, 0);
        ir::walk(&kernel.body, &mut |statement| {
            has_subgroup_operations |= control::is_subgroup_operation(statement);
            match statement {
                Statement::Atomic {
                    op,
                    result,
                    ty,
                    access,
                } => {
                    releases += u32::from(memory::may_release(op, *result, access));
                    // `sm_50` cannot add an `f64` either.
                    may_spin |= matches!(op, Atomic::Load) || result.is_some() || *ty == Type::F64;
                }
                Statement::Load { access, .. } => may_spin |= access.is_volatile,
                _ => {}
            }
        });
        let mut printer = Self {
            program,
            kernel,
            text: String::new(),
            names: Vec::new(),
            register_counts: [0; 3],
            label_count: kernel.labels,
            has_subgroup_operations,
            independent_threads: sm >= 70 && (has_subgroup_operations || may_spin),
            releases_left: releases,
            shared: memory::Shared::new(kernel),
            workgroup_id: None,
        };
        let names = kernel.registers.iter().map(|&it| printer.temporary(it));
        printer.names = names.collect();
        printer
    }

    fn print(mut self) -> Ptx {
        self.load_addresses();
        let counts = (self.program.slots.iter()).position(|slot| slot.role == Role::Counts);
        let mut takes_rounds = false;
        match counts.filter(|_| self.program.variant.counted == Some(Counted::Rounds)) {
            Some(counts) => takes_rounds = self.rounds(counts),
            None => self.workgroup(),
        }
        let body = std::mem::take(&mut self.text);

        let entry = entry_name(&self.program.interface.entry);
        let target = if self.independent_threads { 70 } else { 50 };
        self.line(format_args!(
            ".version 6.3\n.target sm_{target}\n.address_size 64\n"
        ));
        self.declare_module_memory();
        let (parameters, [x, y, z]) = (self.parameters(), self.kernel.workgroup_size);
        self.line(format_args!(".visible .entry {entry}({parameters}\n)"));
        self.line(format_args!(".reqntid {x}, {y}, {z}"));
        if let Some(workgroups) = self.program.options.resident_workgroups {
            self.line(format_args!(".minnctapersm {}", workgroups.max(1)));
        }
        self.line(format_args!("{{"));
        self.declare_registers();
        self.declare_function_memory();
        self.line(format_args!("\n{body}    ret;\n}}"));
        Ptx {
            text: self.text,
            entry,
            dynamic_shared_bytes: self.shared.dynamic_bytes(),
            takes_rounds,
        }
    }

    fn workgroup(&mut self) {
        self.zero_workgroup_memory();
        self.body();
    }

    fn declare_registers(&mut self) {
        for (width, count) in WIDTHS.into_iter().zip(self.register_counts) {
            if count > 0 {
                emit!(
                    self,
                    ".reg .{} {}<{count}>",
                    bits_suffix(width),
                    prefix(width)
                );
            }
        }
        if self.has_subgroup_operations {
            emit!(self, ".reg .b32 %active, %leaving");
        }
    }

    fn line(&mut self, line: fmt::Arguments) {
        // Writing to a string cannot fail.
        let _ = writeln!(self.text, "{line}");
    }

    fn temporary(&mut self, width: Width) -> Term {
        let count = &mut self.register_counts[width as usize];
        *count += 1;
        Term::Register(width, *count - 1)
    }

    fn register(&self, register: Register) -> Term {
        self.names[register.index()]
    }

    fn operand(&self, operand: Operand, ty: Type) -> Term {
        match operand {
            Operand::Register(register) => self.register(register),
            Operand::Constant(bits) => Term::Constant(ty, bits),
        }
    }

    /// An operand whose type does not matter.
    fn bits(&self, operand: Operand) -> Term {
        self.operand(operand, Type::U64)
    }

    /// An operand for a place where PTX takes no constant.
    fn in_register(&mut self, operand: Operand, width: Width) -> Term {
        let term = self.bits(operand);
        if let Term::Register(..) = term {
            return term;
        }
        let register = self.temporary(width);
        emit!(self, "mov.{} {register}, {term}", bits_suffix(width));
        register
    }

    /// The thread's `local_invocation_index`.
    fn local_index(&mut self) -> Term {
        let [index, id] = [(); 2].map(|()| self.temporary(Width::Bits32));
        let [x, y, z] = self.kernel.workgroup_size;
        emit!(self, "mov.u32 {index}, %tid.x");
        for (axis, size, stride) in [('y', y, x), ('z', z, x * y)] {
            if size > 1 {
                emit!(self, "mov.u32 {id}, %tid.{axis}");
                emit!(self, "mad.lo.u32 {index}, {id}, {stride}, {index}");
            }
        }
        index
    }

    fn threads(&self) -> u32 {
        self.kernel.workgroup_size.iter().product()
    }
}

/// PTX names are ASCII. The printer's own all start with `$` or `%`, so none can clash.
fn entry_name(wgsl: &str) -> String {
    let is_plain = wgsl
        .chars()
        .all(|it| it.is_ascii_alphanumeric() || it == '_')
        && wgsl != "_"
        && !["WARP_SZ", "function_name", "inlined_at"].contains(&wgsl);
    if is_plain { wgsl } else { "main" }.to_owned()
}
