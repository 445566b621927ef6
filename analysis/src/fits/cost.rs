//! What an effective sample costs, and when a fit's chains were at work.

use std::cmp::Reverse;

use ppamltracer_format::fit::FitEntry;
use serde::Serialize;

/// The time of one effective sample is the product of these. They cover warm-up if the library counts its gradients.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct SampleCost {
    /// With all else that a leapfrog step does. `None` for a sampler without gradients, like the next.
    pub ns_per_gradient: Option<f64>,
    /// How long the trajectories are.
    pub gradients_per_draw: Option<f64>,
    /// The product of those two.
    pub ns_per_draw: f64,
    /// For the worst parameter.
    pub draws_per_sample: f64,
}

impl SampleCost {
    pub(super) fn of(fit: &FitEntry, sampler_ns: u64, gradients: Option<(u64, u64)>, ess: f64) -> Option<Self> {
        let (gradients, ns) = gradients.filter(|&(count, _)| count > 0).unzip();
        let (ns, mut draws) = (ns.unwrap_or(sampler_ns), 0.0);
        for chain in &fit.chains {
            let uncounted = if ns < sampler_ns { chain.state.planned_warm_up.unwrap_or(0) } else { 0 };
            draws += chain.state.iterations?.saturating_sub(uncounted) as f64;
        }
        (ns > 0 && draws > 0.0 && ess > 0.0).then(|| Self {
            ns_per_gradient: gradients.map(|count| ns as f64 / count as f64),
            gradients_per_draw: gradients.map(|count| count as f64 / draws),
            ns_per_draw: ns as f64 / draws,
            draws_per_sample: draws / ess,
        })
    }

    /// For some fits together, each given with its effective samples. `None` if there are none.
    pub(crate) fn pooled(fits: &[(Self, f64)]) -> Option<Self> {
        let total = |per_draw: fn(&Self) -> Option<f64>| -> Option<f64> {
            fits.iter().map(|(cost, ess)| Some(per_draw(cost)? * cost.draws_per_sample * ess)).sum()
        };
        let draws = total(|_| Some(1.0)).filter(|&draws| draws > 0.0)?;
        let (ns, gradients) = (total(|it| Some(it.ns_per_draw))?, total(|it| it.gradients_per_draw));
        Some(Self {
            ns_per_gradient: gradients.map(|count| ns / count),
            gradients_per_draw: gradients.map(|count| count / draws),
            ns_per_draw: ns / draws,
            draws_per_sample: draws / fits.iter().map(|(_, ess)| ess).sum::<f64>(),
        })
    }

    /// The geometric mean of each factor over some runs. `None` unless all have a cost.
    pub fn typical(runs: impl Iterator<Item = Option<Self>>) -> Option<Self> {
        let runs = runs.collect::<Option<Vec<_>>>().filter(|runs| !runs.is_empty())?;
        let mean = |factor: fn(&Self) -> Option<f64>| {
            let logarithms: Option<f64> = runs.iter().map(|run| factor(run).map(f64::ln)).sum();
            logarithms.map(|sum| (sum / runs.len() as f64).exp())
        };
        Some(Self {
            ns_per_gradient: mean(|it| it.ns_per_gradient),
            gradients_per_draw: mean(|it| it.gradients_per_draw),
            ns_per_draw: mean(|it| Some(it.ns_per_draw))?,
            draws_per_sample: mean(|it| Some(it.draws_per_sample))?,
        })
    }

    /// The product of all.
    pub fn ns_per_sample(&self) -> f64 {
        self.ns_per_draw * self.draws_per_sample
    }
}

/// The start and the end of some work, in nanoseconds since 1970.
pub type Stretch = (u64, u64);

/// One for each chain. A chain that has paused is taken to have done all its work just before its last report.
pub fn stretches(fit: &FitEntry) -> Vec<Stretch> {
    let known = fit.chains.iter().filter_map(|chain| chain.state.reported_ns.zip(chain.state.sampler_ns));
    known.map(|(end, ns)| (end.saturating_sub(ns), end)).collect()
}

/// Fits that one process has taken up in turn all end at about one time, so their stretches are moved back to follow each other.
pub fn put_in_turn(mut fits: Vec<&mut Vec<Stretch>>) {
    let last_end = |stretches: &[Stretch]| stretches.iter().map(|stretch| stretch.1).max().unwrap_or(0);
    fits.sort_by_key(|stretches| Reverse(last_end(stretches)));
    let mut free_until = u64::MAX;
    for stretches in fits {
        let shift = last_end(stretches).saturating_sub(free_until);
        for (start, end) in stretches {
            *start = start.saturating_sub(shift);
            *end = end.saturating_sub(shift);
            free_until = free_until.min(*start);
        }
    }
}

/// The time in which any of these is under way.
pub fn covered_ns(stretches: impl IntoIterator<Item = Stretch>) -> u64 {
    let mut stretches = Vec::from_iter(stretches);
    stretches.sort_unstable();
    let (mut covered, mut reached) = (0, 0);
    for (start, end) in stretches {
        covered += end.saturating_sub(start.max(reached));
        reached = reached.max(end);
    }
    covered
}
