//! The samplers' counters, which sum a program's fits up.

use std::collections::BTreeMap;

use super::rows::FitRow;

/// Their names. Each is for the whole program so far.
pub mod counter {
    /// Evaluations of the gradient, as the library counts them.
    pub const GRADIENTS: &str = "gradients";
    /// Divergent transitions after warm-up.
    pub const DIVERGENCES: &str = "divergences";
    /// The sum over fits of the least over parameters.
    pub const ESS_BULK: &str = "ess_bulk";
    /// The same for the tails.
    pub const ESS_TAIL: &str = "ess_tail";
    /// The greatest over fits and parameters.
    pub const R_HAT: &str = "r_hat";
    /// Warm-up and sampling, without compiling, summed over chains.
    pub const SAMPLER_SECONDS: &str = "sampler_seconds";
    /// The part of that whose gradients are counted.
    pub const GRADIENT_SECONDS: &str = "gradient_seconds";
    /// All of them.
    pub const ALL: [&str; 7] = [GRADIENTS, DIVERGENCES, ESS_BULK, ESS_TAIL, R_HAT, SAMPLER_SECONDS, GRADIENT_SECONDS];
}

/// Each counter's value after the fits so far. It lacks those for which no fit has had a figure.
#[derive(Clone, Default)]
pub struct RunningTotals(pub BTreeMap<&'static str, f64>);

impl RunningTotals {
    pub fn add(&mut self, fit: &FitRow) {
        let seconds = |ns: Option<u64>| ns.map(|ns| ns as f64 / 1e9);
        let parts = [
            (counter::SAMPLER_SECONDS, seconds(fit.sampler_ns)),
            (counter::GRADIENTS, fit.gradients.map(|count| count as f64)),
            (counter::GRADIENT_SECONDS, seconds(fit.gradients.and(fit.gradient_ns))),
            (counter::DIVERGENCES, fit.divergences.map(|count| count as f64)),
            (counter::ESS_BULK, fit.ess_bulk),
            (counter::ESS_TAIL, fit.ess_tail),
        ];
        for (name, part) in parts {
            if let Some(part) = part {
                *self.0.entry(name).or_default() += part;
            }
        }
        if let Some(r_hat) = fit.r_hat {
            let worst = self.0.entry(counter::R_HAT).or_insert(r_hat);
            *worst = worst.max(r_hat);
        }
    }
}
