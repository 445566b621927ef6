//! Divides the rise of each process's peak among the phases.
//!
//! A peak never falls, so a stretch of time is also a range of bytes. Every stream of a process sees the same rise. Where the
//! ranges of several calls overlap, they share those bytes by their threads' page faults, so that no byte counts twice.

use std::collections::{BTreeMap, HashMap, HashSet};

use ppamltracer_engine::StreamMemory;
use ppamltracer_format::delay::PeakRise;
use ppamltracer_format::fit::ChainState;
use ppamltracer_format::journal::WriterEntry;

use super::peaks::Peak;
use crate::name::Name;
use crate::trace::{Fate, Writer};

/// The phases that the helpers and `--auto` record for a chain's warm-up, and for its draws.
const WARM_UP: [&str; 4] = ["tuning", "warm-up", "tuning and drawing", "warm-up and sampling"];
const SAMPLING: [&str; 4] = ["drawing", "sampling", "tuning and drawing", "warm-up and sampling"];
/// A thread without faults has this much less claim than one with a fault a second. It gets what no other claims.
const WEIGHT_OF_A_FAULT: u128 = 16;
/// A task runs within some call of its thread's, which has seen the same faults. So its claim is so many times as strong.
const TASKS_LEAD: u64 = 256;
/// A thread that touches new pages as fast as it can has about so many faults a second.
const FULL_FAULT_RATE: u64 = 1_000_000;

/// What one writer's streams have seen.
#[derive(Default)]
pub struct SeenRises {
    /// Each with its tick, and its phase if it had one.
    pub rises: Vec<(u64, Option<Name>, PeakRise)>,
    unfinished: Vec<Unfinished>,
}

/// The latest call that a stream never stopped.
struct Unfinished {
    start: u64,
    phase: Name,
    /// The peak that its stream last saw rise, if it saw any.
    seen_bytes: Option<u64>,
}

impl SeenRises {
    pub fn add(&mut self, memory: &StreamMemory, is_of_tasks: bool, name: impl Fn(usize) -> Name) {
        let weighted = |rise: PeakRise| PeakRise {
            fault_rate: rise.fault_rate.saturating_mul(if is_of_tasks { TASKS_LEAD } else { 1 }),
            ..rise
        };
        self.rises.extend(memory.rises.iter().map(|it| (it.tick, it.phase.map(&name), weighted(it.rise))));
        if let Some((start, phase)) = memory.last_unfinished {
            let seen_bytes = memory.rises.last().map(|it| it.rise.to_bytes);
            self.unfinished.push(Unfinished { start, phase: name(phase), seen_bytes });
        }
    }

    pub fn most_bytes(&self) -> Option<u64> {
        self.rises.iter().map(|(.., rise)| rise.to_bytes).max()
    }

    /// The call in which the process went on to this peak, and the peak before that.
    ///
    /// A thread that has had events since the rise began was not making it. Of the others, the outer ones only wait.
    fn last_call(&self, first_bytes: u64, peak_bytes: u64) -> Option<(Name, u64)> {
        let from = |call: &Unfinished| call.seen_bytes.unwrap_or(first_bytes);
        let unseen = |call: &Unfinished| peak_bytes.saturating_sub(from(call));
        let most_unseen = self.unfinished.iter().map(unseen).max()?;
        let silent = self.unfinished.iter().filter(|call| unseen(call) >= most_unseen / 2);
        silent.max_by_key(|call| call.start).map(|call| (call.phase.clone(), from(call)))
    }
}

#[derive(Default)]
pub struct Growth {
    /// By the process's id, and then by phase.
    pub by_process: HashMap<u32, HashMap<Name, u64>>,
    /// The phases in which a process has died unwatched, after an unknown rise.
    pub unknown: HashSet<Name>,
    /// The phase that each process was in when it died, by its id.
    pub last_phases: HashMap<u32, Name>,
}

/// The first of some names that the trace has a phase of.
type FindPhase<'a> = &'a dyn Fn([&str; 4]) -> Option<Name>;

