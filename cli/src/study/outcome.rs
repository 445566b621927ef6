//! From the runs that count to the verdicts.

use ppamltracer_analysis::{BenchVariant, Comparison, Growth, MIN_RUNS, ModelRow, Name, Rules};
use serde::Serialize;

use super::advice;
use super::lead::Lead;
use super::measure::Measure;
use super::runs::Observed;
use crate::arguments::Judging;
use crate::error::{Result, usage};
use crate::gate::{Failure, Gate};

const TOLERANCE_PERCENT: f64 = 5.0;
const TOLERANCE_PERCENT_OF_COUNTS: f64 = 0.1;

pub struct Study {
    pub measure: Measure,
    pub outcome: Outcome,
    pub gate: Option<Gate>,
    pub warnings: Vec<String>,
}

pub enum Outcome {
    Changes { baseline: BenchVariant, rivals: Vec<Rival>, lead: Box<Lead> },
    Growth { parameter: String, programs: Vec<Program> },
}

/// A variant, against the baseline.
pub struct Rival {
    pub variant: BenchVariant,
    pub comparison: Comparison,
    /// The baseline's model and its own, if both have been measured by line.
    pub models: Option<[ModelRow; 2]>,
}

/// A command at each value of the parameter.
#[derive(Serialize)]
pub struct Program {
    pub name: String,
    pub values: Vec<f64>,
    /// The fewest at any value.
    pub runs: usize,
    #[serde(flatten)]
    pub growth: Growth,
}

impl Study {
    /// Which variant `--baseline` means.
    pub fn baseline(variants: &[BenchVariant], judging: &Judging) -> Result<usize> {
        let Some(wanted) = &judging.baseline else { return Ok(0) };
        let by_number = || wanted.parse::<usize>().ok()?.checked_sub(1).filter(|&at| at < variants.len());
        variants.iter().position(|variant| variant.name == *wanted).or_else(by_number).ok_or_else(|| {
            let names = Vec::from_iter(variants.iter().map(|variant| Name::new(&variant.name).quoted()));
            usage(&format!("--baseline takes a variant's number, or its name: {}", names.join(", ")))
        })
    }

    /// `count` names the events that the runs have in place of times.
    pub fn of(observed: &Observed, judging: &Judging, count: Option<&str>) -> Result<Self> {
        let looks = observed.variants.iter().map(|variant| variant.looks).fold(1, usize::max);
        let Judging { metric, net, .. } = *judging;
        let measure = Measure { metric, net, per: judging.per.clone(), count: count.map(str::to_owned), looks };
        let mut warnings = observed.warnings.clone();
        let (outcome, gate) = match growth(observed, looks) {
            Some(_) if judging.fail_above.is_some() => {
                return Err(usage(
                    "these runs differ in a parameter, so --fail-above has nothing to compare them with",
                ));
            }
            Some(outcome) => (outcome, None),
            None => changes(observed, judging, &measure, &mut warnings)?,
        };
        warnings.extend(advice::of_runs(observed).into_iter().chain(advice::of_measure(observed, judging)));
        Ok(Self { measure, outcome, gate, warnings })
    }

