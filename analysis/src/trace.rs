//! An opened trace: its definitions, where each stream's text is, and how its writers ended.

use std::collections::BTreeMap;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::{Duration, SystemTime};

use ppamltracer_core::store::{Fault, Journal, OnFile, Paths, StreamView};
use ppamltracer_engine::folds::{Folded, Stored};
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::fact::Fact;
use ppamltracer_format::journal::{Ending, FORMAT, TimeSource, WriterEntry};
use ppamltracer_format::loss::Loss;
use ppamltracer_format::{batch, master};

use crate::error::{Error, Result};
use crate::locate::{identity, locate};
use crate::name::Name;
use crate::otf::definitions::{Definition, Definitions};
use crate::otf::{lines, relay};
use crate::otf2::{Archive, anchor_id, is_anchor};
use crate::progress::Progress;
use crate::selection::Narrowing;
use crate::sniff;
use crate::stan_files::{self, Imported};

/// What OTF says to assume.
pub(crate) const DEFAULT_TICKS_PER_SECOND: u64 = 1_000_000;
/// A million streams and lanes fit in this.
const MAX_MASTER_LEN: u64 = 64 << 20;

/// A trace as it stood when it was opened. It can be read any number of times, and reading never
/// changes a file or delays a writer.
#[derive(Debug)]
pub struct Trace {
    pub(crate) paths: Paths,
    pub(crate) definitions: Definitions,
    pub(crate) ticks_per_second: u64,
    pub(crate) has_resolution: bool,
    pub(crate) streams: Vec<Stream>,
    pub(crate) writers: BTreeMap<u32, Writer>,
    /// What is known to be missing or wrong before any event is read.
    pub(crate) damage: Vec<String>,
    pub(crate) narrowing: Option<Narrowing>,
    /// Its summaries have net times in place of measured ones.
    pub(crate) is_net: bool,
    pub(crate) progress: Progress,
    /// If its files are OTF2.
    pub(crate) archive: Option<Archive>,
    /// If it was made from Stan's files.
    pub(crate) imported: Option<Imported>,
}

#[derive(Debug, Default)]
pub(crate) struct Stream {
    pub id: u32,
    pub lanes: Vec<u32>,
    pub writer: Option<u32>,
    /// Without a writer, streams that have the same number here are of one process.
    pub process: u32,
    pub timing: TimeSource,
    /// The size that its writer gave the finished file.
    pub sealed: Option<u64>,
    /// For a stream that is not finished.
    pub view: Option<StreamView>,
    /// Where its open calls end, if that is after its own last event.
    pub end: u64,
    pub local: Option<Definitions>,
    /// The size of its file on disk.
    pub stored_len: u64,
    /// If its writer has several batches of finished calls: the first reads them all, which are at these places among
    /// the trace's streams, and the others read none.
    pub batches: Option<Vec<usize>>,
    /// A size budget has folded some of its calls, so its text has only those that are kept.
    pub is_folded: bool,
    /// Those of all its calls, unless it is whole or they are lost.
    pub folded: Option<Folded>,
}

impl Stream {
    /// That fault in words, if it has it.
    pub fn lost_figures(&self, paths: &Paths) -> Option<String> {
        let fault = || Fault::Figures(paths.figures(self.id)).describe(&paths.events(self.id));
        (self.is_folded && self.folded.is_none()).then(fault)
    }

    /// No call that ended before this tick is folded.
    pub fn whole_until(&self) -> u64 {
        self.folded.as_ref().map_or(0, |folded| folded.whole.until)
    }
}

/// How a snapshot is taken.
pub(crate) struct Snapshot<'a> {
    pub read_definitions: &'a mut dyn FnMut() -> Result<Definitions>,
    /// Whether the figures of a finished stream are to be read.
    pub needs_figures: &'a dyn Fn(u32) -> bool,
    /// The open calls of running programs last until now, and not only until their last event.
    pub is_live: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fate {
    Closed,
    Running,
    Died { recovered: bool },
}

#[derive(Debug)]
pub(crate) struct Writer {
    pub entry: WriterEntry,
    pub fate: Fate,
    /// Some of its events were only in memory.
    pub volatile: bool,
}

impl Trace {
    /// Opens a trace by its base, any of its files, or a folder that holds only it.
    pub fn open(given: impl AsRef<Path>) -> Result<Self> {
        Self::open_all(&[given.as_ref().to_owned()])
    }

