//! The spread of durations, in bounded memory.

use ppamltracer_format::fold::{EXACT_TICKS as EXACT, Spread, bucket_of, middle_of};
use serde::Serialize;

use crate::table::slot;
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

/// Up to this many calls are listed, since a table of buckets for each rare phase would add up.
const MAX_LISTED: usize = 64;

/// A histogram in the manner of HdrHistogram, with less work for each call than its library does.
#[derive(Default)]
pub struct Durations {
    counts: Vec<u64>,
    /// The buckets of calls beyond the end of `counts`.
    listed: Vec<usize>,
    /// Of the calls whose buckets are not exact.
    long_sum: u128,
    long_range: Option<(u64, u64)>,
    /// Calls that come as figures.
    pub folded: Spread,
}

impl Durations {
    #[inline(always)]
    pub fn add(&mut self, ticks: u64) {
        let mut bucket = ticks as usize;
        if ticks >= EXACT {
            bucket = bucket_of(ticks);
            self.add_long(ticks.into(), (ticks, ticks));
        }
        match self.counts.get_mut(bucket) {
            Some(count) => *count += 1,
            None => self.list(bucket),
        }
    }

    #[inline(always)]
    fn add_long(&mut self, sum: u128, (min, max): (u64, u64)) {
        self.long_sum += sum;
        self.long_range = Some(self.long_range.map_or((min, max), |range| (range.0.min(min), range.1.max(max))));
    }

    #[cold]
    fn list(&mut self, bucket: usize) {
        self.listed.push(bucket);
        if self.listed.len() > MAX_LISTED {
            self.listed.drain(..).for_each(|bucket| *slot(&mut self.counts, bucket) += 1);
        }
    }

    pub fn absorb(&mut self, other: &Self) {
        other.long_range.into_iter().for_each(|range| self.add_long(other.long_sum, range));
        other.counts.iter().enumerate().rev().for_each(|(bucket, count)| *slot(&mut self.counts, bucket) += count);
        other.listed.iter().for_each(|&bucket| self.list(bucket));
        self.folded.absorb(&other.folded);
    }

    /// In no order, and some more than once.
    fn buckets(&self) -> impl Iterator<Item = (usize, u64)> {
        self.added().chain(self.folded.buckets.iter().map(|(&bucket, &count)| (bucket as usize, count)))
    }

    fn added(&self) -> impl Iterator<Item = (usize, u64)> {
        let counted = self.counts.iter().copied().enumerate().filter(|&(_, count)| count > 0);
        counted.chain(self.listed.iter().map(|&bucket| (bucket, 1)))
    }

    fn exact(&self) -> impl Iterator<Item = (u64, u64)> {
        self.added().map(|(bucket, count)| (bucket as u64, count)).filter(|&(ticks, _)| ticks < EXACT)
    }

    pub fn count(&self) -> u64 {
        self.buckets().fold(0, |sum, (_, count)| sum.saturating_add(count))
    }

    pub fn sum(&self) -> u128 {
        self.long_sum
            + u128::from(self.folded.sum)
            + self.exact().map(|(ticks, count)| u128::from(ticks) * u128::from(count)).sum::<u128>()
    }

    fn range(&self) -> (u64, u64) {
        let ranges = self.exact().map(|(ticks, _)| (ticks, ticks)).chain(self.long_range).chain(self.folded.range);
        ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default()
    }

    pub fn quantile(&self, quantile: f64) -> u64 {
        let mut buckets: Vec<_> = self.buckets().collect();
        buckets.sort_unstable();
        let (rank, mut seen) = ((quantile * self.count() as f64).ceil() as u64, 0u64);
        let found = buckets.into_iter().find(|(_, count)| {
            seen = seen.saturating_add(*count);
            seen >= rank
        });
        let (min, max) = self.range();
        found.map_or(max, |(bucket, _)| middle_of(bucket)).clamp(min, max)
    }

    pub fn distribution(&self, trace: &Trace) -> Distribution {
        let sum_ns = self.sum().saturating_mul(1_000_000_000) / u128::from(trace.ticks_per_second);
        let (min, max) = self.range();
        Distribution {
            mean_ns: (sum_ns / u128::from(self.count().max(1))).try_into().unwrap_or(u64::MAX),
            min_ns: trace.to_ns(min),
            p50_ns: trace.to_ns(self.quantile(0.5)),
            p95_ns: trace.to_ns(self.quantile(0.95)),
            p99_ns: trace.to_ns(self.quantile(0.99)),
            max_ns: trace.to_ns(max),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantiles_are_within_one_percent_and_the_rest_is_exact() {
        let mut random = fastrand::Rng::with_seed(1);
        for count in [1, 2, 64, 65, 3000] {
            let mut ticks: Vec<u64> = (0..count).map(|_| random.u64(..) >> random.u32(0..64)).collect();
            let mut parts = [Durations::default(), Durations::default(), Durations::default()];
            ticks.iter().for_each(|&ticks| parts[random.usize(0..3)].add(ticks));
            let mut all = Durations::default();
            parts.iter().for_each(|part| all.absorb(part));
            ticks.sort_unstable();
            assert_eq!((all.count(), all.range()), (count as u64, (ticks[0], ticks[count - 1])));
            assert_eq!(all.sum(), ticks.iter().map(|&ticks| u128::from(ticks)).sum());
            for quantile in [0.01, 0.25, 0.5, 0.95, 0.99] {
                let exact = ticks[(quantile * count as f64).ceil() as usize - 1];
                assert!(all.quantile(quantile).abs_diff(exact) <= exact / 100, "{quantile} of {count}");
            }
        }
    }
}
