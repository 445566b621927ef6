//! `ppamltracer run`: a program and all its descendants, in one trace.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{env, thread};

use ppamltracer_analysis::{self as analysis, Claim, Detail, FindingKind, LastTrace, Summary, Trace};
use ppamltracer_core::store::job_from_environment;
use ppamltracer_core::variable;

use crate::arguments::Run;
use crate::error::{FAILURE, REGRESSION, Result};
use crate::supervise::Supervisor;
use crate::sys::file::free_bytes;
use crate::sys::signals::{self, Exit};
use crate::{destination, output, read};

pub fn run(run: &Run) -> Result<Exit> {
    // A mistake there should not cost a run.
    run.view.selection()?;
    if let Some(file) = run.summary.as_deref().filter(|file| !destination::is_stream(file)) {
        destination::check(file)?;
        destination::check_apart(file, destination::inputs_of(&run.command))?;
    }
    if run.quiet {
        output::keep_to_errors();
    }
    let from_env = env::var_os(variable::BASE).filter(|base| !base.is_empty()).map(PathBuf::from);
    let wanted = run.output.clone().or(from_env).unwrap_or_else(|| "trace".into());
    let (claim, notice) = claim_base(&wanted, run.output.is_none())?;
    if let Some(notice) = notice {
        output::notice(&notice);
    }
    let (base, job) = (claim.base(), job_from_environment());
    let mut command = Command::new(&run.command[0]);
    let mut supervisor = Supervisor::new(&run.recording)?;
    supervisor.watch_interval = run.watch.then_some(run.interval);
    // A run that shares its trace with others cannot judge it alone.
    let last_trace = (job.run_id.is_none() && job.rank.is_none()).then(|| LastTrace::keep(base)).flatten();
    let (ending, last_trace) =
        keeping_a_while(last_trace, base, || supervisor.run(command.args(&run.command[1..]), base));
    let ending = ending?;
    drop(supervisor);
    if let Some(signal) = ending.signal {
        output::warning(&format!("{} was ended by {}", run.command[0].display(), signals::name(signal)));
    }
    if !ending.has_trace() {
        output::warning(&format!("the program wrote no trace at {}; {}", base.display(), ending.no_trace_remedy()));
        last_trace.map(LastTrace::restore_if_gone).transpose()?;
        if !run.fail_on.is_empty() && ending.exit() == Exit::Code(0) {
            return Err("--fail-on has no trace to judge".into());
        }
        return Ok(ending.exit());
    }
    let completed = ending.complete();
    if let Some(last_trace) = last_trace.filter(|_| completed.is_ok() && ending.code != 0)
        && last_trace.restore_over_nothing().unwrap_or(false)
    {
        output::notice(&format!(
            "the program failed before it recorded anything, so {} is still the last run's trace",
            base.display()
        ));
        ending.remarks().iter().for_each(|remark| output::warning(remark));
        return Ok(ending.exit());
    }
    let failures = Vec::from_iter([completed, summarise(run, base)].into_iter().filter_map(Result::err));
    if run.recording.is_auto() && !run.quiet && Trace::open(base).is_ok_and(|trace| trace.has_only_imports()) {
        output::note(&ending.nothing_known());
    }
    failures.iter().for_each(|error| output::error(&error.to_string()));
    match ending.exit() {
        Exit::Code(0) if !failures.is_empty() => Ok(Exit::Code(FAILURE)),
        Exit::Code(0) if !run.fail_on.is_empty() => judge(&run.fail_on, base).map(Exit::Code),
        exit => Ok(exit),
    }
}

/// Reports the first finding of each of these kinds as an error, and gives the exit code.
fn judge(kinds: &[FindingKind], base: &Path) -> Result<u8> {
    let summary = Summary::of(&Trace::open(base)?, &Detail::default())?;
    // A gate that cannot fail must not seem to pass.
    if summary.stages.is_empty() {
        return Err("--fail-on has nothing to judge, since no fit was recorded; try --auto".into());
    }
    let found = Vec::from_iter(kinds.iter().filter_map(|&kind| summary.findings.iter().find(|it| it.kind == kind)));
    for finding in &found {
        output::error(&format!("{}: {}", finding.kind.name(), finding.message));
    }
    Ok(if found.is_empty() { 0 } else { REGRESSION })
}

/// Keeps other runs away from a base. If one has it and ours `may_move`, this takes another, and gives a sentence that says so.
pub fn claim_base(given: &Path, may_move: bool) -> analysis::Result<(Claim, Option<String>)> {
    let (usual, job) = (analysis::base_for(given), job_from_environment());
    let claim = if may_move { Claim::near(&usual, &job) } else { Claim::exactly(&usual, &job)? };
    let notice = format!("another run has the trace {}, so this one's is {}", usual.display(), claim.base().display());
    let has_moved = claim.base() != usual;
    Ok((claim, has_moved.then_some(notice)))
}

/// Does `work`, and gives the last trace back if that was soon over. It lets go earlier if the new trace may need the room.
fn keeping_a_while<T>(last_trace: Option<LastTrace>, base: &Path, work: impl FnOnce() -> T) -> (T, Option<LastTrace>) {
    const A_WHILE: Duration = Duration::from_secs(120);
    const POLL: Duration = Duration::from_millis(20);
    const LITTLE_ROOM: u64 = 64_000_000;
    let folder = std::path::absolute(base).ok().and_then(|base| Some(base.parent()?.to_owned())).unwrap_or_default();
    let has_room = move || free_bytes(&folder).is_none_or(|bytes| bytes > LITTLE_ROOM);
    let Some(last_trace) = last_trace.filter(|_| has_room()) else { return (work(), None) };
    let (working, done) = mpsc::channel::<()>();
    let keep = move || {
        let began = Instant::now();
        while began.elapsed() < A_WHILE && has_room() {
            if done.recv_timeout(POLL) != Err(RecvTimeoutError::Timeout) {
                return Some(last_trace);
            }
        }
        None
    };
    let keeper = thread::Builder::new().spawn(keep);
    let result = work();
    drop(working);
    (result, keeper.ok().and_then(|keeper| keeper.join().ok()?))
}

fn summarise(run: &Run, base: &Path) -> Result<()> {
    match &run.summary {
        Some(file) => read::save_summary(&[base.to_owned()], &run.view, file),
        None if run.quiet => Ok(()),
        None => read::summarise(&[base.to_owned()], &run.view),
    }
}
