//! Whether a fit's draws can be trusted, by the thresholds of Stan's guide to its warnings.

use statrs::distribution::{ChiSquared, ContinuousCDF};

/// The usual limit. Among many parameters, or in short chains, chance alone passes it.
pub const MAX_R_HAT: f64 = 1.01;
const ESS_A_CHAIN: u64 = 100;
/// Many short chains, or an ensemble's walkers, need no more effective samples than so many chains do.
const USUAL_CHAINS: u64 = 4;
/// The chance that a fit that mixes well has a parameter above the limit.
const RISK: f64 = 0.01;
/// R-hat also looks at the distances from the median, which have about this many draws for each effective sample.
const DRAWS_A_SAMPLE: f64 = 3.0;

/// Only a damaged trace has more, and the search for a quantile would then not end.
const MAX_CHAINS: u64 = 65_536;
const MAX_PARAMETERS: u64 = 1_000_000_000;

/// What a fit of this size must reach.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub ess: f64,
    pub r_hat: f64,
}

impl Limits {
    pub fn new(parameters: u64, chains: u64, draws: u64) -> Self {
        let ess = (ESS_A_CHAIN * chains.clamp(1, USUAL_CHAINS)) as f64;
        // The variance between the halves of the chains, over its expectation, follows a chi-squared distribution.
        let halves = 2.0 * chains.min(MAX_CHAINS) as f64;
        let by_chance = ChiSquared::new(halves - 1.0).map_or(1.0, |between| {
            let excess =
                between.inverse_cdf(1.0 - RISK / parameters.clamp(1, MAX_PARAMETERS) as f64) / (halves - 1.0) - 1.0;
            let samples = ess.max(chains as f64 * draws as f64 / DRAWS_A_SAMPLE);
            (1.0 + excess * halves / samples).sqrt()
        });
        Self { ess, r_hat: by_chance.max(MAX_R_HAT) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_many_parameters_or_short_chains_raise_the_limit() {
        assert_eq!(Limits::new(100, 4, 1000).r_hat, 1.01);
        assert!((1.01..1.02).contains(&Limits::new(5000, 4, 1000).r_hat));
        assert!((1.03..1.06).contains(&Limits::new(5000, 2, 500).r_hat));
    }
}
