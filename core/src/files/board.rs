//! A writer's board of running chains, as the writer maps it and as a reader copies it.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, fence};

use ppamltracer_format::board::{self, DATA_LEN, RECORD_WORDS, Record, SLOT_WORDS, SLOTS};
use ppamltracer_format::fit::{FitId, FitNews};
use ppamltracer_format::side::{BASE_AT, Content, HEADER_LEN};

use super::journal::Journal;
use super::paths::Paths;
use super::side::Side;
use crate::base::FileResult;
use crate::sys::{self, Access};
use crate::time::Timebase;

/// The writer's view. It stays usable after the tracer has closed, and then changes no file.
#[derive(Debug)]
pub struct Board {
    side: Side,
    writer: u32,
    timebase: Timebase,
    /// A forked child may write to the slots that it has inherited, but would not know which others are free.
    owner: u32,
    is_taken: Vec<AtomicBool>,
    fits: AtomicU32,
}

/// One chain's place on a board, until it is dropped.
#[derive(Debug)]
pub struct Slot {
    board: Arc<Board>,
    index: usize,
    is_kept: bool,
}

impl Board {
    pub(crate) fn create(
        path: &Path,
        access: Access,
        trace_id: u64,
        writer: u32,
        timebase: Timebase,
    ) -> FileResult<Self> {
        let side = Side::create(path, access, Content::Board, trace_id, 0, DATA_LEN)?;
        let is_taken = (0..SLOTS).map(|_| AtomicBool::new(false)).collect();
        Ok(Self { side, writer, timebase, owner: std::process::id(), is_taken, fits: AtomicU32::new(0) })
    }

    /// The id for another fit.
    pub fn next_fit(&self) -> FitId {
        FitId { writer: self.writer, number: self.fits.fetch_add(1, Relaxed) }
    }

    /// The id of the process that has made it.
    pub fn owner(&self) -> u32 {
        self.owner
    }

    /// A moment on the monotonic clock, in the trace's nanoseconds since 1970.
    pub fn on_epoch(&self, monotonic_ns: u64) -> u64 {
        self.timebase.on_epoch(monotonic_ns)
    }

    /// `None` if none is free.
    pub fn take_slot(self: &Arc<Self>) -> Option<Slot> {
        if self.owner != std::process::id() {
            return None;
        }
        let index = self.is_taken.iter().position(|is_taken| !is_taken.swap(true, Acquire))?;
        Some(Slot { board: self.clone(), index, is_kept: false })
    }

    /// What its chains have reported.
    pub(crate) fn news(&self) -> Vec<(FitId, FitNews)> {
        (0..SLOTS).filter_map(|index| self.latest(index)).map(|record| news_in(self.writer, record)).collect()
    }

    fn words(&self, index: usize) -> &[AtomicU64] {
        // SAFETY: the side has `DATA_LEN` aligned bytes of data, lives as long as we do, and is only accessed atomically.
        let all = unsafe { std::slice::from_raw_parts(self.side.data().as_ptr().cast(), DATA_LEN / 8) };
        &all[index * SLOT_WORDS..][..SLOT_WORDS]
    }

    fn latest(&self, index: usize) -> Option<Record> {
        let records = self.words(index).as_chunks::<RECORD_WORDS>().0.iter();
        let copies = records.map(|words| words.each_ref().map(|word| u64::from_le(word.load(Relaxed))));
        copies.filter_map(|words| Record::from_words(&words)).max_by_key(|record| record.state.version)
    }
}

impl Slot {
    /// Overwrites the older of its two records. The state's version must be one more than the last.
    pub fn publish(&self, record: Record) {
        let place = &self.board.words(self.index)[(record.state.version % 2) as usize * RECORD_WORDS..];
        for (word, value) in place.iter().zip(record.to_words()) {
            word.store(value.to_le(), Relaxed);
        }
        fence(Release);
    }

    /// It will not be cleared when this is dropped.
    pub fn keep(&mut self) {
        self.is_kept = true;
    }

    /// What was last published here, by this process or by a forked child.
    pub fn latest(&self) -> Option<Record> {
        self.board.latest(self.index)
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        if !self.is_kept && self.board.owner == std::process::id() {
            self.board.words(self.index).iter().for_each(|word| word.store(0, Relaxed));
            self.board.is_taken[self.index].store(false, Release);
        }
    }
}

fn news_in(writer: u32, Record { fit, chain, state }: Record) -> (FitId, FitNews) {
    (FitId { writer, number: fit }, FitNews::Progress { chain, state: Box::new(state) })
}

impl Journal {
    pub(crate) fn board_path(&self, paths: &Paths, writer: u32) -> PathBuf {
        let folder = self.writers.get(&writer).and_then(|writer| writer.side_dir.as_deref());
        paths.board(folder, self.trace_id(), writer)
    }

    /// What is on the board of a writer that has not ended. There is nothing if the board is missing or damaged.
    pub fn board_news(&self, paths: &Paths, writer: u32) -> Vec<(FitId, FitNews)> {
        if self.writers.get(&writer).is_none_or(|entry| entry.fits.is_empty()) {
            return Vec::new();
        }
        let records = read(&self.board_path(paths, writer), self.trace_id()).unwrap_or_default();
        records.into_iter().map(|record| news_in(writer, record)).collect()
    }
}

/// The latest record of each slot that is in use.
fn read(path: &Path, trace_id: u64) -> io::Result<Vec<Record>> {
    /// A quick chain may overwrite both of its records while we copy them, though not so often in a row.
    const TRIES: usize = 200;
    let (file, mut bytes) = (File::open(path)?, vec![0; HEADER_LEN + DATA_LEN]);
    sys::read_exact_at(&file, &mut bytes, 0)?;
    if !bytes.starts_with(&Content::Board.header(trace_id, 0)[..BASE_AT]) {
        return Ok(Vec::new());
    }
    let mut records = Vec::new();
    for (index, slot) in bytes[HEADER_LEN..].chunks_mut(8 * SLOT_WORDS).enumerate() {
        for _ in 0..TRIES {
            let latest = board::records(slot).max_by_key(|record| record.state.version);
            if latest.is_some() || slot.iter().all(|&byte| byte == 0) {
                records.extend(latest);
                break;
            }
            sys::read_exact_at(&file, slot, (HEADER_LEN + index * slot.len()) as u64)?;
        }
    }
    Ok(records)
}
