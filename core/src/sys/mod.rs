//! Everything that depends on the operating system or the processor.

mod cpu;
mod file;
mod mapping;
mod signals;
pub mod valgrind;

#[cfg_attr(target_os = "linux", path = "linux.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;

use std::ffi::{CStr, c_int, c_void};
use std::hash::{BuildHasher, RandomState};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

pub use std::hint::spin_loop as spin;
pub use std::sync::atomic;

pub use cpu::{cycles, hex16, stack_pointer, thread_id};
pub use file::{HeldFile, HeldFiles, LockMode, check_size_limit};
pub use mapping::Mapping;
pub(crate) use os::at_load;
pub use os::{at_exit, boot_id, fence_all_threads, has_fence_for_all_threads, kernel_trusts_cycles};
pub use signals::{admit_unhandled_signals, has_left, hold_signals, release_signals, uninterrupted};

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

/// Sleeps for a moment, and returns how many nanoseconds that took. It needs no [`Guest`].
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

pub fn host_name() -> String {
    let mut name = [0u8; 256];
    // SAFETY: the length passed leaves the buffer's last NUL in place.
    unsafe { libc::gethostname(name.as_mut_ptr().cast(), name.len() - 1) };
    CStr::from_bytes_until_nul(&name).map(|name| name.to_string_lossy().into_owned()).unwrap_or_default()
}

pub fn process_exists(pid: u32) -> bool {
    // SAFETY: signal 0 only checks.
    let status = unsafe { libc::kill(pid as libc::pid_t, 0) };
    status == 0 || std::io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

/// The pid and the time are mixed in because a forked child inherits the hasher's keys.
pub fn random() -> u64 {
    let _guest = Guest::enter();
    RandomState::new().hash_one((std::process::id(), epoch_ns()))
}

/// Locks without regard to poison: a panic is reported where it happens, and must not spread.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.try_lock().unwrap_or_else(|failure| match failure {
        TryLockError::Poisoned(poisoned) => poisoned.into_inner(),
        TryLockError::WouldBlock => {
            let _guest = Guest::enter();
            mutex.lock().unwrap_or_else(PoisonError::into_inner)
        }
    })
}

/// Runs `act` once. Unlike with `std::sync::Once`, a child that is forked meanwhile does not wait for ever.
pub struct Once(std::cell::UnsafeCell<libc::pthread_once_t>);

// SAFETY: only `pthread_once` touches it.
unsafe impl Sync for Once {}

impl Once {
    pub const fn new() -> Self {
        Self(std::cell::UnsafeCell::new(libc::PTHREAD_ONCE_INIT))
    }

    pub fn run(&'static self, act: extern "C" fn()) {
        // SAFETY: the control word is static and initialised.
        unsafe { libc::pthread_once(self.0.get(), act) };
    }
}

pub fn at_fork(before: extern "C" fn(), in_parent: extern "C" fn(), in_child: extern "C" fn()) {
    // SAFETY: the C library forgets the handlers if the library that holds them is unloaded.
    unsafe { libc::pthread_atfork(Some(before), Some(in_parent), Some(in_child)) };
}

/// Runs a function when a thread ends. Unlike Rust's thread-local destructors, it does not run on
/// the main thread before `atexit` handlers, and it can be armed again while a thread is ending.
pub struct ThreadExitHook(Option<libc::pthread_key_t>);

impl ThreadExitHook {
    pub fn new(hook: extern "C" fn(*mut c_void)) -> Self {
        let mut key = 0;
        // SAFETY: `key` is valid for the write, and it is deleted before `hook` can be unloaded.
        let status = unsafe { libc::pthread_key_create(&mut key, Some(hook)) };
        Self((status == 0).then_some(key))
    }

    /// `false` if the host has used up the keys, or the memory.
    pub fn arm_for_this_thread(&self) -> bool {
        // SAFETY: the key lives as long as `self`, and the value is never dereferenced.
        self.0.is_some_and(|key| unsafe { libc::pthread_setspecific(key, std::ptr::dangling()) } == 0)
    }
}

/// A plugin that links this crate statically may be unloaded while threads that used it live on.
impl Drop for ThreadExitHook {
    fn drop(&mut self) {
        if let Some(key) = self.0 {
            // SAFETY: the key is ours, and is not used again.
            unsafe { libc::pthread_key_delete(key) };
        }
    }
}

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

/// Held around system calls: keeps the host's `errno`, and defers `pthread_cancel`, which would
/// otherwise unwind through us from inside `write`.
pub struct Guest {
    errno: c_int,
    cancel_state: c_int,
}

impl Guest {
    pub fn enter() -> Self {
        let mut cancel_state = 0;
        // SAFETY: both pointers refer to this thread's own memory.
        unsafe {
            pthread_setcancelstate(os::CANCEL_DISABLE, &mut cancel_state);
            Self { errno: *os::errno(), cancel_state }
        }
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        // SAFETY: both pointers refer to this thread's own memory.
        unsafe {
            pthread_setcancelstate(self.cancel_state, &mut self.cancel_state);
            *os::errno() = self.errno;
        }
    }
}
