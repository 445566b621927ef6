//! A trace's files: their names, their formats, and completing what a dead writer left.
//!
//! `ppamltracer-analysis` reads traces through this module. It is not part of the stable API.

pub(crate) mod batch;
pub mod definitions;
pub mod encode;
pub(crate) mod files;
mod handover;
pub(crate) mod index;
mod journal;
pub mod label;
mod ledger;
mod paths;
mod ranges;
pub mod recognise;
mod recover;
mod replay;
pub(crate) mod side;
mod snapshot;

pub use crate::error::{FileError, FileResult, OnFile};
pub use journal::{Ending, FORMAT, Journal, Note, StreamEntry, TraceEntry, WriterEntry};
pub use ledger::{Ledger, Locked};
pub use paths::{Paths, master_text, parse_master};
pub use recover::{Death, Recovered};
pub(crate) use replay::Replay;
pub use snapshot::{Fault, StreamView, WriterView};

/// The run id that a tracer opened in this environment would have.
pub fn run_id_from_environment() -> Option<String> {
    crate::job::Job::from_environment(None).run_id
}

/// A run id for `ppamltracer run`.
pub fn new_run_id() -> String {
    format!("{}{:016x}", crate::job::AUTOMATIC_RUN, random_id())
}

/// An id for a new trace.
pub fn random_id() -> u64 {
    crate::sys::random()
}
