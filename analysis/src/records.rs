//! What a reader of either format tells of a stream. Nothing after this knows which format it was.

use std::io;

use ppamltracer_format::delay::Comment;
use ppamltracer_format::tokens::{Token, What};

use crate::datum::Datum;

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

/// Passes tokens on. `line` gets the number of each that stands for some other record.
#[inline(always)]
pub fn feed<E: Events>(
    mut tokens: &[Token],
    events: &mut E,
    mut line: impl FnMut(u32, &mut E) -> io::Result<()>,
) -> io::Result<()> {
    while let [token, rest @ ..] = events.take_usual(tokens) {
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
            What::Line => line(token.number, events)?,
        }
        tokens = rest;
    }
    Ok(())
}
