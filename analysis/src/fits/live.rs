//! The outlook of chains that are running: the time that they need yet, and whether any is in trouble.

use std::thread;
use std::time::Duration;

use ppamltracer_core::store::{host_name, usage_of};
use ppamltracer_format::fit::{ChainState, FitEntry};
use ppamltracer_format::journal::WriterEntry;

use super::rows::{ChainRow, Concern, FitRow, Stage};
use crate::trace::Trace;

/// Past warm-up, the pace changes mostly as other chains end or begin, and so free or take a core.
const SAMPLING_MARGINS: [f64; 2] = [0.7, 1.4];
/// Adaptation may make iterations many times cheaper, and a hard model many times dearer.
const WARM_UP_MARGINS: [f64; 2] = [0.1, 3.0];
/// No chain is judged before it has run, or has been silent, this long.
const LEAST_NS: u64 = 2_000_000_000;
/// A chain is behind if its iterations take this many times as long as the others', and overdue after that many of its own.
const FAR: f64 = 3.0;
/// A process is idle if it uses under a fiftieth of this while we wait as long.
const PROBE: Duration = Duration::from_millis(100);

/// For the fits that are running.
pub fn add_outlook<'a>(trace: &Trace, fits: impl Iterator<Item = (&'a WriterEntry, &'a FitEntry, &'a mut FitRow)>) {
    let now = trace.definitions.journal.now().zip(trace.zero_epoch_ns());
    let Some(now_ns) = now.map(|(tick, zero_ns)| trace.to_ns(tick).saturating_add_signed(zero_ns)) else { return };
    let mut overdue = Vec::new();
    for (writer, fit, row) in fits {
        let states = Vec::from_iter(fit.chains.iter().map(|chain| chain.state));
        let usual = Usual::of(&states);
        // Chains that are all silent may only be slow to report, so none of them is behind the others.
        let last_report_ns = states.iter().filter_map(|state| state.reported_ns).max().unwrap_or(now_ns);
        let shared_ns =
            if states.iter().any(ChainState::is_complete) { 0 } else { now_ns.saturating_sub(last_report_ns) };
        let running = states.iter().zip(&mut row.chains);
        for (state, chain) in running.filter(|(_, chain)| matches!(chain.stage, Stage::WarmUp | Stage::Sampling)) {
            let silent_ns = now_ns.saturating_sub(state.reported_ns.unwrap_or(now_ns));
            chain.remaining_ns = remaining_ns(state, silent_ns);
            let is_overdue =
                silent_ns > LEAST_NS && state.recent_iteration_ns.is_some_and(|ns| silent_ns as f64 > FAR * ns);
            chain.concern = usual.and_then(|usual| usual.behind(state, silent_ns.saturating_sub(shared_ns)));
            if is_overdue && writer.host == host_name() {
                overdue.push((state.pid.map_or(writer.pid, |pid| pid as u32), silent_ns, chain));
            }
        }
    }
    mark_idle(overdue);
}

fn remaining_ns(state: &ChainState, silent_ns: u64) -> Option<[u64; 2]> {
    let (done, recent_ns) = (state.iterations?, state.recent_iteration_ns?);
    let left = state.planned_iterations?.saturating_sub(done) as f64;
    let draws = done.saturating_sub(state.planned_warm_up.unwrap_or(0)) as f64;
    let (mean_ns, [low, high]) = match state.sampling_ns.filter(|_| draws > 0.0) {
        // The mean of a few draws says little, since one trajectory may be many times as long as the next.
        Some(ns) => {
            let doubt = 1.0 + 2.0 / draws.min(left).max(1.0).sqrt();
            (ns as f64 / draws, [SAMPLING_MARGINS[0] / doubt, SAMPLING_MARGINS[1] * doubt])
        }
        None => (recent_ns, WARM_UP_MARGINS),
    };
    let least = (left * mean_ns.min(recent_ns) * low) as u64;
    let most = (left * mean_ns.max(recent_ns) * high) as u64;
    Some([least.saturating_sub(silent_ns), most])
}

