//! Rounds of timed runs, in which the variants take turns.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use ppamltracer_analysis::{self as analysis, Detail, Scratch, Summary, Trace, WarningKind, is_time_to_look};

use super::plan::{Job, variants};
use super::shell::{Hooks, run_traced};
use crate::arguments::{Bench, Judging};
use crate::compare::conclude;
use crate::error::Result;
use crate::format::counted;
use crate::study::{Runs, Study};
use crate::supervise::Supervisor;
use crate::sys::signals::Interrupted;
use crate::{output, progress};

const DEFAULT_RUNS: u32 = 10;
const DEFAULT_MAX_TIME: Duration = Duration::from_secs(600);

pub fn study(bench: &Bench, jobs: &[Job]) -> Result<Study> {
    let (scratch, judging) = (Scratch::temporary()?, &bench.judging);
    let is_pair = jobs.len() == 2 && bench.param.is_none() && judging.baseline.is_none();
    let name = |index: usize| if is_pair { ["before", "after"][index].to_owned() } else { format!("{:02}", index + 1) };
    let folders: Vec<PathBuf> =
        bench.keep.iter().flat_map(|keep| (0..jobs.len()).map(|at| keep.join(name(at)))).collect();
    folders.iter().try_for_each(|folder| make_empty_folder(folder))?;
    let (mut supervisor, mut hooks) = (Supervisor::new(&bench.recording)?, Hooks::default());
    // Measuring lines takes seconds, so it has a run of its own, which is not timed.
    let more = supervisor.recording.auto.as_mut().and_then(Option::take);

    let (least_runs, began) =
        (bench.runs.unwrap_or(if bench.until.is_some() { 1 } else { DEFAULT_RUNS }), Instant::now());
    let max_time = bench.max_time.or(bench.until.map(|_| DEFAULT_MAX_TIME)).unwrap_or(Duration::MAX);
    let mut runs = Runs::new(variants(jobs));
    let bar = match bench.until {
        Some(_) => progress::open_ended("running"),
        None => progress::steps(jobs.len() * bench.warmup.saturating_add(least_runs) as usize, "running"),
    };
    bar.tick();
    let mut run_round = |round: u32, number: Option<u32>, runs: &mut Runs| -> Result<()> {
        // Of many variants, none may always follow the same other, or come last as the machine warms up.
        let mut order = Vec::from_iter(0..jobs.len());
        if !is_pair {
            fastrand::Rng::with_seed(round.into()).shuffle(&mut order);
        }
        for (index, job) in order.into_iter().map(|index| (index, &jobs[index])) {
            // A new folder each time, so that old traces neither pile up nor are joined.
            let passing = tempfile::tempdir_in(scratch.path())?;
            let kept = number.zip(folders.get(index)).map(|(number, folder)| folder.join(format!("run-{number:03}")));
            let base = kept.unwrap_or_else(|| passing.path().join("trace"));
            hooks.before(&mut supervisor, job, round)?;
            run_traced(&mut supervisor, &job.line, round, &base)?;
            if number.is_some() {
                analysis::mark_variant(&base, &job.variant)?;
                runs.add(index, std::slice::from_ref(&base), judging)?;
            }
            bar.inc(1);
        }
        Ok(())
    };
    let mut done = 0;
    for round in 0.. {
        let number = u32::checked_sub(round, bench.warmup).map(|number| number + 1);
        if let Err(error) = run_round(round, number, &mut runs) {
            bar.finish_and_clear();
            return Err(after_showing_runs(error, &runs, done, judging));
        }
        done = number.unwrap_or(0);
        let is_enough = match bench.until {
            _ if done < least_runs => false,
            Some(_) if !is_time_to_look(done as usize) => false,
            Some(percent) => is_within(&Study::of(&runs.observe(judging)?, judging, None)?, percent),
            None => true,
        };
        if is_enough || (done > 0 && began.elapsed() >= max_time) {
            break;
        }
    }
    drop(bar);
    if more.is_some() {
        supervisor.recording.auto = Some(more);
        for (index, job) in jobs.iter().enumerate() {
            let base = scratch.path().join(format!("lines-{index}"));
            hooks.before(&mut supervisor, job, 0)?;
            progress::waiting("measuring lines", || run_traced(&mut supervisor, &job.line, 0, &base))
                .map_err(|error| after_showing_runs(error, &runs, done, judging))?;
            let summary = Summary::of(&Trace::open(&base)?, &Detail::default())?;
            let remarks =
                summary.warnings.iter().filter(|it| it.kind == WarningKind::Auto && summary.models.is_empty());
            runs.warnings.extend(remarks.map(|remark| remark.message.clone()));
            runs.add_lines(index, &summary);
        }
    }
    drop(supervisor);
    let mut study = Study::of(&runs.observe(judging)?, judging, None)?;
    let time_up = format!("the time was up after {} of each", counted(done.into(), "run"));
    study.warnings.extend(match (bench.until.filter(|&percent| !is_within(&study, percent)), study.widest()) {
        (Some(percent), Some((name, reach))) => Some(format!(
            "{time_up}; the interval of {} is still ±{:.1}%, not {percent}%",
            name.quoted(),
            100.0 * reach
        )),
        (Some(_), None) => Some(time_up),
        (None, _) => (done < least_runs).then_some(time_up),
    });
    Ok(study)
}

/// Runs take minutes, so after an interruption those that have finished are compared. No gate passes on them.
fn after_showing_runs(error: Box<dyn Error>, runs: &Runs, rounds: u32, judging: &Judging) -> Box<dyn Error> {
    let show = || -> Result<u8> {
        let mut study = Study::of(&runs.observe(judging)?, judging, None)?;
        study.gate = None;
        study.warnings.push(format!("it was stopped after {}", counted(rounds.into(), "whole round")));
        conclude(&study, judging)
    };
    if error.is::<Interrupted>()
        && rounds > 0
        && let Err(failure) = show()
    {
        output::warning(&failure.to_string());
    }
    error
}

fn is_within(study: &Study, percent: f64) -> bool {
    study.widest().is_some_and(|(_, reach)| 100.0 * reach <= percent)
}

fn make_empty_folder(folder: &Path) -> Result<()> {
    let entries = fs::create_dir_all(folder).and_then(|()| fs::read_dir(folder));
    match entries.map_err(|error| format!("{}: {error}", folder.display()))?.next() {
        Some(_) => {
            Err(format!("{}: it holds earlier runs; remove it, or choose another folder", folder.display()).into())
        }
        None => Ok(()),
    }
}
