//! How a trace's writers share its size budget.
//!
//! Whole events get a little over half of it, first come, first served. A quarter is for slices of time and kept calls,
//! of which each stream has a fixed share. The rest is for names and figures, which are kept whatever they take.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;

use ppamltracer_format::batch::arrange_with_spare_lanes;
use ppamltracer_format::fold::{Checkpoint, Folder, Prefix};
use ppamltracer_format::journal::{self, StreamEntry};
use ppamltracer_format::{encode, for_each_chunk};

use super::definitions::Locked;
use super::figures::{read_checkpoint, write_checkpoint};
use super::recognise::replace;
use crate::base::{FileError, FileResult, OnFile};

/// A last piece of text as short as this would take more room as figures.
pub const NEGLIGIBLE_LEN: u64 = 256;

impl Locked<'_> {
    /// Takes the `needed` bytes for whole events, and the `spare` ones too if it can. Returns how many it has got.
    pub(crate) fn spend(&mut self, needed: u64, spare: u64) -> FileResult<Option<u64>> {
        let Some(max_size) = self.journal().max_size() else { return Ok(Some(needed)) };
        // Streams ask for an eighth more than they need, and a run that fits in half the budget must not notice.
        let left = (max_size / 2 + max_size / 16).saturating_sub(self.index().spent + self.len());
        let Some(got) = [needed + spare, needed].into_iter().find(|&bytes| bytes <= left) else { return Ok(None) };
        self.note([journal::spent_note(self.index().spent + got)]).map(|()| Some(got))
    }

    /// From this note on, the stream's figures file counts.
    pub(crate) fn mark_folded(&mut self, stream: u32) -> FileResult<()> {
        if self.is_folded(stream) { Ok(()) } else { self.note([StreamEntry::folded_note(stream)]) }
    }

    pub(super) fn is_folded(&self, stream: u32) -> bool {
        self.journal().streams.get(&stream).is_some_and(|entry| entry.folded)
    }

    fn start_folding(&mut self, stream: u32, mut folder: Folder, to: u64) -> FileResult<()> {
        write_checkpoint(self.paths(), self.journal().trace_id(), stream, &folder.checkpoint(to))?;
        self.mark_folded(stream)
    }

    /// For a dead writer's stream: folds the `tail` after its events file, unless it fits. Returns whether it did.
    pub(super) fn fold_tail_if_need_be(&mut self, stream: u32, file_len: u64, tail: &[u8]) -> FileResult<bool> {
        if tail.len() as u64 <= NEGLIGIBLE_LEN || self.spend(tail.len() as u64, 0)?.is_some() {
            return Ok(false);
        }
        let (path, mut folder) = (self.paths().events(stream), Folder::new(self.journal().allowance(stream)));
        File::open(&path).and_then(|file| folder.follow_all(file.take(file_len))).on("read", &path)?;
        folder.fold(tail);
        self.start_folding(stream, folder, file_len + tail.len() as u64).map(|()| true)
    }

    /// The same for a batch, which ends at the offset `to` of its side file. After the first, all are folded.
    pub(crate) fn fold_batch_if_need_be(&mut self, stream: u32, log: &[u8], to: u64) -> FileResult<bool> {
        if self.journal().max_size().is_none() {
            return Ok(false);
        }
        let (allowance, from) = (self.journal().allowance(stream), to - log.len() as u64);
        let (mut folder, log) = match self.is_folded(stream) {
            true => {
                let checkpoint = self.checkpoint(stream)?;
                let unread = log.get(checkpoint.to.saturating_sub(from) as usize..).unwrap_or_default();
                (Folder::resume(checkpoint, allowance), unread)
            }
            false => (Folder::new(allowance), log),
        };
        let (text, twins) = arrange_with_spare_lanes(log);
        let len = text.len() as u64;
        if folder.is_empty() && (len <= NEGLIGIBLE_LEN || self.spend(len, 0)?.is_some()) {
            return Ok(false);
        }
        folder.fold_batch(&text, twins);
        self.start_folding(stream, folder, to).map(|()| true)
    }

    /// Where names and figures have outgrown their part of the budget, whole events give way: the longest finished
    /// streams are cut down to the calls that matter most. A stream that cannot be read stays as it is.
    pub(crate) fn trim_to_budget(&mut self) -> FileResult<()> {
        let is_at_risk = |max_size: &u64| self.index().spent + self.len() > max_size / 4;
        let Some(max_size) = self.journal().max_size().filter(is_at_risk) else { return Ok(()) };
        self.read_all()?;
        let (paths, streams) = (self.paths().clone(), Vec::from_iter(self.journal().streams.keys().copied()));
        let len_of = |file: PathBuf| file.metadata().map_or(0, |file| file.len());
        let stream_len = |stream| len_of(paths.events(stream)) + len_of(paths.figures(stream));
        let mut lens = Vec::from_iter(streams.into_iter().map(|stream| (stream_len(stream), stream)));
        let mut total = lens.iter().map(|it| it.0).sum::<u64>() + len_of(paths.master());
        lens.sort_unstable();
        while let Some((len, stream)) = lens.pop().filter(|_| total + self.len() > max_size) {
            if self.trim(stream, len).is_ok() {
                total = total - len + stream_len(stream);
            }
        }
        Ok(())
    }

    /// Does nothing unless its files, which have `len` bytes, would shrink.
    fn trim(&mut self, stream: u32, len: u64) -> FileResult<()> {
        let (path, entry, trace_id) =
            (self.paths().events(stream), &self.journal().streams[&stream], self.journal().trace_id());
        let is_whole = entry.sealed.is_some_and(|sealed| path.metadata().is_ok_and(|file| file.len() == sealed));
        let Some(&first_lane) = entry.lanes.first().filter(|_| is_whole) else { return Ok(()) };
        let old = entry.folded.then(|| self.checkpoint(stream)).transpose()?;
        if old.as_ref().is_some_and(|old| old.prefix.end == 0) {
            return Ok(());
        }
        let mut folder = Folder::new(self.journal().allowance(stream));
        File::open(&path).and_then(|file| for_each_chunk(file, |lines| folder.fold(lines))).on("read", &path)?;
        let finished = folder.finish(0);
        let (first_tick, _) = finished.figures.span.unwrap_or_default();
        let text = [encode::stand_in(first_tick, first_lane), finished.text(first_lane)].concat();
        let prefix = Prefix { len: text.len() as u64, ..Prefix::default() };
        let checkpoint = Checkpoint::of_ended(old.map_or(finished.figures, |old| old.figures), prefix);
        if prefix.len + (checkpoint.encode(trace_id).len() as u64) < len {
            // In this order, the trace is sound after each step.
            write_checkpoint(self.paths(), trace_id, stream, &checkpoint)?;
            self.mark_folded(stream)?;
            self.note([StreamEntry::sealed_note(stream, prefix.len)])?;
            replace(&path, self.paths().access(), &text)?;
        }
        Ok(())
    }

    pub(super) fn checkpoint(&self, stream: u32) -> FileResult<Checkpoint> {
        let missing = || FileError::refused("read", &self.paths().figures(stream), "it is missing or damaged");
        read_checkpoint(self.paths(), self.journal().trace_id(), stream)?.ok_or_else(missing)
    }
}