/// How the quicker half of a fit's chains fares, as shown by the slowest among them.
#[derive(Clone, Copy)]
struct Usual {
    iteration_ns: f64,
    spent_ns: u64,
}

impl Usual {
    fn of(chains: &[ChainState]) -> Option<Self> {
        let of_one = |state: &ChainState| {
            let (spent_ns, iterations) = (state.sampler_ns?, state.iterations.filter(|&count| count > 0)?);
            Some(Self { iteration_ns: spent_ns as f64 / iterations as f64, spent_ns })
        };
        let mut all = Vec::from_iter(chains.iter().filter_map(of_one));
        all.sort_by(|a, b| a.iteration_ns.total_cmp(&b.iteration_ns));
        (all.len() > 1).then(|| all[(all.len() - 1) / 2])
    }

    fn behind(self, state: &ChainState, silent_ns: u64) -> Option<Concern> {
        // A silent chain may have made iterations that it has yet to report, so only a long silence counts.
        let unreported_ns = if silent_ns > self.spent_ns / 4 { silent_ns } else { 0 };
        let spent_ns = state.sampler_ns?.saturating_add(unreported_ns);
        let ratio = spent_ns as f64 / state.iterations?.max(1) as f64 / self.iteration_ns;
        // Every chain's first iterations are slow, so one that has started later must first have had as long.
        let can_be_judged = spent_ns >= LEAST_NS.max(self.spent_ns / 2) && ratio.is_finite();
        (can_be_judged && ratio >= FAR).then_some(Concern::Behind { ratio })
    }
}

/// Watches the processes of these chains for a moment, all at once.
fn mark_idle(overdue: Vec<(u32, u64, &mut ChainRow)>) {
    if overdue.is_empty() {
        return;
    }
    let cpu_ns = |pid| usage_of(pid).map(|usage| usage.cpu_ns);
    let before = Vec::from_iter(overdue.iter().map(|&(pid, ..)| cpu_ns(pid)));
    thread::sleep(PROBE);
    for ((pid, silent_ns, chain), before) in overdue.into_iter().zip(before) {
        let used_ns = cpu_ns(pid).zip(before).map(|(now, before)| now.saturating_sub(before));
        if used_ns.is_some_and(|ns| Duration::from_nanos(ns) < PROBE / 50) {
            (chain.concern, chain.remaining_ns) = (Some(Concern::Idle { silent_ns }), None);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: u64 = 1_000_000_000;

    fn chain(iterations: u64, seconds: u64) -> ChainState {
        ChainState { iterations: Some(iterations), sampler_ns: Some(seconds * SECOND), ..ChainState::default() }
    }

    #[test]
    fn only_a_chain_that_is_slow_in_its_own_time_is_behind() {
        let chains = [chain(2000, 20), chain(1900, 20), chain(200, 20), chain(10, 3), chain(1000, 11)];
        let usual = Usual::of(&chains).unwrap();
        assert_eq!(chains.map(|chain| usual.behind(&chain, 0).is_some()), [false, false, true, false, false]);
    }

    #[test]
    fn the_range_narrows_once_warm_up_is_over() {
        let width = |iterations: u64| {
            let [least, most] = remaining_ns(
                &ChainState {
                    planned_warm_up: Some(1000),
                    planned_iterations: Some(3000),
                    recent_iteration_ns: Some(1e6),
                    sampling_ns: iterations.checked_sub(1000).map(|draws| draws * 1_000_000),
                    ..chain(iterations, 1)
                },
                0,
            )
            .unwrap();
            assert!((least..most).contains(&((3000 - iterations) * 1_000_000)));
            most as f64 / least as f64
        };
        assert!(width(500) > 10.0 && width(1500) < 2.5);
    }
}
