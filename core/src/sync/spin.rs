//! A mutex that is released with a plain store. Waiters poll, so a release has nobody to wake.
//!
//! It is held for one event, or now and then for a drain. The standard mutex costs a task's call a third more. And it
//! knows its holder: one on the quick path may never come back from a signal handler, so it is not awaited for ever.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use crate::sys;
use crate::sys::atomic::AtomicUsize;
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release};

const FREE: usize = 0;
/// The holder has its signals held back. Any greater value is the id of a thread on the quick path.
const UNINTERRUPTED: usize = 1;

/// How much longer a thread waits for others to finish their events.
pub struct Patience {
    left_ns: u64,
    spins: u32,
}

impl Patience {
    /// A thread that stays inside one event this long has been suspended there.
    pub const FULL: Self = Self { left_ns: 5_000_000_000, spins: 0 };
    pub const NONE: Self = Self { left_ns: 0, spins: 0 };

    /// Waits a little. `false` once it has run out.
    pub fn wait(&mut self) -> bool {
        self.left_ns = self.left_ns.saturating_sub(self.pause());
        (self.left_ns > 0 || !self.spins.is_multiple_of(Self::SPINS)) && !sys::is_alone()
    }

    const SPINS: u32 = 200;

    /// Returns the nanoseconds slept. Sleeping, unlike yielding, also lets a holder of lower priority run.
    fn pause(&mut self) -> u64 {
        self.spins = self.spins.wrapping_add(1);
        if self.spins.is_multiple_of(Self::SPINS) {
            return sys::nap();
        }
        sys::spin();
        0
    }
}

pub struct SpinLock<T> {
    holder: AtomicUsize,
    value: UnsafeCell<T>,
}

// SAFETY: the value is only reached by the one holder that there is at a time.
unsafe impl<T: Send> Sync for SpinLock<T> {}

pub struct SpinGuard<'a, T>(&'a SpinLock<T>, PhantomData<&'a mut T>);

impl<T> SpinLock<T> {
    pub fn new(value: T) -> Self {
        Self { holder: AtomicUsize::new(FREE), value: value.into() }
    }

    /// For the quick path, which gets no access to the value, and must call [`SpinLock::unlock`].
    #[inline(always)]
    pub fn try_lock_as(&self, thread: usize) -> bool {
        self.holder.compare_exchange(FREE, thread, Acquire, Relaxed).is_ok()
    }

    /// The same, after waiting for other threads' quick events.
    #[cold]
    #[inline(never)]
    pub fn lock_soon_as(&self, thread: usize, mut patience: Patience) -> bool {
        loop {
            match self.holder.load(Relaxed) {
                FREE if self.try_lock_as(thread) => return true,
                holder if holder == UNINTERRUPTED || holder == thread || !patience.wait() => return false,
                _ => {}
            }
        }
    }

    pub fn is_held_by(&self, thread: usize) -> bool {
        self.holder.load(Relaxed) == thread
    }

    pub fn is_held_quickly(&self) -> bool {
        self.holder.load(Relaxed) > UNINTERRUPTED
    }

    /// # Safety
    /// The caller must hold the lock, and not through a guard.
    #[inline(always)]
    pub unsafe fn unlock(&self) {
        self.holder.store(FREE, Release);
    }

    /// The caller has its signals held back. `None` if the holder is stuck on the quick path, or is gone.
    pub fn lock(&self, patience: &mut Patience) -> Option<SpinGuard<'_, T>> {
        loop {
            match self.holder.load(Relaxed) {
                FREE if self.try_lock_as(UNINTERRUPTED) => return Some(SpinGuard(self, PhantomData)),
                FREE | UNINTERRUPTED if !sys::is_alone() => _ = patience.pause(),
                holder if holder == sys::thread_id() || !patience.wait() => return None,
                _ => {}
            }
        }
    }
}

impl<T> Deref for SpinGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the lock is ours.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for SpinGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the lock is ours.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for SpinGuard<'_, T> {
    fn drop(&mut self) {
        // SAFETY: the lock is ours, and this is the guard's end.
        unsafe { self.0.unlock() };
    }
}
