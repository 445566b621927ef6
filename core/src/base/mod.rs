//! Errors, handles, ids, limits and values.

mod error;
mod handle;
mod value;

pub use error::{Error, ErrorKind, FileError, FileResult, OnFile, Result, catch_panic};
pub use handle::{Handle, Id, SinkKind};
pub use value::{Checked, Key, MAX_TEXT_LEN, MAX_VALUES, Value, Values};

/// The most calls that may be open on one lane. Deeper ones are counted as lost.
pub const MAX_DEPTH: usize = ppamltracer_engine::MAX_DEPTH;
