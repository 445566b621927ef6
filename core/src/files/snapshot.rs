//! The streams of a writer that has not closed, as they stand. Taking a view changes nothing.

use std::fs::{File, OpenOptions};
use std::io;
use std::path::{Path, PathBuf};

use ppamltracer_format::decode::{self, whole_records};
use ppamltracer_format::fold::{Checkpoint, Figures, Finished, Folder, Prefix};
use ppamltracer_format::journal::WriterEntry;
use ppamltracer_format::loss::Loss;
use ppamltracer_format::side::Content;
use ppamltracer_format::{batch, tokens};

use super::figures::read_checkpoint;
use super::io::{len_before_nuls, read_tail};
use super::journal::Journal;
use super::paths::Paths;
use super::side::Saved;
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
    /// The path of [`Fault::MissingSide`].
    pub missing_side: Option<PathBuf>,
    /// Whether it has [`Fault::Cut`].
    pub cut: bool,
    /// If it is folded, the figures of all its calls. Its text then has only those that are kept.
    pub figures: Option<(Figures, Prefix)>,
    /// The lane, the phase and the start of each open call, if it is folded.
    pub open_calls: Vec<(u32, u32, u64)>,
    /// If its calls came in a batch, that and where it ends in the side file. The tail is then in no lasting order.
    pub batch: Option<(Vec<u8>, u64)>,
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
        let (entry, trace_id, mut folders) = (&self.writers[&writer], self.trace_id(), Vec::new());
        // After `exec` its process lives on, but its calls do not.
        let last_tick = entry.departure.map_or(tick, |departure| departure.tick.unwrap_or(0));
        let mut view = WriterView { lost: entry.lost, last_tick, ..WriterView::default() };
        for &id in &entry.streams {
            if self.streams[&id].sealed.is_some() || self.streams[&id].lanes.is_empty() {
                continue;
            }
            let (events, side) = (paths.events(id), self.side_path(paths, id));
            let mut stream = StreamView { id, ..StreamView::default() };
            // The side file comes first: the events file only grows, so it then has all before `base`.
            let saved = Saved::read(&side, trace_id)?;
            if let Some(saved) = saved.as_ref().filter(|saved| saved.lost.events > view.lost.events) {
                view.lost = saved.lost;
            }
            let file = WholeRecords::open(&events).on("read", &events)?;
            let is_folded = self.streams[&id].folded;
            match (saved, is_folded.then(|| read_checkpoint(paths, trace_id, id)).transpose()?) {
                (saved, Some(Some(checkpoint))) => {
                    let folder = stream.resume(self, paths, checkpoint, saved, file.len);
                    view.last_tick = view.last_tick.max(folder.as_ref().map_or(0, Folder::last_event));
                    folders.extend(folder.map(|folder| (view.streams.len(), folder)));
                }
                (_, Some(None)) => {
                    (stream.file_len, stream.fault) = (file.len, Some(Fault::Figures(paths.figures(id))))
                }
                (Some(Saved { content: Content::Batch, base, data, .. }), _) => {
                    stream.take_batch(file, data, base, side)
                }
                (saved, _) => {
                    let last_tick = stream.join(file, saved, side).on("read", &events)?;
                    view.last_tick = view.last_tick.max(last_tick);
                }
            }
            match &stream.fault {
                Some(Fault::MissingSide(side)) => stream.missing_side = Some(side.clone()),
                fault => stream.cut = *fault == Some(Fault::Cut),
            }
            view.streams.push(stream);
        }
        for (index, folder) in folders {
            let stream = &mut view.streams[index];
            stream.open_calls = folder.open_calls().collect();
            stream.finish(folder.finish(view.last_tick), self.streams[&stream.id].lanes[0]);
        }
        Ok(view)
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

