//! Seeded random numbers.

use isogpu::Array;
use isogpu::array::Random;
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::array::PyArray;
use crate::convert::Type;
use crate::device::PyDevice;
use crate::runtime::{Held, run};

#[pyclass(name = "Random", frozen)]
pub struct PyRandom(Held<Mutex<Random>>);

impl PyRandom {
    fn draw(
        &self,
        py: Python<'_>,
        draw: impl FnOnce(&mut Random) -> isogpu::Result<Array> + Send,
    ) -> PyResult<PyArray> {
        run(py, || draw(&mut self.0.lock())).map(PyArray::from)
    }
}

#[pymethods]
impl PyRandom {
    #[new]
    fn new(device: &PyDevice, seed: u64) -> Self {
        Self(Held::new(Mutex::new(Random::new(device.gpu(), seed))))
    }

    fn uniform(&self, py: Python<'_>, shape: Vec<usize>, dtype: Type) -> PyResult<PyArray> {
        self.draw(py, |it| it.uniform(&shape, dtype.0))
    }

    fn normal(&self, py: Python<'_>, shape: Vec<usize>, dtype: Type) -> PyResult<PyArray> {
        self.draw(py, |it| it.normal(&shape, dtype.0))
    }

    fn integers(
        &self,
        py: Python<'_>,
        ends: (i128, i128),
        shape: Vec<usize>,
        dtype: Type,
    ) -> PyResult<PyArray> {
        self.draw(py, |it| it.integers(ends.0..=ends.1, &shape, dtype.0))
    }

    fn permutation(&self, py: Python<'_>, len: usize) -> PyResult<PyArray> {
        self.draw(py, |it| it.permutation(len))
    }
}
