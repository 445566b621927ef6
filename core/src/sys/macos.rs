//! macOS. This compiles, but has not been run.

use std::ffi::c_int;
use std::fs::File;
use std::io;

pub use libc::__error as errno;

/// The clock behind `mach_absolute_time`, which other runtimes call monotonic.
pub const MONOTONIC: libc::clockid_t = libc::CLOCK_UPTIME_RAW;
pub const CANCEL_DISABLE: c_int = 0;

pub fn kernel_trusts_cycles() -> bool {
    cfg!(target_arch = "aarch64")
}

/// Unknown, so joining processes align by the wall clock.
pub fn boot_id() -> Option<String> {
    None
}

pub fn reserve_blocks(file: &File, len: usize) -> io::Result<()> {
    super::file::fill_with_zeros(file, len)
}

/// Without it, threads record under their stream's mutex.
pub fn has_fence_for_all_threads() -> bool {
    false
}

pub fn fence_all_threads() {
    unreachable!("no lock is biased where `has_fence_for_all_threads` is false");
}

pub fn at_exit(hook: extern "C" fn()) {
    // SAFETY: the system runs the hook before it unloads the image that holds it.
    unsafe { libc::atexit(hook) };
}
