//! Folds one stream, from its words, its text or its batches.

use std::convert::Infallible;
use std::io::{self, Read};

use ppamltracer_format::batch::Entry;
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::encode;
use ppamltracer_format::words::Reader;

use super::call::{self, Beginning, KeptCall};
use super::folded::{Folded, WholePart};
use super::folding::Folding;
use super::keeper::Keeper;
use crate::batch;
use crate::figures::{hull, overlap};
use crate::numbering::{Indexer, Map, Numbering};
use crate::records::{Events, TextParser};
use crate::tree::{CallTree, MAX_NODES};
use crate::walker::{Lane, UnendedCall, Walker};

/// The room that a stream has for more than its figures.
#[derive(Clone, Copy, Debug, Default)]
pub struct Allowance {
    /// For its slices and kept calls. With none it keeps only its longest call, and otherwise each phase's at least.
    pub bytes: u64,
    /// A slice has at least two to the power of this many ticks.
    pub slice_bits: u32,
}

pub struct CallFolder {
    pub(super) walker: Walker<Numbering, Folding>,
    /// Its calls were recorded after the fact, so they come in any order.
    pub is_batch: bool,
}

/// A stream at its end.
pub struct Finished {
    pub folded: Folded,
    pub is_batch: bool,
    ids: Numbering,
    kept: Vec<KeptCall>,
    last_tick: u64,
}

impl Finished {
    /// What follows the whole part in the events file.
    pub fn text(&self, first_lane: u32) -> Vec<u8> {
        let calls = call::text(&self.kept, &self.ids, self.folded.whole.records);
        [calls, encode::ending(self.last_tick, first_lane, [], true)].concat()
    }

    /// In place of that, if the calls came in batches.
    pub fn batch_log(&self) -> Vec<u8> {
        call::batch_log(&self.kept, &self.ids)
    }
}

impl CallFolder {
    /// It starts in the whole part: the events file has what it reads, until [`CallFolder::end_whole_part`].
    pub fn new(allowance: Allowance) -> Self {
        let mut folding = Folding::new(Folded::new(allowance.slice_bits), Keeper::default(), allowance.bytes, 0);
        folding.is_in_whole_part = true;
        Self { walker: Walker::new(Numbering::default(), folding), is_batch: false }
    }

    /// One that goes on where another was. `None` if the parts do not fit together.
    pub(super) fn resume(mut folding: Folding, lanes: Vec<Lane<Beginning>>, tick: u64, is_batch: bool) -> Option<Self> {
        let ids = Numbering::of_ids(std::mem::take(&mut folding.folded.ids));
        let [lane_count, phases, keys] = [Kind::Lane, Kind::Phase, Kind::Key].map(|kind| ids.ids[kind as usize].len());
        let is_known = |phase: usize, beginning: &Beginning| phase < phases && beginning.keys().all(|key| key < keys);
        let mut frames = lanes.iter().flat_map(|lane| lane.frames.iter().chain(&lane.suspended));
        let fits = lanes.len() <= lane_count
            && folding.keeper.calls.iter().all(|call| call.lane < lane_count && is_known(call.phase, &call.beginning))
            && frames.all(|it| is_known(it.site.phase as usize, &it.state) && it.call_start.max(it.start) <= tick);
        if !fits {
            return None;
        }
        let cells = std::mem::take(&mut folding.folded.figures.cells);
        let mut walker = Walker::new(ids, folding);
        walker.load = walker.observer.folded.figures.load;
        walker.memory = walker.observer.folded.figures.memory.clone();
        walker.tick = tick;
        for cell in cells {
            let index = walker.cell(cell.lane, cell.phase);
            *crate::numbering::slot(&mut walker.observer.folded.figures.cells, index) = cell;
        }
        lanes.into_iter().enumerate().for_each(|(index, lane)| walker.restore(index, lane));
        Some(Self { walker, is_batch })
    }

    /// The events file has this length, and gets nothing more until the stream ends.
    pub fn end_whole_part(&mut self, len: u64) {
        if self.walker.observer.is_in_whole_part {
            self.walker.observer.end_whole_part(len, self.walker.tick);
        }
    }

