//! All that depends on the operating system.

pub mod file;
pub mod process;
pub mod signals;
pub mod terminal;
mod witness;
