//! Many numbers as few: a histogram, and a series over time.

use std::collections::BTreeMap;

use ppamltracer_engine::folds::NumberStats;
use serde::{Serialize, Serializer};

use ppamltracer_engine::slot;

/// The run is cut into this many steps of equal length.
pub const STEPS: usize = 200;
const BINS: f64 = 40.0;

/// Values by the step of the run in which they fell.
#[derive(Clone, Debug, Default)]
pub struct Series(Vec<NumberStats>);

impl Series {
    #[inline]
    pub fn add(&mut self, step: usize, value: f64) {
        slot(&mut self.0, step).absorb(NumberStats::of(value));
    }

    pub fn add_slice(&mut self, step: usize, slice: NumberStats) {
        slot(&mut self.0, step).absorb(slice);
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

/// The bars of a chart: counts of durations in ticks, in bins that grow by a constant factor but are whole ticks wide.
#[derive(Clone, Debug, Serialize)]
pub struct Bars {
    /// One more than there are bins. A bin holds its lower edge.
    edges: Vec<u64>,
    counts: Vec<u64>,
}

impl Bars {
    pub fn new(min: u64, max: u64) -> Self {
        let (low, high) = (min.max(1) as f64, max as f64 + 1.0);
        let inner = (0..BINS as u32).map(|bin| (low * (high / low).powf(f64::from(bin) / BINS)) as u64);
        let mut edges: Vec<u64> = [min].into_iter().chain(inner.map(|edge| edge.clamp(min, max))).collect();
        edges.dedup();
        let counts = vec![0; edges.len()];
        edges.push(max.saturating_add(1));
        Self { edges, counts }
    }

    pub fn add(&mut self, ticks: u64, calls: u64) {
        let bin = self.edges[1..self.counts.len()].partition_point(|&edge| edge <= ticks);
        self.counts[bin] += calls;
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

#[derive(Clone, Debug, Serialize)]
pub struct PhaseCharts {
    pub histogram: Bars,
    pub series: Series,
    /// Two to the power of this many steps of the run are one of its series.
    pub step_bits: u32,
}

impl PhaseCharts {
    pub fn absorb(&mut self, other: &Self) {
        self.histogram.absorb(&other.histogram);
        self.series.absorb(&other.series);
    }
}

/// Fills a phase's charts. Most calls are short, and in the same step as the last, so those are only counted at first.
#[derive(Clone)]
pub struct ChartFiller {
    charts: PhaseCharts,
    step: usize,
    /// The calls of that step that are not in the charts yet, by duration.
    waiting: Vec<u64>,
}

impl ChartFiller {
    const SHORT: u64 = 1024;

    /// Counting first pays only for a phase with many `calls`.
    pub fn new(charts: PhaseCharts, calls: u64) -> Self {
        let longest = charts.histogram.edges.last().map_or(0, |&edge| edge.min(Self::SHORT).min(calls / STEPS as u64));
        Self { charts, step: 0, waiting: vec![0; longest as usize] }
    }

    #[inline(always)]
    pub fn add(&mut self, step: usize, ticks: u64) {
        let step = step >> self.charts.step_bits;
        match self.waiting.get_mut(ticks as usize).filter(|_| step == self.step) {
            Some(count) => *count += 1,
            None => self.add_now(step, ticks),
        }
    }

    #[inline(never)]
    fn add_now(&mut self, step: usize, ticks: u64) {
        if step > self.step {
            self.settle();
            self.step = step;
        }
        self.charts.histogram.add(ticks, 1);
        self.charts.series.add(step, ticks as f64);
    }

    fn settle(&mut self) {
        for (ticks, count) in self.waiting.iter_mut().enumerate().filter(|(_, count)| **count > 0) {
            let (count, value) = (std::mem::take(count), ticks as f64);
            self.charts.histogram.add(ticks as u64, count);
            let calls = NumberStats { count, sum: value * count as f64, ..NumberStats::of(value) };
            slot(&mut self.charts.series.0, self.step).absorb(calls);
        }
    }

    /// With all that has been added.
    pub fn charts(&mut self) -> &mut PhaseCharts {
        self.settle();
        &mut self.charts
    }

    pub fn finish(mut self) -> PhaseCharts {
        self.settle();
        self.charts
    }
}
