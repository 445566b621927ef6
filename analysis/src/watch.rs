//! Following a trace while it is written. Each stream's text goes through a folder once, as it comes.

use std::collections::{BTreeMap, HashMap};
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use ppamltracer_core::store::{OnFile, Paths, check_standing};
use ppamltracer_engine::UnendedCall;
use ppamltracer_engine::folds::{Allowance, CallFolder, Folded, Stored};
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::journal::TimeSource;
use ppamltracer_format::memory::Limit;

use crate::error::Result;
use crate::locate::locate;
use crate::memory::RunMemory;
use crate::name::Name;
use crate::otf::definitions::Definitions;
use crate::summary::{Detail, Summary};
use crate::trace::{Fate, Snapshot, Stream, Trace};

/// A trace that is being followed.
pub struct Watch {
    paths: Paths,
    definitions: Definitions,
    streams: BTreeMap<u32, Followed>,
    last: Option<Summary>,
}

/// A trace at one moment.
#[derive(Debug)]
#[non_exhaustive]
pub struct Update {
    /// The figures so far. While a program runs, they count its open calls until now, and no call as kept.
    pub summary: Summary,
    /// Whether any program still has the trace open.
    pub is_running: bool,
    /// The memory that the running programs on this host have now, and their limit.
    pub memory: Option<(u64, Option<Limit>)>,
    /// What each phase has done since the update before, or else since the start.
    pub recent: HashMap<Name, Recent>,
    /// The lanes of running programs that are in some call, each with its calls, outermost first.
    pub lanes: Vec<(Name, Vec<OpenCall>)>,
}

/// What a phase has done lately.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Recent {
    /// Calls that started, per second.
    pub rate: f64,
    /// Its total time, as a fraction of what [`Summary::run_ns`] has grown by.
    pub total: f64,
    /// Its self time, likewise.
    pub own: f64,
}

/// A call that has not ended.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct OpenCall {
    /// Its phase.
    pub phase: Name,
    /// How long it has run.
    pub duration_ns: u64,
}

#[derive(Default)]
struct Followed {
    /// While more text may come: the folder, and how much it has read.
    folder: Option<(Box<CallFolder>, u64)>,
    folded: Option<Folded>,
    open_calls: Vec<UnendedCall>,
    is_finished: bool,
}

impl Followed {
    fn update(&mut self, stream: &mut Stream, events: &Path) -> Result<()> {
        let view = stream.view.as_ref();
        self.is_finished = view.is_none();
        if let Some(folded) = stream.folded.take() {
            self.folder = None;
            self.folded = Some(folded);
            self.open_calls = view.map_or_else(Vec::new, |view| view.open_calls.clone());
            return Ok(());
        }
        let (mut folder, len) =
            self.folder.take().unwrap_or_else(|| (Box::new(CallFolder::new(Allowance::default())), 0));
        let (file_len, tail) = view.map_or((stream.stored_len, &[][..]), |view| (view.file_len, &view.tail));
        if let Some(unread @ 1..) = file_len.checked_sub(len) {
            let mut file = File::open(events).on("read", events)?;
            file.seek(SeekFrom::Start(len)).and_then(|_| folder.read_text(file.take(unread))).on("read", events)?;
        }
        folder.read_text(tail.get(len.saturating_sub(file_len) as usize..).unwrap_or_default()).on("read", events)?;
        self.open_calls = folder.open_calls();
        // Its open calls are ended in a copy.
        if let Some(Stored::Running(copy, _)) = Stored::decode(&folder.encode(0, 0), 0) {
            self.folded = Some(copy.finish(stream.end, stream.timing == TimeSource::Cpu).folded);
        }
        // A batch is sorted anew each time.
        let can_go_on = view.is_some_and(|view| view.batch.is_none());
        self.folder = can_go_on.then_some((folder, len.max(file_len + tail.len() as u64)));
        Ok(())
    }
}

impl Watch {
    /// Follows a trace, given by its base, any of its files, or a folder that holds only it.
    pub fn open(given: impl AsRef<Path>) -> Result<Self> {
        Ok(Self::at(locate(given.as_ref())?))
    }

