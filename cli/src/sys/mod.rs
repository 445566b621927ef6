//! All that depends on the operating system.

pub mod file;
pub mod process;
pub mod signals;
mod witness;
