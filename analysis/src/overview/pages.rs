//! Every call of a trace, in a temporary file. Each row is a tree: a page of blocks is one joined block of the page above.

use std::fs::File;
use std::io::{self, BufWriter, Read, Seek, SeekFrom, Write};
use std::sync::{Mutex, MutexGuard};

use ppamltracer_engine::slot;
use ppamltracer_format::wire::Wire;

use super::block::{Block, Content, Joined, Note, Row};
use super::timeline::{Rows, noted};
use crate::error::{Error, Result};

/// A zoom reads a page for about each pixel of each row, so pages are small.
const CALLS_OF_A_PAGE: usize = 64;
const PAGES_OF_A_PAGE: usize = 16;

/// The file, and its length.
pub struct Pages(Mutex<(BufWriter<File>, u64)>);

fn fault(cause: io::Error) -> Error {
    Error::about(
        &std::env::temp_dir(),
        format!("cannot keep the trace's index here: {cause}; TMPDIR names another folder"),
    )
}

impl Pages {
    pub fn new() -> Result<Self> {
        Ok(Self(Mutex::new((BufWriter::with_capacity(1 << 18, tempfile::tempfile().map_err(fault)?), 0))))
    }

    fn lock(&self) -> MutexGuard<'_, (BufWriter<File>, u64)> {
        self.0.lock().expect("another reader has panicked")
    }

    fn append(&self, page: &[u8]) -> io::Result<(u64, usize)> {
        let (file, len) = &mut *self.lock();
        file.write_all(page)?;
        Ok((std::mem::replace(len, *len + page.len() as u64), page.len()))
    }

    /// The blocks that a joined one stands for. Nothing may be appended after this.
    pub fn open(&self, (offset, len): (u64, usize), start: u64, mut take: impl FnMut(Block)) -> Result<()> {
        let mut page = vec![0; len];
        {
            let file = &mut self.lock().0;
            file.seek(SeekFrom::Start(offset)).and_then(|_| file.get_ref().read_exact(&mut page)).map_err(fault)?;
        }
        let (mut rest, mut last_end) = (&page[..], start);
        while !rest.is_empty() {
            let block = decode(&mut rest, last_end).ok_or_else(|| fault(io::ErrorKind::InvalidData.into()))?;
            last_end = block.end;
            take(block);
        }
        Ok(())
    }
}

/// The gap, the length, and a tag: a phase or the number of parts, and which of these follows.
const PLAIN: u64 = 0;
const NOTED: u64 = 1;
const JOINED: u64 = 2;

#[inline(always)]
fn encode(block: &Block, last_end: u64, out: &mut Vec<u8>) {
    (block.start - last_end, block.len()).put(out);
    match &block.content {
        Content::Call { phase, note } if note.is_empty() => (u64::from(*phase) << 2 | PLAIN).put(out),
        Content::Call { phase, note } => {
            (u64::from(*phase) << 2 | NOTED, note.len()).put(out);
            for line in note {
                line.len().put(out);
                out.extend_from_slice(line.as_bytes());
            }
        }
        Content::Joined(joined) => {
            ((joined.mix.len() as u64) << 2 | JOINED, (joined.calls, joined.page)).put(out);
            joined.mix.iter().for_each(|part| part.put(out));
        }
    }
}

fn decode(input: &mut &[u8], last_end: u64) -> Option<Block> {
    let ((gap, len), tag): ((u64, u64), u64) = Wire::take(input)?;
    let line = |input: &mut &[u8]| {
        let len = usize::take(input)?;
        String::from_utf8(input.split_off(..len)?.to_vec()).ok()
    };
    let content = if tag & 3 == JOINED {
        let (calls, page) = Wire::take(input)?;
        let mix = (0..tag >> 2).map(|_| Wire::take(input)).collect::<Option<_>>()?;
        Content::Joined(Box::new(Joined { calls, mix, page }))
    } else {
        let lines = if tag & 3 == NOTED { usize::take(input)? } else { 0 };
        Content::Call { phase: (tag >> 2) as u32, note: (0..lines).map(|_| line(input)).collect::<Option<_>>()? }
    };
    Some(Block { start: last_end + gap, end: last_end + gap + len, content })
}

/// The page that is being filled at one level of a row's tree.
#[derive(Default)]
struct OpenPage {
    bytes: Vec<u8>,
    blocks: usize,
    span: (u64, u64),
    sum: Joined,
}

impl OpenPage {
    #[inline(always)]
    fn add(&mut self, block: &Block) {
        if self.blocks == 0 {
            self.span = (block.start, block.start);
        }
        encode(block, self.span.1, &mut self.bytes);
        self.sum.absorb(block);
        (self.blocks, self.span.1) = (self.blocks + 1, block.end);
    }

    fn close(&mut self, pages: &Pages) -> io::Result<Block> {
        let page = pages.append(&self.bytes);
        self.bytes.clear();
        self.blocks = 0;
        let sum = std::mem::take(&mut self.sum);
        Ok(Block::joined(self.span.0, self.span.1, Joined { page: Some(page?), ..sum }))
    }
}

/// Writes one stream's calls. Each of its rows ends as one block, the root.
pub struct PageWriter<'a> {
    pages: &'a Pages,
    /// By lane, depth and level.
    open: Vec<Vec<Vec<OpenPage>>>,
    written: io::Result<()>,
}

impl<'a> PageWriter<'a> {
    pub fn new(pages: &'a Pages) -> Self {
        Self { pages, open: Vec::new(), written: Ok(()) }
    }
}

#[inline(never)]
fn close_full_pages(levels: &mut Vec<OpenPage>, pages: &Pages) -> io::Result<()> {
    let mut level = 0;
    while level == 0 || levels[level].blocks == PAGES_OF_A_PAGE {
        let block = levels[level].close(pages)?;
        level += 1;
        slot(levels, level).add(&block);
    }
    Ok(())
}

fn root(levels: Vec<OpenPage>, pages: &Pages) -> io::Result<Row> {
    let mut below = None;
    for mut page in levels {
        below.iter().for_each(|block| page.add(block));
        below = (page.blocks > 0).then(|| page.close(pages)).transpose()?;
    }
    Ok(Row(Vec::from_iter(below)))
}

impl Rows for PageWriter<'_> {
    #[inline(always)]
    fn add(&mut self, lane: usize, depth: usize, block: Block, note: impl FnOnce() -> Note) {
        let levels = slot(slot(&mut self.open, lane), depth);
        slot(levels, 0).add(&noted(block, note));
        if levels[0].blocks == CALLS_OF_A_PAGE
            && let Err(error) = close_full_pages(levels, self.pages)
        {
            self.written = Err(error);
        }
    }

    fn check(&mut self) -> Result<()> {
        std::mem::replace(&mut self.written, Ok(())).map_err(fault)
    }

    fn finish(self) -> Result<Vec<Vec<Row>>> {
        let lane = |rows: Vec<_>| rows.into_iter().map(|levels| root(levels, self.pages)).collect();
        let lanes = self.open.into_iter().map(lane).collect::<io::Result<_>>();
        lanes.and_then(|lanes| self.pages.lock().0.flush().map(|()| lanes)).map_err(fault)
    }
}
