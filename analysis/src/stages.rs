//! Divides a whole run among a few stages, whose times add up to it.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::fact::Fact;
use serde::{Serialize, Serializer};

use crate::name::Name;
use crate::trace::Trace;

/// What a program that fits models spends its time on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum RunStage {
    Sampling,
    /// Waiting for Stan while none of its chains is sampling: it reads the data and starts, or its draws come back.
    AroundChains,
    Compiling,
    Imports,
    Building,
    PriorSampling,
    Optimising,
    Conversion,
    LogLikelihoods,
    Loo,
    Predictions,
    Diagnostics,
    OwnWork,
    Rest,
}

/// Each with the phase of `run --auto` whose self time it has.
const PHASES: [(RunStage, &str); 12] = [
    (RunStage::AroundChains, "waiting for the chains"),
    (RunStage::Compiling, "compilation"),
    (RunStage::Imports, "imports"),
    (RunStage::Building, "building"),
    (RunStage::PriorSampling, "prior sampling"),
    (RunStage::Optimising, "fit"),
    (RunStage::Conversion, "conversion"),
    (RunStage::LogLikelihoods, "log-likelihood"),
    (RunStage::Loo, "LOO"),
    (RunStage::Predictions, "predictive sampling"),
    (RunStage::Diagnostics, "diagnostics"),
    (RunStage::OwnWork, "ppamltracer's own work"),
];

impl RunStage {
    /// The stage that a phase of this name belongs to, unless that is sampling or the rest.
    pub fn of_phase(name: &Name) -> Option<Self> {
        PHASES.into_iter().find_map(|(stage, phase)| (phase.as_bytes() == name.as_bytes()).then_some(stage))
    }

    /// What a sentence calls it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Sampling => "sampling",
            Self::AroundChains => "starting and collecting chains",
            Self::Compiling => "compiling",
            Self::Imports => "imports",
            Self::Building => "building the model",
            Self::PriorSampling => "prior sampling",
            Self::Optimising => "optimising",
            Self::Conversion => "conversion",
            Self::LogLikelihoods => "log-likelihoods",
            Self::Loo => "LOO",
            Self::Predictions => "predictions",
            Self::Diagnostics => "diagnostics",
            Self::OwnWork => "ppamltracer",
            Self::Rest => "the rest",
        }
    }
}

impl Serialize for RunStage {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.name())
    }
}

/// One stage's part of the run.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct StageRow {
    /// The stage.
    pub name: RunStage,
    /// Its wall time.
    pub ns: u64,
}

/// The time of each stage in one process.
pub type StageTimes = BTreeMap<RunStage, u64>;

/// The largest first, and the rest last. `processes` are in the order of their starts.
///
/// Sampling is the time in which any chain ran. The first process's stages come next. The other processes may have worked side
/// by side, so if their stages do not fit in what is left, they share that in proportion.
pub fn divide(whole_ns: u64, sampling_ns: u64, processes: &[StageTimes]) -> Vec<StageRow> {
    let mut processes = processes.to_vec();
    for waiting_ns in processes.iter_mut().filter_map(|times| times.get_mut(&RunStage::AroundChains)) {
        *waiting_ns = waiting_ns.saturating_sub(sampling_ns);
    }
    let (first, others) = processes.split_at(processes.len().min(1));
    let sampling = [StageTimes::from([(RunStage::Sampling, sampling_ns)])];
    let (mut times, mut left_ns) = (StageTimes::new(), whole_ns);
    for claims in [&sampling, first, others] {
        let wanted_ns: u128 = claims.iter().flatten().map(|(_, &ns)| u128::from(ns)).sum();
        let granted_ns = wanted_ns.min(left_ns.into());
        for (&stage, &ns) in claims.iter().flatten() {
            let share_ns = (u128::from(ns) * granted_ns / wanted_ns.max(1)) as u64;
            *times.entry(stage).or_default() += share_ns;
            left_ns -= share_ns;
        }
    }
    let mut rows = Vec::from_iter(times.into_iter().map(|(name, ns)| StageRow { name, ns }).filter(|row| row.ns > 0));
    rows.sort_by_key(|row| Reverse(row.ns));
    rows.push(StageRow { name: RunStage::Rest, ns: left_ns });
    rows
}

impl Trace {
    /// Whether any sampler has reported a fit.
    pub fn has_fits(&self) -> bool {
        self.writers.values().any(|writer| !writer.entry.fits.is_empty())
    }

    /// Whether `run --auto` has seen nothing but libraries being loaded.
    pub fn has_only_imports(&self) -> bool {
        let mut phases = self.definitions.named.iter().filter(|((kind, _), _)| *kind == Kind::Phase);
        !self.has_fits() && phases.all(|(_, phase)| RunStage::of_phase(&phase.name) == Some(RunStage::Imports))
    }

    /// Whether `run --auto` has seen a library of models at work.
    pub fn has_automatic_stages(&self) -> bool {
        let mut phases = self.definitions.journal.facts.iter().filter_map(|fact| match fact {
            Fact::Calls { name, .. } => Some(RunStage::of_phase(&Name::new(name))),
            _ => None,
        });
        self.narrowing.is_none() && phases.any(|stage| stage.is_some_and(|stage| stage != RunStage::Imports))
    }
}

#[cfg(test)]
mod tests {
    use super::RunStage::*;
    use super::*;

    #[test]
    fn workers_share_what_the_first_process_leaves() {
        let worker = StageTimes::from([(Compiling, 30), (Imports, 10)]);
        let rows = divide(100, 50, &[StageTimes::from([(Imports, 10)]), worker.clone(), worker]);
        let times = Vec::from_iter(rows.iter().map(|row| (row.name, row.ns)));
        assert_eq!(times, [(Sampling, 50), (Compiling, 30), (Imports, 20), (Rest, 0)]);
    }
}
