//! One writer's share in a trace's files: joining, defining things, and leaving.

use std::io::ErrorKind as IoKind;
use std::sync::{Arc, Mutex, OnceLock};

use ppamltracer_engine::folds::Allowance;
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::encode;
use ppamltracer_format::ids::{Ids, Location};
use ppamltracer_format::journal;
use ppamltracer_format::journal::{
    CallCost, ChildUsage, Departure, Ending, StreamEntry, TimeSource, TraceEntry, WriterEntry,
};
use ppamltracer_format::loss::Loss;
use ppamltracer_format::note::Note;
use ppamltracer_format::side::Content;

use super::joining::{self, Choice, JoinPolicy};
use crate::base::{Error, ErrorKind, FileError, FileResult, OnFile, Result};
use crate::files::{self, Board, Death, DefinitionsFile, Locked, Paths, Side};
use crate::settings::Settings;
use crate::sink::{BudgetOwner, EventsFile, SIDE_LEN, StreamLimits};
use crate::sys::{self, HeldFile, LockMode};
use crate::time::{PeakMeter, Timebase, UsageMeter};

/// It bounds the memory, and the time that sorting a batch takes.
const BATCH_LEN: usize = 4 << 20;

/// A process's membership of a trace.
pub struct Writer {
    pub paths: Paths,
    pub timebase: Timebase,
    pub trace_id: u64,
    /// Unless CPU time is not measured.
    pub usage: Option<UsageMeter>,
    pub peak: Option<PeakMeter>,
    id: u32,
    entry: WriterEntry,
    /// `None` once the writer has left.
    membership: Mutex<Option<Membership>>,
    /// It is made for the first fit.
    board: OnceLock<Arc<Board>>,
}

struct Membership {
    definitions: DefinitionsFile,
    _sign_of_life: HeldFile,
}

