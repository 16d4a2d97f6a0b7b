//! Parameters, variables, loads, stores and atomics.

use std::fmt::{self, Display};

use naga::MemoryDecorations;

use super::{Passing, Printer, Term, bits_suffix, emit, suffix};
use crate::shader::SlotKind;
use crate::shader::ir::{self, Access, Atomic, Binary, Memory, Operand, Register, Type, Width};

/// Of every variable, and the size of the widest access.
const ALIGNMENT: u32 = 16;
/// More shared memory than this cannot be declared, only asked for at launch.
const MAX_STATIC_SHARED_BYTES: u32 = 48 << 10;

/// The workgroup's variables, side by side in one array.
pub(super) struct Shared {
    offsets: Vec<u32>,
    bytes: u32,
}

impl Shared {
    pub fn new(kernel: &ir::Kernel) -> Self {
        let (mut offsets, mut bytes) = (Vec::new(), 0);
        for variable in &kernel.workgroup {
            offsets.push(bytes);
            bytes += variable.bytes.next_multiple_of(ALIGNMENT);
        }
        Self { offsets, bytes }
    }

    pub fn dynamic_bytes(&self) -> u32 {
        match self.bytes {
            ..=MAX_STATIC_SHARED_BYTES => 0,
            bytes => bytes,
        }
    }
}

/// An operand in brackets.
struct Address {
    base: String,
    offset: u32,
}

impl Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.offset {
            0 => write!(f, "[{}]", self.base),
            offset => write!(f, "[{}+{offset}]", self.base),
        }
    }
}

/// One term, or a vector of them: the instruction's suffix for that, and the operand.
fn vector(terms: &[Term]) -> (String, String) {
    let list: Vec<_> = terms.iter().map(Term::to_string).collect();
    match terms {
        [only] => (String::new(), only.to_string()),
        _ => (
            format!(".v{}", terms.len()),
            format!("{{{}}}", list.join(", ")),
        ),
    }
}

/// Whether the atomic is a release where they are [ordered](crate::shader::Options::ordered_atomics).
pub(super) fn may_release(op: &Atomic, result: Option<Register>, access: &Access) -> bool {
    matches!(
        (op, result, access.memory),
        (Atomic::Update(..), None, Memory::Slot(_))
    )
}

fn width_of(access: &Access) -> Width {
    match access.scalar_bytes {
        8 => Width::Bits64,
        _ => Width::Bits32,
    }
}

