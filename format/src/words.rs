//! Events as a side file holds them: in little-endian words of eight bytes. A drain turns them into text, or figures.
//!
//! ```text
//! bits  0 to 3: the kind     4 to 23: an id     24 to 63: a number
//!
//! kind          id        number               the words that follow
//!  1 enter      phase     ticks since the last
//!  2 leave      phase     ticks since the last
//!  3 move       lane      ticks since the last
//!  4 jump       lane                           the tick
//!  5 opening    lane                           the tick; the length of the events file that the words go on from
//!  6 integer    key                            it
//!  7 float      key                            its bits
//!  8 text       key       its length           its bytes, filled up with zeros
//!  9 sample     counter                        the value's bits
//! 10 no-op
//! 11 delay      cause                          its span; its ticks; its queued ticks, or all ones
//! 12 usage                                     CPU time in nanoseconds; peak memory in bytes, or all ones
//! 13 rise                                      the peak memory before; the peak now; page faults per second
//! ```
//!
//! The words of one drain start with an opening. As in OTF, values belong to the next enter, leave or no-op.

use crate::datum::Datum;
use crate::delay::{Cause, Comment, Delay, PeakRise, Usage};
use crate::encode::{self, MAX_ID, Out, Position, TimeLineWriter};

const ENTER: u64 = 1;
const LEAVE: u64 = 2;
const MOVE: u64 = 3;
const JUMP: u64 = 4;
const OPENING: u64 = 5;
const INTEGER: u64 = 6;
const FLOAT: u64 = 7;
const TEXT: u64 = 8;
const SAMPLE: u64 = 9;
const NO_OP: u64 = 10;
const DELAY: u64 = 11;
const USAGE: u64 = 12;
const RISE: u64 = 13;

/// A gap of so many ticks does not fit in a word.
pub const TOO_LONG_GAP: u64 = 1 << 40;
pub const OPENING_LEN: usize = 24;

#[inline(always)]
fn put_word(word: u64, out: &mut impl Out) {
    out.put(word.to_le_bytes(), 8);
}

#[inline(always)]
fn put<const N: usize>(kind: u64, id: u32, number: u64, more: [u64; N], out: &mut impl Out) {
    put_word(kind | u64::from(id & MAX_ID) << 4 | number << 24, out);
    for word in more {
        put_word(word, out);
    }
}

pub fn opening(tick: u64, lane: u32, file_len: u64, out: &mut impl Out) {
    put(OPENING, lane, 0, [tick, file_len], out);
}

/// Moves on by a `gap` that is not too long, and to a lane.
#[inline(always)]
pub fn move_on(gap: u64, lane: u32, out: &mut impl Out) {
    put(MOVE, lane, gap, [], out);
}

pub fn jump(tick: u64, lane: u32, out: &mut impl Out) {
    put(JUMP, lane, 0, [tick], out);
}

#[inline(always)]
pub fn enter(gap: u64, phase: u32, out: &mut impl Out) {
    put(ENTER, phase, gap, [], out);
}

#[inline(always)]
pub fn leave(gap: u64, phase: u32, out: &mut impl Out) {
    put(LEAVE, phase, gap, [], out);
}

#[inline(always)]
pub fn value(key: u32, datum: Datum<&[u8]>, out: &mut impl Out) {
    match datum {
        Datum::Int(int) => put(INTEGER, key, 0, [int as u64], out),
        Datum::Float(float) => put(FLOAT, key, 0, [float.to_bits()], out),
        Datum::Text(text) => {
            put(TEXT, key, text.len() as u64, [], out);
            let (words, rest) = text.as_chunks::<8>();
            words.iter().for_each(|&word| out.put(word, 8));
            if !rest.is_empty() {
                put_word(rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)), out);
            }
        }
    }
}

#[inline(always)]
pub fn sample(counter: u32, value: f64, out: &mut impl Out) {
    put(SAMPLE, counter, 0, [value.to_bits()], out);
}

pub fn no_op(out: &mut impl Out) {
    put(NO_OP, 0, 0, [], out);
}

