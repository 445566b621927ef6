//! The lanes that share one sink. Whatever the events, it gets records that are well nested and in time order.

use std::collections::{HashSet, VecDeque};

use ppamltracer_format::loss::LossCause;

use super::call::Call;
use super::event::SpanId;
use super::lanes::{Caller, LaneHolder, Lanes};
use super::stack::CallStack;
use crate::base::{Error, ErrorKind, Id, MAX_DEPTH, Result, Values};
use crate::sink::{MAX_THREAD_LANES, Record, Sink};

const MAX_LANELESS_STARTS: usize = 1024;
/// A stop that crosses more calls than this is taken as a sign that they are stopped in the order of their starts.
const WIDE_CROSSING: usize = 16;

/// A sink and its lanes. A method that takes `define` calls it if it needs another lane.
pub struct Stream<S> {
    pub sink: S,
    pub lanes: Lanes,
    /// The lane of the thread that owns the stream.
    home: Option<usize>,
    /// That lane, and then those that the thread has left with calls open.
    owners_lanes: Vec<usize>,
    /// How many threads have owned it before.
    past_owners: u64,
    /// The latest starts that were lost for want of a lane. Their stops may or may not come.
    laneless_starts: VecDeque<(Caller, Id)>,
    /// The callers stop a call even if its start has failed, as in C. With exceptions, they do not.
    stops_failed_starts: bool,
    last_reservation: u64,
}

/// A call that only this ends, on the stream of the caller that reserved it.
#[derive(Clone, Copy, Debug)]
pub struct StopToken(pub u64);

impl StopToken {
    const LANE_BITS: u32 = 20;

    fn lane(self) -> usize {
        (self.0 % (1 << Self::LANE_BITS)) as usize
    }
}

/// The usual cases, for the quick path. Each gives `None` if it has recorded nothing.
impl<S: Sink> Stream<S> {
    /// All that the owner's events need, for as long as nothing else touches the stream. `None` if they need more.
    pub fn own_lane(&mut self) -> Option<(&mut S, &mut CallStack)> {
        let home = &mut self.lanes[self.home?];
        (self.sink.lane() == home.id && home.too_deep.is_empty()).then_some((&mut self.sink, &mut home.calls))
    }

    #[inline(always)]
    fn try_start_on(&mut self, index: usize, phase: Id, values: impl Values) -> Option<()> {
        let (tick, lane) = (self.sink.try_now()?, self.lanes.get_mut(index)?);
        lane.calls.try_start(&mut self.sink, Some(lane.id), tick, phase, values)?;
        self.lanes.note_change(index);
        Some(())
    }

    #[inline(always)]
    fn try_stop_on(&mut self, index: usize, phase: Id, values: impl Values) -> Option<()> {
        let tick = self.sink.try_now()?;
        let lane = self.lanes.get_mut(index).filter(|lane| lane.too_deep.is_empty())?;
        lane.calls.try_stop(&mut self.sink, Some(lane.id), tick, phase, values)
    }

    #[inline(always)]
    pub fn try_start_task(&mut self, task: u64, phase: Id, values: impl Values) -> Option<()> {
        let lane = self.lanes.try_for_task(task)?;
        self.try_start_on(lane, phase, values)
    }

    #[inline(always)]
    pub fn try_stop_task(&mut self, task: u64, phase: Id, values: impl Values) -> Option<()> {
        let lane = self.lanes.of_task(task)?;
        self.try_stop_on(lane, phase, values)?;
        self.lanes.task_stopped(task, lane);
        Some(())
    }

    /// `number` tells this stream from others in the span's id.
    #[inline(always)]
    pub fn try_begin(&mut self, number: u8, phase: Id, name: Option<&[u8]>, values: impl Values) -> Option<SpanId> {
        let tick = self.sink.try_now()?;
        let index = self.lanes.try_take(name, LaneHolder::Span)?;
        let lane = self.lanes.get_mut(index)?;
        if lane.calls.try_start(&mut self.sink, Some(lane.id), tick, phase, values).is_some() {
            return Some(SpanId::new(lane.generation, index, number));
        }
        self.lanes.release(index);
        None
    }

