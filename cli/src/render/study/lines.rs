//! The gradients of two variants' models, line by line.

use ppamltracer_analysis::{BenchVariant, ModelRow};

use super::document::{Piece, Section, ours, row_of, users};
use crate::format::{duration, or_dash, ratio};
use crate::render::table::Row;
use crate::study::LineChange;

/// A line is shown if it has this share of either gradient.
const LEAST_SHARE: f64 = 0.02;
/// Under this share, a line has been seen too seldom for a ratio.
const LEAST_MEASURED_SHARE: f64 = 0.005;

pub fn table(models: [&ModelRow; 2], variant: &BenchVariant, [before, after]: [&str; 2]) -> Section {
    let wholes = models.map(|model| model.gradient_ns);
    let least_ns = wholes.map(|ns| (LEAST_MEASURED_SHARE * ns as f64).max(1.0) as u64);
    let is_notable = |change: &LineChange| {
        let mut sides = [change.before_ns, change.after_ns].into_iter().zip(wholes);
        sides.any(|(ns, whole_ns)| ns.unwrap_or(0) as f64 >= LEAST_SHARE * whole_ns as f64)
    };
    let mut rows = Vec::new();
    for change in LineChange::between(models).into_iter().filter(is_notable) {
        let name = if change.source.is_empty() { ours("(no line)") } else { users(&change.source) };
        rows.push(row(name, change.before_ns, change.after_ns, least_ns));
    }
    rows.push(Row { stays_last: true, ..row(ours("(whole gradient)"), Some(wholes[0]), Some(wholes[1]), least_ns) });
    Section {
        kind: "lines",
        title: vec![ours("One gradient of "), users(&variant.name), ours(" by line, from one measurement a side")],
        headings: ["line", before, after, "ratio", "change"].map(str::to_owned).into(),
        rows,
        ..Section::default()
    }
}

fn row(name: Piece, before_ns: Option<u64>, after_ns: Option<u64>, least_ns: [u64; 2]) -> Row {
    let is_measured = |&(before, after): &(u64, u64)| before >= least_ns[0] && after >= least_ns[1];
    let factor = before_ns.zip(after_ns).filter(is_measured).map(|(before, after)| after as f64 / before as f64);
    let change = match (before_ns, after_ns) {
        (None, _) => "added",
        (_, None) => "removed",
        _ => "",
    };
    let [before, after] = [before_ns, after_ns].map(|ns| or_dash(ns.map(duration)));
    let cells = vec![before, after, or_dash(factor.map(|factor| ratio(factor) + "×")), change.to_owned()];
    let keys = vec![before_ns.map(|ns| ns as f64), after_ns.map(|ns| ns as f64), factor];
    row_of(name, cells, keys)
}
