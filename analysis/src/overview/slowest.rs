//! Each phase's slowest calls, with their values.

use std::cmp::Reverse;

use serde::Serialize;

use super::block::Note;
use super::lanes::LaneKey;
use crate::name::Name;

const KEPT: usize = 5;

#[derive(Clone, Debug, Serialize)]
pub struct SlowCall {
    pub start: u64,
    pub end: u64,
    pub lane: Name,
    /// A call that another has crossed is drawn in pieces. This is the start of its last.
    pub piece_start: u64,
    /// Where the timeline has that, counted through the lanes.
    pub row: Option<usize>,
    pub note: Note,
    #[serde(skip)]
    pub place: (LaneKey, usize),
}

/// The slowest first, and of equal ones the earliest.
#[derive(Clone, Debug, Default, Serialize)]
pub struct SlowCalls(pub Vec<SlowCall>);

impl SlowCalls {
    #[inline(always)]
    pub fn wants(&self, ticks: u64) -> bool {
        self.0.get(KEPT - 1).is_none_or(|last| ticks > last.end - last.start)
    }

    #[inline(never)]
    pub fn add(&mut self, calls: impl IntoIterator<Item = SlowCall>) {
        self.0.extend(calls);
        self.0.sort_by_key(|call| (Reverse(call.end - call.start), call.start, call.place));
        self.0.truncate(KEPT);
    }
}
