//! Change per phase between two sets of runs.

use std::collections::BTreeSet;

use serde::Serialize;

use super::counters::{self, CounterChange};
use super::estimate::{Estimate, RISK, Side};
use super::measured::{Measured, Pick, measure};
use super::runs::{Metric, Observation, Run, Unit};
use crate::name::Name;

const CONFIDENCE: f64 = 0.95;
/// Counts differ by some tens of events with the size of the environment, or the digits of a process id.
pub const LEAST_CHANGE_OF_A_COUNT: f64 = 100.0;
/// A phase under this part of the whole is mostly the timer's rounding, and more runs would not narrow its interval.
pub(super) const NEGLIGIBLE: f64 = 0.01;
/// A few slow runs fail a gate if they make the ratio of the means so many times that of the typical runs.
const GROSS: f64 = 1.5;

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
    /// For an unclear one, about how many runs a side would do, if [`MAX_SUGGESTED_RUNS`](crate::MAX_SUGGESTED_RUNS) would.
    pub runs_needed: Option<usize>,
    /// After over before by the plain means, if a few slow runs make that tell another story than the typical runs. The
    /// verdict is then neither the same nor faster.
    pub erratic_ratio: Option<f64>,
    /// Those runs are the later ones, they are far slower, and the whole run is the longer for it.
    #[serde(skip)]
    has_gross_runs: bool,
    /// In the earlier runs.
    pub before: Option<Measured>,
    /// In the later runs.
    pub after: Option<Measured>,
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
    /// The same for warm-up and sampling over all chains, if `run --auto` has seen a sampler in every run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub sampler: Option<Change>,
    /// For counts: the same with all that is outside the phases, such as start-up and the threads of a library.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub program: Option<Change>,
    /// The counters that every run has. Their intervals hold together, apart from the others.
    pub counters: Vec<CounterChange>,
}

/// How sure a comparison must be.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Rules {
    /// A ratio within this fraction of 1 counts as the same.
    pub tolerance: f64,
    /// How many variants are compared with the baseline. The intervals of all hold together.
    pub variants: usize,
    /// They hold at each of so many looks.
    pub looks: usize,
}

impl Rules {
    /// For one variant, and one look.
    pub fn new(tolerance: f64) -> Self {
        Self { tolerance, variants: 1, looks: 1 }
    }
}

fn is_trifle(before: &Option<Measured>, after: &Option<Measured>) -> bool {
    let both = before.as_ref().zip(after.as_ref());
    both.is_some_and(|(a, b)| a.unit == Unit::Count && (a.total - b.total).abs() < LEAST_CHANGE_OF_A_COUNT)
}

impl Comparison {
    /// Compares runs, each of which counts as one measurement however many calls it has.
    pub fn of(before: &[Run], after: &[Run], tolerance: f64) -> Self {
        let [before, after] = [before, after].map(|runs| Vec::from_iter(runs.iter().map(Observation::from)));
        Self::between(&before, &after, Rules::new(tolerance))
    }

