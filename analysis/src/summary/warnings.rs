//! What looks wrong in a trace, each with its remedy.

use std::collections::{BTreeSet, HashMap};

use ppamltracer_engine::MAX_NODES;
use ppamltracer_engine::folds::MAX_VALUES_OF_A_KEY;
use ppamltracer_format::fact::Fact;
use serde::Serialize;

use super::groups::Groups;
use super::rows::PhaseRow;
use super::tally::Tally;
use super::time_warnings::{overhead, scattered_waits, short_of_cores, tracer_paused};
use crate::fits::{FitRow, FitState};
use crate::memory::Notes;
use crate::name::Name;
use crate::trace::{Fate, Trace, Writer};
use crate::words::{count, counted, list, size};

/// A median below this many ticks is mostly rounding.
const FEW_TICKS: u64 = 3;
/// Fewer short calls than this add up to too little to matter.
const MANY_CALLS: u64 = 10;
/// From this size, a trace without a budget is told of them.
const LARGE_BYTES: u64 = 1_000_000_000;
const MAX_DAMAGE_WARNINGS: usize = 20;

/// What a warning is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WarningKind {
    /// A program is still writing.
    Running,
    /// A program ended without closing the trace.
    Unclosed,
    /// A child ended, between calls, without closing a tracer that it had inherited. That is usual.
    UnclosedChild,
    /// Events could not be recorded.
    LostEvents,
    /// A file is missing, cut short or unreadable in part.
    Damaged,
    /// Calls were never stopped.
    Unfinished,
    /// Stops ended no call.
    UnmatchedStops,
    /// Calls are too short for the resolution.
    ShortCalls,
    /// Tracing itself is much of a phase's self time.
    Overhead,
    /// The call tree is larger than is shown.
    TreePruned,
    /// The selection has no calls.
    EmptySelection,
    /// `run` or `bench` saw the program interrupted.
    Interrupted,
    /// The trace may hold more than one run, or only a part of one.
    UnclearRun,
    /// A size budget has folded calls into figures, and this answer cannot use those in full.
    KeptCalls,
    /// The names and figures do not fit in the size budget.
    OverBudget,
    /// The trace is large, and has no size budget.
    Large,
    /// Threads often waited for a core.
    ShortOfCores,
    /// Many waits were too short to tell which call they were in.
    ScatteredWaits,
    /// `run --auto` could not get some figure from a library.
    Auto,
    /// The tracer that wrote an OTF2 archive was writing its buffer, or was turned off.
    TracerPaused,
    /// An export has no place for some records.
    SkippedRecords,
    /// A size budget has folded recorded calls apart from those that may enclose them.
    SplitNesting,
}

impl WarningKind {
    /// Whether the trace may lack events.
    pub fn means_incomplete(self) -> bool {
        matches!(self, Self::Running | Self::Unclosed | Self::LostEvents | Self::Damaged | Self::Interrupted)
    }
}

/// Something that affects how the figures should be read.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Warning {
    /// What it is about.
    pub kind: WarningKind,
    /// What looks wrong, and what helps. It may quote names, control characters and all.
    pub message: String,
}

