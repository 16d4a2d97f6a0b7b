//! Places in memory, and the widest loads and stores that reach them.

use super::code::Code;
use super::number::Number;
use super::types::{Leaf, held_as};
use crate::shader::ir::{Access, Binary, Index, Memory, Operation, Statement, Type};

/// The widest access, and the alignment of every variable but a storage buffer.
pub(super) const WIDEST_BYTES: u32 = 16;
/// The largest offset that a GPU's instruction holds.
const MAX_FOLDED_BYTES: u64 = 1 << 23;
/// Uniforms up to this size are read once, however often the kernel names them.
const MAX_PARAMETER_BYTES: u32 = 128;
/// How many operations deep an index is searched for a constant term.
const SEARCH_DEPTH: u32 = 5;

#[derive(Clone)]
pub(super) struct Address {
    pub memory: Memory,
    indices: Vec<Index>,
    offset: u32,
    /// A power of two that divides the address without its `offset`.
    alignment: u32,
    /// Whether the memory never changes, and is small enough to keep in registers.
    is_parameter: bool,
}

impl Address {
    pub fn new(memory: Memory, alignment: u32) -> Self {
        Self {
            memory,
            indices: Vec::new(),
            offset: 0,
            alignment: alignment.min(WIDEST_BYTES),
            is_parameter: false,
        }
    }

    /// The start of a uniform or immediate of `bytes` bytes.
    pub fn uniform(slot: usize, bytes: u32) -> Self {
        Self {
            is_parameter: bytes <= MAX_PARAMETER_BYTES,
            ..Self::new(Memory::Slot(slot), WIDEST_BYTES)
        }
    }

    pub fn advanced(mut self, bytes: u32) -> Self {
        self.offset = self.offset.saturating_add(bytes);
        self
    }

    /// The address of element `index`, a `U32`.
    pub fn element(mut self, index: Number, stride: u32) -> Self {
        let (varying, constant) = match split_constant(index, SEARCH_DEPTH) {
            (varying, constant) if varying.register().is_none() => (varying, constant),
            (_, constant) if u64::from(constant) * u64::from(stride) >= MAX_FOLDED_BYTES => {
                (index, 0)
            }
            split => split,
        };
        if let Some(register) = varying.register() {
            self.indices.push(Index { register, stride });
            self.alignment = self.alignment.min(1 << stride.trailing_zeros());
        }
        self.advanced(constant.saturating_mul(stride))
    }

    pub fn access(&self, leaf: Leaf, line: u32) -> Access {
        Access {
            memory: self.memory,
            indices: self.indices.clone(),
            offset: self.offset.saturating_add(leaf.offset),
            scalar_bytes: leaf.scalar.width,
            line,
            is_volatile: false,
        }
    }

    /// Splits `leaves` into runs that one access can move.
    fn runs<'l>(&self, mut leaves: &'l [Leaf]) -> impl Iterator<Item = &'l [Leaf]> {
        std::iter::from_fn(move || {
            let first = *leaves.first()?;
            let width = u32::from(first.scalar.width);
            let fits = |&length: &u32| {
                let follows = |at: u32| {
                    leaves.get(at as usize).is_some_and(|leaf| {
                        leaf.scalar.width == first.scalar.width
                            && leaf.offset == first.offset + at * width
                    })
                };
                length * width <= self.alignment
                    && (self.offset.wrapping_add(first.offset)).is_multiple_of(length * width)
                    && (1..length).all(follows)
            };
            leaves.split_off(..[4, 2].into_iter().find(fits).unwrap_or(1) as usize)
        })
    }

    pub fn load<'a>(&self, code: &'a Code, leaves: &[Leaf], line: u32) -> Vec<Number<'a>> {
        if self.is_parameter && self.indices.is_empty() {
            let preload = |leaf: &Leaf| code.preload(held_as(leaf.scalar), self.access(*leaf, 0));
            return leaves.iter().map(preload).collect();
        }
        let mut loaded = Vec::with_capacity(leaves.len());
        for run in self.runs(leaves) {
            let (results, values): (_, Vec<_>) =
                run.iter().map(|leaf| code.result(stored_as(leaf))).unzip();
            let access = self.access(run[0], line);
            code.push(Statement::Load { results, access });
            let values = values.into_iter().zip(run);
            loaded.extend(values.map(|(value, leaf)| value.convert(held_as(leaf.scalar))));
        }
        loaded
    }

    pub fn store(&self, code: &Code, leaves: &[Leaf], values: &[Number], line: u32) {
        let mut values = values.iter();
        for run in self.runs(leaves) {
            let values = run.iter().zip(&mut values);
            let values = values.map(|(leaf, value)| value.convert(stored_as(leaf)).operand);
            code.push(Statement::Store {
                values: values.collect(),
                access: self.access(run[0], line),
            });
        }
    }
}

fn stored_as(leaf: &Leaf) -> Type {
    match held_as(leaf.scalar) {
        Type::Bool => Type::U32,
        ty => ty,
    }
}

/// Two terms whose wrapping sum is `index`. Neighbouring accesses then share the first.
fn split_constant(index: Number, depth: u32) -> (Number, u32) {
    if let Some(constant) = index.constant() {
        return (index.like(0), constant as u32);
    }
    let Some(Operation::Binary(op, Type::U32 | Type::I32, a, b)) = index.definition() else {
        return (index, 0);
    };
    let (a, b) = (index.sibling(a), index.sibling(b));
    let split = |term| split_constant(term, depth - 1);
    let (a, b, constant) = match (op, b.constant()) {
        _ if depth == 0 => return (index, 0),
        (Binary::Add, _) => {
            let ((a, first), (b, second)) = (split(a), split(b));
            (a, b, first.wrapping_add(second))
        }
        (Binary::Multiply, Some(factor)) => {
            let (a, constant) = split(a);
            (a, b, constant.wrapping_mul(factor as u32))
        }
        (Binary::ShiftLeft, Some(count)) => {
            let (a, constant) = split(a);
            (a, b, constant.wrapping_shl(count as u32))
        }
        _ => return (index, 0),
    };
    match constant {
        0 => (index, 0),
        _ => (a.binary(op, b), constant),
    }
}
