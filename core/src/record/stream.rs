//! One events file being written. Whatever the calls, its text is well nested and in time order.

use std::collections::VecDeque;
use std::mem;

use super::buffer::Draft;
use super::calls::{Call, push_if_room};
use super::lanes::{Caller, Holder, Lanes, MAX_DEPTH};
use super::text::{self, Text};
use crate::error::{Error, ErrorKind, Result};
use crate::store::Replay;
use crate::store::encode::{self, Mark, Tag};
use crate::value::Values;

const MAX_LANELESS_STARTS: usize = 1024;

pub struct Stream {
    pub text: Text,
    pub lanes: Lanes,
    /// The lane of the thread that owns the stream.
    home: Option<usize>,
    tenants: u64,
    /// Once a drain has failed, the buffer stays full and every later event is lost. Resuming
    /// would pair stops with the wrong starts.
    failure: Option<Error>,
    /// The latest starts that were lost for want of a lane. Their stops may or may not come.
    laneless_starts: VecDeque<(Caller, Tag)>,
    /// The callers stop a call even if its start has failed, as in C. With exceptions, they do not.
    stops_failed_starts: bool,
    /// The text as far as the last repair has read it.
    replay: Replay,
    last_ticket: u64,
    pub id: u32,
}

/// A call that only this ends, on the stream of the caller that reserved it.
#[derive(Clone, Copy, Debug)]
pub struct Ticket(pub u64);

impl Ticket {
    const LANE_BITS: u32 = 20;

    fn lane(self) -> usize {
        (self.0 % (1 << Self::LANE_BITS)) as usize
    }
}

impl Stream {
    pub fn new(id: u32, text: Text, lanes: Lanes, stops_failed_starts: bool) -> Self {
        Self {
            text,
            lanes,
            home: None,
            tenants: 0,
            failure: None,
            laneless_starts: VecDeque::new(),
            stops_failed_starts,
            replay: Replay::default(),
            last_ticket: 0,
            id,
        }
    }

    /// Takes the owner's calls back from the hot path for the length of `act`. On a stream that a
    /// thread owns, every other method must be called through this.
    pub fn at_rest<T>(&mut self, act: impl FnOnce(&mut Self) -> T) -> T {
        if let Some(home) = self.home.filter(|_| self.text.lent_calls.capacity() > 0) {
            self.lanes[home].calls = mem::take(&mut self.text.lent_calls);
            self.lanes.note_change(home);
        }
        let result = act(self);
        if let Some(home) = self.home.map(|home| &mut self.lanes[home])
            && self.text.is_on(home.tag)
            && home.too_deep.is_empty()
        {
            self.text.lent_calls = mem::take(&mut home.calls);
        }
        result
    }

    /// After an event was abandoned halfway: the text that it had published by then is the truth.
    pub fn repair(&mut self) -> Result<()> {
        self.text.forget_unpublished();
        self.text.buffer.replay(&mut self.replay).map_err(|error| error.during(ErrorKind::Record))?;
        self.lanes.repair(&self.replay.open, self.text.tick());
        self.text.restate();
        Ok(())
    }

    fn make_room(&mut self) -> Result<()> {
        if self.text.buffer.has_room() {
            return Ok(());
        }
        if self.text.buffer.is_superseded() {
            return Err(Error::CLOSED);
        }
        if self.failure.is_none() {
            self.failure = self.text.buffer.drain().err().map(|error| error.during(ErrorKind::Record));
        }
        self.failure.clone().map_or(Ok(()), Err)
    }

    /// Starts a call at a `count` of the cycle counter, if nothing is unusual.
    #[inline(always)]
    pub fn try_start_on(&mut self, index: usize, count: u64, phase: Tag, values: impl Values) -> bool {
        let Some(lane) = self.lanes.get_mut(index) else { return false };
        if !self.text.buffer.has_room() || lane.calls.len() == lane.calls.capacity() {
            return false;
        }
        self.text.turn_to(lane.tag);
        self.text.write(count, text::enter(phase, values));
        push_if_room(&mut lane.calls, Call::new(phase, self.text.tick()));
        self.lanes.note_change(index);
        true
    }

    /// As [`Stream::start`], for a thread or a task, which may have failed to get its lane.
    pub fn start_nested(&mut self, caller: Caller, lane: Result<usize>, phase: Tag, values: impl Values) -> Result<()> {
        if lane.is_err() && self.stops_failed_starts {
            self.laneless_starts.truncate(MAX_LANELESS_STARTS - 1);
            self.laneless_starts.push_front((caller, phase));
        }
        self.start(lane?, phase, values)
    }

