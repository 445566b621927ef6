//! Removing a trace, and what its writers leave behind.

use std::collections::HashSet;
use std::path::PathBuf;

use super::definitions::Locked;
use super::io::remove;
use super::recognise::{check_replaceable, draft_of, remove_unless_users};
use super::side::Side;
use crate::base::FileResult;

impl Locked<'_> {
    /// Writes an index, if one is due.
    pub(crate) fn keep_indexed(&mut self) {
        if self.index().is_due() && self.check_format().is_ok() {
            // The index does not say who ended last. And without it, others only take longer.
            self.tidy_after_last_ended();
            let _ = self.write_index();
        }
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
        remove(&paths.master())?;
        for &stream in &streams {
            remove(&paths.events(stream))?;
            self.remove_drafts(stream, false);
            paths.remove_companions(stream, is_compressed)?;
        }
        journal.unended().into_iter().flat_map(|writer| self.leftovers(writer)).for_each(|path| _ = remove(&path));
        self.remove_leftovers(journal.writers.keys().copied());
        self.remove_unannounced();
        if !streams.is_empty() {
            paths.remove_companions(0, is_compressed)?;
        }
        remove(&paths.definitions())
    }

    /// Removes the drafts of a stream under a budget, and its figures unless they are to stay.
    pub(super) fn remove_drafts(&self, stream: u32, keeps_figures: bool) {
        if self.journal().max_size().is_some() || self.is_folded(stream) {
            for file in [self.paths().figures(stream), self.paths().events(stream)] {
                let _ = remove(&draft_of(&file));
            }
            if !keeps_figures {
                remove_unless_users(&self.paths().figures(stream));
            }
        }
    }

    /// A writer's side files and lock. The lock comes last, and so shows that more may be left.
    pub(crate) fn leftovers(&self, writer: u32) -> Vec<PathBuf> {
        let Some(entry) = self.journal().writers.get(&writer) else { return Vec::new() };
        let sides = entry.streams.iter().map(|&stream| self.journal().side_path(self.paths(), stream));
        // A file of that name is ours only if it starts as ours do, since most writers have no board.
        let board =
            Some(self.journal().board_path(self.paths(), writer)).filter(|path| check_replaceable(path).is_ok());
        sides.chain(board).chain([self.paths().writer_lock(writer)]).collect()
    }

    /// For writers that ended some time ago, so that the user may have taken those names since.
    pub(crate) fn remove_leftovers(&self, writers: impl IntoIterator<Item = u32>) {
        writers.into_iter().flat_map(|writer| self.leftovers(writer)).for_each(|path| remove_unless_users(&path));
    }

    /// Removes what is left of the writer that ended last, in case it was killed before it could.
    pub(super) fn tidy_after_last_ended(&mut self) {
        let Some(writer) = self.journal().last_ended else { return };
        // Its files may be listed in the part of the journal that we skipped.
        if !self.journal().writers.contains_key(&writer) && self.paths().writer_lock(writer).exists() {
            let _ = self.read_all();
        }
        self.remove_leftovers([writer]);
    }

    /// Removes what a writer had created, but not yet entered in the journal, when it died.
    pub(crate) fn remove_unannounced(&self) {
        let (paths, journal, stream) = (self.paths(), self.journal(), self.next_stream());
        let Some(trace) = &journal.trace else { return };
        remove_unless_users(&paths.writer_lock(self.next_writer()));
        // The events file is created first. If the master file lists it, it is the journal that has been cut short.
        if !paths.events(stream).exists() || self.streams().contains(&stream) {
            return;
        }
        let unended = journal.writers.values().filter(|writer| writer.ending.is_none());
        for folder in unended.map(|writer| writer.side_dir.as_deref()).collect::<HashSet<_>>() {
            remove_unless_users(&paths.side(folder, trace.id, stream));
            remove_unless_users(&paths.events(stream));
        }
    }
}
