//! A stream under a size budget. Its figures are kept from the start, so that it can do without its text at any drain.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use ppamltracer_engine::UnendedCall;
use ppamltracer_engine::folds::{Allowance, CallFolder};
use ppamltracer_format::words::Reader;

use super::buffer::{Buffer, DRAIN_LEN};
use crate::base::FileResult;
use crate::files::NEGLIGIBLE_LEN;
use crate::sys::Mapping;

/// Each stream's tree may have so many nodes. Beyond that, a process's trees share the spare ones.
const OWN_NODES: usize = 1500;
static SPARE_NODES: AtomicUsize = AtomicUsize::new(130_000);

/// What a stream needs of the writer that it belongs to.
pub trait BudgetOwner: Send + Sync {
    /// Takes the `needed` bytes for whole events, and the `spare` ones too if it can. Returns how many it has got.
    fn spend(&self, needed: u64, spare: u64) -> FileResult<Option<u64>>;
    /// Takes these bytes, whether or not there is room.
    fn charge(&self, bytes: u64) -> FileResult<()>;
    /// Replaces the stream's figures file.
    fn save(&self, stream: u32, file: &[u8]) -> FileResult<()>;
    fn mark_folded(&self, stream: u32) -> FileResult<()>;
    fn trace_id(&self) -> u64;
}

/// What a stream may take, on disk and in memory.
#[derive(Clone, Copy)]
pub struct StreamLimits {
    pub allowance: Allowance,
    /// Its side file's data. The longer that is, the more seldom its figures are saved.
    pub side_len: usize,
}

impl StreamLimits {
    /// For a stream that has this allowance in the trace, and this rank among its process's streams.
    pub fn new(allowance: Allowance, rank: u32) -> Self {
        let most = ((8 << 20) / (u64::from(rank) + 1)).max(384 << 10);
        let bytes = allowance.bytes.min(most / 8);
        Self { allowance: Allowance { bytes, ..allowance }, side_len: (8 * bytes).max(2_000_000).min(most) as usize }
    }
}

pub struct StreamBudget {
    owner: Arc<dyn BudgetOwner>,
    stream: u32,
    folder: CallFolder,
    /// The events file may grow to this length.
    granted: u64,
    /// The position, the tick and the lane that the folder has reached.
    read_to: (u64, u64, u32),
    spare_nodes: NodeReservation,
    /// Whether the journal says that the stream has figures, and how long their file was last.
    is_marked: bool,
    saved_len: usize,
    /// Those that are neither in that file nor in the side file, since saving has failed.
    unsaved_events: u64,
}

/// So many of the process's, until this is dropped.
struct NodeReservation(usize);

impl NodeReservation {
    /// Takes more, as far as there are any, or gives some back.
    fn hold(&mut self, wanted: usize) {
        let left_after = |spare: usize| Some((spare + self.0).saturating_sub(wanted));
        let spare = SPARE_NODES.fetch_update(Ordering::Relaxed, Ordering::Relaxed, left_after).unwrap_or(0);
        self.0 = wanted.min(spare + self.0);
    }
}

impl Drop for NodeReservation {
    fn drop(&mut self) {
        self.hold(0);
    }
}

impl StreamBudget {
    pub fn new(owner: Arc<dyn BudgetOwner>, stream: u32, allowance: Allowance) -> Self {
        Self {
            owner,
            stream,
            folder: CallFolder::new(allowance),
            granted: 0,
            read_to: (0, 0, 0),
            spare_nodes: NodeReservation(0),
            is_marked: false,
            saved_len: 0,
            unsaved_events: 0,
        }
    }

    /// Whether the events file may grow from the length `len` to `new_len`.
    pub fn admits(&mut self, len: u64, new_len: u64, is_last: bool) -> FileResult<bool> {
        if new_len <= self.granted || (is_last && new_len - len <= NEGLIGIBLE_LEN) {
            return Ok(true);
        }
        // Asking for more than is needed keeps the notes few.
        let got = self.owner.spend(new_len - self.granted, if is_last { 0 } else { new_len / 8 })?;
        self.granted += got.unwrap_or(0);
        Ok(got.is_some())
    }

