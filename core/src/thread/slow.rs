//! The slow path: the way into all code that takes locks. Neither a signal handler nor a panic gets past it.

use super::recorder::ThreadRecorder;
use super::state::{ThreadState, watch_this_thread};
use crate::base::{Checked, Error, ErrorKind, Handle, Result, SinkKind, catch_panic};
use crate::calls::{Event, SpanId};
use crate::process::registry;
use crate::sync::ReentryGuard;
use crate::sys::{self, SyscallGuard};

#[inline(always)]
fn shielded<T>(act: impl FnOnce() -> Result<T>) -> Result<T> {
    sys::uninterrupted(move || catch_panic(act))
}

/// Runs code that takes locks, unless such code has called the host to get here.
#[inline(always)]
pub fn guarded<T>(act: impl FnOnce() -> Result<T>) -> Result<T> {
    shielded(|| ReentryGuard::enter().and_then(|_guard| act()))
}

#[inline(always)]
pub fn with_recorder<T>(tracer: Handle, act: impl FnOnce(&ThreadRecorder) -> Result<T>) -> Result<T> {
    guarded(|| with_open_recorder(tracer, act))
}

fn with_open_recorder<T>(tracer: Handle, act: impl FnOnce(&ThreadRecorder) -> Result<T>) -> Result<T> {
    let state = ThreadState::current();
    state.profiler.paused(|| {
        let recorder = state.recorder(tracer)?;
        if recorder.shared().is_closed() {
            return Err(Error::CLOSED);
        }
        let result = act(&recorder);
        state.report_missed(recorder.shared());
        result
    })
}

/// Any event, to the tracer's sink. Callgrind has no use for samples or finished calls, so they go into the trace.
#[cold]
#[inline(never)]
pub fn record(tracer: Handle, event: Event<'_>, values: Checked<'_>) -> Result<SpanId> {
    match (tracer.sink(), event) {
        (SinkKind::Trace, _) | (_, Event::Sample { .. } | Event::PastCall { .. }) => {
            record_with(tracer, move |recorder| recorder.record(event, values))
        }
        (SinkKind::Callgrind, _) => tell_callgrind(tracer, event),
    }
}

/// As [`with_recorder`], for an event: one that cannot be recorded is counted as lost.
#[inline(always)]
pub fn record_with<T>(tracer: Handle, event: impl FnOnce(&ThreadRecorder) -> Result<T>) -> Result<T> {
    shielded(move || {
        let _guard = ReentryGuard::enter().inspect_err(|_| ThreadState::current().count_missed(tracer))?;
        let recorded = with_open_recorder(tracer, |recorder| {
            event(recorder).inspect_err(|error| {
                if error.kind() == ErrorKind::Record {
                    recorder.shared().count_lost(1, error);
                }
            })
        });
        if recorded.as_ref().is_err_and(|error| error.kind() == ErrorKind::Open) {
            let _ = registry::count_lost_in_parent(tracer);
        }
        recorded
    })
}

/// Signals are not held back here: that would count among the program's costs.
#[inline(never)]
#[allow(improper_ctypes_definitions)] // The ABI only says that it does not unwind.
extern "C" fn tell_callgrind(tracer: Handle, event: Event<'_>) -> Result<SpanId> {
    catch_panic(|| {
        let _guard = ReentryGuard::enter()?;
        ThreadState::current().profiler.record(tracer, event, || _ = watch_this_thread())
    })
}

pub fn close(tracer: Handle) -> Result<()> {
    guarded(|| {
        let (state, _syscalls) = (ThreadState::current(), SyscallGuard::enter());
        let Some(recorder) = registry::remove(tracer)? else { return Ok(()) };
        state.existing_recorder(tracer);
        state.report_missed(&recorder);
        state.profiler.end_calls(Some(tracer));
        recorder.close()
    })
}
