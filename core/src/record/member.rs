//! One writer's share in a trace's files: joining, defining things, and leaving.

use std::io::ErrorKind as IoKind;
use std::sync::Mutex;

use super::buffer::EventsFile;
use super::joining::{self, Choice};
use crate::clock::Timebase;
use crate::error::{Error, ErrorKind, FileError, FileResult, OnFile, Result};
use crate::options::{Joining, Settings};
use crate::store::definitions::{self, Kind};
use crate::store::encode::{self, Tag};
use crate::store::side::{Content, Side};
use crate::store::{
    Death, Ending, Journal, Ledger, Locked, Note, Paths, StreamEntry, TraceEntry, WriterEntry, files, recognise,
};
use crate::sys::{self, HeldFile, LockMode};

pub struct Member {
    pub paths: Paths,
    pub timebase: Timebase,
    pub trace_id: u64,
    writer: u32,
    entry: WriterEntry,
    /// `None` once the writer has left.
    presence: Mutex<Option<Presence>>,
}

struct Presence {
    ledger: Ledger,
    _sign_of_life: HeldFile,
}

/// The files of a new stream.
pub struct StreamFiles {
    pub id: u32,
    pub lane: u32,
    pub side: Side,
    pub events: EventsFile,
    /// The time in the events file.
    pub tick: u64,
}

/// How far closing got with a writer's streams.
pub enum Outcome {
    /// All are written out; these notes seal them.
    Finished(Vec<Note>),
    /// A thread is stuck inside an event, so they are completed from their side files.
    Stuck,
    /// Some could not be written, so the side files stay.
    Failed,
}