impl StreamView {
    /// Brings a folded stream's checkpoint up to date. `None` if the stream has ended already.
    fn resume(
        &mut self,
        journal: &Journal,
        paths: &Paths,
        mut checkpoint: Checkpoint,
        saved: Option<Saved>,
        file_len: u64,
    ) -> Option<Folder> {
        self.file_len = file_len.min(checkpoint.prefix.len);
        self.fault = (file_len < checkpoint.prefix.len).then_some(Fault::Cut);
        if checkpoint.is_final {
            self.figures = Some((checkpoint.figures, checkpoint.prefix));
            return None;
        }
        saved.iter().for_each(|saved| checkpoint.replay(&saved.log, journal.trace_id()));
        let (side, position, is_batch) = (journal.side_path(paths, self.id), checkpoint.to, checkpoint.is_batch);
        let mut folder = Folder::resume(checkpoint, journal.allowance(self.id));
        match saved.as_ref().map(|saved| position.checked_sub(saved.base).map(|read| saved.data.get(read as usize..))) {
            Some(Some(Some(unread))) if is_batch => {
                let (text, twins) = batch::arrange_with_spare_lanes(unread);
                folder.fold_batch(&text, twins);
            }
            Some(Some(Some(unread))) => folder.fold(whole_records(unread)),
            Some(Some(None)) => self.fault = Some(Fault::StaleSide(side)),
            Some(None) => self.fault = Some(Fault::Figures(paths.figures(self.id))),
            None => self.fault = Some(Fault::MissingSide(side)),
        }
        Some(folder)
    }

    fn finish(&mut self, finished: Finished, first_lane: u32) {
        if finished.is_batch {
            let log = finished.batch_log();
            ((self.tail, self.twins), self.batch) = (batch::arrange_with_spare_lanes(&log), Some((log, 0)));
        } else {
            self.tail = finished.text(first_lane);
        }
        self.figures = Some((finished.figures, finished.prefix));
    }

    fn take_batch(&mut self, file: WholeRecords, log: Vec<u8>, base: u64, side: PathBuf) {
        /// A time and a lane, with which the file is created.
        const MAX_OPENING_LEN: usize = 24;
        let ((text, twins), end) = (batch::arrange_with_spare_lanes(&log), base + log.len() as u64);
        // Real ids are no longer than the spare ones, so the same log would not have made a longer file.
        if file.len > text.len().max(MAX_OPENING_LEN) as u64 || base > 0 {
            (self.file_len, self.fault) = (file.len, Some(Fault::StaleSide(side)));
        } else {
            (self.tail, self.twins, self.batch) = (text, twins, Some((log, end)));
        }
    }

    /// Lines up the events file with what its side file holds. Returns the last time.
    fn join(&mut self, file: WholeRecords, saved: Option<Saved>, side: PathBuf) -> io::Result<u64> {
        self.file_len = file.len;
        self.fault = match saved {
            None => Some(Fault::MissingSide(side)),
            Some(Saved { base, .. }) if file.len < base => Some(Fault::Cut),
            Some(Saved { base, data, .. }) => {
                let (tail, end) = (whole_records(&data), base + data.len() as u64);
                // More in the file is from a drain or a recovery that did not finish, unless the two files disagree.
                if !data.starts_with(&file.read(base, end)?)
                    || !decode::is_ending(&file.read(end, end + TIME_SEARCH_LEN)?)
                {
                    Some(Fault::StaleSide(side))
                } else {
                    (self.file_len, self.tail) =
                        if file.len > end { (file.len, Vec::new()) } else { (base, tail.to_vec()) };
                    let is_damaged = tail.len() < data.len();
                    is_damaged.then_some(Fault::MissingSide(side)).or(file.ends_in_nuls.then_some(Fault::Nuls))
                }
            }
        };
        let start = self.file_len.saturating_sub(TIME_SEARCH_LEN);
        let window = file.read(start, self.file_len)?;
        // The window's first line may be the end of a longer one.
        let earlier = if start > 0 { &window[tokens::first_line(&window).len()..] } else { &window };
        Ok(decode::last_time(&self.tail).or_else(|| decode::last_time(earlier)).unwrap_or(0))
    }
}