    /// A drain comes before the clock is read, so that it is not charged to the call.
    pub fn start(&mut self, index: usize, phase: Tag, values: impl Values) -> Result<()> {
        self.prepare_start(index, phase)?;
        self.try_start_on(index, self.text.count(), phase, values);
        Ok(())
    }

    fn prepare_start(&mut self, index: usize, phase: Tag) -> Result<()> {
        self.make_room().inspect_err(|_| self.lanes.release_if_done(index))?;
        let lane = &mut self.lanes[index];
        let depth = lane.calls.len();
        // Exact doubling, so that the capacity stops at the limit.
        if depth < lane.calls.capacity() || (depth < MAX_DEPTH && lane.calls.try_reserve_exact(depth).is_ok()) {
            return Ok(());
        }
        if self.stops_failed_starts {
            *lane.too_deep.entry(phase.0).or_default() += 1;
        }
        Err(too_deep())
    }

    /// Stops a lane's innermost call at `count`, if it is of this phase and nothing else is unusual.
    #[inline(always)]
    pub fn try_stop_on(&mut self, index: usize, count: u64, phase: Tag, values: impl Values) -> bool {
        let Some(lane) = self.lanes.get_mut(index) else { return false };
        if !self.text.buffer.has_room()
            || !lane.too_deep.is_empty()
            || lane.calls.pop_if(|call| call.is_plain(phase)).is_none()
        {
            return false;
        }
        self.text.turn_to(lane.tag);
        self.text.write(count, text::leave(phase, values));
        true
    }

    /// Stops the caller's latest call of a phase at `tick`. `false` if it has none.
    pub fn stop(&mut self, caller: Caller, phase: Tag, tick: u64, values: impl Values) -> Result<bool> {
        // If the start was lost with the stream, so is this stop: it must not end another's call.
        self.make_room()?;
        if self.lane_of(caller).map_or(Ok(false), |lane| self.stop_on(lane, phase, tick, values))? {
            return Ok(true);
        }
        if let Some(lane) = self.lanes.latest_left_by(caller, phase) {
            return self.stop_on(lane, phase, tick, values);
        }
        let Some(lost) = self.laneless_starts.iter().position(|&start| start == (caller, phase)) else {
            return Ok(false);
        };
        self.laneless_starts.remove(lost);
        Err(Error::new(ErrorKind::Record, "the call's start was lost, because it could not be given a lane"))
    }

    fn lane_of(&self, caller: Caller) -> Option<usize> {
        match caller {
            Caller::Thread(_) => self.home,
            Caller::Task(task) => self.lanes.of_task(task),
        }
    }

    /// Reserves the latest open call of a phase on the lane of a task, or else of the owner.
    pub fn reserve(&mut self, task: Option<u64>, phase: Tag) -> Option<Ticket> {
        let caller = task.map_or(self.tenant(), Caller::Task);
        let own = self.lane_of(caller).filter(|&lane| self.lanes.depth_of(lane, phase).is_some());
        let lane = own.or_else(|| self.lanes.latest_left_by(caller, phase))?;
        self.last_ticket += 1;
        let ticket = self.last_ticket << Ticket::LANE_BITS | lane as u64;
        self.lanes.reserve(lane, phase, ticket).then_some(Ticket(ticket))
    }

    pub fn stop_reserved(&mut self, ticket: Ticket) -> Result<()> {
        let tick = self.text.now();
        let calls = self.lanes.get_mut(ticket.lane()).map(|lane| &lane.calls);
        match calls.and_then(|calls| calls.iter().rposition(|call| call.has_ticket(ticket.0))) {
            Some(depth) => self.stop_at(ticket.lane(), depth, tick, ()),
            None => self.note_unmatched(0, tick),
        }
    }

    /// Stops a lane's latest call of a phase at `tick`. `false` if it has none.
    pub fn stop_on(&mut self, index: usize, phase: Tag, tick: u64, values: impl Values) -> Result<bool> {
        if let Some(awaited) = self.lanes[index].too_deep.get_mut(&phase.0).filter(|awaited| **awaited > 0) {
            *awaited -= 1;
            return Err(too_deep());
        }
        let Some(depth) = self.lanes.depth_of(index, phase) else { return Ok(false) };
        self.stop_at(index, depth, tick, values).map(|()| true)
    }

