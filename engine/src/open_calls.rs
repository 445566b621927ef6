//! Which calls the text of one of our streams leaves open.

use std::io::{self, Read};

use crate::numbering::Numbering;
use crate::records::TextParser;
use crate::walker::Walker;

pub struct OpenCallFinder {
    pub parser: TextParser,
    pub walker: Walker<Numbering, ()>,
}

impl Default for OpenCallFinder {
    fn default() -> Self {
        Self { parser: TextParser::default(), walker: Walker::new(Numbering::default(), ()) }
    }
}

impl OpenCallFinder {
    /// Goes on with more whole lines.
    pub fn read(&mut self, text: impl Read) -> io::Result<()> {
        self.parser.read(text, &mut self.walker)
    }
}