    /// The same, or else the fits in these CSV files of Stan's, or in these folders of them.
    pub fn open_all(given: &[PathBuf]) -> Result<Self> {
        match (stan_files::files_among(given)?, given) {
            (Some(files), _) => {
                let imported = stan_files::import(&files)?;
                let trace = Self::at(&Paths::new(&imported.base()))?;
                Ok(Self { imported: Some(imported), ..trace })
            }
            (None, [one]) => Self::at(&locate(one)?),
            (None, _) => {
                let first = given.first().map_or(Path::new(""), PathBuf::as_path);
                Err(Error::about(first, "give one trace, or Stan's CSV files; `ppamltracer merge` combines traces"))
            }
        }
    }

    pub(crate) fn at(paths: &Paths) -> Result<Self> {
        if is_anchor(paths.base()) {
            return Self::of_archive(paths);
        }
        let read_definitions = &mut || Ok(Definitions::read(&paths.definitions())?.unwrap_or_default());
        Self::taken(paths, &mut Snapshot { read_definitions, needs_figures: &|_| true, is_live: false })
    }

    pub(crate) fn taken(paths: &Paths, how: &mut Snapshot<'_>) -> Result<Self> {
        const TRIES: usize = 10;
        let mut trace = Self::snapshot(paths, how)?;
        for _ in 1..TRIES {
            if trace.writers.values().all(|writer| writer.entry.ending.is_some()) {
                break;
            }
            // Names may have been added since. And a writer that closed meanwhile looks like a dead one.
            let latest = read_global(paths, how)?;
            let is_suspect = !trace.damage.is_empty()
                || trace.writers.values().any(|writer| writer.fate == Fate::Died { recovered: false });
            if latest.len == trace.definitions.len || !is_suspect {
                trace.definitions = latest;
                break;
            }
            trace = Self::snapshot(paths, how)?;
        }
        trace.tell_lanes_apart();
        Ok(trace)
    }

    fn snapshot(paths: &Paths, how: &mut Snapshot<'_>) -> Result<Self> {
        // A stream enters the definitions before the master file, so this order finds it in both.
        let (listed, is_readable) = read_master(paths)?;
        let mut definitions = read_global(paths, how)?;
        let mut streams: BTreeMap<u32, Stream> = listed
            .into_iter()
            .map(|(id, lanes)| (id, Stream { id, lanes, process: id, ..Stream::default() }))
            .collect();
        for (id, lanes) in definitions.journal.master() {
            let entry = &definitions.journal.streams[&id];
            let stream = streams.entry(id).or_default();
            (stream.id, stream.writer, stream.sealed) = (id, Some(entry.writer), entry.sealed);
            stream.lanes.extend(lanes);
            (stream.is_folded, stream.timing) = (entry.folded, entry.timing);
        }
        if streams.is_empty() && definitions.journal.trace.is_none() {
            let cause = match is_readable {
                true => "it is missing, or lists no streams".to_owned(),
                false => format!("this is not an OTF master file{}", sniff::aside(&paths.master())),
            };
            return Err(Error::about(&paths.master(), cause));
        }
        let mut damage = definitions.journal.damage.clone();
        let writers = view_writers(paths, &definitions.journal, how.is_live, &mut streams, &mut damage)?;
        let mut streams: Vec<Stream> = streams.into_values().collect();
        for stream in &mut streams {
            stream.lanes.sort_unstable();
            stream.lanes.dedup();
            if stream.writer.is_none() {
                stream.local = Definitions::read(&paths.of_stream(stream.id, "def"))?;
            }
            stream.local.iter().for_each(|local| definitions.fill_gaps_from(local));
            stream.stored_len = lines::stored_len(&paths.events(stream.id));
            if stream.is_folded && stream.view.is_none() && (how.needs_figures)(stream.id) {
                stream.folded = definitions.journal.read_figures(paths, stream.id, &[])?.and_then(Stored::ended);
                damage.extend(stream.lost_figures(paths).filter(|fault| !damage.contains(fault)));
            }
        }
        gather_batches(&mut streams);
        let all_definitions = streams.iter().filter_map(|stream| stream.local.as_ref());
        let resolution =
            definitions.ticks_per_second.or_else(|| all_definitions.filter_map(|local| local.ticks_per_second).next());
        let ticks_per_second = resolution.unwrap_or(DEFAULT_TICKS_PER_SECOND);
        let mut trace = Self {
            paths: paths.clone(),
            definitions,
            ticks_per_second,
            has_resolution: resolution.is_some(),
            progress: Progress::new(streams.iter().map(|stream| stream.stored_len).sum()),
            streams,
            writers,
            damage,
            narrowing: None,
            is_net: false,
            archive: None,
            imported: None,
        };
        trace.check_structure(is_readable)?;
        Ok(trace)
    }

