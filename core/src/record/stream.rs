//! One events file being written. Whatever the calls, its text is well nested and in time order.

use std::collections::VecDeque;
use std::mem;

use super::buffer::Draft;
use super::lanes::{Call, Caller, Holder, Lanes, MAX_DEPTH};
use super::text::{self, Text};
use crate::error::{Error, ErrorKind, Result};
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
    pub id: u32,
}

impl Stream {
    pub fn new(id: u32, text: Text, lanes: Lanes) -> Self {
        Self { text, lanes, home: None, tenants: 0, failure: None, laneless_starts: VecDeque::new(), id }
    }

    /// Takes the owner's calls back from the hot path for the length of `act`. On a stream that a
    /// thread owns, every other method must be called through this.
    pub fn at_rest<T>(&mut self, act: impl FnOnce(&mut Self) -> T) -> T {
        if let Some(home) = self.home.filter(|_| self.text.lent_calls.capacity() > 0) {
            self.lanes[home].calls = mem::take(&mut self.text.lent_calls);
        }
        let result = act(self);
        if let Some(home) = self.home.map(|home| &mut self.lanes[home])
            && self.text.is_on(home.tag)
            && home.too_deep == 0
        {
            self.text.lent_calls = mem::take(&mut home.calls);
        }
        result
    }

    /// Whether the owner's next event can be written without waiting for a file.
    pub fn is_ready(&self) -> bool {
        self.home.is_some() && self.text.buffer.has_room()
    }

    fn make_room(&mut self) -> Result<()> {
        if self.text.buffer.has_room() {
            return Ok(());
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
        text::push_if_room(&mut lane.calls, Call { phase, start: self.text.tick() });
        true
    }

    /// As [`Stream::start`], for a thread or a task, which may have failed to get its lane.
    pub fn start_nested(&mut self, caller: Caller, lane: Result<usize>, phase: Tag, values: impl Values) -> Result<()> {
        if lane.is_err() {
            self.laneless_starts.truncate(MAX_LANELESS_STARTS - 1);
            self.laneless_starts.push_front((caller, phase));
        }
        self.start(lane?, phase, values)
    }

    /// A drain comes before the clock is read, so that it is not charged to the call.
    pub fn start(&mut self, index: usize, phase: Tag, values: impl Values) -> Result<()> {
        self.prepare_start(index)?;
        self.try_start_on(index, self.text.count(), phase, values);
        Ok(())
    }

    fn prepare_start(&mut self, index: usize) -> Result<()> {
        self.make_room().inspect_err(|_| self.lanes.release_if_done(index))?;
        let lane = &mut self.lanes[index];
        let depth = lane.calls.len();
        // Exact doubling, so that the capacity stops at the limit.
        if depth < lane.calls.capacity() || (depth < MAX_DEPTH && lane.calls.try_reserve_exact(depth).is_ok()) {
            return Ok(());
        }
        lane.too_deep += 1;
        Err(too_deep())
    }

    /// Stops a lane's innermost call at `count`, if it is of this phase and nothing else is unusual.
    #[inline(always)]
    pub fn try_stop_on(&mut self, index: usize, count: u64, phase: Tag, values: impl Values) -> bool {
        let Some(lane) = self.lanes.get_mut(index) else { return false };
        if !self.text.buffer.has_room() || lane.too_deep > 0 || lane.calls.pop_if(|call| call.phase == phase).is_none()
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
        let lane = match caller {
            Caller::Thread(_) => self.home,
            Caller::Task(task) => self.lanes.of_task(task),
        };
        if lane.map_or(Ok(false), |lane| self.stop_on(lane, phase, tick, values))? {
            return Ok(true);
        }
        if let Some((_, lane)) = self.lanes.latest_open(phase, |holder| holder == Holder::LeftBy(caller)) {
            return self.stop_on(lane, phase, tick, values);
        }
        let Some(lost) = self.laneless_starts.iter().position(|&start| start == (caller, phase)) else {
            return Ok(false);
        };
        self.laneless_starts.remove(lost);
        Err(Error::new(ErrorKind::Record, "the call's start was lost, because it could not be given a lane"))
    }

    /// Stops a lane's latest call of a phase at `tick`. `false` if it has none.
    ///
    /// Calls that started after it and are still open are left first, and entered again afterwards.
    pub fn stop_on(&mut self, index: usize, phase: Tag, tick: u64, values: impl Values) -> Result<bool> {
        let lane = &mut self.lanes[index];
        if lane.too_deep > 0 {
            lane.too_deep -= 1;
            return Err(too_deep());
        }
        let Some(depth) = lane.depth_of(phase) else { return Ok(false) };
        let above = lane.calls[depth + 1..].to_vec();
        self.write_steps(index, tick, 2 * above.len() + 1, |step, out, calls| {
            if step == above.len() {
                values.put(out);
            } else {
                Mark::Continued.put(1, out);
            }
            if step > above.len() {
                let call = above[step - above.len() - 1];
                encode::enter(call.phase, out);
                calls.push(call);
            } else if let Some(call) = calls.pop() {
                encode::leave(call.phase, out);
            }
        })?;
        self.lanes.release_if_done(index);
        Ok(true)
    }

    /// Writes several records, publishing them together unless they outgrow the buffer.
    fn write_steps(
        &mut self,
        index: usize,
        tick: u64,
        steps: usize,
        mut write: impl FnMut(usize, &mut Draft<'_>, &mut Vec<Call>),
    ) -> Result<()> {
        let mut step = 0;
        while step < steps {
            self.make_room()?;
            let lane = &mut self.lanes[index];
            self.text.turn_to(lane.tag);
            let mut out = self.text.draft_at(tick);
            loop {
                write(step, &mut out, &mut lane.calls);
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
        if let Some(home) = self.home.filter(|&home| name.is_none_or(|name| self.lanes.is_named(home, name))) {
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
            None => self.text.buffer.drain().map(drop).map_err(|error| error.during(ErrorKind::Close)),
        }
    }

    /// Ends the open calls as unfinished, and writes everything out. Returns the file's length.
    pub fn finish(&mut self) -> Result<u64> {
        // After a failure, nothing is known of the calls beyond the last event recorded.
        let end = if self.failure.take().is_some() { 0 } else { self.text.now() }.max(self.text.tick());
        let open: Vec<_> = self.lanes.iter().map(|(index, lane)| (index, lane.calls.len())).collect();
        for (lane, calls) in open {
            self.write_steps(lane, end, calls, |_, out, calls| {
                calls.pop().into_iter().for_each(|call| encode::leave_unfinished(call.phase, out));
            })?;
        }
        // libotf searches backwards for a time, slowly, so the file ends in one.
        let first_lane = self.lanes[0].tag;
        self.write_steps(0, 0, 1, |_, out, _| encode::time(end, first_lane, out))?;
        self.text.buffer.drain().map_err(|error| error.during(ErrorKind::Close))
    }
}

#[cold]
fn too_deep() -> Error {
    Error::new(ErrorKind::Record, format!("more than {MAX_DEPTH} calls are open on one lane; is a stop missing?"))
}
