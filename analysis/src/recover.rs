//! Makes a killed or cut trace whole for other OTF tools.

use std::collections::BTreeSet;
use std::fs::{self, OpenOptions};
use std::io::Write;
use std::path::{Path, PathBuf};

use ppamltracer_core::store::{Death, DefinitionsFile, Journal, Locked, OnFile, Paths};
use ppamltracer_format::definitions::{self, Kind};
use ppamltracer_format::encode::{self, MarkerKey};
use ppamltracer_format::journal;
use ppamltracer_format::journal::StreamEntry;
use ppamltracer_format::master;

use crate::calls::{EndFault, Exit, Observer, Piece, walk_alone};
use crate::error::{Error, Result};
use crate::indexes::Tables;
use crate::locate::locate;
use crate::otf::definitions::Definitions;
use crate::trace::{Stream, Trace};

/// What [`recover`] did.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Recovery {
    /// Dead processes whose events it completed.
    pub completed: usize,
    /// The faults in files that it mended. What those files had lost stays lost.
    pub mended: Vec<String>,
    /// The faults that it leaves as they are.
    pub unmended: Vec<String>,
}

pub(crate) fn journal(base: &Path) -> Option<Journal> {
    Some(Definitions::read(&Paths::new(base).definitions()).ok()??.journal)
}

/// Whether a process with this run id has written to the trace at `base`.
pub fn has_run(base: &Path, run_id: &str) -> bool {
    journal(base).is_some_and(|journal| journal.has_run(run_id))
}

/// Whether any process has the trace at `base` open.
pub fn is_running(base: &Path) -> bool {
    journal(base).is_some_and(|journal| journal.is_in_use(&Paths::new(base)))
}

/// Completes what the dead processes of a run have left. Processes that still run are left alone.
pub fn complete_run(base: &Path, death: Death) -> Result<()> {
    DefinitionsFile::new(Paths::new(base)).lock()?.recover(Some(death), false)?;
    Ok(())
}

/// Notes in the trace that its program did not run to its end, even if it closed the trace.
pub fn mark_interrupted(base: &Path) -> Result<()> {
    Ok(DefinitionsFile::new(Paths::new(base)).lock()?.note([journal::interrupted_note()])?)
}

/// Completes the events of dead processes, and mends files that are cut short. With `force`, it
/// gives up on side files that are on another host.
pub fn recover(given: &Path, force: bool) -> Result<Recovery> {
    let paths = locate(given)?;
    let trace = Trace::at(&paths)?;
    if trace.archive.is_some() {
        let cause = "an OTF2 archive is never changed; `ppamltracer export` writes its whole records as a new one";
        return Err(Error::about(given, cause));
    }
    if trace.streams.is_empty() {
        return Err(Error::about(given, "its program died while opening it, so there is nothing to recover"));
    }
    if trace.definitions.journal.is_settled(&paths) {
        let faults = Faults::of(&trace)?;
        if !faults.has_mendable() {
            return Ok(Recovery { unmended: faults.unmended, ..Recovery::default() });
        }
    }
    if trace.definitions.lacks_last_newline && !is_running(paths.base()) {
        add_newline(&paths.definitions())?;
    }
    if !paths.definitions().exists() && crate::otf::lines::compressed_path(&paths.definitions()).exists() {
        return Err(Error::about(given, "the trace is compressed; run otfdecompress on its files first"));
    }
    let mut ledger = DefinitionsFile::new(paths.clone());
    let mut locked = ledger.lock_or_create()?;
    let recovered = locked.recover(None, force)?;
    if recovered.running > 0 {
        return Err(Error::about(
            given,
            "the trace is still being written; `ppamltracer summary` can read it meanwhile",
        ));
    }
    if let Some(host) = recovered.elsewhere.first() {
        let cause = format!(
            "some of its last events are in side files on {host}; recover it there, or give them up with --force"
        );
        return Err(Error::about(given, cause));
    }
    Ok(Recovery { completed: recovered.completed, ..mend(&mut locked, &Trace::at(&paths)?)? })
}

/// The calls that a stream leaves open, innermost first, as lane and phase ids.
#[derive(Default)]
struct OpenCalls(Vec<(u32, u32)>);

impl Observer<Tables<'_>> for OpenCalls {
    type State = ();

    fn leave(&mut self, piece: &Piece<'_>, (): &mut (), tables: &Tables<'_>) {
        if piece.exit == Exit::Abandoned {
            self.0.push((tables.id(Kind::Lane, piece.lane), tables.id(Kind::Phase, piece.phase)));
        }
    }
}

struct CutStream<'a> {
    stream: &'a Stream,
    fault: String,
    /// The length to keep.
    len: u64,
    last_tick: Option<u64>,
    open: OpenCalls,
}

/// What is wrong with a trace whose writers have all ended.
#[derive(Default)]
struct Faults<'a> {
    cut_streams: Vec<CutStream<'a>>,
    /// Definitions for what is undefined.
    definitions: Vec<u8>,
    definitions_are_cut: bool,
    master: Option<String>,
    lack_last_newline: Vec<PathBuf>,
    /// Whole files with NULs at their end, each with that fault in words and its true length.
    padded: Vec<(PathBuf, String, u64)>,
    unmended: Vec<String>,
}

