//! The streams of a writer that has not closed, as they stand. Taking a view changes nothing.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use super::encode::{Tag, parse_hex};
use super::side::{Content, Saved};
use super::{Journal, Paths, batch, files};
use crate::error::{FileResult, OnFile};
use crate::sys::{self, HeldFile, LockMode};

/// A writer restates the time far more often than this, unless its clock stands still.
const TIME_SEARCH_LEN: u64 = 64 << 10;

/// One stream: the start of its events file, then `tail`.
#[derive(Debug, Default)]
pub struct StreamView {
    /// The stream's id.
    pub id: u32,
    /// How much of the events file belongs to the view.
    pub file_len: u64,
    /// The events that follow.
    pub tail: Vec<u8>,
    /// Lanes in `tail` that are not defined yet, each with the lane whose name it shares.
    pub twins: Vec<(u32, u32)>,
    /// The side file, if it is missing or damaged.
    pub missing_side: Option<PathBuf>,
    /// The events file is shorter than its side file says.
    pub cut: bool,
    pub(crate) batch: Option<Vec<u8>>,
}

/// A writer's unsealed streams.
#[derive(Debug, Default)]
pub struct WriterView {
    /// The streams.
    pub streams: Vec<StreamView>,
    /// The latest time on its clock in any of them: its last sign of life.
    pub last_tick: u64,
    /// Events that it could not record.
    pub lost: u64,
}

impl Journal {
    /// Whether a writer that has not ended is still running.
    pub fn is_alive(&self, paths: &Paths, writer: u32) -> bool {
        let Some(entry) = self.writers.get(&writer).filter(|entry| entry.ending.is_none()) else { return false };
        let file = HeldFile::open(OpenOptions::new().read(true), &paths.writer_lock(writer));
        // A live writer holds an exclusive lock. Probes are shared, so they cannot mislead each other.
        match file.and_then(|file| file.try_lock(LockMode::Shared)) {
            Ok(is_free) => !is_free,
            Err(error) if error.kind() == io::ErrorKind::NotFound => false,
            // Without locks, only a process on this host can be known to be dead.
            Err(error) if error.kind() == io::ErrorKind::Unsupported => {
                entry.host != sys::host_name() || sys::process_exists(entry.pid)
            }
            // Such as having no descriptor left. To take a writer for dead could destroy its trace.
            Err(_) => true,
        }
    }

    /// Whether any writer is alive.
    pub fn is_in_use(&self, paths: &Paths) -> bool {
        self.unended().into_iter().any(|writer| self.is_alive(paths, writer))
    }

    /// Whether every writer has ended, and none died between a note and the files that go with it.
    pub fn is_settled(&self, paths: &Paths) -> bool {
        self.unended().is_empty()
            && !self.last_ended.into_iter().chain([self.next_writer()]).any(|writer| paths.writer_lock(writer).exists())
    }

    pub(crate) fn side_path(&self, paths: &Paths, stream: u32) -> PathBuf {
        let writer = self.streams.get(&stream).and_then(|stream| self.writers.get(&stream.writer));
        let folder = writer.and_then(|writer| writer.side_dir.as_deref());
        paths.side(folder, self.trace.as_ref().map_or(0, |trace| trace.id), stream)
    }

    /// A view of a writer in this journal.
    pub fn view(&self, paths: &Paths, writer: u32) -> FileResult<WriterView> {
        let entry = &self.writers[&writer];
        let trace_id = self.trace.as_ref().map_or(0, |trace| trace.id);
        let mut view = WriterView { lost: entry.lost, ..WriterView::default() };
        for &id in &entry.streams {
            if self.streams[&id].sealed.is_some() || self.streams[&id].lanes.is_empty() {
                continue;
            }
            let (events, side) = (paths.events(id), self.side_path(paths, id));
            let mut stream = StreamView { id, ..StreamView::default() };
            // The side file comes first: the events file only grows, so it then has all before `base`.
            let saved = Saved::read(&side, trace_id)?;
            view.lost = view.lost.max(saved.as_ref().map_or(0, |saved| saved.lost));
            match saved {
                Some(Saved { content: Content::Batch, data, .. }) => {
                    stream.tail = batch::arrange(&data, |lane| {
                        let spare = Tag::MAX_ID - stream.twins.len() as u32;
                        stream.twins.push((spare, lane));
                        Ok(spare)
                    })?;
                    stream.batch = Some(data);
                }
                saved => {
                    stream.missing_side = saved.is_none().then_some(side);
                    let last_tick = stream.join(&events, saved).on("read", &events)?;
                    view.last_tick = view.last_tick.max(last_tick);
                }
            }
            view.streams.push(stream);
        }
        Ok(view)
    }
}

impl StreamView {
    /// Lines up the events file with what its side file holds. Returns the last time.
    fn join(&mut self, events: &Path, saved: Option<Saved>) -> io::Result<u64> {
        let (start, window) = match File::open(events) {
            Ok(file) => {
                let len = file.metadata()?.len().min(saved.as_ref().map_or(u64::MAX, |saved| saved.base));
                files::read_tail(&file, len, TIME_SEARCH_LEN)?
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => (0, Vec::new()),
            Err(error) => return Err(error),
        };
        let window = whole_events(&window);
        self.file_len = start + window.len() as u64;
        match saved {
            Some(saved) if saved.base == self.file_len => self.tail = whole_events(&saved.data).to_vec(),
            Some(_) => self.cut = true,
            None => {}
        }
        // The window's first line may be the end of a longer one.
        let earlier = window.split(|&byte| byte == b'\n').skip(usize::from(start > 0)).filter_map(time_of);
        Ok(self.tail.rsplit(|&byte| byte == b'\n').find_map(time_of).or_else(|| earlier.last()).unwrap_or(0))
    }
}

pub(crate) fn time_of(line: &[u8]) -> Option<u64> {
    line.first().filter(|first| matches!(first, b'0'..=b'9' | b'a'..=b'f')).and_then(|_| parse_hex(line))
}

/// Whole lines, less any key-values whose record is missing.
fn whole_events(text: &[u8]) -> &[u8] {
    let mut text = files::whole_lines(text);
    while let Some((_, but_newline)) = text.split_last() {
        let before = files::whole_lines(but_newline);
        if text[before.len()] != b'K' {
            break;
        }
        text = before;
    }
    text
}
