//! A lock that costs its owner two plain stores, and leaves the expense to rare visitors.
//!
//! The owner raises `busy`, then checks its key. A visitor takes the gate, clears the key, then waits for `busy` to
//! fall. Each needs a fence between its store and its load; the visitor has the kernel run one on every thread, so the
//! owner needs none. After a visit, and where the kernel cannot do that, the owner gets only the key that asks for a
//! fence of its own.
//!
//! `tests/loom` checks this file and `spin.rs`, which therefore use nothing of the crate but `sys`.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use super::spin::{Patience, SpinGuard, SpinLock};
use crate::sys;
use crate::sys::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use crate::sys::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize, compiler_fence, fence};

/// Turns of the owner's without a visit before it may drop its fence again. It spreads the cost of the kernel's.
const CALM_TURNS: u32 = 1024;

/// The owner's half. It lies apart from the lock, in memory that is never freed, so that the owner can raise `busy`
/// before it follows any pointer. All zeros are a valid one.
#[derive(Default)]
pub struct Bias {
    /// Zero, or where the owner's stack stood when it raised this.
    busy: AtomicUsize,
    key: AtomicU64,
    fenced_key: AtomicU64,
    fenced_turns: AtomicU32,
}

/// Only the owner's thread may call these, except `withdraw`.
impl Bias {
    /// `false` if it is raised already, by an event that a signal handler has interrupted.
    #[inline(always)]
    pub fn try_raise(&self) -> bool {
        if self.busy.load(Relaxed) != 0 {
            return false;
        }
        self.busy.store(sys::stack_pointer(), Relaxed);
        compiler_fence(SeqCst);
        true
    }

    /// Whether the owner may use the value until it lowers `busy`. A key is not zero.
    #[inline(always)]
    pub fn admits(&self, key: u64) -> bool {
        self.key.load(Relaxed) == key
    }

    /// The second try, after [`Bias::admits`].
    #[inline(always)]
    pub fn admits_after_fence(&self, key: u64) -> bool {
        let turns = self.fenced_turns.load(Relaxed);
        self.fenced_turns.store(turns.saturating_sub(1), Relaxed);
        fence(SeqCst);
        // The last turn goes through the gate, to fetch the other key.
        turns != 1 && self.fenced_key.load(Relaxed) == key
    }

    #[inline(always)]
    pub fn lower(&self) {
        self.busy.store(0, Release);
    }

    /// Where the stack stood, if `busy` is raised.
    pub fn raised_at(&self) -> Option<usize> {
        Some(self.busy.load(Relaxed)).filter(|&stack| stack != 0)
    }

    /// Sends the owner's next entry through the gate.
    pub fn withdraw(&self) {
        self.key.store(0, Relaxed);
        self.fenced_key.store(0, Relaxed);
    }
}

/// Aligned so that two threads' locks never share a cache line.
#[repr(C, align(128))]
pub struct Biased<T> {
    value: UnsafeCell<T>,
    gate: SpinLock<Option<Owner>>,
    /// An event was abandoned halfway.
    is_torn: AtomicBool,
    /// The last visitor gave up, so the next does not wait long.
    is_stuck: AtomicBool,
}

struct Owner {
    thread: usize,
    bias: &'static Bias,
    key: u64,
    may_drop_fence: bool,
    was_visited: bool,
    /// How it may be inside, as far as visitors know.
    access: OwnerFencing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum OwnerFencing {
    None,
    Fenced,
    Unfenced,
}

// SAFETY: the value is only reached under the gate or the bias, which exclude each other.
unsafe impl<T: Send> Sync for Biased<T> {}

/// Why the lock could not be had.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stuck {
    /// This thread is in an event that a signal handler has interrupted.
    Reentered,
    /// Another thread is in an event, and does not come out.
    Suspended,
    /// The kernel no longer runs fences for us, so the owner may be inside unseen.
    NoFence,
}

impl<T> Biased<T> {
    /// A lock with no owner, which works as a mutex.
    pub fn new(value: T) -> Self {
        let [is_torn, is_stuck] = [false; 2].map(AtomicBool::new);
        Self { value: value.into(), gate: SpinLock::new(None), is_torn, is_stuck }
    }

    /// Enters on the quick path. `None` if that needs [`Biased::lock`].
    ///
    /// # Safety
    /// The lock must never have an owner.
    #[inline(always)]
    pub unsafe fn try_unowned<R>(&self, act: impl FnOnce(&mut T) -> Option<R>) -> Option<R> {
        let thread = sys::thread_id();
        if !self.gate.try_lock_as(thread) && !self.wait_for_gate(thread) {
            return None;
        }
        // SAFETY: we hold the gate, and nobody enters without it.
        unsafe {
            let result = if self.is_torn.load(Relaxed) { None } else { act(&mut *self.value.get()) };
            self.gate.unlock();
            result
        }
    }

    #[cold]
    #[inline(never)]
    fn wait_for_gate(&self, thread: usize) -> bool {
        let is_ours = !self.is_stuck.load(Relaxed) && self.gate.lock_soon_as(thread, Patience::FULL);
        if !is_ours && self.gate.is_held_quickly() {
            self.is_stuck.store(true, Relaxed);
        }
        is_ours
    }

