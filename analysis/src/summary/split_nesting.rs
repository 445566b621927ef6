//! Finds what cannot be known of `record`ed calls that a size budget has folded apart from those around them: the self times
//! of the outer calls, and the callers of the inner ones.

use std::collections::BTreeMap;

use ppamltracer_engine::folds::{BatchTimes, Folded};
use ppamltracer_engine::{hull, overlap};
use ppamltracer_format::definitions::Kind;

use super::part::Part;
use crate::name::Name;

/// One phase's calls on a lane, in ticks.
struct Calls {
    /// Calls that overlap without nesting are on twin lanes.
    twins: u64,
    total: u64,
    own: u64,
    shortest: u64,
    longest: u64,
}

/// What one stream has recorded on the lanes of one name.
#[derive(Default)]
struct LanePart {
    span: Option<(u64, u64)>,
    /// If the stream is folded: the ticks that its own batches share.
    overlap_within: Option<u64>,
    /// A selection has kept some of the stream's calls from it, which may be on this lane.
    lacks_calls: bool,
    by_phase: BTreeMap<Name, Calls>,
}

/// The calls that one writer has recorded after the fact.
#[derive(Default)]
pub struct RecordedCalls {
    /// By lane, with a part for each stream that uses it.
    lanes: BTreeMap<Name, Vec<LanePart>>,
    /// The self time of the calls that a selection leaves out.
    left_out: u64,
    /// Some come from slices of time, which have all of a stream's lanes as one.
    has_slices: bool,
}

/// The most ticks that each figure may be wrong by.
#[derive(Default)]
pub struct Doubt {
    /// By lane and phase: self time that may belong to calls within it.
    pub own: BTreeMap<(Name, Name), u64>,
    /// By phase: time in calls whose callers may be missing.
    pub caller: BTreeMap<Name, u64>,
}

impl RecordedCalls {
    pub fn add_stream(&mut self, part: &Part<'_>) {
        let Part { figures, tables, .. } = part;
        let folded = tables.stream.folded.as_ref();
        let left_out = part.extras.left_out;
        self.left_out = self.left_out.saturating_add(left_out);
        self.has_slices |= part.from_slices;

        let mut lanes = BTreeMap::<&Name, LanePart>::new();
        for cell in figures.cells.iter().filter(|cell| cell.sums.times.calls > 0) {
            let lane = lanes.entry(tables.name(Kind::Lane, cell.lane)).or_insert_with(|| LanePart {
                span: part.span(),
                overlap_within: folded.map(|_| 0),
                lacks_calls: left_out > 0,
                by_phase: BTreeMap::new(),
            });
            if let Some(times) = folded.and_then(|folded| batch_times(folded, cell.lane, part.from_slices)) {
                lane.span = times.span;
                lane.overlap_within = Some(times.overlap);
            }
            // Slices of time have no durations.
            let durations = figures.phases.get(cell.phase).map(|it| &it.calls.durations).filter(|it| it.count > 0);
            let (shortest, longest) = durations.map_or((0, u64::MAX), |it| (it.min, it.max));
            let phase = tables.name(Kind::Phase, cell.phase).clone();
            let calls = lane.by_phase.entry(phase).or_insert(Calls { twins: 0, total: 0, own: 0, shortest, longest });
            calls.twins += 1;
            calls.total = calls.total.saturating_add(cell.sums.times.total);
            calls.own = calls.own.saturating_add(cell.sums.times.own);
        }
        for (name, lane) in lanes {
            self.lanes.entry(name.clone()).or_default().push(lane);
        }
    }

    /// The parts whose calls may be on one lane, with a name for that.
    fn by_lane(&self) -> Vec<(&Name, Vec<&LanePart>)> {
        match self.lanes.keys().next().filter(|_| self.has_slices) {
            Some(first) => vec![(first, self.lanes.values().flatten().collect())],
            None => self.lanes.iter().map(|(lane, parts)| (lane, parts.iter().collect())).collect(),
        }
    }

