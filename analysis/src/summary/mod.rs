//! The profile of a trace. These types are also the JSON of `ppamltracer summary`, so fields may
//! be added but never renamed.

mod answer;
mod bins;
mod distribution;
mod groups;
mod lanes;
mod memory;
mod part;
mod parts;
mod processes;
mod rows;
mod samplers;
mod split_nesting;
mod stretch;
mod tally;
mod time_warnings;
mod tree;
mod warnings;

use std::collections::BTreeSet;

use ppamltracer_engine::folds::Folded;
use ppamltracer_format::fact::Command;
use serde::Serialize;

pub use bins::Number;
pub use distribution::Distribution;
pub use groups::{Group, GroupedPhase, Groups};
pub use lanes::{Imbalance, LanePhase, LaneRow, Slowest};
pub use parts::TimeParts;
pub use rows::{CounterRow, PhaseMetric, PhaseRow, ProcessRow};
pub use samplers::{Efficiency, LineRow, TotalRow};
pub use tree::TreeNode;
pub use warnings::{Warning, WarningKind};

use crate::error::Result;
use crate::findings::Finding;
use crate::fits::{self, FitRow};
use crate::memory::{RunMemory, add_stores};
use crate::models::{self, ModelRow};
use crate::name::Name;
use crate::selection::Selection;
use crate::stages::{RunStage, StageRow};
use crate::trace::{Stream, Trace};
use answer::Answer;
use memory::Memory;
use tally::{Tally, Wanted};

/// What to work out beyond the table of phases.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Detail {
    /// The call tree.
    pub tree: bool,
    /// Each lane's figures, and the imbalance between lanes.
    pub lanes: bool,
    /// Calls grouped by their value under this key.
    pub key: Option<Name>,
}

/// Where a trace's time went.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Summary {
    /// The version of this shape.
    pub format: u32,
    /// The trace's timer resolution.
    pub ticks_per_second: u64,
    /// From the trace's first time to its last.
    pub wall_ns: u64,
    /// Every program closed the trace, and nothing is lost or damaged.
    pub complete: bool,
    /// Stops that ended no call.
    pub unmatched_stops: u64,
    /// Events that could not be recorded.
    pub lost_events: u64,
    /// Records of other programs that say nothing about time spent, such as messages.
    #[serde(skip_serializing_if = "is_zero")]
    pub skipped_records: u64,
    /// The calls that the trace has one by one: all, unless a size budget has folded some into figures.
    pub kept_calls: u64,
    /// How many lanes have calls.
    pub lane_count: usize,
    /// For a program that fits models: the parts of the whole command, or else of the trace, with the largest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub stages: Vec<StageRow>,
    /// Why it is slow or its results are in doubt, the most important first.
    pub findings: Vec<Finding>,
    /// The command that the stages are of, if `run` has run it.
    #[serde(skip)]
    pub command: Option<Command>,
    /// Phases that have calls, the largest total first.
    pub phases: Vec<PhaseRow>,
    /// Counters that have samples, by name.
    pub counters: Vec<CounterRow>,
    /// The processes that have written, in the order that they joined.
    pub processes: Vec<ProcessRow>,
    /// The memory of all processes together.
    #[serde(flatten)]
    pub memory: RunMemory,
    /// The runs of samplers, in the order in which they began.
    pub fits: Vec<FitRow>,
    /// The phases of `run --auto`, divided among the user's lines that have led to them.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub phases_by_line: Vec<LineRow>,
    /// Times that libraries have measured themselves, and that are not on the timeline.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub totals: Vec<TotalRow>,
    /// What `run --auto=lines` has measured.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub models: Vec<ModelRow>,
    /// If the trace has a fit. This and the four before are only given for a whole trace.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub efficiency: Option<Efficiency>,
    /// The outermost calls, with [`Detail::tree`]. A stretch of folded calls has none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<Vec<TreeNode>>,
    /// Lanes that have calls, the busiest first, with [`Detail::lanes`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lanes: Option<Vec<LaneRow>>,
    /// Phases on several lanes, the least even first, with [`Detail::lanes`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub imbalance: Option<Vec<Imbalance>>,
    /// With [`Detail::lanes`], if any phase is on several lanes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub slowest: Option<Slowest>,
    /// With [`Detail::key`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub by: Option<Groups>,
    /// The part of the trace that the figures cover, after [`Trace::narrow`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub selection: Option<Selection>,
    /// What looks wrong, and what to do about it.
    pub warnings: Vec<Warning>,
    /// Its total, self and CPU times are net, after [`Trace::use_net_times`].
    #[serde(skip)]
    pub is_net: bool,
    /// What that has taken from the phases' self times.
    #[serde(skip)]
    removed_ns: u64,
    /// The whole trace's first tick, and the first and last that the figures cover.
    #[serde(skip)]
    pub(crate) origin: u64,
    #[serde(skip)]
    pub(crate) span: (u64, u64),
    /// The self time of the phases that the selection leaves out.
    #[serde(skip)]
    left_out_ns: u64,
    /// What self times that are only bounds have in common with others: the least and the most.
    #[serde(skip)]
    counted_twice_ns: [u64; 2],
    /// Whether `lane_count` has several lanes as one, as the slices of a size budget do.
    #[serde(skip)]
    pub has_joined_lanes: bool,
    #[serde(skip)]
    is_folded: bool,
}

