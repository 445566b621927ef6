//! The tables of variants against a baseline.

use ppamltracer_analysis::{
    BenchVariant, Change, Comparison, CounterChange, MAX_SUGGESTED_RUNS, MIN_RUNS, RunStage, Verdict, counter,
};
use serde_json::{Value, json};

use super::document::{Document, Piece, Section, ours, row_of, users};
use super::lines;
use crate::format::{count, counted, number, or_dash, ratio};
use crate::render::table::{Row, Tone};
use crate::study::{Measure, Rival};

const MAX_ERRATIC_TOLD: usize = 5;

pub fn document(baseline: &BenchVariant, rivals: &[Rival], measure: &Measure) -> Document {
    let (first, mut document) =
        (&rivals[0].comparison, Document { notes: notes(rivals, measure), ..Document::default() });
    let subject = |label: &str, variant: &BenchVariant| {
        let command = variant.command.iter().filter(|command| !variant.name.starts_with(*command));
        [ours(label), users(&variant.name)]
            .into_iter()
            .chain(command.flat_map(|it| [ours(", which is "), users(it)]))
            .collect()
    };
    if let [only] = rivals {
        let runs =
            format!("{} before, {} after", counted(first.before_runs as u64, "run"), count(first.after_runs as u64));
        (document.title, document.facts) = ("Before and after", [vec![ours(runs)], measure.phrase(false)].concat());
        document.subjects = vec![subject("Before: ", baseline), subject("After: ", &only.variant)];
        document.subjects.push([vec![ours("Compared phase by phase")], measure.phrase(true)].concat());
    } else {
        let variants = ours(format!("{} variants against ", rivals.len() + 1));
        (document.title, document.facts) =
            ("Variants", [vec![variants, users(&baseline.name)], measure.phrase(true)].concat());
        let all = [baseline].into_iter().chain(rivals.iter().map(|rival| &rival.variant));
        document.subjects = all.map(|variant| subject("", variant)).filter(|line: &Vec<_>| line.len() > 2).collect();
        document.tables.push(ranking(baseline, rivals, measure));
    }
    for Rival { variant, comparison, models } in rivals {
        let title = [users(&variant.name), ours(" against "), users(&baseline.name)];
        let sides = sides(baseline, variant);
        document.tables.push(Section {
            title: title.into_iter().filter(|_| rivals.len() > 1).collect(),
            ..phases(comparison, sides, measure)
        });
        document.tables.extend(Some(counters(comparison, sides)).filter(|table| !table.rows.is_empty()));
        document.tables.extend(models.as_ref().map(|models| lines::table(models.each_ref(), variant, sides)));
    }
    document
}

/// The headings of two variants' columns: their names, if those are short and cannot be taken for markup.
fn sides<'a>(before: &'a BenchVariant, after: &'a BenchVariant) -> [&'a str; 2] {
    const LONGEST: usize = 16;
    let names = [before, after].map(|variant| variant.name.as_str());
    let is_plain = |name: &&str| {
        let has_plain_letters = name.chars().all(|c| c.is_ascii_alphanumeric() || " -".contains(c));
        has_plain_letters && name.len() <= LONGEST && name.starts_with(char::is_alphanumeric)
    };
    if names[0] != names[1] && names.iter().all(is_plain) { names } else { ["before", "after"] }
}

/// `None` stands for the baseline. The best comes first.
pub fn ranked<'a>(rivals: &'a [Rival], measure: &Measure) -> Vec<Option<&'a Rival>> {
    let ratio = |rival: &Option<&Rival>| rival.and_then(|it| measure.headline(&it.comparison).ratio).unwrap_or(1.0);
    let mut all = Vec::from_iter([None].into_iter().chain(rivals.iter().map(Some)));
    all.sort_by(|a, b| ratio(a).total_cmp(&ratio(b)));
    all
}

