//! The body of `BASE.N.figures`. `ppamltracer_format::wire` has its frame, and how numbers, lists and options are written.
//!
//! Here `[x]` is a list, `x?` an option, and `{x}` a list whose items each start with their key's distance from the last.
//! Times are ticks. A lane, phase, key or counter is an index into its list of ids. A *place* is a record's rank among the
//! stream's enters and leaves.
//!
//! ```text
//! body      = ids, whole, figures, slices, [[grouping]] by phase, running?, [lane, batches] if there are any
//! ids       = five of [id], in the order of `Kind::ALL`
//! whole     = its length in the events file, its records, its last tick
//! figures   = (first tick, last tick)?, (CPU ns, peak bytes?)?, scattered waits, memory, [phase], [cell], tree, [counter], [unmatched]
//! memory    = [tick, phase?, the peak before, the peak after, faults per second], (start, phase)? of the last unfinished call
//! phase     = group, the first call's start, its duration
//! group     = {count} by bucket, the durations' sum, the least, the greatest, self time
//! cell      = lane, phase, sums
//! sums      = calls, unfinished, total, self, outermost pieces, nested pieces, child pieces, (delays, delays in self time)?
//! delays    = waited, scattered, queued, maybe queued, paused, stalled, unknown, hooks, children
//! tree      = is pruned, [parent, phase, sums] from node 1
//! counter   = samples, those that are numbers, sum, its rounding error, least, greatest, last tick, last value
//! unmatched = phase?, count
//! slices    = bits, factor, offset, has times, [{numbers, carried in, total, self}] by phase, [counter, lane, {counter, numbers}]
//! numbers   = count, sum, least, greatest
//! grouping  = key, [value?, group]?
//! batches   = (first tick, last tick)?, overlap
//!
//! running   = the side file's position that it covers, is a batch, tick, lane's id, allowance, records, keeper, [lane]
//! keeper    = [kept], long enough, first few, cost, cost after thinning
//! kept      = lane, phase, start, duration, self, is unfinished, rank, the leave's place, beginning
//! beginning = the enter's place, ([key, value] at the start, the same at the stop, [tick, two places] for each suspension)?,
//!             whether the tree has yet to count it
//! lane      = [frame] that are open, [frame] that are suspended, ended, [depth, delays, delays in self time]
//! frame     = phase, its piece's start, its own start, earlier pieces' self time, ended, beginning
//! ended     = self time, pieces, child pieces
//! ```

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::stored_as;
use ppamltracer_format::wire::{self, Wire, put_ascending, take_ascending};

use super::call::{Beginning, Details, KeptCall, Suspension};
use super::folded::{BatchTimes, Folded, WholePart};
use super::folder::CallFolder;
use super::folding::Folding;
use super::groups::StatsByValue;
use super::keeper::Keeper;
use super::slices::{CounterSlice, NumberStats, PhaseSlice, Series, Slices};
use crate::counter::{CounterTally, Sum};
use crate::delays::{CallDelays, Delays, OpenDelays, StreamLoad};
use crate::figures::{CallStats, Cell, First, PhaseFigures};
use crate::histogram::{Histogram, bucket_of};
use crate::memory::{PlacedRise, StreamMemory};
use crate::sums::{Sums, Times};
use crate::tree::Place;
use crate::walker::{EndedTotals, Frame, Lane, PhaseOnLane};

stored_as!(WholePart: len, records, until);
stored_as!(BatchTimes: span, overlap);
stored_as!(StreamLoad: usage, scattered);
stored_as!(StreamMemory: rises, last_unfinished);
stored_as!(PlacedRise: tick, phase, rise);
stored_as!(PhaseFigures: calls, first);
stored_as!(CallStats: durations, own);
stored_as!(First: start, duration);
stored_as!(Cell: lane, phase, sums);
stored_as!(Sums: times, delays);
stored_as!(Times: calls, unfinished, total, own, outermost, nested, children);
stored_as!(CallDelays: total, own);
stored_as!(Delays: waited, scattered, queued, maybe_queued, paused, stalled, unknown, hooks, children);
stored_as!(CounterTally: samples, numbers, sum, min, max, last_tick, last);
stored_as!(Sum: rounded, dropped);
stored_as!(Slices: bits, factor, offset, has_times, phases, counters);
stored_as!(PhaseSlice: started, carried_in, total, own);
stored_as!(CounterSlice: all, finite);
stored_as!(NumberStats: count, sum, min, max);
stored_as!(StatsByValue: key, groups);
stored_as!(Keeper: calls, long_enough, first_few, cost, thinned_cost);
stored_as!(KeptCall: lane, phase, start, duration, own, is_unfinished, rank, left_at, beginning);
stored_as!(Beginning: entered_at, details, in_tree);
stored_as!(Place: is_to_count; parent, node);
stored_as!(Details: start_values, stop_values, suspensions);
stored_as!(Suspension: tick, suspended_at, resumed_at);
stored_as!(Lane<Beginning>: frames, suspended, ended, delays; sites);
stored_as!(Frame<Beginning>: site, start, call_start, call_own, ended_before, state; stated_own);
stored_as!(PhaseOnLane: phase; id, cell);
stored_as!(EndedTotals: own, pieces, children);
stored_as!(OpenDelays: calls);

