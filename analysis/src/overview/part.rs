//! The second pass over one stream, which fills in what the summary has planned.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::fold::{self, Figures, middle_of};

use super::charts::{ChartFiller, Histogram, PhaseCharts, STEPS, Series};
use super::timeline::{Block, Note, Timeline};
use crate::calls::{Entry, Exit, Observer, Piece, Values};
use crate::name::Name;
use crate::summary::Summary;
use crate::table::{Tables, slot};
use crate::trace::Trace;

pub const MAX_LANES: usize = 200;
pub const MAX_DEPTH: usize = 40;
pub const MAX_CHARTED_PHASES: usize = 100;
pub const MAX_COUNTERS: usize = 20;
pub const MAX_COUNTER_LANES: usize = 8;

/// Calls' values are kept in a trace with up to this fraction of the blocks, and cut to this length.
const NOTED_FRACTION: usize = 4;
const MAX_NOTE_BYTES: usize = 80;
const STEP_BITS: u32 = 56;

/// What the first pass has settled.
pub struct Plan<'a> {
    origin: u64,
    pub span: (u64, u64),
    phases: HashMap<&'a Name, usize>,
    pub empty_charts: Vec<PhaseCharts>,
    /// The lanes to draw, and their ranks.
    pub lanes: HashMap<&'a Name, usize>,
    pub counters: Vec<&'a Name>,
    has_notes: bool,
    /// With [`STEP_BITS`] fractional bits.
    steps_per_tick: u64,
}

impl<'a> Plan<'a> {
    pub fn new(trace: &Trace, summary: &'a Summary, max_blocks: usize) -> Self {
        let to_ticks = |ns: u64| (ns as f64 * trace.ticks_per_second as f64 / 1e9).round() as u64;
        let charted = summary.phases.iter().take(MAX_CHARTED_PHASES);
        let histograms =
            charted.map(|phase| Histogram::new(to_ticks(phase.durations.min_ns), to_ticks(phase.durations.max_ns)));
        let lanes = summary.lanes.iter().flatten().take(MAX_LANES);
        let mut counters: Vec<_> = summary.counters.iter().collect();
        counters.sort_by_key(|counter| Reverse(counter.samples));
        Self {
            origin: summary.origin,
            span: (summary.span.0.saturating_sub(summary.origin), summary.span.1.saturating_sub(summary.origin)),
            phases: summary.phases.iter().enumerate().map(|(index, phase)| (&phase.name, index)).collect(),
            empty_charts: histograms.map(|histogram| PhaseCharts { histogram, series: Series::default() }).collect(),
            lanes: lanes.enumerate().map(|(rank, lane)| (&lane.name, rank)).collect(),
            counters: counters.into_iter().take(MAX_COUNTERS).map(|counter| &counter.name).collect(),
            steps_per_tick: ((STEPS as u64) << STEP_BITS).div_ceil((summary.span.1 - summary.span.0).max(1)),
            has_notes: summary.kept_calls <= (max_blocks / NOTED_FRACTION) as u64,
        }
    }

    #[inline(always)]
    fn step_at(&self, tick: u64) -> usize {
        let ticks = tick.saturating_sub(self.origin.saturating_add(self.span.0));
        (((u128::from(ticks) * u128::from(self.steps_per_tick)) >> STEP_BITS) as usize).min(STEPS - 1)
    }

    /// The slices that meet the part shown.
    fn series(&self, slices: &fold::Series, figures: &Figures) -> Series {
        let (mut series, (start, end)) = (Series::default(), figures.span.unwrap_or_default());
        let (from, to) = (self.origin.saturating_add(self.span.0), self.origin.saturating_add(self.span.1));
        for (&index, &slice) in slices {
            let (first, last) = figures.ticks_of(index);
            if first <= to && last >= from {
                series.spread(self.step_at(first.max(start))..=self.step_at(last.min(end)), slice);
            }
        }
        series
    }
}

/// One stream's part of the overview.
pub struct Part<'a> {
    plan: &'a Plan<'a>,
    /// By the stream's indexes: each phase's index in the summary, and each lane's depth if it is drawn.
    phases: Vec<Option<Option<usize>>>,
    depths: Vec<Option<Option<usize>>>,
    drawn_lanes: usize,
    pub timeline: Timeline,
    pub charts: Vec<Option<ChartFiller>>,
    pub counters: BTreeMap<(usize, usize), Series>,
    pub lacks_depth: bool,
    pub lacks_series: bool,
}

impl<'a> Part<'a> {
    pub fn new(plan: &'a Plan<'a>, blocks: usize) -> Self {
        Self {
            plan,
            phases: Vec::new(),
            depths: Vec::new(),
            drawn_lanes: 0,
            timeline: Timeline::new(blocks),
            charts: vec![None; plan.empty_charts.len()],
            counters: BTreeMap::new(),
            lacks_depth: false,
            lacks_series: false,
        }
    }

