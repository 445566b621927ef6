//! `ppamltracer compare`.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

use ppamltracer_analysis::{
    self as analysis, Change, Comparison, Detail, MIN_RUNS, Metric, Name, Run, Summary, Trace, Verdict, Warning,
    WarningKind,
};

use crate::arguments::Judging;
use crate::error::{REGRESSION, Result};
use crate::render::comparison as render;
use crate::{destination, output, progress};

const DEFAULT_TOLERANCE_PERCENT: f64 = 5.0;

#[derive(Default)]
pub struct Runs {
    sides: [Vec<Candidate>; 2],
    warnings: Vec<String>,
    /// What qualifies the chosen times, from the first run that gave each cause.
    doubts: BTreeMap<Doubt, String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Doubt {
    UnmeasuredProcesses,
    ScatteredWaits,
    /// By whether the cost was measured.
    Correction(bool),
}

fn doubts(summary: &Summary, trace: &Trace, judging: &Judging) -> Vec<(Doubt, String)> {
    let is_cpu = judging.metric == Metric::Cpu;
    let mut doubts = Vec::from_iter(summary.warnings.iter().filter_map(|warning| match warning.kind {
        WarningKind::ScatteredWaits if is_cpu => Some((Doubt::ScatteredWaits, warning.message.clone())),
        WarningKind::Overhead if judging.net => {
            Some((Doubt::Correction(trace.has_measured_costs()), warning.message.clone()))
        }
        _ => None,
    }));
    let (all, unmeasured) =
        (summary.processes.len(), summary.processes.iter().filter(|it| it.cpu_ns.is_none()).count());
    if is_cpu && unmeasured > 0 {
        let message = format!("the whole trace's CPU time lacks {unmeasured} of its {all} processes");
        doubts.push((Doubt::UnmeasuredProcesses, message));
    }
    doubts
}

/// A run by both metrics.
struct Timed {
    wall: Run,
    cpu: Option<Run>,
}

struct Candidate {
    run: Timed,
    base: PathBuf,
    /// Why its figures may not be those of one whole run.
    fault: Option<Warning>,
    is_interrupted: bool,
    has_unfinished_calls: bool,
}

impl Runs {
    pub fn add(&mut self, side: usize, base: &Path, judging: &Judging) -> Result<()> {
        let mut trace = Trace::open(base)?;
        judging.net.then(|| trace.use_net_times());
        let summary = Summary::of(&trace, &Detail::default())?;
        let run = Timed { wall: Run::from(&summary), cpu: Run::of_cpu_times(&summary) };
        if judging.metric == Metric::Cpu && run.cpu.is_none() && summary.complete {
            let causes = "it is from an earlier release or another program, or PPAMLTRACER_CPU was 0";
            return Err(format!("{} has no CPU times: {causes}", base.display()).into());
        }
        for (doubt, message) in doubts(&summary, &trace, judging) {
            self.doubts.entry(doubt).or_insert_with(|| format!("in {}, {message}", base.display()));
        }
        let is_fault = |warning: &&Warning| warning.kind.means_incomplete() || warning.kind == WarningKind::UnclearRun;
        self.sides[side].push(Candidate {
            run,
            base: base.to_owned(),
            fault: summary.warnings.iter().find(is_fault).cloned(),
            is_interrupted: summary.warnings.iter().any(|warning| warning.kind == WarningKind::Interrupted),
            has_unfinished_calls: summary.phases.iter().any(|phase| phase.unfinished > 0),
        });
        Ok(())
    }
}

/// The complete runs of one side. If it has none, as when a program never closes its trace, the others must do.
fn usable(side: &str, candidates: Vec<Candidate>, warnings: &mut Vec<String>) -> Result<Vec<Timed>> {
    let has_complete = candidates.iter().any(|candidate| candidate.fault.is_none());
    // A server is always stopped by a signal. One run alone cannot show that.
    let is_alone = candidates.len() == 1;
    let (mut runs, mut unfinished) = (Vec::new(), 0);
    for Candidate { run, base, fault, is_interrupted, has_unfinished_calls } in candidates {
        let counts = fault.is_none() || !(has_complete || (is_interrupted && is_alone));
        let fate = if counts { "but counts, as its side has no better" } else { "and is left out" };
        unfinished += usize::from(fault.is_none() && has_unfinished_calls);
        warnings.extend(fault.map(|fault| format!("{} is incomplete, {fate}: {}", base.display(), fault.message)));
        runs.extend(counts.then_some(run));
    }
    if runs.is_empty() {
        warnings.iter().for_each(|warning| output::warning(warning));
        return Err(format!("none of the {side} runs ran to its end").into());
    }
    if (1..runs.len()).contains(&unfinished) {
        warnings.push(format!("{unfinished} of the {} {side} runs ended with calls still open", runs.len()));
    }
    Ok(runs)
}

pub fn compare(before: &[PathBuf], after: &[PathBuf], judging: &Judging) -> Result<u8> {
    judging.output.as_deref().map(destination::check_page).transpose()?;
    let sides = [analysis::find_runs(before)?, analysis::find_runs(after)?];
    let (mut runs, bar) = (Runs::default(), progress::steps(sides.concat().len(), "reading"));
    let later = HashSet::<_>::from_iter(sides[1].iter().map(|base| analysis::identity(base)));
    let twice = sides[0].iter().find(|base| later.contains(&analysis::identity(base)));
    runs.warnings.extend(twice.map(|base| format!("{} is on both sides", base.display())));
    for (side, bases) in sides.iter().enumerate() {
        bases.iter().try_for_each(|base| runs.add(side, base, judging).map(|()| bar.inc(1)))?;
    }
    drop(bar);
    judge(runs, judging)
}

/// The runs by their CPU times, and the phases that are left out because some run lacks theirs.
fn by_cpu(sides: &[Vec<Timed>; 2]) -> Option<([Vec<Run>; 2], BTreeSet<&Name>)> {
    let mut unknown = BTreeSet::new();
    for Timed { wall, cpu } in sides.iter().flatten() {
        let known = &cpu.as_ref()?.phases;
        unknown.extend(wall.phases.keys().filter(|name| !known.contains_key(name)));
    }
    let mut runs = sides.each_ref().map(|side| Vec::from_iter(side.iter().filter_map(|run| run.cpu.clone())));
    runs.iter_mut().flatten().for_each(|run| run.phases.retain(|name, _| !unknown.contains(name)));
    Some((runs, unknown))
}

/// Such as `"a" and 2 more`.
fn some_of<'a>(mut names: impl Iterator<Item = &'a Name>) -> Option<String> {
    let first = names.next()?.quoted();
    Some(match names.count() {
        0 => first,
        more => format!("{first} and {more} more"),
    })
}

