//! A thread's frames, kept safe from the signal handlers that interrupt its hooks.

use std::cell::{Cell, UnsafeCell};
use std::iter;
use std::mem::{self, ManuallyDrop};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::compiler_fence;

use ppamltracer_core::{as_guest, give_up_events, is_uninterrupted, note_departure};

use crate::frames::Frames;
use crate::{events, sys};

/// The frames of a thread's ordinary code. A handler that finds a level busy uses the one above it.
///
/// It has no destructor, so that it still works while the thread is ending.
struct Level {
    is_busy: Cell<bool>,
    /// Only code that has set `is_busy` touches this.
    frames: UnsafeCell<ManuallyDrop<Frames>>,
    above: Cell<Option<&'static Level>>,
}

thread_local! {
    static LOWEST: Level = const { Level::new() };
    /// It has said that the program is leaving. If another hook runs, `exec` has failed.
    static HAS_TRIED_EXEC: Cell<bool> = const { Cell::new(false) };
}

impl Level {
    const fn new() -> Self {
        Self {
            is_busy: Cell::new(false),
            frames: UnsafeCell::new(ManuallyDrop::new(Frames::new())),
            above: Cell::new(None),
        }
    }

    #[inline(always)]
    fn lowest() -> &'static Self {
        // SAFETY: it is never dropped, and as it is not `Sync` the reference stays on this thread.
        unsafe { &*LOWEST.with(std::ptr::from_ref) }
    }

    fn all() -> impl Iterator<Item = &'static Self> {
        iter::successors(Some(Self::lowest()), |level| level.above.get())
    }

    /// # Safety
    /// The level must not be busy, or the code that made it so must never resume.
    #[inline(always)]
    unsafe fn with_frames<T>(&self, act: impl FnOnce(&mut Frames) -> T) -> T {
        self.is_busy.set(true);
        compiler_fence(SeqCst);
        // SAFETY: as the caller promises, no other reference is in use.
        let result = act(unsafe { &mut *self.frames.get() });
        compiler_fence(SeqCst);
        self.is_busy.set(false);
        result
    }

    /// The lowest that is not busy. `None` if it is the tracer's own work that has called the program, as for its `malloc`.
    #[cold]
    #[inline(never)]
    fn for_handler() -> Option<&'static Self> {
        if is_uninterrupted() {
            return None;
        }
        let free = || Self::all().find(|level| !level.is_busy.get());
        let add = || {
            if let Some(highest) = Self::all().last() {
                highest.above.set(Some(Box::leak(Box::new(Self::new()))));
            }
            Ok(free())
        };
        free().or_else(|| as_guest(add).ok()?)
    }
}

/// Runs `act` on the frames of the code that has called the hook. Within the tracer's own work it may do nothing.
#[inline(always)]
pub fn with_frames<T: Default>(act: impl FnOnce(&mut Frames) -> T) -> T {
    if sys::is_unannounced_child() {
        return T::default();
    }
    let mut level = Level::lowest();
    if level.is_busy.get() {
        let Some(higher) = Level::for_handler() else { return T::default() };
        level = higher;
    }
    // SAFETY: the level is not busy.
    let result = unsafe { level.with_frames(act) };
    if events::has_backlog() | HAS_TRIED_EXEC.get() {
        catch_up();
    }
    result
}

#[cold]
#[inline(never)]
fn catch_up() {
    events::catch_up();
    if HAS_TRIED_EXEC.take() {
        note_departure(false);
    }
}

/// Whether this is a signal handler that has interrupted a hook.
pub fn is_in_hook() -> bool {
    Level::lowest().is_busy.get()
}

/// Tells the trace that the program is leaving, until this thread's next hook shows that it has not.
pub fn note_exec() {
    note_departure(true);
    HAS_TRIED_EXEC.set(true);
}

/// For a signal handler that will not return to the hook that it has interrupted. Ends the handler's own calls.
/// `false` if there is no such hook.
pub fn leave_interrupted_hook() -> bool {
    let Some(interrupted) = Level::all().take_while(|level| level.is_busy.get()).last() else { return false };
    let _ = as_guest(|| {
        // SAFETY: the caller leaves for good, so neither the hook nor its event resumes. The level above is not busy.
        unsafe {
            give_up_events();
            events::catch_up();
            if let Some(handlers) = interrupted.above.get() {
                handlers.with_frames(|frames| frames.unwind_to(0));
            }
            interrupted.with_frames(Frames::settle_innermost);
        }
        Ok(())
    });
    true
}

/// For a thread that returns to none of its callers.
pub fn end_all_calls() {
    while leave_interrupted_hook() {}
    with_frames(|frames| frames.unwind_to(0));
}

/// For a thread that is ending. A later destructor's hook starts afresh.
pub fn release() {
    end_all_calls();
    let _ = as_guest(|| {
        events::release();
        with_frames(|frames| drop(mem::replace(frames, Frames::new())));
        let mut next = Level::lowest().above.take();
        while let Some(level) = next {
            // SAFETY: it was leaked from a box, it is no longer listed, and no hook is under way.
            let level = unsafe { Box::from_raw(std::ptr::from_ref(level).cast_mut()) };
            next = level.above.get();
            drop(ManuallyDrop::into_inner(level.frames.into_inner()));
        }
        Ok(())
    });
}

/// For a forked child, whose open calls are its parent's to end.
pub fn disown_calls() {
    for level in Level::all().filter(|level| !level.is_busy.get()) {
        // SAFETY: the level is not busy.
        unsafe { level.with_frames(Frames::disown) };
    }
    if !is_in_hook() {
        events::release();
    }
}
