//! Event records as OTF text. Numbers are lower-case hex; key-values precede their record.
//!
//! ```text
//! 64a1f3c2d9e01    the time, in ticks      K3Y7V5           a value: key 3, an i64, 5
//! *1               the lane                E2               enter phase 2
//! CNT1V3ff0000000000000   a sample         L2               leave phase 2
//! ```

use std::io::Write;

use crate::datum::Datum;
use crate::hex::hex16;

/// The largest id of a phase, lane, key or counter. It has five digits.
pub const MAX_ID: u32 = 0xf_ffff;
/// The key that gives a kept call's self time in ticks, since the calls that were nested in it may be gone.
pub const OWN_TIME_KEY: &str = "ppamltracer.self";
/// Its id in a trace that has a budget, or figures.
pub const OWN_TIME_KEY_ID: u32 = 4;

/// Where text goes, in pieces of fixed size so that each is one store.
pub trait Out {
    /// Appends the first `len` of at most 16 bytes.
    fn put<const N: usize>(&mut self, bytes: [u8; N], len: usize);

    /// Appends at most eight bytes.
    #[inline(always)]
    fn put_str<const N: usize>(&mut self, text: &[u8; N]) {
        let mut word = [0; 8];
        word[..N].copy_from_slice(text);
        self.put(word, N);
    }
}

impl Out for Vec<u8> {
    #[inline(always)]
    fn put<const N: usize>(&mut self, bytes: [u8; N], len: usize) {
        // A copy of fixed size is one store, while any other is a call.
        let end = self.len() + len;
        self.extend_from_slice(&bytes);
        self.truncate(end);
    }
}

const DIGITS: &[u8; 16] = b"0123456789abcdef";

/// An id's line as the bytes of a number: a zero for its keyword, its digits and a newline. The top byte is their count.
const fn blank_line(id: u32) -> u64 {
    let (mut line, mut len, mut rest) = (b'\n' as u64, 2, id & MAX_ID);
    while rest > 0 || len == 2 {
        line = line << 8 | DIGITS[rest as usize % 16] as u64;
        len += 1;
        rest /= 16;
    }
    line << 8 | len << 56
}

/// Most traces have fewer ids than this, so their lines are in a table.
pub(crate) const TABLED_IDS: u32 = 4096;

static BLANK_LINES: [u64; TABLED_IDS as usize] = {
    let (mut lines, mut id) = ([0; TABLED_IDS as usize], 0);
    while id < lines.len() {
        lines[id] = blank_line(id as u32);
        id += 1;
    }
    lines
};

/// A keyword, an id and a newline, as the bytes of a number; and how many those are.
#[inline(always)]
fn line_of(keyword: u8, id: u32) -> (u64, usize) {
    let line = BLANK_LINES.get(id as usize).copied().unwrap_or_else(|| blank_line(id));
    (line | u64::from(keyword), (line >> 56) as usize % 8)
}

#[inline(always)]
pub(crate) fn put_line(keyword: u8, id: u32, out: &mut impl Out) {
    let (line, len) = line_of(keyword, id);
    out.put(line.to_le_bytes(), len);
}

#[inline(always)]
fn put_without_newline(keyword: u8, id: u32, out: &mut impl Out) {
    let (line, len) = line_of(keyword, id);
    out.put(line.to_le_bytes(), len - 1);
}

/// Key-values of our own, which every trace defines under these ids and names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MarkerKey {
    /// On a leave: the call goes on. On an enter: this is the rest of the call last left so.
    Continued = 1,
    /// On a leave: the call was still open when its writer closed or died.
    Unfinished = 2,
    /// On a no-op: a stop that ended nothing. The value is its phase, or 0 if unknown.
    Unmatched = 3,
}

impl MarkerKey {
    /// Every mark.
    pub const ALL: [MarkerKey; 3] = [MarkerKey::Continued, MarkerKey::Unfinished, MarkerKey::Unmatched];

    /// The key's name.
    pub fn name(self) -> &'static str {
        match self {
            Self::Continued => "ppamltracer.continued",
            Self::Unfinished => "ppamltracer.unfinished",
            Self::Unmatched => "ppamltracer.unmatched",
        }
    }

    /// Sets the mark on the next record.
    pub fn put(self, value: u32, out: &mut impl Out) {
        key_value(self as u32, Datum::Int(value.into()), out);
    }
}

