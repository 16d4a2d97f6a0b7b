//! The library's other array functions, one for one.

use isogpu::array::{self, Indexing, Side};
use isogpu::{Array, Norm};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use crate::array::{Origin, PyArray};
use crate::convert::{Any, Input, Number, Type, Value, axes};
use crate::device::PyDevice;
use crate::elementwise::by_name;
use crate::errors::OrRaise;
use crate::runtime::{run, run_sized, run_waiting};

fn make(py: Python<'_>, work: impl FnOnce() -> isogpu::Result<Array> + Send) -> PyResult<PyArray> {
    run_sized(py, 0, work).map(PyArray::from)
}

#[pyfunction]
pub fn full(
    py: Python<'_>,
    device: &PyDevice,
    shape: Vec<usize>,
    value: Number,
    dtype: Type,
) -> PyResult<PyArray> {
    make(py, || Array::full(device.gpu(), &shape, value.0, dtype.0))
}

#[pyfunction]
pub fn arange(
    py: Python<'_>,
    device: &PyDevice,
    bounds: (Number, Number, Number),
    dtype: Type,
) -> PyResult<PyArray> {
    make(py, || {
        Array::arange(device.gpu(), bounds.0.0, bounds.1.0, bounds.2.0, dtype.0)
    })
}

#[pyfunction]
pub fn linspace(
    py: Python<'_>,
    device: &PyDevice,
    ends: (Number, Number),
    len: usize,
    dtype: Type,
) -> PyResult<PyArray> {
    make(py, || {
        Array::linspace(device.gpu(), ends.0.0, ends.1.0, len, dtype.0)
    })
}

#[pyfunction]
pub fn eye(
    py: Python<'_>,
    device: &PyDevice,
    shape: (usize, usize),
    k: isize,
    dtype: Type,
) -> PyResult<PyArray> {
    make(py, || {
        Array::eye(device.gpu(), shape.0, shape.1, k, dtype.0)
    })
}

#[pyfunction]
pub fn meshgrid(
    py: Python<'_>,
    rows: Vec<Bound<'_, PyArray>>,
    is_cartesian: bool,
) -> PyResult<Vec<PyArray>> {
    let rows = Vec::from_iter(rows.iter().map(|it| it.get().array()));
    let indexing = if is_cartesian {
        Indexing::Cartesian
    } else {
        Indexing::Matrix
    };
    let copies = run(py, || {
        Array::meshgrid(&rows, indexing)?
            .iter()
            .map(|it| it.copy().map(PyArray::from))
            .collect()
    })?;
    Ok(copies)
}

#[pyfunction]
pub fn triangle(py: Python<'_>, name: &str, x: Input<'_>, k: isize) -> PyResult<PyArray> {
    x.0.get().map(py, |x| by_name!(name, x(k): tril triu))
}

#[pyfunction]
pub fn astype(py: Python<'_>, x: &PyArray, dtype: Type) -> PyResult<PyArray> {
    x.map(py, |x| x.astype(dtype.0))
}

#[pyfunction]
pub fn promote_types(device: &PyDevice, left: Type, right: Type) -> Type {
    Type(array::promote_types(device.gpu(), left.0, right.0))
}

/// A copy on `device`.
#[pyfunction]
pub fn to_device(py: Python<'_>, x: &PyArray, device: &PyDevice) -> PyResult<PyArray> {
    let x = x.array();
    run_waiting(py, x.device(), || x.to_device(device.gpu())).map(PyArray::from)
}

#[pyfunction]
pub fn reshape(py: Python<'_>, x: &PyArray, shape: Vec<usize>) -> PyResult<PyArray> {
    x.map(py, |x| x.reshape(&shape))
}

#[pyfunction]
pub fn permute_dims(py: Python<'_>, x: Input<'_>, order: Vec<isize>) -> PyResult<PyArray> {
    x.0.get().map(py, |x| x.permute_dims(&order))
}

#[pyfunction]
pub fn squeeze(x: Input<'_>, axis: &Any<'_>) -> PyResult<PyArray> {
    let axes = axes(axis, false)?;
    x.0.get().map(axis.py(), |x| x.squeeze(axes))
}

