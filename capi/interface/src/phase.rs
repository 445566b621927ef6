//! Phases, and calls of them on threads.

use std::ffi::{c_char, c_int, c_uint};

use ppamltracer_core::{Event, Interval, Phase, Result};

use crate::boundary::{Action, fill, read, refuse, string};
use crate::tracer::{handle, ppaml_tracer_t};
use crate::value::{ppaml_value_t, record_with};

/// A named kind of work.
#[repr(C)]
#[derive(Clone, Copy, Default)]
pub struct ppaml_phase_t {
    opaque: [u64; 2],
}

/// sizeof(ppaml_phase_t), for foreign function interfaces.
#[unsafe(no_mangle)]
pub static ppaml_phase_t_size: usize = size_of::<ppaml_phase_t>();

// Binaries built against 0.2.1 have allocated this much.
const _: () = assert!(size_of::<ppaml_phase_t>() == 16 && size_of::<ppaml_tracer_t>() == 16);

/// For ppaml_phase_record: nanoseconds on CLOCK_MONOTONIC.
pub const PPAML_CLOCK_MONOTONIC: c_int = 0;
/// For ppaml_phase_record: nanoseconds since 1970.
pub const PPAML_CLOCK_EPOCH: c_int = 1;

/// # Safety
/// `phase` is null or valid for reading.
#[inline(always)]
pub unsafe fn load(phase: *const ppaml_phase_t) -> Result<Phase> {
    // SAFETY: the caller's promise is passed on.
    unsafe { read(phase) }.map(|phase| Phase::from_bits(phase.opaque))
}

fn store(phase: Phase) -> ppaml_phase_t {
    ppaml_phase_t { opaque: phase.to_bits() }
}

/// Tries the quick form of an event, and otherwise jumps to the full one. Kept apart, the quick
/// form saves no registers for the error handling, which is a tenth of the cost of a call.
///
/// # Safety
/// `phase` is null or valid for reading.
#[inline(always)]
unsafe fn event(
    phase: *const ppaml_phase_t,
    quick: impl FnOnce(Phase) -> Event<'static>,
    full: impl FnOnce() -> c_int,
) -> c_int {
    // SAFETY: the caller's promise is passed on.
    match (!phase.is_null()).then(|| unsafe { load(phase) }) {
        Some(Ok(phase)) => quick(phase).record_or(0, full),
        _ => full(),
    }
}

#[cold]
#[inline(never)]
unsafe extern "C" fn start_in_full(phase: *const ppaml_phase_t) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record.run(|| unsafe { load(phase) }?.start())
}

#[cold]
#[inline(never)]
unsafe extern "C" fn stop_in_full(phase: *const ppaml_phase_t) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record.run(|| unsafe { load(phase) }?.stop())
}

/// Defines a phase. One name is one phase, in all threads and processes. Fails with 1.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_phase_init(
    tracer: *mut ppaml_tracer_t,
    phase: *mut ppaml_phase_t,
    name: *const c_char,
) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Define.run(|| unsafe { fill(phase, || handle(tracer)?.phase_at(string(name)?, None).map(store)) })
}

/// As ppaml_phase_init, with a source location. PPAML_PHASE_INIT supplies the caller's.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_phase_init_at(
    tracer: *const ppaml_tracer_t,
    phase: *mut ppaml_phase_t,
    name: *const c_char,
    file: *const c_char,
    line: c_uint,
) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Define.run(|| unsafe {
        fill(phase, || handle(tracer)?.phase_at(string(name)?, Some((string(file)?, line))).map(store))
    })
}

/// Retires this struct. It does not stop a running call. Fails with 1 if it was not in use.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_phase_done(phase: *mut ppaml_phase_t) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Other.run(|| unsafe {
        match read(phase)?.opaque {
            [0, 0] => Err(refuse("the phase is already done, or was never defined")),
            _ => fill(phase, || Ok(ppaml_phase_t::default())),
        }
    })
}

/// Starts a call on this thread. Calls nest, and may be recursive. Fails with 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_phase_start(phase: *mut ppaml_phase_t) -> c_int {
    // SAFETY: the crate's rule for pointers.
    unsafe { event(phase, |phase| phase.starting(None), move || start_in_full(phase)) }
}

/// Stops this thread's latest open call of the phase, or else the latest in the process. If there
/// is none, the stop is counted as unmatched, and succeeds. Fails with 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_phase_stop(phase: *mut ppaml_phase_t) -> c_int {
    // SAFETY: the crate's rule for pointers.
    unsafe { event(phase, |phase| phase.stopping(None), move || stop_in_full(phase)) }
}

/// As ppaml_phase_start, with up to 32 values on the call. If they are refused, it starts without them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_phase_start_with(
    phase: *const ppaml_phase_t,
    values: *const ppaml_value_t,
    count: usize,
) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record.run(
        #[inline(always)]
        || unsafe { record_with(load(phase)?.starting(None).result_ignored(), values, count) }.map(drop),
    )
}

/// As ppaml_phase_stop, with values on the call. If they are refused, it stops without them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_phase_stop_with(
    phase: *const ppaml_phase_t,
    values: *const ppaml_value_t,
    count: usize,
) -> c_int {
    // SAFETY: the crate's rule for pointers.
    Action::Record.run(
        #[inline(always)]
        || unsafe { record_with(load(phase)?.stopping(None), values, count) }.map(drop),
    )
}

/// Records a call that has already finished, on a lane of this name. Calls may come in any order.
/// `clock` is PPAML_CLOCK_MONOTONIC or PPAML_CLOCK_EPOCH. Fails with 2.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ppaml_phase_record(
    phase: *const ppaml_phase_t,
    lane: *const c_char,
    clock: c_int,
    start_ns: u64,
    end_ns: u64,
    values: *const ppaml_value_t,
    count: usize,
) -> c_int {
    Action::Record.run(|| {
        let interval = match clock {
            PPAML_CLOCK_MONOTONIC => Interval::monotonic(start_ns, end_ns),
            PPAML_CLOCK_EPOCH => Interval::epoch(start_ns, end_ns),
            _ => return Err(refuse("clock must be PPAML_CLOCK_MONOTONIC or PPAML_CLOCK_EPOCH")),
        };
        // SAFETY: the crate's rule for pointers.
        unsafe { record_with(load(phase)?.finished(string(lane)?, interval), values, count) }.map(drop)
    })
}
