//! From the core's errors to the package's exceptions.

use ppamltracer_core::{Error, ErrorKind};
use pyo3::prelude::*;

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
pub fn unless_closed(phase: &Bound<'_, PyAny>, error: PyErr) -> PyResult<()> {
    if is_of(phase.py(), &error, ErrorKind::Closed) {
        phase.call_method0("_stop_after_close").map(drop)
    } else {
        Err(error)
    }
}

/// A failure to record has one exception for stops, and another for all other events.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Entry,
    Exit,
}

impl Side {
    pub fn exception(self, py: Python<'_>, error: Error) -> PyErr {
        let is_exit = self == Self::Exit && error.kind() == ErrorKind::Record;
        named(py, if is_exit { "OTFWriterExitError" } else { class_of(error.kind()) }, error)
    }
}

pub trait OrRaise<T> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T>;
}

impl<T> OrRaise<T> for Result<T, Error> {
    fn or_raise(self, py: Python<'_>) -> PyResult<T> {
        self.map_err(|error| Side::Entry.exception(py, error))
    }
}
