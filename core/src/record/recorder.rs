//! One open tracer in one process: its streams, and what concerns all of them.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::biased::{Biased, Guard, Stuck};
use super::buffer::{Buffer, EventsFile, SIDE_LEN};
use super::finished::Batch;
use super::lanes::{Holder, Lanes};
use super::member::{Member, Outcome, StreamFiles};
use super::stream::Stream;
use super::tasks::{Spread, TaskStreams};
use super::text::Text;
use crate::clock::{Interval, StreamClock};
use crate::error::{Error, ErrorKind, FileResult, Result};
use crate::options::{Joining, Settings};
use crate::store::StreamEntry;
use crate::store::batch::Entry;
use crate::store::encode::Tag;
use crate::store::side::{Content, Side};
use crate::sys;
use crate::value::Values;

/// Later streams open their file for each drain, so that we never use up the host's descriptors.
const STREAMS_WITH_OPEN_FILES: usize = 16;

/// A stream, until the tracer closes.
pub type StreamLock = Biased<Option<Stream>>;

/// What a lane is for, which gives it its default name.
#[derive(Clone, Copy)]
pub enum Role {
    Thread,
    Task,
}

pub struct Recorder {
    pub member: Member,
    closed: AtomicBool,
    streams: Mutex<Streams>,
    pub(super) task_streams: TaskStreams,
    /// An error stays, as a stream's does.
    batch: Mutex<Option<Result<Batch>>>,
    /// One stop at a time searches other lanes, or two could each miss the call meant for them.
    stray_stops: Mutex<()>,
    lanes_by_role: [AtomicU32; 2],
    is_rank: bool,
    /// Holds the count of lost events, where a crash cannot erase it.
    pub(super) first_side: Arc<Side>,
    first_loss: OnceLock<Error>,
}

#[derive(Default)]
struct Streams {
    all: Vec<Arc<StreamLock>>,
    /// Streams whose threads have ended.
    vacant: Vec<Arc<StreamLock>>,
}

/// A thread's own stream, which it enters without the cost of a visit.
#[derive(Clone, Copy)]
pub struct Own<'a>(Option<&'a StreamLock>);

impl<'a> Own<'a> {
    pub const NOTHING: Self = Self(None);

    /// # Safety
    /// The calling thread must own the stream for as long as this is used, and only it may use this.
    pub unsafe fn new(stream: Option<&'a StreamLock>) -> Self {
        Self(stream)
    }

    fn enter<'b>(self, stream: &'b StreamLock) -> Result<Guard<'b, Option<Stream>>> {
        match self.0 {
            Some(own) if std::ptr::eq(own, stream) => {
                // SAFETY: this thread owns the stream, as `new` requires.
                unsafe { stream.lock_as_owner() }.map_err(|Stuck| Error::REENTERED)
            }
            _ => stream
                .visit()
                .map_err(|Stuck| Error::new(ErrorKind::Record, "another thread is suspended in mid-event")),
        }
    }

    pub fn with<T>(self, stream: &StreamLock, act: impl FnOnce(&mut Stream) -> Result<T>) -> Result<T> {
        self.enter(stream)?.as_mut().ok_or(Error::CLOSED)?.at_rest(act)
    }
}

impl Recorder {
    pub fn open(settings: &Settings, joining: Joining) -> Result<Self> {
        let (member, files) = Member::join(settings, joining, |member, locked| {
            member.create_stream_in(locked, Content::Text, SIDE_LEN, member.main_lane_name().as_bytes())
        })
        .map_err(|error| error.during(ErrorKind::Open))?;
        let name = settings.main_task.map(|_| member.main_lane_name().as_bytes());
        let (stream, first_side) = assemble(&member, files, name, true);
        let (task_streams, mut vacant) = (TaskStreams::new(), vec![stream.clone()]);
        if let Some(task) = settings.main_task {
            Own::NOTHING.with(&stream, |stream| stream.lanes.name_task(task, name, || Err(Error::CLOSED)))?;
            task_streams.pick(Spread::of(task)).get_or_init(|| Ok(vacant.remove(0)));
        }
        Ok(Self {
            member,
            closed: AtomicBool::new(false),
            streams: Mutex::new(Streams { all: vec![stream], vacant }),
            task_streams,
            batch: Mutex::default(),
            stray_stops: Mutex::default(),
            lanes_by_role: [AtomicU32::new(1), AtomicU32::new(0)],
            is_rank: settings.job.rank.is_some(),
            first_side,
            first_loss: OnceLock::new(),
        })
    }

