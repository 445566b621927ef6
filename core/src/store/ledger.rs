//! `BASE.0.def` as the record that a trace's writers share.
//!
//! Whoever holds an exclusive `flock` on it may change the trace's structure. Each holder first
//! reads what others have appended, so ids are handed out once and phases are shared by name.

use std::collections::{HashMap, HashSet};
use std::fs::{self, OpenOptions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use super::definitions::{self, Kind};
use super::encode::Tag;
use super::journal::{FORMAT, Journal, Note, StreamEntry};
use super::{Paths, files, parse_master};
use crate::error::{FileError, FileResult, OnFile};
use crate::sys::{self, HeldFile, LockMode};

/// A holder that is stopped, or on a dead host, must not hang the other programs.
const LOCK_TIMEOUT: Duration = Duration::from_secs(60);

/// What one process has read of the definitions.
#[derive(Debug)]
pub struct Ledger {
    paths: Paths,
    journal: Journal,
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
            known: 0,
            ids: Default::default(),
            last_ids: Default::default(),
            lane_names: HashMap::new(),
        }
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
        for line in lines.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii_end) {
            let exact_for_this = exact.take();
            if let Some(note) = line.strip_prefix(b"DCMT\"").and_then(|rest| Note::parse(rest.strip_suffix(b"\"")?)) {
                exact = note.bytes("exact");
                self.journal.apply(&note);
            } else if let Some((kind, id, shown)) = definitions::parse_named(line) {
                let name = definitions::exact_name(shown, exact_for_this);
                self.last_ids[kind as usize] = self.last_ids[kind as usize].max(id);
                if kind == Kind::Lane {
                    self.lane_names.insert(id, name);
                } else {
                    self.ids[kind as usize].insert(name, id);
                }
            }
        }
        self.known += lines.len() as u64;
    }
}

/// Also says whether the lock is real: some network filesystems have none.
fn lock_file(options: &OpenOptions, path: &Path) -> FileResult<(HeldFile, bool)> {
    let started = Instant::now();
    let mut pause = Duration::from_micros(50);
    while started.elapsed() < LOCK_TIMEOUT {
        let file = HeldFile::open(options, path).on("open", path)?;
        match file.try_lock(LockMode::Exclusive) {
            // A holder that replaces the trace unlinks the file that others are waiting for.
            Ok(true) if is_still_at(&file, path) => return Ok((file, true)),
            Ok(_) => {}
            Err(error) if error.kind() == ErrorKind::Unsupported => return Ok((file, false)),
            Err(error) => return Err(error).on("lock", path),
        }
        drop(file);
        thread::sleep(pause.mul_f64(0.5 + (sys::random() % 1000) as f64 / 1000.0));
        pause = (pause * 2).min(Duration::from_millis(10));
    }
    Err(FileError::refused("lock", path, format!("another process has held it for {LOCK_TIMEOUT:?}")))
}

fn is_still_at(file: &fs::File, path: &Path) -> bool {
    matches!((file.metadata(), fs::metadata(path)), (Ok(a), Ok(b)) if (a.dev(), a.ino()) == (b.dev(), b.ino()))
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
        let (_, unread) = files::read_tail(&self.file, self.len, self.len.saturating_sub(self.ledger.known))?;
        self.ledger.take_in(files::whole_lines(&unread));
        Ok(())
    }

    /// The trace's files.
    pub fn paths(&self) -> &Paths {
        &self.ledger.paths
    }

    /// The journal, up to date.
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
        let last = self.ledger.last_ids[kind as usize];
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

    /// Whether any writer is alive.
    pub fn is_in_use(&self) -> bool {
        self.journal().is_in_use(self.paths())
    }

    /// Removes the trace. Only files that it lists go, never others with a similar name.
    pub fn remove_trace(self) -> FileResult<()> {
        let (paths, journal) = (self.paths(), self.journal());
        let master = fs::read(paths.master()).unwrap_or_default();
        let listed = parse_master(&master).0;
        files::remove(&paths.master())?;
        for &stream in listed.keys().chain(journal.streams.keys().filter(|id| !listed.contains_key(id))) {
            files::remove(&paths.events(stream))?;
            paths.remove_companions(stream)?;
        }
        self.remove_leftovers(journal.writers.keys().copied());
        self.remove_unannounced();
        for suffix in [".0.marker", ".0.marker.z", ".0.def.z", ".0.def"] {
            files::remove(&paths.with(suffix))?;
        }
        Ok(())
    }

    /// Removes the side files and locks of writers that have no more use for them.
    pub(crate) fn remove_leftovers(&self, writers: impl IntoIterator<Item = u32>) {
        for writer in writers {
            for &stream in self.journal().writers.get(&writer).map_or(&[][..], |entry| &entry.streams) {
                let _ = files::remove(&self.journal().side_path(self.paths(), stream));
            }
            let _ = files::remove(&self.paths().writer_lock(writer));
        }
    }

    /// Removes what a writer had created, but not yet entered in the journal, when it died.
    pub(crate) fn remove_unannounced(&self) {
        let (paths, journal) = (self.paths(), self.journal());
        let Some(trace) = &journal.trace else { return };
        let _ = files::remove(&paths.writer_lock(journal.next_writer()));
        let stream = journal.next_stream();
        // If the master file lists it, it is the journal that has been cut short.
        if parse_master(&fs::read(paths.master()).unwrap_or_default()).0.contains_key(&stream) {
            return;
        }
        let unended = journal.writers.values().filter(|writer| writer.ending.is_none());
        for folder in unended.map(|writer| writer.side_dir.as_deref()).collect::<HashSet<_>>() {
            let _ = files::remove(&paths.side(folder, trace.id, stream));
            let _ = files::remove(&paths.events(stream));
        }
    }
}
