//! A kernel's types: their layout, their properties, and the automatic conversions between them.

use naga::{
    AddressSpace, ArraySize, Binding, Handle, PredeclaredType, Scalar, ScalarKind, Span,
    StorageAccess, StructMember, TypeInner, UniqueArena, VectorSize,
};

use super::constant;
use super::refusal::{Checked, check_limit};
use crate::shader::limits::{MAX_TYPE_BYTES, MAX_TYPE_DEPTH};

pub(super) type Type = Handle<naga::Type>;

/// Abstract types are here too, until the module is compacted.
#[derive(Default)]
pub(super) struct Types {
    pub arena: UniqueArena<naga::Type>,
    /// The structs that built-in functions return.
    results: naga::FastIndexMap<PredeclaredType, Type>,
    facts: Vec<Facts>,
}

#[derive(Clone, Copy)]
pub(super) struct Facts {
    pub size: u64,
    pub align: u64,
    depth: u64,
    /// Data, as opposed to a pointer, a texture or a sampler.
    pub is_plain: bool,
    pub has_bool: bool,
    pub has_atomic: bool,
    pub has_array: bool,
    pub is_runtime_sized: bool,
    /// The scalar that an automatic conversion would change.
    pub leaf: Option<Scalar>,
}

impl Facts {
    pub fn is_constructible(self) -> bool {
        self.is_plain && !self.has_atomic && !self.is_runtime_sized
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Shape {
    Scalar,
    Vector(VectorSize),
    /// Columns, then rows.
    Matrix(VectorSize, VectorSize),
}

pub(super) struct Member<'a> {
    pub name: &'a str,
    pub ty: Type,
    pub align: Option<u64>,
    pub size: Option<u64>,
    pub binding: Option<Binding>,
}

impl std::ops::Index<Type> for Types {
    type Output = TypeInner;

    fn index(&self, ty: Type) -> &TypeInner {
        &self.arena[ty].inner
    }
}

impl Types {
    pub fn facts(&self, ty: Type) -> Facts {
        self.facts[ty.index()]
    }

    fn insert(&mut self, name: Option<&str>, inner: TypeInner, facts: Facts, span: Span) -> Type {
        let name = name.map(str::to_owned);
        let ty = self.arena.insert(naga::Type { name, inner }, span);
        if ty.index() == self.facts.len() {
            self.facts.push(facts);
        }
        ty
    }

    /// Any type but an array or a struct.
    pub fn simple(&mut self, inner: TypeInner) -> Type {
        let padded = |size: VectorSize| (size as u64).next_power_of_two();
        let (scalar, size, align) = match inner {
            TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => (Some(scalar), 1, 1),
            TypeInner::Vector { size, scalar } => (Some(scalar), size as u64, padded(size)),
            TypeInner::Matrix {
                columns,
                rows,
                scalar,
            } => (Some(scalar), columns as u64 * padded(rows), padded(rows)),
            _ => (None, 0, 1),
        };
        // An abstract type counts as the concrete one that it becomes by default.
        let width = scalar.map_or(1, |it| u64::from(concrete(it).width));
        let has_atomic = matches!(inner, TypeInner::Atomic(_));
        let facts = Facts {
            size: size * width,
            align: align * width,
            depth: 0,
            is_plain: scalar.is_some(),
            has_bool: scalar == Some(Scalar::BOOL),
            has_atomic,
            has_array: false,
            is_runtime_sized: false,
            leaf: scalar.filter(|_| !has_atomic),
        };
        self.insert(None, inner, facts, Span::UNDEFINED)
    }

    pub fn scalar(&mut self, scalar: Scalar) -> Type {
        self.shaped(Shape::Scalar, scalar)
    }

    pub fn shaped(&mut self, shape: Shape, scalar: Scalar) -> Type {
        self.simple(match shape {
            Shape::Scalar => TypeInner::Scalar(scalar),
            Shape::Vector(size) => TypeInner::Vector { size, scalar },
            Shape::Matrix(columns, rows) => TypeInner::Matrix {
                columns,
                rows,
                scalar,
            },
        })
    }

    pub fn shape(&self, ty: Type) -> Option<(Shape, Scalar)> {
        match self[ty] {
            TypeInner::Scalar(scalar) => Some((Shape::Scalar, scalar)),
            TypeInner::Vector { size, scalar } => Some((Shape::Vector(size), scalar)),
            TypeInner::Matrix {
                columns,
                rows,
                scalar,
            } => Some((Shape::Matrix(columns, rows), scalar)),
            _ => None,
        }
    }

