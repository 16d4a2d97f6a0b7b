//! Where WGSL's layout rules put each scalar of a type.

use std::fmt;
use std::sync::Arc;

use naga::common::wgsl::TypeContext;
use naga::{ArraySize, Module, Scalar, ScalarKind, TypeInner};

use crate::io::DType;

/// A WGSL type as the host sees it: a scalar, a struct or an array.
///
/// A vector counts as an array of scalars, a matrix as an array of columns, and an atomic as its scalar.
pub struct Layout {
    name: String,
    size: u32,
    dtype: Option<DType>,
    pub(crate) is_vector: bool,
    pub(crate) parts: Parts,
}

pub(crate) enum Parts {
    Scalar(DType),
    Array {
        /// `None` if it is runtime-sized.
        length: Option<u32>,
        stride: u32,
        element: Arc<Layout>,
    },
    Struct(Vec<Member>),
}

/// A member of a struct.
#[derive(Debug)]
pub struct Member {
    pub(crate) name: String,
    pub(crate) offset: u32,
    pub(crate) layout: Arc<Layout>,
}

impl Layout {
    /// The type as WGSL spells it: `array<vec3<f32>>`, or a struct's name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// Its size in bytes, with one element in a runtime-sized array.
    pub fn size(&self) -> u32 {
        self.size
    }

    /// The type of its scalars, if all have the same.
    pub fn dtype(&self) -> Option<DType> {
        self.dtype
    }

    /// The type of an array's elements.
    pub fn element(&self) -> Option<&Self> {
        self.array().map(|(element, _)| element)
    }

    /// The bytes from one element of an array to the next: 16 in an `array<vec3f>`.
    pub fn stride(&self) -> Option<u32> {
        self.array().map(|(_, stride)| stride)
    }

    /// How many elements an array has, unless it is runtime-sized.
    pub fn length(&self) -> Option<u32> {
        match self.parts {
            Parts::Array { length, .. } => length,
            _ => None,
        }
    }

    /// A struct's members, in order. Any other type has none.
    pub fn members(&self) -> &[Member] {
        match &self.parts {
            Parts::Struct(members) => members,
            _ => &[],
        }
    }

    /// The offset and type of the member at `path`, such as `"light.colour"`.
    pub fn find(&self, path: &str) -> Option<(u32, &Self)> {
        path.split('.')
            .try_fold((0, self), |(offset, whole), name| {
                let member = whole.members().iter().find(|it| it.name == name)?;
                Some((offset + member.offset, member.layout()))
            })
    }

    /// An array of scalars, which is runtime-sized if it has no `length`.
    #[cfg(feature = "cli")]
    pub(crate) fn array_of(dtype: DType, length: Option<u32>) -> Arc<Self> {
        let stride = dtype.size() as u32;
        let of = |name, size, parts| {
            Arc::new(Self {
                name,
                size,
                dtype: Some(dtype),
                is_vector: false,
                parts,
            })
        };
        let element = of(dtype.to_string(), stride, Parts::Scalar(dtype));
        let name = length.map_or(format!("array<{dtype}>"), |it| {
            format!("array<{dtype}, {it}>")
        });
        of(
            name,
            stride * length.unwrap_or(1),
            Parts::Array {
                length,
                stride,
                element,
            },
        )
    }

    /// An array's element and stride.
    pub(crate) fn array(&self) -> Option<(&Self, u32)> {
        match &self.parts {
            Parts::Array {
                element, stride, ..
            } => Some((element, *stride)),
            _ => None,
        }
    }

    /// The offset and stride of the runtime-sized array that ends the type.
    pub(crate) fn runtime_sized_tail(&self) -> Option<(u32, u32)> {
        let Some(last) = self.members().last() else {
            return self
                .stride()
                .filter(|_| self.length().is_none())
                .map(|it| (0, it));
        };
        let (offset, stride) = last.layout.runtime_sized_tail()?;
        Some((last.offset + offset, stride))
    }

    /// Where the last scalar ends, with one element in a runtime-sized array. Only padding follows.
    pub(crate) fn end(&self) -> u32 {
        match &self.parts {
            Parts::Scalar(_) => self.size,
            Parts::Array {
                length,
                stride,
                element,
            } => (length.unwrap_or(1) - 1) * stride + element.end(),
            Parts::Struct(members) => members.last().map_or(0, |it| it.offset + it.layout.end()),
        }
    }
}