/// A number's digits, without leading zeros, and how many there are.
#[inline(always)]
fn digits(number: u64) -> ([u8; 16], usize) {
    let zeros = (number | 1).leading_zeros() / 4;
    (hex16(number << (4 * zeros)), 16 - zeros as usize)
}

/// Appends a number without leading zeros.
#[inline(always)]
pub fn hex(number: u64, out: &mut impl Out) {
    let (text, len) = digits(number);
    out.put(text, len);
}

/// Sets the time. libotf needs the lane restated after it.
pub fn time(tick: u64, lane: u32, out: &mut impl Out) {
    Position::default().move_to(tick, lane, out);
}

/// Writes the time and the lane where they change. Times must not decrease.
#[derive(Debug, Default)]
pub struct Position {
    pub reached: Option<(u64, u32)>,
}

/// The digits of each number below 16³, with zeros in front and a newline behind.
static THREE_DIGITS: [[u8; 4]; 4096] = {
    let (mut table, mut number) = ([[0; 4]; 4096], 0);
    while number < table.len() {
        table[number] = [DIGITS[number >> 8], DIGITS[number >> 4 & 15], DIGITS[number & 15], b'\n'];
        number += 1;
    }
    table
};

impl Position {
    pub fn at(tick: u64, lane: u32) -> Self {
        Self { reached: Some((tick, lane)) }
    }

    #[inline(always)]
    pub fn move_to(&mut self, tick: u64, lane: u32, out: &mut impl Out) {
        match self.reached.replace((tick, lane)) {
            Some(reached) if reached == (tick, lane) => {}
            Some((last, _)) if last == tick => switch_lane(lane, out),
            _ => {
                hex(tick, out);
                out.put_str(b"\n");
                switch_lane(lane, out);
            }
        }
    }
}

/// Writes the times, each with the lane, that differ only in their last three digits. Working out the others for each event would be
/// much of a drain's work.
pub(crate) struct TimeLineWriter {
    high: u64,
    high_digits: ([u8; 16], usize),
    lane_line: (u64, usize),
}

impl TimeLineWriter {
    /// `None` if the tick has no more than three digits.
    #[inline(always)]
    pub fn around(tick: u64, lane: u32) -> Option<Self> {
        let high = tick / 4096;
        (high > 0).then(|| Self { high, high_digits: digits(high), lane_line: line_of(b'*', lane) })
    }

    #[inline(always)]
    pub fn turn_to(&mut self, lane: u32) {
        self.lane_line = line_of(b'*', lane);
    }

    #[inline(always)]
    pub fn has(&self, tick: u64) -> bool {
        tick / 4096 == self.high
    }

    #[inline(always)]
    pub fn put(&self, tick: u64, out: &mut impl Out) {
        out.put(self.high_digits.0, self.high_digits.1 % 16);
        out.put(THREE_DIGITS[tick as usize % 4096], 4);
        out.put(self.lane_line.0.to_le_bytes(), self.lane_line.1);
    }
}

/// Sets the lane.
#[inline(always)]
pub(crate) fn switch_lane(lane: u32, out: &mut impl Out) {
    put_line(b'*', lane, out);
}

/// Starts a call.
#[inline(always)]
pub fn enter(phase: u32, out: &mut impl Out) {
    put_line(b'E', phase, out);
}

/// Ends the innermost call.
#[inline(always)]
pub fn leave(phase: u32, out: &mut impl Out) {
    put_line(b'L', phase, out);
}

/// Ends a stream at `tick`, whether its writer closes it, has died, or its file was cut. `open` has the lane and phase
/// of each open call, innermost first; other programs' traces have no mark for them, and may have larger ids.
pub fn ending(tick: u64, first_lane: u32, open: impl IntoIterator<Item = (u32, u32)>, has_marks: bool) -> Vec<u8> {
    let (mut text, mut last_lane) = (Vec::new(), None);
    for (lane, phase) in open {
        let _ = match last_lane.replace(lane) {
            None => writeln!(text, "{tick:x}\n*{lane:x}"),
            Some(last) if last != lane => writeln!(text, "*{lane:x}"),
            Some(_) => Ok(()),
        };
        if has_marks {
            MarkerKey::Unfinished.put(1, &mut text);
        }
        let _ = writeln!(text, "L{phase:x}");
    }
    // libotf searches backwards for a time, slowly, so the file ends in one.
    let _ = writeln!(text, "{tick:x}\n*{first_lane:x}");
    text
}

