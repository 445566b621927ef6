//! Calls that are not tied to a thread: spans and tasks.

use std::ffi::{c_char, c_int};

use ppamltracer_core::{Event, Result, Span};

use crate::boundary::{Action, fill, optional_string, read};
use crate::phase::{load, ppaml_phase_t};
use crate::tracer::{handle, ppaml_tracer_t};
use crate::value::{ppaml_value_t, record_with};

/// A running call that may overlap others, and may end on any thread.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ppaml_span_t {
    opaque: [u64; 2],
}

fn store(opaque: [u64; 2]) -> ppaml_span_t {
    ppaml_span_t { opaque }
}

/// # Safety
/// `span` is null or valid for reading.
#[inline(always)]
unsafe fn ending(span: *const ppaml_span_t) -> Result<Event<'static>> {
    // SAFETY: the caller's promise is passed on.
    unsafe { read(span) }.map(|span| Span::ending(span.opaque))
}

/// Starts a call with a lane to itself. Fails with 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_span_begin(phase: *const ppaml_phase_t, span: *mut ppaml_span_t) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record.run(|| unsafe { fill(span, || load(phase)?.beginning(None).record().map(store)) })
}

/// Ends a span. A second end counts as an unmatched stop. Fails with 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_span_end(span: *const ppaml_span_t) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record.run(|| unsafe { ending(span) }?.record().map(drop))
}

/// As ppaml_span_begin, with values on the call, and on a lane of this name unless that is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_span_begin_with(
    phase: *const ppaml_phase_t,
    span: *mut ppaml_span_t,
    lane: *const c_char,
    values: *const ppaml_value_t,
    count: usize,
) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record.run(|| unsafe {
        fill(span, || record_with(load(phase)?.beginning(optional_string(lane)), values, count).map(store))
    })
}

/// As ppaml_span_end, with values on the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_span_end_with(
    span: *const ppaml_span_t,
    values: *const ppaml_value_t,
    count: usize,
) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record.run(
        #[inline(always)]
        || unsafe { record_with(ending(span)?, values, count) }.map(drop),
    )
}

/// Starts a call on the green thread or coroutine with this id. A task's calls nest like a
/// thread's, whichever threads run it. Fails with 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_task_start(phase: *const ppaml_phase_t, task: u64) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record.run(
        #[inline(always)]
        || unsafe { load(phase) }?.on_task(task).start(),
    )
}

/// Stops a task's call, by the rule of ppaml_phase_stop. Fails with 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_task_stop(phase: *const ppaml_phase_t, task: u64) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record.run(
        #[inline(always)]
        || unsafe { load(phase) }?.on_task(task).stop(),
    )
}

/// As ppaml_task_start, with values on the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_task_start_with(
    phase: *const ppaml_phase_t,
    task: u64,
    values: *const ppaml_value_t,
    count: usize,
) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record
        .run(|| unsafe { record_with(load(phase)?.starting(Some(task)).result_ignored(), values, count) }.map(drop))
}

/// As ppaml_task_stop, with values on the call.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_task_stop_with(
    phase: *const ppaml_phase_t,
    task: u64,
    values: *const ppaml_value_t,
    count: usize,
) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record.run(
        #[inline(always)]
        || unsafe { record_with(load(phase)?.stopping(Some(task)), values, count) }.map(drop),
    )
}

/// Puts the calls that a task starts from now on in a lane of this name. The task keeps the lane
/// until this is called with NULL. Fails with 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_tracer_name_task(
    tracer: *const ppaml_tracer_t,
    task: u64,
    name: *const c_char,
) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Other.run(|| unsafe {
        match optional_string(name) {
            Some(name) => handle(tracer)?.name_task(task, name),
            None => handle(tracer)?.release_task(task),
        }
    })
}
