//! What a summary says of samplers, as text.

use ppamltracer_analysis::{Efficiency, Name, TotalRow, words};

use super::table::{Layout, Row};
use crate::format::{count, duration, name};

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
