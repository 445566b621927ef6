//! Completing the streams of dead writers.
//!
//! Side files are removed only after the journal says that their writer has ended. So a recovery
//! that is itself killed can be run again, with the same result.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};

use super::encode::{self, Tag, parse_hex};
use super::snapshot::{StreamView, time_of};
use super::{Ending, Journal, Locked, Note, StreamEntry, WriterEntry, batch, files, master_text, parse_master};
use crate::error::{FileResult, OnFile};
use crate::sys;

/// A process on this host that has just been seen to end. Its open calls end now, where those of
/// other dead writers end at their last event.
#[derive(Clone, Copy, Debug)]
pub struct Death {
    pid: u32,
    epoch_ns: u64,
}

impl Death {
    /// The process `pid` ended at this moment.
    pub fn now(pid: u32) -> Self {
        Self { pid, epoch_ns: sys::epoch_ns() }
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
        self.remove_unannounced();
        self.remove_leftovers(self.journal().last_ended);
        let mut recovered = Recovered::default();
        for writer in self.journal().unended() {
            if self.journal().is_alive(self.paths(), writer) {
                recovered.running += 1;
            } else if !give_up_remote && self.is_out_of_reach(writer) {
                recovered.elsewhere.push(self.journal().writers[&writer].host.clone());
            } else {
                self.complete(writer, death, Ending::Recovered)?;
                recovered.completed += 1;
            }
        }
        Ok(recovered)
    }

    /// Completes a few small dead writers, so that side files do not pile up in a program that
    /// forks many short children. Trying all of them would make joining quadratic.
    pub(crate) fn reap_some(&mut self) {
        const SAMPLES: usize = 4;
        const SMALL: u64 = 4 << 20;
        let mut candidates = self.journal().unended();
        for _ in 0..SAMPLES.min(candidates.len()) {
            let writer = candidates.swap_remove(sys::random() as usize % candidates.len());
            let size = |&stream: &u32| fs::metadata(self.paths().events(stream)).map_or(0, |file| file.len());
            if !self.journal().is_alive(self.paths(), writer)
                && !self.is_out_of_reach(writer)
                && self.journal().writers[&writer].streams.iter().map(size).sum::<u64>() <= SMALL
            {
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
        let view = self.journal().view(self.paths(), writer)?;
        let seen_to_die = death.and_then(|death| death.tick(self.journal(), &self.journal().writers[&writer]));
        let end = view.last_tick.max(seen_to_die.unwrap_or(0));
        let mut notes = Vec::new();
        for stream in &view.streams {
            let path = self.paths().events(stream.id);
            let len = match &stream.batch {
                Some(log) => self.write_batch(stream.id, log)?,
                None => {
                    let first_lane = Tag::new(self.journal().streams[&stream.id].lanes[0]);
                    let file = files::existing().create(true).open(&path).on("open", &path)?;
                    complete_events(&file, stream, first_lane, end).on("complete", &path)?
                }
            };
            notes.extend(stream.loss(&path).as_deref().map(Journal::damage_note));
            notes.push(StreamEntry::sealed_note(stream.id, len));
        }
        notes.extend((view.lost > 0).then(|| WriterEntry::lost_note(writer, view.lost)));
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
        self.remove_leftovers(self.journal().last_ended);
        self.note(notes.into_iter().chain([ending.note(writer)]))?;
        self.remove_leftovers([writer]);
        Ok(())
    }

    /// Turns a live writer's batch into a finished stream.
    pub(crate) fn seal_batch(&mut self, stream: u32, log: &[u8]) -> FileResult<()> {
        let len = self.write_batch(stream, log)?;
        self.note([StreamEntry::sealed_note(stream, len)])?;
        files::remove(&self.journal().side_path(self.paths(), stream))
    }

    /// Sorts a batch into its events file, and returns that file's length.
    fn write_batch(&mut self, stream: u32, log: &[u8]) -> FileResult<u64> {
        let path = self.paths().events(stream);
        let text = batch::arrange(log, |lane| self.add_twin_lane(stream, lane))?;
        if !text.is_empty() {
            files::replace(&path, &text)?;
        }
        Ok(fs::metadata(&path).on("read", &path)?.len())
    }

    /// A writer can die, or fail, between defining a lane and listing it.
    pub(crate) fn restore_master(&self) -> FileResult<()> {
        let path = self.paths().master();
        let found = fs::read(&path).unwrap_or_default();
        let mut streams = parse_master(files::whole_lines(&found)).0;
        let mut is_whole = found.ends_with(b"\n");
        for (stream, lanes) in self.journal().master() {
            let listed = streams.entry(stream).or_default();
            let known: HashSet<u32> = listed.iter().copied().collect();
            listed.extend(lanes.iter().filter(|lane| !known.contains(lane)).inspect(|_| is_whole = false));
        }
        if is_whole || streams.is_empty() {
            return Ok(());
        }
        files::replace(&path, master_text(streams.iter().map(|(&id, lanes)| (id, &lanes[..]))).as_bytes())
    }
}

impl StreamView {
    /// What the stream is known to lack, in words.
    pub fn loss(&self, events: &std::path::Path) -> Option<String> {
        match &self.missing_side {
            Some(side) => {
                Some(format!("{} is missing or damaged, so the last events of its stream are too", side.display()))
            }
            None => self.cut.then(|| format!("{} is cut short", events.display())),
        }
    }
}

/// Appends the tail and ends the open calls at `end`. Returns the file's new length.
fn complete_events(file: &File, stream: &StreamView, first_lane: Tag, end: u64) -> io::Result<u64> {
    let (open, last_tick) = open_calls(file.take(stream.file_len).chain(&stream.tail[..]))?;
    let mut text = stream.tail.clone();
    encode::time(end.max(last_tick), first_lane, &mut text);
    for (&lane, phases) in open.iter().filter(|(_, phases)| !phases.is_empty()) {
        encode::switch_lane(Tag::new(lane), &mut text);
        phases.iter().rev().for_each(|&phase| encode::leave_unfinished(Tag::new(phase), &mut text));
    }
    file.set_len(stream.file_len)?;
    files::write_at(file, stream.file_len, &text)?;
    Ok(stream.file_len + text.len() as u64)
}

/// The phases open on each lane at the end of a stream of ours, and its last time.
fn open_calls(events: impl Read) -> io::Result<(BTreeMap<u32, Vec<u32>>, u64)> {
    let mut events = BufReader::with_capacity(256 << 10, events);
    let mut open = BTreeMap::<u32, Vec<u32>>::new();
    let mut stack = open.entry(0).or_default();
    let (mut line, mut last_time) = (Vec::new(), Vec::new());
    while events.read_until(b'\n', &mut line)? > 0 {
        let id = || parse_hex(line[1..].trim_ascii_end()).unwrap_or(0) as u32;
        match line[0] {
            b'E' => stack.push(id()),
            b'L' => drop(stack.pop()),
            b'*' => stack = open.entry(id()).or_default(),
            b'0'..=b'9' | b'a'..=b'f' => std::mem::swap(&mut line, &mut last_time),
            _ => {}
        }
        line.clear();
    }
    Ok((open, time_of(last_time.trim_ascii_end()).unwrap_or(0)))
}
