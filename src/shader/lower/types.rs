//! WGSL's types as lists of scalars.
//!
//! A 16-bit scalar is held as its bits in a `U32`, and is widened to 32 bits for each operation.

use naga::{ArraySize, Literal, Module, Scalar, ScalarKind, TypeInner};

use super::code::Code;
use super::number::Number;
use crate::shader::ir::{Type, Unary};

/// How a scalar is held between operations.
pub(super) fn held_as(scalar: Scalar) -> Type {
    match scalar.width {
        2 => Type::U32,
        _ => computed_as(scalar),
    }
}

pub(super) fn computed_as(scalar: Scalar) -> Type {
    match (scalar.kind, scalar.width) {
        (ScalarKind::Bool, _) => Type::Bool,
        (ScalarKind::Uint, 8) => Type::U64,
        (ScalarKind::Uint, _) => Type::U32,
        (ScalarKind::Sint | ScalarKind::AbstractInt, 8) => Type::I64,
        (ScalarKind::Sint | ScalarKind::AbstractInt, _) => Type::I32,
        (ScalarKind::Float | ScalarKind::AbstractFloat, 8) => Type::F64,
        (ScalarKind::Float | ScalarKind::AbstractFloat, _) => Type::F32,
    }
}

/// From how `scalar` is held to how it is computed with.
pub(super) fn widen(held: Number, scalar: Scalar) -> Number {
    match scalar {
        Scalar::F16 => held.unary(Unary::FromHalf),
        Scalar::I16 => (held.read_as(Type::I32) << 16) >> 16,
        _ => held,
    }
}

/// The reverse of [`widen`]. It rounds or wraps.
pub(super) fn narrow(computed: Number, scalar: Scalar) -> Number {
    match scalar {
        Scalar::F16 => computed.unary(Unary::ToHalf),
        Scalar::I16 | Scalar::U16 => computed.bits() & 0xffff,
        _ => computed,
    }
}

pub(super) fn literal(code: &Code, literal: Literal) -> Number<'_> {
    let bits = match literal {
        Literal::F64(it) | Literal::AbstractFloat(it) => it.to_bits(),
        Literal::F32(it) => it.to_bits().into(),
        Literal::F16(it) => it.to_bits().into(),
        Literal::U16(it) => it.into(),
        Literal::I16(it) => (it as u16).into(),
        Literal::U32(it) => it.into(),
        Literal::I32(it) => it as u64,
        Literal::U64(it) => it,
        Literal::I64(it) | Literal::AbstractInt(it) => it as u64,
        Literal::Bool(it) => it.into(),
    };
    code.constant(held_as(literal.scalar()), bits)
}

/// A scalar inside a value, and its offset in bytes.
#[derive(Clone, Copy)]
pub(super) struct Leaf {
    pub scalar: Scalar,
    pub offset: u32,
}

/// A distance within a value: in its list of scalars, and in memory.
#[derive(Clone, Copy, Default)]
pub(super) struct Extent {
    pub scalars: u32,
    pub bytes: u32,
}

/// The equal parts of a vector, matrix or array.
#[derive(Clone, Copy)]
pub(super) struct Elements {
    /// `None` for a runtime-sized array.
    pub count: Option<u32>,
    pub stride: Extent,
}

pub(super) struct Types<'a> {
    module: &'a Module,
    /// How many scalars each of the module's types holds.
    counts: Vec<u32>,
}

impl<'a> Types<'a> {
    pub fn new(module: &'a Module) -> Self {
        let counts = Vec::new();
        let mut types = Self { module, counts };
        for (_, ty) in module.types.iter() {
            types.counts.push(types.count(&ty.inner));
        }
        types
    }

    pub fn count(&self, ty: &TypeInner) -> u32 {
        match (ty, self.elements(ty)) {
            (_, Some(Elements { count, stride })) => {
                stride.scalars.saturating_mul(count.unwrap_or(0))
            }
            (TypeInner::Struct { members, .. }, _) => (members.iter())
                .map(|member| self.counts[member.ty.index()])
                .fold(0, u32::saturating_add),
            _ => 1,
        }
    }

    pub fn elements(&self, ty: &TypeInner) -> Option<Elements> {
        let (count, scalars, bytes) = match *ty {
            TypeInner::Vector { size, scalar } => (Some(size.into()), 1, scalar.width.into()),
            TypeInner::Matrix {
                columns,
                rows,
                scalar,
            } => {
                let bytes = u32::from(rows).next_power_of_two() * u32::from(scalar.width);
                (Some(columns.into()), rows.into(), bytes)
            }
            TypeInner::Array { base, size, stride } => {
                let count = match size {
                    ArraySize::Constant(count) => Some(count.get()),
                    _ => None,
                };
                (count, self.counts[base.index()], stride)
            }
            _ => return None,
        };
        let stride = Extent { scalars, bytes };
        Some(Elements { count, stride })
    }

    /// Where a struct's member starts.
    pub fn member(&self, members: &[naga::StructMember], index: u32) -> Extent {
        let before = members[..index as usize].iter();
        let counts = before.map(|member| self.counts[member.ty.index()]);
        Extent {
            scalars: counts.fold(0, u32::saturating_add),
            bytes: members[index as usize].offset,
        }
    }

    pub fn leaves(&self, ty: &TypeInner) -> Vec<Leaf> {
        let mut leaves = Vec::new();
        self.add_leaves(ty, 0, &mut leaves);
        leaves
    }

    fn add_leaves(&self, ty: &TypeInner, offset: u32, leaves: &mut Vec<Leaf>) {
        let element = match *ty {
            TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => {
                return leaves.push(Leaf { scalar, offset });
            }
            TypeInner::Struct { ref members, .. } => {
                for member in members {
                    let ty = &self.module.types[member.ty].inner;
                    self.add_leaves(ty, offset + member.offset, leaves);
                }
                return;
            }
            TypeInner::Vector { scalar, .. } => &TypeInner::Scalar(scalar),
            TypeInner::Matrix { rows, scalar, .. } => &TypeInner::Vector { size: rows, scalar },
            TypeInner::Array { base, .. } => &self.module.types[base].inner,
            _ => return,
        };
        if let Some(Elements { count, stride }) = self.elements(ty) {
            for index in 0..count.unwrap_or(0) {
                self.add_leaves(element, offset + index * stride.bytes, leaves);
            }
        }
    }
}
