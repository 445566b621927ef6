//! `bench --count`: each phase's events under Valgrind, which a busy machine changes only through the turns of threads.

use std::env;
use std::process::Command;

use ppamltracer_analysis::Observation;
use ppamltracer_analysis::cache::warning_of_threads;

use super::plan::{Job, variants};
use super::shell::{Hooks, ROUND_VARIABLE, failure};
use crate::arguments::{Bench, Measuring};
use crate::callgrind::{self, SORT_KEYS};
use crate::error::{Result, usage};
use crate::render::cache::Columns;
use crate::study::{Observed, Study};
use crate::supervise::Supervisor;
use crate::sys::signals::Exit;

const ROUND: u32 = 1;
/// Python lays its dictionaries out at random without it.
const HASH_SEED: &str = "PYTHONHASHSEED";

struct Counted {
    run: Observation,
    is_toggled: bool,
    threads: u32,
    warnings: Vec<String>,
}

pub fn study(bench: &Bench, jobs: &[Job], event: &str) -> Result<Study> {
    if !SORT_KEYS.contains(&event) {
        return Err(usage(&format!("--count takes {}", SORT_KEYS.join(", "))));
    }
    let mut hooks = Hooks::default();
    let mut count = |job, method| {
        hooks.before(&mut Supervisor::new(&bench.recording)?, job, ROUND)?;
        count(bench, job, event, method)
    };
    let mut all = jobs.iter().map(|job| count(job, "auto")).collect::<Result<Vec<_>>>()?;
    let mut observed = Observed { variants: variants(jobs), ..Observed::default() };
    // Dumping disturbs the heap and the simulated caches a little, so all variants get the same method.
    if all.iter().any(|counted| counted.is_toggled) {
        for (counted, job) in all.iter_mut().zip(jobs).filter(|(counted, _)| !counted.is_toggled) {
            *counted = count(job, "toggle")?;
        }
    }
    observed.warnings.extend(all.iter().map(|counted| counted.threads).max().and_then(warning_of_threads));
    for Counted { run, warnings, .. } in all {
        observed.runs.push(vec![run]);
        observed.warnings.extend(warnings);
    }
    observed.times.clone_from(&observed.runs);
    Study::of(&observed, &bench.judging, Some(event))
}

fn count(bench: &Bench, job: &Job, event: &str, method: &str) -> Result<Counted> {
    let (measuring, log) =
        (Measuring::new(vec!["sh".into(), "-c".into(), job.line.clone()], method), tempfile::tempfile()?);
    let seed = |command: &mut Command| {
        command.env(ROUND_VARIABLE, ROUND.to_string()).env(HASH_SEED, env::var_os(HASH_SEED).unwrap_or("0".into()));
    };
    let mut measured = callgrind::count(&measuring, &bench.recording, log.try_clone()?, &seed)?;
    let Some(method) = measured.method.filter(|_| measured.exit == Exit::Code(0)) else {
        let fault =
            if measured.exit == Exit::Code(0) { "started no phase, so there is nothing to count" } else { "failed" };
        return failure(&job.line, fault, log);
    };
    measured.reader.skip_access_sizes();
    let profile = measured.reader.finish()?;
    let run = Observation::of_counts(&profile, &Columns::new(&profile, false, Some(event))?.key().1);
    Ok(Counted { run, is_toggled: method.name == "toggle", threads: profile.threads, warnings: profile.warnings })
}
