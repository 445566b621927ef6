//! The sum of a trace's notes.

use std::collections::BTreeMap;

use ppamltracer_format::fact::Fact;
use ppamltracer_format::journal::{Entry, StreamEntry, TraceEntry, WriterEntry};
use ppamltracer_format::note::Note;

/// What the notes so far add up to.
#[derive(Clone, Debug, Default)]
pub struct Journal {
    /// `None` in traces from other programs.
    pub trace: Option<TraceEntry>,
    /// Writers by id, counting from 1.
    pub writers: BTreeMap<u32, WriterEntry>,
    /// Streams by id, counting from 1.
    pub streams: BTreeMap<u32, StreamEntry>,
    /// Losses that a repair has since made invisible, in words.
    pub damage: Vec<String>,
    /// The command that ran the program saw it interrupted, or fail.
    pub interrupted: bool,
    /// Figures that have no place on the timeline.
    pub facts: Vec<Fact>,
    pub(crate) last_ended: Option<u32>,
}

impl Journal {
    /// Takes in a note. `None` if it is malformed or refers to something unknown.
    pub fn apply(&mut self, note: &Note) -> Option<()> {
        self.take_in(Entry::of(note)?)
    }

    pub(crate) fn take_in(&mut self, entry: Entry) -> Option<()> {
        match entry {
            Entry::Trace(trace) => self.trace = Some(trace),
            Entry::Writer(id, writer) => drop(self.writers.insert(id, *writer)),
            Entry::Stream(id, stream) => {
                self.writers.get_mut(&stream.writer)?.streams.push(id);
                self.streams.insert(id, stream);
            }
            Entry::Lane { id, stream } => self.streams.get_mut(&stream)?.lanes.push(id),
            Entry::Sealed { stream, bytes } => self.streams.get_mut(&stream)?.sealed = Some(bytes),
            Entry::Lost { writer, lost } => self.writers.get_mut(&writer)?.lost = lost,
            Entry::Departure { writer, departure } => self.writers.get_mut(&writer)?.departure = departure,
            Entry::Cost { writer, cost } => self.writers.get_mut(&writer)?.cost = Some(cost),
            Entry::Usage { writer, usage } => self.writers.get_mut(&writer)?.usage = Some(usage),
            Entry::Children { writer, children } => self.writers.get_mut(&writer)?.children = Some(children),
            Entry::End { writer, ending } => {
                self.last_ended = Some(writer);
                self.writers.get_mut(&writer)?.ending = Some(ending);
            }
            Entry::Damage(what) => self.damage.push(what),
            Entry::Interrupted => self.interrupted = true,
            Entry::Fact(fact) => self.facts.push(fact),
            Entry::Fit(id, news) => self.writers.get_mut(&id.writer)?.take_in(id.number, news),
            Entry::Folded { stream } => self.streams.get_mut(&stream)?.folded = true,
            Entry::Spent(_) | Entry::Index | Entry::Other => {}
        }
        Some(())
    }

    /// Writers that are running, or dead and not yet recovered.
    pub fn unended(&self) -> Vec<u32> {
        self.writers.iter().filter(|(_, writer)| writer.ending.is_none()).map(|(&id, _)| id).collect()
    }

    /// Whether a writer with this run id has been here.
    pub fn has_run(&self, run: &str) -> bool {
        self.writers.values().any(|writer| writer.run.as_deref() == Some(run))
    }

    /// The streams that have a lane, with their lanes: what the master file should say.
    pub fn master(&self) -> impl Iterator<Item = (u32, &[u32])> {
        self.streams.iter().map(|(&id, stream)| (id, &stream.lanes[..])).filter(|(_, lanes)| !lanes.is_empty())
    }

    pub(crate) fn next_writer(&self) -> u32 {
        self.writers.keys().next_back().map_or(1, |last| last.saturating_add(1))
    }
}
