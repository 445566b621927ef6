//! A side file: the events that a stream has not yet appended to its events file.
//!
//! The writer maps it, so what it stores there survives the process. Numbers are little-endian.
//!
//! ```text
//! offset  size
//!      0     8  "PPAMLSID"
//!      8     4  format version
//!     12     4  content: 1 OTF text, 2 a batch of finished calls, 3 a board of chains
//!     16     8  the trace's id
//!     24     8  base: the events-file offset that the data continues from
//!     32     8  end: base plus the length of the published data
//!     40     8  events lost by the writer (in its first stream only)
//!     48     4  1 while the trace stands; zeroed, with the next field, to tell the writer that it is replaced
//!     52     4  the causes of those lost events, a bit for each
//!     56     8  the length of the log
//!     64     …  data
//! ```
//!
//! The stream is always the events file up to `base`, then the data.
//!
//! In a trace with a budget, a stream of text has a log at `LOG_AT` in its data: the changes to its figures. Once it is
//! folded, its figures file and then the log take the place of the events file up to `base`.

use crate::journal::FORMAT;

pub const MAGIC: [u8; 8] = *b"PPAMLSID";
pub const BASE_AT: usize = 24;
pub const END_AT: usize = 32;
pub const LOST_AT: usize = 40;
pub const CURRENT_AT: usize = 48;
/// Where the causes of losses stand within the word at [`CURRENT_AT`].
pub const CAUSES_SHIFT: u32 = 32;
pub const LOG_LEN_AT: usize = 56;
pub const HEADER_LEN: usize = 64;

/// With a budget, a side file has at most 2 MiB.
pub const BUDGETED_LEN: usize = (2 << 20) - HEADER_LEN;
pub const LOG_AT: usize = 1536 << 10;

/// No writer makes a larger one, so a reader allocates no more than this.
pub const MAX_DATA_LEN: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Text = 1,
    Batch = 2,
    Board = 3,
}

impl Content {
    /// `None` unless this is the header of a stream's side file in that trace.
    pub fn of_header(header: &[u8; BASE_AT], trace_id: u64) -> Option<Self> {
        [Self::Text, Self::Batch].into_iter().find(|content| content.header(trace_id, 0).starts_with(header))
    }

    /// The start of a new file, which has no data yet.
    pub fn header(self, trace_id: u64, base: u64) -> Vec<u8> {
        let words = [trace_id, base, base, 0, 1].map(u64::to_le_bytes);
        [&MAGIC[..], &FORMAT.to_le_bytes(), &(self as u32).to_le_bytes(), words.as_flattened()].concat()
    }
}