pub fn all(trace: &Trace, tally: &Tally, phases: &[PhaseRow], memory: &Notes, tree_levels: usize) -> Vec<Warning> {
    use WarningKind::*;
    let (unclosed, children): (Vec<_>, Vec<_>) = (trace.writers.iter())
        .filter(|(_, writer)| matches!(writer.fate, Fate::Died { .. }))
        .filter(|(_, writer)| writer.entry.departure.is_none() || writer.volatile)
        .partition(|(id, writer)| !writer.entry.inherited || writer.volatile || tally.interrupted.contains(id));
    let (starved, unclosed): (Vec<_>, Vec<_>) =
        unclosed.into_iter().partition(|(_, writer)| memory.was_killed(&writer.entry));
    // Only a program that has closed its trace can have forgotten a stop.
    let may_lack_a_stop =
        tally.interrupted.is_empty() || tally.interrupted.iter().any(|id| trace.writers[id].fate == Fate::Closed);
    let running: Vec<_> = trace.writers.iter().filter(|(_, writer)| writer.fate == Fate::Running).collect();
    let mut messages = vec![
        (
            Running,
            processes(&running)
                .map(|who| format!("the trace is still being written by {who}; these are the figures so far")),
        ),
        (Unclosed, did_not_close(trace, &starved, "killed for lack of memory")),
        (Unclosed, did_not_close(trace, &unclosed, "killed, crashed, or left through exec or _exit")),
        (
            UnclosedChild,
            processes(&children).map(|who| {
                format!(
                    "{who} inherited the tracer and did not close it, as is usual for workers; every event is included"
                )
            }),
        ),
        (
            Interrupted,
            trace
                .definitions
                .journal
                .interrupted
                .then(|| "the program did not run to its end; the figures reach up to that moment".to_owned()),
        ),
        (UnclearRun, unclear_run(trace)),
        (LostEvents, lost(trace)),
    ];
    messages.extend(damage(trace, tally).map(|message| (Damaged, Some(message))));
    let remarks = trace.definitions.journal.facts.iter().filter_map(|fact| match fact {
        Fact::Remark(text) => Some(text),
        _ => None,
    });
    messages.extend(BTreeSet::from_iter(remarks).into_iter().map(|text| (Auto, Some(text.clone()))));
    messages.extend(tracer_paused(trace, tally).map(|message| (TracerPaused, Some(message))));
    messages.extend([
        (Unfinished, unfinished(phases, may_lack_a_stop && running.is_empty()).filter(|_| !have_left_calls_open(trace, tally))),
        (UnmatchedStops, unmatched(tally)),
        (ShortCalls, short_calls(trace, tally, phases)),
        (EmptySelection, empty_selection(trace, tally, phases)),
        (KeptCalls, widened_stretch(trace, tally)),
        (SplitNesting, split_nesting(phases)),
        (OverBudget, over_budget(trace)),
        (Large, large(trace)),
        (ShortOfCores, short_of_cores(trace, tally)),
        (ScatteredWaits, scattered_waits(trace, tally)),
        (Overhead, overhead(trace, tally)),
        (TreePruned, tally.tree.is_pruned.then(|| {
            format!("the tree stops at {tree_levels} levels or {MAX_NODES} nodes, or sooner under a size budget; calls beyond count as their caller's own time")
        })),
    ]);
    messages.into_iter().filter_map(|(kind, message)| Some(Warning { kind, message: message? })).collect()
}

fn split_nesting(phases: &[PhaseRow]) -> Option<String> {
    let names = list(phases.iter().filter(|phase| phase.parts.is_self_a_bound).map(|phase| phase.name.quoted()))?;
    Some(format!(
        "the self time of {names} is only an upper bound: the size budget folded recorded calls apart from those that \
         may enclose them. Calls and totals are exact. To nest them, give a \
         budget that keeps every call"
    ))
}

/// Where the samplers' counters cover less than all fits' work.
pub fn about_fits(fits: &[FitRow]) -> impl Iterator<Item = Warning> {
    let finished = || fits.iter().filter(|fit| fit.state == FitState::Finished && fit.sampling_ns != Some(0));
    let undiagnosed = finished().filter(|fit| fit.ess_bulk.is_none()).count();
    let uneven = (1..finished().count()).contains(&undiagnosed).then(|| {
        let cause = "their draws were not kept, are too few or are not finite";
        format!("{undiagnosed} of the {} fits add no effective samples: {cause}", fits.len())
    });
    uneven.into_iter().map(|message| Warning { kind: WarningKind::Auto, message })
}

fn processes(writers: &[(&u32, &Writer)]) -> Option<String> {
    list(writers.iter().map(|(_, Writer { entry, .. })| match entry.label.as_str() {
        label if label.contains(" rank ") => label.to_owned(),
        _ => format!("pid {}", entry.pid),
    }))
}

