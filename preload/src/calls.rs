//! Turns the hooks of one thread into starts and stops.

use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::mem::{self, ManuallyDrop};
use std::path::Path;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, compiler_fence};
use std::{env, fs, process};

use ppamltracer_core::{Phase, as_guest, variable};

use crate::frames::{Frames, Site};
use crate::phases::{self, Frozen};
use crate::sys;

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Idle,
    /// In a hook, so any call is a signal handler's, and is lost.
    Recording,
    /// In a hook with signals held back, so any call is ours, as of the program's own `malloc`.
    Working,
}

/// It has no destructor, so that it still works while the thread is ending.
struct Thread {
    state: Cell<State>,
    /// Only code that has changed the state from `Idle` touches this.
    frames: UnsafeCell<ManuallyDrop<Frames>>,
    /// While it forks, its state before.
    fork: Cell<Option<(State, ManuallyDrop<Frozen>)>>,
}

thread_local! {
    static THREAD: Thread = const {
        Thread { state: Cell::new(State::Idle), frames: UnsafeCell::new(ManuallyDrop::new(Frames::new())), fork: Cell::new(None) }
    };
}

/// Events that are yet to be counted as lost in the trace.
static MISSED: AtomicU64 = AtomicU64::new(0);

impl Thread {
    #[inline(always)]
    fn current() -> &'static Self {
        // SAFETY: it is never dropped, and as it is not `Sync` the reference stays on this thread.
        unsafe { &*THREAD.with(std::ptr::from_ref) }
    }

    /// Does nothing within another hook, and then gives `false`.
    #[inline(always)]
    fn with_frames(&self, act: impl FnOnce(&mut Frames)) -> bool {
        if self.state.get() != State::Idle {
            return false;
        }
        self.state.set(State::Recording);
        compiler_fence(SeqCst);
        // SAFETY: the state was `Idle`, so no other reference exists.
        act(unsafe { &mut *self.frames.get() });
        compiler_fence(SeqCst);
        self.state.set(State::Idle);
        true
    }

    /// For what may allocate, lock or call the system.
    #[inline(always)]
    fn working<T: Default>(&self, act: impl FnOnce() -> T) -> T {
        let work = || {
            let before = self.state.replace(State::Working);
            let result = act();
            self.state.set(before);
            Ok(result)
        };
        as_guest(work).unwrap_or_default()
    }

    #[cold]
    fn miss(&self) {
        MISSED.fetch_add(u64::from(self.state.get() == State::Recording), Relaxed);
    }

    /// For calls that ended some time ago, unseen.
    fn unwind_late(&self, frames: &mut Frames, depth: usize) {
        static HAS_WARNED: AtomicBool = AtomicBool::new(false);
        frames.unwind_to(depth);
        if !HAS_WARNED.swap(true, Relaxed) {
            self.working(warn_of_late_ends);
        }
    }

    /// Where anything about a call is new or unusual. `None` if it cannot be followed.
    #[cold]
    #[inline(never)]
    fn prepare(&self, frames: &mut Frames, site: Site) -> Option<Option<Phase>> {
        while frames.has_left_innermost(site) {
            self.unwind_late(frames, frames.depth() - 1);
        }
        if let Some(phase) = phases::known(site.function).filter(|_| frames.has_room()) {
            return Some(phase);
        }
        let prepare = || {
            let phase = phases::learn(site.function, watch_the_process);
            sys::at_thread_exit(thread_ended);
            (frames.has_room() || frames.grow()).then_some(phase?)
        };
        let phase = self.working(prepare);
        MISSED.fetch_add(u64::from(phase.is_none()), Relaxed);
        phase
    }
}

#[inline(always)]
pub fn enter(site: Site) {
    let thread = Thread::current();
    let is_seen = thread.with_frames(
        #[inline(always)]
        |frames| {
            let usual = phases::known(site.function).filter(|_| frames.has_room() && !frames.has_left_innermost(site));
            let phase = usual.or_else(|| thread.prepare(frames, site)).flatten();
            frames.push(site, phase);
            if let Some(phase) = phase {
                phase.starting(None).record_or((), move || start_slowly(phase));
            }
        },
    );
    if !is_seen {
        thread.miss();
    }
}