    pub fn array(&mut self, base: Type, size: ArraySize, span: Span) -> Checked<Type> {
        let element = self.facts(base);
        let stride = element.size.next_multiple_of(element.align);
        let count = match size {
            ArraySize::Constant(count) => count.get(),
            _ => 1,
        };
        let facts = Facts {
            size: stride * u64::from(count),
            depth: element.depth + 1,
            has_array: true,
            is_runtime_sized: size == ArraySize::Dynamic,
            ..element
        };
        check_limits(facts, span)?;
        let stride = stride as u32;
        Ok(self.insert(None, TypeInner::Array { base, size, stride }, facts, span))
    }

    pub fn structure(&mut self, name: &str, members: Vec<Member>, span: Span) -> Checked<Type> {
        let mut facts = Facts {
            size: 0,
            align: 1,
            depth: 0,
            is_plain: true,
            has_bool: false,
            has_atomic: false,
            has_array: false,
            is_runtime_sized: false,
            leaf: None,
        };
        let mut laid_out = Vec::new();
        for member in members {
            let own = self.facts(member.ty);
            let align = member.align.unwrap_or(own.align);
            let offset = facts.size.next_multiple_of(align);
            facts.size = offset + member.size.unwrap_or(own.size);
            facts.align = facts.align.max(align);
            facts.depth = facts.depth.max(own.depth + 1);
            facts.has_bool |= own.has_bool;
            facts.has_atomic |= own.has_atomic;
            facts.has_array |= own.has_array;
            facts.is_runtime_sized |= own.is_runtime_sized;
            laid_out.push(StructMember {
                name: Some(member.name.to_owned()),
                ty: member.ty,
                binding: member.binding,
                offset: offset as u32,
            });
        }
        facts.size = facts.size.next_multiple_of(facts.align);
        check_limits(facts, span)?;
        let inner = TypeInner::Struct {
            members: laid_out,
            span: facts.size as u32,
        };
        Ok(self.insert(Some(name), inner, facts, span))
    }

    /// The struct that `frexp`, `modf` or `atomicCompareExchangeWeak` returns. naga's own would give `frexp`
    /// an exponent as wide as the float.
    pub fn result(&mut self, which: PredeclaredType) -> Checked<Type> {
        let (name, size, scalar, members, second) = match which {
            PredeclaredType::AtomicCompareExchangeWeakResult(scalar) => {
                let members = ["old_value", "exchanged"];
                (
                    "atomic_compare_exchange",
                    None,
                    scalar,
                    members,
                    Scalar::BOOL,
                )
            }
            PredeclaredType::ModfResult { size, scalar } => {
                ("modf", size, scalar, ["fract", "whole"], scalar)
            }
            PredeclaredType::FrexpResult { size, scalar } => {
                let exponent = if scalar.is_abstract() {
                    Scalar::ABSTRACT_INT
                } else {
                    Scalar::I32
                };
                ("frexp", size, scalar, ["fract", "exp"], exponent)
            }
        };
        let shape = size.map_or(Shape::Scalar, Shape::Vector);
        let members = members
            .into_iter()
            .zip([scalar, second])
            .map(|(name, scalar)| Member {
                name,
                ty: self.shaped(shape, scalar),
                align: None,
                size: None,
                binding: None,
            });
        let members = members.collect();
        let vector = size
            .map(|it| format!("vec{}_", it as u8))
            .unwrap_or_default();
        let name = format!("__{name}_result_{vector}{}", constant::name(scalar));
        let ty = self.structure(&name, members, Span::UNDEFINED)?;
        self.facts[ty.index()].leaf = Some(scalar);
        self.results.insert(which, ty);
        Ok(ty)
    }

    pub fn result_kind(&self, ty: Type) -> Option<&PredeclaredType> {
        self.results.iter().find(|it| *it.1 == ty).map(|it| it.0)
    }

    /// The type of each component, column or element, and their number if it is fixed.
    pub fn element(&mut self, ty: Type) -> Option<(Type, Option<u32>)> {
        Some(match self[ty] {
            TypeInner::Vector { size, scalar } => (self.scalar(scalar), Some(size.into())),
            TypeInner::Matrix {
                columns,
                rows,
                scalar,
            } => (
                self.shaped(Shape::Vector(rows), scalar),
                Some(columns.into()),
            ),
            TypeInner::Array { base, size, .. } => match size {
                ArraySize::Constant(count) => (base, Some(count.get())),
                _ => (base, None),
            },
            _ => return None,
        })
    }

