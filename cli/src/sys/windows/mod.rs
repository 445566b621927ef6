//! Windows.

pub mod file;
pub mod inbox;
pub mod process;
pub mod signals;
pub mod terminal;
