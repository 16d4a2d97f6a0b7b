//! What goes between an array's brackets.

use isogpu::array::{Index, Slice};
use isogpu::{Array, DType};
use pyo3::exceptions::{PyIndexError, PyOverflowError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyEllipsis, PyList, PySlice, PyString, PyTuple};

use crate::array::{Origin, PyArray};
use crate::convert::Value;
use crate::errors::{OrRaise, exception};
use crate::runtime;

pub fn get(array: &PyArray, key: &Bound<'_, PyAny>) -> PyResult<PyArray> {
    let (py, source) = (key.py(), array.array());
    let indices = parse(key, source)?;
    let found = run(py, source, &indices, true, || source.get(&indices))?;
    Ok(array.derived(found))
}

pub fn set(array: &PyArray, key: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<()> {
    let (py, target) = (key.py(), array.writable()?);
    let is_foreign = |it: &PyArray| it.origin != Origin::Own;
    let may_overlap =
        is_foreign(array) || value.cast::<PyArray>().is_ok_and(|it| is_foreign(it.get()));
    let (indices, value) = (parse(key, target)?, Value::beside(value, target)?);
    let may_wait = matches!(value, Value::Array(_)) || indices.len() > 1;
    run(py, target, &indices, may_wait, || match value {
        Value::Array(value) if may_overlap => target.set(&indices, value.copy()?.eval()?),
        value => target.set(&indices, value),
    })
}

fn run<T: Send>(
    py: Python<'_>,
    array: &Array,
    indices: &[Index],
    waits_for_masks: bool,
    work: impl FnOnce() -> isogpu::Result<T> + Send,
) -> PyResult<T> {
    let is_mask = |it: &Index| matches!(it, Index::Array(mask) if mask.dtype() == DType::Bool);
    let waits = waits_for_masks && indices.iter().any(is_mask);
    if waits {
        runtime::settle(py, array.device())?;
    }
    let outcome = runtime::attempt(py, if waits { usize::MAX } else { array.size() }, work)?;
    outcome.map_err(|error| exception(py, &error, true))
}

fn parse(key: &Bound<'_, PyAny>, array: &Array) -> PyResult<Vec<Index>> {
    match key.cast::<PyTuple>() {
        Ok(keys) => keys.iter().map(|key| parse_one(&key, array)).collect(),
        Err(_) => Ok(vec![parse_one(key, array)?]),
    }
}

fn parse_one(key: &Bound<'_, PyAny>, array: &Array) -> PyResult<Index> {
    let py = key.py();
    if key.is_instance_of::<PySlice>() {
        let part = |name: &Bound<'_, PyString>| match key.getattr(name)? {
            none if none.is_none() => Ok(None),
            number => saturating(&number).map(Some),
        };
        let (start, stop) = (part(intern!(py, "start"))?, part(intern!(py, "stop"))?);
        return Ok(Slice::new(start, stop, part(intern!(py, "step"))?.unwrap_or(1)).into());
    }
    if key.is_none() {
        return Ok(Index::NewAxis);
    }
    if key.is_instance_of::<PyEllipsis>() {
        return Ok(Index::Ellipsis);
    }
    if let Ok(indices) = key.cast::<PyArray>() {
        return Ok(indices.get().array().into());
    }
    let constant = |shape: &[usize], value: bool, dtype| {
        runtime::admit(py)?;
        Array::full(array.device(), shape, value, dtype)
            .map(Index::Array)
            .or_raise(py)
    };
    if let Ok(truth) = key.cast::<PyBool>() {
        return constant(&[], truth.is_true(), DType::Bool);
    }
    // It would be taken for floats.
    if key.cast::<PyList>().is_ok_and(|list| list.is_empty()) {
        return constant(&[0], false, DType::I64);
    }
    if let Ok(at) = saturating(key) {
        return Ok(Index::At(at));
    }
    match Value::try_beside(key, array)? {
        Some(Value::Array(indices)) => Ok(indices.into()),
        _ => Err(PyIndexError::new_err(format!(
            "an index is an integer, a slice, `...`, None, or an array of integers or truth values, not {}",
            key.get_type()
        ))),
    }
}

/// As Python's own slices take an integer of any size.
fn saturating(number: &Bound<'_, PyAny>) -> PyResult<isize> {
    match number.extract::<isize>() {
        Err(error) if error.is_instance_of::<PyOverflowError>(number.py()) => {
            Ok(if number.lt(0)? {
                -isize::MAX
            } else {
                isize::MAX
            })
        }
        other => other,
    }
}
