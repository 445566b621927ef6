//! Starts and stops, with a backlog for those of a signal handler that has interrupted another event.

use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicUsize, compiler_fence};

use ppamltracer_core::{LossCause, Phase, as_guest, monotonic_ns};

use crate::{phases, sys};

/// How many of a handler's events can wait. Any more are lost. Only the entries that are used take memory.
const MOST_WAITING: usize = 1 << 21;

#[derive(Clone, Copy)]
struct Event {
    phase: Phase,
    is_start: bool,
    task: Option<u64>,
}

/// Zeros are an empty entry.
struct Entry {
    /// It is set last, so it stays 0 if another handler jumps away before the event is whole.
    at_ns: Cell<u64>,
    event: Cell<MaybeUninit<Event>>,
}

struct Backlog {
    entries: Cell<&'static [Entry]>,
    /// How many entries have been claimed. One instruction claims one, since handlers may interrupt each other.
    len: AtomicUsize,
}

thread_local! {
    static BACKLOG: Backlog = const { Backlog { entries: Cell::new(&[]), len: AtomicUsize::new(0) } };
}

#[inline(always)]
pub fn start(phase: Phase, task: Option<u64>) {
    phase.starting(task).record_or((), move || record_slowly(phase, true, task));
}

#[inline(always)]
pub fn stop(phase: Phase, task: Option<u64>) {
    phase.stopping(task).record_or((), move || record_slowly(phase, false, task));
}

#[cold]
#[inline(never)]
fn record_slowly(phase: Phase, is_start: bool, task: Option<u64>) {
    if phase.tracer().is_in_event() {
        return BACKLOG.with(|backlog| backlog.add(Event { phase, is_start, task }));
    }
    // A failure is counted in the trace.
    let _ = if is_start { phase.starting(task).result_ignored().record() } else { phase.stopping(task).record() };
}

impl Backlog {
    fn add(&self, event: Event) {
        if self.len.load(Relaxed) == 0 {
            let _ = as_guest(|| {
                if self.entries.get().is_empty() {
                    // SAFETY: zeros are a valid entry.
                    self.entries.set(unsafe { sys::map_zeroed(MOST_WAITING) });
                }
                Ok(())
            });
        }
        if let Some(entry) = self.entries.get().get(self.len.fetch_add(1, Relaxed)) {
            entry.event.set(MaybeUninit::new(event));
            compiler_fence(SeqCst);
            entry.at_ns.set(monotonic_ns());
        }
    }

    /// Signals must be held back.
    fn record(&self) {
        let (since_ns, len) = (monotonic_ns(), self.len.swap(0, Relaxed));
        let entries = self.entries.get();
        for entry in entries.iter().take(len).filter(|entry| entry.at_ns.get() != 0) {
            // SAFETY: an entry that has its time has its event.
            let Event { phase, is_start, task } = unsafe { entry.event.get().assume_init() };
            phase.record_late(is_start, task, entry.at_ns.take());
        }
        if len > entries.len() {
            phases::tracer().count_lost((len - entries.len()) as u64, LossCause::Handler);
        }
        phases::tracer().note_pause(since_ns);
    }
}

#[inline(always)]
pub fn has_backlog() -> bool {
    BACKLOG.with(|backlog| backlog.len.load(Relaxed) > 0)
}

/// Records the backlog, unless the event that it waits for is still under way.
pub fn catch_up() {
    if has_backlog() && !phases::tracer().is_in_event() {
        let _ = as_guest(|| {
            BACKLOG.with(Backlog::record);
            Ok(())
        });
    }
}

/// Drops the backlog and its memory. Signals must be held back, and the thread must return to none of its hooks.
pub fn release() {
    BACKLOG.with(|backlog| {
        backlog.len.store(0, Relaxed);
        // SAFETY: the entries came from `map_zeroed`, and only a hook that is under way could refer to them.
        unsafe { sys::unmap(backlog.entries.take()) };
    });
}
