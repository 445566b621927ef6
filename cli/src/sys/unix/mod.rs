//! Linux and macOS.

pub mod file;
pub mod process;
pub mod signals;
pub mod terminal;
mod witness;
