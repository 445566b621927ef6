//! The text of Open Trace Format 1, in both its spellings.

pub mod chunk;
pub mod definitions;
pub mod lines;
pub mod relay;
