//! From the core's errors to the package's exceptions.

use ppamltracer_core::{Error, ErrorKind};
use pyo3::prelude::*;

use crate::defined::Defined;

/// The exception of this name from `ppamltracer._errors`.
pub fn named(py: Python<'_>, class: &str, message: impl ToString) -> PyErr {
    let exception =
        py.import("ppamltracer._errors").and_then(|errors| errors.call_method1(class, (message.to_string(),)));
    exception.map_or_else(|failure| failure, PyErr::from_value)
}

fn class_of(kind: ErrorKind) -> &'static str {
    match kind {
        ErrorKind::BaseUnset => "UndefinedTracerBasePathError",
        ErrorKind::Setting => "ConfigurationError",
        ErrorKind::Argument => "InvalidArgumentError",
        ErrorKind::Open => "OTFWriterInitializationError",
        ErrorKind::Define => "OTFWriterPhaseDefinitionError",
        ErrorKind::Record => "OTFWriterEntryError",
        ErrorKind::Close => "OTFWriterCloseError",
        ErrorKind::Closed => "ClosedError",
    }
}

pub fn is_of(py: Python<'_>, error: &PyErr, kind: ErrorKind) -> bool {
    let class = py.import("ppamltracer._errors").and_then(|errors| errors.getattr(class_of(kind)));
    class.is_ok_and(|class| error.is_instance(py, &class))
}

/// For leaving a `with` block, whose phase or tracer may have been closed meanwhile.
pub fn unless_closed(phase: &Bound<'_, Defined>, error: PyErr) -> PyResult<()> {
    if is_of(phase.py(), &error, ErrorKind::Closed) {
        phase.call_method0("_stop_after_close").map(drop)
    } else {
        Err(error)
    }
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;

    /// For a stop, whose failure to record has an exception of its own.
    fn or_raise_on_exit(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T, Error> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| named(py, class_of(error.kind()), error))
    }

    fn or_raise_on_exit(self, py: Python<'_>) -> PyResult<T> {
        match self {
            Err(error) if error.kind() == ErrorKind::Record => Err(named(py, "OTFWriterExitError", error)),
            other => other.or_raise(py),
        }
    }
}