    /// The same by any measure.
    pub fn between(before: &[Observation], after: &[Observation], rules: Rules) -> Self {
        let [earlier, later] =
            [before, after].map(|runs| BTreeSet::from_iter(runs.iter().flat_map(Observation::phases)));
        let has_sampler = !before.is_empty() && before.iter().chain(after).all(|run| run.sampler.is_some());
        let shared_risk = RISK / (rules.variants * rules.looks) as f64;
        let risk = shared_risk / (earlier.intersection(&later).count() + 1 + usize::from(has_sampler)) as f64;
        let quickest_whole = before.iter().map(Observation::whole).fold(f64::INFINITY, f64::min);
        let change = |name: &Name, pick: Pick<'_>| {
            let mut sides = measure(&[before, after], pick).into_iter();
            let change =
                Change::new(name.clone(), sides.next().flatten(), sides.next().flatten(), risk, rules.tolerance);
            change.minding_slow_runs(rules.tolerance, NEGLIGIBLE * quickest_whole)
        };
        let mut phases: Vec<Change> =
            earlier.union(&later).map(|name| change(name, &|run| run.phases.get(name).copied())).collect();
        phases.sort_by(|a, b| b.size().total_cmp(&a.size()));
        let is_count = before.iter().any(|run| run.unit == Unit::Count);
        Self {
            format: 1,
            before_runs: before.len(),
            after_runs: after.len(),
            confidence: CONFIDENCE,
            tolerance: rules.tolerance,
            metric: Metric::Wall,
            net: false,
            phases,
            wall: change(&Name::new(if is_count { "all phases" } else { "whole trace" }), &|run| Some(run.whole)),
            sampler: has_sampler.then(|| change(&Name::new("all chains"), &|run| run.sampler)),
            program: is_count.then(|| change(&Name::new("whole program"), &|run| run.program)),
            counters: counters::changes([before, after], shared_risk, rules.tolerance),
        }
    }

    /// The phases, and then the sums.
    pub fn changes(&self) -> impl Iterator<Item = &Change> {
        self.phases.iter().chain(&self.sampler).chain([&self.wall]).chain(&self.program)
    }

    /// By what fraction the widest interval reaches beyond its ratio, but for phases under 1% of the whole. `None` without
    /// intervals.
    pub fn widest(&self) -> Option<(&Name, f64)> {
        let least = NEGLIGIBLE * self.sampler.as_ref().unwrap_or(&self.wall).size();
        let widths = self
            .changes()
            .filter(|it| it.size() >= least)
            .filter_map(|it| Some((it, it.ratio?)))
            .map(|(it, ratio)| Some((&it.name, it.high? / ratio - 1.0)));
        widths.collect::<Option<Vec<_>>>()?.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

impl Change {
    /// Whether it is surely slower, and seems so by more than this fraction, or is so on average through a few runs.
    pub fn is_regression(&self, fraction: f64) -> bool {
        let rose_from_zero = self.verdict == Verdict::Slower && self.ratio.is_none();
        let is_above = self.low > Some(1.0) && self.ratio > Some(1.0 + fraction);
        let is_erratic = self.has_gross_runs && self.erratic_ratio > Some(1.0 + fraction);
        rose_from_zero || is_erratic || (is_above && !is_trifle(&self.before, &self.after))
    }

    /// The verdict leaves out the slowest runs, so it must not stand where they contradict it. A change of the mean by less
    /// than `least` is jitter.
    fn minding_slow_runs(mut self, tolerance: f64, least: f64) -> Self {
        let Some(((before, after), ratio)) = self.before.as_ref().zip(self.after.as_ref()).zip(self.ratio) else {
            return self;
        };
        let (before, after) = (before.mean(), after.mean());
        let mean_ratio = after / before;
        if !mean_ratio.is_finite() || (after - before).abs() < least {
            return self;
        }
        let is_higher = mean_ratio > (1.0 + tolerance) * ratio.max(1.0);
        let is_gross = is_higher && mean_ratio > GROSS * ratio;
        let contradicts = match self.verdict {
            Verdict::Same => is_higher || mean_ratio < (1.0 - tolerance) * ratio.min(1.0),
            Verdict::Faster => is_higher,
            Verdict::Unclear => is_gross && self.low.is_some(),
            Verdict::Slower | Verdict::Added | Verdict::Removed => false,
        };
        self.has_gross_runs = is_gross && self.low.is_some();
        if contradicts || self.has_gross_runs {
            self.erratic_ratio = Some(mean_ratio);
        }
        if contradicts {
            self.verdict = Verdict::Unclear;
            self.runs_needed = None;
        }
        self
    }

    fn size(&self) -> f64 {
        self.before.iter().chain(&self.after).map(|it| it.total).fold(0.0, f64::max)
    }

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
            _ if is_trifle(&before, &after) => Verdict::Same,
            Some((low, high)) if low >= 1.0 - tolerance && high <= 1.0 + tolerance => Verdict::Same,
            Some((low, _)) if low > 1.0 => Verdict::Slower,
            Some((_, high)) if high < 1.0 => Verdict::Faster,
            _ => Verdict::Unclear,
        };
        let has_ratio = before.iter().chain(&after).all(|it| it.unit != Unit::Count || it.total > 0.0);
        let (low, high) = interval.filter(|_| has_ratio).unzip();
        let ratio = estimate.as_ref().filter(|_| has_ratio).map(Estimate::ratio);
        let runs_needed = estimate.filter(|_| verdict == Verdict::Unclear).and_then(|it| it.runs_needed(tolerance));
        Self { name, ratio, low, high, verdict, runs_needed, erratic_ratio: None, has_gross_runs: false, before, after }
    }
}
