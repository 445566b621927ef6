//! A lock that costs its owner two plain stores, and leaves the expense to rare visitors.
//!
//! The owner raises `busy`, then checks `biased`. A visitor takes the mutex, lowers `biased`, then
//! waits for `busy` to fall. Each needs a fence between its store and its load; the visitor has
//! the kernel run one on every thread, so the owner needs none. The owner then uses the mutex
//! too, until it has been left alone for a while.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, compiler_fence};
use std::thread;
use std::time::{Duration, Instant};

use super::latch::{Latch, Latched};
use crate::sys;

/// Turns of the owner's without a visit before the bias returns. It spreads the cost of a fence.
const CALM_TURNS: u32 = 1024;
/// An owner that stays inside one event this long has been suspended there.
const PATIENCE: Duration = Duration::from_secs(5);

/// Aligned so that two threads' locks never share a cache line.
#[repr(C, align(128))]
pub struct Biased<T> {
    busy: AtomicBool,
    biased: AtomicBool,
    value: UnsafeCell<T>,
    gate: Latch<Gate>,
}

struct Gate {
    /// The owner is known to have seen `biased` fall, and to be outside.
    revoked: bool,
    /// `None` if the bias is never to be granted.
    turns_until_bias: Option<u32>,
}

// SAFETY: the value is only reached through a guard, and guards exclude each other.
unsafe impl<T: Send> Sync for Biased<T> {}

/// The owner is inside and cannot leave: it is suspended, or a signal handler has interrupted it.
#[derive(Debug)]
pub struct Stuck;

impl<T> Biased<T> {
    /// A lock with no owner, which works as a mutex.
    pub fn new(value: T) -> Self {
        let gate = Latch::new(Gate { revoked: true, turns_until_bias: None });
        Self { busy: AtomicBool::new(false), biased: AtomicBool::new(false), value: value.into(), gate }
    }

    /// Enters without any atomic read-modify-write, if the bias stands.
    ///
    /// # Safety
    /// The caller must be the owner: one thread at a time, changing only after [`Guard::disown`].
    #[inline(always)]
    pub unsafe fn try_as_owner(&self) -> Option<Quick<'_, T>> {
        if self.busy.load(Relaxed) {
            return None;
        }
        self.busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        let quick = Quick(self);
        self.biased.load(Relaxed).then_some(quick)
    }

    /// Enters through the mutex, for work that may block.
    ///
    /// # Safety
    /// As for [`Biased::try_as_owner`].
    pub unsafe fn lock_as_owner(&self) -> Result<Guard<'_, T>, Stuck> {
        if self.busy.load(Relaxed) {
            return Err(Stuck);
        }
        let mut gate = self.gate.lock();
        // Keeps out a signal handler on this thread.
        self.busy.store(true, Relaxed);
        compiler_fence(SeqCst);
        match &mut gate.turns_until_bias {
            Some(0) => {
                gate.revoked = false;
                self.biased.store(true, Relaxed);
            }
            Some(turns) => *turns -= 1,
            None => {}
        }
        Ok(Guard { lock: self, gate, as_owner: true, value: PhantomData })
    }

    /// Enters from any thread. The owner may too, but then pays for a fence.
    pub fn visit(&self) -> Result<Guard<'_, T>, Stuck> {
        let mut gate = self.gate.lock();
        if let Some(turns) = &mut gate.turns_until_bias {
            *turns = CALM_TURNS;
        }
        if !gate.revoked {
            self.revoke()?;
            gate.revoked = true;
        }
        Ok(Guard { lock: self, gate, as_owner: false, value: PhantomData })
    }

    /// Enters a lock that has no owner, unless it is taken.
    #[inline(always)]
    pub fn try_unowned<R>(&self, act: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        let gate = self.gate.try_lock()?;
        // SAFETY: we hold the mutex, and no owner is inside or can enter without it.
        if gate.revoked { act(unsafe { &mut *self.value.get() }) } else { None }
    }

    #[cold]
    fn revoke(&self) -> Result<(), Stuck> {
        let _guest = sys::Guest::enter();
        self.withdraw_bias();
        sys::fence_all_threads();
        let started = Instant::now();
        while self.busy.load(Acquire) {
            if started.elapsed() > PATIENCE {
                return Err(Stuck);
            }
            thread::sleep(Duration::from_micros(10));
        }
        Ok(())
    }

    /// Sends the owner's next entry through the mutex.
    pub fn withdraw_bias(&self) {
        self.biased.store(false, SeqCst);
    }
}

/// The owner's access under the bias.
pub struct Quick<'a, T>(&'a Biased<T>);

impl<T> Quick<'_, T> {
    #[inline(always)]
    pub fn get(&mut self) -> &mut T {
        // SAFETY: `busy` is raised and the bias stood after that, so any visitor waits for us.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Quick<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.busy.store(false, Release);
    }
}

/// Access under the mutex.
pub struct Guard<'a, T> {
    lock: &'a Biased<T>,
    gate: Latched<'a, Gate>,
    as_owner: bool,
    /// It lends the value, so it may be shared only if that may.
    value: PhantomData<&'a mut T>,
}

impl<T> Guard<'_, T> {
    /// Lets the owner have the bias from its next turn, where the system makes that safe.
    pub fn adopt(&mut self) {
        self.gate.turns_until_bias = sys::has_fence_for_all_threads().then_some(0);
    }

    /// Ends the ownership, so that another thread may take it up.
    pub fn disown(&mut self) {
        self.lock.biased.store(false, Relaxed);
        *self.gate = Gate { revoked: true, turns_until_bias: None };
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: we hold the mutex, and are the owner or have revoked its bias.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.lock.value.get() }
    }
}

impl<T> Drop for Guard<'_, T> {
    fn drop(&mut self) {
        if self.as_owner {
            self.lock.busy.store(false, Release);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_update_is_lost_between_owner_and_visitor() {
        let lock = Biased::new(0u64);
        lock.visit().unwrap().adopt();
        let done = AtomicBool::new(false);
        let (mut quick_turns, mut slow_turns) = (0, 0);
        thread::scope(|scope| {
            scope.spawn(|| {
                for _ in 0..2000 {
                    *lock.visit().unwrap() += 1;
                    thread::sleep(Duration::from_micros(20));
                }
                done.store(true, Relaxed);
            });
            while !done.load(Relaxed) || quick_turns == 0 {
                // SAFETY: only this thread enters as the owner.
                if let Some(mut quick) = unsafe { lock.try_as_owner() } {
                    *quick.get() += 1;
                    quick_turns += 1;
                    continue;
                }
                // SAFETY: as above.
                *unsafe { lock.lock_as_owner() }.unwrap() += 1;
                slow_turns += 1;
            }
        });
        assert_eq!(*lock.visit().unwrap(), 2000 + quick_turns + slow_turns);
    }
}
