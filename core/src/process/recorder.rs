//! One open tracer in one process: its streams, and what concerns all of them.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::ids::Location;
use ppamltracer_format::journal::{StreamEntry, TimeSource};
use ppamltracer_format::loss::{Loss, LossCause};

use super::batch::{PastCall, PastCalls};
use super::joining::JoinPolicy;
use super::new_phases::NewPhases;
use super::streams::{Shard, StreamLock, TaskStreams, WordStream, assemble, enter, with_stream};
use super::writer::{Outcome, Writer};
use crate::base::{Checked, Error, ErrorKind, FileResult, Id, Result, Values};
use crate::files::Side;
use crate::settings::Settings;
use crate::sync::Patience;
use crate::sys;

/// Later streams open their file for each drain, so that we never use up the host's descriptors.
const STREAMS_WITH_OPEN_FILES: usize = 16;

/// What a lane is for, which gives it its default name.
#[derive(Clone, Copy)]
pub enum LaneKind {
    Thread,
    Task,
}

impl LaneKind {
    /// That of a stream of such lanes. A thread's clock says nothing of one task among others.
    fn timing(self, writer: &Writer) -> TimeSource {
        let has_cpu_times = writer.usage.is_some() && sys::ThreadClock::exists();
        if matches!(self, Self::Thread) && has_cpu_times { TimeSource::Cpu } else { TimeSource::Wall }
    }
}

/// One open tracer.
pub struct Recorder {
    pub writer: Arc<Writer>,
    closed: AtomicBool,
    streams: Mutex<Streams>,
    pub task_streams: TaskStreams,
    past_calls: PastCalls,
    pub new_phases: NewPhases,
    /// One stop at a time searches other lanes, or two could each miss the call meant for them.
    stray_stops: Mutex<()>,
    lanes_by_kind: [AtomicU32; 2],
    is_rank: bool,
    stops_failed_starts: bool,
    /// Holds the count of lost events, where a crash cannot erase it.
    pub first_side: Arc<Side>,
    first_loss: OnceLock<Error>,
}

#[derive(Default)]
struct Streams {
    all: Vec<Arc<StreamLock>>,
    /// Streams whose threads have ended.
    vacant: Vec<Arc<StreamLock>>,
}

