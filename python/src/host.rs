//! Copies to and from NumPy.

use isogpu::{Array, DType};
use pyo3::exceptions::PyValueError;
use pyo3::intern;
use pyo3::prelude::*;

use crate::array::PyArray;
use crate::convert::Type;
use crate::device::PyDevice;
use crate::runtime::{run, run_sized, run_waiting};

/// The memory of a contiguous NumPy array, which it keeps alive. The stable ABI of Python 3.10 has no buffers.
pub struct HostArray<'py> {
    _array: Bound<'py, PyAny>,
    address: usize,
    bytes: usize,
    pub shape: Vec<usize>,
    pub dtype: DType,
}

impl<'py> FromPyObject<'_, 'py> for HostArray<'py> {
    type Error = PyErr;

    fn extract(array: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let py = array.py();
        let (ndarray, dtype) = (
            py.import("numpy")?.getattr(intern!(py, "ndarray"))?,
            array.getattr(intern!(py, "dtype"))?,
        );
        let interface = array.getattr(intern!(py, "__array_interface__"))?;
        let is_plain = array.get_type().is(&ndarray)
            && interface.get_item(intern!(py, "strides"))?.is_none()
            && dtype.getattr(intern!(py, "isnative"))?.is_truthy()?;
        if !is_plain {
            return Err(PyValueError::new_err(
                "expected a contiguous NumPy array in this machine's byte order",
            ));
        }
        Ok(Self {
            address: interface
                .get_item(intern!(py, "data"))?
                .get_item(0)?
                .extract()?,
            bytes: array.getattr(intern!(py, "nbytes"))?.extract()?,
            shape: interface.get_item(intern!(py, "shape"))?.extract()?,
            dtype: dtype.extract::<Type>()?.0,
            _array: array.to_owned(),
        })
    }
}

impl HostArray<'_> {
    fn start(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.address.max(1))
    }

    pub fn bytes(&self) -> &[u8] {
        // SAFETY: NumPy has described its own array, which is alive. As with NumPy's own functions, it is the user's
        // part not to write it from another thread meanwhile.
        unsafe { std::slice::from_raw_parts(self.start(), self.bytes) }
    }
}

#[pyfunction]
pub fn upload(py: Python<'_>, device: &PyDevice, array: HostArray<'_>) -> PyResult<PyArray> {
    let (bytes, shape, dtype) = (array.bytes(), &array.shape, array.dtype);
    run_sized(py, bytes.len(), || {
        Array::from_bytes(device.gpu(), bytes, shape, dtype)
    })
    .map(PyArray::from)
}

/// Makes a NumPy array, and has `fill` write its bytes.
pub fn filled<'py>(
    py: Python<'py>,
    shape: &[usize],
    dtype: DType,
    fill: impl FnOnce(&mut [u8]) -> PyResult<()>,
) -> PyResult<Bound<'py, PyAny>> {
    let array = py
        .import("numpy")?
        .call_method1("zeros", (shape, Type(dtype)))?;
    let memory: HostArray<'_> = array.extract()?;
    // SAFETY: the array is initialised, and nothing else has seen it.
    fill(unsafe { std::slice::from_raw_parts_mut(memory.start(), memory.bytes) })?;
    Ok(array)
}

#[pyfunction]
pub fn download<'py>(py: Python<'py>, x: &PyArray) -> PyResult<Bound<'py, PyAny>> {
    let x = x.array();
    // So that Ctrl-C ends the wait for this work too.
    let x = &run(py, || {
        if x.is_contiguous() {
            Ok(x.clone())
        } else {
            x.copy()?.eval()
        }
    })?;
    filled(py, x.shape(), x.dtype(), |bytes| {
        run_waiting(py, x.device(), || x.read_bytes(bytes))
    })
}
