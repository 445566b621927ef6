//! The sink that stores words. This is the hot path: read the clock, store a word, and publish it with one more store.

use std::collections::BTreeMap;

use ppamltracer_format::datum::Datum;
use ppamltracer_format::delay::{Cause, Comment, Delay};
use ppamltracer_format::encode::{MarkerKey, Out};
use ppamltracer_format::words::{self, Reader, TOO_LONG_GAP};

use super::buffer::Buffer;
use super::delays::{DelayWatch, Noticed};
use super::drain::Drain;
use super::interface::{Record, Sink};
use crate::base::{Error, ErrorKind, Id, Result, Values};
use crate::sys::{self, ThreadClock};
use crate::time::{PeakMeter, StreamClock, UsageMeter};

/// Writes one stream's records. What each event touches comes first, here and in its parts, where instructions are shortest.
#[repr(C)]
pub struct EventWriter {
    position: Position,
    /// An event that comes so many ticks after the last needs [`EventWriter::catch_up`].
    long_gap: u64,
    buffer: Buffer,
    pub clock: StreamClock,
    delays: DelayWatch,
    drain: Drain,
    /// Once a drain has failed, the buffer stays full and every later event is lost. Resuming
    /// would pair stops with the wrong starts.
    failure: Option<Error>,
    first_lane: Id,
    pub stream: u32,
}

/// The time and the lane that the words have reached.
#[derive(Clone, Copy)]
struct Position {
    tick: u64,
    lane: Id,
}

impl Position {
    /// The time never goes back.
    fn move_to(&mut self, tick: u64, lane: Id, out: &mut impl Out) {
        match tick.saturating_sub(self.tick) {
            0 if lane == self.lane => {}
            gap @ ..TOO_LONG_GAP => words::move_on(gap, lane.0, out),
            _ => words::jump(tick, lane.0, out),
        }
        *self = Self { tick: tick.max(self.tick), lane };
    }
}

/// `gap` is 0 for all but an enter or a leave without values.
#[inline(always)]
fn put_record(gap: u64, record: Record, values: impl Values, out: &mut impl Out) {
    for value in values.checked().as_slice() {
        words::value(value.key.id.0, value.data, out);
    }
    if let Record::Suspend(_) | Record::Resume(_) = record {
        words::value(MarkerKey::Continued as u32, Datum::Int(1), out);
    }
    match record {
        Record::Enter(phase) | Record::Resume(phase) => words::enter(gap, phase.0, out),
        Record::Leave(phase) | Record::Suspend(phase) => words::leave(gap, phase.0, out),
        Record::Sample(counter, value) => words::sample(counter.0, value, out),
        Record::Unmatched(phase) => {
            words::value(MarkerKey::Unmatched as u32, Datum::Int(phase.unwrap_or_default().0.into()), out);
            words::no_op(out);
        }
        Record::Hooks(ticks) => words::comment(Comment::Delay(Delay::whole(Cause::Hooks, ticks)), out),
    }
}

impl Sink for EventWriter {
    #[inline(always)]
    fn try_now(&mut self) -> Option<u64> {
        let tick = self.clock.try_now();
        tick.filter(|&tick| self.is_soon(tick)).or_else(|| self.catch_up(tick))
    }

    #[inline(always)]
    fn try_put(&mut self, lane: Option<Id>, tick: u64, record: Record, values: impl Values) -> Option<()> {
        let gap = tick.wrapping_sub(self.position.tick);
        // SAFETY: it gets one record.
        let mut out = unsafe { self.buffer.try_draft() }?;
        let lane = lane.unwrap_or(self.position.lane);
        let is_one_word =
            matches!(record, Record::Enter(_) | Record::Leave(_)) && values.checked().as_slice().is_empty();
        if is_one_word && lane == self.position.lane {
            put_record(gap, record, (), &mut out);
        } else {
            if gap > 0 || lane != self.position.lane {
                words::move_on(gap, lane.0, &mut out);
                self.position.lane = lane;
            }
            put_record(0, record, values, &mut out);
        }
        self.position.tick = tick;
        out.publish();
        Some(())
    }

