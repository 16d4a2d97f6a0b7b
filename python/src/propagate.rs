//! A pulse in a multimode fibre.

use std::ops::ControlFlow;
use std::path::PathBuf;

use isogpu::propagate::{Field, Method, Outcome, Progress, Propagation, PropagationBuilder};
use isogpu::{Complex, DType};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::device::PyDevice;
use crate::errors::OrRaise;
use crate::host::{HostArray, filled};
use crate::runtime::{check_interrupts, run};

fn elements<T: bytemuck::Pod>(array: &HostArray<'_>) -> Vec<T> {
    bytemuck::pod_collect_to_vec(array.bytes())
}

/// Applies a keyword argument. Python has made each array `complex128` or `float64`, as the builder takes it.
fn set(
    builder: PropagationBuilder,
    key: &str,
    value: &Bound<'_, PyAny>,
) -> PyResult<PropagationBuilder> {
    Ok(match key {
        "betas" => builder.betas::<Complex<f64>>(&elements(&value.extract()?)),
        "beta_table" => {
            let (frequencies, betas) = value.extract()?;
            builder.beta_table::<Complex<f64>>(&elements(&frequencies), &elements(&betas))
        }
        "coupling" => builder.coupling(&elements(&value.extract()?)),
        "gamma" => builder.gamma(value.extract()?),
        "wavelength" => builder.wavelength(value.extract()?),
        "dt" => builder.dt(value.extract()?),
        "length" => builder.length(value.extract()?),
        "steps" => builder.steps(value.extract()?),
        "step_tolerance" => builder.step_tolerance(value.extract()?),
        "raman_fraction" => builder.raman_fraction(value.extract()?),
        "self_steepening" => builder.self_steepening(value.extract()?),
        "planes" => builder.planes(value.extract()?),
        "tolerance" => builder.tolerance(value.extract()?),
        "saves" => builder.saves(value.extract()?),
        "method" => builder.method(match value.extract()? {
            "rk4ip" => Method::Rk4ip,
            "mpa" => Method::Mpa,
            other => {
                return Err(PyValueError::new_err(format!(
                    "method is \"rk4ip\" or \"mpa\", not {other:?}"
                )));
            }
        }),
        other => {
            return Err(PyTypeError::new_err(format!(
                "there is no setting `{other}`"
            )));
        }
    })
}

#[pyclass(name = "Propagation", frozen)]
pub struct PyPropagation(Propagation);

#[pymethods]
impl PyPropagation {
    /// `field` is complex, of shape (modes, points).
    #[new]
    fn new(field: HostArray<'_>, settings: &Bound<'_, PyDict>) -> PyResult<Self> {
        let (py, modes) = (settings.py(), field.shape.first().copied().unwrap_or(1));
        let field = match field.dtype {
            DType::C64 => Field::new::<f32>(modes, &elements(&field)),
            _ => Field::new::<f64>(modes, &elements(&field)),
        };
        let mut builder = Propagation::builder(field.or_raise(py)?);
        for (key, value) in settings {
            builder = set(builder, key.extract()?, &value)?;
        }
        builder.build().map(Self).or_raise(py)
    }

    #[staticmethod]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| Propagation::load(path)).map(Self).or_raise(py)
    }

    /// Calls `progress` with the steps and the distance so far. Any exception, as from Ctrl-C, ends the run.
    fn run<'py>(
        &self,
        py: Python<'py>,
        device: &PyDevice,
        checkpoint: Option<PathBuf>,
        progress: Option<Py<PyAny>>,
    ) -> PyResult<Bound<'py, PyDict>> {
        let mut raised = None;
        let observe = |Progress { step, distance, .. }| {
            let tell = |py: Python<'_>| {
                check_interrupts(py)?;
                progress
                    .as_ref()
                    .map_or(Ok(()), |it| it.call1(py, (step, distance)).map(drop))
            };
            raised = raised.take().or_else(|| Python::attach(tell).err());
            if raised.is_some() {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        };
        let outcome = run(py, || {
            let mut run = self.0.start();
            if let Some(path) = checkpoint {
                run = run.checkpoint_file(path)?;
            }
            run.resume(device.gpu(), observe)
        });
        describe(py, &raised.map_or(outcome, Err)?)
    }
}

fn describe<'py>(py: Python<'py>, outcome: &Outcome) -> PyResult<Bound<'py, PyDict>> {
    let copy = |shape: &[usize], dtype, bytes: &[u8]| {
        filled(py, shape, dtype, |to| {
            to.copy_from_slice(bytes);
            Ok(())
        })
    };
    let (field, distances) = (outcome.field(), outcome.distances());
    let (dtype, samples) = match field.is_f64() {
        true => (
            DType::C128,
            field.samples::<f64>().map(bytemuck::cast_slice),
        ),
        false => (DType::C64, field.samples::<f32>().map(bytemuck::cast_slice)),
    };
    let energies = bytemuck::cast_slice(outcome.mode_energies());
    let described = PyDict::new(py);
    described.set_item("field", copy(field.shape(), dtype, samples.or_raise(py)?)?)?;
    described.set_item(
        "distances",
        copy(
            &[distances.len()],
            DType::F64,
            bytemuck::cast_slice(distances),
        )?,
    )?;
    described.set_item(
        "mode_energies",
        copy(&[distances.len(), field.modes()], DType::F64, energies)?,
    )?;
    described.set_item("energy_drift", outcome.energy_drift())?;
    described.set_item("photon_drift", outcome.photon_drift())?;
    described.set_item("steps", outcome.steps())?;
    described.set_item("error_estimate", outcome.error_estimate())?;
    described.set_item(
        "warnings",
        Vec::from_iter(outcome.warnings().iter().map(ToString::to_string)),
    )?;
    Ok(described)
}
