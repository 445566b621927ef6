//! The tokens of one line. Only letter case parts a number from the keyword after it.

use std::io::{self, Read};

use crate::hex::{is_digit, value_of};

pub struct Scanner<'a>(&'a [u8]);

impl<'a> Scanner<'a> {
    pub fn new(line: &'a [u8]) -> Self {
        Self(line.trim_ascii())
    }

    fn take_while(&mut self, wanted: impl Fn(u8) -> bool) -> &'a [u8] {
        let rest = self.0.trim_ascii_start();
        let (taken, rest) = rest.split_at(rest.iter().position(|&byte| !wanted(byte)).unwrap_or(rest.len()));
        self.0 = rest;
        taken
    }

    pub fn is_done(&self) -> bool {
        self.0.is_empty()
    }

    pub fn skip(&mut self, byte: u8) -> bool {
        self.0.strip_prefix(&[byte]).map(|rest| self.0 = rest).is_some()
    }

    pub fn keyword(&mut self) -> &'a [u8] {
        self.take_while(|byte| byte.is_ascii_uppercase())
    }

    pub fn digits(&mut self) -> &'a [u8] {
        self.take_while(is_digit)
    }

    /// As libotf reads it: a missing number is 0, and excess high digits are dropped.
    pub fn number(&mut self) -> u64 {
        value_of(self.digits())
    }

    pub fn id(&mut self) -> u32 {
        self.number() as u32
    }

    pub fn string(&mut self) -> Option<&'a [u8]> {
        let rest = self.0.trim_ascii_start().strip_prefix(b"\"")?;
        let end = rest.iter().position(|&byte| byte == b'"')?;
        self.0 = &rest[end + 1..];
        Some(&rest[..end])
    }

    /// Passes a field's keyword, if it is the next thing in either spelling.
    pub fn field(&mut self, short: &str, long: &str) -> Option<&mut Self> {
        let before = self.0;
        let keyword = self.keyword();
        if keyword == short.as_bytes() || keyword == long.as_bytes() {
            return Some(self);
        }
        self.0 = before;
        None
    }
}

/// `text` up to its last newline.
pub fn whole_lines(text: &[u8]) -> &[u8] {
    &text[..text.iter().rposition(|&byte| byte == b'\n').map_or(0, |last| last + 1)]
}

/// Passes the text to `take` in pieces of whole lines.
pub fn for_each_chunk(mut source: impl Read, mut take: impl FnMut(&[u8])) -> io::Result<()> {
    const CHUNK_LEN: u64 = 128 << 10;
    let mut text = Vec::new();
    loop {
        let count = (&mut source).take(CHUNK_LEN).read_to_end(&mut text)?;
        // A line longer than a chunk is none of ours.
        let len = Some(whole_lines(&text).len()).filter(|&len| len > 0).unwrap_or(text.len());
        take(&text[..len]);
        text.drain(..len);
        if count == 0 {
            return Ok(());
        }
    }
}

/// The standard library's parsing has paths that panic, which the quick path must not link.
#[inline]
pub fn decimal(digits: &[u8]) -> Option<u64> {
    let add = |number: u64, digit: &u8| number.checked_mul(10)?.checked_add(char::from(*digit).to_digit(10)?.into());
    digits.iter().try_fold(0, add).filter(|_| !digits.is_empty())
}
