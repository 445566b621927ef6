//! A side file: the events that a stream has not yet appended to its events file.
//!
//! The writer maps it, so what it stores there survives the process. Numbers are little-endian.
//!
//! ```text
//! offset  size
//!      0     8  "PPAMLSID"
//!      8     4  the layout's version, which is 1
//!     12     4  content: 4 words, 2 a batch of finished calls, 3 a board of chains; in formats 1 and 2, 1 for OTF text
//!     16     8  the trace's id
//!     24     8  base: how many bytes of data the stream has had before the data that is here
//!     32     8  end: base plus the length of the published data
//!     40     8  events lost by the writer (in its first stream only)
//!     48     4  1 while the trace stands; zeroed, with the next field, to tell the writer that it is replaced
//!     52     4  the causes of those lost events, a bit for each
//!     56     8  zero; in format 2, the length of a log of changes to the figures
//!     64     …  data
//! ```
//!
//! The stream is its events file up to the length that the first word gives, and then the words. Once it is folded, its
//! figures file says up to which position it covers the data.

const VERSION: u32 = 1;

pub const MAGIC: [u8; 8] = *b"PPAMLSID";
pub const BASE_AT: usize = 24;
pub const END_AT: usize = 32;
pub const LOST_AT: usize = 40;
pub const CURRENT_AT: usize = 48;
/// Where the causes of losses stand within the word at [`CURRENT_AT`].
pub const CAUSES_SHIFT: u32 = 32;
pub const HEADER_LEN: usize = 64;

/// Where format 2 has the length of its log, and where in the data that is.
pub const LOG_LEN_AT: usize = 56;
pub const LOG_AT: usize = 1536 << 10;

/// No writer makes a larger one, so a reader allocates no more than this.
pub const MAX_DATA_LEN: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Text = 1,
    Batch = 2,
    Board = 3,
    Words = 4,
}

impl Content {
    /// `None` unless this is the header of a stream's side file in that trace.
    pub fn of_header(header: &[u8; BASE_AT], trace_id: u64) -> Option<Self> {
        [Self::Words, Self::Batch, Self::Text]
            .into_iter()
            .find(|content| content.header(trace_id, 0).starts_with(header))
    }

    /// The start of a new file, which has no data yet.
    pub fn header(self, trace_id: u64, base: u64) -> Vec<u8> {
        let words = [trace_id, base, base, 0, 1].map(u64::to_le_bytes);
        [&MAGIC[..], &VERSION.to_le_bytes(), &(self as u32).to_le_bytes(), words.as_flattened()].concat()
    }
}
