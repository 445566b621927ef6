//! An open span.

use std::sync::atomic::{AtomicBool, Ordering};

use ppamltracer_core::Span;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::Side;
use crate::values::record;

/// Unlike the core's span, it does not end when dropped: the collector's timing is not the program's.
#[pyclass(frozen, module = "ppamltracer._native")]
pub struct OpenSpan {
    bits: [u64; 2],
    has_ended: AtomicBool,
}

impl OpenSpan {
    pub fn new(bits: [u64; 2]) -> Self {
        Self { bits, has_ended: AtomicBool::new(false) }
    }
}

#[pymethods]
impl OpenSpan {
    fn end(&self, py: Python<'_>, values: &Bound<'_, PyDict>) -> PyResult<()> {
        if self.has_ended.swap(true, Ordering::Relaxed) {
            return Ok(());
        }
        record(py, Span::ending(self.bits), Side::Exit, values.iter()).map(drop)
    }
}
