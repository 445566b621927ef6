//! A stream's text on its way to the events file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::Arc;

use ppamltracer_format::decode;
use ppamltracer_format::encode::{self, Out};
use ppamltracer_format::replay::Replay;
use ppamltracer_format::side::LOG_AT;

use super::budget::Budget;
use crate::base::{FileResult, MAX_TEXT_LEN, MAX_VALUES, OnFile};
use crate::files::Side;
use crate::files::io::{check_opening, existing, write_at};
use crate::sys::{HeldFile, SyscallGuard};

/// Without a budget.
pub const SIDE_LEN: usize = 256 << 10;
/// The most that the values of one record take.
pub const MAX_VALUES_LEN: usize = MAX_VALUES * (2 * MAX_TEXT_LEN + 64);
/// Room for any one record, with its time, its values and the widest store beyond its end.
const RESERVE: u64 = MAX_VALUES_LEN as u64 + 256;
const PAGE_LEN: u64 = 4096;

/// The text in a side file. Its offsets are those that the text will have in the events file.
#[repr(C)]
pub struct Buffer {
    end: u64,
    full_at: u64,
    /// Where offset 0 would be in memory.
    origin: *mut u8,
    data: NonNull<u8>,
    /// Where its text starts.
    base: u64,
    side: Arc<Side>,
    rest: Box<DrainState>,
}

/// What only a drain needs.
struct DrainState {
    file: EventsFile,
    budget: Option<Budget>,
    capacity: u64,
    /// How much of that is in use. It grows by [`Buffer::grow`].
    touched: u64,
    /// The text as far as the last repair has read it.
    replay: Replay,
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
    /// `side` must have [`SIDE_LEN`] bytes of data, or with a budget `BUDGETED_LEN`, which nothing else accesses.
    pub unsafe fn new(side: Arc<Side>, file: EventsFile, budget: Option<Budget>) -> Self {
        let (data, len) = (side.data(), file.opening.len() as u64);
        let capacity = if budget.is_some() { LOG_AT } else { SIDE_LEN } as u64;
        let rest = Box::new(DrainState { file, budget, capacity, touched: PAGE_LEN, replay: Replay::default() });
        let mut buffer = Self { end: 0, full_at: 0, origin: data.as_ptr(), data, base: 0, side, rest };
        buffer.start_at(len);
        buffer
    }

    fn start_at(&mut self, base: u64) {
        (self.base, self.end, self.full_at) = (base, base, base + self.rest.touched);
        self.origin = self.data.as_ptr().wrapping_sub(base as usize);
    }

    /// Takes more pages into use, if it has any. Their first faults then fall in a pause, and not in the user's calls.
    pub fn grow(&mut self) -> bool {
        let len = self.end - self.base;
        self.rest.touched = (2 * len).min(self.rest.capacity - RESERVE).max(self.rest.touched);
        for at in (len..self.rest.touched).step_by(PAGE_LEN as usize) {
            // SAFETY: the byte lies within the side's data, and beyond the text.
            unsafe { self.data.add(at as usize).write_volatile(0) };
        }
        self.full_at = self.base + self.rest.touched;
        self.has_room()
    }

    #[inline(always)]
    pub fn has_room(&self) -> bool {
        self.end < self.full_at
    }

    pub fn keeps_file_open(&self) -> bool {
        self.rest.file.kept_open.is_some()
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
    pub(super) fn text<'a>(&self) -> &'a [u8] {
        // SAFETY: the range lies within the side's data.
        unsafe { std::slice::from_raw_parts(self.data.as_ptr(), (self.end - self.base) as usize) }
    }

    /// Appends the text to the events file, or folds it. After a failure it can be tried again.
    pub fn drain(&mut self) -> FileResult<()> {
        self.drain_as(false)
    }

    fn drain_as(&mut self, is_last: bool) -> FileResult<()> {
        let _syscalls = SyscallGuard::enter();
        self.publish();
        let (base, text, DrainState { file, budget, .. }) = (self.base, self.text(), &mut *self.rest);
        if budget.as_mut().map_or(Ok(true), |budget| budget.admits(base, self.end, is_last))? {
            file.with("write", |file| write_at(file, base, text))?;
            budget.iter_mut().for_each(|budget| budget.follow(text));
        } else if let Some(budget) = budget {
            // SAFETY: the side is ours, and the text lies before its log.
            unsafe { budget.fold(base, text, &self.side) }?;
        }
        self.start_at(self.end);
        self.side.rebase(self.base);
        Ok(())
    }

    /// The last drain. It ends the `open` calls at `tick`, and returns the file's length.
    pub fn finish(&mut self, tick: u64, first_lane: u32, open: impl Iterator<Item = (u32, u32)>) -> FileResult<u64> {
        self.drain_as(true)?;
        let DrainState { file, budget, .. } = &mut *self.rest;
        let mut end_at = |offset: u64, text: &[u8]| {
            file.with("write", |file| {
                let len = write_at(file, offset, text).map(|()| offset + text.len() as u64)?;
                // A process that took us for dead may have written an ending of its own.
                if file.metadata()?.len() > len { file.set_len(len).map(|()| len) } else { Ok(len) }
            })
        };
        match budget.take_if(|budget| budget.is_folding()) {
            Some(budget) => budget.finish(tick, first_lane, end_at),
            None => end_at(self.base, &encode::ending(tick, first_lane, open, true)),
        }
    }

    /// Drops what is unpublished, and drains. Returns the phases that the text leaves open on each lane.
    pub fn replay(&mut self) -> FileResult<BTreeMap<u32, Vec<u32>>> {
        self.end = self.side.end().clamp(self.base, self.base + self.rest.capacity);
        self.drain()?;
        let DrainState { file, budget, replay, .. } = &mut *self.rest;
        if let Some(budget) = budget {
            return Ok(budget.open_calls());
        }
        let unread = self.base - replay.len;
        let read =
            |mut file: &File| file.seek(SeekFrom::Start(replay.len)).and_then(|_| replay.read(file.take(unread)));
        file.with("read", read).map(|()| replay.open.clone())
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
        // SAFETY: the draft began with `RESERVE` bytes to spare, and gets only one record.
        unsafe { self.origin.wrapping_add(self.end as usize).cast::<[u8; N]>().write(bytes) };
        self.end = self.end.wrapping_add(len as u64);
    }
}
