//! Collects calls that are recorded after the fact, until they can be sorted into a stream.

use std::ptr::NonNull;

use ppamltracer_engine::folds::{Allowance, CallFolder};
use ppamltracer_format::batch::{Entry, FIXED_LEN};
use ppamltracer_format::encode::{self, Out};
use ppamltracer_format::journal::TimeSource;
use ppamltracer_format::name_table::NameTable;

use super::writer::Writer;
use crate::base::{Checked, Error, ErrorKind, FileError, FileResult, Id, MAX_TEXT_LEN, MAX_VALUES, Result, Values};
use crate::files::Side;
use crate::sync::{Biased, Patience};
use crate::sys::SyscallGuard;
use crate::time::Interval;

/// Room for any one call, and for the widest store beyond its end.
const RESERVE: usize = FIXED_LEN + MAX_VALUES * (2 * MAX_TEXT_LEN + 64) + 16;

#[derive(Clone, Copy)]
pub struct PastCall<'a> {
    pub phase: Id,
    pub lane: &'a [u8],
    pub interval: Interval,
}

/// Adding a call changes only the side file, so an event that is abandoned leaves nothing to repair.
pub struct Batch {
    stream: u32,
    side: Side,
    capacity: usize,
    /// The side file's offset of its first call. Under a budget, one file serves many batches.
    base: u64,
    /// By the names that the program gave.
    lanes: NameTable<u32>,
    /// Under a budget.
    allowance: Option<Allowance>,
    /// Once that is used up: the folder, and the position that it has reached.
    folder: Option<(Box<CallFolder>, u64)>,
    /// Those that only the folder has, since saving it has failed.
    unsaved_events: u64,
    /// Why sealing failed. It takes milliseconds, so it is not tried again until the tracer closes.
    failure: Option<Error>,
}

struct Cursor {
    data: NonNull<u8>,
    len: usize,
    capacity: usize,
}

impl Out for Cursor {
    #[inline(always)]
    fn put<const N: usize>(&mut self, bytes: [u8; N], len: usize) {
        // SAFETY: the store ends within the side's capacity.
        unsafe { self.data.add(self.len.min(self.capacity.wrapping_sub(N))).cast().write(bytes) };
        self.len += len;
    }
}

impl Batch {
    #[inline(always)]
    fn len(&self) -> usize {
        self.side.end().wrapping_sub(self.base).min(self.capacity as u64) as usize
    }

    #[inline(always)]
    fn has_room(&self) -> bool {
        self.len() + RESERVE < self.capacity
    }

    /// `None` if it is full, or lacks the lane.
    #[inline(always)]
    fn try_add(&mut self, call: PastCall<'_>, values: impl Values, (start, end): (u64, u64)) -> Option<()> {
        let (lane, data, at) = (self.lanes.get(call.lane).filter(|_| self.has_room())?, self.side.data(), self.len());
        let mut out = Cursor { data, len: at + FIXED_LEN, capacity: self.capacity };
        for value in values.checked().as_slice() {
            encode::key_value(value.key.id.0, value.data, &mut out);
        }
        let entry = Entry { start, end, lane, phase: call.phase.0, values: &[] };
        entry.put_head(out.len - at - FIXED_LEN, &mut Cursor { len: at, ..out });
        // SAFETY: the side is alive.
        unsafe { Side::publish(data, self.base.wrapping_add(out.len as u64)) };
        Some(())
    }

    fn log(&self) -> &[u8] {
        // SAFETY: the side was created with this capacity, and only this batch touches its data.
        unsafe { std::slice::from_raw_parts(self.side.data().as_ptr(), self.len()) }
    }

    /// Folds the calls into figures if the budget has no room for them, and otherwise, or if they are the last, sorts
    /// them into their events file. Returns whether it takes more.
    fn empty(&mut self, writer: &Writer, is_last: bool) -> FileResult<bool> {
        writer.with_definitions(|locked| {
            let allowance = match self.allowance {
                Some(allowance) if self.folder.is_some() || !locked.admits_batch(self.log())? => allowance,
                _ => return locked.seal_batch(self.stream, self.log()).map(|()| false),
            };
            let end = self.end();
            locked.start_folding(self.stream, self.fold(allowance), end)?;
            self.unsaved_events = 0;
            self.start_again();
            match self.folder.take_if(|_| is_last) {
                Some((folder, _)) => locked.seal_folded_batches(self.stream, *folder).map(|()| false),
                None => Ok(true),
            }
        })
    }