    #[inline]
    pub fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    #[cold]
    pub fn count_lost(&self, events: u64, cause: &Error) {
        self.first_side.count_lost(events);
        self.first_loss.get_or_init(|| cause.clone());
    }

    /// Ranks run the same code, so the names they give need the rank to tell them apart.
    fn lane_name(&self, role: Role, given: Option<&[u8]>) -> Vec<u8> {
        match given {
            Some(name) if !self.is_rank => name.to_vec(),
            Some(name) => self.member.labelled(name),
            None => {
                let number = self.lanes_by_role[role as usize].fetch_add(1, Ordering::Relaxed) + 1;
                self.member.labelled(format!("{} {number}", ["thread", "task"][role as usize]).as_bytes())
            }
        }
    }

    #[cold]
    pub fn define_lane(&self, stream: u32, role: Role, name: Option<&[u8]>) -> Result<Tag> {
        let added = self.member.with_ledger(|ledger| ledger.add_lane(stream, &self.lane_name(role, name), None));
        added.map(Tag::new).map_err(|error| error.during(ErrorKind::Record))
    }

    fn new_stream(&self, streams: &mut Streams, role: Role, name: Option<&[u8]>) -> Result<Arc<StreamLock>> {
        if self.is_closed() {
            return Err(Error::CLOSED);
        }
        let _guest = sys::Guest::enter();
        let files = self.member.create_stream(Content::Text, SIDE_LEN, &self.lane_name(role, name));
        let files = files.map_err(|error| error.during(ErrorKind::Record))?;
        let (stream, _) = assemble(&self.member, files, name, streams.all.len() < STREAMS_WITH_OPEN_FILES);
        streams.all.push(stream.clone());
        Ok(stream)
    }

    /// A stream that no other thread owns. `name` is that of the first lane of a new one.
    pub fn lend_stream(&self, name: Option<&[u8]>) -> Result<Arc<StreamLock>> {
        let mut streams = sys::lock(&self.streams);
        streams.vacant.pop().map_or_else(|| self.new_stream(&mut streams, Role::Thread, name), Ok)
    }

    pub(super) fn new_task_stream(&self) -> Result<Arc<StreamLock>> {
        self.new_stream(&mut sys::lock(&self.streams), Role::Task, None)
    }

    pub fn take_back(&self, stream: Arc<StreamLock>) {
        let mut streams = sys::lock(&self.streams);
        if !self.is_closed() {
            streams.vacant.push(stream);
        }
    }

    /// Stops the latest open call of a phase on any lane but a span's. `false` if there is none.
    pub fn stop_elsewhere(&self, phase: Tag, tick: u64, values: impl Values, own: Own<'_>) -> Result<bool> {
        let _one_at_a_time = sys::lock(&self.stray_stops);
        let streams = sys::lock(&self.streams).all.clone();
        let find = |stream: &mut Stream| Ok(stream.lanes.latest_open(phase, |holder| holder != Holder::Span));
        loop {
            let mut latest = None;
            for (index, stream) in streams.iter().enumerate() {
                latest = latest.max(own.with(stream, find)?.map(|(start, _)| (start, index)));
            }
            let Some((_, index)) = latest else { return Ok(false) };
            // Its own caller may have stopped it in the meantime.
            let stop = |stream: &mut Stream| match find(stream)? {
                Some((_, lane)) => stream.stop_on(lane, phase, tick, values),
                None => Ok(false),
            };
            if own.with(&streams[index], stop)? {
                return Ok(true);
            }
        }
    }

