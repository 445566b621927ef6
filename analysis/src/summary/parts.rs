//! Divides a phase's time into work, waiting and the tracer's own cost.

use ppamltracer_engine::{CallDelays, Delays, Sums, Times};
use ppamltracer_format::journal::{CallCost, TimeSource};
use serde::Serialize;

use crate::trace::{Stream, Trace};

/// The errors of the corrections, as fractions of them: for a cost that was measured with calls of the same kind, for any
/// other, and for the hooks of calls that are left out, which also keep a compiler from optimising their callers.
const MEASURED_ERROR: f64 = 0.25;
const ESTIMATED_ERROR: f64 = 1.0;
const HOOKS_ERROR: f64 = 0.5;

/// A figure is given while no more than a fiftieth of its time is in doubt.
pub fn is_doubtful(doubt: u64, whole: u64) -> bool {
    doubt > whole / 50
}

/// What the measured times of a phase or a path consist of. What is neither CPU time nor queued is blocked.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct TimeParts {
    /// The part of the total in which its thread ran. `None` where that cannot be known, like the next two.
    pub cpu_ns: Option<u64>,
    /// The same for the self time.
    pub self_cpu_ns: Option<u64>,
    /// The part of the total in which its thread could have run, but had no core.
    pub queued_ns: Option<u64>,
    /// The total, less what recording cost.
    pub net_total_ns: u64,
    /// The same for the self time.
    pub net_self_ns: u64,
    /// The least and the most that the net total can be, given the error of that correction.
    pub net_total_range_ns: [u64; 2],
    /// The same for the net self time.
    pub net_self_range_ns: [u64; 2],
    /// The CPU time of the child processes that were waited for in its calls.
    pub children_cpu_ns: u64,
    /// The same outside nested calls.
    pub self_children_cpu_ns: u64,
    /// The self time, or a lane's busy time, is only the most that it can be.
    pub is_self_a_bound: bool,
}

/// The sum of some net times, and of the least that each can be.
#[derive(Clone, Copy, Default)]
pub struct NetSum {
    ns: u64,
    least_ns: u64,
}

impl NetSum {
    pub fn add_total(&mut self, parts: &TimeParts) {
        self.ns = self.ns.saturating_add(parts.net_total_ns);
        self.least_ns = self.least_ns.saturating_add(parts.net_total_range_ns[0]);
    }

    pub fn add_self(&mut self, parts: &TimeParts) {
        self.ns = self.ns.saturating_add(parts.net_self_ns);
        self.least_ns = self.least_ns.saturating_add(parts.net_self_range_ns[0]);
    }
}

/// What recording some calls has cost.
#[derive(Clone, Copy, Default)]
struct Cost {
    ns: f64,
    /// How far that may be from the truth.
    error_ns: f64,
}

impl Cost {
    const UNKNOWN: Self = Self { ns: 0.0, error_ns: f64::INFINITY };

    fn absorb(&mut self, other: Self) {
        self.ns += other.ns;
        self.error_ns += other.error_ns;
    }
}

/// A time less what recording cost.
struct Net {
    ns: u64,
    range_ns: [u64; 2],
}

impl Net {
    fn of(ticks: u64, delays: Delays, cost: Cost, trace: &Trace) -> Self {
        let (unpaused_ns, hooks_ns) = (trace.to_ns(ticks.saturating_sub(delays.paused)), trace.to_ns(delays.hooks));
        let less = |ns: f64| unpaused_ns.saturating_sub(ns.round() as u64);
        let correction_ns = cost.ns + hooks_ns as f64;
        let error_ns = cost.error_ns + HOOKS_ERROR * hooks_ns as f64;
        let range_ns = [less(correction_ns + error_ns), less(correction_ns - error_ns)];
        // What is left may then be nothing but the hooks' effect on the code around them.
        let is_within_hooks_error = less(correction_ns + HOOKS_ERROR * hooks_ns as f64) == 0;
        Self { ns: if is_within_hooks_error { 0 } else { less(correction_ns) }, range_ns }
    }
}

impl TimeParts {
    /// The most that the net self time can be, if it may as well be next to nothing.
    pub fn net_self_bound_ns(&self) -> Option<u64> {
        bound(self.net_self_range_ns)
    }

