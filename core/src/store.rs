//! A trace's files, for `ppamltracer-analysis` and the command. It is not part of the stable API.

pub use crate::base::{FileError, FileResult, OnFile};
pub use crate::files::{
    Board, Death, DefinitionsFile, Fault, Journal, Locked, Paths, Recovered, Slot, StreamView, WriterView,
    check_replaceable, check_standing,
};

pub use crate::settings::Job;
pub use crate::sys::{Access, HeldFile, LockMode, host_name, usage_of};

/// The run and the launch that a tracer opened in this environment would belong to.
pub fn job_from_environment() -> Job {
    Job::from_environment(None)
}

/// A run id for `ppamltracer run`.
pub fn new_run_id() -> String {
    format!("{}{:016x}", crate::settings::AUTOMATIC_RUN, random_id())
}

/// Says that threads without calls of their own work for the others from now on, as JAX's do. A thread that waits while
/// they run then has no CPU time, in place of one that is too low.
pub fn expect_helper_threads() {
    crate::time::expect_helper_threads();
}

/// An id for a new trace.
pub fn random_id() -> u64 {
    crate::sys::random()
}