    fn check_structure(&mut self, master_is_readable: bool) -> Result<()> {
        let (path, master) = (self.paths.definitions(), self.paths.master());
        let is_quiet = self.writers.values().all(|writer| writer.entry.ending.is_some());
        if self.definitions.is_cut && is_quiet {
            self.damage.push(format!("{} is cut short", path.display()));
        } else if !self.has_resolution {
            self.damage
                .push(format!("{} gives no timer resolution, so ticks are taken as microseconds", path.display()));
        }
        if let Some(line) = self.definitions.first_bad_line {
            self.damage.push(format!("{} has a line that is not a definition (line {line})", path.display()));
        }
        if !master_is_readable || (is_quiet && !self.is_master_whole()?) {
            self.damage.push(format!("{} is cut short or damaged", master.display()));
        }
        Ok(())
    }

    /// Whether the master file lists every lane that the journal does.
    pub(crate) fn is_master_whole(&self) -> Result<bool> {
        Ok(!master::add_missing(&mut read_master(&self.paths)?.0, self.definitions.journal.master()))
    }

    /// From now on, the total, self and CPU times in its summaries and flame graphs leave out what recording cost.
    pub fn use_net_times(&mut self) {
        self.is_net = true;
    }

    /// Whether its net times rest on measured costs, and not on estimates.
    pub fn has_measured_costs(&self) -> bool {
        // The writer of `run --auto`'s results has no process, and makes no calls.
        let makes_calls = |entry: &&WriterEntry| entry.pid != 0 || entry.label.is_empty();
        self.writers.values().map(|writer| &writer.entry).filter(makes_calls).all(|entry| entry.cost.is_some())
    }

    /// The text that the trace has kept of a source which is in no file, such as a notebook's cell.
    pub fn kept_sources(&self) -> impl Iterator<Item = (Name, &str)> {
        self.definitions.journal.facts.iter().filter_map(|fact| match fact {
            Fact::Source { file, text } => Some((Name::new(file), text.as_str())),
            _ => None,
        })
    }

    /// What every file's name starts with, or an OTF2 archive's anchor file.
    pub fn base(&self) -> &Path {
        self.imported.as_ref().map_or(self.paths.base(), |imported| &imported.name)
    }

    /// Whether another run has taken this trace's place since it was opened, so that reading it
    /// again would give nonsense.
    pub fn is_replaced(&self) -> bool {
        if let Some(archive) = &self.archive {
            return anchor_id(self.base()) != Some(archive.id);
        }
        let id = |trace: &Trace| trace.definitions.journal.trace.as_ref().map(|entry| entry.id);
        !Trace::at(&self.paths).is_ok_and(|now| id(&now) == id(self))
    }

    /// When its first writer opened it, or for another program's trace, when it was last written.
    pub fn started(&self) -> Option<SystemTime> {
        let since_1970 =
            |zero: i64| Some(Duration::from_nanos(self.to_ns(self.first_tick().ok()?).checked_add_signed(zero)?));
        match self.zero_epoch_ns() {
            Some(zero) => SystemTime::UNIX_EPOCH.checked_add(since_1970(zero)?),
            None => identity(self.base())?.metadata().and_then(|file| file.modified()).ok(),
        }
    }

    /// Tick 0 in nanoseconds since 1970. OTF 1 traces from other programs do not say.
    pub fn zero_epoch_ns(&self) -> Option<i64> {
        let of_archive = |(tick, ns): (u64, u64)| (i128::from(ns) - i128::from(self.to_ns(tick))).try_into().ok();
        let noted = self.definitions.journal.trace.as_ref().map(|trace| trace.zero_epoch_ns);
        noted.or_else(|| of_archive(self.archive.as_ref()?.epoch?))
    }

