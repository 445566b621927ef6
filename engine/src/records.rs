//! The way from text to a walker. Nothing after this knows which format a stream had.

use std::io;

use ppamltracer_format::datum::Datum;
use ppamltracer_format::decode::{self, HexText, Line};
use ppamltracer_format::delay::Comment;
use ppamltracer_format::for_each_chunk;
use ppamltracer_format::lexer::{Lexeme, LexemeKind, Lexemes, first_line};
use ppamltracer_format::name::Name;

/// Far more than any writer puts on one record. It bounds what a damaged file can make us hold.
const MAX_VALUE_BYTES: usize = 1 << 20;

/// The records of a stream. Key-values come before the record that they belong to.
pub trait Events {
    /// Takes lexemes for as long as that is quick, and returns the rest.
    fn take_usual<'t>(&mut self, lexemes: &'t [Lexeme]) -> &'t [Lexeme];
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

/// Passes lexemes on. `line` gets the number of each that stands for some other record.
#[inline(always)]
pub fn feed<E: Events>(
    mut lexemes: &[Lexeme],
    events: &mut E,
    mut line: impl FnMut(u32, &mut E) -> io::Result<()>,
) -> io::Result<()> {
    while let [lexeme, rest @ ..] = events.take_usual(lexemes) {
        events.advance(lexeme.tick);
        match lexeme.kind {
            LexemeKind::Leaf => {
                events.enter(lexeme.number)?;
                events.advance(lexeme.end());
                events.leave(lexeme.number)?;
            }
            LexemeKind::Enter => events.enter(lexeme.number)?,
            LexemeKind::Leave => events.leave(lexeme.number)?,
            LexemeKind::Time => events.time(lexeme.tick),
            LexemeKind::Lane => events.lane(lexeme.number),
            LexemeKind::Line => line(lexeme.number, events)?,
        }
        lexemes = rest;
    }
    Ok(())
}

/// Passes OTF text on, some whole lines at a time.
#[derive(Debug, Default)]
pub struct TextParser {
    /// How much it has read.
    pub len: u64,
    /// The start of a text that goes on in the next line.
    bytes: Vec<u8>,
    pub bad_lines: u64,
    pub first_bad_offset: u64,
}

impl TextParser {
    /// The lexemes are those of the text.
    pub fn parse(&mut self, text: &[u8], lexemes: &[Lexeme], events: &mut impl Events) -> io::Result<()> {
        feed(lexemes, events, |at, events| self.parse_line(text, at as usize, events))?;
        self.len += text.len() as u64;
        Ok(())
    }

    /// The same for all the whole lines of a source.
    pub fn read(&mut self, text: impl io::Read, events: &mut impl Events) -> io::Result<()> {
        let mut lexemes = Lexemes::default();
        for_each_chunk(text, |lines| _ = self.parse(lines, lexemes.read(lines), events))
    }

    fn parse_line(&mut self, text: &[u8], at: usize, events: &mut impl Events) -> io::Result<()> {
        match decode::line(first_line(&text[at..])) {
            Some(Line::Blank) => {}
            Some(Line::Comment(comment)) => events.comment(comment),
            Some(Line::Time(tick)) => events.time(tick),
            Some(Line::Lane(id)) => events.lane(id),
            Some(Line::Value(_, Datum::Text(part))) if !part.is_last => self.gather(part),
            Some(Line::Value(key, datum)) => events.value(key, datum.map_text(|&part| self.whole_text(part))),
            Some(Line::Enter(phase)) => events.enter(phase)?,
            Some(Line::Leave(phase)) => events.leave(phase)?,
            Some(Line::Sample { counter, bits }) => events.sample(counter, bits),
            Some(Line::NoOp) => events.no_op(),
            Some(Line::Other) => events.other(),
            None => {
                self.bad_lines += 1;
                if self.bad_lines == 1 {
                    self.first_bad_offset = self.len + at as u64;
                }
            }
        }
        Ok(())
    }

    fn gather(&mut self, part: HexText<'_>) {
        self.bytes.extend(part.bytes().take(MAX_VALUE_BYTES - self.bytes.len()));
    }

    fn whole_text(&mut self, last_part: HexText<'_>) -> Name {
        self.gather(last_part);
        let text = Name::new(self.bytes.strip_suffix(b"\0").unwrap_or(&self.bytes));
        self.bytes.clear();
        text
    }
}
