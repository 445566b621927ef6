//! The common lines of an events file, as tokens. This step needs nothing from earlier lines, so
//! several threads can do it for one file.

use std::io::{self, Read};
use std::ops::Range;

use super::lines::Lines;
use super::scanner::HEX;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum What {
    /// An enter and its leave, with only time between. Most calls are this, and need no stack.
    Leaf,
    Enter,
    Leave,
    Lane,
    /// A time that has not been checked against the one before.
    Time,
    /// Any other line; `number` is its place in the chunk.
    #[default]
    Line,
}

/// Most time lines get no token of their own, which spares the reader a branch that it cannot predict.
#[derive(Clone, Copy, Default)]
pub struct Token {
    /// The latest time, or 0 if that is not known.
    pub tick: u64,
    pub number: u32,
    /// How long a leaf lasts, in three bytes so that the whole takes sixteen.
    length: [u8; 3],
    pub what: What,
}

impl Token {
    const MAX_LENGTH: u64 = (1 << 24) - 1;

    #[inline(always)]
    pub fn end(&self) -> u64 {
        let [low, middle, high] = self.length;
        self.tick + u64::from(u32::from_le_bytes([low, middle, high, 0]))
    }
}

/// Some whole lines, and their tokens.
#[derive(Default)]
pub struct Chunk {
    buffer: Vec<u8>,
    lines: Range<usize>,
    tokens: Vec<Token>,
}

impl Chunk {
    /// The last line of a file, which has no newline.
    pub fn of_line(line: Vec<u8>) -> Self {
        Self { lines: 0..line.len(), buffer: line, tokens: vec![Token::default()] }
    }

    /// False at the end of the file.
    pub fn read(&mut self, source: &mut Lines<impl Read>) -> io::Result<bool> {
        Ok(source.read_into(&mut self.buffer)?.map(|lines| self.lines = lines).is_some())
    }

    pub fn text(&self) -> &[u8] {
        &self.buffer[self.lines.clone()]
    }

    pub fn line_at(&self, at: usize) -> &[u8] {
        let text = &self.text()[at..];
        &text[..memchr::memchr(b'\n', text).unwrap_or(text.len())]
    }

    pub fn tokenise(&mut self) {
        self.tokens.clear();
        let text = &self.buffer[self.lines.clone()];
        let mut state = Tokeniser { tokens: &mut self.tokens, tick: 0, lane: None, stamp: Stamp::NONE };
        let mut at = 0;
        while at < text.len() {
            at += state.take_common(&text[at..]);
            at += state.take_any(&text[at..], at);
        }
    }

    pub fn tokens(&self) -> &[Token] {
        &self.tokens
    }
}

/// Enough for a time line and its lane line.
type Window = [u8; 32];

/// A time line and the lane line after it. The next such pair mostly differs only in its last digits.
#[derive(Clone, Copy)]
struct Stamp {
    text: [u64; 3],
    /// Selects the bytes that must be the same.
    mask: [u64; 3],
    /// Where the digits that may differ start.
    low_at: usize,
    high: u64,
    len: usize,
}

const LOW_DIGITS: usize = 4;
/// Longer numbers are rare, and go to the full parser.
const MAX_DIGITS: usize = 15;

#[inline(always)]
fn words_of(window: &Window) -> [u64; 3] {
    std::array::from_fn(|index| u64::from_le_bytes(window.as_chunks().0[index]))
}

impl Stamp {
    const NONE: Self = Self { text: [1; 3], mask: [0; 3], low_at: 0, high: 0, len: 0 };

    /// From the window's first `len` bytes, which start with the `digits` of `tick`.
    fn new(window: &Window, tick: u64, digits: usize, len: usize) -> Self {
        let Some(low_at) = digits.checked_sub(LOW_DIGITS).filter(|_| len <= size_of::<[u64; 3]>()) else {
            return Self::NONE;
        };
        let bytes_below = |end: usize, word: usize| {
            u64::MAX.checked_shl(8 * end.saturating_sub(8 * word) as u32).map_or(u64::MAX, |above| !above)
        };
        let mask: [u64; 3] =
            std::array::from_fn(|word| bytes_below(low_at, word) ^ bytes_below(digits, word) ^ bytes_below(len, word));
        let text = std::array::from_fn(|index| words_of(window)[index] & mask[index]);
        Self { text, mask, low_at, high: tick >> (4 * LOW_DIGITS) << (4 * LOW_DIGITS), len }
    }

    #[inline(always)]
    fn next_time(&self, window: &Window) -> Option<u64> {
        let words = words_of(window);
        let difference = (0..3).fold(0, |bits, index| bits | (words[index] & self.mask[index]) ^ self.text[index]);
        let [a, b, c, d] = std::array::from_fn(|index| u64::from(HEX[usize::from(window[self.low_at % 16 + index])]));
        (difference | (a | b | c | d) >> 4 == 0).then_some(self.high | a << 12 | b << 8 | c << 4 | d)
    }
}