/// A no-op, for the key-values of a record that was cut off.
pub fn stand_in(tick: u64, lane: u32) -> Vec<u8> {
    format!("{tick:x}\n*{lane:x}\nN\n").into_bytes()
}

/// Notes a stop that ended nothing.
pub fn unmatched(phase: u32, out: &mut impl Out) {
    MarkerKey::Unmatched.put(phase, out);
    out.put_str(b"N\n");
}

/// Samples a counter.
#[inline(always)]
pub fn sample(counter: u32, value: f64, out: &mut impl Out) {
    out.put_str(b"CN");
    put_without_newline(b'T', counter, out);
    out.put_str(b"V");
    hex(value.to_bits(), out);
    out.put_str(b"\n");
}

/// Sets a value on the next record. Text gets a NUL at its end, so that it is never empty.
#[inline(always)]
pub fn key_value(key: u32, data: Datum<&[u8]>, out: &mut impl Out) {
    put_without_newline(b'K', key, out);
    match data {
        Datum::Int(int) => {
            out.put_str(b"Y7V");
            hex(int as u64, out);
        }
        Datum::Float(float) => {
            out.put_str(b"YaV");
            out.put(hex16(float.to_bits()), 16);
        }
        Datum::Text(text) if text.len() < 8 => {
            out.put_str(b"YbV");
            put_last_bytes(text, out);
            out.put([b'L', b'1' + text.len() as u8], 2);
        }
        Datum::Text(text) => put_long_text(key, text, out),
    }
    out.put_str(b"\n");
}

/// Up to seven bytes, and the NUL.
#[inline(always)]
fn put_last_bytes(bytes: &[u8], out: &mut impl Out) {
    let word = match (bytes.first_chunk(), bytes.last_chunk()) {
        // Two loads that overlap in the middle.
        (Some(&head), Some(&tail)) => {
            u64::from(u32::from_be_bytes(head)) << 32 | u64::from(u32::from_be_bytes(tail)) << (64 - 8 * bytes.len())
        }
        _ => bytes.iter().rev().fold(0, |word, &byte| word >> 8 | u64::from(byte) << 56),
    };
    out.put(hex16(word), 2 * bytes.len() + 2);
}

/// libotf takes at most 100 bytes a line. Each ends in the number still to come, its own included.
#[inline(always)]
fn put_long_text(key: u32, mut text: &[u8], out: &mut impl Out) {
    const BYTES_PER_LINE: usize = 100;
    loop {
        let (line, rest) = text.split_at(text.len().min(BYTES_PER_LINE));
        let (words, odd) = line.as_chunks();
        out.put_str(b"YbV");
        words.iter().for_each(|&word| out.put(hex16(u64::from_be_bytes(word)), 16));
        let is_last = line.len() < BYTES_PER_LINE;
        match odd.first_chunk() {
            Some(&half) if !is_last => out.put(hex16(u64::from(u32::from_be_bytes(half)) << 32), 8),
            _ => put_last_bytes(odd, out),
        }
        out.put_str(b"L");
        hex(text.len() as u64 + 1, out);
        if is_last {
            return;
        }
        out.put_str(b"\n");
        put_without_newline(b'K', key, out);
        text = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(write: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = Vec::new();
        write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn numbers_and_ids_match_the_standard_formatter() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let number = random.u64(..).checked_shr(random.u32(0..=64)).unwrap_or(0);
            assert_eq!(text(|out| hex(number, out)), format!("{number:x}"));
            let id = number as u32 & MAX_ID;
            assert_eq!(text(|out| enter(id, out)), format!("E{id:x}\n"));
        }
    }

    #[test]
    fn text_ends_in_a_nul_and_splits_after_100_bytes() {
        let encoded = |bytes: &[u8]| text(|out| key_value(12, Datum::Text(bytes), out));
        assert_eq!(encoded(b""), "KcYbV00L1\n");
        assert_eq!(encoded(b"abcdef"), "KcYbV61626364656600L7\n");
        assert_eq!(encoded(&[0x11; 100]), format!("KcYbV{}L65\nKcYbV00L1\n", "11".repeat(100)));
    }
}