pub fn comment(comment: Comment, out: &mut impl Out) {
    match comment {
        Comment::Delay(it) => put(DELAY, it.cause as u32, 0, [it.span, it.ticks, it.queued.unwrap_or(u64::MAX)], out),
        Comment::Usage(it) => put(USAGE, 0, 0, [it.cpu_ns, it.peak_bytes.unwrap_or(u64::MAX)], out),
        Comment::Rise(it) => put(RISE, 0, 0, [it.from_bytes, it.to_bytes, it.fault_rate], out),
    }
}

/// What some words say. It happens at the reader's tick, and on its lane.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Record<'a> {
    Enter(u32),
    Leave(u32),
    /// Only the tick or the lane changes.
    Move,
    Value(u32, Datum<&'a [u8]>),
    Sample(u32, f64),
    NoOp,
    Comment(Comment),
}

/// A word's kind, id and number.
#[inline(always)]
fn split(word: u64) -> (u64, u32, u64) {
    (word & 0xf, (word >> 4) as u32 & MAX_ID, word >> 24)
}

/// The room that the text of so many bytes of words may need. One word may become a time, a lane and an enter.
pub const fn most_text_len(words_len: usize) -> usize {
    4 * words_len + 64
}

/// Reads records, and stops before any that is damaged.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    pub rest: &'a [u8],
    pub tick: u64,
    pub lane: u32,
}

impl<'a> Reader<'a> {
    /// For the words of one drain. Also gives the length of the events file that they go on from.
    pub fn open(words: &'a [u8]) -> Option<(Self, u64)> {
        let mut reader = Self { rest: words, tick: 0, lane: 0 };
        let (OPENING, lane, _) = reader.head()? else { return None };
        reader.lane = lane;
        reader.tick = reader.word()?;
        let file_len = reader.word()?;
        Some((reader, file_len))
    }

    #[inline(always)]
    fn word(&mut self) -> Option<u64> {
        let (word, rest) = self.rest.split_first_chunk()?;
        self.rest = rest;
        Some(u64::from_le_bytes(*word))
    }

    fn optional_word(&mut self) -> Option<Option<u64>> {
        self.word().map(|word| Some(word).filter(|&word| word != u64::MAX))
    }

    #[inline(always)]
    fn head(&mut self) -> Option<(u64, u32, u64)> {
        self.word().map(split)
    }

    #[inline(always)]
    fn after(mut self, wanted: u64) -> Option<(u32, Self)> {
        let (kind, phase, gap) = self.head()?;
        (kind == wanted).then_some((phase, Self { tick: self.tick.wrapping_add(gap), ..self }))
    }

    /// If the next record is an enter: its phase, and the reader after it.
    #[inline(always)]
    pub fn after_enter(self) -> Option<(u32, Self)> {
        self.after(ENTER)
    }

    #[inline(always)]
    pub fn after_leave(self) -> Option<(u32, Self)> {
        self.after(LEAVE)
    }

