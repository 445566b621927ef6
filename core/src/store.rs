//! A trace's files, for `ppamltracer-analysis` and the command. It is not part of the stable API.

pub use ppamltracer_format::journal::{Ending, FORMAT, StreamEntry, TraceEntry, WriterEntry};
pub use ppamltracer_format::master::{parse as parse_master, text as master_text};
pub use ppamltracer_format::note::Note;
pub use ppamltracer_format::{definitions, encode, label};

pub use crate::base::{FileError, FileResult, OnFile};
pub use crate::files::{
    Death, DefinitionsFile, Fault, Journal, Locked, Paths, Recovered, StreamView, WriterView, check_replaceable,
    check_standing, read_checkpoint,
};

pub use crate::settings::Job;
pub use crate::sys::{Access, HeldFile, LockMode, host_name};

/// The run and the launch that a tracer opened in this environment would belong to.
pub fn job_from_environment() -> Job {
    Job::from_environment(None)
}

/// A run id for `ppamltracer run`.
pub fn new_run_id() -> String {
    format!("{}{:016x}", crate::settings::AUTOMATIC_RUN, random_id())
}

/// A moment on this host's monotonic clock, in nanoseconds from a trace's tick 0.
pub fn since_zero(trace: &TraceEntry, monotonic_ns: u64) -> u64 {
    crate::time::Timebase::of(trace, &crate::time::Clock::Monotonic).since_zero(monotonic_ns)
}

/// An id for a new trace.
pub fn random_id() -> u64 {
    crate::sys::random()
}
