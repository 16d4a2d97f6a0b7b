//! The types that random kernels use.

use std::fmt;
use std::rc::Rc;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    Bool,
    I32,
    U32,
    I64,
    U64,
    F16,
    F32,
    F64,
}

impl Scalar {
    pub fn is_float(self) -> bool {
        matches!(self, Self::F16 | Self::F32 | Self::F64)
    }

    pub fn is_signed(self) -> bool {
        !matches!(self, Self::Bool | Self::U32 | Self::U64)
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Type {
    /// A width of one stands for the scalar itself.
    Vector(Scalar, u32),
    /// Of `f32`: columns, then rows.
    Matrix(u32, u32),
    Array(Rc<Type>, u32),
    /// Its number, and its members `m0`, `m1` and so on.
    Struct(usize, Rc<[Type]>),
}

impl Type {
    pub const BOOL: Self = Self::Vector(Scalar::Bool, 1);
    pub const I32: Self = Self::Vector(Scalar::I32, 1);
    pub const U32: Self = Self::Vector(Scalar::U32, 1);

    /// The components, columns, elements or members.
    pub fn parts(&self) -> Vec<Type> {
        match *self {
            Self::Vector(_, 1) => Vec::new(),
            Self::Vector(scalar, width) => vec![Self::Vector(scalar, 1); width as usize],
            Self::Matrix(columns, rows) => vec![Self::Vector(Scalar::F32, rows); columns as usize],
            Self::Array(ref element, length) => vec![Type::clone(element); length as usize],
            Self::Struct(_, ref members) => members.to_vec(),
        }
    }

    /// Whether this is `other`, or has one somewhere inside.
    pub fn holds(&self, other: &Self) -> bool {
        self == other || self.parts().iter().any(|part| part.holds(other))
    }

    pub fn count_scalars(&self) -> u32 {
        (self.parts().iter().map(Self::count_scalars).sum::<u32>()).max(1)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Vector(scalar, 1) => write!(f, "{scalar}"),
            Self::Vector(scalar, width) => write!(f, "vec{width}<{scalar}>"),
            Self::Matrix(columns, rows) => write!(f, "mat{columns}x{rows}<f32>"),
            Self::Array(element, length) => write!(f, "array<{element}, {length}>"),
            Self::Struct(number, _) => write!(f, "S{number}"),
        }
    }
}
