//! `BASE.0.def` as the record that a trace's writers share.
//!
//! Whoever holds an exclusive `flock` on it may change the trace's structure. Each holder first
//! reads what others have appended, so ids are handed out once and phases are shared by name.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, OpenOptions};
use std::io;

use ppamltracer_format::definitions::{self, Kind, Line, Parser};
use ppamltracer_format::ids::{Exhausted, Ids, Location};
use ppamltracer_format::index::{self, JournalCheckpoint};
use ppamltracer_format::journal::{Entry, FORMAT, StreamEntry, TraceEntry, WriterEntry};
use ppamltracer_format::note::Note;
use ppamltracer_format::{master, whole_lines};

use super::io::{append_lines, check_signature, existing, read_tail, replaced, write_at};
use super::journal::Journal;
use super::lock::lock_file;
use super::paths::Paths;
use super::{recognise, snapshot};
use crate::base::{FileError, FileResult, OnFile};
use crate::sys::{self, Access, HeldFile};

/// What one process has read of the definitions.
#[derive(Debug)]
pub struct DefinitionsFile {
    paths: Paths,
    /// After a skip it knows only our own writer and the later ones.
    journal: Journal,
    index: JournalCheckpoint,
    /// Other writers' notes may be skipped, where an index sums them up.
    may_skip: bool,
    has_skipped: bool,
    own_writer: Option<u32>,
    /// The length read so far, which ends at a newline.
    known: u64,
    ids: Ids,
    lane_names: HashMap<u32, Vec<u8>>,
}

impl DefinitionsFile {
    /// With nothing read yet.
    pub fn new(paths: Paths) -> Self {
        Self {
            paths,
            journal: Journal::default(),
            index: JournalCheckpoint::default(),
            may_skip: false,
            has_skipped: false,
            own_writer: None,
            known: 0,
            ids: Ids::default(),
            lane_names: HashMap::new(),
        }
    }

    /// For a writer, whose work must not grow with the number of others.
    pub(crate) fn for_writer(paths: Paths) -> Self {
        Self { may_skip: true, ..Self::new(paths) }
    }

    /// Locks the definitions of an existing trace.
    pub fn lock(&mut self) -> FileResult<Locked<'_>> {
        self.lock_with(&existing())
    }

    /// Locks the definitions, creating an empty file if there is none.
    pub fn lock_or_create(&mut self) -> FileResult<Locked<'_>> {
        self.lock_or_create_with(self.paths.access())
    }

    /// The same, where a new file is to have this access.
    pub(crate) fn lock_or_create_with(&mut self, access: Access) -> FileResult<Locked<'_>> {
        let locked = self.lock_with(access.withhold(existing().create(true)))?;
        if locked.is_blank() {
            access.grant(&locked.file);
        }
        Ok(locked)
    }

    fn lock_with(&mut self, options: &OpenOptions) -> FileResult<Locked<'_>> {
        let path = self.paths.definitions();
        let (file, exclusive) = lock_file(options, &path)?;
        let mut locked = Locked { state: self, file, exclusive, len: 0 };
        locked.catch_up().on("read", &path)?;
        Ok(locked)
    }

    /// Those read so far.
    pub(crate) fn ids(&self) -> &Ids {
        &self.ids
    }

    fn take_in(&mut self, lines: &[u8]) {
        let mut parser = Parser::default();
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            let place = self.known..self.known + line.len() as u64;
            self.known = place.end;
            let entry = match parser.parse(line) {
                Some(Line::Note(note)) => Entry::of(&note).unwrap_or(Entry::Other),
                Some(Line::Named { kind, id, name, .. }) => {
                    self.ids.learn(kind, id, &name);
                    if kind == Kind::Lane {
                        self.index.last_lane = self.index.last_lane.max(id);
                        self.lane_names.insert(id, name.into_owned());
                        continue;
                    }
                    Entry::Other
                }
                _ => Entry::Other,
            };
            self.index.apply(&entry, place);
            self.journal.take_in(entry);
        }
    }
}

/// The definitions while this process holds their lock.
#[derive(Debug)]
pub struct Locked<'a> {
    state: &'a mut DefinitionsFile,
    file: HeldFile,
    exclusive: bool,
    len: u64,
}