impl Recorder {
    pub fn open(settings: &Settings, joining: JoinPolicy) -> Result<Self> {
        let (writer, files) = Writer::join(settings, joining, |writer, locked| {
            let kind = settings.main_task.map_or(LaneKind::Thread, |_| LaneKind::Task);
            writer.create_stream_in(locked, kind.timing(writer), writer.main_lane_name().as_bytes())
        })
        .map_err(|error| error.during(ErrorKind::Open))?;
        let writer = Arc::new(writer);
        let name = settings.main_task.map(|_| writer.main_lane_name().as_bytes());
        let (stream, first_side) = assemble(&writer, files, name, true, !settings.binding.raises);
        let (task_streams, mut vacant) = (TaskStreams::new(), vec![stream.clone()]);
        if let Some(task) = settings.main_task {
            with_stream(&stream, |stream| stream.lanes.name_task(task, name, || Err(Error::CLOSED)))?;
            task_streams.pick(Shard::of(task)).get_or_init(|| Ok(vacant.remove(0)));
        }
        Ok(Self {
            writer,
            closed: AtomicBool::new(false),
            streams: Mutex::new(Streams { all: vec![stream], vacant }),
            task_streams,
            past_calls: PastCalls::new(),
            new_phases: NewPhases::new(settings.job.rank.is_none()),
            stray_stops: Mutex::default(),
            lanes_by_kind: [AtomicU32::new(1), AtomicU32::new(0)],
            is_rank: settings.job.rank.is_some(),
            stops_failed_starts: !settings.binding.raises,
            first_side,
            first_loss: OnceLock::new(),
        })
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed) || self.first_side.is_superseded()
    }

    #[cold]
    pub fn count_lost(&self, events: u64, cause: &Error) {
        self.first_side.count_lost(Loss { events, causes: cause.loss_causes() });
        self.first_loss.get_or_init(|| cause.clone());
    }

    /// Ranks run the same code, so the names they give need the rank to tell them apart.
    fn lane_name(&self, kind: LaneKind, given: Option<&[u8]>) -> Vec<u8> {
        match given {
            Some(name) if !self.is_rank => name.to_vec(),
            Some(name) => self.writer.labelled(name),
            None => {
                let number = self.lanes_by_kind[kind as usize].fetch_add(1, Ordering::Relaxed) + 1;
                self.writer.labelled(format!("{} {number}", ["thread", "task"][kind as usize]).as_bytes())
            }
        }
    }

    /// What adds a lane to this stream, should it need one.
    pub fn lane_maker<'a>(
        &'a self,
        stream: &WordStream,
        kind: LaneKind,
        name: Option<&'a [u8]>,
    ) -> impl Fn() -> Result<Id> + use<'a> {
        let stream = stream.sink.stream;
        move || {
            let added = self.writer.with_definitions(|it| it.add_lane(stream, &self.lane_name(kind, name), None));
            added.map(Id).map_err(|error| error.during(ErrorKind::Record))
        }
    }

    pub fn define(&self, kind: Kind, name: &[u8], location: Option<Location<'_>>) -> Result<u32> {
        if kind != Kind::Phase {
            return self.writer.define(kind, name, location);
        }
        let id = self.new_phases.define(&self.writer, name, location)?;
        if self.new_phases.is_in_burst() {
            sys::lock(&self.streams).all.iter().for_each(|stream| stream.withdraw_bias());
        }
        Ok(id)
    }

    /// The usual case. `None` if it has recorded nothing.
    #[inline(always)]
    pub fn try_record(&self, call: PastCall<'_>, values: impl Values) -> Option<()> {
        if self.is_closed() { None } else { self.past_calls.try_add(&self.writer, call, values) }
    }

    pub fn record(&self, call: PastCall<'_>, values: Checked<'_>) -> Result<()> {
        let lane = self.lane_name(LaneKind::Task, Some(call.lane));
        self.past_calls.add(&self.writer, call, &lane, values, || self.is_closed())
    }

    /// Frees the shared locks that this thread holds from the quick path.
    ///
    /// # Safety
    /// The event that took them must never resume.
    pub unsafe fn release_abandoned_locks(&self) {
        // SAFETY: the caller's promise is passed on.
        unsafe {
            self.task_streams.iter().for_each(|stream| stream.release_if_abandoned());
            self.past_calls.release_if_abandoned();
            self.new_phases.release_if_abandoned();
        }
    }

    fn new_stream(&self, streams: &mut Streams, kind: LaneKind, name: Option<&[u8]>) -> Result<Arc<StreamLock>> {
        if self.is_closed() {
            return Err(Error::CLOSED);
        }
        let _syscalls = sys::SyscallGuard::enter();
        let files = self.writer.create_stream(kind.timing(&self.writer), &self.lane_name(kind, name));
        let files = files.map_err(|error| error.during(ErrorKind::Record))?;
        let keep_open = streams.all.len() < STREAMS_WITH_OPEN_FILES;
        let (stream, _) = assemble(&self.writer, files, name, keep_open, self.stops_failed_starts);
        streams.all.push(stream.clone());
        Ok(stream)
    }

    /// A stream that no other thread owns. `name` is that of the first lane of a new one.
    pub fn lend_stream(&self, name: Option<&[u8]>) -> Result<Arc<StreamLock>> {
        let mut streams = sys::lock(&self.streams);
        streams.vacant.pop().map_or_else(|| self.new_stream(&mut streams, LaneKind::Thread, name), Ok)
    }

    pub(super) fn new_task_stream(&self) -> Result<Arc<StreamLock>> {
        self.new_stream(&mut sys::lock(&self.streams), LaneKind::Task, None)
    }

    pub fn take_back(&self, stream: Arc<StreamLock>) {
        let mut streams = sys::lock(&self.streams);
        if !self.is_closed() {
            streams.vacant.push(stream);
        }
    }

    /// An error once closing has begun, when finding no call in them would mean nothing.
    fn all_streams(&self) -> Result<Vec<Arc<StreamLock>>> {
        let streams = sys::lock(&self.streams);
        if self.is_closed() { Err(Error::CLOSED) } else { Ok(streams.all.clone()) }
    }

    /// Stops the latest open call of a phase on any lane but a span's. `false` if there is none.
    pub fn stop_elsewhere(&self, phase: Id, tick: u64, values: Checked<'_>) -> Result<bool> {
        let _one_at_a_time = sys::lock(&self.stray_stops);
        let streams = self.all_streams()?;
        let find = |stream: &mut WordStream| Ok(stream.lanes.latest_open(phase));
        loop {
            let mut latest = None;
            for (index, stream) in streams.iter().enumerate() {
                latest = latest.max(with_stream(stream, find)?.map(|(start, _)| (start, index)));
            }
            let Some((_, index)) = latest else { return Ok(false) };
            // Its own caller may have stopped it in the meantime.
            if with_stream(&streams[index], |stream| stream.stop_any(phase, tick, values))? {
                return Ok(true);
            }
        }
    }

    pub fn flush(&self) -> Result<()> {
        let streams = self.all_streams()?;
        let names = self.new_phases.end_burst(&self.writer, &mut { Patience::FULL });
        streams.iter().map(|stream| with_stream(stream, |stream| stream.sink.flush())).fold(names, Result::and)
    }

    pub fn close(&self) -> Result<()> {
        let streams = {
            let mut streams = sys::lock(&self.streams);
            self.closed.store(true, Ordering::SeqCst);
            std::mem::take(&mut *streams).all
        };
        if self.first_side.is_superseded() {
            self.writer.forget();
            return Ok(());
        }
        streams.iter().for_each(|stream| stream.withdraw_bias());
        // One allowance for all, however many threads are suspended.
        let mut patience = Patience::FULL;
        let (mut seals, mut is_stuck, mut failure) = (Vec::new(), false, None);
        let mut fail = |error: Error, events_at_risk| {
            self.count_lost(events_at_risk, &error);
            failure.get_or_insert(error);
        };
        if let Err(error) = self.new_phases.end_burst(&self.writer, &mut patience) {
            fail(error, 0);
        }
        for stream in &streams {
            let taken = enter(stream, &mut patience).map(|mut guard| {
                guard.disown();
                guard.take()
            });
            match taken {
                Ok(Some(mut stream)) => match stream.sink.finish(stream.lanes.open_calls()) {
                    Ok(len) => seals.push(StreamEntry::sealed_note(stream.sink.stream, len)),
                    Err(error) => fail(error, stream.sink.events_at_risk()),
                },
                Ok(None) => {}
                Err(_) => is_stuck = true,
            }
        }
        match self.past_calls.take(&mut patience) {
            Ok(Some(mut batch)) => {
                if let Err(error) = batch.finish(&self.writer) {
                    fail(error.during(ErrorKind::Close), batch.events_at_risk());
                }
            }
            Ok(None) => {}
            Err(_) => is_stuck = true,
        }
        let outcome = match (&failure, is_stuck) {
            (Some(_), _) => Outcome::Failed,
            (None, true) => Outcome::Stuck,
            (None, false) => Outcome::Finished(seals),
        };
        let lost = self.first_side.lost();
        self.verdict(lost, failure, self.writer.leave(outcome, lost))
    }

    fn verdict(&self, lost: Loss, failure: Option<Error>, left: FileResult<()>) -> Result<()> {
        // Some losses are counted where no error can be kept.
        let elsewhere = || {
            let causes = Vec::from_iter(lost.causes.iter().map(LossCause::explanation));
            Error::new(ErrorKind::Record, causes.join("; "))
        };
        match ((lost.events > 0).then(|| self.first_loss.get().cloned().unwrap_or_else(elsewhere)), failure) {
            (Some(cause), _) => Err(cause.causing(ErrorKind::Close, format_args!("{} events were lost", lost.events))),
            (None, Some(cause)) => Err(cause.causing(ErrorKind::Close, "the trace needs `ppamltracer recover`")),
            (None, None) => left.map_err(|error| error.during(ErrorKind::Close)),
        }
    }
}