/// The phases whose single calls lack a figure. Unlike a sum, one call may be far out however little is in doubt.
#[derive(Default)]
pub(crate) struct HiddenNesting {
    pub without_self: BTreeSet<Name>,
    pub without_depth: BTreeSet<Name>,
}

impl HiddenNesting {
    pub fn of(trace: &Trace) -> Result<Self> {
        if !trace.may_hide_nesting() {
            return Ok(Self::default());
        }
        let doubt = Tally::of(trace, Wanted::default())?.doubt;
        let without_self = doubt.own.into_keys().map(|(_, phase)| phase).collect();
        Ok(Self { without_self, without_depth: doubt.caller.into_keys().collect() })
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

impl Summary {
    /// Reads the trace and works out its profile.
    pub fn of(trace: &Trace, detail: &Detail) -> Result<Self> {
        Self::with_tree_levels(trace, detail, detail.tree.then_some(tree::MAX_LEVELS))
    }

    pub(crate) fn with_tree_levels(trace: &Trace, detail: &Detail, tree_levels: Option<usize>) -> Result<Self> {
        let wanted = Wanted { tree_levels, lanes: detail.lanes };
        let mut tally = Tally::of(trace, wanted)?;
        // The error in the hooks' correction would swamp the totals of their callers, unless those are added up from the tree.
        if tree_levels.is_none() && tally.has_many_hooks(trace) {
            tally = Tally::of(trace, Wanted { tree_levels: Some(tree::MAX_LEVELS), ..wanted })?;
            tally.tree.is_pruned = false;
        }
        let mut summary = Self::of_tally(trace, &tally, detail.lanes, tree_levels);
        summary.by = detail.key.as_ref().map(|key| Groups::of(trace, key, &summary.phases)).transpose()?;
        summary.warnings.extend(summary.by.as_ref().and_then(|by| warnings::partly_grouped(by, &summary.phases)));
        Ok(summary)
    }

    /// From figures for each stream, without reading any events. It counts no call as kept.
    pub(crate) fn of_figures<'a>(trace: &'a Trace, streams: impl Iterator<Item = (&'a Stream, &'a Folded)>) -> Self {
        Self { is_folded: false, ..Self::of_tally(trace, &Tally::of_figures(trace, streams), false, None) }
    }

    fn of_tally(trace: &Trace, tally: &Tally, has_lanes: bool, tree_levels: Option<usize>) -> Self {
        let (mut phases, memory) = (tally.phase_rows(trace), Memory::of(trace, tally));
        memory.add_growth(trace, tally.span, &mut phases);
        let lanes = if has_lanes { lanes::rows(tally, trace) } else { Vec::new() };
        let processes = processes::rows(tally, trace, &memory.notes, &memory.peaks);
        let peaks = Vec::from_iter(processes.iter().map(|process| process.peak_memory_bytes));
        let is_whole = trace.narrowing.is_none();
        let mut fits = if is_whole { fits::rows(trace) } else { Vec::new() };
        add_stores(&mut fits, &memory.notes.forecasts);
        let mut warnings = warnings::all(trace, tally, &phases, &memory.notes, tree_levels.unwrap_or(0));
        warnings.extend(warnings::about_fits(&fits));
        let end = trace.narrowing.as_ref().map_or(u64::MAX, |narrowing| narrowing.ticks.end);
        let clip = |span| trace.narrowing.as_ref().map_or(Some(span), |narrowing| narrowing.clip(span));
        let last_report = fits::last_tick_of_unended(trace).unwrap_or(0);
        let span = tally.span.map(|(first, last)| (first, last.max(last_report))).and_then(clip).unwrap_or_default();
        let unwritten = samplers::unwritten_counters(trace, &fits, |name| tally.has_counter(name));
        let (counters, wall_ns) = (tally.counter_rows(unwritten), trace.to_ns(span.1 - span.0));
        let origin = tally.span.map_or(0, |whole| whole.0);
        let facts = if is_whole { &trace.definitions.journal.facts[..] } else { &[] };
        let models = models::rows(facts, &fits);
        let Answer { command, stages, findings } = Answer::of(trace, tally, &fits, &models, &memory, wall_ns);
        Self {
            format: 1,
            stages,
            findings,
            command,
            ticks_per_second: trace.ticks_per_second,
            wall_ns,
            complete: !warnings.iter().any(|warning| warning.kind.means_incomplete()),
            unmatched_stops: tally.unmatched.values().sum(),
            lost_events: trace.lost().events,
            skipped_records: tally.skipped,
            kept_calls: phases.iter().map(|phase| phase.kept_calls).sum(),
            lane_count: tally.lanes.len(),
            fits,
            phases_by_line: samplers::lines(facts),
            totals: samplers::totals(facts),
            models,
            efficiency: Efficiency::of(&counters, wall_ns).filter(|_| is_whole),
            counters,
            processes,
            memory: RunMemory::of(trace, &memory.notes, &peaks, &tally.rises, origin),
            is_net: trace.is_net,
            removed_ns: phases.iter().fold(0, |sum, phase| {
                sum.saturating_add(trace.to_ns(tally.phases[&phase.name].account.times.own) - phase.self_ns)
            }),
            tree: tree_levels
                .filter(|_| !tally.is_from_slices)
                .map(|_| tally.tree.roots(trace, tally.ranks_by_what_is_sure(trace))),
            imbalance: has_lanes.then(|| lanes::imbalance(&lanes)),
            slowest: has_lanes.then(|| lanes::slowest(&lanes)).flatten(),
            lanes: has_lanes.then_some(lanes),
            phases,
            by: None,
            selection: trace.narrowing.as_ref().map(|narrowing| narrowing.selection.clone()),
            warnings,
            origin,
            span,
            left_out_ns: trace.to_ns(tally.left_out),
            counted_twice_ns: tally.counted_twice(span.1 - span.0).map(|ticks| trace.to_ns(ticks)),
            has_joined_lanes: tally.has_joined_lanes,
            is_folded: trace.streams.iter().any(|stream| stream.is_folded && end > stream.whole_until()),
        }
    }

    /// How many calls the figures cover.
    pub fn calls(&self) -> u64 {
        self.phases.iter().fold(0, |sum, phase| sum.saturating_add(phase.calls))
    }

    /// The warning for whatever shows single calls or samples, if a size budget has folded some into figures.
    pub fn kept_only(&self) -> Option<Warning> {
        self.is_folded.then(|| warnings::kept_only(self.kept_calls, self.selection.is_none().then(|| self.calls())))
    }

    /// What shares are measured against: the wall time, or the lanes' busy time where lanes run
    /// side by side and that is more. `None` if a size budget leaves that in doubt.
    pub fn run_ns(&self) -> Option<u64> {
        let [most_ns, least_ns] = self.counted_twice_ns.map(|ns| self.run_ns_less(ns));
        (!parts::is_doubtful(most_ns.saturating_sub(least_ns), most_ns)).then_some(most_ns)
    }

    fn run_ns_less(&self, counted_twice_ns: u64) -> u64 {
        let self_ns = |sum: u64, phase: &PhaseRow| sum.saturating_add(phase.self_ns);
        let waits = self.phases.iter().filter(|it| RunStage::of_phase(&it.name) == Some(RunStage::AroundChains));
        // The time in which a front end waits for its chains is on their own lanes too.
        let chains_ns = self.fits.iter().filter_map(|fit| fit.sampler_ns).fold(0, u64::saturating_add);
        let twice_ns = waits.fold(0, self_ns).min(chains_ns).saturating_add(counted_twice_ns);
        self.phases
            .iter()
            .fold(self.left_out_ns, self_ns)
            .saturating_sub(twice_ns)
            .max(self.wall_ns.saturating_sub(self.removed_ns))
    }

    /// Whether some phase's CPU time differs from its total by over 5%.
    pub fn has_waiting(&self) -> bool {
        self.phases
            .iter()
            .any(|phase| phase.parts.cpu_ns.is_some_and(|ns| phase.total_ns.abs_diff(ns) > phase.total_ns / 20))
    }

    /// Whether recording is over 5% of some phase's self time.
    pub fn has_overhead(&self) -> bool {
        self.phases.iter().any(|phase| parts::is_much_overhead(phase.self_ns, phase.parts.net_self_ns))
    }
}
