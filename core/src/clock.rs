//! Time: the cycle counter, kept in step with the monotonic clock.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use crate::error::{Error, ErrorKind, Result};
use crate::options::{Clock, Resolution};
use crate::store::{FORMAT, TraceEntry};
use crate::sys;

/// In a nanosecond trace, tick 0 lies this long (nine minutes) before the trace was opened, which
/// leaves room for recorded calls. Starting at 1970, as microsecond traces do, would add six
/// digits to every event.
const NANOSECOND_LEAD: i64 = 1 << 39;

/// The cycle counter is trusted for this long after it was compared with the monotonic clock.
const MAX_WINDOW_NS: u64 = 2_000_000;
/// The counter's rate is measured over at least this long, and at most twice `RENEW_NS`.
const MIN_BASELINE_NS: u64 = 20_000;
const RENEW_NS: u64 = 250_000_000;

/// When a finished call ran, in nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interval {
    start: u64,
    end: u64,
    since_epoch: bool,
}

impl Interval {
    /// Times on the system's monotonic clock: [`monotonic_ns`](crate::monotonic_ns), C's
    /// `CLOCK_MONOTONIC`, Python's `perf_counter_ns`.
    pub fn monotonic(start_ns: u64, end_ns: u64) -> Self {
        Self { start: start_ns, end: end_ns, since_epoch: false }
    }

    /// Times since 1970.
    pub fn epoch(start_ns: u64, end_ns: u64) -> Self {
        Self { start: start_ns, end: end_ns, since_epoch: true }
    }
}

/// Turns this process's clocks into the ticks of one trace.
#[derive(Clone, Debug)]
pub(crate) struct Timebase {
    pub counts_cycles: bool,
    manual: Option<Arc<AtomicU64>>,
    zero_monotonic_ns: i64,
    zero_epoch_ns: i64,
    resolution: Resolution,
}

/// The wall clock's lead over the monotonic clock.
fn epoch_offset_ns() -> i64 {
    let reading = tightest_reading(sys::monotonic_ns, sys::epoch_ns);
    reading.ns as i64 - reading.count as i64
}

impl Timebase {
    /// Fixes tick 0 of a new trace.
    pub fn new_trace(resolution: Resolution) -> TraceEntry {
        let offset = epoch_offset_ns();
        let zero_monotonic_ns = match resolution {
            Resolution::Microseconds => -offset,
            Resolution::Nanoseconds => sys::monotonic_ns() as i64 - NANOSECOND_LEAD,
        };
        TraceEntry {
            format: FORMAT,
            id: sys::random(),
            ticks_per_second: resolution.ticks_per_second(),
            zero_epoch_ns: zero_monotonic_ns + offset,
            zero_monotonic_ns,
            boot: sys::boot_id(),
        }
    }

    /// On the host that began the trace, the monotonic clock is shared. Elsewhere only the wall clock is.
    pub fn of(trace: &TraceEntry, clock: &Clock) -> Self {
        let is_fine = trace.ticks_per_second == Resolution::Nanoseconds.ticks_per_second();
        let same_clock = trace.boot.is_some() && trace.boot == sys::boot_id();
        let (manual, zero_monotonic_ns, zero_epoch_ns) = match clock {
            Clock::Manual(time) => (Some(time.clone()), 0, 0),
            _ if same_clock => (None, trace.zero_monotonic_ns, trace.zero_epoch_ns),
            _ => (None, trace.zero_epoch_ns.saturating_sub(epoch_offset_ns()), trace.zero_epoch_ns),
        };
        Self {
            counts_cycles: matches!(clock, Clock::Auto) && sys::kernel_trusts_cycles(),
            manual,
            zero_monotonic_ns,
            zero_epoch_ns,
            resolution: if is_fine { Resolution::Nanoseconds } else { Resolution::Microseconds },
        }
    }

    fn since_zero(&self, monotonic_ns: u64) -> u64 {
        (monotonic_ns as i64).saturating_sub(self.zero_monotonic_ns).max(0) as u64
    }

    fn now_ns(&self) -> u64 {
        self.since_zero(self.manual.as_ref().map_or_else(sys::monotonic_ns, |time| time.load(Ordering::Relaxed)))
    }

