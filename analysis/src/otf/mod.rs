//! The text of Open Trace Format 1, in both its spellings.

pub mod definitions;
pub mod events;
pub mod lines;
pub mod relay;
mod scanner;
pub mod tokens;
