//! The page of one trace.

use std::collections::HashMap;

use ppamltracer_analysis::{Detail, Name, Overview, Result, Summary, Trace, TreeNode};
use serde_json::{Value, json};

use super::format::{count, duration};
use super::page::{asset, displayable, page};
use super::samplers;
use super::summary::facts;

const MAX_TABLE_ROWS: usize = 1000;
const MAX_FRAMES: usize = 20_000;
const CHART_LIBRARY: &str = concat!("/*\n", asset!("uplot/LICENSE"), "*/\n", asset!("uplot/uPlot.iife.min.js"));

/// The page, with up to `max_blocks` blocks in its timeline, and the summary that it shows.
pub fn report(trace: &Trace, max_blocks: usize) -> Result<(String, Summary)> {
    let mut detail = Detail::default();
    (detail.tree, detail.lanes) = (true, true);
    let summary = Summary::of(trace, &detail)?;
    let overview = Overview::of(trace, &summary, max_blocks)?;
    let roots = summary.tree.as_deref().unwrap_or_default();
    let least_ns = least_shown_total(roots);

    let mut reductions = Vec::from_iter(overview.grain_ns().map(|ns| {
        format!(
            "The timeline joins calls that follow each other within {}; --from and --to show a part in full.",
            duration(ns)
        )
    }));
    reductions.extend(summary.kept_only().map(|_| {
        let (kept, calls) = (count(summary.kept_calls), count(summary.calls()));
        format!(
            "The timeline has the {kept} calls that the size budget kept, of {calls}. Charts are from slices of time."
        )
    }));
    reductions.extend_from_slice(overview.omissions());
    if least_ns > 0 {
        reductions.push(format!("The flame graph leaves out frames under {}.", duration(least_ns)));
    }
    if summary.phases.len().max(summary.counters.len()).max(summary.processes.len()).max(summary.totals.len())
        > MAX_TABLE_ROWS
    {
        reductions.push(format!("A table has its first {} rows.", count(MAX_TABLE_ROWS as u64)));
    }

    let indexes = summary.phases.iter().enumerate().map(|(index, phase)| (&phase.name, index)).collect();
    let data = json!({
        "title": displayable(&trace.base().file_name().unwrap_or_default().to_string_lossy()),
        "facts": facts(&summary),
        "warnings": Vec::from_iter(summary.warnings.iter().map(|warning| super::format::harmless(&warning.message))),
        "reductions": reductions,
        "run_ns": summary.run_ns(),
        "phases": displayable(&Vec::from_iter(summary.phases.iter().take(MAX_TABLE_ROWS))),
        "counters": displayable(&Vec::from_iter(summary.counters.iter().take(MAX_TABLE_ROWS))),
        "totals": displayable(&Vec::from_iter(summary.totals.iter().take(MAX_TABLE_ROWS))),
        "models": displayable(&summary.models),
        "methods": Vec::from_iter(summary.models.iter().map(samplers::method)),
        "efficiency": summary.efficiency.as_ref().map(samplers::efficiency).unwrap_or_default(),
        "has_overhead": summary.has_overhead(),
        "processes": displayable(&Vec::from_iter(summary.processes.iter().take(MAX_TABLE_ROWS))),
        "tree": frames(roots, least_ns, &indexes),
        "overview": displayable(&overview),
    });
    let scripts = [CHART_LIBRARY, asset!("timeline.js"), asset!("flame.js"), asset!("charts.js"), asset!("report.js")];
    Ok((page(&[asset!("uplot/uPlot.min.css")], &scripts, &data), summary))
}

/// The total from which there are few enough frames.
fn least_shown_total(roots: &[TreeNode]) -> u64 {
    let (mut totals, mut to_visit) = (Vec::new(), Vec::from_iter(roots));
    while let Some(node) = to_visit.pop() {
        totals.push(node.total_ns);
        to_visit.extend(&node.children);
    }
    totals.sort_unstable();
    totals.len().checked_sub(MAX_FRAMES + 1).map_or(0, |last_left_out| totals[last_left_out].saturating_add(1))
}

fn frames(nodes: &[TreeNode], least_ns: u64, indexes: &HashMap<&Name, usize>) -> Value {
    let frame = |node: &TreeNode| {
        json!([
            indexes.get(&node.name),
            node.calls,
            node.total_ns,
            node.self_ns,
            frames(&node.children, least_ns, indexes)
        ])
    };
    nodes.iter().filter(|node| node.total_ns >= least_ns).map(frame).collect()
}
