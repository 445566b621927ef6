//! What the first pass over a trace has settled for the second.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::fold::{self, Figures};

use super::block::{Block, Joined, Row};
use super::charts::{Histogram, PhaseCharts, STEPS, Series};
use crate::name::Name;
use crate::summary::Summary;
use crate::table::Tables;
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
    pub fn new(trace: &Trace, summary: &'a Summary, limits: Limits) -> Self {
        let to_ticks = |ns: u64| (ns as f64 * trace.ticks_per_second as f64 / 1e9).round() as u64;
        let empty_charts = summary.phases.iter().take(MAX_PHASES).enumerate().map(|(rank, phase)| PhaseCharts {
            histogram: Histogram::new(to_ticks(phase.durations.min_ns), to_ticks(phase.durations.max_ns)),
            series: Series::default(),
            step_bits: step_bits(rank),
        });
        let lanes = summary.lanes.iter().flatten().take(limits.lanes);
        let mut counters: Vec<_> = summary.counters.iter().collect();
        counters.sort_by_key(|counter| Reverse(counter.samples));
        Self {
            limits,
            origin: summary.origin,
            span: (summary.span.0.saturating_sub(summary.origin), summary.span.1.saturating_sub(summary.origin)),
            phases: summary.phases.iter().enumerate().map(|(at, it)| (&it.name, at.min(MAX_PHASES) as u32)).collect(),
            empty_charts: empty_charts.collect(),
            lanes: lanes.enumerate().map(|(rank, lane)| (&lane.name, rank)).collect(),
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
    pub fn series(&self, slices: &fold::Series, figures: &Figures, step_bits: u32) -> Series {
        let (mut series, (start, end)) = (Series::default(), figures.span.unwrap_or_default());
        let (from, to) = (self.origin.saturating_add(self.span.0), self.origin.saturating_add(self.span.1));
        for (&index, &slice) in slices {
            let (first, last) = figures.ticks_of(index);
            if first <= to && last >= from {
                let [first, last] = [first.max(start), last.min(end)].map(|tick| self.step_at(tick));
                series.add_slice(first.midpoint(last) >> step_bits, slice);
            }
        }
        series
    }

    /// The self time of a folded stream's short calls. A slice has the calls that started in it, and nothing says when a
    /// longer one was on its own, so that one's part is left out.
    pub fn sliced_row(&self, figures: &Figures, tables: &mut Tables<'_>) -> Row {
        let (mut slices, (start, end)) = (BTreeMap::<u64, Joined>::new(), figures.span.unwrap_or_default());
        let len = figures.slice_len() as f64;
        for (&id, calls) in &figures.phases {
            let Some(phase) = tables.chosen(id).and_then(|phase| self.phase(phase, tables)) else { continue };
            for (&index, slice) in &calls.series {
                let short = if slice.max < len { slice.sum } else { (slice.sum - slice.max).min(len) };
                let sum = slices.entry(index).or_default();
                sum.add(phase, (slice.own as f64 * short / slice.sum) as u64);
                sum.calls = sum.calls.saturating_add(slice.count);
            }
        }
        let block = |(index, joined)| {
            let (first, last) = figures.ticks_of(index);
            let [first, after] =
                [first, last.saturating_add(1)].map(|it| it.clamp(start, end).saturating_sub(self.origin));
            Block::joined(first, after, joined)
        };
        Row(slices.into_iter().map(block).collect())
    }
}
