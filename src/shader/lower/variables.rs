//! Where variables live, and how they are indexed, read and written.

use std::rc::Rc;

use naga::{
    AddressSpace, Expression, Function, GlobalVariable, Handle, LocalVariable, Scalar, TypeInner,
};
use rustc_hash::{FxHashMap, FxHashSet};

use super::address::{Address, WIDEST_BYTES};
use super::code::Cell;
use super::number::Number;
use super::types::{Elements, Extent, Leaf, held_as};
use super::{Lowerer, Scalars, Value, unexpected};
use crate::error::Result;
use crate::shader::ir::{self, Atomic, Memory, Statement, Type};

/// No GPU has registers for more scalars than this.
const MAX_CELLS: u32 = 256;
/// An index that is known only at run time chooses with selects among at most this many scalars.
const MAX_SELECTED: u32 = 16;
/// Larger variables in memory are zeroed by a loop.
const MAX_UNROLLED_ZEROS: u32 = 8;
/// A variable in memory hides its constants, which can send others there. After this many walks, all go.
const MAX_WALKS: u32 = 4;

/// A variable of the source. Calls never recurse, so all calls of a function can share its memory.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Name {
    Private(Handle<GlobalVariable>),
    Local(Option<Handle<Function>>, Handle<LocalVariable>),
    /// The copy of a value that is indexed at run time, by the address of its expression.
    Spill(*const Expression),
}

/// Which variables are in memory.
#[derive(Default)]
pub(super) struct Placement {
    in_memory: FxHashSet<Name>,
    walks: u32,
}

impl Placement {
    pub fn move_to_memory(&mut self, names: FxHashSet<Name>) {
        self.in_memory.extend(names);
        self.walks += 1;
    }

    fn is_in_memory(&self, name: Name, scalars: u32) -> bool {
        let most = match self.walks {
            ..MAX_WALKS => MAX_CELLS,
            _ => MAX_SELECTED,
        };
        scalars > most || self.in_memory.contains(&name)
    }
}

#[derive(Default)]
pub(super) struct Memories<'a> {
    pub workgroup: Vec<ir::Variable>,
    pub private: Vec<ir::Variable>,
    pub tables: Vec<Vec<u8>>,
    private_by_name: FxHashMap<Name, usize>,
    tables_by_bytes: FxHashMap<Vec<u8>, usize>,
    /// Spares a large constant that is indexed often from being laid out each time. Holding the scalars
    /// keeps their address from being used again.
    tables_by_value: FxHashMap<*const Number<'a>, (Scalars<'a>, Address)>,
}

/// A part of a variable that lives in registers.
#[derive(Clone)]
pub(super) struct Cells<'a> {
    name: Name,
    /// Those of the whole variable.
    pub all: Rc<[Cell]>,
    /// Each place where the part may start, and the condition for it. At most one holds.
    starts: Vec<(Number<'a>, u32)>,
}

impl<'a> Lowerer<'a> {
    pub(super) fn declare_globals(&mut self) -> Result<()> {
        let module = self.module;
        for (handle, variable) in module.global_variables.iter() {
            let ty = &module.types[variable.ty].inner;
            let mut slots = self.program.slots.iter().enumerate();
            let value = match (variable.space, slots.find(|it| it.1.global == handle)) {
                (AddressSpace::Storage { .. }, Some((index, _))) => {
                    Value::Memory(Address::new(Memory::Slot(index), storage_alignment(ty)))
                }
                (_, Some((index, slot))) => Value::Memory(Address::uniform(index, slot.bytes)),
                (AddressSpace::WorkGroup, _) => {
                    let memory = Memory::Workgroup(self.memories.workgroup.len());
                    self.memories.workgroup.push(ir::Variable {
                        name: variable.name.clone().unwrap_or_default(),
                        bytes: ty.size(module.to_ctx()),
                    });
                    Value::Memory(Address::new(memory, WIDEST_BYTES))
                }
                (AddressSpace::Private, _) => {
                    let initial = variable.init.map(|it| self.constant(it)).transpose()?;
                    match initial {
                        Some(initial) if !self.unrolling.is_ever_written(handle) => {
                            Value::Scalars(initial)
                        }
                        _ => self.declare(Name::Private(handle), &variable.name, ty, initial)?,
                    }
                }
                (space, _) => return Err(unexpected(space)),
            };
            self.globals.push(value);
        }
        Ok(())
    }