    pub(crate) fn definitions_file(&self) -> PathBuf {
        self.archive.as_ref().map_or_else(|| self.paths.definitions(), |archive| archive.definitions_file.clone())
    }

    pub(crate) fn events_file(&self, stream: &Stream) -> PathBuf {
        let of_archive = |archive: &Archive| archive.file(&archive.locations[stream.id as usize - 1], "evt");
        self.archive.as_ref().map_or_else(|| self.paths.events(stream.id), of_archive)
    }

    /// The size of its files, without the side files.
    pub(crate) fn size(&self) -> u64 {
        let figures = self.streams.iter().filter(|stream| stream.is_folded).map(|it| self.paths.figures(it.id));
        let others = figures.chain([self.paths.definitions(), self.paths.master()]);
        self.progress.total() + others.map(|file| lines::stored_len(&file)).sum::<u64>()
    }

    /// A folded stream's figures, if the selection takes in all its time.
    pub(crate) fn whole_figures<'a>(&self, stream: &'a Stream) -> Option<&'a Folded> {
        let covers = |it: &Narrowing, (first, last)| it.ticks.contains(&first) && it.ticks.contains(&last);
        let is_covered = |folded: &&Folded| {
            self.narrowing.as_ref().zip(folded.figures.span).is_none_or(|(it, span)| covers(it, span))
        };
        stream.folded.as_ref().filter(is_covered)
    }

    /// Whether the selection has this phase.
    pub(crate) fn is_chosen(&self, phase: &Name) -> bool {
        self.narrowing.as_ref().is_none_or(|it| it.selection.phases.is_empty() || it.selection.phases.contains(phase))
    }

    pub(crate) fn lost(&self) -> Loss {
        self.writers.values().fold(Loss::default(), |sum, writer| sum.and(writer.entry.lost))
    }

    /// How far the current pass over the events has come. Another thread may watch it.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    pub(crate) fn to_ns(&self, ticks: u64) -> u64 {
        match ticks.checked_mul(1_000_000_000) {
            Some(product) => product / self.ticks_per_second,
            None => {
                (u128::from(ticks) * 1_000_000_000 / u128::from(self.ticks_per_second)).try_into().unwrap_or(u64::MAX)
            }
        }
    }

    pub(crate) fn definition<'a>(&'a self, stream: &'a Stream, kind: Kind, id: u32) -> Option<&'a Definition> {
        let twins = stream.view.as_ref().filter(|_| kind == Kind::Lane).map_or(&[][..], |view| &view.twins);
        let id = batch::lane_of(twins, id);
        stream.local.iter().chain([&self.definitions]).find_map(|definitions| definitions.named.get(&(kind, id)))
    }

    /// The file and line of a phase's definition.
    pub(crate) fn location(&self, stream: &Stream, phase: &Definition) -> Option<(Name, u32)> {
        let mut tables = stream.local.iter().chain([&self.definitions]);
        let &(file, line) = tables.find_map(|definitions| definitions.locations.get(&phase.detail))?;
        Some((self.definition(stream, Kind::File, file)?.name.clone(), line))
    }

    /// Whether a size budget has folded calls that were recorded after the fact.
    pub(crate) fn may_hide_nesting(&self) -> bool {
        self.streams.iter().any(|stream| stream.is_folded && stream.timing == TimeSource::Given)
    }

    /// The streams, for a new pass over them in order.
    pub(crate) fn pass(&self) -> &[Stream] {
        self.progress.restart();
        &self.streams
    }

    /// Runs `read` on every stream, several at a time, and folds the results with `gather`.
    pub(crate) fn for_each_stream<'a, T>(
        &'a self,
        read: impl Fn(&'a Stream) -> Result<T> + Sync,
        gather: impl FnMut(&Stream, T) + Send,
    ) -> Result<()> {
        let (streams, next, gather) = (self.pass(), AtomicUsize::new(0), Mutex::new(gather));
        let work = || {
            while let Some(stream) = streams.get(next.fetch_add(1, Ordering::Relaxed)) {
                let result = read(stream).inspect_err(|_| next.store(streams.len(), Ordering::Relaxed))?;
                gather.lock().expect("another reader has panicked")(stream, result);
            }
            Ok(())
        };
        relay::on_threads(cores().min(streams.len()), work)
    }
}