    #[inline(always)]
    pub fn try_end(&mut self, span: SpanId, values: impl Values) -> Option<()> {
        let phase = self.phase_of(span)?;
        self.try_stop_on(span.lane(), phase, values)?;
        self.lanes.release(span.lane());
        Some(())
    }

    /// `None` if it has ended already.
    #[inline(always)]
    fn phase_of(&mut self, span: SpanId) -> Option<Id> {
        let lane = self.lanes.get_mut(span.lane())?;
        let is_its_own = matches!(lane.holder, LaneHolder::Span) && lane.generation == span.generation();
        lane.calls.last().filter(|_| is_its_own).map(|call| call.phase())
    }
}

/// Every case. Without a task, the caller is the thread that owns the stream.
impl<S: Sink> Stream<S> {
    pub fn new(sink: S, stops_failed_starts: bool) -> Self {
        Self {
            sink,
            lanes: Lanes::new(),
            home: None,
            owners_lanes: Vec::new(),
            past_owners: 0,
            laneless_starts: VecDeque::new(),
            stops_failed_starts,
            last_reservation: 0,
        }
    }

    fn caller(&self, task: Option<u64>) -> Caller {
        task.map_or(Caller::Thread(self.past_owners), Caller::Task)
    }

    fn lane_of(&self, task: Option<u64>) -> Option<usize> {
        task.map_or(self.home, |task| self.lanes.of_task(task))
    }

    fn lane_for(&mut self, task: Option<u64>, define: impl Fn() -> Result<Id>) -> Result<usize> {
        match task {
            Some(task) => self.lanes.for_task(task, define),
            None => self.home(None, define),
        }
    }

    pub fn start(
        &mut self,
        task: Option<u64>,
        phase: Id,
        values: impl Values,
        define: impl Fn() -> Result<Id>,
    ) -> Result<()> {
        let lane = self.lane_for(task, define);
        if lane.is_err() && self.stops_failed_starts {
            self.laneless_starts.truncate(MAX_LANELESS_STARTS - 1);
            self.laneless_starts.push_front((self.caller(task), phase));
        }
        self.start_on(lane?, phase, values)
    }

    /// As [`Stream::try_begin`].
    pub fn begin(
        &mut self,
        number: u8,
        phase: Id,
        name: Option<&[u8]>,
        values: impl Values,
        define: impl Fn() -> Result<Id>,
    ) -> Result<SpanId> {
        let lane = self.lanes.take(name, LaneHolder::Span, define)?;
        self.start_on(lane, phase, values).map(|()| SpanId::new(self.lanes[lane].generation, lane, number))
    }

    /// A drain comes before the clock is read, so that it is not charged to the call.
    fn start_on(&mut self, index: usize, phase: Id, values: impl Values) -> Result<()> {
        loop {
            self.sink.make_room().inspect_err(|_| self.lanes.release_if_done(index))?;
            if !self.lanes[index].calls.grow() {
                if self.stops_failed_starts {
                    *self.lanes[index].too_deep.entry(phase).or_default() += 1;
                }
                return Err(too_deep());
            }
            if self.try_start_on(index, phase, values).is_some() {
                return Ok(());
            }
        }
    }

    /// Stops the caller's latest call of a phase at `tick`. `false` if it has none.
    pub fn stop(&mut self, task: Option<u64>, phase: Id, tick: u64, values: impl Values) -> Result<bool> {
        // If the start was lost with the stream, so is this stop: it must not end another's call.
        self.sink.make_room()?;
        if self.lane_of(task).map_or(Ok(false), |lane| self.stop_on(lane, phase, tick, values))? {
            return Ok(true);
        }
        let caller = self.caller(task);
        if let Some(lane) = self.lanes.latest_left_by(caller, phase) {
            return self.stop_on(lane, phase, tick, values);
        }
        let Some(lost) = self.laneless_starts.iter().position(|&start| start == (caller, phase)) else {
            return Ok(false);
        };
        self.laneless_starts.remove(lost);
        Err(Error::new(ErrorKind::Record, "the call's start was lost, because it could not be given a lane"))
    }