/// Names the unclear phases whose CPU times vary much less.
fn suggest_cpu(wall: &Comparison, cpu: &Comparison) -> Option<String> {
    let width = |change: &Change| Some((change.high? / change.low?).ln());
    let widths = HashMap::<_, _>::from_iter(cpu.phases.iter().map(|change| (&change.name, width(change))));
    let is_spoilt = |change: &&Change| {
        let both = width(change).zip(widths.get(&change.name).copied().flatten());
        change.verdict == Verdict::Unclear && both.is_some_and(|(wall, cpu)| cpu < 0.75 * wall)
    };
    let names = some_of(wall.phases.iter().filter(is_spoilt).map(|change| &change.name))?;
    Some(format!("waiting made {names} unclear; `--metric cpu` leaves it out, and compares only the work"))
}

pub fn judge(Runs { sides: [before, after], mut warnings, doubts }: Runs, judging: &Judging) -> Result<u8> {
    let sides = [usable("earlier", before, &mut warnings)?, usable("later", after, &mut warnings)?];
    let ([before, after], other_metric) = match (judging.metric, by_cpu(&sides)) {
        (Metric::Cpu, None) => return Err("some runs ended too soon to have CPU times".into()),
        (Metric::Cpu, Some((runs, unknown))) => {
            let cause = "tasks, spans and recorded calls have none; --metric wall compares them";
            warnings.extend(some_of(unknown.into_iter()).map(|it| format!("no CPU time is known for {it}: {cause}")));
            (runs, None)
        }
        (_, cpu) => (sides.each_ref().map(|side| side.iter().map(|run| run.wall.clone()).collect()), cpu),
    };
    warnings.extend(doubts.into_values());
    // A change that fails the gate must not be called the same.
    let default = judging.fail_above.map_or(DEFAULT_TOLERANCE_PERCENT, |limit| limit.min(DEFAULT_TOLERANCE_PERCENT));
    let tolerance = judging.tolerance.unwrap_or(default) / 100.0;
    let mut comparison = Comparison::of(&before, &after, tolerance);
    (comparison.metric, comparison.net) = (judging.metric, judging.net);
    let by_cpu = other_metric.map(|([before, after], _)| Comparison::of(&before, &after, tolerance));
    warnings.extend(by_cpu.and_then(|by_cpu| suggest_cpu(&comparison, &by_cpu)));
    if judging.fail_above.is_some() && before.len().min(after.len()) < MIN_RUNS {
        warnings.push(format!("--fail-above can find nothing with fewer than {MIN_RUNS} runs a side"));
    }
    let both = [("earlier", &before, &comparison.wall.before), ("later", &after, &comparison.wall.after)];
    for ((side, runs, wall), timed) in both.into_iter().zip(&sides) {
        let typical_ns = wall.as_ref().map_or(0, |wall| wall.total_ns);
        let empty = timed.iter().filter(|run| run.wall.phases.is_empty()).count();
        let slow = runs.iter().filter(|run| run.wall_ns / 2 > typical_ns).count();
        for (count, fault) in [(empty, "had no calls"), (slow, "took over twice the typical time")] {
            warnings.extend((count > 0).then(|| format!("{count} of the {} {side} runs {fault}", runs.len())));
        }
    }
    if judging.json {
        let mut json = serde_json::to_value(&comparison)?;
        json["warnings"] = warnings.clone().into();
        output::json(&json)?;
    } else if judging.markdown {
        output::result(&render::markdown(&comparison, &warnings), true)?;
    } else {
        output::result(&render::text(&comparison), false)?;
    }
    warnings.iter().for_each(|warning| output::warning(warning));
    if let Some(file) = &judging.output {
        destination::write_page(file, &render::html(&comparison, &warnings))?;
    }
    let mut code = 0;
    for (limit, change) in
        judging.fail_above.iter().flat_map(|limit| comparison.regressions(limit / 100.0).map(move |it| (limit, it)))
    {
        let percent = 100.0 * (change.ratio.unwrap_or(1.0) - 1.0);
        output::error(&format!("{} is {percent:.1}% slower, above the limit of {limit}%", change.name.quoted()));
        code = REGRESSION;
    }
    Ok(code)
}
