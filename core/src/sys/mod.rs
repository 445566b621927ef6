//! Everything that depends on the operating system or the processor. `unix` and `windows` have the same items.

mod cpu;
#[cfg(unix)]
mod unix;
pub mod valgrind;
#[cfg(windows)]
mod windows;

pub use std::hint::spin_loop as spin;
pub use std::sync::atomic;

pub use cpu::stack_pointer;
#[cfg(unix)]
pub use unix::*;
#[cfg(windows)]
pub use windows::*;

/// The processor's cycle counter. It means nothing unless the kernel trusts it.
#[inline(always)]
pub fn cycles() -> u64 {
    cpu::cycles().unwrap_or_else(monotonic_ns)
}

/// Not zero, and different in all live threads.
#[inline(always)]
pub fn thread_id() -> usize {
    cpu::thread_pointer().unwrap_or_else(thread_number)
}
