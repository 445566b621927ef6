//! From keyword arguments to values on a call.

use ppamltracer_core::{Handle, Key, Value};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyFloat, PyString};

use crate::error::OrRaise;

enum Owned {
    Int(i64),
    Float(f64),
    Text(Vec<u8>),
}

/// Numbers include NumPy's and JAX's scalars. An integer beyond 64 bits becomes a float.
fn convert(name: &Bound<'_, PyAny>, value: &Bound<'_, PyAny>) -> PyResult<Owned> {
    if let Ok(float) = value.cast::<PyFloat>() {
        return Ok(Owned::Float(float.value()));
    }
    if let Ok(text) = value.cast::<PyString>() {
        return Ok(Owned::Text(text.to_string_lossy().into_owned().into_bytes()));
    }
    if let Ok(bytes) = value.cast::<PyBytes>() {
        return Ok(Owned::Text(bytes.as_bytes().to_vec()));
    }
    value.extract().map(Owned::Int).or_else(|_| value.extract().map(Owned::Float)).map_err(|_| {
        let kind = value.get_type();
        PyTypeError::new_err(format!("the value of {name:?} must be a number or a string, not {kind}"))
    })
}

pub fn with_values<'py, T>(
    tracer: Handle,
    pairs: impl Iterator<Item = (Bound<'py, PyAny>, Bound<'py, PyAny>)>,
    act: impl FnOnce(&[Value<'_>]) -> T,
) -> PyResult<T> {
    let convert_pair = |(name, value): (Bound<'py, PyAny>, Bound<'py, PyAny>)| {
        let key = tracer.key(name.cast::<PyString>()?.to_string_lossy().as_bytes()).or_raise(name.py())?;
        Ok((key, convert(&name, &value)?))
    };
    let owned: Vec<(Key, Owned)> = pairs.map(convert_pair).collect::<PyResult<_>>()?;
    let values = owned.iter().map(|(key, value)| match value {
        Owned::Int(int) => key.int(*int),
        Owned::Float(float) => key.float(*float),
        Owned::Text(text) => key.text(text),
    });
    Ok(act(&values.collect::<Vec<_>>()))
}

/// For a stop, which takes place even if its values are refused.
pub fn stop_with_values<'py>(
    py: Python<'py>,
    tracer: Handle,
    pairs: impl Iterator<Item = (Bound<'py, PyAny>, Bound<'py, PyAny>)>,
    stop: impl Fn(&[Value<'_>]) -> ppamltracer_core::Result<()>,
) -> PyResult<()> {
    match with_values(tracer, pairs, &stop) {
        Ok(stopped) => stopped.or_raise_on_exit(py),
        Err(refusal) => stop(&[]).or_raise_on_exit(py).and(Err(refusal)),
    }
}
