//! The second pass over one stream, which fills in what the summary has planned.

use std::collections::BTreeMap;

use ppamltracer_engine::folds::Folded;
use ppamltracer_engine::slot;
use ppamltracer_format::datum::Datum;
use ppamltracer_format::definitions::Kind;

use super::block::{Block, Note};
use super::charts::{ChartFiller, Series};
use super::plan::Plan;
use super::slowest::{SlowCall, SlowCalls};
use super::timeline::Rows;
use crate::calls::{Entry, Exit, Observer, Piece, Values};
use crate::error::Result;
use crate::indexes::Tables;
use crate::trace::Trace;

pub const MAX_COUNTER_LANES: usize = 8;
/// A call shows so many of its values.
const MAX_VALUES: usize = 100;
const MAX_VALUE_CHARACTERS: usize = 300;

pub struct PhasePart {
    pub charts: ChartFiller,
    pub slowest: SlowCalls,
}

#[derive(Clone, Copy)]
struct LanePart {
    /// A selection may leave out the calls around one, so its depth is counted here.
    depth: usize,
    is_drawn: bool,
}

/// One stream's part of the overview.
pub struct Part<'a, R> {
    plan: &'a Plan<'a>,
    /// These two are by the stream's indexes. The first has each phase's index in the page.
    indexes: Vec<Option<Option<u32>>>,
    lanes: Vec<Option<LanePart>>,
    pub rows: R,
    pub phases: Vec<Option<Box<PhasePart>>>,
    pub counters: BTreeMap<(usize, usize), Series>,
    pub lacks_depth: bool,
    pub lacks_series: bool,
}

impl<'a, R: Rows> Part<'a, R> {
    pub fn new(plan: &'a Plan<'a>, rows: R) -> Self {
        let (indexes, lanes, phases, counters) = Default::default();
        Self { plan, indexes, lanes, rows, phases, counters, lacks_depth: false, lacks_series: false }
    }

    /// `None` for the phases that share an index.
    #[inline(always)]
    fn phase_part(&mut self, phase: u32) -> Option<&mut PhasePart> {
        let (plan, phase) = (self.plan, phase as usize);
        let empty = plan.empty_charts.get(phase)?;
        let new = || {
            let charts = ChartFiller::new(empty.clone(), plan.summary.phases[phase].kept_calls);
            Box::new(PhasePart { charts, slowest: SlowCalls::default() })
        };
        Some(slot(&mut self.phases, phase).get_or_insert_with(new))
    }

