//! Finds the scalars with which the spread of a group of parameters changes.
//!
//! If the spread grows with a scale, the group lies in a funnel. If it shrinks as much as the scale grows, the group is
//! non-centred, and the data fix its product with the scale. See Papaspiliopoulos, Roberts and Sköld, "A general framework for the
//! parametrization of hierarchical models", Statistical Science 22, 2007.

use ppamltracer_format::evidence::{Element, Squeeze, Support};

use crate::model::Model;
use crate::moments::{Direction, deviation, mean, median};
use crate::picture;
use crate::sample::{Block, Column, Sample};

const MAX_GROUPS: usize = 200;
const MAX_SCALES: usize = 200;
const MAX_LOCATIONS: usize = 12;
const MAX_SQUEEZES: usize = 4;
/// A matrix with at most so many rows or columns may have a scale for each.
const FEW_SLICES: usize = 8;
/// With fewer elements, a group has no spread of its own.
const LEAST_ELEMENTS: usize = 3;
/// Anything weaker is not worth recording.
const LEAST_CORRELATION: f64 = 0.4;

/// Some elements of a variable that may share a scale.
struct Group<'a> {
    block: &'a Block,
    label: String,
    columns: Vec<&'a Column>,
}

/// A scalar, as the sampler moves it.
struct Scalar<'a> {
    block: &'a Block,
    column: &'a Column,
    is_logarithm: bool,
    direction: Direction,
    /// The same without the differences between the chains, which a stuck chain or another mode would add.
    within_chains: Direction,
    draws_a_chain: usize,
}

/// The strongest come first. `divergent` has the sample's rows that are from divergent draws.
pub fn find(sample: &Sample, model: &Model, divergent: &[usize]) -> Vec<Squeeze> {
    let scalars =
        Vec::from_iter(sample.scalars().filter_map(|it| scalar(it, model, sample.thinning.kept)).take(MAX_SCALES));
    let mut found = Vec::<Squeeze>::new();
    for group in sample.blocks.iter().flat_map(groups_in).take(MAX_GROUPS) {
        found.extend(group.squeezes(&scalars, model, divergent));
    }
    found.sort_by(|a, b| b.correlation.abs().total_cmp(&a.correlation.abs()));
    let mut strongest = Vec::<Squeeze>::new();
    for squeeze in found {
        let is_like =
            |it: &Squeeze| it.group.variable == squeeze.group.variable && it.is_standardised == squeeze.is_standardised;
        if strongest.len() < MAX_SQUEEZES && !strongest.iter().any(is_like) {
            strongest.push(squeeze);
        }
    }
    strongest
}

fn scalar<'a>((block, column): (&'a Block, &'a Column), model: &Model, draws_a_chain: usize) -> Option<Scalar<'a>> {
    let is_logarithm = model.support_of(&block.name) != Support::Real && column.is_positive();
    let values = if is_logarithm { column.magnitudes() } else { column.values() };
    let direction = Direction::of(values.clone())?;
    let within_chains = Direction::within_chains(values, draws_a_chain)?;
    Some(Scalar { block, column, is_logarithm, direction, within_chains, draws_a_chain })
}

/// The whole variable, and each column or row of a narrow matrix.
fn groups_in(block: &Block) -> Vec<Group<'_>> {
    let part = |label: String, has: &dyn Fn(usize) -> bool| Group {
        block,
        label,
        columns: block.columns.iter().filter(|column| has(column.rank)).collect(),
    };
    let mut groups = vec![part(block.name.clone(), &|_| true)];
    match block.shape[..] {
        [rows, columns] if columns <= FEW_SLICES && rows > columns => {
            groups.extend((0..columns).map(|at| part(format!("{}[:,{at}]", block.name), &|rank| rank % columns == at)));
        }
        [rows, columns] if rows <= FEW_SLICES && columns > rows => {
            groups.extend((0..rows).map(|at| part(format!("{}[{at},:]", block.name), &|rank| rank / columns == at)));
        }
        _ => {}
    }
    groups.retain(|group| !group.columns.is_empty());
    groups
}

/// For each draw, the mean over the elements of some function of their values.
fn mean_by_row(elements: &[Vec<f64>], of: impl Fn(usize, f64) -> f64) -> Vec<f64> {
    let mut sums = vec![0.0; elements[0].len()];
    for element in elements {
        for (row, (sum, &value)) in sums.iter_mut().zip(element).enumerate() {
            *sum += of(row, value);
        }
    }
    sums.iter().map(|sum| sum / elements.len() as f64).collect()
}

