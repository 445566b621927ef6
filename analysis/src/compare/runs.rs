//! Finding runs, and what a comparison takes from each.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::{Path, PathBuf};

use ppamltracer_core::store::{DefinitionsFile, Paths};
use ppamltracer_format::fact::{BenchVariant, Fact};
use serde::Serialize;

use crate::cache::{Function, Measure, Phase, Profile, is_loader, is_tracer};
use crate::error::Result;
use crate::findings::FindingKind;
use crate::fits::SampleCost;
use crate::fits::counter::{GRADIENT_SECONDS, GRADIENTS, R_HAT};
use crate::locate::{identity, locate_all};
use crate::name::Name;
use crate::stan_files;
use crate::summary::{CounterRow, PhaseRow, ProcessRow, Summary};
use crate::trace::Trace;

/// The bases of the traces at these paths, each once however many of its files are named.
/// A folder stands for all the traces in it.
fn find_runs(given: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let (mut bases, mut seen) = (Vec::new(), HashSet::new());
    for path in given {
        for paths in locate_all(path)? {
            if seen.insert(identity(paths.base()).unwrap_or_else(|| paths.master())) {
                bases.push(paths.base().to_owned());
            }
        }
    }
    Ok(bases)
}

/// The same, each as a list of one. Among Stan's CSV files, each fit is a run, and has a list of its chains' files.
pub fn find_runs_or_fits(given: &[PathBuf]) -> Result<Vec<Vec<PathBuf>>> {
    match stan_files::files_among(given)? {
        Some(files) => stan_files::group(&files),
        None => Ok(find_runs(given)?.into_iter().map(|base| vec![base]).collect()),
    }
}

/// What a comparison needs of one run.
#[derive(Clone, Debug)]
pub struct Run {
    /// The length of its timer's tick.
    pub tick_ns: f64,
    /// From its first time to its last.
    pub wall_ns: u64,
    /// The calls and the total nanoseconds of each phase.
    pub phases: BTreeMap<Name, (u64, u64)>,
}

impl From<&Summary> for Run {
    fn from(summary: &Summary) -> Self {
        Self {
            tick_ns: 1e9 / summary.ticks_per_second as f64,
            wall_ns: summary.wall_ns,
            phases: summary.phases.iter().map(|phase| (phase.name.clone(), (phase.calls, phase.total_ns))).collect(),
        }
    }
}

impl Run {
    /// With CPU times: the processes' for the whole, and the phases' where they are known. Both include
    /// the children that were waited for. `None` if the first is not.
    pub fn of_cpu_times(summary: &Summary) -> Option<Self> {
        let processes = summary.processes.iter().filter_map(ProcessRow::cpu_with_children_ns);
        let phases = summary.phases.iter().filter_map(|phase| {
            let ns = phase.parts.cpu_ns?.saturating_add(phase.parts.children_cpu_ns);
            Some((phase.name.clone(), (phase.calls, ns)))
        });
        Some(Self { wall_ns: processes.reduce(u64::saturating_add)?, phases: phases.collect(), ..Self::from(summary) })
    }
}

/// What is compared.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Metric {
    /// The time that passed.
    #[default]
    Wall,
    /// The time that threads ran.
    Cpu,
    /// The job's peak memory, and how far each phase has raised its process's.
    Memory,
}

/// Notes in a trace which variant it is a run of.
pub fn mark_variant(base: &Path, variant: &BenchVariant) -> Result<()> {
    Ok(DefinitionsFile::new(Paths::new(base)).lock()?.note([Fact::Variant(variant.clone()).note()])?)
}

/// What [`mark_variant`] has noted.
pub fn variant_of(trace: &Trace) -> Option<&BenchVariant> {
    trace.definitions.journal.facts.iter().find_map(|fact| match fact {
        Fact::Variant(variant) => Some(variant),
        _ => None,
    })
}

/// What an observation's figures are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Unit {
    Time,
    TimePerWork,
    Bytes,
    /// It is the same in every run.
    Count,
}

/// A phase in one run.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Figure {
    pub calls: u64,
    pub total: f64,
    /// Without the phases nested in it, where that is known.
    pub own: f64,
}

impl Figure {
    fn whole(total: f64) -> Self {
        Self { calls: 1, total, own: total }
    }
}

/// One run by one measure.
#[derive(Clone, Debug)]
pub struct Observation {
    pub(super) unit: Unit,
    /// The least that a figure can differ by.
    pub(super) tick: f64,
    pub(super) whole: Figure,
    /// Warm-up and sampling, over all chains.
    pub(super) sampler: Option<Figure>,
    /// For counts: the whole with what is outside the phases.
    pub(super) program: Option<Figure>,
    pub(super) phases: BTreeMap<Name, Figure>,
    pub(super) counters: BTreeMap<Name, f64>,
    /// Over all its fits.
    pub sample_cost: Option<SampleCost>,
    /// The kinds of its findings.
    pub findings: BTreeSet<FindingKind>,
}

impl From<&Run> for Observation {
    fn from(run: &Run) -> Self {
        let figure = |(name, &(calls, ns)): (&Name, _)| (name.clone(), Figure { calls, ..Figure::whole(ns as f64) });
        let (whole, phases) = (Figure::whole(run.wall_ns as f64), run.phases.iter().map(figure).collect());
        let (sampler, program, counters, sample_cost, findings) = Default::default();
        Self { unit: Unit::Time, tick: run.tick_ns, whole, sampler, program, phases, counters, sample_cost, findings }
    }
}

