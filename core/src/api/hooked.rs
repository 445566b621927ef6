//! What the hooks of `run --auto` need, which record calls that the program did not mark.

use crate::base::{Handle, Result, catch_panic};
use crate::process::registry;
use crate::sys::{self, SyscallGuard};
use crate::thread;

/// Runs code that takes locks or makes system calls. Signals, cancellation, `errno` and panics stay out of the host's way.
#[inline(always)]
pub fn as_guest<T>(act: impl FnOnce() -> Result<T>) -> Result<T> {
    sys::uninterrupted(move || {
        let _syscalls = SyscallGuard::enter();
        catch_panic(act)
    })
}

#[doc(hidden)]
impl Handle {
    /// Whether it has been opened more than once, which [`Options::shared`](crate::Options::shared) allows.
    pub fn has_other_users(self) -> bool {
        thread::guarded(|| registry::users(self)).is_ok_and(|users| users > 1)
    }

    /// Says that this thread has worked for the tracer since that moment on the monotonic clock. Net times leave it out.
    pub fn note_pause(self, since_ns: u64) {
        // It fails only where the next event will.
        let _ = thread::with_recorder(self, |recorder| {
            recorder.with_stream_of(None, |stream| {
                stream.sink.note_pause(sys::monotonic_ns().saturating_sub(since_ns));
                Ok(())
            })
        });
    }

    /// Counts events that a hook could not record.
    pub fn count_lost(self, events: u64) {
        let _ = thread::with_recorder(self, |recorder| {
            recorder.shared().first_side.count_lost(events);
            Ok(())
        });
    }
}
