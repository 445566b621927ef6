//! Calls that are not tied to a thread: spans and tasks.

use std::ffi::{c_char, c_int};

use ppamltracer_core::{Result, Span};

use crate::boundary::{Action, fill, optional_string, read};
use crate::phase::{load, ppaml_phase_t};
use crate::tracer::{handle, ppaml_tracer_t};
use crate::value::{ppaml_value_t, start_with_values_or_none, with_values, with_values_or_none};

/// A running call that may overlap others, and may end on any thread.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ppaml_span_t {
    opaque: [u64; 2],
}

fn store(span: Span) -> ppaml_span_t {
    ppaml_span_t { opaque: span.into_bits() }
}

/// # Safety
/// `span` is null or valid for reading.
unsafe fn load_span(span: *const ppaml_span_t) -> Result<Span> {
    // SAFETY: the caller's promise is passed on.
    unsafe { read(span) }.map(|span| Span::from_bits(span.opaque))
}

/// Starts a call with a lane to itself. Fails with 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_span_begin(phase: *const ppaml_phase_t, span: *mut ppaml_span_t) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record.run(|| unsafe { fill(span, || load(phase)?.begin().map(store)) })
}

/// Ends a span. A second end counts as an unmatched stop. Fails with 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_span_end(span: *const ppaml_span_t) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record.run(|| unsafe { load_span(span) }?.end())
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
        fill(span, || {
            with_values(values, count, |values| match optional_string(lane) {
                Some(lane) => load(phase)?.begin_on(lane, values).map(store),
                None => load(phase)?.begin_with(values).map(store),
            })
        })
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
    Action::Record.run(|| unsafe { with_values_or_none(values, count, |values| load_span(span)?.end_with(values)) })
}

/// Starts a call on the green thread or coroutine with this id. A task's calls nest like a
/// thread's, whichever threads run it. Fails with 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_task_start(phase: *const ppaml_phase_t, task: u64) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record.run(|| unsafe { load(phase) }?.on_task(task).start())
}

/// Stops a task's call, by the rule of ppaml_phase_stop. Fails with 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_task_stop(phase: *const ppaml_phase_t, task: u64) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record.run(|| unsafe { load(phase) }?.on_task(task).stop())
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
    Action::Record.run(|| unsafe {
        start_with_values_or_none(values, count, |values| load(phase)?.on_task(task).start_with(values))
    })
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
    Action::Record
        .run(|| unsafe { with_values_or_none(values, count, |values| load(phase)?.on_task(task).stop_with(values)) })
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