impl<S: Wire> Wire for Series<S> {
    fn put(&self, out: &mut Vec<u8>) {
        put_ascending(self.0.iter().map(|(index, slice)| (*index, slice)), out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        take_ascending(input).map(Self)
    }
}

/// A histogram that has only its buckets so far.
pub(super) fn take_buckets(input: &mut &[u8]) -> Option<Histogram> {
    let mut histogram = Histogram::default();
    for (bucket, count) in take_ascending(input)? {
        histogram.add_to_bucket(usize::try_from(bucket).ok().filter(|&it| it <= bucket_of(u64::MAX))?, count);
    }
    Some(histogram)
}

impl Wire for Histogram {
    fn put(&self, out: &mut Vec<u8>) {
        put_ascending(self.buckets(), out);
        for number in [self.sum.try_into().unwrap_or(u64::MAX), self.min, self.max] {
            number.put(out);
        }
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let mut histogram = take_buckets(input)?;
        histogram.sum = u64::take(input)?.into();
        (histogram.min, histogram.max) = Wire::take(input)?;
        (histogram.count == 0 || histogram.min <= histogram.max).then_some(histogram)
    }
}

impl Folded {
    fn put(&self, ids: &[Vec<u32>; Kind::ALL.len()], out: &mut Vec<u8>) {
        let figures = &self.figures;
        ids.iter().for_each(|ids| ids.put(out));
        self.whole.put(out);
        (figures.span, figures.load).put(out);
        figures.memory.put(out);
        figures.phases.put(out);
        let cells = || figures.cells.iter().filter(|cell| cell.sums != Sums::default());
        cells().count().put(out);
        cells().for_each(|cell| cell.put(out));
        let nodes = figures.tree.as_ref().map_or(&[][..], |it| &it.tree.nodes[1..]);
        (figures.tree.as_ref().is_some_and(|it| it.tree.is_pruned), nodes.len()).put(out);
        for node in nodes {
            (node.parent, node.phase).put(out);
            node.sum.put(out);
        }
        figures.counters.put(out);
        figures.unmatched.put(out);
        self.slices.put(out);
        self.groupings.put(out);
    }

    fn take(input: &mut &[u8]) -> Option<Self> {
        let mut folded = Self::new(0);
        for ids in &mut folded.ids {
            *ids = Wire::take(input)?;
        }
        folded.whole = Wire::take(input)?;
        let figures = &mut folded.figures;
        (figures.span, figures.load) = Wire::take(input)?;
        figures.memory = Wire::take(input)?;
        figures.phases = Wire::take(input)?;
        figures.cells = Wire::take(input)?;
        let tree = &mut figures.tree.as_mut()?.tree;
        tree.is_pruned = Wire::take(input)?;
        for _ in 0..usize::take(input)? {
            let (parent, phase) = Some(<(usize, usize)>::take(input)?).filter(|node| node.0 < tree.nodes.len())?;
            let node = tree.child(parent, phase);
            tree.nodes[node].sum = Wire::take(input)?;
        }
        figures.counters = Wire::take(input)?;
        figures.unmatched = Wire::take(input)?;
        folded.slices = Wire::take(input)?;
        folded.groupings = Wire::take(input)?;
        folded.is_sound().then_some(folded)
    }

    /// The figures file of a stream that has ended.
    pub fn encode(&self, trace_id: u64) -> Vec<u8> {
        wire::framed(trace_id, |out| {
            self.put(&self.ids, out);
            false.put(out);
            self.put_batch_times(out);
        })
    }

    fn put_batch_times(&self, out: &mut Vec<u8>) {
        if !self.batch_times.is_empty() {
            self.batch_times.put(out);
        }
    }

    fn take_batch_times(&mut self, input: &mut &[u8]) -> Option<()> {
        if !input.is_empty() {
            self.batch_times = Wire::take(input)?;
        }
        self.batch_times.keys().all(|&lane| lane < self.ids[Kind::Lane as usize].len()).then_some(())
    }
}

impl CallFolder {
    /// Its figures file. It has read the side file's data up to `position`.
    pub fn encode(&mut self, trace_id: u64, position: u64) -> Vec<u8> {
        self.settle();
        let (walker, folding) = (&self.walker, &self.walker.observer);
        wire::framed(trace_id, |out| {
            folding.folded.put(&walker.tables.ids, out);
            (true, position).put(out);
            self.is_batch.put(out);
            (walker.tick, walker.lane_id).put(out);
            (folding.allowance, folding.records).put(out);
            folding.keeper.put(out);
            walker.lanes().count().put(out);
            walker.lanes().for_each(|lane| lane.put(out));
            folding.folded.put_batch_times(out);
        })
    }
}

/// What a figures file holds.
pub enum Stored {
    Ended(Box<Folded>),
    /// With the position up to which it has read the side file's data.
    Running(Box<CallFolder>, u64),
}

impl Stored {
    /// `None` if it is damaged, another trace's, or of another format.
    pub fn decode(mut file: &[u8], trace_id: u64) -> Option<Self> {
        let input = &mut wire::take_body(&mut file, wire::MAGIC, trace_id)?;
        let mut folded = Folded::take(input)?;
        let Some(position) = Wire::take(input)? else {
            folded.take_batch_times(input)?;
            return Some(Self::Ended(Box::new(folded)));
        };
        let is_batch = Wire::take(input)?;
        let (tick, lane) = Wire::take(input)?;
        let (allowance, records) = Wire::take(input)?;
        let (keeper, lanes) = Wire::take(input)?;
        folded.take_batch_times(input)?;
        let mut folder = CallFolder::resume(Folding::new(folded, keeper, allowance, records), lanes, tick, is_batch)?;
        if !is_batch {
            folder.turn_to(lane);
        }
        Some(Self::Running(Box::new(folder), position))
    }

    /// `None` unless its stream has ended.
    pub fn ended(self) -> Option<Folded> {
        if let Self::Ended(folded) = self { Some(*folded) } else { None }
    }
}
