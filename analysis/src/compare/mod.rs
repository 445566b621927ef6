//! Change per phase between two sets of runs. These types are also the JSON of `ppamltracer compare`.

mod estimate;

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use serde::Serialize;

pub use estimate::{MAX_SUGGESTED_RUNS, MIN_RUNS};

use crate::error::Result;
use crate::locate::locate_all;
use crate::name::Name;
use crate::summary::Summary;
use estimate::{Estimate, Side, Timer};

const CONFIDENCE: f64 = 0.95;
/// The chance that any of a comparison's intervals misses. Each phase gets an equal part (Bonferroni).
/// Student's distribution only approximates that of a trimmed mean, so this leaves a margin.
const RISK: f64 = 0.04;

/// The bases of the traces at these paths, each once however many of its files are named.
/// A folder stands for all the traces in it.
pub fn find_runs(given: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let (mut bases, mut seen) = (Vec::new(), HashSet::new());
    for path in given {
        for paths in locate_all(path)? {
            if seen.insert(paths.master().canonicalize().unwrap_or_else(|_| paths.master())) {
                bases.push(paths.base().to_owned());
            }
        }
    }
    Ok(bases)
}

/// What a comparison needs of one run.
#[derive(Clone, Debug)]
pub struct Run {
    /// The length of its timer's tick.
    pub tick_ns: f64,
    /// From its first time to its last.
    pub wall_ns: u64,
    /// The calls and the total nanoseconds of each phase.
    pub phases: BTreeMap<Name, (u64, u64)>,
}

impl From<&Summary> for Run {
    fn from(summary: &Summary) -> Self {
        Self {
            tick_ns: 1e9 / summary.ticks_per_second as f64,
            wall_ns: summary.wall_ns,
            phases: summary.phases.iter().map(|phase| (phase.name.clone(), (phase.calls, phase.total_ns))).collect(),
        }
    }
}

impl Run {
    /// With CPU times: the processes' for the whole, and the phases' where they are known. `None` if the first is not.
    pub fn of_cpu_times(summary: &Summary) -> Option<Self> {
        let processes = summary.processes.iter().filter_map(|process| process.cpu_ns);
        let phases = summary.phases.iter().filter_map(|it| Some((it.name.clone(), (it.calls, it.parts.cpu_ns?))));
        Some(Self { wall_ns: processes.reduce(u64::saturating_add)?, phases: phases.collect(), ..Self::from(summary) })
    }
}

/// Which time is compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Metric {
    /// The time that passed.
    #[default]
    Wall,
    /// The time that threads ran.
    Cpu,
}

/// What the runs show about a phase.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    /// The interval is below 1, and not within the tolerance.
    Faster,
    /// The interval is above 1, and not within the tolerance.
    Slower,
    /// The interval is within the tolerance.
    Same,
    /// None of those.
    Unclear,
    /// No earlier run has it.
    Added,
    /// No later run has it.
    Removed,
}

/// One phase's total time, before and after.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Change {
    /// The phase.
    pub name: Name,
    /// After over before.
    pub ratio: Option<f64>,
    /// The ratio's interval, given enough runs.
    pub low: Option<f64>,
    /// Its other end.
    pub high: Option<f64>,
    /// What that shows.
    pub verdict: Verdict,
    /// For an unclear one, about how many runs a side would do, if [`MAX_SUGGESTED_RUNS`] would.
    pub runs_needed: Option<usize>,
    /// In the earlier runs.
    pub before: Option<Measured>,
    /// In the later runs.
    pub after: Option<Measured>,
}

/// A phase in the runs of one side.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Measured {
    /// The typical total: the mean without the slowest fifth of the runs, geometric unless one is 0.
    pub total_ns: u64,
    /// The median number of calls.
    pub calls: u64,
    /// The total in each run.
    pub runs_ns: Vec<u64>,
}

/// How the later runs differ from the earlier.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Comparison {
    /// The version of this shape.
    pub format: u32,
    /// How many earlier runs there are.
    pub before_runs: usize,
    /// How many later ones.
    pub after_runs: usize,
    /// The least chance that all the intervals hold.
    pub confidence: f64,
    /// A ratio within this fraction of 1 counts as the same.
    pub tolerance: f64,
    /// What the runs' times are. Whoever made the runs sets this and the next.
    pub metric: Metric,
    /// The phases' times leave out what recording cost.
    pub net: bool,
    /// The phases, the largest first.
    pub phases: Vec<Change>,
    /// The same from each trace's first time to its last.
    pub wall: Change,
}

