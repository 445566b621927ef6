//! Finds the time that a thread did not run.
//!
//! Its CPU clock costs too much to read at each event. But a thread that waited shows a gap between two events, so the
//! clock is read after a long gap, and the time that it lacks is charged to that gap.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

use ppamltracer_format::delay::{Cause, Delay, Usage};

use crate::sys::{self, ThreadClock};

/// A reading is taken to cost at least the first, and at most the second. In some virtual machines it takes microseconds.
const READING_NS: (u64, u64) = (400, 3_000);
/// A gap as long as this many readings always gets one.
const LONG_GAP: u64 = 250;
/// A gap this long gets one while there is credit.
const SHORT_GAP_NS: u64 = 5_000;
/// Less than this is within the two clocks' disagreement.
const LEAST_WAIT_NS: u64 = 3_000;
/// A reading is due after this many times its cost in any case, to find waits that were too short to get their own.
const PERIOD: u64 = 2_500;
/// Time earns credit, and a short gap's reading needs this many times its own cost.
const PRICE: u64 = 1_000;
/// A short wait suggests more of them, so it earns readings that take half its time. This many are used at once.
const URGENT_REWARD: u64 = 4;
/// In readings.
const MAX_CREDIT: u64 = 64;

/// A shorter wait is not worth losing a phase's CPU time for.
const LEAST_HELPED_NS: u64 = 20_000;

static HAS_HELPER_THREADS: AtomicBool = AtomicBool::new(false);

pub fn expect_helper_threads() {
    HAS_HELPER_THREADS.store(true, Ordering::Relaxed);
}

/// Its times count from tick 0.
pub struct WaitClock {
    thread: ThreadClock,
    thread_id: usize,
    reading_ns: u64,
    /// At the last reading.
    read_at_ns: u64,
    cpu_ns: u64,
    queued_ns: Option<u64>,
    /// What the process's other threads had used, if they may be helpers.
    others_ns: Option<u64>,
    credit_ns: u64,
    /// Credit is saved up and then spent at once, so that readings reach every gap of a loop and not only its first.
    is_spending: bool,
}

/// What the CPU clock has lacked since the reading before.
#[derive(Clone, Copy)]
pub struct CpuShortfall {
    since_ns: u64,
    /// `None` if the clock could not be read, or if helper threads may have done the thread's work meanwhile.
    ns: Option<u64>,
    queued_ns: Option<u64>,
}

impl WaitClock {
    /// On the thread that it is to watch.
    pub fn new(thread: ThreadClock, mut now_ns: impl FnMut() -> u64) -> Self {
        let timed = |_| {
            let (start, cpu_ns) = (sys::monotonic_ns(), thread.cpu_ns().unwrap_or(0));
            (sys::monotonic_ns().saturating_sub(start), cpu_ns)
        };
        let [(first_ns, _), (second_ns, cpu_ns)] = [(); 2].map(timed);
        let reading_ns = first_ns.min(second_ns).clamp(READING_NS.0, READING_NS.1);
        let (read_at_ns, queued_ns) = (now_ns(), thread.queued_ns(cpu_ns));
        Self {
            thread,
            thread_id: sys::thread_id(),
            reading_ns,
            read_at_ns,
            cpu_ns,
            queued_ns,
            others_ns: None,
            credit_ns: MAX_CREDIT * PRICE * reading_ns,
            is_spending: true,
        }
    }

    /// The least gap that needs a reading.
    pub fn least_gap_ns(&self) -> u64 {
        if self.is_spending { SHORT_GAP_NS } else { LONG_GAP * self.reading_ns }
    }

    pub fn is_overdue(&self, now_ns: u64) -> bool {
        now_ns.saturating_sub(self.read_at_ns) >= PERIOD * self.reading_ns
    }

    /// Its last call of `now_ns` comes after all its system calls.
    pub fn read(&mut self, mut now_ns: impl FnMut() -> u64) -> CpuShortfall {
        const TRIES: usize = 3;
        let (since_ns, cpu_before, queued_before) = (self.read_at_ns, self.cpu_ns, self.queued_ns);
        let process_ns = HAS_HELPER_THREADS.load(Ordering::Relaxed).then(sys::process_cpu_ns).flatten();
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
        let blocked_ns = ns.unwrap_or(0).saturating_sub(queued_ns.unwrap_or(0));
        let others_before = std::mem::replace(&mut self.others_ns, process_ns.map(|it| it.saturating_sub(self.cpu_ns)));
        let others_ns = self.others_ns.zip(others_before).map_or(0, |(now, before)| now.saturating_sub(before));
        let was_helped = blocked_ns >= LEAST_HELPED_NS && others_ns > blocked_ns / 4;
        CpuShortfall { since_ns, ns: ns.filter(|_| !was_helped), queued_ns }
    }

