//! The time that goes into the hooks of functions that are not recorded.
//!
//! A note in the trace for each such call would cost more than the call. So a thread adds their costs up, and whenever
//! the sum reaches a quota, charges all of it to the call that is innermost then. Each phase gets its share on average.

use std::cell::Cell;

use ppamltracer_core::{Handle, monotonic_ns};

/// Quotas start small, for short programs, and grow to the largest, at which the notes cost little.
const LEAST_QUOTA_PS: i64 = 2_000_000;
const QUOTA_GROWTH_PS: i64 = 200_000;
const MOST_QUOTA_PS: i64 = 50_000_000;
/// A note that takes longer than this was held up by something else.
const MOST_NOTE_NS: u64 = 10_000;

/// One thread's sum.
pub struct LeftOut {
    quota_ps: Cell<i64>,
    /// What is left of the quota.
    left_ps: Cell<i64>,
    notes: Cell<u32>,
}

impl LeftOut {
    /// With nothing spent.
    #[allow(clippy::new_without_default)] // It is for thread-local constants.
    pub const fn new() -> Self {
        Self { quota_ps: Cell::new(LEAST_QUOTA_PS), left_ps: Cell::new(LEAST_QUOTA_PS), notes: Cell::new(0) }
    }

    /// Adds the cost of a call's hooks, and says whether it is time for [`LeftOut::note`].
    #[inline(always)]
    pub fn spend(&self, ps: u32) -> bool {
        let left_ps = self.left_ps.get().wrapping_sub(ps.into());
        self.left_ps.set(left_ps);
        left_ps < 0
    }

    /// How often it has written to the trace.
    pub fn notes(&self) -> u32 {
        self.notes.get()
    }

    /// Puts the sum in the trace. `meanwhile` may make calls that are left out, as to measure their cost.
    #[cold]
    pub fn note(&self, tracer: Handle, task: Option<u64>, meanwhile: impl FnOnce()) {
        let since_ns = monotonic_ns();
        let spent_ps = self.quota_ps.get().saturating_sub(self.left_ps.replace(i64::MAX));
        meanwhile();
        tracer.note_hooks(task, (spent_ps / 1000).max(0) as u64);
        self.notes.set(self.notes.get().wrapping_add(1));

        // This work is the hooks' too, so it goes into the next note.
        let own_ps = monotonic_ns().saturating_sub(since_ns).min(MOST_NOTE_NS) as i64 * 1000;
        let quota_ps = quota_ps(self.notes.get());
        self.quota_ps.set(quota_ps + own_ps);
        self.left_ps.set(quota_ps);
    }
}

/// Quotas vary about their mean by multiples of the golden ratio, so that they keep in step with no loop.
fn quota_ps(notes: u32) -> i64 {
    let mean_ps = (LEAST_QUOTA_PS + i64::from(notes) * QUOTA_GROWTH_PS).min(MOST_QUOTA_PS);
    let fraction = i64::from(notes.wrapping_mul(0x9e37_79b9));
    mean_ps / 2 + ((mean_ps * fraction) >> u32::BITS)
}
