//! Figures for each lane, and how unevenly the lanes spent their time.

use std::collections::BTreeMap;

use serde::Serialize;

use super::parts::{Account, NetSum, TimeParts};
use super::tally::Tally;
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
    /// What that consists of. A lane's total and its self time are both its busy time.
    #[serde(flatten)]
    pub parts: TimeParts,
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
    #[serde(flatten)]
    pub parts: TimeParts,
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

/// The lane with the most self time in phases that other lanes have too.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Slowest {
    /// The lane.
    pub lane: Name,
    /// That time.
    pub busy_ns: u64,
    /// The median of the other lanes.
    pub others_ns: u64,
    /// The phase in which it most exceeds the other lanes' median.
    pub phase: Name,
    /// By how much.
    pub extra_ns: u64,
}

pub fn rows(tally: &Tally, trace: &Trace) -> Vec<LaneRow> {
    let phase = |(name, account): (&Name, &Account)| {
        let (times, (total_ns, self_ns, parts)) = (account.times, account.figures(trace, NetSum::default()));
        LanePhase { name: name.clone(), calls: times.calls, unfinished: times.unfinished, total_ns, self_ns, parts }
    };
    let (mut rows, ranks_by_what_is_sure) = (Vec::new(), tally.ranks_by_what_is_sure(trace));
    for (name, (lane, times)) in &tally.lanes {
        let mut phases: Vec<LanePhase> = times.iter().map(phase).collect();
        phases.sort_by(|a, b| b.total_ns.cmp(&a.total_ns).then_with(|| a.name.cmp(&b.name)));
        if ranks_by_what_is_sure {
            phases.sort_by_key(|phase| std::cmp::Reverse(phase.parts.net_total_range_ns));
        }
        let mut within = NetSum::default();
        if ranks_by_what_is_sure {
            phases.iter().for_each(|phase| within.add_self(&phase.parts));
        }
        let (busy_ns, _, mut parts) = lane.as_lane().figures(trace, within);
        if parts.is_self_a_bound {
            parts.net_total_range_ns[0] = 0;
        }
        rows.push(LaneRow {
            name: name.clone(),
            calls: phases.iter().map(|phase| phase.calls).sum(),
            busy_ns,
            parts,
            phases,
        });
    }
    rows.sort_by(|a, b| b.busy_ns.cmp(&a.busy_ns).then_with(|| a.name.cmp(&b.name)));
    rows
}

type LaneTimes<'a> = Vec<(u64, &'a Name)>;

/// The self times of each phase that is on several lanes, in ascending order. Bounds cannot be compared.
fn shared_phases(lanes: &[LaneRow]) -> BTreeMap<&Name, LaneTimes<'_>> {
    let mut phases = BTreeMap::<&Name, LaneTimes<'_>>::new();
    for lane in lanes {
        for phase in lane.phases.iter().filter(|phase| !phase.parts.is_self_a_bound) {
            phases.entry(&phase.name).or_default().push((phase.self_ns, &lane.name));
        }
    }
    phases.retain(|_, times| times.len() > 1);
    phases.values_mut().for_each(|times| times.sort());
    phases
}

/// `times` is in order, and has a lane other than `lane`.
fn median_without(lane: &Name, times: &LaneTimes<'_>) -> u64 {
    let others: Vec<u64> = times.iter().filter(|other| other.1 != lane).map(|other| other.0).collect();
    others[(others.len() - 1) / 2].midpoint(others[others.len() / 2])
}

pub fn imbalance(lanes: &[LaneRow]) -> Vec<Imbalance> {
    let compare = |(phase, times): (&Name, LaneTimes<'_>)| {
        let (slowest_ns, slowest) = times[times.len() - 1];
        let others_ns = median_without(slowest, &times);
        Imbalance { phase: phase.clone(), lanes: times.len(), slowest: slowest.clone(), slowest_ns, others_ns }
    };
    let mut rows: Vec<Imbalance> = shared_phases(lanes).into_iter().map(compare).collect();
    rows.sort_by_key(|row| std::cmp::Reverse(row.slowest_ns - row.others_ns));
    rows
}

pub fn slowest(lanes: &[LaneRow]) -> Option<Slowest> {
    if lanes.iter().any(|lane| lane.parts.is_self_a_bound) {
        return None;
    }
    let phases = shared_phases(lanes);
    let mut sums = BTreeMap::<&Name, u64>::new();
    for &(time, lane) in phases.values().flatten() {
        let sum = sums.entry(lane).or_default();
        *sum = sum.saturating_add(time);
    }
    let mut busy: LaneTimes<'_> = sums.into_iter().map(|(lane, time)| (time, lane)).collect();
    busy.sort();
    let &(busy_ns, lane) = busy.last()?;
    let excesses = phases.iter().filter_map(|(&phase, times)| {
        let own = times.iter().find(|time| time.1 == lane)?.0;
        Some((own.saturating_sub(median_without(lane, times)), phase))
    });
    let (extra_ns, phase) = excesses.max()?;
    Some(Slowest {
        lane: lane.clone(),
        busy_ns,
        others_ns: median_without(lane, &busy),
        phase: phase.clone(),
        extra_ns,
    })
}