    /// Stops the latest call of a phase, whoever started it, spans excepted. `false` if there is none.
    pub fn stop_any(&mut self, phase: Id, tick: u64, values: impl Values) -> Result<bool> {
        self.lanes.latest_open(phase).map_or(Ok(false), |(_, lane)| self.stop_on(lane, phase, tick, values))
    }

    /// `false` if the span has ended already.
    pub fn end(&mut self, span: SpanId, tick: u64, values: impl Values) -> Result<bool> {
        self.phase_of(span).map_or(Ok(false), |phase| self.stop_on(span.lane(), phase, tick, values))
    }

    /// Reserves the caller's latest open call of a phase.
    pub fn reserve(&mut self, task: Option<u64>, phase: Id) -> Option<StopToken> {
        let own = self.lane_of(task).filter(|&lane| self.lanes.depth_of(lane, phase).is_some());
        let lane = own.or_else(|| self.lanes.latest_left_by(self.caller(task), phase))?;
        self.last_reservation += 1;
        let reservation = self.last_reservation << StopToken::LANE_BITS | lane as u64;
        self.lanes.reserve(lane, phase, reservation).then_some(StopToken(reservation))
    }

    pub fn stop_reserved(&mut self, reservation: StopToken) -> Result<()> {
        let tick = self.sink.now();
        let calls = self.lanes.get_mut(reservation.lane()).map(|lane| &lane.calls);
        match calls.and_then(|calls| calls.iter().rposition(|call| call.has_reservation(reservation.0))) {
            Some(depth) => self.stop_at(reservation.lane(), depth, tick, ()),
            None => self.note_unmatched(None, tick),
        }
    }

    /// Stops a lane's latest call of a phase at `tick`. `false` if it has none.
    fn stop_on(&mut self, index: usize, phase: Id, tick: u64, values: impl Values) -> Result<bool> {
        if let Some(awaited) = self.lanes[index].too_deep.get_mut(&phase).filter(|awaited| **awaited > 0) {
            *awaited -= 1;
            return Err(too_deep());
        }
        let Some(depth) = self.lanes.depth_of(index, phase) else { return Ok(false) };
        self.stop_at(index, depth, tick, values).map(|()| true)
    }

    /// Calls that started after it and are still open are left first, and entered again afterwards.
    fn stop_at(&mut self, index: usize, depth: usize, tick: u64, values: impl Values) -> Result<()> {
        let lane = &mut self.lanes[index];
        // The starts that were too deep lay within this call, so their stops are not coming.
        lane.too_deep.clear();
        let (id, phase, inner) = (lane.id, lane.calls[depth].phase(), lane.calls[depth + 1..].to_vec());
        for call in inner.iter().rev() {
            self.sink.put(id, tick, Record::Suspend(call.phase()), ())?;
            self.lanes.pop(index);
        }
        self.sink.put(id, tick, Record::Leave(phase), values)?;
        self.lanes.pop(index);
        for call in order_of_resuming(inner) {
            self.sink.put(id, tick, Record::Resume(call.phase()), ())?;
            self.lanes.resume(index, call);
        }
        self.sink.publish();
        self.lanes.release_if_done(index);
        Ok(())
    }

    pub fn note_unmatched(&mut self, phase: Option<Id>, tick: u64) -> Result<()> {
        self.put_alone(self.home.unwrap_or(0), tick, Record::Unmatched(phase))
    }

    pub fn sample(&mut self, counter: Id, value: f64, define: impl Fn() -> Result<Id>) -> Result<()> {
        let (lane, tick) = (self.home(None, define)?, self.sink.now());
        self.put_alone(lane, tick, Record::Sample(counter, value))
    }

