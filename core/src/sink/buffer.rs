//! A stream's text on its way to the events file.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::Arc;

use ppamltracer_format::decode;
use ppamltracer_format::encode::Out;
use ppamltracer_format::replay::Replay;

use crate::base::{FileResult, MAX_TEXT_LEN, MAX_VALUES, OnFile};
use crate::files::Side;
use crate::files::io::{check_opening, existing, write_at};
use crate::sys::{HeldFile, SyscallGuard};

pub const SIDE_LEN: usize = 256 << 10;
/// The most that the values of one record take.
pub const MAX_VALUES_LEN: usize = MAX_VALUES * (2 * MAX_TEXT_LEN + 64);
/// Below this there is room for any one record, with its time, its values and the widest store beyond its end.
const FULL: u64 = (SIDE_LEN - MAX_VALUES_LEN - 256) as u64;

/// Its offsets are those that the text will have in the events file.
#[repr(C)]
pub struct Buffer {
    end: u64,
    full_at: u64,
    /// Where offset 0 would be in memory.
    origin: *mut u8,
    data: NonNull<u8>,
    /// The length of the events file.
    base: u64,
    side: Arc<Side>,
    file: Box<EventsFile>,
}

pub struct EventsFile {
    pub path: PathBuf,
    /// Its first lines, which tell it from a later file at the same path.
    pub opening: Vec<u8>,
    /// Without this, it is opened for each drain.
    pub kept_open: Option<HeldFile>,
}

impl EventsFile {
    fn with<T>(&mut self, action: &'static str, act: impl FnOnce(&File) -> io::Result<T>) -> FileResult<T> {
        let _syscalls = SyscallGuard::enter();
        self.kept_open.take_if(|file| !file.is_ours());
        match &self.kept_open {
            Some(file) => act(file),
            None => HeldFile::open(&existing(), &self.path)
                .and_then(|file| check_opening(&file, &self.opening).and_then(|()| act(&file))),
        }
        .on(action, &self.path)
    }
}

// SAFETY: the pointers lead into `side`, whose data only this buffer touches.
unsafe impl Send for Buffer {}

impl Buffer {
    /// # Safety
    /// `side` must have [`SIDE_LEN`] bytes of data, which nothing else accesses.
    pub unsafe fn new(side: Arc<Side>, file: EventsFile) -> Self {
        let (data, len) = (side.data(), file.opening.len() as u64);
        let mut buffer = Self { end: 0, full_at: 0, origin: data.as_ptr(), data, base: 0, side, file: Box::new(file) };
        buffer.start_at(len);
        buffer
    }

    fn start_at(&mut self, base: u64) {
        (self.base, self.end, self.full_at) = (base, base, base + FULL);
        self.origin = self.data.as_ptr().wrapping_sub(base as usize);
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.end < self.full_at
    }

    /// Whether the trace has been replaced.
    #[inline(always)]
    pub fn is_superseded(&self) -> bool {
        // SAFETY: the buffer keeps its side alive.
        unsafe { Side::is_superseded_at(self.data) }
    }

    /// `None` if it is full.
    ///
    /// # Safety
    /// The draft may get one record, with its time, its lane and checked values, and no more.
    #[inline(always)]
    pub unsafe fn try_draft(&mut self) -> Option<Draft<'_>> {
        self.has_room().then_some(Draft { origin: self.origin, end: self.end, buffer: self })
    }

    /// Makes the drafts that have been kept count.
    pub fn publish(&mut self) {
        // SAFETY: the buffer keeps its side alive.
        unsafe { Side::publish(self.data, self.end) };
    }

    /// Its lifetime is the caller's to keep short of the next draft.
    fn text<'a>(&self) -> &'a [u8] {
        // SAFETY: the range lies within the side's data.
        unsafe { std::slice::from_raw_parts(self.data.as_ptr(), (self.end - self.base) as usize) }
    }

    /// Appends the text to the events file. A failure changes nothing.
    pub fn drain(&mut self) -> FileResult<()> {
        self.publish();
        let (base, text) = (self.base, self.text());
        self.file.with("write", |file| write_at(file, base, text))?;
        self.start_at(self.end);
        self.side.rebase(self.base);
        Ok(())
    }

    /// The last drain. Returns the file's length.
    pub fn finish(&mut self, ending: &[u8]) -> FileResult<u64> {
        self.drain()?;
        let (base, len) = (self.base, self.base + ending.len() as u64);
        self.file.with("write", |file| {
            write_at(file, base, ending)?;
            // A process that took us for dead may have written an ending of its own.
            if file.metadata()?.len() > len { file.set_len(len).map(|()| len) } else { Ok(len) }
        })
    }

    /// Drops what is unpublished, drains, and brings `replay` up to the end of the text.
    pub fn replay(&mut self, replay: &mut Replay) -> FileResult<()> {
        self.end = self.side.end().clamp(self.base, self.base + SIDE_LEN as u64);
        self.drain()?;
        let unread = self.base - replay.len;
        self.file.with("read", |mut file| {
            file.seek(SeekFrom::Start(replay.len)).and_then(|_| replay.read(file.take(unread)))
        })
    }

    /// The events that vanish if this buffer is dropped undrained.
    pub fn events_at_risk(&self) -> u64 {
        if self.side.volatile { decode::count_events(self.text()) as u64 } else { 0 }
    }
}

/// Text that no reader sees, and no crash keeps, until it is published.
pub struct Draft<'a> {
    // Copies, which the compiler can keep in registers across the stores.
    origin: *mut u8,
    end: u64,
    buffer: &'a mut Buffer,
}

impl Draft<'_> {
    #[inline(always)]
    pub fn is_superseded(&self) -> bool {
        self.buffer.is_superseded()
    }

    pub fn keep(self) {
        self.buffer.end = self.end;
    }

    #[inline(always)]
    pub fn publish(self) {
        self.buffer.end = self.end;
        // SAFETY: the buffer keeps its side alive.
        unsafe { Side::publish(self.buffer.data, self.end) };
    }
}

impl Out for Draft<'_> {
    #[inline(always)]
    fn put<const N: usize>(&mut self, bytes: [u8; N], len: usize) {
        // SAFETY: the draft began below `FULL`, and gets only one record.
        unsafe { self.origin.wrapping_add(self.end as usize).cast::<[u8; N]>().write(bytes) };
        self.end = self.end.wrapping_add(len as u64);
    }
}
