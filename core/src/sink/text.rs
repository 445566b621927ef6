//! The sink that writes OTF text. This is the hot path: append a record, and publish it with one store.

use std::collections::BTreeMap;

use ppamltracer_format::encode::{self, Mark, Out, Tag, TimeFormat};

use super::buffer::Buffer;
use super::interface::{Moment, Record, Sink};
use crate::base::{Error, ErrorKind, Id, Result, Values};
use crate::time::StreamClock;

/// This sink's ids are their lines, formatted in advance.
#[inline(always)]
pub fn id_of(number: u32) -> Id {
    Id(Tag::new(number).0)
}

/// What the trace's files call an id.
pub fn number_of(id: Id) -> u32 {
    Tag(id.0).id()
}

/// What each event touches comes first, here and in its parts, where instructions are shortest.
#[repr(C)]
pub struct EventWriter {
    position: Position,
    buffer: Buffer,
    clock: StreamClock,
    /// Once a drain has failed, the buffer stays full and every later event is lost. Resuming
    /// would pair stops with the wrong starts.
    failure: Option<Error>,
    first_lane: Id,
    pub stream: u32,
}

/// The time and the lane that the text has reached.
struct Position {
    tick: u64,
    lane: Id,
    format: TimeFormat,
}

impl Position {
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
            let tick = match self.clock.tick_at(moment.count) {
                Some(tick) if moment.is_thorough || self.position.format.is_as_wide(tick.number) => tick,
                None if moment.is_thorough => self.clock.resynchronise(),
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
            self.failure = self.buffer.drain().err().map(|error| error.during(ErrorKind::Record));
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    #[inline(always)]
    fn moment(&self) -> Moment {
        Moment { count: self.clock.count(), is_thorough: true }
    }

    fn put(&mut self, lane: Id, tick: u64, record: Record, values: impl Values) -> Result<()> {
        self.make_room()?;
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
}

impl EventWriter {
    /// The events file has reached this tick and lane.
    pub fn new(stream: u32, buffer: Buffer, clock: StreamClock, tick: u64, lane: Id) -> Self {
        let position = Position { tick, lane, format: TimeFormat::default() };
        Self { buffer, clock, position, failure: None, first_lane: lane, stream }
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
        let open = open.map(|(lane, phase)| (number_of(lane), number_of(phase)));
        self.buffer.finish(end, number_of(self.first_lane), open).map_err(|error| error.during(ErrorKind::Close))
    }

    pub fn events_at_risk(&self) -> u64 {
        self.buffer.events_at_risk()
    }
}