    pub fn record(&self, phase: Tag, lane: &[u8], interval: Interval, values: impl Values) -> Result<()> {
        let (start, end) = self.member.timebase.ticks(interval)?;
        let (lane, mut text) = (self.lane_name(Role::Task, Some(lane)), Vec::new());
        values.put(&mut text);
        let failed = |error: crate::error::FileError| error.during(ErrorKind::Record);
        let mut current = sys::lock(&self.batch);
        if self.is_closed() {
            return Err(Error::CLOSED);
        }
        if let Some(Ok(full)) = &mut *current
            && !full.has_room(&text)
        {
            if full.failure.is_none() {
                full.failure = full.seal(&self.member).err().map(failed);
            }
            full.failure.clone().map_or(Ok(()), Err)?;
            *current = None;
        }
        let batch = current.get_or_insert_with(|| Batch::new(&self.member, &lane).map_err(failed));
        let batch = batch.as_mut().map_err(|error| error.clone())?;
        let lane = batch.lane(&self.member, &lane).map_err(failed)?;
        batch.add(Entry { start, end, lane, phase: phase.id(), values: &text });
        Ok(())
    }

    pub fn flush(&self, own: Own<'_>) -> Result<()> {
        let streams = sys::lock(&self.streams).all.clone();
        streams.iter().map(|stream| own.with(stream, Stream::flush)).fold(Ok(()), Result::and)
    }

    pub fn close(&self, own: Own<'_>) -> Result<()> {
        let streams = {
            let mut streams = sys::lock(&self.streams);
            self.closed.store(true, Ordering::SeqCst);
            std::mem::take(&mut *streams).all
        };
        streams.iter().for_each(|stream| stream.withdraw_bias());
        let (mut seals, mut is_stuck, mut failure) = (Vec::new(), false, None);
        let mut fail = |error: Error, events_at_risk| {
            self.count_lost(events_at_risk, &error);
            failure.get_or_insert(error);
        };
        for stream in &streams {
            let taken = own.enter(stream).map(|mut guard| {
                guard.disown();
                guard.take()
            });
            match taken {
                Ok(Some(mut stream)) => match stream.at_rest(Stream::finish) {
                    Ok(len) => seals.push(StreamEntry::sealed_note(stream.id, len)),
                    Err(error) => fail(error, stream.text.buffer.events_at_risk()),
                },
                Ok(None) => {}
                Err(_) => is_stuck = true,
            }
        }
        if let Some(Ok(mut batch)) = sys::lock(&self.batch).take()
            && let Err(error) = batch.seal(&self.member)
        {
            fail(error.during(ErrorKind::Close), batch.events_at_risk());
        }
        let outcome = match (&failure, is_stuck) {
            (Some(_), _) => Outcome::Failed,
            (None, true) => Outcome::Stuck,
            (None, false) => Outcome::Finished(seals),
        };
        let lost = self.first_side.lost();
        self.verdict(lost, failure, self.member.leave(outcome, lost))
    }

    fn verdict(&self, lost: u64, failure: Option<Error>, left: FileResult<()>) -> Result<()> {
        let elsewhere = || {
            Error::new(
                ErrorKind::Record,
                "a signal or fork handler interrupted the tracer, or a forked child could not join",
            )
        };
        match ((lost > 0).then(|| self.first_loss.get().cloned().unwrap_or_else(elsewhere)), failure) {
            (Some(cause), _) => Err(cause.causing(ErrorKind::Close, format_args!("{lost} events were lost"))),
            (None, Some(cause)) => Err(cause.causing(ErrorKind::Close, "the trace needs `ppamltracer recover`")),
            (None, None) => left.map_err(|error| error.during(ErrorKind::Close)),
        }
    }
}

fn assemble(member: &Member, files: StreamFiles, name: Option<&[u8]>, keep_open: bool) -> (Arc<StreamLock>, Arc<Side>) {
    let side = Arc::new(files.side);
    let events = EventsFile { kept_open: files.events.kept_open.filter(|_| keep_open), ..files.events };
    // SAFETY: both callers ask for `SIDE_LEN` bytes, and others use only the side's header.
    let buffer = unsafe { Buffer::new(side.clone(), events) };
    let mut lanes = Lanes::new();
    lanes.add(Tag::new(files.lane), name);
    let text = Text::new(buffer, StreamClock::new(member.timebase.clone()), files.tick, Tag::new(files.lane));
    let stream = Stream::new(files.id, text, lanes);
    (Arc::new(Biased::new(Some(stream))), side)
}
