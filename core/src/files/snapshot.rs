//! The streams of a writer that has not closed, as they stand. Taking a view changes nothing.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use ppamltracer_engine::UnendedCall;
use ppamltracer_engine::batch;
use ppamltracer_engine::folds::{CallFolder, Finished, Folded, Stored};
use ppamltracer_format::decode::{self, whole_records};
use ppamltracer_format::journal::{TimeSource, WriterEntry};
use ppamltracer_format::lexer;
use ppamltracer_format::loss::Loss;
use ppamltracer_format::side::Content;
use ppamltracer_format::words::Reader;

use super::io::{len_before_nuls, read_tail};
use super::journal::Journal;
use super::paths::Paths;
use super::side::SideCopy;
use crate::base::{FileResult, OnFile};
use crate::sys::{self, HeldFile, LockMode};
use crate::time::{Clock, Timebase};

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
    /// What is wrong with its files.
    pub fault: Option<Fault>,
    /// If it is folded, the figures of all its calls. Its text then has only those that are kept.
    pub folded: Option<Folded>,
    /// The open calls, if it is folded.
    pub open_calls: Vec<UnendedCall>,
    /// If its calls came in a batch, that. The tail is then in no lasting order.
    pub batch: Option<Vec<u8>>,
    /// The position at which its side file's data ends.
    pub side_end: u64,
}

/// What is wrong with the files of a stream that is not finished.
#[derive(Debug, PartialEq, Eq)]
pub enum Fault {
    /// This side file is missing or damaged.
    MissingSide(PathBuf),
    /// This side file was copied earlier than the events file.
    StaleSide(PathBuf),
    /// This figures file is missing or damaged, or older than its side file.
    Figures(PathBuf),
    /// The events file is shorter than its side file says.
    Cut,
    /// The events file ends in NULs, which took the place of nothing.
    Nuls,
}

impl Fault {
    /// In words.
    pub fn describe(&self, events: &Path) -> String {
        match self {
            Self::MissingSide(side) => {
                format!("{} is missing or damaged, so the last events of its stream are too", side.display())
            }
            Self::StaleSide(side) => format!(
                "{} is older than its events file, so the last events are missing (rsync needs --checksum to copy it again)",
                side.display()
            ),
            Self::Figures(file) => {
                format!(
                    "{} is missing, damaged or out of date, so calls that were folded into it are too",
                    file.display()
                )
            }
            Self::Cut => format!("{} is cut short", events.display()),
            Self::Nuls => format!("{} ends in NUL bytes", events.display()),
        }
    }
}

/// A writer's unsealed streams.
#[derive(Debug, Default)]
pub struct WriterView {
    /// The streams.
    pub streams: Vec<StreamView>,
    /// The latest time on its clock in any of them: its last sign of life.
    pub last_tick: u64,
    /// Events that it could not record.
    pub lost: Loss,
}

/// Whether a writer that has not ended is still running.
pub(super) fn is_alive(paths: &Paths, writer: u32, entry: Option<&WriterEntry>) -> bool {
    let file = HeldFile::open(OpenOptions::new().read(true), &paths.writer_lock(writer));
    // A live writer holds an exclusive lock. Probes are shared, so they cannot mislead each other.
    match file.and_then(|file| file.try_lock(LockMode::Shared)) {
        Ok(false) => true,
        // On an overlay filesystem the lock goes if the program closes our descriptor, though the file stays mapped.
        Ok(true) => {
            entry.is_some_and(|it| it.host == sys::host_name() && sys::has_mapped(it.pid, &paths.writer_lock(writer)))
        }
        Err(error) if error.kind() == io::ErrorKind::NotFound => false,
        // Without locks, only a process on this host can be known to be dead.
        Err(error) if error.kind() == io::ErrorKind::Unsupported => {
            entry.is_none_or(|entry| entry.host != sys::host_name() || sys::process_exists(entry.pid))
        }
        // Such as having no descriptor left. To take a writer for dead could destroy its trace.
        Err(_) => true,
    }
}

impl Journal {
    /// Whether a writer is still running.
    pub fn is_alive(&self, paths: &Paths, writer: u32) -> bool {
        self.writers.get(&writer).is_some_and(|entry| entry.ending.is_none() && is_alive(paths, writer, Some(entry)))
    }

    /// The current tick. `None` in a trace from another program.
    pub fn now(&self) -> Option<u64> {
        Some(Timebase::of(self.trace.as_ref()?, &Clock::Monotonic).now())
    }

    /// Whether any writer is alive.
    pub fn is_in_use(&self, paths: &Paths) -> bool {
        self.unended().into_iter().any(|writer| self.is_alive(paths, writer))
    }

    /// Whether every writer has ended, and none died between a note and the files that go with it.
    pub fn is_settled(&self, paths: &Paths) -> bool {
        self.unended().is_empty() && self.untidy(paths).is_empty() && !paths.writer_lock(self.next_writer()).exists()
    }

