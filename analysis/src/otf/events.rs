//! Events files.

use std::io;

use super::scanner::{HEX, Scanner, value_of};
use crate::calls::Datum;
use crate::name::Name;

/// Far more than any writer puts on one record. It bounds what a damaged file can make us hold.
const MAX_VALUE_BYTES: usize = 1 << 20;

/// The records of a stream. Key-values come before the record that they belong to.
pub trait Events {
    fn time(&mut self, tick: u64);
    fn lane(&mut self, id: u32);
    fn value(&mut self, key: u32, datum: Datum);
    fn enter(&mut self, phase: u32) -> io::Result<()>;
    /// Phase 0 means the innermost call.
    fn leave(&mut self, phase: u32);
    fn sample(&mut self, counter: u32, bits: u64);
    fn no_op(&mut self);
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
    /// `text` is whole lines.
    pub fn parse(&mut self, text: &[u8], events: &mut impl Events) -> io::Result<()> {
        let mut at = 0;
        while let Some(&first) = text.get(at) {
            // Nearly every line is one letter or none, digits, and the newline.
            let is_time = HEX[usize::from(first)] < 16;
            let (mut end, mut number) = (at + usize::from(!is_time), 0);
            while let Some(digit) = text.get(end).map(|&byte| HEX[usize::from(byte)]).filter(|&digit| digit < 16) {
                number = number << 4 | u64::from(digit);
                end += 1;
            }
            match (first, text.get(end) == Some(&b'\n')) {
                (b'E', true) => events.enter(number as u32)?,
                (b'L', true) => events.leave(number as u32),
                (b'*', true) => events.lane(number as u32),
                (_, true) if is_time => events.time(number),
                _ => {
                    end = memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |len| at + len);
                    if self.parse_any(&text[at..end], events)?.is_none() {
                        self.bad_lines += 1;
                        if self.bad_lines == 1 {
                            self.first_bad_offset = self.offset + at as u64;
                        }
                    }
                }
            }
            at = end + 1;
        }
        self.offset += text.len() as u64;
        Ok(())
    }

    /// `None` for a line that makes no sense.
    #[inline(never)]
    fn parse_any(&mut self, line: &[u8], events: &mut impl Events) -> io::Result<Option<()>> {
        let mut line = Scanner::new(line);
        if line.is_done() || line.skip(b'#') {
            return Ok(Some(()));
        }
        if line.skip(b'*') {
            let id = line.id();
            return Ok(line.is_done().then(|| events.lane(id)));
        }
        let phase = |line: &mut Scanner<'_>| {
            let id = line.id();
            line.field("X", "SCL").map(Scanner::id);
            line.is_done().then_some(id)
        };
        Ok(match line.keyword() {
            b"" => {
                let tick = line.number();
                line.is_done().then(|| events.time(tick))
            }
            b"E" | b"ENTER" => phase(&mut line).map(|id| events.enter(id)).transpose()?,
            b"L" | b"LEAVE" => phase(&mut line).map(|id| events.leave(id)),
            b"K" | b"KEY" => self.parse_value(line, events),
            b"CNT" | b"COUNTER" => {
                let id = line.id();
                line.field("V", "VALUE").map(|field| events.sample(id, field.number()))
            }
            b"N" | b"NOOP" => line.is_done().then(|| events.no_op()),
            _ => {
                events.other();
                Some(())
            }
        })
    }

    fn parse_value(&mut self, mut line: Scanner<'_>, events: &mut impl Events) -> Option<()> {
        let key = line.id();
        let kind = line.field("Y", "TYPE")?.number();
        let digits = line.field("V", "VALUE")?.digits();
        let bits = value_of(digits);
        let datum = match kind {
            0 => Datum::Text(Name::new([bits as u8])),
            1 => Datum::Int((bits as i8).into()),
            3 => Datum::Int((bits as i16).into()),
            5 => Datum::Int((bits as i32).into()),
            7 => Datum::Int(bits as i64),
            2 | 4 | 6 | 8 => i64::try_from(bits).map_or(Datum::Float(bits as f64), Datum::Int),
            9 => Datum::Float(f32::from_bits(bits as u32).into()),
            10 => Datum::Float(f64::from_bits(bits)),
            11 => {
                let to_come = line.field("L", "LEN")?.number();
                if self.bytes.len() < MAX_VALUE_BYTES {
                    self.bytes.extend(digits.chunks(2).map(|pair| value_of(pair) as u8));
                }
                if to_come > digits.len() as u64 / 2 {
                    return Some(());
                }
                let text = Name::new(self.bytes.strip_suffix(b"\0").unwrap_or(&self.bytes));
                self.bytes.clear();
                Datum::Text(text)
            }
            _ => return None,
        };
        events.value(key, datum);
        Some(())
    }
}