/// The number that starts at `from`, and the end of its line, if nothing else is on the line.
#[inline(always)]
fn number_to_line_end(window: &Window, from: usize) -> Option<(u64, usize)> {
    let mut number = 0;
    for (at, &byte) in window.iter().enumerate().skip(from).take(MAX_DIGITS + 1) {
        match (HEX[usize::from(byte)], byte) {
            (digit @ 0..16, _) => number = number << 4 | u64::from(digit),
            (_, b'\n') => return Some((number, at + 1)),
            (_, b'\r') if window.get(at + 1) == Some(&b'\n') => return Some((number, at + 2)),
            _ => break,
        }
    }
    None
}

/// The phase of an enter or a leave, and the length of its line.
#[inline(always)]
fn phase_of(window: &Window) -> Option<(u32, usize)> {
    match (HEX[usize::from(window[1])], window[2]) {
        (digit @ 0..16, b'\n') => Some((digit.into(), 3)),
        _ => number_to_line_end(window, 1).map(|(id, len)| (id as u32, len)),
    }
}

struct Tokeniser<'a> {
    tokens: &'a mut Vec<Token>,
    tick: u64,
    lane: Option<u32>,
    stamp: Stamp,
}

impl Tokeniser<'_> {
    /// Takes enters, leaves and times like the last, while they come. Returns their length.
    fn take_common(&mut self, text: &[u8]) -> usize {
        let (mut rest, mut tick, mut tokens) = (text, self.tick, std::mem::take(self.tokens));
        while let Some(window) = rest.first_chunk::<{ size_of::<Window>() }>() {
            let len = if window[0] == b'E' {
                let Some((number, len)) = phase_of(window) else { break };
                tokens.push(Token { tick, length: [0; 3], number, what: What::Enter });
                len
            } else if window[0] == b'L' {
                let Some((number, len)) = phase_of(window) else { break };
                match tokens.last_mut() {
                    Some(last)
                        if last.what == What::Enter
                            && (last.number == number || number == 0)
                            && tick - last.tick <= Token::MAX_LENGTH =>
                    {
                        let [low, middle, high, ..] = (tick - last.tick).to_le_bytes();
                        (last.what, last.length) = (What::Leaf, [low, middle, high]);
                    }
                    _ => tokens.push(Token { tick, length: [0; 3], number, what: What::Leave }),
                }
                len
            } else {
                let Some(next) = self.stamp.next_time(window).filter(|&next| next >= tick) else { break };
                tick = next;
                self.stamp.len
            };
            rest = &rest[len..];
        }
        (self.tick, *self.tokens) = (tick, tokens);
        text.len() - rest.len()
    }

    /// Takes one line, or a time and its lane, from this place in the chunk. Returns the length.
    #[inline(never)]
    fn take_any(&mut self, text: &[u8], place: usize) -> usize {
        if let Some(len) = text.first_chunk().and_then(|window| self.take_position(window)) {
            return len;
        }
        self.push(What::Line, place as u32);
        // It may be a time or a lane in an odd spelling.
        if !text.first().is_some_and(u8::is_ascii_uppercase) {
            (self.tick, self.lane, self.stamp) = (0, None, Stamp::NONE);
        }
        memchr::memchr(b'\n', text).map_or(text.len(), |newline| newline + 1)
    }

    fn take_position(&mut self, window: &Window) -> Option<usize> {
        if let Some(len) = self.take_lane(window, 0) {
            self.stamp = Stamp::NONE;
            return Some(len);
        }
        let (tick, len) = number_to_line_end(window, 0).filter(|_| HEX[usize::from(window[0])] < 16)?;
        let needs_check = self.tick == 0 || tick < self.tick;
        self.tick = tick;
        if needs_check {
            self.push(What::Time, 0);
        }
        let digits = window[..len].trim_ascii_end().len();
        let len = self.take_lane(window, len).unwrap_or(len);
        self.stamp = Stamp::new(window, tick, digits, len);
        Some(len)
    }

    /// Returns the end of the line.
    fn take_lane(&mut self, window: &Window, at: usize) -> Option<usize> {
        let (id, end) = number_to_line_end(window, at + 1).filter(|_| window[at] == b'*')?;
        if self.lane.replace(id as u32) != Some(id as u32) {
            self.push(What::Lane, id as u32);
        }
        Some(end)
    }

    fn push(&mut self, what: What, number: u32) {
        self.tokens.push(Token { tick: self.tick, length: [0; 3], number, what });
    }
}
