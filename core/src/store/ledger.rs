//! `BASE.0.def` as the record that a trace's writers share.
//!
//! Whoever holds an exclusive `flock` on it may change the trace's structure. Each holder first
//! reads what others have appended, so ids are handed out once and phases are shared by name.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use super::definitions::{self, Kind};
use super::encode::Tag;
use super::index::{self, Index};
use super::journal::{FORMAT, Journal, Note, StreamEntry};
use super::side::Side;
use super::{Paths, files, parse_master, snapshot};
use crate::error::{FileError, FileResult, OnFile};
use crate::sys::{self, HeldFile, LockMode};

/// A holder that is stopped, or on a dead host, must not hang the other programs.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// What one process has read of the definitions.
#[derive(Debug)]
pub struct Ledger {
    paths: Paths,
    /// After a skip it knows only our own writer and the later ones.
    journal: Journal,
    index: Index,
    /// Other writers' notes may be skipped, where an index sums them up.
    may_skip: bool,
    has_skipped: bool,
    own_writer: Option<u32>,
    /// The length read so far, which ends at a newline.
    known: u64,
    ids: [HashMap<Vec<u8>, u32>; Kind::ALL.len()],
    last_ids: [u32; Kind::ALL.len()],
    lane_names: HashMap<u32, Vec<u8>>,
}

impl Ledger {
    /// A ledger with nothing read yet.
    pub fn new(paths: Paths) -> Self {
        Self {
            paths,
            journal: Journal::default(),
            index: Index::default(),
            may_skip: false,
            has_skipped: false,
            own_writer: None,
            known: 0,
            ids: Default::default(),
            last_ids: Default::default(),
            lane_names: HashMap::new(),
        }
    }

    /// A ledger for a writer, whose work must not grow with the number of others.
    pub(crate) fn for_writer(paths: Paths) -> Self {
        Self { may_skip: true, ..Self::new(paths) }
    }

    /// Locks the definitions of an existing trace.
    pub fn lock(&mut self) -> FileResult<Locked<'_>> {
        self.lock_with(&files::existing())
    }

    /// Locks the definitions, creating an empty file if there is none.
    pub fn lock_or_create(&mut self) -> FileResult<Locked<'_>> {
        self.lock_with(files::existing().create(true))
    }

    fn lock_with(&mut self, options: &OpenOptions) -> FileResult<Locked<'_>> {
        let path = self.paths.definitions();
        let (file, exclusive) = lock_file(options, &path)?;
        let mut locked = Locked { ledger: self, file, exclusive, len: 0 };
        locked.catch_up().on("read", &path)?;
        if locked.ledger.may_skip && locked.ledger.index.is_due() && locked.check_format().is_ok() {
            // The index does not say who ended last. And without it, others only take longer.
            locked.remove_leftovers(locked.journal().last_ended);
            let _ = locked.note([locked.ledger.index.note(locked.ledger.known)]);
        }
        Ok(locked)
    }

    /// The id of a name, if it is among those read so far.
    pub(crate) fn id(&self, kind: Kind, name: &[u8]) -> Option<u32> {
        self.ids[kind as usize].get(name).copied()
    }

    pub(crate) fn name(&self, kind: Kind, id: u32) -> Option<&[u8]> {
        self.ids[kind as usize].iter().find(|entry| *entry.1 == id).map(|entry| entry.0.as_slice())
    }

    fn take_in(&mut self, lines: &[u8]) {
        let mut exact = None;
        for line in lines.split_inclusive(|&byte| byte == b'\n') {
            let place = self.known..self.known + line.len() as u64;
            let exact_for_this = exact.take();
            self.known = place.end;
            if let Some(note) = note_in(line) {
                exact = note.bytes("exact");
                self.journal.apply(&note);
                self.index.apply(&note, place);
                continue;
            }
            if let Some((kind, id, shown)) = definitions::parse_named(line.trim_ascii_end()) {
                let name = definitions::exact_name(shown, exact_for_this);
                if kind == Kind::Lane {
                    self.index.last_lane = self.index.last_lane.max(id);
                    self.lane_names.insert(id, name);
                    continue;
                }
                self.last_ids[kind as usize] = self.last_ids[kind as usize].max(id);
                self.ids[kind as usize].insert(name, id);
            }
            self.index.shared.insert(place);
        }
    }
}