#[inline(always)]
pub fn exit(function: usize, caller: usize) {
    let thread = Thread::current();
    let is_seen = thread.with_frames(
        #[inline(always)]
        |frames| match frames.pop_if(function) {
            Some(Some(phase)) => phase.stopping(None).record_or((), move || stop_slowly(phase)),
            Some(None) => {}
            None => exit_out_of_turn(frames, function, caller),
        },
    );
    if !is_seen {
        thread.miss();
    }
}

/// A failure of this or the next is counted in the trace.
#[cold]
#[inline(never)]
fn start_slowly(phase: Phase) {
    let _ = phase.starting(None).unchecked().record();
}

#[cold]
#[inline(never)]
fn stop_slowly(phase: Phase) {
    let _ = phase.stop();
}

/// An exception has left the calls within this one. Or the program switches stacks: then it is an unmatched stop, of which
/// the summary warns.
#[cold]
#[inline(never)]
fn exit_out_of_turn(frames: &mut Frames, function: usize, caller: usize) {
    match frames.depth_of(function, caller) {
        Some(depth) => Thread::current().unwind_late(frames, depth),
        None => phases::known(function).flatten().into_iter().for_each(stop_slowly),
    }
}

/// In the form of `analysis/src/auto/results.rs`.
fn warn_of_late_ends() {
    const MESSAGE: &str = "{\"remark\": \"some calls ended without the compiler's hook, as Clang's do at an exception; until \
                           that showed, their callers' work counted as theirs. GCC reports such ends\"}";
    let file = env::var_os(variable::AUTO).map(|folder| Path::new(&folder).join(format!("{}.json", process::id())));
    // It appears whole or not at all.
    let _ = file.map(|file| {
        fs::write(file.with_extension("part"), MESSAGE).and_then(|()| fs::rename(file.with_extension("part"), file))
    });
}

pub fn before_setjmp(buffer: usize) {
    let thread = Thread::current();
    // With no call open, as in all programs that are not instrumented, there is nothing to remember.
    thread.with_frames(|frames| {
        if frames.depth() > 0 && (frames.has_room_to_land() || thread.working(|| frames.grow_landings())) {
            frames.mark_landing(buffer);
        }
    });
}

pub fn before_longjmp(buffer: usize) {
    let thread = Thread::current();
    // A signal handler is leaving the hook that it interrupted, whose event may be lost.
    if thread.state.get() == State::Recording {
        thread.miss();
        thread.state.set(State::Idle);
    }
    thread.with_frames(|frames| frames.depth_of_landing(buffer).into_iter().for_each(|depth| frames.unwind_to(depth)));
}

fn watch_the_process() {
    sys::at_fork(before_fork, after_fork, in_forked_child);
    sys::at_exit(at_exit);
}

/// Until it is over, a handler's call would wait for the lock that its own thread holds.
extern "C" fn before_fork() {
    let thread = Thread::current();
    if thread.state.get() != State::Working {
        let state = thread.state.replace(State::Recording);
        thread.fork.set(Some((state, ManuallyDrop::new(phases::freeze()))));
    }
}

extern "C" fn after_fork() {
    let thread = Thread::current();
    if let Some((state, frozen)) = thread.fork.take() {
        drop(ManuallyDrop::into_inner(frozen));
        thread.state.set(state);
    }
}

extern "C" fn in_forked_child() {
    after_fork();
    MISSED.store(0, Relaxed);
    Thread::current().with_frames(Frames::disown);
}

/// `exit` returns to none of its callers.
extern "C" fn at_exit() {
    Thread::current().with_frames(|frames| frames.unwind_to(0));
    phases::count_lost(MISSED.swap(0, Relaxed));
}

extern "C" fn thread_ended(_: *mut c_void) {
    let thread = Thread::current();
    thread.with_frames(|frames| thread.working(|| drop(mem::replace(frames, Frames::new()))));
}
