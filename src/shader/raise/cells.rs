//! The type that a memory is declared with. The IR has only byte offsets, so it is chosen from the accesses.

use rustc_hash::FxHashMap;

use super::Target;
use crate::shader::ir::{Access, Atomic, Binary, Memory, Statement, Type, Width, walk};

/// An element of the array that a memory is declared as.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cell {
    /// One, two or four.
    Words(u32),
    /// Lets a thread store 16 bits with no atomic.
    Half,
    Atomic(Type),
}

impl Cell {
    pub fn bytes(self) -> u32 {
        match self {
            Self::Words(count) => 4 * count,
            Self::Half => 2,
            Self::Atomic(ty) => ty.bits() / 8,
        }
    }
}

/// Cells in structs, where some are `atomic<f32>` and the others integers. A sum by exchanges would be too slow
/// for a place that many threads add to.
#[derive(Clone, Copy)]
pub(super) struct Record {
    pub words: u32,
    /// A bit for each word that is a float.
    floats: u64,
}

impl Record {
    /// The type of the cell with this number, where the others are `usual`.
    pub fn cell(self, number: u32, usual: Cell) -> Cell {
        match self.floats >> (number % self.words) & 1 {
            0 => usual,
            _ => Cell::Atomic(Type::F32),
        }
    }
}

/// How a kernel uses one memory.
#[derive(Clone, Default)]
pub(super) struct Usage {
    /// The sizes of the accesses, or-ed together.
    sizes: u32,
    /// The greatest common divisor of the strides.
    period: u32,
    stores_part_of_a_word: bool,
    /// The offsets of the atomics on `f32`, and of the others.
    float_atomics: Vec<u32>,
    other_atomics: Vec<u32>,
    has_wide_atomics: bool,
    is_volatile: bool,
    orders_signed: bool,
}

pub(super) fn size(access: &Access, scalars: usize) -> u32 {
    u32::from(access.scalar_bytes) * scalars as u32
}

pub(super) fn gcd(a: u32, b: u32) -> u32 {
    if b == 0 { a } else { gcd(b, a % b) }
}

pub(super) fn survey(body: &[Statement]) -> FxHashMap<Memory, Usage> {
    let mut all = FxHashMap::<Memory, Usage>::default();
    walk(body, &mut |statement| {
        let (access, scalars) = match statement {
            Statement::Load { results, access } => (access, results.len()),
            Statement::Store { values, access } => (access, values.len()),
            Statement::Atomic { access, .. } => (access, 1),
            _ => return,
        };
        let (usage, bytes) = (all.entry(access.memory).or_default(), size(access, scalars));
        usage.sizes |= bytes;
        usage.is_volatile |= access.is_volatile;
        usage.period = (access.indices.iter()).fold(usage.period, |all, it| gcd(all, it.stride));
        usage.stores_part_of_a_word |= bytes < 4 && !matches!(statement, Statement::Load { .. });
        if let Statement::Atomic { op, ty, .. } = *statement {
            match ty {
                Type::F32 => usage.float_atomics.push(access.offset),
                _ => usage.other_atomics.push(access.offset),
            }
            usage.has_wide_atomics |= ty.width() == Width::Bits64;
            let orders = matches!(op, Atomic::Update(Binary::Min | Binary::Max, _));
            usage.orders_signed |= orders && ty.is_signed_integer();
        }
    });
    all
}

impl Usage {
    /// The bytes of the smallest access, which every access is a multiple of.
    fn least(&self) -> u32 {
        1 << (self.sizes | 16).trailing_zeros()
    }

    pub fn private_cell(&self) -> Cell {
        Cell::Words(self.least().div_ceil(4))
    }

    /// For memory that other threads use too.
    pub fn shared_cell(&self, target: &Target) -> Cell {
        let has_atomics = !(self.float_atomics.is_empty() && self.other_atomics.is_empty());
        match (has_atomics || self.is_volatile, self.stores_part_of_a_word) {
            (false, false) => self.private_cell(),
            (false, true) if self.least() == 2 && target.has_f16 => Cell::Half,
            _ => Cell::Atomic(match (self.has_wide_atomics, self.orders_signed) {
                (false, false) => Type::U32,
                (false, true) => Type::I32,
                (true, false) => Type::U64,
                (true, true) => Type::I64,
            }),
        }
    }

    /// For a binding whose size is a multiple of `granule`.
    pub fn storage_cell(mut self, target: &Target, granule: u32) -> (Cell, Option<Record>) {
        self.sizes |= granule;
        let usual = self.shared_cell(target);
        if self.float_atomics.is_empty() || self.stores_part_of_a_word || !target.has_atomic_f32 {
            return (usual, None);
        }
        if self.other_atomics.is_empty() {
            return (Cell::Atomic(Type::F32), None);
        }
        let period = gcd(self.period, granule);
        let words = period / 4;
        if self.has_wide_atomics || !period.is_multiple_of(4) || words > u64::BITS {
            return (usual, None);
        }
        let places = |offsets: &[u32]| {
            offsets
                .iter()
                .fold(0, |all, it| all | 1 << (it / 4 % words))
        };
        let floats = places(&self.float_atomics) & !places(&self.other_atomics);
        (usual, (floats != 0).then_some(Record { words, floats }))
    }
}