    /// Charges the caller's innermost call, if it has one, with so many ticks of hooks.
    pub fn note_hooks(&mut self, task: Option<u64>, ticks: u64) -> Result<()> {
        let Some(lane) = self.lane_of(task).filter(|&lane| !self.lanes[lane].calls.is_empty()) else { return Ok(()) };
        let tick = self.sink.now();
        self.put_alone(lane, tick, Record::Hooks(ticks))
    }

    /// Starts a call at a tick that has passed.
    pub fn start_at(&mut self, task: Option<u64>, phase: Id, tick: u64, define: impl Fn() -> Result<Id>) -> Result<()> {
        let lane = self.lane_for(task, define)?;
        if !self.lanes[lane].calls.grow() {
            return Err(too_deep());
        }
        self.put_alone(lane, tick, Record::Enter(phase)).inspect_err(|_| self.lanes.release_if_done(lane))?;
        self.lanes[lane].calls.push(Call::new(phase, tick));
        self.lanes.note_change(lane);
        Ok(())
    }

    /// How many calls of a phase the caller has open.
    pub fn open_calls(&self, task: Option<u64>, phase: Id) -> usize {
        self.lane_of(task).map_or(0, |lane| self.lanes[lane].calls.iter().filter(|call| call.phase() == phase).count())
    }

    fn put_alone(&mut self, lane: usize, tick: u64, record: Record) -> Result<()> {
        self.sink.put(self.lanes[lane].id, tick, record, ()).map(|()| self.sink.publish())
    }

    /// The owner's lane: a new one if it has none, or wants one of another name.
    pub fn home(&mut self, name: Option<&[u8]>, define: impl Fn() -> Result<Id>) -> Result<usize> {
        if let Some(home) = self.home.filter(|&home| name.is_none() || self.lanes.is_named(home, name)) {
            return Ok(home);
        }
        let lane = self.lanes.take(name, LaneHolder::Thread, define)?;
        self.lanes.note_change(lane);
        if let Some(old) = self.home.replace(lane) {
            self.lanes.leave(old, self.caller(None));
        }
        self.tell_owners_lanes();
        Ok(lane)
    }

    fn tell_owners_lanes(&mut self) {
        self.owners_lanes.retain(|&lane| Some(lane) != self.home && !self.lanes[lane].calls.is_empty());
        self.owners_lanes.splice(..0, self.home);
        let mut lanes = Vec::from_iter(self.owners_lanes.iter().map(|&lane| self.lanes[lane].id));
        self.owners_lanes.truncate(self.home.map_or(0, |_| MAX_THREAD_LANES));
        let orphans = lanes.split_off(self.owners_lanes.len());
        self.sink.set_thread_lanes(lanes, &orphans);
    }

    /// The owner's next call takes another lane.
    pub fn leave_home(&mut self) {
        if let Some(home) = self.home.take() {
            self.lanes.leave(home, self.caller(None));
        }
    }

    /// The owner has ended.
    pub fn vacate(&mut self) {
        self.leave_home();
        self.tell_owners_lanes();
        self.past_owners += 1;
    }
}

/// Calls that are stopped in the order of their starts would each cross all the others. So after a wide crossing they resume
/// in reverse, but for the innermost, which has the self time. Two calls of one phase must keep their order.
fn order_of_resuming(mut calls: Vec<Call>) -> Vec<Call> {
    if calls.len() > WIDE_CROSSING && HashSet::<Id>::from_iter(calls.iter().map(Call::phase)).len() == calls.len() {
        let others = calls.len() - 1;
        calls[..others].reverse();
    }
    calls
}

#[cold]
fn too_deep() -> Error {
    Error::of_loss(LossCause::TooDeep, format!("more than {MAX_DEPTH} calls are open on one lane; is a stop missing?"))
}