fn did_not_close(trace: &Trace, writers: &[(&u32, &Writer)], cause: &str) -> Option<String> {
    let mut message = format!("{} did not close the trace ({cause})", processes(writers)?);
    if writers.iter().any(|(_, writer)| writer.volatile) {
        message += "; its side files could not be mapped, so its last events are missing: set PPAMLTRACER_SIDE_DIR to a local folder";
    } else {
        message += "; the figures reach up to that moment";
    }
    if writers.iter().any(|(_, writer)| writer.fate == Fate::Died { recovered: false }) {
        message += &format!(". Before using other OTF tools, run `ppamltracer recover` on {}", trace.base().display());
    }
    Some(message)
}

fn unclear_run(trace: &Trace) -> Option<String> {
    let entries = || trace.writers.values().map(|writer| &writer.entry);
    let ranks = BTreeSet::from_iter(entries().filter_map(|entry| entry.rank)).len();
    let is_short = |needed: &u32| ranks < *needed as usize;
    let doubt = match processes(&Vec::from_iter(trace.writers.iter().filter(|(_, writer)| writer.entry.rerun))) {
        Some(who) => format!("{who} opened the trace again while others held it, so it may add up several runs"),
        None => format!(
            "the trace has {ranks} of {} ranks, and replaced one that may have been of the same launch",
            entries().filter_map(|entry| entry.ranks).max().filter(is_short)?
        ),
    };
    Some(doubt + "; give each run its own base, or its own PPAMLTRACER_RUN_ID")
}

fn lost(trace: &Trace) -> Option<String> {
    let lost = trace.lost();
    let mut message = format!("{} could not be recorded, so the figures are too low", counted(lost.events, "event"));
    for cause in lost.causes.iter() {
        message = format!("{message}; {}", cause.explanation());
    }
    (lost.events > 0).then_some(message)
}

fn damage<'a>(trace: &'a Trace, tally: &'a Tally) -> impl Iterator<Item = String> {
    let found: Vec<&String> =
        trace.damage.iter().chain(tally.damage.iter().filter(|what| !trace.damage.contains(what))).collect();
    let more = found.len().checked_sub(MAX_DAMAGE_WARNINGS).filter(|&more| more > 0);
    let shown =
        found.into_iter().take(MAX_DAMAGE_WARNINGS).map(|what| format!("{what}; only whole records are counted"));
    shown.chain(more.map(|more| format!("and {more} more faults in the trace's files")))
}

/// Whether all unfinished calls are of programs that were seen to leave through `exec`, which ends them at a known moment.
fn have_left_calls_open(trace: &Trace, tally: &Tally) -> bool {
    let was_seen = |id| trace.writers[id].entry.departure.is_some_and(|departure| departure.tick.is_some());
    !tally.interrupted.is_empty() && tally.interrupted.iter().all(was_seen)
}

fn unfinished(phases: &[PhaseRow], may_lack_a_stop: bool) -> Option<String> {
    let open = phases.iter().filter(|phase| phase.unfinished > 0);
    let calls = counted(open.clone().map(|phase| phase.unfinished).sum(), "unfinished call");
    let remedy = if may_lack_a_stop { "; if the program ran to its end, a stop is missing" } else { "" };
    Some(format!(
        "{calls} of {}, counted up to the last known moment{remedy}",
        list(open.map(|phase| phase.name.quoted()))?
    ))
}

fn unmatched(tally: &Tally) -> Option<String> {
    let names =
        list(tally.unmatched.keys().map(|name| name.as_ref().map_or("an ended span".to_owned(), Name::quoted)))?;
    let stops = counted(tally.unmatched.values().sum(), "stop");
    Some(format!("{stops} of {names} matched no start and counted for nothing; give each start one stop"))
}

