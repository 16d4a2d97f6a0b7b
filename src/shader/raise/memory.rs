//! Memory as arrays of cells: its declarations, loads and stores.

use std::num::NonZeroU32;

use naga::BinaryOperator::{
    Add, And, Divide, Equal, InclusiveOr, Multiply, ShiftLeft, ShiftRight, Subtract,
};
use naga::{
    AddressSpace, ArraySize, Expression, GlobalVariable, Handle, Scalar, Span, StructMember,
    TypeInner, VectorSize,
};

use super::cells::{Cell, Record, gcd, size, survey};
use super::{Value, Writer, scalar};
use crate::shader::ir::{Access, Memory, Operand, Register, Type, Width};
use crate::shader::{SlotKind, layout};

#[derive(Clone, Copy)]
pub(super) struct Declared {
    /// A pointer to the whole or, for a table, its value.
    base: Value,
    cell: Cell,
    record: Option<Record>,
    /// `None` if it is runtime-sized.
    cells: Option<u32>,
}

fn scalar_width(access: &Access) -> Width {
    match access.scalar_bytes {
        8 => Width::Bits64,
        _ => Width::Bits32,
    }
}

/// Where an access starts.
pub(super) struct Location {
    memory: Memory,
    declared: Declared,
    /// The number of its first cell is this plus `cells`.
    index: Option<Value>,
    cells: u32,
    /// How many bytes into that cell.
    within: Within,
}

impl Location {
    /// The type of the cell that comes `later` after the first.
    pub fn cell(&self, later: u32) -> Cell {
        let Declared { cell, record, .. } = self.declared;
        record.map_or(cell, |it| it.cell(self.cells + later, cell))
    }
}

#[derive(Clone, Copy)]
enum Within {
    Fixed(u32),
    Varying(Value),
}

