//! Figures for each lane, and how unevenly the lanes spent their time.

use std::collections::BTreeMap;

use serde::Serialize;

use super::tally::{Tally, Times};
use crate::name::Name;
use crate::trace::Trace;

/// All lanes of one name.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LaneRow {
    /// Its name.
    pub name: Name,
    /// Its calls, of all phases.
    pub calls: u64,
    /// Time during which any call was open.
    pub busy_ns: u64,
    /// Its phases, the largest total first.
    pub phases: Vec<LanePhase>,
}

/// One phase on one lane. The fields are those of [`PhaseRow`](super::PhaseRow).
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct LanePhase {
    pub name: Name,
    pub calls: u64,
    pub unfinished: u64,
    pub total_ns: u64,
    pub self_ns: u64,
}

/// How one phase's self time differs between the lanes that have it. Self time is used because a
/// total would blame every enclosing phase too.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Imbalance {
    /// The phase.
    pub phase: Name,
    /// How many lanes have it.
    pub lanes: usize,
    /// The lane that spent the most time in it.
    pub slowest: Name,
    /// That time.
    pub slowest_ns: u64,
    /// The median of the other lanes.
    pub others_ns: u64,
}

pub fn rows(tally: &Tally, trace: &Trace) -> Vec<LaneRow> {
    let phase = |(name, times): (&Name, &Times)| LanePhase {
        name: name.clone(),
        calls: times.calls,
        unfinished: times.unfinished,
        total_ns: trace.to_ns(times.total),
        self_ns: trace.to_ns(times.own),
    };
    let mut rows = Vec::new();
    for (name, times) in &tally.lanes {
        let mut phases: Vec<LanePhase> = times.iter().map(phase).collect();
        phases.sort_by(|a, b| b.total_ns.cmp(&a.total_ns).then_with(|| a.name.cmp(&b.name)));
        let busy_ns = trace.to_ns(times.values().fold(0, |sum: u64, times| sum.saturating_add(times.own)));
        rows.push(LaneRow { name: name.clone(), calls: phases.iter().map(|phase| phase.calls).sum(), busy_ns, phases });
    }
    rows.sort_by(|a, b| b.busy_ns.cmp(&a.busy_ns).then_with(|| a.name.cmp(&b.name)));
    rows
}

pub fn imbalance(lanes: &[LaneRow]) -> Vec<Imbalance> {
    let mut by_phase = BTreeMap::<&Name, Vec<(u64, &Name)>>::new();
    for lane in lanes {
        lane.phases.iter().for_each(|phase| by_phase.entry(&phase.name).or_default().push((phase.self_ns, &lane.name)));
    }
    let compare = |(phase, mut times): (&Name, Vec<(u64, &Name)>)| {
        times.sort();
        let (&(slowest_ns, slowest), others) = times.split_last().filter(|(_, others)| !others.is_empty())?;
        let others_ns = others[(others.len() - 1) / 2].0.midpoint(others[others.len() / 2].0);
        Some(Imbalance { phase: phase.clone(), lanes: times.len(), slowest: slowest.clone(), slowest_ns, others_ns })
    };
    let mut rows: Vec<Imbalance> = by_phase.into_iter().filter_map(compare).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.slowest_ns - row.others_ns));
    rows
}
