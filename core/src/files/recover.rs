//! Completing the streams of dead writers.
//!
//! Side files are removed only after the journal says that their writer has ended. So a recovery
//! that is itself killed can be run again, with the same result.

use std::fs::{self, File};
use std::io::{self, Read};

use ppamltracer_engine::folds::CallFolder;
use ppamltracer_engine::{OpenCallFinder, batch};
use ppamltracer_format::journal;
use ppamltracer_format::journal::{Departure, Ending, StreamEntry, TimeSource, WriterEntry};
use ppamltracer_format::note::Note;
use ppamltracer_format::{delay, encode};

use super::definitions::Locked;
use super::io::{existing, remove, write_at};
use super::journal::Journal;
use super::recognise::replace;
use super::snapshot::{Fault, StreamView};
use crate::base::{FileResult, OnFile};
use crate::sys;

/// A process on this host that has just been seen to end. Its open calls end now, where those of
/// other dead writers end at their last event.
#[derive(Clone, Copy, Debug)]
pub struct Death {
    pid: u32,
    epoch_ns: u64,
    /// It ended with an exit code of its own choosing.
    has_exited: bool,
}

impl Death {
    /// The process `pid` ended at this moment.
    pub fn now(pid: u32) -> Self {
        Self { pid, epoch_ns: sys::epoch_ns(), has_exited: false }
    }

    /// The same for one that was neither killed nor crashed.
    pub fn by_exit(pid: u32) -> Self {
        Self { has_exited: true, ..Self::now(pid) }
    }

    fn tick(self, journal: &Journal, writer: &WriterEntry) -> Option<u64> {
        let trace = journal.trace.as_ref().filter(|_| writer.pid == self.pid && writer.host == sys::host_name())?;
        let since_zero = i128::from(self.epoch_ns) - i128::from(trace.zero_epoch_ns);
        (since_zero * i128::from(trace.ticks_per_second) / 1_000_000_000).try_into().ok()
    }
}

/// What a recovery found.
#[derive(Debug, Default)]
pub struct Recovered {
    /// Dead writers that are now complete.
    pub completed: usize,
    /// Writers that are still running.
    pub running: usize,
    /// Hosts that hold the side files of writers not yet completed.
    pub elsewhere: Vec<String>,
}

