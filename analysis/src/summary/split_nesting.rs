//! Finds the self times that are only bounds, since a size budget has folded `record`ed calls apart from those around them.

use std::collections::{BTreeMap, HashMap};

use ppamltracer_engine::overlap;
use ppamltracer_format::definitions::Kind;

use super::part::Part;
use crate::name::Name;

/// One phase's calls on one lane of a stream, in ticks.
struct Calls {
    phase: Name,
    shortest: u64,
    longest: u64,
}

/// A stream of calls that were recorded after the fact.
pub struct RecordedStream {
    span: Option<(u64, u64)>,
    /// If it is folded: the ticks that its own batches share.
    overlap_within: Option<u64>,
    lanes: BTreeMap<Name, Vec<Calls>>,
}

impl RecordedStream {
    pub fn of(part: &Part<'_>) -> Self {
        let Part { figures, tables, .. } = part;
        let mut lanes = BTreeMap::<Name, Vec<Calls>>::new();
        for cell in figures.cells.iter().filter(|cell| cell.sums.times.calls > 0) {
            // Slices of time have no durations.
            let durations = figures.phases.get(cell.phase).map(|it| &it.calls.durations).filter(|it| it.count > 0);
            let (shortest, longest) = durations.map_or((0, u64::MAX), |it| (it.min, it.max));
            let calls = Calls { phase: tables.name(Kind::Phase, cell.phase).clone(), shortest, longest };
            lanes.entry(tables.name(Kind::Lane, cell.lane).clone()).or_default().push(calls);
        }
        Self { span: part.span(), overlap_within: tables.stream.folded.as_ref().map(|it| it.overlap), lanes }
    }

    /// Each of its phases, once for each lane on which it is long enough to enclose a call of the `other` stream.
    fn enclosing<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = &'a Name> {
        self.lanes.iter().flat_map(|(lane, outer)| {
            let mut inner = Vec::from_iter(other.lanes.get(lane).into_iter().flatten());
            inner.sort_by_key(|calls| calls.shortest);
            // Two recorded calls of one phase are never nested.
            let encloses = move |outer: &&Calls| {
                inner.iter().find(|it| it.phase != outer.phase).is_some_and(|it| it.shortest <= outer.longest)
            };
            outer.iter().filter(encloses).map(|calls| &calls.phase)
        })
    }
}

/// Adds to each phase's `doubt` the most ticks of its self time that may belong to calls within it. The streams are one writer's.
pub fn add_doubt(streams: &[RecordedStream], doubt: &mut HashMap<Name, u64>) {
    let mut add = |outer: &RecordedStream, inner: &RecordedStream, ticks: u64| {
        for phase in outer.enclosing(inner).filter(|_| ticks > 0) {
            let sum = doubt.entry(phase.clone()).or_default();
            *sum = sum.saturating_add(ticks);
        }
    };
    // Streams that are not folded are read as one, so their calls nest.
    for (place, folded) in streams.iter().enumerate() {
        let Some(overlap_within) = folded.overlap_within else { continue };
        add(folded, folded, overlap_within);
        let whole_later = streams[place + 1..].iter().filter(|it| it.overlap_within.is_none());
        for other in streams[..place].iter().chain(whole_later) {
            add(folded, other, overlap(folded.span, other.span));
            add(other, folded, overlap(folded.span, other.span));
        }
    }
}
