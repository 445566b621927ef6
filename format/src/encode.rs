//! Event records as OTF text. Numbers are lower-case hex; key-values precede their record.
//!
//! ```text
//! 64a1f3c2d9e01    the time, in ticks      K3Y7V5           a value: key 3, an i64, 5
//! *1               the lane                E2               enter phase 2
//! CNT1V3ff0000000000000   a sample         L2               leave phase 2
//! ```

use std::io::Write;

use crate::hex::hex16;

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
    fn put<const N: usize>(&mut self, bytes: [u8; N], len: usize) {
        self.extend_from_slice(&bytes[..len]);
    }
}

/// An id with its line formatted in advance: a slot for the keyword, up to five digits and a
/// newline. The top three bits are the line's length.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Tag(pub u64);

impl Tag {
    /// The largest id that fits.
    pub const MAX_ID: u32 = 0xf_ffff;

    /// The tag of `id`, which must not exceed [`Tag::MAX_ID`].
    #[inline]
    pub fn new(id: u32) -> Self {
        let (text, digits) = digits(u64::from(id & Self::MAX_ID));
        let text = u128::from_le_bytes(text) as u64 & !(u64::MAX << (8 * digits % 64));
        Self((text | u64::from(b'\n') << (8 * digits % 64)) << 8 | (digits as u64 + 2) << 61)
    }

    /// The id again.
    pub fn id(self) -> u32 {
        let bytes = self.0.to_le_bytes();
        bytes[1..].iter().map_while(|&digit| char::from(digit).to_digit(16)).fold(0, |id, digit| id << 4 | digit)
    }

    /// As [`first_line_as_word`] gives it, and its length.
    pub(crate) fn enter_line(self) -> (u64, usize) {
        (self.0 << 8 >> 8 | u64::from(b'E'), self.line_len())
    }

    #[inline(always)]
    fn line_len(self) -> usize {
        (self.0 >> 61) as usize
    }

    #[inline(always)]
    fn put_line(self, keyword: u8, out: &mut impl Out) {
        out.put((self.0 | u64::from(keyword)).to_le_bytes(), self.line_len());
    }

    #[inline(always)]
    fn put_without_newline(self, keyword: u8, out: &mut impl Out) {
        out.put((self.0 | u64::from(keyword)).to_le_bytes(), self.line_len().saturating_sub(1));
    }
}

/// The first line with its newline, if that is under eight bytes.
#[inline(always)]
pub(crate) fn first_line_as_word(text: &[u8; 32]) -> u64 {
    let word = u64::from_le_bytes(text.as_chunks().0[0]);
    // Of the bytes in such a line, only the newline has neither of these two bits.
    let newlines = !(word | word << 1) & 0x4040_4040_4040_4040;
    word & (newlines ^ newlines.wrapping_sub(1))
}

/// Key-values of our own, which every trace defines under these ids and names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// On a leave: the call goes on. On an enter: this is the rest of the call last left so.
    Continued = 1,
    /// On a leave: the call was still open when its writer closed or died.
    Unfinished = 2,
    /// On a no-op: a stop that ended nothing. The value is its phase, or 0 if unknown.
    Unmatched = 3,
}

impl Mark {
    /// Every mark.
    pub const ALL: [Mark; 3] = [Mark::Continued, Mark::Unfinished, Mark::Unmatched];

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
        key_value(Tag::new(self as u32), Data::Int(value.into()), out);
    }
}

