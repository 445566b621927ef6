//! From a stream's records to calls.

mod delay;
mod narrow;
mod observer;
mod stream;
mod walker;

pub use observer::{Entry, Exit, Observer, Piece, Values};
pub use stream::{EndFault, Walked, walk, walk_in_parallel, walk_whole};
