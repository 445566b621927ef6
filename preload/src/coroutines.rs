//! The coroutines of `makecontext`. Each has frames of its own, and records as a task.
//!
//! While one is suspended its calls stay open, and a call of [`SUSPENDED`] within them takes that time from their own.

use std::collections::BTreeMap;
use std::mem;
use std::sync::{Mutex, MutexGuard, PoisonError};

use ppamltracer_core::as_guest;

use crate::frames::{Coroutine, Frames, Site};
use crate::{phases, sys};

const SUSPENDED: &str = "suspended in swapcontext";
/// Our tasks' ids count down from here, away from those that the program may use itself.
const FIRST_TASK: u64 = u64::MAX - 1;

/// Only used with signals held back.
static PARKED: Mutex<Parked> = Mutex::new(Parked { by_context: BTreeMap::new(), tasks: 0 });

/// The frames of what is not running. Any thread may resume them.
pub struct Parked {
    by_context: BTreeMap<usize, Frames>,
    tasks: u64,
}

pub fn lock() -> MutexGuard<'static, Parked> {
    PARKED.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Parked {
    fn new_frames(&mut self, coroutine: Option<Coroutine>) -> Frames {
        self.tasks += 1;
        Frames::of_task(FIRST_TASK - self.tasks, coroutine)
    }

    /// What the context stood for until now can never be resumed.
    fn park(&mut self, context: usize, frames: Frames) {
        if let Some(mut abandoned) = self.by_context.insert(context, frames) {
            abandoned.unwind_to(0);
        }
    }

    /// For a forked child.
    pub fn disown(&mut self) {
        self.by_context.values_mut().for_each(Frames::disown);
    }
}

fn with_parked<T: Default>(act: impl FnOnce(&mut Parked) -> T) -> T {
    as_guest(|| Ok(act(&mut lock()))).unwrap_or_default()
}

pub fn add(context: usize, entry: usize) {
    // SAFETY: the program is about to give this context to `makecontext`, which reads the same fields.
    let (stack, link) = unsafe { sys::stack_and_link(context) };
    with_parked(|parked| {
        let frames = parked.new_frames(Some(Coroutine { entry, stack, link }));
        parked.park(context, frames);
    });
}

/// Puts the frames of the context `to` in the place of the running ones. `false` if that is only a jump within these.
pub fn switch(frames: &mut Frames, from: Option<usize>, to: usize) -> bool {
    with_parked(|parked| {
        let next = match parked.by_context.remove(&to) {
            Some(next) => next,
            None if from.is_none() || frames.has_landing(to) => return false,
            None => parked.new_frames(None),
        };
        let mut running = mem::replace(frames, next);
        // After `setcontext`, the only way back is to an earlier `getcontext`.
        match from.or(running.last_landing()) {
            Some(context) => {
                suspend(&mut running, from);
                parked.park(context, running);
            }
            None => running.unwind_to(0),
        }
        frames.land(to);
        true
    })
}

fn suspend(frames: &mut Frames, saved_in: Option<usize>) {
    if frames.depth() > 0 && (frames.has_room() || frames.grow()) {
        if let Some(context) = saved_in {
            frames.mark_landing(context);
        }
        let phase = phases::tracer().phase(SUSPENDED).ok();
        frames.begin(Site { function: 0, caller: 0, stack: 0 }, phase);
    }
}

/// The running coroutine has returned, so the C library resumes the context that it is linked to.
#[cold]
#[inline(never)]
pub fn finish(frames: &mut Frames) {
    let Some(Coroutine { link, .. }) = frames.coroutine else { return };
    with_parked(|parked| {
        *frames = parked.by_context.remove(&link).unwrap_or_else(|| parked.new_frames(None));
        frames.land(link);
    });
}

/// For the program's end.
pub fn end_all() {
    with_parked(|parked| parked.by_context.values_mut().for_each(|frames| frames.unwind_to(0)));
}
