//! Reads the figures of format 2: a file with a folder's state, and for a killed stream the changes in its side file's log.
//!
//! Both are by the trace's ids. A change has the same layout as a state, and is added to it.

use std::collections::BTreeMap;

use ppamltracer_format::datum::Datum;
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::wire::{self, Wire, take_ascending};

use super::call::{Beginning, Details, KeptCall, Suspension};
use super::file::{Stored, take_buckets};
use super::folded::{Folded, WholePart};
use super::folder::CallFolder;
use super::folding::Folding;
use super::groups::StatsByValue;
use super::keeper::Keeper;
use super::slices::{NumberStats, PhaseSlice, Slice};
use crate::counter::CounterTally;
use crate::delays::{CallDelays, Delays, StreamLoad};
use crate::figures::{CallStats, Cell, First, hull};
use crate::numbering::{Indexer, Numbering, slot};
use crate::sums::{Sums, Times};
use crate::walker::{EndedTotals, Frame, Lane, PhaseOnLane};

type Input<'a, 'b> = &'a mut &'b [u8];

/// `allowance` is for the calls that a killed stream keeps. `None` if the file is damaged, or of another format.
pub fn read(mut file: &[u8], mut log: &[u8], trace_id: u64, allowance: u64) -> Option<Stored> {
    let mut state = State::default();
    state.add(&mut wire::take_body(&mut file, wire::FORMAT_2_MAGIC, trace_id)?)?;
    while let Some(change) = wire::take_body(&mut log, wire::FORMAT_2_MAGIC, trace_id) {
        if u64::take(&mut { change }) == Some(state.position) && !state.has_ended {
            state.add(&mut { change })?;
        }
    }
    state.into_stored(allowance)
}

#[derive(Default)]
struct State {
    folded: Option<Folded>,
    ids: Numbering,
    cells: BTreeMap<(usize, usize), Sums>,
    keeper: Keeper,
    lanes: Vec<Lane<Beginning>>,
    position: u64,
    has_ended: bool,
    is_batch: bool,
    /// Format 2 counts places in bytes of text.
    records: u64,
    tick: u64,
    lane: u32,
}

fn each(input: Input, mut take: impl FnMut(Input) -> Option<()>) -> Option<()> {
    (0..u64::take(input)?).try_for_each(|_| take(input))
}

fn list<T>(input: Input, mut take: impl FnMut(Input) -> Option<T>) -> Option<Vec<T>> {
    (0..u64::take(input)?).map(|_| take(input)).collect()
}

