//! Finds the self times that are only bounds, since a size budget has folded `record`ed calls apart from those around them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ppamltracer_engine::overlap;
use ppamltracer_format::definitions::Kind;

use super::part::Part;
use crate::name::Name;

/// By lane and phase, the most ticks of its self time that may belong to calls within it.
pub type Doubt = HashMap<(Name, Name), u64>;

/// One phase's calls on the lanes of one name, in ticks.
struct Calls {
    /// Calls that overlap without nesting are on twin lanes.
    lanes: u64,
    own: u64,
    shortest: u64,
    longest: u64,
}

/// A stream of calls that were recorded after the fact.
pub struct RecordedStream {
    span: Option<(u64, u64)>,
    /// If it is folded: the ticks that its own batches share.
    overlap_within: Option<u64>,
    /// The self time of the calls that a selection has kept from it, on any of its lanes.
    left_out: u64,
    /// By lane and by phase.
    calls: BTreeMap<Name, BTreeMap<Name, Calls>>,
}

impl RecordedStream {
    pub fn of(part: &Part<'_>) -> Self {
        let Part { figures, tables, .. } = part;
        let mut calls = BTreeMap::<Name, BTreeMap<Name, Calls>>::new();
        for cell in figures.cells.iter().filter(|cell| cell.sums.times.calls > 0) {
            // Slices of time have no durations.
            let durations = figures.phases.get(cell.phase).map(|it| &it.calls.durations).filter(|it| it.count > 0);
            let (shortest, longest) = durations.map_or((0, u64::MAX), |it| (it.min, it.max));
            let on_lane = calls.entry(tables.name(Kind::Lane, cell.lane).clone()).or_default();
            let phase = tables.name(Kind::Phase, cell.phase).clone();
            let calls = on_lane.entry(phase).or_insert(Calls { lanes: 0, own: 0, shortest, longest });
            calls.lanes += 1;
            calls.own = calls.own.saturating_add(cell.sums.times.own);
        }
        let overlap_within = tables.stream.folded.as_ref().map(|it| it.overlap);
        // A folded stream's figures have all phases.
        let left_out = if overlap_within.is_some() { 0 } else { part.extras.left_out };
        Self { span: part.span(), overlap_within, left_out, calls }
    }

    /// Adds the ticks that it shares with the `inner` stream to each phase that is long enough to enclose a call of that.
    fn add_doubt(&self, inner: &Self, shared: u64, doubt: &mut Doubt) {
        for (lane, phases) in self.calls.iter().filter(|_| shared > 0) {
            let mut others = Vec::from_iter(inner.calls.get(lane).into_iter().flatten());
            others.sort_by_key(|(_, calls)| calls.shortest);
            for (phase, calls) in phases {
                // Two recorded calls of one phase are never nested.
                let shortest_other = others.iter().find(|(other, _)| *other != phase).map(|(_, it)| it.shortest);
                if inner.left_out > 0 || shortest_other.is_some_and(|ticks| ticks <= calls.longest) {
                    let sum = doubt.entry((lane.clone(), phase.clone())).or_default();
                    *sum = sum.saturating_add(shared.saturating_mul(calls.lanes));
                }
            }
        }
    }
}

/// The streams are one writer's.
pub fn add_doubt(streams: &[RecordedStream], doubt: &mut Doubt) {
    // Streams that are not folded are read as one, so their calls nest.
    for (place, folded) in streams.iter().enumerate() {
        let Some(overlap_within) = folded.overlap_within else { continue };
        folded.add_doubt(folded, overlap_within, doubt);
        let whole_later = streams[place + 1..].iter().filter(|it| it.overlap_within.is_none());
        for other in streams[..place].iter().chain(whole_later) {
            folded.add_doubt(other, overlap(folded.span, other.span), doubt);
            other.add_doubt(folded, overlap(folded.span, other.span), doubt);
        }
    }
}

/// The ticks by which one writer's self times exceed what its lanes can hold in a run of the length `wall`.
pub fn counted_twice(streams: &[RecordedStream], wall: u64) -> u64 {
    let mut doubt = Doubt::new();
    add_doubt(streams, &mut doubt);
    let room_and_own = |lane: &Name| {
        let calls = || streams.iter().filter_map(|stream| stream.calls.get(lane)).flat_map(BTreeMap::values);
        let room = wall.saturating_mul(calls().map(|calls| calls.lanes).max().unwrap_or(1));
        (room, calls().map(|calls| calls.own).fold(0, u64::saturating_add))
    };
    let in_doubt = BTreeSet::from_iter(doubt.keys().map(|(lane, _)| lane));
    let all = BTreeSet::from_iter(streams.iter().flat_map(|stream| stream.calls.keys()));
    let (mut excess, mut spare) = (0_u64, 0_u64);
    for lane in all {
        let (room, own) = room_and_own(lane);
        spare = spare.saturating_add(room.saturating_sub(own));
        if in_doubt.contains(lane) {
            excess = excess.saturating_add(own.saturating_sub(room));
        }
    }
    // The calls that are left out may fill what is spare on any lane.
    let left_out = streams.iter().map(|stream| stream.left_out).fold(0, u64::saturating_add);
    if in_doubt.is_empty() { 0 } else { excess.saturating_add(left_out.saturating_sub(spare)) }
}
