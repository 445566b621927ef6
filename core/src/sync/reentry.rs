//! Keeps a thread from entering our locks twice, as the host's allocator or its fork handlers would make it do.

use std::cell::Cell;

use crate::base::{Error, Result};

thread_local! {
    static IS_INSIDE: Cell<bool> = const { Cell::new(false) };
}

/// A thread has at most one at a time.
pub struct ReentryGuard(*const Cell<bool>);

impl ReentryGuard {
    #[inline]
    pub fn enter() -> Result<Self> {
        IS_INSIDE.with(|flag| if flag.replace(true) { Err(Error::REENTERED) } else { Ok(Self(flag)) })
    }
}

impl Drop for ReentryGuard {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the flag has no destructor, and the pointer keeps the guard on the flag's thread.
        unsafe { (*self.0).set(false) };
    }
}
