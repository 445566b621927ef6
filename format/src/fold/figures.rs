//! What a stream's calls add up to, in ticks and by the trace's ids.

use std::collections::BTreeMap;
use std::mem;

use super::call::Value;
use super::wire::{Wire, wire};
use crate::delay::{CallDelays, Delays, OpenDelays, StreamLoad, Usage};

/// Durations below this have a bucket each. Above it, each doubling is cut into half as many.
pub const EXACT_TICKS: u64 = 256;
/// A phase's calls are grouped under a key while it has no more values than this.
pub const MAX_VALUES_OF_A_KEY: usize = 64;
/// Calls beyond either limit count as their caller's own time in the tree.
pub const MAX_NODES: usize = 100_000;
pub const MAX_LEVELS: u32 = 1000;

#[inline(always)]
pub fn bucket_of(ticks: u64) -> usize {
    let dropped_bits = (ticks | (EXACT_TICKS - 1)).ilog2() + 1 - EXACT_TICKS.ilog2();
    (u64::from(dropped_bits) * (EXACT_TICKS / 2) + (ticks >> dropped_bits)) as usize
}

pub fn middle_of(bucket: usize) -> u64 {
    let dropped_bits = (bucket as u64 / (EXACT_TICKS / 2)).saturating_sub(1);
    ((bucket as u64 - dropped_bits * (EXACT_TICKS / 2)) << dropped_bits) + (1 << dropped_bits >> 1)
}

fn add(sum: &mut u64, more: u64) {
    *sum = sum.saturating_add(more);
}

/// Some durations.
#[derive(Clone, Debug, Default)]
pub struct Spread {
    pub buckets: BTreeMap<u64, u64>,
    pub sum: u64,
    /// The least and the greatest.
    pub range: Option<(u64, u64)>,
}
wire!(Spread: buckets, sum, range);

impl Spread {
    pub fn count(&self) -> u64 {
        self.buckets.values().fold(0, |sum, &count| sum.saturating_add(count))
    }

    pub fn absorb(&mut self, other: &Self) {
        self.add(other.buckets.iter().map(|(&bucket, &count)| (bucket, count)), other.sum, other.range);
    }

    pub fn add(&mut self, buckets: impl IntoIterator<Item = (u64, u64)>, sum: u64, range: Option<(u64, u64)>) {
        buckets.into_iter().for_each(|(bucket, count)| add(self.buckets.entry(bucket).or_default(), count));
        add(&mut self.sum, sum);
        self.range = hull(self.range, range);
    }
}

