//! Everything that depends on the operating system or the processor: Linux with glibc, on x86-64 or aarch64.

pub mod jumps;
mod loader;
mod process;

pub use loader::{Library, libraries, library_at, map, real_dlclose};
pub use process::{at_exit, at_fork, at_thread_exit, complain};
