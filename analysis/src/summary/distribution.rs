//! The spread of durations, in bounded memory.

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::trace::Trace;

/// Durations of calls. Quantiles are by nearest rank and within 1%; the rest is exact.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Distribution {
    /// The mean.
    pub mean_ns: u64,
    /// The shortest.
    pub min_ns: u64,
    /// The median.
    pub p50_ns: u64,
    /// The 95th percentile.
    pub p95_ns: u64,
    /// The 99th percentile.
    pub p99_ns: u64,
    /// The longest.
    pub max_ns: u64,
}

pub struct Durations {
    pub count: u64,
    pub sum: u128,
    min: u64,
    max: u64,
    histogram: Histogram<u64>,
}

impl Default for Durations {
    fn default() -> Self {
        let histogram = Histogram::new(2).expect("two significant digits are within the library's range");
        Self { count: 0, sum: 0, min: u64::MAX, max: 0, histogram }
    }
}

impl Durations {
    #[inline]
    pub fn add(&mut self, ticks: u64) {
        self.count += 1;
        self.sum += u128::from(ticks);
        self.min = self.min.min(ticks);
        self.max = self.max.max(ticks);
        // The histogram grows to take any value up to this.
        let _ = self.histogram.record(ticks.min(u64::MAX >> 2));
    }

    pub fn absorb(&mut self, other: &Self) {
        self.count += other.count;
        self.sum += other.sum;
        self.min = self.min.min(other.min);
        self.max = self.max.max(other.max);
        let _ = self.histogram.add(&other.histogram);
    }

    pub fn quantile(&self, quantile: f64) -> u64 {
        let ticks = self.histogram.median_equivalent(self.histogram.value_at_quantile(quantile));
        ticks.max(self.min).min(self.max)
    }

    pub fn distribution(&self, trace: &Trace) -> Distribution {
        let sum_ns = self.sum.saturating_mul(1_000_000_000) / u128::from(trace.ticks_per_second);
        Distribution {
            mean_ns: (sum_ns / u128::from(self.count.max(1))).try_into().unwrap_or(u64::MAX),
            min_ns: trace.to_ns(self.min),
            p50_ns: trace.to_ns(self.quantile(0.5)),
            p95_ns: trace.to_ns(self.quantile(0.95)),
            p99_ns: trace.to_ns(self.quantile(0.99)),
            max_ns: trace.to_ns(self.max),
        }
    }
}