fn note_in(line: &[u8]) -> Option<Note> {
    Note::parse(line.trim_ascii_end().strip_prefix(b"DCMT\"")?.strip_suffix(b"\"")?)
}

/// Also says whether the lock is real: some network filesystems have none.
fn lock_file(options: &OpenOptions, path: &Path) -> FileResult<(HeldFile, bool)> {
    let started = Instant::now();
    // While the file grows, the lock is changing hands.
    let (mut len, mut last_growth) = (0, started);
    while last_growth.elapsed() < LOCK_TIMEOUT {
        let file = HeldFile::open(options, path).on("open", path)?;
        let len_now = || file.metadata().map_or(0, |file| file.len());
        match file.try_lock(LockMode::Exclusive) {
            // A holder that replaces the trace unlinks the file that others are waiting for.
            Ok(true) if file.is_at(path) => return Ok((file, true)),
            Ok(_) if std::mem::replace(&mut len, len_now()) != len => last_growth = Instant::now(),
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::Unsupported => return Ok((file, false)),
            Err(error) => {
                if len_now() == 0 {
                    files::remove_unless_users(path);
                }
                return Err(error).on("lock", path);
            }
        }
        drop(file);
        sys::admit_unhandled_signals();
        // With a fixed pause, a thousand waiters would leave the holder no core.
        let pause = (started.elapsed() / 2).clamp(Duration::from_micros(50), Duration::from_secs(1));
        thread::sleep(pause.mul_f64((sys::random() % 1000) as f64 / 1000.0));
    }
    Err(FileError::refused("lock", path, format!("another process has held it for {LOCK_TIMEOUT:?}")))
}

/// The ledger while this process holds its lock.
#[derive(Debug)]
pub struct Locked<'a> {
    ledger: &'a mut Ledger,
    file: HeldFile,
    exclusive: bool,
    len: u64,
}

