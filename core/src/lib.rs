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

mod clock;
mod error;
mod job;
mod named;
mod options;
mod phase;
mod record;
#[doc(hidden)]
pub mod store;
mod sys;
mod tracer;
mod value;

pub use clock::Interval;
#[doc(hidden)]
pub use error::catch_panic;
pub use error::{Error, ErrorKind, Result};
#[doc(hidden)]
pub use named::NamedValues;
pub use options::{Clock, Options, Resolution, variable};
pub use phase::{Phase, Scope, Span, Task};
pub use record::MAX_DEPTH;
pub use store::definitions::MAX_NAME_LEN;
pub use sys::monotonic_ns;
#[doc(hidden)]
pub use sys::uninterrupted;
pub use tracer::{Handle, Tracer};
pub use value::{Counter, Key, MAX_TEXT_LEN, MAX_VALUES, Value};