#[pyfunction]
pub fn flip(x: Input<'_>, axis: &Any<'_>) -> PyResult<PyArray> {
    let axes = axes(axis, false)?;
    x.0.get().map(axis.py(), |x| x.flip(axes))
}

#[pyfunction]
pub fn broadcast_to(py: Python<'_>, x: Input<'_>, shape: Vec<usize>) -> PyResult<PyArray> {
    let mut view = x.0.get().map(py, |x| x.broadcast_to(&shape))?;
    // A write to one element would change many.
    if view.array().size() > x.array().size() {
        view.origin = Origin::ReadOnly;
    }
    Ok(view)
}

#[pyfunction]
pub fn broadcast_shapes(py: Python<'_>, shapes: Vec<Vec<usize>>) -> PyResult<Vec<usize>> {
    array::broadcast_shapes(&shapes).or_raise(py)
}

#[pyfunction]
pub fn concat(py: Python<'_>, arrays: Vec<Bound<'_, PyArray>>, axis: isize) -> PyResult<PyArray> {
    let arrays = Vec::from_iter(arrays.iter().map(|it| it.get().array()));
    run(py, || Array::concat(&arrays, axis)).map(PyArray::from)
}

#[pyfunction]
pub fn roll(py: Python<'_>, x: &PyArray, shift: isize, axis: isize) -> PyResult<PyArray> {
    x.map(py, |x| x.roll(shift, axis))
}

#[pyfunction]
pub fn tile(py: Python<'_>, x: Input<'_>, times: Vec<usize>) -> PyResult<PyArray> {
    x.0.get().map(py, |x| x.tile(&times))
}

#[pyfunction]
pub fn repeat(x: &PyArray, times: &Any<'_>, axis: isize) -> PyResult<PyArray> {
    let (py, array) = (times.py(), x.array());
    match Value::beside(times, array)? {
        Value::Scalar(times) => x.map(py, |x| x.repeat(times, axis)),
        times => run_waiting(py, array.device(), || array.repeat(times, axis)).map(PyArray::from),
    }
}

#[pyfunction]
pub fn take(py: Python<'_>, x: &PyArray, indices: &PyArray, axis: isize) -> PyResult<PyArray> {
    x.map(py, |x| x.take(indices.array(), axis))
}

#[pyfunction]
pub fn take_along_axis(
    py: Python<'_>,
    x: &PyArray,
    indices: &PyArray,
    axis: isize,
) -> PyResult<PyArray> {
    x.map(py, |x| x.take_along_axis(indices.array(), axis))
}

#[pyfunction]
pub fn reduce(
    name: &str,
    x: Input<'_>,
    axis: &Any<'_>,
    keepdims: bool,
    correction: f64,
) -> PyResult<PyArray> {
    let axes = axes(axis, keepdims)?;
    x.0.get().map(axis.py(), |x| match name {
        "var" => x.var(axes, correction),
        "std" => x.std(axes, correction),
        _ => by_name!(name, x(axes): sum prod min max mean all any count_nonzero argmin argmax),
    })
}

#[pyfunction]
pub fn scan(py: Python<'_>, name: &str, x: &PyArray, axis: isize) -> PyResult<PyArray> {
    x.map(
        py,
        |x| by_name!(name, x(axis): cumulative_sum cumulative_prod diff),
    )
}

#[pyfunction]
pub fn vecdot(py: Python<'_>, x1: &PyArray, x2: &PyArray, axis: isize) -> PyResult<PyArray> {
    x1.map(py, |x1| x1.vecdot(x2.array(), axis))
}

#[pyfunction]
pub fn tensordot(
    py: Python<'_>,
    x1: &PyArray,
    x2: &PyArray,
    left: Vec<isize>,
    right: Vec<isize>,
) -> PyResult<PyArray> {
    x1.map(py, |x1| x1.tensordot(x2.array(), &left, &right))
}

#[pyfunction]
pub fn sort(py: Python<'_>, x: Input<'_>, axis: isize, descending: bool) -> PyResult<PyArray> {
    x.0.get().map(py, |x| {
        if descending {
            x.sort_descending(axis)
        } else {
            x.sort(axis)
        }
    })
}

