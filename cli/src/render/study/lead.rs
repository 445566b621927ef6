//! The sentences that a comparison opens with.

use ppamltracer_analysis::words::list;
use ppamltracer_analysis::{Change, FindingKind, SampleCost, Verdict};

use super::document::{Piece, ours, users};
use crate::format::{fine_duration, harmless, rough};
use crate::study::{Contest, Lead, Measure};

/// A factor that has changed by less is called unchanged.
const NOTABLE: f64 = 1.25;

pub fn sentences(lead: &Lead, measure: &Measure) -> Vec<Vec<Piece>> {
    let Lead { contest, against_baseline, has_many_variants } = lead;
    let mut sentences = Vec::new();
    if *has_many_variants {
        let is_sure = contest.change.verdict == Verdict::Faster;
        let how = if is_sure {
            " is the best, and surely ahead of the second, "
        } else {
            " comes first, but is not surely ahead of the second, "
        };
        sentences.push(vec![named(&contest.name), ours(how), named(&contest.other), ours(".")]);
    }
    for contest in [contest].into_iter().chain(against_baseline) {
        let is_rate = measure.is_per_sample() && contest.change.name.as_bytes() == b"all chains";
        sentences.push(if is_rate { rate(contest, &contest.change) } else { amount(contest, measure) });
    }
    let explained = against_baseline.as_ref().unwrap_or(contest);
    sentences.extend(unequal_draws(explained).filter(|_| !measure.is_per_sample()));
    sentences.extend(explained.per_sample.iter().map(|change| rate(explained, change)));
    sentences.extend(explained.costs.iter().map(|costs| vec![ours(factors(costs))]));
    sentences.extend(findings(&explained.findings).map(|sentence| vec![ours(sentence)]));
    sentences
}

/// A command has spaces, and would run into the sentence.
fn named(variant: &str) -> Piece {
    if variant.contains(' ') { users(&format!("‘{variant}’")) } else { users(&variant) }
}

/// With enough digits to tell it from 1.
fn times(ratio: f64) -> String {
    if (0.5..2.0).contains(&ratio) { format!("{ratio:.2}") } else { rough(ratio) }
}

/// The end of a sentence on this change, or on its inverse.
fn how_surely(change: &Change, is_inverse: bool, has_intervals: bool) -> String {
    let interval = change.low.zip(change.high).filter(|_| has_intervals);
    let interval = interval.map(|(low, high)| if is_inverse { [1.0 / high, 1.0 / low] } else { [low, high] });
    match (interval.map(|ends| ends.map(times).join(" to ")), change.verdict) {
        (Some(interval), Verdict::Unclear) => format!(" ({interval}), which may be chance."),
        (Some(interval), Verdict::Same) => format!(" ({interval}), which is the same."),
        (Some(interval), _) => format!(" ({interval})."),
        (None, _) if has_intervals => ", in too few runs to be sure.".to_owned(),
        (None, _) => ".".to_owned(),
    }
}

/// A fit may be quick only because it has not converged.
fn unequal_draws(Contest { name, other, findings, .. }: &Contest) -> Option<Vec<Piece>> {
    let failing = match findings.each_ref().map(|kinds| kinds.contains(&FindingKind::NotConverged)) {
        [true, false] => other,
        [false, true] => name,
        _ => return None,
    };
    Some(vec![ours("Their draws are not equally good: "), named(failing), ours(" has not converged.")])
}

fn rate(Contest { name, other, .. }: &Contest, change: &Change) -> Vec<Piece> {
    let ratio = change.ratio.map_or("?".to_owned(), |ratio| times(1.0 / ratio));
    let gives = format!(" gives {ratio}× the effective samples per second of ");
    vec![named(name), ours(gives), named(other), ours(how_surely(change, true, true))]
}

fn amount(Contest { name, other, change, .. }: &Contest, measure: &Measure) -> Vec<Piece> {
    let Some(ratio) = change.ratio.filter(|&ratio| ratio > 0.0) else {
        return vec![
            named(name),
            ours(" cannot be set against "),
            named(other),
            ours(", since one of them has a total of 0."),
        ];
    };
    let is_inverse = ratio < 1.0 && measure.count.is_none() && !measure.is_memory();
    let relation = match &measure.count {
        Some(events) => format!(" has {ratio:.3}× the {} of ", harmless(events)),
        None if measure.is_memory() => format!(" has {}× the peak memory of ", times(ratio)),
        None if is_inverse => format!(" is {}× as fast as ", times(1.0 / ratio)),
        None => format!(" takes {}× as long as ", times(ratio)),
    };
    let by = if measure.count.is_some() || measure.is_memory() { Vec::new() } else { measure.phrase(false) };
    [
        vec![named(name), ours(relation), named(other)],
        by,
        vec![ours(how_surely(change, is_inverse, measure.count.is_none()))],
    ]
    .concat()
}

/// Those that have changed most come first.
fn factors([before, after]: &[SampleCost; 2]) -> String {
    let both = |factor: fn(&SampleCost) -> Option<f64>| factor(before).zip(factor(after));
    let plain = rough as fn(f64) -> String;
    let mut all =
        vec![("draws for an effective sample", Some((before.draws_per_sample, after.draws_per_sample)), plain)];
    if both(|it| it.gradients_per_draw).is_some() {
        all.push(("gradients a draw", both(|it| it.gradients_per_draw), plain));
        all.push(("time for a gradient", both(|it| it.ns_per_gradient), fine_duration));
    } else {
        all.push(("time for a draw", Some((before.ns_per_draw, after.ns_per_draw)), fine_duration));
    }
    let size = |(before, after): (f64, f64)| (after / before).ln().abs();
    let mut all = Vec::from_iter(all.into_iter().filter_map(|(name, values, show)| Some((name, values?, show))));
    all.sort_by(|a, b| size(b.1).total_cmp(&size(a.1)));
    let (changed, unchanged): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| size(it.1) >= NOTABLE.ln());
    let changed = list(
        changed.iter().map(|(name, (before, after), show)| format!("{name} ({} → {})", show(*before), show(*after))),
    );
    let unchanged = list(unchanged.iter().map(|(name, ..)| (*name).to_owned()));
    let parts =
        [changed.map(|it| format!("What changed: {it}.")), unchanged.map(|it| format!("About the same: {it}."))];
    Vec::from_iter(parts.into_iter().flatten()).join(" ")
}

fn findings([before, after]: &[Vec<FindingKind>; 2]) -> Option<String> {
    let listed = |kinds: &[FindingKind], others: &[FindingKind], is_shared: bool| {
        list(kinds.iter().filter(|kind| others.contains(kind) == is_shared).map(|kind| kind.name().to_owned()))
    };
    let parts = [
        listed(before, after, false).map(|kinds| format!("Findings that went away: {kinds}.")),
        listed(after, before, false).map(|kinds| format!("New findings: {kinds}.")),
        listed(after, before, true).map(|kinds| format!("Findings that remain: {kinds}.")),
    ];
    parts.into_iter().flatten().reduce(|all, more| format!("{all} {more}"))
}
