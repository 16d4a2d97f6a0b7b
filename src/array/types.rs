//! Promotion, as in the array API standard and, between kinds, NumPy 2.

use std::ops::RangeInclusive;

use super::scalar::Input;
use crate::{DType, Device, Error, Feature, Result};

/// The kinds of type, each of which holds the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Category {
    Bool,
    Integer,
    Float,
    Complex,
}

pub(super) fn category(dtype: DType) -> Category {
    match dtype {
        DType::Bool => Category::Bool,
        _ if dtype.is_integer() => Category::Integer,
        _ if dtype.is_complex() => Category::Complex,
        _ => Category::Float,
    }
}

pub(super) fn is_signed(dtype: DType) -> bool {
    matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64)
}

/// The values of an integer type.
pub(super) fn range(dtype: DType) -> RangeInclusive<i128> {
    let values = 1i128 << (8 * dtype.size());
    match dtype {
        DType::Bool => 0..=1,
        _ if is_signed(dtype) => -values / 2..=values / 2 - 1,
        _ => 0..=values - 1,
    }
}

pub(super) fn complex_of(float: DType) -> DType {
    match float.real() {
        DType::F64 => DType::C128,
        _ => DType::C64,
    }
}

/// The type in which kernels hold a narrow one.
pub(super) fn widened(dtype: DType) -> DType {
    match dtype {
        DType::Bool | DType::U8 | DType::U16 => DType::U32,
        DType::I8 | DType::I16 => DType::I32,
        DType::F16 => DType::F32,
        wide => wide,
    }
}

/// Kernels reach the bits of an `f64` through a `u64`.
fn missing_for_f64(gpu: &Device) -> Option<Feature> {
    [Feature::F64, Feature::Int64]
        .into_iter()
        .find(|&it| !gpu.info().has(it))
}

/// The type that integers become where a result cannot be whole: `f64`, or `f32` on a device without it.
pub fn default_float(gpu: &Device) -> DType {
    match missing_for_f64(gpu) {
        None => DType::F64,
        Some(_) => DType::F32,
    }
}

/// Refuses a type that the device lacks.
pub(super) fn require(gpu: &Device, dtype: DType) -> Result<()> {
    match (dtype.real() == DType::F64).then(|| missing_for_f64(gpu)) {
        Some(Some(feature)) => Err(Error::missing_feature(
            format!("an array of {dtype}"),
            feature,
        )),
        _ => Ok(()),
    }
}

pub(super) fn refuse(operation: &str, dtype: DType) -> Error {
    Error::invalid_argument(format!("`{operation}` does not take {dtype}"))
        .with("dtype", dtype.name())
}

/// The narrowest float that holds an integer type, or else the widest there is. Any other type itself.
pub(super) fn inexact(gpu: &Device, dtype: DType) -> DType {
    match dtype.size() {
        _ if !dtype.is_integer() => dtype,
        1 => DType::F16,
        2 => DType::F32,
        _ => default_float(gpu),
    }
}

/// The type of a quotient or a mean.
pub(super) fn fractional(gpu: &Device, dtype: DType) -> DType {
    match dtype.is_integer() {
        true => default_float(gpu),
        false => dtype,
    }
}

/// The type in which arrays of these two types are combined on `gpu`.
///
/// Where NumPy gives `f64` for types that are not, as for `i32` and `f32`, this gives the [`default_float`].
pub fn promote_types(gpu: &Device, left: DType, right: DType) -> DType {
    let wider = |a: DType, b: DType| if a.size() >= b.size() { a } else { b };
    match (left, right) {
        _ if left == right => left,
        (DType::Bool, other) | (other, DType::Bool) => other,
        _ if !(left.is_integer() && right.is_integer()) => {
            let real = wider(inexact(gpu, left).real(), inexact(gpu, right).real());
            match left.is_complex() || right.is_complex() {
                true => complex_of(real),
                false => real,
            }
        }
        _ if is_signed(left) == is_signed(right) => wider(left, right),
        _ if is_signed(right) => promote_types(gpu, right, left),
        (signed, DType::U8) => wider(signed, DType::I16),
        (signed, DType::U16) => wider(signed, DType::I32),
        (_, DType::U32) => DType::I64,
        _ => default_float(gpu),
    }
}

/// The type in which arrays and scalars are combined.
pub(super) fn common(gpu: &Device, inputs: &[Input]) -> DType {
    let arrays = inputs.iter().filter_map(Input::array);
    let mut dtype = arrays.fold(DType::Bool, |all, it| promote_types(gpu, all, it.dtype()));
    for input in inputs {
        if let Input::Scalar(scalar) = input
            && scalar.category() > category(dtype)
        {
            dtype = match category(dtype) {
                Category::Float => complex_of(dtype),
                _ => scalar.default_dtype(gpu),
            };
        }
    }
    dtype
}