impl Locked<'_> {
    /// Completes every dead writer. With `give_up_remote`, also those whose side files are on
    /// another host, at the cost of the events in them.
    pub fn recover(&mut self, death: Option<Death>, give_up_remote: bool) -> FileResult<Recovered> {
        self.check_format()?;
        self.read_all()?;
        self.remove_unannounced();
        self.remove_leftovers(self.journal().untidy(self.paths()));
        if let Some(death) = death.filter(|death| death.has_exited) {
            self.note_departures(death.pid)?;
        }
        let mut recovered = Recovered::default();
        for writer in self.journal().unended() {
            if self.is_alive(writer) {
                recovered.running += 1;
            } else if !give_up_remote && self.is_out_of_reach(writer) {
                recovered.elsewhere.push(self.journal().writers[&writer].host.clone());
            } else {
                self.complete(writer, death, Ending::Recovered)?;
                recovered.completed += 1;
            }
        }
        if recovered.running == 0 {
            self.trim_to_budget()?;
        }
        Ok(recovered)
    }

    /// For a process that has not been killed. Those of its writers that are gone have left through `exec` or `_exit`.
    pub(crate) fn note_departures(&mut self, pid: u32) -> FileResult<()> {
        let mut notes = Vec::new();
        for (&id, writer) in self.journal().writers.iter().filter(|(_, writer)| writer.pid == pid) {
            let is_unexplained = writer.ending != Some(Ending::Closed) && writer.departure.is_none();
            if is_unexplained && writer.host == sys::host_name() && !self.is_alive(id) {
                notes.push(Departure { tick: None }.note(id));
            }
        }
        if notes.is_empty() { Ok(()) } else { self.note(notes) }
    }

    /// For the last writer to close.
    pub(crate) fn tidy_up(&mut self) -> FileResult<()> {
        if self.index().unended.count() > 0 {
            return self.recover(None, false).map(drop);
        }
        self.remove_unannounced();
        self.trim_to_budget()
    }

    /// Completes a few small dead writers, so that side files do not pile up in a program that
    /// forks many short children. Trying all of them would make joining quadratic.
    pub(crate) fn reap_some(&mut self) {
        const SAMPLES: u64 = 4;
        const SMALL: u64 = 4 << 20;
        let (unended, first) = (&self.index().unended, sys::random() >> 1);
        let count = unended.count();
        let sample = (first..first + SAMPLES.min(count)).filter_map(|index| unended.nth(index % count));
        let mut dead = Vec::from_iter(sample.filter(|&writer| !self.is_alive(writer)));
        if dead.iter().any(|writer| !self.journal().writers.contains_key(writer))
            && self.can_afford_to_read_all()
            && self.read_all().is_ok()
        {
            dead = self.index().unended.iter().filter(|&writer| !self.is_alive(writer)).collect();
        }
        for writer in dead {
            let size = |&stream: &u32| fs::metadata(self.paths().events(stream)).map_or(0, |file| file.len());
            let is_small = |entry: &WriterEntry| entry.streams.iter().map(size).sum::<u64>() <= SMALL;
            if self.journal().writers.get(&writer).is_some_and(is_small) && !self.is_out_of_reach(writer) {
                // What fails here is tried again, and reported, by the last writer to close.
                let _ = self.complete(writer, None, Ending::Recovered);
            }
        }
    }

    fn is_out_of_reach(&self, writer: u32) -> bool {
        let journal = self.journal();
        let entry = &journal.writers[&writer];
        let is_missing = |stream: &u32| {
            journal.streams[stream].sealed.is_none() && !journal.side_path(self.paths(), *stream).exists()
        };
        entry.side_dir.is_some() && entry.host != sys::host_name() && entry.streams.iter().any(is_missing)
    }

    pub(crate) fn complete(&mut self, writer: u32, death: Option<Death>, ending: Ending) -> FileResult<()> {
        // Once it has ended, nothing says where its unannounced side file could be.
        self.remove_unannounced();
        let seen_to_die = death.and_then(|death| death.tick(self.journal(), &self.journal().writers[&writer]));
        let take_view = |locked: &Self| locked.journal().view_until(locked.paths(), writer, seen_to_die.unwrap_or(0));
        let has_budget = self.journal().max_size().is_some();
        let (mut view, mut has_folded) = (take_view(self)?, false);
        for stream in view.streams.iter().filter(|_| has_budget) {
            has_folded |= self.fold_tail_if_need_be(stream)?;
        }
        if has_folded {
            view = take_view(self)?;
        }
        let mut notes = Vec::new();
        for stream in &mut view.streams {
            let path = self.paths().events(stream.id);
            let len = match &stream.batch {
                Some(log) => self.write_batch(stream.id, log)?,
                None => {
                    let entry = &self.journal().streams[&stream.id];
                    let file = existing().create(true).open(&path).on("open", &path)?;
                    complete_events(&file, stream, entry, view.last_tick).on("complete", &path)?
                }
            };
            self.remove_drafts(stream.id, self.is_folded(stream.id));
            if let Some(folded) = stream.folded.take() {
                self.end_figures(stream.id, folded, len)?;
            }
            let loss = stream.fault.as_ref().filter(|fault| **fault != Fault::Nuls);
            notes.extend(loss.map(|fault| journal::damage_note(&fault.describe(&path))));
            notes.push(StreamEntry::sealed_note(stream.id, len));
        }
        notes.extend(self.journal().board_news(self.paths(), writer).iter().map(|(id, news)| news.note(*id)));
        notes.extend(WriterEntry::lost_note(writer, view.lost));
        self.restore_master()?;
        self.end_writer(writer, ending, notes)
    }

    /// Notes a writer's end, and only then removes its side files. A kill can fall between the
    /// two, so each ending also tidies up after the one before it.
    pub(crate) fn end_writer(
        &mut self,
        writer: u32,
        ending: Ending,
        notes: impl IntoIterator<Item = Note>,
    ) -> FileResult<()> {
        self.tidy_after_last_ended();
        self.note(notes.into_iter().chain([ending.note(writer)]))?;
        self.leftovers(writer).iter().for_each(|path| _ = remove(path));
        Ok(())
    }

    /// Turns a live writer's batch into a finished stream.
    pub(crate) fn seal_batch(&mut self, stream: u32, log: &[u8]) -> FileResult<()> {
        let len = self.write_batch(stream, log)?;
        self.seal(stream, len)
    }

    /// The same for the calls that are kept of all its batches.
    pub(crate) fn seal_folded_batches(&mut self, stream: u32, folder: CallFolder) -> FileResult<()> {
        let finished = folder.finish(0, false);
        let len = self.write_batch(stream, &finished.batch_log())?;
        self.end_figures(stream, finished.folded, len)?;
        self.seal(stream, len)
    }

    fn seal(&mut self, stream: u32, len: u64) -> FileResult<()> {
        self.note([StreamEntry::sealed_note(stream, len)])?;
        remove(&self.journal().side_path(self.paths(), stream))
    }

    /// Sorts a batch into its events file, and returns that file's length.
    fn write_batch(&mut self, stream: u32, log: &[u8]) -> FileResult<u64> {
        let path = self.paths().events(stream);
        let text = batch::arrange(log, |lane| self.add_twin_lane(stream, lane))?;
        if !text.is_empty() {
            replace(&path, self.paths().access(), &text)?;
        }
        Ok(fs::metadata(&path).on("read", &path)?.len())
    }
}

/// Appends the tail and ends the open calls at `end`. Returns the file's new length.
fn complete_events(file: &File, stream: &StreamView, entry: &StreamEntry, end: u64) -> io::Result<u64> {
    let mut text = stream.tail.clone();
    // A folded stream's tail ends it.
    if stream.folded.is_none() {
        let mut read = OpenCallFinder::default();
        read.read(file.take(stream.file_len).chain(&stream.tail[..]))?;
        let (last_tick, open) = (read.walker.tick, read.walker.open_calls());
        let lanes = || open.chunk_by(|a, b| a.lane == b.lane);
        let watched = lanes().map(|calls| calls[0].lane).filter(|_| entry.timing == TimeSource::Cpu);
        text.extend(delay::unwatched(last_tick, end, watched));
        let innermost_first = lanes().flat_map(|calls| calls.iter().rev()).map(|call| (call.lane, call.phase));
        text.extend(encode::ending(end.max(last_tick), entry.lanes[0], innermost_first, true));
    }
    file.set_len(stream.file_len)?;
    write_at(file, stream.file_len, &text)?;
    Ok(stream.file_len + text.len() as u64)
}
