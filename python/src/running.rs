//! What `phase.running(depth=3)` returns.

use pyo3::prelude::*;
use pyo3::types::{IntoPyDict, PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit};
use smallvec::SmallVec;

use crate::call::Call;
use crate::defined::Defined;

/// It keeps the arguments of `running`, for `__enter__` and `__exit__`, which `events` adds.
#[pyclass(frozen, module = "ppamltracer._native")]
pub struct RunningWith {
    phase: Py<Defined>,
    keywords: Option<Py<PyTuple>>,
    values: SmallVec<[Py<PyAny>; 3]>,
}

impl RunningWith {
    /// The call has no positional arguments.
    #[inline(always)]
    pub fn new(call: &Call) -> Self {
        let keywords = call.keywords().map(|names| names.to_owned().unbind());
        let values = call.arguments().map(|value| value.to_owned().unbind()).collect();
        Self { phase: call.this().to_owned().unbind(), keywords, values }
    }

    /// # Safety
    /// The thread is attached, and the result does not outlive this.
    #[inline(always)]
    pub unsafe fn call(&self) -> Call {
        let keywords = self.keywords.as_ref().map_or(std::ptr::null_mut(), Py::as_ptr);
        // SAFETY: a `Py` is laid out as a pointer, and each keyword has a value.
        unsafe { Call::new(self.phase.as_ptr(), self.values.as_ptr().cast(), 0, keywords) }
    }
}

#[pymethods]
impl RunningWith {
    fn __call__<'py>(slf: &Bound<'py, Self>, function: &Bound<'py, PyAny>) -> PyResult<Bound<'py, PyAny>> {
        slf.py().import("ppamltracer._decorate")?.call_method1("decorate", (slf, function))
    }

    fn __reduce__<'py>(&self, py: Python<'py>) -> PyResult<(Bound<'py, PyAny>, (Bound<'py, PyDict>,))> {
        let pairs = self.keywords.iter().flat_map(|names| names.bind(py)).zip(&self.values);
        Ok((self.phase.bind(py).getattr("_running_through_methods")?, (pairs.into_py_dict(py)?,)))
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(&self.phase)?;
        self.values.iter().try_for_each(|value| visit.call(value))
    }
}
