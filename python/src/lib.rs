//! `ppamltracer._native`: the private half of the Python package. The classes that users see are
//! written in Python, on top of this.

mod defined;
mod error;
mod events;
mod reading;
mod running;
mod task;
mod tracer;
mod values;

#[pyo3::pymodule(gil_used = false)]
mod _native {
    #[pymodule_export]
    use super::defined::Defined;
    #[pymodule_export]
    use super::events::add_event_methods;
    #[pymodule_export]
    use super::reading::{Snapshot, format_duration, run_command};
    #[pymodule_export]
    use super::task::current_task;
    #[pymodule_export]
    use super::tracer::{Connection, OpenSpan, base_for, trace_id};

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}

/// Tells PyO3 that this thread is attached, which it does not know in the methods of `events`.
/// `Python::attach` would panic in a finaliser that runs during shutdown.
fn with_pyo3<T>(_attached: pyo3::Python<'_>, body: impl for<'py> FnOnce(pyo3::Python<'py>) -> T) -> T {
    // SAFETY: the token shows that the interpreter is running on this thread.
    unsafe { pyo3::Python::attach_unchecked(body) }
}
