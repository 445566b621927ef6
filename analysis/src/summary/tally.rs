//! One pass over a trace, adding up its calls in ticks.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use ppamltracer_format::definitions::Kind;
use ppamltracer_format::delay::{StreamLoad, Usage};
use ppamltracer_format::fold::{Figures, hull};

use super::parts::{Account, Rates};
use super::rows::{CounterRow, PhaseMetric, PhaseRow};
use super::stream_tally::{CounterTally, PhaseTally, StreamTally, WithTree};
use super::stretch::{Estimate, folded_in_stretch};
use super::tree::{StreamTree, Tree, net_totals};
use crate::calls::{Walked, walk_in_parallel};
use crate::error::Result;
use crate::name::Name;
use crate::otf::definitions::{METRIC_SELF, SELF_SUFFIX};
use crate::otf2::Pauses;
use crate::table::Tables;
use crate::trace::{Stream, Trace};

/// One stream's part of a tally.
struct Part<'a> {
    calls: StreamTally,
    tree: Option<StreamTree>,
    tables: Tables<'a>,
    span: Option<(u64, u64)>,
    left_out: u64,
    damage: Vec<String>,
    estimate: Option<Estimate>,
    load: StreamLoad,
    skipped: u64,
    pauses: Pauses,
}

impl<'a> Part<'a> {
    fn read(trace: &'a Trace, stream: &'a Stream, tree_levels: Option<usize>) -> Result<Self> {
        let (mut calls, mut tree) = (StreamTally::new(stream.id), tree_levels.map(StreamTree::new));
        let whole_figures = trace.whole_figures(stream);
        let walked = match tree.as_mut().filter(|_| whole_figures.is_none()) {
            Some(tree) => walk_in_parallel(trace, stream, &mut WithTree(&mut calls, tree)),
            None => walk_in_parallel(trace, stream, &mut calls),
        }?;
        calls.count_kept();
        let (damage, span, left_out) = (walked.damage().collect(), walked.span, walked.left_out);
        let Walked { tables, load, skipped, pauses, .. } = walked;
        let mut part = Self { calls, tree, tables, span, left_out, damage, estimate: None, load, skipped, pauses };
        part.load.usage = part.load.usage.max(stream.figures.as_ref().and_then(|figures| figures.load.usage));
        if let Some(figures) = whole_figures {
            part.calls.clear();
            (part.left_out, part.load) = (0, StreamLoad::default());
            part.add_figures(figures);
        } else if let Some((figures, estimate)) = folded_in_stretch(trace, stream)? {
            part.add_figures(&figures);
            part.estimate = Some(estimate);
        }
        Ok(part)
    }

    fn add_figures(&mut self, figures: &Figures) {
        self.left_out = self.left_out.saturating_add(self.calls.add_figures(figures, &mut self.tables));
        self.tree.iter_mut().for_each(|tree| tree.add_figures(figures, &mut self.tables));
        self.span = hull(self.span, figures.span);
        self.load.absorb(figures.load);
    }
}

/// A host and a process id, or a writer that stands for no process.
type Process = Option<(String, u32, u32)>;

fn process_of(trace: &Trace, stream: &Stream) -> Process {
    let Some(id) = stream.writer else { return Some((String::new(), 0, stream.process)) };
    let entry = &trace.writers.get(&id)?.entry;
    Some((entry.host.clone(), entry.pid, if entry.pid == 0 { id } else { 0 }))
}

/// By name, over all streams.
#[derive(Default)]
pub struct Tally {
    pub phases: HashMap<Name, PhaseTally>,
    pub lanes: HashMap<Name, HashMap<Name, Account>>,
    /// By process, and by stream for those that each thread counts for itself.
    counters: BTreeMap<Name, BTreeMap<(Process, Option<u32>), CounterTally>>,
    pub unmatched: BTreeMap<Option<Name>, u64>,
    pub tree: Tree,
    /// Of the whole trace.
    pub span: Option<(u64, u64)>,
    pub left_out: u64,
    /// Writers that have unfinished calls.
    pub interrupted: BTreeSet<u32>,
    pub damage: BTreeSet<String>,
    /// If the selection cuts through calls that are folded.
    pub estimate: Option<Estimate>,
    /// The latest in each writer's streams.
    pub usage: HashMap<u32, Usage>,
    /// The least that each writer's threads ran, going by their calls.
    pub ran_ns: HashMap<u32, u64>,
    /// The ticks of waits that could not be placed between two events.
    pub scattered: u64,
    pub skipped: u64,
    /// The longest of any stream.
    pub pauses: Pauses,
}

impl Tally {
    pub fn of(trace: &Trace, tree_levels: Option<usize>) -> Result<Self> {
        let mut tally = Self::default();
        let read = |stream| Part::read(trace, stream, tree_levels);
        trace.for_each_stream(read, |stream, part| tally.absorb(trace, stream, part))?;
        Ok(tally)
    }

