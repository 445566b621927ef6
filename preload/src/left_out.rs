//! What the hooks cost in the calls that are not recorded.

use std::hint::black_box;
use std::mem;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

use ppamltracer_core::{as_guest, is_uninterrupted, median_ns};
use ppamltracer_functions::LeftOut;

use crate::frames::Frames;
use crate::sys::Hook;
use crate::{phases, thread};

/// A machine changes its speed, so the cost is measured again after so many notes.
const NOTES_PER_MEASUREMENT: u32 = 64;
const CALLS_PER_ROUND: u32 = 128;

/// Of one call's two hooks. This first guess only decides when the cost is first measured.
static COST_PS: AtomicU32 = AtomicU32::new(5_000);

thread_local! {
    static SUM: LeftOut = const { LeftOut::new() };
}

/// For a call that has just ended.
#[inline(always)]
pub fn count_call(hooks: [Hook; 2]) {
    if SUM.with(|sum| sum.spend(COST_PS.load(Relaxed))) {
        note(hooks);
    }
}

#[cold]
#[inline(never)]
fn note(hooks: [Hook; 2]) {
    // Where it cannot be written now, the sum waits for the next call.
    if !phases::is_tracing() || thread::is_in_hook() || phases::tracer().is_in_event() || is_uninterrupted() {
        return;
    }
    let task = thread::with_frames(|frames| frames.task);
    SUM.with(|sum| {
        sum.note(phases::tracer(), task, || {
            if sum.notes() % NOTES_PER_MEASUREMENT == 0 {
                measure(hooks);
            }
        });
    });
}

/// Calls the hooks as the program does, for a function that does not exist.
fn measure(hooks: [Hook; 2]) {
    let round = || {
        for _ in 0..CALLS_PER_ROUND {
            let [enter, exit] = black_box(hooks);
            enter(phases::NO_FUNCTION, 0);
            exit(phases::NO_FUNCTION, 0);
        }
    };
    // These calls are on another stack than the program's, from which its real frames would seem to have been left.
    let on_spare_frames = || {
        let mut spare = Frames::new();
        spare.grow();
        thread::with_frames(|frames| mem::swap(frames, &mut spare));
        let ns = median_ns(CALLS_PER_ROUND, round);
        thread::with_frames(|frames| mem::swap(frames, &mut spare));
        Ok(ns)
    };
    if let Ok(ns) = as_guest(on_spare_frames) {
        COST_PS.store((ns * 1e3) as u32, Relaxed);
    }
}