impl Writer<'_> {
    pub(super) fn declare_memories(&mut self) {
        let (program, kernel) = (self.program, self.kernel);
        let usages = survey(&kernel.body);
        let usage = |memory| usages.get(&memory).cloned().unwrap_or_default();
        for (at, slot) in program.slots.iter().enumerate() {
            let (memory, original) = (
                Memory::Slot(at),
                &program.module.global_variables[slot.global],
            );
            let (cell, bytes) = match slot.kind {
                SlotKind::Storage { .. } => {
                    let (fixed, stride) = self.extent(at);
                    (
                        usage(memory).storage_cell(self.target, gcd(fixed, stride)),
                        None,
                    )
                }
                SlotKind::Uniform => ((Cell::Words(4), None), Some(slot.bytes)),
                SlotKind::Immediate => ((Cell::Words(1), None), Some(slot.bytes)),
            };
            let base = self.declare(memory, original.clone(), cell, bytes);
            // A name keeps a variable that nothing uses.
            let names = &mut self.code.function.named_expressions;
            names.insert(base, format!("slot{at}"));
        }
        let own = [
            (
                Memory::Workgroup as fn(usize) -> Memory,
                AddressSpace::WorkGroup,
                &kernel.workgroup,
            ),
            (Memory::Private, AddressSpace::Private, &kernel.private),
        ];
        for (memory, space, variables) in own {
            for (at, variable) in variables.iter().enumerate() {
                let usage = usage(memory(at));
                let cell = match space {
                    AddressSpace::Private => usage.private_cell(),
                    _ => usage.shared_cell(self.target),
                };
                let global = GlobalVariable {
                    name: Some(variable.name.clone()).filter(|name| !name.is_empty()),
                    space,
                    binding: None,
                    ty: self.words_type(1),
                    init: None,
                    memory_decorations: naga::MemoryDecorations::empty(),
                };
                self.declare(memory(at), global, (cell, None), Some(variable.bytes));
            }
        }
        for (at, bytes) in kernel.tables.iter().enumerate() {
            self.declare_table(Memory::Table(at), bytes);
        }
    }

    /// The bytes before a slot's runtime-sized array, and that array's stride. Without one, both are its size.
    fn extent(&self, slot: usize) -> (u32, u32) {
        let (module, slot) = (&self.program.module, &self.program.slots[slot]);
        let ty = module.global_variables[slot.global].ty;
        layout::of_types(module)[ty.index()]
            .runtime_sized_tail()
            .unwrap_or((slot.bytes, slot.bytes))
    }

    fn cell_type(&mut self, cell: Cell) -> Handle<naga::Type> {
        match cell {
            Cell::Words(count) => self.words_type(count),
            Cell::Half => self.add_type(TypeInner::Scalar(Scalar::F16)),
            Cell::Atomic(ty) => self.add_type(TypeInner::Atomic(scalar(ty))),
        }
    }

    fn struct_type(&mut self, words: u32, cell: impl Fn(u32) -> Cell) -> Handle<naga::Type> {
        let member = |at| StructMember {
            name: Some(format!("word{at}")),
            ty: self.cell_type(cell(at)),
            binding: None,
            offset: 4 * at,
        };
        let (members, span) = ((0..words).map(member).collect(), 4 * words);
        self.add_type(TypeInner::Struct { members, span })
    }

    fn array_type(
        &mut self,
        cell: Cell,
        record: Option<Record>,
        length: Option<u32>,
    ) -> Handle<naga::Type> {
        let (base, stride) = match record {
            Some(it) => (
                self.struct_type(it.words, |at| it.cell(at, cell)),
                4 * it.words,
            ),
            None => (self.cell_type(cell), cell.bytes()),
        };
        let size =
            (length.and_then(NonZeroU32::new)).map_or(ArraySize::Dynamic, ArraySize::Constant);
        self.add_type(TypeInner::Array { base, size, stride })
    }

    /// Adds `global`, with a type of cells in place of its own.
    fn declare(
        &mut self,
        memory: Memory,
        mut global: GlobalVariable,
        (cell, record): (Cell, Option<Record>),
        bytes: Option<u32>,
    ) -> Value {
        let cells = bytes.map(|bytes| bytes.div_ceil(cell.bytes()).max(1));
        global.ty = match (global.space, cells) {
            // HLSL would give each element of an array 16 bytes.
            (AddressSpace::Immediate, Some(words)) => self.struct_type(words, |_| cell),
            _ => self.array_type(cell, record, cells),
        };
        let global = self.module.global_variables.append(global, Span::UNDEFINED);
        let base = self.code.pointer(global, &[]);
        self.memories.insert(
            memory,
            Declared {
                base,
                cell,
                record,
                cells,
            },
        );
        base
    }

    fn declare_table(&mut self, memory: Memory, bytes: &[u8]) {
        let (cell, cells) = (Cell::Words(1), Some(bytes.len().div_ceil(4) as u32));
        let ty = self.array_type(cell, None, cells);
        let expressions = &mut self.module.global_expressions;
        let words = bytes.chunks(4).map(|word| {
            let word = word
                .iter()
                .rfold(0, |all, &byte| all << 8 | u32::from(byte));
            expressions.append(
                Expression::Literal(naga::Literal::U32(word)),
                Span::UNDEFINED,
            )
        });
        let components = words.collect();
        let init = expressions.append(Expression::Compose { ty, components }, Span::UNDEFINED);
        let name = Some("table".to_owned());
        let constant =
            (self.module.constants).append(naga::Constant { name, ty, init }, Span::UNDEFINED);
        let base = self.code.value(Expression::Constant(constant));
        self.memories.insert(
            memory,
            Declared {
                base,
                cell,
                record: None,
                cells,
            },
        );
    }

    /// What `arrayLength` gave for the slot as its author declared it.
    pub(super) fn length(&mut self, slot: usize) -> Value {
        let (
            Declared {
                base, cell, record, ..
            },
            (fixed, stride),
        ) = (self.memories[&Memory::Slot(slot)], self.extent(slot));
        let element = record.map_or(cell.bytes(), |it| 4 * it.words);
        let unit = gcd(gcd(fixed, stride), element);
        let cells = self.code.value(Expression::ArrayLength(base));
        let units = self.with_word(cells, Multiply, element / unit);
        let in_array = self.with_word(units, Subtract, fixed / unit);
        self.with_word(in_array, Divide, stride / unit)
    }

    pub(super) fn locate(&mut self, access: &Access, bytes: u32) -> Location {
        let declared = self.memories[&access.memory];
        let cell = declared.cell.bytes();
        let is_whole = (access.indices.iter()).all(|it| it.stride.is_multiple_of(cell));
        let mut index = None;
        for it in &access.indices {
            let value = self.read(it.register);
            let term = self.with_word(value, Multiply, it.stride / if is_whole { cell } else { 1 });
            index = Some(index.map_or(term, |sum| self.code.binary(Add, sum, term)));
        }
        let (mut cells, mut within) = (access.offset / cell, Within::Fixed(access.offset % cell));
        if let Some(sum) = index.filter(|_| !is_whole) {
            let address = self.with_word(sum, Add, access.offset);
            (index, cells) = (Some(self.with_word(address, ShiftRight, cell.ilog2())), 0);
            within = match bytes < cell {
                true => Within::Varying(self.with_word(address, And, cell - 1)),
                false => Within::Fixed(0),
            };
        }
        let memory = access.memory;
        Location {
            memory,
            declared,
            index,
            cells,
            within,
        }
    }

    /// A pointer to the cell that comes `later` after the first or, in a table, that cell's value.
    pub(super) fn cell(&mut self, at: &Location, later: u32) -> Value {
        let (base, cells) = (at.declared.base, at.cells.wrapping_add(later));
        if let Some(Record { words, .. }) = at.declared.record {
            let index = at.index.unwrap_or_else(|| self.word(0));
            let index = self.with_word(index, Add, cells);
            let index = self.with_word(index, Divide, words);
            let record = self.code.value(Expression::Access { base, index });
            return self.code.element(record, (cells % words) as usize);
        }
        match at.index {
            Some(index) => {
                let index = self.with_word(index, Add, cells);
                self.code.value(Expression::Access { base, index })
            }
            // naga refuses a constant index out of bounds, even where no thread gets to it.
            None => (self.code).element(
                base,
                cells.min(at.declared.cells.unwrap_or(1 << 31) - 1) as usize,
            ),
        }
    }

    /// The bits of a cell: a word, or a vector of them.
    pub(super) fn load_cell(&mut self, at: &Location, later: u32) -> Value {
        let is_immediate = matches!(at.memory, Memory::Slot(slot) if self.program.slots[slot].kind == SlotKind::Immediate);
        if let (true, Some(index), Some(members)) = (is_immediate, at.index, at.declared.cells) {
            let index = self.with_word(index, Add, at.cells.wrapping_add(later));
            return (0..members).fold(index, |other, member| {
                let pointer = self.code.element(at.declared.base, member as usize);
                let (word, is_meant) = (
                    self.code.load(pointer),
                    self.with_word(index, Equal, member),
                );
                self.code.select(is_meant, word, other)
            });
        }
        let cell = self.cell(at, later);
        if let Memory::Table(_) = at.memory {
            return cell;
        }
        let value = self.code.load(cell);
        match at.cell(later) {
            Cell::Words(_) => value,
            Cell::Atomic(ty) => self.bits(ty, value),
            Cell::Half => {
                let size = VectorSize::Bi;
                let twice = self.code.value(Expression::Splat { size, value });
                let word = self.bits(Type::F32, twice);
                self.with_word(word, And, 0xffff)
            }
        }
    }

    fn store_cell(&mut self, at: &Location, later: u32, bits: Value) {
        let value = match at.cell(later) {
            Cell::Words(_) => bits,
            Cell::Atomic(ty) => self.typed(ty, bits),
            Cell::Half => {
                let ty = self.add_type(Scalar::F16.to_inner_vector(VectorSize::Bi));
                let halves = self.code.value(Expression::Bitcast { expr: bits, ty });
                self.code.element(halves, 0)
            }
        };
        let pointer = self.cell(at, later);
        self.code.store(pointer, value);
    }

    /// How many bits into its cell an access starts.
    pub(super) fn bit_offset(&mut self, at: &Location) -> Value {
        match at.within {
            Within::Fixed(bytes) => self.word(8 * bytes),
            Within::Varying(bytes) => self.with_word(bytes, Multiply, 8),
        }
    }

    /// The words of an access that is smaller than its cell. Of less than a word, the upper bits are arbitrary.
    fn load_part(&mut self, at: &Location, bytes: u32) -> Vec<Value> {
        let base = self.load_cell(at, 0);
        let words = (0..bytes.div_ceil(4)).map(|later| match at.within {
            _ if at.declared.cell.bytes() <= 4 => base,
            Within::Fixed(within) => self.code.element(base, (within / 4 + later) as usize),
            Within::Varying(within) => {
                let first = self.with_word(within, ShiftRight, 2);
                let index = self.with_word(first, Add, later);
                self.code.value(Expression::Access { base, index })
            }
        });
        let mut words: Vec<_> = words.collect();
        if bytes < 4 {
            let offset = self.bit_offset(at);
            let count = self.with_word(offset, And, 31);
            words[0] = self.code.binary(ShiftRight, words[0], count);
        }
        words
    }

    /// The same bytes in pieces of `to` bytes, from pieces of `from`. Each is in the low bits of its value.
    fn regroup(&mut self, pieces: &[Value], from: u32, to: u32, bytes: u32) -> Vec<Value> {
        if from == to {
            return pieces.to_vec();
        }
        let mask = |bytes: u32| u32::MAX >> (32 - 8 * bytes.min(4));
        let mut words = Vec::new();
        for group in pieces.chunks(4u32.div_ceil(from) as usize) {
            if from >= 4 {
                words.extend(self.split(group[0], from / 4));
                continue;
            }
            let mut word = None;
            for (at, &piece) in (0..).zip(group) {
                let piece = self.with_word(piece, And, mask(from));
                let placed = self.with_word(piece, ShiftLeft, 8 * from * at);
                word =
                    Some(word.map_or(placed, |word| self.code.binary(InclusiveOr, word, placed)));
            }
            words.extend(word);
        }
        let starts = (0..bytes).step_by(to as usize);
        let piece = |start: u32| {
            let rest = &words[start as usize / 4..];
            if to >= 4 {
                return self.join(&rest[..to as usize / 4]);
            }
            let shifted = self.with_word(rest[0], ShiftRight, start % 4 * 8);
            self.with_word(shifted, And, mask(to))
        };
        starts.map(piece).collect()
    }

    pub(super) fn load(&mut self, results: &[Register], access: &Access) {
        let bytes = size(access, results.len());
        let at = self.locate(access, bytes);
        let (pieces, piece_bytes) = match at.declared.cell.bytes() {
            cell if bytes < cell => (self.load_part(&at, bytes), 4),
            cell => (
                (0..bytes / cell)
                    .map(|later| self.load_cell(&at, later))
                    .collect(),
                cell,
            ),
        };
        let values = self.regroup(&pieces, piece_bytes, access.scalar_bytes.into(), bytes);
        for (&result, value) in results.iter().zip(values) {
            self.write(result, value);
        }
    }

    pub(super) fn store(&mut self, values: &[Operand], access: &Access) {
        let bytes = size(access, values.len());
        let at = self.locate(access, bytes);
        let cell = at.declared.cell.bytes();
        let values: Vec<_> = values
            .iter()
            .map(|&it| self.operand(it, scalar_width(access)))
            .collect();
        let pieces = self.regroup(&values, access.scalar_bytes.into(), cell.min(bytes), bytes);
        if bytes < cell {
            self.modify(&at, bytes, |_, _| pieces[0]);
            return;
        }
        for (later, piece) in (0..).zip(pieces) {
            self.store_cell(&at, later, piece);
        }
    }
}
