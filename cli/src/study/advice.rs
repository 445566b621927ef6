//! What the runs show that nobody asked for.

use std::collections::HashMap;

use ppamltracer_analysis::counter::{DIVERGENCES, ESS_BULK, R_HAT, SAMPLER_SECONDS};
use ppamltracer_analysis::{Change, Comparison, FindingKind, Metric, Name, Observation, Rules, Verdict};

use super::runs::{Observed, divided, some_of};
use crate::arguments::Judging;
use crate::format::{r_hat, ratio};

const MAX_R_HAT: f64 = 1.01;

type HasFault<'a> = &'a dyn Fn(&Observation) -> bool;

/// For a program that records the counter itself, and so has no fits to be judged.
fn is_unmixed(run: &Observation) -> bool {
    run.sample_cost.is_none() && run.counter(R_HAT) > Some(MAX_R_HAT)
}

/// Runs that prove little, and samplers whose draws are in doubt.
pub fn of_runs(observed: &Observed) -> Vec<String> {
    let mut warnings = Vec::new();
    for (variant, runs) in observed.times.iter().enumerate() {
        let typical = Comparison::between(runs, runs, Rules::new(0.0)).wall.before.map_or(0.0, |wall| wall.total);
        let greatest = |counter| runs.iter().filter_map(|run| run.counter(counter)).fold(0.0, f64::max);
        let faults: [(HasFault, String); 4] = [
            (&|run| run.phases().next().is_none(), "had no calls".to_owned()),
            (&|run| run.whole() / 2.0 > typical, "took over twice the typical time".to_owned()),
            (
                &|run| run.findings.contains(&FindingKind::NotConverged) || is_unmixed(run),
                format!("had not converged, with an R-hat of {} at worst", r_hat(greatest(R_HAT))),
            ),
            (
                &|run| run.counter(DIVERGENCES) > Some(0.0),
                format!("had divergences, up to {} in one: their draws may be biased", greatest(DIVERGENCES)),
            ),
        ];
        for (has_it, fault) in faults {
            let count = runs.iter().filter(|run| has_it(run)).count();
            warnings.extend(
                (count > 0).then(|| format!("{count} of the {} {} {fault}", runs.len(), observed.label(variant))),
            );
        }
    }
    warnings
}

fn lacks_the_chains(observed: &Observed, judging: &Judging) -> bool {
    judging.metric == Metric::Cpu && observed.times.iter().flatten().all(|run| run.counter(SAMPLER_SECONDS).is_some())
}

pub fn of_measure(observed: &Observed, judging: &Judging) -> Option<String> {
    let message = "CPU times have no row for all chains, and the whole trace includes imports and compiling, \
                   which do not grow with the work";
    (judging.per.is_some() && lacks_the_chains(observed, judging)).then(|| message.to_owned())
}

/// Where a variant's verdicts by time and by effective samples differ.
pub fn of_disagreement(observed: &Observed, pair: [usize; 2], rules: Rules, judging: &Judging) -> Option<String> {
    if lacks_the_chains(observed, judging) {
        return None;
    }
    let times = pair.map(|variant| observed.times[variant].clone());
    let headline = |runs: &[Vec<Observation>]| {
        let Comparison { sampler, wall, .. } = Comparison::between(&runs[0], &runs[1], rules);
        (if sampler.is_some() { "the sampler's" } else { "the whole trace's" }, sampler.unwrap_or(wall))
    };
    let ((whose, by_time), (_, by_samples)) = (headline(&times), headline(&divided(&times, ESS_BULK)?));
    let is_clear = |change: &Change| matches!(change.verdict, Verdict::Faster | Verdict::Slower);
    let verdict = |change: &Change| Some(format!("{:?}, {}×", change.verdict, ratio(change.ratio?)).to_lowercase());
    let (runs, time, samples) = (observed.label(pair[1]), verdict(&by_time)?, verdict(&by_samples)?);
    (by_time.verdict != by_samples.verdict && (is_clear(&by_time) || is_clear(&by_samples))).then(|| {
        let remedy = format!("; `--per {ESS_BULK}` compares what a sampler is for");
        let remedy = if judging.per.as_deref() == Some(ESS_BULK) { "" } else { &remedy };
        format!(
            "the verdicts on the {runs} disagree: by {whose} time {time}, but per effective sample {samples}{remedy}"
        )
    })
}

/// Names the unclear phases whose CPU times vary much less.
pub fn of_waiting(observed: &Observed, [before, after]: [usize; 2], rules: Rules, judging: &Judging) -> Option<String> {
    let compare = |runs: &[Vec<Observation>]| Comparison::between(&runs[before], &runs[after], rules);
    let (cpu_times, wall) = (observed.cpu_times.as_ref()?, compare(&observed.runs));
    let cpu = match &judging.per {
        // The row for all chains is the one that counts then, and CPU times have none.
        Some(_) if wall.sampler.is_some() => return None,
        // The counter's own spread is in both.
        Some(counter) => compare(&divided(cpu_times, counter)?),
        None => compare(cpu_times),
    };
    let width = |change: &Change| Some((change.high? / change.low?).ln());
    let widths = HashMap::<&Name, _>::from_iter(cpu.phases.iter().map(|change| (&change.name, width(change))));
    let is_spoilt = |change: &&Change| {
        let both = width(change).zip(widths.get(&change.name).copied().flatten());
        change.verdict == Verdict::Unclear && both.is_some_and(|(wall, cpu)| cpu < 0.75 * wall)
    };
    let names = some_of(wall.phases.iter().filter(is_spoilt).map(|change| &change.name))?;
    Some(format!("waiting made {names} unclear; `--metric cpu` leaves it out, and compares only the work"))
}
