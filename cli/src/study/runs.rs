//! Reads each variant's runs, and decides which of them count.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use ppamltracer_analysis::{
    self as analysis, BenchVariant, Detail, Metric, ModelRow, Name, Observation, Summary, Trace, Warning, WarningKind,
};

use crate::arguments::Judging;
use crate::error::{Result, usage};
use crate::format::shorten;
use crate::output;

pub struct Runs {
    pub variants: Vec<BenchVariant>,
    candidates: Vec<Vec<Candidate>>,
    /// By variant, the first model that has been measured by line.
    models: BTreeMap<usize, ModelRow>,
    pub warnings: Vec<String>,
    /// What qualifies the chosen times, from the first run that gave each cause.
    doubts: BTreeMap<Doubt, String>,
}

/// The runs that count, for each variant.
#[derive(Default)]
pub struct Observed {
    pub variants: Vec<BenchVariant>,
    /// By the measure that was asked for.
    pub runs: Vec<Vec<Observation>>,
    /// The same before any division by a counter.
    pub times: Vec<Vec<Observation>>,
    /// By CPU time, if that was not asked for and all have it.
    pub cpu_times: Option<Vec<Vec<Observation>>>,
    /// By variant, for those that have been measured by line.
    pub models: BTreeMap<usize, ModelRow>,
    pub warnings: Vec<String>,
}

impl Observed {
    /// What a warning calls a variant's runs.
    pub fn label(&self, variant: usize) -> String {
        label(&self.variants[variant])
    }
}

fn label(BenchVariant { name, parameter, .. }: &BenchVariant) -> String {
    let at = parameter.as_ref().map_or(String::new(), |(name, value)| format!(" at {name} = {value}"));
    // Commands tend to differ at their ends, so it is the middle that goes.
    format!("runs of \"{}\"{at}", shorten(name, 60))
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    UnmeasuredProcesses,
    ScatteredWaits,
    /// By whether the cost was measured.
    Correction(bool),
    Auto(String),
}

fn doubts(summary: &Summary, trace: &Trace, judging: &Judging) -> Vec<(Doubt, String)> {
    let is_cpu = judging.metric == Metric::Cpu;
    let mut doubts = Vec::from_iter(summary.warnings.iter().filter_map(|warning| match warning.kind {
        WarningKind::ScatteredWaits if is_cpu => Some((Doubt::ScatteredWaits, warning.message.clone())),
        WarningKind::Auto => Some((Doubt::Auto(warning.message.clone()), warning.message.clone())),
        WarningKind::Overhead if judging.net => {
            Some((Doubt::Correction(trace.has_measured_costs()), warning.message.clone()))
        }
        _ => None,
    }));
    let lacks_warm_up = summary.fits.iter().any(|fit| fit.lacks_warm_up_gradients());
    if lacks_warm_up && judging.per.as_deref() == Some("gradients") {
        let message = "the sampler counts no gradients in its warm-up, so the phases are divided by too few".to_owned();
        doubts.push((Doubt::Auto(message.clone()), message));
    }
    let (all, unmeasured) =
        (summary.processes.len(), summary.processes.iter().filter(|it| it.cpu_ns.is_none()).count());
    if is_cpu && unmeasured > 0 {
        let message = format!("the whole trace's CPU time lacks {unmeasured} of its {all} processes");
        doubts.push((Doubt::UnmeasuredProcesses, message));
    }
    doubts
}

struct Candidate {
    wall: Observation,
    cpu: Option<Observation>,
    memory: Option<Observation>,
    base: PathBuf,
    /// Why its figures may not be those of one whole run.
    fault: Option<Warning>,
    is_interrupted: bool,
    has_unfinished_calls: bool,
}

impl Runs {
    pub fn new(variants: Vec<BenchVariant>) -> Self {
        let candidates = variants.iter().map(|_| Vec::new()).collect();
        Self { variants, candidates, models: BTreeMap::new(), warnings: Vec::new(), doubts: BTreeMap::new() }
    }