    /// Writers that have ended, and whose side files may still be there.
    pub(super) fn untidy(&self, paths: &Paths) -> Vec<u32> {
        let ended = self.writers.iter().filter(|(_, writer)| writer.ending.is_some()).map(|(&id, _)| id);
        ended.filter(|&writer| paths.writer_lock(writer).exists()).collect()
    }

    pub(crate) fn side_path(&self, paths: &Paths, stream: u32) -> PathBuf {
        let writer = self.streams.get(&stream).and_then(|stream| self.writers.get(&stream.writer));
        let folder = writer.and_then(|writer| writer.side_dir.as_deref());
        paths.side(folder, self.trace.as_ref().map_or(0, |trace| trace.id), stream)
    }

    /// A view of a writer in this journal.
    pub fn view(&self, paths: &Paths, writer: u32) -> FileResult<WriterView> {
        self.view_until(paths, writer, 0)
    }

    /// The same, for a writer that is known to have lived until `tick`.
    pub fn view_until(&self, paths: &Paths, writer: u32, tick: u64) -> FileResult<WriterView> {
        let entry = &self.writers[&writer];
        // After `exec` its process lives on, but its calls do not.
        let last_tick = entry.departure.map_or(tick, |departure| departure.tick.unwrap_or(0));
        let mut view = WriterView { lost: entry.lost, last_tick, ..WriterView::default() };
        let mut folders = Vec::new();
        for &id in &entry.streams {
            if self.streams[&id].sealed.is_none() && !self.streams[&id].lanes.is_empty() {
                let mut stream = StreamView { id, ..StreamView::default() };
                if let Some(folder) = self.read_stream(paths, &mut stream, &mut view)? {
                    folders.push((view.streams.len(), folder));
                }
                view.streams.push(stream);
            }
        }
        // A folded stream's open calls end at its writer's last tick, which is known only now.
        for (index, folder) in folders {
            let stream = &mut view.streams[index];
            let entry = &self.streams[&stream.id];
            stream.open_calls = folder.open_calls();
            stream.finish(folder.finish(view.last_tick, entry.timing == TimeSource::Cpu), entry.lanes[0]);
        }
        Ok(view)
    }

    /// Also adds the stream's losses and its last tick to its writer's. Returns its folder, if it was still folding.
    fn read_stream(
        &self,
        paths: &Paths,
        stream: &mut StreamView,
        writer: &mut WriterView,
    ) -> FileResult<Option<Box<CallFolder>>> {
        let id = stream.id;
        let (events, side) = (paths.events(id), self.side_path(paths, id));
        // The side file comes first: the events file only grows, so it then has all before `base`.
        let saved = SideCopy::read(&side, self.trace_id())?;
        if let Some(saved) = saved.as_ref().filter(|saved| saved.lost.events > writer.lost.events) {
            writer.lost = saved.lost;
        }
        let file = WholeRecords::open(&events).on("read", &events)?;
        stream.side_end = saved.as_ref().map_or(0, |saved| saved.base + saved.data.len() as u64);

        if !self.streams[&id].folded {
            if let Some(SideCopy { content: Content::Batch, base, data, .. }) = saved {
                stream.take_batch(file, data, base, side);
            } else {
                writer.last_tick = writer.last_tick.max(stream.join(file, saved, side).on("read", &events)?);
            }
            return Ok(None);
        }
        let log = saved.as_ref().map_or(&[][..], |saved| &saved.log);
        match self.read_figures(paths, id, log)? {
            Some(Stored::Ended(folded)) => {
                stream.keep_whole_part(file.len, folded.whole.len);
                stream.folded = Some(*folded);
            }
            Some(Stored::Running(mut folder, position)) => {
                stream.keep_whole_part(file.len, folder.whole_part().map_or(0, |whole| whole.len));
                if let Err(fault) = catch_up(&mut folder, position, saved, side, paths.figures(id)) {
                    stream.fault = Some(fault);
                }
                writer.last_tick = writer.last_tick.max(folder.last_event());
                return Ok(Some(folder));
            }
            None => {
                stream.file_len = file.len;
                stream.fault = Some(Fault::Figures(paths.figures(id)));
            }
        }
        Ok(None)
    }
}

/// An events file up to its last whole record.
#[derive(Default)]
struct WholeRecords {
    file: Option<File>,
    len: u64,
    ends_in_nuls: bool,
}

impl WholeRecords {
    fn open(path: &Path) -> io::Result<Self> {
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            file => file?,
        };
        let stored_len = file.metadata()?.len();
        let written_len = len_before_nuls(&file, stored_len)?;
        let (start, window) = read_tail(&file, written_len, TIME_SEARCH_LEN)?;
        Ok(Self {
            file: Some(file),
            len: start + whole_records(&window).len() as u64,
            ends_in_nuls: written_len < stored_len,
        })
    }

    fn read(&self, start: u64, end: u64) -> io::Result<Vec<u8>> {
        let mut text = vec![0; end.min(self.len).saturating_sub(start) as usize];
        self.file.iter().try_for_each(|file| sys::read_exact_at(file, &mut text, start)).map(|()| text)
    }
}

