//! Open calls, and finding the latest of a phase among many.

use std::collections::{BTreeSet, HashMap};

use crate::base::Id;

/// A call that has one of these flags needs more than a pop, so the quick path does not stop it.
const INDEXED: u32 = 1;
const RESERVED: u32 = 2;

#[derive(Clone, Copy, Debug)]
pub struct Call {
    phase: Id,
    flags: u32,
    /// The tick, or for a reserved call its reservation.
    start: u64,
}

impl Call {
    #[inline(always)]
    pub fn new(phase: Id, start: u64) -> Self {
        Self { phase, flags: 0, start }
    }

    /// Whether it is of this phase, and can simply be popped.
    #[inline(always)]
    pub fn is_plain(&self, phase: Id) -> bool {
        self.phase == phase && self.flags == 0
    }

    #[inline(always)]
    pub fn phase(&self) -> Id {
        self.phase
    }

    /// Whether a stop of this phase may end it.
    pub fn answers_to(&self, phase: Id) -> bool {
        self.phase == phase && !self.is_reserved()
    }

    pub fn is_indexed(&self) -> bool {
        self.flags & INDEXED != 0
    }

    pub fn has_reservation(&self, reservation: u64) -> bool {
        self.is_reserved() && self.start == reservation
    }

    fn is_reserved(&self) -> bool {
        self.flags & RESERVED != 0
    }

    pub fn unindexed(self) -> Self {
        Self { flags: self.flags & !INDEXED, ..self }
    }
}

/// The calls of a stream that have been open during a search. Each is entered once, so a program that keeps stopping
/// what it has not started does not pay each time for all that it has left open.
#[derive(Default)]
pub struct OpenCallIndex {
    /// The depth and start of each call, by phase and lane.
    calls: HashMap<(Id, usize), Vec<(usize, u64)>>,
    /// The phase, start and lane of the last of each of those.
    latest: BTreeSet<(u32, u64, usize)>,
}

impl OpenCallIndex {
    /// Enters those of a lane's calls that are new. They are always the innermost.
    pub fn add(&mut self, lane: usize, calls: &mut [Call]) {
        let known = calls.iter().rposition(Call::is_indexed).map_or(0, |depth| depth + 1);
        for (depth, call) in calls.iter_mut().enumerate().skip(known) {
            if !call.is_reserved() {
                self.change(call.phase(), lane, |calls| calls.push((depth, call.start)));
            }
            call.flags |= INDEXED;
        }
    }

    /// The call must be its lane's latest of its phase.
    pub fn remove(&mut self, lane: usize, call: &Call) {
        if call.is_indexed() && !call.is_reserved() {
            self.change(call.phase(), lane, |calls| _ = calls.pop());
        }
    }

    /// Makes a call answer only to a reservation. It must be its lane's latest of its phase.
    pub fn reserve(&mut self, lane: usize, call: &mut Call, reservation: u64) {
        self.remove(lane, call);
        *call = Call { flags: call.flags | RESERVED, start: reservation, ..*call };
    }

    fn change(&mut self, phase: Id, lane: usize, change: impl FnOnce(&mut Vec<(usize, u64)>)) {
        let calls = self.calls.entry((phase, lane)).or_default();
        calls.last().map(|&(_, start)| self.latest.remove(&(phase.0, start, lane)));
        change(calls);
        match calls.last() {
            Some(&(_, start)) => drop(self.latest.insert((phase.0, start, lane))),
            None => drop(self.calls.remove(&(phase, lane))),
        }
    }

    /// The depth and start of a lane's latest call of a phase.
    pub fn latest_on(&self, lane: usize, phase: Id) -> Option<(usize, u64)> {
        self.calls.get(&(phase, lane))?.last().copied()
    }

    /// The start and lane of the latest call of a phase.
    pub fn latest(&self, phase: Id) -> Option<(u64, usize)> {
        let &(_, start, lane) = self.latest.range((phase.0, 0, 0)..=(phase.0, u64::MAX, usize::MAX)).next_back()?;
        Some((start, lane))
    }
}
