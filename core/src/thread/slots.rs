//! A table from a thread and a tracer to what the quick path needs.
//!
//! A thread-local variable in a shared library costs a call into the dynamic loader, which is more
//! than all the rest of an event. The faster kind can make `dlopen` fail. This table needs neither.
//! A thread that finds no free slot takes the slow path for every event.

use std::cell::Cell;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicU64, AtomicUsize};

use super::context::ThreadContext;
use crate::base::Handle;
use crate::calls::CallStack;
use crate::sink::EventWriter;
use crate::sync::Bias;
use crate::sys;

const SLOT_BITS: u32 = 11;
/// How many neighbouring slots a thread may choose from.
const CHOICES: usize = 16;

/// A slot stays its thread's until that ends, so an event that a signal handler interrupts finds it still its own.
/// The pointers may be followed while the bias is raised, after checking the key or the tracer.
#[repr(C, align(128))]
pub struct Slot {
    /// The thread's id plus the place, or 0.
    name: AtomicUsize,
    pub bias: Bias,
    /// Only its own thread touches these two.
    sink: Cell<*mut EventWriter>,
    calls: Cell<*mut CallStack>,
    tracer: AtomicU64,
    context: AtomicPtr<ThreadContext>,
}

// SAFETY: the cells belong to the thread that has won the name.
unsafe impl Sync for Slot {}

// SAFETY: all fields are numbers and pointers.
static SLOTS: [Slot; (1 << SLOT_BITS) + CHOICES] = unsafe { std::mem::zeroed() };
static WAS_USED: AtomicBool = AtomicBool::new(false);

#[inline(always)]
fn choices(place: u8) -> (usize, &'static [Slot]) {
    let name = sys::thread_id() + usize::from(place);
    let hash = (name as u32).wrapping_mul(0x9e37_79b9);
    (name, &SLOTS[(hash >> (32 - SLOT_BITS)) as usize..][..CHOICES])
}

/// This thread's slot at the tracer's place, if it got its first choice.
#[inline(always)]
pub fn find_first(tracer: Handle) -> Option<&'static Slot> {
    let (name, choices) = choices(tracer.place());
    choices.first().filter(|slot| slot.name.load(Relaxed) == name)
}

/// This thread's slot at the tracer's place, if it has one.
#[inline(always)]
pub fn find(tracer: Handle) -> Option<&'static Slot> {
    #[cold]
    #[inline(never)]
    fn find_later(tracer: Handle) -> Option<&'static Slot> {
        let (name, choices) = choices(tracer.place());
        choices.iter().find(|slot| slot.name.load(Relaxed) == name)
    }
    find_first(tracer).or_else(|| (!tracer.is_disabled()).then(|| find_later(tracer)).flatten())
}

/// A slot for the tracer that no recorder uses. The thread must call [`release`] before it ends.
pub fn claim(tracer: Handle) -> Option<&'static Slot> {
    let (name, choices) = choices(tracer.place());
    WAS_USED.store(true, Relaxed);
    let is_won = |slot: &&Slot| slot.name.compare_exchange(0, name, Acquire, Relaxed).is_ok();
    // The last thread with this id may have recorded too late in its ending for us to hear of that.
    find(tracer).filter(|slot| !slot.context(tracer).is_null()).inspect(|slot| slot.shut());
    find(tracer).or_else(|| choices.iter().find(is_won)).filter(|slot| slot.context.load(Relaxed).is_null())
}

/// Gives up this thread's slots at the places whose bits are set. Their recorders must be gone.
pub fn release(places: u64) {
    let slots =
        (0..u64::from(u64::BITS)).filter(|place| places >> place & 1 == 1).filter_map(|place| find(Handle(place)));
    slots.filter(|slot| slot.context.load(Relaxed).is_null()).for_each(Slot::free);
}

/// For a forked child, whose new threads may get the ids of its parent's.
pub fn release_all() {
    // The search costs time, and would show among the program's misses under Callgrind.
    if WAS_USED.load(Relaxed) {
        SLOTS.iter().filter(|slot| slot.name.load(Relaxed) != 0).for_each(Slot::free);
    }
}

/// For its own thread, with signals held back.
impl Slot {
    /// The context must not move or be dropped until [`Slot::clear`].
    pub fn fill(&self, tracer: Handle, context: &ThreadContext) {
        self.context.store(ptr::from_ref(context).cast_mut(), Relaxed);
        self.tracer.store(tracer.0, Relaxed);
    }

    /// Must come right before each time that the bias gets its keys.
    pub fn point_at(&self, (sink, calls): (&mut EventWriter, &mut CallStack)) {
        self.sink.set(sink);
        self.calls.set(calls);
    }

    /// Sends events to the slow path until the next [`Slot::fill`].
    pub fn shut(&self) {
        self.bias.withdraw();
        self.tracer.store(Handle::NONE.0, Relaxed);
    }

    pub fn clear(&self) {
        self.shut();
        self.context.store(ptr::null_mut(), Relaxed);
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
    pub unsafe fn own_lane(&self) -> (&mut EventWriter, &mut CallStack) {
        // SAFETY: whoever else touches the stream takes the keys first, and they come back with new pointers.
        unsafe { (&mut *self.sink.get(), &mut *self.calls.get()) }
    }

    /// Null unless the slot is this tracer's.
    #[inline(always)]
    pub fn context(&self, tracer: Handle) -> *const ThreadContext {
        if self.tracer.load(Relaxed) == tracer.0 { self.context.load(Relaxed) } else { ptr::null() }
    }
}
