//! A comparison as a terminal's table, as Markdown and as a page.

use std::fmt::Write;

use anstyle::{AnsiColor, Style};
use ppamltracer_analysis::{Change, Comparison, MAX_SUGGESTED_RUNS, MIN_RUNS, Measured, Metric, Verdict};
use serde_json::json;

use super::format::{count, counted, duration, harmless, name};
use super::page::{asset, displayable, page};
use super::table::{self, Row, STRONG, paragraph};

const HEADINGS: [&str; 7] = ["phase", "before", "after", "ratio", "95% interval", "calls", "verdict"];

fn changes(comparison: &Comparison) -> impl Iterator<Item = &Change> {
    comparison.phases.iter().chain([&comparison.wall])
}

fn is_wall(change: &Change, comparison: &Comparison) -> bool {
    std::ptr::eq(change, &comparison.wall)
}

fn ratio(value: f64) -> String {
    match value {
        0.1..10.0 => format!("{value:.3}"),
        0.001..0.1 => format!("{value:.4}"),
        10.0..10_000.0 => format!("{value:.1}"),
        _ => format!("{value:.0e}"),
    }
}

fn cells(change: &Change, comparison: &Comparison) -> Vec<String> {
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    let total = |side: &Option<Measured>| or_dash(side.as_ref().map(|side| duration(side.total_ns)));
    let calls = match [&change.before, &change.after].map(|side| side.as_ref().map_or(0, |side| side.calls)) {
        _ if is_wall(change, comparison) => String::new(),
        [before, after] if before == after => count(before),
        [before, after] => format!("{} → {}", count(before), count(after)),
    };
    let verdict = match (change.verdict, change.runs_needed) {
        (Verdict::Unclear, Some(runs)) => format!("unclear, try {runs}"),
        (verdict, _) => format!("{verdict:?}").to_lowercase(),
    };
    vec![
        if is_wall(change, comparison) { format!("({})", change.name) } else { name(&change.name) },
        total(&change.before),
        total(&change.after),
        or_dash(change.ratio.map(|value| ratio(value) + "×")),
        or_dash(change.low.zip(change.high).map(|(low, high)| format!("{} to {}", ratio(low), ratio(high)))),
        calls,
        verdict,
    ]
}

fn facts(comparison: &Comparison) -> String {
    let by = match (comparison.net, comparison.metric) {
        (false, Metric::Cpu) => ", by CPU time",
        (true, Metric::Cpu) => ", by net CPU time",
        (true, _) => ", by net time",
        (false, _) => "",
    };
    format!(
        "{} before, {} after{by}",
        counted(comparison.before_runs as u64, "run"),
        count(comparison.after_runs as u64)
    )
}

fn notes(comparison: &Comparison) -> Vec<String> {
    if comparison.before_runs.min(comparison.after_runs) < MIN_RUNS {
        return vec![format!(
            "Runs of one program differ, so a verdict takes at least {MIN_RUNS} runs a side, and 10 usually do. \
             `ppamltracer bench` makes them."
        )];
    }
    let percent = (comparison.tolerance * 1e6).round() / 1e4;
    let mut notes = vec![format!(
        "The ratio is after over before, of a phase's total time in a run, without the slowest fifth of the runs; \"same\" is within ±{percent}%. \
         The intervals all hold together with 95% confidence (Yuen's trimmed t on logarithms, with Bonferroni's correction)."
    )];
    let unclear = || changes(comparison).filter(|change| change.verdict == Verdict::Unclear);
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

pub fn text(comparison: &Comparison) -> String {
    let row = |change: &Change| {
        let style = match change.verdict {
            Verdict::Faster => AnsiColor::Green.on_default(),
            Verdict::Slower => AnsiColor::Red.on_default(),
            _ => Style::new(),
        };
        let mut cells = cells(change, comparison);
        Row { name: cells.remove(0), cells, style, ..Row::default() }
    };
    let mut out = format!("{STRONG}{}{STRONG:#}\n", facts(comparison));
    table::section(&HEADINGS, &Vec::from_iter(changes(comparison).map(row)), &mut out);
    out + "\n" + &paragraph(&notes(comparison).join(" "))
}

/// As a code span, in which nothing is a link, a mention or mathematics.
fn literal(text: &str) -> String {
    let fence = "`".repeat(1 + text.split(|c| c != '`').map(str::len).max().unwrap_or(0));
    let padding = if text.contains('`') { " " } else { "" };
    format!("{fence}{padding}{text}{padding}{fence}")
}

pub fn markdown(comparison: &Comparison, warnings: &[String]) -> String {
    let mut out = format!("**{}**\n\n| {} |\n|---|--:|--:|--:|--:|--:|---|\n", facts(comparison), HEADINGS.join(" | "));
    for change in changes(comparison) {
        let mut cells = cells(change, comparison);
        if !is_wall(change, comparison) {
            cells[0] = literal(&cells[0]).replace('|', "\\|");
        }
        if let (Verdict::Faster | Verdict::Slower, Some(verdict)) = (change.verdict, cells.last_mut()) {
            *verdict = format!("**{verdict}**");
        }
        let _ = writeln!(out, "| {} |", cells.join(" | "));
    }
    let warnings: String =
        warnings.iter().map(|text| format!("\n**Warning:** {}\n", literal(&harmless(text)))).collect();
    format!("{out}\n{}\n{warnings}", notes(comparison).join(" "))
}

pub fn html(comparison: &Comparison, warnings: &[String]) -> String {
    let rows = changes(comparison).map(|change| json!({"change": change, "cells": cells(change, comparison)}));
    let data = json!({
        "facts": facts(comparison),
        "warnings": warnings,
        "notes": notes(comparison),
        "headings": HEADINGS,
        "tolerance": comparison.tolerance,
        "rows": Vec::from_iter(rows),
    });
    page(&[], &[asset!("compare.js")], &displayable(&data))
}
