//! What a study's figures are, and which of them decide.

use ppamltracer_analysis::counter::ESS_BULK;
use ppamltracer_analysis::{Change, Comparison, Metric};
use serde::Serialize;

#[derive(Serialize)]
pub struct Measure {
    pub metric: Metric,
    pub net: bool,
    pub per: Option<String>,
    /// The events that were counted, in place of time.
    pub count: Option<String>,
    pub looks: usize,
}

impl Measure {
    pub fn is_per_sample(&self) -> bool {
        self.per.as_deref() == Some(ESS_BULK)
    }

    pub fn is_memory(&self) -> bool {
        self.metric == Metric::Memory
    }

    /// What variants are ranked by. Imports and compiling do not grow with the work, so they are left out of a time per unit.
    pub fn headline<'a>(&self, comparison: &'a Comparison) -> &'a Change {
        comparison.sampler.as_ref().filter(|_| self.per.is_some()).unwrap_or(&comparison.wall)
    }

    /// What the gate judges. A count leaves out nested phases, so work that moves into a new one shows only in the sums.
    pub(super) fn gated<'a>(&self, comparison: &'a Comparison) -> Vec<&'a Change> {
        match comparison.sampler.as_ref().filter(|_| self.per.is_some()) {
            Some(all_chains) => vec![all_chains],
            None if self.count.is_some() => comparison.changes().collect(),
            // One phase's growth depends on how high the phases before it have taken the peak.
            None if self.is_memory() => vec![&comparison.wall],
            // Work that moves to other threads shows only in the processes' CPU time.
            None if self.metric == Metric::Cpu => comparison.phases.iter().chain([&comparison.wall]).collect(),
            None => comparison.phases.iter().collect(),
        }
    }
}
