//! The cycle counter, kept in step with the monotonic clock.

use super::clock::Resolution;
use super::timebase::{Reading, Timebase, tightest_reading};
use crate::sys;

/// The cycle counter is trusted for this long after it was compared with the monotonic clock.
const MAX_WINDOW_NS: u64 = 2_000_000;
/// The counter's rate is measured over at least this long, and at most twice `RENEW_NS`.
const MIN_BASELINE_NS: u64 = 20_000;
const RENEW_NS: u64 = 250_000_000;

/// One stream's clock. It needs no pause to calibrate: until the counter's rate is known well
/// enough, events are timed by the monotonic clock itself.
#[derive(Debug)]
#[repr(C)]
pub struct StreamClock {
    /// `anchor.ns` counts from tick 0, and the rates hold for `window` cycles after it.
    anchor: Reading,
    window: u64,
    /// The anchor in whole ticks, and the fraction of one. That and the rate of ticks have 32 fractional bits.
    anchor_tick: u64,
    anchor_fraction: u64,
    ticks_per_cycle: u64,
    /// Zero while it is unknown.
    cycles_per_ns: f64,
    /// The rate is measured from the first of these, which the second replaces in time.
    baselines: [Reading; 2],
    timebase: Timebase,
}

impl StreamClock {
    pub fn new(timebase: Timebase) -> Self {
        let reading = if timebase.counts_cycles { Self::read(&timebase) } else { Reading::default() };
        Self {
            anchor: reading,
            window: 0,
            anchor_tick: 0,
            anchor_fraction: 0,
            ticks_per_cycle: 0,
            cycles_per_ns: 0.0,
            baselines: [reading; 2],
            timebase,
        }
    }

    pub fn restart(&mut self) {
        *self = Self::new(self.timebase.clone());
    }

    /// A copy that needs no time to learn the counter's rate, and whose ticks have no more digits than a trace's.
    pub fn with_resolution(&self, resolution: Resolution) -> Self {
        let (timebase, later_ns) = self.timebase.with_resolution(resolution);
        let moved = |reading: Reading| Reading { ns: reading.ns.saturating_sub(later_ns), ..reading };
        let (anchor, baselines) = (moved(self.anchor), self.baselines.map(moved));
        Self { timebase, anchor, baselines, window: 0, ..*self }
    }

    pub fn ns_per_tick(&self) -> u64 {
        self.timebase.resolution.ns_per_tick()
    }

    fn read(timebase: &Timebase) -> Reading {
        tightest_reading(sys::cycles, || timebase.since_zero(sys::monotonic_ns()))
    }

    /// The current tick. `None` if that needs [`StreamClock::resynchronise`], as it always does without the cycle counter.
    #[inline(always)]
    pub fn try_now(&self) -> Option<u64> {
        if self.window == 0 { None } else { self.tick_at(sys::cycles()) }
    }

    /// The same for a count that has just been read.
    #[inline(always)]
    pub fn tick_at(&self, count: u64) -> Option<u64> {
        // Comparing the difference, and not the count, also notices a counter that was reset.
        let elapsed = count.wrapping_sub(self.anchor.count);
        let ticks = elapsed.wrapping_mul(self.ticks_per_cycle).wrapping_add(self.anchor_fraction) >> 32;
        (elapsed < self.window).then_some(self.anchor_tick.wrapping_add(ticks))
    }

    pub fn now(&mut self) -> u64 {
        self.try_now().unwrap_or_else(|| self.resynchronise())
    }

    /// The current tick, by the monotonic clock.
    #[cold]
    #[inline(never)]
    pub fn resynchronise(&mut self) -> u64 {
        if !self.timebase.counts_cycles {
            return self.timebase.now();
        }
        self.anchor_at(Self::read(&self.timebase));
        self.anchor_tick
    }

    fn anchor_at(&mut self, reading: Reading) {
        let tick_ns = self.timebase.resolution.ns_per_tick();
        self.anchor = reading;
        self.window = 0;
        (self.anchor_tick, self.anchor_fraction) = (reading.ns / tick_ns, ((reading.ns % tick_ns) << 32) / tick_ns);
        let ns = reading.ns.saturating_sub(self.baselines[0].ns);
        if ns < MIN_BASELINE_NS {
            return;
        }
        let rate = reading.count.wrapping_sub(self.baselines[0].count) as f64 / ns as f64;
        let known_rate = self.cycles_per_ns;
        // A suspended machine or a migrated VM moves one clock and not the other.
        if !(1e-4..1e2).contains(&rate) || (known_rate > 0.0 && (rate / known_rate - 1.0).abs() > 0.01) {
            self.cycles_per_ns = 0.0;
            self.baselines = [reading; 2];
            return;
        }
        self.cycles_per_ns = rate;
        self.ticks_per_cycle = (2f64.powi(32) / (rate * tick_ns as f64)).round() as u64;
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
    use crate::time::{Clock, Resolution};

    #[test]
    fn a_jump_in_the_counter_restarts_calibration() {
        let trace = Timebase::new_trace(Resolution::Microseconds);
        let mut clock = StreamClock::new(Timebase::of(&trace, &Clock::Monotonic));
        clock.anchor_at(Reading { count: 3_000_000, ns: 1_000_000 });
        assert_eq!((clock.window, clock.cycles_per_ns), (750_000, 3.0));
        for count in [900_000_000_000, 5] {
            let ns = clock.anchor.ns + 1_000_000;
            clock.anchor_at(Reading { count, ns });
            assert_eq!(clock.window, 0, "the counter is not trusted across the jump");
            clock.anchor_at(Reading { count: count + 300_000, ns: ns + 100_000 });
            assert_eq!((clock.window, clock.cycles_per_ns), (75_000, 3.0));
        }
    }
}