impl Locked<'_> {
    fn catch_up(&mut self) -> io::Result<()> {
        self.len = self.file.metadata()?.len();
        if let Some(trace) = &self.state.journal.trace {
            check_signature(&self.file, definitions::signature(trace.id).as_bytes())?;
            if self.len < self.state.known {
                return Err(replaced());
            }
        }
        if self.state.may_skip && self.len - self.state.known > index::SPACING {
            self.skip_to_last_index()?;
        }
        self.read_up_to(self.len)
    }

    fn read_up_to(&mut self, end: u64) -> io::Result<()> {
        let (_, unread) = read_tail(&self.file, end, end.saturating_sub(self.state.known))?;
        self.state.take_in(whole_lines(&unread));
        Ok(())
    }

    fn skip_to_last_index(&mut self) -> io::Result<()> {
        let Some((at, index)) = self.last_index()? else { return Ok(()) };
        let known = self.state.known;
        for range in index.shared.ranges().filter(|range| range.end > known) {
            self.state.known = range.start.max(known);
            self.read_up_to(range.end)?;
        }
        let DefinitionsFile { journal, own_writer, .. } = &mut *self.state;
        journal.writers.retain(|&id, _| Some(id) == *own_writer);
        journal.streams.retain(|_, stream| Some(stream.writer) == *own_writer);
        journal.last_ended = None;
        self.state.ids.skip_past(Kind::Lane, index.last_lane);
        (self.state.known, self.state.index, self.state.has_skipped) = (at, index, true);
        Ok(())
    }

    /// The last among the unread lines, and where it starts.
    fn last_index(&self) -> io::Result<Option<(u64, JournalCheckpoint)>> {
        let (unread, mut window) = (self.len - self.state.known, 2 * index::SPACING);
        loop {
            let (start, tail) = read_tail(&self.file, self.len, window.min(unread))?;
            let lines = whole_lines(&tail);
            let mut at = start + lines.len() as u64;
            let found = lines.split_inclusive(|&byte| byte == b'\n').rev().find_map(|line| {
                at -= line.len() as u64;
                let Line::Note(note) = Parser::default().parse(line)? else { return None };
                JournalCheckpoint::from_note(&note, at)
            });
            if found.is_some() || window >= unread {
                return Ok(found.map(|index| (at, index)));
            }
            window *= 4;
        }
    }

    /// Makes the journal whole.
    pub(crate) fn read_all(&mut self) -> FileResult<()> {
        if self.state.has_skipped {
            let DefinitionsFile { may_skip, own_writer, .. } = *self.state;
            let (_, text) = read_tail(&self.file, self.len, self.len).on("read", &self.paths().definitions())?;
            *self.state = DefinitionsFile { may_skip, own_writer, ..DefinitionsFile::new(self.paths().clone()) };
            self.state.take_in(whole_lines(&text));
        }
        Ok(())
    }

    /// Says yes so seldom that reading all each time costs no more, on average, than reading from an index.
    pub(crate) fn can_afford_to_read_all(&self) -> bool {
        sys::random() % self.len.max(1) < index::SPACING
    }

    pub(crate) fn index(&self) -> &JournalCheckpoint {
        &self.state.index
    }

    pub(crate) fn next_writer(&self) -> u32 {
        self.index().last_writer.saturating_add(1)
    }

    pub(crate) fn next_stream(&self) -> u32 {
        self.index().last_stream.saturating_add(1)
    }

    /// Enters our own writer.
    pub(crate) fn add_writer(&mut self, id: u32, entry: &WriterEntry) -> FileResult<()> {
        self.state.own_writer = Some(id);
        self.note([entry.note(id)])
    }

    /// The trace's files.
    pub fn paths(&self) -> &Paths {
        &self.state.paths
    }

    /// The journal, up to date. A writer's may lack other writers.
    pub fn journal(&self) -> &Journal {
        &self.state.journal
    }

    /// `false` on a filesystem without locks, where writers cannot share a trace.
    pub(crate) fn is_exclusive(&self) -> bool {
        self.exclusive
    }

    pub(super) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.len == 0
    }

    /// Fails on a trace that a later release wrote, which this one must not change.
    pub(crate) fn check_format(&self) -> FileResult<()> {
        match &self.journal().trace {
            Some(trace) if !(1..=FORMAT).contains(&trace.format) => {
                let why = format!("it has format {}, and this release writes up to {FORMAT}", trace.format);
                Err(FileError::refused("change", &self.paths().definitions(), why))
            }
            _ => Ok(()),
        }
    }

    /// Must come before any file of this release's format is added to an earlier release's trace, which must then refuse it.
    pub(crate) fn adopt_format(&mut self) -> FileResult<()> {
        match self.journal().trace.clone().filter(|trace| trace.format < FORMAT) {
            Some(trace) => self.note([TraceEntry { format: FORMAT, ..trace }.note()]),
            None => Ok(()),
        }
    }

    /// Appends whole lines, in place of one that a dying writer left unfinished.
    pub fn append(&mut self, lines: &[u8]) -> FileResult<()> {
        let (path, known) = (self.paths().definitions(), self.state.known);
        if self.len > known {
            self.file.set_len(known).on("write", &path)?;
        }
        write_at(&self.file, known, lines).on("write", &path)?;
        self.state.take_in(lines);
        self.len = self.state.known;
        Ok(())
    }

    /// Appends notes in one write.
    pub fn note(&mut self, notes: impl IntoIterator<Item = Note>) -> FileResult<()> {
        let mut lines = Vec::new();
        notes.into_iter().for_each(|note| note.write(&mut lines));
        self.append(&lines)
    }

    pub(crate) fn ids(&self) -> &Ids {
        &self.state.ids
    }

    pub(crate) fn next_id(&self, kind: Kind) -> FileResult<u32> {
        self.ids().next(kind).map_err(|why| self.exhausted(why))
    }

    fn exhausted(&self, why: Exhausted) -> FileError {
        FileError::refused("add to", &self.paths().definitions(), why.to_string())
    }

    /// The id of a name, defined now if no writer has yet. Only phases have a location.
    pub(crate) fn define(&mut self, kind: Kind, name: &[u8], location: Option<Location<'_>>) -> FileResult<u32> {
        let mut lines = Vec::new();
        let id = self.ids().draft(kind, name, location, &mut lines).map_err(|why| self.exhausted(why))?;
        self.append(&lines).map(|()| id)
    }

    pub(crate) fn write_index(&mut self) -> FileResult<()> {
        self.note([self.index().note(self.state.known)])
    }

    /// Keeps other writers from the next so many ids of phases, once a later one has been defined.
    pub(crate) fn skip_phase_ids(&mut self, count: u32) -> FileResult<()> {
        self.next_id(Kind::Phase).map(|next| self.state.ids.skip_past(Kind::Phase, next + count - 1))
    }

    /// Adds a lane to a stream whose events file exists. `introduction` is the note of a new stream.
    pub(crate) fn add_lane(&mut self, stream: u32, name: &[u8], introduction: Option<Note>) -> FileResult<u32> {
        // Only the master file's end is checked, so it must not be built on. Closing tries again.
        let _ = self.restore_master();
        let id = self.next_id(Kind::Lane)?;
        let mut lines = Vec::new();
        definitions::named(Kind::Lane, id, name, &mut lines);
        for note in introduction.into_iter().chain([StreamEntry::lane_note(stream, id)]) {
            note.write(&mut lines);
        }
        self.append(&lines)?;
        let line = master::text([(stream, &[id][..])]);
        append_lines(&self.paths().master(), self.paths().access(), line.as_bytes())?;
        Ok(id)
    }

    /// A writer can die, or fail, between defining a lane and listing it.
    pub(crate) fn restore_master(&mut self) -> FileResult<()> {
        let (path, last_lane) = (self.paths().master(), self.index().last_lane);
        let tail = File::open(&path).and_then(|file| read_tail(&file, file.metadata()?.len(), 8));
        if last_lane == 0 || tail.is_ok_and(|(_, tail)| master::ends_in_lane(&tail, last_lane)) {
            return Ok(());
        }
        self.read_all()?;
        let found = fs::read(&path).unwrap_or_default();
        let mut streams = master::parse(whole_lines(&found)).0;
        let is_whole = !master::add_missing(&mut streams, self.journal().master()) && found.ends_with(b"\n");
        if is_whole || streams.is_empty() {
            return Ok(());
        }
        let text = master::text(streams.iter().map(|(&id, lanes)| (id, &lanes[..])));
        recognise::replace(&path, self.paths().access(), text.as_bytes())
    }

    /// Adds a lane with the name of `lane`.
    pub(crate) fn add_twin_lane(&mut self, stream: u32, lane: u32) -> FileResult<u32> {
        let name = self.state.lane_names.get(&lane).cloned().unwrap_or_default();
        self.add_lane(stream, &name, None)
    }

    pub(crate) fn is_alive(&self, writer: u32) -> bool {
        self.index().unended.contains(writer)
            && snapshot::is_alive(self.paths(), writer, self.journal().writers.get(&writer))
    }

    /// Whether any writer is alive.
    pub fn is_in_use(&self) -> bool {
        self.index().unended.iter().any(|writer| self.is_alive(writer))
    }

    /// The streams that the master file or the journal lists.
    pub fn streams(&self) -> BTreeSet<u32> {
        let text = fs::read(self.paths().master()).unwrap_or_default();
        master::parse(&text).0.into_keys().chain(self.journal().streams.keys().copied()).collect()
    }
}
