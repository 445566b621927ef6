//! Events files.

use std::io;

use ppamltracer_format::decode::{self, Content, Line};
use ppamltracer_format::delay::Comment;
use ppamltracer_format::tokens::{Token, What};

use super::chunk::Chunk;
use crate::datum::Datum;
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
    fn comment(&mut self, comment: Comment);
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
        match decode::line(chunk.line_at(at)) {
            Some(Line::Blank) => {}
            Some(Line::Comment(comment)) => events.comment(comment),
            Some(Line::Time(tick)) => events.time(tick),
            Some(Line::Lane(id)) => events.lane(id),
            Some(Line::Value(key, content)) => self.datum(content).into_iter().for_each(|it| events.value(key, it)),
            Some(Line::Enter(phase)) => events.enter(phase)?,
            Some(Line::Leave(phase)) => events.leave(phase)?,
            Some(Line::Sample { counter, bits }) => events.sample(counter, bits),
            Some(Line::NoOp) => events.no_op(),
            Some(Line::Other) => events.other(),
            None => {
                self.bad_lines += 1;
                if self.bad_lines == 1 {
                    self.first_bad_offset = self.offset + at as u64;
                }
            }
        }
        Ok(())
    }

    /// `None` if it goes on in the next line.
    fn datum(&mut self, content: Content<'_>) -> Option<Datum> {
        Some(match content {
            Content::Int(int) => Datum::Int(int),
            Content::Float(float) => Datum::Float(float),
            Content::Char(byte) => Datum::Text(Name::new([byte])),
            Content::Bytes { digits, is_last } => {
                let room = MAX_VALUE_BYTES - self.bytes.len();
                self.bytes.extend(decode::bytes(digits).take(room));
                let text = is_last.then(|| Name::new(self.bytes.strip_suffix(b"\0").unwrap_or(&self.bytes)))?;
                self.bytes.clear();
                Datum::Text(text)
            }
        })
    }
}
