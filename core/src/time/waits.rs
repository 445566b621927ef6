//! Finds the time that a thread did not run.
//!
//! Its CPU clock costs too much to read at each event. But a thread that waited shows a gap between two events, so the
//! clock is read after a long gap, and the time that it lacks is charged to that gap.

use ppamltracer_format::delay::{Cause, Delay, Usage};

use crate::sys::{self, ThreadClock};

/// A gap this long always gets a reading, which adds under 1% to it.
const LONG_GAP_NS: u64 = 100_000;
/// A gap this long gets one while there is credit.
const SHORT_GAP_NS: u64 = 5_000;
/// Less than this is within the two clocks' disagreement.
const LEAST_WAIT_NS: u64 = 3_000;
/// A reading is due after this long in any case, to find waits that were too short to get their own.
const PERIOD_NS: u64 = 1_000_000;
/// Time earns credit, and this much pays for the reading of a short gap.
const READING_PRICE_NS: u64 = 400_000;
/// A short wait suggests more of them, so it earns a reading for each microsecond, and at least this many.
const LEAST_REWARD: u64 = 8;
const MAX_CREDIT_NS: u64 = 64 * READING_PRICE_NS;

/// Its times count from tick 0.
pub struct WaitClock {
    thread: ThreadClock,
    /// At the last reading.
    read_at_ns: u64,
    cpu_ns: u64,
    queued_ns: Option<u64>,
    credit_ns: u64,
    /// Credit is saved up and then spent at once, so that readings reach every gap of a loop and not only its first.
    is_spending: bool,
}

/// What the CPU clock has lacked since the reading before.
#[derive(Clone, Copy)]
pub struct Missing {
    since_ns: u64,
    /// `None` if the clock could not be read.
    ns: Option<u64>,
    queued_ns: Option<u64>,
}

impl WaitClock {
    pub fn new(thread: ThreadClock, mut now_ns: impl FnMut() -> u64) -> Self {
        let cpu_ns = thread.cpu_ns().unwrap_or(0);
        let (read_at_ns, queued_ns) = (now_ns(), thread.queued_ns(cpu_ns));
        Self { thread, read_at_ns, cpu_ns, queued_ns, credit_ns: MAX_CREDIT_NS, is_spending: true }
    }

    /// The least gap that needs a reading.
    pub fn least_gap_ns(&self) -> u64 {
        if self.is_spending { SHORT_GAP_NS } else { LONG_GAP_NS }
    }

    pub fn is_overdue(&self, now_ns: u64) -> bool {
        now_ns.saturating_sub(self.read_at_ns) >= PERIOD_NS
    }

    /// Its last call of `now_ns` comes after all its system calls.
    pub fn read(&mut self, mut now_ns: impl FnMut() -> u64) -> Missing {
        const TRIES: usize = 3;
        let (since_ns, cpu_before, queued_before) = (self.read_at_ns, self.cpu_ns, self.queued_ns);
        let mut ns = None;
        for _ in 0..TRIES {
            let cpu_ns = self.thread.cpu_ns();
            (self.read_at_ns, self.cpu_ns) = (now_ns(), cpu_ns.unwrap_or(self.cpu_ns));
            ns = cpu_ns.map(|it| self.read_at_ns.saturating_sub(since_ns).saturating_sub(it.wrapping_sub(cpu_before)));
            if ns.is_none_or(|ns| ns < LEAST_WAIT_NS) {
                break;
            }
            self.queued_ns = self.thread.queued_ns(self.cpu_ns);
            // A thread often loses its core on the way back from the kernel. That wait belongs to this gap too.
            if now_ns().saturating_sub(self.read_at_ns) < 4 * SHORT_GAP_NS {
                break;
            }
        }
        let queued_ns = self.queued_ns.zip(queued_before).map(|(now, before)| now.saturating_sub(before));
        Missing { since_ns, ns, queued_ns }
    }

    /// Divides what is missing between the gap from the tick `last` to `tick`, and the events before it.
    pub fn place(&mut self, missing: Missing, last: u64, tick: u64, ns_per_tick: u64) -> [Option<Delay>; 2] {
        let ticks = |ns: u64| ns.saturating_add(ns_per_tick / 2).checked_div(ns_per_tick).unwrap_or(0);
        let (gap, span) = (tick.saturating_sub(last), tick.saturating_sub(ticks(missing.since_ns)));
        let (gap_ns, span_ns) = (gap.saturating_mul(ns_per_tick), span.saturating_mul(ns_per_tick));
        let is_for_gap = gap_ns >= self.least_gap_ns() || span_ns < gap_ns.saturating_add(SHORT_GAP_NS);
        let Some(ns) = missing.ns else { return [Some(Delay::whole(Cause::Unknown, gap)), None] };
        // A short wait may have been in an earlier gap that got no reading, unless it accounts for this one.
        let is_in_doubt =
            !self.is_spending && ns < LONG_GAP_NS.min(span_ns.saturating_sub(gap_ns)) && ns < gap_ns / 5 * 4;
        let in_gap_ns = if is_for_gap && !is_in_doubt { ns.min(gap_ns) } else { 0 };
        let rest_ns = ns - in_gap_ns;

        let price = if (self.least_gap_ns()..LONG_GAP_NS).contains(&gap_ns) { READING_PRICE_NS } else { 0 };
        let has_short_wait = (LEAST_WAIT_NS..LONG_GAP_NS).contains(&ns) || rest_ns >= LEAST_WAIT_NS;
        let short_ns = if ns < LONG_GAP_NS { ns } else { rest_ns };
        let reward = if has_short_wait { (short_ns / 1000).max(LEAST_REWARD) } else { 0 };
        let earned = span_ns.saturating_add(reward.saturating_mul(READING_PRICE_NS));
        self.credit_ns = self.credit_ns.saturating_sub(price).saturating_add(earned).min(MAX_CREDIT_NS);
        self.is_spending =
            self.credit_ns >= if self.is_spending || has_short_wait { READING_PRICE_NS } else { MAX_CREDIT_NS };

        let delay = |cause, span, ns: u64, queued_ns: Option<u64>| {
            let queued = queued_ns.map(|it| ticks(it.min(ns)));
            (ns >= LEAST_WAIT_NS).then_some(Delay { cause, span, ticks: ticks(ns), queued })
        };
        [
            delay(Cause::Wait, gap, in_gap_ns, missing.queued_ns),
            delay(Cause::Scattered, span, rest_ns, missing.queued_ns.map(|it| it.saturating_sub(in_gap_ns))),
        ]
    }
}

/// The process's use of the machine since it opened a tracer.
#[derive(Clone, Copy)]
pub struct UsageMeter {
    opening_cpu_ns: u64,
}

impl UsageMeter {
    pub fn start() -> Option<Self> {
        Some(Self { opening_cpu_ns: sys::process_cpu_ns()? })
    }

    pub fn read(self) -> Option<Usage> {
        let cpu_ns = sys::process_cpu_ns()?.saturating_sub(self.opening_cpu_ns);
        Some(Usage { cpu_ns, peak_bytes: sys::peak_memory() })
    }
}
