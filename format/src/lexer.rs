//! The common lines of an events file, as lexemes. This step needs nothing from earlier lines, so
//! several threads can do it for one file.

use crate::hex::HEX;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
#[repr(u16)]
pub enum LexemeKind {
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

/// Most time lines get no lexeme of their own, which spares the reader a branch that it cannot predict.
#[derive(Clone, Copy, Default)]
pub struct Lexeme {
    /// The latest time, or 0 if that is not known.
    pub tick: u64,
    pub number: u32,
    /// How long a leaf lasts.
    length: u16,
    pub kind: LexemeKind,
}

impl Lexeme {
    #[inline(always)]
    fn new(kind: LexemeKind, number: u32, tick: u64) -> Self {
        Self { tick, number, length: 0, kind }
    }

    #[inline(always)]
    pub fn enter(phase: u32, tick: u64) -> Self {
        Self::new(LexemeKind::Enter, phase, tick)
    }

    /// Adds a leave to some lexemes, as a leaf if it can be one.
    #[inline(always)]
    pub fn push_leave(lexemes: &mut Vec<Self>, phase: u32, tick: u64) {
        if let Some(last) = lexemes.last_mut().filter(|last| last.kind == LexemeKind::Enter && last.number == phase)
            && let Ok(length) = u16::try_from(tick.wrapping_sub(last.tick))
        {
            (last.kind, last.length) = (LexemeKind::Leaf, length);
        } else {
            lexemes.push(Self::new(LexemeKind::Leave, phase, tick));
        }
    }

    #[inline(always)]
    pub fn end(&self) -> u64 {
        self.tick + u64::from(self.length)
    }
}

/// The lexemes of some whole lines.
#[derive(Default)]
pub struct Lexemes {
    /// Those after `count` are room for more.
    lexemes: Vec<Lexeme>,
    count: usize,
}

impl Lexemes {
    /// Replaces the lexemes with those of `text`. The last has the text's latest time.
    pub fn read(&mut self, text: &[u8]) -> &[Lexeme] {
        let mut state =
            Lexer { lexemes: &mut self.lexemes, count: 0, tick: 0, lane: None, pattern: TimeLinePattern::NONE };
        let mut at = 0;
        while at < text.len() {
            at += state.take_common(&text[at..]);
            at += state.take_any(&text[at..], at);
        }
        self.count = state.count;
        self.as_slice()
    }

    #[inline]
    pub fn as_slice(&self) -> &[Lexeme] {
        &self.lexemes[..self.count]
    }
}

/// The first line of `text`, without its newline.
#[inline]
pub fn first_line(text: &[u8]) -> &[u8] {
    &text[..text.iter().position(|&byte| byte == b'\n').unwrap_or(text.len())]
}

/// Enough for a time line and its lane line.
type Window = [u8; 32];

/// A time line and the lane line after it. The next such pair mostly differs only in its last digits.
#[derive(Clone, Copy)]
struct TimeLinePattern {
    text: [u64; 3],
    /// Selects the bytes that must be the same.
    mask: [u64; 3],
    /// Where the digits that may differ start.
    low_at: usize,
    high: u64,
    len: usize,
}

const LOW_DIGITS: usize = 4;
/// What a byte adds to the time in each of those places. One that is no digit sets every bit.
static PLACED_DIGITS: [[u32; 256]; LOW_DIGITS] = {
    let mut table = [[u32::MAX; 256]; LOW_DIGITS];
    let mut entry = 0;
    while entry < 256 * LOW_DIGITS {
        let (place, byte) = (entry / 256, entry % 256);
        if HEX[byte] < 16 {
            table[place][byte] = (HEX[byte] as u32) << (4 * (LOW_DIGITS - 1 - place));
        }
        entry += 1;
    }
    table
};
/// Longer numbers are rare, and go to the full parser.
const MAX_DIGITS: usize = 15;

#[inline(always)]
fn words_of(window: &Window) -> [u64; 3] {
    std::array::from_fn(|index| u64::from_le_bytes(window.as_chunks().0[index]))
}

impl TimeLinePattern {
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
    fn len(&self) -> usize {
        self.len % size_of::<Window>()
    }

