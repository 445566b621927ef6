//! Collects calls that are recorded after the fact. `store::batch` has the format.

use std::collections::HashMap;
use std::ptr::NonNull;

use super::member::Member;
use super::recorder::{Recorder, Role, lock};
use super::spin::Patience;
use crate::clock::Interval;
use crate::error::{Error, ErrorKind, FileError, FileResult, Result};
use crate::store::batch::{Entry, FIXED_LEN};
use crate::store::encode::{Out, Tag};
use crate::store::side::{Content, Side};
use crate::value::{MAX_ENCODED_LEN, Values};

/// Bounds the memory, and the time that sorting a batch takes.
const CAPACITY: usize = 4 << 20;
/// Below this there is room for any one call, and for the widest store beyond its end.
const FULL: usize = CAPACITY - FIXED_LEN - MAX_ENCODED_LEN - 16;

#[derive(Clone, Copy)]
pub struct Finished<'a, V> {
    pub phase: Tag,
    pub lane: &'a [u8],
    pub interval: Interval,
    pub values: V,
}

/// Adding a call changes only the side file, so an event that is abandoned leaves nothing to repair.
pub struct Batch {
    stream: u32,
    side: Side,
    /// By the names that the program gave.
    lanes: HashMap<Vec<u8>, u32>,
    /// Why sealing failed. It takes milliseconds, so it is not tried again until the tracer closes.
    failure: Option<Error>,
}

struct Cursor {
    data: NonNull<u8>,
    len: usize,
}

impl Out for Cursor {
    #[inline(always)]
    fn put<const N: usize>(&mut self, bytes: [u8; N], len: usize) {
        // SAFETY: the store ends within the side's `CAPACITY` bytes.
        unsafe { self.data.add(self.len.min(CAPACITY - N)).cast().write(bytes) };
        self.len += len;
    }
}

impl Batch {
    fn has_room(&self) -> bool {
        self.side.end() < FULL as u64
    }

    /// `None` if it is full, or lacks the lane.
    #[inline(always)]
    fn try_add(&mut self, call: Finished<'_, impl Values>, (start, end): (u64, u64)) -> Option<()> {
        let (&lane, data, at) =
            (self.lanes.get(call.lane).filter(|_| self.has_room())?, self.side.data(), self.side.end() as usize);
        let mut values = Cursor { data, len: at + FIXED_LEN };
        call.values.put(&mut values);
        let entry = Entry { start, end, lane, phase: call.phase.id(), values: &[] };
        entry.put_head(values.len - at - FIXED_LEN, &mut Cursor { data, len: at });
        // SAFETY: the side is alive.
        unsafe { Side::publish(data, values.len as u64) };
        Some(())
    }

    fn log(&self) -> &[u8] {
        // SAFETY: the side was created with this capacity, and only this batch touches its data.
        unsafe { std::slice::from_raw_parts(self.side.data().as_ptr(), CAPACITY.min(self.side.end() as usize)) }
    }

    /// Sorts the calls into their events file.
    pub fn seal(&mut self, member: &Member) -> FileResult<()> {
        member.with_ledger(|ledger| ledger.seal_batch(self.stream, self.log()))
    }

    /// The events that vanish if this batch is dropped unsealed.
    pub fn events_at_risk(&self) -> u64 {
        if self.side.volatile { 2 * Entry::all(self.log()).count() as u64 } else { 0 }
    }
}

impl Recorder {
    /// The usual case. `None` if it has recorded nothing.
    #[inline(always)]
    pub fn try_record(&self, call: Finished<'_, impl Values>) -> Option<()> {
        let ticks = self.member.timebase.try_ticks(call.interval).ok().filter(|_| !self.is_closed())?;
        // SAFETY: no thread ever owns the batch.
        unsafe { self.batch.try_unowned(|batch| batch.as_mut()?.as_mut().ok()?.try_add(call, ticks)) }
    }

    pub fn record(&self, call: Finished<'_, impl Values>) -> Result<()> {
        let (ticks, lane) = (self.member.timebase.ticks(call.interval)?, self.lane_name(Role::Task, Some(call.lane)));
        let failed = |error: FileError| error.during(ErrorKind::Record);
        let mut current = lock(&self.batch, &mut { Patience::FULL })?;
        current.mend(|_| Ok::<_, Error>(()))?;
        if self.is_closed() {
            return Err(Error::CLOSED);
        }
        if let Some(Ok(full)) = &mut *current
            && !full.has_room()
        {
            if full.failure.is_none() {
                full.failure = full.seal(&self.member).err().map(failed);
            }
            full.failure.clone().map_or(Ok(()), Err)?;
            *current = None;
        }
        let batch = current.get_or_insert_with(|| {
            let _guest = crate::sys::Guest::enter();
            let files = self.member.create_stream(Content::Batch, CAPACITY, &lane).map_err(failed)?;
            let lanes = HashMap::from([(call.lane.to_vec(), files.lane)]);
            Ok(Batch { stream: files.id, side: files.side, lanes, failure: None })
        });
        let batch = batch.as_mut().map_err(|error| error.clone())?;
        if !batch.lanes.contains_key(call.lane) {
            let id = self.member.with_ledger(|ledger| ledger.add_lane(batch.stream, &lane, None)).map_err(failed)?;
            batch.lanes.insert(call.lane.to_vec(), id);
        }
        batch.try_add(call, ticks);
        Ok(())
    }
}
