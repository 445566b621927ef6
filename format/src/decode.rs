//! Reads one line of an events file, in either spelling.

use crate::datum::Datum;
use crate::delay::{Cause, Comment, Delay};
use crate::encode::MarkerKey;
use crate::hex::value_of;
use crate::scanner::{Scanner, whole_lines};

/// What a line says. Key-values come before the record that they belong to.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Line<'a> {
    /// Nothing, or another program's comment.
    Blank,
    Comment(Comment),
    Time(u64),
    Lane(u32),
    Value(u32, Datum<HexText<'a>>),
    Enter(u32),
    /// Phase 0 means the innermost call.
    Leave(u32),
    Sample {
        counter: u32,
        bits: u64,
    },
    NoOp,
    /// A record that says nothing about time spent, such as a message.
    Other,
}

/// Some of a value's text, which the next line continues unless `is_last`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct HexText<'a> {
    digits: &'a [u8],
    pub is_last: bool,
}

impl HexText<'_> {
    pub fn bytes(self) -> impl Iterator<Item = u8> {
        self.digits.chunks(2).map(|pair| value_of(pair) as u8)
    }
}

/// `None` for a line that makes no sense.
#[inline]
pub fn line(text: &[u8]) -> Option<Line<'_>> {
    if text.contains(&0) {
        return None;
    }
    let mut line = Scanner::new(text);
    if line.is_done() || line.skip(b'#') {
        return Some(Comment::parse(text).map_or(Line::Blank, Line::Comment));
    }
    let phase = |line: &mut Scanner<'_>| {
        let id = line.id();
        line.field("X", "SCL").map(Scanner::id);
        id
    };
    let parsed = match line.skip(b'*') {
        true => Line::Lane(line.id()),
        false => match line.keyword() {
            [] => Line::Time(line.number()),
            b"E" | b"ENTER" => Line::Enter(phase(&mut line)),
            b"L" | b"LEAVE" => Line::Leave(phase(&mut line)),
            b"N" | b"NOOP" => Line::NoOp,
            b"K" | b"KEY" => return Some(Line::Value(line.id(), content(line)?)),
            b"CNT" | b"COUNTER" => {
                return Some(Line::Sample { counter: line.id(), bits: line.field("V", "VALUE")?.number() });
            }
            // The first letters of all OTF's other events. A garbled line must not pass for one.
            [first, ..] => return b"CFGMPRSTU".contains(first).then_some(Line::Other),
        },
    };
    line.is_done().then_some(parsed)
}

fn content(mut line: Scanner<'_>) -> Option<Datum<HexText<'_>>> {
    let kind = line.field("Y", "TYPE")?.number();
    let digits = line.field("V", "VALUE")?.digits();
    let bits = value_of(digits);
    Some(match kind {
        0 => Datum::Text(HexText { digits: &digits[digits.len().saturating_sub(2)..], is_last: true }),
        1 => Datum::Int((bits as i8).into()),
        3 => Datum::Int((bits as i16).into()),
        5 => Datum::Int((bits as i32).into()),
        7 => Datum::Int(bits as i64),
        2 | 4 | 6 | 8 => i64::try_from(bits).map_or(Datum::Float(bits as f64), Datum::Int),
        9 => Datum::Float(f32::from_bits(bits as u32).into()),
        10 => Datum::Float(f64::from_bits(bits)),
        11 => Datum::Text(HexText { digits, is_last: line.field("L", "LEN")?.number() <= digits.len() as u64 / 2 }),
        _ => return None,
    })
}

/// Each whole line of `text`.
pub fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = Option<Line<'_>>> {
    whole_lines(text).split_inclusive(|&byte| byte == b'\n').map(line)
}

/// Whole lines, less any key-values whose record is missing.
pub fn whole_records(text: &[u8]) -> &[u8] {
    let text = whole_lines(text);
    let last_lines = text.split_inclusive(|&byte| byte == b'\n').rev();
    let values = last_lines.take_while(|text| matches!(line(text), Some(Line::Value(..))));
    &text[..text.len() - values.map(<[u8]>::len).sum::<usize>()]
}

pub fn last_time(text: &[u8]) -> Option<u64> {
    lines(text).rev().find_map(|line| if let Some(Line::Time(tick)) = line { Some(tick) } else { None })
}

/// Whether `text` has nothing but what [`ending`](crate::encode::ending) and [`unwatched`](crate::delay::unwatched) write.
pub fn is_ending(text: &[u8]) -> bool {
    let mark = Some(Line::Value(MarkerKey::Unfinished as u32, Datum::Int(1)));
    let mut previous = None;
    lines(text).all(|line| {
        let is_marked = std::mem::replace(&mut previous, line) == mark;
        line == mark
            || matches!(line, Some(Line::Comment(Comment::Delay(Delay { cause: Cause::Unknown, .. }))))
            || matches!((line, is_marked), (Some(Line::Time(_) | Line::Lane(_)), _) | (Some(Line::Leave(_)), true))
    })
}
