//! What a writer needs of all the notes before it. It is written now and then as a note itself, so that the
//! ten-thousandth process to join does not read about all the others.

use std::ops::Range;

use crate::journal::Entry;
use crate::note::Note;
use crate::ranges::Ranges;

/// The most that writers' own notes grow between two indexes, unless the index is large.
pub const SPACING: u64 = 16 << 10;
/// Well within what libotf reads as one comment.
const MAX_LEN: usize = 256 << 10;

#[derive(Clone, Debug, Default)]
pub struct JournalCheckpoint {
    pub last_writer: u32,
    pub last_stream: u32,
    pub last_lane: u32,
    /// Writers that are running, or dead and not yet recovered.
    pub unended: Ranges,
    /// Those of them that opened a tracer of their own.
    pub openers: Ranges,
    /// The latest writer's run id.
    pub run: Option<String>,
    /// The first launch.
    pub launch: Option<String>,
    /// The ranks so far. A launched writer without one counts as rank 0.
    pub ranks: Ranges,
    /// Where the lines are that every writer must read: names, and the like.
    pub shared: Ranges,
    /// What has been taken from the budget.
    pub spent: u64,
    /// The bytes of other lines since the last index, and that index's own length.
    unindexed: u64,
    last_len: u64,
}

impl JournalCheckpoint {
    /// Takes in the note at this place in the file.
    pub fn apply(&mut self, entry: &Entry, place: Range<u64>) {
        match *entry {
            Entry::Writer(id, ref writer) => {
                self.last_writer = self.last_writer.max(id);
                self.unended.add(id);
                if !writer.inherited {
                    self.openers.add(id);
                }
                if writer.rank.is_some() || writer.launch.is_some() {
                    self.ranks.add(writer.rank.unwrap_or(0));
                }
                self.run.clone_from(&writer.run);
                self.launch = self.launch.take().or_else(|| writer.launch.clone());
            }
            Entry::End { writer, .. } => {
                [&mut self.unended, &mut self.openers].into_iter().for_each(|set| set.remove(writer));
            }
            Entry::Stream(id, _) => self.last_stream = self.last_stream.max(id),
            Entry::Lane { .. } | Entry::Sealed { .. } | Entry::Lost { .. } | Entry::Folded { .. } => {}
            Entry::Cost { .. }
            | Entry::Usage { .. }
            | Entry::Children { .. }
            | Entry::Departure { .. }
            | Entry::Fit(..)
            | Entry::Fact(_) => {}
            Entry::Spent(bytes) => self.spent = bytes,
            Entry::Index => return (self.unindexed, self.last_len) = (0, place.end - place.start),
            _ => return self.shared.insert(place),
        }
        self.unindexed += place.end - place.start;
    }

    pub fn is_due(&self) -> bool {
        self.unindexed > SPACING.max(4 * self.last_len)
    }

    /// The note for this offset in the file. One that would be too long has no fields, and is skipped.
    pub fn note(&self, at: u64) -> Note {
        let note = Note::new("index")
            .number("at", at)
            .number("writer", self.last_writer)
            .number("stream", self.last_stream)
            .number("lane", self.last_lane)
            .number("unended", &self.unended)
            .number("openers", &self.openers)
            .number("ranks", &self.ranks)
            .number("shared", &self.shared)
            .optional_number("spent", (self.spent > 0).then_some(self.spent))
            .optional("run", self.run.as_ref())
            .optional("launch", self.launch.as_ref());
        if note.to_string().len() <= MAX_LEN { note } else { Note::new("index") }
    }

    /// `None` unless the note still stands where it was written: an editor may have moved every line.
    pub fn from_note(note: &Note, at: u64) -> Option<Self> {
        let note = Some(note).filter(|note| note.kind() == "index")?;
        let index = Self {
            last_writer: note.get("writer")?,
            last_stream: note.get("stream")?,
            last_lane: note.get("lane")?,
            unended: note.get("unended")?,
            openers: note.get("openers")?,
            run: note.string("run"),
            launch: note.string("launch"),
            ranks: note.get("ranks")?,
            shared: note.get("shared")?,
            spent: note.get("spent").unwrap_or(0),
            ..Self::default()
        };
        let fits = |set: &Ranges| set.ranges().all(|range| range.end <= at);
        (note.get("at") == Some(at) && [&index.unended, &index.openers, &index.shared].into_iter().all(fits))
            .then_some(index)
    }
}
