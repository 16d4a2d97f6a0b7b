//! The [`Layout`] of a C type, or a guess at one.

use std::sync::Arc;

use super::CType;
use super::syntax::{Kind, Scalar};
use crate::io::DType;
use crate::shader::{Layout, Member, Parts};

const POINTER_BYTES: u32 = 8;

pub(super) fn scalar(dtype: DType) -> Arc<Layout> {
    match dtype.is_complex() {
        true => array(scalar(dtype.real()), Some(2)),
        false => Layout::new(
            dtype.name().to_owned(),
            dtype.size() as u32,
            Some(dtype),
            Parts::Scalar(dtype),
        ),
    }
}

fn array_as(element: Arc<Layout>, length: Option<u32>, dtype: Option<DType>) -> Arc<Layout> {
    let (name, stride) = (element.name(), element.size());
    let name = length.map_or(format!("array<{name}>"), |it| {
        format!("array<{name}, {it}>")
    });
    let parts = Parts::Array {
        length,
        stride,
        element,
    };
    Layout::new(name, stride * length.unwrap_or(1), dtype, parts)
}

pub(super) fn array(element: Arc<Layout>, length: Option<u32>) -> Arc<Layout> {
    let dtype = element.dtype();
    array_as(element, length, dtype)
}

/// PTX gives signed and unsigned integers the same type, and C's `int` is the likelier.
pub(super) fn guess(scalar: Option<Scalar>) -> DType {
    match scalar.map(|it| (it.kind, it.lane().bits)) {
        Some((Kind::Float, 16)) => DType::F16,
        Some((Kind::Float, 32)) => DType::F32,
        Some((Kind::Float, 64)) => DType::F64,
        Some((_, 16)) => DType::I16,
        Some((_, 32)) => DType::I32,
        Some((_, 64)) => DType::I64,
        _ => DType::U8,
    }
}

/// `bytes` of `dtype`, or any number of them. It states no type, so anything of its size binds to it.
pub(super) fn guessed(dtype: DType, bytes: Option<u32>) -> Arc<Layout> {
    let size = dtype.size() as u32;
    match bytes {
        Some(bytes) if bytes == size => {
            Layout::new(dtype.name().to_owned(), size, None, Parts::Scalar(dtype))
        }
        Some(bytes) if !bytes.is_multiple_of(size) => guessed(DType::U8, Some(bytes)),
        _ => array_as(scalar(dtype), bytes.map(|it| it / size), None),
    }
}

impl CType {
    /// `None` if some part is unknown, empty or outside the whole.
    pub(super) fn bytes(&self) -> Option<u32> {
        let bytes = match self {
            Self::Scalar(name) => name.parse::<DType>().ok()?.size() as u32,
            Self::Pointer { .. } => POINTER_BYTES,
            Self::Array { element, length } => element.bytes()?.checked_mul(*length)?,
            Self::Struct { bytes, fields, .. } => {
                let ends = fields
                    .iter()
                    .map(|it| it.ty.bytes()?.checked_add(it.offset));
                Some(*bytes).filter(|&bytes| {
                    ends.into_iter()
                        .all(|it| it.is_some_and(|end| end <= bytes))
                })?
            }
            Self::Unknown => return None,
        };
        (1..1 << 31).contains(&bytes).then_some(bytes)
    }

    pub(super) fn has_pointer(&self) -> bool {
        match self {
            Self::Pointer { .. } => true,
            Self::Array { element, .. } => element.has_pointer(),
            Self::Struct { fields, .. } => fields.iter().any(|it| it.ty.has_pointer()),
            Self::Scalar(_) | Self::Unknown => false,
        }
    }

    pub(super) fn is_only_pointers(&self) -> bool {
        match self {
            Self::Pointer { .. } => true,
            Self::Array { element, .. } => element.is_only_pointers(),
            Self::Struct { fields, .. } => fields.iter().all(|it| it.ty.is_only_pointers()),
            Self::Scalar(_) | Self::Unknown => false,
        }
    }

    /// A parameter's pointers are bindings of their own, so its layout `hides` them.
    pub(super) fn layout(&self, hides: bool) -> Option<Arc<Layout>> {
        let bytes = self.bytes()?;
        Some(match self {
            Self::Scalar(name) => scalar(name.parse().ok()?),
            Self::Array { element, length } => array(element.layout(hides)?, Some(*length)),
            Self::Struct { name, fields, .. } => {
                let mut members = Vec::new();
                for field in fields
                    .iter()
                    .filter(|it| !(hides && it.ty.is_only_pointers()))
                {
                    members.push(Member {
                        name: field.name.clone(),
                        offset: field.offset,
                        layout: field.ty.layout(hides)?,
                    });
                }
                let dtypes = members.iter().map(|it| it.layout.dtype());
                let dtype = dtypes.reduce(|a, b| a.filter(|_| a == b)).flatten();
                let dtype = dtype.filter(|_| !self.has_pointer());
                Layout::new(name.clone(), bytes, dtype, Parts::Struct(members))
            }
            Self::Pointer { .. } | Self::Unknown => scalar(DType::U64),
        })
    }
}