pub fn hull(a: Option<(u64, u64)>, b: Option<(u64, u64)>) -> Option<(u64, u64)> {
    a.into_iter().chain(b).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// Some calls.
#[derive(Clone, Debug, Default)]
pub struct Group {
    pub durations: Spread,
    pub own: u64,
}
wire!(Group: durations, own);

impl Group {
    pub fn add(&mut self, duration: u64, own: u64) {
        self.durations.add([(bucket_of(duration) as u64, 1)], duration, Some((duration, duration)));
        add(&mut self.own, own);
    }

    fn absorb(&mut self, Self { durations, own }: &Self) {
        self.durations.absorb(durations);
        add(&mut self.own, *own);
    }
}

/// All of a phase's calls, by their value under one key. `None` once there are too many values.
#[derive(Clone, Debug)]
pub struct Grouping(pub Option<BTreeMap<Value, Group>>);

impl Wire for Grouping {
    fn put(&self, out: &mut Vec<u8>) {
        self.0.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        Wire::take(input).map(Self)
    }
}

impl Grouping {
    /// For a key that none of these calls has.
    pub fn absent_from(calls: &Group) -> Self {
        Self(Some(BTreeMap::from_iter(calls.durations.range.map(|_| (Value::Absent, calls.clone())))))
    }

    pub fn change(&mut self, value: &Value, change: impl FnOnce(&mut Group)) {
        let Some(groups) = &mut self.0 else { return };
        match groups.get_mut(value) {
            Some(group) => change(group),
            None => change(groups.entry(value.clone()).or_default()),
        }
        self.0.take_if(|groups| groups.len() - usize::from(groups.contains_key(&Value::Absent)) > MAX_VALUES_OF_A_KEY);
    }
}

/// The numbers that fell in one slice of time.
#[derive(Clone, Copy, Debug)]
pub struct Slice {
    pub count: u64,
    pub sum: f64,
    pub min: f64,
    pub max: f64,
    /// Of calls: their self time, and the time of those within another of their phase.
    pub own: u64,
    pub recursive: u64,
}
wire!(Slice: count, sum, min, max, own, recursive);

impl Default for Slice {
    fn default() -> Self {
        Self { count: 0, sum: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY, own: 0, recursive: 0 }
    }
}

impl Slice {
    #[inline]
    pub fn of(value: f64) -> Self {
        Self { count: 1, sum: value, min: value, max: value, own: 0, recursive: 0 }
    }

    pub fn of_call(duration: u64, own: u64, is_outermost: bool) -> Self {
        Self { own, recursive: if is_outermost { 0 } else { duration }, ..Self::of(duration as f64) }
    }

    #[inline]
    pub fn absorb(&mut self, other: Self) {
        add(&mut self.count, other.count);
        add(&mut self.own, other.own);
        add(&mut self.recursive, other.recursive);
        (self.sum, self.min, self.max) = (self.sum + other.sum, self.min.min(other.min), self.max.max(other.max));
    }
}

/// By a slice's first tick, shifted right by [`Figures::slice_bits`].
pub type Series = BTreeMap<u64, Slice>;

fn absorb_series(sum: &mut Series, more: &Series, extra_bits: u32) {
    more.iter().for_each(|(index, &slice)| sum.entry(index >> extra_bits).or_default().absorb(slice));
}

#[derive(Clone, Debug, Default)]
pub struct PhaseFigures {
    pub calls: Group,
    /// The start and the duration of the first. Of several in one tick, that is the longest.
    pub first: Option<(u64, u64)>,
    /// Durations, by when their calls started.
    pub series: Series,
    pub keys: BTreeMap<u32, Grouping>,
}
wire!(PhaseFigures: calls, first, series, keys);

impl PhaseFigures {
    pub fn offer_first(&mut self, call: Option<(u64, u64)>) {
        self.first = self.first.into_iter().chain(call).min_by_key(|&(start, duration)| (start, !duration));
    }

    pub fn absorb(&mut self, other: &Self, extra_bits: u32) {
        for &key in other.keys.keys() {
            self.keys.entry(key).or_insert_with(|| Grouping::absent_from(&self.calls));
        }
        for (key, grouping) in &mut self.keys {
            match other.keys.get(key).map(|theirs| &theirs.0) {
                Some(Some(groups)) => groups.iter().for_each(|(it, more)| grouping.change(it, |sum| sum.absorb(more))),
                Some(None) => grouping.0 = None,
                None if other.calls.durations.range.is_none() => {}
                None => grouping.change(&Value::Absent, |sum| sum.absorb(&other.calls)),
            }
        }
        self.calls.absorb(&other.calls);
        self.offer_first(other.first);
        absorb_series(&mut self.series, &other.series, extra_bits);
    }
}

/// A phase on one lane, or on one path.
#[derive(Clone, Copy, Debug, Default)]
pub struct Times {
    pub calls: u64,
    pub unfinished: u64,
    pub total: u64,
    pub own: u64,
    /// The calls that make up the total, and those within them at any depth.
    pub outermost: u64,
    pub nested: u64,
    /// The calls directly within any of its own.
    pub children: u64,
}
wire!(Times: calls, unfinished, total, own, outermost, nested, children);
// A checkpoint stores the last two at its end.
wire!(Delays: waited, scattered, queued, maybe_queued, paused, stalled, unknown; hooks, children);
wire!(CallDelays: total, own);
wire!(OpenDelays: calls);
wire!(Usage: cpu_ns, peak_bytes);
wire!(StreamLoad: usage, scattered);

impl Times {
    pub fn absorb(&mut self, other: Self) {
        add(&mut self.calls, other.calls);
        add(&mut self.unfinished, other.unfinished);
        add(&mut self.total, other.total);
        add(&mut self.own, other.own);
        add(&mut self.outermost, other.outermost);
        add(&mut self.nested, other.nested);
        add(&mut self.children, other.children);
    }
}

/// A path of the call tree. Its number is above its parent's, and the root's is 0.
#[derive(Clone, Copy, Debug, Default)]
pub struct Node {
    pub parent: u32,
    pub phase: u32,
    pub times: Times,
}
wire!(Node: parent, phase, times);

/// Later figures replace all but the series. The sum is then made in the samples' order, as a reader makes it.
#[derive(Clone, Debug)]
pub struct CounterFigures {
    pub samples: u64,
    /// Those that are not NaN.
    pub numbers: Slice,
    /// Its tick and its value.
    pub last: (u64, f64),
    /// The finite ones, by lane.
    pub series: BTreeMap<u32, Series>,
}
wire!(CounterFigures: samples, numbers, last, series);

impl Default for CounterFigures {
    fn default() -> Self {
        let numbers = Slice { min: f64::NAN, max: f64::NAN, ..Slice::default() };
        Self { samples: 0, numbers, last: (0, f64::NAN), series: BTreeMap::new() }
    }
}

#[derive(Clone, Debug, Default)]
pub struct Figures {
    /// The first tick and the last.
    pub span: Option<(u64, u64)>,
    /// A slice of time has two to the power of this many ticks.
    pub slice_bits: u32,
    /// After a merge, the slices are still in their first ticks. A factor and then an offset convert those.
    pub slice_conversion: Option<(u64, u64)>,
    pub phases: BTreeMap<u32, PhaseFigures>,
    /// By lane and phase.
    pub cells: BTreeMap<(u32, u32), Times>,
    pub nodes: BTreeMap<u32, Node>,
    pub is_pruned: bool,
    pub counters: BTreeMap<u32, CounterFigures>,
    /// Stops that ended nothing, by phase, or under 0.
    pub unmatched: BTreeMap<u32, u64>,
    /// Of the cells and the nodes that have any.
    pub cell_delays: BTreeMap<(u32, u32), CallDelays>,
    pub node_delays: BTreeMap<u32, CallDelays>,
    pub load: StreamLoad,
}
wire!(Figures: span, slice_bits, slice_conversion, phases, cells, nodes, is_pruned, counters, unmatched, cell_delays,
    node_delays, load);

impl Figures {
    pub fn all_series(&mut self) -> impl Iterator<Item = &mut Series> {
        let counters = self.counters.values_mut().flat_map(|counter| counter.series.values_mut());
        self.phases.values_mut().map(|phase| &mut phase.series).chain(counters)
    }

    pub fn widen_slices(&mut self, bits: u32) {
        if let Some(extra @ 1..) = bits.checked_sub(self.slice_bits) {
            self.slice_bits = bits;
            self.all_series().for_each(|series| {
                let narrow = mem::take(series);
                absorb_series(series, &narrow, extra);
            });
        }
    }

    /// The first tick of a slice, and its last.
    pub fn ticks_of(&self, slice: u64) -> (u64, u64) {
        let (factor, offset) = self.slice_conversion.unwrap_or((1, 0));
        let first = (slice << self.slice_bits).saturating_mul(factor).saturating_add(offset);
        (first, first.saturating_add(self.slice_len() - 1))
    }

    /// In ticks.
    pub fn slice_len(&self) -> u64 {
        self.slice_conversion.map_or(1, |(factor, _)| factor.max(1)).saturating_mul(1 << self.slice_bits)
    }

    /// The slice that has this tick.
    pub fn slice_at(&self, tick: u64) -> u64 {
        tick.saturating_sub(self.slice_conversion.map_or(0, |(_, offset)| offset)) / self.slice_len()
    }

    /// Adds the figures of what came next in the same stream.
    pub fn absorb(&mut self, later: &Self) {
        self.widen_slices(later.slice_bits);
        let extra_bits = self.slice_bits - later.slice_bits;
        (self.span, self.is_pruned) = (hull(self.span, later.span), self.is_pruned | later.is_pruned);
        later.phases.iter().for_each(|(&id, more)| self.phases.entry(id).or_default().absorb(more, extra_bits));
        later.cells.iter().for_each(|(&cell, &more)| self.cells.entry(cell).or_default().absorb(more));
        later.unmatched.iter().for_each(|(&phase, &count)| add(self.unmatched.entry(phase).or_default(), count));
        later.cell_delays.iter().for_each(|(&cell, more)| self.cell_delays.entry(cell).or_default().absorb(more, true));
        later.node_delays.iter().for_each(|(&node, more)| self.node_delays.entry(node).or_default().absorb(more, true));
        self.load.absorb(later.load);
        for (&id, node) in &later.nodes {
            self.nodes.entry(id).and_modify(|sum| sum.times.absorb(node.times)).or_insert(*node);
        }
        for (&id, more) in &later.counters {
            let sum = self.counters.entry(id).or_default();
            (sum.samples, sum.numbers, sum.last) = (more.samples, more.numbers, more.last);
            more.series
                .iter()
                .for_each(|(&lane, it)| absorb_series(sum.series.entry(lane).or_default(), it, extra_bits));
        }
    }

    /// Whether it can be used without further checks.
    pub fn is_sound(&self) -> bool {
        let is_sound = |group: &Group| {
            group.durations.range.is_none_or(|(min, max)| min <= max)
                && group.durations.buckets.last_key_value().is_none_or(|(&last, _)| last <= bucket_of(u64::MAX) as u64)
        };
        let groups = |phase: &PhaseFigures| {
            phase
                .keys
                .values()
                .flat_map(|it| it.0.iter().flat_map(BTreeMap::values))
                .chain([&phase.calls])
                .all(is_sound)
        };
        self.slice_bits < 64
            && self.span.is_none_or(|(first, last)| first <= last)
            && self.nodes.iter().all(|(&id, node)| node.parent < id)
            && self.phases.values().all(groups)
    }
}
