//! A stream's text on its way to the events file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::Arc;

use crate::error::{FileResult, OnFile};
use crate::store::encode::Out;
use crate::store::side::Side;
use crate::store::{Replay, files};
use crate::sys::{self, HeldFile};
use crate::value::MAX_ENCODED_LEN;

/// A power of two, so that masking an offset keeps it in bounds.
const CAPACITY: usize = 256 << 10;
/// The last store may be 16 bytes wide.
pub const SIDE_LEN: usize = CAPACITY + 16;
/// Below this there is room for any one record, with its time and values.
const FULL: usize = CAPACITY - MAX_ENCODED_LEN - 256;

pub struct Buffer {
    data: NonNull<u8>,
    len: usize,
    /// The length of the events file.
    base: u64,
    side: Arc<Side>,
    file: EventsFile,
}

pub struct EventsFile {
    pub path: PathBuf,
    /// Its first lines, which tell it from a later file at the same path.
    pub opening: Vec<u8>,
    /// Without this, it is opened for each drain.
    pub kept_open: Option<HeldFile>,
}

impl EventsFile {
    fn with<T>(&mut self, act: impl FnOnce(&File) -> io::Result<T>) -> io::Result<T> {
        let _guest = sys::Guest::enter();
        self.kept_open.take_if(|file| !file.is_ours());
        if let Some(file) = &self.kept_open {
            return act(file);
        }
        let file = HeldFile::open(&files::existing(), &self.path)?;
        let mut found = vec![0; self.opening.len()];
        file.read_at(&mut found, 0)?;
        if found != self.opening {
            return Err(io::Error::other("the trace was replaced while it was open"));
        }
        act(&file)
    }
}

// SAFETY: `data` points into `side`, whose data only this buffer touches.
unsafe impl Send for Buffer {}

impl Buffer {
    /// # Safety
    /// `side` must have [`SIDE_LEN`] bytes of data, which nothing else accesses.
    pub unsafe fn new(side: Arc<Side>, file: EventsFile) -> Self {
        side.set_limit(FULL);
        Self { data: side.data(), len: 0, base: file.opening.len() as u64, side, file }
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        // SAFETY: the buffer keeps its side alive.
        self.len < unsafe { Side::limit(self.data) }
    }

    pub fn is_superseded(&self) -> bool {
        self.side.is_superseded()
    }

    #[inline(always)]
    pub fn draft(&mut self) -> Draft<'_> {
        Draft { data: self.data, len: self.len, buffer: self }
    }

    fn text(&self) -> &[u8] {
        // SAFETY: the range lies within the side's data, and no draft exists while `self` is borrowed.
        unsafe { std::slice::from_raw_parts(self.data.as_ptr(), self.len.min(CAPACITY)) }
    }

    /// Appends the text to the events file. A failure changes nothing.
    pub fn drain(&mut self) -> FileResult<()> {
        // SAFETY: as in `text`.
        let (base, text) = (self.base, unsafe { std::slice::from_raw_parts(self.data.as_ptr(), self.text().len()) });
        self.file.with(|file| files::write_at(file, base, text)).on("write", &self.file.path)?;
        self.base += self.len as u64;
        self.len = 0;
        self.side.rebase(self.base);
        Ok(())
    }

    /// The last drain. Returns the file's length.
    pub fn finish(&mut self) -> FileResult<u64> {
        self.drain()?;
        // A process that took us for dead may have written an ending of its own.
        let len = self.base;
        let trim = |file: &File| if file.metadata()?.len() > len { file.set_len(len) } else { Ok(()) };
        self.file.with(trim).on("write", &self.file.path).map(|()| len)
    }

    pub fn forget_unpublished(&mut self) {
        self.len = self.side.end().saturating_sub(self.base) as usize;
    }

    /// Drains, and brings `replay` up to the end of the text.
    pub fn replay(&mut self, replay: &mut Replay) -> FileResult<()> {
        self.drain()?;
        let unread = self.base - replay.len;
        let read =
            |mut file: &File| file.seek(SeekFrom::Start(replay.len)).and_then(|_| replay.read(file.take(unread)));
        self.file.with(read).on("read", &self.file.path)
    }

    /// The events that vanish if this buffer is dropped undrained.
    pub fn events_at_risk(&self) -> u64 {
        let is_event = |line: &&[u8]| matches!(line.first(), Some(b'E' | b'L' | b'N' | b'C'));
        if self.side.volatile { self.text().split(|&byte| byte == b'\n').filter(is_event).count() as u64 } else { 0 }
    }
}

/// Text that no reader sees, and no crash keeps, until it is published.
pub struct Draft<'a> {
    // Copies, which the compiler can keep in registers across the stores.
    data: NonNull<u8>,
    len: usize,
    buffer: &'a mut Buffer,
}

impl Draft<'_> {
    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.len < FULL
    }

    #[inline(always)]
    pub fn publish(self) {
        self.buffer.len = self.len;
        // SAFETY: the buffer keeps its side alive.
        unsafe { Side::publish(self.data, self.buffer.base + self.len as u64) };
    }
}

impl Out for Draft<'_> {
    #[inline(always)]
    fn put<const N: usize>(&mut self, bytes: [u8; N], len: usize) {
        const { assert!(CAPACITY + N <= SIDE_LEN) };
        // SAFETY: the masked offset plus `N` is within the side's `SIDE_LEN` bytes.
        unsafe { self.data.add(self.len & (CAPACITY - 1)).cast().write(bytes) };
        self.len += len;
    }
}
