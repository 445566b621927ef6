//! Records named phases of a program as an Open Trace Format trace that survives `kill -9`.
//!
//! ```
//! # let folder = tempfile::tempdir()?;
//! # let base = folder.path().join("trace");
//! use ppamltracer_core::Tracer;
//!
//! let tracer = Tracer::open(base)?;
//! let step = tracer.phase("step")?;
//! let depth = tracer.key("depth")?;
//! for i in 0..1000 {
//!     let _running = step.scope_with(&[depth.int(i % 4)])?;
//!     // The work to be timed.
//! }
//! tracer.close()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A [`Phase`] is a plain value that any thread may use. Threads, forked children and other
//! programs that open the same base all record into one trace. For work that interleaves or moves
//! between threads there are [`Span`] and [`Task`].

// Each imports only those before it, as `ci/layers.py` checks: base, sys, sync, time, files, settings, sink, calls,
// process, thread, hooks, api.
mod api;
mod base;
mod calls;
mod files;
mod hooks;
mod process;
mod settings;
mod sink;
#[doc(hidden)]
pub mod store;
mod sync;
mod sys;
mod thread;
mod time;

pub use api::{Counter, Phase, Scope, Span, Task, Tracer};
#[doc(hidden)]
pub use api::{Event, NamedValues, Rehearsal, as_guest, give_up_events, median_ns, note_departure};
#[doc(hidden)]
pub use base::catch_panic;
pub use base::{Error, ErrorKind, Handle, Key, MAX_DEPTH, MAX_TEXT_LEN, MAX_VALUES, Result, Value};
#[doc(hidden)]
pub use hooks::install as install_hooks;
pub use ppamltracer_format::definitions::MAX_NAME_LEN;
#[doc(hidden)]
pub use ppamltracer_format::{journal::CallCost, loss::LossCause, path_of};
#[doc(hidden)]
pub use settings::Given;
pub use settings::{Binding, Options, Size, variable};
pub use sys::monotonic_ns;
#[doc(hidden)]
pub use sys::{is_uninterrupted, uninterrupted};
pub use time::{Clock, Interval, Resolution};
