//! Element-wise functions, by name.

use isogpu::array::Scalar;
use isogpu::{Array, DType, Error, ErrorKind};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;

use crate::array::PyArray;
use crate::convert::{Input, Type, Value};
use crate::runtime::run_sized;

/// Calls the method of `$array` that `$name` names.
macro_rules! by_name {
    ($name:expr, $array:ident $arguments:tt: $($method:ident)+) => {
        match $name {
            $(stringify!($method) => $array.$method $arguments,)+
            other => Err(isogpu::Error::new(isogpu::ErrorKind::Internal, format!("there is no function `{other}`"))),
        }
    };
}
pub(crate) use by_name;

#[pyfunction]
pub fn unary(py: Python<'_>, name: &str, x: Input<'_>) -> PyResult<PyArray> {
    x.0.get().map(py, |x| {
        by_name!(name, x(): abs acos acosh asin asinh atan atanh bitwise_invert ceil conj cos cosh exp expm1 floor
            imag isfinite isinf isnan log log10 log1p log2 logical_not negative positive real reciprocal round sign
            signbit sin sinh sqrt square tan tanh trunc)
    })
}

/// Which operand an array is.
#[derive(Clone, Copy, PartialEq)]
pub enum Side {
    Left,
    Right,
}

fn apply(name: &str, left: &Array, right: Value) -> isogpu::Result<Array> {
    match (name, &right) {
        ("matmul", Value::Array(right)) => left.matmul(right),
        ("matmul", Value::Scalar(_)) => Err(Error::new(
            ErrorKind::InvalidArgument,
            "a number has no matrix product",
        )),
        _ => {
            by_name!(name, left(right): add subtract multiply divide floor_divide remainder pow maximum minimum atan2
            hypot logaddexp copysign nextafter bitwise_and bitwise_or bitwise_xor bitwise_left_shift
            bitwise_right_shift equal not_equal less less_equal greater greater_equal logical_and logical_or
            logical_xor)
        }
    }
}

fn apply_reflected(name: &str, left: Value, right: &Array) -> isogpu::Result<Array> {
    let scalar = match left {
        Value::Array(left) => return apply(name, &left, Value::Array(right.clone())),
        Value::Scalar(scalar) => scalar,
    };
    let mirrored = match name {
        "add" | "multiply" | "equal" | "not_equal" | "matmul" => name,
        "less" => "greater",
        "less_equal" => "greater_equal",
        "greater" => "less",
        "greater_equal" => "less_equal",
        _ => {
            // A quotient is a float, so its numerator need not fit the other's integers.
            let is_quotient = name == "divide" && matches!(scalar, Scalar::Int(_));
            let dtype = right.result_type(if is_quotient {
                Scalar::Float(0.0)
            } else {
                scalar
            })?;
            let left = Array::full(right.device(), &[], scalar, dtype)?;
            return apply(name, &left, Value::Array(right.clone()));
        }
    };
    apply(mirrored, right, left)
}

pub fn combine(
    py: Python<'_>,
    name: &str,
    array: &Array,
    other: Value,
    side: Side,
) -> PyResult<Array> {
    run_sized(py, array.size().max(other.size()), || match side {
        Side::Left => apply(name, array, other),
        Side::Right => apply_reflected(name, other, array),
    })
}

#[pyfunction]
pub fn binary(name: &str, x1: &Bound<'_, PyAny>, x2: &Bound<'_, PyAny>) -> PyResult<PyArray> {
    let (array, other, side) =
        match !x1.is_instance_of::<PyArray>() && x2.is_instance_of::<PyArray>() {
            true => (x2, x1, Side::Right),
            false => (x1, x2, Side::Left),
        };
    let array: Input<'_> = array.extract()?;
    let other = Value::beside(other, array.array())?;
    combine(x1.py(), name, array.array(), other, side).map(PyArray::from)
}

/// The order of NumPy's `same_kind` casts, which go only upwards.
fn kind(dtype: DType) -> u8 {
    match dtype {
        DType::Bool => 0,
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => 1,
        _ if dtype.is_integer() => 2,
        _ if dtype.is_complex() => 4,
        _ => 3,
    }
}

/// An operator in place.
pub fn update(target: &PyArray, name: &str, other: &Bound<'_, PyAny>) -> PyResult<()> {
    let (py, array) = (other.py(), target.writable()?);
    let result = combine(py, name, array, Value::beside(other, array)?, Side::Left)?;
    if kind(result.dtype()) > kind(array.dtype()) {
        let [from, to] = [&result, array].map(|it| Type(it.dtype()).into_pyobject(py));
        let message = format!(
            "`{name}` gives {}, which cannot be stored in an array of {}",
            from?, to?
        );
        return Err(PyTypeError::new_err(message));
    }
    if result.shape() != array.shape() {
        let (from, to) = (result.shape(), array.shape());
        return Err(PyValueError::new_err(format!(
            "`{name}` gives the shape {from:?}, and the array has {to:?}"
        )));
    }
    run_sized(py, array.size(), || array.assign(result))
}

#[pyfunction]
pub fn select(
    condition: Input<'_>,
    x1: &Bound<'_, PyAny>,
    x2: &Bound<'_, PyAny>,
) -> PyResult<PyArray> {
    let (py, array) = (x1.py(), condition.array());
    let (x1, x2) = (Value::beside(x1, array)?, Value::beside(x2, array)?);
    condition.0.get().map(py, |it| it.select(x1, x2))
}

#[pyfunction]
pub fn clip(x: Input<'_>, min: &Bound<'_, PyAny>, max: &Bound<'_, PyAny>) -> PyResult<PyArray> {
    let (py, array) = (min.py(), x.array());
    let limit = |bound: &Bound<'_, PyAny>, sign: i8| match bound.is_none() {
        false => Value::beside(bound, array),
        true if array.dtype() == DType::Bool => Ok(Value::Scalar(Scalar::Bool(sign > 0))),
        true if array.dtype().is_integer() => {
            Ok(Value::Scalar(Scalar::Int(i128::MAX * i128::from(sign))))
        }
        true => Ok(Value::Scalar(Scalar::Float(
            f64::INFINITY * f64::from(sign),
        ))),
    };
    let (min, max) = (limit(min, -1)?, limit(max, 1)?);
    x.0.get().map(py, |it| it.clip(min, max))
}
