//! `ppamltracer run`: a program and all its descendants, in one trace.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use ppamltracer_analysis as analysis;
use ppamltracer_core::variable;

use crate::arguments::Run;
use crate::error::{FAILURE, Result};
use crate::supervise::Supervisor;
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
    let base = analysis::base_for(&run.output.clone().or(from_env).unwrap_or_else(|| "trace".into()));
    let mut command = Command::new(&run.command[0]);
    let mut supervisor = Supervisor::new(&run.recording)?;
    supervisor.watch_interval = run.watch.then_some(run.interval);
    let ending = supervisor.run(command.args(&run.command[1..]), &base)?;
    drop(supervisor);
    if let Some(signal) = ending.signal {
        output::warning(&format!("{} was ended by {}", run.command[0].display(), signals::name(signal)));
    }
    if !ending.has_trace() {
        output::warning(&format!("the program wrote no trace at {}; {}", base.display(), ending.no_trace_remedy()));
        return Ok(ending.exit());
    }
    let failures = Vec::from_iter([ending.complete(), summarise(run, &base)].into_iter().filter_map(Result::err));
    failures.iter().for_each(|error| output::error(&error.to_string()));
    Ok(if ending.exit() == Exit::Code(0) && !failures.is_empty() { Exit::Code(FAILURE) } else { ending.exit() })
}

fn summarise(run: &Run, base: &Path) -> Result<()> {
    match &run.summary {
        Some(file) => read::save_summary(base, &run.view, file),
        None if run.quiet => Ok(()),
        None => read::summarise(base, &run.view),
    }
}
