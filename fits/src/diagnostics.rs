//! Effective sample sizes and R-hat, as Stan and ArviZ define them.
//!
//! See Vehtari, Gelman, Simpson, Carpenter and Bürkner, "Rank-normalization, folding, and localization: an improved R-hat
//! for assessing convergence of MCMC", Bayesian Analysis 16, 2021.

use realfft::RealFftPlanner;
use statrs::distribution::{ContinuousCDF, Normal};
use statrs::statistics::Statistics;

use crate::autocovariance::{Autocovariance, dot};

const MIN_DRAWS: usize = 4;
/// A parameter with more draws is thinned to so many, since each needs about 100 bytes here.
const MAX_DRAWS_OF_ALL_CHAINS: usize = 2_000_000;
const TAILS: [f64; 2] = [0.05, 0.95];

#[derive(Clone, Copy, Debug)]
pub struct Diagnostics {
    pub ess_bulk: f64,
    pub ess_tail: f64,
    pub r_hat: f64,
}

impl Diagnostics {
    /// For a parameter that moves in no chain, where the formulas would divide by zero.
    const STUCK: Self = Self { ess_bulk: 1.0, ess_tail: 1.0, r_hat: f64::INFINITY };

    /// The worse of each.
    pub fn worst(self, other: Self) -> Self {
        Self {
            ess_bulk: self.ess_bulk.min(other.ess_bulk),
            ess_tail: self.ess_tail.min(other.ess_tail),
            r_hat: self.r_hat.max(other.r_hat),
        }
    }
}

/// A draw, and its place among the split chains.
type Placed = (f64, usize);

/// Split chains from which their means have been taken.
struct Centred {
    values: Vec<f64>,
    /// The variance within the chains.
    within: f64,
    /// The estimate of the whole variance, which adds that between the chains.
    whole: f64,
}

impl Centred {
    fn r_hat(&self) -> f64 {
        (self.whole / self.within).sqrt()
    }
}

/// What parameters with the same numbers of chains and draws share.
pub struct Diagnoser {
    /// How many draws a chain is given with, of which every `thinning`th is used, which makes `draws`.
    given_draws: usize,
    thinning: usize,
    draws: usize,
    /// Each chain counts as two of this length.
    half: usize,
    /// The normal score of each rank, in steps of a half, since ties get the mean of theirs.
    scores: Vec<f64>,
    planner: RealFftPlanner<f64>,
}

impl Diagnoser {
    /// `None` if the chains are too short.
    pub fn new(chains: usize, given_draws: usize) -> Option<Self> {
        if chains == 0 || given_draws < MIN_DRAWS {
            return None;
        }
        let thinning = given_draws.div_ceil((MAX_DRAWS_OF_ALL_CHAINS / chains).max(2 * MIN_DRAWS));
        let draws = given_draws.div_ceil(thinning);
        let (half, normal) = (draws / 2, Normal::standard());
        let count = 2 * chains * half;
        let score = |step| normal.inverse_cdf((1.0 + step as f64 / 2.0 - 0.375) / (count as f64 + 0.25));
        let scores = (0..2 * count - 1).map(score).collect();
        Some(Self { given_draws, thinning, draws, half, scores, planner: RealFftPlanner::new() })
    }

    /// From one parameter's finite draws, chain after chain.
    pub fn diagnose(&mut self, given: &[f64]) -> Diagnostics {
        let thinned = given.chunks(self.given_draws).flat_map(|chain| chain.iter().step_by(self.thinning));
        let mut draws = Vec::from_iter(thinned.copied());
        if draws.chunks(self.draws).all(|chain| chain.iter().all(|&draw| draw == chain[0])) {
            return Diagnostics::STUCK;
        }
        let split = self.split_chains(&draws);
        let sorted = sorted(&split);
        let bulk = self.centred(self.normal_scores(&sorted));
        let folded = self.centred(self.normal_scores(&folded(&sorted)));
        let [lower, upper] = TAILS.map(|share| {
            let limit = quantile(&mut draws, share);
            let is_below = self.centred(split.iter().map(|&draw| f64::from(draw <= limit)).collect());
            self.ess(&is_below)
        });
        Diagnostics { ess_bulk: self.ess(&bulk), ess_tail: lower.min(upper), r_hat: bulk.r_hat().max(folded.r_hat()) }
    }

    /// A chain of odd length loses its middle draw.
    fn split_chains(&self, draws: &[f64]) -> Vec<f64> {
        let halves = draws.chunks(self.draws).flat_map(|chain| [&chain[..self.half], &chain[self.draws - self.half..]]);
        Vec::from_iter(halves).concat()
    }

