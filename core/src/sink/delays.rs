//! When a stream's text gets comments on waits, on the tracer's pauses and on the process's usage and peak, and what they say.

use ppamltracer_format::delay::{Cause, Delay, PeakRise, Usage};

use crate::base::Id;
use crate::sys::ThreadClock;
use crate::time::{LEAST_PERIOD_NS, PeakMeter, PeakWatch, StreamClock, UsageMeter, WaitClock};

/// A process's usage is noted now and then in case it is killed: first after this long, and then ever more seldom.
const USAGE_PERIODS_NS: (u64, u64) = (20_000_000, 1_000_000_000);
/// A child may be collected without a wait, so its time is looked for this often in any case.
const CHILDREN_PERIOD_NS: u64 = 1_000_000;

/// What a stream has noticed, and has yet to write.
#[derive(Default)]
pub struct DelayWatch {
    /// While a thread owns the stream, and its waits are measured.
    waits: Option<WaitClock>,
    usage: Option<UsageSchedule>,
    peaks: Option<PeakWatch>,
    /// The lanes that have calls of that thread.
    pub lanes: Vec<Id>,
    /// The ticks that the tracer has paused for, and the last of them.
    paused: (u64, u64),
}

struct UsageSchedule {
    meter: UsageMeter,
    due_ns: u64,
    period_ns: u64,
    children_due_ns: u64,
}

/// What is to be said of the time up to a tick.
pub struct Noticed {
    pub tick: u64,
    pub delays: [Option<Delay>; 5],
    pub usage: Option<Usage>,
    pub rise: Option<PeakRise>,
}

impl DelayWatch {
    pub fn watch_peak(&mut self, meter: PeakMeter, clock: &mut StreamClock) {
        self.peaks = PeakWatch::new(meter, clock.now().saturating_mul(clock.ns_per_tick()));
    }

    pub fn watch_thread(&mut self, thread: ThreadClock, meter: UsageMeter, clock: &mut StreamClock) {
        let mut now_ns = || clock.now().saturating_mul(clock.ns_per_tick());
        let (period_ns, _) = USAGE_PERIODS_NS;
        self.usage.get_or_insert(UsageSchedule {
            meter,
            due_ns: now_ns().saturating_add(period_ns),
            period_ns,
            children_due_ns: 0,
        });
        self.waits = Some(WaitClock::new(thread, now_ns));
    }

    pub fn is_watching(&self) -> bool {
        self.waits.is_some()
    }

    pub fn forget_thread(&mut self) {
        self.waits = None;
    }

    pub fn add_pause(&mut self, start: u64, end: u64) {
        self.paused = (self.paused.0.saturating_add(end.saturating_sub(start)), end);
    }

    /// A gap between events of so many ticks or more needs [`DelayWatch::notice`].
    pub fn least_gap(&self, clock: &StreamClock) -> u64 {
        let of_waits = self.waits.as_ref().and_then(|waits| waits.least_gap_ns().checked_div(clock.ns_per_tick()));
        let of_peaks = self.peaks.as_ref().and_then(|_| LEAST_PERIOD_NS.checked_div(clock.ns_per_tick()));
        if self.paused.0 > 0 { 0 } else { of_waits.unwrap_or(u64::MAX).min(of_peaks.unwrap_or(u64::MAX)) }
    }

    /// For an event at `tick`, after one at `last`. Readings take time, so if it `may_postpone`, the event gets the tick
    /// after them.
    pub fn notice(&mut self, clock: &mut StreamClock, (last, mut tick): (u64, u64), may_postpone: bool) -> Noticed {
        let ns_per_tick = clock.ns_per_tick();
        let [gap_ns, now_ns] = [tick.saturating_sub(last), tick].map(|ticks| ticks.saturating_mul(ns_per_tick));
        let (mut waits, mut usage, mut children) = ([None; 2], None, None);
        let mut rise = None;
        if let Some(peaks) = self.peaks.as_mut().filter(|peaks| peaks.is_due(now_ns)) {
            rise = peaks.read(|| clock.now().saturating_mul(ns_per_tick));
            if may_postpone {
                tick = clock.now();
            }
        }
        if let Some(thread) = self.waits.as_mut().filter(|it| gap_ns >= it.least_gap_ns() || it.is_overdue(now_ns)) {
            let began_ns = clock.now().saturating_mul(ns_per_tick);
            if let Some(schedule) = self.usage.as_mut().filter(|schedule| now_ns >= schedule.due_ns) {
                let (start, reading, end) = (clock.now(), schedule.meter.read(), clock.now());
                (usage, self.paused) = (reading, (self.paused.0.saturating_add(end.saturating_sub(start)), end));
                schedule.period_ns = (schedule.period_ns + schedule.period_ns / 16).min(USAGE_PERIODS_NS.1);
                schedule.due_ns = now_ns.saturating_add(schedule.period_ns);
            }
            let mut latest = tick;
            let missing = thread.read(|| {
                latest = clock.now();
                latest.saturating_mul(ns_per_tick)
            });
            if may_postpone {
                tick = latest;
            }
            let missing = thread.until(tick.saturating_mul(ns_per_tick), began_ns, missing);
            waits = thread.place(missing, last, tick, ns_per_tick);
            if let Some(schedule) = self.usage.as_mut().filter(|it| waits[0].is_some() || now_ns >= it.children_due_ns)
            {
                schedule.children_due_ns = now_ns.saturating_add(CHILDREN_PERIOD_NS);
                let ticks = schedule.meter.take_children_ns().checked_div(ns_per_tick).filter(|&ticks| ticks > 0);
                children = ticks.map(|ticks| Delay::whole(Cause::Children, ticks));
            }
        }
        let (paused, pause_end) = self.paused;
        let pause = (paused > 0 && tick >= pause_end).then(|| {
            self.paused.0 = 0;
            let gap = tick.saturating_sub(last);
            Delay { ticks: paused.min(gap), ..Delay::whole(Cause::Pause, gap) }
        });
        // As much of the wait as the rest of the gap cannot hold.
        let stall = pause.zip(waits[0]).and_then(|(pause, wait)| {
            let ticks = wait.ticks.saturating_sub(pause.span - pause.ticks).min(pause.ticks);
            (ticks > 0 && wait.cause == Cause::Wait).then_some(Delay { cause: Cause::Stall, ticks, ..pause })
        });
        Noticed { tick, delays: [waits[0], waits[1], pause, stall, children], usage, rise }
    }
}