fn empty_selection(trace: &Trace, tally: &Tally, phases: &[PhaseRow]) -> Option<String> {
    let seconds = trace.to_ns(tally.span.map_or(0, |(first, last)| last - first)) as f64 / 1e9;
    (trace.narrowing.is_some() && phases.is_empty())
        .then(|| format!("the selection has no calls; the trace lasts {seconds} s"))
}

fn short_calls(trace: &Trace, tally: &Tally, phases: &[PhaseRow]) -> Option<String> {
    let is_short = |phase: &&PhaseRow| {
        phase.calls - phase.unfinished >= MANY_CALLS
            && phase.durations.is_some()
            && tally.phases[&phase.name].durations.quantile(0.5) < FEW_TICKS
    };
    let names = list(phases.iter().filter(is_short).map(|phase| phase.name.quoted()))?;
    let message = format!("most calls of {names} last under {FEW_TICKS} ticks, too short to time one by one");
    let remedy = if trace.writers.is_empty() { "" } else { "; set PPAMLTRACER_RESOLUTION=ns" };
    (trace.ticks_per_second < 1_000_000_000).then(|| message + remedy)
}

fn over_budget(trace: &Trace) -> Option<String> {
    let budget = trace.definitions.journal.max_size()?;
    let taken = Some(trace.size()).filter(|&taken| taken > budget).map(size)?;
    let budget = size(budget);
    Some(format!(
        "the trace takes {taken}, more than its budget of {budget}, since its names and figures are all kept; \
         raise the budget, or use fewer phases or threads"
    ))
}

fn large(trace: &Trace) -> Option<String> {
    let could_have_budget = trace.definitions.journal.trace.is_some() && trace.definitions.journal.max_size().is_none();
    (could_have_budget && trace.progress.total() > LARGE_BYTES).then(|| {
        let remedy = "PPAMLTRACER_MAX_SIZE=100MB, or `run --max-size 100MB`, gives the same figures in less room";
        format!("the trace takes {}; {remedy}", size(trace.size()))
    })
}

pub fn kept_only(kept: u64, calls: Option<u64>) -> Warning {
    let of_all = calls.map_or(String::new(), |calls| format!(" of {},", count(calls)));
    let message = format!(
        "this has only the {} that the size budget kept,{of_all} and no counter's later samples; the rest are \
         folded into figures, which the summary and the flame graph cover",
        counted(kept, "call")
    );
    Warning { kind: WarningKind::KeptCalls, message }
}

fn widened_stretch(trace: &Trace, tally: &Tally) -> Option<String> {
    let selection = &trace.narrowing.as_ref().filter(|it| it.is_widened || tally.is_from_slices)?.selection;
    let seconds = |ns: u64| format!("{} s", ns as f64 / 1e9);
    let has_bounds = tally.phases.values().any(|phase| phase.account.is_self_a_bound);
    let exact = if has_bounds { "Calls and totals" } else { "Calls, totals and self times" };
    Some(format!(
        "the size budget has folded this part's calls into slices of time, so the figures are from {} to {}. {exact} \
         are exact for that; durations, CPU and net times and the tree need the whole run",
        selection.from_ns.map_or("the start".to_owned(), seconds),
        selection.to_ns.map_or("the end".to_owned(), seconds),
    ))
}

pub fn partly_grouped(by: &Groups, phases: &[PhaseRow]) -> Option<Warning> {
    let all: HashMap<&Name, u64> = phases.iter().map(|phase| (&phase.name, phase.calls)).collect();
    let seen = list(by.phases.iter().filter_map(|phase| {
        let (seen, all) = (phase.groups.iter().fold(0u64, |sum, it| sum.saturating_add(it.calls)), all[&phase.name]);
        (seen < all).then(|| format!("{seen} of the {all} calls of {}", phase.name.quoted()))
    }))?;
    let message = format!(
        "the groups cover only {seen}. Calls that the size budget has folded are grouped only over the whole run, and \
         by a key with at most {MAX_VALUES_OF_A_KEY} values; those that it has kept are mostly the longest"
    );
    Some(Warning { kind: WarningKind::KeptCalls, message })
}
