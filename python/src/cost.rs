//! What a call costs, by the way that it is marked: `start` and `stop`, a `with` block, or a decorator. The trace has
//! one cost for a process, so that follows the mix of ways which the program turns out to use.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use ppamltracer_core::{CallCost, Handle, Phase, Rehearsal};
use pyo3::prelude::*;

pub const STYLES: usize = 3;
/// The mix is worked out at each power of two from this count.
const FIRST_COUNT: u64 = 1 << 8;
/// Without a GIL, counting stops here, so that threads share no writes.
const LAST_PARALLEL_COUNT: u64 = 1 << 20;
static LAST_COUNT: AtomicU64 = AtomicU64::new(LAST_PARALLEL_COUNT);

/// Calls since a tracer was last opened. A count that is lost between threads does not matter.
static COUNTS: [AtomicU64; STYLES] = [const { AtomicU64::new(0) }; STYLES];
/// It is only ever tried, since a fork may leave it locked.
static MEASURED: Mutex<Vec<Measured>> = Mutex::new(Vec::new());

struct Measured {
    tracer: Handle,
    by_style: [CallCost; STYLES],
    noted: CallCost,
}

#[inline(always)]
pub fn count(style: usize, tracer: Handle) {
    let Some(count) = COUNTS.get(style) else { return };
    let calls = count.load(Relaxed) + 1;
    if calls <= LAST_COUNT.load(Relaxed) {
        count.store(calls, Relaxed);
        if calls >= FIRST_COUNT && calls.is_power_of_two() {
            follow_the_mix(tracer);
        }
    }
}

#[cold]
#[inline(never)]
fn follow_the_mix(tracer: Handle) {
    let Ok(mut all) = MEASURED.try_lock() else { return };
    let Some(measured) = all.iter_mut().find(|measured| measured.tracer == tracer) else { return };
    let counts = COUNTS.each_ref().map(|count| count.load(Relaxed) as f64);
    let calls = counts.iter().sum::<f64>().max(1.0);
    let mix = CallCost::mixed(&[0, 1, 2].map(|style| (measured.by_style[style], counts[style] / calls)));
    if (mix.new_tick_ns - measured.noted.new_tick_ns).abs() > 0.05 * mix.new_tick_ns {
        measured.noted = mix;
        // The note before stands, and the next event reports whatever is wrong.
        let _ = tracer.set_cost(mix);
    }
}

/// Two Python functions that take a number of calls.
pub type Loops<'py> = (Bound<'py, PyAny>, Bound<'py, PyAny>);

struct Style<'a, 'py> {
    loops: Loops<'py>,
    bind: &'a dyn Fn(Phase),
    /// A signal's handler may raise anywhere.
    outcome: PyResult<()>,
}

impl Rehearsal for Style<'_, '_> {
    const WORKS_INSIDE: bool = false;

    fn marked(&mut self, phase: Phase, calls: u32) {
        (self.bind)(phase);
        if self.outcome.is_ok() {
            self.outcome = self.loops.0.call1((calls,)).map(drop);
        }
    }

    fn unmarked(&mut self, calls: u32) {
        if self.outcome.is_ok() {
            self.outcome = self.loops.1.call1((calls,)).map(drop);
        }
    }
}

/// `bind` makes the marked loops use a phase.
pub fn measure(tracer: Handle, bind: &dyn Fn(Phase), loops: [Loops<'_>; STYLES], has_gil: bool) -> PyResult<()> {
    LAST_COUNT.store(if has_gil { u64::MAX } else { LAST_PARALLEL_COUNT }, Relaxed);
    let mut by_style = [CallCost::default(); STYLES];
    for (cost, loops) in by_style.iter_mut().zip(loops) {
        let mut style = Style { loops, bind, outcome: Ok(()) };
        let measured = tracer.measure_cost(None, &mut style);
        style.outcome?;
        let Some(measured) = measured else { return Ok(()) };
        *cost = measured;
    }
    COUNTS.iter().for_each(|count| count.store(0, Relaxed));
    let [_, noted, _] = by_style;
    let _ = tracer.set_cost(noted);
    MEASURED.try_lock().into_iter().for_each(|mut all| all.push(Measured { tracer, by_style, noted }));
    Ok(())
}

/// For a way that will outnumber all others, and is not counted.
pub fn measure_alone(tracer: Handle, bind: &dyn Fn(Phase), loops: Loops<'_>) -> PyResult<()> {
    let mut style = Style { loops, bind, outcome: Ok(()) };
    let cost = tracer.measure_cost(None, &mut style);
    style.outcome?;
    forget(tracer);
    cost.map(|cost| tracer.set_cost(cost));
    Ok(())
}

pub fn forget(tracer: Handle) {
    MEASURED.try_lock().into_iter().for_each(|mut all| all.retain(|measured| measured.tracer != tracer));
}
