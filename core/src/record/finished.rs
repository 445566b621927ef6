//! Collects calls that are recorded after the fact. `store::batch` has the format.

use std::collections::HashMap;

use super::member::Member;
use crate::error::{Error, FileResult};
use crate::store::batch::Entry;
use crate::store::side::{Content, Side};

/// Bounds the memory, and the time that sorting a batch takes.
const CAPACITY: usize = 4 << 20;

pub struct Batch {
    stream: u32,
    side: Side,
    len: usize,
    lanes: HashMap<Vec<u8>, u32>,
    /// Why sealing failed. It takes milliseconds, so it is not tried again until the tracer closes.
    pub failure: Option<Error>,
}

impl Batch {
    pub fn new(member: &Member, first_lane: &[u8]) -> FileResult<Self> {
        let _guest = crate::sys::Guest::enter();
        let files = member.create_stream(Content::Batch, CAPACITY, first_lane)?;
        let lanes = HashMap::from([(first_lane.to_vec(), files.lane)]);
        Ok(Self { stream: files.id, side: files.side, len: 0, lanes, failure: None })
    }

    pub fn has_room(&self, values: &[u8]) -> bool {
        self.len + Entry::encoded_len(values) <= CAPACITY
    }

    pub fn lane(&mut self, member: &Member, name: &[u8]) -> FileResult<u32> {
        if let Some(&lane) = self.lanes.get(name) {
            return Ok(lane);
        }
        let lane = member.with_ledger(|ledger| ledger.add_lane(self.stream, name, None))?;
        self.lanes.insert(name.to_vec(), lane);
        Ok(lane)
    }

    fn data(&mut self) -> &mut [u8] {
        // SAFETY: the side was created with this capacity, and only this batch touches its data.
        unsafe { std::slice::from_raw_parts_mut(self.side.data().as_ptr(), CAPACITY) }
    }

    pub fn add(&mut self, call: Entry<'_>) {
        let (bytes, start) = (call.encode(), self.len);
        self.data()[start..][..bytes.len()].copy_from_slice(&bytes);
        self.len += bytes.len();
        // SAFETY: the side is alive.
        unsafe { Side::publish(self.side.data(), self.len as u64) };
    }

    /// Sorts the calls into their events file.
    pub fn seal(&mut self, member: &Member) -> FileResult<()> {
        let (stream, len) = (self.stream, self.len);
        member.with_ledger(|ledger| ledger.seal_batch(stream, &self.data()[..len]))
    }

    /// The events that vanish if this batch is dropped unsealed.
    pub fn events_at_risk(&mut self) -> u64 {
        let len = if self.side.volatile { self.len } else { 0 };
        2 * Entry::all(&self.data()[..len]).count() as u64
    }
}
