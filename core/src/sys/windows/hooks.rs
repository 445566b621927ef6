//! Running code once, at a thread's end and at exit; and keeping our system calls from showing in the host.

use std::ffi::{c_int, c_void};
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};
use std::{panic, ptr};

use windows_sys::Win32::Foundation::{GetLastError, SetLastError};
use windows_sys::Win32::System::LibraryLoader::{
    GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, GET_MODULE_HANDLE_EX_FLAG_PIN, GetModuleHandleExW,
};
use windows_sys::Win32::System::Threading::{FLS_OUT_OF_INDEXES, FlsAlloc, FlsSetValue};

unsafe extern "C" {
    fn atexit(hook: extern "C" fn()) -> c_int;
}

/// Held around system calls: keeps the host's last error.
pub struct SyscallGuard(u32);

impl SyscallGuard {
    pub fn enter() -> Self {
        // SAFETY: it reads this thread's own memory.
        Self(unsafe { GetLastError() })
    }
}

impl Drop for SyscallGuard {
    fn drop(&mut self) {
        // SAFETY: it writes this thread's own memory.
        unsafe { SetLastError(self.0) };
    }
}

#[link(name = "ntdll")]
unsafe extern "system" {
    safe fn RtlDllShutdownInProgress() -> u8;
}

/// Whether the system has ended all other threads, wherever they were. It does so before a library's exit hook.
pub fn is_alone() -> bool {
    RtlDllShutdownInProgress() != 0
}

/// Locks without regard to poison. It gives up rather than wait for a thread that is gone. The side files then have the trace.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.try_lock().unwrap_or_else(|failure| match failure {
        TryLockError::Poisoned(poisoned) => poisoned.into_inner(),
        TryLockError::WouldBlock if is_alone() => panic::resume_unwind(Box::new(())),
        TryLockError::WouldBlock => mutex.lock().unwrap_or_else(PoisonError::into_inner),
    })
}

/// Declares a static through which the C runtime runs a function, before `main` or within `LoadLibrary`.
macro_rules! at_load {
    ($name:ident = $function:path) => {
        #[used]
        #[unsafe(link_section = ".CRT$XCU")]
        static $name: extern "C" fn() = $function;
    };
}
pub(crate) use at_load;

/// Also keeps this library loaded, since the hooks of threads point into it.
pub fn at_exit(hook: extern "C" fn()) {
    let mut module = ptr::null_mut();
    let flags = GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_PIN;
    // SAFETY: the address is only compared with those of the modules, and the hook's module is never unloaded.
    unsafe {
        GetModuleHandleExW(flags, hook as *const u16, &mut module);
        atexit(hook);
    }
}

pub struct Once(std::sync::Once);

impl Once {
    pub const fn new() -> Self {
        Self(std::sync::Once::new())
    }

    pub fn run(&'static self, act: extern "C" fn()) {
        self.0.call_once(|| act());
    }
}

/// Runs a function when a thread or a fiber ends, but not the process. Its index is never freed, as that would run it for all threads on this one.
pub struct ThreadExitHook {
    index: u32,
    hook: extern "C" fn(*mut c_void),
}

impl ThreadExitHook {
    pub fn new(hook: extern "C" fn(*mut c_void)) -> Self {
        unsafe extern "system" fn run(hook: *const c_void) {
            if is_alone() {
                return;
            }
            // SAFETY: the only value that is ever stored is such a function, and the system passes no null.
            (unsafe { std::mem::transmute::<*const c_void, extern "C" fn(*mut c_void)>(hook) })(ptr::null_mut());
        }
        // SAFETY: `at_exit` keeps the callback's module loaded.
        Self { index: unsafe { FlsAlloc(Some(run)) }, hook }
    }

    /// `false` if the host has used up the indexes, or the memory.
    pub fn arm_for_this_thread(&self) -> bool {
        // SAFETY: the index is ours.
        self.index != FLS_OUT_OF_INDEXES && unsafe { FlsSetValue(self.index, self.hook as *const c_void) } != 0
    }
}

/// Runs `body`, and keeps the host's last error. A panic in it aborts.
#[cold]
#[inline(never)]
pub extern "C" fn uninterrupted<T>(body: impl FnOnce() -> T) -> T {
    let _syscalls = SyscallGuard::enter();
    body()
}

pub fn at_fork(_: extern "C" fn(), _: extern "C" fn(), _: extern "C" fn()) {}

pub fn hold_signals(_: usize) -> bool {
    true
}

pub fn release_signals() {}

/// Windows has no signals to hold back, so no thread is ever marked as doing that.
pub fn is_uninterrupted() -> bool {
    false
}

pub fn admit_unhandled_signals() {}

pub fn has_left(_: usize) -> bool {
    false
}