    fn normal_scores(&self, sorted: &[Placed]) -> Vec<f64> {
        let (mut scores, mut below) = (vec![0.0; sorted.len()], 0);
        for ties in sorted.chunk_by(|a, b| a.0 == b.0) {
            for &(_, place) in ties {
                scores[place] = self.scores[2 * below + ties.len() - 1];
            }
            below += ties.len();
        }
        scores
    }

    fn centred(&self, mut values: Vec<f64>) -> Centred {
        let (len, mut means) = (self.half as f64, Vec::new());
        for chain in values.chunks_mut(self.half) {
            let mean = chain.iter().sum::<f64>() / len;
            chain.iter_mut().for_each(|value| *value -= mean);
            means.push(mean);
        }
        let within = dot(&values, &values) / (means.len() as f64 * (len - 1.0));
        Centred { values, within, whole: within * (len - 1.0) / len + means.variance() }
    }

    fn ess(&mut self, &Centred { ref values, within, whole }: &Centred) -> f64 {
        let count = values.len() as f64;
        if whole <= 0.0 {
            return count;
        }
        let mut covariance = Autocovariance::new(values, self.half, &mut self.planner);
        let mut correlation = |lag: usize| if lag == 0 { 1.0 } else { 1.0 - (within - covariance.at(lag)) / whole };
        // Geyer's sum: of pairs of lags, for as long as they are positive, and never rising.
        let (mut lag, mut sum, mut least) = (0, 0.0, f64::INFINITY);
        while lag + 4 < self.half {
            let pair = correlation(lag) + correlation(lag + 1);
            if pair <= 0.0 {
                break;
            }
            least = least.min(pair);
            sum += least;
            lag += 2;
        }
        count / (2.0 * sum - 1.0 + correlation(lag).max(0.0)).max(1.0 / count.log10())
    }
}

fn sorted(values: &[f64]) -> Vec<Placed> {
    let mut sorted = Vec::from_iter(values.iter().copied().zip(0..));
    sorted.sort_unstable_by(|a, b| a.0.total_cmp(&b.0));
    sorted
}

/// The distances from the median, in order. There is an even number of draws.
fn folded(sorted: &[Placed]) -> Vec<Placed> {
    let (lower, upper) = sorted.split_at(sorted.len() / 2);
    let median = (lower[lower.len() - 1].0 + upper[0].0) / 2.0;
    let outwards = lower.iter().rev().chain(upper);
    let mut folded = Vec::from_iter(outwards.map(|&(draw, place)| ((draw - median).abs(), place)));
    // The stable sort finds the two runs that are in order already, and only merges them.
    folded.sort_by(|a, b| a.0.total_cmp(&b.0));
    folded
}

/// It reorders the values. The share is below 1.
fn quantile(values: &mut [f64], share: f64) -> f64 {
    let place = share * (values.len() - 1) as f64;
    let (_, &mut below, rest) = values.select_nth_unstable_by(place as usize, f64::total_cmp);
    let above = rest.iter().copied().fold(f64::INFINITY, f64::min);
    below + place.fract() * (above - below)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Four chains of an autoregression. `shift` is added to the first.
    fn diagnose(memory: f64, shift: f64) -> Diagnostics {
        const DRAWS: usize = 20_001;
        let (mut random, mut value) = (fastrand::Rng::with_seed(3), 0.0);
        let draws = (0..4 * DRAWS).map(|at| {
            value = memory * value + Normal::standard().inverse_cdf(random.f64());
            if at < DRAWS { value + shift } else { value }
        });
        Diagnoser::new(4, DRAWS).unwrap().diagnose(&Vec::from_iter(draws))
    }

    #[test]
    fn an_autoregression_has_the_effective_samples_of_its_theory() {
        for memory in [-0.3, 0.0, 0.6, 0.9] {
            let (found, expected) = (diagnose(memory, 0.0), 80_000.0 * (1.0 - memory) / (1.0 + memory));
            assert!((found.ess_bulk / expected - 1.0).abs() < 0.15 && found.r_hat < 1.01, "{memory}: {found:?}");
        }
    }

    #[test]
    fn a_very_long_chain_is_thinned() {
        let diagnoser = Diagnoser::new(100, 50_001).unwrap();
        assert_eq!((diagnoser.thinning, diagnoser.draws), (3, 16_667));
    }

    #[test]
    fn a_chain_apart_from_the_others_shows() {
        let found = diagnose(0.0, 10.0);
        assert!(found.r_hat > 1.4 && found.ess_bulk < 10.0, "{found:?}");
    }
}
