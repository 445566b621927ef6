//! All that a folded stream has in place of its calls.

use std::collections::BTreeMap;

use ppamltracer_format::definitions::Kind;

use super::groups::StatsByValue;
use super::slices::Slices;
use crate::figures::{CallStats, Figures, First};
use crate::histogram::Histogram;
use crate::tree::CallTree;

/// The most that a flame graph is given.
const MAX_LEVELS: usize = 1000;

/// The start of a stream, which its events file has whole.
#[derive(Clone, Copy, Debug, Default)]
pub struct WholePart {
    /// Its length in the file. Once the stream has ended, that is with the kept calls.
    pub len: u64,
    /// How many enters and leaves it has.
    pub records: u64,
    /// No call that ended before this tick is folded.
    pub until: u64,
}

/// When the batches of one lane had their calls.
#[derive(Clone, Copy, Debug, Default)]
pub struct BatchTimes {
    pub span: Option<(u64, u64)>,
    /// The ticks that each batch shared with those before it, added up. Calls of different batches are not nested, so this
    /// much of the lane's time may be in two self times.
    pub overlap: u64,
}

#[derive(Clone, Debug)]
pub struct Folded {
    /// The trace's id for each kind and index. A folder has them in its walker until it ends.
    pub ids: [Vec<u32>; Kind::ALL.len()],
    pub whole: WholePart,
    /// These three cover every call, the whole part's too.
    pub figures: Figures,
    pub slices: Slices,
    /// By phase.
    pub groupings: Vec<Vec<StatsByValue>>,
    /// By lane, if its calls came in batches.
    pub batch_times: BTreeMap<usize, BatchTimes>,
}

impl Folded {
    pub(super) fn new(slice_bits: u32) -> Self {
        Self {
            ids: Default::default(),
            whole: WholePart::default(),
            figures: Figures { tree: Some(CallTree::new(MAX_LEVELS)), ..Figures::default() },
            slices: Slices::new(slice_bits),
            groupings: Vec::new(),
            batch_times: BTreeMap::new(),
        }
    }

    /// For a merge. Each tick becomes `factor` times itself, plus `offset`.
    pub fn convert_ticks(&mut self, factor: u64, offset: u64) {
        let scaled = |ticks: u64| ticks.saturating_mul(factor);
        let moved = |tick: u64| scaled(tick).saturating_add(offset);
        let scale_group = |group: &mut CallStats| {
            let mut durations = Histogram::default();
            durations.absorb_scaled(&group.durations, factor);
            *group = CallStats { durations, own: scaled(group.own) };
        };
        let Self { figures, slices, groupings, whole, batch_times, .. } = self;
        for times in batch_times.values_mut() {
            times.span = times.span.map(|(first, last)| (moved(first), moved(last)));
            times.overlap = scaled(times.overlap);
        }
        whole.until = if whole.until > 0 { moved(whole.until) } else { 0 };
        figures.span = figures.span.map(|(first, last)| (moved(first), moved(last)));
        figures.load.scattered = scaled(figures.load.scattered);
        let rises = figures.memory.rises.iter_mut().map(|rise| &mut rise.tick);
        for tick in rises.chain(figures.memory.last_unfinished.as_mut().map(|(start, _)| start)) {
            *tick = moved(*tick);
        }
        for phase in &mut figures.phases {
            scale_group(&mut phase.calls);
            phase.first = First { start: moved(phase.first.start), duration: scaled(phase.first.duration) };
        }
        let groups = groupings.iter_mut().flatten().flat_map(|grouping| grouping.groups.iter_mut().flatten());
        groups.for_each(|(_, group)| scale_group(group));
        let nodes = figures.tree.iter_mut().flat_map(|it| &mut it.tree.nodes).map(|node| &mut node.sum);
        for sums in figures.cells.iter_mut().map(|cell| &mut cell.sums).chain(nodes) {
            sums.times.total = scaled(sums.times.total);
            sums.times.own = scaled(sums.times.own);
            if let Some(delays) = &mut sums.delays {
                delays.total = delays.total.map(scaled);
                delays.own = delays.own.map(scaled);
            }
        }
        slices.factor = scaled(slices.factor);
        slices.offset = moved(slices.offset);
        for (_, slice) in slices.phases.iter_mut().flat_map(|series| &mut series.0) {
            slice.total = scaled(slice.total);
            slice.own = scaled(slice.own);
            for ticks in [&mut slice.started.sum, &mut slice.started.min, &mut slice.started.max] {
                *ticks *= factor as f64;
            }
        }
        let in_slices = slices.counters.values_mut().flat_map(|series| &mut series.0).map(|(_, slice)| &mut slice.all);
        for counter in figures.counters.iter_mut().chain(in_slices) {
            counter.last_tick = moved(counter.last_tick);
        }
    }

    /// Whether it can be used without further checks.
    pub(super) fn is_sound(&self) -> bool {
        let Self { figures, slices, groupings, .. } = self;
        let [lanes, phases, keys, counters] =
            [Kind::Lane, Kind::Phase, Kind::Key, Kind::Counter].map(|kind| self.ids[kind as usize].len());
        figures.span.is_none_or(|(first, last)| first <= last)
            && figures.phases.len().max(slices.phases.len()).max(groupings.len()) <= phases
            && figures.cells.iter().all(|cell| cell.lane < lanes && cell.phase < phases)
            && figures.tree.iter().flat_map(|it| &it.tree.nodes[1..]).all(|node| node.phase < phases)
            && figures.counters.len() <= counters
            && figures.unmatched.keys().flatten().all(|&phase| phase < phases)
            && figures.memory.phases().all(|phase| phase < phases)
            && slices.bits < u64::BITS
            && slices.counters.keys().all(|&(counter, lane)| counter < counters && lane < lanes)
            && groupings.iter().flatten().all(|grouping| grouping.key < keys)
    }
}