    pub fn whole_part(&self) -> Option<WholePart> {
        (!self.walker.observer.is_in_whole_part).then_some(self.walker.observer.folded.whole)
    }

    /// For the text of a stream that has been folded before, whose calls state their self times.
    pub fn expect_own_times(&mut self) {
        self.walker.tables.has_own_times = true;
    }

    pub fn read_words(&mut self, words: &mut Reader<'_>) {
        // A walker refuses only calls that nest deeper than a recorder lets them.
        let _ = self.walker.take_words(words);
    }

    /// Goes on with whole lines.
    pub fn read_text(&mut self, text: impl Read) -> io::Result<()> {
        TextParser::default().read(text, &mut self.walker)
    }

    /// Goes on with a batch of finished calls.
    pub fn read_batch(&mut self, log: &[u8]) {
        self.end_whole_part(0);
        self.is_batch = true;
        self.settle();
        self.note_batch_times(log);
        let mut twins = Map::<u32, usize>::default();
        let Ok(text) = batch::arrange(log, |lane| {
            let rank = twins.entry(lane).and_modify(|rank| *rank += 1).or_default();
            Ok::<_, Infallible>(self.walker.tables.twin(lane, *rank))
        });
        self.walker.tick = 0;
        let _ = self.read_text(&text[..]);
    }

    fn note_batch_times(&mut self, log: &[u8]) {
        let mut spans = Map::default();
        for call in Entry::all(log) {
            let span = spans.entry(self.walker.tables.index(Kind::Lane, call.lane)).or_default();
            *span = hull(*span, Some((call.start, call.end)));
        }
        for (lane, span) in spans {
            let times = self.walker.observer.folded.batch_times.entry(lane).or_default();
            times.overlap = times.overlap.saturating_add(overlap(span, times.span));
            times.span = hull(span, times.span);
        }
    }

    /// For text that goes on from a figures file, and so may not start with its lane.
    pub(super) fn turn_to(&mut self, lane: u32) {
        self.walker.lane(lane);
    }

    /// The tick at which its writer was last seen alive. A batch says nothing of that.
    pub fn last_event(&self) -> u64 {
        if self.is_batch { 0 } else { self.walker.tick }
    }

    /// The open calls, outermost first on each lane.
    pub fn open_calls(&self) -> Vec<UnendedCall> {
        self.walker.open_calls()
    }

    fn tree(&mut self) -> &mut CallTree {
        self.walker.observer.folded.figures.tree.get_or_insert_with(|| CallTree::new(0))
    }

    /// How many nodes its tree has.
    pub fn nodes(&mut self) -> usize {
        self.tree().tree.nodes.len()
    }

    pub fn limit_nodes(&mut self, most: usize) {
        self.tree().max_nodes = most.min(MAX_NODES);
    }

    /// Brings the figures up to date, and fits the rest into the allowance.
    pub(super) fn settle(&mut self) {
        self.walker.place_rise();
        let Walker { observer: folding, first_tick, tick, load, memory, .. } = &mut self.walker;
        for &tick in first_tick.take().iter().chain(Some(&*tick).filter(|&&tick| tick > 0)) {
            folding.cover(tick);
        }
        folding.add_ordinary_calls();
        folding.folded.figures.load = *load;
        folding.folded.figures.memory.clone_from(memory);
        folding.thin_beyond(1);
    }

    /// Ends the open calls as unfinished, at `end` if that is after the last time. `has_waits` is as for a walker.
    pub fn finish(mut self, end: u64, has_waits: bool) -> Finished {
        self.walker.finish(if self.is_batch { 0 } else { end }, has_waits);
        self.settle();
        let Walker { observer: Folding { mut folded, keeper, .. }, tables: ids, tick: last_tick, .. } = self.walker;
        folded.ids = ids.ids.clone();
        Finished { folded, is_batch: self.is_batch, ids, kept: keeper.calls, last_tick }
    }
}
