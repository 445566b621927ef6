//! A part of a trace: a stretch of time, some phases, or both.

use std::ops::Range;

use serde::Serialize;

use crate::name::Name;

/// The part of a trace to read. Calls are cut at the ends of the stretch. A phase's figures do not
/// depend on which other phases are chosen.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Selection {
    /// Where the stretch starts, from the trace's first time.
    pub from_ns: Option<u64>,
    /// Where it ends, likewise.
    pub to_ns: Option<u64>,
    /// The phases to keep, or none for all.
    pub phases: Vec<Name>,
}

#[derive(Debug)]
pub struct Narrowing {
    pub selection: Selection,
    pub ticks: Range<u64>,
    /// The stretch is longer than was asked, so as to have whole slices.
    pub is_widened: bool,
}

impl Narrowing {
    pub fn clip(&self, (first, last): (u64, u64)) -> Option<(u64, u64)> {
        (first < self.ticks.end && last >= self.ticks.start)
            .then(|| (first.max(self.ticks.start), last.min(self.ticks.end)))
    }
}
