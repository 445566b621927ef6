//! A stream's calls as a bounded number of blocks. Once there are too many, short calls that
//! follow each other are joined.

use ppamltracer_engine::slot;

use super::block::{BLOCK_COST, Block, Content, Note, Row};
use crate::error::Result;

/// Takes a stream's calls, in order at each depth of each lane.
pub trait Rows: Send {
    /// `note` is only asked for if the call stays a block of its own.
    fn add(&mut self, lane: usize, depth: usize, block: Block, note: impl FnOnce() -> Note);
    fn check(&mut self) -> Result<()> {
        Ok(())
    }
    /// The rows of each lane.
    fn finish(self) -> Result<Vec<Vec<Row>>>;
}

#[inline(always)]
pub fn noted(mut block: Block, note: impl FnOnce() -> Note) -> Block {
    if let Content::Call { note: lines, .. } = &mut block.content {
        lines.append(&mut note());
    }
    block
}

pub struct Joiner {
    lanes: Vec<Vec<Row>>,
    /// Blocks of several calls are shorter than this.
    grain: u64,
    /// However long the grain, a row has a block, so the first of each is free.
    cost: usize,
    budget: usize,
}

impl Joiner {
    pub fn new(max_blocks: usize, grain: u64) -> Self {
        Self { lanes: Vec::new(), grain, cost: 0, budget: max_blocks.saturating_mul(BLOCK_COST) }
    }

    #[inline(never)]
    fn push(&mut self, lane: usize, depth: usize, block: Block) {
        let row = &mut slot(slot(&mut self.lanes, lane), depth).0;
        self.cost += if row.is_empty() { 0 } else { block.cost() };
        row.push(block);
        while self.cost > self.budget && self.grain < u64::MAX {
            self.coarsen();
        }
    }

    #[cold]
    fn coarsen(&mut self) {
        self.grain = self.grain.saturating_add(self.grain / 2 + 1);
        self.cost = 0;
        for Row(row) in self.lanes.iter_mut().flatten() {
            row.dedup_by(|next, last| last.join(next, self.grain));
            self.cost += row.iter().skip(1).map(Block::cost).sum::<usize>();
        }
    }
}

impl Rows for Joiner {
    #[inline(always)]
    fn add(&mut self, lane: usize, depth: usize, block: Block, note: impl FnOnce() -> Note) {
        if let Some(Row(row)) = self.lanes.get_mut(lane).and_then(|rows| rows.get_mut(depth))
            && let [earlier @ .., last] = &mut row[..]
        {
            let before = last.cost();
            if last.join(&block, self.grain) {
                if !earlier.is_empty() {
                    self.cost = self.cost + last.cost() - before;
                }
                return;
            }
        }
        self.push(lane, depth, noted(block, note));
    }

    fn finish(self) -> Result<Vec<Vec<Row>>> {
        Ok(self.lanes)
    }
}
