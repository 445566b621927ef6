//! A summary as text for a terminal.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};
use std::fmt::Write;
use std::path::Path;
use std::ptr;

use ppamltracer_analysis::{
    CounterRow, Distribution, Group, Groups, Imbalance, LaneRow, Name, ProcessRow, Slowest, Summary, TimeParts,
    TreeNode, WarningKind, counter,
};
use unicode_width::UnicodeWidthStr;

use super::answer::Answer;
use super::table::{FAINT, Layout, Row, STRONG, Share, Tone, left_out, section};
use super::{fits, memory, model, samplers};
use crate::format::{WIDTH, count, counted, duration, name, number, or_dash, shorten, size};

/// With more lanes than this, only the busiest are listed.
const MAX_LANES: usize = 16;
/// A lane is called the slowest from this ratio to the others.
const UNEVEN: f64 = 1.05;
/// So much fits on one screen with an answer.
const BRIEF_FINDINGS: usize = 3;
const BRIEF_ROWS: usize = 8;

/// The columns that follow the total and the self time, where they tell something.
#[derive(Clone, Copy)]
struct Extra {
    net: bool,
    cpu: bool,
    /// The total and the self time are net themselves.
    is_all_net: bool,
}

impl Extra {
    fn headings<'a>(self, first: &'a str, rest: &[&'a str]) -> Vec<&'a str> {
        let extra = [self.net.then_some("net self"), self.cpu.then_some("cpu")].into_iter().flatten();
        [first, "calls", "total", "self"].into_iter().chain(extra).chain(rest.iter().copied()).collect()
    }

    /// A lane has no self time.
    fn cells(self, calls: u64, total_ns: u64, self_ns: Option<u64>, parts: &TimeParts) -> Vec<String> {
        let shown = |ns, bound_ns: Option<u64>| figure_or_bound(ns, bound_ns.filter(|_| self.is_all_net));
        let sum_of_self = |ns, net_bound_ns| match parts.is_self_a_bound {
            true => self_time(ns, true),
            false => shown(ns, net_bound_ns),
        };
        let mut cells = match self_ns {
            Some(ns) => vec![shown(total_ns, parts.net_total_bound_ns()), sum_of_self(ns, parts.net_self_bound_ns())],
            None => vec![sum_of_self(total_ns, parts.net_total_bound_ns()), String::new()],
        };
        cells.insert(0, count(calls));
        let net_self = self_ns.map(|_| figure_or_bound(parts.net_self_ns, parts.net_self_bound_ns()));
        cells.extend(self.net.then(|| net_self.unwrap_or_default()));
        cells.extend(self.cpu.then(|| or_dash(parts.cpu_ns.map(duration))));
        cells
    }
}

fn figure_or_bound(ns: u64, bound_ns: Option<u64>) -> String {
    bound_ns.map_or_else(|| duration(ns), |bound_ns| format!("<{}", duration(bound_ns)))
}

pub(super) fn self_time(ns: u64, is_a_bound: bool) -> String {
    figure_or_bound(ns, is_a_bound.then_some(ns))
}

/// The tables that `summary` has data for: the phases, unless it holds a more detailed view.
pub fn summary(summary: &Summary, base: &Path) -> String {
    summary_in(summary, base, Layout::PAGE)
}

/// Only the answer that comes first for a program that fits models.
pub fn answer(summary: &Summary) -> String {
    answer_in(summary, Layout::PAGE)
}

fn answer_in(summary: &Summary, layout: Layout) -> String {
    let mut out = String::new();
    if let Some(answer) = Answer::of(summary) {
        answer.write(if layout.is_brief { BRIEF_FINDINGS } else { layout.max_rows }, &mut out);
        fits::write(&summary.fits, layout, &mut out);
    }
    summary.models.iter().for_each(|it| model::write(it, &summary.findings, layout, &mut out));
    out.trim_start_matches('\n').to_owned()
}

pub fn summary_in(summary: &Summary, base: &Path, layout: Layout) -> String {
    let mut out = answer_in(summary, layout);
    let follows_an_answer = !out.is_empty();
    let is_brief = !summary.stages.is_empty() && layout.is_brief && summary.lanes.is_none();
    out.extend(follows_an_answer.then_some('\n'));
    headline(summary, base, &mut out);
    if summary.phases.is_empty() {
        out += if summary.selection.is_some() {
            "\nThere are no calls in that part.\n"
        } else if !summary.fits.is_empty() {
            ""
        } else {
            "\nNo calls were recorded.\n"
        };
    } else {
        let has_warning = summary.warnings.iter().any(|warning| warning.kind == WarningKind::Overhead);
        let extra = Extra {
            net: summary.has_overhead() && (has_warning || !is_brief),
            cpu: summary.has_waiting(),
            is_all_net: summary.is_net,
        };
        if let Some(roots) = &summary.tree {
            let layout = if is_brief {
                layout.with_rows(large_nodes(roots, summary.run_ns().unwrap_or(summary.wall_ns)).min(BRIEF_ROWS))
            } else {
                layout
            };
            tree(roots, summary.run_ns(), extra, layout, &mut out);
            if memory::growth_matters(summary) {
                memory::growth_table(summary, layout, &mut out);
            }
        }
        if let (Some(rows), Some(uneven)) = (&summary.lanes, &summary.imbalance) {
            lanes(rows, summary.wall_ns, extra, layout, &mut out);
            imbalance(uneven, layout, &mut out);
            if let (Some(slowest), Some(least_even)) = (&summary.slowest, uneven.first()) {
                verdict(slowest, least_even, &mut out);
            }
        }
        if let Some(by) = &summary.by {
            groups(by, layout, &mut out);
        }
        if summary.tree.is_none() && summary.lanes.is_none() && summary.by.is_none() {
            phases(summary, extra, layout, &mut out);
        }
    }
    metrics(summary, layout, &mut out);
    samplers::totals(&summary.totals, layout, &mut out);
    counters(&other_counters(summary), layout, &mut out);
    if is_brief {
        usage(summary, &mut out);
    } else if summary.selection.is_none() && !summary.phases.is_empty() {
        processes(&summary.processes, &mut out);
        if let Some(bytes) = summary.memory.peak_memory_bytes.filter(|_| summary.processes.len() > 1) {
            let _ = writeln!(
                out,
                "{FAINT}The whole job's peak is {}, with shared pages counted once.{FAINT:#}",
                size(bytes)
            );
        }
    }
    if summary.skipped_records > 0 {
        let records = counted(summary.skipped_records, "record");
        let _ = writeln!(out, "\n{FAINT}Skipped {records} of other kinds, such as messages.{FAINT:#}");
    }
    out
}

/// Such as "20 calls on 2 lanes in 1.00 s".
pub fn facts(summary: &Summary) -> String {
    let kept = summary.kept_only().map(|_| format!(" ({} kept)", count(summary.kept_calls)));
    let calls = counted(summary.calls(), "call") + &kept.unwrap_or_default();
    let lanes = (!summary.has_joined_lanes).then(|| format!(" on {}", counted(summary.lane_count as u64, "lane")));
    let lanes = lanes.unwrap_or_default();
    let state = if summary.complete { "" } else { " (incomplete)" };
    let from = summary.selection.as_ref().and_then(|part| part.from_ns).map(|ns| format!(" from {}", duration(ns)));
    let has_some_phases = summary.selection.as_ref().is_some_and(|part| !part.phases.is_empty());
    let part = if has_some_phases { " of the chosen phases" } else { "" };
    let net = if summary.is_net { ", with net times" } else { "" };
    format!("{calls}{part}{lanes} in {}{}{net}{state}", duration(summary.wall_ns), from.unwrap_or_default())
}

fn headline(summary: &Summary, base: &Path, out: &mut String) {
    let facts = format!(": {}", facts(summary));
    let base = shorten(&name(&base.display()), WIDTH.saturating_sub(facts.width()));
    let _ = writeln!(out, "{STRONG}{base}{STRONG:#}{facts}");
}

const SPREAD_HEADINGS: [&str; 6] = ["calls", "total", "self", "mean", "p95", "max"];

fn group_cells(group: &Group, is_self_a_bound: bool) -> Vec<String> {
    let sums = [count(group.calls), duration(group.total_ns), self_time(group.self_ns, is_self_a_bound)];
    let Distribution { mean_ns, p95_ns, max_ns, .. } = group.durations;
    sums.into_iter().chain([mean_ns, p95_ns, max_ns].map(duration)).collect()
}

/// The line for the rows that a table leaves out, from their calls, their self times and whether those are bounds.
fn rest(noun: &str, rows: impl Iterator<Item = (u64, u64, bool)>, out: &mut String) {
    let (mut row_count, mut all_calls, mut all_ns, mut has_bound) = (0, 0_u64, 0_u64, false);
    for (calls, ns, is_a_bound) in rows {
        row_count += 1;
        all_calls = all_calls.saturating_add(calls);
        all_ns = all_ns.saturating_add(ns);
        has_bound |= is_a_bound;
    }
    if row_count > 0 {
        let (rows, calls) = (counted(row_count, &format!("more {noun}")), counted(all_calls, "call"));
        let time = self_time(all_ns, has_bound);
        *out += &left_out(&format!("{rows}, with {calls} and {time} of self time"), "--top 0 shows all");
    }
}

fn phases(summary: &Summary, extra: Extra, layout: Layout, out: &mut String) {
    let (run_ns, has_growth) = (summary.run_ns(), memory::growth_matters(summary));
    let rows = summary.phases.iter().take(layout.max_rows).map(|phase| Row {
        name: name(&phase.name),
        cells: (extra.cells(phase.calls, phase.total_ns, Some(phase.self_ns), &phase.parts).into_iter())
            .chain(
                phase
                    .durations
                    .map_or(["-"; 3].map(String::from), |it| [it.mean_ns, it.p95_ns, it.max_ns].map(duration)),
            )
            .chain(has_growth.then(|| memory::growth_cell(phase)))
            .collect(),
        share: run_ns.map(|run_ns| Share::new(phase.total_ns, phase.self_ns, run_ns)),
        ..Row::default()
    });
    let mut headings = extra.headings("phase", &SPREAD_HEADINGS[3..]);
    headings.extend(has_growth.then_some(memory::GROWTH_HEADING));
    layout.section(&headings, &rows.collect::<Vec<_>>(), out);
    let hidden = summary.phases.iter().skip(layout.max_rows);
    rest("phase", hidden.map(|phase| (phase.calls, phase.self_ns, phase.parts.is_self_a_bound)), out);
}

/// How many have a fiftieth of the run.
fn large_nodes(nodes: &[TreeNode], run_ns: u64) -> usize {
    nodes.iter().filter(|node| node.total_ns >= run_ns / 50).map(|node| 1 + large_nodes(&node.children, run_ns)).sum()
}

/// So many nodes with the largest totals, each after its caller, and the others.
fn largest(roots: &[TreeNode], max_rows: usize) -> (HashSet<*const TreeNode>, Vec<&TreeNode>) {
    let (mut nodes, mut next) = (Vec::from_iter(roots.iter().map(|root| (root.total_ns, root))), 0);
    while let Some(&(ns, node)) = nodes.get(next) {
        nodes.extend(node.children.iter().map(|child| (child.total_ns.min(ns), child)));
        next += 1;
    }
    nodes.sort_by_key(|&(ns, _)| Reverse(ns));
    let mut nodes = nodes.into_iter().map(|(_, node)| node);
    (nodes.by_ref().take(max_rows).map(ptr::from_ref).collect(), nodes.collect())
}

fn tree(roots: &[TreeNode], run_ns: Option<u64>, extra: Extra, layout: Layout, out: &mut String) {
    type Shown = HashSet<*const TreeNode>;
    fn add<'a>(nodes: &'a [TreeNode], indent: Option<&str>, shown: &Shown, rows: &mut Vec<(String, &'a TreeNode)>) {
        let mut nodes = nodes.iter().filter(|&node| shown.contains(&ptr::from_ref(node))).peekable();
        while let Some(node) = nodes.next() {
            let (branch, below) = if nodes.peek().is_none() { ("└ ", "  ") } else { ("├ ", "│ ") };
            let lead = |end| indent.map_or(String::new(), |indent| format!("{indent}{end}"));
            rows.push((lead(branch), node));
            add(&node.children, Some(&lead(below)), shown, rows);
        }
    }
    let ((shown, hidden), mut nodes) = (largest(roots, layout.max_rows), Vec::new());
    add(roots, None, &shown, &mut nodes);
    let rows = nodes.into_iter().map(|(lead, node)| Row {
        lead,
        name: name(&node.name) + if node.is_caller_unknown { " (caller unknown)" } else { "" },
        cells: extra.cells(node.calls, node.total_ns, Some(node.self_ns), &node.parts),
        share: run_ns.map(|run_ns| Share::new(node.total_ns, node.self_ns, run_ns)),
        ..Row::default()
    });
    layout.section(&extra.headings("phase", &[]), &Vec::from_iter(rows), out);
    rest("row", hidden.into_iter().map(|node| (node.calls, node.self_ns, node.parts.is_self_a_bound)), out);
}

fn lanes(lanes: &[LaneRow], wall_ns: u64, extra: Extra, layout: Layout, out: &mut String) {
    let busiest = lanes.iter().find(|lane| !lane.parts.is_self_a_bound);
    let whole = busiest.map_or(0, |lane| lane.busy_ns).max(wall_ns);
    let mut rows = Vec::new();
    for lane in lanes.iter().take(MAX_LANES) {
        let lane_cells = extra.cells(lane.calls, lane.busy_ns, None, &lane.parts);
        let share = (!lane.parts.is_self_a_bound).then(|| Share::new(lane.busy_ns, lane.busy_ns, whole));
        rows.push(Row { name: name(&lane.name), cells: lane_cells, share, tone: Tone::Strong, ..Row::default() });
        rows.extend(lane.phases.iter().take(layout.max_rows).map(|phase| Row {
            lead: "  ".into(),
            name: name(&phase.name),
            cells: extra.cells(phase.calls, phase.total_ns, Some(phase.self_ns), &phase.parts),
            share: Some(Share::new(phase.total_ns, phase.self_ns, whole)),
            ..Row::default()
        }));
    }
    layout.section(&extra.headings("lane", &[]), &rows, out);
    let hidden = lanes.iter().take(MAX_LANES).flat_map(|lane| lane.phases.iter().skip(layout.max_rows));
    rest("row", hidden.map(|phase| (phase.calls, phase.self_ns, phase.parts.is_self_a_bound)), out);
    if lanes.len() > MAX_LANES {
        let more = counted((lanes.len() - MAX_LANES) as u64, "less busy lane");
        *out += &left_out(&more, "--json lists them all");
    }
}

fn imbalance(phases: &[Imbalance], layout: Layout, out: &mut String) {
    let ratio = |phase: &Imbalance| phase.slowest_ns as f64 / phase.others_ns as f64;
    let rows = phases.iter().take(layout.max_rows).map(|phase| Row {
        name: name(&phase.phase),
        cells: vec![
            count(phase.lanes as u64),
            shorten(&name(&phase.slowest), 28),
            duration(phase.slowest_ns),
            duration(phase.others_ns),
            if phase.others_ns == 0 { "-".to_owned() } else { format!("{:.2}×", ratio(phase)) },
        ],
        ..Row::default()
    });
    layout.section(&["phase", "lanes", "slowest", "its self", "others", "ratio"], &rows.collect::<Vec<_>>(), out);
}

fn verdict(slowest: &Slowest, least_even: &Imbalance, out: &mut String) {
    let strong = |text: &Name| format!("{STRONG}{}{STRONG:#}", shorten(&name(text), 22));
    let ratio = slowest.busy_ns as f64 / slowest.others_ns.max(1) as f64;
    let _ = if ratio >= UNEVEN {
        let (lane, phase, extra) = (strong(&slowest.lane), strong(&slowest.phase), duration(slowest.extra_ns));
        let (busy, others) = (duration(slowest.busy_ns), duration(slowest.others_ns));
        writeln!(out, "\nSlowest: {lane}, {busy} against {others}, with {extra} more in {phase}.")
    } else {
        // Ranks that wait for each other are equally busy, and differ only in what they are busy with.
        let (lane, phase) = (strong(&least_even.slowest), strong(&least_even.phase));
        let extra = duration(least_even.slowest_ns - least_even.others_ns);
        writeln!(out, "\nThe lanes are about equally busy. {lane} has {extra} more in {phase}.")
    };
}

fn groups(by: &Groups, layout: Layout, out: &mut String) {
    let mut rows = Vec::new();
    for phase in by.phases.iter().take(layout.max_rows) {
        let whole = phase.groups.iter().fold(0, |sum: u64, group| sum.saturating_add(group.total_ns));
        rows.push(Row { name: name(&phase.name), tone: Tone::Strong, ..Row::default() });
        rows.extend(phase.groups.iter().map(|group| Row {
            lead: "  ".into(),
            name: name(&group.label),
            cells: group_cells(group, phase.is_self_a_bound),
            share: Some(Share::new(group.total_ns, group.self_ns, whole)),
            ..Row::default()
        }));
    }
    let heading = format!("by {}", name(&by.key));
    layout.section(&[&[heading.as_str()], &SPREAD_HEADINGS[..]].concat(), &rows, out);
    let hidden = by.phases.iter().skip(layout.max_rows);
    let sums = hidden.flat_map(|phase| phase.groups.iter().map(|it| (it.calls, it.self_ns, phase.is_self_a_bound)));
    rest("group", sums, out);
}

/// The table of processes in one line.
fn usage(summary: &Summary, out: &mut String) {
    let all = &summary.processes;
    let cpu_ns = all.iter().filter_map(ProcessRow::cpu_with_children_ns).reduce(u64::saturating_add);
    // R and a shell have no rows, so a sum over their chains would lack them and the compiler.
    let Some(cpu_ns) = cpu_ns.filter(|_| !all.iter().all(|process| process.is_only_a_chain)) else {
        return out.extend(memory::peak(summary).map(|peak| format!("{FAINT}Peak memory {peak}{FAINT:#}\n")));
    };
    let peak = memory::peak(summary).map(|peak| format!("; peak memory {peak}")).unwrap_or_default();
    let processes = if all.len() > 1 { format!(" in {} processes", count(all.len() as u64)) } else { String::new() };
    let _ = writeln!(out, "{FAINT}CPU time {}{processes}{peak}{FAINT:#}", duration(cpu_ns));
}

fn processes(all: &[ProcessRow], out: &mut String) {
    let is_measured = all.iter().any(|process| process.cpu_ns.is_some());
    let mut busiest = Vec::from_iter(all.iter().filter(|_| is_measured));
    busiest.sort_by_key(|process| Reverse(process.cpu_ns));
    let has_children = all.iter().any(|process| process.children_cpu_ns > 0);
    let rows = busiest.iter().take(MAX_LANES).map(|process| {
        let mut cells = Vec::from([process.cpu_ns.map(duration), memory::peak_of(process)].map(or_dash));
        cells.extend(has_children.then(|| duration(process.children_cpu_ns)));
        Row { name: name(&process.name), cells, ..Row::default() }
    });
    let mut headings = vec!["process", "CPU time", "peak memory"];
    headings.extend(has_children.then_some("CPU of untraced children"));
    section(&headings, &rows.collect::<Vec<_>>(), out);
    if busiest.len() > MAX_LANES {
        let _ = writeln!(
            out,
            "{FAINT}and {} less busy; --json lists them all{FAINT:#}",
            count((busiest.len() - MAX_LANES) as u64)
        );
    }
}

/// A table for each metric that is summed by phase.
fn metrics(summary: &Summary, layout: Layout, out: &mut String) {
    let mut tables = BTreeMap::<&Name, Vec<_>>::new();
    for phase in &summary.phases {
        phase.metrics.iter().for_each(|metric| tables.entry(&metric.name).or_default().push((&phase.name, metric)));
    }
    for (metric, mut rows) in tables {
        rows.sort_by(|a, b| b.1.total.total_cmp(&a.1.total));
        let shown = rows.iter().take(layout.max_rows).map(|(phase, it)| Row {
            name: name(phase),
            cells: [it.total, it.own]
                .map(|sum| if sum >= 0.0 && sum.fract() == 0.0 { count(sum as u128) } else { number(sum) })
                .into(),
            ..Row::default()
        });
        layout.section(&[name(metric).as_str(), "total", "self"], &shown.collect::<Vec<_>>(), out);
    }
}

/// The table of fits says all that their running totals do, and says it for each fit.
pub(super) fn other_counters(summary: &Summary) -> Vec<&CounterRow> {
    let is_of_fits = |row: &CounterRow| counter::ALL.iter().any(|name| name.as_bytes() == row.name.as_bytes());
    summary.counters.iter().filter(|row| summary.fits.is_empty() || !is_of_fits(row)).collect()
}

pub(super) fn counters(counters: &[&CounterRow], layout: Layout, out: &mut String) {
    let rows = counters.iter().map(|counter| {
        let numbers = [counter.min, counter.mean, counter.max, counter.last].map(number);
        Row {
            name: name(&counter.name),
            cells: [count(counter.samples)].into_iter().chain(numbers).collect(),
            ..Row::default()
        }
    });
    layout.section(&["counter", "samples", "min", "mean", "max", "last"], &rows.collect::<Vec<_>>(), out);
}