fn numbers<const N: usize>(input: Input) -> Option<[u64; N]> {
    (0..N).map(|_| u64::take(input)).collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn group(input: Input) -> Option<CallStats> {
    let mut durations = take_buckets(input)?;
    durations.sum = u64::take(input)?.into();
    (durations.min, durations.max) = <Option<_> as Wire>::take(input)?.unwrap_or((u64::MAX, 0));
    Some(CallStats { durations, own: Wire::take(input)? })
}

/// The inner `None` is for a call that has no value under the key.
fn value(input: Input) -> Option<Option<Datum>> {
    if input.first() == Some(&0) { input.split_off_first().map(|_| None) } else { Datum::take(input).map(Some) }
}

fn delays(input: Input) -> Option<CallDelays> {
    let mut take = || {
        let [waited, scattered, queued, maybe_queued, paused, stalled, unknown] = numbers(input)?;
        Some(Delays { waited, scattered, queued, maybe_queued, paused, stalled, unknown, ..Delays::default() })
    };
    Some(CallDelays { total: take()?, own: take()? })
}

/// Some numbers, their self time, and their time within others of their phase.
type OldSlice = (NumberStats, (u64, u64));

impl State {
    fn index(&mut self, kind: Kind, input: Input) -> Option<usize> {
        Some(self.ids.index(kind, u32::take(input)?))
    }

    fn add(&mut self, input: Input) -> Option<()> {
        let mut folded = self.folded.take().unwrap_or_else(|| Folded::new(0));
        let [_, position, len, records, until] = numbers(input)?;
        self.position = position;
        folded.whole = WholePart { len, records, until };
        (self.has_ended, self.is_batch) = Wire::take(input)?;
        self.add_figures(&mut folded, input)?;
        (self.records, self.tick) = Wire::take(input)?;
        self.lane = Wire::take(input)?;
        (self.keeper.long_enough, self.keeper.first_few) = Wire::take(input)?;
        for call in list(input, |input| self.call(input))? {
            self.keeper.add(call);
        }
        self.folded = Some(folded);
        each(input, |input| self.add_lane(input))
    }

    fn add_figures(&mut self, folded: &mut Folded, input: Input) -> Option<()> {
        folded.figures.span = hull(folded.figures.span, Wire::take(input)?);
        let bits = u32::take(input).filter(|&bits| bits < u64::BITS)?;
        folded.slices.widen_to(bits);
        let more_bits = folded.slices.bits - bits;
        (folded.slices.factor, folded.slices.offset) = <Option<_> as Wire>::take(input)?.unwrap_or((1, 0));
        folded.slices.has_times = false;
        each(input, |input| self.add_phase(folded, more_bits, input))?;
        each(input, |input| {
            let cell = (self.index(Kind::Lane, input)?, self.index(Kind::Phase, input)?);
            Times::take(input).map(|times| self.cells.entry(cell).or_default().times.absorb(times))
        })?;
        let figures = &mut folded.figures;
        let tree = &mut figures.tree.as_mut()?.tree;
        each(input, |input| {
            let (_, parent) = Some(<(usize, usize)>::take(input)?).filter(|node| node.1 < tree.nodes.len())?;
            let node = tree.child(parent, self.index(Kind::Phase, input)?);
            Times::take(input).map(|times| tree.nodes[node].sum.times.absorb(times))
        })?;
        tree.is_pruned |= bool::take(input)?;
        each(input, |input| {
            let counter = self.index(Kind::Counter, input)?;
            let (samples, (NumberStats { count, sum, min, max }, _)) = <(u64, OldSlice)>::take(input)?;
            let (last_tick, last) = Wire::take(input)?;
            *slot(&mut figures.counters, counter) =
                CounterTally { samples, numbers: count, sum: sum.into(), min, max, last_tick, last };
            each(input, |input| {
                let series = folded.slices.counters.entry((counter, self.index(Kind::Lane, input)?)).or_default();
                for (index, (samples, _)) in take_ascending::<OldSlice>(input)? {
                    series.at(index >> more_bits).finite.absorb(samples);
                }
                Some(())
            })
        })?;
        for (id, count) in Vec::<(u32, u64)>::take(input)? {
            let sum = figures.unmatched.entry((id != 0).then(|| self.ids.index(Kind::Phase, id))).or_default();
            *sum = sum.saturating_add(count);
        }
        each(input, |input| {
            let cell = (self.index(Kind::Lane, input)?, self.index(Kind::Phase, input)?);
            delays(input).map(|delays| self.cells.entry(cell).or_default().add_delays(&delays, true))
        })?;
        each(input, |input| {
            let node = tree.nodes.get_mut(usize::take(input)?)?;
            delays(input).map(|delays| node.sum.add_delays(&delays, true))
        })?;
        let load = StreamLoad::take(input)?;
        figures.load.usage = figures.load.usage.max(load.usage);
        figures.load.scattered = figures.load.scattered.saturating_add(load.scattered);
        Some(())
    }

    fn add_phase(&mut self, folded: &mut Folded, more_bits: u32, input: Input) -> Option<()> {
        let (index, calls) = (self.index(Kind::Phase, input)?, group(input)?);
        let phase = slot(&mut folded.figures.phases, index);
        if let Some((start, duration)) = Wire::take(input)? {
            phase.first.offer(First { start, duration });
        }
        for (slice, (started, (own, _))) in take_ascending::<OldSlice>(input)? {
            let series = slot(&mut folded.slices.phases, index);
            series.at(slice >> more_bits).absorb(&PhaseSlice { started, own, ..PhaseSlice::default() });
        }
        let added = list(input, |input| {
            let key = self.index(Kind::Key, input)?;
            let has_groups = bool::take(input)?;
            let groups = if has_groups { Some(list(input, |it| Some((value(it)?, group(it)?)))?) } else { None };
            Some(StatsByValue { key, groups })
        })?;
        let groupings = slot(&mut folded.groupings, index);
        for more in &added {
            if groupings.iter().all(|grouping| grouping.key != more.key) {
                groupings.push(StatsByValue::absent_from(more.key, &phase.calls));
            }
        }
        for grouping in groupings {
            let absent = StatsByValue::absent_from(grouping.key, &calls);
            let more = added.iter().find(|more| more.key == grouping.key).unwrap_or(&absent);
            grouping.groups.take_if(|_| more.groups.is_none());
            for (value, calls) in more.groups.iter().flatten() {
                if let Some(group) = grouping.group(value.as_ref()) {
                    group.absorb(calls);
                }
            }
        }
        phase.calls.absorb(&calls);
        Some(())
    }

    fn call(&mut self, input: Input) -> Option<KeptCall> {
        let lane_id = u32::take(input)?;
        // An open call has no lane yet.
        let lane = if lane_id == 0 { 0 } else { self.ids.index(Kind::Lane, lane_id) };
        let phase = self.index(Kind::Phase, input)?;
        let [start, duration, own, is_unfinished, entered_at, extent, _, rank] = numbers(input)?;
        let mut values = || list(input, |input| Some((self.index(Kind::Key, input)?, Datum::take(input)?)));
        let (start_values, stop_values) = (values()?, values()?);
        let details = Details { start_values, stop_values, suspensions: Vec::<Suspension>::take(input)? };
        let beginning = Beginning { entered_at, details: Some(Box::new(details)), ..Beginning::default() };
        let (left_at, is_unfinished) = (entered_at.checked_add(extent)?, is_unfinished != 0);
        Some(KeptCall { lane, phase, start, duration, own, is_unfinished, rank, left_at, beginning })
    }

    fn frame(&mut self, input: Input) -> Option<Frame<Beginning>> {
        let site = PhaseOnLane { phase: self.index(Kind::Phase, input)? as u32, ..PhaseOnLane::default() };
        let [start, entered_at, own, pieces] = numbers(input)?;
        let ended_before = EndedTotals { own, pieces, children: 0 };
        if bool::take(input)? {
            return Some(Frame { start, ended_before, ..frame_of(self.call(input)?) });
        }
        let state = Beginning { entered_at, ..Beginning::default() };
        Some(Frame { site, start, call_start: start, call_own: 0, stated_own: None, ended_before, state })
    }

    fn add_lane(&mut self, input: Input) -> Option<()> {
        let (index, unchanged) = (self.index(Kind::Lane, input)?, usize::take(input)?);
        let frames = list(input, |input| self.frame(input))?;
        let suspended = list(input, |input| self.call(input).map(frame_of))?;
        let [own, pieces, _] = numbers(input)?;
        let lane = slot(&mut self.lanes, index);
        lane.frames.truncate(unchanged);
        lane.frames.extend(frames);
        lane.suspended = suspended.into();
        lane.ended = EndedTotals { own, pieces, children: 0 };
        lane.delays.calls = list(input, |input| Some((usize::take(input)?, delays(input)?)))?;
        Some(())
    }

    fn into_stored(mut self, allowance: u64) -> Option<Stored> {
        // Format 2 counts a call in its cell as it starts, and a walker will count it as it ends.
        for (index, lane) in self.lanes.iter().enumerate() {
            for frame in lane.frames.iter().chain(&lane.suspended) {
                let times = &mut self.cells.get_mut(&(index, frame.site.phase as usize))?.times;
                times.calls = times.calls.checked_sub(1)?;
            }
        }
        let mut folded = self.folded?;
        folded.figures.cells = self.cells.into_iter().map(|((lane, phase), sums)| Cell { lane, phase, sums }).collect();
        folded.ids = self.ids.ids;
        if !folded.is_sound() {
            return None;
        }
        if self.has_ended {
            return Some(Stored::Ended(Box::new(folded)));
        }
        let folding = Folding::new(folded, self.keeper, allowance, self.records);
        let mut folder = CallFolder::resume(folding, self.lanes, self.tick, self.is_batch)?;
        if !self.is_batch {
            folder.turn_to(self.lane);
        }
        Some(Stored::Running(Box::new(folder), self.position))
    }
}

fn frame_of(call: KeptCall) -> Frame<Beginning> {
    Frame {
        site: PhaseOnLane { phase: call.phase as u32, ..PhaseOnLane::default() },
        start: call.start,
        call_start: call.start,
        call_own: call.own,
        stated_own: None,
        ended_before: EndedTotals::default(),
        state: call.beginning,
    }
}
