//! The sink that writes OTF text. This is the hot path: append a record, and publish it with one store.

use std::collections::BTreeMap;

use ppamltracer_format::delay::{Cause, Delay};
use ppamltracer_format::encode::{self, Mark, Out, Tag, TimeFormat};

use super::buffer::Buffer;
use super::delays::{DelayWatch, Noticed};
use super::interface::{Moment, Record, Sink};
use crate::base::{Error, ErrorKind, Id, Result, Values};
use crate::sys::ThreadClock;
use crate::time::{StreamClock, Tick, UsageMeter};

/// This sink's ids are their lines, formatted in advance.
#[inline(always)]
pub fn id_of(number: u32) -> Id {
    Id(Tag::new(number).0)
}

/// What the trace's files call an id.
pub fn number_of(id: Id) -> u32 {
    Tag(id.0).id()
}

/// Writes one stream's records. What each event touches comes first, here and in its parts, where instructions are shortest.
#[repr(C)]
pub struct EventWriter {
    position: TextCursor,
    buffer: Buffer,
    /// As [`DelayWatch::least_gap`] last gave it.
    least_gap: u64,
    pub clock: StreamClock,
    delays: DelayWatch,
    /// Once a drain has failed, the buffer stays full and every later event is lost. Resuming
    /// would pair stops with the wrong starts.
    failure: Option<Error>,
    first_lane: Id,
    pub stream: u32,
}

/// The time and the lane that the text has reached.
struct TextCursor {
    tick: u64,
    lane: Id,
    format: TimeFormat,
}

impl TextCursor {
    #[inline(always)]
    fn turn_to(&mut self, lane: Option<Id>, out: &mut impl Out) {
        if let Some(lane) = lane.filter(|&lane| lane != self.lane) {
            self.lane = lane;
            encode::switch_lane(Tag(lane.0), out);
        }
    }

    /// The time never goes back.
    #[inline(always)]
    fn move_to(&mut self, tick: u64, lane: Option<Id>, out: &mut impl Out) {
        if tick <= self.tick {
            return self.turn_to(lane, out);
        }
        self.tick = tick;
        lane.inspect(|&lane| self.lane = lane);
        self.format.put(tick, Tag(self.lane.0), out);
    }
}

#[inline(always)]
pub fn put_values(values: impl Values, out: &mut impl Out) {
    for value in values.checked().as_slice() {
        encode::key_value(Tag(value.key.id.0), value.data, out);
    }
}

#[inline(always)]
fn put_record(record: Record, values: impl Values, out: &mut impl Out) {
    put_values(values, out);
    if let Record::Suspend(_) | Record::Resume(_) = record {
        Mark::Continued.put(1, out);
    }
    match record {
        Record::Enter(phase) | Record::Resume(phase) => encode::enter(Tag(phase.0), out),
        Record::Leave(phase) | Record::Suspend(phase) => encode::leave(Tag(phase.0), out),
        Record::Sample(counter, value) => encode::sample(Tag(counter.0), value, out),
        Record::Unmatched(phase) => encode::unmatched(phase.map_or(0, number_of), out),
        Record::Hooks(ticks) => Delay::whole(Cause::Hooks, ticks).put(out),
    }
}

impl Sink for EventWriter {
    #[inline(always)]
    fn try_put(&mut self, lane: Option<Id>, moment: Moment, record: Record, values: impl Values) -> Option<u64> {
        // SAFETY: it gets one record.
        let mut out = unsafe { self.buffer.try_draft() }?;
        if self.clock.is_same_tick(moment.count) {
            self.position.turn_to(lane, &mut out);
        } else if out.is_superseded() {
            return None;
        } else {
            let is_usual = |tick: u64| {
                tick.wrapping_sub(self.position.tick) < self.least_gap
                    && (moment.is_thorough || self.position.format.is_as_wide(tick))
            };
            let tick = match self.clock.tick_at(moment.count) {
                Some(tick) if is_usual(tick.number) => tick,
                tick if moment.is_thorough => {
                    let tick = self.catch_up(tick);
                    // SAFETY: as above.
                    out = unsafe { self.buffer.try_draft() }?;
                    tick
                }
                _ => return None,
            };
            self.position.move_to(tick.number, lane, &mut out);
            self.clock.begin(tick);
        }
        put_record(record, values, &mut out);
        out.publish();
        Some(self.position.tick)
    }

    fn make_room(&mut self) -> Result<()> {
        if self.buffer.is_superseded() {
            return Err(Error::CLOSED);
        }
        if !self.buffer.has_room() && self.failure.is_none() {
            let start = self.clock.now();
            if !self.buffer.grow() {
                self.failure = self.buffer.drain().err().map(|error| error.during(ErrorKind::Record));
            }
            self.delays.add_pause(start, self.clock.now());
            self.least_gap = self.delays.least_gap(&self.clock);
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    #[inline(always)]
    fn moment(&self) -> Moment {
        Moment { count: self.clock.count(), is_thorough: true }
    }

    fn put(&mut self, lane: Id, tick: u64, record: Record, values: impl Values) -> Result<()> {
        self.note_delays_until(tick)?;
        // SAFETY: it gets one record.
        let mut out = unsafe { self.buffer.try_draft() }.ok_or(Error::CLOSED)?;
        self.position.move_to(tick, Some(lane), &mut out);
        put_record(record, values, &mut out);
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
            self.put_noticed(Noticed { tick: self.position.tick, delays, usage: None });
        }
        self.delays.lanes = lanes;
    }
}

/// Comments on delays.
impl EventWriter {
    /// From now on, the stream notes this thread's waits.
    pub fn watch_thread(&mut self, meter: UsageMeter) {
        if let Some(thread) = ThreadClock::of_this_thread(self.buffer.keeps_file_open()) {
            self.delays.watch_thread(thread, meter, &mut self.clock);
            self.least_gap = self.delays.least_gap(&self.clock);
        }
    }