    /// Returns whether it takes more. Under a budget, calls that cannot be saved now, as when no descriptor is free, go on
    /// as figures in memory.
    fn make_room(&mut self, writer: &Writer) -> FileResult<bool> {
        let emptied = self.empty(writer, false);
        let Some(allowance) = self.allowance.filter(|_| emptied.is_err()) else { return emptied };
        self.fold(allowance);
        self.unsaved_events += self.events();
        self.start_again();
        Ok(true)
    }

    /// Gives the folder the calls that it has not had.
    fn fold(&mut self, allowance: Allowance) -> &mut CallFolder {
        let (mut folder, read_to) =
            self.folder.take().unwrap_or_else(|| (Box::new(CallFolder::new(allowance)), self.base));
        folder.read_batch(&self.log()[(read_to - self.base) as usize..]);
        &mut self.folder.insert((folder, self.end())).0
    }

    fn end(&self) -> u64 {
        self.base + self.len() as u64
    }

    fn start_again(&mut self) {
        self.base = self.end();
        self.side.rebase(self.base);
    }

    fn events(&self) -> u64 {
        2 * Entry::all(self.log()).count() as u64
    }

    pub fn finish(&mut self, writer: &Writer) -> FileResult<()> {
        self.empty(writer, true).map(drop)
    }

    /// The events that vanish if this batch is dropped unsealed.
    pub fn events_at_risk(&self) -> u64 {
        if self.side.volatile || self.unsaved_events > 0 { self.unsaved_events + self.events() } else { 0 }
    }
}

/// The batch that is being filled. No thread ever owns the lock. An error stays, as a stream's does.
pub struct PastCalls(Biased<Option<Result<Batch>>>);

impl PastCalls {
    pub fn new() -> Self {
        Self(Biased::new(None))
    }

    /// The usual case. `None` if it has recorded nothing.
    #[inline(always)]
    pub fn try_add(&self, writer: &Writer, call: PastCall<'_>, values: impl Values) -> Option<()> {
        let ticks = writer.timebase.try_ticks(call.interval).ok()?;
        // SAFETY: the lock has no owner.
        unsafe { self.0.try_unowned(|batch| batch.as_mut()?.as_mut().ok()?.try_add(call, values, ticks)) }
    }

    /// `lane` is what the trace calls the call's lane.
    pub fn add(
        &self,
        writer: &Writer,
        call: PastCall<'_>,
        lane: &[u8],
        values: Checked<'_>,
        is_closed: impl Fn() -> bool,
    ) -> Result<()> {
        let ticks = writer.timebase.ticks(call.interval)?;
        let failed = |error: FileError| error.during(ErrorKind::Record);
        let mut current = self.0.lock(&mut { Patience::FULL })?;
        current.mend(|_| Ok::<_, Error>(()))?;
        if is_closed() {
            return Err(Error::CLOSED);
        }
        if let Some(Ok(full)) = &mut *current
            && !full.has_room()
        {
            let emptied = full.failure.clone().map_or_else(|| full.make_room(writer).map_err(failed), Err);
            if !emptied.inspect_err(|error| full.failure = Some(error.clone()))? {
                *current = None;
            }
        }
        let batch = current.get_or_insert_with(|| {
            let _syscalls = SyscallGuard::enter();
            let files = writer.create_stream(TimeSource::Given, lane).map_err(failed)?;
            let mut lanes = NameTable::default();
            lanes.insert(call.lane, files.lane);
            Ok(Batch {
                stream: files.id,
                side: files.side,
                capacity: files.capacity,
                base: 0,
                lanes,
                allowance: files.allowance,
                folder: None,
                unsaved_events: 0,
                failure: None,
            })
        });
        let batch = batch.as_mut().map_err(|error| error.clone())?;
        if batch.lanes.get(call.lane).is_none() {
            let id = writer.with_definitions(|locked| locked.add_lane(batch.stream, lane, None)).map_err(failed)?;
            batch.lanes.insert(call.lane, id);
        }
        batch.try_add(call, values, ticks);
        Ok(())
    }

    /// For closing.
    pub fn take(&self, patience: &mut Patience) -> Result<Option<Batch>> {
        Ok(self.0.lock(patience)?.take().and_then(Result::ok))
    }

    /// # Safety
    /// As for [`Biased::release_if_abandoned`].
    pub unsafe fn release_if_abandoned(&self) {
        // SAFETY: the caller's promise is passed on.
        unsafe { self.0.release_if_abandoned() };
    }
}