    /// Reads any record. After a damaged one, it stands anywhere.
    #[inline(always)]
    fn record(&mut self) -> Option<Record<'a>> {
        let (kind, id, number) = self.head()?;
        if matches!(kind, ENTER | LEAVE | MOVE) {
            self.tick = self.tick.wrapping_add(number);
        }
        Some(match kind {
            ENTER => Record::Enter(id),
            LEAVE => Record::Leave(id),
            MOVE | JUMP => {
                self.tick = if kind == JUMP { self.word()? } else { self.tick };
                self.lane = id;
                Record::Move
            }
            INTEGER => Record::Value(id, Datum::Int(self.word()? as i64)),
            FLOAT => Record::Value(id, Datum::Float(f64::from_bits(self.word()?))),
            TEXT => {
                let len = usize::try_from(number).ok()?;
                Record::Value(id, Datum::Text(&self.rest.split_off(..len.next_multiple_of(8))?[..len]))
            }
            SAMPLE => Record::Sample(id, f64::from_bits(self.word()?)),
            NO_OP => Record::NoOp,
            DELAY => {
                let (cause, span) = (*Cause::ALL.get(id as usize)?, self.word()?);
                let ticks = self.word()?.min(span);
                let queued = self.optional_word()?.map(|queued| queued.min(ticks));
                Record::Comment(Comment::Delay(Delay { cause, span, ticks, queued }))
            }
            USAGE => Record::Comment(Comment::Usage(Usage { cpu_ns: self.word()?, peak_bytes: self.optional_word()? })),
            RISE => {
                let rise = PeakRise { from_bytes: self.word()?, to_bytes: self.word()?, fault_rate: self.word()? };
                Record::Comment(Comment::Rise(rise))
            }
            _ => return None,
        })
    }

    /// Writes as many records as fit as OTF text, for a file that has reached the reader's tick and lane. Returns its length.
    pub fn write_text(&mut self, bytes: &mut [u8]) -> usize {
        let mut text = TextBuffer { bytes, len: 0 };
        loop {
            let mut after = *self;
            let Some(record) = after.next() else { return text.len };
            if text.bytes.len() - text.len < most_text_len(self.rest.len() - after.rest.len()) {
                return text.len;
            }
            Position::at(self.tick, self.lane).move_to(after.tick, after.lane, &mut text);
            *self = after;
            match record {
                Record::Enter(phase) => encode::enter(phase, &mut text),
                Record::Leave(phase) => encode::leave(phase, &mut text),
                Record::Move => {}
                Record::Value(key, datum) => encode::key_value(key, datum, &mut text),
                Record::Sample(counter, value) => encode::sample(counter, value, &mut text),
                Record::NoOp => text.put_str(b"N\n"),
                Record::Comment(comment) => comment.put(&mut text),
            }
            text.len += self.write_usual_records(&mut text.bytes[text.len..]);
        }
    }

    /// The drain's inner loop. It goes on for as long as the records are short and their times are near, and returns the
    /// length of their text.
    #[inline(never)]
    fn write_usual_records(&mut self, bytes: &mut [u8]) -> usize {
        let Some(mut times) = TimeLineWriter::around(self.tick, self.lane) else { return 0 };
        let (mut rest, mut tick, mut len) = (self.rest, self.tick, 0);
        // Checking the room once for each word lets the compiler drop the checks for each store.
        while let Some(room) = bytes.get_mut(len..len + 64)
            && let Some((word, mut after)) = rest.split_first_chunk()
        {
            let (kind, id, gap) = split(u64::from_le_bytes(*word));
            // A text has its length where the other records have a gap.
            let text_len = gap as usize;
            if id >= encode::TABLED_IDS || !times.has(tick.wrapping_add(gap)) {
                break;
            }
            let mut text = TextBuffer { bytes: room, len: 0 };
            if matches!(kind, ENTER | LEAVE) {
                if gap > 0 {
                    tick = tick.wrapping_add(gap);
                    times.put(tick, &mut text);
                }
                encode::put_line(if kind == ENTER { b'E' } else { b'L' }, id, &mut text);
            } else if kind == MOVE {
                times.turn_to(id);
                if gap > 0 {
                    tick = tick.wrapping_add(gap);
                    times.put(tick, &mut text);
                } else if id != self.lane {
                    encode::switch_lane(id, &mut text);
                }
                self.lane = id;
            } else {
                let Some((&second, after_both)) = after.split_first_chunk() else { break };
                match kind {
                    INTEGER => encode::key_value(id, Datum::Int(i64::from_le_bytes(second)), &mut text),
                    FLOAT => encode::key_value(id, Datum::Float(f64::from_le_bytes(second)), &mut text),
                    TEXT if (1..8).contains(&text_len) => {
                        encode::key_value(id, Datum::Text(&second[..text_len]), &mut text)
                    }
                    SAMPLE => encode::sample(id, f64::from_le_bytes(second), &mut text),
                    _ => break,
                }
                after = after_both;
            }
            len += text.len;
            rest = after;
        }
        self.rest = rest;
        self.tick = tick;
        len
    }

    /// All the remaining records as text.
    pub fn text(&mut self) -> Vec<u8> {
        let mut text = vec![0; most_text_len(self.rest.len())];
        let len = self.write_text(&mut text);
        text.truncate(len);
        text
    }

    /// How many starts, stops and samples remain.
    pub fn count_events(self) -> u64 {
        self.filter(|it| matches!(it, Record::Enter(_) | Record::Leave(_) | Record::Sample(..) | Record::NoOp)).count()
            as u64
    }
}

