//! Calls that are not tied to a thread. They share a few streams, each behind its mutex.

use std::sync::{Arc, OnceLock};

use super::lanes::{Caller, Holder};
use super::recorder::{Recorder, Role, StreamLock, with_stream};
use super::stream::Stream;
use crate::error::{Error, Result};
use crate::store::encode::Tag;
use crate::value::Values;

const MAX_STREAM_BITS: u32 = 4;

/// About one stream for each core: more would only cost time and memory.
pub struct TaskStreams {
    /// Created as they are needed. A failure stays, so that events fail quickly.
    streams: [OnceLock<Result<Arc<StreamLock>>>; 1 << MAX_STREAM_BITS],
    unused_bits: u32,
}

impl TaskStreams {
    pub fn new() -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let unused_bits = MAX_STREAM_BITS.saturating_sub(cores.next_power_of_two().ilog2());
        Self { streams: Default::default(), unused_bits }
    }

    #[inline(always)]
    pub fn pick(&self, spread: Spread) -> &OnceLock<Result<Arc<StreamLock>>> {
        &self.streams[usize::from(spread.0).wrapping_shr(self.unused_bits) % self.streams.len()]
    }

    pub fn iter(&self) -> impl Iterator<Item = &StreamLock> {
        self.streams.iter().filter_map(|stream| stream.get()?.as_deref().ok())
    }
}

/// Selects one of the task streams.
#[derive(Clone, Copy, Debug, Default)]
pub struct Spread(u8);

impl Spread {
    /// Fibonacci hashing parts consecutive ids, and addresses too.
    #[inline(always)]
    pub fn of(id: u64) -> Self {
        Self((id.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - MAX_STREAM_BITS)) as u8)
    }
}

/// A span's generation (32 bits), lane (24) and task stream (8).
#[derive(Clone, Copy, Debug, Default)]
pub struct SpanId(pub u64);

impl From<SpanId> for () {
    fn from(_: SpanId) {}
}

impl SpanId {
    #[inline(always)]
    fn new(stream: &mut Stream, spread: Spread, lane: usize) -> Self {
        let generation = stream.lanes.get_mut(lane).map_or(0, |lane| lane.generation);
        Self(u64::from(generation) << 32 | (lane as u64) << 8 | u64::from(spread.0))
    }

    #[inline(always)]
    pub fn spread(self) -> Spread {
        Spread(self.0 as u8)
    }

    /// Its lane and phase, unless it has already ended.
    #[inline(always)]
    fn find(self, stream: &mut Stream) -> Option<(usize, Tag)> {
        let index = (self.0 as u32 >> 8) as usize;
        let lane = stream.lanes.get_mut(index)?;
        let is_mine = matches!(lane.holder, Holder::Span) && lane.generation == (self.0 >> 32) as u32;
        lane.calls.last().filter(|_| is_mine).map(|call| (index, call.phase()))
    }
}

/// The usual cases, at a `count` of the cycle counter. Each gives `None` if it has recorded nothing.
impl Stream {
    #[inline(always)]
    pub fn try_start_task(&mut self, count: u64, task: u64, phase: Tag, values: impl Values) -> Option<()> {
        let lane = self.lanes.try_for_task(task)?;
        self.try_start_on(lane, count, phase, values).then_some(())
    }

    #[inline(always)]
    pub fn try_stop_task(&mut self, count: u64, task: u64, phase: Tag, values: impl Values) -> Option<()> {
        let lane = self.lanes.of_task(task)?;
        self.try_stop_on(lane, count, phase, values).then(
            #[inline(always)]
            || self.lanes.task_stopped(task, lane),
        )
    }

    #[inline(always)]
    pub fn try_begin(
        &mut self,
        count: u64,
        spread: Spread,
        phase: Tag,
        name: Option<&[u8]>,
        values: impl Values,
    ) -> Option<SpanId> {
        if !self.text.buffer.has_room() {
            return None;
        }
        // An idle lane's stack is empty and has capacity, so the start cannot decline.
        let lane = self.lanes.try_take(name, Holder::Span)?;
        self.try_start_on(lane, count, phase, values).then(
            #[inline(always)]
            || SpanId::new(self, spread, lane),
        )
    }

    #[inline(always)]
    pub fn try_end(&mut self, count: u64, span: SpanId, values: impl Values) -> Option<()> {
        let (lane, phase) = span.find(self)?;
        self.try_stop_on(lane, count, phase, values).then(
            #[inline(always)]
            || self.lanes.release(lane),
        )
    }
}

/// Every case.
impl Recorder {
    pub fn with_task_stream<T>(&self, spread: Spread, act: impl FnOnce(&mut Stream) -> Result<T>) -> Result<T> {
        let stream = self.task_streams.pick(spread).get_or_init(|| self.new_task_stream());
        with_stream(stream.as_ref().map_err(Error::clone)?, act)
    }

    pub fn start_task(&self, task: u64, phase: Tag, values: impl Values) -> Result<()> {
        self.with_task_stream(Spread::of(task), |stream| {
            let id = stream.id;
            let lane = stream.lanes.for_task(task, || self.define_lane(id, Role::Task, None));
            stream.start_nested(Caller::Task(task), lane, phase, values)
        })
    }

    pub fn stop_task(&self, task: u64, phase: Tag, values: impl Values) -> Result<()> {
        let (tick, stopped) = self.with_task_stream(Spread::of(task), |stream| {
            let tick = stream.text.now();
            Ok((tick, stream.stop(Caller::Task(task), phase, tick, values)?))
        })?;
        if stopped || self.stop_elsewhere(phase, tick, values)? {
            return Ok(());
        }
        self.with_task_stream(Spread::of(task), |stream| stream.note_unmatched(phase.id(), tick))
    }

    pub fn name_task(&self, task: u64, name: Option<&[u8]>) -> Result<()> {
        self.with_task_stream(Spread::of(task), |stream| {
            let id = stream.id;
            stream.lanes.name_task(task, name, || self.define_lane(id, Role::Task, name))
        })
    }

    pub fn begin(&self, spread: Spread, phase: Tag, name: Option<&[u8]>, values: impl Values) -> Result<SpanId> {
        self.with_task_stream(spread, |stream| {
            let id = stream.id;
            let lane = stream.lanes.take(name, Holder::Span, || self.define_lane(id, Role::Task, name))?;
            stream.start(lane, phase, values).map(|()| SpanId::new(stream, spread, lane))
        })
    }

    pub fn end(&self, span: SpanId, values: impl Values) -> Result<()> {
        self.with_task_stream(span.spread(), |stream| {
            let tick = stream.text.now();
            match span.find(stream) {
                Some((lane, phase)) => stream.stop_on(lane, phase, tick, values).map(drop),
                None => stream.note_unmatched(0, tick),
            }
        })
    }
}