fn log_root_mean_square(elements: &[Vec<f64>]) -> Vec<f64> {
    mean_by_row(elements, |_, value| value * value).iter().map(|square| square.ln() / 2.0).collect()
}

/// The logarithm of the elements' spread about their mean, for each draw.
fn plain_spread(elements: &[Vec<f64>]) -> Vec<f64> {
    let means = mean_by_row(elements, |_, value| value);
    mean_by_row(elements, |row, value| (value - means[row]).powi(2)).iter().map(|square| square.ln() / 2.0).collect()
}

/// The same for the steps from each element to the next, which is what a random walk's scale squeezes.
fn spread_of_steps(elements: &[Vec<f64>]) -> Vec<f64> {
    let step = |pair: &[Vec<f64>]| Vec::from_iter(pair[0].iter().zip(&pair[1]).map(|(a, b)| b - a));
    log_root_mean_square(&Vec::from_iter(elements.windows(2).map(step)))
}

/// The same for what the locations leave unexplained, since each element may have a mean of its own.
fn spread_of_residuals(elements: &[Vec<f64>], locations: &[Direction]) -> Vec<f64> {
    let residual = |element: &Vec<f64>| {
        let mean = mean(element);
        let mut rest = Vec::from_iter(element.iter().map(|value| value - mean));
        locations.iter().for_each(|location| location.remove_from(&mut rest));
        rest
    };
    log_root_mean_square(&Vec::from_iter(elements.iter().map(residual)))
}

/// The logarithm of each draw's distance from the median.
fn log_distances(element: &[f64]) -> Vec<f64> {
    // One draw is the median itself, and must not count as infinitely near.
    let (median, least) = (median(element), 1e-6 * deviation(element) + f64::MIN_POSITIVE);
    element.iter().map(|value| ((value - median).abs() + least).ln()).collect()
}

/// A spread that a few large elements cannot dominate, as they would under a horseshoe prior.
fn typical_spread(elements: &[Vec<f64>]) -> Vec<f64> {
    mean_by_row(&Vec::from_iter(elements.iter().map(|element| log_distances(element))), |_, value| value)
}

/// The spread where the scale is in its top tenth, over that where it is in its bottom tenth.
fn ratio_of_tenths(log_spread: &[f64], scale: &[f64]) -> f64 {
    let mut pairs = Vec::from_iter(scale.iter().copied().zip(log_spread.iter().copied()));
    pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (spreads, tenth) = (Vec::from_iter(pairs.iter().map(|pair| pair.1)), pairs.len() / 10);
    (mean(&spreads[spreads.len() - tenth..]) - mean(&spreads[..tenth])).clamp(-30.0, 30.0).exp()
}

/// Directions at right angles that span these scalars.
fn orthogonal<'a>(scalars: impl Iterator<Item = &'a Scalar<'a>>) -> Vec<Direction> {
    let mut basis = Vec::<Direction>::new();
    for scalar in scalars {
        let mut rest = scalar.direction.values.clone();
        basis.iter().for_each(|known| known.remove_from(&mut rest));
        basis.extend(Direction::of(rest));
    }
    basis
}

/// One way to measure a group's spread, against one scalar.
struct Link<'a> {
    scale: &'a Scalar<'a>,
    log_spread: &'a [f64],
    correlation: f64,
    /// How the spread's logarithm changes with the scale.
    slope: f64,
}

fn links<'a>(log_spread: &'a [f64], scales: &'a [&Scalar<'a>]) -> Vec<Link<'a>> {
    let spread = scales.first().and_then(|scale| Direction::within_chains(log_spread.to_vec(), scale.draws_a_chain));
    let Some(spread) = spread else { return Vec::new() };
    let link = |&scale: &&'a Scalar<'a>| {
        let correlation = spread.correlation(&scale.within_chains);
        Link { scale, log_spread, correlation, slope: correlation * spread.deviation / scale.within_chains.deviation }
    };
    scales.iter().map(link).filter(|link| link.correlation.abs() >= LEAST_CORRELATION).collect()
}

fn strongest<'a>(links: impl Iterator<Item = Link<'a>>) -> Option<Link<'a>> {
    links.max_by(|a, b| a.correlation.abs().total_cmp(&b.correlation.abs()))
}