impl Layout {
    pub(super) fn new(name: String, size: u32, dtype: Option<DType>, parts: Parts) -> Arc<Self> {
        let is_vector = false;
        Arc::new(Self {
            name,
            size,
            dtype,
            is_vector,
            parts,
        })
    }
}

// Spelling out the parts would repeat a struct at each use, which nesting makes exponential.
impl fmt::Debug for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Layout({}, {} bytes)", self.name, self.size)
    }
}

impl Member {
    /// Its name in the struct.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The bytes from the start of the struct.
    pub fn offset(&self) -> u32 {
        self.offset
    }

    /// Its type.
    pub fn layout(&self) -> &Layout {
        &self.layout
    }
}

pub(super) fn dtype_of(scalar: Scalar) -> DType {
    match (scalar.kind, scalar.width) {
        (ScalarKind::Bool, _) => DType::Bool,
        (ScalarKind::Uint, 2) => DType::U16,
        (ScalarKind::Uint, 4) => DType::U32,
        (ScalarKind::Uint, _) => DType::U64,
        (ScalarKind::Sint, 2) => DType::I16,
        (ScalarKind::Sint, 4) => DType::I32,
        (ScalarKind::Sint | ScalarKind::AbstractInt, _) => DType::I64,
        (ScalarKind::Float, 2) => DType::F16,
        (ScalarKind::Float, 4) => DType::F32,
        (ScalarKind::Float | ScalarKind::AbstractFloat, _) => DType::F64,
    }
}

/// The layout of each of the module's types, by handle.
pub(super) fn of_types(module: &Module) -> Vec<Arc<Layout>> {
    let mut layouts = Vec::with_capacity(module.types.len());
    for (handle, ty) in module.types.iter() {
        let name = module.to_ctx().type_to_string(handle);
        layouts.push(of_type(module, name, &ty.inner, &layouts));
    }
    layouts
}

/// A type follows its parts in the module, so `earlier` has them.
fn of_type(module: &Module, name: String, ty: &TypeInner, earlier: &[Arc<Layout>]) -> Arc<Layout> {
    let unnamed = |part: TypeInner| {
        let name = module
            .to_ctx()
            .type_resolution_to_string(&naga::proc::TypeResolution::Value(part.clone()));
        of_type(module, name, &part, earlier)
    };
    let parts = match *ty {
        TypeInner::Scalar(scalar) | TypeInner::Atomic(scalar) => Parts::Scalar(dtype_of(scalar)),
        TypeInner::Vector { size, scalar } => Parts::Array {
            length: Some(size.into()),
            stride: scalar.width.into(),
            element: unnamed(scalar.to_inner_scalar()),
        },
        TypeInner::Matrix {
            columns,
            rows,
            scalar,
        } => Parts::Array {
            length: Some(columns.into()),
            stride: u32::from(rows).next_power_of_two() * u32::from(scalar.width),
            element: unnamed(scalar.to_inner_vector(rows)),
        },
        TypeInner::Array { base, size, stride } => Parts::Array {
            length: match size {
                ArraySize::Constant(length) => Some(length.get()),
                _ => None,
            },
            stride,
            element: earlier[base.index()].clone(),
        },
        TypeInner::Struct { ref members, .. } => {
            let members = members.iter().map(|member| Member {
                name: member.name.clone().unwrap_or_default(),
                offset: member.offset,
                layout: earlier[member.ty.index()].clone(),
            });
            Parts::Struct(members.collect())
        }
        // A pointer, which no binding can hold.
        _ => Parts::Struct(Vec::new()),
    };
    let dtype = match &parts {
        Parts::Scalar(dtype) => Some(*dtype),
        Parts::Array { element, .. } => element.dtype,
        Parts::Struct(members) => (members.iter().map(|it| it.layout.dtype))
            .reduce(|a, b| a.filter(|_| a == b))
            .flatten(),
    };
    Arc::new(Layout {
        name,
        size: ty.size(module.to_ctx()),
        dtype,
        is_vector: matches!(ty, TypeInner::Vector { .. }),
        parts,
    })
}
