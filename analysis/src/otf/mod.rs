//! The text of Open Trace Format 1, in both its spellings.

pub mod definitions;
pub mod events;
pub mod lines;
mod scanner;
