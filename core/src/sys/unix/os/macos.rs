//! macOS. This compiles, but has not been run.

use std::ffi::{CStr, CString, c_int};
use std::fs::File;

pub use libc::__error as errno;

/// The clock behind `mach_absolute_time`, which other runtimes call monotonic.
pub const MONOTONIC: libc::clockid_t = libc::CLOCK_UPTIME_RAW;
pub const CANCEL_DISABLE: c_int = 0;
pub const CANCEL_DEFERRED: c_int = 2;

pub fn kernel_trusts_cycles() -> bool {
    cfg!(target_arch = "aarch64")
}

/// Unknown, so joining processes align by the wall clock.
pub fn boot_id() -> Option<String> {
    None
}

pub fn reserve_blocks(_: &File, _: usize) -> bool {
    false
}

/// Without it, each event has a fence of its own.
pub fn has_fence_for_all_threads() -> bool {
    false
}

pub fn fence_all_threads() -> bool {
    false
}

pub fn sleep(_: &libc::timespec) {
    // Sleeping would act on a pending `pthread_cancel`.
    std::thread::yield_now();
}

pub fn thread_stack() -> Option<std::ops::Range<usize>> {
    // SAFETY: the thread is this one.
    let (end, len) = unsafe {
        (libc::pthread_get_stackaddr_np(libc::pthread_self()), libc::pthread_get_stacksize_np(libc::pthread_self()))
    };
    Some(end.addr() - len..end.addr())
}

pub fn keep_from_children(_: *mut u8) -> bool {
    false
}

/// Its thread clock cannot be read by other threads.
pub fn thread_clock() -> Option<libc::clockid_t> {
    None
}

pub fn schedule_file() -> Option<CString> {
    None
}

pub fn read_start(_: c_int, _: &mut [u8]) -> Option<&[u8]> {
    None
}

pub fn read_start_of<'a>(_: &CStr, _: &'a mut [u8]) -> Option<&'a [u8]> {
    None
}

pub fn peak_memory() -> Option<u64> {
    None
}

pub fn peak_and_faults() -> Option<(u64, u64)> {
    None
}

macro_rules! at_load {
    ($name:ident = $function:path) => {
        #[used]
        #[unsafe(link_section = "__DATA,__mod_init_func")]
        static $name: extern "C" fn() = $function;
    };
}
pub(crate) use at_load;

pub fn at_exit(hook: extern "C" fn()) {
    // SAFETY: the system runs the hook before it unloads the image that holds it.
    unsafe { libc::atexit(hook) };
}

/// Apple's counter runs at 24 MHz.
pub const CLOCK_STEP_NS: u64 = 42;

/// It is only asked where a mapping does not keep a lock, as on Linux's overlay filesystem.
pub fn has_mapped(_: u32, _: &std::path::Path) -> bool {
    false
}

/// There is no clock for another process.
pub fn process_clock(_: u32) -> Option<libc::clockid_t> {
    None
}

pub fn peak_memory_in(_: &std::ffi::CStr) -> Option<u64> {
    None
}