    /// The type of part `index` of a composite.
    pub fn part(&mut self, ty: Type, index: usize) -> Type {
        match &self[ty] {
            TypeInner::Struct { members, .. } => members[index].ty,
            _ => self.element(ty).map_or(ty, |it| it.0),
        }
    }

    /// `ty` with its [leaf](Facts::leaf) changed to `scalar`.
    pub fn with_leaf(&mut self, ty: Type, scalar: Scalar, span: Span) -> Checked<Type> {
        if let Some((shape, _)) = self.shape(ty) {
            return Ok(self.shaped(shape, scalar));
        }
        if let TypeInner::Array { base, size, .. } = self[ty] {
            let base = self.with_leaf(base, scalar, span)?;
            return self.array(base, size, span);
        }
        match self.result_kind(ty) {
            Some(&PredeclaredType::ModfResult { size, .. }) => {
                self.result(PredeclaredType::ModfResult { size, scalar })
            }
            Some(&PredeclaredType::FrexpResult { size, .. }) => {
                self.result(PredeclaredType::FrexpResult { size, scalar })
            }
            _ => Ok(ty),
        }
    }

    /// As WGSL spells it.
    pub fn name(&self, ty: Type) -> String {
        match self[ty] {
            TypeInner::Scalar(scalar) => constant::name(scalar).to_owned(),
            TypeInner::Vector { size, scalar } => {
                format!("vec{}<{}>", size as u8, constant::name(scalar))
            }
            TypeInner::Matrix {
                columns,
                rows,
                scalar,
            } => format!(
                "mat{}x{}<{}>",
                columns as u8,
                rows as u8,
                constant::name(scalar)
            ),
            TypeInner::Array { base, size, .. } => match size {
                ArraySize::Constant(count) => format!("array<{}, {count}>", self.name(base)),
                _ => format!("array<{}>", self.name(base)),
            },
            TypeInner::Pointer { base, space } => {
                let is_storage = matches!(space, AddressSpace::Storage { .. });
                let access = if is_storage && is_writable(space) {
                    ", read_write"
                } else {
                    ""
                };
                format!("ptr<{}, {}{access}>", space_name(space), self.name(base))
            }
            _ => naga::common::wgsl::TypeContext::type_to_string(&self.arena, ty),
        }
    }
}

fn check_limits(facts: Facts, span: Span) -> Checked<()> {
    check_limit(span, "the nesting of types", facts.depth, MAX_TYPE_DEPTH)?;
    check_limit(
        span,
        "the size of a type in bytes",
        facts.size,
        MAX_TYPE_BYTES,
    )
}

pub(super) fn space_name(space: AddressSpace) -> &'static str {
    naga::common::wgsl::address_space_str(space)
        .0
        .unwrap_or("function")
}

pub(super) fn is_writable(space: AddressSpace) -> bool {
    space.access().contains(StorageAccess::STORE)
}

/// What `scalar` becomes where nothing asks for another type.
pub(super) fn concrete(scalar: Scalar) -> Scalar {
    match scalar.kind {
        ScalarKind::AbstractInt => Scalar::I32,
        ScalarKind::AbstractFloat => Scalar::F32,
        _ => scalar,
    }
}

/// Whether `from` becomes `to` with no constructor.
pub(super) fn converts(from: Scalar, to: Scalar) -> bool {
    match from.kind {
        ScalarKind::AbstractInt => to != Scalar::BOOL,
        ScalarKind::AbstractFloat => constant::is_float(to),
        _ => from == to,
    }
}

/// The scalar that all of `scalars` convert to, if there is one among them.
pub(super) fn common(scalars: impl IntoIterator<Item = Option<Scalar>>) -> Option<Scalar> {
    let either = |a: Option<Scalar>, b: Option<Scalar>| match converts(a?, b?) {
        true => b,
        false => converts(b?, a?).then_some(a?),
    };
    scalars.into_iter().reduce(either)?
}

pub(super) fn vector_size(count: usize) -> Option<VectorSize> {
    let sizes = [VectorSize::Bi, VectorSize::Tri, VectorSize::Quad];
    sizes.into_iter().find(|&it| it as usize == count)
}
