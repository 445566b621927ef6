//! What a summary says of samplers, as text.

use std::fmt::Write;

use ppamltracer_analysis::{Efficiency, ModelRow, Name, TotalRow, words};

use super::table::{FAINT, Layout, Row, Share, paragraph};
use crate::format::{count, counted, duration, name};

/// Such as `model.py:12`.
pub fn place(file: Option<&Name>, line: Option<u32>) -> String {
    file.zip(line).map(|(file, line)| words::place(file, line)).unwrap_or_default()
}

pub fn totals(totals: &[TotalRow], layout: Layout, out: &mut String) {
    let rows = totals.iter().map(|total| Row {
        name: name(&total.name),
        cells: vec![
            name(&total.lane),
            count(total.calls),
            duration(total.total_ns),
            place(total.file.as_ref(), total.line),
        ],
        ..Row::default()
    });
    layout.section(&["as the library reports", "lane", "calls", "total", ""], &Vec::from_iter(rows), out);
}

pub fn variables(model: &ModelRow, layout: Layout, out: &mut String) {
    let rows = model.variables.iter().take(layout.max_rows).map(|variable| Row {
        name: name(&variable.name),
        cells: vec![place(variable.file.as_ref(), variable.line), duration(variable.gradient_ns)],
        share: Some(Share::new(variable.gradient_ns, variable.gradient_ns, model.sum_ns)),
        ..Row::default()
    });
    layout.section(&["variable", "line", "gradient"], &Vec::from_iter(rows), out);
    if let Some(more @ 1..) = model.variables.len().checked_sub(layout.max_rows) {
        let _ = writeln!(out, "{FAINT}and {}; --top 0 shows all{FAINT:#}", counted(more as u64, "cheaper variable"));
    }
    *out += &paragraph(&method(model));
}

/// How a model's figures came about, and how far to trust them.
pub fn method(model: &ModelRow) -> String {
    let [sum, whole, call] = [model.sum_ns, model.gradient_ns, model.call_ns].map(duration);
    let share =
        (model.gradient_ns > 0).then(|| format!("{:.0}% of ", 100.0 * model.sum_ns as f64 / model.gradient_ns as f64));
    let doubt =
        if model.gradient_ns < model.call_ns { " That is more than the whole, so the order is rough." } else { "" };
    format!(
        "The variables of {} were measured apart from the run, each term compiled alone. Their sum is {sum}, {}the {whole} \
         of the whole gradient. All leave out the {call} that any call costs.{doubt}",
        name(&model.name),
        share.unwrap_or_else(|| "against ".to_owned())
    )
}

/// A sentence for each figure.
pub fn efficiency(efficiency: &Efficiency) -> Vec<String> {
    let rate = |rate: f64| {
        if rate < 99.95 { format!("{rate:.*}", if rate < 0.995 { 3 } else { 1 }) } else { count(rate.round() as u64) }
    };
    let time = format!("Warm-up and sampling took {} over all chains", duration(efficiency.sampler_ns));
    let per_gradient = efficiency.ns_per_gradient.map(|ns| format!(", {} per gradient", duration(ns.round() as u64)));
    let rates = [efficiency.ess_bulk_per_second, efficiency.ess_tail_per_second, efficiency.ess_bulk_per_wall_second];
    let samples = match rates.map(|it| it.map(rate)) {
        [Some(bulk), Some(tail), Some(wall)] => Some(format!(
            "Effective samples per second: {bulk} in that time ({tail} in the tails), {wall} in the whole run."
        )),
        _ => None,
    };
    [format!("{time}{}.", per_gradient.unwrap_or_default())].into_iter().chain(samples).collect()
}
