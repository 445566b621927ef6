//! Some whole lines of an events file, and their lexemes.

use std::io::{self, Read};
use std::ops::Range;

use ppamltracer_format::lexer::{Lexeme, Lexemes};

use super::lines::Lines;

#[derive(Default)]
pub struct Chunk {
    buffer: Vec<u8>,
    lines: Range<usize>,
    lexemes: Lexemes,
}

impl Chunk {
    /// The last of them may lack its newline.
    pub fn of_lines(text: Vec<u8>) -> Self {
        let mut chunk = Self { lines: 0..text.len(), buffer: text, lexemes: Lexemes::default() };
        chunk.lex();
        chunk
    }

    /// False at the end of the file.
    pub fn read(&mut self, source: &mut Lines<impl Read>) -> io::Result<bool> {
        Ok(source.read_into(&mut self.buffer)?.map(|lines| self.lines = lines).is_some())
    }

    pub fn text(&self) -> &[u8] {
        &self.buffer[self.lines.clone()]
    }

    pub fn lex(&mut self) {
        self.lexemes.read(&self.buffer[self.lines.clone()]);
    }

    pub fn lexemes(&self) -> &[Lexeme] {
        self.lexemes.as_slice()
    }
}
