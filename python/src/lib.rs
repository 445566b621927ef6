//! `ppamltracer._native`: the private half of the Python package. The classes that users see are
//! written in Python, on top of this.

mod attach;
mod auto;
mod call;
mod cost;
mod defined;
mod error;
mod events;
mod fit;
mod functions;
mod keys;
mod marks;
mod pymc;
mod reading;
mod running;
mod span;
mod sys;
mod task;
mod tracer;
mod values;

#[pyo3::pymodule(gil_used = false)]
mod _native {
    #[pymodule_export]
    use super::auto::{AutoRun, lend_package, note_departure};
    #[pymodule_export]
    use super::defined::Defined;
    #[pymodule_export]
    use super::events::add_event_methods;
    #[pymodule_export]
    use super::fit::{Chain, Fit};
    #[pymodule_export]
    use super::functions::{FunctionFilter, FunctionHooks};
    #[pymodule_export]
    use super::marks::{count_marks, mark_address};
    #[pymodule_export]
    use super::pymc::PymcIterations;
    #[pymodule_export]
    use super::reading::{Snapshot, format_duration, run_command};
    #[pymodule_export]
    use super::span::OpenSpan;
    #[pymodule_export]
    use super::task::current_task;
    #[pymodule_export]
    use super::tracer::{Connection, base_for, trace_id};

    #[pyo3::pyfunction]
    fn monotonic_ns() -> u64 {
        ppamltracer_core::monotonic_ns()
    }

    #[pyo3::pyfunction]
    fn expect_helper_threads() {
        ppamltracer_core::store::expect_helper_threads();
    }

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");
}
