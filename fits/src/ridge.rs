//! Finds the direction in which the posterior is narrowest, and what in the data would explain it.

use ppamltracer_format::evidence::{Ridge, RidgeKind, Support};

use crate::model::Model;
use crate::moments::{Direction, deviation};
use crate::picture;
use crate::precision::Precision;
use crate::sample::{Block, Column, Sample};

/// With more parameters than draws, some directions would have no width whatever the posterior.
const DRAWS_A_PARAMETER: usize = 5;
const MAX_PARAMETERS: usize = 120;
/// Among so many, those are picked that correlate most with another. That takes about a fifth of a second.
const MAX_CANDIDATES: usize = 1000;
/// Anything rounder is not worth recording.
const LEAST_RATIO: f64 = 5.0;
/// A parameter takes part if the others hold it this tightly, compared with the one that they hold most tightly.
const LEAST_SHARE_OF_INFLATION: f64 = 0.02;
const LEAST_INFLATION: f64 = 5.0;
const TINY_DEVIATION: f64 = 2e-4;
const LEAST_UNSCALED_RATIO: f64 = 300.0;
const MAX_MEMBERS: usize = 6;

struct Parameter<'a> {
    block: &'a Block,
    column: &'a Column,
    direction: Direction,
}

/// Some parameters, on one scale.
struct View<'a> {
    parameters: Vec<Parameter<'a>>,
    precision: Precision,
}

/// Only if `may_search` are all pairs of many parameters compared. `divergent` has the sample's rows from divergent draws.
pub fn find(sample: &Sample, model: &Model, may_search: bool, divergent: &[usize]) -> Option<Ridge> {
    let draws = sample.thinning.kept;
    let most = MAX_PARAMETERS.min(sample.thinning.chains * draws / DRAWS_A_PARAMETER);
    let parameter = |(block, column), values| {
        Some(Parameter { block, column, direction: Direction::within_chains(values, draws)? })
    };

    let candidates = candidates(sample, model, if may_search { MAX_CANDIDATES } else { most });
    let plain =
        View::of(most_correlated(candidates.iter().filter_map(|&it| parameter(it, it.1.values())).collect(), most));
    let scalars = candidates.iter().filter(|(block, _)| block.is_small()).take(most);
    let logarithmic = View::of(scalars.filter_map(|&it| parameter(it, it.1.magnitudes())).collect());

    let (plain_ratio, logarithmic_ratio) = (plain.precision.ratio(), logarithmic.precision.ratio());
    // A short piece of a straight ridge is straight in logarithms too.
    if logarithmic_ratio >= LEAST_RATIO && logarithmic_ratio > 1.5 * plain_ratio {
        return logarithmic.ridge(logarithmic.best_pair()?, RidgeKind::Product, divergent);
    }
    if let Some(ridge) = plain.unscaled(model, divergent).filter(|_| may_search && plain_ratio < 2.0 * LEAST_RATIO) {
        return Some(ridge);
    }
    let (pair, kind) = plain.explanation(model).filter(|_| plain_ratio >= LEAST_RATIO)?;
    plain.ridge(pair, kind, divergent)
}

/// At most so many columns. The variables take turns, so that a large one cannot crowd the others out.
fn candidates<'a>(sample: &'a Sample, model: &Model, most: usize) -> Vec<(&'a Block, &'a Column)> {
    let mut ranked = Vec::new();
    for block in &sample.blocks {
        // The sampler moves such a variable in other coordinates, so the correlations within it are no ridge.
        let is_joint = model.support_of(&block.name) == Support::Joint || has_fixed_sum(block);
        let columns = block.columns.iter().take(if is_joint { 1 } else { usize::MAX });
        ranked.extend(columns.enumerate().map(|(rank, column)| (rank, block, column)));
    }
    ranked.sort_by_key(|&(rank, ..)| rank);
    ranked.into_iter().take(most).map(|(_, block, column)| (block, column)).collect()
}

/// As a simplex has, or effects that sum to zero.
fn has_fixed_sum(block: &Block) -> bool {
    let first = block.columns[0].values();
    let mut sums = vec![0.0; first.len()];
    for column in &block.columns {
        sums.iter_mut().zip(column.values()).for_each(|(sum, value)| *sum += value);
    }
    deviation(&sums) < 1e-4 * deviation(&first)
}