impl Member {
    /// Joins the trace at the base, or replaces it. `first` runs under the same lock.
    pub fn join<T>(
        settings: &Settings,
        joining: Joining,
        first: impl FnOnce(&Member, &mut Locked<'_>) -> FileResult<T>,
    ) -> FileResult<(Self, T)> {
        let _guest = sys::Guest::enter();
        settings.paths.check_replaceable()?;
        let (inherited, mut ranks) = (joining != Joining::OrReplace, None);
        loop {
            let mut ledger = Ledger::for_writer(settings.paths.clone());
            let mut locked = if inherited { ledger.lock()? } else { ledger.lock_or_create()? };
            let (trace, rerun) = match joining::choose(&mut locked, settings, joining)? {
                Choice::Join(trace) => (trace, false),
                Choice::Rerun(trace) => (trace, true),
                Choice::Replace { .. } if locked.is_blank() && !settings.paths.master().exists() => {
                    (begin_trace(&mut locked, settings)?, false)
                }
                Choice::Replace { ranks: needed } => {
                    ranks = ranks.max(needed);
                    locked.remove_trace()?;
                    continue;
                }
            };
            locked.reap_some();
            let member =
                Self::new(&locked, settings, &trace, WriterEntry { inherited, rerun, ranks, ..WriterEntry::default() });
            let entered = member.enter(&mut locked).and_then(|sign| Ok((sign, first(&member, &mut locked)?)));
            let (sign_of_life, first) = match entered {
                Ok(entered) => entered,
                Err(error) => {
                    member.back_out(locked);
                    return Err(error);
                }
            };
            drop(locked);
            *sys::lock(&member.presence) = Some(Presence { ledger, _sign_of_life: sign_of_life });
            return Ok((member, first));
        }
    }

    fn new(locked: &Locked<'_>, settings: &Settings, trace: &TraceEntry, role: WriterEntry) -> Self {
        let timebase = Timebase::of(trace, &settings.clock);
        let (pid, host, writer) = (std::process::id(), sys::host_name(), locked.next_writer());
        let short_host = host.split('.').next().unwrap_or(&host);
        let label = match settings.job.rank {
            Some(rank) if locked.index().ranks.contains(rank) => format!("{short_host} rank {rank} pid {pid}"),
            Some(rank) => format!("{short_host} rank {rank}"),
            None if writer == 1 => String::new(),
            None => format!("pid {pid}"),
        };
        let entry = WriterEntry {
            pid,
            host,
            label,
            run: settings.job.run_id.clone(),
            launch: settings.job.launch.clone(),
            rank: settings.job.rank,
            follows: role.inherited && settings.workers_follow,
            call_ns: timebase.call_cost_ns().saturating_add(settings.binding_cost.as_nanos() as u64),
            side_dir: settings.side_dir.clone(),
            ..role
        };
        Self { paths: settings.paths.clone(), timebase, trace_id: trace.id, writer, entry, presence: Mutex::new(None) }
    }

    fn enter(&self, locked: &mut Locked<'_>) -> FileResult<HeldFile> {
        let path = self.paths.writer_lock(self.writer);
        recognise::check_replaceable(&path)?;
        files::remove(&path)?;
        let mut sign_of_life = HeldFile::open(files::existing().create_new(true), &path).on("create", &path)?;
        sign_of_life.pin();
        match sign_of_life.try_lock(LockMode::Exclusive) {
            Err(error) if error.kind() != IoKind::Unsupported => return Err(error).on("lock", &path),
            _ => locked.add_writer(self.writer, &self.entry)?,
        }
        if super::callgrind::method().is_some() {
            locked.note([Journal::damage_note(
                "`ppamltracer cache --run` measured the calls, so they were not recorded",
            )])?;
        }
        Ok(sign_of_life)
    }

    /// After a failed open, leaves no half-made trace and no writer that seems to have crashed.
    fn back_out(&self, mut locked: Locked<'_>) {
        locked.remove_leftovers([self.writer]);
        locked.remove_unannounced();
        if self.writer == 1 {
            let _ = locked.remove_trace();
        } else if locked.journal().writers.contains_key(&self.writer) {
            let _ = locked.end_writer(self.writer, Ending::Closed, []);
        }
    }

    /// The name of the writer's first lane.
    pub fn main_lane_name(&self) -> &str {
        if self.entry.label.is_empty() { "main" } else { &self.entry.label }
    }

    /// A lane's name with the writer's label before it.
    pub fn labelled(&self, name: &[u8]) -> Vec<u8> {
        [self.entry.label.as_bytes(), if self.entry.label.is_empty() { b"" } else { b" " }, name].concat()
    }

    /// Runs `act` while holding the trace's lock.
    pub fn with_ledger<T>(&self, act: impl FnOnce(&mut Locked<'_>) -> FileResult<T>) -> FileResult<T> {
        let _guest = sys::Guest::enter();
        match &mut *sys::lock(&self.presence) {
            Some(presence) => act(&mut presence.ledger.lock()?),
            None => Err(FileError::refused("add to", &self.paths.master(), "the tracer is closed")),
        }
    }

    pub fn define(&self, kind: Kind, name: &[u8], location: Option<(&[u8], u32)>) -> Result<Tag> {
        let known = sys::lock(&self.presence).as_ref().ok_or(Error::CLOSED)?.ledger.id(kind, name);
        let id = known.map_or_else(|| self.with_ledger(|ledger| ledger.define(kind, name, location)), Ok);
        id.map(Tag::new).map_err(|error| error.during(ErrorKind::Define))
    }

    pub fn phase_name(&self, phase: Tag) -> Result<Vec<u8>> {
        let presence = sys::lock(&self.presence);
        presence.as_ref().and_then(|it| it.ledger.name(Kind::Phase, phase.id())).map(Vec::from).ok_or(Error::CLOSED)
    }

    pub fn create_stream(&self, content: Content, capacity: usize, lane: &[u8]) -> FileResult<StreamFiles> {
        self.with_ledger(|locked| self.create_stream_in(locked, content, capacity, lane))
    }

    /// The files come first and the master file last, so the trace is valid at every moment.
    pub fn create_stream_in(
        &self,
        locked: &mut Locked<'_>,
        content: Content,
        capacity: usize,
        lane_name: &[u8],
    ) -> FileResult<StreamFiles> {
        let (id, lane, tick) = (locked.next_stream(), locked.next_id(Kind::Lane)?, self.timebase.now());
        let side_path = self.paths.side(self.entry.side_dir.as_deref(), self.trace_id, id);
        let mut opening = Vec::new();
        encode::time(tick, Tag::new(lane), &mut opening);
        let len = opening.len() as u64;
        let create = || {
            let path = self.paths.events(id);
            files::create(&path, &opening)?;
            let kept_open = Some(HeldFile::open(&files::existing(), &path).on("open", &path)?);
            let base = if content == Content::Text { len } else { 0 };
            let side = Side::create(&side_path, content, self.trace_id, base, capacity)?;
            locked.add_lane(id, lane_name, Some(StreamEntry::note(id, self.writer, side.volatile)))?;
            Ok(StreamFiles { id, lane, side, events: EventsFile { path, opening, kept_open }, tick })
        };
        create().inspect_err(|_| locked.remove_unannounced())
    }

    /// Ends the writer. The last to leave also completes what dead writers left.
    pub fn leave(&self, outcome: Outcome, lost: u64) -> FileResult<()> {
        let _guest = sys::Guest::enter();
        let Some(mut presence) = sys::lock(&self.presence).take() else { return Ok(()) };
        let mut locked = presence.ledger.lock()?;
        let lost = (lost > 0).then(|| WriterEntry::lost_note(self.writer, lost));
        match outcome {
            Outcome::Finished(seals) => {
                // If this fails, readers report the master file, and `recover` mends it.
                let _ = locked.restore_master();
                locked.end_writer(self.writer, Ending::Closed, seals.into_iter().chain(lost))?;
            }
            Outcome::Stuck => locked.complete(self.writer, Some(Death::now(self.entry.pid)), Ending::Closed)?,
            Outcome::Failed => return locked.note(lost),
        }
        if locked.is_in_use() { Ok(()) } else { locked.tidy_up() }
    }

    /// Lets go of a trace that has been replaced.
    pub fn forget(&self) {
        sys::lock(&self.presence).take();
    }
}

fn begin_trace(locked: &mut Locked<'_>, settings: &Settings) -> FileResult<TraceEntry> {
    let trace = Timebase::new_trace(settings.resolution);
    let mut header = Vec::new();
    definitions::header(trace.id, trace.ticks_per_second, &mut header);
    trace.note().write(&mut header);
    locked.append(&header).inspect_err(|_| drop(files::remove(&settings.paths.definitions())))?;
    Ok(trace)
}
