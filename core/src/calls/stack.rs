//! The open calls of one lane, and the usual events on it.

use std::mem::MaybeUninit;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::{Ordering, compiler_fence};

use super::call::Call;
use crate::base::{Id, MAX_DEPTH, Values};
use crate::sink::{Record, Sink};

/// The innermost is last. It is kept by pointers, since a `Vec`'s indexing would add a tenth to each event.
#[derive(Debug)]
#[repr(C)]
pub struct CallStack {
    /// These point into `storage`, in the order `bottom <= top <= end`. The calls below `top` are initialised.
    top: *mut Call,
    bottom: *mut Call,
    end: *mut Call,
    storage: Vec<MaybeUninit<Call>>,
}

// SAFETY: the pointers lead only into its own storage.
unsafe impl Send for CallStack {}

/// `lane` is `None` if the sink is on this one already. Each gives `None`, having done nothing, if it is at all unusual.
impl CallStack {
    #[inline(always)]
    pub fn try_start(
        &mut self,
        sink: &mut impl Sink,
        lane: Option<Id>,
        tick: u64,
        phase: Id,
        values: impl Values,
    ) -> Option<()> {
        let top = Some(self.top).filter(|&top| top != self.end)?;
        sink.try_put(lane, tick, Record::Enter(phase), values)?;
        // SAFETY: `top` is below `end`.
        unsafe { self.push_at(top, Call::new(phase, tick)) };
        Some(())
    }

    #[inline(always)]
    pub fn try_stop(
        &mut self,
        sink: &mut impl Sink,
        lane: Option<Id>,
        tick: u64,
        phase: Id,
        values: impl Values,
    ) -> Option<()> {
        let last = self.top.wrapping_sub(1);
        // SAFETY: it is read only if the stack is not empty.
        if self.top == self.bottom || !unsafe { &*last }.is_plain(phase) {
            return None;
        }
        sink.try_put(lane, tick, Record::Leave(phase), values)?;
        self.top = last;
        Some(())
    }
}

impl CallStack {
    pub fn new() -> Self {
        Self::in_storage(Vec::with_capacity(8), 0)
    }

    fn in_storage(mut storage: Vec<MaybeUninit<Call>>, depth: usize) -> Self {
        let bottom = storage.as_mut_ptr().cast::<Call>();
        Self { top: bottom.wrapping_add(depth), bottom, end: bottom.wrapping_add(storage.capacity()), storage }
    }

    /// Makes room for a start. `false` at the limit, or without the memory.
    pub fn grow(&mut self) -> bool {
        let (depth, mut larger) = (self.len(), Vec::new());
        // Exact doubling, so that the room stops at the limit.
        if depth == self.storage.capacity() && depth < MAX_DEPTH && larger.try_reserve_exact(2 * depth).is_ok() {
            larger.extend(self.iter().copied().map(MaybeUninit::new));
            *self = Self::in_storage(larger, depth);
        }
        self.top != self.end
    }

    /// # Safety
    /// `top` is the stack's, and below its end.
    #[inline(always)]
    unsafe fn push_at(&mut self, top: *mut Call, call: Call) {
        // SAFETY: as the caller promises.
        unsafe { top.write(call) };
        // A signal handler that jumps away must not leave the top ahead of the call.
        compiler_fence(Ordering::Release);
        self.top = top.wrapping_add(1);
    }

    /// For a call that has had room here before.
    pub fn push(&mut self, call: Call) {
        if self.grow() {
            // SAFETY: there is room.
            unsafe { self.push_at(self.top, call) };
        }
    }

    pub fn pop(&mut self) -> Option<Call> {
        self.last().copied().inspect(|_| self.top = self.top.wrapping_sub(1))
    }

    pub fn truncate(&mut self, depth: usize) {
        self.top = self.bottom.wrapping_add(depth.min(self.len()));
    }
}

impl Deref for CallStack {
    type Target = [Call];

    #[inline(always)]
    fn deref(&self) -> &[Call] {
        // SAFETY: those are the initialised calls.
        unsafe { std::slice::from_raw_parts(self.bottom, self.top.offset_from_unsigned(self.bottom)) }
    }
}

impl DerefMut for CallStack {
    fn deref_mut(&mut self) -> &mut [Call] {
        // SAFETY: as in `deref`.
        unsafe { std::slice::from_raw_parts_mut(self.bottom, self.top.offset_from_unsigned(self.bottom)) }
    }
}
