//! What a timeline draws: a call, or several in a row with their mix of phases.

use serde::{Serialize, Serializer};

/// What else there is to say of a call, a line each: its values, and whether it is unfinished.
pub type Note = Vec<String>;

/// Times are ticks from the trace's start.
#[derive(Clone, Debug)]
pub struct Block {
    pub start: u64,
    pub end: u64,
    pub content: Content,
}

#[derive(Clone, Debug)]
pub enum Content {
    Call { phase: u32, note: Note },
    Joined(Box<Joined>),
}

#[derive(Clone, Debug, Default)]
pub struct Joined {
    pub calls: u64,
    /// The time of each phase, in the order of the phases.
    pub mix: Vec<(u32, u64)>,
    /// The offset and the length of the page that has the blocks that it stands for.
    pub page: Option<(u64, usize)>,
}

impl Joined {
    #[inline(always)]
    pub fn add(&mut self, phase: u32, ticks: u64) {
        match self.mix.binary_search_by_key(&phase, |part| part.0) {
            Ok(at) => self.mix[at].1 = self.mix[at].1.saturating_add(ticks),
            Err(at) => self.mix.insert(at, (phase, ticks)),
        }
    }

    #[inline(always)]
    pub fn absorb(&mut self, block: &Block) {
        match &block.content {
            Content::Call { phase, .. } => {
                self.calls += 1;
                self.add(*phase, block.len());
            }
            Content::Joined(more) => {
                self.calls += more.calls;
                more.mix.iter().for_each(|&(phase, ticks)| self.add(phase, ticks));
            }
        }
    }
}

/// A block takes about as much of a page as so many parts of a mix.
pub const BLOCK_COST: usize = 3;

impl Block {
    #[inline(always)]
    pub fn call(start: u64, end: u64, phase: u32) -> Self {
        Self { start, end, content: Content::Call { phase, note: Note::new() } }
    }

    pub fn joined(start: u64, end: u64, joined: Joined) -> Self {
        Self { start, end, content: Content::Joined(Box::new(joined)) }
    }

    #[inline(always)]
    pub fn len(&self) -> u64 {
        self.end - self.start
    }

    /// Values have about four times the room of the calls that carry them.
    #[inline(always)]
    pub fn cost(&self) -> usize {
        const BYTES_OF_A_NOTE: usize = 16;
        match &self.content {
            Content::Call { note, .. } => BLOCK_COST + note.iter().map(String::len).sum::<usize>() / BYTES_OF_A_NOTE,
            Content::Joined(joined) => BLOCK_COST + joined.mix.len(),
        }
    }

    pub fn page(&self) -> Option<(u64, usize)> {
        match &self.content {
            Content::Call { .. } => None,
            Content::Joined(joined) => joined.page,
        }
    }

    /// Takes in the next block if the two are shorter than `grain` together.
    #[inline(always)]
    pub fn join(&mut self, next: &Self, grain: u64) -> bool {
        if next.end - self.start >= grain {
            return false;
        }
        if let Content::Call { phase, .. } = self.content {
            *self = Self::joined(self.start, self.end, Joined { calls: 1, mix: vec![(phase, self.len())], page: None });
        }
        if let Content::Joined(joined) = &mut self.content {
            joined.absorb(next);
        }
        self.end = next.end;
        true
    }
}

/// The blocks at one depth of a lane, in order.
#[derive(Clone, Debug, Default)]
pub struct Row(pub Vec<Block>);

impl Row {
    pub fn span(&self) -> Option<(u64, u64)> {
        Some((self.0.first()?.start, self.0.last()?.end))
    }
}

/// `[numbers, notes]`. A call is `gap, length, phase`, where the gap is from the block before. Several are
/// `gap, length, -parts, calls` and then a `phase, ticks` for each part. A note is `[the block's index, lines]`.
impl Serialize for Row {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (mut numbers, mut notes, mut last_end) = (Vec::<i128>::new(), Vec::new(), 0);
        for (index, block) in self.0.iter().enumerate() {
            numbers.extend([block.start - std::mem::replace(&mut last_end, block.end), block.len()].map(i128::from));
            match &block.content {
                Content::Call { phase, note } => {
                    numbers.push((*phase).into());
                    notes.extend((!note.is_empty()).then_some((index, note)));
                }
                Content::Joined(joined) => {
                    numbers.extend([-(joined.mix.len() as i128), joined.calls.into()]);
                    numbers.extend(joined.mix.iter().flat_map(|&(phase, ticks)| [i128::from(phase), ticks.into()]));
                }
            }
        }
        (numbers, notes).serialize(serializer)
    }
}