impl Printer<'_> {
    pub(super) fn parameters(&self) -> String {
        let parameters = self.program.slots.iter().enumerate().map(|(at, slot)| {
            let address = format!("\n    .param .u64 $slot{at}");
            match Passing::of(slot) {
                Passing::AddressAndLength => format!("{address},\n    .param .u32 $length{at}"),
                Passing::Address => address,
                Passing::Inline => {
                    format!(
                        "\n    .param .align {ALIGNMENT} .b8 $slot{at}[{}]",
                        slot.bytes
                    )
                }
            }
        });
        parameters.collect::<Vec<_>>().join(",")
    }

    pub(super) fn declare_module_memory(&mut self) {
        if self.shared.dynamic_bytes() > 0 {
            self.line(format_args!(
                ".extern .shared .align {ALIGNMENT} .b8 $shared[];\n"
            ));
        }
        for (at, table) in self.kernel.tables.iter().enumerate() {
            let bytes: Vec<_> = table.iter().map(u8::to_string).collect();
            let (count, bytes) = (bytes.len(), bytes.join(", "));
            self.line(format_args!(
                ".global .align {ALIGNMENT} .b8 $table{at}[{count}] = {{{bytes}}};\n"
            ));
        }
    }

    pub(super) fn declare_function_memory(&mut self) {
        if let bytes @ 1..=MAX_STATIC_SHARED_BYTES = self.shared.bytes {
            emit!(self, ".shared .align {ALIGNMENT} .b8 $shared[{bytes}]");
        }
        for (at, variable) in self.kernel.private.iter().enumerate() {
            let bytes = variable.bytes;
            emit!(self, ".local .align {ALIGNMENT} .b8 $private{at}[{bytes}]");
        }
    }

    /// Puts the address of each buffer in a register named for its slot.
    pub(super) fn load_addresses(&mut self) {
        for (at, slot) in self.program.slots.iter().enumerate() {
            if Passing::of(slot) != Passing::Inline {
                emit!(self, ".reg .b64 %slot{at}");
                emit!(self, "ld.param.u64 %slot{at}, [$slot{at}]");
            }
        }
    }

    pub(super) fn zero_workgroup_memory(&mut self) {
        let (bytes, step) = (self.shared.bytes, self.threads() * ALIGNMENT);
        if bytes == 0 || !self.kernel.zero_workgroup {
            return;
        }
        let index = self.local_index();
        let [offset, address, zero] = [(); 3].map(|()| self.temporary(Width::Bits32));
        let (inside, again) = (self.temporary(Width::Bool), self.new_label());
        emit!(self, "mov.b32 {zero}, 0");
        emit!(self, "mul.lo.u32 {offset}, {index}, {ALIGNMENT}");
        emit!(self, "setp.lt.u32 {inside}, {offset}, {bytes}");
        self.place(again);
        emit!(self, "mov.u32 {address}, $shared");
        emit!(self, "add.u32 {address}, {address}, {offset}");
        let (_, zeros) = vector(&[zero; 4]);
        emit!(self, "@{inside} st.shared.v4.b32 [{address}], {zeros}");
        if step < bytes {
            emit!(self, "add.u32 {offset}, {offset}, {step}");
            emit!(self, "setp.lt.u32 {inside}, {offset}, {bytes}");
            emit!(self, "@{inside} bra {again}");
        }
        emit!(self, "bar.sync 0");
    }

    /// The state space of a plain access, with its qualifiers.
    fn space(&self, memory: Memory) -> &'static str {
        let slot = match memory {
            Memory::Slot(at) => &self.program.slots[at],
            Memory::Workgroup(_) => return "shared",
            Memory::Private(_) => return "local",
            Memory::Table(_) => return "global.nc",
        };
        let variable = &self.program.module.global_variables[slot.global];
        match (Passing::of(slot), slot.kind) {
            (Passing::Inline, _) => "param",
            _ if variable.memory_decorations != MemoryDecorations::empty() => "volatile.global",
            (_, SlotKind::Storage { writable: true }) => "global",
            _ => "global.nc",
        }
    }

    fn space_of(&self, access: &Access) -> &'static str {
        match access.memory {
            Memory::Workgroup(_) if access.is_volatile => "volatile.shared",
            Memory::Slot(_) if access.is_volatile => "volatile.global",
            memory => self.space(memory),
        }
    }

    fn address(&mut self, access: &Access) -> Address {
        let (base, start) = match access.memory {
            Memory::Slot(at) if self.space(access.memory) == "param" => (format!("$slot{at}"), 0),
            Memory::Slot(at) => (format!("%slot{at}"), 0),
            Memory::Workgroup(at) => ("$shared".to_owned(), self.shared.offsets[at]),
            Memory::Private(at) => (format!("$private{at}"), 0),
            Memory::Table(at) => (format!("$table{at}"), 0),
        };
        let mut offset = access.offset.saturating_add(start);
        let fits = i32::try_from(offset).is_ok();
        if access.indices.is_empty() && fits {
            return Address { base, offset };
        }

        let (width, multiply) = match access.memory {
            Memory::Workgroup(_) => (Width::Bits32, "lo"),
            _ => (Width::Bits64, "wide"),
        };
        let (sum, bits) = (self.temporary(width), &bits_suffix(width)[1..]);
        let mut base = base;
        if base.starts_with('$') {
            emit!(self, "mov.u{bits} {sum}, {base}");
            base = sum.to_string();
        }
        for index in &access.indices {
            let (register, stride) = (self.register(index.register), index.stride);
            // The driver makes one instruction of these two, and two of a `mad.wide`.
            let scaled = self.temporary(width);
            emit!(self, "mul.{multiply}.s32 {scaled}, {register}, {stride}");
            emit!(self, "add.s{bits} {sum}, {base}, {scaled}");
            base = sum.to_string();
        }
        if !fits {
            emit!(self, "add.u{bits} {sum}, {base}, {offset}");
            (base, offset) = (sum.to_string(), 0);
        }
        Address { base, offset }
    }

    pub(super) fn load(&mut self, results: &[Register], access: &Access) {
        let (mut space, address) = (self.space_of(access), self.address(access));
        if let (Memory::Slot(at), "global.nc") = (access.memory, space)
            && let name @ Some(_) = &self.program.options.streamed
            && *name == self.program.module.global_variables[self.program.slots[at].global].name
        {
            space = "global.cs.nc";
        }
        let results: Vec<_> = results.iter().map(|&it| self.register(it)).collect();
        let ((count, results), bits) = (vector(&results), 8 * access.scalar_bytes);
        emit!(self, "ld.{space}{count}.u{bits} {results}, {address}");
    }

    pub(super) fn store(&mut self, values: &[Operand], access: &Access) {
        let (mut space, address) = (self.space_of(access), self.address(access));
        if let Memory::Slot(_) = access.memory
            && self.program.options.streamed.is_some()
            && self.releases_left == 0
        {
            space = "global.cs";
        }
        let values = values
            .iter()
            .map(|&it| self.in_register(it, width_of(access)));
        let (count, values) = vector(&values.collect::<Vec<_>>());
        let bits = 8 * access.scalar_bytes;
        emit!(self, "st.{space}{count}.u{bits} {address}, {values}");
    }

    pub(super) fn atomic(
        &mut self,
        result: Option<Register>,
        op: Atomic,
        ty: Type,
        access: &Access,
    ) {
        let (address, bits) = (self.address(access), bits_suffix(ty.width()));
        let (space, scope) = match access.memory {
            Memory::Workgroup(_) => ("shared", "relaxed.cta"),
            _ => ("global", "relaxed.gpu"),
        };
        let order = if self.independent_threads {
            scope
        } else {
            "volatile"
        };
        let to = match result {
            Some(result) => self.register(result),
            None => self.temporary(ty.width()),
        };
        if may_release(&op, result, access) {
            self.releases_left = self.releases_left.saturating_sub(1);
        }
        let is_ordered = self.program.options.ordered_atomics && space == "global";
        let (order, release) = match op {
            _ if !is_ordered => (order, ""),
            Atomic::Load if self.independent_threads => ("acquire.gpu", ""),
            _ if self.independent_threads && may_release(&op, result, access) => {
                (order, "release.gpu.")
            }
            _ => (order, ""),
        };
        let needs_fences = is_ordered && !self.independent_threads;
        if needs_fences {
            emit!(self, "membar.gl");
        }
        match op {
            Atomic::Load => emit!(self, "ld.{order}.{space}.{bits} {to}, {address}"),
            Atomic::Store(value) => {
                let value = self.in_register(value, ty.width());
                emit!(self, "st.{order}.{space}.{bits} {address}, {value}");
            }
            Atomic::Exchange(value) => {
                let value = self.bits(value);
                emit!(self, "atom.{space}.exch.{bits} {to}, {address}, {value}");
            }
            Atomic::CompareExchange { expected, value } => {
                let [expected, value] = [expected, value].map(|it| self.bits(it));
                emit!(
                    self,
                    "atom.{space}.cas.{bits} {to}, {address}, {expected}, {value}"
                );
            }
            Atomic::Update(_, value) if ty == Type::F64 && !self.independent_threads => {
                let (value, again) = (self.operand(value, ty), self.new_label());
                let [old, sum, found] = [(); 3].map(|()| self.temporary(Width::Bits64));
                let has_changed = self.temporary(Width::Bool);
                emit!(self, "ld.volatile.{space}.b64 {old}, {address}");
                self.place(again);
                emit!(self, "add.rn.f64 {sum}, {old}, {value}");
                emit!(
                    self,
                    "atom.{space}.cas.b64 {found}, {address}, {old}, {sum}"
                );
                emit!(self, "setp.ne.b64 {has_changed}, {found}, {old}");
                emit!(self, "mov.b64 {old}, {found}");
                emit!(self, "@{has_changed} bra {again}");
                emit!(self, "mov.b64 {to}, {old}");
            }
            Atomic::Update(op, value) => {
                let (name, suffix) = match op {
                    Binary::Min => ("min", suffix(ty)),
                    Binary::Max => ("max", suffix(ty)),
                    Binary::And => ("and", bits),
                    Binary::Or => ("or", bits),
                    Binary::Xor => ("xor", bits),
                    _ if ty == Type::I64 => ("add", "u64"),
                    _ => ("add", suffix(ty)),
                };
                let value = self.operand(value, ty);
                match result {
                    Some(_) => emit!(
                        self,
                        "atom.{space}.{name}.{suffix} {to}, {address}, {value}"
                    ),
                    None => emit!(
                        self,
                        "red.{release}{space}.{name}.{suffix} {address}, {value}"
                    ),
                }
            }
        }
        if needs_fences {
            emit!(self, "membar.gl");
        }
    }
}