    /// Takes only the lines of a run's dearest model.
    pub fn add_lines(&mut self, variant: usize, summary: &Summary) {
        let measured = summary.models.iter().filter(|model| !model.lines.is_empty());
        if let Some(model) = measured.max_by_key(|model| model.gradient_ns) {
            self.models.entry(variant).or_insert_with(|| model.clone());
        }
    }

    /// Returns what the trace says that it is a run of.
    pub fn add(&mut self, variant: usize, files: &[PathBuf], judging: &Judging) -> Result<Option<BenchVariant>> {
        if judging.metric == Metric::Memory && (judging.net || judging.per.is_some()) {
            return Err(usage("--net and --per are for times, and do not go with --metric memory"));
        }
        let (mut trace, base) = (Trace::open_all(files)?, &files[0]);
        judging.net.then(|| trace.use_net_times());
        let summary = Summary::of(&trace, &Detail::default())?;
        let [wall, cpu, memory] =
            [Metric::Wall, Metric::Cpu, Metric::Memory].map(|metric| Observation::of(&summary, metric));
        let wall = wall.ok_or("a run has no wall times")?;
        if judging.metric == Metric::Cpu && cpu.is_none() && summary.complete {
            let causes = "it is from an earlier release or another program, or PPAMLTRACER_CPU was 0";
            return Err(format!("{} has no CPU times: {causes}", base.display()).into());
        }
        if judging.metric == Metric::Memory && memory.is_none() && summary.complete {
            let remedy = "`ppamltracer run` and `bench` measure it, on Linux";
            return Err(format!("{} has no peak memory for its whole job; {remedy}", base.display()).into());
        }
        if let Some(counter) = judging.per.as_ref().filter(|counter| summary.complete && wall.per(counter).is_none()) {
            let run = format!("{}, one of the {},", base.display(), label(&self.variants[variant]));
            return Err(format!("{run} {}", lacks(counter, &wall, &summary)).into());
        }
        for (doubt, message) in doubts(&summary, &trace, judging) {
            self.doubts.entry(doubt).or_insert_with(|| format!("in {}, {message}", base.display()));
        }
        self.add_lines(variant, &summary);
        let is_fault = |warning: &&Warning| warning.kind.means_incomplete() || warning.kind == WarningKind::UnclearRun;
        self.candidates[variant].push(Candidate {
            wall,
            cpu,
            memory,
            base: base.to_owned(),
            fault: summary.warnings.iter().find(is_fault).cloned(),
            is_interrupted: summary.warnings.iter().any(|warning| warning.kind == WarningKind::Interrupted),
            has_unfinished_calls: summary.phases.iter().any(|phase| phase.unfinished > 0),
        });
        Ok(analysis::variant_of(&trace).cloned())
    }

    pub fn observe(&self, judging: &Judging) -> Result<Observed> {
        let mut warnings = self.warnings.clone();
        let label = |variant: usize| label(&self.variants[variant]);
        let usable = |variant| usable(&label(variant), &self.candidates[variant], &mut warnings);
        let variants = (0..self.variants.len()).map(usable).collect::<Result<Vec<_>>>()?;
        warnings.extend(left_open(&variants, label));
        let (times, cpu_times) = match (judging.metric, by_cpu(&variants)) {
            (Metric::Memory, _) => {
                let runs = variants.iter().map(|runs| runs.iter().map(|run| run.memory.clone()).collect());
                (runs.collect::<Option<_>>().ok_or("some runs died unwatched, so their peaks are not known")?, None)
            }
            (Metric::Cpu, None) => return Err("some runs ended too soon to have CPU times".into()),
            (Metric::Cpu, Some((runs, unknown))) => {
                let cause = "tasks, spans and recorded calls have none; --metric wall compares them";
                warnings
                    .extend(some_of(unknown.into_iter()).map(|it| format!("no CPU time is known for {it}: {cause}")));
                (runs, None)
            }
            (_, cpu) => {
                let runs = variants.iter().map(|runs| runs.iter().map(|run| run.wall.clone()).collect());
                (runs.collect(), cpu.map(|(runs, _)| runs))
            }
        };
        warnings.extend(self.doubts.values().cloned());
        let runs = match &judging.per {
            Some(counter) => divided(&times, counter).ok_or(format!("some runs ended too soon to have {counter:?}"))?,
            None => times.clone(),
        };
        Ok(Observed { variants: self.variants.clone(), runs, times, cpu_times, models: self.models.clone(), warnings })
    }
}

