//! A table from a thread and a tracer to that thread's seat and stream.
//!
//! A thread-local variable in a shared library costs a call into the dynamic loader, which is more
//! than all the rest of an event. The faster kind can make `dlopen` fail. This table needs neither.
//! A thread that finds no free slot takes the slow path for every event.

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize};

use super::biased::Bias;
use super::recorder::StreamLock;
use super::seat::Seat;
use super::text::Text;
use crate::sys;
use crate::tracer::Handle;

const SLOT_BITS: u32 = 11;
/// How many neighbouring slots a thread may choose from.
const CHOICES: usize = 16;
/// A handle's remainder by this is its place: one that other open tracers lack, if possible, and never 0.
/// A thread has a slot for each place that it has used.
pub const PLACES: u64 = 64;

/// A slot stays its thread's until that ends, so an event that a signal handler interrupts finds it still its own.
/// The pointers may be followed while the bias is raised, after checking the key or the tracer.
#[repr(align(64))]
pub struct Slot {
    /// The thread's id plus the place, or 0.
    name: AtomicUsize,
    pub bias: Bias,
    stream: AtomicPtr<StreamLock>,
    tracer: AtomicU64,
    seat: AtomicPtr<Seat>,
}

// SAFETY: all fields are atomic numbers and pointers.
static SLOTS: [Slot; (1 << SLOT_BITS) + CHOICES] = unsafe { std::mem::zeroed() };

#[inline(always)]
fn choices(place: u64) -> (usize, &'static [Slot]) {
    let name = sys::thread_id() + place as usize;
    let hash = (name as u32).wrapping_mul(0x9e37_79b9);
    (name, &SLOTS[(hash >> (32 - SLOT_BITS)) as usize..][..CHOICES])
}

/// This thread's slot at the tracer's place, if it got its first choice.
#[inline(always)]
pub fn find_first(tracer: Handle) -> Option<&'static Slot> {
    let (name, choices) = choices(tracer.0 % PLACES);
    choices.first().filter(|slot| slot.name.load(Relaxed) == name)
}

/// This thread's slot at the tracer's place, if it has one.
#[inline(always)]
pub fn find(tracer: Handle) -> Option<&'static Slot> {
    #[cold]
    #[inline(never)]
    fn find_later(tracer: Handle) -> Option<&'static Slot> {
        let (name, choices) = choices(tracer.0 % PLACES);
        choices.iter().find(|slot| slot.name.load(Relaxed) == name)
    }
    find_first(tracer).or_else(|| (!tracer.is_disabled()).then(|| find_later(tracer)).flatten())
}

/// A slot for the tracer that no seat uses. The thread must call [`release`] before it ends.
pub fn claim(tracer: Handle) -> Option<&'static Slot> {
    let (name, choices) = choices(tracer.0 % PLACES);
    let is_won = |slot: &&Slot| slot.name.compare_exchange(0, name, Acquire, Relaxed).is_ok();
    // The last thread with this id may have recorded too late in its ending for us to hear of that.
    find(tracer).filter(|slot| !slot.seat(tracer).is_null()).inspect(|slot| slot.shut());
    find(tracer).or_else(|| choices.iter().find(is_won)).filter(|slot| slot.seat.load(Relaxed).is_null())
}

/// Gives up this thread's slots at the places whose bits are set. Their seats must be gone.
pub fn release(places: u64) {
    let slots = (0..PLACES).filter(|place| places >> place & 1 == 1).filter_map(|place| find(Handle(place)));
    slots.filter(|slot| slot.seat.load(Relaxed).is_null()).for_each(Slot::free);
}

/// For a forked child, whose new threads may get the ids of its parent's.
pub fn release_all() {
    SLOTS.iter().filter(|slot| slot.name.load(Relaxed) != 0).for_each(Slot::free);
}

/// For its own thread, with signals held back.
impl Slot {
    /// The seat must not move or be dropped until [`Slot::clear`].
    pub fn fill(&self, seat: &Seat) {
        self.stream.store(seat.stream().map_or(ptr::null(), ptr::from_ref).cast_mut(), Relaxed);
        self.seat.store(ptr::from_ref(seat).cast_mut(), Relaxed);
        self.tracer.store(seat.tracer.0, Relaxed);
    }

    /// Sends events to the slow path until the next [`Slot::fill`].
    pub fn shut(&self) {
        self.bias.withdraw();
        self.tracer.store(Handle::NONE.0, Relaxed);
    }

    pub fn clear(&self) {
        self.shut();
        self.seat.store(ptr::null_mut(), Relaxed);
    }

    fn free(&self) {
        self.clear();
        self.bias.lower();
        self.name.store(0, Release);
    }

    /// # Safety
    /// The bias must have admitted this thread, and not be lowered while the result is used.
    #[inline(always)]
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn text(&self) -> &mut Text {
        // SAFETY: keys are granted only for the stream in the slot, and closing disowns a stream that it takes.
        unsafe { &mut (*(*self.stream.load(Relaxed)).as_ptr()).as_mut().unwrap_unchecked().text }
    }

    /// Null unless the slot is this tracer's.
    #[inline(always)]
    pub fn seat(&self, tracer: Handle) -> *const Seat {
        if self.tracer.load(Relaxed) == tracer.0 { self.seat.load(Relaxed) } else { ptr::null() }
    }
}
