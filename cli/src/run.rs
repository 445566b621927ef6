//! `ppamltracer run`: a program and all its descendants, in one trace.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use ppamltracer_core::variable;

use crate::arguments::Run;
use crate::read::summarise;
use crate::supervise::Supervisor;
use crate::{FAILURE, Result, output};

pub const NO_TRACE_REMEDY: &str = "open its tracer without a base (in C, with ppaml_tracer_init_from_env), \
                                   and check that the opening succeeds and that PPAMLTRACER_ENABLED is not 0";

pub fn run(run: &Run) -> Result<u8> {
    // A mistake there should not cost a run.
    run.view.part.selection()?;
    let from_env = env::var_os(variable::BASE).filter(|base| !base.is_empty()).map(PathBuf::from);
    let base = run.output.clone().or(from_env).unwrap_or_else(|| "trace".into());
    let mut command = Command::new(&run.command[0]);
    let ending = Supervisor::new(run.resolution.as_deref())?.run(command.args(&run.command[1..]), &base)?;
    if let Some(signal) = ending.signal {
        output::warning(&format!("{} was ended by signal {signal}", run.command[0].display()));
    }
    if !ending.has_trace() {
        output::warning(&format!("the program wrote no trace at {}; {NO_TRACE_REMEDY}", base.display()));
        return Ok(ending.code);
    }
    let failures: Vec<_> =
        [ending.complete(), summarise(&base, &run.view)].into_iter().filter_map(Result::err).collect();
    failures.iter().for_each(|error| output::error(&error.to_string()));
    Ok(if ending.code == 0 && !failures.is_empty() { FAILURE } else { ending.code })
}