    /// Enters from any thread that has its signals held back.
    pub fn lock(&self, patience: &mut Patience) -> Result<Guard<'_, T>, Stuck> {
        let mut none = Patience::NONE;
        let guard = self.lock_with(if self.is_stuck.load(Relaxed) { &mut none } else { patience });
        self.is_stuck.store(matches!(guard, Err(Stuck::Suspended)), Relaxed);
        guard
    }

    fn lock_with(&self, patience: &mut Patience) -> Result<Guard<'_, T>, Stuck> {
        let thread = sys::thread_id();
        let stuck = || if self.gate.is_held_by(thread) { Stuck::Reentered } else { Stuck::Suspended };
        let mut gate = self.gate.lock(patience).ok_or_else(stuck)?;
        if let Some(owner) = &mut *gate {
            owner.bias.withdraw();
            if owner.thread != thread {
                owner.wait_until_outside(patience)?;
            } else if owner.bias.raised_at().is_some() {
                return Err(Stuck::Reentered);
            }
            owner.access = OwnerFencing::None;
        }
        Ok(Guard { lock: self, gate, value: PhantomData })
    }

    /// Sends the owner's next entry through the gate, without waiting for its current one.
    pub fn withdraw_bias(&self) {
        if let Some(Some(owner)) = self.gate.lock(&mut { Patience::NONE }).as_deref() {
            owner.bias.withdraw();
        }
    }

    /// Marks the value as torn. The owner calls this before it lowers `busy` for an event that it has abandoned.
    pub fn tear(&self) {
        self.is_torn.store(true, Relaxed);
    }

    /// Frees the lock if this thread has abandoned [`Biased::try_unowned`].
    ///
    /// # Safety
    /// No such call of this thread's may resume.
    pub unsafe fn release_if_abandoned(&self) {
        if self.gate.is_held_by(sys::thread_id()) {
            self.tear();
            self.is_stuck.store(false, Relaxed);
            // SAFETY: the call that took the lock is gone, so it is ours.
            unsafe { self.gate.unlock() };
        }
    }
}

impl Owner {
    fn wait_until_outside(&mut self, patience: &mut Patience) -> Result<(), Stuck> {
        self.was_visited = true;
        match self.access {
            OwnerFencing::None => return Ok(()),
            OwnerFencing::Fenced => fence(SeqCst),
            OwnerFencing::Unfenced if sys::fence_all_threads() => {}
            OwnerFencing::Unfenced => {
                self.may_drop_fence = false;
                return Err(Stuck::NoFence);
            }
        }
        while self.bias.busy.load(Acquire) != 0 {
            if !patience.wait() {
                return Err(Stuck::Suspended);
            }
        }
        Ok(())
    }

    fn grant(&mut self) {
        if std::mem::take(&mut self.was_visited) {
            self.bias.fenced_turns.store(CALM_TURNS, Relaxed);
        }
        self.access = OwnerFencing::Fenced;
        self.bias.fenced_key.store(self.key, Relaxed);
        if self.may_drop_fence && self.bias.fenced_turns.load(Relaxed) == 0 {
            self.access = OwnerFencing::Unfenced;
            self.bias.key.store(self.key, Relaxed);
        }
    }
}

/// Access under the gate.
pub struct Guard<'a, T> {
    lock: &'a Biased<T>,
    gate: SpinGuard<'a, Option<Owner>>,
    /// It lends the value, so it may be shared only if that may.
    value: PhantomData<&'a mut T>,
}

impl<T> Guard<'_, T> {
    /// Makes this thread the owner. `bias` must serve no other lock until [`Guard::disown`].
    pub fn adopt(&mut self, bias: &'static Bias, key: u64, may_drop_fence: bool) {
        bias.fenced_turns.store(0, Relaxed);
        let thread = sys::thread_id();
        *self.gate = Some(Owner { thread, bias, key, may_drop_fence, was_visited: false, access: OwnerFencing::None });
    }

    /// Ends the ownership, so that another thread may take it up.
    pub fn disown(&mut self) {
        *self.gate = None;
    }

    /// Gives the owner its keys back, if that is this thread. Until it loses them, it may use pointers into the value.
    pub fn readmit(mut self) {
        if let Some(owner) = self.gate.as_mut().filter(|owner| owner.thread == sys::thread_id())
            && !self.lock.is_torn.load(Relaxed)
        {
            owner.grant();
        }
    }

    /// Runs `repair` if the value is torn. The quick path stays shut until that has succeeded.
    pub fn mend<E>(&mut self, repair: impl FnOnce(&mut T) -> Result<(), E>) -> Result<(), E> {
        if self.lock.is_torn.load(Relaxed) {
            repair(self)?;
            self.lock.is_torn.store(false, Relaxed);
        }
        Ok(())
    }
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: we hold the gate, and the owner is outside and has no key.
        unsafe { &*self.lock.value.get() }
    }
}

impl<T> DerefMut for Guard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as in `deref`.
        unsafe { &mut *self.lock.value.get() }
    }
}
