//! One open tracer in one process: its streams, and what concerns all of them.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use super::biased::{Biased, Guard, Stuck};
use super::buffer::{Buffer, EventsFile, SIDE_LEN};
use super::finished::Batch;
use super::lanes::Lanes;
use super::member::{Member, Outcome, StreamFiles};
use super::spin::Patience;
use super::stream::Stream;
use super::tasks::{Spread, TaskStreams};
use super::text::Text;
use crate::clock::StreamClock;
use crate::error::{Error, ErrorKind, FileResult, Result};
use crate::options::{Joining, Settings};
use crate::store::StreamEntry;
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
    pub(super) batch: Biased<Option<Result<Batch>>>,
    /// One stop at a time searches other lanes, or two could each miss the call meant for them.
    stray_stops: Mutex<()>,
    lanes_by_role: [AtomicU32; 2],
    is_rank: bool,
    stops_failed_starts: bool,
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

pub(super) fn lock<'a, T>(lock: &'a Biased<T>, patience: &mut Patience) -> Result<Guard<'a, T>> {
    lock.lock(patience).map_err(|stuck| match stuck {
        Stuck::Reentered => Error::REENTERED,
        Stuck::Suspended => Error::SUSPENDED,
        Stuck::NoFence => Error::new(ErrorKind::Record, "another thread's events are out of reach without membarrier"),
    })
}

/// Locks a stream from any thread, and repairs it if need be.
pub fn enter<'a>(stream: &'a StreamLock, patience: &mut Patience) -> Result<Guard<'a, Option<Stream>>> {
    let mut guard = lock(stream, patience)?;
    guard.mend(|stream| stream.iter_mut().try_for_each(|stream| stream.at_rest(Stream::repair)))?;
    Ok(guard)
}

pub fn with_stream<T>(stream: &StreamLock, act: impl FnOnce(&mut Stream) -> Result<T>) -> Result<T> {
    enter(stream, &mut { Patience::FULL })?.as_mut().ok_or(Error::CLOSED)?.at_rest(act)
}

impl Recorder {
    pub fn open(settings: &Settings, joining: Joining) -> Result<Self> {
        let (member, files) = Member::join(settings, joining, |member, locked| {
            member.create_stream_in(locked, Content::Text, SIDE_LEN, member.main_lane_name().as_bytes())
        })
        .map_err(|error| error.during(ErrorKind::Open))?;
        let name = settings.main_task.map(|_| member.main_lane_name().as_bytes());
        let (stream, first_side) = assemble(&member, files, name, true, !settings.raises);
        let (task_streams, mut vacant) = (TaskStreams::new(), vec![stream.clone()]);
        if let Some(task) = settings.main_task {
            with_stream(&stream, |stream| stream.lanes.name_task(task, name, || Err(Error::CLOSED)))?;
            task_streams.pick(Spread::of(task)).get_or_init(|| Ok(vacant.remove(0)));
        }
        Ok(Self {
            member,
            closed: AtomicBool::new(false),
            streams: Mutex::new(Streams { all: vec![stream], vacant }),
            task_streams,
            batch: Biased::new(None),
            stray_stops: Mutex::default(),
            lanes_by_role: [AtomicU32::new(1), AtomicU32::new(0)],
            is_rank: settings.job.rank.is_some(),
            stops_failed_starts: !settings.raises,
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
        self.first_side.count_lost(events);
        self.first_loss.get_or_init(|| cause.clone());
    }

    /// Ranks run the same code, so the names they give need the rank to tell them apart.
    pub(super) fn lane_name(&self, role: Role, given: Option<&[u8]>) -> Vec<u8> {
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
        let keep_open = streams.all.len() < STREAMS_WITH_OPEN_FILES;
        let (stream, _) = assemble(&self.member, files, name, keep_open, self.stops_failed_starts);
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

    /// An error once closing has begun, when finding no call in them would mean nothing.
    fn all_streams(&self) -> Result<Vec<Arc<StreamLock>>> {
        let streams = sys::lock(&self.streams);
        if self.is_closed() { Err(Error::CLOSED) } else { Ok(streams.all.clone()) }
    }

    /// Stops the latest open call of a phase on any lane but a span's. `false` if there is none.
    pub fn stop_elsewhere(&self, phase: Tag, tick: u64, values: impl Values) -> Result<bool> {
        let _one_at_a_time = sys::lock(&self.stray_stops);
        let streams = self.all_streams()?;
        let find = |stream: &mut Stream| Ok(stream.lanes.latest_open(phase));
        loop {
            let mut latest = None;
            for (index, stream) in streams.iter().enumerate() {
                latest = latest.max(with_stream(stream, find)?.map(|(start, _)| (start, index)));
            }
            let Some((_, index)) = latest else { return Ok(false) };
            // Its own caller may have stopped it in the meantime.
            let stop = |stream: &mut Stream| match find(stream)? {
                Some((_, lane)) => stream.stop_on(lane, phase, tick, values),
                None => Ok(false),
            };
            if with_stream(&streams[index], stop)? {
                return Ok(true);
            }
        }
    }

    pub fn flush(&self) -> Result<()> {
        let streams = self.all_streams()?;
        streams.iter().map(|stream| with_stream(stream, Stream::flush)).fold(Ok(()), Result::and)
    }

    pub fn close(&self) -> Result<()> {
        let streams = {
            let mut streams = sys::lock(&self.streams);
            self.closed.store(true, Ordering::SeqCst);
            std::mem::take(&mut *streams).all
        };
        if self.first_side.is_superseded() {
            self.member.forget();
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
        for stream in &streams {
            let taken = enter(stream, &mut patience).map(|mut guard| {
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
        match lock(&self.batch, &mut patience).map(|mut batch| batch.take()) {
            Ok(Some(Ok(mut batch))) => {
                if let Err(error) = batch.seal(&self.member) {
                    fail(error.during(ErrorKind::Close), batch.events_at_risk());
                }
            }
            Ok(_) => {}
            Err(_) => is_stuck = true,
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

fn assemble(
    member: &Member,
    files: StreamFiles,
    name: Option<&[u8]>,
    keep_open: bool,
    stops_failed_starts: bool,
) -> (Arc<StreamLock>, Arc<Side>) {
    let side = Arc::new(files.side);
    let events = EventsFile { kept_open: files.events.kept_open.filter(|_| keep_open), ..files.events };
    // SAFETY: both callers ask for `SIDE_LEN` bytes, and others use only the side's header.
    let buffer = unsafe { Buffer::new(side.clone(), events) };
    let mut lanes = Lanes::new();
    lanes.add(Tag::new(files.lane), name);
    let text = Text::new(buffer, StreamClock::new(member.timebase.clone()), files.tick, Tag::new(files.lane));
    let stream = Stream::new(files.id, text, lanes, stops_failed_starts);
    (Arc::new(Biased::new(Some(stream))), side)
}
