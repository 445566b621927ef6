//! Events files.

use std::io;

use ppamltracer_format::decode::{self, Content, Line};

use super::chunk::Chunk;
use crate::datum::Datum;
use crate::name::Name;
use crate::records::{Events, feed};

/// Far more than any writer puts on one record. It bounds what a damaged file can make us hold.
const MAX_VALUE_BYTES: usize = 1 << 20;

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
        feed(chunk.tokens(), events, |at, events| self.parse_line(chunk, at as usize, events))?;
        self.offset += chunk.text().len() as u64;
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
