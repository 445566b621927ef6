//! The change in each counter's last value. Nothing is trimmed, since a counter may be disturbed either way.

use serde::Serialize;
use statrs::statistics::Statistics;

use super::estimate::{MIN_RUNS, margin};
use super::runs::Observation;
use crate::name::Name;

/// What the runs show about a counter.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum CounterVerdict {
    Lower,
    Higher,
    Same,
    Unclear,
}

/// A counter that every run has.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct CounterChange {
    /// The counter.
    pub name: Name,
    /// Its mean in the earlier runs, geometric if all values are above zero.
    pub before: f64,
    /// The same in the later ones.
    pub after: f64,
    /// After over before.
    pub ratio: Option<f64>,
    /// The ratio's interval, given enough runs and values above zero.
    pub low: Option<f64>,
    /// Its other end.
    pub high: Option<f64>,
    /// What the runs show.
    pub verdict: CounterVerdict,
}

/// The counters share the `risk` among themselves.
pub(super) fn changes(sides: [&[Observation]; 2], risk: f64, tolerance: f64) -> Vec<CounterChange> {
    let values = |name: &Name| {
        let of = |runs: &[Observation]| -> Option<Vec<f64>> {
            runs.iter().map(|run| run.counters.get(name).copied().filter(|it| it.is_finite())).collect()
        };
        Some((name.clone(), [of(sides[0])?, of(sides[1]).filter(|runs| !runs.is_empty())?]))
    };
    let shared = Vec::from_iter(sides[0].iter().take(1).flat_map(|run| run.counters.keys()).filter_map(values));
    let risk = risk / shared.len() as f64;
    shared.into_iter().map(|(name, values)| change(name, values, risk, tolerance)).collect()
}

fn change(name: Name, mut values: [Vec<f64>; 2], risk: f64, tolerance: f64) -> CounterChange {
    let (is_positive, firsts) = (values.iter().flatten().all(|&it| it > 0.0), [values[0][0], values[1][0]]);
    let is_constant = values.each_ref().map(|side| side.iter().all(|&it| it == side[0]));
    values.iter_mut().flatten().filter(|_| is_positive).for_each(|value| *value = value.ln());
    let means = values.each_ref().map(|side| side.mean());
    let errors = values.each_ref().map(|side| (side.variance() / side.len() as f64, side.len() as f64 - 1.0));
    let margin = values.iter().all(|side| side.len() >= MIN_RUNS).then(|| margin(&errors, risk)).flatten();
    let typical = |side: usize| match (is_constant[side], is_positive) {
        (true, _) => firsts[side],
        (_, true) => means[side].exp(),
        _ => means[side],
    };
    let (before, after) = (typical(0), typical(1));
    let (ratio, change) = ((before > 0.0 && after >= 0.0).then(|| after / before), means[1] - means[0]);
    let factor = margin.filter(|_| is_positive).map(|margin| margin.min(50.0).exp());
    let (low, high) = ratio.zip(factor).map(|(ratio, factor)| (ratio / factor, ratio * factor)).unzip();
    let verdict = match margin {
        Some(_) if low >= Some(1.0 - tolerance) && high.is_some_and(|it| it <= 1.0 + tolerance) => CounterVerdict::Same,
        Some(_) if is_constant == [true; 2] && before == after => CounterVerdict::Same,
        Some(margin) if change > margin => CounterVerdict::Higher,
        Some(margin) if change < -margin => CounterVerdict::Lower,
        _ => CounterVerdict::Unclear,
    };
    CounterChange { name, before, after, ratio, low, high, verdict }
}