    /// Whether events may read the cycle counter without asking. A manual clock ignores the count, and allows it so
    /// that its tests run the code that real programs do.
    pub fn may_read_cycles(&self) -> bool {
        self.counts_cycles || self.manual.is_some()
    }

    /// The current tick, without the cycle counter.
    pub fn now(&self) -> u64 {
        self.now_ns() / self.resolution.ns_per_tick()
    }

    /// The first and last tick of a finished call.
    pub fn ticks(&self, interval: Interval) -> Result<(u64, u64)> {
        self.try_ticks(interval).map_err(|fault| {
            let message = format!("the call from {} ns to {} ns {fault}", interval.start, interval.end);
            Error::new(ErrorKind::Argument, message)
        })
    }

    /// The same without allocating.
    pub fn try_ticks(&self, interval: Interval) -> Result<(u64, u64), &'static str> {
        const DAY_NS: i128 = 86_400_000_000_000;
        let zero = if interval.since_epoch { self.zero_epoch_ns } else { self.zero_monotonic_ns };
        let [start, end] = [interval.start, interval.end].map(|ns| i128::from(ns) - i128::from(zero));
        if end < start {
            Err("ends before it starts")
        } else if start < 0 {
            Err("starts too early: a nanosecond trace reaches back nine minutes before it was opened")
        } else if end > i128::from(self.now_ns()) + DAY_NS {
            Err("ends more than a day from now; are its times from the other clock?")
        } else {
            Ok([start, end].map(|ns| ns as u64 / self.resolution.ns_per_tick()).into())
        }
    }

    /// Roughly what a start and a stop cost: a little more than their two clock reads.
    pub fn call_cost_ns(&self) -> u64 {
        const CALLS: u64 = 16;
        let read: fn() -> u64 = match (self.counts_cycles, &self.manual) {
            (_, Some(_)) => return 0,
            (true, _) => sys::cycles,
            (false, _) => sys::monotonic_ns,
        };
        let round = |_| {
            let before = sys::monotonic_ns();
            (0..2 * CALLS).for_each(|_| _ = std::hint::black_box(read()));
            (sys::monotonic_ns() - before) / CALLS
        };
        let reads = (0..3).map(round).min().unwrap_or(0);
        match self.resolution {
            Resolution::Microseconds => reads * 9 / 8,
            Resolution::Nanoseconds => reads * 7 / 4,
        }
    }
}

/// A counter and a clock at the same moment.
#[derive(Clone, Copy, Debug, Default)]
struct Reading {
    count: u64,
    ns: u64,
}

/// Reads the clock between two reads of the counter, and keeps the try that was least disturbed.
fn tightest_reading(counter: impl Fn() -> u64, clock: impl Fn() -> u64) -> Reading {
    let mut best = (u64::MAX, Reading::default());
    let mut before = counter();
    for _ in 0..3 {
        let (ns, after) = (clock(), counter());
        let width = after.wrapping_sub(before);
        if width <= best.0 {
            best = (width, Reading { count: before.wrapping_add(width / 2), ns });
        }
        before = after;
    }
    best.1
}

/// One stream's clock. It needs no pause to calibrate: until the counter's rate is known well
/// enough, events are timed by the monotonic clock itself.
#[derive(Debug)]
pub(crate) struct StreamClock {
    /// The current tick lasts `tick_len` cycles from `tick_start`. Comparing differences, not
    /// counts, also notices a counter that was reset.
    tick_start: u64,
    tick_len: u64,
    /// `anchor.ns` counts from tick 0, and the rates hold for `window` cycles after it.
    anchor: Reading,
    window: u64,
    /// Both rates have 32 fractional bits.
    ns_per_cycle: u64,
    cycles_per_ns: u64,
    /// The rate is measured from the first of these, which the second replaces in time.
    baselines: [Reading; 2],
    timebase: Timebase,
}

impl StreamClock {
    pub fn new(timebase: Timebase) -> Self {
        let reading = if timebase.counts_cycles { Self::read(&timebase) } else { Reading::default() };
        Self {
            tick_start: 0,
            tick_len: 0,
            anchor: reading,
            window: 0,
            ns_per_cycle: 0,
            cycles_per_ns: 0,
            baselines: [reading; 2],
            timebase,
        }
    }

    pub fn restart(&mut self) {
        *self = Self::new(self.timebase.clone());
    }