#[pyfunction]
pub fn argsort(py: Python<'_>, x: Input<'_>, axis: isize, descending: bool) -> PyResult<PyArray> {
    x.0.get().map(py, |x| {
        if descending {
            x.argsort_descending(axis)
        } else {
            x.argsort(axis)
        }
    })
}

#[pyfunction]
pub fn top_k(
    py: Python<'_>,
    x: Input<'_>,
    k: usize,
    axis: isize,
    largest: bool,
) -> PyResult<(PyArray, PyArray)> {
    let x = x.array();
    let (values, indices) = run(py, || {
        if largest {
            x.top_k(k, axis)
        } else {
            x.bottom_k(k, axis)
        }
    })?;
    Ok((values.into(), indices.into()))
}

#[pyfunction]
pub fn searchsorted(sorted: &PyArray, values: &Any<'_>, is_right: bool) -> PyResult<PyArray> {
    let (py, values) = (values.py(), Value::beside(values, sorted.array())?);
    sorted.map(py, |x| {
        x.searchsorted(values, if is_right { Side::Right } else { Side::Left })
    })
}

#[pyfunction]
pub fn isin(py: Python<'_>, x: &PyArray, among: &PyArray) -> PyResult<PyArray> {
    x.map(py, |x| x.isin(among.array()))
}

#[pyfunction]
pub fn quantiles(
    x: Input<'_>,
    shares: Vec<f64>,
    axis: &Any<'_>,
    keepdims: bool,
) -> PyResult<PyArray> {
    let axes = axes(axis, keepdims)?;
    x.0.get().map(axis.py(), |x| x.quantiles(&shares, axes))
}

#[pyfunction]
pub fn histogram(py: Python<'_>, x: &PyArray, edges: &PyArray) -> PyResult<PyArray> {
    x.map(py, |x| x.bin_counts(edges.array()))
}

#[pyfunction]
pub fn nonzero(py: Python<'_>, x: Input<'_>) -> PyResult<Vec<PyArray>> {
    let x = x.array();
    Ok(Vec::from_iter(
        run_waiting(py, x.device(), || x.nonzero())?
            .into_iter()
            .map(PyArray::from),
    ))
}

#[pyfunction]
pub fn unique(py: Python<'_>, x: Input<'_>) -> PyResult<PyArray> {
    let x = x.array();
    run_waiting(py, x.device(), || x.unique()).map(PyArray::from)
}

#[pyfunction]
pub fn unique_all(py: Python<'_>, x: Input<'_>) -> PyResult<[PyArray; 4]> {
    let x = x.array();
    let found = run_waiting(py, x.device(), || x.unique_all())?;
    Ok([
        found.values,
        found.indices,
        found.inverse_indices,
        found.counts,
    ]
    .map(PyArray::from))
}

#[pyfunction]
pub fn transform(
    py: Python<'_>,
    name: &str,
    x: &PyArray,
    along: Vec<isize>,
    lengths: Option<Vec<usize>>,
    norm: Option<&str>,
) -> PyResult<PyArray> {
    let norm = match norm {
        None | Some("backward") => Norm::Backward,
        Some("ortho") => Norm::Ortho,
        Some("forward") => Norm::Forward,
        Some(other) => {
            let message = format!("norm is \"backward\", \"ortho\" or \"forward\", not {other:?}");
            return Err(PyValueError::new_err(message));
        }
    };
    x.map(py, |x| {
        let mut transform = x.transform(along).norm(norm);
        if let Some(lengths) = lengths {
            transform = transform.lengths(&lengths);
        }
        by_name!(name, transform(): fft ifft rfft irfft hfft ihfft)
    })
}

#[pyfunction]
pub fn shift(name: &str, x: Input<'_>, axis: &Any<'_>) -> PyResult<PyArray> {
    let axes = axes(axis, false)?;
    x.0.get()
        .map(axis.py(), |x| by_name!(name, x(axes): fftshift ifftshift))
}

#[pyfunction]
pub fn frequencies(
    py: Python<'_>,
    device: &PyDevice,
    is_real: bool,
    len: usize,
    spacing: f64,
    dtype: Type,
) -> PyResult<PyArray> {
    let function = if is_real {
        Array::rfftfreq
    } else {
        Array::fftfreq
    };
    make(py, || function(device.gpu(), len, spacing, dtype.0))
}
