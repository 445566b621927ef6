//! The tables of growth with a parameter.

use ppamltracer_analysis::{Curve, Dominant, Name};
use serde_json::json;

use super::document::{Document, Piece, Section, ours, row_of, users};
use crate::format::{count, counted, harmless, number, or_dash};
use crate::render::table::Row;
use crate::study::{Measure, Program};

/// An exponent this near a whole number gets its name.
const NEAR: f64 = 0.1;
/// Within this, it is said to be near it, as `n log n` is near linear.
const FAIRLY_NEAR: f64 = 0.3;
const MAX_BENDS_TOLD: usize = 5;

pub fn document(parameter: &str, programs: &[Program], measure: &Measure) -> Document {
    let runs = counted(programs.iter().map(|program| program.runs).min().unwrap_or(0) as u64, "run");
    let facts = [
        vec![ours("Growth with "), users(&parameter), ours(format!(", from {runs} at each value"))],
        measure.phrase(true),
    ];
    let mut notes = vec![format!(
        "Each figure is a phase's {}. An exponent of 1 is linear, and one of 2 quadratic.",
        measure.definition()
    )];
    notes.extend(measure.count.is_none().then(|| measure.confidence()));
    if programs.iter().any(|program| program.values.len() < 3) {
        notes.push("It takes three values to tell whether a power law fits.".to_owned());
    }
    let tables = programs.iter().map(|program| table(parameter, program, measure)).collect();
    Document { title: "Growth", facts: facts.concat(), tables, notes, ..Document::default() }
}

fn value(value: f64) -> String {
    if value.fract() == 0.0 && value < 1e18 { count(value as u64) } else { number(value) }
}

fn shape(curve: &Curve) -> String {
    let Some(exponent) = curve.exponent else { return "not at every value".to_owned() };
    let (whole, margin) = (exponent.round(), curve.high.map(|high| high - exponent));
    let name = ["constant", "linear", "quadratic", "cubic"].get(whole as usize).filter(|_| whole > -1.0);
    match (curve.fits, name, (exponent - whole).abs()) {
        (Some(false), ..) => "no power law".to_owned(),
        _ if margin.is_none_or(|margin| margin > 0.5) => "unclear".to_owned(),
        (_, Some(name), ..=NEAR) if margin <= Some(FAIRLY_NEAR) => (*name).to_owned(),
        (_, Some(name), ..=FAIRLY_NEAR) => format!("near {name}"),
        _ => "a power".to_owned(),
    }
}

/// Without a minus before a zero.
fn exponent(value: f64) -> String {
    format!("{:.2}", (value * 100.0).round() / 100.0 + 0.0)
}

fn table(parameter: &str, Program { name, values, growth, .. }: &Program, measure: &Measure) -> Section {
    let is_timed = measure.count.is_none();
    let is_foreseen =
        |phase: &Name| growth.dominant.as_ref().is_some_and(|it| it.name == *phase || it.rival.as_ref() == Some(phase));
    let row = |(curve, name): (&Curve, Piece)| {
        let totals = Vec::from_iter(curve.totals.iter().map(|it| it.as_ref().map(|it| it.total)));
        let interval = curve.low.zip(curve.high).map(|(low, high)| format!("{} to {}", exponent(low), exponent(high)));
        let mut cells = Vec::from_iter(curve.totals.iter().map(|total| measure.total(total)));
        cells.push(or_dash(curve.exponent.map(exponent)));
        cells.extend(is_timed.then(|| or_dash(interval)).into_iter().chain([shape(curve)]));
        let keys = totals.iter().copied().chain([curve.exponent, curve.low]).take(cells.len() - 1).collect();
        Row {
            stays_last: std::ptr::eq(curve, &growth.wall),
            data: json!({"totals": totals, "is_foreseen": is_foreseen(&curve.name)}),
            ..row_of(name, cells, keys)
        }
    };
    let phases = growth.phases.iter().map(|curve| (curve, users(&curve.name)));
    let whole = ours(if is_timed { "(whole trace)" } else { "(all phases)" });
    let mut headings = Vec::from_iter(["phase".to_owned()].into_iter().chain(values.iter().map(|&it| value(it))));
    headings.extend(
        ["exponent"].into_iter().chain(is_timed.then_some("95% interval")).chain(["growth"]).map(str::to_owned),
    );
    let bends = growth.phases.iter().filter(|curve| curve.fits == Some(false)).take(MAX_BENDS_TOLD).map(|curve| {
        let steps = Vec::from_iter(curve.steps.iter().map(|&step| exponent(step))).join(", then ");
        vec![
            ours("A power law does not fit "),
            users(&curve.name),
            ours(format!(": from each value to the next, its exponent is {steps}.")),
        ]
    });
    Section {
        kind: "growth",
        title: vec![users(name)],
        headings,
        rows: phases.chain([(&growth.wall, whole)]).map(row).collect(),
        findings: bends.chain(growth.dominant.iter().map(|it| forecast(parameter, it, measure))).collect(),
        data: json!({"parameter": harmless(parameter), "values": values, "is_timed": is_timed, "is_memory": measure.is_memory()}),
    }
}

fn forecast(parameter: &str, dominant: &Dominant, measure: &Measure) -> Vec<Piece> {
    let (at, amount, percent) = (value(dominant.at), measure.amount(dominant.total), 100.0 * dominant.share);
    let mut sentence = vec![ours("At "), users(&parameter), ours(format!(" = {at}, ")), users(&dominant.name)];
    let will = if dominant.rival.is_some() { "may" } else { "will" };
    sentence.push(ours(format!(
        " {will} dominate, with about {amount} of its own, {percent:.0}% of all, if it grows as it last did"
    )));
    sentence.extend(dominant.rival.iter().flat_map(|rival| [ours("; it is not surely ahead of "), users(rival)]));
    [sentence, vec![ours(".")]].concat()
}
