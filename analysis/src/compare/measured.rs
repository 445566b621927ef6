//! One figure over the runs of one variant.

use serde::ser::{Serialize, SerializeMap, Serializer};

use super::estimate::{Side, Timer};
use super::runs::{Figure, Observation, Unit};

/// A phase in the runs of one side.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Measured {
    /// The typical total: the mean without the slowest fifth of the runs, geometric unless one is 0.
    pub total_ns: u64,
    /// The median number of calls.
    pub calls: u64,
    /// The total in each run.
    pub runs_ns: Vec<u64>,
    /// The typical total without rounding, which matters for a time per unit of work.
    pub total: f64,
    /// The same for each run.
    pub runs: Vec<f64>,
    pub(super) unit: Unit,
}

impl Measured {
    /// The plain mean of the runs. One run that a disturbance may have delayed counts as the next slowest.
    pub(super) fn mean(&self) -> f64 {
        const MOST_DISTURBED: f64 = 4.0;
        let mut runs = self.runs.clone();
        runs.sort_by(f64::total_cmp);
        if let [.., next, slowest] = &mut runs[..]
            && *slowest <= MOST_DISTURBED * self.total
        {
            *slowest = *next;
        }
        runs.iter().sum::<f64>() / runs.len() as f64
    }
}

impl Serialize for Measured {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        match self.unit {
            Unit::Count => map.serialize_entry("count", &self.total_ns)?,
            Unit::Time => {
                map.serialize_entry("total_ns", &self.total_ns)?;
                map.serialize_entry("calls", &self.calls)?;
                map.serialize_entry("runs_ns", &self.runs_ns)?;
            }
            Unit::Bytes => {
                map.serialize_entry("bytes", &self.total_ns)?;
                map.serialize_entry("calls", &self.calls)?;
                map.serialize_entry("runs_bytes", &self.runs_ns)?;
            }
            Unit::TimePerWork => {
                map.serialize_entry("total_ns", &self.total)?;
                map.serialize_entry("calls", &self.calls)?;
                map.serialize_entry("runs_ns", &self.runs)?;
            }
        }
        map.end()
    }
}

/// Picks a phase, or the whole, from a run.
pub(super) type Pick<'a> = &'a dyn Fn(&Observation) -> Option<Figure>;

/// The figure in each variant, or `None` where no run has it. A run without it took no time.
pub(super) fn measure(variants: &[&[Observation]], pick: Pick<'_>) -> Vec<Option<(Measured, Side)>> {
    let fewest = variants.iter().map(|runs| runs.len()).min().unwrap_or(0);
    let has_zeros = variants.iter().copied().flatten().any(|run| pick(run).is_none_or(|figure| figure.total == 0.0));
    let measure = |observations: &&[Observation]| {
        let unit = observations.iter().find(|run| pick(run).is_some())?.unit;
        let figures = observations.iter().map(|run| pick(run).unwrap_or_default());
        let (mut calls, runs): (Vec<u64>, Vec<f64>) = figures.map(|figure| (figure.calls, figure.total)).unzip();
        calls.sort_unstable();
        let calls = calls[(calls.len() - 1) / 2].midpoint(calls[calls.len() / 2]);
        let tick = observations.iter().map(|run| run.tick).fold(f64::from(unit == Unit::Time), f64::max);
        // Rounding a call's two ends down to ticks has a variance of a sixth of a tick squared.
        let rounded_calls = if unit == Unit::Bytes { 1 } else { calls.max(1) };
        let timer = Timer { tick, rounding: tick * (rounded_calls as f64 / 6.0).sqrt() };
        let side =
            if unit == Unit::Count { Side::exactly(runs[0]) } else { Side::of(&runs, &timer, fewest, has_zeros) };
        let total = if runs.iter().all(|&it| it == runs[0]) { runs[0] } else { side.centre.exp() };
        let (total_ns, runs_ns) = (total.round() as u64, runs.iter().map(|it| it.round() as u64).collect());
        Some((Measured { total_ns, calls, runs_ns, total, runs, unit }, side))
    };
    variants.iter().map(measure).collect()
}