    #[inline(always)]
    fn next_time(&self, window: &Window) -> Option<u64> {
        let words = words_of(window);
        let difference = (0..3).fold(0, |bits, index| bits | (words[index] & self.mask[index]) ^ self.text[index]);
        let digit = |place: usize| PLACED_DIGITS[place][usize::from(window[self.low_at % 16 + place])];
        let low = u16::try_from((0..LOW_DIGITS).fold(0, |bits, place| bits | digit(place))).ok()?;
        (difference == 0).then_some(self.high | u64::from(low))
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

/// The phase of an enter or a leave, if it has one digit.
#[inline(always)]
fn short_phase_of(window: &Window) -> Option<u32> {
    Some(HEX[usize::from(window[1])].into()).filter(|&digit| digit < 16 && window[2] == b'\n')
}

/// The phase of an enter or a leave, and the length of its line.
#[inline(always)]
fn phase_of(window: &Window) -> Option<(u32, usize)> {
    match short_phase_of(window) {
        Some(id) => Some((id, 3)),
        None => number_to_line_end(window, 1).map(|(id, len)| (id as u32, len)),
    }
}

struct Lexer<'a> {
    lexemes: &'a mut Vec<Lexeme>,
    count: usize,
    tick: u64,
    lane: Option<u32>,
    pattern: TimeLinePattern,
}

impl Lexer<'_> {
    /// Takes enters, leaves and times like the last, while they come. Returns their length.
    #[inline(never)]
    fn take_common(&mut self, text: &[u8]) -> usize {
        self.make_room();
        let (lexemes, pattern) = (&mut self.lexemes[..], &self.pattern);
        let (mut rest, mut tick, mut count) = (text, self.tick, self.count);
        while let (Some(window), Some(lexeme)) = (rest.first_chunk::<{ size_of::<Window>() }>(), lexemes.get_mut(count))
        {
            let len = if window[0] == b'E' {
                let (kind, number, len) = match short_phase_of(window) {
                    // A call shorter than a tick.
                    Some(number) if window[3] == b'L' && window[4..6] == window[1..3] => (LexemeKind::Leaf, number, 6),
                    _ => {
                        let Some((number, len)) = phase_of(window) else { break };
                        (LexemeKind::Enter, number, len)
                    }
                };
                *lexeme = Lexeme::new(kind, number, tick);
                count += 1;
                len
            } else if window[0] == b'L' {
                let Some((number, len)) = phase_of(window) else { break };
                *lexeme = Lexeme::new(LexemeKind::Leave, number, tick);
                let is_its_enter = |last: &&mut Lexeme| {
                    last.kind == LexemeKind::Enter
                        && (last.number == number || number == 0)
                        && tick - last.tick <= u16::MAX.into()
                };
                match lexemes[..count].last_mut().filter(is_its_enter) {
                    Some(last) => (last.kind, last.length) = (LexemeKind::Leaf, (tick - last.tick) as u16),
                    None => count += 1,
                }
                len
            } else {
                let Some(next) = pattern.next_time(window).filter(|&next| next >= tick) else { break };
                tick = next;
                pattern.len()
            };
            rest = &rest[len..];
        }
        (self.tick, self.count) = (tick, count);
        text.len() - rest.len()
    }

    /// Takes one line, or a time and its lane, from this place in the chunk. Returns the length.
    #[inline(never)]
    fn take_any(&mut self, text: &[u8], place: usize) -> usize {
        if let Some(len) = text.first_chunk().and_then(|window| self.take_position(window)) {
            return len;
        }
        self.push(LexemeKind::Line, place as u32);
        // It may be a time or a lane in an odd spelling.
        if !text.first().is_some_and(u8::is_ascii_uppercase) {
            (self.tick, self.lane, self.pattern) = (0, None, TimeLinePattern::NONE);
        }
        text.len().min(first_line(text).len() + 1)
    }

    fn take_position(&mut self, window: &Window) -> Option<usize> {
        if let Some(len) = self.take_lane(window, 0) {
            self.pattern = TimeLinePattern::NONE;
            return Some(len);
        }
        let (tick, len) = number_to_line_end(window, 0).filter(|_| HEX[usize::from(window[0])] < 16)?;
        // The full parser counts a step backwards, and must first hear of the time before it.
        if tick < self.tick {
            return None;
        }
        if std::mem::replace(&mut self.tick, tick) == 0 {
            self.push(LexemeKind::Time, 0);
        }
        let digits = window[..len].trim_ascii_end().len();
        let len = self.take_lane(window, len).unwrap_or(len);
        self.pattern = TimeLinePattern::new(window, tick, digits, len);
        Some(len)
    }

    /// Returns the end of the line.
    fn take_lane(&mut self, window: &Window, at: usize) -> Option<usize> {
        let (id, end) = number_to_line_end(window, at + 1).filter(|_| window[at] == b'*')?;
        if self.lane.replace(id as u32) != Some(id as u32) {
            self.push(LexemeKind::Lane, id as u32);
        }
        Some(end)
    }

    fn make_room(&mut self) {
        if self.count == self.lexemes.len() {
            self.lexemes.resize(2 * self.count + 1, Lexeme::default());
        }
    }

    fn push(&mut self, kind: LexemeKind, number: u32) {
        self.make_room();
        self.lexemes[self.count] = Lexeme::new(kind, number, self.tick);
        self.count += 1;
    }
}