/// The first quarter, which has an element of most variables, and then those that have the closest partners.
fn most_correlated(parameters: Vec<Parameter<'_>>, most: usize) -> Vec<Parameter<'_>> {
    if parameters.len() <= most {
        return parameters;
    }
    let mut closeness = vec![0.0_f64; parameters.len()];
    for (at, one) in parameters.iter().enumerate() {
        for (before, other) in parameters[..at].iter().enumerate() {
            let correlation = one.direction.correlation(&other.direction).abs();
            closeness[at] = closeness[at].max(correlation);
            closeness[before] = closeness[before].max(correlation);
        }
    }
    closeness[..most / 4].fill(1.0);
    let mut ranked = Vec::from_iter(closeness.into_iter().zip(parameters));
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    ranked.into_iter().take(most).map(|(_, parameter)| parameter).collect()
}

impl<'a> View<'a> {
    fn of(parameters: Vec<Parameter<'a>>) -> Self {
        let precision = Precision::of(&Vec::from_iter(parameters.iter().map(|parameter| &parameter.direction)));
        Self { parameters, precision }
    }

    /// The parameters on the ridge, those that are held most tightly first.
    fn members(&self) -> Vec<usize> {
        let inflation = |at: usize| self.precision.inflation(at);
        let mut all = Vec::from_iter(0..self.parameters.len());
        all.sort_by(|&a, &b| inflation(b).total_cmp(&inflation(a)));
        let least = LEAST_INFLATION.max(LEAST_SHARE_OF_INFLATION * all.first().map_or(0.0, |&at| inflation(at)));
        all.retain(|&at| inflation(at) >= least);
        all
    }

    /// Pairs of the most tightly held parameter with others, the closest partner first.
    fn pairs(&self) -> Vec<[usize; 2]> {
        const TRIED: usize = 8;
        let mut members = self.members();
        let Some(&first) = members.first() else { return Vec::new() };
        // A scalar that holds a whole group shows in each element's regression, but no one element shows in the scalar's.
        let closeness = |other: usize| {
            let partial = self.precision.coefficient(first, other) * self.precision.coefficient(other, first);
            partial.max(self.precision.correlations[first][other].powi(2))
        };
        members.remove(0);
        members.sort_by(|&a, &b| closeness(b).total_cmp(&closeness(a)));
        // Elements of a group that move together are only dragged along, so a close partner that holds them comes first.
        let least = 0.8 * members.first().map_or(0.0, |&best| closeness(best));
        let is_dragged = |other: usize| {
            self.parameters[other].block.name == self.parameters[first].block.name
                && self.precision.correlations[first][other] > 0.0
        };
        members.sort_by_key(|&other| closeness(other) < least || is_dragged(other));
        members.into_iter().take(TRIED).map(|other| [first, other]).collect()
    }

    fn best_pair(&self) -> Option<[usize; 2]> {
        self.pairs().first().copied()
    }

    /// How much the first of a pair changes when the second grows by 1: with the others left free, and with those held.
    fn coefficients(&self, [one, other]: [usize; 2]) -> [f64; 2] {
        let units = self.parameters[one].direction.deviation / self.parameters[other].direction.deviation;
        [self.precision.correlations[one][other] * units, self.precision.coefficient(one, other) * units]
    }

    fn explanation(&self, model: &Model) -> Option<([usize; 2], RidgeKind)> {
        let both_ways = Vec::from_iter(self.pairs().into_iter().flat_map(|[a, b]| [[a, b], [b, a]]));
        for explain in [uncentred, collinear] {
            for &pair in &both_ways {
                if let Some(kind) = self.coefficients(pair).into_iter().find_map(|it| explain(model, it)) {
                    return Some((pair, kind));
                }
            }
        }
        // The one that changes more comes first, as an intercept would.
        let [a, b] = self.best_pair()?;
        let pair = if self.parameters[a].direction.deviation >= self.parameters[b].direction.deviation {
            [a, b]
        } else {
            [b, a]
        };
        let [free, held] = self.coefficients(pair);
        let is_alone = self.precision.correlations[a][b].abs() > 0.9;
        Some((pair, RidgeKind::Linear { coefficient: if is_alone { free } else { held } }))
    }

    /// Stan and NumPyro shrink their mass matrix towards a thousandth, and so cannot adapt to a far smaller variance.
    fn unscaled(&self, model: &Model, divergent: &[usize]) -> Option<Ridge> {
        let deviation = |at: &usize| self.parameters[*at].direction.deviation;
        let by_deviation = |a: &usize, b: &usize| deviation(a).total_cmp(&deviation(b));
        // A positive parameter is sampled as its logarithm, which has no unit.
        let has_unit = |at: &usize| {
            let Parameter { block, column, .. } = &self.parameters[*at];
            model.support_of(&block.name) == Support::Real || !column.is_positive()
        };
        let all = 0..self.parameters.len();
        let (widest, narrowest) = (all.clone().max_by(by_deviation)?, all.filter(has_unit).min_by(by_deviation)?);
        let ratio = deviation(&widest) / deviation(&narrowest);
        if deviation(&narrowest) > TINY_DEVIATION || ratio < LEAST_UNSCALED_RATIO {
            return None;
        }
        let predictors = model.predictors.iter().map(|(predictor, _)| predictor);
        let largest = predictors.max_by(|a, b| a.deviation.total_cmp(&b.deviation));
        let predictor = largest.filter(|it| it.deviation > 0.01 / TINY_DEVIATION).cloned();
        let ridge = self.ridge([widest, narrowest], RidgeKind::Unscaled(predictor), divergent)?;
        Some(Ridge { ratio, members: vec![ridge.pair[1].variable.clone()], picture: None, ..ridge })
    }

    fn ridge(&self, pair: [usize; 2], kind: RidgeKind, divergent: &[usize]) -> Option<Ridge> {
        let mut members = Vec::<String>::new();
        for at in pair.into_iter().chain(self.members()) {
            let name = &self.parameters[at].block.name;
            if members.len() < MAX_MEMBERS && !members.contains(name) {
                members.push(name.clone());
            }
        }
        let [x, y] = pair.map(|at| &self.parameters[at]);
        let labels = [x, y].map(|it| it.column.label.clone());
        Some(Ridge {
            ratio: Some(self.precision.ratio()).filter(|ratio| ratio.is_finite())?,
            members,
            pair: [x, y].map(|it| it.block.element(it.column)),
            correlation: self.precision.correlations[pair[0]][pair[1]],
            kind,
            picture: Some(picture::pair(labels, &x.column.values(), &y.column.values(), divergent)),
        })
    }
}

fn is_one_for_one(coefficient: f64) -> bool {
    (coefficient.abs() - 1.0).abs() < 0.05
}

/// An intercept falls by a predictor's mean when its slope grows by 1.
fn uncentred(model: &Model, coefficient: f64) -> Option<RidgeKind> {
    // Two parameters that are added trade off one for one, whatever column happens to have a mean near 1.
    if is_one_for_one(coefficient) {
        return None;
    }
    let far = model.predictors.iter().map(|(predictor, _)| predictor).filter(|it| it.mean.abs() >= 2.0 * it.deviation);
    // Unless the noise is normal, the mean that counts is a weighted one.
    let misfits = far.map(|it| ((coefficient + it.mean).abs() / it.deviation.max(0.1 * it.mean.abs()), it));
    let (misfit, predictor) = misfits.min_by(|a, b| a.0.total_cmp(&b.0))?;
    (misfit < 1.0).then(|| RidgeKind::Uncentred(predictor.clone()))
}

/// If one predictor is nearly a multiple of another, their slopes trade off by that multiple.
fn collinear(model: &Model, coefficient: f64) -> Option<RidgeKind> {
    for (at, (one, one_direction)) in model.predictors.iter().enumerate() {
        for (other_at, (other, other_direction)) in model.predictors.iter().enumerate() {
            let multiple = other.deviation / one.deviation;
            let is_comparable = at != other_at && one_direction.values.len() == other_direction.values.len();
            if is_comparable && (coefficient.abs() / multiple - 1.0).abs() < 0.15 {
                let correlation = one_direction.correlation(other_direction);
                // A program often has a column and its centred copy, of which the model uses only one.
                let is_copy = correlation.abs() > 1.0 - 1e-9 && is_one_for_one(multiple);
                if !is_copy && correlation.abs() > 0.97 && correlation * coefficient < 0.0 {
                    return Some(RidgeKind::Collinear { names: [one.name.clone(), other.name.clone()], correlation });
                }
            }
        }
    }
    None
}