    /// The tracer has paused the program for so long, until now.
    pub fn note_pause(&mut self, ns: u64) {
        let end = self.clock.now();
        self.delays.add_pause(end.saturating_sub(ns / self.clock.ns_per_tick()), end);
        self.least_gap = self.delays.least_gap(&self.clock);
    }

    pub fn forget_thread(&mut self) {
        self.delays.forget_thread();
        self.least_gap = self.delays.least_gap(&self.clock);
    }

    /// The tick of an event after a long gap, or of one that needs the system's clock. The time that this takes falls
    /// in that gap, where it matters least.
    #[cold]
    #[inline(never)]
    fn catch_up(&mut self, tick: Option<Tick>) -> Tick {
        let mut tick = tick.unwrap_or_else(|| self.clock.resynchronise());
        if tick.number > self.position.tick {
            let noticed = self.delays.notice(&mut self.clock, (self.position.tick, tick.number), |later| {
                tick = later;
                later.number
            });
            self.put_noticed(noticed);
        }
        tick
    }

    /// The same for a record whose tick is settled. Afterwards there is room for it.
    fn note_delays_until(&mut self, tick: u64) -> Result<()> {
        self.make_room()?;
        if tick > self.position.tick {
            let noticed = self.delays.notice(&mut self.clock, (self.position.tick, tick), |_| tick);
            self.put_noticed(noticed);
        }
        self.make_room()
    }

    fn put_noticed(&mut self, Noticed { tick, delays, usage }: Noticed) {
        self.least_gap = self.delays.least_gap(&self.clock);
        let has_news = usage.is_some() || delays.iter().any(Option::is_some);
        // SAFETY: five delays on each of a thread's lanes take less room than one record's values may.
        let Some(mut out) = (unsafe { self.buffer.try_draft() }).filter(|_| has_news) else { return };
        let last_lane = [self.position.lane];
        self.position.move_to(tick, None, &mut out);
        for &lane in if self.delays.lanes.is_empty() { &last_lane[..] } else { &self.delays.lanes } {
            self.position.turn_to(Some(lane), &mut out);
            delays.into_iter().flatten().for_each(|delay| delay.put(&mut out));
        }
        self.position.turn_to(Some(last_lane[0]), &mut out);
        usage.inspect(|usage| usage.put(&mut out));
        out.publish();
    }
}

impl EventWriter {
    /// The events file has reached this tick and lane.
    pub fn new(stream: u32, buffer: Buffer, clock: StreamClock, tick: u64, lane: Id) -> Self {
        let position = TextCursor { tick, lane, format: TimeFormat::default() };
        let (delays, least_gap) = (DelayWatch::default(), u64::MAX);
        Self { buffer, least_gap, clock, delays, position, failure: None, first_lane: lane, stream }
    }

    /// Whether an event at this count of the cycle counter needs no time line.
    #[inline(always)]
    pub fn is_same_tick(&self, count: u64) -> bool {
        self.clock.is_same_tick(count)
    }

    /// After an event was abandoned halfway, the text that it had published by then is the truth.
    /// Returns the phases that it leaves open on each lane, and its tick.
    pub fn repair(&mut self) -> Result<(BTreeMap<Id, Vec<Id>>, u64)> {
        self.clock.restart();
        self.position.format = TimeFormat::default();
        let open = self.buffer.replay().map_err(|error| error.during(ErrorKind::Record))?;
        // SAFETY: it gets a time and a lane.
        let mut out = unsafe { self.buffer.try_draft() }.ok_or(Error::CLOSED)?;
        encode::time(self.position.tick, Tag(self.position.lane.0), &mut out);
        out.publish();
        let open = open.iter().map(|(&lane, phases)| (id_of(lane), phases.iter().map(|&it| id_of(it)).collect()));
        Ok((open.collect(), self.position.tick))
    }

    pub fn flush(&mut self) -> Result<()> {
        match &self.failure {
            Some(failure) => Err(failure.causing(ErrorKind::Close, "events are being lost")),
            None => self.buffer.drain().map_err(|error| error.during(ErrorKind::Close)),
        }
    }

    /// Ends the `open` calls as unfinished, and writes everything out. Returns the file's length.
    pub fn finish(&mut self, open: impl Iterator<Item = (Id, Id)>) -> Result<u64> {
        // After a failure, nothing is known of the calls beyond the last event recorded.
        let end = if self.failure.take().is_some() { 0 } else { self.now() }.max(self.position.tick);
        let mut open = open.map(|(lane, phase)| (number_of(lane), number_of(phase))).peekable();
        if open.peek().is_some() && end > self.position.tick {
            // A drain that fails here is tried again.
            let _ = self.note_delays_until(end);
        }
        self.buffer.finish(end, number_of(self.first_lane), open).map_err(|error| error.during(ErrorKind::Close))
    }

    /// The text since the last drain.
    pub fn undrained(&self) -> &[u8] {
        self.buffer.text()
    }

    pub fn events_at_risk(&self) -> u64 {
        self.buffer.events_at_risk()
    }
}