impl<'a> Iterator for Reader<'a> {
    type Item = Record<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Record<'a>> {
        let mut ahead = *self;
        ahead.record().inspect(|_| *self = ahead)
    }
}

/// Unlike a vector's, its length can stay in a register.
struct TextBuffer<'a> {
    bytes: &'a mut [u8],
    len: usize,
}

impl Out for TextBuffer<'_> {
    #[inline(always)]
    fn put<const N: usize>(&mut self, bytes: [u8; N], len: usize) {
        self.bytes[self.len..self.len + N].copy_from_slice(&bytes);
        self.len += len;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn example() -> Vec<u8> {
        let mut words = Vec::new();
        opening(0x10, 1, 77, &mut words);
        enter(0, MAX_ID, &mut words);
        move_on(2, 3, &mut words);
        value(5, Datum::Text(b"nine byte"), &mut words);
        value(6, Datum::Int(-1), &mut words);
        enter(0, 2, &mut words);
        leave(TOO_LONG_GAP - 1, 2, &mut words);
        jump(1 << 60, 1, &mut words);
        comment(Comment::Delay(Delay::whole(Cause::Pause, 9)), &mut words);
        sample(1, 1.0, &mut words);
        words
    }

    fn text_of(words: &[u8]) -> (String, usize) {
        let mut reader = Reader::open(words).unwrap().0;
        (String::from_utf8(reader.text()).unwrap(), reader.rest.len())
    }

    #[test]
    fn words_at_their_limits_become_their_text() {
        let lines =
            "Efffff 12 *3 K5YbV6e696e65206279746500La K6Y7Vffffffffffffffff E2 10000000011 *3 L2 1000000000000000 *1";
        let text = lines.replace(' ', "\n") + "\n#\"ppaml pause 9 9\"\nCNT1V3ff0000000000000\n";
        assert_eq!(text_of(&example()), (text, 0));
        assert_eq!(Reader::open(&example()).map(|(reader, len)| (reader.count_events(), len)), Some((4, 77)));
    }

    #[test]
    fn text_that_is_written_in_parts_is_the_same() {
        let mut words = example();
        for gap in 0..300 {
            enter(gap, 20 * gap as u32, &mut words);
            move_on(0, 2, &mut words);
            value(5, Datum::Int(gap as i64), &mut words);
            no_op(&mut words);
            move_on(1, 1, &mut words);
            leave(0, 20 * gap as u32, &mut words);
        }
        let (mut reader, mut part, mut text) = (Reader::open(&words).unwrap().0, [0; most_text_len(32)], Vec::new());
        while let len @ 1.. = reader.write_text(&mut part) {
            text.extend(&part[..len]);
        }
        let mut tick = 1u64 << 60;
        let calls = (0..300).map(|gap| {
            tick += gap;
            let time = if gap == 0 { String::new() } else { format!("{tick:x}\n*1\n") };
            tick += 1;
            format!("{time}E{0:x}\n*2\nK5Y7V{gap:x}\nN\n{tick:x}\n*1\nL{0:x}\n", 20 * gap)
        });
        assert_eq!(String::from_utf8(text).unwrap(), text_of(&example()).0 + &String::from_iter(calls));
    }

    #[test]
    fn words_that_end_in_zeros_give_the_text_before_those() {
        let (whole, mut words) = (text_of(&example()).0, example());
        words[32..].fill(0);
        assert_eq!(text_of(&words), (whole[..7].to_owned(), words.len() - 32));
    }
}
