//! Running code once, at a fork and at a thread's end.

use std::ffi::c_void;

// The libc crate gives it another signature on macOS.
unsafe extern "C" {
    fn pthread_once(once: *mut libc::pthread_once_t, act: extern "C" fn()) -> libc::c_int;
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
        unsafe { pthread_once(self.0.get(), act) };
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

/// Whether the system has ended all other threads. Here they run until the process is gone.
#[inline(always)]
pub fn is_alone() -> bool {
    false
}