    /// Draws the charts again, from figures that cover every call. Slices have no histogram, so for a stretch, that
    /// stays the one of the kept calls.
    pub fn take_figures(&mut self, trace: &Trace, folded: &Folded, tables: &mut Tables<'_>) {
        let (plan, is_whole) = (self.plan, trace.whole_figures(tables.stream).is_some());
        let mut index_of = |kind: Kind, index: usize| tables.index(kind, folded.ids[kind as usize][index]);
        let phases = Vec::from_iter((0..folded.slices.phases.len()).map(|index| index_of(Kind::Phase, index)));
        let counters =
            folded.slices.counters.keys().map(|it| (index_of(Kind::Counter, it.0), index_of(Kind::Lane, it.1)));
        let counters = Vec::from_iter(counters);
        for ((index, series), figures) in phases.into_iter().zip(&folded.slices.phases).zip(&folded.figures.phases) {
            let Some(phase) = plan.phase(index, tables) else { continue };
            let Some(charts) = self.phase_part(phase).map(|part| part.charts.charts()) else { continue };
            charts.series = plan.series(series.0.iter().map(|it| (it.0, it.1.started)), folded, charts.step_bits);
            if is_whole {
                charts.histogram = plan.empty_charts[phase as usize].histogram.clone();
                figures.calls.durations.counts().for_each(|(ticks, count)| charts.histogram.add(ticks, count));
            }
        }
        self.counters.clear();
        for ((counter, lane), slices) in counters.into_iter().zip(folded.slices.counters.values()) {
            if let Some(series) = self.counter_series(lane, counter, tables) {
                *series = plan.series(slices.0.iter().map(|it| (it.0, it.1.finite)), folded, 0);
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
}

/// A value at the stop replaces that of the same key at the start.
#[inline(never)]
fn describe(piece: &Piece<'_>, at_start: &Values, tables: &Tables<'_>) -> Note {
    let earlier = at_start.iter().filter(|(key, _)| piece.values.iter().all(|(later, _)| later != key));
    let mut values = earlier.chain(piece.values);
    let line = |(key, datum): &(usize, Datum)| {
        let mut line = format!("{} = {datum}", tables.name(Kind::Key, *key));
        line.char_indices()
            .nth(MAX_VALUE_CHARACTERS)
            .map(|(end, _)| end)
            .inspect(|&end| line.replace_range(end.., "…"));
        line
    };
    let mut note = Vec::from_iter(piece.exit.is_unfinished().then(|| "unfinished".to_owned()));
    note.extend(values.by_ref().take(MAX_VALUES).map(line));
    note.extend(Some(values.count()).filter(|&more| more > 0).map(|more| format!("and {more} more values")));
    note
}

#[inline(always)]
fn note_of(piece: &Piece<'_>, at_start: &Values, tables: &Tables<'_>) -> Note {
    let is_plain = at_start.is_empty() && piece.values.is_empty() && !piece.exit.is_unfinished();
    let mut note = if is_plain { Note::new() } else { describe(piece, at_start, tables) };
    if piece.exit == Exit::Continued || piece.start != piece.call_start {
        note.push("drawn in pieces, since another call crossed it".to_owned());
    }
    note
}

impl<R: Rows> Observer<Tables<'_>> for Part<'_, R> {
    /// The values of a call's start.
    type State = Vec<(usize, Datum)>;

    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>, _: bool, values: &mut Self::State, tables: &Tables<'_>) {
        let new = || LanePart { depth: 0, is_drawn: self.plan.lanes.contains_key(tables.name(Kind::Lane, entry.lane)) };
        slot(&mut self.lanes, entry.lane).get_or_insert_with(new).depth += 1;
        if !entry.values.is_empty() {
            values.extend_from_slice(entry.values);
        }
    }

    #[inline(always)]
    fn leave(&mut self, piece: &Piece<'_>, values: &mut Self::State, tables: &Tables<'_>) {
        let plan = self.plan;
        let Some(lane) = &mut self.lanes[piece.lane] else { return };
        lane.depth -= 1;
        let LanePart { depth, is_drawn } = *lane;
        let look_up = || plan.phase(piece.phase, tables);
        let Some(phase) = *slot(&mut self.indexes, piece.phase).get_or_insert_with(look_up) else { return };
        let [call_start, start, end] =
            [piece.call_start, piece.start, piece.end].map(|it| it.saturating_sub(plan.origin));
        if let Some(part) = self.phase_part(phase).filter(|_| piece.exit != Exit::Continued) {
            part.charts.add(plan.step_at(piece.call_start), end - call_start);
            if part.slowest.wants(end - call_start) {
                let (lane, place) =
                    (tables.name(Kind::Lane, piece.lane).clone(), ((tables.stream.id, piece.lane), depth));
                let note = note_of(piece, values, tables);
                part.slowest.add([SlowCall {
                    start: call_start,
                    end,
                    lane,
                    piece_start: start,
                    row: None,
                    note,
                    place,
                }]);
            }
        }
        if is_drawn && depth < plan.limits.depth {
            self.rows.add(piece.lane, depth, Block::call(start, end, phase), || note_of(piece, values, tables));
        } else {
            self.lacks_depth |= is_drawn;
        }
    }

    fn sample(&mut self, lane: usize, counter: usize, tick: u64, value: f64, tables: &Tables<'_>) {
        let step = self.plan.step_at(tick);
        if let Some(series) = value.is_finite().then(|| self.counter_series(lane, counter, tables)).flatten() {
            series.add(step, value);
        }
    }

    fn pause(&mut self) -> Result<()> {
        self.rows.check()
    }
}
