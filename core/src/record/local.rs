//! From a handle to this thread's seat, and to its stream.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::{self, ManuallyDrop};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::callgrind::{self, Boundary, Meter};
use super::recorder::Recorder;
use super::seat::Seat;
use super::stream::Stream;
use super::tasks::{SpanId, Spread};
use super::text::Text;
use super::{registry, slots};
use crate::error::{Error, ErrorKind, Result, catch_panic};
use crate::sys;
use crate::tracer::Handle;

/// It has no destructor, so it still works while the thread or the process is ending.
/// `thread_ended` cleans up instead.
struct Local {
    /// This thread is in code that takes locks, which the host's allocator or fork handlers must not enter again.
    inside: Cell<bool>,
    /// `thread_ended` has run, and may not run again. A slot must not outlive its thread, whose id another may get.
    has_ended: Cell<bool>,
    /// A bit for each place at which it has a slot.
    places: Cell<u64>,
    /// Events refused while `inside` was set, where no seat was at hand to count them.
    missed: Cell<u64>,
    /// Only changed while `inside` is set.
    seats: ManuallyDrop<RefCell<Vec<Rc<Seat>>>>,
    /// Only used while `inside` is set.
    meter: ManuallyDrop<Meter>,
}

thread_local! {
    static LOCAL: Local = const {
        Local {
            inside: Cell::new(false),
            has_ended: Cell::new(false),
            places: Cell::new(0),
            missed: Cell::new(0),
            seats: ManuallyDrop::new(RefCell::new(Vec::new())),
            meter: ManuallyDrop::new(Meter::new()),
        }
    };
}

fn local() -> &'static Local {
    // SAFETY: it is never dropped, and as it is not `Sync` the reference stays on this thread.
    unsafe { &*LOCAL.with(std::ptr::from_ref) }
}

/// Tries an event on this thread's stream, with no lock. `false` if it needs the slow path.
#[inline(always)]
pub fn quickly(tracer: Handle, event: impl Fn(&mut Text, u64) -> bool + Copy) -> bool {
    at_once(tracer, event) || (!tracer.is_disabled() && with_a_fence(tracer, event))
}

/// The usual case of [`quickly`]. Only a thread that may read the cycle counter is admitted here.
///
/// The counter is read here, and passed to `event`, because the loads before it and the work
/// after it then both overlap with the read.
#[inline(always)]
pub fn at_once(tracer: Handle, event: impl Fn(&mut Text, u64) -> bool) -> bool {
    let Some(slot) = slots::find_first(tracer).filter(|slot| slot.bias.try_raise()) else { return false };
    let count = slot.bias.admits(tracer.0).then(sys::cycles);
    // SAFETY: the bias has admitted us, and is not lowered yet.
    let is_recorded = count.is_some_and(
        #[inline(always)]
        |count| event(unsafe { slot.text() }, count),
    );
    slot.bias.lower();
    is_recorded
}

#[cold]
#[inline(never)]
fn with_a_fence(tracer: Handle, event: impl Fn(&mut Text, u64) -> bool) -> bool {
    let Some(slot) = slots::find(tracer).filter(|slot| slot.bias.try_raise()) else { return false };
    let is_recorded = (slot.bias.admits(tracer.0) || slot.bias.admits_after_fence(tracer.0)) && {
        // SAFETY: the bias has admitted us, and is not lowered yet.
        let text = unsafe { slot.text() };
        event(text, text.count())
    };
    slot.bias.lower();
    is_recorded
}

/// Runs `act` on this thread's seat, with no lock. `None` if that needs the slow path.
#[inline(always)]
pub fn quickly_with_seat<T>(tracer: Handle, act: impl FnOnce(&Seat) -> Option<T>) -> Option<T> {
    let slot = slots::find(tracer).filter(|slot| slot.bias.try_raise())?;
    // SAFETY: a seat leaves its slot before it is dropped, and is not dropped while the bias is raised.
    let result = match unsafe { slot.seat(tracer).as_ref() } {
        Some(seat) => act(seat),
        None => None,
    };
    slot.bias.lower();
    result
}

