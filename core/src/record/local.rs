//! From a handle to this thread's seat, and to its stream.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;
use std::mem::{self, ManuallyDrop};
use std::rc::Rc;
use std::sync::atomic::{AtomicU8, Ordering, compiler_fence};

use super::recorder::Own;
use super::seat::Seat;
use super::text::Text;
use super::{registry, shortcut};
use crate::error::{Error, ErrorKind, Result};
use crate::tracer::Handle;

/// It has no destructor, so it still works while the thread or the process is ending.
/// `thread_ended` cleans up instead.
pub struct Local {
    /// This thread is in code that takes locks, which a signal handler must not enter again.
    inside: Cell<bool>,
    /// Events that signal handlers could not record for that reason.
    missed: Cell<u64>,
    /// Only changed while `inside` is set.
    seats: ManuallyDrop<RefCell<Vec<Rc<Seat>>>>,
}

thread_local! {
    static LOCAL: Local = const {
        Local { inside: Cell::new(false), missed: Cell::new(0), seats: ManuallyDrop::new(RefCell::new(Vec::new())) }
    };
}

#[inline(never)]
fn local() -> &'static Local {
    // SAFETY: it is never dropped, and as it is not `Sync` the reference stays on this thread.
    unsafe { &*LOCAL.with(std::ptr::from_ref) }
}

/// Tries an event on this thread's stream, with no lock. `false` if it needs the slow path.
#[inline(always)]
pub fn quickly(tracer: Handle, event: impl FnOnce(&mut Text) -> bool) -> bool {
    let Some(slot) = shortcut::find(tracer) else { return false };
    // SAFETY: the stream in this thread's slot is alive, and this thread owns it.
    let Some(mut quick) = (unsafe { slot.stream().as_ref().and_then(|stream| stream.try_as_owner()) }) else {
        return false;
    };
    match quick.get() {
        Some(stream) => event(&mut stream.text),
        None => false,
    }
}

/// Holds `inside`.
struct Inside(&'static Local);

impl Inside {
    #[inline(always)]
    fn enter(local: &'static Local) -> Result<Self> {
        if local.inside.replace(true) {
            return Err(Error::REENTERED);
        }
        compiler_fence(Ordering::SeqCst);
        Ok(Self(local))
    }

    fn existing_seat(&self, tracer: Handle) -> Option<Rc<Seat>> {
        self.0.seats.borrow().iter().find(|seat| seat.tracer == tracer).cloned()
    }

    /// The seat stays in `seats`, and so alive, at least until `inside` is released.
    #[inline(never)]
    fn seat(&self, tracer: Handle) -> Result<*const Seat> {
        static SEATS_TAKEN: AtomicU8 = AtomicU8::new(0);
        if let Some(seat) = self.existing_seat(tracer) {
            return Ok(Rc::as_ptr(&seat));
        }
        let recorder = registry::find(tracer)?;
        registry::watch_this_thread();
        let seat = Rc::new(Seat::new(tracer, recorder, self.0, SEATS_TAKEN.fetch_add(1, Ordering::Relaxed)));
        let mut seats = self.0.seats.borrow_mut();
        seats.retain(|seat| !seat.recorder().is_closed());
        seats.push(seat.clone());
        shortcut::add(&seat);
        Ok(Rc::as_ptr(&seat))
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
    let _inside = Inside::enter(local())?;
    act()
}

pub fn is_inside() -> bool {
    local().inside.get()
}

#[inline(always)]
fn seated<T>(tracer: Handle, is_event: bool, act: impl FnOnce(&Seat) -> Result<T>) -> Result<T> {
    // SAFETY: the seat in this thread's slot is alive, and seats are only dropped under `Inside`.
    let known = shortcut::find(tracer).and_then(|slot| unsafe { slot.seat().as_ref() });
    let local = known.map_or_else(local, |seat| seat.local);
    let inside = Inside::enter(local).inspect_err(|_| local.missed.set(local.missed.get() + u64::from(is_event)))?;
    let seat = match known {
        Some(seat) => seat,
        // SAFETY: `inside` outlives the reference.
        None => unsafe { &*inside.seat(tracer)? },
    };
    if seat.recorder().is_closed() {
        return Err(Error::CLOSED);
    }
    let result = act(seat);
    if local.missed.get() > 0 {
        seat.recorder().count_lost(local.missed.take(), &Error::REENTERED);
    }
    match &result {
        Err(error) if is_event && error.kind() == ErrorKind::Record => seat.recorder().count_lost(1, error),
        _ => {}
    }
    result
}

pub fn with_seat<T>(tracer: Handle, act: impl FnOnce(&Seat) -> Result<T>) -> Result<T> {
    seated(tracer, false, act)
}

/// As [`with_seat`], for an event: one that cannot be recorded is counted as lost.
#[inline(always)]
pub fn record<T>(tracer: Handle, event: impl FnOnce(&Seat) -> Result<T>) -> Result<T> {
    seated(tracer, true, event)
}

/// The seat stays until this thread next takes one: an interrupted event may still point into it.
pub fn close(tracer: Handle) -> Result<()> {
    let inside = Inside::enter(local())?;
    let Some(recorder) = registry::remove(tracer)? else { return Ok(()) };
    if inside.0.missed.get() > 0 {
        recorder.count_lost(inside.0.missed.take(), &Error::REENTERED);
    }
    recorder.close(inside.existing_seat(tracer).as_deref().map_or(Own::NOTHING, Seat::own))
}

/// Gives up this thread's seats, so that other threads can have their streams.
pub extern "C" fn thread_ended(_: *mut c_void) {
    let _ = std::panic::catch_unwind(|| Inside::enter(local()).map(|inside| drop(inside.0.seats.take())));
}

/// In a forked child: abandons the seats, which refer to the parent's files, without dropping them.
pub fn forget_inherited() {
    shortcut::remove_all();
    if let Ok(inside) = Inside::enter(local()) {
        mem::forget(inside.0.seats.take());
    }
}
