//! Where a trace's tick 0 lies on this process's clocks.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use ppamltracer_format::journal::{FORMAT, TraceEntry};

use super::clock::{Clock, Interval, Resolution};
use crate::base::{Error, ErrorKind, Result};
use crate::sys;

/// In a nanosecond trace, tick 0 lies this long (nine minutes) before the trace was opened, which
/// leaves room for recorded calls. Starting at 1970, as microsecond traces do, would add six
/// digits to every event.
const NANOSECOND_LEAD: i64 = 1 << 39;

/// Turns this process's clocks into the ticks of one trace.
#[derive(Clone, Debug)]
pub struct Timebase {
    pub counts_cycles: bool,
    manual: Option<Arc<AtomicU64>>,
    zero_monotonic_ns: i64,
    zero_epoch_ns: i64,
    pub resolution: Resolution,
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
            max_size: None,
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

    #[inline(always)]
    pub fn since_zero(&self, monotonic_ns: u64) -> u64 {
        (monotonic_ns as i64).saturating_sub(self.zero_monotonic_ns).max(0) as u64
    }

    /// A moment on the monotonic clock, in nanoseconds since 1970.
    pub fn on_epoch(&self, monotonic_ns: u64) -> u64 {
        self.since_zero(monotonic_ns).saturating_add_signed(self.zero_epoch_ns)
    }

    /// Also returns how much later its zero is: nanoseconds since 1970 would be longer numbers than any trace has.
    pub(super) fn with_resolution(&self, resolution: Resolution) -> (Self, u64) {
        let later_ns = if resolution == self.resolution { 0 } else { self.now_ns().saturating_sub(1 << 40) };
        let zero_monotonic_ns = self.zero_monotonic_ns.saturating_add_unsigned(later_ns);
        (Self { resolution, zero_monotonic_ns, ..self.clone() }, later_ns)
    }

    fn now_ns(&self) -> u64 {
        self.since_zero(self.manual.as_ref().map_or_else(sys::monotonic_ns, |time| time.load(Ordering::Relaxed)))
    }

    /// Whether events may read the cycle counter without asking. A manual clock ignores the count, and allows it so
    /// that its tests run the code that real programs do.
    pub fn may_read_cycles(&self) -> bool {
        self.counts_cycles || self.manual.is_some()
    }

    pub fn is_manual(&self) -> bool {
        self.manual.is_some()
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
        (0..3).map(round).min().unwrap_or(0) * 9 / 8
    }
}

/// A counter and a clock at the same moment.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    pub count: u64,
    pub ns: u64,
}

/// Reads the clock between two reads of the counter, and keeps the try that was least disturbed.
pub fn tightest_reading(counter: impl Fn() -> u64, clock: impl Fn() -> u64) -> Reading {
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

#[cfg(test)]
mod tests {
    use super::*;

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