impl Observation {
    /// `None` if the run has no CPU times or no peak, and those are asked for.
    pub fn of(summary: &Summary, metric: Metric) -> Option<Self> {
        if metric == Metric::Memory {
            return Self::of_memory(summary);
        }
        let is_wall = metric == Metric::Wall;
        let mut this = Self::from(&if is_wall { Run::from(summary) } else { Run::of_cpu_times(summary)? });
        // Self times serve to say which phase will have the most, and one bound among them leaves that unknown.
        let has_bounds = summary.phases.iter().any(|phase| phase.parts.is_self_a_bound);
        for phase in &summary.phases {
            let own_cpu_ns = phase.parts.self_cpu_ns.map(|ns| ns.saturating_add(phase.parts.self_children_cpu_ns));
            let own = if is_wall { Some(phase.self_ns) } else { own_cpu_ns };
            let own = own.filter(|_| !has_bounds);
            this.phases.entry(phase.name.clone()).and_modify(|figure| figure.own = own.unwrap_or(0) as f64);
        }
        for total in
            summary.totals.iter().filter(|it| is_wall && summary.phases.iter().all(|phase| phase.name != it.name))
        {
            let figure = this.phases.entry(total.name.clone()).or_default();
            (figure.calls, figure.total) =
                (figure.calls.saturating_add(total.calls), figure.total + total.total_ns as f64);
        }
        this.sampler = summary.efficiency.as_ref().filter(|_| is_wall).map(|it| Figure::whole(it.sampler_ns as f64));
        let value = |it: &CounterRow| if it.name.as_bytes() == R_HAT.as_bytes() { it.max } else { it.last_sum };
        this.counters = summary.counters.iter().map(|it| (it.name.clone(), value(it))).collect();
        this.sample_cost =
            SampleCost::pooled(&Vec::from_iter(summary.fits.iter().filter_map(|it| it.sample_cost.zip(it.ess_bulk))));
        this.findings = summary.findings.iter().map(|finding| finding.kind).collect();
        Some(this)
    }

    fn of_memory(summary: &Summary) -> Option<Self> {
        /// A rise of less goes to whichever phase happens to complete it.
        const STEP_BYTES: f64 = 1e6;
        let figure =
            |phase: &PhaseRow| Some(Figure { calls: phase.calls, ..Figure::whole(phase.peak_growth_bytes? as f64) });
        Some(Self {
            unit: Unit::Bytes,
            tick: STEP_BYTES,
            whole: Figure::whole(summary.memory.peak_memory_bytes? as f64),
            sampler: None,
            program: None,
            phases: summary.phases.iter().filter_map(|phase| Some((phase.name.clone(), figure(phase)?))).collect(),
            counters: BTreeMap::new(),
            sample_cost: None,
            findings: summary.findings.iter().map(|finding| finding.kind).collect(),
        })
    }

    /// Each phase's own events under Valgrind. The whole is their sum.
    pub fn of_counts(profile: &Profile, measure: &Measure) -> Self {
        let figure = |phase: &Phase| (phase.name.clone(), Figure::whole(phase.costs.get(measure) as f64));
        let phases = BTreeMap::from_iter(profile.phases.iter().map(figure));
        let whole = Figure::whole(phases.values().map(|figure| figure.total).sum());
        let is_its_own = |it: &&Function| {
            !it.object.as_ref().is_some_and(|object| is_tracer(&it.name, object))
                && !is_loader(&it.name, &it.file, it.object.as_ref())
        };
        let program: i128 = profile.functions.iter().filter(is_its_own).map(|it| it.costs.get(measure)).sum();
        let program = Some(Figure::whole(whole.total.max(program as f64)));
        let (sampler, counters, sample_cost, findings) = Default::default();
        Self { unit: Unit::Count, tick: 1.0, whole, sampler, program, phases, counters, sample_cost, findings }
    }

    /// A counter's last value, summed over the processes that record it. For `r_hat` it is the greatest.
    pub fn counter(&self, name: &str) -> Option<f64> {
        self.counters.get(&Name::new(name)).copied()
    }

    /// With its times divided by a counter. `None` unless that is a number above zero.
    pub fn per(&self, counter: &str) -> Option<Self> {
        let (work, mut this) = (self.counter(counter).filter(|&it| it > 0.0 && it.is_finite())?, self.clone());
        // Some libraries count no gradients in their warm-up.
        if let Some(seconds) = self.counter(GRADIENT_SECONDS).filter(|_| counter == GRADIENTS) {
            this.sampler = this.sampler.map(|_| Figure::whole(seconds * 1e9));
        }
        for figure in this.phases.values_mut().chain(&mut this.sampler).chain([&mut this.whole]) {
            (figure.total, figure.own) = (figure.total / work, figure.own / work);
        }
        Some(Self { unit: Unit::TimePerWork, tick: self.tick / work, ..this })
    }

    /// The figure of the whole run.
    pub fn whole(&self) -> f64 {
        self.whole.total
    }

    /// The names of its phases.
    pub fn phases(&self) -> impl Iterator<Item = &Name> {
        self.phases.keys()
    }

    /// Whether it has this phase.
    pub fn has(&self, phase: &Name) -> bool {
        self.phases.contains_key(phase)
    }

    /// Leaves out the other phases.
    pub fn keep_phases(&mut self, is_kept: impl Fn(&Name) -> bool) {
        self.phases.retain(|name, _| is_kept(name));
    }
}
