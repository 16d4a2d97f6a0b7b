//! `isogpu.Array`, with its operators. `isogpu._methods` adds the other methods.

use std::sync::OnceLock;

use isogpu::Array;
use pyo3::IntoPyObjectExt;
use pyo3::basic::CompareOp;
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyTuple;

use crate::convert::{Any, Type, Value, scalar_object};
use crate::device::PyDevice;
use crate::elementwise::{Side, combine, update};
use crate::runtime::{Held, run_sized, run_waiting};
use crate::sharing::Export;

/// Whose an array's memory is.
#[derive(Clone, Copy, PartialEq)]
pub enum Origin {
    Own,
    /// Another library's. A second import of it would not know that it overlaps the first.
    Foreign,
    /// Another library's that may not be written, or a broadcast.
    ReadOnly,
}

/// Elements of one type on a device, with NumPy's meanings. `asarray` and the creation functions make one.
///
/// Element-wise operations are lazy: a chain of them is one kernel, which runs when its values are needed.
#[pyclass(name = "Array", module = "isogpu", frozen, weakref)]
pub struct PyArray {
    array: Held<Array>,
    pub origin: Origin,
    /// For a reader of `__cuda_array_interface__`, which keeps this object in place of a capsule.
    pub export: OnceLock<Box<Export>>,
}

impl From<Array> for PyArray {
    fn from(array: Array) -> Self {
        Self::new(array, Origin::Own)
    }
}

impl PyArray {
    pub fn new(array: Array, origin: Origin) -> Self {
        Self {
            array: Held::new(array),
            origin,
            export: OnceLock::new(),
        }
    }

    pub fn array(&self) -> &Array {
        &self.array
    }

    pub fn writable(&self) -> PyResult<&Array> {
        match self.origin {
            Origin::ReadOnly => Err(PyValueError::new_err(
                "the array is read-only: a broadcast, or another library's that was so. Its `copy()` can be written",
            )),
            _ => Ok(&self.array),
        }
    }

    /// `result`, which may be a view of this array.
    pub fn derived(&self, result: Array) -> Self {
        match result.may_share_memory(&self.array) {
            true => Self::new(result, self.origin),
            false => result.into(),
        }
    }

    /// The result of an operation that does not wait.
    pub fn map(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Array) -> isogpu::Result<Array> + Send,
    ) -> PyResult<Self> {
        let array = self.array();
        run_sized(py, array.size(), || work(array)).map(|it| self.derived(it))
    }

    fn operator(&self, name: &str, other: &Any<'_>, side: Side) -> PyResult<Py<PyAny>> {
        let py = other.py();
        match Value::try_beside(other, &self.array)? {
            Some(other) => Self::from(combine(py, name, &self.array, other, side)?).into_py_any(py),
            None => Ok(py.NotImplemented()),
        }
    }
}