/// The files of a new stream.
pub struct StreamFiles {
    pub id: u32,
    pub lane: u32,
    pub side: Side,
    /// The bytes of data in the side file.
    pub capacity: usize,
    /// Under a budget.
    pub allowance: Option<Allowance>,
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

impl Writer {
    /// Joins the trace at the base, or replaces it. `first` runs under the same lock.
    pub fn join<T>(
        settings: &Settings,
        joining: JoinPolicy,
        first: impl FnOnce(&Writer, &mut Locked<'_>) -> FileResult<T>,
    ) -> FileResult<(Self, T)> {
        let _syscalls = sys::SyscallGuard::enter();
        settings.paths.check_replaceable()?;
        let (inherited, mut ranks) = (joining != JoinPolicy::OrReplace, None);
        // A trace that replaces another is as private as that was.
        let access = settings.paths.access();
        loop {
            let mut definitions = DefinitionsFile::for_writer(settings.paths.clone());
            let mut locked = if inherited { definitions.lock()? } else { definitions.lock_or_create_with(access)? };
            locked.keep_indexed();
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
            locked.adopt_format()?;
            // Without the note, the program that this process was before would only seem to have been killed.
            let _ = locked.note_departures(std::process::id());
            locked.reap_some();
            let writer =
                Self::new(&locked, settings, &trace, WriterEntry { inherited, rerun, ranks, ..WriterEntry::default() });
            let entered = writer.enter(&mut locked, settings).and_then(|sign| Ok((sign, first(&writer, &mut locked)?)));
            let (sign_of_life, first) = match entered {
                Ok(entered) => entered,
                Err(error) => {
                    writer.back_out(locked);
                    return Err(error);
                }
            };
            drop(locked);
            *sys::lock(&writer.membership) = Some(Membership { definitions, _sign_of_life: sign_of_life });
            return Ok((writer, first));
        }
    }

    fn new(locked: &Locked<'_>, settings: &Settings, trace: &TraceEntry, role: WriterEntry) -> Self {
        let timebase = Timebase::of(trace, &settings.clock);
        let (pid, host, id) = (std::process::id(), sys::host_name(), locked.next_writer());
        let short_host = host.split('.').next().unwrap_or(&host);
        let label = match settings.job.rank {
            Some(rank) if locked.index().ranks.contains(rank) => format!("{short_host} rank {rank} pid {pid}"),
            Some(rank) => format!("{short_host} rank {rank}"),
            None if id == 1 => String::new(),
            None => format!("pid {pid}"),
        };
        let (pid, label) = settings.binding.stand_in.clone().map_or((pid, label), |label| (0, label));
        let measures_cpu = settings.measures_cpu && !timebase.is_manual();
        let peak = (measures_cpu && settings.binding.stand_in.is_none()).then(PeakMeter::new).flatten();
        let entry = WriterEntry {
            pid,
            first_peak_bytes: peak.map(|meter| meter.first_bytes),
            parent_pid: sys::parent_pid(),
            host,
            label,
            run: settings.job.run_id.clone(),
            launch: settings.job.launch.clone(),
            rank: settings.job.rank,
            follows: role.inherited && settings.binding.workers_follow,
            call_ns: timebase.call_cost_ns().saturating_add(settings.binding.call_cost.as_nanos() as u64),
            side_dir: settings.side_dir.clone(),
            ..role
        };
        Self {
            paths: settings.paths.clone(),
            usage: measures_cpu.then(UsageMeter::start).flatten(),
            peak,
            timebase,
            trace_id: trace.id,
            id,
            entry,
            membership: Mutex::new(None),
            board: OnceLock::new(),
        }
    }

    fn enter(&self, locked: &mut Locked<'_>, settings: &Settings) -> FileResult<HeldFile> {
        let path = self.paths.writer_lock(self.id);
        files::check_replaceable(&path)?;
        files::io::remove(&path)?;
        let mut sign_of_life = HeldFile::open(files::io::existing().create_new(true), &path).on("create", &path)?;
        sign_of_life.pin();
        match sign_of_life.try_lock(LockMode::Exclusive) {
            Err(error) if error.kind() != IoKind::Unsupported => return Err(error).on("lock", &path),
            _ => locked.add_writer(self.id, &self.entry)?,
        }
        if settings.callgrind.is_some() {
            locked.note([journal::damage_note(
                "`ppamltracer cache --run` measured the calls, so they were not recorded",
            )])?;
        }
        Ok(sign_of_life)
    }

    /// After a failed open, leaves no half-made trace and no writer that seems to have crashed.
    fn back_out(&self, mut locked: Locked<'_>) {
        locked.remove_leftovers([self.id]);
        locked.remove_unannounced();
        if self.id == 1 {
            let _ = locked.remove_trace();
        } else if locked.journal().writers.contains_key(&self.id) {
            let _ = locked.end_writer(self.id, Ending::Closed, []);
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
    pub fn with_definitions<T>(&self, act: impl FnOnce(&mut Locked<'_>) -> FileResult<T>) -> FileResult<T> {
        let _syscalls = sys::SyscallGuard::enter();
        match &mut *sys::lock(&self.membership) {
            Some(membership) => {
                let mut locked = membership.definitions.lock()?;
                locked.keep_indexed();
                act(&mut locked)
            }
            None => Err(FileError::refused("add to", &self.paths.master(), "the tracer is closed")),
        }
    }

    /// Looks at the names that are known so far.
    pub fn with_ids<T>(&self, act: impl FnOnce(&Ids) -> T) -> Result<T> {
        sys::lock(&self.membership).as_ref().map(|membership| act(membership.definitions.ids())).ok_or(Error::CLOSED)
    }

    pub fn define(&self, kind: Kind, name: &[u8], location: Option<Location<'_>>) -> Result<u32> {
        let known = self.with_ids(|ids| ids.names(kind).get(name))?;
        let id = known.map_or_else(|| self.with_definitions(|locked| locked.define(kind, name, location)), Ok);
        id.map_err(|error| error.during(ErrorKind::Define))
    }

    pub fn board(&self) -> FileResult<Arc<Board>> {
        // The trace's lock keeps two threads from making one each.
        self.with_definitions(|_| {
            if let Some(board) = self.board.get() {
                return Ok(board.clone());
            }
            let path = self.paths.board(self.entry.side_dir.as_deref(), self.trace_id, self.id);
            let board = Board::create(&path, self.paths.access(), self.trace_id, self.id, self.timebase.clone())?;
            Ok(self.board.get_or_init(|| Arc::new(board)).clone())
        })
    }

    pub fn note_cost(&self, cost: CallCost) -> FileResult<()> {
        self.with_definitions(|locked| locked.note([cost.note(self.id)]))
    }

    /// Says that the program is leaving through `exec` or `_exit` now, or that it has stayed after all.
    pub fn note_departure(&self, is_leaving: bool) -> FileResult<()> {
        let departure = Departure { tick: Some(self.timebase.now()) };
        let note = if is_leaving { departure.note(self.id) } else { Departure::stayed_note(self.id) };
        self.with_definitions(|locked| locked.note([note]))
    }

    pub fn create_stream(&self, timing: TimeSource, lane: &[u8]) -> FileResult<StreamFiles> {
        self.with_definitions(|locked| self.create_stream_in(locked, timing, lane))
    }

    /// The files come first and the master file last, so the trace is valid at every moment.
    pub fn create_stream_in(
        &self,
        locked: &mut Locked<'_>,
        timing: TimeSource,
        lane_name: &[u8],
    ) -> FileResult<StreamFiles> {
        let content = if timing == TimeSource::Given { Content::Batch } else { Content::Words };
        let (id, lane, tick) = (locked.next_stream(), locked.next_id(Kind::Lane)?, self.timebase.now());
        let side_path = self.paths.side(self.entry.side_dir.as_deref(), self.trace_id, id);
        let mut signature = Vec::new();
        encode::time(tick, lane, &mut signature);
        let rank = locked.journal().writers.get(&self.id).map_or(0, |writer| writer.streams.len());
        let room = locked.journal().max_size().map(|_| StreamLimits::new(locked.journal().allowance(id), rank as u32));
        let capacity = match (content, room) {
            (Content::Batch, None) => BATCH_LEN,
            (_, None) => SIDE_LEN,
            (_, Some(room)) => room.side_len,
        };
        let create = || {
            let (path, access) = (self.paths.events(id), self.paths.access());
            files::create(&path, access, &signature)?;
            let kept_open = Some(HeldFile::open(&files::io::existing(), &path).on("open", &path)?);
            let side = Side::create(&side_path, access, content, self.trace_id, 0, capacity)?;
            let entry = StreamEntry { writer: self.id, volatile: side.volatile, timing, ..StreamEntry::default() };
            locked.add_lane(id, lane_name, Some(entry.introduction(id)))?;
            let (events, allowance) = (EventsFile { path, signature, kept_open }, room.map(|room| room.allowance));
            Ok(StreamFiles { id, lane, side, capacity, allowance, events, tick })
        };
        create().inspect_err(|_| locked.remove_unannounced())
    }

    /// Ends the writer. The last to leave also completes what dead writers left.
    pub fn leave(&self, outcome: Outcome, lost: Loss) -> FileResult<()> {
        let _syscalls = sys::SyscallGuard::enter();
        let Some(mut membership) = sys::lock(&self.membership).take() else { return Ok(()) };
        let mut locked = membership.definitions.lock()?;
        locked.keep_indexed();
        let lost = WriterEntry::lost_note(self.id, lost);
        match outcome {
            Outcome::Finished(seals) => {
                // If this fails, readers report the master file, and `recover` mends it.
                let _ = locked.restore_master();
                let usage =
                    self.usage.as_ref().and_then(UsageMeter::read).map(|it| WriterEntry::usage_note(self.id, it));
                let cpu_ns = self.usage.as_ref().map_or(0, UsageMeter::children_ns);
                let later_writers = locked.next_writer().saturating_sub(self.id + 1);
                let children = (cpu_ns > 0).then(|| ChildUsage { cpu_ns, later_writers }.note(self.id));
                let chains =
                    self.board.get().into_iter().flat_map(|board| board.news()).map(|(id, news)| news.note(id));
                let notes = seals.into_iter().chain(chains).chain(lost).chain(usage).chain(children);
                locked.end_writer(self.id, Ending::Closed, notes)?;
            }
            Outcome::Stuck => locked.complete(self.id, Some(Death::now(self.entry.pid)), Ending::Closed)?,
            Outcome::Failed => return locked.note(lost),
        }
        if locked.is_in_use() { Ok(()) } else { locked.tidy_up() }
    }

    /// Lets go of a trace that has been replaced.
    pub fn forget(&self) {
        sys::lock(&self.membership).take();
    }
}

impl BudgetOwner for Writer {
    fn spend(&self, needed: u64, spare: u64) -> FileResult<Option<u64>> {
        self.with_definitions(|locked| locked.spend(needed, spare))
    }

    fn charge(&self, bytes: u64) -> FileResult<()> {
        self.with_definitions(|locked| locked.charge(bytes))
    }

    fn save(&self, stream: u32, file: &[u8]) -> FileResult<()> {
        // Another run may have the base by now.
        files::check_standing(&self.paths, self.trace_id)?;
        files::write_figures(&self.paths, stream, file)
    }

    fn mark_folded(&self, stream: u32) -> FileResult<()> {
        self.with_definitions(|locked| locked.mark_folded(stream))
    }

    fn trace_id(&self) -> u64 {
        self.trace_id
    }
}

fn begin_trace(locked: &mut Locked<'_>, settings: &Settings) -> FileResult<TraceEntry> {
    let trace = TraceEntry { max_size: settings.max_size, ..Timebase::new_trace(settings.resolution) };
    let header = trace.header(trace.max_size.is_some());
    locked.append(&header).inspect_err(|_| drop(files::io::remove(&settings.paths.definitions())))?;
    Ok(trace)
}
