//! Some whole lines of an events file, and their tokens.

use std::io::{self, Read};
use std::ops::Range;

use ppamltracer_format::tokens::{Token, Tokens, first_line};

use super::lines::Lines;

#[derive(Default)]
pub struct Chunk {
    buffer: Vec<u8>,
    lines: Range<usize>,
    tokens: Tokens,
}

impl Chunk {
    /// The last line of a file, which has no newline.
    pub fn of_line(line: Vec<u8>) -> Self {
        let mut chunk = Self { lines: 0..line.len(), buffer: line, tokens: Tokens::default() };
        chunk.tokenise();
        chunk
    }

    /// False at the end of the file.
    pub fn read(&mut self, source: &mut Lines<impl Read>) -> io::Result<bool> {
        Ok(source.read_into(&mut self.buffer)?.map(|lines| self.lines = lines).is_some())
    }

    pub fn text(&self) -> &[u8] {
        &self.buffer[self.lines.clone()]
    }

    pub fn line_at(&self, at: usize) -> &[u8] {
        first_line(&self.text()[at..])
    }

    pub fn tokenise(&mut self) {
        self.tokens.read(&self.buffer[self.lines.clone()]);
    }

    pub fn tokens(&self) -> &[Token] {
        self.tokens.as_slice()
    }
}