impl Group<'_> {
    /// At most one funnel, or else one sign of non-centring.
    fn squeezes(&self, scalars: &[Scalar<'_>], model: &Model, divergent: &[usize]) -> Option<Squeeze> {
        let (name, declared) = (&self.block.name, model.scales_of(&self.block.name));
        let is_positive = model.support_of(name) == Support::Positive;
        let elements =
            Vec::from_iter(self.columns.iter().map(|it| if is_positive { it.magnitudes() } else { it.values() }));
        let others = Vec::from_iter(scalars.iter().filter(|scalar| scalar.block.name != *name));
        let has_spread = elements.len() >= LEAST_ELEMENTS;
        let mut spreads = Vec::from_iter(has_spread.then(|| plain_spread(&elements)));

        if let Some(link) =
            spreads.first().and_then(|plain| strongest(links(plain, &others).into_iter().filter(is_product)))
        {
            let location = location_of(&elements, &others, link.scale);
            return Some(Squeeze { is_standardised: true, location, ..self.squeeze(&link, &elements, divergent) });
        }
        let scales =
            Vec::from_iter(others.iter().copied().filter(|it| declared.is_none_or(|all| all.contains(&it.block.name))));
        if scales.is_empty() {
            return None;
        }
        spreads.extend(has_spread.then(|| spread_of_steps(&elements)));
        // In any regression the coefficients spread with the noise, so these two need the model's word for the scale.
        if declared.is_some() {
            let locations = orthogonal(others.iter().copied().filter(|it| !it.is_logarithm).take(MAX_LOCATIONS));
            spreads.push(spread_of_residuals(&elements, &locations));
            spreads.push(typical_spread(&elements));
        }
        // A spread also shrinks as a precision or a concentration grows, but only the model can tell that from chance.
        let all = spreads.iter().flat_map(|spread| links(spread, &scales));
        let link =
            strongest(all.filter(|link| link.correlation > 0.0 || (declared.is_some() && link.scale.is_logarithm)))?;
        // A slope that pulls the elements apart widens their spread too, but not what is left of it beside that slope.
        if declared.is_none() || !link.scale.is_logarithm {
            let rest = spread_of_residuals(&elements, std::slice::from_ref(&link.scale.direction));
            links(&rest, &[link.scale]).first().filter(|it| it.correlation > 0.0)?;
        }
        Some(Squeeze { is_declared: declared.is_some(), ..self.squeeze(&link, &elements, divergent) })
    }

    fn squeeze(&self, link: &Link<'_>, elements: &[Vec<f64>], divergent: &[usize]) -> Squeeze {
        const CANDIDATES: usize = 50;
        let Scalar { block, column, is_logarithm, direction, .. } = link.scale;
        let shows_it = |element: &Vec<f64>| {
            let seen = if is_product(link) { element.clone() } else { log_distances(element) };
            Direction::of(seen).map_or(0.0, |seen| seen.correlation(direction).abs())
        };
        let shown = elements.iter().take(CANDIDATES).map(shows_it).enumerate().max_by(|a, b| a.1.total_cmp(&b.1));
        let shown = shown.map_or(0, |(rank, _)| rank);
        let axis = if *is_logarithm { format!("log {}", column.label) } else { column.label.clone() };
        let labels = [self.columns[shown].label.clone(), axis];
        Squeeze {
            group: Element { variable: self.block.name.clone(), label: self.label.clone() },
            scale: block.element(column),
            correlation: link.correlation,
            ratio: ratio_of_tenths(link.log_spread, &direction.values),
            is_declared: false,
            is_standardised: false,
            is_proportional: *is_logarithm && (link.correlation > 0.0 || is_product(link)),
            location: None,
            scale_ess: column.ess,
            picture: Some(picture::pair(labels, &elements[shown], &direction.values, divergent)),
        }
    }
}

/// Whether a group of about unit spread shrinks as much as the scale grows.
fn is_product(link: &Link<'_>) -> bool {
    let spread = mean(link.log_spread).exp();
    // A parameter that may be negative can be the logarithm of a scale, or of a variance.
    let least_slope = if link.scale.is_logarithm { 0.7 } else { 0.4 };
    (least_slope..1.5).contains(&-link.slope) && (0.4..2.0).contains(&spread)
}

/// The scalar that falls as the mean of a standardised group rises.
fn location_of(elements: &[Vec<f64>], scalars: &[&Scalar<'_>], scale: &Scalar<'_>) -> Option<String> {
    let means = Direction::of(mean_by_row(elements, |_, value| value))?;
    let others = scalars.iter().filter(|it| it.column.label != scale.column.label);
    let (correlation, best) =
        others.map(|it| (it.direction.correlation(&means), it)).min_by(|a, b| a.0.total_cmp(&b.0))?;
    (correlation < -LEAST_CORRELATION).then(|| best.column.label.clone())
}
