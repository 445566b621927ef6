//! One stream's part of a summary: figures from its records, or those that a size budget has stored.

use std::borrow::Cow;

use foldhash::HashMap;
use ppamltracer_engine::folds::Folded;
use ppamltracer_engine::{CallTree, Figures, Place, hull};
use ppamltracer_format::datum::Datum;
use ppamltracer_format::definitions::Kind;

use super::stretch;
use crate::calls::{Entry, Observer, Piece, Values, Walked, walk_in_parallel};
use crate::error::Result;
use crate::indexes::Tables;
use crate::name::Name;
use crate::otf::definitions::{METRIC_SELF, METRIC_TOTAL};
use crate::otf2::Pauses;
use crate::trace::{Stream, Trace};

pub struct Part<'a> {
    /// They may have phases that the selection leaves out.
    pub figures: Cow<'a, Figures>,
    pub tables: Tables<'a>,
    pub from_slices: bool,
    pub extras: Extras,
}

/// What only the records can show.
#[derive(Default)]
pub struct Extras {
    /// How many calls of each phase they have.
    pub kept: Vec<(Name, u64)>,
    /// By phase and key, for the keys that are a metric's growth.
    pub metrics: HashMap<(usize, usize), f64>,
    pub span: Option<(u64, u64)>,
    /// The self time of the phases that the selection has kept from the figures.
    pub left_out: u64,
    pub damage: Vec<String>,
    pub lacks_names: bool,
    pub skipped: u64,
    pub pauses: Pauses,
}

impl<'a> Part<'a> {
    pub fn read(trace: &'a Trace, stream: &'a Stream, tree_levels: Option<usize>) -> Result<Self> {
        let whole = trace.whole_figures(stream);
        let mut counting = Counting::default();
        counting.figures.tree = tree_levels.filter(|_| whole.is_none()).map(CallTree::new);
        let walked = walk_in_parallel(trace, stream, &mut counting)?;
        let (damage, Counting { mut figures, metrics }) = (walked.damage().collect(), counting);
        let Walked { tables, span, load, memory, left_out, skipped, pauses, .. } = walked;
        let kept = figures.phases.iter().enumerate().map(|(index, phase)| (index, phase.calls.durations.count));
        let kept = kept.map(|(index, calls)| (tables.name(Kind::Phase, index).clone(), calls)).collect();
        let lacks_names = tables.undefined().next().is_some();
        let extras = Extras { kept, metrics, span, left_out, damage, lacks_names, skipped, pauses };
        let sliced = || stream.folded.as_ref().and_then(|folded| Some((folded, stretch::from_slices(trace, folded)?)));
        if let Some(folded) = whole {
            return Ok(Self::of_folded(trace, stream, folded).with(extras));
        }
        if let Some((folded, figures)) = sliced() {
            let mut tables = Tables::of_folded(trace, stream, folded);
            tables.join_lanes();
            let part = Self { figures: Cow::Owned(figures), tables, from_slices: true, extras: Extras::default() };
            return Ok(part.with(extras));
        }
        figures.load = load;
        figures.memory = memory;
        figures.span = stream.folded.as_ref().and_then(|folded| folded.figures.span);
        Ok(Self { figures: Cow::Owned(figures), tables, from_slices: false, extras })
    }

    pub fn of_folded(trace: &'a Trace, stream: &'a Stream, folded: &'a Folded) -> Self {
        let tables = Tables::of_folded(trace, stream, folded);
        Self { figures: Cow::Borrowed(&folded.figures), tables, from_slices: false, extras: Extras::default() }
    }

    /// Stored figures have all phases, so nothing is left out of them.
    fn with(self, extras: Extras) -> Self {
        Self { extras: Extras { left_out: 0, metrics: HashMap::default(), ..extras }, ..self }
    }

    pub fn span(&self) -> Option<(u64, u64)> {
        hull(self.figures.span, self.extras.span)
    }
}

#[derive(Default)]
struct Counting {
    figures: Figures,
    metrics: HashMap<(usize, usize), f64>,
}

impl Counting {
    #[inline(never)]
    fn add_metrics(&mut self, values: &Values, phase: usize, is_outermost: bool, tables: &Tables<'_>) {
        for (key, datum) in values {
            let growth = match (tables.detail(Kind::Key, *key), datum) {
                (METRIC_TOTAL, _) if !is_outermost => continue,
                (METRIC_TOTAL | METRIC_SELF, Datum::Int(int)) => *int as f64,
                (METRIC_TOTAL | METRIC_SELF, Datum::Float(float)) => *float,
                _ => continue,
            };
            *self.metrics.entry((phase, *key)).or_default() += growth;
        }
    }
}

impl Observer<Tables<'_>> for Counting {
    type State = Place;

    #[inline(always)]
    fn nest(place: &mut Place, outer: Option<&Place>) {
        place.nest_in(outer);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>, is_resumed: bool, place: &mut Place, tables: &Tables<'_>) {
        self.figures.enter(entry, is_resumed, place, tables);
    }

    #[inline(always)]
    fn leave(&mut self, piece: &Piece<'_>, place: &mut Place, tables: &Tables<'_>) {
        if !piece.values.is_empty() {
            self.add_metrics(piece.values, piece.phase, piece.is_outermost, tables);
        }
        self.figures.leave(piece, place, tables);
    }

    fn sample(&mut self, lane: usize, counter: usize, tick: u64, value: f64, tables: &Tables<'_>) {
        self.figures.sample(lane, counter, tick, value, tables);
    }

    fn unmatched(&mut self, lane: usize, phase: Option<usize>, tick: u64, tables: &Tables<'_>) {
        self.figures.unmatched(lane, phase, tick, tables);
    }
}