    fn read(timebase: &Timebase) -> Reading {
        tightest_reading(sys::cycles, || timebase.since_zero(sys::monotonic_ns()))
    }

    /// The cycle counter, or 0 where it is not used.
    #[inline(always)]
    pub fn count(&self) -> u64 {
        if self.timebase.counts_cycles { sys::cycles() } else { 0 }
    }

    /// Whether `count` falls in the tick that [`StreamClock::begin_tick`] last returned.
    #[inline(always)]
    pub fn is_same_tick(&self, count: u64) -> bool {
        count.wrapping_sub(self.tick_start) < self.tick_len
    }

    /// The tick at `count`, which has just been read.
    #[inline(always)]
    pub fn begin_tick(&mut self, mut count: u64) -> u64 {
        let elapsed = count.wrapping_sub(self.anchor.count);
        let ns = if elapsed < self.window {
            self.anchor.ns + ((elapsed * self.ns_per_cycle) >> 32)
        } else {
            self.resynchronise();
            count = self.anchor.count;
            self.anchor.ns
        };
        if self.timebase.resolution == Resolution::Nanoseconds {
            return ns;
        }
        self.tick_start = count;
        self.tick_len = ((1000 - ns % 1000) * self.cycles_per_ns) >> 32;
        ns / 1000
    }

    /// The current tick, for a caller that may not write it down.
    pub fn now(&mut self) -> u64 {
        let tick = self.begin_tick(self.count());
        self.tick_len = 0;
        tick
    }

    #[cold]
    #[inline(never)]
    fn resynchronise(&mut self) {
        if self.timebase.counts_cycles {
            self.anchor_at(Self::read(&self.timebase));
        } else {
            self.anchor.ns = self.timebase.now_ns();
        }
    }

    fn anchor_at(&mut self, reading: Reading) {
        self.anchor = reading;
        self.window = 0;
        let ns = reading.ns.saturating_sub(self.baselines[0].ns);
        if ns < MIN_BASELINE_NS {
            return;
        }
        let rate = reading.count.wrapping_sub(self.baselines[0].count) as f64 / ns as f64;
        let known_rate = self.cycles_per_ns as f64 / 2f64.powi(32);
        // A suspended machine or a migrated VM moves one clock and not the other.
        if !(1e-4..1e2).contains(&rate) || (known_rate > 0.0 && (rate / known_rate - 1.0).abs() > 0.01) {
            self.cycles_per_ns = 0;
            self.baselines = [reading; 2];
            return;
        }
        self.cycles_per_ns = (rate * 2f64.powi(32)) as u64;
        self.ns_per_cycle = (2f64.powi(32) / rate) as u64;
        // Extrapolating over a quarter of the baseline keeps the error below that of one reading.
        self.window = ((ns / 4).min(MAX_WINDOW_NS) as f64 * rate) as u64;
        if reading.ns.saturating_sub(self.baselines[1].ns) > RENEW_NS {
            self.baselines = [self.baselines[1], reading];
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_in_the_counter_restarts_calibration() {
        let trace = Timebase::new_trace(Resolution::Microseconds);
        let mut clock = StreamClock::new(Timebase::of(&trace, &Clock::Monotonic));
        clock.anchor_at(Reading { count: 3_000_000, ns: 1_000_000 });
        assert_eq!((clock.window, clock.cycles_per_ns), (750_000, 3 << 32));
        for count in [900_000_000_000, 5] {
            let ns = clock.anchor.ns + 1_000_000;
            clock.anchor_at(Reading { count, ns });
            assert_eq!(clock.window, 0, "the counter is not trusted across the jump");
            clock.anchor_at(Reading { count: count + 300_000, ns: ns + 100_000 });
            assert_eq!((clock.window, clock.cycles_per_ns), (75_000, 3 << 32));
        }
    }

    #[test]
    fn a_writer_on_another_host_aligns_by_the_wall_clock() {
        let mut trace = Timebase::new_trace(Resolution::Microseconds);
        trace.boot = Some("another host".into());
        trace.zero_monotonic_ns += 3_600_000_000_000;
        let before = sys::epoch_ns() / 1000;
        let tick = Timebase::of(&trace, &Clock::Auto).now();
        assert!((before - 1000..=sys::epoch_ns() / 1000 + 1000).contains(&tick));
    }
}
