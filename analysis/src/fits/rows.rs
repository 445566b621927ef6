//! What a summary says of each fit. `None` is for what the sampler has not said.

use ppamltracer_format::evidence::Evidence;
use ppamltracer_format::memory::StoredKind;
use serde::Serialize;

use super::convergence::{Limits, MAX_R_HAT};
use super::cost::{SampleCost, Stretch};
use crate::name::Name;

/// How a fit stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FitState {
    /// It has not ended, and its program lives.
    Running,
    /// Every chain has made its iterations.
    Finished,
    /// It has ended before that, as after Ctrl-C.
    Interrupted,
    /// The sampler has ended with an error.
    Failed,
    /// Its program has died before its end.
    Killed,
}

/// One run of a sampler.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct FitRow {
    /// No other fit in the trace has the same.
    pub name: Name,
    /// What has sampled it.
    pub library: Option<Name>,
    /// The file in which the user called the sampler.
    pub file: Option<Name>,
    /// The line there.
    pub line: Option<u32>,
    /// How it stands.
    pub state: FitState,
    /// From that call to its chains' last report.
    pub wall_ns: u64,
    /// Warm-up and sampling, without compiling, summed over the chains. Those that advance in step count once.
    pub sampler_ns: Option<u64>,
    /// The first part of that.
    pub warm_up_ns: Option<u64>,
    /// The second.
    pub sampling_ns: Option<u64>,
    /// Evaluations of the gradient, as the library counts them.
    pub gradients: Option<u64>,
    /// The part of `sampler_ns` in which they were counted. Some libraries count none in warm-up.
    pub gradient_ns: Option<u64>,
    /// Divergent transitions after warm-up.
    pub divergences: Option<u64>,
    /// Draws whose trajectories were cut off at the maximum depth.
    pub max_depth_draws: Option<u64>,
    /// The least bulk effective sample size of any parameter.
    pub ess_bulk: Option<f64>,
    /// The same for the 5% and 95% quantiles.
    pub ess_tail: Option<f64>,
    /// The greatest R-hat. It is infinite, and so `null` in JSON, if a parameter never moves.
    pub r_hat: Option<f64>,
    /// The parameter that has the least bulk effective sample size.
    pub worst_parameter: Option<Name>,
    /// Whether R-hat and the bulk effective sample size pass.
    pub converged: Option<bool>,
    /// What one effective sample costs.
    pub sample_cost: Option<SampleCost>,
    /// What it stores, and what is computed from its draws afterwards, the largest first.
    pub stores: Vec<StoredRow>,
    /// How far its process was expected to grow for its draws, with the copies that its library makes.
    pub forecast_bytes: Option<u64>,
    /// Its chains.
    pub chains: Vec<ChainRow>,
    #[serde(skip)]
    pub(crate) began_ns: u64,
    /// Its process's memory at that moment.
    #[serde(skip)]
    pub(crate) resident_bytes: Option<u64>,
    #[serde(skip)]
    pub(crate) writer: u32,
    #[serde(skip)]
    pub(crate) has_chains_in_step: bool,
    /// When each chain was at work.
    #[serde(skip)]
    pub(crate) stretches: Vec<Stretch>,
    #[serde(skip)]
    pub(crate) evidence: Evidence,
}

impl FitRow {
    /// Whether any draw is known to have diverged, even if thinning has lost their count.
    pub fn has_divergences(&self) -> bool {
        self.divergences.unwrap_or(self.evidence.divergent_draws) > 0
    }

    /// Whether its count of gradients covers only a part of the sampler's time, as when the warm-up's are not counted.
    pub fn lacks_warm_up_gradients(&self) -> bool {
        self.gradients.is_some() && self.gradient_ns < self.sampler_ns
    }

    /// The parameter that `ess_bulk` is of, if it is among the worst.
    pub fn least_sampled(&self) -> Option<&str> {
        // The figure has been through text twice.
        let has_least = |ess: f64| self.ess_bulk.is_some_and(|least| ess <= 1.000_001 * least);
        self.evidence.suspects.iter().find(|it| has_least(it.ess_bulk)).map(|it| it.element.label.as_str())
    }

    /// How many parameters it has, if its R-hat passes only because chance gives as much among so many draws of so many.
    pub fn r_hat_is_chance_among(&self) -> Option<u64> {
        (self.converged == Some(true) && self.r_hat > Some(MAX_R_HAT)).then_some(self.evidence.parameters)
    }

    pub(crate) fn limits(&self) -> Limits {
        Limits::new(self.evidence.parameters, self.evidence.chains, self.evidence.draws)
    }
}

/// One variable, over all chains and draws.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct StoredRow {
    pub name: String,
    pub kind: StoredKind,
    pub bytes: u64,
    /// Where the model declares it.
    pub file: Option<Name>,
    pub line: Option<u32>,
}

/// Where a chain is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// It has not started.
    Waiting,
    /// It is adapting.
    WarmUp,
    /// It is making its draws.
    Sampling,
    /// It has made them all.
    Done,
}

/// What is worrying about a running chain.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case", tag = "kind")]
#[non_exhaustive]
pub enum Concern {
    /// Its iterations take far longer than the other chains'.
    Behind {
        /// How many times as long.
        ratio: f64,
    },
    /// Its process has stopped using the processor.
    Idle {
        /// The time since its last report.
        silent_ns: u64,
    },
}

/// One chain of a fit. The figures that a fit has too are the chain's part of those.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct ChainRow {
    pub name: Name,
    pub stage: Stage,
    /// How many it has made, with those of warm-up.
    pub iterations: Option<u64>,
    pub planned_iterations: Option<u64>,
    /// How many of the planned ones are warm-up.
    pub warm_up_iterations: Option<u64>,
    pub gradients: Option<u64>,
    /// The mean over its current stage.
    pub gradients_per_draw: Option<f64>,
    pub divergences: Option<u64>,
    pub max_depth_draws: Option<u64>,
    /// The latest.
    pub step_size: Option<f64>,
    /// The energy Bayesian fraction of missing information.
    pub e_bfmi: Option<f64>,
    pub sampler_ns: Option<u64>,
    pub warm_up_ns: Option<u64>,
    pub sampling_ns: Option<u64>,
    /// The least and the most time that it is likely to need yet.
    pub remaining_ns: Option<[u64; 2]>,
    pub concern: Option<Concern>,
}
