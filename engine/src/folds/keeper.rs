//! Chooses the calls that stay whole. It takes every candidate, and now and then thins them until they fit.

use std::cmp::Reverse;

use super::call::KeptCall;
use crate::numbering::{Map, slot};

/// So many calls around a kept one are kept with it.
const MAX_ANCESTORS: usize = 32;

pub struct Keeper {
    /// In the order of their ends.
    pub calls: Vec<KeptCall>,
    /// A call is a candidate if it is this long, or among so many of its phase's first. Thinning makes both stricter.
    pub long_enough: u64,
    pub first_few: u64,
    /// What the calls cost now, and what they did after they were last thinned.
    pub cost: u64,
    pub thinned_cost: u64,
}

impl Default for Keeper {
    fn default() -> Self {
        Self { calls: Vec::new(), long_enough: 0, first_few: 256, cost: 0, thinned_cost: 0 }
    }
}

impl Keeper {
    pub fn add(&mut self, call: KeptCall) {
        self.cost += call.cost();
        self.calls.push(call);
    }

    /// Drops calls until the rest fit in `room`. Those stay in any case whose enters the events file has already, before
    /// the place `written`, and so do the slowest calls of `most_phases` phases.
    pub fn thin(&mut self, room: u64, written: u64, most_phases: usize, slice_bits: u32) {
        let calls = &self.calls;
        let mut longest = Vec::from_iter(calls.iter().zip(0..).map(|(call, index)| (Reverse(call.duration), index)));
        longest.sort_unstable();
        let longest = Vec::from_iter(longest.into_iter().map(|(_, index): (_, usize)| index));
        let longest_of_each = |class: &dyn Fn(&KeptCall) -> u64| {
            let mut seen = Map::default();
            Vec::from_iter(longest.iter().copied().filter(|&index| seen.insert(class(&calls[index]), ()).is_none()))
        };
        let mut slowest = longest_of_each(&|call| call.phase as u64);
        slowest.truncate(most_phases);
        // Reversing the bits spreads those that fit over the run.
        let mut by_slice = longest_of_each(&|call| call.start >> slice_bits);
        by_slice.sort_by_key(|&index| (calls[index].start >> slice_bits).reverse_bits());
        let mut early = Vec::from_iter((0..calls.len()).filter(|&index| calls[index].rank < self.first_few));
        early.sort_by_key(|&index| calls[index].rank);

        let mut choice = Choice::new(calls);
        let begun = (0..calls.len()).filter(|&index| calls[index].beginning.entered_at < written);
        begun.chain(slowest.iter().copied()).for_each(|index| choice.take_alone(index));
        // Even where those alone fill the room, the longest of them get the calls around them.
        choice.take_all(&slowest, room.max(choice.cost + choice.cost / 8));
        let quarter = room.saturating_sub(choice.cost) / 4;
        choice.take_all(&by_slice, choice.cost + quarter);
        if let Some(refused) = choice.take_all(&early, choice.cost + quarter) {
            self.first_few = refused.rank;
        }
        if let Some(refused) = choice.take_all(&longest, room) {
            self.long_enough = self.long_enough.max(refused.duration.saturating_add(1));
        }
        self.cost = choice.cost;
        self.thinned_cost = choice.cost;
        let mut is_taken = choice.is_taken.into_iter();
        self.calls.retain(|_| is_taken.next() == Some(true));
    }
}

struct Choice<'a> {
    calls: &'a [KeptCall],
    /// The index of the nearest candidate around each.
    parents: Vec<Option<usize>>,
    is_taken: Vec<bool>,
    cost: u64,
}

impl<'a> Choice<'a> {
    fn new(calls: &'a [KeptCall]) -> Self {
        let (mut parents, mut lanes) = (vec![None; calls.len()], Vec::<Vec<usize>>::new());
        // Of the calls that end after one, those are around it that were entered before it.
        for (index, call) in calls.iter().enumerate().rev() {
            let around = slot(&mut lanes, call.lane);
            while around.pop_if(|other| calls[*other].beginning.entered_at > call.beginning.entered_at).is_some() {}
            parents[index] = around.last().copied();
            around.push(index);
        }
        Self { calls, parents, is_taken: vec![false; calls.len()], cost: 0 }
    }

    fn take_alone(&mut self, index: usize) {
        if !std::mem::replace(&mut self.is_taken[index], true) {
            self.cost += self.calls[index].cost();
        }
    }

    /// Takes each with the calls around it, while the cost stays within `limit`. Returns the first that does not fit.
    fn take_all(&mut self, wanted: &[usize], limit: u64) -> Option<&'a KeptCall> {
        let mut family = Vec::new();
        for &index in wanted {
            let ancestry = std::iter::successors(Some(index), |&child| self.parents[child]).take(1 + MAX_ANCESTORS);
            family.extend(ancestry.filter(|&member| !self.is_taken[member]));
            let cost: u64 = family.iter().map(|&member| self.calls[member].cost()).sum();
            if cost > 0 && self.cost + cost > limit {
                return Some(&self.calls[index]);
            }
            family.drain(..).for_each(|member| self.take_alone(member));
        }
        None
    }
}
