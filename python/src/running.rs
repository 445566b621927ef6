//! What `phase.running(depth=3)` returns.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict};
use pyo3::{PyTraverseError, PyVisit};

use crate::defined::Defined;
use crate::error::unless_closed;
use crate::events::event_with;
use crate::values::Pairs;

#[pyclass(frozen, module = "ppamltracer._native")]
pub struct RunningWith {
    phase: Py<Defined>,
    values: Vec<(Py<PyAny>, Py<PyAny>)>,
}

impl RunningWith {
    pub fn new(phase: &Bound<'_, Defined>, values: Vec<(Bound<'_, PyAny>, Bound<'_, PyAny>)>) -> Self {
        let values = values.into_iter().map(|(name, value)| (name.unbind(), value.unbind())).collect();
        Self { phase: phase.clone().unbind(), values }
    }

    fn pairs<'py>(&self, py: Python<'py>) -> impl Pairs<'py> {
        self.values.iter().map(move |(name, value)| (name.bind(py).clone(), value.bind(py).clone()))
    }
}

#[pymethods]
impl RunningWith {
    fn __enter__(&self, py: Python<'_>) -> PyResult<()> {
        event_with::<true, _>(self.phase.bind(py), || self.pairs(py))
    }

    #[pyo3(signature = (_kind, _value, _traceback, /))]
    fn __exit__(
        &self,
        _kind: &Bound<'_, PyAny>,
        _value: &Bound<'_, PyAny>,
        _traceback: &Bound<'_, PyAny>,
    ) -> PyResult<()> {
        let phase = self.phase.bind(_kind.py());
        event_with::<false, _>(phase, std::iter::empty).or_else(|error| unless_closed(phase, error))
    }

    fn __call__<'py>(slf: &Bound<'py, Self>, function: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        slf.py().import("ppamltracer._decorate")?.call_method1("decorate", (slf, function))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyDict>,))> {
        Ok((self.phase.bind(py).getattr("_running_through_methods")?, (self.pairs(py).into_py_dict(py)?,)))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.phase)?;
        self.values.iter().try_for_each(|(_, value)| visit.call(value))
    }
}
