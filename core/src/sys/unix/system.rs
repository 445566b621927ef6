//! Clocks, and what the system says of this process.

use std::ffi::CStr;
use std::hash::{BuildHasher, RandomState};

use super::guard::SyscallGuard;
use super::os;

/// The monotonic clock that [`Interval::monotonic`](crate::Interval::monotonic) refers to.
pub fn monotonic_ns() -> u64 {
    read_clock(os::MONOTONIC)
}

pub fn epoch_ns() -> u64 {
    read_clock(libc::CLOCK_REALTIME)
}

fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the write.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Sleeps for a moment, and returns how many nanoseconds that took. It needs no [`SyscallGuard`].
pub fn nap() -> u64 {
    const LONGEST_NS: u64 = 100_000_000;
    let started = monotonic_ns();
    // SAFETY: the pointer refers to this thread's own memory.
    unsafe {
        let errno = *os::errno();
        os::sleep(&libc::timespec { tv_sec: 0, tv_nsec: 50_000 });
        *os::errno() = errno;
    }
    // More means that the whole process was stopped, which is no fault of the thread that we wait for.
    (monotonic_ns() - started).min(LONGEST_NS)
}

/// This machine's name.
pub fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the length passed leaves the buffer's last NUL in place.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).map(|name| name.to_string_lossy().into_owned()).unwrap_or_default()
}

#[inline(always)]
pub fn thread_number() -> usize {
    // SAFETY: it has no preconditions.
    unsafe { libc::pthread_self() as usize }
}

pub fn parent_pid() -> Option<u32> {
    Some(std::os::unix::process::parent_id())
}

pub fn process_exists(pid: u32) -> bool {
    // SAFETY: signal 0 only checks.
    let status = unsafe { libc::kill(pid as libc::pid_t, 0) };
    status == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

/// The pid and the time are mixed in because a forked child inherits the hasher's keys.
pub fn random() -> u64 {
    let _syscalls = SyscallGuard::enter();
    RandomState::new().hash_one((std::process::id(), epoch_ns()))
}

pub fn has_fence_for_all_threads() -> bool {
    let _syscalls = SyscallGuard::enter();
    os::has_fence_for_all_threads()
}

/// Returns once every thread of the process has passed a full memory fence. `false` if a sandbox forbids it.
pub fn fence_all_threads() -> bool {
    let _syscalls = SyscallGuard::enter();
    os::fence_all_threads()
}