    /// Calls that started after it and are still open are left first, and entered again afterwards.
    fn stop_at(&mut self, index: usize, depth: usize, tick: u64, values: impl Values) -> Result<()> {
        // The starts that were too deep lay within this call, so their stops are not coming.
        self.lanes[index].too_deep.clear();
        let above = self.lanes[index].calls[depth + 1..].to_vec();
        self.write_steps(index, tick, 2 * above.len() + 1, |step, out, lanes| {
            if step == above.len() {
                values.put(out);
            } else {
                Mark::Continued.put(1, out);
            }
            if step > above.len() {
                let call = above[step - above.len() - 1];
                encode::enter(call.phase(), out);
                lanes.resume(index, call);
            } else if let Some(call) = lanes.pop(index) {
                encode::leave(call.phase(), out);
            }
        })?;
        self.lanes.release_if_done(index);
        Ok(())
    }

    /// Writes several records, publishing them together unless they outgrow the buffer.
    fn write_steps(
        &mut self,
        index: usize,
        tick: u64,
        steps: usize,
        mut write: impl FnMut(usize, &mut Draft<'_>, &mut Lanes),
    ) -> Result<()> {
        let mut step = 0;
        while step < steps {
            self.make_room()?;
            self.text.turn_to(self.lanes[index].tag);
            let mut out = self.text.draft_at(tick);
            loop {
                write(step, &mut out, &mut self.lanes);
                step += 1;
                if step == steps || !out.has_room() {
                    break;
                }
            }
            out.publish();
        }
        Ok(())
    }

    pub fn note_unmatched(&mut self, phase: u32, tick: u64) -> Result<()> {
        self.write_steps(self.home.unwrap_or(0), tick, 1, |_, out, _| encode::unmatched(phase, out))
    }

    pub fn sample(&mut self, lane: usize, counter: Tag, value: f64) -> Result<()> {
        let tick = self.text.now();
        self.write_steps(lane, tick, 1, |_, out, _| encode::sample(counter, value, out))
    }

    /// The thread that owns the stream now.
    pub fn tenant(&self) -> Caller {
        Caller::Thread(self.tenants)
    }

    /// The owner's lane: a new one if it has none, or wants one of another name.
    pub fn home(&mut self, name: Option<&[u8]>, define: impl Fn() -> Result<Tag>) -> Result<usize> {
        if let Some(home) = self.home.filter(|&home| name.is_none() || self.lanes.is_named(home, name)) {
            return Ok(home);
        }
        let lane = self.lanes.take(name, Holder::Thread, define)?;
        if let Some(old) = self.home.replace(lane) {
            self.lanes.leave(old, self.tenant());
        }
        Ok(lane)
    }

    /// The owner has ended.
    pub fn vacate(&mut self) {
        if let Some(home) = self.home.take() {
            self.lanes.leave(home, self.tenant());
        }
        self.tenants += 1;
    }

    pub fn flush(&mut self) -> Result<()> {
        match &self.failure {
            Some(failure) => Err(failure.causing(ErrorKind::Close, "events are being lost")),
            None => self.text.buffer.drain().map_err(|error| error.during(ErrorKind::Close)),
        }
    }

    /// Ends the open calls as unfinished, and writes everything out. Returns the file's length.
    pub fn finish(&mut self) -> Result<u64> {
        // After a failure, nothing is known of the calls beyond the last event recorded.
        let end = if self.failure.take().is_some() { 0 } else { self.text.now() }.max(self.text.tick());
        let open: Vec<_> = self.lanes.iter().map(|(index, lane)| (index, lane.calls.len())).collect();
        for (lane, calls) in open {
            self.write_steps(lane, end, calls, |_, out, lanes| {
                lanes.pop(lane).into_iter().for_each(|call| encode::leave_unfinished(call.phase(), out));
            })?;
        }
        // libotf searches backwards for a time, slowly, so the file ends in one.
        let first_lane = self.lanes[0].tag;
        self.write_steps(0, 0, 1, |_, out, _| encode::time(end, first_lane, out))?;
        self.text.buffer.finish().map_err(|error| error.during(ErrorKind::Close))
    }
}

#[cold]
fn too_deep() -> Error {
    Error::new(ErrorKind::Record, format!("more than {MAX_DEPTH} calls are open on one lane; is a stop missing?"))
}