    /// The row whose interval reaches furthest, and by what fraction. `None` without intervals.
    pub fn widest(&self) -> Option<(&Name, f64)> {
        let all: Option<Vec<_>> = match &self.outcome {
            Outcome::Changes { rivals, .. } => rivals.iter().map(|rival| rival.comparison.widest()).collect(),
            Outcome::Growth { programs, .. } => programs.iter().map(|program| program.growth.widest()).collect(),
        };
        all?.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

fn changes(
    observed: &Observed,
    judging: &Judging,
    measure: &Measure,
    warnings: &mut Vec<String>,
) -> Result<(Outcome, Option<Gate>)> {
    let Observed { variants, runs, .. } = observed;
    let baseline = Study::baseline(variants, judging)?;
    let usual = if measure.count.is_some() { TOLERANCE_PERCENT_OF_COUNTS } else { TOLERANCE_PERCENT };
    // A change that fails the gate must not be called the same.
    let mut rules =
        Rules::new(judging.tolerance.unwrap_or(judging.fail_above.map_or(usual, |limit| limit.min(usual))) / 100.0);
    (rules.variants, rules.looks) = (variants.len() - 1, measure.looks);
    let rival = |index: usize| {
        let mut comparison = Comparison::between(&runs[baseline], &runs[index], rules);
        (comparison.metric, comparison.net) = (measure.metric, measure.net);
        let pair = [baseline, index];
        let advice = [
            advice::of_waiting(observed, pair, rules, judging),
            advice::of_disagreement(observed, pair, rules, judging),
        ];
        warnings.extend(Vec::from_iter(advice.into_iter().flatten().filter(|it| !warnings.contains(it))));
        let models = observed.models.get(&baseline).zip(observed.models.get(&index));
        let models = models.map(|(before, after)| [before.clone(), after.clone()]);
        Rival { variant: variants[index].clone(), comparison, models }
    };
    let rivals = Vec::from_iter((0..variants.len()).filter(|&index| index != baseline).map(rival));
    let can_judge = measure.count.is_some() || runs.iter().all(|runs| runs.len() >= MIN_RUNS);
    if judging.fail_above.is_some() && !can_judge {
        warnings.push(format!("--fail-above can find nothing with fewer than {MIN_RUNS} runs a side"));
    }
    let gate = judging.fail_above.map(|limit| {
        let failures = rivals.iter().flat_map(|Rival { variant, comparison, .. }| {
            measure.gated(comparison).into_iter().filter(|it| it.is_regression(limit / 100.0)).map(|change| Failure {
                variant: (variants.len() > 2).then(|| variant.name.clone()),
                phase: Some(change.name.clone()),
                percent: 100.0 * (change.erratic_ratio.or(change.ratio).unwrap_or(f64::INFINITY) - 1.0),
            })
        });
        Gate::new(
            limit,
            measure.count.as_deref().or(measure.is_memory().then_some("memory")),
            can_judge,
            failures.collect(),
        )
    });
    let mut ratios = Vec::from_iter(rivals.iter().map(|it| measure.headline(&it.comparison).ratio.unwrap_or(1.0)));
    ratios.insert(baseline, 1.0);
    let mut ranking = Vec::from_iter(0..variants.len());
    ranking.sort_by(|&a, &b| ratios[a].total_cmp(&ratios[b]));
    let lead = Box::new(Lead::of(observed, baseline, &ranking, rules, measure));
    Ok((Outcome::Changes { baseline: variants[baseline].clone(), rivals, lead }, gate))
}

/// If each variant is a command at one value of the parameter, and each command has several different ones.
fn growth(Observed { variants, runs, .. }: &Observed, looks: usize) -> Option<Outcome> {
    let (parameter, _) = variants.first()?.parameter.clone()?;
    let mut by_name = Vec::<(&String, Vec<_>)>::new();
    for (variant, runs) in variants.iter().zip(runs) {
        let value = variant.parameter.as_ref().filter(|it| it.0 == parameter)?.1.parse::<f64>().ok();
        let point = (value.filter(|&it| it > 0.0 && it.is_finite())?, &runs[..]);
        match by_name.iter_mut().find(|(name, _)| **name == variant.name) {
            Some((_, points)) => points.push(point),
            None => by_name.push((&variant.name, vec![point])),
        }
    }
    let count = by_name.len();
    let program = |(name, mut points): (&String, Vec<(f64, _)>)| {
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (values, runs): (Vec<f64>, Vec<&[_]>) = points.into_iter().unzip();
        let fewest = runs.iter().map(|runs| runs.len()).min()?;
        (values.len() > 1 && values.is_sorted_by(|a, b| a < b)).then(|| Program {
            name: name.clone(),
            runs: fewest,
            growth: Growth::of(&values, &runs, count, looks),
            values,
        })
    };
    Some(Outcome::Growth { parameter, programs: by_name.into_iter().map(program).collect::<Option<_>>()? })
}
