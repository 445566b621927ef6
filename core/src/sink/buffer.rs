//! A stream's latest words, in its side file.

use std::ptr::NonNull;
use std::sync::Arc;

use ppamltracer_format::encode::Out;
use ppamltracer_format::words;

use crate::base::{MAX_TEXT_LEN, MAX_VALUES};
use crate::files::Side;

/// So many bytes of words are drained at a time. They and their text then stay in the processor's cache.
pub const DRAIN_LEN: usize = 128 << 10;
/// Room for any one record, with its move and its values.
const RESERVE: usize = MAX_VALUES * (MAX_TEXT_LEN + 8) + 256;
/// Without a budget.
pub const SIDE_LEN: usize = DRAIN_LEN + RESERVE;
const PAGE_LEN: usize = 4096;

/// Its *positions* count all the bytes of words that the stream has ever had.
#[repr(C)]
pub struct Buffer {
    end: u64,
    full_at: u64,
    /// Where position 0 would be in memory.
    origin: *mut u8,
    data: NonNull<u8>,
    /// The position of its first word.
    base: u64,
    capacity: usize,
    /// How much of that has been in use.
    touched: usize,
    side: Arc<Side>,
}

// SAFETY: the pointers lead into `side`, whose data only this buffer touches.
unsafe impl Send for Buffer {}

impl Buffer {
    /// # Safety
    /// `side` must have `capacity` bytes of data, at least [`SIDE_LEN`], which nothing else accesses.
    pub unsafe fn new(side: Arc<Side>, capacity: usize) -> Self {
        let data = side.data();
        Self { end: 0, full_at: 0, origin: data.as_ptr(), data, base: 0, capacity, touched: PAGE_LEN, side }
    }

    /// Drops its words, which must be safe elsewhere. The next go on from this tick, lane and length of the events file.
    pub fn start_again(&mut self, tick: u64, lane: u32, file_len: u64) {
        self.base = self.end;
        self.side.rebase(self.base);
        self.origin = self.data.as_ptr().wrapping_sub(self.base as usize);
        self.full_at = self.base + self.touched.min(DRAIN_LEN) as u64;
        let mut out = Draft { origin: self.origin, end: self.end, buffer: self };
        words::opening(tick, lane, file_len, &mut out);
        out.publish();
    }

    /// Takes more words, up to a drain's worth. `false` if its side has no room for any.
    pub fn extend(&mut self) -> bool {
        let len = self.words().len();
        let wanted = if len < DRAIN_LEN { (2 * len).min(DRAIN_LEN) } else { len + DRAIN_LEN };
        let limit = wanted.min(self.capacity - RESERVE);
        // The pages' first faults then fall in a pause, and not in the user's calls.
        for at in (len.max(self.touched)..limit).step_by(PAGE_LEN) {
            // SAFETY: the byte lies within the side's data, and beyond the words.
            unsafe { self.data.add(at).write_volatile(0) };
        }
        self.touched = self.touched.max(limit);
        self.full_at = self.base + limit as u64;
        self.has_room()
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

    pub fn is_volatile(&self) -> bool {
        self.side.volatile
    }

    /// `None` if it is full, or the trace has been replaced.
    ///
    /// # Safety
    /// The draft may get one record, with its move and checked values, and no more.
    #[inline(always)]
    pub unsafe fn try_draft(&mut self) -> Option<Draft<'_>> {
        (self.has_room() && !self.is_superseded()).then_some(Draft { origin: self.origin, end: self.end, buffer: self })
    }

    /// Makes the drafts that have been kept count.
    pub fn publish(&mut self) {
        // SAFETY: the buffer keeps its side alive.
        unsafe { Side::publish(self.data, self.end) };
    }

    pub fn drop_unpublished(&mut self) {
        self.end = self.side.end().clamp(self.base, self.base + self.capacity as u64);
    }

    /// The position after its last word.
    pub fn end(&self) -> u64 {
        self.end
    }

    pub fn words(&self) -> &[u8] {
        // SAFETY: the range lies within the side's data.
        unsafe { std::slice::from_raw_parts(self.data.as_ptr(), (self.end - self.base) as usize) }
    }
}

/// Words that no reader sees, and no crash keeps, until they are published.
pub struct Draft<'a> {
    // Copies, which the compiler can keep in registers across the stores.
    origin: *mut u8,
    end: u64,
    buffer: &'a mut Buffer,
}

impl Draft<'_> {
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