/// Gives a folder the data after `position`, which is as far as its figures file had come.
fn catch_up(
    folder: &mut CallFolder,
    position: u64,
    saved: Option<SideCopy>,
    side: PathBuf,
    figures: PathBuf,
) -> Result<(), Fault> {
    let Some(SideCopy { content, base, data, .. }) = saved else { return Err(Fault::MissingSide(side)) };
    let read_len = position.checked_sub(base).ok_or(Fault::Figures(figures))?;
    let Some(unread) = data.get(read_len as usize..) else { return Err(Fault::StaleSide(side)) };
    match content {
        Content::Batch => folder.read_batch(unread),
        Content::Text => _ = folder.read_text(whole_records(unread)),
        // A figures file is saved at the end of some words, so any later ones have an opening.
        _ if unread.is_empty() => {}
        _ => {
            let Some((mut words, _)) = Reader::open(unread) else { return Err(Fault::MissingSide(side)) };
            folder.read_words(&mut words);
            if !words.rest.is_empty() {
                return Err(Fault::MissingSide(side));
            }
        }
    }
    Ok(())
}

/// What a side file says, as its writer would have drained it.
struct SideText {
    /// The length of the events file that it goes on from.
    offset: u64,
    text: Vec<u8>,
    is_damaged: bool,
}

impl SideText {
    /// `None` if it is too damaged to say where it belongs.
    fn of(SideCopy { content, base, data, .. }: SideCopy, file_len: u64) -> Option<Self> {
        let (offset, mut text, is_cut) = match content {
            Content::Text => (base, data, false),
            // It has no opening for a moment after each drain, when the events file has everything.
            _ if data.is_empty() => (file_len, data, false),
            _ => {
                let (mut words, offset) = Reader::open(&data)?;
                (offset, words.text(), !words.rest.is_empty())
            }
        };
        let whole_len = whole_records(&text).len();
        let is_damaged = is_cut || whole_len < text.len();
        text.truncate(whole_len);
        Some(Self { offset, text, is_damaged })
    }
}

impl StreamView {
    fn keep_whole_part(&mut self, file_len: u64, whole_len: u64) {
        self.file_len = file_len.min(whole_len);
        self.fault = (file_len < whole_len).then_some(Fault::Cut);
    }

    fn finish(&mut self, finished: Finished, first_lane: u32) {
        if finished.is_batch {
            let log = self.batch.insert(finished.batch_log());
            (self.tail, self.twins) = batch::arrange_with_spare_lanes(log);
        } else {
            self.tail = finished.text(first_lane);
        }
        self.folded = Some(finished.folded);
    }

    fn take_batch(&mut self, file: WholeRecords, log: Vec<u8>, base: u64, side: PathBuf) {
        /// A time and a lane, with which the file is created.
        const MAX_OPENING_LEN: usize = 24;
        let (text, twins) = batch::arrange_with_spare_lanes(&log);
        // Real ids are no longer than the spare ones, so the same log would not have made a longer file.
        if file.len > text.len().max(MAX_OPENING_LEN) as u64 || base > 0 {
            (self.file_len, self.fault) = (file.len, Some(Fault::StaleSide(side)));
        } else {
            (self.tail, self.twins, self.batch) = (text, twins, Some(log));
        }
    }

    /// Lines up the events file with what its side file holds. Returns the last time.
    fn join(&mut self, file: WholeRecords, saved: Option<SideCopy>, side: PathBuf) -> io::Result<u64> {
        self.file_len = file.len;
        self.fault = match saved.and_then(|saved| SideText::of(saved, file.len)) {
            None => Some(Fault::MissingSide(side)),
            Some(SideText { offset, .. }) if file.len < offset => Some(Fault::Cut),
            Some(SideText { offset, text, is_damaged }) => {
                let end = offset + text.len() as u64;
                // More in the file is from a drain or a recovery that did not finish, unless the two files disagree.
                if !text.starts_with(&file.read(offset, end)?)
                    || !decode::is_ending(&file.read(end, end + TIME_SEARCH_LEN)?)
                {
                    Some(Fault::StaleSide(side))
                } else {
                    if file.len <= end {
                        (self.file_len, self.tail) = (offset, text);
                    }
                    is_damaged.then_some(Fault::MissingSide(side)).or(file.ends_in_nuls.then_some(Fault::Nuls))
                }
            }
        };
        let start = self.file_len.saturating_sub(TIME_SEARCH_LEN);
        let window = file.read(start, self.file_len)?;
        // The window's first line may be the end of a longer one.
        let earlier = if start > 0 { &window[lexer::first_line(&window).len()..] } else { &window };
        Ok(decode::last_time(&self.tail).or_else(|| decode::last_time(earlier)).unwrap_or(0))
    }
}
