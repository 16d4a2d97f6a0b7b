//! The library's errors as exceptions, and back. The classes are in `isogpu._errors`.

use isogpu::Error;
use pyo3::prelude::*;

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for isogpu::Result<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| exception(py, &error, false))
    }
}

/// A wrong argument is also an `IndexError` if the call `is_indexing`.
pub fn exception(py: Python<'_>, error: &Error, is_indexing: bool) -> PyErr {
    let arguments = (serde_json::json!(error).to_string(), is_indexing);
    (py.import("isogpu._errors"))
        .and_then(|errors| errors.call_method1("from_json", arguments))
        .map_or_else(|failure| failure, PyErr::from_value)
}

/// The library's error, if `exception` is one of ours.
pub fn error_of(py: Python<'_>, exception: &PyErr) -> Option<Error> {
    let errors = py.import("isogpu._errors").ok()?;
    let json = errors
        .call_method1("to_json", (exception.value(py),))
        .ok()?;
    serde_json::from_str(json.extract().ok()?).ok()
}