    /// Draws the charts again, from figures that cover every call. Slices have no histogram, so for a stretch, that
    /// stays the one of the kept calls.
    pub fn take_figures(&mut self, figures: &Figures, is_whole: bool, tables: &mut Tables<'_>) {
        let plan = self.plan;
        for (&id, calls) in &figures.phases {
            let phase = tables.chosen(id).and_then(|phase| plan.phases.get(tables.name(Kind::Phase, phase)));
            let Some((&phase, empty)) = phase.and_then(|it| Some((it, plan.empty_charts.get(*it)?))) else { continue };
            let charts = self.charts[phase].get_or_insert_with(|| ChartFiller::new(empty.clone())).charts();
            charts.series = plan.series(&calls.series, figures);
            if is_whole {
                charts.histogram = empty.histogram.clone();
                let buckets = calls.calls.durations.buckets.iter();
                buckets.for_each(|(&bucket, &count)| charts.histogram.add(middle_of(bucket as usize), count));
            }
        }
        self.counters.clear();
        for (&id, samples) in &figures.counters {
            let counter = tables.index(Kind::Counter, id);
            for (&lane, slices) in &samples.series {
                let lane = tables.index(Kind::Lane, lane);
                if let Some(series) = self.counter_series(lane, counter, tables) {
                    *series = plan.series(slices, figures);
                }
            }
        }
    }

    /// `None` if it is not to be drawn.
    fn counter_series(&mut self, lane: usize, counter: usize, tables: &Tables<'_>) -> Option<&mut Series> {
        let name = tables.name(Kind::Counter, counter);
        let counter = self.plan.counters.iter().position(|&charted| charted == name)?;
        let lanes = || self.counters.range((counter, 0)..=(counter, usize::MAX)).count();
        let is_one_too_many = !self.counters.contains_key(&(counter, lane)) && lanes() == MAX_COUNTER_LANES;
        self.lacks_series |= is_one_too_many;
        (!is_one_too_many).then(|| self.counters.entry((counter, lane)).or_default())
    }

    #[inline(never)]
    fn depth_of_new(&mut self, lane: usize, tables: &Tables<'_>) {
        let is_busy = self.plan.lanes.contains_key(tables.name(Kind::Lane, lane));
        self.drawn_lanes += usize::from(is_busy);
        // Many lanes may share a name. One too many shows that some are left out.
        *slot(&mut self.depths, lane) = Some((is_busy && self.drawn_lanes <= MAX_LANES + 1).then_some(0));
    }

    #[inline(never)]
    fn note(note: &mut Note, values: &Values, tables: &Tables<'_>) {
        let note = &mut **note.get_or_insert_default();
        for (key, datum) in values {
            *note += &format!("{}{} = {datum}", if note.is_empty() { "" } else { ", " }, tables.name(Kind::Key, *key));
            if let Some((end, _)) = note.char_indices().find(|&(at, _)| at > MAX_NOTE_BYTES) {
                note.replace_range(end.., "…");
            }
        }
    }
}

impl Observer for Part<'_> {
    type State = Note;

    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>, _: bool, note: &mut Note, tables: &Tables<'_>) {
        if !matches!(self.depths.get(entry.lane), Some(Some(_))) {
            self.depth_of_new(entry.lane, tables);
        }
        if let Some(Some(depth)) = &mut self.depths[entry.lane] {
            *depth += 1;
        }
        if !entry.values.is_empty() && (self.plan.has_notes || tables.stream.is_folded) {
            Self::note(note, entry.values, tables);
        }
    }

    #[inline(always)]
    fn leave(&mut self, piece: &Piece<'_>, note: &mut Note, tables: &Tables<'_>) {
        let plan = self.plan;
        let depth = self.depths[piece.lane].as_mut().and_then(Option::as_mut).map(|depth| {
            *depth -= 1;
            *depth
        });
        let look_up = || plan.phases.get(tables.name(Kind::Phase, piece.phase)).copied();
        let Some(phase) = *slot(&mut self.phases, piece.phase).get_or_insert_with(look_up) else { return };
        if let Some(charts) = self.charts.get_mut(phase).filter(|_| piece.exit != Exit::Continued) {
            let charts = charts.get_or_insert_with(|| ChartFiller::new(plan.empty_charts[phase].clone()));
            charts.add(plan.step_at(piece.call_start), piece.end - piece.call_start);
        }
        let Some(depth) = depth.filter(|&depth| depth < MAX_DEPTH) else {
            return self.lacks_depth |= depth.is_some();
        };
        // The calls that a budget has chosen to keep are few enough.
        if note.is_some() || !piece.values.is_empty() {
            match plan.has_notes || (tables.stream.is_folded && piece.end >= tables.stream.whole_until) {
                true => Self::note(note, piece.values, tables),
                false => *note = None,
            }
        }
        if piece.exit.is_unfinished() {
            let note = note.get_or_insert_default();
            note.insert_str(0, if note.is_empty() { "unfinished" } else { "unfinished; " });
        }
        let (start, end) = (piece.start.saturating_sub(plan.origin), piece.end.saturating_sub(plan.origin));
        self.timeline.add(piece.lane, depth, Block::new(start, end, phase), note);
    }

    fn sample(&mut self, lane: usize, counter: usize, tick: u64, value: f64, tables: &Tables<'_>) {
        let step = self.plan.step_at(tick);
        if let Some(series) = value.is_finite().then(|| self.counter_series(lane, counter, tables)).flatten() {
            series.add(step, value);
        }
    }
}
