//! The hot path: read the clock, append a record, publish it with one store.

use super::buffer::{Buffer, Draft};
use super::calls::{Call, push_if_room};
use crate::clock::StreamClock;
use crate::store::encode::{self, Tag, TimeFormat};
use crate::value::Values;

/// A stream's buffer, with the time and lane that it has reached.
pub struct Text {
    pub buffer: Buffer,
    clock: StreamClock,
    tick: u64,
    lane: Tag,
    time_format: TimeFormat,
    /// The open calls of the owner's lane, lent here while its events need no other check. The
    /// rest of the time it has no capacity, so that every `try_` below declines.
    pub lent_calls: Vec<Call>,
}

/// The owner's events, at a `count` of the cycle counter. Each returns `false`, having done nothing, if it is at all unusual.
impl Text {
    #[inline(always)]
    pub fn try_start(&mut self, count: u64, phase: Tag, values: impl Values) -> bool {
        if !self.buffer.has_room() || self.lent_calls.len() == self.lent_calls.capacity() {
            return false;
        }
        self.write_at(
            count,
            #[inline(always)]
            move |text| {
                push_if_room(&mut text.lent_calls, Call::new(phase, text.tick));
            },
            enter(phase, values),
        );
        true
    }

    #[inline(always)]
    pub fn try_stop(&mut self, count: u64, phase: Tag, values: impl Values) -> bool {
        if !self.buffer.has_room() || self.lent_calls.pop_if(|call| call.is_plain(phase)).is_none() {
            return false;
        }
        self.write(count, leave(phase, values));
        true
    }

    #[inline(always)]
    pub fn try_sample(&mut self, count: u64, counter: Tag, value: f64) -> bool {
        if !self.buffer.has_room() || self.lent_calls.capacity() == 0 {
            return false;
        }
        self.write(count, move |out| encode::sample(counter, value, out));
        true
    }
}

/// The buffer must have room for each of these.
impl Text {
    pub fn new(buffer: Buffer, clock: StreamClock, tick: u64, lane: Tag) -> Self {
        Self { buffer, clock, tick, lane, time_format: TimeFormat::default(), lent_calls: Vec::new() }
    }

    #[inline(always)]
    pub fn write(&mut self, count: u64, record: impl FnOnce(&mut Draft<'_>)) {
        self.write_at(count, |_| {}, record);
    }

    #[inline(always)]
    fn write_at(&mut self, count: u64, also: impl FnOnce(&mut Self), record: impl FnOnce(&mut Draft<'_>)) {
        if !self.clock.is_same_tick(count) {
            return self.write_on_new_tick(count, also, record);
        }
        also(self);
        let mut out = self.buffer.draft();
        record(&mut out);
        out.publish();
    }

    /// Apart, so that the path above needs few registers.
    #[cold]
    #[inline(never)]
    fn write_on_new_tick(&mut self, count: u64, also: impl FnOnce(&mut Self), record: impl FnOnce(&mut Draft<'_>)) {
        let tick = self.clock.begin_tick(count);
        let mut out = self.draft_at(tick);
        record(&mut out);
        out.publish();
        also(self);
    }

    /// Begins a record at `tick`, or at the last time written if that is later. It must be published.
    #[inline(always)]
    pub fn draft_at(&mut self, tick: u64) -> Draft<'_> {
        let mut out = self.buffer.draft();
        if tick > self.tick {
            self.tick = tick;
            self.time_format.put(tick, self.lane, &mut out);
        }
        out
    }

    #[inline(always)]
    pub fn turn_to(&mut self, lane: Tag) {
        if lane != self.lane {
            self.lane = lane;
            let mut out = self.buffer.draft();
            encode::switch_lane(lane, &mut out);
            out.publish();
        }
    }

    /// For a repair: drops all that an abandoned event may have left half changed.
    pub fn forget_unpublished(&mut self) {
        self.buffer.forget_unpublished();
        self.clock.restart();
        self.time_format = TimeFormat::default();
    }

    /// Writes the time and the lane again.
    pub fn restate(&mut self) {
        let mut out = self.buffer.draft();
        encode::time(self.tick, self.lane, &mut out);
        out.publish();
    }

    pub fn is_on(&self, lane: Tag) -> bool {
        self.lane == lane
    }

    #[inline(always)]
    pub fn count(&self) -> u64 {
        self.clock.count()
    }

    pub fn now(&mut self) -> u64 {
        self.clock.now()
    }

    #[inline(always)]
    pub fn tick(&self) -> u64 {
        self.tick
    }
}

#[inline(always)]
pub fn enter(phase: Tag, values: impl Values) -> impl FnOnce(&mut Draft<'_>) {
    #[inline(always)]
    move |out| {
        values.put(out);
        encode::enter(phase, out);
    }
}

#[inline(always)]
pub fn leave(phase: Tag, values: impl Values) -> impl FnOnce(&mut Draft<'_>) {
    #[inline(always)]
    move |out| {
        values.put(out);
        encode::leave(phase, out);
    }
}
