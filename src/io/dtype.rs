//! The element types of arrays.

use std::fmt;
use std::str::FromStr;

use bytemuck::Pod;
use half::f16;
use num_complex::Complex;

use crate::error::Error;

/// The type of an array's elements. Complex types are named by their whole width, as in NumPy.
///
/// It parses from its [`name`](Self::name), or from NumPy's: `"f32"` or `"float32"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum DType {
    /// One byte: 0 or 1.
    Bool,
    /// `u8`.
    U8,
    /// `i8`.
    I8,
    /// `u16`.
    U16,
    /// `i16`.
    I16,
    /// `u32`.
    U32,
    /// `i32`.
    I32,
    /// `u64`.
    U64,
    /// `i64`.
    I64,
    /// [`f16`](struct@f16).
    F16,
    /// `f32`.
    F32,
    /// `f64`.
    F64,
    /// [`Complex<f32>`].
    C64,
    /// [`Complex<f64>`].
    C128,
}

/// Each type with our name, NumPy's name and its code in a `.npy` header.
const SPELLINGS: [(DType, &str, &str, &str); 14] = [
    (DType::Bool, "bool", "bool", "b1"),
    (DType::U8, "u8", "uint8", "u1"),
    (DType::I8, "i8", "int8", "i1"),
    (DType::U16, "u16", "uint16", "u2"),
    (DType::I16, "i16", "int16", "i2"),
    (DType::U32, "u32", "uint32", "u4"),
    (DType::I32, "i32", "int32", "i4"),
    (DType::U64, "u64", "uint64", "u8"),
    (DType::I64, "i64", "int64", "i8"),
    (DType::F16, "f16", "float16", "f2"),
    (DType::F32, "f32", "float32", "f4"),
    (DType::F64, "f64", "float64", "f8"),
    (DType::C64, "c64", "complex64", "c8"),
    (DType::C128, "c128", "complex128", "c16"),
];

impl DType {
    /// Its short name: `"f32"`, `"c64"`.
    pub fn name(self) -> &'static str {
        SPELLINGS[self as usize].1
    }

    /// Bytes in one element.
    pub fn size(self) -> usize {
        match self {
            Self::Bool | Self::U8 | Self::I8 => 1,
            Self::U16 | Self::I16 | Self::F16 => 2,
            Self::U32 | Self::I32 | Self::F32 => 4,
            Self::U64 | Self::I64 | Self::F64 | Self::C64 => 8,
            Self::C128 => 16,
        }
    }

    /// Whether the values are whole numbers. Booleans are.
    pub fn is_integer(self) -> bool {
        !matches!(self.real(), Self::F16 | Self::F32 | Self::F64)
    }

    /// Whether each value has a real and an imaginary part.
    pub fn is_complex(self) -> bool {
        self.real() != self
    }

    /// The type of each part of a complex type; any other type itself.
    pub fn real(self) -> Self {
        match self {
            Self::C64 => Self::F32,
            Self::C128 => Self::F64,
            real => real,
        }
    }

    /// The narrower complex type if it holds every value of this type, else the wider.
    pub(crate) fn complex(self) -> Self {
        if self.real() == Self::F32 || self.size() <= 2 {
            Self::C64
        } else {
            Self::C128
        }
    }

    pub(super) fn npy_code(self) -> &'static str {
        SPELLINGS[self as usize].3
    }

    pub(super) fn from_npy_code(code: &str) -> Option<Self> {
        SPELLINGS.iter().find(|row| row.3 == code).map(|row| row.0)
    }
}

impl fmt::Display for DType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for DType {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let name = text.trim().to_ascii_lowercase();
        let known = SPELLINGS.iter().find(|row| row.1 == name || row.2 == name);
        known.map(|row| row.0).ok_or_else(|| {
            let names = SPELLINGS.map(|row| row.1).join(", ");
            Error::invalid_argument(format!(
                "`{text}` is not an element type; the types are {names}, or NumPy's names for them"
            ))
        })
    }
}

/// A Rust type that has a [`DType`].
pub trait Element: Pod + Send + Sync + sealed::Sealed {
    /// This type, as a value.
    const DTYPE: DType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($rust:ty => $dtype:ident),*) => {
        $(impl Element for $rust {
            const DTYPE: DType = DType::$dtype;
        }
        impl sealed::Sealed for $rust {})*
    };
}

elements!(
    u8 => U8, i8 => I8, u16 => U16, i16 => I16, u32 => U32, i32 => I32, u64 => U64, i64 => I64,
    f16 => F16, f32 => F32, f64 => F64, Complex<f32> => C64, Complex<f64> => C128
);
