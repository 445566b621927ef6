//! Pairs a stream's records into calls, and adds those up. A size budget and the readers both get their figures here.
//!
//! This crate serves `ppamltracer-core` and `ppamltracer-analysis`. It opens no file, and is not a stable interface.
//!
//! ```text
//! words, OTF text or OTF2 ─► Walker ─► an Observer: Figures, a CallFolder's sums, an export
//! ```

#![allow(missing_docs)]
#![forbid(unsafe_code)]

pub mod batch;
mod counter;
mod delays;
mod figures;
pub mod folds;
mod histogram;
mod memory;
mod numbering;
mod observer;
mod open_calls;
mod records;
mod sums;
mod tree;
mod walker;

pub use counter::{CounterTally, Sum};
pub use delays::{CallDelays, Delays, StreamLoad};
pub use figures::{CallStats, Cell, Figures, First, PhaseFigures, hull, overlap};
pub use histogram::Histogram;
pub use memory::{PlacedRise, StreamMemory};
pub use numbering::{BuiltInKey, Indexer, Numbering, slot};
pub use observer::{Entry, Exit, Observer, Piece, Values};
pub use open_calls::OpenCallFinder;
pub use records::{Events, TextParser, feed};
pub use sums::{Sums, Times};
pub use tree::{CallTree, MAX_NODES, Place, Tree};
pub use walker::{MAX_DEPTH, UnendedCall, Walker};
