//! From a stream's files to its calls.

mod batches;
mod narrow;
mod stream;

pub use ppamltracer_engine::{Entry, Exit, Observer, Piece, Values};
pub use stream::{EndFault, Walked, walk, walk_alone, walk_in_parallel};
