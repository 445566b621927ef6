//! Folding a stream's calls into figures, for a trace with a size budget.
//!
//! A [`Folder`] reads a stream's text. It adds every call to the [`Figures`], and keeps a few whole. Its state is a
//! [`Checkpoint`], so the writer, a reader and a recovery all go on from the same place with the same code.

mod call;
mod checkpoint;
mod figures;
mod folder;
mod keeper;
mod sums;
mod usual;
mod wire;

pub use call::{OWN_TIME_KEY, OWN_TIME_KEY_ID, Value};
pub use checkpoint::{Checkpoint, MAGIC, Prefix};
pub use figures::{
    CounterFigures, EXACT_TICKS, Figures, Group, Grouping, MAX_NODES, MAX_VALUES_OF_A_KEY, Node, PhaseFigures, Series,
    Slice, Spread, Times, bucket_of, hull, middle_of,
};
pub use folder::{Finished, Folder};
pub use wire::Wire;
