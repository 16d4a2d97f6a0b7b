//! A Python function on several devices: to compare them, or to fall back from one to the next.

use isogpu::{Agreement, Device, Error, ErrorKind};
use pyo3::prelude::*;

use crate::array::PyArray;
use crate::device::{PyDevice, Settings};
use crate::errors::{OrRaise, error_of, exception};
use crate::runtime;

#[derive(FromPyObject)]
pub struct Tolerance {
    exact: bool,
    ulps: Option<u64>,
    absolute: Option<f64>,
    relative: Option<f64>,
}

impl Tolerance {
    fn agreement(self) -> Agreement {
        let mut agreement = if self.exact {
            Agreement::new().exact()
        } else {
            Agreement::new()
        };
        agreement = self.ulps.into_iter().fold(agreement, Agreement::ulps);
        agreement = self
            .absolute
            .into_iter()
            .fold(agreement, Agreement::absolute);
        self.relative
            .into_iter()
            .fold(agreement, Agreement::relative)
    }
}

/// A function of a device, called from where the GIL is released.
struct Work {
    function: Py<PyAny>,
    /// An exception that is not the library's. It ends the whole run.
    fatal: Option<PyErr>,
    /// The library's, which keep their tracebacks if they are raised in the end.
    raised: Vec<(Error, PyErr)>,
}

impl Work {
    fn new(function: Py<PyAny>) -> Self {
        Self {
            function,
            fatal: None,
            raised: Vec::new(),
        }
    }

    fn call<T>(
        &mut self,
        gpu: &Device,
        take: impl FnOnce(Bound<'_, PyAny>) -> PyResult<T>,
    ) -> isogpu::Result<T> {
        let stop = || Error::new(ErrorKind::Interrupted, "the function raised an exception");
        if self.fatal.is_some() {
            return Err(stop());
        }
        Python::attach(|py| {
            let outcome = self
                .function
                .bind(py)
                .call1((PyDevice::of(gpu),))
                .and_then(take);
            outcome.map_err(|raised| match error_of(py, &raised) {
                Some(error) => {
                    self.raised.push((error.clone(), raised));
                    error
                }
                None => {
                    self.fatal = Some(raised);
                    stop()
                }
            })
        })
    }

    fn finish<T>(self, py: Python<'_>, outcome: isogpu::Result<T>) -> PyResult<T> {
        self.fatal.map_or(Ok(()), Err)?;
        outcome.map_err(|error| {
            let original = self.raised.into_iter().find(|it| it.0 == error);
            original.map_or_else(|| exception(py, &error, false), |it| it.1)
        })
    }
}

/// How the devices disagree about the array that `function` returns, and the odd one out, if they do.
#[pyfunction]
pub fn check_agreement(
    py: Python<'_>,
    function: Py<PyAny>,
    names: Option<Vec<String>>,
    settings: Settings,
    tolerance: Tolerance,
    allow_single_device: bool,
) -> PyResult<Option<(String, Option<String>)>> {
    runtime::note_drivers(py)?;
    let mut agreement = tolerance
        .agreement()
        .on(settings.builder(names.as_deref()).or_raise(py)?);
    if allow_single_device {
        agreement = agreement.allow_single_device();
    }
    let mut work = Work::new(function);
    let take = |it: Bound<'_, PyAny>| Ok(it.cast::<PyArray>()?.get().array().clone());
    let outcome = py.detach(|| match agreement.check_array(|gpu| work.call(gpu, take)) {
        Ok(agreed) => agreed.map(|_| None),
        Err(why) => Ok(Some((
            why.to_string(),
            why.odd_one_out().map(|it| it.to_string()),
        ))),
    });
    work.finish(py, outcome)
}

#[pyfunction]
pub fn compare(
    py: Python<'_>,
    got: &PyArray,
    expected: &PyArray,
    tolerance: Tolerance,
) -> PyResult<(bool, String)> {
    runtime::settle(py, got.array().device())?;
    runtime::settle(py, expected.array().device())?;
    let verdict = runtime::run(py, || {
        tolerance.agreement().compare(got.array(), expected.array())
    })?;
    Ok((verdict.agrees(), verdict.to_string()))
}

type Recovered = (Py<PyAny>, PyDevice, Vec<(String, Py<PyAny>)>);

#[pyfunction]
pub fn run_with_fallback(
    py: Python<'_>,
    function: Py<PyAny>,
    names: Option<Vec<String>>,
    settings: Settings,
) -> PyResult<Recovered> {
    runtime::note_drivers(py)?;
    let (builder, mut work) = (
        settings.builder(names.as_deref()).or_raise(py)?,
        Work::new(function),
    );
    let outcome = py.detach(|| builder.run(|gpu| work.call(gpu, |it| Ok(it.unbind()))));
    let done = work.finish(py, outcome)?;
    let given_up = done.given_up.into_iter().map(|it| {
        (
            it.device,
            exception(py, &it.error, false).into_value(py).into_any(),
        )
    });
    Ok((done.value, PyDevice::of(&done.device), given_up.collect()))
}