#[pymethods]
impl PyArray {
    fn __add__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("add", other, Side::Left)
    }

    fn __radd__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("add", other, Side::Right)
    }

    fn __iadd__(&self, other: &Any<'_>) -> PyResult<()> {
        update(self, "add", other)
    }

    fn __sub__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("subtract", other, Side::Left)
    }

    fn __rsub__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("subtract", other, Side::Right)
    }

    fn __isub__(&self, other: &Any<'_>) -> PyResult<()> {
        update(self, "subtract", other)
    }

    fn __mul__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("multiply", other, Side::Left)
    }

    fn __rmul__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("multiply", other, Side::Right)
    }

    fn __imul__(&self, other: &Any<'_>) -> PyResult<()> {
        update(self, "multiply", other)
    }

    fn __truediv__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("divide", other, Side::Left)
    }

    fn __rtruediv__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("divide", other, Side::Right)
    }

    fn __itruediv__(&self, other: &Any<'_>) -> PyResult<()> {
        update(self, "divide", other)
    }

    fn __floordiv__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("floor_divide", other, Side::Left)
    }

    fn __rfloordiv__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("floor_divide", other, Side::Right)
    }

    fn __ifloordiv__(&self, other: &Any<'_>) -> PyResult<()> {
        update(self, "floor_divide", other)
    }

    fn __mod__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("remainder", other, Side::Left)
    }

    fn __rmod__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("remainder", other, Side::Right)
    }

    fn __imod__(&self, other: &Any<'_>) -> PyResult<()> {
        update(self, "remainder", other)
    }

    fn __matmul__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("matmul", other, Side::Left)
    }

    fn __rmatmul__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("matmul", other, Side::Right)
    }

    fn __imatmul__(&self, other: &Any<'_>) -> PyResult<()> {
        update(self, "matmul", other)
    }

    fn __and__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("bitwise_and", other, Side::Left)
    }

    fn __rand__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("bitwise_and", other, Side::Right)
    }

    fn __iand__(&self, other: &Any<'_>) -> PyResult<()> {
        update(self, "bitwise_and", other)
    }

    fn __or__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("bitwise_or", other, Side::Left)
    }

    fn __ror__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("bitwise_or", other, Side::Right)
    }

    fn __ior__(&self, other: &Any<'_>) -> PyResult<()> {
        update(self, "bitwise_or", other)
    }

    fn __xor__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("bitwise_xor", other, Side::Left)
    }

    fn __rxor__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("bitwise_xor", other, Side::Right)
    }

    fn __ixor__(&self, other: &Any<'_>) -> PyResult<()> {
        update(self, "bitwise_xor", other)
    }

    fn __lshift__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("bitwise_left_shift", other, Side::Left)
    }

    fn __rlshift__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("bitwise_left_shift", other, Side::Right)
    }

    fn __ilshift__(&self, other: &Any<'_>) -> PyResult<()> {
        update(self, "bitwise_left_shift", other)
    }

    fn __rshift__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("bitwise_right_shift", other, Side::Left)
    }

    fn __rrshift__(&self, other: &Any<'_>) -> PyResult<Py<PyAny>> {
        self.operator("bitwise_right_shift", other, Side::Right)
    }

    fn __irshift__(&self, other: &Any<'_>) -> PyResult<()> {
        update(self, "bitwise_right_shift", other)
    }

    fn __pow__(&self, other: &Any<'_>, modulus: &Any<'_>) -> PyResult<Py<PyAny>> {
        refuse_modulus(modulus)?;
        self.operator("pow", other, Side::Left)
    }

    fn __rpow__(&self, other: &Any<'_>, modulus: &Any<'_>) -> PyResult<Py<PyAny>> {
        refuse_modulus(modulus)?;
        self.operator("pow", other, Side::Right)
    }

    fn __ipow__(&self, other: &Any<'_>, modulus: &Any<'_>) -> PyResult<()> {
        refuse_modulus(modulus)?;
        update(self, "pow", other)
    }

    fn __richcmp__(&self, other: &Any<'_>, op: CompareOp) -> PyResult<Py<PyAny>> {
        let name = match op {
            CompareOp::Lt => "less",
            CompareOp::Le => "less_equal",
            CompareOp::Eq => "equal",
            CompareOp::Ne => "not_equal",
            CompareOp::Gt => "greater",
            CompareOp::Ge => "greater_equal",
        };
        self.operator(name, other, Side::Left)
    }

    fn __neg__(&self, py: Python<'_>) -> PyResult<Self> {
        self.map(py, |x| x.negative())
    }

    fn __pos__(&self, py: Python<'_>) -> PyResult<Self> {
        self.map(py, |x| x.positive())
    }

    fn __abs__(&self, py: Python<'_>) -> PyResult<Self> {
        self.map(py, |x| x.abs())
    }

    fn __invert__(&self, py: Python<'_>) -> PyResult<Self> {
        self.map(py, |x| x.bitwise_invert())
    }

    fn __getitem__(&self, key: &Any<'_>) -> PyResult<Self> {
        crate::index::get(self, key)
    }

    fn __setitem__(&self, key: &Any<'_>, value: &Any<'_>) -> PyResult<()> {
        crate::index::set(self, key, value)
    }

    fn __len__(&self) -> PyResult<usize> {
        let len = self.array.shape().first().copied();
        len.ok_or_else(|| PyTypeError::new_err("an array with no axes has no length"))
    }

    /// The type of its elements, as a NumPy `dtype`.
    #[getter]
    fn dtype(&self) -> Type {
        Type(self.array.dtype())
    }

    /// The device that it is on.
    #[getter]
    fn device(&self) -> PyDevice {
        PyDevice::of(self.array.device())
    }

    /// The length of each axis.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.array.shape())
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.array.ndim()
    }

    /// The number of elements.
    #[getter]
    fn size(&self) -> usize {
        self.array.size()
    }

    /// A contiguous array with the same values, which shares nothing with this one.
    fn copy(&self, py: Python<'_>) -> PyResult<Self> {
        self.map(py, |x| x.copy())
    }

    /// Queues the work that computes and stores its elements, without waiting, and returns the same array.
    fn compute(this: Bound<'_, Self>) -> PyResult<Bound<'_, Self>> {
        this.get().map(this.py(), |x| x.eval())?;
        Ok(this)
    }

    /// Waits for its one element, as a Python number.
    fn item<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let array = self.array();
        scalar_object(py, run_waiting(py, array.device(), || array.item())?)
    }

    fn _shares_memory(&self, other: &Self) -> bool {
        self.array.may_share_memory(&other.array)
    }
}

fn refuse_modulus(modulus: &Any<'_>) -> PyResult<()> {
    match modulus.is_none() {
        true => Ok(()),
        false => Err(PyTypeError::new_err("pow() of an array takes no modulus")),
    }
}