    /// Without reading any events.
    pub fn of_figures<'a>(trace: &'a Trace, streams: impl Iterator<Item = (&'a Stream, &'a Figures)>) -> Self {
        let mut tally = Self::default();
        for (stream, figures) in streams {
            let (calls, tables) = (StreamTally::new(stream.id), Tables::new(trace, stream));
            let (tree, span, left_out, damage, estimate, load, pauses) = Default::default();
            let mut part = Part { calls, tree, tables, span, left_out, damage, estimate, load, skipped: 0, pauses };
            part.add_figures(figures);
            tally.absorb(trace, stream, part);
        }
        tally
    }

    fn absorb(&mut self, trace: &Trace, stream: &Stream, whole: Part<'_>) {
        let (part, tables) = (whole.calls, &whole.tables);
        let has_delays = whole.estimate.is_none() && stream.lost_figures(&trace.paths).is_none();
        let rates = Rates::new(trace, stream, has_delays);
        whole.tree.iter().for_each(|tree| self.tree.absorb(tree, &rates, tables));
        let phase_name = |phase| tables.name(Kind::Phase, phase).clone();
        for (index, phase) in part.phases.iter().enumerate().filter(|(_, phase)| phase.durations.count() > 0) {
            let sum = self.phases.entry(phase_name(index)).or_default();
            sum.durations.absorb(&phase.durations);
            sum.kept += phase.kept;
            sum.first.offer(phase.first);
            sum.location = sum.location.take().max(tables.location(index));
        }
        // A call that a stretch cuts still has the growth of its whole length.
        let is_uncut = trace.narrowing.as_ref().is_none_or(|it| it.ticks == (0..u64::MAX));
        for (&(phase, key), &growth) in part.metrics.iter().filter(|_| is_uncut) {
            let name = tables.name(Kind::Key, key).as_bytes();
            let of_self = name.strip_suffix(SELF_SUFFIX).filter(|_| tables.detail(Kind::Key, key) == METRIC_SELF);
            let metrics = &mut self.phases.entry(phase_name(phase)).or_default().metrics;
            metrics.entry(Name::new(of_self.unwrap_or(name))).or_default()[usize::from(of_self.is_some())] +=
                growth.into();
        }
        self.skipped += whole.skipped;
        self.pauses = self.pauses.max(whole.pauses);
        let mut lanes = HashMap::<usize, Account>::new();
        for (&(lane, phase), &cell) in &tables.cells {
            if let Some(&times) = part.cells.get(cell).filter(|times| times.calls > 0) {
                let account = rates.account(times, part.delays.get(&cell));
                lanes.entry(lane).or_default().absorb(&account);
                let lane = self.lanes.entry(tables.name(Kind::Lane, lane).clone()).or_default();
                lane.entry(phase_name(phase)).or_default().absorb(&account);
                self.phases.entry(phase_name(phase)).or_default().account.absorb(&account);
                self.interrupted.extend(stream.writer.filter(|_| times.unfinished > 0));
            }
        }
        // A thread's lanes may overlap in time.
        let ran_ns = lanes.values().filter_map(|lane| Account::of_lane([lane].into_iter()).parts(trace).cpu_ns).max();
        if let Some((writer, ns)) = stream.writer.zip(ran_ns) {
            self.ran_ns.entry(writer).and_modify(|sum| *sum = sum.saturating_add(ns)).or_insert(ns);
        }
        for (index, &counter) in part.counters.iter().enumerate().filter(|(_, counter)| counter.samples > 0) {
            let name = tables.name(Kind::Counter, index);
            let is_per_thread = trace.archive.as_ref().is_some_and(|archive| archive.summed_metrics.contains(name));
            let owner = (process_of(trace, stream), is_per_thread.then_some(stream.id));
            self.counters.entry(name.clone()).or_default().entry(owner).or_default().absorb(counter);
        }
        for (phase, count) in part.unmatched {
            *self.unmatched.entry(phase.map(phase_name)).or_default() += count;
        }
        if let Some((writer, usage)) = stream.writer.zip(whole.load.usage) {
            self.usage.entry(writer).and_modify(|known| *known = usage.max(*known)).or_insert(usage);
        }
        self.scattered = self.scattered.saturating_add(whole.load.scattered);
        self.span = hull(self.span, whole.span);
        self.estimate = self.estimate.into_iter().chain(whole.estimate).reduce(Estimate::with);
        self.left_out = self.left_out.saturating_add(whole.left_out);
        if tables.undefined().next().is_some() {
            self.damage
                .insert(format!("{} lacks some of the names that the events use", trace.definitions_file().display()));
        }
        self.damage.extend(whole.damage);
    }

    pub fn phase_rows(&self, trace: &Trace) -> Vec<PhaseRow> {
        let roots = if self.has_many_hooks(trace) { self.tree.roots(trace, false) } else { Vec::new() };
        let in_tree = net_totals(&roots);
        let row = |(name, phase): (&Name, &PhaseTally)| {
            let (total_ns, self_ns, parts) =
                phase.account.figures(trace, in_tree.get(name).copied().unwrap_or_default());
            PhaseRow {
                name: name.clone(),
                calls: phase.account.times.calls,
                kept_calls: phase.kept,
                unfinished: phase.account.times.unfinished,
                total_ns,
                self_ns,
                parts,
                first_ns: trace.to_ns(phase.first.duration),
                durations: phase.durations.distribution(trace),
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
        let parts_of =
            |(name, by_process): (&Name, &BTreeMap<_, _>)| (name.clone(), by_process.values().copied().collect());
        let mut all: BTreeMap<Name, Vec<CounterTally>> = self.counters.iter().map(parts_of).collect();
        more.into_iter().for_each(|(name, part)| all.entry(name).or_default().push(part));
        let row = |(name, by_process): (&Name, &Vec<CounterTally>)| {
            let mut counter = CounterTally::default();
            by_process.iter().for_each(|&part| counter.absorb(part));
            CounterRow {
                name: name.clone(),
                samples: counter.samples,
                min: counter.min,
                mean: counter.sum.value() / counter.numbers as f64,
                max: counter.max,
                last: counter.last.1,
                last_sum: by_process.iter().map(|part| part.last.1).sum(),
            }
        };
        all.iter().map(row).collect()
    }
}
