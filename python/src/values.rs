//! From keyword arguments to values on a call.

use ppamltracer_core::{Event, Handle, NamedValues};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyString};

use crate::error::Side;

pub trait Pairs<'py>: Iterator<Item = (Bound<'py, PyAny>, Bound<'py, PyAny>)> {}

impl<'py, T: Iterator<Item = (Bound<'py, PyAny>, Bound<'py, PyAny>)>> Pairs<'py> for T {}

/// Numbers include NumPy's and JAX's scalars. An integer beyond 64 bits becomes a float.
fn convert<'py>(tracer: Handle, pairs: impl Pairs<'py>) -> PyResult<NamedValues> {
    let mut values = NamedValues::new(tracer);
    for (name, value) in pairs {
        let key = name.cast::<PyString>()?.to_string_lossy();
        if let Ok(float) = value.cast::<PyFloat>() {
            values.float(key.as_bytes(), float.value());
        } else if let Ok(text) = value.cast::<PyString>() {
            values.text(key.as_bytes(), text.to_string_lossy().into_owned());
        } else if let Ok(bytes) = value.cast::<PyBytes>() {
            values.text(key.as_bytes(), bytes.as_bytes());
        } else if let Ok(int) = value.extract() {
            values.int(key.as_bytes(), int);
        } else if let Ok(float) = value.extract() {
            values.float(key.as_bytes(), float);
        } else {
            let kind = value.get_type();
            return Err(PyTypeError::new_err(format!(
                "the value of {name:?} must be a number or a string, not {kind}"
            )));
        }
    }
    Ok(values)
}

/// Records an event with any values.
pub fn record<'py>(py: Python<'py>, event: Event<'_>, side: Side, pairs: impl Pairs<'py>) -> PyResult<[u64; 2]> {
    match convert(event.tracer(), pairs) {
        Ok(values) => values.put_on(event).map_err(|error| side.exception(py, error)),
        Err(refusal) => Err(event.lose_values().map_or_else(|error| side.exception(py, error), |()| refusal)),
    }
}