fn ranking(baseline: &BenchVariant, rivals: &[Rival], measure: &Measure) -> Section {
    let (first, headline) = (&rivals[0].comparison, measure.headline(&rivals[0].comparison));
    let row = |rival: Option<&Rival>| {
        let change = rival.map(|rival| measure.headline(&rival.comparison));
        let (runs, total) = rival
            .zip(change)
            .map_or((first.before_runs, &headline.before), |(it, change)| (it.comparison.after_runs, &change.after));
        let mut cells = vec![count(runs as u64), measure.total(total)];
        cells.extend(ratio_cells(
            change.and_then(|it| it.ratio),
            change.and_then(|it| it.low.zip(it.high)),
            measure.count.is_none(),
        ));
        cells.push(change.map_or("baseline".to_owned(), |change| verdict(change, measure)));
        let mut keys = vec![Some(runs as f64), total.as_ref().map(|it| it.total)];
        keys.resize(cells.len() - 1, change.map_or(Some(1.0), |change| change.ratio));
        let (name, tone) = (users(&rival.map_or(baseline, |it| &it.variant).name), change.map_or(Tone::Plain, tone));
        Row { tone, data: change.map_or(Value::Null, plotted), ..row_of(name, cells, keys) }
    };
    let interval = measure.count.is_none().then_some("95% interval");
    let whole = headline.name.to_string();
    let headings = ["variant", "runs", &whole, "ratio"].into_iter().chain(interval).chain(["verdict"]);
    let (rows, data) = (ranked(rivals, measure).into_iter().map(row).collect(), json!({"tolerance": first.tolerance}));
    Section { kind: "ranking", headings: headings.map(str::to_owned).collect(), rows, data, ..Section::default() }
}

fn tone(change: &Change) -> Tone {
    match change.verdict {
        Verdict::Faster => Tone::Faster,
        Verdict::Slower => Tone::Slower,
        _ => Tone::Plain,
    }
}

fn verdict(change: &Change, measure: &Measure) -> String {
    match (change.verdict, change.runs_needed, &measure.count) {
        (Verdict::Unclear, ..) if change.erratic_ratio.is_some() => "unclear, erratic".to_owned(),
        (Verdict::Unclear, Some(runs), _) => format!("unclear, try {runs}"),
        (Verdict::Faster, ..) if measure.is_memory() => "less".to_owned(),
        (Verdict::Slower, ..) if measure.is_memory() => "more".to_owned(),
        (Verdict::Faster, _, Some(_)) => "fewer".to_owned(),
        (Verdict::Slower, _, Some(_)) => "more".to_owned(),
        (verdict, ..) => format!("{verdict:?}").to_lowercase(),
    }
}

fn ratio_cells(value: Option<f64>, interval: Option<(f64, f64)>, has_interval: bool) -> impl Iterator<Item = String> {
    let interval = or_dash(interval.map(|(low, high)| format!("{} to {}", ratio(low), ratio(high))));
    [or_dash(value.map(|value| ratio(value) + "×"))].into_iter().chain(has_interval.then_some(interval))
}

fn plotted(change: &Change) -> Value {
    let runs = [&change.before, &change.after].map(|side| side.as_ref().map_or(&[][..], |side| &side.runs));
    json!({"ratio": change.ratio, "low": change.low, "high": change.high, "runs": runs})
}

fn phases(comparison: &Comparison, [before, after]: [&str; 2], measure: &Measure) -> Section {
    let is_timed = measure.count.is_none();
    let row = |(index, change): (usize, &Change)| {
        let (is_phase, sides) = (index < comparison.phases.len(), [&change.before, &change.after]);
        let [before, after] = sides.map(|side| side.as_ref().map_or(0, |side| side.calls));
        // A phase that most runs lack has a median of none.
        let shown = |side: usize| match sides[side] {
            Some(it) if it.calls == 0 => "some".to_owned(),
            _ => count([before, after][side]),
        };
        let calls = match (shown(0), shown(1)) {
            _ if !is_phase => String::new(),
            (before, after) if before == after => before,
            (before, after) => format!("{before} → {after}"),
        };
        let mut cells = Vec::from(sides.map(|side| measure.total(side)));
        cells.extend(ratio_cells(change.ratio, change.low.zip(change.high), is_timed));
        cells.extend(is_timed.then_some(calls).into_iter().chain([verdict(change, measure)]));
        let mut keys = Vec::from(sides.map(|side| side.as_ref().map(|side| side.total)));
        keys.extend([change.ratio, change.low, Some(after as f64 - before as f64)]);
        let name: Piece = if is_phase { users(&change.name) } else { ours(format!("({})", change.name)) };
        keys.truncate(cells.len() - 1);
        Row { tone: tone(change), stays_last: !is_phase, data: plotted(change), ..row_of(name, cells, keys) }
    };
    let timed = ["95% interval", "calls"].into_iter().filter(|_| is_timed);
    let headings = ["phase", before, after, "ratio"].into_iter().chain(timed).chain(["verdict"]).map(str::to_owned);
    // Imports and the like do not grow with the work, so their time per unit would only mirror the unit.
    let is_fixed = |change: &Change| measure.per.is_some() && comparison.sampler.is_some() && is_fixed_cost(change);
    let rows = comparison.changes().enumerate().filter(|(_, change)| !is_fixed(change)).map(row).collect();
    let data =
        json!({"tolerance": comparison.tolerance, "heading": measure.heading(), "is_memory": measure.is_memory()});
    let erratic = comparison.changes().filter_map(|change| Some((change, change.erratic_ratio?)));
    let findings = erratic.take(MAX_ERRATIC_TOLD).map(|(change, mean_ratio)| {
        let rest = format!(" are far from the others. With them, the ratio of the means is {}×.", ratio(mean_ratio));
        vec![ours("A few runs of "), users(&change.name), ours(rest)]
    });
    Section {
        kind: if is_timed { "changes" } else { "counts" },
        headings: headings.collect(),
        rows,
        data,
        findings: findings.collect(),
        ..Section::default()
    }
}

