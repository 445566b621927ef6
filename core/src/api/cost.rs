//! Measures what a call costs this process, by making calls on a scratch stream in place of the real one.

use std::hint::black_box;
use std::mem;

use ppamltracer_format::journal::CallCost;
use ppamltracer_format::words::{Reader, Record};

use super::phase::Phase;
use crate::base::{Handle, Id, Result, SinkKind};
use crate::process::{WordStream, registry, scratch_stream};
use crate::time::Resolution;
use crate::{sys, thread};

/// A round lasts microseconds, so that most are undisturbed. The median counts.
const ROUNDS: usize = 7;
const CALLS: u32 = 40;

/// Two loops that differ only in the marks that one has. They must record nothing else.
pub trait Rehearsal {
    /// Whether the unmarked loop spends its time where the other has its calls, and not between them.
    const WORKS_INSIDE: bool;

    /// Makes so many calls of the phase.
    fn marked(&mut self, phase: Phase, calls: u32);
    /// Does the same work without them.
    fn unmarked(&mut self, calls: u32);
}

/// The usual time for each of the `calls` that a round makes.
pub fn median_ns(calls: u32, mut round: impl FnMut()) -> f64 {
    round();
    let mut times = [(); ROUNDS].map(|()| {
        let start = sys::monotonic_ns();
        round();
        sys::monotonic_ns().saturating_sub(start)
    });
    times.sort_unstable();
    times[ROUNDS / 2] as f64 / f64::from(calls)
}

/// In ticks, without the longest fifth. Some counters move in steps of 10 ns, which a median would not see past.
fn usual_duration(mut words: Reader<'_>) -> f64 {
    let (mut durations, mut start) = (Vec::new(), 0);
    while let Some(record) = words.next() {
        match record {
            Record::Enter(_) => start = words.tick,
            Record::Leave(_) => durations.push(words.tick - start),
            _ => {}
        }
    }
    durations.sort_unstable();
    let usual = durations.len() * 4 / 5;
    // With a coarse clock, the calls that span one more of its steps are as usual as the rest.
    let limit = durations.get(usual).map_or(0, |longest| longest + sys::CLOCK_STEP_NS * 3 / 2);
    durations.truncate(usual.max(durations.partition_point(|&duration| duration < limit)));
    durations.iter().sum::<u64>() as f64 / durations.len().max(1) as f64
}

impl Handle {
    /// For a tracer that has just been opened, and that nothing else uses yet. `None` if its calls are not timed.
    #[doc(hidden)]
    pub fn measure_cost<R: Rehearsal>(self, task: Option<u64>, loops: &mut R) -> Option<CallCost> {
        let is_timed = || thread::with_recorder(self, |it| Ok(!it.shared().writer.timebase.is_manual()));
        if self.is_disabled() || self.sink() != SinkKind::Trace || !is_timed().ok()? {
            return None;
        }
        let work_ns = median_ns(CALLS, || loops.unmarked(CALLS));
        let (each_ns, duration_ns) = self.rehearse(task, loops)?;
        let cost_ns = (each_ns - work_ns).max(0.0);
        let inside_ns = duration_ns - if R::WORKS_INSIDE { work_ns } else { 0.0 };
        Some(CallCost { inside: (inside_ns / cost_ns.max(1.0)).clamp(0.0, 1.0), ..CallCost::even(cost_ns) })
    }

    /// The time for each call of the marked loop, and the call's own duration.
    fn rehearse(self, task: Option<u64>, loops: &mut impl Rehearsal) -> Option<(f64, f64)> {
        let with_stream = |act: &mut dyn FnMut(&mut WordStream)| {
            let act = |stream: &mut WordStream| {
                act(stream);
                Ok(())
            };
            thread::with_recorder(self, |it| it.with_stream_of(task, act)).ok()
        };
        let mut real = None;
        with_stream(&mut |stream| {
            real = scratch_stream(stream.sink.clock.with_resolution(Resolution::Nanoseconds))
                .map(|it| mem::replace(stream, it));
        })?;
        real.as_ref()?;
        let (each_ns, mut duration) =
            (median_ns(CALLS, || loops.marked(Phase { tracer: self, id: Id(1) }, CALLS)), 0.0);
        with_stream(&mut |stream| {
            duration = stream.sink.undrained().map_or(0.0, usual_duration);
            real.take().map(|real| mem::replace(stream, real));
        })?;
        Some((each_ns, duration))
    }

    /// Net times leave out this cost.
    #[doc(hidden)]
    pub fn set_cost(self, cost: CallCost) -> Result<()> {
        thread::guarded(|| registry::set_cost(self, cost))
    }
}

/// The cost of calls from compiled code. A processor hides much of it behind a chain of steps that wait for each other, and
/// none behind an empty call. Real work lies between the two.
pub fn measure_native_cost(tracer: Handle, task: Option<u64>) -> Option<CallCost> {
    let [empty, chained] = [0, 12].map(|steps| tracer.measure_cost(task, &mut NativeCalls { task, steps }));
    Some(CallCost::mixed(&[(empty?, 0.5), (chained?, 0.5)]))
}

struct NativeCalls {
    task: Option<u64>,
    steps: u32,
}

#[inline(never)]
fn work(state: u64, steps: u32) -> u64 {
    (0..steps).fold(black_box(state), |state, _| state.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ 1)
}

impl Rehearsal for NativeCalls {
    const WORKS_INSIDE: bool = true;

    fn marked(&mut self, phase: Phase, calls: u32) {
        let start: fn(Phase, Option<u64>) = |phase, task| _ = phase.starting(task).record();
        let stop: fn(Phase, Option<u64>) = |phase, task| _ = phase.stopping(task).record();
        let [start, stop] = black_box([start, stop]);
        black_box((0..calls).fold(1, |state, _| {
            start(phase, self.task);
            let state = work(state, self.steps);
            stop(phase, self.task);
            state
        }));
    }

    fn unmarked(&mut self, calls: u32) {
        black_box((0..calls).fold(1, |state, _| work(state, self.steps)));
    }
}
