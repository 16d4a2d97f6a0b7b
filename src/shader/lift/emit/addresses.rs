//! From an address to a place in an allocation, and to the test that it is in bounds.
//!
//! The test takes the cheapest of these forms that fits: none, where the offset's range proves it; one comparison of a
//! 32-bit index, where the address is a constant plus such an index times a constant; or one of the whole offset.

use super::Emitter;
use super::faults::Check;
use super::values::resize;
use crate::shader::ir::{Access, Binary, Index, Memory, Operation, Type};
use crate::shader::lift::syntax::Space;
use crate::shader::lower::Number;
use crate::shader::{BoundsPolicy, Reach};

/// What an instruction asks of memory.
#[derive(Clone, Copy)]
pub(super) struct Request<'a> {
    /// Of 32 or 64 bits.
    pub base: Number<'a>,
    pub offset: u64,
    /// `None` for a generic address.
    pub space: Option<Space>,
    pub scalar_bytes: u32,
    pub bytes: u32,
    /// "load", "store" or "atomic operation".
    pub verb: &'static str,
}

impl<'a> Request<'a> {
    pub fn address(&self) -> Number<'a> {
        resize(self.base + self.offset as i64, Type::U64)
    }
}

/// Where an access goes.
pub(super) struct Target<'a> {
    pub access: Access,
    /// Whether it may be made.
    pub is_valid: Number<'a>,
}

/// `constant + index * scale`, modulo 2^64, where the index has 32 bits and is extended as its type asks.
#[derive(Clone, Copy)]
struct Linear<'a> {
    constant: u64,
    term: Option<(Number<'a>, u64)>,
}

fn linear(value: Number, depth: u32) -> Option<Linear> {
    let (constant, term) = (value.constant(), None);
    if let Some(constant) = constant {
        return Some(Linear { constant, term });
    }
    let part = |operand| linear(value.sibling(operand), depth.checked_sub(1)?);
    let scaled = |operand, factor: u64| {
        let Linear { constant, term } = part(operand)?;
        Some(Linear {
            constant: constant.wrapping_mul(factor),
            term: term.map(|(index, scale)| (index, scale.wrapping_mul(factor))),
        })
    };
    let constant = |operand| value.sibling(operand).constant();
    match value.definition()? {
        Operation::Convert {
            from: from @ (Type::U32 | Type::I32),
            to: Type::U64 | Type::I64,
            value: index,
        } => {
            let term = Some((value.code.number(from, index), 1));
            Some(Linear { constant: 0, term })
        }
        Operation::Binary(op, Type::U64 | Type::I64, a, b) => match op {
            Binary::Add => {
                let (more, rest) = (constant(b)?, part(a)?);
                Some(Linear {
                    constant: rest.constant.wrapping_add(more),
                    ..rest
                })
            }
            Binary::Multiply => scaled(a, constant(b)?),
            Binary::ShiftLeft => scaled(a, 1 << (constant(b)? & 63)),
            _ => None,
        },
        _ => None,
    }
}