    /// The same for the net total.
    pub fn net_total_bound_ns(&self) -> Option<u64> {
        bound(self.net_total_range_ns)
    }

    /// Makes the net total no less than some parts of it. The error in one part's correction takes nothing from the others.
    fn cover(&mut self, parts: NetSum, measured_ns: u64) {
        self.net_total_ns = self.net_total_ns.max(parts.ns.min(measured_ns));
        let [least, most] = self.net_total_range_ns;
        self.net_total_range_ns = [least.max(parts.least_ns).min(self.net_total_ns), most.max(self.net_total_ns)];
    }

    /// Recording is work, so CPU times fall as net times do, but for the time that the tracer itself `stalled`.
    fn with_net_cpu(self, measured: [u64; 2], stalled: [u64; 2]) -> Self {
        let less = |cpu_ns: Option<u64>, which: usize, net_ns: u64| {
            cpu_ns.map(|ns| ns.saturating_sub((measured[which] - net_ns).saturating_sub(stalled[which])))
        };
        Self {
            cpu_ns: less(self.cpu_ns, 0, self.net_total_ns),
            self_cpu_ns: less(self.self_cpu_ns, 1, self.net_self_ns),
            ..self
        }
    }
}

fn bound([least, most]: [u64; 2]) -> Option<u64> {
    (least.saturating_mul(100) < most).then_some(most)
}

/// Some calls, from any streams.
#[derive(Clone, Copy, Default)]
pub struct Account {
    pub times: Times,
    pub delays: CallDelays,
    pub is_self_a_bound: bool,
    /// What their events cost, within their total and within their self time.
    total_cost: Cost,
    own_cost: Cost,
}

impl Account {
    pub fn absorb(&mut self, other: &Self) {
        self.times.absorb(other.times);
        self.delays.absorb(&other.delays, true);
        self.total_cost.absorb(other.total_cost);
        self.own_cost.absorb(other.own_cost);
    }

    /// For the sum of a lane's phases: all its time is some phase's self time.
    pub fn as_lane(&self) -> Self {
        let mut sum = *self;
        (sum.times.total, sum.delays.total, sum.total_cost) = (sum.times.own, sum.delays.own, sum.own_cost);
        sum.delays.own.waited = sum.delays.own.waited.saturating_add(sum.delays.own.scattered);
        sum
    }

    /// The total and the self time, which are net if the trace is read so, and their parts. `within` is known to lie in the total.
    pub fn figures(&self, trace: &Trace, within: NetSum) -> (u64, u64, TimeParts) {
        let (measured, mut parts) = ([self.times.total, self.times.own].map(|it| trace.to_ns(it)), self.parts(trace));
        parts.cover(within, measured[0]);
        if !trace.is_net {
            return (measured[0], measured[1], parts);
        }
        let stalled = [self.delays.total, self.delays.own].map(|it| trace.to_ns(it.stalled));
        (parts.net_total_ns, parts.net_self_ns, parts.with_net_cpu(measured, stalled))
    }

    /// Those of the measured times.
    pub fn parts(&self, trace: &Trace) -> TimeParts {
        let (Times { total, own, .. }, delays) = (self.times, self.delays);
        let known = |ticks: u64, doubt: u64, whole: u64| {
            (!is_doubtful(doubt, whole) && delays.total.unknown < u64::MAX).then(|| trace.to_ns(ticks))
        };
        let waited = delays.total.waited.saturating_add(delays.total.scattered).min(total);
        let queue_doubt = delays.total.unknown.saturating_add(delays.total.maybe_queued);
        let cpu_ns = known(total - waited, delays.total.unknown, total);
        let mut net_self = Net::of(own, delays.own, self.own_cost, trace);
        if self.is_self_a_bound {
            net_self.range_ns[0] = 0;
        }
        let net_total = Net::of(total, delays.total, self.total_cost, trace);
        let between = |ns: u64, self_ns: u64| ns.max(self_ns).min(trace.to_ns(total));
        let self_cpu_ns = known(own.saturating_sub(delays.own.waited), delays.own.unknown, own);
        TimeParts {
            cpu_ns,
            self_cpu_ns: self_cpu_ns.map(|ns| ns.min(cpu_ns.unwrap_or(ns))),
            queued_ns: known(delays.total.queued.min(waited), queue_doubt, total),
            net_total_ns: between(net_total.ns, net_self.ns),
            net_self_ns: net_self.ns,
            net_total_range_ns: [0, 1].map(|end| between(net_total.range_ns[end], net_self.range_ns[end])),
            net_self_range_ns: net_self.range_ns,
            children_cpu_ns: trace.to_ns(delays.total.children),
            self_children_cpu_ns: trace.to_ns(delays.own.children),
            is_self_a_bound: self.is_self_a_bound,
        }
    }

