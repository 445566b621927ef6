//! An observer that passes on only a selection.

use std::collections::VecDeque;
use std::ops::Range;

use ppamltracer_engine::{CallDelays, Entry, Exit, Observer, Piece, slot};
use ppamltracer_format::datum::Datum;
use ppamltracer_format::definitions::Kind;

use crate::error::Result;
use crate::indexes::Tables;
use crate::name::Name;
use crate::selection::Narrowing;

/// An open call.
#[derive(Default)]
pub struct Open<S> {
    phase: usize,
    depth: usize,
    /// Those of a call that started before the stretch, until it is known to reach into it.
    values: Vec<(usize, Datum)>,
    /// An earlier piece was in the stretch.
    is_inside: bool,
    call_own: u64,
    in_children: u64,
    nested: u64,
    children: u64,
    /// Its number among the lane's cut calls, if the end of the stretch has cut it.
    cut: Option<usize>,
    /// Where the innermost chosen call is among its lane's, of this one and those around it.
    chosen: Option<usize>,
    state: S,
}

/// A call that the observer is yet to hear the end of.
struct Cut<S> {
    piece: Piece<'static>,
    delays: Option<CallDelays>,
    /// Those of its stop, which may come several pieces after the stretch.
    values: Option<Vec<(usize, Datum)>>,
    state: S,
}

#[derive(Default)]
struct Lane<S> {
    calls: Vec<Open<S>>,
    /// Innermost first, as the observer must hear of them; and how many it has heard of.
    cut: VecDeque<Cut<S>>,
    told: usize,
    /// How many of them, from the outermost, are known to reach into the stretch.
    inside: usize,
}

/// Tells an observer only what is in the selection.
pub struct Narrowed<'a, O: Observer<Tables<'a>>> {
    observer: O,
    ticks: Range<u64>,
    phases: &'a [Name],
    is_chosen: Vec<Option<bool>>,
    lanes: Vec<Lane<O::State>>,
    /// The self time, within the stretch, of the phases that are not chosen.
    pub left_out: u64,
}

impl<'a, O: Observer<Tables<'a>>> Narrowed<'a, O> {
    pub fn new(narrowing: &'a Narrowing, observer: O) -> Self {
        let (ticks, phases) = (narrowing.ticks.clone(), &narrowing.selection.phases);
        Self { observer, ticks, phases, is_chosen: Vec::new(), lanes: Vec::new(), left_out: 0 }
    }

    fn is_chosen(&mut self, phase: usize, tables: &Tables<'a>) -> bool {
        let is_named = || self.phases.contains(tables.name(Kind::Phase, phase));
        self.phases.is_empty() || *slot(&mut self.is_chosen, phase).get_or_insert_with(is_named)
    }

    /// Starts the lane's calls that the observer has not been told of.
    fn reveal(&mut self, lane: usize, tick: u64, tables: &Tables<'a>) {
        for index in self.lanes[lane].inside..self.lanes[lane].calls.len() {
            let is_chosen = self.is_chosen(self.lanes[lane].calls[index].phase, tables);
            let (around, inner) = self.lanes[lane].calls.split_at_mut(index);
            let (outer, call) = (around.last().and_then(|outer| outer.chosen), &mut inner[0]);
            if is_chosen {
                let entry = Entry { lane, phase: call.phase, tick, depth: call.depth, values: &call.values };
                O::nest(&mut call.state, outer.map(|outer| &around[outer].state));
                self.observer.enter(&entry, call.is_inside, &mut call.state, tables);
                call.values.clear();
            }
            call.chosen = if is_chosen { Some(index) } else { outer };
            call.is_inside = true;
        }
        self.lanes[lane].inside = self.lanes[lane].calls.len();
    }
}

/// Nothing says when a piece's folded calls ran, so they are taken to be spread evenly, from where folding began.
fn folded_between(piece: &Piece<'_>, start: u64, end: u64, whole_until: u64) -> u64 {
    let len = |start: u64, end: u64| u128::from(end.saturating_sub(start.max(whole_until)));
    (u128::from(piece.folded.unwrap_or(0)) * len(start, end) / len(piece.start, piece.end).max(1)) as u64
}

impl<'a, O: Observer<Tables<'a>>> Observer<Tables<'a>> for Narrowed<'a, O> {
    /// A call between two of its pieces.
    type State = Option<Box<Open<O::State>>>;

