//! Calls grouped by their value under one key: a first pass chooses the bins, a second fills them.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use ppamltracer_engine::folds::StatsByValue;
use ppamltracer_engine::{self as engine, slot};
use ppamltracer_format::datum::Datum;
use ppamltracer_format::definitions::Kind;
use serde::Serialize;

use super::bins::{Bins, Census, Class, Number};
use super::distribution::Distribution;
use super::rows::PhaseRow;
use crate::calls::{Entry, Exit, Observer, Piece, Values, walk};
use crate::error::{Error, Result};
use crate::indexes::Tables;
use crate::name::{Name, choices};
use crate::trace::Trace;

/// The phases that have values under a key.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Groups {
    /// The key.
    pub key: Name,
    /// The phases, the largest total first.
    pub phases: Vec<GroupedPhase>,
}

/// One phase's calls, by value.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct GroupedPhase {
    /// The phase.
    pub name: Name,
    /// Numbers in order, then texts, then calls without the value.
    pub groups: Vec<Group>,
    /// The groups' self times are only the most that they can be.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_self_a_bound: bool,
}

/// Calls with one value, or with values in one bin.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Group {
    /// The value or the bin, in words.
    pub label: String,
    /// The number, or the least of the bin.
    pub from: Option<Number>,
    /// For a bin, the least number beyond it.
    pub below: Option<Number>,
    /// How many calls.
    pub calls: u64,
    /// The sum of their durations.
    pub total_ns: u64,
    /// The same, less the time in nested calls.
    pub self_ns: u64,
    /// Their durations.
    #[serde(flatten)]
    pub durations: Distribution,
}

/// Hands each finished call, with its value under the key, to `take`.
struct ByKey<'a, F> {
    key: &'a Name,
    take: F,
}

impl<F> ByKey<'_, F> {
    fn find<'v>(&self, values: &'v Values, tables: &Tables<'_>) -> Option<&'v Datum> {
        values.iter().find(|(key, _)| tables.name(Kind::Key, *key) == self.key).map(|(_, datum)| datum)
    }
}

impl<F: FnMut(&Piece<'_>, Option<&Datum>, &Tables<'_>)> Observer<Tables<'_>> for ByKey<'_, F> {
    type State = Option<Datum>;

    fn enter(&mut self, entry: &Entry<'_>, is_resumed: bool, state: &mut Self::State, tables: &Tables<'_>) {
        if !is_resumed {
            *state = self.find(entry.values, tables).cloned();
        }
    }

    fn leave(&mut self, piece: &Piece<'_>, state: &mut Self::State, tables: &Tables<'_>) {
        if piece.exit != Exit::Continued {
            let datum = self.find(piece.values, tables).or(state.as_ref());
            (self.take)(piece, datum, tables);
        }
    }
}

/// Calls that have one value.
enum Calls<'a> {
    One(&'a Piece<'a>),
    Folded(&'a engine::CallStats),
}