    /// Whether the hooks of calls that are left out are much of its self time.
    pub fn has_many_hooks(&self, trace: &Trace) -> bool {
        let (self_ns, hooks_ns) = (trace.to_ns(self.times.own), trace.to_ns(self.delays.own.hooks));
        is_much_overhead(self_ns, self_ns.saturating_sub(hooks_ns))
    }
}

pub fn is_much_overhead(self_ns: u64, net_self_ns: u64) -> bool {
    /// Less than this is not worth a word.
    const NOTICEABLE_NS: u64 = 10_000;
    self_ns - net_self_ns > (self_ns / 20).max(NOTICEABLE_NS)
}

/// What is known of one stream's calls beyond their times.
pub struct Rates {
    cost: CallCost,
    error: f64,
    has_cpu: bool,
    is_cost_unknown: bool,
}

impl Rates {
    /// Figures that are `from_slices` have neither the waits nor the counts of nested calls.
    pub fn new(trace: &Trace, stream: &Stream, from_slices: bool) -> Self {
        let writer = stream.writer.filter(|_| stream.timing != TimeSource::Given).map(|id| &trace.writers[&id].entry);
        // The cost was measured on the writer's first stream, and a task's call costs more than a thread's.
        let is_measured = writer.is_some_and(|writer| {
            let first = writer.streams.first().and_then(|id| trace.definitions.journal.streams.get(id));
            writer.cost.is_some() && first.is_none_or(|first| first.timing == stream.timing)
        });
        Self {
            error: if is_measured { MEASURED_ERROR } else { ESTIMATED_ERROR },
            cost: writer.map(|it| it.cost.unwrap_or(CallCost::even(it.call_ns as f64))).unwrap_or_default(),
            has_cpu: stream.timing == TimeSource::Cpu && !from_slices && stream.lost_figures(&trace.paths).is_none(),
            is_cost_unknown: from_slices && stream.timing != TimeSource::Given,
        }
    }

    /// What a call costs among so many events in so many ticks, if they are spread evenly.
    fn call_ns(&self, events: f64, ticks: u64, delays: Delays) -> f64 {
        let CallCost { same_tick_ns, new_tick_ns, merged_ticks, .. } = self.cost;
        let busy = ticks.saturating_sub(delays.waited).saturating_sub(delays.paused.saturating_sub(delays.stalled));
        let new_ticks = busy as f64 / merged_ticks.unwrap_or(1).max(1) as f64;
        same_tick_ns + (new_tick_ns - same_tick_ns) * (new_ticks / events.max(1.0)).min(1.0)
    }

    pub fn account(&self, &Sums { times, ref delays }: &Sums) -> Account {
        let (mut delays, inside) = (delays.as_deref().copied().unwrap_or_default(), self.cost.inside);
        let [calls, children, outermost, nested] =
            [times.calls, times.children, times.outermost, times.nested].map(|count| count as f64);
        let own_cost_ns =
            self.call_ns(calls + children, times.own, delays.own) * (calls * inside + children * (1.0 - inside));
        let total_cost_ns =
            self.call_ns(outermost + 2.0 * nested, times.total, delays.total) * (outermost * inside + nested);
        if !self.has_cpu {
            delays.absorb(&CallDelays { total: Delays::UNKNOWN, own: Delays::UNKNOWN }, true);
        }
        let cost = |ns| if self.is_cost_unknown { Cost::UNKNOWN } else { Cost { ns, error_ns: ns * self.error } };
        let [total_cost, own_cost] = [total_cost_ns, own_cost_ns].map(cost);
        Account { times, delays, total_cost, own_cost, ..Account::default() }
    }
}