fn gather_batches(streams: &mut [Stream]) {
    let mut by_writer = BTreeMap::<Option<u32>, Vec<usize>>::new();
    for (place, stream) in streams.iter().enumerate().filter(|(_, it)| it.timing == TimeSource::Given && !it.is_folded)
    {
        by_writer.entry(stream.writer).or_default().push(place);
    }
    for places in by_writer.into_values().filter(|places| places.len() > 1) {
        for &place in &places {
            streams[place].batches = Some(if place == places[0] { places.clone() } else { Vec::new() });
        }
    }
}

/// How many threads are worth running at once.
pub(crate) fn cores() -> usize {
    const MAX_THREADS: usize = 16;
    static CORES: LazyLock<usize> = LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from));
    CORES.min(MAX_THREADS)
}

fn read_master(paths: &Paths) -> Result<(BTreeMap<u32, Vec<u32>>, bool)> {
    let path = paths.master();
    let mut text = Vec::new();
    if let Some(file) = lines::open(&path, &Progress::default()).on("read", &path)? {
        file.take(MAX_MASTER_LEN + 1).read_to_end(&mut text).on("read", &path)?;
    }
    if text.len() as u64 > MAX_MASTER_LEN {
        return Err(Error::about(&path, format!("a master file has at most {} MiB", MAX_MASTER_LEN >> 20)));
    }
    if master::is_iofsl(&text) {
        return Err(Error::about(&path, "this trace has libotf's IOFSL layout, which ppamltracer does not read"));
    }
    Ok(master::parse(&text))
}

fn read_global(paths: &Paths, how: &mut Snapshot<'_>) -> Result<Definitions> {
    let definitions = (how.read_definitions)()?;
    match &definitions.journal.trace {
        Some(trace) if trace.format > FORMAT => {
            let format = trace.format;
            let cause = format!("it has format {format}, from a later ppamltracer; this one reads up to {FORMAT}");
            Err(Error::about(&paths.definitions(), cause))
        }
        _ => Ok(definitions),
    }
}

fn view_writers(
    paths: &Paths,
    journal: &Journal,
    is_live: bool,
    streams: &mut BTreeMap<u32, Stream>,
    damage: &mut Vec<String>,
) -> Result<BTreeMap<u32, Writer>> {
    let mut writers = BTreeMap::new();
    for (&id, entry) in &journal.writers {
        let mut entry = entry.clone();
        let fate = match entry.ending {
            Some(Ending::Closed) => Fate::Closed,
            Some(Ending::Recovered) => Fate::Died { recovered: true },
            None if journal.is_alive(paths, id) => Fate::Running,
            None => Fate::Died { recovered: false },
        };
        if entry.ending.is_none() {
            let now = (is_live && fate == Fate::Running).then(|| journal.now()).flatten();
            let view = journal.view_until(paths, id, now.unwrap_or(0))?;
            entry.lost = view.lost;
            journal.board_news(paths, id).into_iter().for_each(|(fit, news)| entry.take_in(fit.number, news));
            if view.streams.iter().all(|stream| matches!(stream.fault, Some(Fault::MissingSide(_))))
                && !paths.writer_lock(id).exists()
            {
                let path = paths.definitions();
                damage.push(format!("{} is cut short, or was copied while its program ran", path.display()));
            }
            for mut stream_view in view.streams {
                let id = stream_view.id;
                // A running writer may have drained since its side file was read.
                let is_no_fault = |fault: &&Fault| match fault {
                    Fault::MissingSide(_) => journal.streams[&id].volatile,
                    Fault::StaleSide(_) => fate == Fate::Running,
                    Fault::Cut | Fault::Nuls | Fault::Figures(_) => false,
                };
                let fault = stream_view.fault.as_ref().filter(|fault| !is_no_fault(fault));
                damage.extend(fault.map(|fault| fault.describe(&paths.events(id))));
                if let Some(stream) = streams.get_mut(&id) {
                    stream.lanes.extend(stream_view.twins.iter().map(|twin| twin.0));
                    stream.folded = stream_view.folded.take();
                    (stream.view, stream.end) = (Some(stream_view), view.last_tick);
                }
            }
        }
        let volatile = entry.streams.iter().any(|stream| journal.streams[stream].volatile);
        writers.insert(id, Writer { entry, fate, volatile });
    }
    Ok(writers)
}
