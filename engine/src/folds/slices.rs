//! A folded stream's figures for each slice of time. They give the page its charts, and a stretch of time its figures.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::counter::CounterTally;
use crate::numbering::slot;
use crate::observer::{Exit, Piece};

/// Some finite numbers.
#[derive(Clone, Copy, Debug)]
pub struct NumberStats {
    pub count: u64,
    pub sum: f64,
    pub min: f64,
    pub max: f64,
}

impl Default for NumberStats {
    fn default() -> Self {
        Self { count: 0, sum: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY }
    }
}

impl NumberStats {
    #[inline(always)]
    pub fn of(value: f64) -> Self {
        Self { count: 1, sum: value, min: value, max: value }
    }

    #[inline(always)]
    pub fn absorb(&mut self, other: Self) {
        self.count = self.count.wrapping_add(other.count);
        self.sum += other.sum;
        // The methods of these names take three more instructions each, to deal with NaN.
        self.min = if other.min < self.min { other.min } else { self.min };
        self.max = if other.max > self.max { other.max } else { self.max };
    }
}

pub trait Slice: Copy + Default {
    /// Adds the slice that comes next.
    fn absorb(&mut self, later: &Self);
}

/// One phase in one slice.
#[derive(Clone, Copy, Debug, Default)]
pub struct PhaseSlice {
    /// The durations of the calls that started in it.
    pub started: NumberStats,
    /// How many calls started earlier, and last into it.
    pub carried_in: u64,
    /// The time that falls within it. The self time is right only once the calls that were open then have ended.
    pub total: u64,
    pub own: u64,
}

impl Slice for PhaseSlice {
    fn absorb(&mut self, later: &Self) {
        self.started.absorb(later.started);
        self.total = self.total.wrapping_add(later.total);
        self.own = self.own.wrapping_add(later.own);
    }
}

/// One counter on one lane, in one slice.
#[derive(Clone, Copy, Debug, Default)]
pub struct CounterSlice {
    pub all: CounterTally,
    pub finite: NumberStats,
}

impl Slice for CounterSlice {
    fn absorb(&mut self, later: &Self) {
        self.all.absorb(later.all);
        self.finite.absorb(later.finite);
    }
}

/// The slices in which something has happened, by their indexes in ascending order.
#[derive(Clone, Debug, Default)]
pub struct Series<S>(pub Vec<(u64, S)>);

impl<S: Slice> Series<S> {
    pub(super) fn at(&mut self, index: u64) -> &mut S {
        let latest = self.0.len().checked_sub(1).filter(|&last| self.0[last].0 == index);
        let found = latest.map_or_else(|| self.0.binary_search_by_key(&index, |slice| slice.0), Ok);
        let place = found.unwrap_or_else(|place| {
            self.0.insert(place, (index, S::default()));
            place
        });
        &mut self.0[place].1
    }

    /// The slices of these indexes as one.
    pub fn joined(&self, indexes: Range<u64>) -> S {
        let mut joined = S::default();
        for (index, slice) in self.0.iter().filter(|slice| indexes.contains(&slice.0)) {
            Self::add(&mut joined, slice, *index == indexes.start);
        }
        joined
    }

    fn add(sum: &mut S, slice: &S, is_first: bool) {
        if is_first { *sum = *slice } else { sum.absorb(slice) }
    }

    fn widen(&mut self, bits: u32) {
        for (index, slice) in std::mem::take(&mut self.0) {
            Self::add(self.at(index >> bits), &slice, index >> bits << bits == index);
        }
    }
}

#[derive(Clone, Debug)]
pub struct Slices {
    /// A slice has two to the power of this many ticks, and starts at a multiple of that.
    pub bits: u32,
    /// After a merge, indexes still count the first ticks. This factor and then this offset convert those.
    pub factor: u64,
    pub offset: u64,
    /// Format 2 has only the calls that started in each slice, and their self time.
    pub has_times: bool,
    pub phases: Vec<Series<PhaseSlice>>,
    /// By counter and lane.
    pub counters: BTreeMap<(usize, usize), Series<CounterSlice>>,
}

impl Slices {
    pub(super) fn new(bits: u32) -> Self {
        Self { bits, factor: 1, offset: 0, has_times: true, phases: Vec::new(), counters: BTreeMap::new() }
    }

    /// In ticks.
    pub fn width(&self) -> u64 {
        self.factor.saturating_mul(1 << self.bits).max(1)
    }

    /// The first tick of a slice.
    pub fn start_of(&self, index: u64) -> u64 {
        index.saturating_mul(self.width()).saturating_add(self.offset)
    }

    /// The slice that has this tick.
    pub fn index_at(&self, tick: u64) -> u64 {
        tick.saturating_sub(self.offset) / self.width()
    }

    pub(super) fn widen_to(&mut self, bits: u32) {
        if let Some(more_bits @ 1..) = bits.checked_sub(self.bits) {
            self.bits = bits;
            self.phases.iter_mut().for_each(|series| series.widen(more_bits));
            self.counters.values_mut().for_each(|series| series.widen(more_bits));
        }
    }

    pub(super) fn of_phase(&mut self, phase: usize, index: u64) -> &mut PhaseSlice {
        slot(&mut self.phases, phase).at(index)
    }

    /// All of a call's time counts as its phase's own, and the calls inside it take theirs away as they end.
    pub(super) fn add_time(&mut self, index: u64, ticks: u64, phase: usize, caller: Option<usize>, is_outermost: bool) {
        if let Some(caller) = caller {
            let around = self.of_phase(caller, index);
            around.own = around.own.wrapping_sub(ticks);
        }
        let total = if is_outermost { ticks } else { 0 };
        self.of_phase(phase, index).absorb(&PhaseSlice { total, own: ticks, ..PhaseSlice::default() });
    }

    pub(super) fn add_piece(&mut self, piece: &Piece<'_>) {
        let mut start = piece.start;
        while start < piece.end {
            let index = start >> self.bits;
            let ticks = piece.end.min(self.start_of(index + 1)) - start;
            self.add_time(index, ticks, piece.phase, piece.caller, piece.is_outermost);
            start += ticks;
        }
        if piece.exit != Exit::Continued {
            let first = piece.call_start >> self.bits;
            self.of_phase(piece.phase, first).started.absorb(NumberStats::of(piece.duration() as f64));
            for index in first + 1..=piece.end.saturating_sub(1) >> self.bits {
                self.of_phase(piece.phase, index).carried_in += 1;
            }
        }
    }

    pub(super) fn add_sample(&mut self, lane: usize, counter: usize, tick: u64, value: f64) {
        let finite = if value.is_finite() { NumberStats::of(value) } else { NumberStats::default() };
        let slice = CounterSlice { all: CounterTally::of(tick, value), finite };
        self.counters.entry((counter, lane)).or_default().at(tick >> self.bits).absorb(&slice);
    }
}
