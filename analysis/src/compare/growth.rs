//! How each phase's cost grows with a parameter: a straight line through the logarithms of both.

use std::collections::BTreeSet;

use serde::Serialize;

use super::change::NEGLIGIBLE;
use super::estimate::{RISK, Side, margin};
use super::measured::{Measured, Pick, measure};
use super::runs::{Figure, Observation};
use crate::name::Name;

/// A power law does not fit if the exponent between two neighbouring values is surely another, and seems so by more than this.
const MAX_BEND: f64 = 0.1;
/// The phase that dominates is named for so many times the largest value.
const FORECAST: f64 = 10.0;
/// It goes by the last values that span this factor. Over less, noise in the times would decide the exponents.
const BASIS: f64 = 3.0;

/// One phase's total at each value.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Curve {
    /// The phase.
    pub name: Name,
    /// `None` where no run has it.
    pub totals: Vec<Option<Measured>>,
    /// `None` unless it took time at every value.
    pub exponent: Option<f64>,
    /// The exponent's interval, given enough runs.
    pub low: Option<f64>,
    /// Its other end.
    pub high: Option<f64>,
    /// Whether a power law fits. That takes three values to tell.
    pub fits: Option<bool>,
    /// The exponent between each value and the next.
    pub steps: Vec<f64>,
}

impl Curve {
    fn last(&self) -> f64 {
        self.totals.last().and_then(Option::as_ref).map_or(0.0, |it| it.total)
    }
}

/// The phase with the most self time beyond the values that were measured.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Dominant {
    /// The phase.
    pub name: Name,
    /// The value that this is foreseen for.
    pub at: f64,
    /// Its self time there, in the unit of the runs.
    pub total: f64,
    /// That as a part of all phases' self times.
    pub share: f64,
    /// The largest phase that it is not surely ahead of, if there is one.
    pub rival: Option<Name>,
}

/// One program at several values of a parameter.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Growth {
    /// The largest at the last value comes first.
    pub phases: Vec<Curve>,
    /// The same for the whole trace.
    pub wall: Curve,
    /// `None` if no phase took time at the last value.
    pub dominant: Option<Dominant>,
}

/// The logarithms of the values, and of a figure at each.
struct Points<'a> {
    xs: &'a [f64],
    sides: Vec<Side>,
    risk: f64,
}

impl Points<'_> {
    /// A weighted sum of the figures, and its margin.
    fn sum(&self, weights: &[f64]) -> (f64, Option<f64>) {
        let fewest = self.sides.iter().map(Side::runs).min().unwrap_or(0);
        let error = |(side, weight): (&Side, &f64)| {
            side.error(fewest).map(|(variance, freedom)| (weight * weight * variance, freedom))
        };
        let errors: Option<Vec<_>> = self.sides.iter().zip(weights).map(error).collect();
        let sum = self.sides.iter().zip(weights).map(|(side, weight)| side.centre * weight).sum();
        (sum, errors.and_then(|errors| margin(&errors, self.risk)))
    }

    /// Those that give the slope by least squares through these points.
    fn slope_weights(&self, points: std::ops::Range<usize>) -> Vec<f64> {
        let mean = self.xs[points.clone()].iter().sum::<f64>() / points.len() as f64;
        let spread: f64 = self.xs[points.clone()].iter().map(|x| (x - mean).powi(2)).sum();
        (0..self.xs.len()).map(|at| if points.contains(&at) { (self.xs[at] - mean) / spread } else { 0.0 }).collect()
    }

    fn steps(&self) -> impl Iterator<Item = Vec<f64>> {
        (1..self.xs.len()).map(|at| self.slope_weights(at - 1..at + 1))
    }

    fn fits(&self) -> Option<bool> {
        let (whole, mut fits) = (self.slope_weights(0..self.xs.len()), true);
        for step in self.steps() {
            let (bend, margin) = self.sum(&Vec::from_iter(step.iter().zip(&whole).map(|(step, whole)| step - whole)));
            fits &= bend.abs() <= margin?.max(MAX_BEND);
        }
        (self.xs.len() > 2).then_some(fits)
    }
}

fn points<'a>(xs: &'a [f64], measured: Vec<Option<(Measured, Side)>>, risk: f64) -> Option<Points<'a>> {
    let side = |it: Option<(Measured, Side)>| it.filter(|(measured, _)| measured.total > 0.0).map(|(_, side)| side);
    Some(Points { xs, sides: measured.into_iter().map(side).collect::<Option<_>>()?, risk })
}

