//! How a trace's writers share its size budget.
//!
//! Whole events get a little over half of it, first come, first served. A quarter is for slices of time and kept calls,
//! of which each stream has a fixed share. The rest is for names and figures, which are kept whatever they take.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use ppamltracer_engine::batch::arrange_with_spare_lanes;
use ppamltracer_engine::folds::{CallFolder, Folded, Stored, WholePart};
use ppamltracer_format::encode;
use ppamltracer_format::journal::{self, StreamEntry};

use super::definitions::Locked;
use super::figures::write_figures;
use super::recognise::replace;
use super::snapshot::StreamView;
use crate::base::{FileError, FileResult, OnFile};

/// A last piece of text as short as this would take more room as figures.
pub const NEGLIGIBLE_LEN: u64 = 256;
/// What counts as spent once nothing more can be trimmed, so that nobody tries again.
const BEYOND_TRIMMING: u64 = 1 << 62;

impl Locked<'_> {
    /// Takes the `needed` bytes for whole events, and the `spare` ones too if it can. Returns how many it has got.
    pub(crate) fn spend(&mut self, needed: u64, spare: u64) -> FileResult<Option<u64>> {
        let Some(max_size) = self.journal().max_size() else { return Ok(Some(needed)) };
        // Streams ask for an eighth more than they need, and a run that fits in half the budget must not notice.
        let left = (max_size / 2 + max_size / 16).saturating_sub(self.index().spent + self.len());
        let Some(got) = [needed + spare, needed].into_iter().find(|&bytes| bytes <= left) else { return Ok(None) };
        self.charge(got).map(|()| Some(got))
    }

    /// Takes these bytes, whether or not there is room.
    pub(crate) fn charge(&mut self, bytes: u64) -> FileResult<()> {
        self.note([journal::spent_note(self.index().spent.saturating_add(bytes))])
    }

    /// Whether text of this length may stay whole. If so, its room is taken.
    fn admits(&mut self, len: usize) -> FileResult<bool> {
        Ok(len as u64 <= NEGLIGIBLE_LEN || self.spend(len as u64, 0)?.is_some())
    }

    pub(crate) fn admits_batch(&mut self, log: &[u8]) -> FileResult<bool> {
        self.admits(arrange_with_spare_lanes(log).0.len())
    }

    /// From this note on, the stream's figures file counts.
    pub(crate) fn mark_folded(&mut self, stream: u32) -> FileResult<()> {
        if self.is_folded(stream) { Ok(()) } else { self.note([StreamEntry::folded_note(stream)]) }
    }

    pub(super) fn is_folded(&self, stream: u32) -> bool {
        self.journal().streams.get(&stream).is_some_and(|entry| entry.folded)
    }

    /// Saves a folder that has read its side file up to `position`.
    pub(crate) fn start_folding(&mut self, stream: u32, folder: &mut CallFolder, position: u64) -> FileResult<()> {
        write_figures(self.paths(), stream, &folder.encode(self.journal().trace_id(), position))?;
        self.mark_folded(stream)
    }

    /// Saves the figures of a stream whose events file has its final length.
    pub(super) fn end_figures(&mut self, stream: u32, mut folded: Folded, len: u64) -> FileResult<()> {
        let kept_len = len.saturating_sub(std::mem::replace(&mut folded.whole.len, len));
        let file = folded.encode(self.journal().trace_id());
        self.adopt_format()?;
        write_figures(self.paths(), stream, &file)?;
        self.charge(kept_len + file.len() as u64)
    }

    /// For a dead writer's stream: folds what only its side file has, unless that fits. Returns whether it did.
    pub(super) fn fold_tail_if_need_be(&mut self, view: &StreamView) -> FileResult<bool> {
        if view.folded.is_some() || self.admits(view.tail.len())? {
            return Ok(false);
        }
        let (path, mut folder) = (self.paths().events(view.id), CallFolder::new(self.journal().allowance(view.id)));
        if let Some(log) = &view.batch {
            folder.read_batch(log);
        } else {
            File::open(&path).and_then(|file| folder.read_text(file.take(view.file_len))).on("read", &path)?;
            folder.end_whole_part(view.file_len);
            folder.read_text(&view.tail[..]).on("read", &path)?;
        }
        self.adopt_format()?;
        self.start_folding(view.id, &mut folder, view.side_end).map(|()| true)
    }

    /// Where names and figures have outgrown their part of the budget, whole events give way: the longest finished
    /// streams are cut down to the calls that matter most. A stream that cannot be read stays as it is.
    pub(crate) fn trim_to_budget(&mut self) -> FileResult<()> {
        // The master file, and the streams that are too short to have asked, take less than the definitions do.
        let is_at_risk = |&max_size: &u64| (max_size..BEYOND_TRIMMING).contains(&(self.index().spent + 2 * self.len()));
        let Some(max_size) = self.journal().max_size().filter(is_at_risk) else { return Ok(()) };
        self.read_all()?;
        let (paths, streams) = (self.paths().clone(), Vec::from_iter(self.journal().streams.keys().copied()));
        let len_of = |file: PathBuf| file.metadata().map_or(0, |file| file.len());
        let stream_len = |stream| len_of(paths.events(stream)) + len_of(paths.figures(stream));
        let mut lens = Vec::from_iter(streams.into_iter().map(|stream| (stream_len(stream), stream)));
        let mut total: u64 = lens.iter().map(|it| it.0).sum();
        lens.sort_unstable();
        // Leaving some room spares the next processes this work.
        while total + 2 * self.len() > max_size - max_size / 16 {
            let Some((len, stream)) = lens.pop() else { return self.note([journal::spent_note(BEYOND_TRIMMING)]) };
            if self.trim(stream, len).is_ok() {
                total = total - len + stream_len(stream);
            }
        }
        self.note([journal::spent_note(total)])
    }

    /// Does nothing unless its files, which have `len` bytes, would shrink.
    fn trim(&mut self, stream: u32, len: u64) -> FileResult<()> {
        let (path, entry) = (self.paths().events(stream), &self.journal().streams[&stream]);
        let is_whole = entry.sealed.is_some_and(|sealed| path.metadata().is_ok_and(|file| file.len() == sealed));
        let Some(&first_lane) = entry.lanes.first().filter(|_| is_whole) else { return Ok(()) };
        let old = entry.folded.then(|| self.ended_figures(stream)).transpose()?;
        if old.as_ref().is_some_and(|old| old.whole.records == 0) {
            return Ok(());
        }
        let mut folder = CallFolder::new(self.journal().allowance(stream));
        folder.end_whole_part(0);
        folder.expect_own_times();
        File::open(&path).and_then(|file| folder.read_text(file)).on("read", &path)?;
        let finished = folder.finish(0, false);
        let (first_tick, _) = finished.folded.figures.span.unwrap_or_default();
        let text = [encode::stand_in(first_tick, first_lane), finished.text(first_lane)].concat();
        let whole = WholePart { len: text.len() as u64, ..WholePart::default() };
        let file = Folded { whole, ..old.unwrap_or(finished.folded) }.encode(self.journal().trace_id());
        if whole.len + (file.len() as u64) < len {
            // In this order, the trace is sound after each step.
            self.adopt_format()?;
            write_figures(self.paths(), stream, &file)?;
            self.mark_folded(stream)?;
            self.note([StreamEntry::sealed_note(stream, whole.len)])?;
            replace(&path, self.paths().access(), &text)?;
        }
        Ok(())
    }

    fn ended_figures(&self, stream: u32) -> FileResult<Folded> {
        let missing = || FileError::refused("read", &self.paths().figures(stream), "it is missing or damaged");
        self.journal().read_figures(self.paths(), stream, &[])?.and_then(Stored::ended).ok_or_else(missing)
    }
}
