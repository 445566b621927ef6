//! Events files.

use std::io;

use super::scanner::{Scanner, value_of};
use super::tokens::{Chunk, Token, What};
use crate::calls::Datum;
use crate::name::Name;

/// Far more than any writer puts on one record. It bounds what a damaged file can make us hold.
const MAX_VALUE_BYTES: usize = 1 << 20;

/// The records of a stream. Key-values come before the record that they belong to.
pub trait Events {
    /// Takes tokens for as long as that is quick, and returns the rest.
    fn take_usual<'t>(&mut self, tokens: &'t [Token]) -> &'t [Token];
    fn time(&mut self, tick: u64);
    /// Like `time`, but an earlier tick is no fault.
    fn advance(&mut self, tick: u64);
    fn lane(&mut self, id: u32);
    fn value(&mut self, key: u32, datum: Datum);
    fn enter(&mut self, phase: u32) -> io::Result<()>;
    /// Phase 0 means the innermost call.
    fn leave(&mut self, phase: u32) -> io::Result<()>;
    fn sample(&mut self, counter: u32, bits: u64);
    fn no_op(&mut self);
    /// A record that says nothing about time spent, such as a message.
    fn other(&mut self);
}

#[derive(Debug, Default)]
pub struct Parser {
    offset: u64,
    /// The start of a byte string that goes on in the next line.
    bytes: Vec<u8>,
    pub bad_lines: u64,
    pub first_bad_offset: u64,
}

impl Parser {
    pub fn parse(&mut self, chunk: &Chunk, events: &mut impl Events) -> io::Result<()> {
        let mut tokens = chunk.tokens();
        while let [token, rest @ ..] = events.take_usual(tokens) {
            self.parse_token(chunk, token, events)?;
            tokens = rest;
        }
        self.offset += chunk.text().len() as u64;
        Ok(())
    }

    fn parse_token(&mut self, chunk: &Chunk, token: &Token, events: &mut impl Events) -> io::Result<()> {
        events.advance(token.tick);
        match token.what {
            What::Leaf => {
                events.enter(token.number)?;
                events.advance(token.end());
                events.leave(token.number)?;
            }
            What::Enter => events.enter(token.number)?,
            What::Leave => events.leave(token.number)?,
            What::Time => events.time(token.tick),
            What::Lane => events.lane(token.number),
            What::Line => self.parse_line(chunk, token.number as usize, events)?,
        }
        Ok(())
    }

    fn parse_line(&mut self, chunk: &Chunk, at: usize, events: &mut impl Events) -> io::Result<()> {
        if self.parse_any(chunk.line_at(at), events)?.is_none() {
            self.bad_lines += 1;
            if self.bad_lines == 1 {
                self.first_bad_offset = self.offset + at as u64;
            }
        }
        Ok(())
    }

    /// `None` for a line that makes no sense.
    fn parse_any(&mut self, line: &[u8], events: &mut impl Events) -> io::Result<Option<()>> {
        if memchr::memchr(0, line).is_some() {
            return Ok(None);
        }
        let mut line = Scanner::new(line);
        if line.is_done() || line.skip(b'#') {
            return Ok(Some(()));
        }
        if line.skip(b'*') {
            let id = line.id();
            return Ok(line.is_done().then(|| events.lane(id)));
        }
        let phase = |line: &mut Scanner<'_>| {
            let id = line.id();
            line.field("X", "SCL").map(Scanner::id);
            line.is_done().then_some(id)
        };
        Ok(match line.keyword() {
            [] => {
                let tick = line.number();
                line.is_done().then(|| events.time(tick))
            }
            b"E" | b"ENTER" => phase(&mut line).map(|id| events.enter(id)).transpose()?,
            b"L" | b"LEAVE" => phase(&mut line).map(|id| events.leave(id)).transpose()?,
            b"K" | b"KEY" => self.parse_value(line, events),
            b"CNT" | b"COUNTER" => {
                let id = line.id();
                line.field("V", "VALUE").map(|field| events.sample(id, field.number()))
            }
            b"N" | b"NOOP" => line.is_done().then(|| events.no_op()),
            // The first letters of all OTF's other events. A garbled line must not pass for one.
            [first, ..] => b"CFGMPRSTU".contains(first).then(|| events.other()),
        })
    }

    fn parse_value(&mut self, mut line: Scanner<'_>, events: &mut impl Events) -> Option<()> {
        let key = line.id();
        let kind = line.field("Y", "TYPE")?.number();
        let digits = line.field("V", "VALUE")?.digits();
        let bits = value_of(digits);
        let datum = match kind {
            0 => Datum::Text(Name::new([bits as u8])),
            1 => Datum::Int((bits as i8).into()),
            3 => Datum::Int((bits as i16).into()),
            5 => Datum::Int((bits as i32).into()),
            7 => Datum::Int(bits as i64),
            2 | 4 | 6 | 8 => i64::try_from(bits).map_or(Datum::Float(bits as f64), Datum::Int),
            9 => Datum::Float(f32::from_bits(bits as u32).into()),
            10 => Datum::Float(f64::from_bits(bits)),
            11 => {
                let to_come = line.field("L", "LEN")?.number();
                let room = MAX_VALUE_BYTES - self.bytes.len();
                self.bytes.extend(digits.chunks(2).take(room).map(|pair| value_of(pair) as u8));
                if to_come > digits.len() as u64 / 2 {
                    return Some(());
                }
                let text = Name::new(self.bytes.strip_suffix(b"\0").unwrap_or(&self.bytes));
                self.bytes.clear();
                Datum::Text(text)
            }
            _ => return None,
        };
        events.value(key, datum);
        Some(())
    }
}
