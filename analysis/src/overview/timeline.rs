//! A stream's calls as a bounded number of blocks. Once there are too many, short calls that
//! follow each other are joined.

use serde::{Serialize, Serializer};

use crate::table::slot;

/// A single call's values, in words. Most have none, and then it is one null pointer.
pub type Note = Option<Box<String>>;

/// One call, or several in a row. Times are ticks from the trace's start.
#[derive(Clone, Debug)]
pub struct Block {
    pub start: u64,
    pub end: u64,
    /// Of several phases, the one with most of the time, if any has.
    pub phase: usize,
    pub calls: u64,
    /// The time in its calls.
    pub busy: u64,
    pub is_mixed: bool,
    /// By how much `phase` leads the others, as in the Boyer-Moore majority vote.
    lead: u64,
    pub note: Note,
}

impl Block {
    #[inline(always)]
    pub fn new(start: u64, end: u64, phase: usize) -> Self {
        Self { start, end, phase, calls: 1, busy: end - start, is_mixed: false, lead: end - start, note: None }
    }

    /// Takes in the next block if the two are shorter than `grain` together.
    #[inline(always)]
    fn join(&mut self, next: &Self, grain: u64) -> bool {
        if next.end - self.start >= grain {
            return false;
        }
        self.end = next.end;
        self.calls += next.calls;
        self.busy += next.busy;
        self.is_mixed |= next.is_mixed || next.phase != self.phase;
        if next.phase == self.phase {
            self.lead += next.lead;
        } else {
            self.phase = if next.lead > self.lead { next.phase } else { self.phase };
            self.lead = self.lead.abs_diff(next.lead);
        }
        true
    }
}

/// The blocks at one depth of a lane, in order.
#[derive(Clone, Debug, Default)]
pub struct Row(pub Vec<Block>);

/// `[gap, length, phase]` for a call, with its note if it has one, and
/// `[gap, length, phase, calls, busy, is_mixed]` for several. The gap is from the block before.
impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut last_end = 0;
        serializer.collect_seq(self.0.iter().map(|block| {
            let (gap, length) = (block.start - std::mem::replace(&mut last_end, block.end), block.end - block.start);
            match (block.calls, &block.note) {
                (1, None) => serde_json::json!([gap, length, block.phase]),
                (1, Some(note)) => serde_json::json!([gap, length, block.phase, note]),
                _ => serde_json::json!([gap, length, block.phase, block.calls, block.busy, u8::from(block.is_mixed)]),
            }
        }))
    }
}

pub struct Timeline {
    /// The rows of each lane.
    pub lanes: Vec<Vec<Row>>,
    /// Blocks of several calls are shorter than this.
    pub grain: u64,
    blocks: usize,
    budget: usize,
}

impl Timeline {
    pub fn new(budget: usize) -> Self {
        Self { lanes: Vec::new(), grain: 0, blocks: 0, budget }
    }

    #[inline(always)]
    pub fn add(&mut self, lane: usize, depth: usize, block: Block, note: &Note) {
        let last = self.lanes.get_mut(lane).and_then(|rows| rows.get_mut(depth)?.0.last_mut());
        if !last.is_some_and(|last| last.join(&block, self.grain)) {
            self.push(lane, depth, Block { note: note.clone(), ..block });
        }
    }

    #[inline(never)]
    fn push(&mut self, lane: usize, depth: usize, block: Block) {
        let row = &mut slot(slot(&mut self.lanes, lane), depth).0;
        // However long the grain, a row has a block, and room for it is not taken from the others.
        self.blocks += usize::from(!row.is_empty());
        row.push(block);
        while self.blocks > self.budget && self.grain < u64::MAX {
            self.coarsen();
        }
    }

    #[cold]
    fn coarsen(&mut self) {
        self.grain = self.grain.saturating_add(self.grain / 2 + 1);
        self.blocks = 0;
        for Row(row) in self.lanes.iter_mut().flatten() {
            row.dedup_by(|next, last| last.join(next, self.grain));
            self.blocks += row.len().saturating_sub(1);
        }
    }
}
