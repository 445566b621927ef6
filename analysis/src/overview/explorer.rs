//! A timeline of any size, at any zoom.

use std::collections::BinaryHeap;
use std::ops::Range;

use serde::Serialize;

use super::block::{BLOCK_COST, Block, Note, Row};
use super::build::Overview;
use super::pages::{PageWriter, Pages};
use super::plan::Limits;
use super::timeline::{Joiner, Rows};
use crate::error::Result;
use crate::summary::Summary;
use crate::trace::Trace;

const LIMITS: Limits = Limits { lanes: 2000, depth: 200 };
/// For one answer: how many blocks it may have, and how many it may read to make them.
const MAX_BLOCKS: usize = 60_000;
const MAX_BLOCKS_READ: usize = 250_000;

/// An overview whose timeline gives any stretch on demand, from an index in a temporary file.
pub struct Explorer {
    overview: Overview,
    pages: Pages,
}

impl Explorer {
    /// Reads the trace again. `summary` is its own, with the lanes.
    pub fn of(trace: &Trace, summary: &Summary) -> Result<Self> {
        let pages = Pages::new()?;
        Ok(Self { overview: Overview::with(trace, summary, LIMITS, |_| PageWriter::new(&pages))?, pages })
    }

    /// Each of its rows is one block.
    pub fn overview(&self) -> &Overview {
        &self.overview
    }

    /// Some of the overview's rows, counted through its lanes, as fine as so many pixels can show them. Each phase's time
    /// within the ticks is exact. The shape is private to the report.
    pub fn rows(&self, rows: Range<usize>, ticks: Range<u64>, pixels: u64) -> Result<impl Serialize + use<>> {
        let roots = Vec::from_iter(self.overview.rows().skip(rows.start).take(rows.len()));
        let grain = ticks.end.saturating_sub(ticks.start) / pixels.max(1);
        let refine = |root: &&Row| {
            let mut joiner = Joiner::new(MAX_BLOCKS / roots.len(), grain);
            for block in self.refine(root, &ticks, grain, BLOCK_COST * MAX_BLOCKS_READ / roots.len())? {
                joiner.add(0, 0, block, Note::new);
            }
            Ok(joiner.finish()?.into_iter().flatten().next().unwrap_or_default())
        };
        roots.iter().map(refine).collect::<Result<Vec<Row>>>()
    }

    /// Opens the blocks that cross an end of the ticks, and then the longest ones, while the `budget` lasts.
    fn refine(&self, root: &Row, ticks: &Range<u64>, grain: u64, budget: usize) -> Result<Vec<Block>> {
        let (mut blocks, mut to_open, mut cost) = (Vec::new(), BinaryHeap::new(), 0);
        let take = |block: Block, blocks: &mut Vec<Option<Block>>, to_open: &mut BinaryHeap<_>| {
            if block.start <= ticks.end && block.end >= ticks.start {
                let crosses = block.start < ticks.start || block.end > ticks.end;
                let page = block.page().filter(|_| crosses || block.len() >= grain);
                to_open.extend(page.map(|page| (crosses, block.len(), blocks.len(), block.start, page)));
                blocks.push(Some(block));
            }
        };
        root.0.iter().for_each(|block| take(block.clone(), &mut blocks, &mut to_open));
        while let Some((crosses, _, index, start, page)) = to_open.pop()
            && (crosses || cost < budget)
        {
            blocks[index] = None;
            self.pages.open(page, start, |block| {
                cost += block.cost();
                take(block, &mut blocks, &mut to_open);
            })?;
        }
        let mut blocks = Vec::from_iter(blocks.into_iter().flatten());
        blocks.sort_by_key(|block| (block.start, block.end));
        Ok(blocks)
    }
}
