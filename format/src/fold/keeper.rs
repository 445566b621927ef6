//! Chooses the calls that stay whole.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::call::Call;

/// At first, so many of each phase's calls are kept however short they are.
pub const FIRST_FEW: u32 = 256;
/// So many calls around a kept one are kept with it.
const MAX_ANCESTORS: usize = 32;

pub struct Keeper {
    /// In the order of their ends.
    pub calls: Vec<Call>,
    pub long_enough: u64,
    pub first_few: u32,
    /// The cost that the calls may have, and that of those added since they were last thinned.
    pub room: u64,
    added: u64,
}

impl Keeper {
    pub fn new(calls: Vec<Call>, long_enough: u64, first_few: u32, room: u64) -> Self {
        Self { calls, long_enough, first_few, room, added: 0 }
    }

    /// Returns whether it is time to thin them.
    pub fn add(&mut self, call: Call) -> bool {
        const LEAST_BETWEEN: u64 = 64 << 10;
        self.added += call.cost();
        self.calls.push(call);
        self.added > self.room.max(LEAST_BETWEEN).max(32 * self.calls.len() as u64)
    }

    /// Drops calls until the rest fit. Those that stay in any case are each phase's slowest, and those whose enters the
    /// events file has already, before the place `prefix_end`.
    pub fn thin(&mut self, prefix_end: u64, slice_bits: u32) {
        let calls = &self.calls;
        let mut longest = Vec::from_iter(0..calls.len());
        longest.sort_unstable_by_key(|&index| (Reverse(calls[index].duration), calls[index].entered_at));
        let firsts = |class: &dyn Fn(&Call) -> u64| {
            let mut seen = HashSet::new();
            Vec::from_iter(longest.iter().copied().filter(|&index| seen.insert(class(&calls[index]))))
        };
        let slowest = firsts(&|call| call.phase.into());
        // Reversing the bits spreads those that fit over the run.
        let mut by_slice = firsts(&|call| call.start >> slice_bits);
        by_slice.sort_by_key(|&index| (calls[index].start >> slice_bits).reverse_bits());
        let mut early = Vec::from_iter((0..calls.len()).filter(|&index| calls[index].rank < self.first_few));
        early.sort_by_key(|&index| calls[index].rank);

        let mut choice = Choice::new(calls);
        let written = (0..calls.len()).filter(|&index| calls[index].entered_at < prefix_end);
        written.chain(slowest.iter().copied()).for_each(|index| choice.take_alone(index));
        // Even where those alone fill the room, the longest of them get the calls around them.
        choice.take_all(&slowest, self.room.max(choice.cost + choice.cost / 8));
        let quarter = self.room.saturating_sub(choice.cost) / 4;
        choice.take_all(&by_slice, choice.cost + quarter);
        if let Some(refused) = choice.take_all(&early, choice.cost + quarter) {
            self.first_few = refused.rank;
        }
        if let Some(refused) = choice.take_all(&longest, self.room) {
            self.long_enough = self.long_enough.max(refused.duration.saturating_add(1));
        }
        let mut is_taken = choice.is_taken.into_iter();
        self.calls.retain(|_| is_taken.next() == Some(true));
        self.added = 0;
    }
}

struct Choice<'a> {
    calls: &'a [Call],
    by_place: HashMap<u64, usize>,
    is_taken: Vec<bool>,
    cost: u64,
}

impl<'a> Choice<'a> {
    fn new(calls: &'a [Call]) -> Self {
        let by_place = calls.iter().enumerate().map(|(index, call)| (call.entered_at, index)).collect();
        Self { calls, by_place, is_taken: vec![false; calls.len()], cost: 0 }
    }

    fn take_alone(&mut self, index: usize) {
        if !std::mem::replace(&mut self.is_taken[index], true) {
            self.cost += self.calls[index].cost();
        }
    }

    /// Takes each with the calls around it, while the cost stays within `limit`. Returns the first that does not fit.
    fn take_all(&mut self, wanted: &[usize], limit: u64) -> Option<&'a Call> {
        let mut family = Vec::new();
        for &index in wanted {
            let parent = |&child: &usize| {
                let child = Some(&self.calls[child]).filter(|child| child.after_parent > 0)?;
                self.by_place.get(&child.entered_at.wrapping_sub(child.after_parent)).copied()
            };
            family.extend(
                std::iter::successors(Some(index), parent).take(MAX_ANCESTORS).filter(|&it| !self.is_taken[it]),
            );
            let cost: u64 = family.iter().map(|&index| self.calls[index].cost()).sum();
            if cost > 0 && self.cost + cost > limit {
                return Some(&self.calls[index]);
            }
            family.drain(..).for_each(|index| self.take_alone(index));
        }
        None
    }
}