/// Tries an event on a task stream. `None` if it needs the slow path.
#[inline(always)]
pub fn quickly_shared<T>(
    tracer: Handle,
    spread: impl FnOnce(&Seat) -> Spread,
    event: impl FnOnce(&mut Stream, u64, Spread) -> Option<T>,
) -> Option<T> {
    quickly_with_seat(
        tracer,
        #[inline(always)]
        |seat| {
            // This early, the long chain of loads below overlaps with the read.
            let count = if seat.counts_cycles { sys::cycles() } else { 0 };
            let spread = spread(seat);
            let stream = seat.recorder().task_streams.pick(spread).get()?.as_ref().ok()?;
            // SAFETY: no thread is ever lent a task stream.
            unsafe {
                stream.try_unowned(
                    #[inline(always)]
                    |stream| event(stream.as_mut()?, count, spread),
                )
            }
        },
    )
}

/// Holds `inside`.
pub struct Inside(&'static Local);

impl Inside {
    fn enter() -> Result<Self> {
        if local().inside.replace(true) { Err(Error::REENTERED) } else { Ok(Self(local())) }
    }

    fn report_missed(&self, recorder: &Recorder) {
        if self.0.missed.get() > 0 {
            recorder.first_side.count_lost(self.0.missed.take());
        }
    }

    fn existing_seat(&self, tracer: Handle) -> Option<Rc<Seat>> {
        let seat = self.0.seats.borrow().iter().find(|seat| seat.tracer == tracer).cloned();
        // SAFETY: the thread has left that event's frame.
        seat.inspect(|seat| unsafe { seat.give_up_event_if(sys::has_left) })
    }

    fn seat(&self, tracer: Handle) -> Result<Rc<Seat>> {
        static SEATS_TAKEN: AtomicU64 = AtomicU64::new(0);
        if registry::is_unusable() {
            return Err(Error::CLOSED);
        }
        if let Some(seat) = self.existing_seat(tracer) {
            return Ok(seat);
        }
        let _guest = sys::Guest::enter();
        let recorder = registry::find(tracer)?;
        let mut seats = self.0.seats.borrow_mut();
        seats.retain(|seat| !seat.recorder().is_closed() || seat.is_in_event());
        // Whoever has a slot never hears of Callgrind.
        let wants_slot = registry::watch_this_thread() && !self.0.has_ended.get() && callgrind::method().is_none();
        let slot = wants_slot.then(|| slots::claim(tracer)).flatten();
        self.0.places.update(|places| places | u64::from(slot.is_some()) << (tracer.0 % slots::PLACES));
        let seat = Rc::new(Seat::new(tracer, recorder, slot, Spread::of(SEATS_TAKEN.fetch_add(1, Ordering::Relaxed))));
        seat.open_slot();
        seats.push(seat.clone());
        Ok(seat)
    }

    fn with_seat<T>(&self, tracer: Handle, act: impl FnOnce(&Seat) -> Result<T>) -> Result<T> {
        let seat = self.seat(tracer)?;
        if seat.recorder().is_closed() {
            return Err(Error::CLOSED);
        }
        let result = act(&seat);
        self.report_missed(seat.recorder());
        result
    }
}

impl Drop for Inside {
    fn drop(&mut self) {
        self.0.inside.set(false);
    }
}

/// The way into all code that takes locks. Neither a signal handler nor a panic gets past it.
#[inline(always)]
fn slowly<T>(act: impl FnOnce() -> Result<T>) -> Result<T> {
    sys::uninterrupted(move || catch_panic(act))
}

/// Runs code that takes locks, unless such code has called the host to get here.
pub fn guarded<T>(act: impl FnOnce() -> Result<T>) -> Result<T> {
    slowly(|| Inside::enter().and_then(|_inside| act()))
}

pub fn with_seat<T>(tracer: Handle, act: impl FnOnce(&Seat) -> Result<T>) -> Result<T> {
    slowly(|| Inside::enter()?.with_seat(tracer, act))
}

/// As [`with_seat`], for an event: one that cannot be recorded is counted as lost.
#[inline(always)]
pub fn record<T>(tracer: Handle, event: impl FnOnce(&Seat) -> Result<T>) -> Result<T> {
    slowly(move || record_or_count(tracer, event))
}

fn record_or_count<T>(tracer: Handle, event: impl FnOnce(&Seat) -> Result<T>) -> Result<T> {
    let Ok(inside) = Inside::enter() else {
        let seats = local().seats.try_borrow();
        match seats.iter().flat_map(|seats| seats.iter()).find(|seat| seat.tracer == tracer) {
            Some(seat) => seat.recorder().first_side.count_lost(1),
            None => local().missed.update(|missed| missed + 1),
        }
        return Err(Error::REENTERED);
    };
    let recorded = inside.with_seat(tracer, |seat| {
        event(seat).inspect_err(|error| {
            if error.kind() == ErrorKind::Record {
                seat.recorder().count_lost(1, error);
            }
        })
    });
    if recorded.as_ref().is_err_and(|error| error.kind() == ErrorKind::Open) {
        let _ = registry::count_lost_in_parent(tracer);
    }
    recorded
}

/// As [`record`], for a start or a stop. Only a span's start has an id to give.
#[inline(always)]
pub fn record_boundary<T: From<SpanId>>(
    tracer: Handle,
    boundary: Boundary,
    event: impl FnOnce(&Seat) -> Result<T>,
) -> Result<T> {
    match callgrind::method() {
        Some(method) => cross(method, boundary).map(T::from),
        None => record(tracer, event),
    }
}

/// Signals are not held back here: that would count among the program's costs.
#[cold]
#[inline(never)]
#[allow(improper_ctypes_definitions)] // The ABI only says that it does not unwind.
extern "C" fn cross(method: &'static callgrind::Method, boundary: Boundary) -> Result<SpanId> {
    catch_panic(|| Inside::enter()?.0.meter.cross(method, boundary))
}

/// The seat stays until this thread next takes one: an interrupted event may still point into it.
pub fn close(tracer: Handle) -> Result<()> {
    slowly(|| {
        let (inside, _guest) = (Inside::enter()?, sys::Guest::enter());
        let Some(recorder) = registry::remove(tracer)? else { return Ok(()) };
        inside.existing_seat(tracer);
        inside.report_missed(&recorder);
        inside.0.meter.end_calls(Some(tracer));
        recorder.close()
    })
}

/// For a thread that will return to none of its events, since it or the process is ending.
pub fn give_up_events() {
    // SAFETY: as this function's callers promise.
    let give_up = |seat: &Rc<Seat>| unsafe { seat.give_up_event_if(|_| true) };
    local().seats.try_borrow().iter().flat_map(|seats| seats.iter()).for_each(give_up);
}

/// Gives up this thread's seats, so that other threads can have their streams.
pub extern "C" fn thread_ended(_: *mut c_void) {
    let _ = slowly(|| {
        let inside = Inside::enter()?;
        inside.0.has_ended.set(true);
        inside.0.meter.end_calls(None);
        give_up_events();
        for seat in inside.0.seats.take().into_iter().filter(|seat| !seat.recorder().is_closed()) {
            inside.report_missed(seat.recorder());
        }
        slots::release(inside.0.places.take());
        Ok(())
    });
}

/// Refuses this thread's events while it forks. Fork handlers that are older than ours run when our
/// locks are held, or when the child still has its parent's buffers.
pub fn pause_for_fork() -> Option<Inside> {
    let inside = Inside::enter().ok()?;
    inside.0.seats.borrow().iter().for_each(|seat| seat.shut_slot());
    inside.0.meter.mark_fork();
    Some(inside)
}

impl Inside {
    pub fn resume_in_parent(self) {
        self.0.seats.borrow().iter().for_each(|seat| seat.open_slot());
    }

    /// Abandons the seats, which refer to the parent's files, without dropping them.
    pub fn resume_in_child(self) {
        mem::forget(self.0.seats.take());
        self.0.places.set(0);
        self.0.meter.mark_fork();
    }
}