    /// An event whose time is settled comes before its reading, which began at `began_ns`. This leaves for the next
    /// reading a wait within this one, and whatever does not fit before `event_ns`.
    pub fn until(&mut self, event_ns: u64, began_ns: u64, missing: CpuShortfall) -> CpuShortfall {
        let Some(ns) = missing.ns else { return missing };
        // That another thread's reading was held up says nothing of the watched one.
        let in_reading_ns = Some(self.read_at_ns.saturating_sub(began_ns))
            .filter(|&it| it >= LONG_GAP * self.reading_ns && sys::thread_id() == self.thread_id);
        let excess_ns = ns.saturating_sub(event_ns.saturating_sub(missing.since_ns));
        let later_ns = excess_ns.max(in_reading_ns.unwrap_or(0)).min(ns).min(self.read_at_ns.saturating_sub(event_ns));
        let later_queued_ns = missing.queued_ns.unwrap_or(0).min(later_ns);
        self.read_at_ns -= later_ns;
        self.queued_ns = self.queued_ns.map(|it| it - later_queued_ns);
        CpuShortfall { ns: Some(ns - later_ns), queued_ns: missing.queued_ns.map(|it| it - later_queued_ns), ..missing }
    }

    /// Divides what is missing between the gap from the tick `last` to `tick`, and the events before it.
    pub fn place(&mut self, missing: CpuShortfall, last: u64, tick: u64, ns_per_tick: u64) -> [Option<Delay>; 2] {
        let ticks = |ns: u64| ns.saturating_add(ns_per_tick / 2).checked_div(ns_per_tick).unwrap_or(0);
        let (gap, span) = (tick.saturating_sub(last), tick.saturating_sub(ticks(missing.since_ns)));
        let (gap_ns, span_ns) = (gap.saturating_mul(ns_per_tick), span.saturating_mul(ns_per_tick));
        let (long_gap_ns, price_ns) = (LONG_GAP * self.reading_ns, PRICE * self.reading_ns);
        let is_for_gap = gap_ns >= self.least_gap_ns() || span_ns < gap_ns.saturating_add(SHORT_GAP_NS);
        let Some(ns) = missing.ns else { return [Some(Delay::whole(Cause::Unknown, gap)), None] };
        // A short wait may have been in an earlier gap that got no reading, unless it accounts for this one.
        let is_in_doubt =
            !self.is_spending && ns < long_gap_ns.min(span_ns.saturating_sub(gap_ns)) && ns < gap_ns / 5 * 4;
        let in_gap_ns = if is_for_gap && !is_in_doubt { ns.min(gap_ns) } else { 0 };
        let rest_ns = ns - in_gap_ns;

        let price = if (self.least_gap_ns()..long_gap_ns).contains(&gap_ns) { price_ns } else { 0 };
        let short_ns = if ns < long_gap_ns { ns } else { rest_ns };
        let reward = short_ns.checked_div(2 * self.reading_ns).filter(|_| short_ns >= LEAST_WAIT_NS).unwrap_or(0);
        let earned = span_ns.saturating_add(reward.saturating_mul(price_ns));
        self.credit_ns = self.credit_ns.saturating_sub(price).saturating_add(earned).min(MAX_CREDIT * price_ns);
        self.is_spending = self.credit_ns
            >= if self.is_spending || reward >= URGENT_REWARD { price_ns } else { MAX_CREDIT * price_ns };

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
#[derive(Clone)]
pub struct UsageMeter {
    opening_cpu_ns: u64,
    opening_children_ns: u64,
    /// How much of the children's time has been charged to calls, by any thread.
    charged_children_ns: Arc<AtomicU64>,
}

impl UsageMeter {
    pub fn start() -> Option<Self> {
        let (opening_cpu_ns, opening_children_ns) = (sys::process_cpu_ns()?, sys::children_cpu_ns());
        Some(Self { opening_cpu_ns, opening_children_ns, charged_children_ns: Arc::default() })
    }

    pub fn read(&self) -> Option<Usage> {
        let cpu_ns = sys::process_cpu_ns()?.saturating_sub(self.opening_cpu_ns);
        Some(Usage { cpu_ns, peak_bytes: sys::peak_memory() })
    }

    /// The CPU time of the children that the process has waited for.
    pub fn children_ns(&self) -> u64 {
        sys::children_cpu_ns().saturating_sub(self.opening_children_ns)
    }

    /// The part of that which no thread has asked for yet. The thread that has waited is nearly always the first to ask.
    pub fn take_children_ns(&self) -> u64 {
        let ns = self.children_ns();
        ns.saturating_sub(self.charged_children_ns.fetch_max(ns, Ordering::Relaxed))
    }
}