impl<'a> Faults<'a> {
    fn of(trace: &'a Trace) -> Result<Self> {
        let definitions_are_cut = trace.definitions.is_cut;
        let mut faults = Self { definitions_are_cut, ..Self::default() };
        faults.lack_last_newline.extend(trace.definitions.lacks_last_newline.then(|| trace.paths.definitions()));
        let mut defined = BTreeSet::new();
        let mut lanes = Vec::new();
        for stream in &trace.streams {
            let mut open = OpenCalls::default();
            let walked = walk_alone(trace, stream, &mut open)?;
            let listed = stream.lanes.iter().filter(|&&id| trace.definition(stream, Kind::Lane, id).is_none());
            let undefined = walked.tables.undefined().chain(listed.map(|&id| (Kind::Lane, id)));
            for (kind, id) in undefined.filter(|&(kind, id)| defined.insert((kind as usize, id))) {
                definitions::named(kind, id, format!("{} {id}", kind.noun()).as_bytes(), &mut faults.definitions);
            }
            lanes.push((stream.id, &stream.lanes[..]));
            faults.lack_last_newline.extend(walked.lacks_last_newline.then(|| trace.paths.events(stream.id)));
            match walked.end_fault {
                Some(EndFault::Cut(fault)) => {
                    let last_tick = walked.span.map(|span| span.1);
                    faults.cut_streams.push(CutStream { stream, fault, len: walked.len, last_tick, open });
                }
                Some(EndFault::Padded(fault)) => faults.padded.push((trace.paths.events(stream.id), fault, walked.len)),
                Some(EndFault::Unsealed(fault)) => faults.unmended.push(fault),
                None => {}
            }
            faults.unmended.extend(walked.inner_faults);
            faults.unmended.extend(stream.lost_figures(&trace.paths));
        }
        if !trace.has_resolution {
            definitions::resolution(trace.ticks_per_second, &mut faults.definitions);
        }
        let ends_in_newline = fs::read(trace.paths.master()).is_ok_and(|text| text.ends_with(b"\n"));
        faults.master = (!ends_in_newline || !trace.is_master_whole()?).then(|| master::text(lanes));
        Ok(faults)
    }

    fn has_mendable(&self) -> bool {
        self.definitions_are_cut
            || !self.definitions.is_empty()
            || !self.cut_streams.is_empty()
            || self.master.is_some()
            || !self.lack_last_newline.is_empty()
            || !self.padded.is_empty()
    }
}

fn add_newline(path: &Path) -> Result<()> {
    Ok(OpenOptions::new().append(true).open(path).and_then(|mut file| file.write_all(b"\n")).on("write", path)?)
}

fn mend(locked: &mut Locked<'_>, trace: &Trace) -> Result<Recovery> {
    let Faults { cut_streams, mut definitions, definitions_are_cut, master, lack_last_newline, padded, unmended } =
        Faults::of(trace)?;
    lack_last_newline.iter().try_for_each(|path| add_newline(path))?;
    let mut mended = Vec::new();
    if definitions_are_cut || !definitions.is_empty() {
        mended.push(format!("{} is cut short", trace.paths.definitions().display()));
    }
    let mut notes = Vec::new();
    for cut in cut_streams {
        let len = end_stream(trace, &cut)?;
        notes.extend(cut.stream.sealed.map(|_| StreamEntry::sealed_note(cut.stream.id, len)));
        mended.push(cut.fault);
    }
    mended.iter().map(|fault| journal::damage_note(fault)).chain(notes).for_each(|note| note.write(&mut definitions));
    locked.append(&definitions)?;
    for (path, fault, len) in padded {
        OpenOptions::new().write(true).open(&path).and_then(|file| file.set_len(len)).on("write", &path)?;
        mended.push(fault);
    }
    if let Some(master) = master {
        let path = trace.paths.master();
        fs::write(&path, master).on("write", &path)?;
        mended.push(format!("{} is cut short", path.display()));
    }
    Ok(Recovery { mended, unmended, completed: 0 })
}

/// Drops a half-written line and ends the open calls. Returns the file's new length.
fn end_stream(trace: &Trace, &CutStream { stream, len, last_tick, ref open, .. }: &CutStream<'_>) -> Result<u64> {
    let path = trace.paths.events(stream.id);
    if !path.exists() && crate::otf::lines::compressed_path(&path).exists() {
        return Err(Error::about(&path, "it is compressed and cut short; run otfdecompress on it first"));
    }
    let is_ours = trace.definitions.named.get(&(Kind::Key, MarkerKey::Unfinished as u32));
    let is_ours = is_ours.is_some_and(|key| key.name.as_bytes() == MarkerKey::Unfinished.name().as_bytes());
    // A stream that has lost all its times gets one that does not stretch the trace.
    let tick = last_tick.map_or_else(|| trace.first_tick(), Ok)?;
    let lane = stream.lanes.first().copied().unwrap_or(1);
    let text = [encode::stand_in(tick, lane), encode::ending(tick, lane, open.0.iter().copied(), is_ours)].concat();
    let mut file = OpenOptions::new().append(true).create(true).open(&path).on("open", &path)?;
    file.set_len(len).and_then(|()| file.write_all(&text)).on("write", &path)?;
    Ok(len + text.len() as u64)
}
