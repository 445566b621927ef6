//! Every case of the calls that are not tied to a thread. They share a few streams.

use super::recorder::{LaneKind, Recorder};
use super::streams::{Shard, WordStream, with_stream};
use crate::base::{Checked, Error, Id, Result};
use crate::calls::SpanId;
use crate::sink::Sink;

impl Recorder {
    pub fn with_task_stream<T>(&self, shard: Shard, act: impl FnOnce(&mut WordStream) -> Result<T>) -> Result<T> {
        let stream = self.task_streams.pick(shard).get_or_init(|| self.new_task_stream());
        with_stream(stream.as_ref().map_err(Error::clone)?, act)
    }

    pub fn start_task(&self, task: u64, phase: Id, values: Checked<'_>) -> Result<()> {
        self.with_task_stream(Shard::of(task), |stream| {
            stream.start(Some(task), phase, values, self.lane_maker(stream, LaneKind::Task, None))
        })
    }

    pub fn stop_task(&self, task: u64, phase: Id, values: Checked<'_>) -> Result<()> {
        let (tick, stopped) = self.with_task_stream(Shard::of(task), |stream| {
            let tick = stream.sink.now();
            Ok((tick, stream.stop(Some(task), phase, tick, values)?))
        })?;
        if stopped || self.stop_elsewhere(phase, tick, values)? {
            return Ok(());
        }
        self.with_task_stream(Shard::of(task), |stream| stream.note_unmatched(Some(phase), tick))
    }

    pub fn name_task(&self, task: u64, name: Option<&[u8]>) -> Result<()> {
        self.with_task_stream(Shard::of(task), |stream| {
            let define = self.lane_maker(stream, LaneKind::Task, name);
            stream.lanes.name_task(task, name, define)
        })
    }

    pub fn begin(&self, shard: Shard, phase: Id, name: Option<&[u8]>, values: Checked<'_>) -> Result<SpanId> {
        self.with_task_stream(shard, |stream| {
            stream.begin(shard.0, phase, name, values, self.lane_maker(stream, LaneKind::Task, name))
        })
    }

    pub fn end(&self, span: SpanId, values: Checked<'_>) -> Result<()> {
        self.with_task_stream(Shard(span.stream()), |stream| {
            let tick = stream.sink.now();
            if stream.end(span, tick, values)? { Ok(()) } else { stream.note_unmatched(None, tick) }
        })
    }
}
