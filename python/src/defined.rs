//! The native base of phases and counters.

use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

use ppamltracer_core::{ErrorKind, Interval, Phase};
use pyo3::prelude::*;
use pyo3::types::{PyDict, PyTuple};
use pyo3::{PyTraverseError, PyVisit, intern};

use crate::error::{Side, is_of};
use crate::keys::{Bits, Keys};
use crate::span::OpenSpan;
use crate::task;
use crate::values::record;

/// Holds a core handle, or zeros while it is not defined in an open tracer. Subclasses supply
/// `_define`, which calls `_bind` or raises, and `_follow`.
#[pyclass(frozen, subclass, module = "ppamltracer._native")]
#[derive(Default)]
pub struct Defined {
    bits: Bits,
    pub keys: Keys,
    /// The way in which its calls are marked, as `cost` numbers them.
    pub style: AtomicUsize,
    /// What `running()` returns. It refers back to us, and the collector breaks the cycle there.
    pub running: OnceLock<Py<PyAny>>,
}

impl Defined {
    #[inline(always)]
    pub fn bits(&self) -> [u64; 2] {
        self.bits.get()
    }

    /// The handle, after defining it if need be.
    fn defined_bits(this: &Bound<'_, Self>) -> PyResult<[u64; 2]> {
        if this.get().bits()[0] == 0 {
            this.call_method0(intern!(this.py(), "_define"))?;
        }
        Ok(this.get().bits())
    }

    /// Runs an event on the handle. In a worker whose trace has been replaced, it is tried again in the new one.
    pub fn with_bits<T>(this: &Bound<'_, Self>, event: impl Fn([u64; 2]) -> PyResult<T>) -> PyResult<T> {
        event(Self::defined_bits(this)?).or_else(|error| {
            let [was_closed, cannot_join] =
                [ErrorKind::Closed, ErrorKind::Open].map(|kind| is_of(this.py(), &error, kind));
            if (was_closed || cannot_join) && this.call_method1("_follow", (was_closed,))?.is_truthy()? {
                event(Self::defined_bits(this)?)
            } else {
                Err(error)
            }
        })
    }
}

#[pymethods]
impl Defined {
    /// Subclasses may take any arguments.
    #[new]
    #[pyo3(signature = (*_args, **_kwargs))]
    fn new(_args: &Bound<'_, PyTuple>, _kwargs: Option<&Bound<'_, PyDict>>) -> Self {
        Self::default()
    }

    pub fn _bind(&self, bits: (u64, u64)) {
        self.bits.set(bits.into());
    }

    fn _set_style(&self, style: usize) {
        self.style.store(style, Ordering::Relaxed);
    }

    fn _set_running(&self, running: Py<PyAny>) {
        let _ = self.running.set(running);
    }

    fn _begin(slf: &Bound<'_, Self>, lane: Option<&[u8]>, values: &Bound<'_, PyDict>) -> PyResult<OpenSpan> {
        Self::with_bits(slf, |bits| {
            record(slf.py(), Phase::from_bits(bits).beginning(lane), Side::Entry, values.iter()).map(OpenSpan::new)
        })
    }

    fn _record(
        slf: &Bound<'_, Self>,
        lane: &[u8],
        since_epoch: bool,
        start_ns: u64,
        end_ns: u64,
        values: &Bound<'_, PyDict>,
    ) -> PyResult<()> {
        let interval = if since_epoch { Interval::epoch } else { Interval::monotonic }(start_ns, end_ns);
        Self::with_bits(slf, |bits| {
            record(slf.py(), Phase::from_bits(bits).finished(lane, interval), Side::Entry, values.iter()).map(drop)
        })
    }

    /// Starts a call at a moment that has passed, or at the last event if that is later.
    fn _start_late(slf: &Bound<'_, Self>, at_ns: u64) -> PyResult<()> {
        let bits = Self::defined_bits(slf)?;
        Phase::from_bits(bits).record_late(true, task::running(slf.py()), at_ns);
        Ok(())
    }

    fn __traverse__(&self, visit: PyVisit<'_>) -> Result<(), PyTraverseError> {
        visit.call(self.running.get())
    }
}
