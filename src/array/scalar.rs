//! Numbers on the host, and what an operation takes.

use num_complex::Complex;

use super::Array;
use super::types::{self, Category};
use crate::{DType, Device, Error, Result, f16};

/// A number with no element type of its own, like a Python scalar.
///
/// Beside an array it takes that array's type, unless it is of a higher kind: an `f32` array times `2.0` is `f32`,
/// and a `u8` array times `2.0` has the [default float](super::default_float).
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub enum Scalar {
    /// A truth value.
    Bool(bool),
    /// An integer. It is an error to give one to an integer type that cannot hold it.
    Int(i128),
    /// A real number.
    Float(f64),
    /// A complex number.
    Complex(Complex<f64>),
}

/// An element as it lies in memory, in words. One of a narrow type is in the first word's low bits.
pub(super) type Bits = [u32; 4];

impl Scalar {
    pub(super) fn category(self) -> Category {
        match self {
            Self::Bool(_) => Category::Bool,
            Self::Int(_) => Category::Integer,
            Self::Float(_) => Category::Float,
            Self::Complex(_) => Category::Complex,
        }
    }

    /// The type of an array that holds only this.
    pub(super) fn default_dtype(self, gpu: &Device) -> DType {
        match self {
            Self::Bool(_) => DType::Bool,
            Self::Int(_) => DType::I64,
            Self::Float(_) => types::default_float(gpu),
            Self::Complex(_) => types::complex_of(types::default_float(gpu)),
        }
    }

    pub(super) fn complex(self) -> Complex<f64> {
        match self {
            Self::Bool(value) => f64::from(value).into(),
            Self::Int(value) => (value as f64).into(),
            Self::Float(value) => value.into(),
            Self::Complex(value) => value,
        }
    }

    /// As an element of `dtype`. A float is truncated to an integer.
    pub(super) fn bits(self, dtype: DType) -> Result<Bits> {
        let refuse = |value: &dyn std::fmt::Display| {
            Error::invalid_argument(format!("{value} is not a value of {dtype}"))
                .with("value", value.to_string())
                .with("dtype", dtype.name())
        };
        let value = self.complex();
        let single = |part: f64| u128::from((part as f32).to_bits());
        let double = |part: f64| u128::from(part.to_bits());
        let bits = match (dtype, self) {
            (DType::Bool, _) => u128::from(value != Complex::ZERO),
            (DType::C64, _) => single(value.re) | single(value.im) << 32,
            (DType::C128, _) => double(value.re) | double(value.im) << 64,
            (_, Self::Complex(value)) => return Err(refuse(&value)),
            (DType::F16, _) => f16::from_f64(value.re).to_bits().into(),
            (DType::F32, _) => single(value.re),
            (DType::F64, _) => double(value.re),
            (_, Self::Int(whole)) if !types::range(dtype).contains(&whole) => {
                return Err(refuse(&whole));
            }
            (_, Self::Int(whole)) => whole as u128 & (u128::MAX >> (128 - 8 * dtype.size())),
            _ if !value.re.is_finite() => return Err(refuse(&value.re)),
            _ => return Self::Int(value.re as i128).bits(dtype),
        };
        Ok(std::array::from_fn(|word| (bits >> (32 * word)) as u32))
    }

    /// The element of `dtype` that has these `bytes`.
    pub(super) fn from_bytes(dtype: DType, bytes: &[u8]) -> Self {
        let bits = (bytes.iter().rev()).fold(0, |bits, &byte| bits << 8 | u128::from(byte));
        let single = |shift: u32| f64::from(f32::from_bits((bits >> shift) as u32));
        let double = |shift: u32| f64::from_bits((bits >> shift) as u64);
        let unused = 128 - 8 * dtype.size();
        match dtype {
            DType::Bool => Self::Bool(bits != 0),
            DType::F16 => Self::Float(f16::from_bits(bits as u16).into()),
            DType::F32 => Self::Float(single(0)),
            DType::F64 => Self::Float(double(0)),
            DType::C64 => Self::Complex(Complex::new(single(0), single(32))),
            DType::C128 => Self::Complex(Complex::new(double(0), double(64))),
            _ if types::is_signed(dtype) => Self::Int((bits << unused) as i128 >> unused),
            _ => Self::Int(bits as i128),
        }
    }
}

/// What an operation takes: an [`Array`] or a reference to one, a number, or another operation's `Result`.
#[derive(Clone, Debug)]
pub struct Operand(pub(super) Result<Input>);

#[derive(Clone, Debug)]
pub(super) enum Input {
    Array(Array),
    Scalar(Scalar),
}

impl Input {
    pub fn of(operand: impl Into<Operand>) -> Result<Self> {
        operand.into().0
    }

    pub fn array(&self) -> Option<&Array> {
        match self {
            Self::Array(array) => Some(array),
            Self::Scalar(_) => None,
        }
    }
}

impl From<Array> for Operand {
    fn from(array: Array) -> Self {
        Self(Ok(Input::Array(array)))
    }
}

impl From<&Array> for Operand {
    fn from(array: &Array) -> Self {
        array.clone().into()
    }
}

impl From<Result<Array>> for Operand {
    fn from(array: Result<Array>) -> Self {
        Self(array.map(Input::Array))
    }
}

impl From<Scalar> for Operand {
    fn from(scalar: Scalar) -> Self {
        Self(Ok(Input::Scalar(scalar)))
    }
}

macro_rules! scalars {
    ($($($rust:ty),+ => $make:expr;)*) => {$($(
        impl From<$rust> for Scalar {
            fn from(value: $rust) -> Self {
                let make: fn($rust) -> Self = $make;
                make(value)
            }
        }

        impl From<$rust> for Operand {
            fn from(value: $rust) -> Self {
                Scalar::from(value).into()
            }
        }
    )+)*};
}

scalars! {
    bool => Scalar::Bool;
    u8, i8, u16, i16, u32, i32, u64, i64, usize, isize => |value| Scalar::Int(value as i128);
    f16, f32 => |value| Scalar::Float(value.into());
    f64 => Scalar::Float;
    Complex<f32> => |value| Scalar::Complex(Complex::new(value.re.into(), value.im.into()));
    Complex<f64> => Scalar::Complex;
}
