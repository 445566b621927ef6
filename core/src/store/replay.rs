//! Which calls the text of one of our streams leaves open.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};

use super::encode::parse_hex;

/// The state at the end of what has been read so far.
#[derive(Debug, Default)]
pub struct Replay {
    /// The phases open on each lane, outermost first.
    pub open: BTreeMap<u32, Vec<u32>>,
    pub last_tick: u64,
    pub len: u64,
    lane: u32,
}

impl Replay {
    /// Goes on with more whole lines.
    pub fn read(&mut self, events: impl Read) -> io::Result<()> {
        let mut events = BufReader::with_capacity(256 << 10, events);
        let mut stack = self.open.entry(self.lane).or_default();
        let (mut line, mut last_time) = (Vec::new(), Vec::new());
        while events.read_until(b'\n', &mut line)? > 0 {
            self.len += line.len() as u64;
            let id = || parse_hex(line[1..].trim_ascii_end()).unwrap_or(0) as u32;
            match line[0] {
                b'E' => stack.push(id()),
                b'L' => drop(stack.pop()),
                b'*' => {
                    self.lane = id();
                    stack = self.open.entry(self.lane).or_default();
                }
                b'0'..=b'9' | b'a'..=b'f' => std::mem::swap(&mut line, &mut last_time),
                _ => {}
            }
            line.clear();
        }
        self.last_tick = parse_hex(last_time.trim_ascii_end()).unwrap_or(self.last_tick);
        Ok(())
    }
}
