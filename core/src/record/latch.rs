//! A mutex that is released with a plain store. Waiters poll, so a release has nobody to wake.
//!
//! It is held for one event, or now and then for a drain. The standard mutex costs a task's call
//! a third more.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;
use std::{hint, thread};

use crate::sys;

const SPINS: u32 = 200;
const NAP: Duration = Duration::from_micros(50);

pub struct Latch<T> {
    taken: AtomicBool,
    value: UnsafeCell<T>,
}

// SAFETY: the value is only reached through the one `Latched` that exists at a time.
unsafe impl<T: Send> Sync for Latch<T> {}

pub struct Latched<'a, T>(&'a Latch<T>, PhantomData<&'a mut T>);

impl<T> Latch<T> {
    pub fn new(value: T) -> Self {
        Self { taken: AtomicBool::new(false), value: value.into() }
    }

    #[inline(always)]
    pub fn try_lock(&self) -> Option<Latched<'_, T>> {
        if self.taken.swap(true, Acquire) { None } else { Some(Latched(self, PhantomData)) }
    }

    pub fn lock(&self) -> Latched<'_, T> {
        loop {
            for _ in 0..SPINS {
                if let Some(latched) = (!self.taken.load(Relaxed)).then(|| self.try_lock()).flatten() {
                    return latched;
                }
                hint::spin_loop();
            }
            // Sleeping, unlike yielding, also lets a holder of lower priority run.
            let _guest = sys::Guest::enter();
            thread::sleep(NAP);
        }
    }
}

impl<T> Deref for Latched<'_, T> {
    type Target = T;

    #[inline(always)]
    fn deref(&self) -> &T {
        // SAFETY: the latch is ours.
        unsafe { &*self.0.value.get() }
    }
}

impl<T> DerefMut for Latched<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: the latch is ours.
        unsafe { &mut *self.0.value.get() }
    }
}

impl<T> Drop for Latched<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.taken.store(false, Release);
    }
}
