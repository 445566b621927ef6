//! One pass over a trace, adding up its calls in ticks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use ppamltracer_engine::folds::Folded;
use ppamltracer_engine::{CounterTally, First, Histogram, Sum, hull};
use ppamltracer_format::definitions::Kind;
use ppamltracer_format::delay::Usage;
use ppamltracer_format::journal::TimeSource;

use super::distribution::Distribution;
use super::part::Part;
use super::parts::{Account, Rates, is_doubtful};
use super::rows::{CounterRow, PhaseMetric, PhaseRow};
use super::split_nesting::{Doubt, RecordedCalls};
use super::tree::{NamedTree, net_totals};
use crate::error::Result;
use crate::memory::SeenRises;
use crate::name::Name;
use crate::otf::definitions::{METRIC_SELF, SELF_SUFFIX};
use crate::otf2::Pauses;
use crate::stages::{RunStage, StageTimes};
use crate::trace::{Stream, Trace};

#[derive(Default)]
pub struct PhaseTally {
    pub account: Account,
    /// Calls that come from slices of time are not in these two.
    pub durations: Histogram,
    first: First,
    /// How many of its calls the trace has one by one.
    kept: u64,
    pub location: Option<(Name, u32)>,
    /// The total and the self part of each.
    metrics: BTreeMap<Name, [Sum; 2]>,
}

/// What a tally has beyond its phases' figures.
#[derive(Clone, Copy, Default)]
pub struct Wanted {
    pub tree_levels: Option<usize>,
    pub lanes: bool,
}

/// A host and a process id, or a writer that stands for no process.
type Process = Option<(String, u32, u32)>;

/// Whose a counter's samples are: a process's, or a stream's where each thread counts for itself.
type Owner = (Process, Option<u32>);

fn process_of(trace: &Trace, stream: &Stream) -> Process {
    let Some(id) = stream.writer else { return Some((String::new(), 0, stream.process)) };
    let entry = &trace.writers.get(&id)?.entry;
    Some((entry.host.clone(), entry.pid, if entry.pid == 0 { id } else { 0 }))
}

/// By name, over all streams.
#[derive(Default)]
pub struct Tally {
    pub phases: HashMap<Name, PhaseTally>,
    /// The sum of each lane's phases, and if they are wanted, those.
    pub lanes: HashMap<Name, (Account, HashMap<Name, Account>)>,
    /// By stream.
    counters: BTreeMap<Name, BTreeMap<u32, (Owner, CounterTally)>>,
    pub unmatched: BTreeMap<Option<Name>, u64>,
    pub tree: NamedTree,
    /// Of the whole trace.
    pub span: Option<(u64, u64)>,
    pub left_out: u64,
    /// Writers that have unfinished calls.
    pub interrupted: BTreeSet<u32>,
    pub damage: BTreeSet<String>,
    /// If the selection cuts through calls that are folded.
    pub is_from_slices: bool,
    /// If those slices have several lanes as one.
    pub has_joined_lanes: bool,
    /// The latest in each writer's streams.
    pub usage: HashMap<u32, Usage>,
    /// By writer.
    pub rises: HashMap<u32, SeenRises>,
    /// The least that each writer's threads ran, going by their calls.
    pub ran_ns: HashMap<u32, u64>,
    /// The ticks of waits that could not be placed between two events.
    pub scattered: u64,
    pub skipped: u64,
    /// Each writer's ticks in the stages of `run --auto`.
    pub stages: BTreeMap<u32, StageTimes>,
    /// The longest of any stream.
    pub pauses: Pauses,
    /// By writer.
    recorded: BTreeMap<u32, RecordedCalls>,
    pub doubt: Doubt,
}

impl Tally {
    pub fn of(trace: &Trace, wanted: Wanted) -> Result<Self> {
        let mut tally = Self::default();
        let read = |stream| Part::read(trace, stream, wanted.tree_levels);
        trace.for_each_stream(read, |_, part| tally.absorb(trace, part, wanted))?;
        tally.mark_doubts();
        Ok(tally)
    }

