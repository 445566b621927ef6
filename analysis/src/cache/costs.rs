//! Counts by event.

use std::sync::Arc;

use serde::{Serialize, Serializer};

/// A count for each of a profile's events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Costs {
    events: Arc<[String]>,
    /// Wide enough that no sum of 64-bit counts overflows.
    counts: Box<[i128]>,
}

/// The sum of some events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Measure(Vec<usize>);

impl Costs {
    pub(super) fn zero_of(events: &[String]) -> Self {
        Self { events: events.into(), counts: vec![0; events.len()].into() }
    }

    /// Nothing, of the same events.
    pub fn zero(&self) -> Self {
        Self { events: self.events.clone(), counts: vec![0; self.counts.len()].into() }
    }

    /// The names of the events.
    pub fn events(&self) -> &[String] {
        &self.events
    }

    /// In the order of the events.
    pub fn counts(&self) -> impl Iterator<Item = i128> {
        self.counts.iter().copied()
    }

    /// `None` unless all these events were recorded.
    pub fn measure(&self, events: &[&str]) -> Option<Measure> {
        events
            .iter()
            .map(|&name| self.events.iter().position(|event| event == name))
            .collect::<Option<_>>()
            .map(Measure)
    }

    /// The measure must come from the same profile.
    pub fn get(&self, measure: &Measure) -> i128 {
        measure.0.iter().map(|&event| self.counts[event]).sum()
    }

    /// Adds costs from the same profile.
    pub fn add(&mut self, other: &Self) {
        self.add_counts(&other.counts);
    }

    pub(super) fn add_counts(&mut self, counts: &[i128]) {
        add(&mut self.counts, counts);
    }

    /// Adds a multiple of costs that have the same events, in any order.
    pub(super) fn add_by_name(&mut self, other: &Self, factor: i128) {
        for (event, count) in other.events.iter().zip(other.counts()) {
            if let Some(index) = self.events.iter().position(|own| own == event) {
                self.counts[index] += factor * count;
            }
        }
    }
}

#[inline]
pub fn add(sums: &mut [i128], counts: &[i128]) {
    sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
}

impl Serialize for Costs {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.events.iter().zip(self.counts()))
    }
}
