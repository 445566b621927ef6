//! Which variant is ahead, by how much, and why.

use std::collections::BTreeMap;

use ppamltracer_analysis::counter::ESS_BULK;
use ppamltracer_analysis::{Change, Comparison, FindingKind, Observation, Rules, SampleCost};

use super::measure::Measure;
use super::runs::{Observed, divided};

/// What a study says first.
pub struct Lead {
    /// Of two variants, the later against the baseline. Of more, the best against the second best.
    pub contest: Contest,
    /// Of more than two: the best against the baseline, unless that is one of the first two.
    pub against_baseline: Option<Contest>,
    pub has_many_variants: bool,
}

/// One variant against another.
pub struct Contest {
    pub name: String,
    pub other: String,
    /// By the study's measure.
    pub change: Change,
    /// By the sampler's time for each effective sample, if the runs have that and it is not the study's measure.
    pub per_sample: Option<Change>,
    /// The typical cost of an effective sample, in the other and then in this one.
    pub costs: Option<[SampleCost; 2]>,
    /// The kinds of findings that most runs of the other have, and those of this one.
    pub findings: [Vec<FindingKind>; 2],
}

impl Lead {
    /// `ranking` has the variants' indexes, the best first.
    pub fn of(observed: &Observed, baseline: usize, ranking: &[usize], rules: Rules, measure: &Measure) -> Self {
        let contest = |pair, rules| Contest::of(observed, pair, rules, measure);
        if let [a, b] = *ranking {
            let contest = contest([baseline, if a == baseline { b } else { a }], rules);
            return Self { contest, against_baseline: None, has_many_variants: false };
        }
        // Any two variants could have come first, so the interval must hold for all pairs together.
        let mut for_all_pairs = rules;
        for_all_pairs.variants = ranking.len() * (ranking.len() - 1) / 2;
        Self {
            contest: contest([ranking[1], ranking[0]], for_all_pairs),
            against_baseline: (!ranking[..2].contains(&baseline)).then(|| contest([baseline, ranking[0]], rules)),
            has_many_variants: true,
        }
    }
}

impl Contest {
    fn of(observed: &Observed, pair: [usize; 2], rules: Rules, measure: &Measure) -> Self {
        let compare = |runs: &[Vec<Observation>]| Comparison::between(&runs[pair[0]], &runs[pair[1]], rules);
        let per_sample = divided(&observed.times, ESS_BULK).filter(|_| !measure.is_per_sample());
        let [before, after] =
            pair.map(|variant| SampleCost::typical(observed.times[variant].iter().map(|run| run.sample_cost)));
        Self {
            name: observed.variants[pair[1]].label(),
            other: observed.variants[pair[0]].label(),
            change: measure.headline(&compare(&observed.runs)).clone(),
            per_sample: per_sample.and_then(|runs| compare(&runs).sampler),
            costs: before.zip(after).map(<[_; 2]>::from),
            findings: pair.map(|variant| usual_findings(&observed.times[variant])),
        }
    }
}

fn usual_findings(runs: &[Observation]) -> Vec<FindingKind> {
    let mut counts = BTreeMap::<FindingKind, usize>::new();
    for &kind in runs.iter().flat_map(|run| &run.findings) {
        *counts.entry(kind).or_default() += 1;
    }
    counts.into_iter().filter(|&(_, count)| 2 * count > runs.len()).map(|(kind, _)| kind).collect()
}