    /// The events file stays at this length until the stream ends.
    pub fn start_folding(&mut self, file_len: u64) {
        self.folder.end_whole_part(file_len);
    }

    pub fn is_folding(&self) -> bool {
        self.folder.whole_part().is_some()
    }

    /// Whether the system would give as much as the next words could need.
    pub fn has_memory(&mut self) -> bool {
        const FOR_ONE_DRAIN: usize = 8 << 20;
        const FOR_EACH_NODE: usize = 400;
        Mapping::anonymous(FOR_ONE_DRAIN + FOR_EACH_NODE * self.folder.nodes() + 4 * self.saved_len).is_ok()
    }

    /// Gives the folder the words that it has not had. Returns whether they were all readable.
    pub fn read(&mut self, buffer: &Buffer) -> bool {
        let (position, tick, lane) = self.read_to;
        let rest = &buffer.words()[buffer.words().len() - (buffer.end() - position) as usize..];
        let mut words = Reader::open(rest).map_or(Reader { rest, tick, lane }, |(words, _)| words);
        self.spare_nodes.hold(self.spare_nodes.0 + DRAIN_LEN / 16);
        self.folder.limit_nodes(OWN_NODES + self.spare_nodes.0);
        self.folder.read_words(&mut words);
        self.spare_nodes.hold(self.folder.nodes().saturating_sub(OWN_NODES));
        self.read_to = (buffer.end() - words.rest.len() as u64, words.tick, words.lane);
        words.rest.is_empty()
    }

    fn save(&mut self) -> FileResult<()> {
        let file = self.folder.encode(self.owner.trace_id(), self.read_to.0);
        self.saved_len = file.len();
        self.owner.save(self.stream, &file)?;
        if !self.is_marked {
            self.owner.mark_folded(self.stream)?;
        }
        self.is_marked = true;
        self.unsaved_events = 0;
        Ok(())
    }

    fn start_again(&self, buffer: &mut Buffer) {
        // No events file is this long, so a reader that has missed the mark finds the stream cut, and reads the journal again.
        buffer.start_again(self.read_to.1, self.read_to.2, u64::MAX);
    }

    /// If saving fails, as when no descriptor is free, the figures go on in memory until it works again.
    pub fn save_and_start_again(&mut self, buffer: &mut Buffer) {
        if self.save().is_err() {
            self.unsaved_events += Reader::open(buffer.words()).map_or(0, |(words, _)| words.count_events());
        }
        self.start_again(buffer);
    }

    /// Afterwards the figures file and the side file of a stream that folds have all its events between them.
    pub fn save_if_behind(&mut self, buffer: &mut Buffer) -> FileResult<()> {
        if self.is_folding() && (!self.is_marked || self.unsaved_events > 0) {
            self.save()?;
            self.start_again(buffer);
        }
        Ok(())
    }

    pub fn unsaved_events(&self) -> u64 {
        self.unsaved_events
    }

    pub fn open_calls(&self) -> Vec<UnendedCall> {
        self.folder.open_calls()
    }

    /// Ends a folded stream at `tick`. `write` puts the kept calls after the whole part, and returns the file's length.
    pub fn finish(self, tick: u64, first_lane: u32, write: impl FnOnce(&[u8]) -> FileResult<u64>) -> FileResult<u64> {
        let mut finished = self.folder.finish(tick, false);
        let text = finished.text(first_lane);
        finished.folded.whole.len = write(&text)?;
        let file = finished.folded.encode(self.owner.trace_id());
        self.owner.save(self.stream, &file)?;
        self.owner.charge((text.len() + file.len()) as u64)?;
        Ok(finished.folded.whole.len)
    }
}