impl Growth {
    /// `has_phase` says which phases the trace has.
    pub fn add_writer(&mut self, writer: &Writer, seen: &SeenRises, peak: Peak, has_phase: impl Fn(&Name) -> bool) {
        let (entry, find) = (&writer.entry, |names: [&str; 4]| names.into_iter().map(Name::new).find(&has_phase));
        let mut claims = Vec::from_iter(seen.rises.iter().filter_map(|(_, phase, rise)| Some((phase.clone()?, *rise))));
        claims.extend(claims_of_chains(entry, &find));

        let to_bytes = peak.least_bytes.unwrap_or(0);
        let in_a_call = seen.last_call(entry.first_peak_bytes.unwrap_or(to_bytes), to_bytes);
        let last = in_a_call.or_else(|| last_stage(entry, &find)).filter(|_| writer.fate != Fate::Closed);
        if let Some((phase, from_bytes)) = last {
            self.unknown.extend((!peak.is_final).then(|| phase.clone()));
            self.last_phases.insert(entry.pid, phase.clone());
            claims.push((phase, PeakRise { from_bytes, to_bytes, fault_rate: FULL_FAULT_RATE }));
        }

        claims.retain(|(_, rise)| rise.from_bytes < rise.to_bytes);
        let shares = shares(&Vec::from_iter(claims.iter().map(|&(_, rise)| rise)));
        for ((phase, _), bytes) in claims.into_iter().zip(shares) {
            let sum = self.by_process.entry(entry.pid).or_default().entry(phase).or_default();
            *sum = sum.saturating_add(bytes);
        }
    }

    /// Summed over the processes.
    pub fn by_phase(&self) -> HashMap<&Name, u64> {
        let mut sums = HashMap::<_, u64>::new();
        for (phase, &bytes) in self.by_process.values().flatten() {
            sums.entry(phase).and_modify(|sum| *sum = sum.saturating_add(bytes)).or_insert(bytes);
        }
        sums
    }
}

/// The rises during each chain's stages, whose calls may have been recorded after the fact.
fn claims_of_chains(writer: &WriterEntry, find: FindPhase<'_>) -> Vec<(Name, PeakRise)> {
    let mut claims = Vec::new();
    for chain in writer.fits.values().flat_map(|fit| &fit.chains) {
        let ChainState { first_own_peak: first, warm_own_peak: warm, last_own_peak: last, .. } = chain.state;
        for (names, from, to) in [(WARM_UP, first, warm), (SAMPLING, warm.or(first), last)] {
            if let Some((phase, (from_bytes, to_bytes))) = find(names).zip(from.zip(to)) {
                claims.push((phase, PeakRise { from_bytes, to_bytes, fault_rate: 0 }));
            }
        }
    }
    claims
}

/// The stage of the chain that has reported last in a fit without an end, and the peak at that report.
fn last_stage(writer: &WriterEntry, find: FindPhase<'_>) -> Option<(Name, u64)> {
    let unended = writer.fits.values().filter(|fit| fit.last_end().is_none()).flat_map(|fit| &fit.chains);
    let chain = unended.map(|chain| &chain.state).max_by_key(|state| state.reported_ns)?;
    Some((find(if chain.is_warming_up() { WARM_UP } else { SAMPLING })?, chain.last_own_peak?))
}

/// The bytes that each rise gets.
fn shares(rises: &[PeakRise]) -> Vec<u64> {
    let weight = |rise: &PeakRise| (1 + WEIGHT_OF_A_FAULT * u128::from(rise.fault_rate)) as i128;
    let mut changes = BTreeMap::<u64, i128>::new();
    for rise in rises {
        *changes.entry(rise.from_bytes).or_default() += weight(rise);
        *changes.entry(rise.to_bytes).or_default() -= weight(rise);
    }
    // For each level, what a weight of 1 gets of all the bytes below it.
    let mut unit_shares = HashMap::new();
    let (mut share, mut total_weight, mut below) = (0.0, 0, 0);
    for (level, change) in changes {
        if total_weight > 0 {
            share += (level - below) as f64 / total_weight as f64;
        }
        unit_shares.insert(level, share);
        total_weight += change;
        below = level;
    }
    let bytes = |rise: &PeakRise| weight(rise) as f64 * (unit_shares[&rise.to_bytes] - unit_shares[&rise.from_bytes]);
    rises.iter().map(|rise| bytes(rise).round() as u64).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares_of<const N: usize>(rises: [(u64, u64, u64); N]) -> Vec<u64> {
        shares(&rises.map(|(from_bytes, to_bytes, fault_rate)| PeakRise { from_bytes, to_bytes, fault_rate }))
    }

    #[test]
    fn a_bystander_gets_only_what_no_other_thread_has_touched() {
        assert_eq!(shares_of([(100, 900, 5000), (0, 1000, 0)]), [800, 200]);
    }

    #[test]
    fn threads_that_both_grow_share_by_their_faults() {
        assert_eq!(shares_of([(0, 400, 3000), (0, 400, 1000), (700, 800, 0)]), [300, 100, 100]);
    }
}
