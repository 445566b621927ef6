//! What the first pass over a trace has settled for the second.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use ppamltracer_engine::folds::{Folded, NumberStats};
use ppamltracer_format::definitions::Kind;

use super::block::{Block, Joined, Row};
use super::charts::{Bars, PhaseCharts, STEPS, Series};
use crate::indexes::Tables;
use crate::name::Name;
use crate::summary::Summary;
use crate::trace::Trace;

/// A page has so many phases by name. All smaller ones share the next index.
pub const MAX_PHASES: usize = 5000;
pub const MAX_COUNTERS: usize = 20;
const STEP_BITS: u32 = 56;

/// Of a timeline.
#[derive(Clone, Copy)]
pub struct Limits {
    pub lanes: usize,
    pub depth: usize,
}

pub struct Plan<'a> {
    pub limits: Limits,
    pub origin: u64,
    pub span: (u64, u64),
    phases: HashMap<&'a Name, u32>,
    pub empty_charts: Vec<PhaseCharts>,
    /// The lanes to draw, and their ranks.
    pub lanes: HashMap<&'a Name, usize>,
    pub counters: Vec<&'a Name>,
    pub summary: &'a Summary,
    /// With [`STEP_BITS`] fractional bits.
    steps_per_tick: u64,
}

/// The smaller a phase, the more steps of the run make one point of its chart.
fn step_bits(rank: usize) -> u32 {
    match rank {
        ..300 => 0,
        300..1000 => 2,
        _ => 4,
    }
}

impl<'a> Plan<'a> {
    pub fn new(trace: &'a Trace, summary: &'a Summary, limits: Limits) -> Self {
        let to_ticks = |ns: u64| (ns as f64 * trace.ticks_per_second as f64 / 1e9).round() as u64;
        let empty_charts = summary.phases.iter().take(MAX_PHASES).enumerate().map(|(rank, phase)| PhaseCharts {
            histogram: phase.durations.map_or(Bars::new(0, to_ticks(phase.total_ns)), |it| {
                Bars::new(to_ticks(it.min_ns), to_ticks(it.max_ns))
            }),
            series: Series::default(),
            step_bits: step_bits(rank),
        });
        // A stretch of folded calls has no figures for single lanes, which have kept calls all the same.
        let sliced = trace.streams.iter().filter(|stream| stream.is_folded && summary.tree.is_none());
        let sliced =
            sliced.flat_map(|stream| stream.lanes.iter().filter_map(|&id| trace.definition(stream, Kind::Lane, id)));
        let mut lanes = HashMap::new();
        for name in summary
            .lanes
            .iter()
            .flatten()
            .map(|lane| &lane.name)
            .chain(sliced.map(|lane| &lane.name))
            .take(limits.lanes)
        {
            let rank = lanes.len();
            lanes.entry(name).or_insert(rank);
        }
        let mut counters: Vec<_> = summary.counters.iter().collect();
        counters.sort_by_key(|counter| Reverse(counter.samples));
        Self {
            limits,
            origin: summary.origin,
            span: (summary.span.0.saturating_sub(summary.origin), summary.span.1.saturating_sub(summary.origin)),
            phases: summary.phases.iter().enumerate().map(|(at, it)| (&it.name, at.min(MAX_PHASES) as u32)).collect(),
            empty_charts: empty_charts.collect(),
            lanes,
            counters: counters.into_iter().take(MAX_COUNTERS).map(|counter| &counter.name).collect(),
            summary,
            steps_per_tick: ((STEPS as u64) << STEP_BITS).div_ceil((summary.span.1 - summary.span.0).max(1)),
        }
    }

    /// The page's index for a stream's.
    pub fn phase(&self, phase: usize, tables: &Tables<'_>) -> Option<u32> {
        self.phases.get(tables.name(Kind::Phase, phase)).copied()
    }

    #[inline(always)]
    pub fn step_at(&self, tick: u64) -> usize {
        let ticks = tick.saturating_sub(self.origin.saturating_add(self.span.0));
        (((u128::from(ticks) * u128::from(self.steps_per_tick)) >> STEP_BITS) as usize).min(STEPS - 1)
    }

    /// The slices that meet the part shown, each at its middle.
    pub fn series(&self, numbers: impl Iterator<Item = (u64, NumberStats)>, folded: &Folded, step_bits: u32) -> Series {
        let (mut series, (start, end)) = (Series::default(), folded.figures.span.unwrap_or_default());
        let (from, to) = (self.origin.saturating_add(self.span.0), self.origin.saturating_add(self.span.1));
        for (index, numbers) in numbers {
            let (first, after) = (folded.slices.start_of(index), folded.slices.start_of(index.saturating_add(1)));
            if first <= to && after > from {
                let [first, last] = [first.max(start), (after - 1).min(end)].map(|tick| self.step_at(tick));
                series.add_slice(first.midpoint(last) >> step_bits, numbers);
            }
        }
        series
    }

    /// The self time of a folded stream's phases in each slice. The tables are those of its figures.
    pub fn sliced_row(&self, folded: &Folded, tables: &Tables<'_>) -> Row {
        let (mut joined, (start, end)) = (BTreeMap::<u64, Joined>::new(), folded.figures.span.unwrap_or_default());
        for (index, series) in folded.slices.phases.iter().enumerate() {
            let Some(phase) = self.phase(index, tables) else { continue };
            for (index, slice) in &series.0 {
                let sum = joined.entry(*index).or_default();
                // In format 2, a slice has all the self time of the calls that started in it.
                let own = slice.own.min(if folded.slices.has_times { u64::MAX } else { folded.slices.width() });
                if own > 0 || slice.started.count > 0 {
                    sum.add(phase, own);
                }
                sum.calls = sum.calls.saturating_add(slice.started.count);
            }
        }
        let block = |(index, joined): (u64, Joined)| {
            let ticks = [index, index.saturating_add(1)].map(|index| folded.slices.start_of(index));
            let [first, after] = ticks.map(|tick| tick.clamp(start, end).saturating_sub(self.origin));
            Block::joined(first, after, joined)
        };
        Row(joined.into_iter().map(block).collect())
    }
}