impl Comparison {
    /// Compares runs, each of which counts as one measurement however many calls it has.
    pub fn of(before: &[Run], after: &[Run], tolerance: f64) -> Self {
        fn names(runs: &[Run]) -> BTreeSet<&Name> {
            runs.iter().flat_map(|run| run.phases.keys()).collect()
        }
        let (earlier, later) = (names(before), names(after));
        let risk = RISK / (earlier.intersection(&later).count() + 1) as f64;
        let fewest = before.len().min(after.len());
        let change = |name: &Name, of: &dyn Fn(&Run) -> Option<(u64, u64)>| {
            let has_zeros = before.iter().chain(after).any(|run| of(run).is_none_or(|(_, ns)| ns == 0));
            let [before, after] = [before, after].map(|runs| measure(runs, fewest, has_zeros, of));
            Change::new(name.clone(), before, after, risk, tolerance)
        };
        let mut phases: Vec<Change> =
            earlier.union(&later).map(|name| change(name, &|run| run.phases.get(name).copied())).collect();
        let size = |change: &Change| change.before.iter().chain(&change.after).map(|side| side.total_ns).max();
        phases.sort_by_key(|change| std::cmp::Reverse(size(change)));
        Self {
            format: 1,
            before_runs: before.len(),
            after_runs: after.len(),
            confidence: CONFIDENCE,
            tolerance,
            metric: Metric::Wall,
            net: false,
            phases,
            wall: change(&Name::new("whole trace"), &|run| Some((1, run.wall_ns))),
        }
    }

    /// The phases that are surely slower, and seem so by more than this fraction.
    pub fn regressions(&self, fraction: f64) -> impl Iterator<Item = &Change> {
        self.phases.iter().filter(move |change| change.low > Some(1.0) && change.ratio > Some(1.0 + fraction))
    }
}

/// `None` if no run has the phase. A run without it took no time.
fn measure(
    runs: &[Run],
    fewest: usize,
    has_zeros: bool,
    of: &dyn Fn(&Run) -> Option<(u64, u64)>,
) -> Option<(Measured, Side)> {
    runs.iter().find_map(of)?;
    let (mut calls, runs_ns): (Vec<u64>, Vec<u64>) = runs.iter().map(|run| of(run).unwrap_or_default()).unzip();
    calls.sort_unstable();
    let calls = calls[(calls.len() - 1) / 2].midpoint(calls[calls.len() / 2]);
    let tick_ns = runs.iter().map(|run| run.tick_ns).fold(1.0, f64::max);
    // Rounding a call's two ends down to ticks has a variance of a sixth of a tick squared.
    let timer = Timer { tick_ns, rounding_ns: tick_ns * (calls.max(1) as f64 / 6.0).sqrt() };
    let side = Side::of(&runs_ns, &timer, fewest, has_zeros);
    let total_ns = if runs_ns.iter().all(|&ns| ns == 0) { 0 } else { side.centre.exp().round() as u64 };
    Some((Measured { total_ns, calls, runs_ns }, side))
}

impl Change {
    fn new(
        name: Name,
        before: Option<(Measured, Side)>,
        after: Option<(Measured, Side)>,
        risk: f64,
        tolerance: f64,
    ) -> Self {
        let ((before, earlier), (after, later)) = (before.unzip(), after.unzip());
        let estimate = earlier.zip(later).map(|(before, after)| Estimate { before, after, risk });
        let interval = estimate.as_ref().and_then(Estimate::interval);
        let verdict = match interval {
            _ if before.is_none() => Verdict::Added,
            _ if after.is_none() => Verdict::Removed,
            Some((low, high)) if low >= 1.0 - tolerance && high <= 1.0 + tolerance => Verdict::Same,
            Some((low, _)) if low > 1.0 => Verdict::Slower,
            Some((_, high)) if high < 1.0 => Verdict::Faster,
            _ => Verdict::Unclear,
        };
        let (ratio, (low, high)) = (estimate.as_ref().map(Estimate::ratio), interval.unzip());
        let runs_needed = estimate.filter(|_| verdict == Verdict::Unclear).and_then(|it| it.runs_needed(tolerance));
        Self { name, ratio, low, high, verdict, runs_needed, before, after }
    }
}
