//! One element of any type, and whether another type can hold it.

use std::fmt;

use bytemuck::{bytes_of, pod_read_unaligned as read};
use half::f16;

use super::DType;

/// A value wide enough for every element type.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Scalar {
    Integer(i128),
    Real(f64),
    Complex(f64, f64),
}

/// How well a type held a value. Worse fits compare greater.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fit {
    Exact,
    /// A float became the nearest one of a narrower type.
    Rounded,
    /// An integer became the nearest float.
    RoundedInteger,
    /// Out of range, or a fraction or an imaginary part would be lost.
    Impossible,
}

impl Scalar {
    /// Reads the `dtype.size()` bytes of one element.
    pub(crate) fn load(dtype: DType, bytes: &[u8]) -> Self {
        match dtype {
            DType::Bool => Self::Integer((bytes[0] != 0).into()),
            DType::U8 => Self::Integer(read::<u8>(bytes).into()),
            DType::I8 => Self::Integer(read::<i8>(bytes).into()),
            DType::U16 => Self::Integer(read::<u16>(bytes).into()),
            DType::I16 => Self::Integer(read::<i16>(bytes).into()),
            DType::U32 => Self::Integer(read::<u32>(bytes).into()),
            DType::I32 => Self::Integer(read::<i32>(bytes).into()),
            DType::U64 => Self::Integer(read::<u64>(bytes).into()),
            DType::I64 => Self::Integer(read::<i64>(bytes).into()),
            DType::F16 => Self::Real(read::<f16>(bytes).into()),
            DType::F32 => Self::Real(read::<f32>(bytes).into()),
            DType::F64 => Self::Real(read(bytes)),
            DType::C64 => Self::Complex(
                read::<f32>(&bytes[..4]).into(),
                read::<f32>(&bytes[4..]).into(),
            ),
            DType::C128 => Self::Complex(read(&bytes[..8]), read(&bytes[8..])),
        }
    }

    /// Writes the nearest value of `dtype` into the bytes of one element.
    pub(crate) fn store(self, dtype: DType, bytes: &mut [u8]) -> Fit {
        if dtype.is_complex() {
            let (re, im) = match self {
                Self::Complex(re, im) => (Self::Real(re), Self::Real(im)),
                real => (real, Self::Real(0.0)),
            };
            let (first, second) = bytes.split_at_mut(dtype.size() / 2);
            let part = dtype.real();
            return re.store(part, first).max(im.store(part, second));
        }
        match self {
            Self::Complex(re, 0.0) => Self::Real(re).store(dtype, bytes),
            Self::Complex(..) => Fit::Impossible,
            Self::Integer(value) if dtype.is_integer() => store_integer(value, dtype, bytes),
            Self::Integer(value) => match store_float(value as f64, dtype, bytes) {
                stored if stored.is_infinite() => Fit::Impossible,
                stored if stored as i128 == value => Fit::Exact,
                _ => Fit::RoundedInteger,
            },
            Self::Real(value) if dtype.is_integer() => match value.fract() {
                0.0 => store_integer(value as i128, dtype, bytes),
                _ => Fit::Impossible,
            },
            Self::Real(value) => match store_float(value, dtype, bytes) {
                stored if stored == value || value.is_nan() => Fit::Exact,
                stored if stored.is_infinite() => Fit::Impossible,
                _ => Fit::Rounded,
            },
        }
    }
}

fn store_integer(value: i128, dtype: DType, bytes: &mut [u8]) -> Fit {
    fn store<T: TryFrom<i128> + bytemuck::Pod>(value: i128, bytes: &mut [u8]) -> Fit {
        T::try_from(value).map_or(Fit::Impossible, |narrow| {
            bytes.copy_from_slice(bytes_of(&narrow));
            Fit::Exact
        })
    }
    match dtype {
        DType::Bool if value > 1 => Fit::Impossible,
        DType::Bool | DType::U8 => store::<u8>(value, bytes),
        DType::I8 => store::<i8>(value, bytes),
        DType::U16 => store::<u16>(value, bytes),
        DType::I16 => store::<i16>(value, bytes),
        DType::U32 => store::<u32>(value, bytes),
        DType::I32 => store::<i32>(value, bytes),
        DType::U64 => store::<u64>(value, bytes),
        _ => store::<i64>(value, bytes),
    }
}

/// Returns the value that was stored.
fn store_float(value: f64, dtype: DType, bytes: &mut [u8]) -> f64 {
    match dtype {
        DType::F16 => {
            let narrow = f16::from_f64(value);
            bytes.copy_from_slice(bytes_of(&narrow));
            narrow.into()
        }
        DType::F32 => {
            let narrow = value as f32;
            bytes.copy_from_slice(bytes_of(&narrow));
            narrow.into()
        }
        _ => {
            bytes.copy_from_slice(bytes_of(&value));
            value
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Real(value) => write!(f, "{value:?}"),
            Self::Complex(re, im) => write!(f, "{re:?}{im:+?}j"),
        }
    }
}
