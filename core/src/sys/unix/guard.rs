//! Keeping our system calls from showing in the host.

use std::ffi::c_int;
use std::sync::{Mutex, MutexGuard, PoisonError, TryLockError};

use super::os;

unsafe extern "C" {
    fn pthread_setcancelstate(state: c_int, previous: *mut c_int) -> c_int;
}

/// Held around system calls: keeps the host's `errno`, and defers `pthread_cancel`, which would
/// otherwise unwind through us from inside `write`.
pub struct SyscallGuard {
    errno: c_int,
    cancel_state: c_int,
}

impl SyscallGuard {
    pub fn enter() -> Self {
        let mut cancel_state = 0;
        // SAFETY: both pointers refer to this thread's own memory.
        unsafe {
            pthread_setcancelstate(os::CANCEL_DISABLE, &mut cancel_state);
            Self { errno: *os::errno(), cancel_state }
        }
    }
}

impl Drop for SyscallGuard {
    fn drop(&mut self) {
        // SAFETY: both pointers refer to this thread's own memory.
        unsafe {
            pthread_setcancelstate(self.cancel_state, &mut self.cancel_state);
            *os::errno() = self.errno;
        }
    }
}

/// Locks without regard to poison: a panic is reported where it happens, and must not spread.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.try_lock().unwrap_or_else(|failure| match failure {
        TryLockError::Poisoned(poisoned) => poisoned.into_inner(),
        TryLockError::WouldBlock => {
            let _syscalls = SyscallGuard::enter();
            mutex.lock().unwrap_or_else(PoisonError::into_inner)
        }
    })
}