    fn begin(&mut self, lane: usize, tick: u64, tables: &Tables<'a>) {
        self.observer.begin(lane, tick, tables);
    }

    fn enter(&mut self, entry: &Entry<'_>, is_resumed: bool, suspended: &mut Self::State, tables: &Tables<'a>) {
        // A call from before the stretch that resumes at its start may yet end there.
        let is_from_before = is_resumed && suspended.as_ref().is_some_and(|call| !call.is_inside);
        let is_inside = self.ticks.contains(&entry.tick) && !(is_from_before && entry.tick == self.ticks.start);
        slot(&mut self.lanes, entry.lane);
        if is_inside {
            self.reveal(entry.lane, self.ticks.start, tables);
        }
        let new = || Open { phase: entry.phase, depth: entry.depth, values: entry.values.to_vec(), ..Open::default() };
        let call = suspended.take().map_or_else(new, |call| Open { in_children: 0, nested: 0, children: 0, ..*call });
        self.lanes[entry.lane].calls.push(call);
        if is_inside {
            self.reveal(entry.lane, entry.tick, tables);
        }
    }

    fn leave(&mut self, piece: &Piece<'_>, suspended: &mut Self::State, tables: &Tables<'a>) {
        let Range { start: from, end: to } = self.ticks;
        if piece.end > from && piece.start < to && from < to {
            self.reveal(piece.lane, from, tables);
        }
        let is_chosen = self.is_chosen(piece.phase, tables);
        let lane = &mut self.lanes[piece.lane];
        let Some(mut call) = lane.calls.pop() else { return };
        if lane.inside > lane.calls.len() {
            lane.inside -= 1;
            let (start, end) = (piece.start.max(from), piece.end.min(to));
            let folded = folded_between(piece, start, end, tables.stream.whole_until());
            let own = (end - start - call.in_children).saturating_sub(folded);
            call.call_own += own;
            if let Some(parent) = lane.calls.last_mut() {
                parent.in_children += end - start;
                parent.nested += call.nested + 1;
                parent.children += 1;
            }
            if is_chosen {
                let is_cut = piece.end > to || (piece.end == to && piece.exit == Exit::Continued);
                let (call_start, exit) = (piece.call_start.max(from), if is_cut { Exit::Stopped } else { piece.exit });
                let is_uncut = call_start == piece.call_start && !is_cut;
                let (call_own, nested) = (if is_uncut { piece.call_own } else { call.call_own }, call.nested);
                let cut =
                    Piece { start, end, call_start, own, call_own, nested, children: call.children, exit, ..*piece };
                if is_cut || !lane.cut.is_empty() {
                    call.cut = Some(lane.told + lane.cut.len());
                    let (piece, delays) = (Piece { values: &[], delays: None, ..cut }, cut.delays.copied());
                    lane.cut.push_back(Cut { piece, delays, values: None, state: std::mem::take(&mut call.state) });
                } else {
                    self.observer.leave(&cut, &mut call.state, tables);
                }
            } else {
                self.left_out = self.left_out.saturating_add(own);
            }
        }
        if piece.exit == Exit::Continued {
            *suspended = Some(Box::new(call));
        } else if let Some(number) = call.cut {
            lane.cut[number - lane.told].values = Some(piece.values.to_vec());
            while let Some(Cut { piece, delays, values: Some(values), state }) = lane.cut.front_mut() {
                self.observer.leave(&Piece { values, delays: delays.as_ref(), ..*piece }, state, tables);
                lane.cut.pop_front();
                lane.told += 1;
            }
        }
    }

    fn sample(&mut self, lane: usize, counter: usize, tick: u64, value: f64, tables: &Tables<'a>) {
        if self.ticks.contains(&tick) {
            self.observer.sample(lane, counter, tick, value, tables);
        }
    }

    fn unmatched(&mut self, lane: usize, phase: Option<usize>, tick: u64, tables: &Tables<'a>) {
        if self.ticks.contains(&tick) && phase.is_none_or(|phase| self.is_chosen(phase, tables)) {
            self.observer.unmatched(lane, phase, tick, tables);
        }
    }

    fn pause(&mut self) -> Result<()> {
        self.observer.pause()
    }
}