    fn at(paths: Paths) -> Self {
        Self { paths, definitions: Definitions::default(), streams: BTreeMap::new(), last: None }
    }

    /// What every file's name starts with.
    pub fn base(&self) -> &Path {
        self.paths.base()
    }

    /// Reads what is new. If another run has replaced the trace, it starts again with that.
    pub fn update(&mut self) -> Result<Update> {
        let is_same = |id| check_standing(&self.paths, id).is_ok();
        if !self.definitions.journal.trace.as_ref().is_some_and(|trace| is_same(trace.id)) {
            *self = Self::at(self.paths.clone());
            self.definitions = Definitions::read(&self.paths.definitions())?.unwrap_or_default();
            if !self.definitions.journal.is_in_use(&self.paths) {
                let summary = Summary::of(&Trace::at(&self.paths)?, &Detail::default())?;
                return Ok(Update {
                    summary,
                    is_running: false,
                    memory: None,
                    recent: HashMap::new(),
                    lanes: Vec::new(),
                });
            }
        }
        let Self { paths, definitions, streams, .. } = self;
        let read_definitions = &mut || definitions.read_more(&paths.definitions()).map(|()| definitions.clone());
        let needs_figures = &|id| !streams.get(&id).is_some_and(|stream| stream.is_finished);
        let mut trace = Trace::taken(paths, &mut Snapshot { read_definitions, needs_figures, is_live: true })?;
        for stream in &mut trace.streams {
            let followed = streams.entry(stream.id).or_default();
            if !followed.is_finished {
                followed.update(stream, &paths.events(stream.id))?;
            }
        }
        let summary = Summary::of_figures(
            &trace,
            trace.streams.iter().filter_map(|it| Some((it, streams[&it.id].folded.as_ref()?))),
        );
        let is_running = trace.writers.values().any(|writer| writer.fate == Fate::Running);
        let (recent, lanes) = (recent(&summary, self.last.as_ref()), self.open_calls(&trace));
        self.last = Some(summary.clone());
        Ok(Update { summary, is_running, memory: RunMemory::now(&trace), recent, lanes })
    }

    fn open_calls(&self, trace: &Trace) -> Vec<(Name, Vec<OpenCall>)> {
        let is_running = |stream: &&Stream| stream.writer.is_some_and(|id| trace.writers[&id].fate == Fate::Running);
        let mut lanes = BTreeMap::<u32, (Name, Vec<OpenCall>)>::new();
        for stream in trace.streams.iter().filter(is_running) {
            let name = |kind, id| trace.definition(stream, kind, id).map(|it| it.name.clone()).unwrap_or_default();
            for &UnendedCall { lane, phase, start } in &self.streams[&stream.id].open_calls {
                let duration_ns = trace.to_ns(stream.end.saturating_sub(start));
                let calls = &mut lanes.entry(lane).or_insert_with(|| (name(Kind::Lane, lane), Vec::new())).1;
                calls.push(OpenCall { phase: name(Kind::Phase, phase), duration_ns });
            }
        }
        lanes.into_values().collect()
    }
}

fn recent(now: &Summary, before: Option<&Summary>) -> HashMap<Name, Recent> {
    let earlier: HashMap<_, _> = before.iter().flat_map(|it| &it.phases).map(|phase| (&phase.name, phase)).collect();
    let grown = now.phases.iter().map(|phase| {
        let then = earlier.get(&phase.name).map_or([0; 3], |then| [then.calls, then.total_ns, then.self_ns]);
        let now = [phase.calls, phase.total_ns, phase.self_ns];
        (&phase.name, [0, 1, 2].map(|index| now[index].saturating_sub(then[index]) as f64))
    });
    let wall_ns = now.wall_ns.saturating_sub(before.map_or(0, |before| before.wall_ns)).max(1) as f64;
    let run_ns = grown.clone().map(|(_, [.., own])| own).sum::<f64>().max(wall_ns);
    let recent = |[calls, total, own]: [f64; 3]| Recent {
        rate: 1e9 * calls / wall_ns,
        total: total / run_ns,
        own: own / run_ns,
    };
    grown.map(|(name, grown)| (name.clone(), recent(grown))).collect()
}
