//! What one stream's calls add up to, in ticks and by its indexes.

use std::collections::BTreeMap;

use crate::counter::CounterTally;
use crate::delays::StreamLoad;
use crate::histogram::Histogram;
use crate::memory::StreamMemory;
use crate::numbering::{Indexer, slot};
use crate::observer::{Entry, Exit, Observer, Piece};
use crate::sums::Sums;
use crate::tree::{CallTree, Place};

/// The least span that holds both.
pub fn hull(a: Option<(u64, u64)>, b: Option<(u64, u64)>) -> Option<(u64, u64)> {
    a.into_iter().chain(b).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)))
}

/// How many ticks two spans share.
pub fn overlap(a: Option<(u64, u64)>, b: Option<(u64, u64)>) -> u64 {
    a.zip(b).map_or(0, |(a, b)| a.1.min(b.1).saturating_sub(a.0.max(b.0)))
}

/// Some calls that have ended.
#[derive(Clone, Debug, Default)]
pub struct CallStats {
    pub durations: Histogram,
    pub own: u64,
}

impl CallStats {
    #[inline(always)]
    pub fn add(&mut self, duration: u64, own: u64) {
        self.durations.add(duration);
        self.own = self.own.wrapping_add(own);
    }

    pub fn absorb(&mut self, other: &Self) {
        self.durations.absorb(&other.durations);
        self.own = self.own.saturating_add(other.own);
    }
}

/// The call that started first. Of several in one tick, it is the longest, which encloses the others.
#[derive(Clone, Copy, Debug)]
pub struct First {
    pub start: u64,
    pub duration: u64,
}

impl Default for First {
    fn default() -> Self {
        Self { start: u64::MAX, duration: 0 }
    }
}

impl First {
    #[inline(always)]
    pub fn offer(&mut self, call: Self) {
        if call.start <= self.start && (call.start < self.start || call.duration > self.duration) {
            *self = call;
        }
    }
}

#[derive(Clone, Debug, Default)]
pub struct PhaseFigures {
    pub calls: CallStats,
    pub first: First,
}

/// One phase on one lane.
#[derive(Clone, Debug, Default)]
pub struct Cell {
    pub lane: usize,
    pub phase: usize,
    pub sums: Sums,
}

#[derive(Clone, Debug, Default)]
pub struct Figures {
    /// The first tick and the last. This and the next two are the walker's to give.
    pub span: Option<(u64, u64)>,
    pub load: StreamLoad,
    pub memory: StreamMemory,
    pub phases: Vec<PhaseFigures>,
    /// A cell without calls says nothing, not even of its lane and its phase.
    pub cells: Vec<Cell>,
    pub tree: Option<CallTree>,
    pub counters: Vec<CounterTally>,
    /// Stops that ended nothing, by their phase if that is known.
    pub unmatched: BTreeMap<Option<usize>, u64>,
}

impl<T: Indexer> Observer<T> for Figures {
    type State = Place;

    #[inline(always)]
    fn nest(place: &mut Place, outer: Option<&Place>) {
        place.nest_in(outer);
    }

    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>, is_resumed: bool, place: &mut Place, _: &T) {
        if let Some(tree) = &mut self.tree {
            tree.enter(entry, is_resumed, place);
        }
    }

    #[inline(always)]
    fn leave(&mut self, piece: &Piece<'_>, place: &mut Place, _: &T) {
        if let Some(tree) = &mut self.tree {
            tree.leave(piece, place);
        }
        let cell = slot(&mut self.cells, piece.cell);
        cell.lane = piece.lane;
        cell.phase = piece.phase;
        cell.sums.add_piece(piece, piece.is_outermost);
        if piece.exit != Exit::Continued {
            cell.sums.times.calls += 1;
            cell.sums.times.unfinished += u64::from(piece.exit.is_unfinished());
            let phase = slot(&mut self.phases, piece.phase);
            phase.calls.add(piece.duration(), piece.call_own);
            phase.first.offer(First { start: piece.call_start, duration: piece.duration() });
        }
    }

    fn sample(&mut self, _: usize, counter: usize, tick: u64, value: f64, _: &T) {
        slot(&mut self.counters, counter).absorb(CounterTally::of(tick, value));
    }

    fn unmatched(&mut self, _: usize, phase: Option<usize>, _: u64, _: &T) {
        *self.unmatched.entry(phase).or_default() += 1;
    }
}