impl Growth {
    /// From the runs at each of at least two values, which rise and are above zero. The intervals of so many programs hold
    /// together, however many `looks` were taken.
    pub fn of(values: &[f64], runs: &[&[Observation]], programs: usize, looks: usize) -> Self {
        let xs = Vec::from_iter(values.iter().map(|value| value.ln()));
        let names = BTreeSet::from_iter(runs.iter().copied().flatten().flat_map(Observation::phases));
        let risk = RISK / ((names.len() + 1) * programs * looks) as f64;
        let curve = |name: &Name, pick: Pick<'_>| {
            let measured = measure(runs, pick);
            let totals = measured.iter().map(|it| it.as_ref().map(|(measured, _)| measured.clone())).collect();
            let points = points(&xs, measured, risk);
            let (exponent, margin) = points.as_ref().map(|it| it.sum(&it.slope_weights(0..xs.len()))).unzip();
            let (low, high) = exponent.zip(margin.flatten()).map(|(it, margin)| (it - margin, it + margin)).unzip();
            let steps = points.iter().flat_map(|it| it.steps().map(|step| it.sum(&step).0)).collect();
            Curve { name: name.clone(), totals, exponent, low, high, fits: points.and_then(|it| it.fits()), steps }
        };
        let mut phases = Vec::from_iter(names.iter().map(|name| curve(name, &|run| run.phases.get(name).copied())));
        phases.sort_by(|a, b| b.last().total_cmp(&a.last()));
        let wall = curve(&Name::new("whole trace"), &|run| Some(run.whole));
        Self { phases, wall, dominant: dominant(&xs, runs, &names, risk, values[values.len() - 1] * FORECAST) }
    }

    /// How far the widest interval reaches, as a fraction of the growth over a doubling. `None` without intervals.
    pub fn widest(&self) -> Option<(&Name, f64)> {
        let curves = self.phases.iter().chain([&self.wall]).filter(|curve| curve.exponent.is_some());
        let curves = curves.filter(|curve| curve.last() >= NEGLIGIBLE * self.wall.last());
        let widths = curves.map(|it| Some((&it.name, ((it.high? - it.low?) / 2.0).exp2() - 1.0)));
        widths.collect::<Option<Vec<_>>>()?.into_iter().max_by(|a, b| a.1.total_cmp(&b.1))
    }
}

/// Goes on from the last values, since a phase that bends is nearer its final exponent there.
fn dominant(xs: &[f64], runs: &[&[Observation]], names: &BTreeSet<&Name>, risk: f64, at: f64) -> Option<Dominant> {
    let first = xs.iter().rposition(|x| xs[xs.len() - 1] - x >= BASIS.ln() - 1e-9).unwrap_or(0);
    let (xs, runs) = (&xs[first..], &runs[first..]);
    let reach = at.ln() - xs.iter().sum::<f64>() / xs.len() as f64;
    let forecast = |&name: &&Name| {
        let own = |run: &Observation| run.phases.get(name).map(|figure| Figure { total: figure.own, ..*figure });
        let measured = measure(runs, &own);
        let last = measured.last()?.as_ref().map(|(it, _)| it.total).filter(|&total| total > 0.0)?;
        // Nothing says how a phase grows that has only just appeared.
        let Some(points) = points(xs, measured, risk) else { return Some((name.clone(), last.ln(), f64::INFINITY)) };
        // The line of least squares goes through the mean of the points.
        let weights = points.slope_weights(0..xs.len()).into_iter().map(|slope| 1.0 / xs.len() as f64 + reach * slope);
        let (centre, margin) = points.sum(&Vec::from_iter(weights));
        Some((name.clone(), centre, margin.unwrap_or(f64::INFINITY)))
    };
    let mut forecasts = Vec::from_iter(names.iter().filter_map(forecast));
    forecasts.sort_by(|a, b| b.1.total_cmp(&a.1));
    let ((name, centre, margin), others) = forecasts.split_first()?;
    let rival = others.iter().find(|other| centre - other.1 < margin.hypot(other.2)).map(|other| other.0.clone());
    let share = 1.0 / forecasts.iter().map(|other| (other.1 - centre).exp()).sum::<f64>();
    Some(Dominant { name: name.clone(), at, total: centre.exp(), share, rival })
}