fn is_fixed_cost(change: &Change) -> bool {
    RunStage::of_phase(&change.name).is_some() || change.name.as_bytes().ends_with(b"initialisation")
}

fn counters(comparison: &Comparison, [before, after]: [&str; 2]) -> Section {
    // The answer's three factors say what the samplers' counters would.
    let is_of_samplers = |it: &&CounterChange| counter::ALL.iter().any(|name| name.as_bytes() == it.name.as_bytes());
    let counters = comparison.counters.iter().filter(|it| comparison.sampler.is_none() || !is_of_samplers(it));
    let row = |it: &CounterChange| {
        let mut cells = vec![number(it.before), number(it.after)];
        cells.extend(
            ratio_cells(it.ratio, it.low.zip(it.high), true).chain([format!("{:?}", it.verdict).to_lowercase()]),
        );
        let keys = vec![Some(it.before), Some(it.after), it.ratio, it.low];
        row_of(users(&it.name), cells, keys)
    };
    let headings = ["counter", before, after, "ratio", "95% interval", "verdict"].map(str::to_owned).into();
    Section { kind: "counters", headings, rows: counters.map(row).collect(), ..Section::default() }
}

fn notes(rivals: &[Rival], measure: &Measure) -> Vec<String> {
    let comparisons = || rivals.iter().map(|rival| &rival.comparison);
    let percent = (rivals[0].comparison.tolerance * 1e6).round() / 1e4;
    let ratio = format!(
        "The ratio is after over before, of a phase's {}; \"same\" is within ±{percent}%.",
        measure.definition()
    );
    if measure.count.is_some() {
        return vec![format!(
            "{ratio} So is a change of under 100. A program must do the same in each run for its counts to be exact. \
             Start-up, and threads that start no phase, count only in the whole program."
        )];
    }
    if comparisons().any(|it| it.before_runs.min(it.after_runs) < MIN_RUNS) {
        return vec![format!(
            "Runs of one program differ, so a verdict takes at least {MIN_RUNS} runs a side, and 10 usually do. \
             `ppamltracer bench` makes them."
        )];
    }
    let mut notes = vec![format!("{ratio} {}", measure.confidence())];
    if comparisons().any(|it| it.sampler.is_some()) {
        notes.push("\"All chains\" is their warm-up and sampling, without compiling.".to_owned());
    }
    let is_noisy = |change: &&Change| change.verdict == Verdict::Unclear && change.erratic_ratio.is_none();
    let unclear = || comparisons().flat_map(Comparison::changes).filter(is_noisy);
    if unclear().any(|change| change.runs_needed.is_some()) {
        notes.push("After \"try\" is about how many runs a side would do.".to_owned());
    }
    if unclear().any(|change| change.runs_needed.is_none()) {
        notes.push(format!(
            "A bare \"unclear\" would take over {} runs: that phase is too noisy or too short, or needs a wider --tolerance.",
            count(MAX_SUGGESTED_RUNS as u64)
        ));
    }
    notes
}
