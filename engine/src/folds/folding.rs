//! What a folder does with each call: it adds it to the figures, and offers it to the keeper.

use std::ops::Range;

use super::call::{Beginning, KeptCall, Suspension};
use super::folded::{Folded, WholePart};
use super::groups;
use super::keeper::Keeper;
use super::ordinary::Ordinary;
use crate::figures::hull;
use crate::numbering::{Numbering, slot};
use crate::observer::{Entry, Exit, Observer, Piece};

/// A run is cut into at least half as many slices as it may have.
const MIN_SLICES: u64 = 8;
const MAX_SLICES: u64 = 400;
/// No less than a phase's slice takes on disk, while its file is being replaced. A counter's takes three times that.
const SLICE_COST: u64 = 32;
/// Candidates that cost less than this are not worth thinning before they are stored.
const LEAST_THINNED: u64 = 64 << 10;

pub struct Folding {
    pub folded: Folded,
    pub keeper: Keeper,
    /// The bytes that the slices and the kept calls may take.
    pub allowance: u64,
    /// How many enters and leaves there have been.
    pub records: u64,
    /// The events file has the records that come now, so none of their calls needs keeping.
    pub is_in_whole_part: bool,
    /// An open call that was entered before this place is in the events file, or around a candidate.
    pub kept_at: u64,
    ordinary: Ordinary,
    /// The ticks of the latest slice, and how long a call must be to be the longest in it.
    slice: Range<u64>,
    longest_in_slice: u64,
}

impl Folding {
    pub fn new(folded: Folded, keeper: Keeper, allowance: u64, records: u64) -> Self {
        let candidates = keeper.calls.iter().map(|call| call.beginning.entered_at);
        let kept_at = candidates.fold(folded.whole.records, u64::max);
        Self {
            folded,
            keeper,
            allowance,
            records,
            is_in_whole_part: false,
            kept_at,
            ordinary: Ordinary::default(),
            slice: 0..0,
            longest_in_slice: 0,
        }
    }

    /// How many slices there may be, and what they may cost.
    fn slices(&self) -> (u64, u64) {
        let Folded { figures, slices, .. } = &self.folded;
        let cost_of_one = SLICE_COST * (figures.phases.len() + 3 * slices.counters.len()).max(1) as u64;
        let count = (self.allowance / 2 / cost_of_one).clamp(MIN_SLICES, MAX_SLICES);
        (count, count * cost_of_one)
    }

    /// Brings the figures up to date.
    pub fn add_ordinary_calls(&mut self) {
        self.ordinary.move_into(&mut self.folded);
    }

    /// The events file gets no more calls but those that are kept.
    pub fn end_whole_part(&mut self, len: u64, tick: u64) {
        self.add_ordinary_calls();
        self.is_in_whole_part = false;
        self.folded.whole = WholePart { len, records: self.records, until: tick };
        self.kept_at = self.records;
        self.longest_in_slice = 0;
    }

    /// Widens the slices until they reach this tick, and makes the one that has it the latest.
    #[cold]
    pub fn cover(&mut self, tick: u64) {
        self.add_ordinary_calls();
        let (count, _) = self.slices();
        let Folded { figures, slices, .. } = &mut self.folded;
        figures.span = hull(figures.span, Some((tick, tick)));
        let (first, last) = figures.span.unwrap_or_default();
        slices.widen_to((slices.bits..63).find(|bits| (last >> bits) - (first >> bits) < count).unwrap_or(63));
        let index = slices.index_at(tick);
        self.slice = slices.start_of(index)..slices.start_of(index.saturating_add(1));
        self.longest_in_slice = if self.is_in_whole_part { u64::MAX } else { 0 };
    }

    fn reach(&mut self, tick: u64) {
        if !self.slice.contains(&tick) {
            self.cover(tick);
        }
    }

    /// Thins the candidates if they have outgrown their room by this factor. It leaves an eighth free, to be seldom needed.
    pub fn thin_beyond(&mut self, factor: u64) {
        let room = self.allowance.saturating_sub(self.slices().1);
        let least = if factor > 1 { LEAST_THINNED } else { 0 };
        if self.keeper.cost > factor * room.max(self.keeper.thinned_cost).max(least) {
            let most_phases = if self.allowance > 0 { usize::MAX } else { 1 };
            self.keeper.thin(room - room / 8, self.folded.whole.records, most_phases, self.folded.slices.bits);
        }
    }