    /// A thread's own variable, which starts as `initial` or as zeros.
    pub(super) fn declare(
        &mut self,
        name: Name,
        spelling: &Option<String>,
        ty: &TypeInner,
        initial: Option<Scalars<'a>>,
    ) -> Result<Value<'a>> {
        let code = self.code;
        if self.placement.is_in_memory(name, self.types.count(ty)) {
            let (address, bytes) = self.private_memory(name, spelling, ty);
            match initial.filter(|it| it.iter().any(|value| value.constant() != Some(0))) {
                Some(initial) => address.store(code, &self.leaves(ty)?, &initial, 0),
                None => self.zero(&address, bytes / WIDEST_BYTES)?,
            }
            return Ok(Value::Memory(address));
        }
        let initial = initial.map_or_else(|| self.zeros(ty), Ok)?;
        let cells = initial.iter().map(|&value| {
            let cell = code.cell(value.ty);
            code.write(cell, value);
            cell
        });
        Ok(Value::Cells(Cells {
            name,
            all: cells.collect(),
            starts: vec![(code.constant(Type::Bool, 1), 0)],
        }))
    }

    pub(super) fn zeros(&mut self, ty: &TypeInner) -> Result<Scalars<'a>> {
        let leaves = self.leaves(ty)?.into_iter();
        let zeros = leaves.map(|leaf| self.code.constant(held_as(leaf.scalar), 0));
        Ok(zeros.collect())
    }

    /// The memory for `name`, and its size.
    fn private_memory(
        &mut self,
        name: Name,
        spelling: &Option<String>,
        ty: &TypeInner,
    ) -> (Address, u32) {
        let bytes = ty.size(self.module.to_ctx()).next_multiple_of(WIDEST_BYTES);
        let private = &mut self.memories.private;
        let index = self
            .memories
            .private_by_name
            .entry(name)
            .or_insert_with(|| {
                let name = spelling.clone().unwrap_or_default();
                private.push(ir::Variable { name, bytes });
                private.len() - 1
            });
        (Address::new(Memory::Private(*index), WIDEST_BYTES), bytes)
    }

    /// Zeroes `pieces` times 16 bytes.
    fn zero(&self, address: &Address, pieces: u32) -> Result<()> {
        let (code, scalar) = (self.code, Scalar::U32);
        let leaves = [0, 4, 8, 12].map(|offset| Leaf { scalar, offset });
        let zero_piece = |piece| {
            let address = address.clone().element(piece, WIDEST_BYTES);
            address.store(code, &leaves, &[code.word(0); 4], 0);
        };
        if pieces <= MAX_UNROLLED_ZEROS {
            (0..pieces).for_each(|piece| zero_piece(code.word(piece)));
            return Ok(());
        }
        let counter = code.cell(Type::U32);
        code.write(counter, code.word(0));
        code.forget(counter);
        code.block(|done| {
            code.repeat(|| {
                let piece = code.read(counter);
                zero_piece(piece);
                code.write(counter, piece + 1);
                code.when((piece + 1).equals(code.word(pieces)), || code.leave(done));
                Ok(())
            })
        })
    }

    /// The part of `whole` that starts at `start` and has type `ty`.
    pub(super) fn part(&mut self, whole: Value<'a>, start: Extent, ty: &TypeInner) -> Value<'a> {
        match whole {
            Value::Scalars(scalars) => {
                let count = self.types.count(ty);
                self.work += u64::from(count);
                Value::Scalars(scalars[start.scalars as usize..][..count as usize].into())
            }
            Value::Cells(mut cells) => {
                (cells.starts.iter_mut()).for_each(|it| it.1 += start.scalars);
                Value::Cells(cells)
            }
            Value::Memory(address) => Value::Memory(address.advanced(start.bytes)),
        }
    }

    /// Element `index`, a `U32`, of the expression `base`. `ty` is the element's type.
    pub(super) fn element(
        &mut self,
        base: Handle<Expression>,
        index: Number<'a>,
        ty: &TypeInner,
    ) -> Result<Value<'a>> {
        let (whole, whole_type) = (self.value(base)?, self.pointee(base));
        let whole_type = whole_type.as_ref();
        let elements = self.types.elements(whole_type);
        let Elements { count, stride } = elements.ok_or_else(|| unexpected(whole_type))?;
        if let Some(index) = index.constant() {
            // An index out of bounds is never used, unless the kernel is unchecked.
            let index = (index as u32).min(count.map_or(u32::MAX / stride.bytes, |it| it - 1));
            let start = Extent {
                scalars: index * stride.scalars,
                bytes: index * stride.bytes,
            };
            return Ok(self.part(whole, start, ty));
        }

        let count = count.unwrap_or(0);
        let is_chosen = |at: u32| index.equals(i64::from(at));
        Ok(match whole {
            Value::Memory(address) => Value::Memory(address.element(index, stride.bytes)),
            Value::Cells(mut cells) => {
                let choices = cells.starts.len() as u32 * count;
                if choices * stride.scalars > MAX_SELECTED {
                    self.misplaced.insert(cells.name);
                    return Ok(Value::Cells(cells));
                }
                let starts = cells.starts.iter().flat_map(|&(condition, start)| {
                    (0..count)
                        .map(move |at| (condition & is_chosen(at), start + at * stride.scalars))
                });
                cells.starts = starts.collect();
                Value::Cells(cells)
            }
            Value::Scalars(scalars) if scalars.len() as u32 <= MAX_SELECTED => {
                let elements = (0..).zip(scalars.chunks(stride.scalars as usize));
                Value::Scalars(choose(
                    elements.map(|(at, it)| (is_chosen(at), it.to_vec())),
                ))
            }
            Value::Scalars(scalars) => {
                let address = self.spill(base, scalars, whole_type)?;
                Value::Memory(address.element(index, stride.bytes))
            }
        })
    }

    /// Records what `expression` stands for. A value that will be indexed at run time goes to memory
    /// now, which spares a loop from copying it in every round.
    pub(super) fn define(
        &mut self,
        expression: Handle<Expression>,
        value: Value<'a>,
    ) -> Result<Value<'a>> {
        let name = Name::Spill(&self.frame.function.expressions[expression]);
        let value = match value {
            Value::Scalars(scalars) if self.placement.in_memory.contains(&name) => {
                Value::Memory(self.spill(expression, scalars, &self.pointee(expression))?)
            }
            other => other,
        };
        self.frame.values[expression.index()] = Some(value.clone());
        Ok(value)
    }

    /// As [`define`](Self::define), for a statement's result.
    pub(super) fn define_result(
        &mut self,
        result: Handle<Expression>,
        scalars: Scalars<'a>,
    ) -> Result<()> {
        self.define(result, Value::Scalars(scalars)).map(drop)
    }

    /// Puts the value of `expression` where an index can reach it.
    fn spill(
        &mut self,
        expression: Handle<Expression>,
        scalars: Scalars<'a>,
        ty: &TypeInner,
    ) -> Result<Address> {
        if let Some((_, table)) = self.memories.tables_by_value.get(&scalars.as_ptr()) {
            return Ok(table.clone());
        }
        let leaves = self.leaves(ty)?;
        let constants: Option<Vec<_>> = scalars.iter().map(|it| it.constant()).collect();
        let Some(constants) = constants else {
            let function = self.frame.function;
            let name = Name::Spill(&function.expressions[expression]);
            if !self.placement.in_memory.contains(&name) && self.placement.walks < MAX_WALKS {
                self.misplaced.insert(name);
            }
            let spelling = function.named_expressions.get(&expression).cloned();
            let (address, _) = self.private_memory(name, &spelling, ty);
            address.store(self.code, &leaves, &scalars, 0);
            return Ok(address);
        };
        let mut bytes = vec![0; ty.size(self.module.to_ctx()) as usize];
        for (leaf, bits) in leaves.iter().zip(constants) {
            let width = leaf.scalar.width.into();
            bytes[leaf.offset as usize..][..width].copy_from_slice(&bits.to_le_bytes()[..width]);
        }
        let table = self.table(bytes);
        (self.memories.tables_by_value).insert(scalars.as_ptr(), (scalars, table.clone()));
        Ok(table)
    }

    pub(super) fn table(&mut self, bytes: Vec<u8>) -> Address {
        let tables = &mut self.memories.tables;
        let entry = self.memories.tables_by_bytes.entry(bytes);
        let index = entry.or_insert_with_key(|bytes| {
            tables.push(bytes.clone());
            tables.len() - 1
        });
        Address::new(Memory::Table(*index), WIDEST_BYTES)
    }

    pub(super) fn load(
        &mut self,
        from: Value<'a>,
        ty: &TypeInner,
        line: u32,
    ) -> Result<Scalars<'a>> {
        let code = self.code;
        Ok(match (from, ty) {
            (Value::Scalars(scalars), _) => scalars,
            (Value::Cells(cells), _) => {
                let count = self.types.count(ty);
                self.spend(count)?;
                choose(cells.starts.iter().map(|&(condition, start)| {
                    let part = &cells.all[start as usize..][..count as usize];
                    (
                        condition,
                        part.iter().map(|&cell| code.read(cell)).collect(),
                    )
                }))
            }
            (Value::Memory(address), &TypeInner::Atomic(scalar)) => {
                [self.atomic(&address, scalar, Atomic::Load, line)].into()
            }
            (Value::Memory(address), _) => address.load(code, &self.leaves(ty)?, line).into(),
        })
    }

    pub(super) fn store(
        &mut self,
        to: Value<'a>,
        ty: &TypeInner,
        values: &[Number<'a>],
        line: u32,
    ) -> Result<()> {
        let code = self.code;
        match (to, ty) {
            (Value::Scalars(_), _) => return Err(unexpected("a store to a constant")),
            (Value::Cells(cells), _) => {
                for &(condition, start) in &cells.starts {
                    for (&cell, &value) in cells.all[start as usize..].iter().zip(values) {
                        code.write(cell, condition.select(value, code.read(cell)));
                    }
                }
            }
            (Value::Memory(address), &TypeInner::Atomic(scalar)) => code.push(Statement::Atomic {
                result: None,
                op: Atomic::Store(values[0].operand),
                ty: held_as(scalar),
                access: address.access(Leaf { scalar, offset: 0 }, line),
            }),
            (Value::Memory(address), _) => address.store(code, &self.leaves(ty)?, values, line),
        }
        Ok(())
    }

    /// Gives what was at `address` before `op`.
    pub(super) fn atomic(
        &self,
        address: &Address,
        scalar: Scalar,
        op: Atomic,
        line: u32,
    ) -> Number<'a> {
        let ty = held_as(scalar);
        let (result, before) = self.code.result(ty);
        self.code.push(Statement::Atomic {
            result: Some(result),
            op,
            ty,
            access: address.access(Leaf { scalar, offset: 0 }, line),
        });
        before
    }
}

/// A binding starts at a well-aligned address or, if it is one runtime-sized array, at any element.
fn storage_alignment(ty: &TypeInner) -> u32 {
    match *ty {
        TypeInner::Array { stride, .. } => 1 << stride.trailing_zeros(),
        _ => WIDEST_BYTES,
    }
}

/// The scalars whose condition holds, or the first if none does.
fn choose<'a>(choices: impl Iterator<Item = (Number<'a>, Vec<Number<'a>>)>) -> Scalars<'a> {
    let chosen = choices.reduce(|(_, earlier), (condition, own)| {
        let pairs = own.into_iter().zip(earlier);
        let chosen = pairs.map(|(own, earlier)| condition.select(own, earlier));
        (condition, chosen.collect())
    });
    chosen.map(|it| it.1).unwrap_or_default().into()
}
