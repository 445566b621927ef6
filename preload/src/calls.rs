//! Turns the hooks of one thread into starts and stops.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use ppamltracer_core::{LossCause, MAX_DEPTH, Phase, as_guest, is_uninterrupted};

use crate::frames::{Frames, Site};
use crate::thread::{self, with_frames};
use crate::{coroutines, events, lifetime, phases, remarks};

#[inline(always)]
pub fn enter(site: Site) {
    with_frames(
        #[inline(always)]
        |frames| {
            let usual = phases::known(site.function).filter(|_| frames.has_room() && frames.expects(site));
            let phase = usual.unwrap_or_else(|| prepare(frames, site));
            frames.begin(site, phase);
        },
    );
}

/// Ends a call. Returns whether it was one of those that are left out.
#[inline(always)]
pub fn exit(function: usize, caller: usize) -> bool {
    with_frames(
        #[inline(always)]
        |frames| {
            let Some(phase) = frames.innermost_phase_if(function) else {
                exit_out_of_turn(frames, function, caller);
                return false;
            };
            frames.end_innermost(phase);
            if frames.is_end_of_coroutine(function) {
                coroutines::finish(frames);
            }
            phase.is_none()
        },
    )
}

/// Where anything about a call is new or unusual. `None` if it is not to be recorded, or cannot be.
#[cold]
#[inline(never)]
fn prepare(frames: &mut Frames, site: Site) -> Option<Phase> {
    if frames.has_left_coroutine(site) {
        coroutines::finish(frames);
    }
    while frames.has_left_innermost(site) {
        unwind_late(frames, frames.depth() - 1);
    }
    if let Some(phase) = phases::known(site.function).filter(|_| frames.has_room()) {
        return phase;
    }
    if is_uninterrupted() {
        lifetime::miss_call_in_fork();
        return None;
    }
    let learn = || {
        lifetime::watch_this_thread();
        let phase = phases::learn(site.function, lifetime::watch_exit);
        if frames.has_room() || frames.grow() {
            return Ok(phase);
        }
        let cause = if frames.depth() < MAX_DEPTH { LossCause::Memory } else { LossCause::TooDeep };
        phases::tracer().count_lost(2, cause);
        Ok(None)
    };
    as_guest(learn).ok()?
}

/// For calls that ended some time ago, unseen.
fn unwind_late(frames: &mut Frames, depth: usize) {
    static HAS_WARNED: AtomicBool = AtomicBool::new(false);
    frames.unwind_to(depth);
    if !HAS_WARNED.swap(true, Relaxed) {
        remarks::send(format_args!(
            "some calls ended without the compiler's hook, as Clang's do at an exception and any do at \
             __builtin_longjmp; until that showed, their callers' work counted as theirs"
        ));
    }
}

/// An exception has left the calls within this one, or a coroutine has ended unseen. If instead the program switches
/// stacks by itself, this is an unmatched stop, of which the summary warns.
#[cold]
#[inline(never)]
fn exit_out_of_turn(frames: &mut Frames, function: usize, caller: usize) {
    if is_uninterrupted() {
        return;
    }
    if frames.depth() == 0 && frames.coroutine.is_some() {
        coroutines::finish(frames);
    }
    match frames.depth_of(function, caller) {
        Some(depth) if depth + 1 == frames.depth() => frames.unwind_to(depth),
        Some(depth) => unwind_late(frames, depth),
        None => {
            if let Some(Some(phase)) = phases::known(function) {
                events::stop(phase, frames.task);
            }
        }
    }
}

pub fn before_setjmp(buffer: usize) {
    let is_in_handler = thread::is_in_hook();
    with_frames(|frames| {
        // With no call open, as in all programs that are not instrumented, there is nothing to remember.
        if frames.depth() > 0 || is_in_handler {
            frames.mark_landing(buffer);
        }
    });
}

pub fn before_longjmp(buffer: usize) {
    while !is_uninterrupted() && !with_frames(|frames| frames.land(buffer)) {
        // A signal handler that has no such landing is leaving the hook that it has interrupted. Otherwise the landing is
        // in code that is not instrumented, outside all calls.
        if !thread::leave_interrupted_hook() {
            // The buffer may also be a copy of another landing's. Either way, the jump leaves the calls within the last.
            return with_frames(|frames| match frames.last_landing() {
                Some(last) => _ = frames.land(last),
                None => frames.unwind_to(0),
            });
        }
    }
}

pub fn before_makecontext(context: usize, entry: usize) {
    if phases::is_tracing() {
        with_frames(|frames| frames.forget_landing(context));
        coroutines::add(context, entry);
    }
}

/// For `swapcontext`, which saves the running context in `from`, and for `setcontext`.
pub fn before_switch(from: Option<usize>, to: usize) {
    if phases::is_tracing() && !with_frames(|frames| coroutines::switch(frames, from, to)) {
        before_longjmp(to);
    }
}
