//! The spread of durations, in bounded memory.

use crate::numbering::slot;

/// Durations below this have a bucket each. Above it, each doubling is cut into half as many.
const EXACT_TICKS: u64 = 256;
/// So many neighbouring buckets get their memory together, which is one cache line.
const BLOCK_LEN: usize = 8;

#[inline(always)]
pub(crate) fn bucket_of(ticks: u64) -> usize {
    if ticks < EXACT_TICKS {
        return ticks as usize;
    }
    let dropped_bits = ticks.ilog2() + 1 - EXACT_TICKS.ilog2();
    (u64::from(dropped_bits) * (EXACT_TICKS / 2) + (ticks >> dropped_bits)) as usize
}

fn middle_of(bucket: usize) -> u64 {
    let dropped_bits = (bucket as u64 / (EXACT_TICKS / 2)).saturating_sub(1);
    ((bucket as u64 - dropped_bits * (EXACT_TICKS / 2)) << dropped_bits) + (1 << dropped_bits >> 1)
}

/// In the manner of HdrHistogram, with less work for each call than its library does. Only quantiles are rounded.
#[derive(Clone, Debug)]
pub struct Histogram {
    pub count: u64,
    pub sum: u128,
    pub min: u64,
    pub max: u64,
    /// Where each block of buckets from `first_block` on is in `blocks`, if any of its buckets is in use.
    first_block: usize,
    places: Vec<Option<u16>>,
    blocks: Vec<[u64; BLOCK_LEN]>,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { count: 0, sum: 0, min: u64::MAX, max: 0, first_block: 0, places: Vec::new(), blocks: Vec::new() }
    }
}

impl Histogram {
    #[inline(always)]
    pub fn add(&mut self, ticks: u64) {
        self.add_to_bucket(bucket_of(ticks), 1);
        self.sum += u128::from(ticks);
        self.min = self.min.min(ticks);
        self.max = self.max.max(ticks);
    }

    #[inline(always)]
    pub(crate) fn add_to_bucket(&mut self, bucket: usize, count: u64) {
        let place = match self.places.get((bucket / BLOCK_LEN).wrapping_sub(self.first_block)) {
            Some(&Some(place)) => place,
            _ => self.add_block(bucket / BLOCK_LEN),
        };
        let sum = &mut self.blocks[usize::from(place)][bucket % BLOCK_LEN];
        *sum = sum.wrapping_add(count);
        self.count = self.count.wrapping_add(count);
    }

    #[cold]
    fn add_block(&mut self, block: usize) -> u16 {
        if self.blocks.is_empty() {
            // Many phases need only one block.
            self.blocks.reserve_exact(1);
            self.first_block = block;
        }
        if block < self.first_block {
            self.places.splice(..0, std::iter::repeat_n(None, self.first_block - block));
            self.first_block = block;
        }
        self.blocks.push([0; BLOCK_LEN]);
        *slot(&mut self.places, block - self.first_block).insert(self.blocks.len() as u16 - 1)
    }

    /// The buckets in use and their counts, in ascending order.
    pub(crate) fn buckets(&self) -> impl Iterator<Item = (u64, &u64)> + Clone {
        let blocks = ((self.first_block * BLOCK_LEN) as u64..).step_by(BLOCK_LEN).zip(&self.places);
        let in_use = blocks.filter_map(|(first, place)| Some((first..).zip(&self.blocks[usize::from((*place)?)])));
        in_use.flatten().filter(|(_, count)| **count > 0)
    }

    /// The same, with a duration that stands for each bucket.
    pub fn counts(&self) -> impl Iterator<Item = (u64, u64)> {
        self.buckets().map(|(bucket, &count)| (middle_of(bucket as usize), count))
    }

    pub fn absorb(&mut self, other: &Self) {
        self.absorb_scaled(other, 1);
    }

    /// Each of the other's ticks is `factor` of ours. A duration is then rounded a second time, by under 0.4% each.
    pub fn absorb_scaled(&mut self, other: &Self, factor: u64) {
        for (ticks, count) in other.counts() {
            self.add_to_bucket(bucket_of(ticks.saturating_mul(factor)), count);
        }
        self.sum = self.sum.saturating_add(other.sum.saturating_mul(factor.into()));
        self.min = self.min.min(other.min.saturating_mul(factor));
        self.max = self.max.max(other.max.saturating_mul(factor));
    }

    /// By nearest rank, and within 1%.
    pub fn quantile(&self, quantile: f64) -> u64 {
        let (rank, mut seen) = ((quantile * self.count as f64).ceil() as u64, 0u64);
        let found = self.counts().find(|(_, count)| {
            seen = seen.saturating_add(*count);
            seen >= rank
        });
        found.map_or(self.max, |(ticks, _)| ticks).max(self.min).min(self.max)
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
            let mut parts: [Histogram; 3] = Default::default();
            ticks.iter().for_each(|&ticks| parts[random.usize(0..3)].add(ticks));
            let mut all = Histogram::default();
            parts.iter().for_each(|part| all.absorb(part));
            ticks.sort_unstable();
            assert_eq!((all.count, all.min, all.max), (count as u64, ticks[0], ticks[count - 1]));
            assert_eq!(all.sum, ticks.iter().map(|&ticks| u128::from(ticks)).sum());
            for quantile in [0.01, 0.25, 0.5, 0.95, 0.99] {
                let exact = ticks[(quantile * count as f64).ceil() as usize - 1];
                assert!(all.quantile(quantile).abs_diff(exact) <= exact / 100, "{quantile} of {count}");
            }
        }
    }
}