/// The content of a value on a call.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Data<'a> {
    /// OTF type 7.
    Int(i64),
    /// OTF type a.
    Float(f64),
    /// OTF type b, with a NUL added so that it is never empty.
    Text(&'a [u8]),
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
pub fn time(tick: u64, lane: Tag, out: &mut impl Out) {
    TimeFormat::default().put(tick, lane, out);
}

/// Writes times that never decrease. It remembers their width, so that where the next record goes
/// does not have to wait for the clock.
#[derive(Debug, Default)]
pub struct TimeFormat {
    /// Times below this have `digits` digits, and multiplying by `scale` drops their leading zeros.
    limit: u64,
    digits: usize,
    scale: u64,
}

impl TimeFormat {
    /// Whether a later time has no more digits than the last.
    #[inline(always)]
    pub fn is_as_wide(&self, tick: u64) -> bool {
        tick < self.limit
    }

    /// Sets the time, and restates the lane.
    #[inline(always)]
    pub fn put(&mut self, tick: u64, lane: Tag, out: &mut impl Out) {
        if !self.is_as_wide(tick) {
            let zeros = (tick | 1).leading_zeros() / 4;
            (self.digits, self.scale, self.limit) = (16 - zeros as usize, 1 << (4 * zeros), u64::MAX >> (4 * zeros));
        }
        out.put(hex16(tick.wrapping_mul(self.scale)), self.digits);
        out.put(((lane.0 | u64::from(b'*')) << 8 | u64::from(b'\n')).to_le_bytes(), lane.line_len() + 1);
    }
}

/// Writes the time and the lane where they change. Times must not decrease.
#[derive(Debug, Default)]
pub struct Position(pub Option<(u64, Tag)>);

impl Position {
    pub fn move_to(&mut self, tick: u64, lane: Tag, out: &mut impl Out) {
        match self.0.replace((tick, lane)) {
            Some(position) if position == (tick, lane) => {}
            Some((last, _)) if last == tick => switch_lane(lane, out),
            _ => time(tick, lane, out),
        }
    }
}

/// Sets the lane.
#[inline(always)]
pub fn switch_lane(lane: Tag, out: &mut impl Out) {
    lane.put_line(b'*', out);
}

/// Starts a call.
#[inline(always)]
pub fn enter(phase: Tag, out: &mut impl Out) {
    phase.put_line(b'E', out);
}

/// Ends the innermost call.
#[inline(always)]
pub fn leave(phase: Tag, out: &mut impl Out) {
    phase.put_line(b'L', out);
}

/// Ends the innermost call, which its program never stopped.
pub fn leave_unfinished(phase: Tag, out: &mut impl Out) {
    Mark::Unfinished.put(1, out);
    leave(phase, out);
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
            Mark::Unfinished.put(1, &mut text);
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
    Mark::Unmatched.put(phase, out);
    out.put_str(b"N\n");
}

/// Samples a counter.
#[inline(always)]
pub fn sample(counter: Tag, value: f64, out: &mut impl Out) {
    out.put_str(b"CN");
    counter.put_without_newline(b'T', out);
    out.put_str(b"V");
    hex(value.to_bits(), out);
    out.put_str(b"\n");
}

/// Sets a value on the next record.
#[inline(always)]
pub fn key_value(key: Tag, data: Data<'_>, out: &mut impl Out) {
    key.put_without_newline(b'K', out);
    match data {
        Data::Int(int) => {
            out.put_str(b"Y7V");
            hex(int as u64, out);
        }
        Data::Float(float) => {
            out.put_str(b"YaV");
            out.put(hex16(float.to_bits()), 16);
        }
        Data::Text(text) if text.len() < 8 => {
            out.put_str(b"YbV");
            put_last_bytes(text, out);
            out.put([b'L', b'1' + text.len() as u8], 2);
        }
        Data::Text(text) => put_long_text(key, text, out),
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
fn put_long_text(key: Tag, mut text: &[u8], out: &mut impl Out) {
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
        key.put_without_newline(b'K', out);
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
    fn numbers_and_tags_match_the_standard_formatter() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let number = random.u64(..).checked_shr(random.u32(0..=64)).unwrap_or(0);
            assert_eq!(text(|out| hex(number, out)), format!("{number:x}"));
            let id = number as u32 & Tag::MAX_ID;
            assert_eq!(text(|out| enter(Tag::new(id), out)), format!("E{id:x}\n"));
            assert_eq!(Tag::new(id).id(), id);
        }
    }

    #[test]
    fn text_ends_in_a_nul_and_splits_after_100_bytes() {
        let encoded = |bytes: &[u8]| text(|out| key_value(Tag::new(12), Data::Text(bytes), out));
        assert_eq!(encoded(b""), "KcYbV00L1\n");
        assert_eq!(encoded(b"abcdef"), "KcYbV61626364656600L7\n");
        assert_eq!(encoded(&[0x11; 100]), format!("KcYbV{}L65\nKcYbV00L1\n", "11".repeat(100)));
    }
}
