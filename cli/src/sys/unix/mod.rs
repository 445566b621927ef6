//! Linux and macOS.

pub mod file;
mod helper;
pub mod inbox;
pub mod process;
pub mod signals;
pub mod terminal;
mod watchdog;
mod witness;
