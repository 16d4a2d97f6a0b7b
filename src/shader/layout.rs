//! Where WGSL's layout rules put each scalar of a type.

use std::sync::Arc;

use naga::{ArraySize, Module, Scalar, TypeInner, VectorSize};

use super::reflect::scalar_name;

/// A type as the host sees it. Vectors are arrays of scalars, and matrices arrays of columns.
#[derive(Debug)]
pub(crate) enum Layout {
    /// By its WGSL name. An atomic counts as its scalar.
    Scalar(&'static str),
    Array {
        /// `None` if it is runtime-sized.
        length: Option<u32>,
        stride: u32,
        element: Arc<Layout>,
    },
    Struct(Vec<Member>),
}

impl Layout {
    /// Where the last scalar ends, with one element in a runtime-sized array. Only padding follows.
    pub fn end(&self) -> u32 {
        match self {
            Self::Scalar("f16" | "u16" | "i16") => 2,
            Self::Scalar("f64" | "u64" | "i64") => 8,
            Self::Scalar(_) => 4,
            Self::Array {
                length,
                stride,
                element,
            } => (length.unwrap_or(1) - 1) * stride + element.end(),
            Self::Struct(members) => members.last().map_or(0, |it| it.offset + it.layout.end()),
        }
    }
}

#[derive(Debug)]
pub(crate) struct Member {
    pub name: String,
    pub offset: u32,
    pub layout: Arc<Layout>,
}

/// The layout of each of the module's types, by handle.
pub(super) fn of_types(module: &Module) -> Vec<Arc<Layout>> {
    let scalar = |scalar: Scalar| Arc::new(Layout::Scalar(scalar_name(scalar)));
    let vector = |size: VectorSize, of: Scalar| Layout::Array {
        length: Some(size.into()),
        stride: of.width.into(),
        element: scalar(of),
    };

    let mut layouts: Vec<Arc<Layout>> = Vec::with_capacity(module.types.len());
    for (_, ty) in module.types.iter() {
        let layout = match ty.inner {
            TypeInner::Scalar(of) | TypeInner::Atomic(of) => Layout::Scalar(scalar_name(of)),
            TypeInner::Vector { size, scalar } => vector(size, scalar),
            TypeInner::Matrix {
                columns,
                rows,
                scalar,
            } => Layout::Array {
                length: Some(columns.into()),
                stride: u32::from(rows).next_power_of_two() * u32::from(scalar.width),
                element: Arc::new(vector(rows, scalar)),
            },
            TypeInner::Array { base, size, stride } => Layout::Array {
                length: match size {
                    ArraySize::Constant(length) => Some(length.get()),
                    _ => None,
                },
                stride,
                element: layouts[base.index()].clone(),
            },
            TypeInner::Struct { ref members, .. } => {
                let members = members.iter().map(|member| Member {
                    name: member.name.clone().unwrap_or_default(),
                    offset: member.offset,
                    layout: layouts[member.ty.index()].clone(),
                });
                Layout::Struct(members.collect())
            }
            // A pointer, which no binding can hold.
            _ => Layout::Struct(Vec::new()),
        };
        layouts.push(Arc::new(layout));
    }
    layouts
}
