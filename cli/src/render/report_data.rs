//! What the page of one trace shows.

use std::cmp::Reverse;
use std::collections::HashMap;

use ppamltracer_analysis::{Detail, FitState, Name, Overview, Result, Summary, Trace, TreeNode, limit_in_words};
use serde_json::{Value, json};

use super::answer::Answer;
use super::page::displayable;
use super::summary::facts;
use super::{fits, memory, model, samplers};
use crate::format::{count, duration, harmless};

const MAX_TABLE_ROWS: usize = 1000;
const MAX_FITS_WITH_CHAINS: usize = 10;
const MAX_FINDINGS: usize = 50;
const MAX_FRAMES: usize = 20_000;
const MAX_EDGES: usize = 50_000;

type Indexes<'a> = HashMap<&'a Name, usize>;

/// With the detail that the page needs.
pub fn summary(trace: &Trace) -> Result<Summary> {
    let mut detail = Detail::default();
    (detail.tree, detail.lanes) = (true, true);
    Summary::of(trace, &detail)
}

/// A page that has a `version` gets its timeline from a server.
pub fn data(trace: &Trace, summary: &Summary, overview: &Overview, version: Option<u64>) -> Value {
    let roots = summary.tree.as_deref().unwrap_or_default();
    let indexes = summary.phases.iter().enumerate().map(|(at, it)| (&it.name, at.min(Overview::MAX_PHASES))).collect();
    let (least_ns, mut edges) = (least_shown_total(roots), edges(roots, &indexes));

    let mut reductions = Vec::from_iter(overview.grain_ns().filter(|_| version.is_none()).map(|ns| {
        format!(
            "The timeline joins calls that follow each other within {}, and shows their mix without their values. \
             The command ppamltracer view shows every call.",
            duration(ns)
        )
    }));
    reductions.extend(summary.kept_only().map(|_| {
        let (kept, calls) = (count(summary.kept_calls), count(summary.calls()));
        format!(
            "The timeline and the slowest calls have the {kept} calls that the size budget kept, of {calls}. \
             Charts are from slices of time."
        )
    }));
    reductions.extend_from_slice(overview.omissions());
    let longest_table = summary.counters.len().max(summary.processes.len()).max(summary.totals.len());
    let longest_table = longest_table.max(summary.fits.len());
    let mut with_chains = Vec::from_iter(&summary.fits);
    with_chains.sort_by_key(|fit| (fit.state != FitState::Running, fit.state == FitState::Finished));
    with_chains.truncate(MAX_FITS_WITH_CHAINS);
    let limits = [
        (least_ns > 0, format!("The flame graph leaves out frames under {}.", duration(least_ns))),
        (edges.len() > MAX_EDGES, format!("Callers and callees are the {} largest pairs.", count(MAX_EDGES as u64))),
        (
            summary.phases.len() > Overview::MAX_PHASES,
            format!("The {} largest phases are shown by name.", count(Overview::MAX_PHASES as u64)),
        ),
        (
            summary.fits.len() > MAX_FITS_WITH_CHAINS,
            format!("The chains of {MAX_FITS_WITH_CHAINS} fits are shown, first of those that have not finished."),
        ),
        (
            summary.findings.len() > MAX_FINDINGS,
            format!("At most {MAX_FINDINGS} findings are shown, those of one line as one."),
        ),
        (longest_table > MAX_TABLE_ROWS, format!("A table has its first {} rows.", count(MAX_TABLE_ROWS as u64))),
    ];
    reductions.extend(limits.into_iter().filter_map(|(applies, text)| applies.then_some(text)));
    edges.truncate(MAX_EDGES);

    let stores = summary.fits.iter().flat_map(|fit| fit.stores.iter().map(move |variable| (&fit.name, variable)));
    let mut data = json!({
        "version": version,
        "title": displayable(&trace.base().file_name().unwrap_or_default().to_string_lossy()),
        "facts": facts(summary),
        "answer": Answer::of(summary).map(|answer| answer.limited(MAX_FINDINGS)),
        "warnings": Vec::from_iter(summary.warnings.iter().map(|warning| harmless(&warning.message))),
        "reductions": reductions,
        "run_ns": summary.run_ns(),
        "counters": displayable(&Vec::from_iter(summary.counters.iter().take(MAX_TABLE_ROWS))),
        "fits": fits::overview(summary.fits.iter().take(MAX_TABLE_ROWS)),
        "chains": Vec::from_iter(with_chains.into_iter().map(fits::chains)),
        "totals": displayable(&Vec::from_iter(summary.totals.iter().take(MAX_TABLE_ROWS))),
        "models": displayable(&Vec::from_iter(summary.models.iter().map(model::page_data))),
        "efficiency": summary.efficiency.as_ref().map(samplers::efficiency).unwrap_or_default(),
        "is_net": summary.is_net,
        "has_overhead": summary.has_overhead(),
        "processes": displayable(&Vec::from_iter(summary.processes.iter().take(MAX_TABLE_ROWS))),
        "edges": edges,
        "memory": {
            "chart": summary.memory.chart,
            "peak": memory::peak(summary),
            "limit": summary.memory.memory_limit.map(|limit| (limit.bytes, limit_in_words(limit))),
            "stores": displayable(&Vec::from_iter(stores.take(MAX_TABLE_ROWS))),
        },
    });
    // The macro would copy these.
    data["phases"] = displayable(&Vec::from_iter(summary.phases.iter().take(Overview::MAX_PHASES)));
    (data["tree"], data["overview"]) = (frames(roots, least_ns, &indexes), displayable(overview));
    data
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

fn frames(nodes: &[TreeNode], least_ns: u64, indexes: &Indexes<'_>) -> Value {
    let frame = |node: &TreeNode| {
        let mut frame = json!([indexes.get(&node.name), node.calls, node.total_ns, node.self_ns, null]);
        frame[4] = frames(&node.children, least_ns, indexes);
        if let Some(fields) = frame.as_array_mut().filter(|_| node.is_caller_unknown) {
            fields.push(true.into());
        }
        frame
    };
    nodes.iter().filter(|node| node.total_ns >= least_ns).map(frame).collect()
}

/// A caller, or none for the outermost calls, and its callee.
type Edge = (Option<usize>, usize);

/// With their calls and their total time, the largest first.
fn edges(roots: &[TreeNode], indexes: &Indexes<'_>) -> Vec<(Edge, [u64; 2])> {
    fn add(nodes: &[TreeNode], path: &mut Vec<Edge>, indexes: &Indexes<'_>, sums: &mut HashMap<Edge, [u64; 2]>) {
        for (node, &callee) in nodes.iter().filter_map(|node| Some((node, indexes.get(&node.name)?))) {
            let edge = (path.last().map(|caller| caller.1), callee);
            let [calls, total] = sums.entry(edge).or_default();
            // In mutual recursion, the outer call has the time already.
            *total = total.saturating_add(if path.contains(&edge) { 0 } else { node.total_ns });
            *calls = calls.saturating_add(node.calls);
            path.push(edge);
            add(&node.children, path, indexes, sums);
            path.pop();
        }
    }
    let mut sums = HashMap::new();
    add(roots, &mut Vec::new(), indexes, &mut sums);
    let mut edges = Vec::from_iter(sums);
    edges.sort_by_key(|&(edge, [_, total])| (Reverse(total), edge));
    edges
}