impl Locked<'_> {
    fn catch_up(&mut self) -> io::Result<()> {
        self.len = self.file.metadata()?.len();
        if let Some(trace) = &self.ledger.journal.trace {
            let expected = definitions::identity(trace.id);
            let mut found = vec![0; expected.len()];
            self.file.read_at(&mut found, 0)?;
            if self.len < self.ledger.known || found != expected.as_bytes() {
                return Err(io::Error::other("the trace was replaced while it was open"));
            }
        }
        if self.ledger.may_skip && self.len - self.ledger.known > index::SPACING {
            self.skip_to_last_index()?;
        }
        self.read_up_to(self.len)
    }

    fn read_up_to(&mut self, end: u64) -> io::Result<()> {
        let (_, unread) = files::read_tail(&self.file, end, end.saturating_sub(self.ledger.known))?;
        self.ledger.take_in(files::whole_lines(&unread));
        Ok(())
    }

    fn skip_to_last_index(&mut self) -> io::Result<()> {
        let Some((at, index)) = self.last_index()? else { return Ok(()) };
        let known = self.ledger.known;
        for range in index.shared.ranges().filter(|range| range.end > known) {
            self.ledger.known = range.start.max(known);
            self.read_up_to(range.end)?;
        }
        let Ledger { journal, own_writer, .. } = &mut *self.ledger;
        journal.writers.retain(|&id, _| Some(id) == *own_writer);
        journal.streams.retain(|_, stream| Some(stream.writer) == *own_writer);
        journal.last_ended = None;
        (self.ledger.known, self.ledger.index, self.ledger.has_skipped) = (at, index, true);
        Ok(())
    }

    /// The last among the unread lines, and where it starts.
    fn last_index(&self) -> io::Result<Option<(u64, Index)>> {
        let (unread, mut window) = (self.len - self.ledger.known, 2 * index::SPACING);
        loop {
            let (start, tail) = files::read_tail(&self.file, self.len, window.min(unread))?;
            let lines = files::whole_lines(&tail);
            let mut at = start + lines.len() as u64;
            let found = lines.split_inclusive(|&byte| byte == b'\n').rev().find_map(|line| {
                at -= line.len() as u64;
                line.starts_with(index::LINE_START).then(|| Index::from_note(&note_in(line)?, at)).flatten()
            });
            if found.is_some() || window >= unread {
                return Ok(found.map(|index| (at, index)));
            }
            window *= 4;
        }
    }

    /// Makes the journal whole.
    pub(crate) fn read_all(&mut self) -> FileResult<()> {
        if self.ledger.has_skipped {
            let Ledger { may_skip, own_writer, .. } = *self.ledger;
            let (_, text) = files::read_tail(&self.file, self.len, self.len).on("read", &self.paths().definitions())?;
            *self.ledger = Ledger { may_skip, own_writer, ..Ledger::new(self.paths().clone()) };
            self.ledger.take_in(files::whole_lines(&text));
        }
        Ok(())
    }

    /// Says yes so seldom that reading all each time costs no more, on average, than reading from an index.
    pub(crate) fn can_afford_to_read_all(&self) -> bool {
        sys::random() % self.len.max(1) < index::SPACING
    }

    pub(crate) fn index(&self) -> &Index {
        &self.ledger.index
    }

    pub(crate) fn next_writer(&self) -> u32 {
        self.index().last_writer.saturating_add(1)
    }

    pub(crate) fn next_stream(&self) -> u32 {
        self.index().last_stream.saturating_add(1)
    }

    /// Enters our own writer.
    pub(crate) fn add_writer(&mut self, id: u32, entry: &super::WriterEntry) -> FileResult<()> {
        self.ledger.own_writer = Some(id);
        self.note([entry.note(id)])
    }

    /// The trace's files.
    pub fn paths(&self) -> &Paths {
        &self.ledger.paths
    }

    /// The journal, up to date. A writer's may lack other writers.
    pub fn journal(&self) -> &Journal {
        &self.ledger.journal
    }

    /// `false` on a filesystem without locks, where writers cannot share a trace.
    pub(crate) fn is_exclusive(&self) -> bool {
        self.exclusive
    }

    pub(crate) fn is_blank(&self) -> bool {
        self.len == 0
    }

    /// Fails on a trace that a later release wrote, which this one must not change.
    pub(crate) fn check_format(&self) -> FileResult<()> {
        match &self.journal().trace {
            Some(trace) if trace.format != FORMAT => {
                let why = format!("it has format {}, and this release writes format {FORMAT}", trace.format);
                Err(FileError::refused("change", &self.paths().definitions(), why))
            }
            _ => Ok(()),
        }
    }

    /// Appends whole lines, in place of one that a dying writer left unfinished.
    pub fn append(&mut self, lines: &[u8]) -> FileResult<()> {
        let (path, known) = (self.paths().definitions(), self.ledger.known);
        if self.len > known {
            self.file.set_len(known).on("write", &path)?;
        }
        files::write_at(&self.file, known, lines).on("write", &path)?;
        self.ledger.take_in(lines);
        self.len = self.ledger.known;
        Ok(())
    }

    /// Appends notes in one write.
    pub fn note(&mut self, notes: impl IntoIterator<Item = Note>) -> FileResult<()> {
        let mut lines = Vec::new();
        notes.into_iter().for_each(|note| note.write(&mut lines));
        self.append(&lines)
    }

    pub(crate) fn next_id(&self, kind: Kind) -> FileResult<u32> {
        let last = if kind == Kind::Lane { self.index().last_lane } else { self.ledger.last_ids[kind as usize] };
        if last >= Tag::MAX_ID {
            let why = format!("a trace holds at most {} {}s", Tag::MAX_ID, kind.noun());
            return Err(FileError::refused("add to", &self.paths().definitions(), why));
        }
        Ok(last + 1)
    }

    /// The id of a name, defined now if no writer has yet. Only phases have a location.
    pub(crate) fn define(&mut self, kind: Kind, name: &[u8], location: Option<(&[u8], u32)>) -> FileResult<u32> {
        if let Some(id) = self.ledger.id(kind, name) {
            return Ok(id);
        }
        let id = self.next_id(kind)?;
        let mut lines = Vec::new();
        match location {
            Some((file, line)) => {
                let file = self.define(Kind::File, file, None)?;
                definitions::located_phase(id, name, file, line, &mut lines);
            }
            None => definitions::named(kind, id, name, &mut lines),
        }
        self.append(&lines).map(|()| id)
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
        files::append_lines(&self.paths().master(), format!("{stream:x}:{id:x}\n").as_bytes())?;
        Ok(id)
    }

    /// Adds a lane with the name of `lane`.
    pub(crate) fn add_twin_lane(&mut self, stream: u32, lane: u32) -> FileResult<u32> {
        let name = self.ledger.lane_names.get(&lane).cloned().unwrap_or_default();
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
        let master = fs::read(self.paths().master()).unwrap_or_default();
        parse_master(&master).0.into_keys().chain(self.journal().streams.keys().copied()).collect()
    }

    /// Removes the trace. Only files that it lists go, never others with a similar name.
    pub fn remove_trace(mut self) -> FileResult<()> {
        self.read_all()?;
        let (paths, journal, streams) = (self.paths(), self.journal(), self.streams());
        let followers = journal.writers.values().filter(|writer| writer.follows && writer.ending.is_none());
        followers
            .flat_map(|writer| &writer.streams)
            .for_each(|&stream| Side::supersede(&journal.side_path(paths, stream)));
        let is_compressed = streams.first().is_some_and(|&stream| !paths.events(stream).exists());
        files::remove(&paths.master())?;
        for &stream in &streams {
            files::remove(&paths.events(stream))?;
            paths.remove_companions(stream, is_compressed)?;
        }
        journal
            .unended()
            .into_iter()
            .flat_map(|writer| self.leftovers(writer))
            .for_each(|path| _ = files::remove(&path));
        self.remove_leftovers(journal.writers.keys().copied());
        self.remove_unannounced();
        if !streams.is_empty() {
            paths.remove_companions(0, is_compressed)?;
        }
        files::remove(&paths.definitions())
    }

    /// A writer's side files and lock. The lock comes last, and so shows that more may be left.
    pub(crate) fn leftovers(&self, writer: u32) -> Vec<PathBuf> {
        let Some(entry) = self.journal().writers.get(&writer) else { return Vec::new() };
        let sides = entry.streams.iter().map(|&stream| self.journal().side_path(self.paths(), stream));
        sides.chain([self.paths().writer_lock(writer)]).collect()
    }

    /// For writers that ended some time ago, so that the user may have taken those names since.
    pub(crate) fn remove_leftovers(&self, writers: impl IntoIterator<Item = u32>) {
        writers
            .into_iter()
            .flat_map(|writer| self.leftovers(writer))
            .for_each(|path| files::remove_unless_users(&path));
    }

    /// Removes what a writer had created, but not yet entered in the journal, when it died.
    pub(crate) fn remove_unannounced(&self) {
        let (paths, journal, stream) = (self.paths(), self.journal(), self.next_stream());
        let Some(trace) = &journal.trace else { return };
        files::remove_unless_users(&paths.writer_lock(self.next_writer()));
        // The events file is created first. If the master file lists it, it is the journal that has been cut short.
        if !paths.events(stream).exists() || self.streams().contains(&stream) {
            return;
        }
        let unended = journal.writers.values().filter(|writer| writer.ending.is_none());
        for folder in unended.map(|writer| writer.side_dir.as_deref()).collect::<HashSet<_>>() {
            files::remove_unless_users(&paths.side(folder, trace.id, stream));
            files::remove_unless_users(&paths.events(stream));
        }
    }
}
