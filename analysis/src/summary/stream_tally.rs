//! What one stream's calls add up to, in ticks: from its records, or from its figures.

use std::collections::{BTreeMap, HashMap};

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::delay::CallDelays;
use ppamltracer_format::fold::{Figures, Times};

use super::distribution::Durations;
use super::parts::{Account, add_piece};
use super::sum::Sum;
use super::tree::StreamTree;
use crate::calls::{Entry, Exit, Observer, Piece, Values};
use crate::datum::Datum;
use crate::name::Name;
use crate::otf::definitions::{METRIC_SELF, METRIC_TOTAL};
use crate::table::{Tables, slot};

#[derive(Default)]
pub struct PhaseTally {
    pub account: Account,
    pub durations: Durations,
    /// How many of its calls the trace has one by one.
    pub kept: u64,
    pub first: First,
    pub location: Option<(Name, u32)>,
    /// The total and the self part of each.
    pub metrics: BTreeMap<Name, [Sum; 2]>,
}

/// The call that started first. Of several in one tick, it is the longest, which encloses the others.
#[derive(Clone, Copy)]
pub struct First {
    start: u64,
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

#[derive(Clone, Copy)]
pub struct CounterTally {
    pub samples: u64,
    pub numbers: u64,
    pub sum: Sum,
    pub min: f64,
    pub max: f64,
    /// Its time and stream, then its value.
    pub last: ((u64, u32), f64),
}

impl Default for CounterTally {
    fn default() -> Self {
        Self { samples: 0, numbers: 0, sum: Sum::default(), min: f64::NAN, max: f64::NAN, last: ((0, 0), f64::NAN) }
    }
}

impl CounterTally {
    /// Of one sample, which comes after all others.
    pub fn of_latest(value: f64) -> Self {
        Self { samples: 1, numbers: 1, sum: value.into(), min: value, max: value, last: ((u64::MAX, 0), value) }
    }

    pub fn absorb(&mut self, other: Self) {
        self.samples = self.samples.saturating_add(other.samples);
        self.numbers = self.numbers.saturating_add(other.numbers);
        self.sum += other.sum;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        if other.last.0 >= self.last.0 {
            self.last = other.last;
        }
    }
}

/// By the indexes of one stream.
#[derive(Default)]
pub struct StreamTally {
    pub stream: u32,
    pub phases: Vec<PhaseTally>,
    pub cells: Vec<Times>,
    /// Of the cells that have any.
    pub delays: HashMap<usize, CallDelays>,
    pub counters: Vec<CounterTally>,
    pub unmatched: HashMap<Option<usize>, u64>,
    /// By phase and key, for the keys that are a metric's growth.
    pub metrics: foldhash::HashMap<(usize, usize), f64>,
}

impl StreamTally {
    pub fn new(stream: u32) -> Self {
        Self { stream, ..Self::default() }
    }

    /// Notes that the calls so far came one by one.
    pub fn count_kept(&mut self) {
        self.phases.iter_mut().for_each(|phase| phase.kept = phase.durations.count());
    }

    /// Forgets all but that count.
    pub fn clear(&mut self) {
        let phases = self.phases.iter().map(|phase| PhaseTally { kept: phase.kept, ..PhaseTally::default() });
        *self = Self { phases: phases.collect(), ..Self::new(self.stream) };
    }

    #[cold]
    fn add_delays(&mut self, cell: usize, delays: &CallDelays, is_outermost: bool) {
        self.delays.entry(cell).or_default().absorb(delays, is_outermost);
    }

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

    /// Returns the self time of the phases that the selection leaves out.
    pub fn add_figures(&mut self, figures: &Figures, tables: &mut Tables<'_>) -> u64 {
        let mut left_out = 0u64;
        for (&(lane, id), &times) in &figures.cells {
            let Some(phase) = tables.chosen(id) else {
                left_out = left_out.saturating_add(times.own);
                continue;
            };
            let (delays, lane) = (figures.cell_delays.get(&(lane, id)), tables.index(Kind::Lane, lane));
            let cell = tables.cell(lane, phase);
            slot(&mut self.cells, cell).absorb(times);
            delays.inspect(|delays| self.add_delays(cell, delays, true));
        }
        for (&id, calls) in &figures.phases {
            if let Some(phase) = tables.chosen(id).map(|phase| slot(&mut self.phases, phase)) {
                phase.durations.folded.absorb(&calls.calls.durations);
                calls.first.into_iter().for_each(|(start, duration)| phase.first.offer(First { start, duration }));
            }
        }
        for (&id, counter) in &figures.counters {
            let (samples, it, last) =
                (counter.samples, counter.numbers, ((counter.last.0, self.stream), counter.last.1));
            let counter =
                CounterTally { samples, numbers: it.count, sum: it.sum.into(), min: it.min, max: it.max, last };
            slot(&mut self.counters, tables.index(Kind::Counter, id)).absorb(counter);
        }
        for (&id, &count) in &figures.unmatched {
            if let Some(phase) = if id == 0 { Some(None) } else { tables.chosen(id).map(Some) } {
                *self.unmatched.entry(phase).or_default() += count;
            }
        }
        left_out
    }
}

impl Observer for StreamTally {
    type State = ();

    #[inline(always)]
    fn leave(&mut self, piece: &Piece<'_>, (): &mut (), tables: &Tables<'_>) {
        if !piece.values.is_empty() {
            self.add_metrics(piece.values, piece.phase, piece.is_outermost, tables);
        }
        piece.delays.inspect(|delays| self.add_delays(piece.cell, delays, piece.is_outermost));
        let times = slot(&mut self.cells, piece.cell);
        let phase = slot(&mut self.phases, piece.phase);
        add_piece(times, piece, piece.is_outermost);
        if piece.exit != Exit::Continued {
            let duration = piece.end - piece.call_start;
            times.calls += 1;
            times.unfinished += u64::from(piece.exit.is_unfinished());
            phase.durations.add(duration);
            phase.first.offer(First { start: piece.call_start, duration });
        }
    }

    fn sample(&mut self, _: usize, counter: usize, tick: u64, value: f64, _: &Tables<'_>) {
        let (numbers, sum) = if value.is_nan() { (0, 0.0) } else { (1, value) };
        let last = ((tick, self.stream), value);
        slot(&mut self.counters, counter).absorb(CounterTally {
            samples: 1,
            numbers,
            sum: sum.into(),
            min: value,
            max: value,
            last,
        });
    }

    fn unmatched(&mut self, _: usize, phase: Option<usize>, _: u64, _: &Tables<'_>) {
        *self.unmatched.entry(phase).or_default() += 1;
    }
}

/// Apart, so that a tally without a tree does not ask about one for each call.
pub struct WithTree<'a>(pub &'a mut StreamTally, pub &'a mut StreamTree);

impl Observer for WithTree<'_> {
    type State = ();

    #[inline(always)]
    fn enter(&mut self, entry: &Entry<'_>, is_resumed: bool, (): &mut (), _: &Tables<'_>) {
        self.1.enter(entry, is_resumed);
    }

    #[inline(always)]
    fn leave(&mut self, piece: &Piece<'_>, (): &mut (), tables: &Tables<'_>) {
        self.0.leave(piece, &mut (), tables);
        self.1.leave(piece);
    }

    fn sample(&mut self, lane: usize, counter: usize, tick: u64, value: f64, tables: &Tables<'_>) {
        self.0.sample(lane, counter, tick, value, tables);
    }

    fn unmatched(&mut self, lane: usize, phase: Option<usize>, tick: u64, tables: &Tables<'_>) {
        self.0.unmatched(lane, phase, tick, tables);
    }
}
