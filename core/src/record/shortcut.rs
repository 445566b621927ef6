//! A table from a thread and a tracer to that thread's seat and stream.
//!
//! A thread-local variable in a shared library costs a call into the dynamic loader, which is more
//! than all the rest of an event. The faster kind can make `dlopen` fail. This table needs neither.
//! A thread that finds its slot taken goes through the thread-local instead.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use super::recorder::StreamLock;
use super::seat::Seat;
use crate::sys;
use crate::tracer::Handle;

const SLOT_BITS: u32 = 11;

/// Only the thread in `thread` uses the other fields. Each pointer is null, or to something that
/// its seat keeps alive.
#[repr(align(32))]
pub struct Slot {
    thread: AtomicUsize,
    tracer: AtomicU64,
    stream: AtomicPtr<StreamLock>,
    seat: AtomicPtr<Seat>,
}

static SLOTS: [Slot; 1 << SLOT_BITS] = [const {
    Slot {
        thread: AtomicUsize::new(0),
        tracer: AtomicU64::new(Handle::NONE.0),
        stream: AtomicPtr::new(ptr::null_mut()),
        seat: AtomicPtr::new(ptr::null_mut()),
    }
}; 1 << SLOT_BITS];

#[inline(always)]
fn slot_for(thread: usize, tracer: Handle) -> &'static Slot {
    let hash = (thread as u32).wrapping_add(tracer.0 as u32).wrapping_mul(0x9e37_79b9);
    &SLOTS[(hash >> (32 - SLOT_BITS)) as usize]
}

/// This thread's slot for the tracer, if it has one.
#[inline(always)]
pub fn find(tracer: Handle) -> Option<&'static Slot> {
    let thread = sys::thread_id();
    let slot = slot_for(thread, tracer);
    (slot.thread.load(Relaxed) == thread && slot.tracer.load(Acquire) == tracer.0).then_some(slot)
}

/// Enters or updates the seat, unless its slot is another's. It must not move until [`remove`].
pub fn add(seat: &Seat) {
    if !seat.local.is_watched.get() {
        return;
    }
    // Whoever finds a slot reads the cycle counter without asking, and never hears of Callgrind.
    if !seat.recorder().member.timebase.counts_cycles || super::callgrind::method().is_some() {
        return;
    }
    let thread = sys::thread_id();
    let slot = slot_for(thread, seat.tracer);
    if find(seat.tracer).is_some() || slot.thread.compare_exchange(0, thread, Acquire, Relaxed).is_ok() {
        slot.stream.store(seat.stream().map_or(ptr::null(), ptr::from_ref).cast_mut(), Release);
        slot.seat.store(ptr::from_ref(seat).cast_mut(), Release);
        // Last, so that a signal handler never finds the slot half filled.
        slot.tracer.store(seat.tracer.0, Release);
    }
}

pub fn remove(tracer: Handle) {
    find(tracer).into_iter().for_each(Slot::clear);
}

/// For a forked child, whose new threads may get the ids of its parent's.
pub fn remove_all() {
    // There are none then, and the search would show among the program's misses.
    if super::callgrind::method().is_some() {
        return;
    }
    SLOTS.iter().filter(|slot| slot.thread.load(Relaxed) != 0).for_each(Slot::clear);
}

impl Slot {
    fn clear(&self) {
        self.tracer.store(Handle::NONE.0, Release);
        self.stream.store(ptr::null_mut(), Release);
        self.seat.store(ptr::null_mut(), Release);
        self.thread.store(0, Release);
    }

    #[inline(always)]
    pub fn stream(&self) -> *const StreamLock {
        self.stream.load(Relaxed)
    }

    #[inline(always)]
    pub fn seat(&self) -> *const Seat {
        self.seat.load(Relaxed)
    }
}