    /// The least and the most ticks that are in two of its self times, in a run of the length `wall`.
    pub fn counted_twice(&self, doubt: &Doubt, wall: u64) -> [u64; 2] {
        let all_doubt = sum(self.lanes.keys().map(|lane| doubt.on_lane(lane)));
        if all_doubt == 0 || self.has_slices {
            return [0, all_doubt];
        }
        let (mut least, mut most, mut spare) = (0_u64, 0_u64, 0_u64);
        for (lane, parts) in &self.lanes {
            let (own, [least_busy, most_busy]) = own_and_busy(parts, wall);
            spare = spare.saturating_add(most_busy.saturating_sub(own));
            least = least.saturating_add(own.saturating_sub(most_busy).min(doubt.on_lane(lane)));
            most = most.saturating_add(own.saturating_sub(least_busy).min(doubt.on_lane(lane)));
        }
        // The calls that are left out may fill what is spare on any lane, or all lie within others.
        [least.saturating_add(self.left_out.saturating_sub(spare)), most.saturating_add(self.left_out)]
    }
}

fn sum(ticks: impl Iterator<Item = u64>) -> u64 {
    ticks.fold(0, u64::saturating_add)
}

/// The sum of a lane's self times, and the bounds of its busy time: its largest total, and the stretch that its calls cover.
fn own_and_busy(parts: &[LanePart], wall: u64) -> (u64, [u64; 2]) {
    let (mut own, mut twins, mut totals) = (0_u64, 1, BTreeMap::<&Name, u64>::new());
    for (phase, calls) in parts.iter().flat_map(|part| &part.by_phase) {
        own = own.saturating_add(calls.own);
        twins = twins.max(calls.twins);
        let total = totals.entry(phase).or_default();
        *total = total.saturating_add(calls.total);
    }
    let (first, last) = parts.iter().fold(None, |span, part| hull(span, part.span)).unwrap_or_default();
    (own, [totals.into_values().max().unwrap_or(0), last.saturating_sub(first).min(wall).saturating_mul(twins)])
}

/// Slices of time have all of a stream's lanes as one.
fn batch_times(folded: &Folded, lane: usize, from_slices: bool) -> Option<BatchTimes> {
    if !from_slices {
        return folded.batch_times.get(&lane).copied();
    }
    let both = |a: BatchTimes, b: BatchTimes| BatchTimes {
        span: hull(a.span, b.span),
        overlap: a.overlap.saturating_add(b.overlap),
    };
    folded.batch_times.values().copied().reduce(both)
}

impl Doubt {
    pub fn of<'a>(writers: impl Iterator<Item = &'a RecordedCalls>) -> Self {
        let mut doubt = Self::default();
        for (lane, parts) in writers.flat_map(RecordedCalls::by_lane) {
            // Streams that are not folded are read as one, so their calls nest.
            for (place, folded) in parts.iter().enumerate() {
                let Some(overlap_within) = folded.overlap_within else { continue };
                doubt.add(lane, folded, folded, overlap_within);
                let whole_later = parts[place + 1..].iter().filter(|it| it.overlap_within.is_none());
                for other in parts[..place].iter().chain(whole_later) {
                    doubt.add(lane, folded, other, overlap(folded.span, other.span));
                    doubt.add(lane, other, folded, overlap(folded.span, other.span));
                }
            }
        }
        doubt
    }

    fn on_lane(&self, lane: &Name) -> u64 {
        let from_it_on = self.own.range((lane.clone(), Name::default())..);
        sum(from_it_on.take_while(|((other, _), _)| other == lane).map(|(_, &ticks)| ticks))
    }

    /// For `shared` ticks, a call of `outer` may enclose any shorter call of `inner`. Two recorded calls of one phase are
    /// never nested.
    fn add(&mut self, lane: &Name, outer: &LanePart, inner: &LanePart, shared: u64) {
        if shared == 0 {
            return;
        }
        let add_to = |sum: &mut u64, calls: &Calls| *sum = sum.saturating_add(shared.saturating_mul(calls.twins));
        let mut shortest_first = Vec::from_iter(&inner.by_phase);
        shortest_first.sort_by_key(|(_, calls)| calls.shortest);
        for (phase, calls) in &outer.by_phase {
            let other = shortest_first.iter().find(|(other, _)| *other != phase);
            if inner.lacks_calls || other.is_some_and(|(_, other)| other.shortest <= calls.longest) {
                add_to(self.own.entry((lane.clone(), phase.clone())).or_default(), calls);
            }
        }
        let mut longest_last = Vec::from_iter(&outer.by_phase);
        longest_last.sort_by_key(|(_, calls)| calls.longest);
        for (phase, calls) in &inner.by_phase {
            let other = longest_last.iter().rfind(|(other, _)| *other != phase);
            if other.is_some_and(|(_, other)| calls.shortest <= other.longest) {
                add_to(self.caller.entry(phase.clone()).or_default(), calls);
            }
        }
    }
}