    /// Any piece, ordinary or not.
    #[cold]
    #[inline(never)]
    fn add_piece(&mut self, piece: Piece<'_>, mut beginning: Beginning, ids: &Numbering) -> Beginning {
        if self.folded.figures.span.is_none_or(|(first, _)| piece.call_start < first) {
            self.cover(piece.call_start);
        }
        self.reach(piece.end);
        self.folded.slices.add_piece(&piece);
        if piece.exit == Exit::Continued {
            let suspension = Suspension { tick: piece.end, suspended_at: self.records, resumed_at: self.records };
            beginning.details.get_or_insert_default().suspensions.push(suspension);
            self.folded.figures.leave(&piece, &mut beginning.in_tree, ids);
            return beginning;
        }
        self.add_to_groups(&piece, &beginning);
        let mut place = beginning.in_tree;
        let place_before = place;
        self.offer(&piece, beginning);
        self.folded.figures.leave(&piece, &mut place, ids);
        let phase = &self.folded.figures.phases[piece.phase];
        let earliest = self.slice.start.max(phase.first.start + 1);
        let too_long = self.least_to_keep(piece.phase);
        if too_long > 0 && self.slice.contains(&earliest) && self.folded.groupings[piece.phase].is_empty() {
            self.ordinary.expect(&piece, place_before, (earliest, too_long), &mut self.folded);
        }
        Beginning::default()
    }

    fn add_to_groups(&mut self, piece: &Piece<'_>, beginning: &Beginning) {
        let start_values = &beginning.details().start_values;
        let has_values = !piece.values.is_empty() || !start_values.is_empty();
        // The earlier calls become the group that has no value, and no later one is ordinary.
        if slot(&mut self.folded.groupings, piece.phase).is_empty() && has_values {
            self.add_ordinary_calls();
        }
        let earlier = &slot(&mut self.folded.figures.phases, piece.phase).calls;
        let times = (piece.duration(), piece.call_own);
        groups::add_call(&mut self.folded.groupings[piece.phase], earlier, times, start_values, piece.values);
    }

    /// A phase's next call is a candidate if it lasts so long: as one of its first few, as its longest, or as a long one.
    fn least_to_keep(&self, phase: usize) -> u64 {
        let durations = &self.folded.figures.phases[phase].calls.durations;
        match durations.count < self.keeper.first_few.max(1) {
            _ if self.is_in_whole_part => u64::MAX,
            true => 0,
            false => self.keeper.long_enough.min(durations.max.saturating_add(1)),
        }
    }

    /// Gives a call to the keeper if it is a candidate. It is not in its phase's figures yet.
    fn offer(&mut self, piece: &Piece<'_>, mut beginning: Beginning) {
        let Piece { lane, phase, call_start: start, call_own: own, .. } = *piece;
        let duration = piece.duration();
        let is_longest_in_slice = duration >= self.longest_in_slice && start >= self.slice.start;
        let is_candidate =
            is_longest_in_slice || duration >= self.least_to_keep(phase) || beginning.entered_at < self.kept_at;
        if !is_candidate || self.is_in_whole_part {
            return;
        }
        if is_longest_in_slice {
            self.longest_in_slice = duration.saturating_add(1);
        }
        if !piece.values.is_empty() {
            beginning.details.get_or_insert_default().stop_values = piece.values.to_vec();
        }
        self.kept_at = self.kept_at.max(beginning.entered_at);
        let (is_unfinished, left_at) = (piece.exit.is_unfinished(), self.records);
        let rank = self.folded.figures.phases[phase].calls.durations.count;
        self.keeper.add(KeptCall { lane, phase, start, duration, own, is_unfinished, rank, left_at, beginning });
        self.thin_beyond(2);
    }
}

impl Observer<Numbering> for Folding {
    type State = Beginning;

    #[inline(always)]
    fn nest(beginning: &mut Beginning, outer: Option<&Beginning>) {
        beginning.in_tree.nest_in(outer.map(|outer| &outer.in_tree));
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>, is_resumed: bool, beginning: &mut Beginning, ids: &Numbering) {
        self.folded.figures.enter(entry, is_resumed, &mut beginning.in_tree, ids);
        if !is_resumed {
            beginning.entered_at = self.records;
            if !entry.values.is_empty() {
                beginning.details.get_or_insert_default().start_values = entry.values.to_vec();
            }
        } else if let Some(suspension) = beginning.details.as_mut().and_then(|details| details.suspensions.last_mut())
            && suspension.resumed_at == suspension.suspended_at
        {
            suspension.resumed_at = self.records;
        }
        self.records += 1;
    }

    #[inline(always)]
    fn leave(&mut self, piece: &Piece<'_>, beginning: &mut Beginning, ids: &Numbering) {
        let may_be_ordinary = beginning.details.is_none()
            && beginning.entered_at >= self.kept_at
            && piece.end < self.slice.end
            && piece.duration() < self.longest_in_slice;
        if !(may_be_ordinary && self.ordinary.try_add(piece, beginning.in_tree, &mut self.folded)) {
            // Passing a copy lets the piece itself stay in registers on the ordinary path.
            *beginning = self.add_piece(Piece { ..*piece }, std::mem::take(beginning), ids);
        }
        self.records += 1;
    }

    fn sample(&mut self, lane: usize, counter: usize, tick: u64, value: f64, ids: &Numbering) {
        self.reach(tick);
        self.folded.slices.add_sample(lane, counter, tick, value);
        self.folded.figures.sample(lane, counter, tick, value, ids);
    }

    fn unmatched(&mut self, lane: usize, phase: Option<usize>, tick: u64, ids: &Numbering) {
        self.folded.figures.unmatched(lane, phase, tick, ids);
    }
}
