//! Which calls the text of one of our streams leaves open.

use std::collections::BTreeMap;
use std::io::{self, Read};

use crate::decode::{self, Line};
use crate::scanner::for_each_chunk;
use crate::tokens::{Tokens, What, first_line};

/// The state at the end of what has been read so far.
#[derive(Debug, Default)]
pub struct Replay {
    /// The phases open on each lane, outermost first.
    pub open: BTreeMap<u32, Vec<u32>>,
    pub last_tick: u64,
    pub len: u64,
    lane: u32,
}

impl Replay {
    /// Goes on with more whole lines.
    pub fn read(&mut self, events: impl Read) -> io::Result<()> {
        let mut tokens = Tokens::default();
        for_each_chunk(events, |lines| self.take_lines(lines, &mut tokens))
    }

    fn take_lines(&mut self, text: &[u8], tokens: &mut Tokens) {
        self.len += text.len() as u64;
        let mut stack = self.open.entry(self.lane).or_default();
        for token in tokens.read(text) {
            self.last_tick = self.last_tick.max(token.end());
            let line = match token.what {
                What::Enter => Some(Line::Enter(token.number)),
                What::Leave => Some(Line::Leave(token.number)),
                What::Lane => Some(Line::Lane(token.number)),
                What::Line => decode::line(first_line(&text[token.number as usize..])),
                What::Leaf | What::Time => None,
            };
            match line {
                Some(Line::Enter(phase)) => stack.push(phase),
                Some(Line::Leave(_)) => drop(stack.pop()),
                Some(Line::Lane(lane)) => (self.lane, stack) = (lane, self.open.entry(lane).or_default()),
                Some(Line::Time(tick)) => self.last_tick = self.last_tick.max(tick),
                _ => {}
            }
        }
    }

    /// The lane and phase of each open call, innermost first.
    pub fn open_calls(&self) -> impl Iterator<Item = (u32, u32)> {
        self.open.iter().flat_map(|(&lane, phases)| phases.iter().rev().map(move |&phase| (lane, phase)))
    }
}