/// A byte offset as `offset + Σ index × stride`, the test of it, and how a report gives it.
struct Located<'a> {
    indices: Vec<(Number<'a>, u32)>,
    offset: u32,
    is_valid: Number<'a>,
    /// The offset is `reported * scale + constant`.
    reported: (Number<'a>, u64, i64),
}

/// An offset of up to 2^32 bytes, as indices that are read with a sign.
fn bytewise(offset: Number) -> Vec<(Number, u32)> {
    vec![(offset.bits() >> 1, 2), (offset & 1, 1)]
}

/// The cheap form, for an offset that is `constant + index * stride`.
fn by_index<'a>(offset: Linear<'a>, bytes: u32, length: Number<'a>) -> Option<Located<'a>> {
    let (constant, bytes) = (offset.constant as i64, i64::from(bytes));
    let (index, stride) = offset.term.map(|it| (it.0, it.1 as i64))?;
    if !(1..1 << 30).contains(&stride)
        || constant.unsigned_abs() >= 1 << 30
        || stride % bytes != 0
        || constant % bytes != 0
    {
        return None;
    }
    let (skipped, within) = (constant.div_euclid(stride), constant.rem_euclid(stride));
    let count = match stride == bytes {
        true => length / stride,
        false => length
            .at_least(within + bytes)
            .select((length - (within + bytes)) / stride + 1, 0),
    };
    let (is_signed, moved) = (index.ty == Type::I32, index.bits() + skipped);
    let is_valid = if is_signed || skipped < 0 {
        // What is negative must not wrap round to below the count.
        let end = skipped + if is_signed { 1 << 31 } else { 1 << 32 };
        moved.below(if stride < 4 { count.min(end) } else { count })
    } else {
        index.below(if skipped == 0 {
            count
        } else {
            count - count.min(skipped)
        })
    };
    let (used, offset) = if skipped < 0 {
        (moved, within)
    } else {
        (index, constant)
    };
    Some(Located {
        indices: if stride == 1 && !is_signed {
            bytewise(used)
        } else {
            vec![(used, stride as u32)]
        },
        offset: offset as u32,
        is_valid,
        reported: (index, stride as u64, constant),
    })
}

impl<'a> Emitter<'a> {
    /// Whether an address is nearer to `allocation` than to any other.
    pub(super) fn is_near(
        &self,
        address: Number<'a>,
        allocation: usize,
        is_generic: bool,
    ) -> Number<'a> {
        let allocations = &self.kernel.allocations;
        let (start, reach) = (
            allocations.address(allocation, is_generic),
            allocations.reach(allocation),
        );
        let bits = i64::from(reach.ilog2()) + 1;
        ((address + reach as i64) >> bits).equals(((start + reach) >> bits) as i64)
    }

    /// The form that fits any address. `start` is the offset of the request's base.
    fn by_offset(
        &mut self,
        start: Number<'a>,
        request: &Request<'a>,
        length: Number<'a>,
    ) -> Located<'a> {
        let signed = if start.ty == Type::U64 {
            Type::I64
        } else {
            Type::I32
        };
        let (offset, bytes) = (start + request.offset as i64, request.bytes);
        let (size, known) = (i64::from(bytes), self.known.of(offset));
        let limit = length + 1 - (length + 1).min(size);
        let mut is_valid = match limit.constant() {
            Some(limit) if known.range.read_as(offset.ty).most < limit.into() => {
                self.code.constant(Type::Bool, 1)
            }
            _ => offset.below(resize(limit, offset.ty)),
        };
        if known.zeros < bytes.ilog2() {
            is_valid = is_valid & (resize(offset, Type::U32) & (size - 1)).equals(0);
        }
        // Accesses from one base share an index.
        let is_apart = request.offset < 1 << 24 && request.offset.is_multiple_of(bytes.into());
        let (indexed, constant) = if is_apart {
            (start, request.offset as u32)
        } else {
            (offset, 0)
        };
        let shift = self.known.of(indexed).zeros.max(bytes.ilog2());
        let index = match length.constant() {
            Some(_) => resize(indexed, Type::I32) >> i64::from(shift),
            None => resize(indexed.read_as(signed) >> i64::from(shift), Type::I32),
        };
        let is_far = shift == 0 && length.constant().is_none();
        Located {
            indices: if is_far {
                bytewise(resize(offset, Type::U32))
            } else {
                vec![(index, 1 << shift)]
            },
            offset: if is_far { 0 } else { constant },
            is_valid,
            reported: (start.read_as(signed), 1, request.offset as i64),
        }
    }

    /// Finds a request in `allocation`, and has it checked. `None` if no thread may make it.
    pub(super) fn locate(
        &mut self,
        request: &Request<'a>,
        allocation: usize,
    ) -> Option<Target<'a>> {
        let (code, base) = (self.code, self.pointer(allocation, request.space.is_none()));
        let (length, bytes) = (self.length(allocation), request.bytes);
        let mut start = request.base - base as i64;
        if length.constant().is_none() {
            start = resize(request.base, Type::U64) - base as i64;
        }
        let offset = start + request.offset as i64;
        let range = self.known.range(offset);
        let is_proven = length
            .constant()
            .is_some_and(|it| range.most + i128::from(bytes) <= it.into());
        let indexed = Some(offset)
            .filter(|it| it.ty == Type::U64)
            .and_then(|it| by_index(linear(it, 8)?, bytes, length))
            .map(|it| match is_proven {
                true => Located {
                    is_valid: code.constant(Type::Bool, 1),
                    ..it
                },
                false => it,
            });
        let mut located = match (offset.constant(), indexed) {
            (Some(at), _) => {
                let is_possible =
                    at <= u64::from(u32::MAX - bytes) && at.is_multiple_of(bytes.into());
                let signed = if offset.ty == Type::U64 {
                    Type::I64
                } else {
                    Type::I32
                };
                Located {
                    indices: Vec::new(),
                    offset: at as u32,
                    is_valid: code.constant(Type::Bool, is_possible.into())
                        & length.at_least(at as u32 as i64 + i64::from(bytes)),
                    reported: (code.word(0), 0, signed.integer(at) as i64),
                }
            }
            (_, Some(located)) => located,
            _ => self.by_offset(start, request, length),
        };
        let (_, first) = self.kernel.allocations.whole(allocation);
        if length.constant().is_some_and(|it| it < bytes.into()) || !first.is_multiple_of(bytes) {
            located.is_valid = code.constant(Type::Bool, 0);
        }
        let (index, scale, constant) = located.reported;
        let own = &self.kernel.allocations.all[allocation];
        let reach = Reach {
            verb: request.verb,
            bytes,
            scale,
            constant,
            base,
            is_named: own.space != Space::Local,
        };
        self.check(
            Check {
                is_valid: located.is_valid,
                index,
                length,
            },
            &own.name,
            reach,
        );
        let is_valid = match located.is_valid.constant() {
            Some(0) => return None,
            _ if self.options.bounds == BoundsPolicy::Unchecked => code.constant(Type::Bool, 1),
            _ => located.is_valid,
        };
        let (memory, first) = self.home(allocation);
        match first.constant() {
            Some(first) => located.offset = located.offset.wrapping_add(first as u32),
            None if bytes == 1 => located.indices.extend(bytewise(first)),
            None => located.indices.push((first / i64::from(bytes), bytes)),
        }
        let mut access = self.word_at(memory, located.offset);
        for (index, stride) in located.indices {
            match index.register() {
                Some(register) => access.indices.push(Index { register, stride }),
                None => {
                    access.offset = access
                        .offset
                        .wrapping_add((index.constant().unwrap_or(0) as u32).wrapping_mul(stride))
                }
            }
        }
        access.scalar_bytes = request.scalar_bytes as u8;
        access.is_volatile =
            self.memories.is_coherent && own.used.writes && matches!(memory, Memory::Slot(_));
        Some(Target { access, is_valid })
    }
}
