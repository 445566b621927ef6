//! Folding a stream's calls into figures, for a trace with a size budget.
//!
//! A [`CallFolder`] adds every call to the stream's [`Folded`] figures, and keeps a few whole. Its state goes into a file, so
//! the writer, a reader and a recovery all go on from the same place with the same code.

mod call;
mod file;
mod folded;
mod folder;
mod folding;
mod format_2;
mod groups;
mod keeper;
mod ordinary;
mod slices;
#[cfg(test)]
mod tests;

pub use file::Stored;
pub use folded::{BatchTimes, Folded, WholePart};
pub use folder::{Allowance, CallFolder, Finished};
pub use format_2::read as read_format_2;
pub use groups::{MAX_VALUES_OF_A_KEY, StatsByValue};
pub use slices::{NumberStats, PhaseSlice, Slices};