/// `None` unless every run has the counter.
pub fn divided(variants: &[Vec<Observation>], counter: &str) -> Option<Vec<Vec<Observation>>> {
    variants.iter().map(|runs| runs.iter().map(|run| run.per(counter)).collect()).collect()
}

fn lacks(counter: &str, run: &Observation, summary: &Summary) -> String {
    let names = Vec::from_iter(summary.counters.iter().take(20).map(|counter| counter.name.quoted())).join(", ");
    match run.counter(counter) {
        Some(value) => format!("ends with {counter:?} at {value}, which no time can be divided by"),
        None if names.is_empty() => {
            format!("has no counter {counter:?}, nor any other; --auto records those of samplers")
        }
        None => format!("has no counter {counter:?}; it has {names}"),
    }
}

/// The complete runs of one variant. If it has none, as when a program never closes its trace, the others must do.
fn usable<'a>(label: &str, candidates: &'a [Candidate], warnings: &mut Vec<String>) -> Result<Vec<&'a Candidate>> {
    let has_complete = candidates.iter().any(|candidate| candidate.fault.is_none());
    // A server is always stopped by a signal. One run alone cannot show that.
    let is_alone = candidates.len() == 1;
    let mut runs = Vec::new();
    for run @ Candidate { base, fault, .. } in candidates {
        let counts = fault.is_none() || !(has_complete || (run.is_interrupted && is_alone));
        let fate = if counts { "but counts, as its side has no better" } else { "and is left out" };
        warnings
            .extend(fault.iter().map(|fault| format!("{} is incomplete, {fate}: {}", base.display(), fault.message)));
        runs.extend(counts.then_some(run));
    }
    if runs.is_empty() {
        warnings.iter().for_each(|warning| output::warning(warning));
        return Err(format!("none of the {label} ran to its end").into());
    }
    Ok(runs)
}

/// Open calls spoil no comparison if every run has them.
fn left_open(variants: &[Vec<&Candidate>], label: impl Fn(usize) -> String) -> Vec<String> {
    let is_usual = variants.iter().flatten().all(|run| run.has_unfinished_calls);
    let warning = |(variant, runs): (usize, &Vec<&Candidate>)| {
        let open = runs.iter().filter(|run| run.fault.is_none() && run.has_unfinished_calls).count();
        (open > 0).then(|| format!("{open} of the {} {} ended with calls still open", runs.len(), label(variant)))
    };
    variants.iter().enumerate().filter(|_| !is_usual).filter_map(warning).collect()
}

/// The runs by their CPU times, and the phases that are left out because some run lacks theirs.
fn by_cpu<'a>(variants: &[Vec<&'a Candidate>]) -> Option<(Vec<Vec<Observation>>, BTreeSet<&'a Name>)> {
    let mut unknown = BTreeSet::new();
    for Candidate { wall, cpu, .. } in variants.iter().flatten() {
        let known = cpu.as_ref()?;
        unknown.extend(wall.phases().filter(|name| !known.has(name)));
    }
    let mut runs =
        Vec::from_iter(variants.iter().map(|runs| Vec::from_iter(runs.iter().filter_map(|run| run.cpu.clone()))));
    runs.iter_mut().flatten().for_each(|run| run.keep_phases(|name| !unknown.contains(name)));
    Some((runs, unknown))
}

/// Such as `"a" and 2 more`.
pub fn some_of<'a>(mut names: impl Iterator<Item = &'a Name>) -> Option<String> {
    let first = names.next()?.quoted();
    Some(match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    })
}