/// One pass, with a `T` for each phase that `take` fills, and `absorb` sums over streams.
fn by_phase<T: Default + Send>(
    trace: &Trace,
    key: &Name,
    take: impl Fn(&mut Option<T>, &Name, Calls<'_>, Option<&Datum>) + Sync,
    absorb: impl Fn(&mut T, T) + Sync,
) -> Result<HashMap<Name, T>> {
    let read = |stream| {
        let mut phases = Vec::<Option<T>>::new();
        let take_one = |piece: &Piece<'_>, datum: Option<&Datum>, tables: &Tables<'_>| {
            take(slot(&mut phases, piece.phase), tables.name(Kind::Phase, piece.phase), Calls::One(piece), datum);
        };
        let tables = walk(trace, stream, &mut ByKey { key, take: take_one })?.tables;
        let named = |(index, part): (usize, Option<T>)| Some((tables.name(Kind::Phase, index).clone(), part?));
        let mut phases = HashMap::<Name, T>::from_iter(phases.into_iter().enumerate().filter_map(named));
        let Some(folded) = &stream.folded else { return Ok(phases) };
        let (tables, is_whole) = (Tables::of_folded(trace, stream, folded), trace.whole_figures(stream).is_some());
        for (index, figures) in folded.figures.phases.iter().enumerate().filter(|it| tables.is_chosen(it.0)) {
            let (name, groupings) = (tables.name(Kind::Phase, index), folded.groupings.get(index));
            let grouping = groupings.into_iter().flatten().find(|it| tables.name(Kind::Key, it.key) == key);
            let absent = StatsByValue::absent_from(0, &figures.calls);
            // For a stretch, or with too many values, the kept calls must do.
            let mut sum = phases.remove(name);
            if let Some(groups) = grouping.unwrap_or(&absent).groups.as_ref().filter(|_| is_whole) {
                sum = None;
                groups.iter().for_each(|(value, group)| take(&mut sum, name, Calls::Folded(group), value.as_ref()));
            }
            // A phase has the key even if only folded calls have it.
            phases.extend(sum.or_else(|| grouping.map(|_| T::default())).map(|sum| (name.clone(), sum)));
        }
        Ok(phases)
    };
    let mut sums = HashMap::<Name, T>::new();
    trace.for_each_stream(read, |_, phases| {
        phases.into_iter().for_each(|(name, part)| absorb(sums.entry(name).or_default(), part));
    })?;
    Ok(sums)
}

type Classes = BTreeMap<Class, engine::CallStats>;

impl Groups {
    pub(super) fn of(trace: &Trace, key: &Name, phases: &[PhaseRow]) -> Result<Self> {
        let count = |census: &mut Option<Census>, _: &Name, calls: Calls<'_>, datum: Option<&Datum>| {
            let count = if let Calls::Folded(group) = calls { group.durations.count } else { 1 };
            datum.into_iter().for_each(|datum| census.get_or_insert_default().add(datum, count));
        };
        let censuses = by_phase(trace, key, count, Census::absorb)?;
        if censuses.is_empty() {
            return Err(no_such_key(trace, key));
        }
        let bins: HashMap<Name, Bins> = censuses.into_iter().map(|(name, census)| (name, census.into_bins())).collect();

        let fill = |classes: &mut Option<Classes>, phase: &Name, calls: Calls<'_>, datum: Option<&Datum>| {
            let Some(bins) = bins.get(phase) else { return };
            let sum = classes.get_or_insert_default().entry(bins.class_of(datum)).or_default();
            match calls {
                Calls::One(piece) => sum.add(piece.duration(), piece.call_own),
                Calls::Folded(group) => sum.absorb(group),
            }
        };
        let filled = by_phase(trace, key, fill, |sum, part| {
            part.into_iter().for_each(|(class, group)| sum.entry(class).or_default().absorb(&group));
        })?;

        let grouped = |phase: &PhaseRow| {
            let classes = filled.get(&phase.name)?.iter();
            let groups = classes.map(|(class, calls)| group(trace, &bins[&phase.name], class, calls));
            let is_self_a_bound = phase.parts.is_self_a_bound;
            Some(GroupedPhase { name: phase.name.clone(), groups: groups.collect(), is_self_a_bound })
        };
        Ok(Self { key: key.clone(), phases: phases.iter().filter_map(grouped).collect() })
    }
}

fn group(trace: &Trace, bins: &Bins, class: &Class, engine::CallStats { durations, own }: &engine::CallStats) -> Group {
    let (from, below) = match *class {
        Class::Exactly(number) => (Some(number), None),
        Class::Range(from, below) => (Some(from), Some(below)),
        _ => (None, None),
    };
    Group {
        label: bins.label(class),
        from,
        below,
        calls: durations.count,
        total_ns: trace.to_ns(durations.sum.try_into().unwrap_or(u64::MAX)),
        self_ns: trace.to_ns(*own),
        durations: Distribution::of(durations, trace),
    }
}

fn no_such_key(trace: &Trace, key: &Name) -> Error {
    let keys = trace.definitions.named.iter().filter(|((kind, _), _)| *kind == Kind::Key).map(|(_, key)| &key.name);
    let others: BTreeSet<&Name> =
        keys.filter(|name| *name != key && !name.as_bytes().starts_with(b"ppamltracer.")).collect();
    let keys = if others.is_empty() { String::new() } else { choices(&others) + ", " };
    Error::about(trace.base(), format!("no call has a value named {}; try {keys}\"lane\"", key.quoted()))
}
