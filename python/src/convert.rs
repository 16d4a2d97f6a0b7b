//! Python's types, numbers and axes as the library's.

use isogpu::array::{Axes, Operand, Scalar, keep};
use isogpu::{Array, Complex, DType};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt};

use crate::array::PyArray;
use crate::device::PyDevice;

pub type Any<'py> = Bound<'py, PyAny>;

const NUMPY_NAMES: [&str; 14] = [
    "float32",
    "float64",
    "int64",
    "bool",
    "int32",
    "complex64",
    "complex128",
    "uint8",
    "uint32",
    "uint64",
    "float16",
    "int8",
    "int16",
    "uint16",
];

fn numpy_dtypes(py: Python<'_>) -> PyResult<&[(Py<PyAny>, DType)]> {
    static ALL: PyOnceLock<Vec<(Py<PyAny>, DType)>> = PyOnceLock::new();
    let all = ALL.get_or_try_init(py, || {
        let make = py.import("numpy")?.getattr("dtype")?;
        let known = NUMPY_NAMES
            .iter()
            .filter_map(|name| Some((name, name.parse().ok()?)));
        known
            .map(|(name, dtype)| Ok((make.call1((name,))?.unbind(), dtype)))
            .collect::<PyResult<_>>()
    })?;
    Ok(all)
}

/// An element type. In Python it is NumPy's `dtype`, and is made from whatever that is.
#[derive(Clone, Copy)]
pub struct Type(pub DType);

impl<'py> FromPyObject<'_, 'py> for Type {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let py = object.py();
        if let Some(&(_, dtype)) = numpy_dtypes(py)?.iter().find(|it| object.is(&it.0)) {
            return Ok(Self(dtype));
        }
        let dtype = py.import("numpy")?.call_method1("dtype", (object,))?;
        let parsed = dtype.getattr("name")?.extract::<&str>()?.parse().map(Self);
        parsed.map_err(|_| PyTypeError::new_err(format!("an array cannot hold {dtype}")))
    }
}

impl<'py> IntoPyObject<'py> for Type {
    type Target = PyAny;
    type Output = Bound<'py, PyAny>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        let found = numpy_dtypes(py)?.iter().find(|it| it.1 == self.0);
        let found =
            found.ok_or_else(|| PyTypeError::new_err(format!("NumPy has no {}", self.0)))?;
        Ok(found.0.bind(py).clone())
    }
}

/// One of Python's own numbers. NumPy's have types, so they count as arrays.
pub fn plain_scalar(object: &Bound<'_, PyAny>) -> PyResult<Option<Scalar>> {
    Ok(Some(if let Ok(float) = object.cast_exact::<PyFloat>() {
        Scalar::Float(float.value())
    } else if let Ok(truth) = object.cast_exact::<PyBool>() {
        Scalar::Bool(truth.is_true())
    } else if object.is_instance_of::<PyInt>() {
        Scalar::Int(
            object
                .extract::<i64>()
                .map(i128::from)
                .or_else(|_| object.extract())?,
        )
    } else if let Ok(complex) = object.cast_exact::<PyComplex>() {
        Scalar::Complex(Complex::new(complex.real(), complex.imag()))
    } else {
        return Ok(None);
    }))
}

/// A number of Python's, or the one that is in a NumPy scalar or an array.
pub struct Number(pub Scalar);

impl<'py> FromPyObject<'_, 'py> for Number {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let scalar = match plain_scalar(&object)? {
            None if object.hasattr("item")? => plain_scalar(&object.call_method0("item")?)?,
            plain => plain,
        };
        let refusal =
            || PyTypeError::new_err(format!("expected a number, not {}", object.get_type()));
        scalar.map(Self).ok_or_else(refusal)
    }
}

pub fn scalar_object(py: Python<'_>, scalar: Scalar) -> PyResult<Bound<'_, PyAny>> {
    match scalar {
        Scalar::Bool(value) => value.into_bound_py_any(py),
        Scalar::Int(value) => value.into_bound_py_any(py),
        Scalar::Float(value) => value.into_bound_py_any(py),
        Scalar::Complex(value) => Ok(PyComplex::from_doubles(py, value.re, value.im).into_any()),
        other => Err(PyTypeError::new_err(format!("Python has no {other:?}"))),
    }
}

/// An operand.
pub enum Value {
    Array(Array),
    Scalar(Scalar),
}

impl Value {
    /// `object` as an operand beside `partner`, on whose device a NumPy array or a list is put.
    pub fn try_beside(object: &Bound<'_, PyAny>, partner: &Array) -> PyResult<Option<Self>> {
        static OPERAND: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if let Ok(array) = object.cast::<PyArray>() {
            return Ok(Some(Self::Array(array.get().array().clone())));
        }
        match plain_scalar(object) {
            Ok(None) => {}
            // It has over 128 bits.
            Err(_) if !partner.dtype().is_integer() => {
                return Ok(Some(Self::Scalar(Scalar::Float(object.extract()?))));
            }
            scalar => return Ok(scalar?.map(Self::Scalar)),
        }
        let convert = OPERAND.import(object.py(), "isogpu._conversion", "operand")?;
        let converted = convert.call1((object, PyDevice::of(partner.device())))?;
        match converted.is_none() {
            true => Ok(None),
            false => Self::try_beside(&converted, partner),
        }
    }

    pub fn beside(object: &Bound<'_, PyAny>, partner: &Array) -> PyResult<Self> {
        let refusal = || {
            PyTypeError::new_err(format!(
                "expected an array or a number, not {}",
                object.get_type()
            ))
        };
        Self::try_beside(object, partner)?.ok_or_else(refusal)
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Array(array) => array.size(),
            Self::Scalar(_) => 1,
        }
    }
}

impl From<Value> for Operand {
    fn from(value: Value) -> Self {
        match value {
            Value::Array(array) => array.into(),
            Value::Scalar(scalar) => scalar.into(),
        }
    }
}

/// One of our arrays, or else what `asarray` makes of the object.
pub struct Input<'py>(pub Bound<'py, PyArray>);

impl<'py> FromPyObject<'_, 'py> for Input<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        static ASARRAY: PyOnceLock<Py<PyAny>> = PyOnceLock::new();
        if let Ok(array) = object.cast::<PyArray>() {
            return Ok(Self(array.to_owned()));
        }
        let convert = ASARRAY.import(object.py(), "isogpu._conversion", "asarray")?;
        Ok(Self(convert.call1((object,))?.cast_into()?))
    }
}

impl Input<'_> {
    pub fn array(&self) -> &Array {
        self.0.get().array()
    }
}

/// `None` for all axes, one axis, or a sequence of them.
pub fn axes(axis: &Bound<'_, PyAny>, keepdims: bool) -> PyResult<Axes> {
    let axes = match axis.extract::<isize>() {
        Ok(one) => Axes::from(one),
        Err(_) if axis.is_none() => Axes::from(..),
        Err(_) => Axes::from(axis.extract::<Vec<isize>>()?),
    };
    Ok(if keepdims { keep(axes) } else { axes })
}