    fn make_room(&mut self) -> Result<()> {
        if self.buffer.is_superseded() {
            return Err(Error::CLOSED);
        }
        if !self.buffer.has_room() && self.failure.is_none() {
            let start = self.clock.now();
            self.failure = self.drain.make_room(&mut self.buffer).err();
            self.delays.add_pause(start, self.clock.now());
            self.update_long_gap();
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    fn put(&mut self, lane: Id, tick: u64, record: Record, values: impl Values) -> Result<()> {
        self.note_delays_until(tick)?;
        // SAFETY: it gets one record.
        let mut out = unsafe { self.buffer.try_draft() }.ok_or(Error::CLOSED)?;
        self.position.move_to(tick, lane, &mut out);
        put_record(0, record, values, &mut out);
        out.keep();
        Ok(())
    }

    fn publish(&mut self) {
        self.buffer.publish();
    }

    fn now(&mut self) -> u64 {
        self.clock.now()
    }

    fn lane(&self) -> Id {
        self.position.lane
    }

    fn set_thread_lanes(&mut self, lanes: Vec<Id>, orphans: &[Id]) {
        if self.delays.is_watching() && !orphans.is_empty() && self.make_room().is_ok() {
            self.delays.lanes = orphans.to_vec();
            let delays = [Some(Delay::ORPHANED), None, None, None, None];
            self.put_noticed(Noticed { tick: self.position.tick, delays, usage: None, rise: None });
        }
        self.delays.lanes = lanes;
    }
}

/// The clock, and comments on delays.
impl EventWriter {
    /// The usual case of [`Sink::try_now`], for a thread that may read the cycle counter.
    #[inline(always)]
    pub fn try_now_by_cycles(&self) -> Option<u64> {
        match self.clock.tick_at(sys::cycles()) {
            Some(tick) if self.is_soon(tick) => Some(tick),
            _ => None,
        }
    }

    #[inline(always)]
    fn is_soon(&self, tick: u64) -> bool {
        tick.wrapping_sub(self.position.tick) < self.long_gap
    }

    /// From now on, the stream notes this thread's waits.
    pub fn watch_thread(&mut self, meter: UsageMeter) {
        if let Some(thread) = ThreadClock::of_this_thread(self.drain.keeps_file_open()) {
            self.delays.watch_thread(thread, meter, &mut self.clock);
            self.update_long_gap();
        }
    }

    /// From now on, it notes the rises of the process's peak memory.
    pub fn watch_peak(&mut self, meter: PeakMeter) {
        self.delays.watch_peak(meter, &mut self.clock);
        self.update_long_gap();
    }

    /// The tracer has paused the program for so long, until now.
    pub fn note_pause(&mut self, ns: u64) {
        let end = self.clock.now();
        self.delays.add_pause(end.saturating_sub(ns / self.clock.ns_per_tick()), end);
        self.update_long_gap();
    }

    pub fn forget_thread(&mut self) {
        self.delays.forget_thread();
        self.update_long_gap();
    }

    fn update_long_gap(&mut self) {
        self.long_gap = self.delays.least_gap(&self.clock).min(TOO_LONG_GAP);
    }

    /// Moves to the tick of an event after a long gap, or of one that needs the system's clock, and returns that. The time
    /// that this takes falls in the gap, where it matters least. `None` if the buffer is full.
    #[cold]
    #[inline(never)]
    fn catch_up(&mut self, tick: Option<u64>) -> Option<u64> {
        if !self.buffer.has_room() {
            return None;
        }
        let tick = tick.unwrap_or_else(|| self.clock.resynchronise());
        if tick > self.position.tick {
            let noticed = self.delays.notice(&mut self.clock, (self.position.tick, tick), true);
            self.put_noticed(noticed);
        }
        Some(self.position.tick)
    }

    /// The same for a record whose tick is settled. Afterwards there is room for it.
    fn note_delays_until(&mut self, tick: u64) -> Result<()> {
        self.make_room()?;
        if tick > self.position.tick {
            let noticed = self.delays.notice(&mut self.clock, (self.position.tick, tick), false);
            self.put_noticed(noticed);
        }
        self.make_room()
    }

    /// Moves to its tick, and says it on each of the thread's lanes.
    fn put_noticed(&mut self, Noticed { tick, delays, usage, rise }: Noticed) {
        self.update_long_gap();
        // SAFETY: five delays on each of a thread's lanes take less room than one record's values may.
        let Some(mut out) = (unsafe { self.buffer.try_draft() }) else { return };
        let last_lane = [self.position.lane];
        let lanes = if self.delays.lanes.is_empty() { &last_lane[..] } else { &self.delays.lanes };
        for &lane in lanes.iter().filter(|_| delays.iter().any(Option::is_some)) {
            self.position.move_to(tick, lane, &mut out);
            delays.into_iter().flatten().for_each(|delay| words::comment(Comment::Delay(delay), &mut out));
        }
        self.position.move_to(tick, last_lane[0], &mut out);
        if let Some(usage) = usage {
            words::comment(Comment::Usage(usage), &mut out);
        }
        if let Some(rise) = rise {
            words::comment(Comment::Rise(rise), &mut out);
        }
        out.publish();
    }
}

impl EventWriter {
    /// The events file has reached this tick and lane.
    pub fn new(stream: u32, mut buffer: Buffer, drain: Drain, clock: StreamClock, tick: u64, lane: Id) -> Self {
        buffer.start_again(tick, lane.0, drain.file_len());
        let (position, delays) = (Position { tick, lane }, DelayWatch::default());
        Self { position, long_gap: TOO_LONG_GAP, buffer, clock, delays, drain, failure: None, first_lane: lane, stream }
    }

    /// After an event was abandoned halfway, the words that it had published by then are the truth.
    /// Returns the phases that they leave open on each lane, and their tick.
    pub fn repair(&mut self) -> Result<(BTreeMap<Id, Vec<Id>>, u64)> {
        self.clock.restart();
        self.buffer.drop_unpublished();
        if let Some(mut words) = self.undrained() {
            words.by_ref().for_each(drop);
            self.position = Position { tick: words.tick, lane: Id(words.lane) };
        }
        let mut open = BTreeMap::<Id, Vec<Id>>::new();
        let calls = self.drain.open_calls(&mut self.buffer).map_err(|error| error.during(ErrorKind::Record))?;
        for call in calls {
            open.entry(Id(call.lane)).or_default().push(Id(call.phase));
        }
        Ok((open, self.position.tick))
    }

    pub fn flush(&mut self) -> Result<()> {
        match &self.failure {
            Some(failure) => Err(failure.causing(ErrorKind::Close, "events are being lost")),
            None => self.drain.flush(&mut self.buffer).map_err(|error| error.during(ErrorKind::Close)),
        }
    }

    /// Ends the `open` calls as unfinished, and writes everything out. Returns the file's length.
    pub fn finish(&mut self, open: impl Iterator<Item = (Id, Id)>) -> Result<u64> {
        // After a failure, nothing is known of the calls beyond the last event recorded.
        let end = if self.failure.take().is_some() { 0 } else { self.now() }.max(self.position.tick);
        let mut open = open.map(|(lane, phase)| (lane.0, phase.0)).peekable();
        if open.peek().is_some() && end > self.position.tick {
            // A drain that fails here is tried again.
            let _ = self.note_delays_until(end);
        }
        let finished = self.drain.finish(&mut self.buffer, end, self.first_lane.0, open);
        finished.map_err(|error| error.during(ErrorKind::Close))
    }

    /// The words since the buffer last started again.
    pub fn undrained(&self) -> Option<Reader<'_>> {
        Reader::open(self.buffer.words()).map(|(words, _)| words)
    }

    /// The events that vanish if this is dropped unfinished.
    pub fn events_at_risk(&self) -> u64 {
        // Readers have no use for words that go on from figures which were never saved.
        let unsaved = self.drain.unsaved_events();
        unsaved + self.undrained().filter(|_| self.buffer.is_volatile() || unsaved > 0).map_or(0, Reader::count_events)
    }
}
