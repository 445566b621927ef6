//! A side file: the events that a stream has not yet appended to its events file.
//!
//! The writer maps it, so what it stores there survives the process. Numbers are little-endian.
//!
//! ```text
//! offset  size
//!      0     8  "PPAMLSID"
//!      8     4  format version
//!     12     4  content: 1 OTF text, 2 a batch of finished calls
//!     16     8  the trace's id
//!     24     8  base: the events-file offset that the data continues from
//!     32     8  end: base plus the length of the published data
//!     40     8  events lost by the writer (in its first stream only)
//!     48     8  limit: the writer's own, on the data's length; zeroed to tell it that its trace is replaced
//!     64     …  data
//! ```
//!
//! The stream is always the events file up to `base`, then the data; `handover` has the protocol.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::atomic::{AtomicU64, Ordering};

use super::journal::FORMAT;
use super::{files, handover};
use crate::error::{FileResult, OnFile};
use crate::sys::Mapping;

pub const HEADER_LEN: usize = 64;
pub const MAGIC: [u8; 8] = *b"PPAMLSID";
const BASE_AT: usize = 24;
const END_AT: usize = 32;
const LOST_AT: usize = 40;
const LIMIT_AT: usize = 48;

/// No writer makes a larger one, so a reader allocates no more than this.
const MAX_DATA_LEN: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    Text = 1,
    Batch = 2,
}

fn identity(content: Content, trace_id: u64) -> Vec<u8> {
    [&MAGIC[..], &FORMAT.to_le_bytes(), &(content as u32).to_le_bytes(), &trace_id.to_le_bytes()].concat()
}

/// The writer's view.
#[derive(Debug)]
pub struct Side {
    mapping: Mapping,
    /// The file could not be mapped, so this is ordinary memory.
    pub volatile: bool,
}

impl Side {
    pub fn create(path: &Path, content: Content, trace_id: u64, base: u64, capacity: usize) -> FileResult<Self> {
        let len = HEADER_LEN + capacity;
        let side = match Mapping::of_file(&files::create(path, b"")?, len) {
            Ok(mapping) => Self { mapping, volatile: false },
            Err(_) => {
                files::remove(path)?;
                Self { mapping: Mapping::anonymous(len).on("map", path)?, volatile: true }
            }
        };
        let header = [identity(content, trace_id), [base.to_le_bytes(); 2].concat()].concat();
        // SAFETY: the header is shorter than the mapping, which nothing else uses yet.
        unsafe { side.mapping.start().as_ptr().copy_from_nonoverlapping(header.as_ptr(), header.len()) };
        Ok(side)
    }

    fn word(&self, offset: usize) -> &AtomicU64 {
        // SAFETY: the offsets are aligned and inside the header, which is only accessed atomically.
        unsafe { self.mapping.start().add(offset).cast().as_ref() }
    }

    /// The start of `capacity` bytes that are valid for as long as `self`.
    pub fn data(&self) -> NonNull<u8> {
        // SAFETY: the mapping is longer than its header.
        unsafe { self.mapping.start().add(HEADER_LEN) }
    }

    /// Makes the data up to `end` visible. It takes the address from [`Side::data`], which the
    /// hot path already holds.
    ///
    /// # Safety
    /// `data` must come from a `Side` that is still alive.
    #[inline(always)]
    pub unsafe fn publish(data: NonNull<u8>, end: u64) {
        // SAFETY: as in `word`, since `data` lies `HEADER_LEN` into a live mapping.
        let word: &AtomicU64 = unsafe { data.sub(HEADER_LEN - END_AT).cast().as_ref() };
        handover::publish(word, end);
    }

    pub fn end(&self) -> u64 {
        u64::from_le(self.word(END_AT).load(Ordering::Relaxed))
    }

    /// # Safety
    /// As for [`Side::publish`].
    #[inline(always)]
    pub unsafe fn limit(data: NonNull<u8>) -> usize {
        // SAFETY: as in `publish`.
        let word: &AtomicU64 = unsafe { data.sub(HEADER_LEN - LIMIT_AT).cast().as_ref() };
        word.load(Ordering::Relaxed) as usize
    }

    pub fn set_limit(&self, limit: usize) {
        self.word(LIMIT_AT).store(limit as u64, Ordering::Relaxed);
    }

    pub fn is_superseded(&self) -> bool {
        self.word(LIMIT_AT).load(Ordering::Relaxed) == 0
    }

    /// Stops the live writer of a side file on this host, at its next event.
    pub fn supersede(path: &Path) {
        let _ = files::existing().open(path).and_then(|file| file.write_all_at(&[0; 8], LIMIT_AT as u64));
    }

    /// Says that the events file now holds everything before `base`.
    pub fn rebase(&self, base: u64) {
        handover::rebase(self.word(BASE_AT), base);
    }

    pub fn count_lost(&self, events: u64) {
        let add = |lost| Some(u64::from_le(lost).saturating_add(events).to_le());
        let _ = self.word(LOST_AT).fetch_update(Ordering::Relaxed, Ordering::Relaxed, add);
    }

    pub fn lost(&self) -> u64 {
        u64::from_le(self.word(LOST_AT).load(Ordering::Relaxed))
    }
}

/// A reader's copy.
#[derive(Debug)]
pub struct Saved {
    pub content: Content,
    pub base: u64,
    pub data: Vec<u8>,
    pub lost: u64,
}

impl Saved {
    /// Copies a side file without disturbing a live writer. `None` if it is missing or damaged.
    pub fn read(path: &Path, trace_id: u64) -> FileResult<Option<Self>> {
        match File::open(path).and_then(|file| Self::read_file(&file, trace_id)) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::UnexpectedEof) => Ok(None),
            result => result.on("read", path),
        }
    }

    fn read_file(file: &File, trace_id: u64) -> io::Result<Option<Self>> {
        let mut found = [0; BASE_AT];
        file.read_exact_at(&mut found, 0)?;
        let Some(content) = [Content::Text, Content::Batch].into_iter().find(|&c| identity(c, trace_id) == found)
        else {
            return Ok(None);
        };
        let (saved, lost) = (handover::read(file)?, read_word(file, LOST_AT)?);
        Ok(saved.map(|(base, data)| Self { content, base, data, lost }))
    }
}

fn read_word(file: &File, offset: usize) -> io::Result<u64> {
    let mut bytes = [0; 8];
    file.read_exact_at(&mut bytes, offset as u64).map(|()| u64::from_le_bytes(bytes))
}

impl handover::Source for File {
    type Error = io::Error;

    fn base(&self) -> io::Result<u64> {
        read_word(self, BASE_AT)
    }

    fn end(&self) -> io::Result<u64> {
        read_word(self, END_AT)
    }

    fn data(&self, len: u64) -> io::Result<Option<Vec<u8>>> {
        if len > MAX_DATA_LEN.min(self.metadata()?.len().saturating_sub(HEADER_LEN as u64)) {
            return Ok(None);
        }
        let mut data = vec![0; len as usize];
        self.read_exact_at(&mut data, HEADER_LEN as u64).map(|()| Some(data))
    }
}
