//! Many numbers as few: a histogram, and a series over time.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use crate::table::slot;

/// The run is cut into this many steps of equal length.
pub const STEPS: usize = 200;
const BINS: f64 = 40.0;

#[derive(Clone, Copy, Debug)]
struct Step {
    count: u64,
    sum: f64,
    min: f64,
    max: f64,
}

impl Default for Step {
    fn default() -> Self {
        Self { count: 0, sum: 0.0, min: f64::INFINITY, max: f64::NEG_INFINITY }
    }
}

impl Step {
    #[inline]
    fn absorb(&mut self, other: Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
    }
}

/// Values by the step of the run in which they fell.
#[derive(Clone, Debug, Default)]
pub struct Series(Vec<Step>);

impl Series {
    #[inline]
    pub fn add(&mut self, step: usize, value: f64) {
        slot(&mut self.0, step).absorb(Step { count: 1, sum: value, min: value, max: value });
    }

    pub fn absorb(&mut self, other: &Self) {
        other.0.iter().enumerate().for_each(|(index, &step)| slot(&mut self.0, index).absorb(step));
    }
}

/// `[step, count, min, mean, max]` for each step that has values.
impl Serialize for Series {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let short = |value: f64| format!("{value:.9e}").parse().unwrap_or(value);
        let steps = self.0.iter().enumerate().filter(|(_, step)| step.count > 0);
        serializer.collect_seq(steps.map(|(index, step)| {
            (index, step.count, short(step.min), short(step.sum / step.count as f64), short(step.max))
        }))
    }
}

/// Counts of durations in ticks, in bins that grow by a constant factor but are whole ticks wide.
#[derive(Clone, Debug, Serialize)]
pub struct Histogram {
    /// One more than there are bins. A bin holds its lower edge.
    edges: Vec<u64>,
    counts: Vec<u64>,
}

impl Histogram {
    pub fn new(min: u64, max: u64) -> Self {
        let (low, high) = (min.max(1) as f64, max as f64 + 1.0);
        let inner = (0..BINS as u32).map(|bin| (low * (high / low).powf(f64::from(bin) / BINS)) as u64);
        let mut edges: Vec<u64> = [min].into_iter().chain(inner.map(|edge| edge.clamp(min, max))).collect();
        edges.dedup();
        let counts = vec![0; edges.len()];
        edges.push(max.saturating_add(1));
        Self { edges, counts }
    }

    #[inline]
    pub fn add(&mut self, ticks: u64) {
        let bin = self.edges[1..self.counts.len()].partition_point(|&edge| edge <= ticks);
        self.counts[bin] += 1;
    }

    pub fn absorb(&mut self, other: &Self) {
        self.counts.iter_mut().zip(&other.counts).for_each(|(sum, count)| *sum += count);
    }
}

/// Keeps the `limit` first keys. Returns whether any had to go.
pub fn keep_first<K: Ord, V>(map: &mut BTreeMap<K, V>, limit: usize) -> bool {
    let excess = map.len().saturating_sub(limit);
    (0..excess).for_each(|_| drop(map.pop_last()));
    excess > 0
}
