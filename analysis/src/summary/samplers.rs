//! What a summary says of samplers: their efficiency, and the totals that they report.

use std::collections::{BTreeMap, HashMap};

use ppamltracer_engine::CounterTally;
use ppamltracer_format::fact::Fact;
use serde::Serialize;

use super::rows::CounterRow;
use crate::fits::{self, FitRow, RunningTotals, counter};
use crate::name::{Name, file_and_line};
use crate::trace::Trace;

/// What the samplers achieved in their time.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Efficiency {
    /// Warm-up and sampling, without compiling, summed over chains.
    pub sampler_ns: u64,
    /// That time for each gradient, with all else that a step does.
    pub ns_per_gradient: Option<f64>,
    /// Effective samples for each second of it.
    pub ess_bulk_per_second: Option<f64>,
    /// The same for the tails.
    pub ess_tail_per_second: Option<f64>,
    /// Effective samples for each second of the whole trace.
    pub ess_bulk_per_wall_second: Option<f64>,
}

impl Efficiency {
    pub(super) fn of(counters: &[CounterRow], wall_ns: u64) -> Option<Self> {
        let last = |name: &str| Some(counters.iter().find(|it| it.name.as_bytes() == name.as_bytes())?.last_sum);
        let ratio = |a: Option<f64>, b: Option<f64>| Some(a? / b?).filter(|ratio| ratio.is_finite());
        let (seconds, ess) = (last(counter::SAMPLER_SECONDS), last(counter::ESS_BULK));
        Some(Self {
            sampler_ns: (seconds? * 1e9) as u64,
            ns_per_gradient: ratio(last(counter::GRADIENT_SECONDS), last(counter::GRADIENTS)).map(|it| it * 1e9),
            ess_bulk_per_second: ratio(ess, seconds),
            ess_tail_per_second: ratio(last(counter::ESS_TAIL), seconds),
            ess_bulk_per_wall_second: ratio(ess, Some(wall_ns as f64 / 1e9)),
        })
    }
}

/// A time that a library has measured itself, without saying when.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct TotalRow {
    /// What was timed.
    pub name: Name,
    /// Where it ran.
    pub lane: Name,
    /// How often.
    pub calls: u64,
    /// For how long in all.
    pub total_ns: u64,
    /// Its source file.
    pub file: Option<Name>,
    /// Its line there.
    pub line: Option<u32>,
}

/// The calls of a phase of `run --auto` that one line of the user's has led to.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LineRow {
    /// The phase.
    pub name: Name,
    /// The source file.
    pub file: Option<Name>,
    /// The line there.
    pub line: Option<u32>,
    /// How many calls.
    pub calls: u64,
    /// Their time.
    pub total_ns: u64,
    /// The same, less the time in other such phases.
    pub self_ns: u64,
}

/// In the order in which they were reported, with those of one name and lane added up.
pub(super) fn totals(facts: &[Fact]) -> Vec<TotalRow> {
    let (mut rows, mut places) = (Vec::new(), HashMap::new());
    for fact in facts {
        let Fact::Total { name, lane, calls, ns, place } = fact else { continue };
        let at = *places.entry((name, lane, place)).or_insert_with(|| {
            let (file, line) = file_and_line(place);
            rows.push(TotalRow { name: Name::new(name), lane: Name::new(lane), calls: 0, total_ns: 0, file, line });
            rows.len() - 1
        });
        let row = &mut rows[at];
        (row.calls, row.total_ns) = (row.calls.saturating_add(*calls), row.total_ns.saturating_add(*ns));
    }
    rows
}

pub(super) fn lines(facts: &[Fact]) -> Vec<LineRow> {
    let mut rows = BTreeMap::new();
    for fact in facts {
        let Fact::Calls { name, calls, ns, self_ns, place } = fact else { continue };
        let row = rows.entry((place, name)).or_insert_with(|| {
            let (file, line) = file_and_line(place);
            LineRow { name: Name::new(name), file, line, calls: 0, total_ns: 0, self_ns: 0 }
        });
        row.calls = row.calls.saturating_add(*calls);
        row.total_ns = row.total_ns.saturating_add(*ns);
        row.self_ns = row.self_ns.saturating_add(*self_ns);
    }
    rows.into_values().collect()
}

/// The counters' samples for the fits that `run` has not written any for, as if one more process had made them. A counter
/// that the program samples itself is left to it.
pub(super) fn unwritten_counters(
    trace: &Trace,
    fits: &[FitRow],
    is_sampled: impl Fn(&Name) -> bool,
) -> Vec<(Name, CounterTally)> {
    let entries = fits::entries(trace);
    let mut uncounted =
        Vec::from_iter(entries.iter().map(|(.., entry)| entry).zip(fits).filter(|(it, _)| !it.is_counted));
    uncounted.sort_by_key(|(entry, _)| fits::end_ns(entry));
    let (mut totals, mut tallies) = (RunningTotals::default(), BTreeMap::<&str, CounterTally>::new());
    for (_, fit) in uncounted {
        totals.add(fit);
        for (name, &value) in &totals.0 {
            tallies.entry(name).or_default().absorb(CounterTally::of(u64::MAX, value));
        }
    }
    let has_written_some = trace.writers.values().any(|writer| writer.entry.pid == 0 && !writer.entry.label.is_empty());
    let named = tallies.into_iter().map(|(name, tally)| (Name::new(name), tally));
    named.filter(|(name, _)| has_written_some || !is_sampled(name)).collect()
}
