//! All that depends on the operating system. `unix` and `windows` have the same items.

mod shared;
#[cfg(unix)]
mod unix;
#[cfg(windows)]
mod windows;

#[cfg(unix)]
pub use unix::{file, inbox, process, signals, terminal};
#[cfg(windows)]
pub use windows::{file, inbox, process, signals, terminal};