    /// Without reading any events.
    pub fn of_figures<'a>(trace: &'a Trace, streams: impl Iterator<Item = (&'a Stream, &'a Folded)>) -> Self {
        let mut tally = Self::default();
        for (stream, folded) in streams {
            tally.absorb(trace, Part::of_folded(trace, stream, folded), Wanted::default());
        }
        tally.mark_doubts();
        tally
    }

    /// Marks the self times that may have much of the time of the calls within them, and the calls that may be those.
    fn mark_doubts(&mut self) {
        self.doubt = Doubt::of(self.recorded.values());
        if self.doubt.own.is_empty() {
            return;
        }
        let mut bounds = HashMap::<&Name, u64>::new();
        for ((_, phase), &ticks) in &self.doubt.own {
            let sum = bounds.entry(phase).or_default();
            *sum = sum.saturating_add(ticks);
        }
        bounds.retain(|name, ticks| self.phases.get(name).is_some_and(|it| is_doubtful(*ticks, it.account.times.own)));
        let mark = |name: &Name, account: &mut Account| account.is_self_a_bound = bounds.contains_key(name);
        self.phases.iter_mut().for_each(|(name, phase)| mark(name, &mut phase.account));
        for (lane, phases) in self.lanes.values_mut() {
            phases.iter_mut().for_each(|(name, account)| mark(name, account));
            lane.is_self_a_bound = phases.values().any(|account| account.is_self_a_bound);
        }
        self.tree.apply_doubt(&self.doubt, |name| self.phases.get(name).map(|phase| &phase.account));
    }

    /// The least and the most ticks that are in two self times, in a run of this length.
    pub fn counted_twice(&self, wall: u64) -> [u64; 2] {
        let ranges = self.recorded.values().map(|calls| calls.counted_twice(&self.doubt, wall));
        ranges.fold([0, 0], |sum, range| [0, 1].map(|end| range[end].saturating_add(sum[end])))
    }

    fn absorb(&mut self, trace: &Trace, part: Part<'_>, wanted: Wanted) {
        let rates = Rates::new(trace, part.tables.stream, part.from_slices);
        if let Some((tree, levels)) = part.figures.tree.as_ref().zip(wanted.tree_levels) {
            // A stored tree has all phases and levels, and one that has just been read has only those that are wanted.
            let narrowed = part.tables.stream.is_folded.then(|| tree.narrowed(levels, |it| part.tables.is_chosen(it)));
            self.tree.absorb(narrowed.as_ref().unwrap_or(tree), &rates, &part.tables);
        }
        self.add_cells(trace, &part, &rates, wanted);
        self.add_phases(trace, &part);
        self.add_counters(trace, &part);
        self.add_unmatched_stops(&part);
        self.add_to_its_process(&part);
        self.add_to_the_whole(&part);
        self.has_joined_lanes |= part.from_slices && part.tables.stream.lanes.len() > 1;
        if let Some(writer) = part.tables.stream.writer.filter(|_| part.tables.stream.timing == TimeSource::Given) {
            self.recorded.entry(writer).or_default().add_stream(&part);
        }
        self.add_damage(trace, part);
    }

    fn add_counters(&mut self, trace: &Trace, Part { figures, tables, .. }: &Part<'_>) {
        let stream = tables.stream;
        for (index, &counter) in figures.counters.iter().enumerate().filter(|(_, counter)| counter.samples > 0) {
            let name = tables.name(Kind::Counter, index);
            let is_per_thread = trace.archive.as_ref().is_some_and(|archive| archive.summed_metrics.contains(name));
            let owner = (process_of(trace, stream), is_per_thread.then_some(stream.id));
            self.counters.entry(name.clone()).or_default().insert(stream.id, (owner, counter));
        }
    }

    fn add_unmatched_stops(&mut self, Part { figures, tables, .. }: &Part<'_>) {
        for (&phase, &count) in &figures.unmatched {
            if phase.is_none_or(|phase| tables.is_chosen(phase)) {
                let name = phase.map(|phase| tables.name(Kind::Phase, phase).clone());
                *self.unmatched.entry(name).or_default() += count;
            }
        }
    }

    /// Its CPU time and its memory.
    fn add_to_its_process(&mut self, Part { figures, tables, .. }: &Part<'_>) {
        let stream = tables.stream;
        let Some(writer) = stream.writer else { return };
        let when_folded = stream.folded.as_ref().and_then(|folded| folded.figures.load.usage);
        if let Some(usage) = figures.load.usage.max(when_folded) {
            self.usage.entry(writer).and_modify(|known| *known = usage.max(*known)).or_insert(usage);
        }
        let name_of = |phase| tables.name(Kind::Phase, phase).clone();
        self.rises.entry(writer).or_default().add(&figures.memory, stream.timing == TimeSource::Wall, name_of);
    }

    fn add_to_the_whole(&mut self, part: &Part<'_>) {
        self.scattered = self.scattered.saturating_add(part.figures.load.scattered);
        self.span = hull(self.span, part.span());
        self.is_from_slices |= part.from_slices;
        self.left_out = self.left_out.saturating_add(part.extras.left_out);
        self.skipped += part.extras.skipped;
        self.pauses = self.pauses.max(part.extras.pauses);
    }

    fn add_damage(&mut self, trace: &Trace, part: Part<'_>) {
        if part.extras.lacks_names || part.tables.undefined().next().is_some() {
            let file = trace.definitions_file();
            self.damage.insert(format!("{} lacks some of the names that the events use", file.display()));
        }
        self.damage.extend(part.extras.damage);
    }

    fn add_cells(&mut self, trace: &Trace, Part { figures, tables, .. }: &Part<'_>, rates: &Rates, wanted: Wanted) {
        let (mut lanes, writer) = (HashMap::<usize, Account>::new(), tables.stream.writer);
        for cell in figures.cells.iter().filter(|cell| cell.sums.times.calls > 0) {
            if !tables.is_chosen(cell.phase) {
                self.left_out = self.left_out.saturating_add(cell.sums.times.own);
                continue;
            }
            let (account, name) = (rates.account(&cell.sums), tables.name(Kind::Phase, cell.phase));
            lanes.entry(cell.lane).or_default().absorb(&account);
            let (lane, its_phases) = self.lanes.entry(tables.name(Kind::Lane, cell.lane).clone()).or_default();
            lane.absorb(&account);
            if wanted.lanes {
                its_phases.entry(name.clone()).or_default().absorb(&account);
            }
            let phase = self.phases.entry(name.clone()).or_default();
            phase.account.absorb(&account);
            phase.location = phase.location.take().max(tables.location(cell.phase));
            if let Some((writer, stage)) = writer.zip(RunStage::of_phase(name)) {
                let ticks = self.stages.entry(writer).or_default().entry(stage).or_default();
                *ticks = ticks.saturating_add(account.times.own);
            }
            self.interrupted.extend(writer.filter(|_| account.times.unfinished > 0));
        }
        // A thread's lanes may overlap in time.
        let ran_ns = lanes.values().filter_map(|lane| lane.as_lane().parts(trace).cpu_ns).max();
        if let Some((writer, ns)) = writer.zip(ran_ns) {
            self.ran_ns.entry(writer).and_modify(|sum| *sum = sum.saturating_add(ns)).or_insert(ns);
        }
    }

    /// For the phases that have cells.
    fn add_phases(&mut self, trace: &Trace, Part { figures, tables, extras, .. }: &Part<'_>) {
        for (index, figures) in figures.phases.iter().enumerate() {
            if let Some(phase) = self.phases.get_mut(tables.name(Kind::Phase, index)) {
                phase.durations.absorb(&figures.calls.durations);
                phase.first.offer(figures.first);
            }
        }
        for (name, calls) in &extras.kept {
            if let Some(phase) = self.phases.get_mut(name) {
                phase.kept += calls;
            }
        }
        // A call that a stretch cuts still has the growth of its whole length.
        let is_uncut = trace.narrowing.as_ref().is_none_or(|it| it.ticks == (0..u64::MAX));
        for (&(phase, key), &growth) in extras.metrics.iter().filter(|_| is_uncut) {
            let name = tables.name(Kind::Key, key).as_bytes();
            let of_self = name.strip_suffix(SELF_SUFFIX).filter(|_| tables.detail(Kind::Key, key) == METRIC_SELF);
            let metrics = &mut self.phases.entry(tables.name(Kind::Phase, phase).clone()).or_default().metrics;
            metrics.entry(Name::new(of_self.unwrap_or(name))).or_default()[usize::from(of_self.is_some())] +=
                growth.into();
        }
    }

    pub fn phase_rows(&self, trace: &Trace) -> Vec<PhaseRow> {
        let roots = if self.has_many_hooks(trace) { self.tree.roots(trace, false) } else { Vec::new() };
        let in_tree = net_totals(&roots);
        let row = |(name, phase): (&Name, &PhaseTally)| {
            let (total_ns, self_ns, parts) =
                phase.account.figures(trace, in_tree.get(name).copied().unwrap_or_default());
            let has_durations = phase.durations.count == phase.account.times.calls;
            PhaseRow {
                name: name.clone(),
                calls: phase.account.times.calls,
                kept_calls: phase.kept,
                unfinished: phase.account.times.unfinished,
                total_ns,
                self_ns,
                parts,
                peak_growth_bytes: None,
                first_ns: has_durations.then(|| trace.to_ns(phase.first.duration)),
                durations: has_durations.then(|| Distribution::of(&phase.durations, trace)),
                file: phase.location.as_ref().map(|(file, _)| file.clone()),
                line: phase.location.as_ref().map(|&(_, line)| line),
                metrics: phase
                    .metrics
                    .iter()
                    .map(|(name, &[total, own])| PhaseMetric {
                        name: name.clone(),
                        total: total.value(),
                        own: own.value(),
                    })
                    .collect(),
            }
        };
        let mut rows: Vec<PhaseRow> = self.phases.iter().map(row).collect();
        rows.sort_by(|a, b| b.total_ns.cmp(&a.total_ns).then_with(|| a.name.cmp(&b.name)));
        if self.ranks_by_what_is_sure(trace) {
            rows.sort_by_key(|row| Reverse(row.parts.net_total_range_ns));
        }
        rows
    }

    /// Whether rows go by the least that their net totals can be. The hooks of calls that are left out can make a cheap
    /// phase's measured time the largest, and nothing else in its row shows that.
    pub fn ranks_by_what_is_sure(&self, trace: &Trace) -> bool {
        trace.is_net || self.has_many_hooks(trace)
    }

    /// Whether the hooks of calls that are left out are much of some phase's self time.
    pub fn has_many_hooks(&self, trace: &Trace) -> bool {
        self.phases.values().any(|phase| phase.account.has_many_hooks(trace))
    }

    pub fn has_counter(&self, name: &Name) -> bool {
        self.counters.contains_key(name)
    }

    /// `more` are the samples of one more process.
    pub fn counter_rows(&self, more: Vec<(Name, CounterTally)>) -> Vec<CounterRow> {
        let mut all = BTreeMap::<Name, (CounterTally, f64)>::new();
        for (name, streams) in &self.counters {
            let (mut sum, mut by_owner) = (CounterTally::default(), BTreeMap::<&Owner, CounterTally>::new());
            for (owner, part) in streams.values() {
                sum.absorb(*part);
                by_owner.entry(owner).or_default().absorb(*part);
            }
            all.insert(name.clone(), (sum, by_owner.values().map(|part| part.last).sum()));
        }
        for (name, part) in more {
            let (sum, last_sum) = all.entry(name).or_default();
            sum.absorb(part);
            *last_sum += part.last;
        }
        let row = |(name, (counter, last_sum)): (Name, (CounterTally, f64))| CounterRow {
            name,
            samples: counter.samples,
            min: counter.min,
            mean: counter.sum.value() / counter.numbers as f64,
            max: counter.max,
            last: counter.last,
            last_sum,
        };
        all.into_iter().map(row).collect()
    }
}
