//! A file is a row of chunks of one size, and no record crosses from one into the next.
//!
//! | Bytes | Hold |
//! |---|---|
//! | 2 | 3, and the byte order |
//! | 8, 8 | The numbers of its first and its last event, counted from 1 through the file |
//! | | Records, and then 0 and padding; or in the last chunk, 2 and 1 |

use super::wire::Input;

pub const END_OF_CHUNK: u8 = 0;
pub const END_OF_FILE: u8 = 2;
pub const MARK: [u8; 2] = [3, 0x42];
const HEADER_LEN: usize = 18;

/// The records of a chunk, and how many events it says that it has.
pub fn open(chunk: &[u8]) -> Option<(Input<'_>, u64)> {
    let mut input = Input::after_mark(chunk)?;
    let (first, last) = (input.fixed(8)?, input.fixed(8)?);
    Some((input, last.wrapping_sub(first).wrapping_add(1)))
}

/// The chunk that is being filled.
pub struct ChunkWriter {
    size: usize,
    records: Vec<u8>,
    first_event: u64,
    pub events: u64,
}

impl ChunkWriter {
    pub fn new(size: usize) -> Self {
        Self { size, records: Vec::new(), first_event: 1, events: 0 }
    }

    /// Moves the chunk to `out` unless so many more bytes fit. Returns whether they will be the first of a chunk.
    pub fn make_room(&mut self, len: usize, out: &mut Vec<u8>) -> bool {
        if HEADER_LEN + self.records.len() + len + 2 > self.size {
            let end = out.len() + self.size;
            self.move_to(out);
            out.resize(end, END_OF_CHUNK);
        }
        self.records.is_empty()
    }

    pub fn extend(&mut self, records: &[u8]) {
        self.records.extend_from_slice(records);
    }

    pub fn finish(&mut self, out: &mut Vec<u8>) {
        self.move_to(out);
        out.extend([END_OF_FILE, 1]);
    }

    fn move_to(&mut self, out: &mut Vec<u8>) {
        out.extend(MARK.into_iter().chain(self.first_event.to_le_bytes()).chain(self.events.to_le_bytes()));
        out.append(&mut self.records);
        self.first_event = self.events + 1;
    }
}
