//! From a handle to this thread's seat, and to its stream.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::{self, ManuallyDrop};
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering, compiler_fence};

use super::callgrind::{self, Boundary, Meter};
use super::recorder::{Own, Recorder};
use super::seat::Seat;
use super::stream::Stream;
use super::tasks::{SpanId, Spread};
use super::text::Text;
use super::{registry, shortcut};
use crate::error::{Error, ErrorKind, Result};
use crate::sys;
use crate::tracer::Handle;

/// It has no destructor, so it still works while the thread or the process is ending.
/// `thread_ended` cleans up instead.
pub struct Local {
    /// This thread is in code that takes locks, which a signal handler must not enter again.
    inside: Cell<bool>,
    /// `thread_ended` will run. A shortcut must not outlive its thread, whose id another may get.
    pub is_watched: Cell<bool>,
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
            is_watched: Cell::new(false),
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
///
/// The counter is read here, and passed to `event`, because the loads before it and the work
/// after it then both overlap with the read.
#[inline(always)]
pub fn quickly(tracer: Handle, event: impl FnOnce(&mut Text, u64) -> bool) -> bool {
    // SAFETY: the stream in this thread's slot is alive.
    let Some(stream) = shortcut::find(tracer).and_then(|slot| unsafe { slot.stream().as_ref() }) else { return false };
    let count = sys::cycles();
    // SAFETY: this thread owns the stream in its slot.
    let Some(mut quick) = (unsafe { stream.try_as_owner() }) else { return false };
    match quick.get() {
        Some(stream) => event(&mut stream.text, count),
        None => false,
    }
}

/// Tries an event on a task stream, without waiting. `None` if it needs the slow path.
#[inline(always)]
pub fn quickly_shared<T>(
    tracer: Handle,
    spread: impl FnOnce(&Seat) -> Spread,
    event: impl FnOnce(&mut Stream, u64, Spread) -> Option<T>,
) -> Option<T> {
    // SAFETY: the seat in this thread's slot is alive, and seats are only dropped under `Inside`.
    let seat = unsafe { shortcut::find(tracer)?.seat().as_ref() }?;
    // This early, the long chain of loads below overlaps with the read.
    let count = sys::cycles();
    let spread = spread(seat);
    let stream = seat.recorder().task_streams.pick(spread).get()?.as_ref().ok()?;
    let _inside = Inside::enter(seat.local)?;
    stream.try_unowned(
        #[inline(always)]
        |stream| event(stream.as_mut()?, count, spread),
    )
}

/// Holds `inside`.
pub struct Inside(&'static Local);

impl Inside {
    #[inline(always)]
    fn enter(local: &'static Local) -> Option<Self> {
        if local.inside.replace(true) {
            return None;
        }
        compiler_fence(Ordering::SeqCst);
        Some(Self(local))
    }

    fn of_this_thread() -> Result<Self> {
        Self::enter(local()).ok_or(Error::REENTERED)
    }

    fn report_missed(&self, recorder: &Recorder) {
        if self.0.missed.get() > 0 {
            recorder.first_side.count_lost(self.0.missed.take());
        }
    }

    fn existing_seat(&self, tracer: Handle) -> Option<Rc<Seat>> {
        self.0.seats.borrow().iter().find(|seat| seat.tracer == tracer).cloned()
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
        self.0.is_watched.set(registry::watch_this_thread());
        let seat =
            Rc::new(Seat::new(tracer, recorder, self.0, Spread::of(SEATS_TAKEN.fetch_add(1, Ordering::Relaxed))));
        let mut seats = self.0.seats.borrow_mut();
        seats.retain(|seat| !seat.recorder().is_closed());
        seats.push(seat.clone());
        shortcut::add(&seat);
        Ok(seat)
    }
}

impl Drop for Inside {
    #[inline(always)]
    fn drop(&mut self) {
        compiler_fence(Ordering::SeqCst);
        self.0.inside.set(false);
    }
}

/// Runs code that takes locks, unless a signal handler has interrupted such code to get here.
pub fn guarded<T>(act: impl FnOnce() -> Result<T>) -> Result<T> {
    let _inside = Inside::of_this_thread()?;
    act()
}

pub fn with_seat<T>(tracer: Handle, act: impl FnOnce(&Seat) -> Result<T>) -> Result<T> {
    let inside = Inside::of_this_thread()?;
    let seat = inside.seat(tracer)?;
    if seat.recorder().is_closed() {
        return Err(Error::CLOSED);
    }
    let result = act(&seat);
    inside.report_missed(seat.recorder());
    result
}

/// As [`with_seat`], for an event: one that cannot be recorded is counted as lost.
#[cold]
#[inline(never)]
pub fn record<T>(tracer: Handle, event: impl FnOnce(&Seat) -> Result<T>) -> Result<T> {
    let local = local();
    if local.inside.get() {
        let seats = local.seats.try_borrow();
        match seats.iter().flat_map(|seats| seats.iter()).find(|seat| seat.tracer == tracer) {
            Some(seat) => seat.recorder().first_side.count_lost(1),
            None => local.missed.set(local.missed.get() + 1),
        }
        return Err(Error::REENTERED);
    }
    let recorded = with_seat(tracer, |seat| {
        event(seat).inspect_err(|error| {
            if error.kind() == ErrorKind::Record {
                seat.recorder().count_lost(1, error);
            }
        })
    });
    if recorded.as_ref().is_err_and(|error| error.kind() == ErrorKind::Open) {
        let _ = guarded(|| registry::count_lost_in_parent(tracer));
    }
    recorded
}

/// As [`record`], for a start or a stop. Only a span's start has an id to give.
#[cold]
#[inline(never)]
pub fn record_boundary<T: From<SpanId>>(
    tracer: Handle,
    boundary: Boundary,
    event: impl FnOnce(&Seat) -> Result<T>,
) -> Result<T> {
    match callgrind::method() {
        Some(method) => Inside::of_this_thread()?.0.meter.cross(method, boundary).map(T::from),
        None => record(tracer, event),
    }
}

/// The seat stays until this thread next takes one: an interrupted event may still point into it.
pub fn close(tracer: Handle) -> Result<()> {
    let (inside, _guest) = (Inside::of_this_thread()?, sys::Guest::enter());
    let Some(recorder) = registry::remove(tracer)? else { return Ok(()) };
    inside.report_missed(&recorder);
    inside.0.meter.end_calls(Some(tracer));
    recorder.close(inside.existing_seat(tracer).as_deref().map_or(Own::NOTHING, Seat::own))
}

/// Gives up this thread's seats, so that other threads can have their streams.
pub extern "C" fn thread_ended(_: *mut c_void) {
    let _ = std::panic::catch_unwind(|| {
        let Ok(inside) = Inside::of_this_thread() else { return };
        inside.0.meter.end_calls(None);
        let seats = inside.0.seats.take();
        seats.iter().filter(|seat| !seat.recorder().is_closed()).for_each(|seat| inside.report_missed(seat.recorder()));
    });
}

/// Refuses this thread's events while it forks. The host's own fork handlers may run on either
/// side of ours, when our locks are held, or when the child still has its parent's buffers.
pub fn pause_for_fork() -> Option<Inside> {
    let inside = Inside::enter(local())?;
    inside.0.seats.borrow().iter().for_each(|seat| shortcut::remove(seat.tracer));
    inside.0.meter.mark_fork();
    Some(inside)
}

impl Inside {
    pub fn resume_in_parent(self) {
        self.0.seats.borrow().iter().for_each(|seat| shortcut::add(seat));
    }

    /// Abandons the seats, which refer to the parent's files, without dropping them.
    pub fn resume_in_child(self) {
        mem::forget(self.0.seats.take());
        self.0.meter.mark_fork();
    }
}
